"""What the doctor knows of a cluster, and the findings that it reports."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from berth_cli.doctor.permissions import Permission
from berth_core.apis.config.settings import Settings
from berth_core.ledger.samples import Sample
from berth_core.objects.devices import ResourceClaim
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, key_of, seconds

PART_OF = "app.kubernetes.io/part-of"
_NAMED = 5


class Level(StrEnum):
    """How serious a finding is. Only a problem makes the command exit with 1."""

    OK = "ok"
    SKIPPED = "skipped"
    WARNING = "warning"
    PROBLEM = "problem"


@dataclass(frozen=True, slots=True)
class Finding:
    """One line of the report, with the fix if something is wrong."""

    level: Level
    message: str
    fix: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class InstalledWorkload:
    """A Deployment or a DaemonSet, of Berth or of a controller that may compete with it."""

    kind: str
    namespace: str
    name: str
    part_of_berth: bool = False
    account: str = "default"
    images: Mapping[str, str] = field(default_factory=dict)
    """By the name of the container."""
    wanted: int = 1
    ready: int = 1

    @classmethod
    def read(cls, kind: str, document: Document) -> "InstalledWorkload":
        metadata, status, pod = document["metadata"], document.get("status", {}), document["spec"]["template"]["spec"]
        return cls(
            kind=kind,
            namespace=metadata["namespace"],
            name=metadata["name"],
            part_of_berth=metadata.get("labels", {}).get(PART_OF) == "berth",
            account=pod.get("serviceAccountName") or "default",
            images={c["name"]: c.get("image", "") for c in (*pod.get("initContainers", ()), *pod["containers"])},
            wanted=document["spec"].get("replicas", status.get("desiredNumberScheduled", 0)),
            ready=status.get("readyReplicas", status.get("numberReady", 0)),
        )

    def __str__(self) -> str:
        return f"{self.kind} {key_of(self.namespace, self.name)}"


@dataclass(frozen=True, slots=True, kw_only=True)
class LeaseStatus:
    """Who holds a leader-election Lease, and for how long."""

    namespace: str
    holder: str
    renewed: float
    duration: float

    @classmethod
    def read(cls, document: Document) -> "LeaseStatus":
        spec = document.get("spec", {})
        return cls(
            namespace=document["metadata"]["namespace"],
            holder=spec.get("holderIdentity") or "",
            renewed=seconds(spec.get("renewTime")),
            duration=spec.get("leaseDurationSeconds") or 0,
        )

    def owned(self, now: float) -> bool:
        return bool(self.holder) and now <= self.renewed + self.duration


@dataclass(slots=True, kw_only=True)
class Facts:
    """Everything that the checks read, so that they need no I/O."""

    now: float
    """By the API server's clock, as every other time here is."""
    cluster_version: str = ""
    namespace: str = ""
    settings: Settings = field(default_factory=Settings)
    settings_error: str = ""
    unread: dict[str, str] = field(default_factory=dict)
    """The fields that the user may not read, each with the refusal."""
    crds: Mapping[str, Document] = field(default_factory=dict)
    shipped_crds: Sequence[Document] = ()
    workloads: Sequence[InstalledWorkload] = ()
    denied: Mapping[str, Sequence[Permission]] = field(default_factory=dict)
    """By service account."""
    operator_leases: Sequence[LeaseStatus] = ()
    scheduler_leases: Sequence[LeaseStatus] = ()
    scheduler_config: str | None = None
    hold_binding: str = ""
    """The name of the binding of the policy that holds evictions, if there is one."""
    pods: Sequence[Pod] = ()
    nodes: Sequence[Node] = ()
    claims: Sequence[ResourceClaim] = ()
    topologies: Sequence[Sample] = ()
    mismatched_before: frozenset[tuple[str, int]] = frozenset()
    """From a look a moment earlier: every change of pods leaves a topology behind for an instant."""

    @property
    def own(self) -> list[InstalledWorkload]:
        return [each for each in self.workloads if each.part_of_berth and each.namespace == self.namespace]

    @property
    def operator_acts(self) -> bool:
        elected = any(lease.owned(self.now) for lease in self.operator_leases)
        return elected or (not self.settings.leader_election.enabled and self.runs("operator"))

    def runs(self, role: str) -> bool:
        return any(role in each.images and each.wanted for each in self.own)

    def expects(self, role: str) -> bool:
        """With no workload to go by, Berth runs outside the cluster or is missing, and either is worth a look."""
        return not self.own or any(role in each.images for each in self.own)


def some(names: Iterable[object]) -> str:
    ordered = sorted(map(str, names))
    rest = f" and {len(ordered) - _NAMED} more" if len(ordered) > _NAMED else ""
    return ", ".join(ordered[:_NAMED]) + rest

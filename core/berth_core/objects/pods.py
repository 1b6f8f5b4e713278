"""The compact record of a pod."""

import sys
from collections.abc import Mapping
from datetime import datetime

import msgspec
from msgspec import Struct, field

from berth_core import podspec
from berth_core.objects.records import Encoded, Metadata, Owner, Record, seconds, shared
from berth_core.podspec import PodSpec, WireContainerStatus, WireSpec

# Other annotations can be large (a whole manifest, network status), and no decision reads them.
KEPT_ANNOTATIONS = (
    "apps.kruise.io/matched-workloadspread",
    "batch.kubernetes.io/job-index-failure-count",
    "berth.dev/",
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
    "controller.kubernetes.io/pod-deletion-cost",
    "descheduler.alpha.kubernetes.io/",
    "karpenter.sh/do-not-disrupt",
    "kubernetes.io/config.mirror",
    "kubernetes.io/config.source",
    "scheduling.koordinator.sh/eviction-cost",
    "scheduling.koordinator.sh/soft-eviction",
)


class Unscheduled(Struct, frozen=True, gc=False):
    """The reason and message of a pod's condition PodScheduled=False."""

    reason: str
    message: str


class Pod(Record, frozen=True, kw_only=True, gc=False):
    """A pod: its metadata, its spec and the parts of its status that Berth reads."""

    created: float
    terminating: bool
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    controller: Owner | None
    has_owner: bool
    spec: PodSpec
    node_name: str
    nominated_node: str
    phase: str
    reason: str
    """`status.reason`, which says why a kubelet refused the pod."""
    started: bool
    """A kubelet has taken the pod up: `status.startTime` is set."""
    ready: bool
    ready_since: float
    unscheduled: Unscheduled | None
    gates: tuple[str, ...] = ()
    """The names of its scheduling gates."""
    volume_claims: tuple[str, ...] = ()
    """The names of the volume claims that a replacement mounts again."""
    restarted: bool = False
    """A kubelet has restarted one of its containers."""

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def active(self) -> bool:
        """Whether the pod's controller counts it: it is neither terminating nor finished."""
        return not (self.terminating or self.finished)

    @property
    def in_replica_set(self) -> bool:
        """Whether a ReplicaSet controls it."""
        return self.controller is not None and self.controller.kind == "ReplicaSet"

    @property
    def occupies_node(self) -> bool:
        """Whether the pod counts against a node's resources: it is bound and has not finished."""
        return bool(self.node_name) and not self.finished

    @property
    def unschedulable(self) -> bool:
        """Whether the scheduler has tried the pod and found no node."""
        waiting = self.active and not self.node_name
        return waiting and self.unscheduled is not None and self.unscheduled.reason == "Unschedulable"


def bound_to_node(pod: Pod) -> str | None:
    """The kind of pod, such as "DaemonSet pod", if it belongs to its node and so cannot move; else None."""
    if pod.controller is not None and pod.controller.kind == "DaemonSet":
        return "DaemonSet pod"
    if "kubernetes.io/config.mirror" in pod.annotations:
        return "mirror pod"
    if pod.annotations.get("kubernetes.io/config.source", "api") != "api":
        return "static pod"
    return None


class _Condition(Struct, rename="camel", gc=False):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class _Status(Struct, rename="camel", gc=False):
    phase: str = "Pending"
    reason: str = ""
    nominated_node_name: str = ""
    start_time: str | None = None
    conditions: tuple[_Condition, ...] = ()
    init_container_statuses: tuple[WireContainerStatus, ...] = ()
    container_statuses: tuple[WireContainerStatus, ...] = ()
    extended_resource_claim_status: dict[str, object] | None = None


class WirePod(Struct, gc=False):
    """A pod as the API's JSON has it, for decoders of documents that embed one. Pass it to `from_wire`."""

    metadata: Metadata
    spec: WireSpec
    status: _Status = field(default_factory=_Status)


_DECODER = msgspec.json.Decoder(WirePod)


def decode(encoded: Encoded) -> Pod:
    return from_wire(_DECODER.decode(encoded))


def from_wire(wire: WirePod) -> Pod:
    meta, status = wire.metadata, wire.status
    ready, ready_since, unscheduled, infeasible = False, 0.0, None, False
    for condition in status.conditions:
        if condition.type == "Ready" and condition.status == "True":
            ready, ready_since = True, seconds(condition.last_transition_time)
        elif condition.type == "PodScheduled" and condition.status == "False":
            unscheduled = Unscheduled(sys.intern(condition.reason), sys.intern(condition.message))
        elif condition.type == "PodResizePending":
            infeasible = condition.reason == "Infeasible"
    containers = status.init_container_statuses + status.container_statuses
    spec = podspec.from_wire(wire.spec, containers, infeasible=infeasible)
    if status.extended_resource_claim_status is not None:
        spec = msgspec.structs.replace(spec, has_resource_claims=True)
    return Pod(
        **meta.identity(),
        created=meta.created,
        terminating=meta.deletion_timestamp is not None,
        labels=shared(meta.labels),
        annotations=shared({k: v for k, v in meta.annotations.items() if k.startswith(KEPT_ANNOTATIONS)}),
        controller=meta.controller,
        has_owner=bool(meta.owner_references),
        spec=spec,
        node_name=sys.intern(wire.spec.node_name),
        nominated_node=status.nominated_node_name,
        phase=sys.intern(status.phase),
        reason=status.reason,
        started=status.start_time is not None,
        ready=ready,
        ready_since=ready_since,
        unscheduled=unscheduled,
        gates=tuple([gate.name for gate in wire.spec.scheduling_gates]),
        volume_claims=podspec.volume_claims(wire.spec),
        restarted=any(each.restart_count for each in containers),
    )

"""What one pass knows: a snapshot of the informers, and what earlier passes remembered."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from berth_core.apis.subsets import FailureReason
from berth_core.apis.uniteddeployment import kinds
from berth_core.apis.uniteddeployment.kinds import Kind
from berth_core.apis.uniteddeployment.records import SubsetWorkload, TemplateRevision, UnitedDeployment
from berth_core.apis.uniteddeployment.statusmodels import SubsetStatus, UnitedDeploymentStatus
from berth_core.objects.pods import Pod
from berth_operator.subsets.assessment import SubsetMemory
from berth_operator.subsets.deadlines import Stall
from berth_operator.subsets.snapshot import SubsetsSnapshot
from berth_operator.subsets.specs import SubsetFailure
from berth_operator.uniteddeployment.rollout.progress import BestProgress
from berth_operator.uniteddeployment.template.checked_spec import CheckedSpec


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkloadMemory(SubsetMemory):
    """A subset's memory, with what concerns its workload."""

    shortage: Stall = field(default_factory=Stall)
    """How long the workload has failed to create the pods that it lacks."""
    best: BestProgress = field(default_factory=BestProgress)
    refusal: str = ""
    """The last FailedCreate event of a workload that is short of pods."""
    asked_at: float = 0.0
    """When the workload's events were last read."""
    written: tuple[str, str] = ("", "")
    """The UID and digest of the workload after the last write, which the status may not show yet."""
    reverts: int = 0
    reverted_at: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class UnitedDeploymentSnapshot(SubsetsSnapshot):
    """A UnitedDeployment with its workloads, revisions and pods, as the informers showed them at one moment."""

    ud: UnitedDeployment
    before: UnitedDeploymentStatus
    """The status that the last pass left."""
    workloads: Sequence[SubsetWorkload]
    """The workloads that it owns, and the orphans that it selects."""
    revisions: Sequence[TemplateRevision]
    pods: Mapping[str, Sequence[Pod]]
    """The pods, by the UID of their workload."""
    overlap: str = ""
    """Another workload whose pods the selector matches."""
    served: Collection[Kind]
    kind_paused: bool = False
    """`spec.paused` keeps a template of another kind waiting, so the pass works with the template before it."""


@dataclass(frozen=True, slots=True)
class WorkloadAssignment:
    """Which workload serves which subset."""

    kind: Kind
    chosen: dict[str, SubsetWorkload]
    surplus: list[SubsetWorkload]


def entries(status: UnitedDeploymentStatus) -> defaultdict[str, SubsetStatus]:
    return defaultdict(SubsetStatus, {entry.name: entry for entry in status.subset_statuses})


def assign_workloads(snapshot: UnitedDeploymentSnapshot, checked: CheckedSpec) -> WorkloadAssignment:
    template = checked.fingerprint.field
    kind = kinds.choose(template, checked.workload_spec, snapshot.served)
    if kind is None:
        missing = kinds.BY_FIELD[template].resource
        raise SubsetFailure(
            FailureReason.MISSING_CRD,
            f"spec.template.{template} needs the CRD {missing.full_name} ({missing.kind}, {missing.version}):"
            " install OpenKruise, or use deploymentTemplate or statefulSetTemplate",
        )
    before, subsets = entries(snapshot.before), {each.name for each in checked.spec.topology.subsets}

    def rank(each: SubsetWorkload) -> tuple[object, ...]:
        known = each.name == before[each.subset].workload
        return not known, not each.belongs_to(snapshot.ud), -each.progress.ready_replicas, each.created, each.key

    chosen: dict[str, SubsetWorkload] = {}
    surplus: dict[str, SubsetWorkload] = {}
    for each in sorted((each for each in snapshot.workloads if not each.terminating), key=rank):
        if each.kind is kind and each.subset in subsets and each.subset not in chosen:
            chosen[each.subset] = each
        elif each.kind is kind or each.kind.field != template:  # else it is the same object in another version
            surplus[each.uid] = each
    return WorkloadAssignment(kind, chosen, list(surplus.values()))

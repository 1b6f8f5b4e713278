"""Works out the state of one subset, from which replicas are then allocated."""

from dataclasses import dataclass, replace

from berth_core.apis.conditions import HealthReason, HealthState, find, find_true
from berth_core.apis.uniteddeployment import kinds
from berth_core.apis.uniteddeployment.records import SubsetWorkload
from berth_core.apis.uniteddeployment.statusmodels import PROGRESSING, SubsetStatus
from berth_operator.subsets import assessment, deadlines, failover
from berth_operator.subsets.allocation import Share
from berth_operator.subsets.assessment import SubsetAssessment
from berth_operator.subsets.counts import PodCounts
from berth_operator.subsets.deadlines import NEVER, Deadline, StuckReplicas
from berth_operator.subsets.failover import Schedulability
from berth_operator.uniteddeployment import kept_pods, pod_counts
from berth_operator.uniteddeployment.kept_pods import KeptPods
from berth_operator.uniteddeployment.rollout import progress
from berth_operator.uniteddeployment.rollout.progress import SubsetProgress
from berth_operator.uniteddeployment.snapshot import UnitedDeploymentSnapshot, WorkloadMemory
from berth_operator.uniteddeployment.template.rendering import Rendering


@dataclass(frozen=True, slots=True, kw_only=True)
class SubsetState(SubsetAssessment):
    """A subset's assessment, with all else that one pass has found out about its workload."""

    rendering: Rendering
    frozen: bool
    """The subset keeps an older template for now. That is `rendering`, unless its revision is lost."""
    before: SubsetStatus
    workload: SubsetWorkload | None
    available: int
    """Its pods that have been ready for `minReadySeconds`."""
    progress: SubsetProgress
    moving: int
    """How many of its replicas should go elsewhere, unless stuck pods are kept."""
    stranded: int
    """Lost replicas of a StatefulSet that lie below a running one, so that it cannot shed them."""
    refusal: str
    """Why its pods cannot be created, even if that has not lasted long enough to fail over."""
    ask_at: float
    """When to read the workload's events for such a reason."""
    kept: KeptPods
    added: bool
    """Stuck pods are kept, and the subset is new to a UnitedDeployment that was already running."""
    memory: WorkloadMemory
    """The memory for the next pass."""

    @property
    def share(self) -> Share:
        subset = self.rendering.subset_template.subset
        return Share(
            name=subset.name,
            pin=subset.replicas,
            minimum=subset.min_replicas,
            maximum=subset.max_replicas,
            current=self.counts.replicas,
            ready=self.available if self.before.failing_back else self.counts.ready,
            placed=self.counts.placed,
            skipped=self.schedulability.skipped or self.added,
            stuck=self.kept.replicas or self.moving,
            refused=bool(self.counts.refused),
            stranded=self.stranded,
        )


def assess(
    snapshot: UnitedDeploymentSnapshot,
    rendering: Rendering,
    before: SubsetStatus,
    workload: SubsetWorkload | None,
    memory: WorkloadMemory,
    *,
    frozen: bool = False,
) -> SubsetState:
    """The subset's state. `memory` is left as it is: the result has its successor."""
    spec, now, policy = rendering.checked.spec, snapshot.now, rendering.failover_policy
    counts = _count(snapshot, rendering, before, workload)
    ask_at, memory = _follow_shortage(rendering, workload, counts, memory, now)
    refusal, uncreated, kept = workload.refusal or memory.refusal if workload else "", Deadline(), KeptPods()
    if policy is not None:
        # A terminating pod still uses its quota and its name, and a StatefulSet lets each pod settle before the next.
        settling = rendering.checked.pacing.min_ready_seconds or 0 if policy.ordinal else 0
        timeout = policy.timeout + (policy.grace if counts.leaving else 0) + settling
        uncreated = deadlines.uncreated(counts, memory.shortage, refusal, timeout=timeout, now=now)
    stored = Schedulability(before.schedulable, before.skip_cause)
    found, memory = assessment.assess(snapshot, policy, counts, stored, memory, uncreated)
    stranded, moving = _stranded(rendering, before, counts, found.stuck), 0
    if policy is not None and spec.keeps_stuck_pods:
        kept = kept_pods.review(
            counts, found.stuck, skipped=before.skipped, revision=rendering.revision, duration=policy.duration, now=now
        )
    elif policy is not None and found.stuck is not None:
        moving = counts.movable if stranded else failover.replicas_to_move(counts, policy.spec, snapshot.nodes)
    available, available_at = progress.available(counts, rendering.checked.pacing.min_ready_seconds, now)
    unready = 0 if before.failing_back else max(0, counts.replicas - kept.replicas - stranded - available)
    made, best = SubsetProgress(), memory.best
    if workload is not None and (frozen or rendering.is_applied_to(workload)):
        made, best = progress.assess(rendering, workload, counts, unready, best, now)
    # A restart starts the progress deadline anew, unless it had passed.
    if made.deadline < NEVER and not memory.best.spec_digest and _had_stalled(snapshot, before):
        made, best = replace(made, deadline=0.0), replace(best, since=0.0)
    return SubsetState(
        counts=counts,
        schedulability=found.schedulability,
        stuck=found.stuck,
        abandoned=found.abandoned,
        next_at=min(found.next_at, kept.next_at, ask_at, available_at, made.deadline if made.deadline > now else NEVER),
        rendering=rendering,
        frozen=frozen,
        before=before,
        workload=workload,
        available=available,
        progress=made,
        moving=moving,
        stranded=stranded,
        refusal=refusal,
        ask_at=ask_at,
        kept=kept,
        added=spec.keeps_stuck_pods and not (workload or before.name) and bool(snapshot.before.subset_statuses),
        memory=replace(memory, best=best),
    )


def _count(
    snapshot: UnitedDeploymentSnapshot, rendering: Rendering, before: SubsetStatus, workload: SubsetWorkload | None
) -> PodCounts:
    if workload is None:
        return PodCounts(before.replicas)  # it comes back with the replicas that it had
    spec = rendering.checked.spec
    lost = snapshot.lost if spec.adaptive and not rendering.subset_template.waits_for_dead_nodes else ()
    counts = pod_counts.count(workload, snapshot.pods[workload.uid], snapshot.migrating, lost)
    if spec.keeps_stuck_pods:
        return counts
    taken_down = rendering.max_unavailable(workload.replicas)
    return pod_counts.allowing_for_rollout(workload, counts, rendering.revision, taken_down)


def _had_stalled(snapshot: UnitedDeploymentSnapshot, entry: SubsetStatus) -> bool:
    """Whether the stored status says that the subset has passed its progress deadline under the present spec."""
    before = snapshot.before
    stalled = find_true(before.conditions, HealthState.STALLED)
    marked = [each.name for each in before.subset_statuses if find(each.conditions, PROGRESSING)]
    # A status of format 2 marks no subset, so it may mean any.
    any_subset = not marked and stalled is not None and stalled.reason == HealthReason.DEADLINE_EXCEEDED
    return before.observed_generation == snapshot.ud.generation and (any_subset or entry.name in marked)


def _stranded(rendering: Rendering, before: SubsetStatus, counts: PodCounts, stuck: StuckReplicas | None) -> int:
    """How many lost replicas a StatefulSet cannot shed. They count until ready, or a running pod would go instead."""
    spec = rendering.checked.spec
    if not rendering.kind.ordinal or spec.adaptive is None:
        return 0
    lost = min(len(stuck.lost), counts.missing - counts.movable) if stuck else 0
    return max(0, lost, min(before.reserved_pods, counts.gaps))


def _follow_shortage(
    rendering: Rendering, workload: SubsetWorkload | None, counts: PodCounts, memory: WorkloadMemory, now: float
) -> tuple[float, WorkloadMemory]:
    """When to read the workload's events next.

    Only a Deployment's conditions say why pods are missing. For the rest, ask ever more rarely.
    """
    one_by_one = rendering.kind.ordinal and rendering.checked.pacing.pod_management_policy != "Parallel"
    state = deadlines.lacks_pods(counts, one_by_one=one_by_one) if workload else None
    if state != memory.shortage.state:
        memory = replace(memory, shortage=memory.shortage.after(state, now), refusal="", asked_at=now)
    if state is None or memory.refusal or rendering.kind is kinds.DEPLOYMENT:
        return NEVER, memory
    return memory.asked_at + min(max(memory.asked_at - memory.shortage.since, 0.5), 60.0), memory

"""Works out the state of one subset, from which replicas are then allocated."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from berth_core.apis.conditions import HealthReason, HealthState, find, find_true
from berth_core.apis.uniteddeployment import kinds, names
from berth_core.apis.uniteddeployment.records import SubsetWorkload
from berth_core.apis.uniteddeployment.statusmodels import PROGRESSING, SubsetStatus
from berth_operator.subsets import allocation, assessment, dead_nodes, deadlines, failover
from berth_operator.subsets.allocation import Share
from berth_operator.subsets.assessment import SubsetAssessment
from berth_operator.subsets.counts import PodCounts
from berth_operator.subsets.deadlines import NEVER, Deadline, StuckReplicas
from berth_operator.subsets.failover import Schedulability
from berth_operator.uniteddeployment import kept_pods, pod_counts
from berth_operator.uniteddeployment.kept_pods import KeptPods
from berth_operator.uniteddeployment.rollout import failovers, progress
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
    mid_rollout: bool
    """Its Deployment has several ReplicaSets, so that shedding those replicas could cost ready pods."""
    stand_ins: int
    """How many pods should run elsewhere for those that its rollout takes down."""
    stranded: int
    """Lost replicas that need stand-ins: they have nowhere to go, or lie below a StatefulSet's running pod."""
    held: int
    """The fewest replicas that it may have, as an outage has cut pods off that a scale-down would remove first."""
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
        """The subset as the allocation sees it. Departing pods count for nothing, so that others take their place."""
        counts, going = self.counts, len(self.departing)
        limits, before = _limits(self.rendering), self.before
        ready = max(0, (self.available if before.failing_back else counts.ready) - sum(p.ready for p in self.departing))
        if before.reserved_pods:  # pods that stay after all, beside their stand-ins, must not raise its maximum
            _, ceilings = allocation.bounds(self.rendering.checked.spec.total, [limits])
            ready = min(ready, max(ceilings[limits.name], before.replicas - before.reserved_pods))
        staying = counts.placed - going
        if self.stand_ins:
            going, size = self.stand_ins, counts.replicas - self.moving
            staying, ready = (min(each, size - going) for each in (staying, ready))
        return replace(
            limits,
            # After a scale-down, the pods that it is about to remove are no longer among the replicas.
            current=max(counts.replicas - going, min(counts.replicas, staying)),
            ready=ready,
            placed=staying,
            skipped=self.schedulability.skipped or self.added,
            stuck=self.kept.replicas or self.moving,
            refused=bool(counts.refused),
            stranded=self.stranded,
            spared=self.spared,
            failing_back=before.failing_back,
        )


@dataclass(frozen=True, slots=True)
class Siblings:
    """All subsets of one object, by name, for the rules that look beyond a single subset."""

    snapshot: UnitedDeploymentSnapshot
    renderings: Mapping[str, Rendering]
    workloads: Mapping[str, SubsetWorkload]

    def counts(self, name: str) -> PodCounts:
        if (workload := self.workloads.get(name)) is None:
            return PodCounts(0)
        snapshot, rendering = self.snapshot, self.renderings[name]
        lost = snapshot.lost if rendering.checked.spec.adaptive and rendering.subset_template.tolerated < NEVER else ()
        return pod_counts.count(workload, snapshot.pods[workload.uid], snapshot.migrating, lost)

    def unplaceable(self, name: str) -> int:
        total = self.renderings[name].checked.spec.total
        floors, ceilings = allocation.bounds(total, [*map(_limits, self.renderings.values())])
        rooms = {
            subset: dead_nodes.SubsetRoom(each.subset_template.pod_spec, self.counts(subset), ceilings[subset])
            for subset, each in self.renderings.items()
        }
        return dead_nodes.unplaceable(self.snapshot.nodes, total, floors[name], rooms.pop(name), [*rooms.values()])

    def template_is_sound(self, name: str, counts: PodCounts) -> bool:
        """Whether the template is not why the subset's pods lack a node: it runs, and no other subset's pods wait."""
        own = self.workloads[name]
        others = [(each, self.counts(subset)) for subset, each in self.workloads.items() if subset != name]
        if any(theirs.refused and theirs.missing for _, theirs in others):
            return False
        # Another subset's pods say nothing of a change to this one's patch.
        revised = any(pod.labels.get(names.REVISION) != own.revision for pod in counts.active)
        alike = [(each, theirs) for each, theirs in others if revised and each.revision == own.revision]
        return any(pod_counts.runs(*each) for each in [(own, counts), *alike])


def _limits(rendering: Rendering) -> Share:
    subset = rendering.subset_template.subset
    return Share(name=subset.name, pin=subset.replicas, minimum=subset.min_replicas, maximum=subset.max_replicas)


def assess(
    siblings: Siblings, rendering: Rendering, before: SubsetStatus, memory: WorkloadMemory, *, frozen: bool = False
) -> SubsetState:
    """The subset's state. `memory` is left as it is: the result has its successor."""
    snapshot, workload = siblings.snapshot, siblings.workloads.get(rendering.subset)
    spec, now, policy = rendering.checked.spec, snapshot.now, rendering.failover_policy
    counts = _count(siblings, rendering, before, workload)
    ask_at, memory = _follow_shortage(rendering, workload, counts, memory, now)
    refusal, uncreated, kept = workload.refusal or memory.refusal if workload else "", Deadline(), KeptPods()
    if policy is not None:
        # A terminating pod still uses its quota and its name, and a StatefulSet lets each pod settle before the next.
        settling = rendering.checked.pacing.min_ready_seconds or 0 if policy.ordinal else 0
        timeout = policy.timeout + (policy.grace if counts.leaving else 0) + settling
        uncreated = deadlines.uncreated(counts, memory.shortage, refusal, timeout=timeout, now=now)
        policy = replace(policy, probing=before.failing_back and snapshot.placed >= spec.total)
    stored = Schedulability(before.schedulable, before.skip_cause)
    found, memory = assessment.assess(
        snapshot, policy, counts, stored, memory, uncreated, partial(siblings.unplaceable, rendering.subset)
    )
    stranded, moving, stand_ins = _stranded(rendering, before, counts, found.stuck), 0, 0
    if snapshot.outage and not spec.keeps_stuck_pods:  # it starts no stand-in, but those that have begun go on
        stranded = max(stranded, min(before.reserved_pods, len(counts.lost)))
    if policy is not None and spec.keeps_stuck_pods:
        kept = kept_pods.review(
            counts, found.stuck, skipped=before.skipped, revision=rendering.revision, duration=policy.duration, now=now
        )
    elif policy is not None and found.stuck is not None:
        moving = counts.movable if stranded else failover.replicas_to_move(counts, policy.spec, snapshot.nodes)
        moving = max(0, min(moving, counts.missing + counts.rolling_out - found.spared)) if found.spared else moving
        stranded = max(stranded, min(len(found.unplaceable), counts.missing))
    mid_rollout = False
    if workload and policy and not (spec.keeps_stuck_pods or before.failing_back):
        mid_rollout = failovers.risks_ready_pods(snapshot.pods[workload.uid], snapshot.lost)
        if mid_rollout and not found.departing:
            moving, stand_ins = failovers.moves(rendering, workload, found, moving, before.reserved_pods - stranded)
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
        spared=found.spared,
        unplaceable=found.unplaceable,
        departing=found.departing,
        next_at=min(found.next_at, kept.next_at, ask_at, available_at, made.deadline if made.deadline > now else NEVER),
        rendering=rendering,
        frozen=frozen,
        before=before,
        workload=workload,
        available=available,
        progress=made,
        moving=moving,
        mid_rollout=mid_rollout,
        stand_ins=stand_ins,
        stranded=stranded,
        held=_held(rendering, workload, counts, before) if workload and snapshot.outage and counts.lost else 0,
        refusal=refusal,
        ask_at=ask_at,
        kept=kept,
        added=spec.keeps_stuck_pods and not (workload or before.name) and bool(snapshot.before.subset_statuses),
        memory=replace(memory, best=best),
    )


def _count(
    siblings: Siblings, rendering: Rendering, before: SubsetStatus, workload: SubsetWorkload | None
) -> PodCounts:
    if workload is None:
        return PodCounts(before.replicas)  # it comes back with the replicas that it had
    counts = siblings.counts(rendering.subset)
    if rendering.checked.spec.keeps_stuck_pods:
        return counts
    taken_down = rendering.max_unavailable(workload.replicas)
    allowing = pod_counts.allowing_for_rollout(workload, counts, rendering.revision, taken_down)
    # What a rollout takes down comes back by itself, but not the room that went with a node.
    shrunk = counts.lost_room or before.skipped or allowing.missing
    return (
        counts if allowing.rolling_out and shrunk and siblings.template_is_sound(rendering.subset, counts) else allowing
    )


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


def _held(rendering: Rendering, workload: SubsetWorkload, counts: PodCounts, before: SubsetStatus) -> int:
    """The replicas that keep every pod that has a node, live or dead, as far as the spec still allows so many."""
    total = rendering.checked.spec.total
    _, ceilings = allocation.bounds(total, [_limits(rendering)])
    # Only a single ReplicaSet removes its pods without a node first. Several shrink in proportion.
    any_may_go = rendering.kind.ordinal or pod_counts.outdated(workload, counts.active, rendering.revision)
    with_node = counts.replicas if any_may_go else counts.placed + len(counts.lost)
    most = min(total, ceilings[rendering.subset])
    return min(with_node, counts.replicas, most and most + before.reserved_pods)  # those count against no limit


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

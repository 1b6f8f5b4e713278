"""Decides what one pass over a UnitedDeployment should write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial

from berth_core.apis.conditions import find_true
from berth_core.apis.subsets import FailureReason
from berth_core.apis.uniteddeployment import names
from berth_core.apis.uniteddeployment.records import OwnedObject, SubsetWorkload
from berth_core.apis.uniteddeployment.statusmodels import SHIFTING
from berth_core.objects.pods import Pod
from berth_operator.subsets import allocation, failback, failover
from berth_operator.subsets.deadlines import NEVER
from berth_operator.subsets.failback import FailbackStep
from berth_operator.subsets.failover import Schedulability
from berth_operator.subsets.specs import SubsetFailure
from berth_operator.uniteddeployment import departures, kept_pods, pod_counts, returns, subset_state
from berth_operator.uniteddeployment.rollout import failovers, sequence, shifts
from berth_operator.uniteddeployment.rollout.sequence import RolloutStep, TemplateEvidence
from berth_operator.uniteddeployment.rollout.shifts import ShiftedWorkload
from berth_operator.uniteddeployment.snapshot import (
    UnitedDeploymentSnapshot,
    WorkloadAssignment,
    WorkloadMemory,
    entries,
)
from berth_operator.uniteddeployment.subset_state import SubsetState
from berth_operator.uniteddeployment.template import revisions
from berth_operator.uniteddeployment.template.checked_spec import CheckedSpec
from berth_operator.uniteddeployment.template.rendering import Rendering
from berth_operator.uniteddeployment.template.revisions import RevisionHistory

REVERT_WINDOW = 600.0
"""Seconds within which repeated edits of a workload count as a fight with another controller."""


class WorkloadAction(Enum):
    """The write that a subset's workload needs. REVERT undoes someone else's edit."""

    NONE = auto()
    CREATE = auto()
    UPDATE = auto()
    REVERT = auto()
    SCALE = auto()


@dataclass(frozen=True, slots=True, kw_only=True)
class SubsetStep:
    """The part of a plan that concerns one subset."""

    state: SubsetState
    rendering: Rendering
    schedulability: Schedulability
    name: str
    """The name of its workload."""
    action: WorkloadAction
    digest: str
    """The digest of the workload as Berth last left it."""
    revert_at: float
    """When an edit that is left alone for now will be reverted."""
    failback: FailbackStep
    lingering: int
    """How many of its replicas stay only until their replacements are available."""

    @property
    def shrinks(self) -> bool:
        return self.rendering.replicas < self.state.counts.replicas

    @property
    def blocking(self) -> list[Pod]:
        workload, rendering = self.state.workload, self.rendering
        if workload is None or self.action is not WorkloadAction.NONE:
            return []
        if not rendering.kind.rolls(rendering.checked.workload_spec):
            return []
        ordinals = rendering.checked.pacing.ordinals
        return pod_counts.blocking_rollout(
            workload, self.state.counts, rendering.partition + (ordinals.start if ordinals else 0)
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class ReconcilePlan:
    """All that one pass should write. It is plain data, so that decisions can be tested without a cluster."""

    checked: CheckedSpec
    history: RevisionHistory
    steps: list[SubsetStep]
    costs: list[tuple[Pod, str | None]]
    """The deletion costs to set or to take away, so that a scale-down removes the right pods."""
    orphans: list[OwnedObject]
    """The workloads and revisions to adopt."""
    surplus: list[SubsetWorkload]
    """The workloads to delete: duplicates, and those of removed subsets or of a former kind."""
    retiring: list[tuple[SubsetWorkload, int]]
    """Workloads that will be surplus once others have taken their replicas, with how many they keep for now."""
    shifting: bool
    """Some subset is short of its allocation, or beyond it, until more pods are ready."""
    rollout: RolloutStep
    outage: bool
    """The plan was made in an outage, and so spares the pods that are cut off."""
    failback_obstacle: str
    """Why the failback that the spec asks for has no effect; empty if it has."""

    @property
    def memory(self) -> dict[str, WorkloadMemory]:
        """What the next pass should start from, by subset."""
        return {s.rendering.subset: replace(s.state.memory, awaits_room=s.failback.awaits_room) for s in self.steps}

    @property
    def next_at(self) -> float:
        timers = (at for step in self.steps for at in (step.state.next_at, step.revert_at, step.failback.next_at))
        return min((self.rollout.next_at, *timers))

    @property
    def only_scales(self) -> bool:
        """Whether the plan only changes replica counts, which the next pass could undo."""
        busy = self.orphans or self.surplus or self.history.expired or not self.history.stored
        return not busy and all(
            s.action in (WorkloadAction.NONE, WorkloadAction.SCALE) and not s.blocking for s in self.steps
        )

    def fails_over(self, step: SubsetStep) -> bool:
        """Whether the subset is found stuck in this pass, or hands more of its replicas to others."""
        before = step.state.before
        if step.state.stuck is None:
            return False
        if before.failing_back and not self._others_grow:
            return False  # only a failback's extra pods are withdrawn
        if not before.skipped or (self.checked.spec.keeps_stuck_pods and not before.skip_cause):
            return True
        stand_ins = step.state.stranded + step.lingering
        gives_up = step.rendering.replicas < before.replicas or stand_ins > before.reserved_pods
        return gives_up and self._others_grow

    @property
    def _others_grow(self) -> bool:
        return any(each.rendering.replicas > each.state.before.replicas for each in self.steps)


def decide(
    snapshot: UnitedDeploymentSnapshot,
    checked: CheckedSpec,
    assignment: WorkloadAssignment,
    memory: Mapping[str, WorkloadMemory],
    inherited: str = "",
    former: Mapping[str, Rendering] | None = None,
) -> ReconcilePlan:
    """The plan of one pass. Raises `SubsetFailure` if the spec cannot be met, and then no workload is touched.

    `former` has what each subset that may be frozen runs now.
    """
    spec = checked.spec
    revisions.check_mutable(checked, snapshot.revisions, assignment.chosen.values())
    history = revisions.history(
        snapshot.ud,
        checked,
        snapshot.revisions,
        in_use={workload.revision for workload in assignment.chosen.values()},
        current=snapshot.before.current_revision,
        running={name: workload.patch for name, workload in assignment.chosen.items()},
        inherited=inherited,
    )
    newest = {
        each.subset.name: Rendering(checked, each, assignment.kind, history.name) for each in checked.subset_templates
    }
    states, rollout = _assess(snapshot, checked, history, newest, former or {}, assignment, memory)
    shares = [each.share for each in states.values()]
    try:
        targets = allocation.allocate(
            spec.total, shares, adaptive=spec.adaptive is not None, reserve=spec.keeps_stuck_pods
        )
    except allocation.AllocationError as error:
        raise SubsetFailure(FailureReason.ALLOCATION, str(error)) from error
    lingering = {
        name: departing + failovers.lingering(spec.total, states[name], states, targets, departing)
        for name, departing in departures.lingering(spec.total, states, targets).items()
    }
    targets = {name: target + lingering[name] for name, target in targets.items()}
    leaving = [each for each in assignment.surplus if each.kind is not assignment.kind or each.subset not in states]
    paced, kept = _pace(snapshot, spec.total, states, targets, leaving)
    retiring = [(each, replicas) for each, replicas in zip(leaving, kept, strict=True) if replicas]
    shifting = paced != targets or bool(retiring)
    failbacks, settings = {}, spec.adaptive.failback if spec.adaptive and not spec.keeps_stuck_pods else None
    obstacle = failback.obstacle(settings, (pod for each in states.values() for pod in each.counts.active))
    moves_on = any(each.departing or lingering[name] for name, each in states.items())
    if settings and not (obstacle or shifting or moves_on):
        failbacks = returns.decide(snapshot, settings, spec.total, states, targets)
    if rollout.trial:
        least = states[rollout.trial].rendering.wanted_partition + 1 - failbacks.get(rollout.trial, FailbackStep()).pods
        paced = paced | {rollout.trial: max(paced[rollout.trial], least)}
    children = (*assignment.chosen.values(), *assignment.surplus, *snapshot.revisions)
    staying = {each.uid for each, _ in retiring}
    return ReconcilePlan(
        checked=checked,
        history=history,
        steps=[
            _step(snapshot, each, paced[name], lingering[name], failbacks.get(name, FailbackStep()))
            for name, each in states.items()
        ],
        costs=departures.deletion_costs(states, paced, sum(step.pods for step in failbacks.values())),
        orphans=[child for child in children if child.controller is None],
        surplus=[each for each in assignment.surplus if each.uid not in staying],
        retiring=retiring,
        shifting=shifting,
        rollout=rollout,
        outage=snapshot.outage,
        failback_obstacle=obstacle,
    )


def _assess(
    snapshot: UnitedDeploymentSnapshot,
    checked: CheckedSpec,
    history: RevisionHistory,
    newest: Mapping[str, Rendering],
    former: Mapping[str, Rendering],
    assignment: WorkloadAssignment,
    memory: Mapping[str, WorkloadMemory],
) -> tuple[dict[str, SubsetState], RolloutStep]:
    """Each subset's state, on the template that it is to have after this pass."""
    spec, before, workloads = checked.spec, entries(snapshot.before), assignment.chosen
    siblings = subset_state.Siblings(snapshot, newest, workloads)

    def assess(name: str, *, frozen: bool) -> SubsetState:
        rendering = former.get(name, newest[name]) if frozen else newest[name]
        remembered = memory.get(name) or WorkloadMemory()
        return subset_state.assess(siblings, rendering, before[name], remembered, frozen=frozen)

    behind = set(former)
    if spec.sequential or spec.paused:
        behind |= {name for name, workload in workloads.items() if not newest[name].is_applied_to(workload)}
    states = {name: assess(name, frozen=name in behind) for name in newest}
    if spec.sequential is None or spec.paused:
        return states, RolloutStep(snapshot.before.rollout if spec.sequential else None)
    returning = any(workloads[name].revision != history.name for name in behind & workloads.keys())
    rollout = sequence.decide(
        spec.sequential,
        snapshot.before.rollout,
        {name: each.progress for name, each in states.items()},
        behind,
        empty={name for name, each in states.items() if not each.counts.replicas},
        evidence=_evidence(spec.total, states, _is_unmended(snapshot, history, newest)) if spec.adaptive else {},
        revision=history.number,
        rollback=returning and history.name == snapshot.before.current_revision,
        resumed=snapshot.ud.resumed,
        now=snapshot.now,
    )
    if rollout.released:
        states[rollout.released] = assess(rollout.released, frozen=False)
    return states, rollout


def _is_unmended(snapshot: UnitedDeploymentSnapshot, history: RevisionHistory, newest: Mapping[str, Rendering]) -> bool:
    """Whether a halted template was replaced by one that fits no node. Each such try would empty one more subset."""
    last = snapshot.before.rollout
    if last is None or not last.failed_over or last.revision == history.number:
        return False
    return not any(snapshot.nodes.find(each.subset_template.pod_spec) for each in newest.values())


def _evidence(total: int, states: Mapping[str, SubsetState], unmended: bool) -> dict[str, TemplateEvidence]:
    _, ceilings = allocation.bounds(total, [each.share for each in states.values()])
    found = {}
    for name, state in states.items():
        counts, partition, skipped = state.counts, state.rendering.wanted_partition, state.schedulability.skipped
        down = not counts.placed and (skipped or bool(counts.lost))
        if min(total, ceilings[name]) > partition:
            found[name] = TemplateEvidence(
                unmended or (counts.replicas > partition and not down), state.available > partition, skipped
            )
    return found


def _pace(
    snapshot: UnitedDeploymentSnapshot,
    total: int,
    states: Mapping[str, SubsetState],
    targets: allocation.Targets,
    leaving: Sequence[SubsetWorkload],
) -> tuple[allocation.Targets, list[int]]:
    """The subsets' targets for now, and those of the workloads that are `leaving`."""
    if not states:
        return targets, [0] * len(leaving)
    workloads = []
    for name, state in states.items():
        current = state.counts.replicas if state.workload else 0
        spare = max(current - state.counts.ready_span, state.moving) + len(state.departing)
        workloads.append(ShiftedWorkload(current, targets[name], state.available, spare, state.counts.gaps))
    for workload in leaving:
        counts = pod_counts.count(workload, snapshot.pods[workload.uid], lost=snapshot.lost)
        spare = workload.replicas - counts.ready_span
        workloads.append(ShiftedWorkload(workload.replicas, 0, counts.ready, spare, counts.gaps))
    rendering = next(iter(states.values())).rendering
    kind, template = rendering.kind, rendering.checked.workload_spec
    recreates = kind.replaces_pods(template) and not kind.rolls(template)
    paced = shifts.paced(
        total,
        workloads,
        unavailable=total if recreates else rendering.max_unavailable(total),
        surge=rendering.max_surge(total),
        under_way=find_true(snapshot.before.conditions, SHIFTING) is not None,
    )
    if rendering.checked.spec.paused and any(each.kind is not kind for each in leaving):
        paced = shifts.paused(total, workloads)
    return dict(zip(states, paced, strict=False)), paced[len(states) :]


def _is_paused(state: SubsetState) -> bool:
    """Whether `spec.paused` must stop a rollout in the workload. Until its status catches up, it stays as it is."""
    workload, rendering = state.workload, state.rendering
    if workload is None or not rendering.checked.spec.paused:
        return False
    if workload.observed:
        return state.progress.rolling
    return names.PAUSED in workload.annotations or (
        isinstance(workload.partition, int) and workload.partition > rendering.wanted_partition
    )


def _step(
    snapshot: UnitedDeploymentSnapshot, state: SubsetState, allocated: int, lingering: int, returning: FailbackStep
) -> SubsetStep:
    memory, target = state.memory, max(allocated + returning.pods, state.held)
    counts, workload, schedulability = state.counts, state.workload, state.schedulability
    unready = max(0, min(target, counts.replicas) - counts.ready)
    rendering = replace(
        state.rendering, replicas=target, stuck=min(state.kept.replicas, unready), paused=_is_paused(state)
    )
    if rendering.checked.spec.keeps_stuck_pods:
        cause = partial(failover.cause_of, spec=rendering.subset_template.pod_spec, nodes=snapshot.nodes)
        grows = target > counts.replicas
        schedulability = kept_pods.decide(
            state.before, state.kept, state.stuck, cause=cause, added=state.added, grows=grows, now=snapshot.now
        )
    action, digest, revert_at = WorkloadAction.CREATE, "", NEVER
    if workload is not None:
        digest = _baseline(state, workload, memory)
        edited = rendering.digest(workload) != digest
        # Another controller that insists on its edit is answered ever more slowly.
        delay = min(4.0 ** min(memory.reverts - 3, 5), REVERT_WINDOW / 2)
        due = memory.reverted_at + delay if memory.reverts >= 3 else 0.0
        narrows = names.WIDENED in workload.annotations and not state.kept.replicas
        pauses = (names.PAUSED in workload.annotations) != rendering.pauses_workload
        applied = rendering.is_applied_to(workload)
        if state.frozen and not applied:  # its revision is lost, so any rewrite would update it
            action = WorkloadAction.NONE if rendering.is_scale_of(workload) else WorkloadAction.SCALE
        elif narrows or pauses or not applied:
            action = WorkloadAction.UPDATE
        elif edited and due <= snapshot.now:
            action = WorkloadAction.REVERT
        else:
            action = WorkloadAction.NONE if rendering.is_scale_of(workload) else WorkloadAction.SCALE
            revert_at = due if edited else NEVER
    name = workload.name if workload else _name(snapshot, state)
    return SubsetStep(
        state=state,
        rendering=rendering,
        schedulability=schedulability,
        name=name,
        action=action,
        digest=digest,
        revert_at=revert_at,
        failback=returning,
        lingering=lingering,
    )


def _baseline(state: SubsetState, workload: SubsetWorkload, memory: WorkloadMemory) -> str:
    """The digest that the workload has unless someone edited it. One that is new to Berth is taken as it is."""
    if memory.written[0] == workload.uid:
        return memory.written[1]
    if state.before.workload == workload.name and state.before.workload_digest:
        return state.before.workload_digest
    return state.rendering.digest(workload)


def _name(snapshot: UnitedDeploymentSnapshot, state: SubsetState) -> str:
    """The name for a new workload. One that OpenKruise named keeps that name, to which its volume claims are tied."""
    known = state.before.workload
    suits_any_kind = len(known) <= names.LONGEST_STEM and "." not in known
    if known and (suits_any_kind or not state.rendering.kind.ordinal):
        return known
    return names.workload(snapshot.ud.name, state.rendering.subset)

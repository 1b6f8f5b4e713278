"""Decides what a stored plan does next. The package's overview has the diagram.

The stage is read off the API's objects, so a new leader carries on. Only timers live in memory, and start again.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from berth_core.apis import reservation
from berth_core.apis.config.defrag import DefragSettings
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import names, plans
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import JobConditionType, WaitPoint
from berth_core.apis.podmigrationjob.plans import DefragPlan, PlannedMove, PlanOutcome
from berth_core.apis.taints import DEFRAGMENTING, GIVE_UP
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_operator.framework.waits import Timers
from berth_operator.makeroom.steps import End, LookAgain, within

CREATION_SECONDS = 10.0
NO_ROOM_SECONDS = 10.0
_UNSETTLED = "the node's topology does not match its pods"


@dataclass(frozen=True, slots=True)
class MoveState:
    """One move of a plan, with its job, the pod to evict, and the pod that takes room for it on another node."""

    move: PlannedMove
    job: Job
    victim: Pod | None
    stand_in: Pod | None
    """The placeholder, or in a surge the replacement."""

    @property
    def waits_before(self) -> str | None:
        return self.job.annotations.get(names.WAIT_BEFORE)

    @property
    def is_placed(self) -> bool:
        pod = self.stand_in
        running = pod is not None and pod.phase == "Running" and not pod.terminating
        if self.move.surge:
            running = self.job.condition(JobConditionType.SURGE).is_true
        return running and self.job.running and not (self.job.paused or names.ABORT in self.job.annotations)

    @property
    def is_starting(self) -> bool:
        """A kubelet has taken up the replacement of a surge. It may need minutes to become ready."""
        return self.move.surge and self.stand_in is not None and self.stand_in.started

    @property
    def has_left(self) -> bool:
        return self.victim is None or self.victim.finished


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredPlan:
    """A plan and those of its jobs that exist."""

    plan: DefragPlan
    members: Sequence[MoveState]

    @property
    def job_with_outcome(self) -> Job | None:
        return next((member.job for member in self.members if plans.OUTCOME in member.job.annotations), None)

    @property
    def has_all_jobs(self) -> bool:
        return len(self.members) == len(self.plan.moves)

    @property
    def started(self) -> bool:
        return any(member.waits_before != WaitPoint.RESERVATION for member in self.members)

    @property
    def evicting(self) -> bool:
        return any(member.waits_before is None for member in self.members)

    @property
    def created(self) -> float:
        return min((member.job.created for member in self.members), default=0.0)

    @property
    def rank(self) -> tuple[bool, float, str]:
        """Of two plans that conflict, the one with the lower rank goes on."""
        return not self.started, self.created, self.plan.name


@dataclass(frozen=True, slots=True, kw_only=True)
class PlanContext:
    """Everything that `decide` needs to know about one plan at one moment."""

    stored: StoredPlan
    pod: Pod | None
    node: Node | None
    on_node: Collection[Pod] = ()
    others: Collection[StoredPlan] = ()
    """The plans that have not ended."""
    own_namespace: str
    """Berth's namespace. Only a pod there can be a placeholder."""
    now: float
    waited: Timers
    settles_in: float
    """The seconds until the node's lock has settled."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Proceed(LookAgain):
    """The decision that a plan goes on with its node locked, and what its jobs may do now."""

    reserve: Sequence[Job] = ()
    """These jobs may place their placeholders, or start their replacements."""
    evict: Sequence[Job] = ()
    """These jobs may evict. Before a plan's first eviction the executor makes its last check."""


def decide(context: PlanContext, settings: DefragSettings, migration: MigrationSettings) -> End | LookAgain:
    stored = context.stored
    if end := _no_longer_needed(context):
        return end
    if not stored.has_all_jobs:
        end = End(PlanOutcome.INCOMPLETE, "one of its jobs was deleted, or never created")
        return (
            end if stored.started or not stored.members else within(CREATION_SECONDS, context.waited("creation"), end)
        )
    for member in stored.members:
        if member.job.final and not member.job.eviction_began:
            return End(PlanOutcome.MOVE_FAILED, f"the move of {member.move.pod} ended: {_job_state(member.job)}")
    if stored.evicting:
        return _evicting(context, settings)
    return _blocked(context, migration) or _preparing(context, settings)


def _no_longer_needed(context: PlanContext) -> End | None:
    plan, pod = context.stored.plan, context.pod
    if pod is not None and pod.node_name:
        outcome = PlanOutcome.PLACED if pod.node_name == plan.node else PlanOutcome.PLACED_ELSEWHERE
        return End(outcome, f"pod {plan.pod} is bound to {pod.node_name}")
    if pod is None or not pod.active:
        return End(PlanOutcome.POD_GONE, f"pod {plan.pod} is gone")
    return End(PlanOutcome.OUTDATED, f"node {plan.node} is gone") if context.node is None else None


def _blocked(context: PlanContext, migration: MigrationSettings) -> End | None:
    stored, plan = context.stored, context.stored.plan
    if migration.dry_run:
        return End(PlanOutcome.DRY_RUN, "the operator runs with migration.dryRun")
    for other in context.others:
        if other.has_all_jobs and other.rank < stored.rank and _overlap(other.plan, plan):
            return End(PlanOutcome.CONFLICT, f"plan {other.plan.name} counts on the same pod or node")
    # This plan's taint would keep that migration's replacement out of its reservation.
    if any(reservation.is_placeholder(pod, context.own_namespace) for pod in context.on_node):
        return End(PlanOutcome.OUTDATED, f"room is now held on {plan.node} for a migration")
    if rivals := DEFRAGMENTING.rivals(context.node, plan.pod_uid, GIVE_UP):
        return End(PlanOutcome.OUTDATED, f"node {plan.node} is now locked for {rivals[0].purpose}")
    return None


def _overlap(one: DefragPlan, other: DefragPlan) -> bool:
    return one.pod_uid == other.pod_uid or bool(one.nodes & other.nodes)


def _preparing(context: PlanContext, settings: DefragSettings) -> End | Proceed:
    """The next step before the first eviction, while giving up costs nothing."""
    stored = context.stored
    unplaced = [member for member in stored.members if not member.is_placed]
    limit = settings.prepare_seconds + (settings.surge_seconds if any(m.is_starting for m in stored.members) else 0)
    waits = [stored.created + limit - context.now]
    if waits[0] <= 0:
        why = f"the move of {unplaced[0].move.pod} is at {_job_state(unplaced[0].job)}" if unplaced else _UNSETTLED
        return End(PlanOutcome.TIMED_OUT, f"it was not ready to evict within {limit:g}s: {why}")
    for member in unplaced:
        if member.stand_in is not None and member.stand_in.unschedulable:
            waits.append(NO_ROOM_SECONDS - context.waited(member.job.uid))
            if waits[-1] <= 0:
                return End(PlanOutcome.NO_ROOM, f"{member.move.target} has no room for {member.move.pod} after all")
    if DEFRAGMENTING.owner(context.node) == stored.plan.pod_uid:
        waits.append(context.settles_in)
        if waits[-1] <= 0 and not unplaced:
            return Proceed(evict=[member.job for member in stored.members], seconds=waits[0])
    reserve = [member.job for member in _first_in_line(unplaced) if member.waits_before == WaitPoint.RESERVATION]
    return Proceed(reserve=reserve, seconds=min(wait for wait in waits if wait > 0))


def _first_in_line(unplaced: Sequence[MoveState]) -> Collection[MoveState]:
    """The next move for each target."""
    arriving = [member for member in unplaced if not member.is_starting]
    return {member.move.target: member for member in reversed(arriving)}.values()


def _evicting(context: PlanContext, settings: DefragSettings) -> End | Proceed:
    members = context.stored.members
    if not all(member.has_left or member.job.final for member in members):
        return Proceed(evict=[member.job for member in members if member.waits_before is not None])
    if (left := settings.bind_seconds - context.waited("bind")) > 0:
        return Proceed(seconds=left)
    if staying := next((member for member in members if not member.has_left), None):
        return End(PlanOutcome.MOVE_FAILED, f"pod {staying.move.pod} has not left: {_job_state(staying.job)}")
    why = (
        context.pod.unscheduled.message if context.pod and context.pod.unscheduled else "its scheduler has not tried it"
    )
    message = f"the pod did not take the freed room within {settings.bind_seconds:g}s: {why}"
    return End(PlanOutcome.NOT_PLACED, message, {plans.IN_VAIN: context.stored.plan.name})


def _job_state(job: Job) -> str:
    return ": ".join(filter(None, (job.reason, job.message))) or job.phase

"""When a subset is skipped, and when it recovers.

             a replica is stuck for rescheduleCriticalSeconds,
             or must leave its node and has no other
schedulable ---------------------------------------------------> skipped
            <---------------------------------------------------
             a node gains room, the stuck pods are scheduled,
             or unschedulableDuration ends with no replica stuck
"""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from berth_core.apis.conditions import Condition, transition
from berth_core.apis.subsets import SCHEDULABLE, SchedulableReason, SkipCause
from berth_core.objects.records import timestamp
from berth_core.podspec import PodSpec
from berth_core.scheduling.capacity import Change, NodeEvent
from berth_operator.subsets.counts import PodCounts, ordinal
from berth_operator.subsets.deadlines import NEVER, ROUNDING, StuckReplicas
from berth_operator.subsets.snapshot import FailoverPolicy, NodeFinder, SubsetsSnapshot


class Recovery(StrEnum):
    """What ended the skipping of a subset. The values are metric labels."""

    NODE = "node"
    SCHEDULED = "scheduled"
    EXPIRED = "expired"


@dataclass(frozen=True, slots=True)
class Schedulability:
    """A subset's condition Schedulable and, while that is False, why and until when the subset is skipped."""

    condition: Condition | None
    cause: str = ""
    until: float = NEVER
    recovery: Recovery | None = None
    """Set in the pass in which the skipping ends."""

    @property
    def skipped(self) -> bool:
        return self.condition is not None and self.condition.status == "False"

    @property
    def message(self) -> str:
        return self.condition.message if self.condition else ""

    @property
    def since(self) -> float:
        """When the condition last changed; 0 if there is none."""
        return self.condition.since if self.condition else 0.0

    def stored(self) -> dict[str, Any]:
        """The fields of the subset's status that record this."""
        until = timestamp(self.until) if self.until < NEVER else None
        return {"conditions": [*filter(None, [self.condition])], "skip_cause": self.cause, "skipped_until": until}


@dataclass(frozen=True, slots=True, kw_only=True)
class RecoveryWatch:
    """The pod that a skipped subset needs room for, and the nodes that have since gained such room.

    A subset recovers only for a node that has changed, never for one that seems to fit but that the scheduler refused.
    """

    spec: PodSpec | None = None
    """The pod to find room for; None while no node could help."""
    trusted: bool = False
    """Berth's fit function agreed with the scheduler's refusal, so its opinion of a node counts."""
    candidates: frozenset[str] = frozenset()
    """Nodes that have changed so that the pod fits."""
    tried: frozenset[str] = frozenset()
    """Nodes for which the subset recovered, after which the scheduler refused its pods all the same."""
    stuck_pods: frozenset[str] = frozenset()
    """The UIDs of its timed-out pods. If they get a node, the scheduler itself has said that there is room."""
    template: PodSpec | None = None
    """The template's pod when the watch began."""

    def after(self, event: NodeEvent) -> "RecoveryWatch":
        """The watch with the event's node as a candidate, if that node has gained room for the pod."""
        node = event.after.node.key
        # Where the fit function has been wrong, each node gets one chance and pods that come and go get none.
        counts = self.trusted or not self.tried or (node not in self.tried and event.changes != Change.ROOM)
        helps = self.spec is not None and counts and event.opens_for(self.spec)
        return replace(self, candidates=self.candidates | {node}) if helps else self

    def stopped(self) -> "RecoveryWatch":
        """A watch for no pod, which keeps the nodes that were tried for the next failover."""
        return RecoveryWatch(tried=self.tried)


def replicas_to_move(counts: PodCounts, spec: PodSpec, nodes: NodeFinder) -> int:
    """The number of replicas by which a stuck subset shrinks.

    A StatefulSet can shed a stuck pod below a running one only by giving up the running one. That is worth it
    if the stuck pod lacks nothing but that room; otherwise it would go on until no pod was left.
    """
    if counts.movable >= counts.missing or counts.leaving or counts.migrating or counts.lost:
        return counts.movable
    highest = max((pod for pod in counts.active if pod.node_name), key=ordinal)
    return counts.missing if nodes.eligible(highest.node_name, spec) and not nodes.find(spec) else counts.movable


def cause_of(stuck: StuckReplicas, spec: PodSpec, nodes: NodeFinder) -> SkipCause:
    if stuck.departing:
        return SkipCause.NO_ROOM
    if not stuck.pods:
        return SkipCause.NODE_LOST if stuck.lost else SkipCause.FORBIDDEN
    return SkipCause.REFUSED if nodes.find(spec) else SkipCause.NO_ROOM


def decide(
    snapshot: SubsetsSnapshot,
    policy: FailoverPolicy,
    before: Schedulability,
    counts: PodCounts,
    stuck: StuckReplicas | None,
    watch: RecoveryWatch,
) -> tuple[Schedulability, RecoveryWatch]:
    """Whether the subset is skipped now, and the watch for the next pass."""
    old, spec, nodes, now = before.condition, policy.spec, snapshot.nodes, snapshot.now
    until = old.since + ROUNDING + policy.duration if old is not None and before.skipped else now
    if stuck is not None and until <= now:
        cause = cause_of(stuck, spec, nodes)
        fresh = RecoveryWatch(template=spec, tried=frozenset() if cause is SkipCause.NO_ROOM else watch.tried)
        new = transition(None, SCHEDULABLE, False, now, SchedulableReason.RESCHEDULE, stuck.message)
        skipped = Schedulability(new, cause.value, new.since + ROUNDING + policy.duration)
        return skipped, _watching(fresh, cause, stuck, spec, nodes)
    if not before.skipped:
        return Schedulability(old), watch.stopped()
    if until <= now:
        return _recovered(Recovery.EXPIRED, f"it was skipped for {policy.duration} s", now), RecoveryWatch()
    watch = _watching(watch, before.cause, stuck, spec, nodes)
    # While the scheduler refuses a pod, its word stands against any node that looks promising.
    if stuck is None and not (counts.refused and counts.missing):
        if any(pod.uid in watch.stuck_pods and pod.node_name for pod in counts.active):
            return _recovered(Recovery.SCHEDULED, "the scheduler has placed its waiting pods", now), watch
        fitting = frozenset(name for name in watch.candidates if nodes.fits(name, watch.spec or spec))
        watch = replace(watch, candidates=fitting, tried=watch.tried | fitting)
        if fitting:
            return _recovered(Recovery.NODE, f"node {min(fitting)} has room for its pod", now), watch
    return Schedulability(old, before.cause, until), watch


def _watching(
    watch: RecoveryWatch, cause: str, stuck: StuckReplicas | None, spec: PodSpec, nodes: NodeFinder
) -> RecoveryWatch:
    if cause == SkipCause.FORBIDDEN:
        return watch  # no node lifts a quota
    watch = replace(watch, trusted=cause in (SkipCause.NO_ROOM, SkipCause.NODE_LOST))
    if watch.template != spec:
        # The template has changed, or the operator has restarted and missed the nodes' events.
        found = nodes.find(spec) if watch.trusted else None
        watch = replace(watch, spec=spec, template=spec, candidates=watch.candidates | ({found} if found else set()))
    elif stuck is not None and (stuck.pods or stuck.lost) and watch.spec is None:
        watch = replace(watch, spec=(stuck.pods or stuck.lost)[0].spec)  # with whatever admission added to it
    return watch if stuck is None else replace(watch, stuck_pods=frozenset(pod.uid for pod in stuck.pods))


def _recovered(recovery: Recovery, message: str, now: float) -> Schedulability:
    condition = transition(None, SCHEDULABLE, True, now, SchedulableReason.RECOVER, message)
    return Schedulability(condition, recovery=recovery)

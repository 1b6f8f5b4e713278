"""When a subset is skipped, and when it recovers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from berth_core.apis.conditions import Condition, transition
from berth_core.apis.uniteddeployment.statusmodels import SCHEDULABLE, SkipCause
from berth_core.objects.records import timestamp
from berth_core.podspec import PodSpec
from berth_core.scheduling.capacity import Change, NodeEvent
from berth_operator.uniteddeployment.adaptive.deadlines import NEVER, ROUNDING, StuckReplicas
from berth_operator.uniteddeployment.pod_counts import PodCounts, ordinal


class NodeFinder(Protocol):
    """Answers where a pod fits, so that the decisions here need no store."""

    def eligible(self, node_name: str, spec: PodSpec) -> bool:
        """Whether the pod could run on the node, given room."""

    def fits(self, node_name: str, spec: PodSpec) -> bool:
        """Whether the pod could run on the node now."""

    def find(self, spec: PodSpec) -> str | None:
        """The name of any node that the pod fits. It reads every node."""


class Opening(NamedTuple):
    """A node's room for pods of one spec."""

    node: str
    pods: int
    ready_since: float
    """When the node last turned Ready; 0 if that was before the operator started."""


class RoomFinder(NodeFinder, Protocol):
    """Also answers how many such pods fit."""

    def openings(self, spec: PodSpec) -> Iterator[Opening]:
        """Each node that the pod fits."""

    def last_loss(self, spec: PodSpec) -> float:
        """When the last of the dead nodes that the pod selects turned NotReady; 0 if that is not known of any."""


@dataclass(frozen=True, slots=True)
class Schedulability:
    """A subset's condition Schedulable and, while that is False, why and until when the subset is skipped."""

    condition: Condition | None
    cause: str = ""
    until: float = NEVER
    recovery: str = ""
    """What ended the skipping in this pass, as a metric label."""

    @property
    def skipped(self) -> bool:
        return self.condition is not None and self.condition.status == "False"


@dataclass(frozen=True, slots=True, kw_only=True)
class RecoveryWatch:
    """The pod that a skipped subset needs room for, and the nodes that have since gained such room.

    `could_help` is the subset's queueing hint. A hint only wakes a key, so `after` also records the node: the
    subset recovers for a node that changed, never for one that merely seems to fit and that the scheduler refused.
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

    def could_help(self, event: NodeEvent) -> bool:
        # Where the fit function has been wrong, each node gets one chance and pods that come and go get none.
        untried = event.after.node.key not in self.tried and event.changes != Change.ROOM
        return self.spec is not None and (self.trusted or not self.tried or untried) and event.opens_for(self.spec)

    def after(self, event: NodeEvent) -> "RecoveryWatch":
        return replace(self, candidates=self.candidates | {event.after.node.key}) if self.could_help(event) else self

    def stopped(self) -> "RecoveryWatch":
        """The nodes that were tried are kept for the next failover."""
        return RecoveryWatch(tried=self.tried)


def replicas_to_move(counts: PodCounts, spec: PodSpec, nodes: NodeFinder) -> int:
    """By how much a stuck subset shrinks.

    A StatefulSet can shed a stuck pod below a running one only by giving up the running one. That is worth it
    if the stuck pod lacks nothing but that room; otherwise it would go on until no pod was left.
    """
    if counts.movable >= counts.missing or counts.leaving or counts.migrating or counts.lost:
        return counts.movable
    highest = max((pod for pod in counts.active if pod.node_name), key=ordinal)
    return counts.missing if nodes.eligible(highest.node_name, spec) and not nodes.find(spec) else counts.movable


def cause_of(stuck: StuckReplicas, spec: PodSpec, nodes: NodeFinder) -> SkipCause:
    if not stuck.pods:
        return SkipCause.NODE_LOST if stuck.lost else SkipCause.FORBIDDEN
    return SkipCause.REFUSED if nodes.find(spec) else SkipCause.NO_ROOM


def expiry(condition: Condition, duration: int) -> float:
    return condition.since + ROUNDING + duration


def decide(
    before: Schedulability,
    counts: PodCounts,
    stuck: StuckReplicas | None,
    watch: RecoveryWatch,
    *,
    spec: PodSpec,
    nodes: NodeFinder,
    duration: int,
    now: float,
) -> tuple[Schedulability, RecoveryWatch]:
    """Whether the subset is skipped now, and the watch for the next pass. `spec` is the template's pod."""
    old = before.condition
    until = expiry(old, duration) if old is not None and before.skipped else now
    if stuck is not None and until <= now:
        return _skip(stuck, watch, spec, nodes, duration, now)
    if not before.skipped:
        return Schedulability(old), watch.stopped()
    if until <= now:
        return _recovered("expired", f"it was skipped for {duration} s", now), replace(watch, tried=frozenset())
    watch = _watching(watch, before.cause, stuck, spec, nodes)
    # While the scheduler refuses a pod, its word stands against any node that looks promising.
    if stuck is None and not (counts.refused and counts.missing):
        if any(pod.uid in watch.stuck_pods and pod.node_name for pod in counts.active):
            return _recovered("scheduled", "the scheduler has placed its waiting pods", now), watch
        fitting = frozenset(name for name in watch.candidates if nodes.fits(name, watch.spec or spec))
        watch = replace(watch, candidates=fitting, tried=watch.tried | fitting)
        if fitting:
            return _recovered("node", f"node {min(fitting)} can hold its pod", now), watch
    return Schedulability(old, before.cause, until), watch


def _skip(
    stuck: StuckReplicas, watch: RecoveryWatch, spec: PodSpec, nodes: NodeFinder, duration: int, now: float
) -> tuple[Schedulability, RecoveryWatch]:
    cause = cause_of(stuck, spec, nodes)
    fresh = RecoveryWatch(template=spec, tried=frozenset() if cause is SkipCause.NO_ROOM else watch.tried)
    condition = Condition(
        type=SCHEDULABLE,
        status="False",
        last_transition_time=timestamp(now),
        reason="reschedule",
        message=stuck.message,
    )
    skipped = Schedulability(condition, cause.value, expiry(condition, duration))
    return skipped, _watching(fresh, cause, stuck, spec, nodes)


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


def _recovered(recovery: str, message: str, now: float) -> Schedulability:
    return Schedulability(transition(None, SCHEDULABLE, True, now, "recover", message), recovery=recovery)

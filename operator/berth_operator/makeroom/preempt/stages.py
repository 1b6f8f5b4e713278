"""Decides what a preemption does next. The package's overview has the diagram.

The stage is read off the API's objects. Only timers live in memory, and start again under a new leader.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import StrEnum

from berth_core.apis import preemption, taints
from berth_core.apis.config.preemption import PreemptionSettings
from berth_core.objects.pods import Pod
from berth_core.scheduling import fit
from berth_operator.simulation.node_snapshot import NodeSnapshot


class Outcome(StrEnum):
    """How a preemption ended. The values are metric labels."""

    PLACED = "Placed"
    NOT_NEEDED = "NotNeeded"
    OUTDATED = "Outdated"
    UNSETTLED = "Unsettled"
    REFUSED = "Refused"
    ROOM_LOST = "RoomLost"
    TIMED_OUT = "TimedOut"
    NOT_PLACED = "NotPlaced"


@dataclass(frozen=True, slots=True)
class End:
    """The decision to remove the taint, and why."""

    outcome: Outcome
    message: str


@dataclass(frozen=True, slots=True)
class Wait:
    """The decision to look again when the node or the preemptor changes, or after this many seconds."""

    seconds: float


@dataclass(frozen=True, slots=True)
class Evict:
    """The decision to choose the victims on fresh data, and to evict them."""

    only: Collection[str] | None = None
    """The UIDs of the victims that an interrupted eviction has left; None before the first."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Hold:
    """Everything that `decide` needs to know about one tainted node at one moment."""

    name: str
    node: NodeSnapshot | None
    """None if its topology is unusable."""
    pod: Pod | None
    victims: set[str] | None = None
    """The UIDs that this process has recorded. None if it found the node tainted already.

    Only then does the preemptor's annotation count, since the pod's owner can write it too.
    """
    evicted: bool
    """This process has evicted the victims, which the watch may not show yet."""
    waited: Callable[[str], float]
    """The seconds on the timer of this name, which starts when it is first read."""


def decide(hold: Hold, settings: PreemptionSettings, fence_seconds: float) -> End | Wait | Evict:
    pod, node = hold.pod, hold.node
    if pod is not None and pod.node_name:
        return End(Outcome.PLACED, f"the pod is bound to {pod.node_name}")
    if pod is None or pod.terminating:
        return End(Outcome.NOT_NEEDED, "the pod is gone, or bound to another node")
    if preemption.IN_VAIN in pod.annotations:
        return End(Outcome.NOT_PLACED, "the pod did not take the freed room")
    late = End(Outcome.TIMED_OUT, f"the room on {hold.name} did not come free within {settings.leave_seconds:g}s")
    victims = preemption.victims_of(pod) if hold.victims is None else hold.victims
    if victims and node is not None and any(kind.holder(node.node) not in (None, pod.uid) for kind in taints.ALL):
        return _within(settings.leave_seconds, hold.waited("leave"), late)  # a migration closes the node for a moment
    if node is None or not fit.eligible(pod.spec, node.node):
        return End(Outcome.OUTDATED, f"node {hold.name} no longer takes the pod")
    if not victims:
        # The taint must have reached every scheduler before the node is looked at for the last time.
        left = fence_seconds - hold.waited("taint")
        return Wait(left) if left > 0 else _once_settled(hold, node, pod, settings, Evict())
    staying = {each.uid for each in node.settled.pods} & victims
    if staying and not hold.evicted:
        return _once_settled(hold, node, pod, settings, Evict(staying))
    if node.admits(pod) and pod.unscheduled is not None and pod.unschedulable:
        unused = f"the pod did not take the freed room within {settings.bind_seconds:g}s: {pod.unscheduled.message}"
        return _within(settings.bind_seconds, hold.waited("bind"), End(Outcome.NOT_PLACED, unused))
    if not (staying or node.settled.doubt_for(pod) or node.settled.admits(pod)):
        return End(Outcome.ROOM_LOST, f"a pod that ignores the taint has taken the room on {hold.name}")
    return _within(settings.leave_seconds, hold.waited("leave"), late)


def _once_settled(
    hold: Hold, node: NodeSnapshot, pod: Pod, settings: PreemptionSettings, then: Evict
) -> End | Wait | Evict:
    """The time limit also ends an eviction whose writes keep failing."""
    doubt = node.settled.doubt_for(pod)
    end = End(Outcome.UNSETTLED, f"node {hold.name} is not freed: {doubt or 'the operator could not evict'}")
    step = _within(settings.settle_seconds, hold.waited("resume" if then.only else "settle"), end)
    return step if doubt or step is end else then


def _within(seconds: float, waited: float, otherwise: End) -> End | Wait:
    return Wait(seconds - waited) if waited < seconds else otherwise

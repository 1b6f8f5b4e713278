"""Decides what a preemption does next. The package's overview has the diagram."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from berth_core.apis import preemption
from berth_core.apis.config.preemption import PreemptionSettings
from berth_core.apis.taints import GIVE_UP, PREEMPTING, WAIT
from berth_core.objects.pods import Pod
from berth_core.scheduling import fit
from berth_operator.framework.waits import Timers
from berth_operator.makeroom.preempt.search import VictimChoice
from berth_operator.makeroom.steps import RECHECK, End, LookAgain, within
from berth_operator.simulation.node_snapshot import NodeSnapshot


class PreemptionOutcome(StrEnum):
    """How a preemption ended. The values are metric labels."""

    PLACED = "Placed"
    NOT_NEEDED = "NotNeeded"
    OUTDATED = "Outdated"
    UNSETTLED = "Unsettled"
    REFUSED = "Refused"
    ROOM_LOST = "RoomLost"
    TIMED_OUT = "TimedOut"
    NOT_PLACED = "NotPlaced"


NODE_AT_FAULT = (
    PreemptionOutcome.UNSETTLED,
    PreemptionOutcome.REFUSED,
    PreemptionOutcome.ROOM_LOST,
    PreemptionOutcome.TIMED_OUT,
)


@dataclass(slots=True, eq=False)
class Preemption:
    """A node that is locked for a preemptor, with what this process has done there."""

    node: str
    pod_uid: str
    victims: set[str] | None = None
    """The UIDs that this process has recorded. None if it found the node locked already."""
    evicted: bool = False
    """This process has evicted the victims, which the watch may not show yet."""

    def victims_of(self, pod: Pod) -> set[str]:
        """The victims' UIDs. Only a new leader goes by the pod's annotation, which the pod's owner can write too."""
        return preemption.victims_of(pod) if self.victims is None else self.victims


@dataclass(frozen=True, slots=True)
class EvictVictims:
    """The decision to choose the victims on fresh data, and to evict them."""

    only: Collection[str] | None = None
    """The UIDs of the victims that an interrupted eviction has left; None before the first."""


def decide(
    attempt: Preemption,
    pod: Pod | None,
    node: NodeSnapshot | None,
    settings: PreemptionSettings,
    waited: Timers,
    settles_in: float,
) -> End | LookAgain | EvictVictims:
    """The next step. `node` is None if its topology is unusable, and `settles_in` is what its lock still needs."""
    if pod is not None and pod.node_name:
        return End(PreemptionOutcome.PLACED, f"the pod is bound to {pod.node_name}")
    if pod is None or pod.terminating:
        return End(PreemptionOutcome.NOT_NEEDED, "the pod is gone, or bound to another node")
    if preemption.IN_VAIN in pod.annotations:
        return End(PreemptionOutcome.NOT_PLACED, "the pod did not take the freed room")
    name, victims = attempt.node, attempt.victims_of(pod)
    late = End(PreemptionOutcome.TIMED_OUT, f"the room on {name} did not come free within {settings.leave_seconds:g}s")
    if node and PREEMPTING.rivals(node.node, pod.uid, *((WAIT, GIVE_UP) if victims else (WAIT,))):
        return within(settings.leave_seconds, waited("leave"), late)
    if node is None or PREEMPTING.rivals(node.node, pod.uid, GIVE_UP) or not fit.eligible(pod.spec, node.node):
        return End(PreemptionOutcome.OUTDATED, f"node {name} no longer takes the pod")
    if not victims and settles_in:
        return LookAgain(settles_in)
    staying, doubt = {each.uid for each in node.settled.pods} & victims, node.settled.doubt_for(pod)
    if not victims or (staying and not attempt.evicted):
        # The time limit also ends an eviction whose writes keep failing.
        end = End(PreemptionOutcome.UNSETTLED, f"node {name} is not freed: {doubt or 'the operator could not evict'}")
        step = within(settings.settle_seconds, waited("resume" if staying else "settle"), end)
        return step if doubt or step is end else EvictVictims(staying or None)
    if node.admits(pod) and pod.unscheduled is not None and pod.unschedulable:
        unused = f"the pod did not take the freed room within {settings.bind_seconds:g}s: {pod.unscheduled.message}"
        return within(
            settings.bind_seconds, waited("bind"), End(PreemptionOutcome.NOT_PLACED, unused, {preemption.IN_VAIN: name})
        )
    if not (staying or doubt or node.settled.admits(pod)):
        return End(PreemptionOutcome.ROOM_LOST, f"another pod has taken the room on {name}")
    return within(settings.leave_seconds, waited("leave"), late)


def last_check(attempt: Preemption, step: EvictVictims, choice: VictimChoice) -> End | LookAgain | None:
    """What to do in place of the evictions, given the choice on fresh data. None lets them begin."""
    if choice.node == attempt.node and choice.doubt:
        return RECHECK
    if choice.node != attempt.node or choice.busy or not (choice.victims or step.only):
        return End(
            PreemptionOutcome.ROOM_LOST if step.only else PreemptionOutcome.OUTDATED,
            f"the choice is now: {choice.message}",
        )
    return None

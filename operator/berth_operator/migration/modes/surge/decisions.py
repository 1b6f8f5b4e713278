"""What a surge does next. Every function here is pure."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

from berth_core.apis.podmigrationjob.intent import BY_HAND, Intent
from berth_core.apis.podmigrationjob.jobs import ReasonMessage
from berth_core.apis.podmigrationjob.names import JobReason
from berth_core.apis.surge import REPLACEMENT, has_lowest_cost, surge_of
from berth_core.apis.workloadspread.names import DELETION_COST
from berth_core.objects import workloads
from berth_core.objects.pods import Pod
from berth_core.objects.workloads import WorkloadObject
from berth_operator.migration.modes.surge.documents import LOWEST_COST
from berth_operator.migration.modes.surge.placement import Places
from berth_operator.moves import creation

LAG = 3.0
"""Seconds for which a scheduler or a quota may only be lagging."""
NO_PLACE = 15.0
"""Seconds for which a replacement stays gated because its scheduler would misplace it."""
_NODE_RETURNS_WITHIN = 60.0  # after a restart, or once it has joined; an outage shows in that time too
_LOOK_AGAIN = 1.0  # no job is woken by a change to a node's room or to a quota


@dataclass(frozen=True, slots=True, kw_only=True)
class SurgeState:
    """What the caches show of one surge whose old pod is still there."""

    now: float
    pod: Pod
    replica_set: WorkloadObject
    owner: WorkloadObject
    """The ReplicaSet's Deployment, or the ReplicaSet itself under an owner of which only the scale is known."""
    replicas: Collection[Pod]
    """The ReplicaSet's active pods."""
    incoming: int = 0
    """The replacements that it is about to be handed, since their old pods have left."""
    rolling_out: bool = False
    """Another ReplicaSet of the Deployment wants pods too."""
    intent: Intent = BY_HAND
    auto: bool = False
    """The job may go on in another mode."""
    others_advance: bool = False
    """Another surge in the namespace has its replacement placed, and so will soon free what it takes."""
    node_lost: bool = False
    """The replacement's node is not Ready, and no outage explains that."""
    silent: bool = False
    """The old pod's node does not report, or in an outage the replacement's, so either may be better than it looks."""

    @property
    def surplus(self) -> int:
        return len(self.replicas) - self.replica_set.replicas

    @property
    def will_remove_a_pod(self) -> bool:
        """Of two old pods that have the lowest cost, the ReplicaSet may remove the other's first."""
        return self.surplus + self.incoming > 0


@dataclass(frozen=True, slots=True)
class LiftGate:
    """Lift the replacement's gate, after nominating this node, if any."""

    node: str


@dataclass(frozen=True, slots=True)
class WaitForReplacement:
    """The old pod is still needed. Look again when a pod changes, or in `again_in` seconds."""

    message: str
    again_in: float = math.inf


@dataclass(frozen=True, slots=True)
class GiveUp:
    """The surge fails, if this stays the decision for `after` seconds."""

    cause: ReasonMessage
    after: float = 0.0
    another_mode: bool = False
    """Auto may go on in another mode."""
    meanwhile: WaitForReplacement | None = None
    """How the job waits until then."""
    evicts: bool = False
    """Only the wait is given up: the old pod is evicted, and the replacement kept."""


@dataclass(frozen=True, slots=True)
class Replace:
    """This replacement will not do, so another is made."""

    cause: ReasonMessage
    failed: bool = True
    """It counts against the job's attempts."""
    after: float = 0.0
    meanwhile: WaitForReplacement | None = None
    """As for `GiveUp`."""


@dataclass(frozen=True, slots=True)
class RemoveOldPod:
    """The replacement stands in for the old pod."""


SurgeStep = LiftGate | WaitForReplacement | GiveUp | Replace | RemoveOldPod


def decide(state: SurgeState, places: Places, planned: str = "") -> SurgeStep:
    """The next step for a replacement that exists. `planned` is the node that the simulation has chosen for it."""
    new = places.replacement
    if not new.active:
        return lost(new.key, f"has ended ({new.reason or new.phase})" if new.finished else "was deleted")
    if not surge_of(new):
        if state.will_remove_a_pod:
            return WaitForReplacement(f"ReplicaSet {state.replica_set.key} has yet to remove the old pod")
        kept = f"the ReplicaSet was short of a pod, and has kept {new.key} as well as the old pod"
        return Replace(ReasonMessage(JobReason.WAIT_FOR_REPLACEMENT, kept), failed=False)
    if state.node_lost:
        where = f"is on {new.node_name}, which is not Ready"
        waiting = WaitForReplacement(f"the replacement {new.key} {where}", _LOOK_AGAIN)
        return replace(lost(new.key, where), after=_NODE_RETURNS_WITHIN, meanwhile=waiting)
    if new.node_name and (wrong := places.objection(new.node_name)):
        return Replace(ReasonMessage(wrong.reason, f"the replacement {new.key} was put on {wrong.message}"))
    step = _starting(state, new) if new.node_name else _placing(state, places, planned)
    wait = step.meanwhile if isinstance(step, GiveUp) else step
    if not isinstance(wait, WaitForReplacement):
        return step
    deadline = state.owner.progress_deadline_seconds
    if (left := new.created + deadline - state.now) > 0:
        wait = WaitForReplacement(wait.message, min(left, wait.again_in))
        return replace(step, meanwhile=wait) if isinstance(step, GiveUp) else wait
    message = f"no replacement came up within the Deployment's progressDeadlineSeconds ({deadline}): {wait.message}"
    return GiveUp(ReasonMessage(JobReason.REPLACEMENT_NOT_READY, message))


def lost(key: str, how: str) -> Replace:
    return Replace(ReasonMessage(JobReason.REPLACEMENT_LOST, f"the replacement {key} was lost: it {how}"))


def name_taken(name: str) -> Replace:
    """The step after a lost reply, a kill or a pause. Nothing proves who made the pod that has this name."""
    return Replace(ReasonMessage(JobReason.WAIT_FOR_REPLACEMENT, f"the name {name} is taken"), failed=False)


def refused(state: SurgeState, refusal: str, *, frees: bool = False) -> WaitForReplacement | GiveUp:
    """The step after the API server has refused to create the replacement.

    With `frees`, an earlier replacement of the job has yet to go, and still counts against quotas.
    """
    message = f"the replacement cannot be created: {refusal}"
    wait = WaitForReplacement(message, _LOOK_AGAIN)
    if "exceeded quota" in refusal and (state.others_advance or frees):
        return wait
    if creation.fills_quota(refusal):
        return GiveUp(ReasonMessage(JobReason.POD_IN_THE_WAY, message), LAG, another_mode=True, meanwhile=wait)
    if creation.blocks_controller(refusal) or state.replica_set.cannot_create:
        message = f"the pod stays, as its ReplicaSet could not create a replacement either: {refusal}"
        return GiveUp(ReasonMessage(JobReason.NO_REPLACEMENT, message), another_mode=state.intent.force)
    return GiveUp(ReasonMessage(JobReason.FORBIDDEN, message), another_mode=True)


def replica_set_removes_pod(state: SurgeState) -> bool:
    """Whether the ReplicaSet, given one more Ready pod and the lowest cost on the old one, would remove just that.

    It removes unready pods before it looks at costs. In a rollout, the Deployment would count the extra pod as well.
    """
    others = [each for each in state.replicas if each.uid != state.pod.uid]
    cheapest = [each for each in others if each.annotations.get(DELETION_COST) in (LOWEST_COST, str(-(2**31)))]
    at_rest = 0 <= state.surplus <= len(cheapest) and all(map(has_lowest_cost, cheapest))
    return at_rest and not state.rolling_out and all(each.ready for each in state.replicas)


def _placing(state: SurgeState, places: Places, planned: str) -> SurgeStep:
    new = places.replacement
    if others := [gate for gate in new.gates if gate != REPLACEMENT]:
        return WaitForReplacement(f"the replacement {new.key} waits at the scheduling gate {others[0]}")
    if new.gates:
        return _at_gate(state, places, planned)
    why = new.unscheduled.message if new.unschedulable and new.unscheduled else "its scheduler has not tried it"
    message = f"the replacement {new.key} has no node: {why}"
    if new.unschedulable and places.repelled:
        cause = ReasonMessage(JobReason.POD_IN_THE_WAY, f"the pod is in its replacement's way: {message}")
        return _unless_others_advance(state, cause, LAG)
    return WaitForReplacement(message)


def _at_gate(state: SurgeState, places: Places, planned: str) -> SurgeStep:
    """Steer the replacement. While its scheduler could only misplace it, it stays gated, where it takes no room."""
    if places.suits(node := places.target or planned):
        return LiftGate(node)
    if (risk := places.risk) is None:
        return LiftGate(places.best if places.later else "")  # node autoscalers set a nominated pod aside
    if places.best:
        return LiftGate(places.best)
    message = f"no good node has room for the replacement {places.replacement.key}: it would be put on {risk.message}"
    source = places.world.node(state.pod.node_name)
    uncordoned = state.intent.drain and source is not None and not source.cordoned
    if risk.reason == JobReason.RETURNED_TO_SOURCE and uncordoned and not places.repelled:
        return WaitForReplacement(message, _LOOK_AGAIN)  # the drain's own patience decides
    in_the_way = risk.reason == JobReason.POD_IN_THE_WAY or places.repelled
    cause = ReasonMessage(JobReason.POD_IN_THE_WAY if in_the_way else risk.reason, message)
    return _unless_others_advance(state, cause, LAG if in_the_way else NO_PLACE)


def _unless_others_advance(state: SurgeState, cause: ReasonMessage, seconds: float) -> SurgeStep:
    wait = WaitForReplacement(cause.message, _LOOK_AGAIN)
    return wait if state.others_advance else GiveUp(cause, seconds, another_mode=True, meanwhile=wait)


def _starting(state: SurgeState, new: Pod) -> SurgeStep:
    pod, where = state.pod, f"the replacement {new.key} on {new.node_name}"
    # The replacement of a pod that is not ready may never be ready either.
    if state.auto and not (pod.ready or state.silent):
        return RemoveOldPod()
    if workloads.available(new):
        # Without minReadySeconds no clock is asked, so that a node's cannot matter.
        wait = state.owner.min_ready_seconds
        left = wait and new.ready_since + wait - state.now
        return (
            WaitForReplacement(f"{where} has not been ready for minReadySeconds", left) if left > 0 else RemoveOldPod()
        )
    if state.silent:
        return WaitForReplacement(f"{where} is not ready, and its node or the old pod's does not report", _LOOK_AGAIN)
    if not (state.auto and state.intent.drain and new.phase == "Running"):
        return WaitForReplacement(f"{where} is not ready")
    message = f"{where} has run unready far longer than the old pod took to start"
    allowed = state.owner.may_lack_a_pod and not state.intent.strict
    if new.restarted and not state.intent.force:
        allowed = False
        message += ", and has crashed: see its logs, or to evict first, pass --mode ReservationFirst"
    else:
        message += ", and may be waiting for it to stop"
        message += "" if allowed else ", but no pod may be unavailable: to evict first, pass --mode ReservationFirst"
    return GiveUp(
        ReasonMessage(JobReason.REPLACEMENT_NOT_READY, message),
        after=workloads.time_to_start(pod),
        another_mode=allowed,
        # Arbitration would refuse an only replica, whose own strategy allows this. Others it paces.
        evicts=allowed and state.owner.replicas == 1,
        meanwhile=WaitForReplacement(f"{where} is not ready"),
    )

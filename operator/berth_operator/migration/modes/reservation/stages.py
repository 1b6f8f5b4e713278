"""The stages of a reservation. None is stored: each is read off the API's objects, so a restart loses nothing."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from berth_core.apis import reservation
from berth_core.apis.podmigrationjob.names import JobReason
from berth_core.apis.reservation import Claim, Reservation, Watermark
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.workloads import WorkloadObject
from berth_operator.migration.modes.reservation.contract import ReservationRequest


@dataclass(frozen=True, slots=True, kw_only=True)
class ReservationState:
    """What the caches show of one job's reservation. The victim is the pod that the job moves."""

    victim: Pod | None
    placeholder: Pod | None
    reserved: Reservation | None
    claimant: Pod | None
    siblings: Collection[Pod] = ()
    """The pods of the victim's controller."""
    taken: Callable[[Pod], bool] = lambda pod: False
    """Whether another reservation has claimed this pod."""
    watched: bool = False
    """The victim's controller is of a kind that Berth watches."""
    controller: WorkloadObject | None = None
    revision: str = ""
    """The digest of the workload's present pod template."""
    other_marks: Callable[[], Collection[Watermark]] = tuple
    """The watermarks of the controller's other reservations that have no claimant yet."""
    node: Callable[[str], Node | None]
    taint_age: Callable[[str], float]
    """Seconds since this process saw the node's present temporary taint appear."""
    waited: Callable[[str], float]
    """Seconds since the job began to wait for this: "scheduler", "replacement" or "victim"."""


@dataclass(frozen=True, slots=True)
class Placing:
    """The placeholder waits for a node, or to start on it."""

    placeholder: Pod


@dataclass(frozen=True, slots=True)
class RoomHeld:
    """The placeholder runs, and so does the victim. Only now may the job evict."""

    placeholder: Pod
    reserved: Reservation


@dataclass(frozen=True, slots=True)
class Claiming:
    """The room waits for the pod that is to have it, the claimant."""

    placeholder: Pod
    reserved: Reservation


@dataclass(frozen=True, slots=True)
class HandingOver:
    """The claimant is chosen. The target is tainted, the placeholder goes, and the claimant binds."""

    claimant: Pod
    claim: Claim


@dataclass(frozen=True, slots=True)
class Arrived:
    """The claimant is bound to a node."""

    claimant: Pod
    claim: Claim


@dataclass(frozen=True, slots=True)
class Scheduled:
    """The pod had no node, and has found one without the room."""

    pod: Pod


@dataclass(frozen=True, slots=True)
class Broken:
    """The reservation cannot go on, so its job fails."""

    reason: str
    message: str


ReservationStage = Placing | RoomHeld | Claiming | HandingOver | Arrived | Scheduled | Broken


def stage_of(request: ReservationRequest, state: ReservationState) -> ReservationStage:
    """For a job that has, or has had, a placeholder. A claim comes first, since it outlasts the placeholder."""
    return _by_claim(request, state) or _lost_pod(request, state) or _by_placeholder(state)


def _by_claim(request: ReservationRequest, state: ReservationState) -> Arrived | HandingOver | None:
    claimant, claim = state.claimant, reservation.claim_of(state.claimant)
    if claimant is None or claim is None or claim.job_uid != request.job.uid:
        return None
    if claimant.node_name:
        return Arrived(claimant, claim)
    return None if claimant.terminating else HandingOver(claimant, claim)


def _lost_pod(request: ReservationRequest, state: ReservationState) -> Broken | None:
    if not (request.evicted or request.pending) and state.victim is not None and state.victim.finished:
        return Broken(JobReason.MISSING_POD, f"pod {state.victim.key} finished before the job could evict it")
    if request.replacement is not None:
        return Broken(
            JobReason.REPLACEMENT_LOST, f"the replacement {request.replacement[0]} was deleted before it was ready"
        )
    return None


def _by_placeholder(state: ReservationState) -> ReservationStage:
    placeholder, reserved, victim = state.placeholder, state.reserved, state.victim
    if placeholder is None or reserved is None or placeholder.terminating:
        return Broken(
            JobReason.MISSING_RESERVATION, "the placeholder is gone: it was deleted, or preempted by higher priority"
        )
    if not reserved.source and victim is not None and victim.node_name:
        return Scheduled(victim)
    if placeholder.finished:
        cause = placeholder.reason or placeholder.phase
        return Broken(
            JobReason.UNSCHEDULABLE, f"the kubelet of {placeholder.node_name} refused the placeholder: {cause}"
        )
    if placeholder.phase != "Running":
        return Placing(placeholder)
    if reserved.source and not reserved.vacated(victim):
        return RoomHeld(placeholder, reserved)
    return Claiming(placeholder, reserved)

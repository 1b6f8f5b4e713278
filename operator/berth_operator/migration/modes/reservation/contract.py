"""The inputs and outputs of a reservation's decisions: the job's request, the state, the progress and the writes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import ClassVar

from berth_core.apis.podmigrationjob.models import JobCondition
from berth_core.apis.reservation import Claim, Reservation, Watermark
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, Record
from berth_core.objects.workloads import WorkloadObject


@dataclass(frozen=True, slots=True, kw_only=True)
class ReservationRequest:
    """What the service needs to know of a running job. All of it is stored on the job."""

    job: Record
    victim_key: str
    victim_uid: str
    pending: bool = False
    """The victim had no node when the job was admitted."""
    reservation: str = ""
    """The name in `reservationRef`."""
    template: Document | None = None
    target: str = ""
    """The one node on which the room may be held, if the job names one."""
    held_on: str = ""
    """The target in `status.nodeName`."""
    revision: str = ""
    """The digest of the workload's pod template when the job was admitted."""
    created: bool = False
    """The job has had a placeholder, so a missing one is lost and must not be made again."""
    evicted: bool = False
    """The eviction has been requested."""
    replacement: tuple[str, str] | None = None
    """The key and UID in `status.podRef`."""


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
    settles_in: Callable[[str], float]
    waited: Callable[[str], float]
    """Seconds since the job began to wait for this: "scheduler", "replacement", "victim" or "binding"."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ReservationProgress:
    """How far a reservation is, for the job's status. An empty field leaves the job's as it is."""

    conditions: tuple[JobCondition, ...] = ()
    reservation: Document | None = None
    node_name: str = ""
    replacement: Document | None = None
    claimant: Pod | None = None
    """While it waits for its node."""
    may_evict: bool = False
    failure: tuple[str, str] | None = None
    """Reason and message."""
    succeeded: bool = False
    message: str = ""


@dataclass(frozen=True, slots=True)
class UpdateReservation:
    """Write the reservation to its placeholder, unless that has changed."""

    metric_label: ClassVar[str] = "store"
    placeholder: Pod
    reserved: Reservation


@dataclass(frozen=True, slots=True)
class GrantClaim:
    """Give the claimant its claim, and the toleration for the temporary taint."""

    metric_label: ClassVar[str] = "entitle"
    claimant: Pod
    claim: Claim


@dataclass(frozen=True, slots=True)
class TaintNode:
    """Put the temporary taint on the target, to keep other pods out of the room once it is free."""

    metric_label: ClassVar[str] = "fence"
    node: Node


@dataclass(frozen=True, slots=True)
class DeletePlaceholder:
    """Free the room for the claimant."""

    metric_label: ClassVar[str] = "vacate"
    placeholder: Pod


@dataclass(frozen=True, slots=True)
class OpenNode:
    """Let other pods onto the target. A nomination then keeps the room, until the claimant's scheduler refuses it."""

    metric_label: ClassVar[str] = "open"
    node: Node
    claimant: Pod


ReservationAction = UpdateReservation | GrantClaim | TaintNode | DeletePlaceholder | OpenNode

"""What a job asks of its reservation, and what it is told."""

from dataclasses import dataclass

from berth_core.apis.podmigrationjob.models import JobCondition
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, Record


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

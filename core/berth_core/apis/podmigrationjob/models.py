"""The PodMigrationJob resource, from which its CRD is generated. As upstream's, it has no enums or defaults."""

from typing import Self

from pydantic import field_validator

from berth_core.apis import crd
from berth_core.apis.conditions import Condition
from berth_core.apis.crd import FreeForm, Int64, Model, Timestamp
from berth_core.apis.podmigrationjob.names import JobConditionType
from berth_core.kube.resources import MIGRATION_JOBS
from berth_core.objects.records import Document, seconds


class ObjectReference(Model):
    """A reference to another object."""

    api_version: str | None = None
    kind: str | None = None
    namespace: str | None = None
    name: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    field_path: str | None = None


class Preconditions(Model):
    """What must be true of the pod for it to be deleted."""

    uid: str | None = None
    resource_version: str | None = None


class JobDeleteOptions(Model):
    """Kubernetes' DeleteOptions, for the pod."""

    api_version: str | None = None
    kind: str | None = None
    grace_period_seconds: Int64 | None = None
    propagation_policy: str | None = None
    orphan_dependents: bool | None = None
    preconditions: Preconditions | None = None
    dry_run: list[str] | None = None
    ignore_store_read_error_with_cluster_breaking_potential: bool | None = None


class PreemptionOptions(Model):
    """Accepted, and has no effect."""


class ReservationOptions(Model):
    """How room is reserved in mode ReservationFirst."""

    reservation_ref: ObjectReference | None = None
    """The placeholder that holds the room. Berth fills it in."""
    template: FreeForm | None = None
    """A Reservation whose pod template shapes the placeholder instead of the pod."""
    preemption_options: PreemptionOptions | None = None


class JobSpec(Model):
    """Which pod to move, and how."""

    pod_ref: ObjectReference
    """The pod to move. With a uid, no other pod of that name is touched; Berth fills it in at the start."""
    mode: str | None = None
    """SurgeFirst, ReservationFirst, EvictDirectly or Auto; by default the operator's defaultJobMode."""
    ttl: str | None = None
    """How long after its creation the job fails with Timeout, such as 10m. Absent or 0 means 30m."""
    paused: bool | None = None
    """While true, the job is not admitted and evicts nothing. It still fails 5m after its ttl, or at 30m with none."""
    delete_options: JobDeleteOptions | None = None
    """Sent with the eviction; by default the operator's defaultDeleteOptions."""
    reservation_options: ReservationOptions | None = None


class JobCondition(Condition):
    """One step of the job, and whether it is done."""

    type: str
    status: str
    last_probe_time: Timestamp | None = None

    @classmethod
    def of(cls, kind: JobConditionType, is_true: bool, reason: str = "", message: str = "") -> Self:
        """A condition without times, which it gets when it is put into a status."""
        return cls(type=kind, status=str(is_true), reason=reason, message=message)

    @property
    def is_true(self) -> bool:
        return self.status == "True"

    @property
    def probed_at(self) -> float:
        return seconds(self.last_probe_time)

    @field_validator("last_probe_time", "last_transition_time")
    @classmethod
    def _readable(cls, moment: str | None) -> str | None:
        """The time, or None for one that the API server accepts and Python does not, such as the year 0."""
        try:
            seconds(moment)
        except ValueError:
            return None
        return moment


class PreemptedReservation(Model):
    """A reservation that Koordinator preempted. Berth writes none."""

    namespace: str | None = None
    name: str | None = None
    node_name: str | None = None
    phase: str | None = None
    preempted_pod_ref: ObjectReference | None = None
    pods_ref: list[ObjectReference] | None = None


class JobStatus(Model):
    """How far the job has come."""

    phase: str | None = None
    """Pending, Running, Succeeded, Failed or Aborted. Set Aborted to stop the job."""
    status: str | None = None
    """The type of the condition that changed last, or Complete."""
    reason: str | None = None
    """Why the job waits or failed, in one word."""
    message: str | None = None
    node_name: str | None = None
    """The node that the pod moves to."""
    pod_ref: ObjectReference | None = None
    """The replacement."""
    conditions: list[JobCondition] | None = None
    preempted_pods_ref: list[ObjectReference] | None = None
    """Never written."""
    preempted_pods_reservation: list[PreemptedReservation] | None = None
    """Never written."""


class PodMigrationJob(Model):
    """Moves one pod off its node, within the cluster's migration limits."""

    spec: JobSpec | None = None
    status: JobStatus | None = None


_COLUMNS = (
    ("Phase", "string", ".status.phase", 0),
    ("Status", "string", ".status.status", 0),
    ("Age", "date", ".metadata.creationTimestamp", 0),
    ("Node", "string", ".status.nodeName", 0),
    ("Reservation", "string", ".spec.reservationOptions.reservationRef.name", 0),
    ("PodNamespace", "string", ".spec.podRef.namespace", 0),
    ("Pod", "string", ".spec.podRef.name", 0),
    ("NewPod", "string", ".status.podRef.name", 0),
    ("TTL", "string", ".spec.ttl", 0),
    ("Chosen", "string", '.status.conditions[?(@.type=="Mode")].reason', 1),
    ("Reason", "string", ".status.reason", 0),
    ("Message", "string", ".status.message", 1),
)


def definition() -> Document:
    version = {
        "name": MIGRATION_JOBS.version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            {"name": name, "type": kind, "jsonPath": path} | ({"priority": wide} if wide else {})
            for name, kind, path, wide in _COLUMNS
        ],
        "schema": {"openAPIV3Schema": crd.schema(PodMigrationJob)},
    }
    return crd.definition(MIGRATION_JOBS, [version], namespaced=False, short_names=["pmj"])

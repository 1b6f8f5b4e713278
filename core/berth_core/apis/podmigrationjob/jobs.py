"""The record of a PodMigrationJob. A malformed job decodes too, so that it can be failed with a reason."""

import hashlib
import sys
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType, field

from berth_core.apis.podmigrationjob import intent, models, names, status
from berth_core.apis.podmigrationjob.intent import BY_HAND, Intent
from berth_core.apis.podmigrationjob.models import JobCondition
from berth_core.apis.podmigrationjob.names import JobConditionType, JobReason, Mode, Phase
from berth_core.kube.resources import PODS, IllegalNameError
from berth_core.objects import durations
from berth_core.objects.records import Document, Encoded, Metadata, Record, key_of, shared

_FINAL = (Phase.SUCCEEDED, Phase.FAILED, Phase.ABORTED)
_KEPT = ("berth.dev/", "koordinator.sh/", names.FORCE, names.PASSED)


class ReasonMessage(Struct, frozen=True, gc=False):
    """Why a job waits or fails."""

    reason: str
    message: str


class JobAdmission(Struct, frozen=True, rename="camel", gc=False):
    """What an admitted job counts for against the limits. The job stores it, since the pod will be gone first."""

    pod: str
    uid: str
    mode: Mode
    node: str = ""
    workload: str = ""
    """The workload's UID; empty for a pod with no controller."""
    controller: str | UnsetType = UNSET
    """The UID of the object with the pod's template, such as its Deployment. A UnitedDeployment has several."""
    revision: str | UnsetType = UNSET
    """The digest of that template, by which a rollout shows."""

    @property
    def namespace(self) -> str:
        return self.pod.rpartition("/")[0]

    def text(self) -> str:
        return msgspec.json.encode(self).decode()

    def message(self) -> str:
        """The message of the Arbitration condition. Its digest proves that the operator wrote the annotation."""
        return f"every limit lets pod {self.pod} move (admission {_digest(self.text())})"


NONE_WANTED = ReasonMessage(
    JobReason.NO_REPLACEMENT, "no pod that fits the room will appear: its workload was scaled down, changed or deleted"
)


class Job(Record, frozen=True, kw_only=True, gc=False):
    """A PodMigrationJob as the caches keep it."""

    created: float
    terminating: bool
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    pod_key: str
    pod_uid: str
    mode: Mode | None
    intent: Intent
    ttl: float
    paused: bool
    delete_options: Document | None
    reservation: str
    reservation_uid: str
    template: Document | None
    fault: ReasonMessage | None
    """What is wrong with the spec."""
    admission: JobAdmission | None
    """The admission in the job's annotation. Anyone may write one, so it is None unless the status has its digest."""
    phase: str
    status: Document

    @property
    def final(self) -> bool:
        return self.phase in _FINAL

    @property
    def live(self) -> bool:
        return not (self.final or self.terminating)

    @property
    def running(self) -> bool:
        """Whether the job was admitted and has not ended. A job whose phase was set by hand is still waiting."""
        return self.live and self.phase == Phase.RUNNING and self.admission is not None

    @property
    def waiting(self) -> bool:
        return self.live and not self.running

    @property
    def reason(self) -> str:
        """Why the job waits or has failed, in one word."""
        return self.status.get("reason") or ""

    @property
    def message(self) -> str:
        return self.status.get("message") or ""

    @property
    def policy(self) -> str:
        """The eviction policy that the job's intent or label names, if any."""
        return self.intent.policy or self.labels.get(names.EVICT_POLICY, "")

    @property
    def actual_mode(self) -> Mode | None:
        """The mode in which the job runs, once it is admitted; before that, the one that it asks for."""
        return self.admission.mode if self.admission else self.mode

    @property
    def group(self) -> tuple[str, int]:
        """The name and size of the group with which the job is admitted. A malformed size is never reached."""
        size = self.annotations.get(names.GROUP_SIZE, "")
        return self.annotations.get(names.GROUP, ""), int(size) if size.isdecimal() and len(size) < 10 else sys.maxsize

    def targets(self, pod: Record) -> bool:
        """Whether the job is for this pod. A job that gives no UID is for any pod of that name."""
        return self.pod_key == pod.key and self.pod_uid in ("", pod.uid)

    @property
    def conditions(self) -> list[JobCondition]:
        return status.conditions(self.status)

    def condition(self, kind: JobConditionType) -> JobCondition:
        """The condition of that type. If there is none, every field is empty."""
        return status.condition(self.status, kind)

    @property
    def eviction_began(self) -> bool:
        """Whether the eviction was sent, or was about to be."""
        return _eviction_began(self.status)

    @property
    def became_needless(self) -> bool:
        """Whether the job has ended because a rollout, a scale-down or a deletion leaves its pod no replacement."""
        return self.reason == JobReason.OVERTAKEN or ReasonMessage(self.reason, self.message) == NONE_WANTED

    @property
    def evicted_at(self) -> float:
        """When the eviction began, rounded down to a second."""
        return self.condition(JobConditionType.EVICTION).probed_at


def document(
    name: str,
    pod_key: str,
    pod_uid: str,
    *,
    ttl: str,
    mode: Mode | None = None,
    intent: Intent = BY_HAND,
    grace_period: int | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
) -> Document:
    """A new job, ready to be created. Whatever creates jobs builds them here."""
    namespace, _, pod_name = pod_key.rpartition("/")
    spec = models.JobSpec.model_validate(
        {
            "podRef": {"namespace": namespace, "name": pod_name, "uid": pod_uid},
            "mode": mode,
            "ttl": ttl,
            "deleteOptions": None if grace_period is None else {"gracePeriodSeconds": grace_period},
        }
    )
    metadata = {
        "name": name,
        "labels": dict(labels or {}),
        "annotations": {**intent.annotations(), **(annotations or {})},
    }
    return {
        "metadata": {key: value for key, value in metadata.items() if value},
        "spec": spec.model_dump(by_alias=True, exclude_none=True),
    }


class _Reference(Struct, gc=False):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _ReservationOptions(Struct, rename="camel", gc=False):
    reservation_ref: _Reference = field(default_factory=_Reference)
    template: Document | None = None


class _Spec(Struct, rename="camel", gc=False):
    pod_ref: _Reference = field(default_factory=_Reference)
    mode: str = ""
    ttl: str = ""
    paused: bool = False
    delete_options: Document | None = None
    reservation_options: _ReservationOptions = field(default_factory=_ReservationOptions)


class _Job(Struct, gc=False):
    metadata: Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: dict[str, Any] = field(default_factory=dict)


_DECODER = msgspec.json.Decoder(_Job)
_MODES: dict[str, Mode] = {mode: mode for mode in Mode}


def decode(encoded: Encoded) -> Job:
    wire = _DECODER.decode(encoded)
    meta, spec = wire.metadata, wire.spec
    pod_key = key_of(spec.pod_ref.namespace, spec.pod_ref.name)
    admission = _admission(
        meta.annotations.get(names.ADMISSION, ""), status.condition(wire.status, JobConditionType.ARBITRATION)
    )
    ttl, bad_ttl = _ttl(spec.ttl)
    intended, bad_intent = _intent(meta.annotations)
    return Job(
        **meta.identity(),
        created=meta.created,
        terminating=meta.deletion_timestamp is not None,
        labels=shared(meta.labels),
        annotations={key: value for key, value in meta.annotations.items() if key.startswith(_KEPT)},
        pod_key=pod_key,
        pod_uid=spec.pod_ref.uid,
        mode=_MODES.get(spec.mode),
        intent=intended,
        ttl=ttl,
        paused=spec.paused,
        delete_options=spec.delete_options,
        reservation=spec.reservation_options.reservation_ref.name,
        reservation_uid=spec.reservation_options.reservation_ref.uid,
        template=spec.reservation_options.template,
        fault=_bad_reference(spec.pod_ref, admission, wire.status) or bad_ttl or bad_intent or _bad_options(spec),
        admission=admission,
        phase=wire.status.get("phase") or Phase.PENDING,
        status=wire.status,
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _admission(text: str, arbitration: JobCondition) -> JobAdmission | None:
    if not arbitration.is_true or _digest(text) not in arbitration.message:
        return None
    try:
        return msgspec.json.decode(text, type=JobAdmission)
    except ValueError:
        return None


def _ttl(text: str) -> tuple[float, ReasonMessage | None]:
    try:
        return durations.parse(text or "0"), None
    except ValueError as error:
        return 0.0, ReasonMessage(JobReason.INVALID_TTL, f"spec.ttl: {error}")


def _intent(annotations: Mapping[str, str]) -> tuple[Intent, ReasonMessage | None]:
    try:
        return intent.read(annotations), None
    except ValueError as error:
        return BY_HAND, ReasonMessage(JobReason.INVALID_ANNOTATION, str(error))


def _eviction_began(stored: Document) -> bool:
    return status.condition(stored, JobConditionType.EVICTION).reason in (JobReason.EVICTING, JobReason.EVICT_COMPLETE)


def _bad_reference(pod: _Reference, admission: JobAdmission | None, stored: Document) -> ReasonMessage | None:
    if not (pod.namespace.strip() and pod.name.strip()):
        return ReasonMessage(JobReason.INVALID_POD_REF, "spec.podRef needs both a namespace and a name")
    key = key_of(pod.namespace, pod.name)
    try:
        PODS.path(key)
    except IllegalNameError:
        return ReasonMessage(JobReason.INVALID_POD_REF, f"spec.podRef: no pod can be named {key[:300]!r}")
    if admission is not None and (key != admission.pod or pod.uid not in ("", admission.uid)):
        return ReasonMessage(
            JobReason.INVALID_POD_REF, "spec.podRef changed after the job was admitted: create a new job"
        )
    # As after `kubectl replace`. Arbitrated again, the job would move a StatefulSet's replacement too.
    if admission is None and not pod.uid and _eviction_began(stored):
        return ReasonMessage(
            JobReason.INVALID_POD_REF, "spec.podRef.uid was removed after the eviction began: create a new job"
        )
    return None


def _bad_options(spec: _Spec) -> ReasonMessage | None:
    if spec.mode and spec.mode not in _MODES:
        return ReasonMessage(JobReason.INVALID_MODE, f"spec.mode: use one of {', '.join(Mode)}, not {spec.mode[:40]!r}")
    if (spec.delete_options or {}).get("dryRun"):
        return ReasonMessage(
            JobReason.INVALID_DELETE_OPTIONS, "spec.deleteOptions.dryRun would never remove the pod: leave it out"
        )
    return None

"""What a drain knows of one pod that it moves."""

import math
import time
from dataclasses import dataclass, field

from berth_cli.migration.patience import STEP_SECONDS
from berth_cli.migration.scope import DrainedPod
from berth_cli.migration.shortages import WorkloadWatch
from berth_core.apis.podmigrationjob import drains
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import JobConditionType, JobReason, Mode, Phase
from berth_core.objects.pods import Pod

_MOST_JOBS_A_POD = 4
_REPLICATED = ("ReplicaSet", "StatefulSet")
_SHORT_STEP = 1.0
_CONTROLLER_ACTS_WITHIN = 3.0  # only its new pod tells a pod that was taken from one that was scaled away


@dataclass(slots=True)
class PodMove:
    """A pod, and the job that now moves it."""

    uid: str
    node: str
    job: Job
    pod: DrainedPod | None
    """As first seen. None if an earlier drain has evicted it."""
    attempt: int = 1
    evicting: bool = False
    shown: int = -1
    """The version of the job that the pod's row shows."""
    changed_at: float = 0.0
    reason_since: float = field(default_factory=time.monotonic)
    asked_at: float = field(default_factory=time.monotonic)
    """When the drain created the job, or took it over."""
    impatient_since: float = -math.inf
    jobless_since: float = math.inf
    gone_at: float = math.inf
    lost_at: float = -math.inf
    """When its lost replacement was last seen terminating. A StatefulSet makes the next only after that."""
    ended: bool = False

    @property
    def replacement_uid(self) -> str:
        return str((self.job.status.get("podRef") or {}).get("uid", ""))

    @property
    def namespace(self) -> str:
        return self.job.pod_key.partition("/")[0]

    @property
    def is_in_a_short_step(self) -> bool:
        """Whether the job may only be passing through one of a replacement's steps, which is not worth a line."""
        return self.job.reason == JobReason.WAIT_FOR_REPLACEMENT and time.monotonic() < self.changed_at + _SHORT_STEP

    @property
    def is_newly_asked(self) -> bool:
        """Whether the operator has not answered the job, and has not had long to do so."""
        return not self.job.reason and not self.evicting and time.monotonic() < self.asked_at + STEP_SECONDS

    @property
    def waits_in_a_foreign_job(self) -> bool:
        """Whether the job is no drain's and has not started. A drain's own may move a pod that such a job cannot."""
        return self.job.waiting and drains.DRAINED_NODE not in self.job.annotations

    @property
    def has_attempts_left(self) -> bool:
        return self.attempt < _MOST_JOBS_A_POD

    @property
    def is_worth_another_job(self) -> bool:
        """Whether the job failed only as it was overtaken, timed out, given up or someone else's, or lost its room."""
        foreign = drains.DRAINED_NODE not in self.job.annotations
        unfinished = self.job.reason in (JobReason.OVERTAKEN, JobReason.TIMEOUT, JobReason.GIVEN_UP)
        held = self.job.actual_mode is Mode.RESERVATION_FIRST
        lost_room = held and self.job.reason in (JobReason.UNSCHEDULABLE, JobReason.MISSING_RESERVATION)
        return self.has_attempts_left and self.job.phase == Phase.FAILED and (foreign or unfinished or lost_room)

    @property
    def lacks_only_time(self) -> bool:
        """Whether the job has evicted the pod, and nothing says that no replacement will come."""
        hopeful = not self.job.final or self.job.reason in (JobReason.TIMEOUT, JobReason.REPLACEMENT_LOST)
        return self.evicting and hopeful

    @property
    def lost_its_replacement(self) -> bool:
        """Whether the job has ended because the evicted pod's replacement did. The controller may make another."""
        return self.evicting and self.job.phase == Phase.FAILED and self.job.reason == JobReason.REPLACEMENT_LOST

    def outcome_after_loss(self, workloads: WorkloadWatch) -> str:
        """How the move has ended since it lost its replacement; empty while another may be coming."""
        if self.pod is not None and workloads.is_whole(self.pod):
            return "evicted; its first replacement was lost, and another is Ready"
        if (lost := self.replacement(workloads)) and lost.terminating:
            self.lost_at = time.monotonic()
        lately = time.monotonic() < max(self.reason_since, self.gone_at, self.lost_at) + _CONTROLLER_ACTS_WITHIN
        if lately or (self.pod is not None and workloads.expects_a_pod(self.pod)):
            return ""
        return "evicted; its replacement was removed, as by a rollout or a scale-down, and none follows it"

    def update(self, job: Job) -> bool:
        """Take in the job's present state, and return whether that is new."""
        if changed := (job.uid, job.version) != (self.job.uid, self.job.version):
            self.changed_at = time.monotonic()
        if job.reason != self.job.reason:
            self.reason_since = time.monotonic()
        self.job, self.evicting = job, job.eviction_began
        return changed

    def replacement(self, workloads: WorkloadWatch) -> Pod | None:
        return workloads.find(self.job.status.get("podRef") or {})

    def advances(self, workloads: WorkloadWatch) -> bool:
        """Whether the replacement or the placeholder is starting, or has only just been asked for."""
        now, reason = time.monotonic(), self.job.reason
        if self.lost_its_replacement and self.pod is not None and workloads.has_a_pod_starting(self.pod):
            return True
        if self.evicting:
            recent = now < self.gone_at + STEP_SECONDS
        elif reason == JobReason.WAIT_FOR_REPLACEMENT:
            replacement = self.replacement(workloads)
            recent = now < self.reason_since + STEP_SECONDS and not (replacement and replacement.unschedulable)
        else:
            return reason == JobReason.WAIT_FOR_PLACEHOLDER and now < self.reason_since + STEP_SECONDS
        return recent or (self.pod is not None and workloads.is_starting(self.pod, self.replacement_uid))

    def switch_to(self, job: Job) -> None:
        self.job, self.shown, self.jobless_since, self.asked_at = job, -1, math.inf, time.monotonic()

    def was_lost(self, workloads: WorkloadWatch) -> bool:
        """Whether something else removed the pod before its replacement was available, and left its workload short."""
        since, until = self._taken_at(workloads), self.gone_at + _CONTROLLER_ACTS_WITHIN
        return bool(self.pod and since < math.inf and workloads.was_short(self.pod, since, until))

    def awaits_controller(self, workloads: WorkloadWatch) -> bool:
        """Whether the pod has only just gone, so that `was_lost` cannot tell yet."""
        lately = time.monotonic() - _CONTROLLER_ACTS_WITHIN < self.gone_at < math.inf
        return lately and self._taken_at(workloads) < math.inf

    def _taken_at(self, workloads: WorkloadWatch) -> float:
        """When the pod left with no available replacement, unless its job meant it to; else infinity."""
        # Other owners may answer an eviction by removing the pod themselves.
        if self.pod is None or self.pod.controller is None or self.pod.controller.kind not in _REPLICATED:
            return math.inf
        # An operator that was down sees only that the pod has gone, and that its replacement is Ready by now.
        evicted_first = self.evicting and not self.job.condition(JobConditionType.SURGE).is_true
        if evicted_first or self.job.actual_mode is Mode.EVICT_DIRECTLY or self.job.reason == JobReason.OVERTAKEN:
            return math.inf
        return workloads.left_exposed_at(self.pod, self.replacement_uid)

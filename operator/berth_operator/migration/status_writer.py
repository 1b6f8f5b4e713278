"""Writes to a job during one run. Each write is a compare-and-swap, so none misses an abort, pause or deletion."""

import logging
from collections.abc import Callable

from prometheus_client import Counter

from berth_core.apis.podmigrationjob import jobs, status
from berth_core.apis.podmigrationjob.jobs import Job, ReasonMessage
from berth_core.apis.podmigrationjob.models import JobCondition
from berth_core.apis.podmigrationjob.names import JobConditionType, JobReason, Phase
from berth_core.kube import writes
from berth_core.kube.outcomes import WriteOutcome
from berth_core.kube.resources import MIGRATION_JOBS
from berth_core.kube.writes import Lane
from berth_core.objects.records import Document, from_document
from berth_core.runtime.workqueue import Requeue, Result, Unschedulable
from berth_operator.framework.manager import Manager

log = logging.getLogger(__name__)
FINISHED = Counter("berth_migration_jobs_finished_total", "Jobs that the operator finished.", ["phase", "reason"])
# The failures that alerts follow start at 0, because Prometheus sees no increase in the first value of a series.
for _reason in (
    JobReason.GIVEN_UP,
    JobReason.MISSING_RESERVATION,
    JobReason.NO_REPLACEMENT,
    JobReason.POD_IN_THE_WAY,
    JobReason.REPLACEMENT_LOST,
    JobReason.REPLACEMENT_NOT_READY,
    JobReason.RETURNED_TO_SOURCE,
    JobReason.TIMEOUT,
):
    FINISHED.labels(Phase.FAILED, _reason)
_WARNINGS = (JobReason.FAILED_EVICT, JobReason.FAILED_CREATE_RESERVATION, JobReason.UNSCHEDULABLE)


class JobGone(Exception):
    """The job was deleted during the run."""


class StatusWriter:
    """Gathers one run's changes to a job, and stores them. `job` is as stored, and `status` what it is to become."""

    def __init__(self, manager: Manager, job: Job) -> None:
        self._manager, self.job = manager, job
        self.status: Document = manager.dispatcher.overlay(job.uid, {"status": job.status})["status"]
        self._submitted = self.status

    def set(self, kind: JobConditionType, is_true: bool, reason: str, message: str) -> None:
        self.put(JobCondition.of(kind, is_true, reason, message))

    def put(self, condition: JobCondition) -> None:
        self.status = status.with_condition(self.status, condition, self._manager.now())

    def update(self, **fields: object) -> None:
        """Set top-level fields of the status. An empty value removes its field."""
        self.status = {key: value for key, value in (self.status | fields).items() if value or key not in fields}

    def store_later(self, requeue: Callable[[], None]) -> None:
        """Send the status without waiting for the reply. Use it only when no later step depends on the write."""
        if self.status != self._submitted:
            self._manager.dispatcher.set_status(MIGRATION_JOBS, self.job, self.job.status, self.status, requeue)

    async def store(self) -> None:
        if self.status == self._submitted:
            return
        before, dispatcher = self._submitted, self._manager.dispatcher
        self._adopt(
            await dispatcher.set_status(MIGRATION_JOBS, self.job, self.job.status, self.status, lane=Lane.URGENT)
        )
        self._submitted = self.status
        for each in status.transitions(before, self.status):
            reason, events = each.reason or each.type, self._manager.events
            post = events.warning if reason in _WARNINGS else events.normal
            post(MIGRATION_JOBS, self.job, reason, each.message or each.type)

    async def park(self) -> Unschedulable:
        """Store the status, and return the result with which the job waits until something wakes it."""
        await self.store()
        return Unschedulable()

    async def store_or_confirm(self) -> Result:
        """Store the status, or with nothing to store read the job again. Returns None only if it is unchanged."""
        if self.status != self._submitted:
            await self.store()
        elif (live := await self._manager.api.get(MIGRATION_JOBS, self.job.key)) is None:
            raise JobGone
        elif from_document(jobs.decode, live).version != self.job.version:
            return Requeue("the job has changed")
        return None

    async def patch(self, body: Document) -> None:
        """Change the job's metadata or spec."""
        write = writes.patch(MIGRATION_JOBS, self.job, body, lane=Lane.URGENT, if_unchanged=True, sees_pending=True)
        self._adopt(await self._manager.dispatcher.submit(write))

    async def readmit(self, condition: JobConditionType, message: str) -> None:
        """Send an Auto job back to arbitration, and record on `condition` that the job has given up that mode."""
        self.update(phase=Phase.PENDING)
        self.set(
            JobConditionType.ARBITRATION, False, JobReason.GIVEN_UP, "the job waits to be admitted in another mode"
        )
        self.set(condition, False, JobReason.GIVEN_UP, message)
        await self.store()

    async def yield_slot(self, limit: ReasonMessage) -> None:
        """Send a surge that has been undone back to arbitration, to wait for the limit."""
        self.set(JobConditionType.SURGE, False, limit.reason, "the job gave its slot to another namespace")
        await self.wait_again(limit)

    async def wait_again(self, cause: ReasonMessage) -> None:
        """Send a job that has been undone back to arbitration."""
        self.update(phase=Phase.PENDING, podRef=None, nodeName=None)
        self.set(JobConditionType.ARBITRATION, False, cause.reason, cause.message)
        await self.store()

    async def succeed(self, message: str) -> None:
        self.status = status.succeeded(self.status, message)
        await self._finish(ReasonMessage("Complete", message), self._manager.events.normal)

    async def fail(self, cause: ReasonMessage) -> None:
        """End the job as Failed. A drain's job whose pod has left without it is Aborted, as nothing is left to do."""
        if cause.reason == JobReason.MISSING_POD and self.job.intent.drain:
            await self.abort(cause)
            return
        self.status = status.failed(self.status, cause.reason, cause.message)
        await self._finish(cause, self._manager.events.warning)

    async def abort(self, cause: ReasonMessage) -> None:
        self.status = status.failed(self.status, cause.reason, cause.message) | {"phase": Phase.ABORTED.value}
        await self._finish(cause, self._manager.events.normal)

    async def _finish(self, cause: ReasonMessage, post: Callable[..., None]) -> None:
        await self.store()
        post(MIGRATION_JOBS, self.job, cause.reason, cause.message or cause.reason)
        FINISHED.labels(self.status["phase"], cause.reason).inc()
        log.info("job %r for pod %r: %s: %s", self.job.key, self.job.pod_key, cause.reason, cause.message)

    def _adopt(self, outcome: WriteOutcome) -> None:
        if outcome.gone:
            raise JobGone
        # Not the store's record: its newer version would let the next write miss someone else's change.
        if reply := outcome.require():
            self.job = jobs.decode(reply)

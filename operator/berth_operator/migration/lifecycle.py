"""The stages of a running job. They are the same in every mode; what differs is in the mode's strategy."""

from collections.abc import Mapping
from enum import Enum, auto

from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.jobs import JobAdmission, ReasonMessage
from berth_core.apis.podmigrationjob.names import JobConditionType, JobReason, Mode
from berth_core.objects.pods import Pod
from berth_core.owners import Owners
from berth_core.runtime.workqueue import Result
from berth_operator.framework import waits
from berth_operator.framework.waits import Waits
from berth_operator.migration.arbitration.arbiter import DRY_RUN
from berth_operator.migration.eviction.evictor import POD_LEFT, CannotEvict, EvictLater, Evictor
from berth_operator.migration.eviction.recovery import EvictionRecovery
from berth_operator.migration.modes.strategy import ModeStrategy, Preparation
from berth_operator.migration.status_writer import StatusWriter


class JobStage(Enum):
    """Where a running job is. It is not stored: until the pod is evicted, each run starts again at PREPARE."""

    PREPARE = auto()
    """The strategy makes the eviction safe, as by reserving room."""
    EVICT = auto()
    """The job waits for a permit, checks the pod again and evicts it."""
    COMPLETE = auto()
    """The pod goes, and the strategy sees to its replacement."""


class Lifecycle:
    """Takes a running job through its stages, as far as it can go now."""

    def __init__(
        self,
        strategies: Mapping[Mode, ModeStrategy],
        evictor: Evictor,
        recovery: EvictionRecovery,
        owners: Owners,
        job_waits: Waits,
        *,
        dry_run: bool,
    ) -> None:
        self._owners, self._waits = owners, job_waits
        self._strategies, self._evictor, self._recovery, self._dry_run = strategies, evictor, recovery, dry_run

    async def advance(self, writer: StatusWriter, admission: JobAdmission) -> Result:
        """Run the job's stages until it ends or is paused, which returns None, or until it must wait."""
        evicted = await self._recovery.took_effect(writer.job, admission)
        if writer.job.paused and not (evicted and self._strategies[admission.mode].completes_while_paused):
            if not evicted:
                await self._strategies[admission.mode].pause(writer)
            return None
        self._waits.add(writer.job.key, waits.spec_of(admission.controller or ""))
        stages = {JobStage.PREPARE: self._prepare, JobStage.EVICT: self._evict, JobStage.COMPLETE: self._complete}
        following: JobStage | Result = JobStage.COMPLETE if evicted else JobStage.PREPARE
        try:
            while isinstance(following, JobStage):
                following = await stages[following](writer, admission)
        except EvictLater as error:
            await self.undo(writer)
            await writer.wait_again(error.cause)
            return None
        except CannotEvict as error:
            if error.cause is POD_LEFT and await self._strategies[admission.mode].outlives_pod(writer, admission):
                return await self._finish(writer, admission)
            await self.undo(writer)
            await writer.fail(error.cause)
            return None
        return following

    async def undo(self, writer: StatusWriter) -> None:
        """Undo what the job's mode has prepared. Call it before ending a job, so that nothing is left by then."""
        if (job := writer.job).running and job.admission is not None:
            await self._strategies[job.admission.mode].undo(writer)

    async def _prepare(self, writer: StatusWriter, admission: JobAdmission) -> JobStage | Result:
        controller = self._owners.controller(await self._victim(admission))
        if controller and controller.uid == admission.controller and controller.revision != admission.revision:
            message = f"the pod template of {controller.key} has changed, so a rollout will replace the pod"
            raise CannotEvict(ReasonMessage(JobReason.OVERTAKEN, message))
        if self._dry_run:
            writer.set(JobConditionType.EVICTION, False, DRY_RUN.reason, DRY_RUN.message)
            return await writer.park()
        # Read first: the strategy's writes refresh `writer.job`.
        wait_before = writer.job.annotations.get(names.WAIT_BEFORE)
        match await self._strategies[admission.mode].prepare(writer, admission):
            case Preparation.JOB_ENDED:
                return None
            case Preparation.WAITING:
                return await writer.park()
        if wait_before is not None:
            message = f"the job waits while its annotation {names.WAIT_BEFORE} is {wait_before[:40]!r}"
            writer.set(JobConditionType.EVICTION, False, JobReason.GATED, message)
            return await writer.park()
        return JobStage.EVICT

    async def _evict(self, writer: StatusWriter, admission: JobAdmission) -> JobStage | Result:
        pod, strategy = await self._victim(admission), self._strategies[admission.mode]
        return await self._evictor.evict(writer, admission, pod, strategy) or JobStage.COMPLETE

    async def _complete(self, writer: StatusWriter, admission: JobAdmission) -> JobStage | Result:
        job, strategy = writer.job, self._strategies[admission.mode]
        if strategy.controller_keeps_pod(job, admission) and not await self._recovery.pod_is_leaving(job, admission):
            await self._recovery.job_ended(job)
            return JobStage.PREPARE
        return await self._finish(writer, admission)

    async def _finish(self, writer: StatusWriter, admission: JobAdmission) -> Result:
        recorded = writer.job.condition(JobConditionType.EVICTION).reason == JobReason.EVICT_COMPLETE
        gone = recorded or await self._recovery.locate(admission) is None
        if gone:
            writer.set(JobConditionType.EVICTION, True, JobReason.EVICT_COMPLETE, f"pod {admission.pod} is gone")
        if not await self._strategies[admission.mode].complete(writer, admission, pod_gone=gone):
            return await writer.park()
        return None

    async def _victim(self, admission: JobAdmission) -> Pod:
        pod = await self._recovery.locate(admission)
        if pod is None or pod.terminating:
            raise CannotEvict(POD_LEFT)
        return pod

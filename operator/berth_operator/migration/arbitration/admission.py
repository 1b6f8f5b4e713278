"""Carries out the arbiter's verdict on a waiting job."""

from collections.abc import Callable

from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.jobs import Job, JobAdmission, ReasonMessage
from berth_core.apis.podmigrationjob.names import JobConditionType, JobReason, Mode, Phase
from berth_core.kube.reading import read_pod
from berth_core.runtime.workqueue import Requeue, Result
from berth_operator.framework.manager import Manager
from berth_operator.migration.arbitration.arbiter import Arbiter
from berth_operator.migration.status_writer import StatusWriter
from berth_operator.moves import rounds
from berth_operator.moves.mode_choice import ModeChoice
from berth_operator.moves.rounds import Ruling

_PAUSED = ReasonMessage(JobReason.PAUSED, "the job is paused: set spec.paused to false")


class Admitter:
    """Writes a verdict to its job: starts the job, says what it waits for, or fails it."""

    def __init__(self, manager: Manager, arbiter: Arbiter, requeue: Callable[[str], None]) -> None:
        self._manager, self._arbiter, self._owners, self._requeue = manager, arbiter, manager.owners, requeue

    async def advance(self, writer: StatusWriter) -> Result:
        job = writer.job
        verdict = self._arbiter.verdict(job)
        if job.paused:
            if job.phase != Phase.RUNNING:
                await self._keep_waiting(writer, _PAUSED)
        elif verdict is None:
            return None
        elif verdict.admission is not None:
            await self._admit(writer, verdict.admission, verdict.choice)
        elif verdict.ruling is Ruling.WAITING:
            await self._keep_waiting(writer, verdict.cause)
        elif cause := await self._confirm_refusal(job):
            writer.set(JobConditionType.ARBITRATION, False, cause.reason, cause.message)
            await writer.fail(cause)
        else:
            self._arbiter.touch()
            return Requeue("the caches do not yet show the pod or its workload as they are")
        return None

    async def _admit(self, writer: StatusWriter, admission: JobAdmission, choice: ModeChoice | None) -> None:
        annotations = {names.PASSED: "true", names.ADMISSION: admission.text()}
        await writer.patch({"metadata": {"annotations": annotations}, "spec": {"podRef": {"uid": admission.uid}}})
        writer.update(phase=Phase.RUNNING)
        if choice is not None and self._arbiter.mode(writer.job) is Mode.AUTO:
            writer.set(JobConditionType.MODE, True, choice.mode, choice.reason)
        writer.set(JobConditionType.ARBITRATION, True, JobReason.ADMITTED, admission.message())
        await writer.store()

    async def _keep_waiting(self, writer: StatusWriter, cause: ReasonMessage) -> None:
        job = writer.job
        if names.PASSED in job.annotations or names.ADMISSION in job.annotations:
            await writer.patch({"metadata": {"annotations": {names.PASSED: None, names.ADMISSION: None}}})
        # A StatefulSet's replacement has the same name, and this job must not move it a second time.
        if (
            cause.reason == JobReason.ALREADY_MIGRATING
            and not job.pod_uid
            and (pod := self._manager.pods.get(job.pod_key))
        ):
            await writer.patch({"spec": {"podRef": {"uid": pod.uid}}})
        writer.update(phase=Phase.PENDING)
        writer.set(JobConditionType.ARBITRATION, False, cause.reason, cause.message)
        writer.store_later(lambda: self._requeue(job.key))

    async def _confirm_refusal(self, job: Job) -> ReasonMessage | None:
        """Why the job must fail, by a fresh read of its pod and workload: no cache may decide a failure."""
        pod = await read_pod(self._manager.api, job.pod_key, job.pod_uid)
        if pod is None:
            return rounds.MISSING
        return self._arbiter.refusal(job, pod, await self._owners.read(pod))

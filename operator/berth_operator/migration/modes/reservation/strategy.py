"""The mode ReservationFirst."""

import asyncio

from berth_core.apis import rebalance
from berth_core.apis.podmigrationjob import names, status
from berth_core.apis.podmigrationjob.jobs import Job, JobAdmission, ReasonMessage
from berth_core.apis.podmigrationjob.names import JobConditionType, JobReason, WaitPoint
from berth_core.objects.pods import Pod
from berth_core.runtime.workqueue import Result
from berth_operator.migration.modes.reservation.contract import ReservationProgress, ReservationRequest
from berth_operator.migration.modes.reservation.service import Reservations
from berth_operator.migration.modes.strategy import ModeContext, ModeStrategy, Preparation
from berth_operator.migration.status_writer import StatusWriter
from berth_operator.migration.vacating import cannot_be_closed
from berth_operator.moves.filters import forced
from berth_operator.simulation.planner import MovePlanner

_SILENT_FOR = 10.0  # after the job has said WaitForScheduler


class ReservationFirst(ModeStrategy):
    """Reserves room on another node before the eviction, and succeeds once the replacement is Ready."""

    # A pause cannot take an eviction back, and stopping the hand-over would strand the replacement.
    completes_while_paused = True

    def __init__(self, context: ModeContext) -> None:
        super().__init__(context)
        self._reservations = Reservations(
            context.cluster, context.settings.reservation, requeue=context.requeue, requeue_after=context.requeue_after
        )

    async def prepare(self, writer: StatusWriter, admission: JobAdmission) -> Preparation:
        if (
            writer.job.annotations.get(names.WAIT_BEFORE) not in (None, WaitPoint.EVICTION)
            and not writer.job.reservation
        ):
            return Preparation.READY  # the life cycle stops at the same annotation, so nothing is evicted
        if refusal := self._would_return(writer.job):
            await writer.fail(ReasonMessage(JobReason.FORBIDDEN, refusal))
            return Preparation.JOB_ENDED
        progress = await self._advance(writer, admission, evicted=False)
        if await _end_job(writer, progress) or await self._does_without_scheduler(writer):
            return Preparation.JOB_ENDED
        return Preparation.READY if progress.may_evict else Preparation.WAITING

    async def confirm(self, job: Job) -> Result:
        """Close the source, and check the room. A job that still waits to evict keeps nobody off its source."""
        if pod := self._unsteered(job):
            await asyncio.sleep(await self.context.vacating.close(job, pod.node_name, pod.spec))
        return await self._reservations.confirm(job)

    async def complete(self, writer: StatusWriter, admission: JobAdmission, *, pod_gone: bool) -> bool:
        progress = await self._advance(writer, admission, evicted=True)
        if progress.replacement is None:
            self.context.vacating.keep(writer.job)
            if (pod := self.context.cluster.pod(admission.pod, admission.uid)) is None or pod.finished:
                await self.context.vacating.pod_stopped(writer.job)
        may_end = progress.failure is not None or (pod_gone and not writer.job.paused)
        return may_end and await _end_job(writer, progress)

    def _unsteered(self, job: Job) -> Pod | None:
        """The job's pod, if it has a node and its replacement will not pass the extender."""
        cluster = self.context.cluster
        pod = cluster.pods.get(job.pod_key)
        return pod if pod and pod.node_name and pod.spec.scheduler_name != cluster.scheduler_name else None

    def _would_return(self, job: Job) -> str | None:
        pod = self._unsteered(job)
        source = self.context.cluster.nodes.get(pod.node_name) if pod else None
        if pod is None or source is None or job.intent.force or forced(pod) or not cannot_be_closed(pod.spec, source):
            return None
        return (
            f"the pod tolerates every taint, so {pod.spec.scheduler_name!r} could put its replacement back on"
            f" {source.key}: pass --force, or annotate the pod {names.FORCE}=true"
        )

    async def _does_without_scheduler(self, writer: StatusWriter) -> bool:
        """Send an Auto job back to arbitration if Berth's scheduler is silent and the replacement does not need it."""
        job, waiting = writer.job, status.condition(writer.status, JobConditionType.RESERVATION_SCHEDULED)
        if waiting.reason != JobReason.WAIT_FOR_SCHEDULER or not (self.context.is_auto(job) and self._unsteered(job)):
            return False
        if (left := waiting.probed_at + _SILENT_FOR - self.context.now()) > 0:
            self.context.requeue_after(job.key, left)
            return False
        silent = "Berth's scheduler does not answer, so no room can be held"
        if rebalance.PLANNED_BY in job.labels:  # a plain eviction would cost a replica, and might mend nothing
            await writer.fail(ReasonMessage(JobReason.WAIT_FOR_SCHEDULER, silent))
        else:
            await writer.readmit(JobConditionType.RESERVATION_SCHEDULED, silent)
        return True

    async def _advance(self, writer: StatusWriter, admission: JobAdmission, *, evicted: bool) -> ReservationProgress:
        """Take the reservation's next step, and copy its progress to the job."""
        job = writer.job
        known = job.status.get("podRef") or {}
        progress = await self._reservations.advance(
            ReservationRequest(
                job=job,
                victim_key=admission.pod,
                victim_uid=admission.uid,
                pending=not admission.node,
                reservation=job.reservation,
                template=job.template,
                target=job.annotations.get(names.TARGET_NODE, ""),
                held_on=job.status.get("nodeName", ""),
                revision=admission.revision or "",
                created=job.condition(JobConditionType.RESERVATION_CREATED).is_true,
                evicted=evicted,
                replacement=(f"{known.get('namespace')}/{known.get('name')}", known.get("uid", "")) if known else None,
            )
        )
        held = progress.reservation
        if held and (held["name"], held["uid"]) != (job.reservation, job.reservation_uid):
            await writer.patch({"spec": {"reservationOptions": {"reservationRef": held}}})
        if progress.claimant is not None:
            await self.context.vacating.open_others(progress.claimant, admission.node)
        for condition in progress.conditions:
            if condition.reason == JobReason.UNSCHEDULABLE and not evicted:
                message = self.context.cluster.shared(MovePlanner).explained(job, condition.message)
                writer.put(condition.model_copy(update={"message": message}))
            else:
                writer.put(condition)
        if progress.node_name:
            writer.update(nodeName=progress.node_name)
        if progress.replacement:
            writer.update(podRef=progress.replacement)
        return progress


async def _end_job(writer: StatusWriter, progress: ReservationProgress) -> bool:
    """End the job if its reservation has ended, and say whether it has."""
    if progress.failure:
        await writer.fail(ReasonMessage(*progress.failure))
    elif progress.succeeded:
        await writer.succeed(progress.message)
    return bool(progress.failure or progress.succeeded)

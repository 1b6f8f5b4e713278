"""The mode SurgeFirst."""

from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.jobs import Job, JobAdmission, ReasonMessage
from berth_core.apis.podmigrationjob.names import JobConditionType, JobReason, Mode, WaitPoint
from berth_core.apis.surge import Surge, surge_of
from berth_core.apis.workloadspread.names import FAILBACK_OF
from berth_core.kube.reading import read_pod
from berth_core.objects import workloads
from berth_core.objects.pods import Pod
from berth_core.objects.records import key_of
from berth_core.objects.workloads import WorkloadObject
from berth_core.runtime.workqueue import Requeue, Result
from berth_operator.framework import waits
from berth_operator.migration.modes.reservation.decisions import reference
from berth_operator.migration.modes.strategy import ModeContext, ModeStrategy, Preparation
from berth_operator.migration.modes.surge import decisions
from berth_operator.migration.modes.surge.service import Surges
from berth_operator.migration.status_writer import StatusWriter
from berth_operator.moves import mode_choice

_IN_THE_WAY_FOR = 3.0  # a scheduler, a quota or a disruption budget may only lag
_ANOTHER_MODE_MAY_DO = (JobReason.POD_IN_THE_WAY, JobReason.RETURNED_TO_SOURCE, JobReason.FORBIDDEN)


class SurgeFirst(ModeStrategy):
    """Has the ReplicaSet start the replacement, and lets the job evict once that is available."""

    def __init__(self, context: ModeContext) -> None:
        super().__init__(context)
        self._cluster, self._owners, self._vacating = context.cluster, context.cluster.owners, context.vacating
        self._surges = Surges(context.cluster)
        self._give_up_at: dict[str, float] = {}
        """By job UID, while its pod is in its replacement's way."""
        context.cluster.migration_jobs.subscribe(self._job_changed)

    async def prepare(self, writer: StatusWriter, admission: JobAdmission) -> Preparation:
        job, pod = writer.job, self._pod(admission)
        self.context.waits.add(job.key, waits.pods_of(admission.uid))
        if pod is None:
            return Preparation.WAITING  # the life cycle has found it in the API, so the watch is about to show it
        if pod.finished:
            return await self._give_up(writer, pod, ReasonMessage(JobReason.MISSING_POD, f"pod {pod.key} has finished"))
        if (surge := surge_of(pod)) is None:
            return await self._begin(writer, admission, pod)
        if surge.job_uid != job.uid:
            return Preparation.WAITING  # it is about to be given back
        deployment = self._owners.controller(pod)
        if deployment is None or pod.controller is None or pod.controller.uid != admission.controller:
            cause = ReasonMessage(JobReason.OVERTAKEN, "the pod's Deployment was deleted, or no longer controls it")
            return await self._give_up(writer, pod, cause)
        return await self._advance(writer, pod, surge, deployment)

    async def confirm(self, job: Job) -> Result:
        admission, named = job.admission, job.status.get("podRef")
        if admission is None or not named:
            return None
        api = self._cluster.api
        live = await read_pod(api, key_of(named["namespace"], named["name"]), named["uid"])
        if live is None or live.terminating:
            return Requeue("the caches do not yet show that the replacement is gone")
        if not workloads.available(live) and (pod := await read_pod(api, admission.pod, admission.uid)) and pod.ready:
            return Requeue("the caches do not yet show that the replacement is not ready")
        return None

    async def complete(self, writer: StatusWriter, admission: JobAdmission, *, pod_gone: bool) -> bool:
        if not pod_gone:
            return False
        if named := writer.status.get("podRef"):
            await writer.succeed(f"pod {named['namespace']}/{named['name']} runs on {writer.status.get('nodeName')}")
        else:
            await writer.succeed(f"pod {admission.pod} has left {admission.node}, and its Deployment needs no other")
        return True

    async def outlives_pod(self, writer: StatusWriter, admission: JobAdmission) -> bool:
        """Whoever drains the node evicts the pod as soon as its budget opens, often before the job does."""
        for each in self._surges.replacements(admission.namespace, admission.uid):
            if workloads.available(each) and (each.node_name != admission.node or _may_stay(writer.job)):
                writer.update(podRef=reference(each), nodeName=each.node_name)
                writer.set(JobConditionType.SURGE, True, JobReason.REPLACEMENT_READY, f"pod {each.key} is available")
                return True
        return False

    async def undo(self, admission: JobAdmission) -> None:
        if pod := self._pod(admission):
            await self._surges.give_back(pod)

    def _pod(self, admission: JobAdmission) -> Pod | None:
        pod = self._cluster.pods.get(admission.pod)
        return pod if pod is not None and pod.uid == admission.uid else None

    async def _begin(self, writer: StatusWriter, admission: JobAdmission, pod: Pod) -> Preparation:
        job = writer.job
        if job.annotations.get(names.WAIT_BEFORE) not in (None, WaitPoint.EVICTION):
            return Preparation.READY  # the life cycle stops at the same annotation, so nothing is evicted
        workload = await self._owners.find(pod)
        deployment = workload.controller_of(pod) if workload else None
        if (refusal := mode_choice.refusal(pod, workload, Mode.SURGE_FIRST)) or deployment is None:
            return await self._give_up(writer, pod, ReasonMessage(JobReason.FORBIDDEN, refusal or ""))
        # Now, or two copies would run for as long as the eviction has to wait for its token.
        if pacing := self.context.permits.pacing(job, admission, workload):
            writer.set(JobConditionType.EVICTION, False, pacing.reason, pacing.message)
        elif not _may_stay(job) and (settling := await self._vacating.close(job, pod.node_name, pod.spec)):
            self.context.requeue_after(job.key, settling)
        else:
            await self._surges.detach(job, pod, deployment)
        return Preparation.WAITING

    async def _advance(self, writer: StatusWriter, pod: Pod, surge: Surge, deployment: WorkloadObject) -> Preparation:
        job = writer.job
        state = self._surges.state(
            pod, surge, deployment, like_for_like=self.context.is_auto(job), may_stay=_may_stay(job)
        )
        step = decisions.decide(state)
        self.context.waits.add(job.key, waits.pods_of(_awaited(step) or deployment.uid))
        match step:
            case decisions.GiveBack(cause):
                return await self._give_up(writer, pod, cause)
            case decisions.MarkReplacement(replacement):
                self._vacating.keep(job)
                await self._surges.claim(replacement, pod)
                return Preparation.WAITING
            case decisions.EvictOldPod(None) if self._budget_stays_closed(job):
                message = (
                    "the Deployment was scaled down, but the pod's eviction is refused: its ReplicaSet will choose"
                )
                return await self._give_up(writer, pod, ReasonMessage(JobReason.OVERTAKEN, message))
            case decisions.EvictOldPod(replacement):
                _show(writer, replacement)
                message = f"pod {replacement.key} stands in" if replacement else "the Deployment was scaled down"
                writer.set(JobConditionType.SURGE, True, JobReason.REPLACEMENT_READY, message)
                await writer.store()
                return Preparation.READY
            case decisions.WaitForReplacement():
                return await self._wait(writer, pod, surge, step)

    async def _wait(
        self, writer: StatusWriter, pod: Pod, surge: Surge, step: decisions.WaitForReplacement
    ) -> Preparation:
        job, replacement = writer.job, step.replacement
        if (left := self._patience(job, pod, surge, step)) <= 0:
            cause = ReasonMessage(JobReason.POD_IN_THE_WAY, f"the pod is in its replacement's way: {step.message}")
            return await self._give_up(writer, pod, cause)
        self.context.requeue_after(job.key, min(left, step.again_in))
        if not _may_stay(job) and (replacement is None or not replacement.node_name):
            await self._vacating.close(job, pod.node_name, pod.spec)
            if replacement is not None and replacement.unschedulable:
                await self._vacating.open_others(replacement, pod.node_name)
        _show(writer, replacement)
        writer.set(JobConditionType.SURGE, False, JobReason.WAIT_FOR_REPLACEMENT, step.message)
        return Preparation.WAITING

    def _budget_stays_closed(self, job: Job) -> bool:
        """A scale-down asks no budget, so the surplus pod must not outstay it for one."""
        self.context.requeue_after(job.key, _IN_THE_WAY_FOR)
        refused = job.condition(JobConditionType.EVICTION).reason == JobReason.FAILED_EVICT
        return refused and self.context.now() >= job.evicted_at + _IN_THE_WAY_FOR

    def _patience(self, job: Job, pod: Pod, surge: Surge, step: decisions.WaitForReplacement) -> float:
        """Seconds until the pod has been in the way for too long, or until it is worth looking again."""
        now = self.context.now()
        if not step.in_the_way:
            self._give_up_at.pop(job.uid, None)
            return step.again_in
        if self._surges.others_advance(pod):
            # Once that one frees its share, a ReplicaSet may back off for as long again as it has been refused.
            self._give_up_at[job.uid] = now + _IN_THE_WAY_FOR + (now - surge.since)
        return min(_IN_THE_WAY_FOR, self._give_up_at.setdefault(job.uid, now + _IN_THE_WAY_FOR) - now)

    async def _give_up(self, writer: StatusWriter, pod: Pod, cause: ReasonMessage) -> Preparation:
        await self._surges.give_back(pod)
        _show(writer, None)
        if self.context.is_auto(writer.job) and cause.reason in _ANOTHER_MODE_MAY_DO:
            await writer.readmit(JobConditionType.SURGE, cause.message)
        else:
            writer.set(JobConditionType.SURGE, False, cause.reason, cause.message)
            await writer.fail(cause)
        return Preparation.JOB_ENDED

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old is not None and (new is None or not new.running or new.paused):
            self._give_up_at.pop(old.uid, None)


def _may_stay(job: Job) -> bool:
    """A failback changes a pod's subset, on whichever node, so it neither closes a node nor opens one that is closed.

    A spread's author could otherwise keep shared nodes tainted. A job that forges the label only forgoes those two.
    """
    return FAILBACK_OF in job.labels


def _awaited(step: decisions.SurgeStep) -> str:
    """The replacement's UID, if no other pod matters now. A large Deployment's surges need not all hear of each pod."""
    new = None if isinstance(step, decisions.GiveBack) else step.replacement
    return new.uid if new is not None and not (new.ready or new.unschedulable) else ""


def _show(writer: StatusWriter, replacement: Pod | None) -> None:
    writer.update(podRef=replacement and reference(replacement), nodeName=replacement and replacement.node_name)

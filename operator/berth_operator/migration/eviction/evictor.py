"""The eviction itself: a permit, the last checks, the record on the job, and then the request."""

from prometheus_client import Counter

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob.jobs import Job, JobAdmission, ReasonMessage
from berth_core.apis.podmigrationjob.names import JobConditionType, JobReason
from berth_core.kube.client import ApiError
from berth_core.kube.outcomes import WriteOutcome, WriteResult
from berth_core.kube.reading import read_pod
from berth_core.kube.resources import PODS
from berth_core.objects.pods import Pod
from berth_core.objects.workloads import Workload
from berth_core.runtime.workqueue import Requeue, Result, Unschedulable
from berth_operator.framework.manager import Manager
from berth_operator.migration.eviction.budgets import BudgetWatch
from berth_operator.migration.eviction.permits import EvictionPermits
from berth_operator.migration.eviction.recovery import EvictionRecovery
from berth_operator.migration.modes.strategy import ModeStrategy
from berth_operator.migration.status_writer import StatusWriter
from berth_operator.moves import policies, protections
from berth_operator.moves.filters import Filters

EVICTIONS = Counter("berth_migration_evictions_total", "Eviction requests, by answer.", ["policy", "outcome"])
POD_LEFT = ReasonMessage(JobReason.MISSING_POD, "the pod was deleted before the job could evict it")
_UNANSWERED = (0, 408, 502, 503, 504)


class _NotEvicted(Exception):
    def __init__(self, cause: ReasonMessage) -> None:
        super().__init__(cause.message)
        self.cause = cause


class CannotEvict(_NotEvicted):
    """The job must fail: its pod has gone by itself, or may no longer move."""


class EvictLater(_NotEvicted):
    """The job must go back to the queue, where its mode is chosen anew."""


class Evictor:
    """Evicts the pod of a job that is ready for it. Its last checks ask the API, since an eviction is final."""

    def __init__(
        self,
        manager: Manager,
        settings: MigrationSettings,
        permits: EvictionPermits,
        recovery: EvictionRecovery,
        budgets: BudgetWatch,
    ) -> None:
        self._manager, self._settings, self._owners = manager, settings, manager.owners
        self._permits, self._recovery, self._budgets = permits, recovery, budgets
        self._filters = Filters(settings, manager.namespace, manager.now)

    async def evict(self, writer: StatusWriter, admission: JobAdmission, pod: Pod, strategy: ModeStrategy) -> Result:
        """Evict the pod. Returns None once that is accepted or the pod is gone."""
        job, settings = writer.job, self._settings
        if cause := protections.awaits_hand_over(pod, admission.mode):
            raise EvictLater(cause)
        budget_watched = self._budgets.watch(job.key, pod)
        # A dry run keeps a lasting refusal from flapping the status and spending other jobs' tokens.
        if job.condition(JobConditionType.EVICTION).reason == JobReason.FAILED_EVICT:
            dry_run = policies.dry_run(settings, job, pod)
            outcome = dry_run and await self._manager.dispatcher.submit(dry_run)
            if outcome and outcome.error and not outcome.gone:
                return await _refused(writer, outcome.error, budget_watched)
        workload = await self._owners.find(pod, self._permits.evicted)
        if not self._take_permit(writer, admission, pod, workload):
            return await writer.park()
        try:
            pod = await self._still_movable(job, admission, workload)
            stale = _newly_needed(pod, admission) or await strategy.confirm(job) or await self._record(writer, pod)
        except Exception:
            self._permits.give_back(job, admission)
            raise
        if stale:
            self._permits.give_back(job, admission)
            return stale
        if refusal := await self._send(writer.job, admission, pod, strategy):
            self._permits.give_back(job, admission)
            return await _refused(writer, refusal, budget_watched)
        return None

    def _take_permit(self, writer: StatusWriter, admission: JobAdmission, pod: Pod, workload: Workload | None) -> bool:
        """Whether the job got its permit. It does not await, or two jobs could take the same last token or replica."""
        if obstacle := self._permits.obstacle(writer.job, admission, pod, workload):
            writer.set(JobConditionType.EVICTION, False, obstacle.reason, obstacle.message)
        return not obstacle and self._permits.take(writer.job, admission)

    async def _still_movable(self, job: Job, admission: JobAdmission, workload: Workload | None) -> Pod:
        """The pod, read afresh. Raises `CannotEvict` if it is gone or refused by now."""
        pod = await read_pod(self._manager.api, admission.pod, admission.uid)
        if pod is None or pod.terminating:
            raise CannotEvict(POD_LEFT)
        terms = admission.mode, job.intent, job.policy
        # A Job's count of failures must be current, as one too many ends it.
        doubtful = protections.batch_job(pod, workload) or self._filters.refusal(pod, workload, *terms)
        if doubtful and (refusal := self._filters.refusal(pod, await self._owners.read(pod), *terms)):
            raise CannotEvict(ReasonMessage(JobReason.FORBIDDEN, refusal))
        return pod

    async def _record(self, writer: StatusWriter, pod: Pod) -> Result:
        policy = policies.choose(self._settings, writer.job.policy, pod, writer.job.intent)
        writer.set(
            JobConditionType.EVICTION, False, JobReason.EVICTING, f"pod {pod.key} is asked to leave, by policy {policy}"
        )
        return await writer.store_or_confirm()

    async def _send(self, job: Job, admission: JobAdmission, pod: Pod, strategy: ModeStrategy) -> ApiError | None:
        """Send the eviction, and return the API's refusal if any. Raises if no answer tells whether it happened."""
        policy = policies.choose(self._settings, job.policy, pod, job.intent)
        outcome = await self._remove(job, pod, strategy)
        # A 500 is mostly a refusal, but is also the answer when etcd is slow to confirm a write that it makes.
        unsure = outcome.error is not None and outcome.error.status == 500
        if outcome.error is None or outcome.gone or (unsure and await self._recovery.pod_is_leaving(job, admission)):
            self._recovery.accepted(job)
            EVICTIONS.labels(policy, "gone" if outcome.gone else "accepted").inc()
            self._manager.events.normal(PODS, pod, "Migrating", f"PodMigrationJob {job.key} moves the pod")
            return None
        if outcome.error.status in _UNANSWERED:
            EVICTIONS.labels(policy, "unanswered").inc()
            raise outcome.error
        EVICTIONS.labels(policy, "refused").inc()
        return outcome.error

    async def _remove(self, job: Job, pod: Pod, strategy: ModeStrategy) -> WriteOutcome:
        """Ask the pod to leave. If its controller is to remove it, a dry run asks budgets and webhooks first."""
        submit, dry_run = self._manager.dispatcher.submit, policies.dry_run(self._settings, job, pod)
        # A controller's deletion takes no options, such as a grace period.
        if dry_run and not policies.has_options(self._settings, job) and strategy.controller_can_remove(job, pod):
            if (outcome := await submit(dry_run)).error:
                return outcome
            try:
                await strategy.have_controller_remove(job, pod)
            except ApiError as error:
                return WriteOutcome(WriteResult.FAILED, error)
            return outcome
        return await submit(policies.removal(self._settings, job, pod))


async def _refused(writer: StatusWriter, error: ApiError, budget_watched: bool) -> Unschedulable:
    """Show the refusal on the job. Park it if a budget's change will wake it; else retry after a back-off."""
    causes = [each for each in error.details.get("causes") or () if each.get("reason") == "DisruptionBudget"]
    message = " ".join([error.message, *(each.get("message", "") for each in causes)])
    writer.set(JobConditionType.EVICTION, False, JobReason.FAILED_EVICT, message)
    await writer.store()
    if causes and budget_watched:
        return Unschedulable()
    raise error


def _newly_needed(pod: Pod, admission: JobAdmission) -> Result:
    """Arbitration goes by the caches, and would admit the job again at once."""
    cause = protections.awaits_hand_over(pod, admission.mode)
    return Requeue(f"the caches do not yet show that {cause.message}") if cause else None

"""Decides when an admitted job may evict: the rate limits allow it, and its workload can spare the replica."""

from collections.abc import Callable, Iterable

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.jobs import Job, JobAdmission, ReasonMessage
from berth_core.apis.podmigrationjob.names import Mode
from berth_core.objects.pods import Pod
from berth_core.objects.workloads import Workload
from berth_core.runtime.store import Store
from berth_core.runtime.workqueue import WorkQueue
from berth_operator.framework.waits import Waits
from berth_operator.moves import limits
from berth_operator.moves.limiters import EvictionLimiters, EvictionRateQueue, Rate


class EvictionPermits:
    """Hands out permits to evict. A permit takes a token from each bucket, and counts its pod as unavailable.

    Nothing here awaits, so two jobs cannot take the same last token or replica.
    """

    def __init__(
        self,
        settings: MigrationSettings,
        pods: Store[Pod],
        queue: WorkQueue,
        waits: Waits,
        *,
        now: Callable[[], float],
        on_returned: Callable[[str], None],
    ) -> None:
        """`on_returned` is given the UID of a workload that keeps its replica after all."""
        self._settings, self._pods, self._queue, self._waits = settings, pods, queue, waits
        self._now, self._on_returned = now, on_returned
        self._paces_drains = bool(settings.drain_obeys.evict_qps)
        self.limiters = EvictionLimiters(settings)
        self.rate_queue = EvictionRateQueue(Rate(1 / settings.evict_qps, settings.evict_burst), self._requeue)
        self.evicted: dict[str, str] = {}
        """The UID of the job that has each pod's permit, by the pod's UID, until the cache drops the pod."""
        pods.subscribe(self._pod_changed)

    def replay(self, jobs: Iterable[Job]) -> None:
        """Count the permits that earlier leaders gave out."""
        for job, admission, at in self.limiters.replay(jobs, self._now()):
            if self._rate_limited(job):
                self.rate_queue.spend(at)
            if (pod := self._pods.get(admission.pod)) is not None and pod.uid == admission.uid:
                self.evicted[admission.uid] = job.uid

    def obstacle(self, job: Job, admission: JobAdmission, pod: Pod, workload: Workload | None) -> ReasonMessage | None:
        """Why the job must wait, apart from `evictQPS`. The job is woken when that may have changed."""
        if (cause := self.pacing(job, admission, workload)) or workload is None or admission.mode is Mode.SURGE_FIRST:
            return cause
        if cause := limits.degraded(self._settings, pod, workload, job.intent):
            self._waits.add(job.key, admission.workload)
        return cause

    def pacing(self, job: Job, admission: JobAdmission, workload: Workload | None) -> ReasonMessage | None:
        """The object limiter for which the job must wait, if any. The job is woken when that limiter has a token."""
        delay = self.limiters.delay(admission, workload, self._now(), job.intent)
        if delay is None or names.says_yes(job.annotations, names.FORCE):
            return None
        self._waits.add(job.key, admission.workload)
        self._waits.add(job.key, _refunds(admission))
        self._queue.add_after(job.key, delay.seconds)
        return delay.cause

    def take(self, job: Job, admission: JobAdmission) -> bool:
        """Give a permit to a job that has no `obstacle`. False if the job must wait in the queue for `evictQPS`."""
        if self._rate_limited(job) and not self.rate_queue.take(job.key, self._now()):
            return False
        self.limiters.spend(job.uid, admission, self._now(), job.intent)
        self.evicted[admission.uid] = job.uid
        return True

    def has_permit(self, job: Job, admission: JobAdmission) -> bool:
        return self.evicted.get(admission.uid) == job.uid

    def give_back(self, job: Job, admission: JobAdmission) -> None:
        """Return the permit of a pod that was not evicted, so that other jobs may have its tokens and its replica."""
        self.limiters.refund(job.uid, admission)
        if self.has_permit(job, admission):
            del self.evicted[admission.uid]
        self._waits.wake(_refunds(admission), "token_refunded", but=job.key)
        self._waits.wake(admission.workload, "replica_available", but=job.key)
        self._on_returned(admission.workload)

    def _rate_limited(self, job: Job) -> bool:
        return not job.intent.drain or self._paces_drains

    def _requeue(self, key: str, delay: float) -> None:
        if delay:
            self._queue.add_after(key, delay)
        else:
            self._queue.add(key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and new is None:
            self.evicted.pop(old.uid, None)


def _refunds(admission: JobAdmission) -> str:
    """The subject that wakes waiting jobs when tokens are given back in this job's namespace."""
    return f"refund/{admission.namespace}"

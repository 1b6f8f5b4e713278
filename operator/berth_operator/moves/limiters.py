"""Token buckets that pace evictions. Each is kept as its recent spends, so it can be rebuilt from the jobs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.intent import BY_HAND, Intent
from berth_core.apis.podmigrationjob.jobs import Job, JobAdmission, ReasonMessage
from berth_core.apis.podmigrationjob.names import JobReason
from berth_core.objects import durations, workloads
from berth_core.objects.workloads import Workload

_REFUNDABLE = 64


@dataclass(frozen=True, slots=True)
class Rate:
    """How fast a bucket fills, and how many tokens it can have."""

    interval: float
    """Seconds per token."""
    burst: int


@dataclass(slots=True)
class Bucket:
    """A token bucket that remembers who spent its latest tokens, so that they can be given back."""

    _full_at: float = 0.0
    _spends: dict[str, float] = field(default_factory=dict)
    """When each recent job spent its token, oldest first. Earlier spends are folded into `_full_at`."""

    def spend(self, job: str, at: float) -> None:
        self._spends.pop(job, None)
        self._spends[job] = at

    def refund(self, job: str) -> None:
        self._spends.pop(job, None)

    def wait(self, rate: Rate, now: float) -> float:
        """Seconds until the bucket has a token."""
        while len(self._spends) > _REFUNDABLE:
            self._full_at = max(self._full_at, self._spends.pop(next(iter(self._spends)))) + rate.interval
        full_at = self._full_at
        for at in self._spends.values():
            full_at = max(full_at, at) + rate.interval
        return max(0.0, full_at - (rate.burst - 1) * rate.interval - now)

    def idle_since(self) -> float:
        return max([self._full_at, *self._spends.values()])


class LimiterDelay(NamedTuple):
    """How long an eviction must wait for a token, and for which limiter."""

    seconds: float
    cause: ReasonMessage
    limit: str
    """The limiter's rule in words, without the message's advice."""


class PastEviction(NamedTuple):
    """An eviction that a job has recorded."""

    job: Job
    admission: JobAdmission
    at: float


class EvictionLimiters:
    """The token buckets of the setting `objectLimiters`: one for each workload and each namespace."""

    def __init__(self, settings: MigrationSettings) -> None:
        self._settings = settings
        limiters = self._limiters = settings.object_limiters
        self._workload_period = durations.parse(limiters.workload.duration)
        self._paces_drains = settings.drain_obeys.workload_limiter
        namespace_period = durations.parse(limiters.namespace.duration)
        tokens = limiters.namespace.max_migrating or settings.max_migrating_per_namespace
        self._namespace_rate = (
            Rate(namespace_period / tokens, limiters.namespace.burst or 1) if namespace_period and tokens else None
        )
        self.memory = max(
            self._workload_period * (limiters.workload.burst or 1),
            self._namespace_rate.interval * self._namespace_rate.burst if self._namespace_rate else 0,
        )
        """How long the slowest bucket takes to fill, and so how long an eviction matters."""
        self._buckets: dict[tuple[JobReason, str], Bucket] = {}
        self._tidy_at = 1024

    def replay(self, jobs: Iterable[Job], now: float) -> list[PastEviction]:
        """Spend a token for each eviction that the jobs record. Returns those evictions, oldest first."""
        # Timestamps are rounded down, so the end of that second is the cautious reading.
        past = [
            PastEviction(job, job.admission, min(job.evicted_at + 1, now))
            for job in jobs
            if job.eviction_began and job.admission is not None
        ]
        past.sort(key=lambda each: each.at)
        for job, admission, at in past:
            self.spend(job.uid, admission, at, job.intent)
        return past

    def delay(
        self, admission: JobAdmission, workload: Workload | None, now: float, intent: Intent = BY_HAND
    ) -> LimiterDelay | None:
        """How long the eviction must wait for a token, and why; None if it need not wait."""
        rates = {JobReason.NAMESPACE_LIMITER: self._namespace_rate, JobReason.WORKLOAD_LIMITER: self._rate(workload)}
        for key in self._keys(admission, intent):
            rate, bucket = rates[key[0]], self._buckets.get(key)
            if rate and bucket and (wait := bucket.wait(rate, now)):
                of_workload = key[0] is JobReason.WORKLOAD_LIMITER and workload
                name, about = ("workload", of_workload.title) if of_workload else ("namespace", f"namespace {key[1]}")
                limit = f"migration.objectLimiters.{name} allows one eviction every {rate.interval:.4g}s for {about}"
                message = f"{limit}: wait, or annotate the job {names.FORCE}=true"
                return LimiterDelay(wait, ReasonMessage(key[0], message), limit)
        return None

    def spend(self, job: str, admission: JobAdmission, at: float, intent: Intent = BY_HAND) -> None:
        for key in self._keys(admission, intent):
            self._buckets.setdefault(key, Bucket()).spend(job, at)
        if len(self._buckets) > self._tidy_at:
            self._buckets = {key: each for key, each in self._buckets.items() if each.idle_since() + self.memory > at}
            self._tidy_at = 2 * len(self._buckets) + 1024

    def refund(self, job: str, admission: JobAdmission) -> None:
        for key in self._keys(admission, BY_HAND):
            if (bucket := self._buckets.get(key)) is not None:
                bucket.refund(job)

    def _keys(self, admission: JobAdmission, intent: Intent) -> list[tuple[JobReason, str]]:
        """The buckets that a job uses. A drain that does not wait for the workload's does not empty it either."""
        paced = self._workload_period and (not intent.drain or self._paces_drains)
        keys = [(JobReason.WORKLOAD_LIMITER, admission.workload)] if paced and admission.workload else []
        return [*keys, (JobReason.NAMESPACE_LIMITER, admission.namespace)] if self._namespace_rate else keys

    def _rate(self, workload: Workload | None) -> Rate | None:
        if workload is None:
            return None
        limiter = self._limiters.workload
        share = self._settings.max_migrating_per_workload if limiter.max_migrating is None else limiter.max_migrating
        return Rate(self._workload_period / workloads.limit(share, workload.replicas), limiter.burst or 1)


class EvictionRateQueue:
    """The token bucket of the setting `evictQPS`, which all jobs share. Tokens go out in order of arrival.

    Only the job at the head has a timer, so a long queue costs nothing while it waits.
    """

    def __init__(self, rate: Rate, requeue: Callable[[str, float], None]) -> None:
        self._rate, self._requeue = rate, requeue
        self._bucket = Bucket()
        self._waiting: dict[str, None] = {}
        self._asked: set[str] = set()
        self._tokens = 0

    def take(self, job: str, now: float) -> bool:
        """Spend a token, or join the queue. `requeue(job, delay)` then says when to ask again."""
        self._waiting.setdefault(job)
        if next(iter(self._waiting)) == job:
            if not (wait := self._bucket.wait(self._rate, now)):
                self.spend(now)
                self._leave(job)
                return True
            self._requeue(job, wait)
        self._asked.add(job)
        return False

    def spend(self, at: float) -> None:
        self._tokens += 1
        self._bucket.spend(str(self._tokens), at)

    def run_ended(self, job: str) -> None:
        """Drop the job from the queue unless it asked in this run, so that a paused or blocked job delays nobody."""
        if job in self._asked:
            self._asked.remove(job)
        elif job in self._waiting:
            self._leave(job)

    def _leave(self, job: str) -> None:
        led = next(iter(self._waiting)) == job
        del self._waiting[job]
        if led and self._waiting:
            self._requeue(next(iter(self._waiting)), 0)

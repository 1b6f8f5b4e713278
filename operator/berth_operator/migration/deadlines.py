"""When a job times out, and when it is cleaned up. Times are seconds since the epoch."""

from berth_core.apis.podmigrationjob.jobs import Job, ReasonMessage
from berth_core.apis.podmigrationjob.names import JobReason

_KEPT_AFTER_TTL = 300.0
_KEPT_WITHOUT_TTL = 1800.0


def expiry(job: Job) -> float:
    """When an unfinished job fails. A pause suspends the TTL, but not the clean-up."""
    return job.created + job.ttl if job.ttl and not job.paused else _old_at(job)


def removal(job: Job, limiter_memory: float) -> float:
    """When a finished job is deleted. It stays while a new leader would need it to rebuild an object limiter."""
    return max(_old_at(job), job.evicted_at + limiter_memory if job.eviction_began else 0)


def timeout(job: Job) -> ReasonMessage:
    if job.paused:
        cause = "the job was still paused when it was due for clean-up"
    else:
        cause = "the TTL ran out" if job.ttl else "the job has no TTL, and was due for clean-up after 30m"
    when = "after the eviction" if job.eviction_began else "before the eviction"
    # The newest condition may be one that came true, such as the old pod's end.
    unmet = [each for each in job.conditions if each.status == "False"]
    last = f" ({unmet[-1].reason}: {unmet[-1].message})" if unmet else ""
    return ReasonMessage(JobReason.TIMEOUT, f"{cause}, {when}{last}")


def _old_at(job: Job) -> float:
    return job.created + (job.ttl + _KEPT_AFTER_TTL if job.ttl else _KEPT_WITHOUT_TTL)

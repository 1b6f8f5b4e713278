"""Counts the jobs by phase, and the unfinished ones by what they wait for."""

from prometheus_client import Gauge

from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import EvictionCheck, JobReason, Phase

JOBS = Gauge("berth_migration_jobs", "PodMigrationJobs, by phase.", ["phase"])
BLOCKED = Gauge("berth_migration_jobs_blocked", "Unfinished PodMigrationJobs, by what they wait for.", ["reason"])

# Users can write any status, so the labels come from these lists.
_PHASES = frozenset(Phase)
_BLOCKERS = frozenset(
    {
        EvictionCheck.GLOBAL,
        EvictionCheck.PER_NODE,
        EvictionCheck.PER_NAMESPACE,
        EvictionCheck.PER_WORKLOAD,
        EvictionCheck.UNAVAILABLE,
        JobReason.PAUSED,
        JobReason.DRY_RUN,
        JobReason.ALREADY_MIGRATING,
        JobReason.GROUP_INCOMPLETE,
        JobReason.GATED,
        JobReason.UNKNOWN_REPLICAS,
        JobReason.WORKLOAD_LIMITER,
        JobReason.NAMESPACE_LIMITER,
        JobReason.FAILED_EVICT,
        JobReason.MAX_SURGE,
        JobReason.OTHER_MOVES,
        JobReason.BACKOFF_LIMIT,
        JobReason.WAIT_FOR_COMPLETION,
        JobReason.WAIT_FOR_REPLACEMENT,
        JobReason.UNSCHEDULABLE,
        JobReason.WAIT_FOR_SCHEDULER,
        JobReason.FAILED_CREATE_RESERVATION,
    }
)
for _phase in _PHASES:
    JOBS.labels(_phase)
for _reason in _BLOCKERS:
    BLOCKED.labels(_reason)


def count(old: Job | None, new: Job | None) -> None:
    for job, change in ((old, -1), (new, +1)):
        if job is not None:
            JOBS.labels(job.phase if job.phase in _PHASES else Phase.PENDING).inc(change)
            if job.live and job.reason in _BLOCKERS:
                BLOCKED.labels(job.reason).inc(change)

"""Creates and withdraws PodMigrationJobs."""

import secrets
from dataclasses import dataclass

from berth_core.apis.podmigrationjob import drains, jobs, names
from berth_core.apis.podmigrationjob.intent import BY_HAND, Intent
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import Mode
from berth_core.errors import BerthError
from berth_core.kube import writes
from berth_core.kube.client import Api, ApiError
from berth_core.kube.resources import MIGRATION_JOBS
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, from_document

_WITHDRAW_TRIES = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class MoveOptions:
    """How the user wants pods moved."""

    mode: Mode | None
    ttl: str
    intent: Intent = BY_HAND
    grace_period: int | None = None
    ignore_rate_limits: bool = False

    def document(self, pod: Pod) -> Document:
        annotations = {names.EVICT_TRIGGER: "berth drain" if self.intent.drain else "berth migrate"}
        if self.intent.drain:
            annotations[drains.DRAINED_NODE] = pod.node_name
        if self.ignore_rate_limits:
            annotations[names.FORCE] = "true"
        name = f"{pod.name[:54].rstrip('.-')}-{secrets.token_hex(4)}"
        return jobs.document(
            name,
            pod.key,
            pod.uid,
            ttl=self.ttl,
            mode=self.mode,
            intent=self.intent,
            grace_period=self.grace_period,
            annotations=annotations,
        )

    def met_by(self, job: Job) -> bool:
        """Whether an existing job moves its pod the way that these options ask."""
        grace = (job.delete_options or {}).get("gracePeriodSeconds")
        return (
            self.mode in (None, job.mode)
            and self.grace_period in (None, grace)
            and self.ignore_rate_limits <= names.says_yes(job.annotations, names.FORCE)
            and self.intent.empty_dir <= job.intent.empty_dir
            and self.intent.force <= job.intent.force
        )


def moves(job: Job, pod: Pod) -> bool:
    """Whether the job already moves the pod, so that a new job would only wait behind it."""
    gives_way = drains.MARKED_NODE in job.annotations and not job.eviction_began
    return job.live and not gives_way and job.targets(pod)


async def create(api: Api, options: MoveOptions, pod: Pod) -> bytes:
    try:
        return await api.request(*writes.create(MIGRATION_JOBS, options.document(pod)).request())
    except ApiError as error:
        raise BerthError(f"cannot create a job for pod {pod.key!r} ({error}): check this user's RBAC") from error


async def withdraw(api: Api, job: Job) -> bool:
    """Delete the job unless it has begun to evict, which the precondition makes certain. True if it is gone."""
    for _ in range(_WITHDRAW_TRIES):
        if job.eviction_began or job.final:
            return False
        try:
            await api.request(*writes.delete(MIGRATION_JOBS, job, if_unchanged=True).request())
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            live = await api.get(MIGRATION_JOBS, job.key)
            if live is not None and live["metadata"]["uid"] == job.uid:
                job = from_document(jobs.decode, live)
                continue
        return True
    return False

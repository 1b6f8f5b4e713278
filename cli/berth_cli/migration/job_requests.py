"""Creates, annotates and withdraws PodMigrationJobs."""

import asyncio
import contextlib
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from berth_cli.following import following
from berth_cli.migration import messages
from berth_core.apis.podmigrationjob import drains, jobs, names
from berth_core.apis.podmigrationjob.intent import BY_HAND, Intent
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import Mode
from berth_core.errors import BerthError
from berth_core.kube import writes
from berth_core.kube.client import MERGE_PATCH, Api, ApiError
from berth_core.kube.resources import MIGRATION_JOBS
from berth_core.kube.writes import Verb, Write
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, from_document
from berth_core.runtime.informer import Informer

_WRITE_TRIES = 10
_ANSWER_IS_LATE = 3.0
_STANDBY_LEADS_WITHIN = 20.0


@dataclass(frozen=True, slots=True, kw_only=True)
class MoveOptions:
    """How the user wants pods moved."""

    mode: Mode | None
    ttl: str
    intent: Intent = BY_HAND
    grace_period: int | None = None
    ignore_rate_limits: bool = False
    drain_id: str = ""

    def document(self, pod: Pod) -> Document:
        annotations = {names.EVICT_TRIGGER: "berth drain" if self.intent.drain else "berth migrate"}
        if self.intent.drain:
            annotations[drains.DRAINED_NODE] = pod.node_name
        if self.drain_id:
            annotations[drains.DRAIN_ID] = self.drain_id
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
            # A drain does nothing that its own flags do not allow.
            and (not self.intent.drain or _permissions(self.intent) == _permissions(job.intent))
        )


def _permissions(intent: Intent) -> Intent:
    return replace(intent, out_of_patience=False, later_nodes=())


def moves(job: Job, pod: Pod) -> bool:
    """Whether the job already moves the pod, so that a new job would only wait behind it."""
    gives_way = (drains.MARKED_NODE in job.annotations or names.ABORT in job.annotations) and not job.eviction_began
    return job.live and not gives_way and job.targets(pod)


async def create(api: Api, options: MoveOptions, pod: Pod, *, dry_run: bool = False) -> bytes:
    params = {"dryRun": "All"} if dry_run else None
    try:
        return await api.request(*writes.create(MIGRATION_JOBS, options.document(pod)).request(), params=params)
    except ApiError as error:
        raise BerthError(f"cannot create a job for pod {pod.key!r} {messages.refusal(error)}") from error


async def require_operator(api: Api, namespace: str, say: Callable[[str], None], instead: str = "") -> None:
    """Raise `BerthError` unless an operator answers a paused job, which names no real pod and is deleted again.

    A Lease would not tell: an operator may run without one or with migration switched off, and few users may read it.
    `namespace` is one in which the user may evict, as the chart asks that of a job's author.
    `instead` is a command that would do without an operator.
    """
    name = f"berth-drain-probe-{secrets.token_hex(4)}"
    probe = jobs.document(name, f"{namespace}/{name}", "", ttl="1m")
    probe["spec"]["paused"] = True
    cache = Informer(api, MIGRATION_JOBS, jobs.decode, fields=f"metadata.name={name}")
    async with following(cache) as changes:
        late = asyncio.get_running_loop().call_later(_ANSWER_IS_LATE, say, "waiting for an operator to answer")
        try:
            await api.request(*writes.create(MIGRATION_JOBS, probe).request())
            async with asyncio.timeout(_STANDBY_LEADS_WITHIN):
                while not ((job := cache.get(name)) and job.status):
                    await changes.wait(None)
        except ApiError as error:
            raise BerthError(f"cannot create a job {messages.refusal(error)}") from error
        except TimeoutError:
            fix = "run `berth doctor`, and check migration.enabled" + (instead and f", or use `{instead}`")
            raise BerthError(f"no operator leads, so nothing was cordoned or moved: {fix}") from None
        finally:
            late.cancel()
            with contextlib.suppress(ApiError):
                await api.request("DELETE", MIGRATION_JOBS.path(name))


async def withdraw(api: Api, job: Job) -> bool:
    """Delete the job unless it has begun to evict. True if it is gone."""
    return await _before_eviction(api, job, lambda each: writes.delete(MIGRATION_JOBS, each, if_unchanged=True))


async def give_up(api: Api, job: Job, why: str) -> bool:
    """Have the operator fail the job, unless it has begun to evict. True if it will evict nothing."""
    body = {"metadata": {"annotations": {names.ABORT: f"the drain gave up: {why}", names.GIVEN_UP: "true"}}}
    try:
        return await _before_eviction(
            api, job, lambda each: writes.patch(MIGRATION_JOBS, each, body, if_unchanged=True)
        )
    except ApiError as error:
        if error.status != 403:
            raise
        return await withdraw(api, job)


async def annotate(api: Api, job: Job, annotations: Mapping[str, str]) -> bool:
    """Annotate the job. False if the user may not patch jobs, or the job is gone."""
    try:
        await _send(api, writes.patch(MIGRATION_JOBS, job, {"metadata": {"annotations": dict(annotations)}}))
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return False
    return True


async def _send(api: Api, write: Write) -> None:
    await api.request(*write.request(), content_type=MERGE_PATCH if write.verb is Verb.PATCH else "application/json")


async def _before_eviction(api: Api, job: Job, write: Callable[[Job], Write]) -> bool:
    """Whether the write came before the job's eviction, which its precondition makes certain, or the job is gone."""
    for _ in range(_WRITE_TRIES):
        if job.eviction_began or job.final:
            return False
        try:
            await _send(api, write(job))
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            live = await api.get(MIGRATION_JOBS, job.key)
            if live is not None and live["metadata"]["uid"] == job.uid:
                job = from_document(jobs.decode, live)
                continue
        return True
    return False

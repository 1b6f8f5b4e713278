"""The jobs of one drain. Each job belongs to one drain at a time, and only that drain ends it."""

import asyncio
import dataclasses
import math
import secrets
import time
from collections.abc import Sequence

from msgspec.structs import replace

from berth_cli.migration import job_requests, messages
from berth_cli.migration.job_requests import MoveOptions
from berth_cli.migration.scope import DrainScope
from berth_core.apis.podmigrationjob import drains, jobs, names
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import JobReason, Mode
from berth_core.kube.client import Api, ApiError
from berth_core.kube.reading import listed
from berth_core.kube.resources import MIGRATION_JOBS
from berth_core.objects.pods import Pod
from berth_core.runtime.store import Store
from berth_operator.offline import expected_pods

_REQUESTS_AT_ONCE = 16
_ASK_AUTOSCALER_EVERY = 2.0


class DrainJobs:
    """Creates, takes over and ends a drain's jobs. A user who may not patch jobs replaces or deletes them instead."""

    def __init__(self, api: Api, options: MoveOptions, all_jobs: Store[Job], own_namespace: str) -> None:
        self._api, self._store, self.own_namespace = api, all_jobs, own_namespace
        self.options = dataclasses.replace(options, drain_id=secrets.token_hex(8))
        self._of_pod = all_jobs.index(lambda job: (job.pod_key,))
        self._running = all_jobs.index(lambda job: (True,) if job.running else ())
        self._unmarked: set[str] = set()
        """The UIDs of the jobs that were taken over with no right to say so on them."""
        self._slots = asyncio.Semaphore(_REQUESTS_AT_ONCE)
        self._node_coming, self._asked_at = False, -math.inf

    def current(self, job: Job) -> Job | None:
        """The job as it is now; None if it was deleted."""
        found = self._store.get(job.key)
        return found if found is not None and found.uid == job.uid and not found.terminating else None

    def moving(self, pod: Pod) -> Job | None:
        return next((each for each in self._of_pod[pod.key] if job_requests.moves(each, pod)), None)

    def evicting(self, covered: DrainScope) -> list[Job]:
        """The jobs of earlier drains of these nodes that have begun to evict. A pod selector cannot tell its own."""
        nodes = () if covered.pod_selector else covered.nodes
        drained = (job for job in self._running[True] if job.annotations.get(drains.DRAINED_NODE) in nodes)
        return [job for job in drained if job.eviction_began]

    def others_advance(self) -> bool:
        """Whether any job in the cluster is running and not stuck, so that a limit will have a place again."""
        stuck = (JobReason.FAILED_EVICT, JobReason.GATED, JobReason.DRY_RUN)
        return any(not (job.paused or job.reason in stuck or messages.awaits_node(job)) for job in self._running[True])

    async def node_is_coming(self, lacking_room: Sequence[Job]) -> bool:
        """Whether an autoscaler is bringing a node for the replacement or the placeholder of one of these jobs."""
        if lacking_room and time.monotonic() >= self._asked_at + _ASK_AUTOSCALER_EVERY:
            pending: dict[str, set[str]] = {}
            for job in lacking_room:
                if replacement := job.status.get("podRef"):
                    pending.setdefault(replacement["namespace"], set()).add(replacement["uid"])
                elif job.reservation_uid:
                    pending.setdefault(self.own_namespace, set()).add(job.reservation_uid)
            try:
                self._node_coming = any([uids & await expected_pods(self._api, each) for each, uids in pending.items()])
            except ApiError:  # such as no right to list Events
                self._node_coming = False
            self._asked_at = time.monotonic()
        return bool(lacking_room) and self._node_coming

    async def create(self, pod: Pod, options: MoveOptions | None = None) -> Job:
        async with self._slots:
            created = await job_requests.create(self._api, options or self.options, pod)
        self._store.put(created)
        return jobs.decode(created)

    async def take_over(self, pod: Pod) -> Job | None:
        """The job that moves the pod already. Another drain's is claimed, or with other options withdrawn."""
        job = self.moving(pod)
        if job is None or drains.DRAINED_NODE not in job.annotations:
            return job
        async with self._slots:
            if not self.options.met_by(job) and await job_requests.withdraw(self._api, job):
                return None
            if not await job_requests.annotate(self._api, job, {drains.DRAIN_ID: self.options.drain_id}):
                self._unmarked.add(job.uid)
        return job

    async def lose_patience(self, job: Job, pod: Pod) -> Job:
        """Tell the operator that the drain waits no longer. Returns the job that moves the pod from now on."""
        intent = replace(job.intent, out_of_patience=True)
        if await job_requests.annotate(self._api, job, intent.annotations()):
            return replace(job, intent=intent)
        return await self._replace(job, pod, dataclasses.replace(self.options, intent=intent))

    async def evict_directly(self, job: Job, pod: Pod) -> Job:
        return await self._replace(job, pod, dataclasses.replace(self.options, mode=Mode.EVICT_DIRECTLY))

    async def displace(self, job: Job, pod: Pod) -> Job:
        """Fail someone else's job, unless it has begun to evict. Returns the job that moves the pod from now on."""
        ended = await job_requests.give_up(self._api, job, f"the job kept its pod on {pod.node_name} for too long")
        return await self.create(pod) if ended else job

    async def withdraw(self, job: Job) -> bool:
        """Delete the job if it is this drain's. False if it is, and has begun to evict."""
        return not self._owns(job) or await job_requests.withdraw(self._api, job)

    async def give_up(self, job: Job, why: str) -> bool:
        """The same as `withdraw`, but the job stays as a failure, which the operator's metrics count."""
        return not self._owns(job) or await job_requests.give_up(self._api, job, why)

    async def end_all(self, *, failed: bool) -> tuple[int, int]:
        """Withdraw or give up the jobs that have evicted nothing. Returns how many ended, and how many go on."""

        async def end(job: Job) -> bool:
            async with self._slots:
                return await (self.give_up(job, messages.explanation(job)) if failed else self.withdraw(job))

        # Listed afresh, since an interrupted request may have created a job that was never seen.
        found = (await listed(self._api, MIGRATION_JOBS, jobs.decode)).values()
        ours = [job for job in found if self._owns(job) and names.ABORT not in job.annotations]
        ended: list[bool] = []
        for running in (False, True):  # waiting jobs first, or each withdrawal would let the next one start
            ended += await asyncio.gather(*(end(job) for job in ours if job.running is running))
        return sum(ended), len(ended) - sum(ended)

    async def _replace(self, job: Job, pod: Pod, options: MoveOptions) -> Job:
        return await self.create(pod, options) if await job_requests.withdraw(self._api, job) else job

    def _owns(self, job: Job) -> bool:
        return job.live and (job.annotations.get(drains.DRAIN_ID) == self.options.drain_id or job.uid in self._unmarked)

"""Empties cordoned nodes: one job for each pod, until every pod has moved or is known not to."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from berth_cli.following import Changes
from berth_cli.migration import job_requests, messages, scope
from berth_cli.migration.job_requests import MoveOptions
from berth_cli.migration.progress import DrainProgress, PodProgress, Row
from berth_cli.migration.scope import DrainScope
from berth_core.apis.podmigrationjob import drains, jobs
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import EvictionCheck, JobReason, Mode, Phase
from berth_core.kube.client import Api
from berth_core.kube.reading import listed
from berth_core.kube.resources import MIGRATION_JOBS
from berth_core.objects.pods import Pod
from berth_core.runtime.store import Store

_NO_RESERVATION = (JobReason.UNSCHEDULABLE, JobReason.WAIT_FOR_SCHEDULER, JobReason.FAILED_CREATE_RESERVATION)
_NO_BUDGET = (JobReason.FAILED_EVICT, EvictionCheck.UNAVAILABLE)
_PACED = (JobReason.WORKLOAD_LIMITER, JobReason.NAMESPACE_LIMITER)
_IN_PASSING = ("", JobReason.REPLACEMENT_READY, JobReason.EVICT_COMPLETE)
_MOST_JOBS_A_POD = 3


@dataclass(slots=True)
class _Move:
    """The job that now moves the pod with this UID off this node."""

    uid: str
    node: str
    job: Job
    attempt: int = 1
    refused_since: float = math.inf
    ended: bool = False


class Drain:
    """One run of `berth drain`: creates the jobs, follows them, and gives up on those that cannot go on."""

    def __init__(
        self,
        api: Api,
        covered: DrainScope,
        options: MoveOptions,
        progress: DrainProgress,
        *,
        on_the_nodes: Sequence[Store[Pod]],
        all_jobs: Store[Job],
        patience: float,
        own_namespace: str,
    ) -> None:
        self._api, self._scope, self._options, self._progress = api, covered, options, progress
        self._stores, self._jobs, self._own_namespace = on_the_nodes, all_jobs, own_namespace
        self._patience = patience or math.inf
        self._jobs_of = all_jobs.index(lambda job: (job.pod_key,))
        self._moves: dict[str, _Move] = {}
        self._original = {pod.uid for pod in self._pods()}
        self._seen: set[str] = set()
        self._leaving: dict[str, Pod] = {}
        """The pods that go by themselves and need no job, by UID."""
        self._pacing_explained = False
        self._returned_once: set[tuple[str, str]] = set()

    async def run(self, changes: Changes, timeout: float) -> None:
        """Move the pods until none is left to move, or the timeout. Always call `withdraw` and `conclude` next."""
        began = time.monotonic()
        deadline, silence_ends = began + (timeout or math.inf), began + messages.SILENCE
        for job in filter(self._is_ours, self._jobs.values()):
            if job.eviction_began:  # its pod may be gone, but an earlier drain has not seen it replaced
                self._moves[job.pod_uid] = _Move(job.pod_uid, job.annotations[drains.DRAINED_NODE], job)
        while time.monotonic() < deadline:
            for pod in sorted((each for each in self._pods() if each.uid not in self._seen), key=lambda p: p.key):
                await self._handle_new_pod(pod)
            for move in self._under_way():
                await self._follow(move)
            self._note_departures()
            under_way = self._under_way()
            if any(move.job.reason == JobReason.DRY_RUN for move in under_way):
                break
            if not (under_way or self._awaits_pods() or await self._watch_lags()):
                break
            if time.monotonic() >= silence_ends:
                silence_ends = math.inf
                if under_way and not any(move.job.status for move in self._moves.values()):
                    self._progress.say(messages.NO_OPERATOR)
            due = min(deadline, silence_ends, *(move.refused_since + self._patience for move in under_way))
            await changes.wait(None if due == math.inf else due - time.monotonic())

    async def withdraw(self) -> tuple[int, int]:
        """Take back the drain's jobs that have evicted nothing. Returns how many went, and how many go on."""
        # Listed afresh, since an interrupted request may have created a job that was never seen.
        ours = [job for job in (await listed(self._api, MIGRATION_JOBS, jobs.decode)).values() if self._is_ours(job)]
        # Waiting jobs first, or each withdrawal would let the next one start.
        gone = [await job_requests.withdraw(self._api, job) for job in sorted(ours, key=lambda job: job.running)]
        return sum(gone), len(gone) - sum(gone)

    def conclude(self) -> None:
        """Give every pod its last row: whatever is not done by now has failed."""
        remaining = {pod.uid: pod for pod in self._remaining()}
        for move in self._under_way():
            self._end(move, _failed(move, "the drain ended first, at "))
        for uid, move in self._moves.items():
            # A pod that went by itself is no failure, but one evicted with no replacement to show for it is.
            if uid not in remaining and move.job.phase != Phase.SUCCEEDED and not move.job.eviction_began:
                self._progress.show(uid, _row(move, PodProgress.GONE, "it left without its job"))
        for uid, pod in remaining.items():
            if not self._progress.has_failed(uid):
                self._show(
                    pod, PodProgress.FAILED, f"it is still {'terminating' if pod.terminating else 'on the node'}"
                )

    def _is_ours(self, job: Job) -> bool:
        """Whether the job is this drain's. Another drain of the same node may have selected other pods."""
        selected = not self._scope.pod_selector or job.pod_uid in self._seen
        return job.live and selected and job.annotations.get(drains.DRAINED_NODE) in self._scope.nodes

    async def _handle_new_pod(self, pod: Pod) -> None:
        self._seen.add(pod.uid)
        if job := await self._existing_job(pod):
            self._moves[pod.uid] = _Move(pod.uid, pod.node_name, job)
        elif reason := scope.passed_over(pod):
            self._show(pod, PodProgress.SKIPPED, reason)
        elif scope.leaves_by_itself(pod, self._own_namespace):
            self._leaving[pod.uid] = pod
            self._show(pod, PodProgress.WAITING, "it will go by itself")
        elif pod.controller is not None and self._keeps_returning(pod, pod.controller.uid):
            reason = f"its {pod.controller.kind} keeps putting pods on the cordoned node"
            self._show(pod, PodProgress.FAILED, reason, "remove its nodeName, or its toleration of the cordon")
        else:
            self._moves[pod.uid] = _Move(pod.uid, pod.node_name, await self._create(pod))

    async def _existing_job(self, pod: Pod) -> Job | None:
        """The job that already moves the pod. An earlier drain's job with other options is withdrawn instead."""
        job = next((each for each in self._jobs_of[pod.key] if job_requests.moves(each, pod)), None)
        if job is None or not self._is_ours(job) or (self._options.met_by(job) and job.intent == self._options.intent):
            return job
        return None if await job_requests.withdraw(self._api, job) else job

    async def _create(self, pod: Pod) -> Job:
        created = await job_requests.create(self._api, self._options, pod)
        self._jobs.put(created)
        return jobs.decode(created)

    def _keeps_returning(self, pod: Pod, controller_uid: str) -> bool:
        """Whether the pod is its controller's second to arrive since the cordon. The first may have raced it."""
        if pod.uid in self._original:
            return False
        again = (controller_uid, pod.node_name) in self._returned_once
        self._returned_once.add((controller_uid, pod.node_name))
        return again

    async def _follow(self, move: _Move) -> None:
        job = self._jobs.get(move.job.key)
        if job is None or job.uid != move.job.uid or job.terminating:
            self._end(move, replace(_failed(move), message=f"job {move.job.key} was deleted", hint=""))
            return
        move.job, now = job, time.monotonic()
        move.refused_since = min(move.refused_since, now) if self._refused(job) else math.inf
        if job.phase == Phase.SUCCEEDED:
            self._end(move, _row(move, PodProgress.MOVED, messages.outcome(job)))
        elif job.final and _worth_another_job(move) and (pod := self._staying(move.uid)):
            move.job, move.attempt = await self._create(pod), move.attempt + 1
        elif job.final:
            self._end(move, _failed(move))
        elif now >= move.refused_since + self._patience:
            # Its job counts against the limits, for which a pod that can move may be waiting.
            if not self._is_ours(job) or await job_requests.withdraw(self._api, job):
                self._end(move, _failed(move))
            move.refused_since = math.inf
        elif not (job.running and job.reason in _IN_PASSING):
            state = PodProgress.MOVING if job.running else PodProgress.WAITING
            self._progress.show(move.uid, _row(move, state, messages.step(job)))
            if job.reason in _PACED and not self._pacing_explained:
                self._pacing_explained = True
                self._progress.say("  to move pods without such waits, run again with --ignore-rate-limits")

    def _staying(self, uid: str) -> Pod | None:
        return next((pod for pod in self._remaining() if pod.uid == uid and not pod.terminating), None)

    def _refused(self, job: Job) -> bool:
        """Whether the job waits for something that the drain's own progress will not lift."""
        if job.reason in _NO_BUDGET:
            others = (self._jobs.get(each.job.key) for each in self._moves.values() if not each.ended)
            # A job that waits for a token counts as unavailable, but takes nothing of a disruption budget.
            paced = _PACED if job.reason == EvictionCheck.UNAVAILABLE else ()
            return not any(each and each.running and (each.eviction_began or each.reason in paced) for each in others)
        return messages.lacks_room(job) or (job.reason in _NO_RESERVATION and not job.eviction_began)

    def _note_departures(self) -> None:
        for uid in self._leaving.keys() - {pod.uid for pod in self._remaining()}:
            self._show(self._leaving.pop(uid), PodProgress.GONE, "it left by itself")

    def _end(self, move: _Move, row: Row) -> None:
        move.ended = True
        self._progress.show(move.uid, row)

    def _show(self, pod: Pod, state: PodProgress, message: str, hint: str = "") -> None:
        self._progress.show(pod.uid, Row(pod=pod.key, node=pod.node_name, state=state, message=message, hint=hint))

    def _under_way(self) -> list[_Move]:
        return [move for move in self._moves.values() if not move.ended]

    def _pods(self) -> list[Pod]:
        return [pod for store in self._stores for pod in store.values()]

    def _remaining(self) -> list[Pod]:
        return [pod for pod in self._pods() if not scope.passed_over(pod)]

    def _awaits_pods(self) -> bool:
        return any(
            pod.uid not in self._seen or scope.leaves_by_itself(pod, self._own_namespace) for pod in self._remaining()
        )

    async def _watch_lags(self) -> bool:
        """Whether the API shows other pods than the watch does, so that the drain must not end yet."""
        there = {pod.uid for pod in await self._scope.read_pods(self._api) if not scope.passed_over(pod)}
        return there != {pod.uid for pod in self._remaining()} or not there <= self._seen


def _row(move: _Move, state: PodProgress, message: str) -> Row:
    job, replacement = move.job, move.job.status.get("podRef") or {}
    return Row(
        pod=job.pod_key,
        node=move.node,
        state=state,
        mode="" if job.actual_mode in (None, Mode.AUTO) else str(job.actual_mode),
        mode_reason=messages.mode_reason(job),
        message=message,
        job=job.key,
        replacement=replacement.get("name", ""),
        target_node=job.status.get("nodeName", ""),
    )


def _failed(move: _Move, lead: str = "") -> Row:
    lead = "its eviction began, but " + lead if move.job.eviction_began else lead
    return replace(_row(move, PodProgress.FAILED, lead + messages.explanation(move.job)), hint=messages.hint(move.job))


def _worth_another_job(move: _Move) -> bool:
    """Whether to try again with a new job: a rollout overtook the last one, or it was someone else's and failed."""
    foreign = drains.DRAINED_NODE not in move.job.annotations and move.job.phase == Phase.FAILED
    return move.attempt < _MOST_JOBS_A_POD and (foreign or move.job.reason == JobReason.OVERTAKEN)

"""Empties cordoned nodes: one job for each pod, until every pod has moved or is known not to."""

import asyncio
import math
import time
from collections.abc import Sequence

from msgspec.structs import replace

from berth_cli.following import Changes
from berth_cli.migration import messages, patience, progress, scope
from berth_cli.migration.drain_jobs import DrainJobs
from berth_cli.migration.patience import Delay, PatienceClock, Surroundings
from berth_cli.migration.pod_move import PodMove
from berth_cli.migration.progress import DrainProgress, PodProgress, Row
from berth_cli.migration.scope import DrainedPod, DrainScope
from berth_cli.migration.shortages import WorkloadWatch
from berth_core import owners
from berth_core.apis.podmigrationjob import drains
from berth_core.apis.podmigrationjob.intent import Intent
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import TARGET_NODE, JobReason, Mode, Phase
from berth_core.kube.client import Api
from berth_core.runtime.store import Store

_TICK = 0.5
_RIVAL_ACTS_WITHIN = 1.0  # another drain that withdraws a job creates its own at once
_ARBITRATED_WITHIN = 15.0
_REST = 9  # the pause between passes, as a multiple of the last one's CPU time


class Drain:
    """One drain of some nodes: creates the jobs, follows them, and gives up on those that cannot go on."""

    def __init__(
        self,
        api: Api,
        covered: DrainScope,
        jobs: DrainJobs,
        shown: DrainProgress,
        *,
        on_the_nodes: Sequence[Store[DrainedPod]],
        workloads: WorkloadWatch,
        clock: PatienceClock,
    ) -> None:
        self._api, self._scope, self._jobs, self._progress = api, covered, jobs, shown
        self._stores, self._workloads, self._clock = on_the_nodes, workloads, clock
        self._moves: dict[str, PodMove] = {}
        self._original = {pod.uid for pod in self._pods()}
        self._seen: set[str] = set()
        self._leaving: dict[str, DrainedPod] = {}
        """The pods that go by themselves and need no job, by UID."""
        self._overdue: set[str] = set()
        """The UIDs of the pods that should have gone, and for which the drain waits no longer."""
        self._returned_once: set[tuple[str, str]] = set()
        self._answered_at = time.monotonic()

    async def run(self, changes: Changes, timeout: float) -> bool:
        """Move the pods until none is left to move. Returns whether the timeout came first. Call `conclude` next."""
        deadline = time.monotonic() + (timeout or math.inf)
        # Their pods may be gone, but an earlier drain has not seen them replaced.
        for job in self._jobs.evicting(self._scope):
            self._moves[job.pod_uid] = PodMove(job.pod_uid, job.annotations[drains.DRAINED_NODE], job, None)
        while time.monotonic() < deadline:
            began = time.thread_time()
            await self._start_new_pods()
            await self._advance()
            under_way = self._under_way()
            if any(move.job.reason == JobReason.DRY_RUN for move in under_way):
                return False
            if not (under_way or self._awaits_pods() or self._awaits_controllers() or await self._watch_lags()):
                return False
            await asyncio.sleep(min(_TICK, _REST * (time.thread_time() - began)))
            await changes.wait(_TICK)
        return True

    def conclude(self) -> None:
        """Give every pod its last row: whatever has not left its node by now has failed."""
        remaining = self._remaining()
        for move in self._under_way():
            # A job may have evicted since the last pass. One that has not is best told by what it waited for.
            if (job := self._jobs.current(move.job)) and job.eviction_began:
                move.update(job)
            if move.job.phase == Phase.SUCCEEDED:
                self._end(move, progress.row_of(move.job, move.node, PodProgress.MOVED, messages.outcome(move.job)))
            elif move.uid not in remaining and move.lacks_only_time:
                self._end(move, _unawaited(move))
            else:
                self._end(move, self._failure(move, "the drain ended first, at "))
        for uid, move in self._moves.items():
            if uid not in remaining and move.was_lost(self._workloads):
                message = "something else removed it before its replacement was available, so its workload fell short"
                self._progress.show(uid, progress.row_of(move.job, move.node, PodProgress.LOST, message))
            # A pod that went by itself is no failure, but one evicted with no replacement to show for it is.
            elif uid not in remaining and move.job.phase != Phase.SUCCEEDED and not move.evicting:
                self._progress.show(
                    uid, progress.row_of(move.job, move.node, PodProgress.GONE, "it left without its job")
                )
        for uid, pod in remaining.items():
            if not self._progress.has_failed(uid):
                self._show_staying(pod)

    async def _start_new_pods(self) -> None:
        new = sorted((each for each in self._pods() if each.uid not in self._seen), key=lambda pod: pod.key)
        self._seen.update(pod.uid for pod in new)
        await self._workloads.add([pod for pod in new if not scope.passed_over(pod)])
        async with asyncio.TaskGroup() as group:
            for pod in new:
                group.create_task(self._start(pod))

    async def _start(self, pod: DrainedPod) -> None:
        if job := await self._jobs.take_over(pod):
            self._moves[pod.uid] = PodMove(pod.uid, pod.node_name, job, pod)
        elif reason := self._scope.spares(pod):
            self._show(pod, PodProgress.SKIPPED, reason)
        elif scope.leaves_by_itself(pod, self._jobs.own_namespace):
            self._leaving[pod.uid] = pod
            self._show(pod, PodProgress.WAITING, "it will go by itself")
        elif pod.controller is not None and self._keeps_returning(pod, pod.controller.uid):
            reason = f"its {pod.controller.kind} keeps putting pods on the cordoned node"
            self._show(pod, PodProgress.FAILED, reason, "remove its nodeName, or its toleration of the cordon")
        else:
            self._moves[pod.uid] = PodMove(pod.uid, pod.node_name, await self._jobs.create(pod), pod)

    def _keeps_returning(self, pod: DrainedPod, controller_uid: str) -> bool:
        """Whether the pod is its controller's second to arrive since the drain removed one of its pods from the node.

        Any number may race the cordon before that, and one may have been slow to bind.
        """
        if pod.uid in self._original:
            return False
        staying = {each.uid for each in self._pods() if not each.terminating}
        if not any(
            move.pod and move.pod.controller == pod.controller and move.node == pod.node_name
            for move in self._moves.values()
            if move.uid not in staying
        ):
            return False
        again = (controller_uid, pod.node_name) in self._returned_once
        self._returned_once.add((controller_uid, pod.node_name))
        return again

    async def _advance(self) -> None:
        """Read every job, and then act on the delays, which depend on what the other jobs do."""
        remaining, now = self._remaining(), time.monotonic()
        for move in self._moves.values():
            if move.uid not in remaining:
                move.gone_at = min(move.gone_at, now)
            if not move.ended:
                await self._follow(move, remaining.get(move.uid))
        around = await self._surroundings(remaining)
        for move in self._under_way():
            delay = self._delay(move, pod := remaining.get(move.uid), around)
            if self._clock.is_up(move.uid, delay, now):
                await self._stop_waiting(move, pod, delay)
        for uid in self._leaving.keys() - remaining.keys():
            pod = self._leaving.pop(uid)
            self._show(pod, PodProgress.GONE, self._scope.spares(pod) or "it left by itself")
        for pod in self._lingering(remaining):
            if self._clock.is_up(pod.uid, self._termination(pod), now):
                self._overdue.add(pod.uid)

    async def _follow(self, move: PodMove, pod: DrainedPod | None) -> None:
        job, staying = self._jobs.current(move.job), pod if pod and not pod.terminating else None
        if job is None:
            await self._job_was_deleted(move, staying)
            return
        if (job is not move.job or move.shown < 0) and move.update(job):
            self._answered_at = time.monotonic()
        if move.evicting and job.actual_mode is not Mode.SURGE_FIRST:
            self._workloads.evicted.add(move.uid)
        if job.phase == Phase.SUCCEEDED:
            self._end(move, progress.row_of(job, move.node, PodProgress.MOVED, messages.outcome(job)))
        elif job.final and staying and move.is_worth_another_job:
            await self._try_again(move, staying)
        elif move.lost_its_replacement and move.pod is not None and staying is None:
            if pod is None and (outcome := move.outcome_after_loss(self._workloads)):
                self._end(move, progress.row_of(job, move.node, PodProgress.MOVED, outcome))
        elif job.final:
            self._end_without_success(move, staying)
        elif pod is None and job.reason == JobReason.WAIT_FOR_COMPLETION and await self._jobs.withdraw(job):
            self._end_without_success(move, None)  # or the job would delete the finished pod, and its logs
        elif pod is None and move.evicting and (outcome := self._done_before_its_job(move)):
            self._end(move, progress.row_of(job, move.node, PodProgress.MOVED, outcome))
        elif job.version != move.shown and not move.is_in_a_short_step:
            move.shown = job.version
            self._progress.show_job(move.uid, job, move.node)

    async def _job_was_deleted(self, move: PodMove, staying: DrainedPod | None) -> None:
        move.jobless_since = min(move.jobless_since, time.monotonic())
        if staying is None or not move.has_attempts_left:
            self._end_without_success(move, staying, f"job {move.job.key} was deleted")
        elif time.monotonic() >= move.jobless_since + _RIVAL_ACTS_WITHIN:
            await self._try_again(move, staying)

    def _done_before_its_job(self, move: PodMove) -> str:
        """Why the drain need not wait for the job of an evicted pod that no longer counts; empty if it must."""
        if any((each := store.get(move.job.pod_key)) and each.uid == move.uid for store in self._stores):
            return "evicted, and not waited for" if self._scope.skip_wait else ""
        restored = move.pod is not None and self._workloads.is_restored(move.pod, move.replacement_uid)
        return "evicted, and a sibling has taken over" if restored else ""

    async def _try_again(self, move: PodMove, pod: DrainedPod) -> None:
        move.switch_to(self._jobs.moving(pod) or await self._jobs.create(pod))
        move.attempt += 1

    async def _surroundings(self, remaining: dict[str, DrainedPod]) -> Surroundings:
        moves, now = self._under_way(), time.time()
        busy = set(self._workloads.recovering_namespaces())
        for move in moves:
            stopping = remaining.get(move.uid) if move.evicting else None
            if now < stopping.deleted_at + patience.STEP_SECONDS if stopping else move.advances(self._workloads):
                busy.add(move.namespace)
        if coming := await self._jobs.node_is_coming([move.job for move in moves if messages.awaits_node(move.job)]):
            self._progress.say_once("an autoscaler says that a node is coming, so the pods that lack room wait for it")
        return Surroundings(
            node_coming=coming,
            busy_namespaces=busy,
            paced_namespaces={move.namespace for move in moves if move.job.reason in patience.PACED},
            queue_moves=any(move.job.running for move in moves) or self._jobs.others_advance(),
            operator_silent=time.monotonic() > self._answered_at + patience.STEP_SECONDS,
        )

    def _delay(self, move: PodMove, pod: DrainedPod | None, around: Surroundings) -> Delay:
        if move.jobless_since < math.inf or (
            move.job.reason in patience.ENDED_BY_IMPATIENCE
            and time.monotonic() < move.impatient_since + _ARBITRATED_WITHIN
        ):
            return Delay.OPERATOR
        if move.is_newly_asked:  # an operator that had nothing to say until now is not silent
            return Delay.OPERATOR
        if move.evicting and pod is not None:
            return self._termination(pod)
        if move.evicting:
            return Delay.PROGRESS if move.advances(self._workloads) else Delay.OTHER
        foreign = pod is not None and pod.controller is not None and owners.resource_of(pod.controller) is None
        return patience.delay_of(
            move.job,
            around,
            advances=move.advances(self._workloads),
            replacement=move.replacement(self._workloads),
            owner_answers=bool(foreign and pod and self._workloads.has_extra_pod(pod)),
        )

    def _termination(self, pod: DrainedPod) -> Delay:
        return Delay.OTHER if time.time() > pod.deleted_at and not self._scope.skip_wait else Delay.PROGRESS

    async def _stop_waiting(self, move: PodMove, pod: DrainedPod | None, delay: Delay) -> None:
        """Do what is left when patience has run out: go on regardless where the drain may, or give the pod up."""
        job, intent = move.job, self._jobs.options.intent
        if move.evicting and pod is None:
            self._end(move, _unawaited(move))
        elif move.evicting or pod is None or pod.terminating:
            # `conclude` fails the pod if it is still there.
            self._end(
                move, progress.row_of(job, move.node, PodProgress.MOVED if move.evicting else PodProgress.GONE, "")
            )
            self._overdue.add(move.uid)
        elif move.waits_in_a_foreign_job and move.has_attempts_left:
            move.switch_to(await self._jobs.create(pod))
            move.attempt += 1
        elif delay is Delay.ROOM and self._may_evict_without_room(move, pod):
            move.switch_to(await self._jobs.evict_directly(job, pod))
        elif delay is Delay.SIBLINGS and self._sibling_goes_first(move, pod):
            return
        elif delay is Delay.SIBLINGS and self._workloads.is_last_that_works(pod) and not intent.force:
            message = "it is the last available pod of its workload, as the replacements of the others are not Ready"
            await self._give_up(move, replace(progress.failure(job, move.node), message=message, hint="pass --force"))
        elif job.reason in patience.ENDED_BY_IMPATIENCE and job.intent.drain and not job.intent.out_of_patience:
            move.switch_to(await self._jobs.lose_patience(job, pod))
            move.impatient_since = time.monotonic()
        elif move.has_attempts_left and _own_job_may_do_better(job, delay, intent):
            move.switch_to(await self._jobs.displace(job, pod))
            move.attempt += 1
        else:
            await self._give_up(move, self._failure(move))

    def _may_evict_without_room(self, move: PodMove, pod: DrainedPod) -> bool:
        intent = self._jobs.options.intent
        kept = intent.strict and pod.ready and pod.in_replica_set
        return intent.force and not kept and move.job.intent.drain and move.job.mode is not Mode.EVICT_DIRECTLY

    def _sibling_goes_first(self, move: PodMove, pod: DrainedPod) -> bool:
        """Whether another pod of the controller goes past its unready siblings now. They do so one at a time."""
        return not move.job.intent.out_of_patience and any(
            each.job.intent.out_of_patience and each.pod is not None and each.pod.controller == pod.controller
            for each in self._under_way()
        )

    async def _give_up(self, move: PodMove, row: Row) -> None:
        # Its job counts against the limits, for which a pod that can move may be waiting.
        if await self._jobs.give_up(move.job, row.message):
            self._end(move, row)

    def _failure(self, move: PodMove, lead: str = "") -> Row:
        return progress.failure(move.job, move.node, lead, replacement=move.replacement(self._workloads))

    def _end(self, move: PodMove, row: Row) -> None:
        move.ended = True
        self._progress.show(move.uid, row)

    def _end_without_success(self, move: PodMove, staying: DrainedPod | None, message: str = "") -> None:
        row = progress.failure(move.job, move.node)
        if staying is None and not move.evicting:
            row = progress.row_of(move.job, move.node, PodProgress.GONE, "it left without its job")
        elif staying is None and move.lacks_only_time:
            row = _unawaited(move)
        elif staying is None and move.job.became_needless:
            self._workloads.evicted.discard(move.uid)
            row = progress.row_of(move.job, move.node, PodProgress.GONE, move.job.message)
        elif message:
            row = replace(row, message=message, hint="")
        self._end(move, row)

    def _show(self, pod: DrainedPod, state: PodProgress, message: str, hint: str = "") -> None:
        self._progress.show(pod.uid, Row(pod=pod.key, node=pod.node_name, state=state, message=message, hint=hint))

    def _show_staying(self, pod: DrainedPod) -> None:
        if pod.terminating:
            hint = "see to its node or its finalizers, or pass --skip-wait-for-delete-timeout"
            self._show(pod, PodProgress.FAILED, "it is still terminating", hint)
        else:
            self._show(pod, PodProgress.FAILED, "it is still on the node")

    def _under_way(self) -> list[PodMove]:
        return [move for move in self._moves.values() if not move.ended]

    def _pods(self) -> list[DrainedPod]:
        return [pod for store in self._stores for pod in store.values()]

    def _remaining(self) -> dict[str, DrainedPod]:
        return {pod.uid: pod for pod in self._pods() if not self._scope.spares(pod)}

    def _lingering(self, remaining: dict[str, DrainedPod]) -> list[DrainedPod]:
        """The pods that are going with no job to follow, and for which the drain still waits."""
        settled = self._overdue | {move.uid for move in self._under_way()}
        own_namespace = self._jobs.own_namespace
        return [
            pod for uid, pod in remaining.items() if uid not in settled and scope.leaves_by_itself(pod, own_namespace)
        ]

    def _awaits_controllers(self) -> bool:
        return any(move.awaits_controller(self._workloads) for move in self._moves.values())

    def _awaits_pods(self) -> bool:
        remaining = self._remaining()
        return bool(remaining.keys() - self._seen or self._lingering(remaining))

    async def _watch_lags(self) -> bool:
        """Whether the API shows other pods than the watch does, so that the drain must not end yet."""
        there = {pod.uid for pod in await self._scope.read_pods(self._api) if not self._scope.spares(pod)}
        return there != self._remaining().keys() or not there <= self._seen


def _unawaited(move: PodMove) -> Row:
    return progress.row_of(move.job, move.node, PodProgress.MOVED, "evicted; its replacement is not known to be Ready")


def _own_job_may_do_better(job: Job, delay: Delay, intent: Intent) -> bool:
    """Whether the job is no drain's, and is stuck for a reason that need not stop this one."""
    if drains.DRAINED_NODE in job.annotations:
        return False
    if job.reason == JobReason.FAILED_EVICT:
        return intent.disable_eviction
    return delay is not Delay.ROOM or intent.force or TARGET_NODE in job.annotations

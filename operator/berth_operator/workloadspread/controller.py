"""The WorkloadSpread controller: one queue releases gated pods, and another reviews the rest a few times a second."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.workloadspread import WorkloadSpreadSettings
from berth_core.apis.subsets import FailureReason
from berth_core.apis.workloadspread import names
from berth_core.apis.workloadspread.records import WorkloadSpread
from berth_core.apis.workloadspread.statusmodels import WorkloadSpreadStatus
from berth_core.kube import writes
from berth_core.kube.client import ApiError
from berth_core.kube.resources import PODS
from berth_core.kube.writes import Lane
from berth_core.objects.pods import Pod
from berth_core.runtime.workqueue import Backoff
from berth_core.state import Need
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.subsets.assessment import SubsetMemory
from berth_operator.subsets.contract import SubsetFailovers
from berth_operator.subsets.controller import SubsetsController
from berth_operator.subsets.deadlines import NEVER
from berth_operator.subsets.specs import SubsetFailure
from berth_operator.workloadspread import departures, gate, ranking, returns, review, status, stuck_pods
from berth_operator.workloadspread.gate import GateBatch, GateMemory
from berth_operator.workloadspread.informers import SpreadInformers
from berth_operator.workloadspread.migration_failover import SpreadSubsets
from berth_operator.workloadspread.mover import Mover
from berth_operator.workloadspread.reporter import SpreadReporter, problems
from berth_operator.workloadspread.review import SpreadReview
from berth_operator.workloadspread.target import Target
from berth_operator.workloadspread.unclaimed import UnclaimedPods

_FAILING_FOR = 2.0  # then a spread's gated pods are released without it
_RANKS_AT_A_TIME = 16


@dataclass(slots=True)
class _SpreadMemory:
    """What one pass over a spread hands to the next."""

    target: Target | None = None
    caught_up_with: str = ""
    """The UID of the target whose pods the informer is known to show as the last leader left them."""
    gate: GateMemory = field(default_factory=GateMemory)
    blocked: str = ""
    """The error that the pods at the gate wait out."""
    problems: dict[str, str] | None = None
    """The problems that events have told of. OpenKruise's CRD drops the conditions that would record them."""
    review_at: float = 0.0
    failing_since: float = NEVER

    @property
    def failing(self) -> bool:
        return self.failing_since < NEVER


class _Reviews(Controller):
    """Runs the reviews in a queue of their own, so that no gated pod waits for a failover's or a failback's writes."""

    name, error_backoff = "workloadspread_review", Backoff(0.01, 2.0)

    def __init__(self, manager: Manager, workers: int, review: Callable[[str], Awaitable[None]]) -> None:
        super().__init__(manager)
        self.workers, self._review = workers, review

    def start(self) -> None:
        """Each pass of the spread's controller asks for a review."""

    async def reconcile(self, key: str) -> None:
        await self._review(key)


class WorkloadSpreadController(SubsetsController[WorkloadSpread, SubsetMemory]):
    name, error_backoff, burst = "workloadspread", Backoff(0.01, 2.0), 0.25

    def __init__(self, manager: Manager, settings: WorkloadSpreadSettings, migration: MigrationSettings) -> None:
        manager.need(*[Need.MIGRATION_JOBS] if migration.enabled else ())
        self._informers, self.workers = SpreadInformers(manager, self.changed), settings.workers
        super().__init__(manager, self._informers.spreads)
        self._reviews = _Reviews(manager, settings.workers, self._review).queue
        self._reporter = SpreadReporter(manager, self.objects, self.changed)
        self._mover = Mover(manager, migration, self.changed) if migration.enabled else None
        self._spreads: dict[str, _SpreadMemory] = {}
        UnclaimedPods(manager, settings.unclaimed_seconds, self._claims)
        manager.shared(SubsetFailovers).provider = SpreadSubsets(manager, self._informers, self._working_target)

    def start(self) -> None:
        super().start()
        self._informers.start()
        if self._mover:
            self._mover.start()

    def pod_changed(self, pod: Pod) -> None:
        if (spread := self._informers.spread_of(pod)) is not None:
            (self.queue.wake if names.is_gated(pod) else self.changed)(spread.key)  # a gated pod is served at once

    def forget(self, gone: WorkloadSpread) -> None:
        super().forget(gone)
        self._reviews.forget(gone.key)
        self._reporter.forget(gone.key)
        self._spreads.pop(gone.key, None)
        self._stop_failback(gone, "is deleted")
        if self._mover:
            self._mover.abort(self._mover.departures(gone), f"WorkloadSpread {gone.key} is deleted")

    def _stop_failback(self, spread: WorkloadSpread, why: str) -> None:
        self.slots.update(spread.uid)
        if self._mover:
            self._mover.abort(self._mover.jobs(spread), f"WorkloadSpread {spread.key} {why}")

    def _working_target(self, key: str) -> Target | None:
        memory = self._spreads.get(key)
        return memory.target if memory and not memory.failing else None

    def _claims(self, pod: Pod) -> bool:
        """Whether a spread is going to release the pod."""
        if (spread := self._informers.spread_of(pod)) is None:
            return False
        memory = self._spreads.get(spread.key, _SpreadMemory())
        selected = memory.target is None or memory.target.checked.selector.matches(pod.labels)
        return selected and self.manager.clock() < memory.failing_since + _FAILING_FOR

    async def reconcile(self, key: str) -> None:
        """Releases the spread's gated pods, and asks for a review."""
        spread = self.objects.get(key)
        if spread is None or spread.terminating:
            return
        memory = self._spreads.setdefault(key, _SpreadMemory())
        try:
            await self._release(spread, memory)
            memory.failing_since, memory.blocked = NEVER, ""
        except Exception as error:
            self._failed(spread, memory, error)
            if not isinstance(error, SubsetFailure):
                raise
        finally:
            self._reviews.add_after(key, memory.review_at - self.manager.clock())

    async def _target(self, spread: WorkloadSpread, memory: _SpreadMemory) -> Target:
        """The workload that the spread targets, with the subset of each rank computed. Raises `SubsetFailure`."""
        target = memory.target = await self._informers.target(spread, memory.target)
        needed = ranking.horizon(self._informers.most_pods(target))
        while (known := target.ranking.known) < needed:
            target.ranking.subset_at(known + _RANKS_AT_A_TIME)
            await asyncio.sleep(0)  # many pods in many subsets take seconds, which no other spread should wait
        return target

    async def _catch_up(self, spread: WorkloadSpread, target: Target, memory: _SpreadMemory) -> None:
        """Wait until the watch shows the pods that the last leader released, and then start the pass anew.

        Only a spread that has work to do asks, or a takeover would list all pods again.
        """
        await self._informers.catch_up(spread, target)
        memory.caught_up_with = target.uid
        self.queue.wake(spread.key)

    async def _release(self, spread: WorkloadSpread, memory: _SpreadMemory) -> None:
        target = await self._target(spread, memory)
        pods = self._informers.pods(target)
        gated = [pod for pod in pods if names.is_gated(pod) and target.checked.selector.matches(pod.labels)]
        if gated and memory.caught_up_with != target.uid:
            await self._catch_up(spread, target, memory)
        elif gated:
            batch = GateBatch(self.manager, spread, target, memory.gate)
            await batch.read(gated)
            await batch.release(self._informers.grouped_pods(spread, target), self._informers.skipped(spread, target))
            if len(gated) > gate.BATCH:
                self.queue.wake(spread.key)

    def _failed(self, spread: WorkloadSpread, memory: _SpreadMemory, error: Exception) -> None:
        """Record why a release failed. Pods wait out an outage or a conflict, but no other fault."""
        if isinstance(error, ApiError):
            if error.transient or gate.blames_webhook(error):
                memory.blocked = error.message
                return
            if error.status == 409:
                return
            if error.status == 403:
                error = SubsetFailure(
                    FailureReason.FORBIDDEN, f"{error.message}: `berth doctor` checks the permissions"
                )
            elif error.status in gate.REFUSALS:
                error = SubsetFailure(FailureReason.REFUSED, f"a gate cannot be lifted: {error.message}")
        memory.failing_since = min(memory.failing_since, self.manager.clock())
        if isinstance(error, SubsetFailure):
            self._stop_failback(spread, f"has stalled: {error.reason}")
            before, now = self._informers.status(spread), self.manager.now()
            halted = status.halted(spread, before, error, now)
            self._warn(spread, memory, before, halted)
            if not before.foreign:
                self._reporter.write(spread, halted, Lane.STATUS)
            if (wait := spread.created + status.TARGET_PATIENCE - now) > 0:
                self.queue.add_after(spread.key, wait)

    def _warn(
        self, spread: WorkloadSpread, memory: _SpreadMemory, before: WorkloadSpreadStatus, after: WorkloadSpreadStatus
    ) -> None:
        told, memory.problems = problems(before) if memory.problems is None else memory.problems, problems(after)
        for reason in memory.problems.keys() - told.keys():
            self._reporter.warn(spread, reason, memory.problems[reason])

    async def _review(self, key: str) -> None:
        spread, memory = self.objects.get(key), self._spreads.get(key)
        if spread is None or memory is None or memory.failing:
            return
        memory.review_at = self.manager.clock() + self.burst
        try:
            target = await self._target(spread, memory)
        except SubsetFailure:
            self.queue.wake(key)  # which reports it
            return
        await stuck_pods.track_again(self.manager, target, self._informers.pods(target))
        expected = await self._informers.expected(spread, target)
        latest = self.objects.get(key)
        # An edit or a failure meanwhile leads to another pass.
        if latest and (latest.uid, latest.generation) == (spread.uid, spread.generation) and not memory.failing:
            await self._decide_and_act(latest, target, memory, expected)

    async def _decide_and_act(
        self, spread: WorkloadSpread, target: Target, memory: _SpreadMemory, expected: set[str]
    ) -> None:
        mover = self._mover
        snapshot = self._informers.snapshot(
            spread, target, mover.jobs(spread) if mover else None, memory.blocked, expected
        )
        found = review.decide(snapshot, self.memory.get(spread.key, {}))
        plan = returns.decide(snapshot, found)
        leaving = departures.decide(snapshot, found, mover.departures(spread)) if mover else departures.DeparturePlan()
        summary = status.after(snapshot, found, plan)
        self._warn(spread, memory, snapshot.before, summary)
        if snapshot.before.foreign and snapshot.gate_missing:
            return  # OpenKruise may still be spreading these pods, and its webhook decides by that status
        if (found.replace or plan.moves or leaving.start) and memory.caught_up_with != target.uid:
            await self._catch_up(spread, target, memory)
            return
        awaited = {name: step.awaits_room for name, step in plan.steps.items()}
        self.remember(spread.key, {name: replace(m, awaits_room=awaited.get(name)) for name, m in found.memory.items()})
        places = [place for step in plan.steps.values() for place in step.places]
        self.slots.update(spread.uid, places, under_way=bool(plan.running))
        if (next_at := min(plan.next_at, leaving.next_at, *(each.next_at for each in found.subsets.values()))) < NEVER:
            self._reviews.add_after(spread.key, next_at - self.manager.now())
        if has_outcome := any(step.outcome for step in plan.steps.values()):
            self.changed(spread.key)  # no other change need follow the end of an attempt
        self._set_costs(spread, found.costs)
        acts = (
            has_outcome or found.changed or found.replace or plan.moves or plan.abort or leaving.start or leaving.abort
        )
        skipped = sum(each.skipped for each in summary.subset_statuses)
        written = self._reporter.write(spread, summary, Lane.URGENT if acts else Lane.STATUS, skipped)
        if acts:
            # Stored before any pod goes, as its replacement must find the subset skipped, whichever operator leads.
            (await written).require()
            self._reporter.announce(spread, found, plan)
            if mover:
                await mover.carry_out(spread, plan, leaving)
            await self._delete(spread, target, found, found.replace[: gate.BATCH])

    async def _delete(self, spread: WorkloadSpread, target: Target, found: SpreadReview, pods: list[Pod]) -> None:
        """Delete the pods, and report only those that went: a refused deletion is retried. Raises the first error."""
        deletions = (stuck_pods.delete(self.manager, target, pod) for pod in pods)
        results = await asyncio.gather(*deletions, return_exceptions=True)
        deleted = {pod.uid for pod, result in zip(pods, results, strict=True) if result is True}
        for name, subset in found.subsets.items():
            self._reporter.deleted_lost_pods(spread, name, [pod for pod in subset.abandoned if pod.uid in deleted])
        if errors := [each for each in results if isinstance(each, BaseException)]:
            raise errors[0]

    def _set_costs(self, spread: WorkloadSpread, costs: list[tuple[Pod, int]]) -> None:
        for pod, cost in costs:
            if not self.manager.dispatcher.busy(pod.uid):
                body = {"metadata": {"annotations": {names.DELETION_COST: str(cost)}}}
                write = writes.patch(PODS, pod, body, if_unchanged=True)  # a surge may have set its own cost since
                self.manager.dispatcher.submit(write, lambda: self.changed(spread.key))

"""The WorkloadSpread controller: one queue releases gated pods, and another reviews the rest a few times a second."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.workloadspread import WorkloadSpreadSettings
from berth_core.apis.workloadspread import names
from berth_core.apis.workloadspread.records import WorkloadSpread
from berth_core.kube import writes
from berth_core.kube.client import ApiError
from berth_core.kube.resources import PODS
from berth_core.kube.writes import Lane
from berth_core.objects.pods import Pod
from berth_core.podspec import PodSpec
from berth_core.runtime.workqueue import Backoff
from berth_core.scheduling.capacity import NodeEvent
from berth_core.state import Need
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.subsets.contract import SubsetFailovers
from berth_operator.uniteddeployment.adaptive.deadlines import NEVER
from berth_operator.uniteddeployment.adaptive.turns import FailbackTurns
from berth_operator.workloadspread import failback, gate, ranking, review, status, stuck_pods
from berth_operator.workloadspread.anchors import ReservedNodes
from berth_operator.workloadspread.checked_spec import SpreadFailure, StallReason
from berth_operator.workloadspread.gate import GateBatch, GateMemory
from berth_operator.workloadspread.held_room import SpreadSubsets
from berth_operator.workloadspread.informers import SpreadInformers
from berth_operator.workloadspread.mover import Mover
from berth_operator.workloadspread.reporter import SpreadReporter
from berth_operator.workloadspread.review import Review, SubsetMemory
from berth_operator.workloadspread.target import Target
from berth_operator.workloadspread.unclaimed import UnclaimedPods

_REVIEW_EVERY = 0.25
_FAILING_FOR = 2.0  # then a spread's gated pods are released without it
_RANKS_AT_A_TIME = 16


@dataclass(slots=True)
class _Memory:
    """What one pass over a spread hands to the next."""

    target: Target | None = None
    caught_up_with: str = ""
    """The UID of the target whose pods the informer is known to show as the last leader left them."""
    gate: GateMemory = field(default_factory=GateMemory)
    blocked: str = ""
    """The error that the pods at the gate wait out."""
    subsets: dict[str, SubsetMemory] = field(default_factory=dict)
    awaits_room: list[PodSpec] = field(default_factory=list)
    review_at: float = 0.0
    failing_since: float = NEVER

    @property
    def failing(self) -> bool:
        return self.failing_since < NEVER


class _Reviews(Controller):
    """A queue of their own, so that no pod waits at the gate for the writes of a failover or a failback."""

    name, error_backoff = "workloadspread_review", Backoff(0.01, 2.0)

    def __init__(self, cluster: Manager, workers: int, review: Callable[[str], Awaitable[None]]) -> None:
        super().__init__(cluster)
        self.workers, self._review = workers, review

    def start(self) -> None:
        """Each pass of the spread's controller asks for a review."""

    async def reconcile(self, key: str) -> None:
        await self._review(key)


class WorkloadSpreadController(Controller):
    """Reconciles WorkloadSpreads by key."""

    name, error_backoff = "workloadspread", Backoff(0.01, 2.0)

    def __init__(self, cluster: Manager, settings: WorkloadSpreadSettings, migration: MigrationSettings) -> None:
        super().__init__(cluster)
        cluster.need(*[Need.MIGRATION_JOBS] if migration.enabled else ())
        self._cluster, self.workers = cluster, settings.workers
        self._reviews = _Reviews(cluster, settings.workers, self._review).queue
        self._informers = SpreadInformers(cluster, self._changed)
        self._reporter = SpreadReporter(cluster, self._informers.spreads, self._changed)
        self._mover = (
            Mover(cluster, migration, cluster.shared(FailbackTurns), self._changed) if migration.enabled else None
        )
        self._reserved = ReservedNodes(cluster)
        self._unclaimed = UnclaimedPods(cluster, settings.unclaimed_seconds, self._claims)
        self._memory: dict[str, _Memory] = {}
        cluster.shared(SubsetFailovers).provider = SpreadSubsets(cluster, self._informers, self._working_target)

    def start(self) -> None:
        self._informers.spreads.subscribe(self._spread_changed, replay=True)
        self._cluster.capacity.subscribe(self._node_improved)

    def _spread_changed(self, old: WorkloadSpread | None, new: WorkloadSpread | None) -> None:
        if new is None or new.terminating:
            for spread in filter(None, (old, new)):
                self.queue.forget(spread.key)
                self._reviews.forget(spread.key)
                self._reporter.forget(spread.key)
                self._memory.pop(spread.key, None)
                self._stop_failback(spread, "is deleted")
        elif old is None or old.generation != new.generation:
            self.queue.add(new.key)
        elif not self._cluster.dispatcher.busy(new.uid) and old.stored_status != new.stored_status:
            self._changed(new.key)  # someone else wrote the status

    def _stop_failback(self, spread: WorkloadSpread, why: str) -> None:
        if self._mover:
            self._mover.stop(spread, f"WorkloadSpread {spread.key} {why}")

    def _changed(self, key: str, gated: bool = False) -> None:
        """A gated pod is served at once. Other pods change in bursts, and one review serves a whole burst."""
        if gated:
            self.queue.wake(key)
        elif self._informers.spreads.get(key) is not None:
            self.queue.add_after(key, _REVIEW_EVERY)

    def _node_improved(self, event: NodeEvent) -> None:
        for key, memory in self._memory.items():
            if any(map(event.opens_for, memory.awaits_room)):
                self._reviews.wake(key, event.cause)
            for name, subset in memory.subsets.items():
                if (watch := subset.watch.after(event)) is not subset.watch:
                    memory.subsets[name] = replace(subset, watch=watch)
                    self._reviews.wake(key, event.cause)

    def _working_target(self, key: str) -> Target | None:
        memory = self._memory.get(key)
        return memory.target if memory and not memory.failing else None

    def _claims(self, pod: Pod) -> bool:
        """Whether a spread is going to release the pod."""
        if (spread := self._informers.spread_of(pod)) is None:
            return False
        memory = self._memory.get(spread.key, _Memory())
        selected = memory.target is None or memory.target.checked.selector.matches(pod.labels)
        return selected and time.monotonic() < memory.failing_since + _FAILING_FOR

    async def reconcile(self, key: str) -> None:
        """Releases the spread's gated pods, and asks for a review."""
        spread = self._informers.spreads.get(key)
        if spread is None or spread.terminating:
            return
        memory = self._memory.setdefault(key, _Memory())
        try:
            await self._release(spread, memory)
            memory.failing_since, memory.blocked = NEVER, ""
        except Exception as error:
            self._failed(spread, memory, error)
            if not isinstance(error, SpreadFailure):
                raise
        finally:
            self._reviews.add_after(key, memory.review_at - time.monotonic())

    async def _target(self, spread: WorkloadSpread, memory: _Memory) -> Target:
        """With its ranks worked out. Raises `SpreadFailure`."""
        target = memory.target = await self._informers.target(spread, memory.target)
        needed = ranking.horizon(self._informers.most_pods(target))
        while (known := target.ranking.known) < needed:
            target.ranking.subset_at(known + _RANKS_AT_A_TIME)
            await asyncio.sleep(0)  # many pods in many subsets take seconds, which no other spread should wait
        return target

    async def _catch_up(self, spread: WorkloadSpread, target: Target, memory: _Memory) -> None:
        """The last leader may have released pods that this one's watch has not shown yet. The pass then starts anew.

        Only a spread that has work to do asks, or a takeover would list all pods again.
        """
        await self._informers.catch_up(spread, target)
        memory.caught_up_with = target.uid
        self.queue.wake(spread.key)

    async def _release(self, spread: WorkloadSpread, memory: _Memory) -> None:
        target = await self._target(spread, memory)
        pods = self._informers.pods(target)
        gated = [pod for pod in pods if names.is_gated(pod) and target.checked.selector.matches(pod.labels)]
        if gated and memory.caught_up_with != target.uid:
            await self._catch_up(spread, target, memory)
        elif gated:
            batch = GateBatch(self._cluster, spread, target, memory.gate)
            await batch.read(gated)
            counted = self._informers.census(spread, target)
            await batch.release(counted, self._informers.skipped(spread, target), self._reserved.of(counted.gated))
            if len(gated) > gate.BATCH:
                self.queue.wake(spread.key)

    def _failed(self, spread: WorkloadSpread, memory: _Memory, error: Exception) -> None:
        """An outage or a conflict passes, and pods wait for that. Any other fault must not keep them at the gate."""
        if isinstance(error, ApiError):
            if error.transient or gate.blames_webhook(error):
                memory.blocked = error.message
                return
            if error.status == 409:
                return
            if error.status == 403:
                error = SpreadFailure(StallReason.FORBIDDEN, f"{error.message}: `berth doctor` checks the permissions")
            elif error.status in gate.REFUSALS:
                error = SpreadFailure(StallReason.REFUSED, f"a gate cannot be lifted: {error.message}")
        memory.failing_since = min(memory.failing_since, time.monotonic())
        if isinstance(error, SpreadFailure):
            self._stop_failback(spread, f"has stalled: {error.reason}")
            before, now = self._informers.status(spread), time.time()
            halted = status.halted(spread, before, error, now)
            if before.foreign:
                self._reporter.warn(spread, before, halted)
            else:
                self._reporter.write(spread, before, halted, Lane.STATUS)
            if (wait := spread.created + status.TARGET_PATIENCE - now) > 0:
                self.queue.add_after(spread.key, wait)

    async def _review(self, key: str) -> None:
        spread, memory = self._informers.spreads.get(key), self._memory.get(key)
        if spread is None or memory is None or memory.failing:
            return
        memory.review_at = time.monotonic() + _REVIEW_EVERY
        try:
            target = await self._target(spread, memory)
        except SpreadFailure:
            self.queue.wake(key)  # which reports it
            return
        await stuck_pods.track_again(self._cluster, target, self._informers.pods(target))
        latest = self._informers.spreads.get(key)
        # An edit or a failure meanwhile leads to another pass.
        if latest and (latest.uid, latest.generation) == (spread.uid, spread.generation) and not memory.failing:
            await self._decide_and_act(latest, target, memory)

    async def _decide_and_act(self, spread: WorkloadSpread, target: Target, memory: _Memory) -> None:
        mover = self._mover
        snapshot = self._informers.snapshot(spread, target, mover.jobs(spread) if mover else None, memory.blocked)
        found = review.decide(snapshot, memory.subsets)
        plan = failback.decide(snapshot, found, mover.taken(spread, snapshot.now) if mover else ())
        summary = status.after(snapshot, found, plan)
        if snapshot.before.foreign and snapshot.gate_missing:
            # OpenKruise may still be spreading these pods, and its webhook decides by that status.
            self._reporter.warn(spread, snapshot.before, summary)
            return
        if (found.replace or plan.moves) and memory.caught_up_with != target.uid:
            await self._catch_up(spread, target, memory)
            return
        memory.subsets = {name: each.memory for name, each in found.subsets.items()}
        memory.awaits_room = plan.awaits_room
        if (next_at := min(found.next_at, plan.next_at)) < NEVER:
            self._reviews.add_after(spread.key, next_at - time.time())
        if mover:
            mover.take_turn(spread, plan, snapshot.now)
        self._set_costs(spread, found.costs)
        changed = [each for each in found.subsets.values() if each.changed]
        if not (changed or found.replace or plan.acts):
            self._reporter.write(spread, snapshot.before, summary, Lane.STATUS)
            return
        # Stored before any pod goes, as its replacement must find the subset skipped, whichever operator leads.
        (await self._reporter.write(spread, snapshot.before, summary, Lane.URGENT)).require()
        for subset in changed:
            self._reporter.announce(spread, subset)
        if mover:
            await mover.carry_out(spread, plan)
        stuck = [pod for pod in found.replace if not plan.takes_back(snapshot.census.surged, pod)]
        await self._delete(spread, target, found, stuck[: gate.BATCH])

    async def _delete(self, spread: WorkloadSpread, target: Target, found: Review, pods: list[Pod]) -> None:
        """Reports only what was deleted, as a refused deletion is tried again and again. Raises the first error."""
        deletions = (stuck_pods.delete(self._cluster, target, pod) for pod in pods)
        results = await asyncio.gather(*deletions, return_exceptions=True)
        deleted = {pod.uid for pod, result in zip(pods, results, strict=True) if result is True}
        for subset in found.subsets.values():
            self._reporter.announce_deletion(spread, subset, deleted)
        if errors := [each for each in results if isinstance(each, BaseException)]:
            raise errors[0]

    def _set_costs(self, spread: WorkloadSpread, costs: list[tuple[Pod, int]]) -> None:
        for pod, cost in costs:
            if not self._cluster.dispatcher.busy(pod.uid):
                body = {"metadata": {"annotations": {names.DELETION_COST: str(cost)}}}
                self._cluster.dispatcher.submit(writes.patch(PODS, pod, body), lambda: self._changed(spread.key))

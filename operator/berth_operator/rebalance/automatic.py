"""Runs both planners in the operator: round by round, rebalancing before consolidation."""

import gc
import logging
import math
from typing import NamedTuple

from prometheus_client import Counter, Gauge, Histogram

from berth_core.apis import rebalance, taints
from berth_core.apis.rebalance import Purpose
from berth_core.kube import writes
from berth_core.kube.resources import MIGRATION_JOBS, NODES, PODS
from berth_core.objects import durations
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.runtime.workqueue import Backoff
from berth_core.scheduling.capacity import Change, node_changes
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.rebalance.draft import Obstacles
from berth_operator.rebalance.eligibility import ControllerKey, controller_key
from berth_operator.rebalance.measures import Imbalance
from berth_operator.rebalance.mending import BalancePlan
from berth_operator.rebalance.state import BalanceState, PlanScope, failure, miss

log = logging.getLogger(__name__)
IMBALANCE = Gauge(
    "berth_imbalance", "Workloads and nodes that are out of balance, at the last plan.", ["measure", "mendable"]
)
FREEABLE = Gauge("berth_freeable_nodes", "Nodes that consolidation could empty, at the last plan.")
BACKED_OFF = Gauge(
    "berth_backed_off_workloads", "Workloads that the planners leave alone after a move in vain, at the last plan."
)
MOVES = Counter("berth_planned_moves_total", "Jobs that automatic rebalancing and consolidation made.", ["purpose"])
for _purpose in Purpose:
    MOVES.labels(_purpose)
PLAN_SECONDS = Histogram(
    "berth_balance_plan_seconds", "Time taken by one automatic plan.", buckets=(0.01, 0.1, 1, 5, 15, 30, 60, 120)
)

_KEY = "cluster"
_AFTER_FAILURE = Backoff(60.0, 3600.0)
_LOOK_AGAIN = 300.0  # some obstacles end with no event, such as minPodAge
_CACHE_LAG = 30.0
_ROUND = 120.0  # a job that takes longer, as its replacement never turns Ready, holds no other workload up
_REST = 4  # after a plan, this many times its duration passes before the next


class _Failure(NamedTuple):
    times: int
    until: float
    why: str


class AutomaticBalance(Controller):
    """Plans whenever the cluster has changed. Its one key stands for the whole cluster."""

    name, workers = "balance", 1
    error_backoff = Backoff(5.0, 300.0)

    def __init__(self, manager: Manager, state: BalanceState) -> None:
        super().__init__(manager)
        self._state, self._settings = state, state.settings
        self._led_since = self._rested_at = 0.0
        self._returned: dict[str, float] = {}
        self._stirred: dict[str, float] = {}
        """By node, when it last joined or returned, and when a pod last came to it or left it."""
        self._started: dict[str, tuple[Pod, float]] = {}
        """By name, the jobs whose end has not been seen yet."""
        self._failures: dict[ControllerKey, _Failure] = {}
        self._told: dict[Purpose, set[str]] = {}
        self._live_since: dict[str, float] = {}
        """By name, when each of the planners' live jobs was first seen. A command may have made it."""
        self._known: Obstacles = {}

    def start(self) -> None:
        manager = self.manager
        self._led_since = manager.clock()
        manager.nodes.subscribe(self._node_changed)
        manager.pods.subscribe(self._pod_changed)
        for store in (manager.migration_jobs, manager.disruption_budgets, self._state.claims, *self._state.spreads):
            if store is not None:
                store.subscribe(self._plan_soon)
        self._plan_soon()

    async def reconcile(self, key: str) -> None:
        began = self.manager.clock()
        if began < self._rested_at:
            self.queue.add_after(key, self._rested_at - began)
        elif self._round_has_ended():
            await self._plan(self._scope(began))
            gc.collect()  # a simulation has cycles, and many would pile up before the collector's own next full run
            self._rested_at = (now := self.manager.clock()) + _REST * (now - began)

    async def _plan(self, scope: PlanScope) -> None:
        mends, frees = self._settings.rebalance, self._settings.consolidation
        with PLAN_SECONDS.time():
            if frees.automatic:
                mending, packing = await self._state.both(scope, frees=not frees.dry_run)
                FREEABLE.set(len(packing.freed))
            else:
                mending, packing = await self._state.rebalancing(scope), None
        for kind in Imbalance:
            found = [not each.stuck for each in mending.violations if each.kind is kind]
            for mendable in (True, False):
                IMBALANCE.labels(kind, str(mendable).lower()).set(found.count(mendable))
        BACKED_OFF.set(len(scope.failed))
        self._known = {**mending.known, **(packing.known if packing else {})}
        if self._known:
            self._plan_soon()
        if mending.violations or (packing and packing.kept):
            self.queue.add_after(_KEY, _LOOK_AGAIN)
        started = len(self._started)
        if mends.automatic:
            await self._carry_out(mending, Purpose.REBALANCE, dry_run=mends.dry_run)
        if packing is not None and len(self._started) == started:
            await self._carry_out(packing, Purpose.CONSOLIDATION, dry_run=frees.dry_run)

    async def _carry_out(self, plan: BalancePlan, purpose: Purpose, *, dry_run: bool) -> None:
        if dry_run or self._state.migration.dry_run:
            self._tell(plan, purpose)
            return
        manager = self.manager
        for name, moves in plan.next_steps():
            if name:
                if (node := manager.nodes.get(name)) is None or node.cordoned:  # since the plan began
                    return
                await manager.patch(NODES, node, rebalance.cordon(manager.now()), if_unchanged=True)
                manager.events.normal(NODES, node, "Consolidating", "cordoned, as other nodes can take its pods")
                log.info("consolidation has cordoned node %s", name)
            for move in moves:
                document = self._state.document(move, purpose)
                await manager.write(writes.create(MIGRATION_JOBS, document))
                self._started[document["metadata"]["name"]] = move.pod, manager.clock()
                MOVES.labels(purpose).inc()
                manager.events.normal(PODS, move.pod, "MovePlanned", f"moves to {move.target}, for the {move.why}")

    def _tell(self, plan: BalancePlan, purpose: Purpose) -> None:
        """Post an event for each node and move that the last dry run did not have."""
        told, events = self._told.get(purpose, set()), self.manager.events
        for name in set(plan.next_nodes) - told:
            events.normal(NODES, plan.before[name].node, "WouldConsolidate", "dry run: other nodes can take its pods")
        for move in (each for each in plan.next_moves if each.pod.uid not in told):
            events.normal(PODS, move.pod, "WouldMove", f"dry run: would move to {move.target}, for the {move.why}")
        self._told[purpose] = {*plan.next_nodes, *(move.pod.uid for move in plan.next_moves)}

    def _round_has_ended(self) -> bool:
        """Whether the planners' jobs have ended, or had their time. After one in vain, its workload waits."""
        now, jobs = self.manager.clock(), self.manager.migration_jobs
        for name, (pod, created) in list(self._started.items()):
            if (job := jobs.get(name)) is None and now < created + _CACHE_LAG:
                self._plan_soon()
            elif job is None or not job.live:
                del self._started[name]
                before = self._failures.get(key := controller_key(pod), _Failure(0, 0.0, ""))
                if (why := failure(job) or miss(job)) and before.until <= now:
                    until = now + _AFTER_FAILURE.delay(before.times + 1)
                    self._failures[key] = _Failure(before.times + 1, until, why)
        live = {job.key for purpose in Purpose for job in self._state.jobs[purpose] if job.live}
        self._live_since = {name: self._live_since.get(name, now) for name in live | self._started.keys()}
        if (left := max(self._live_since.values(), default=-math.inf) + _ROUND - now) > 0:
            self.queue.add_after(_KEY, left)
        return left <= 0

    def _scope(self, now: float) -> PlanScope:
        """What to leave alone for now. It also has the plan made again when the first of that ends."""
        names, start = [node.key for node in self.manager.nodes.values()], self._led_since
        settle, quiet = self._settings.rebalance.settle_seconds, self._settings.consolidation.consolidate_after
        settled = {name: self._returned.get(name, start) + settle for name in names}
        period = durations.parse(quiet) if self._settings.consolidation.automatic else 0
        rested = {name: max(settled[name], self._stirred.get(name, start) + period) for name in names}
        forget = now - _AFTER_FAILURE.delay(64)
        self._failures = {key: each for key, each in self._failures.items() if each.until > forget}
        ends = (*settled.values(), *rested.values(), *(each.until for each in self._failures.values()))
        if (first := min((end for end in ends if end > now), default=math.inf)) < math.inf:
            self.queue.add_after(_KEY, max(first - now, self._settings.rebalance.interval_seconds))
        return PlanScope(
            failed={key: each.why for key, each in self._failures.items() if each.until > now},
            new_nodes={name for name in names if settled[name] > now},
            restless={name for name in names if rested[name] > now},
            known=self._known,
        )

    def _plan_soon(self, *_: object) -> None:
        self.queue.add_after(_KEY, self._settings.rebalance.interval_seconds)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new is None and old is not None:
            self._returned.pop(old.key, None)
            self._stirred.pop(old.key, None)
        elif new is not None:
            changes = node_changes(old and taints.without(old, taints.ALL), new)
            if changes & (Change.JOINED | Change.READY | Change.UNCORDONED | Change.UNTAINTED):
                self._returned[new.key] = self._stirred[new.key] = self.manager.clock()
        if _node_fields(old) != _node_fields(new):
            self._plan_soon()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for name in {old.node_name if old else ""} ^ {new.node_name if new else ""}:
            if self.manager.nodes.get(name) is not None:
                self._stirred[name] = self.manager.clock()
        if _pod_fields(old) != _pod_fields(new):
            self._plan_soon()


def _node_fields(node: Node | None) -> object:
    return node and (node.labels, node.annotations, node.taints, node.cordoned, node.ready, node.allocatable)


def _pod_fields(pod: Pod | None) -> object:
    return pod and (pod.node_name, pod.ready, pod.terminating, pod.finished, pod.labels, pod.annotations)

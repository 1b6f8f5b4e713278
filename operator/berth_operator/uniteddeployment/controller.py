"""The UnitedDeployment controller: one pass plans, writes and reports."""

import asyncio
import logging
import time
from dataclasses import replace

from berth_core.apis.config.uniteddeployment import UnitedDeploymentSettings
from berth_core.apis.uniteddeployment.records import UnitedDeployment
from berth_core.runtime.workqueue import Backoff, QueueingHint, Requeue, Result, Unschedulable
from berth_core.scheduling.capacity import NodeEvent
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.uniteddeployment import pacing, status
from berth_operator.uniteddeployment.adaptive.deadlines import NEVER
from berth_operator.uniteddeployment.adaptive.turns import FailbackTurns
from berth_operator.uniteddeployment.failures import FailureReason, StaleSnapshot, SubsetFailure
from berth_operator.uniteddeployment.informers import UnitedDeploymentInformers
from berth_operator.uniteddeployment.mistakes.unknown_fields import UnknownFields
from berth_operator.uniteddeployment.plan import ReconcilePlan
from berth_operator.uniteddeployment.planner import ReconcilePlanner
from berth_operator.uniteddeployment.reporter import StatusReporter
from berth_operator.uniteddeployment.snapshot import (
    SubsetMemory,
    UnitedDeploymentSnapshot,
)
from berth_operator.uniteddeployment.writer import PlanWriter

log = logging.getLogger(__name__)
_DEBOUNCE = 0.05  # pods change in bursts, and one pass serves a whole burst
_DRY_RUN_AGAIN = 60.0  # the admission rule that refused a workload may be lifted without a word


class UnitedDeploymentController(Controller):
    """Reconciles UnitedDeployments by key, and keeps what one pass hands to the next."""

    name, unschedulable_backoff = "uniteddeployment", Backoff(0.02, 0.1)

    def __init__(self, cluster: Manager, settings: UnitedDeploymentSettings) -> None:
        super().__init__(cluster)
        self._cluster, self.workers = cluster, settings.workers
        self._informers = UnitedDeploymentInformers(cluster, self._child_changed)
        self._planner = ReconcilePlanner(cluster.api, self._informers, cluster.shared(FailbackTurns))
        self._reporter = StatusReporter(cluster, self._informers.united_deployments, self._child_changed)
        self._unknown_fields = UnknownFields(cluster.api)
        self._turns = pacing.Turns(self.queue.wake)
        self._memory: dict[str, dict[str, SubsetMemory]] = {}
        self._watching: dict[str, list[str]] = {}
        """By key: the skipped subsets that a node could recover."""
        self._debounced: set[str] = set()

    def start(self) -> None:
        self._informers.united_deployments.subscribe(self._ud_changed, replay=True)
        self._cluster.capacity.subscribe(self._node_improved)

    def _ud_changed(self, old: UnitedDeployment | None, new: UnitedDeployment | None) -> None:
        if new is None or new.terminating:
            # The garbage collector deletes or orphans the children, and must not be undone.
            for ud in filter(None, (old, new)):
                self.queue.forget(ud.key)
                self._turns.leave(ud.key)
                self._reporter.forget(ud.key)
                self._planner.forget(ud.key)
                self._unknown_fields.forget(ud.key)
                self._memory.pop(ud.key, None)
                self._watching.pop(ud.key, None)
        elif old is None or (old.generation, old.resumed) != (new.generation, new.resumed):
            self.queue.add(new.key)
        elif not self._cluster.dispatcher.busy(new.uid) and old.stored_status != new.stored_status:
            self._child_changed(new.key)  # someone else wrote the status

    def _child_changed(self, key: str) -> None:
        if not self._debounced:
            asyncio.get_running_loop().call_later(_DEBOUNCE, self._wake_debounced)
        self._debounced.add(key)

    def _wake_debounced(self) -> None:
        debounced, self._debounced = self._debounced, set()
        for key in debounced:
            if self._informers.united_deployments.get(key) is not None:
                self.queue.wake(key)

    def _node_improved(self, event: NodeEvent) -> None:
        # Recorded here and not by the hints, which the queue does not ask about a key that will run anyway.
        for key, subsets in self._watching.items():
            memory = self._memory[key]
            for name in subsets:
                if (watch := memory[name].watch.after(event)) is not memory[name].watch:
                    memory[name] = replace(memory[name], watch=watch)
        self.queue.announce(event)

    async def reconcile(self, key: str) -> Result:
        """One pass. It is `Unschedulable` while a subset waits for a node, so that the nodes' events wake the key."""
        ud = self._informers.united_deployments.get(key)
        if ud is None or ud.terminating:
            return None
        size = self._planner.size(ud)
        if not self._turns.enter(ud, size):
            return pacing.WAITING
        try:
            return await self._pass(ud, size, self._memory.setdefault(key, {}))
        except StaleSnapshot as stale:
            return Requeue(str(stale))
        finally:
            self._turns.leave(key)

    async def _pass(self, ud: UnitedDeployment, size: int, memory: dict[str, SubsetMemory]) -> Result:
        try:
            snapshot, plan = await self._planner.plan(ud, memory)
        except SubsetFailure as failure:
            self._halt(ud, failure)
            return None
        # No `await` since the plan read the memory, or a node's event would be overwritten.
        self._remember(ud.key, memory, plan)
        if plan.next_at < NEVER:
            self.queue.add_after(ud.key, plan.next_at - time.time())
        if retry := await self._apply(snapshot, plan, size, memory):
            return retry
        for name, refusal in (await self._planner.refusals(snapshot, plan)).items():
            memory[name] = replace(memory[name], refusal=refusal, asked_at=snapshot.now)
        if subsets := self._watching.get(ud.key):
            watches = [memory[name].watch for name in subsets]
            return Unschedulable(
                QueueingHint(
                    "room",
                    lambda event: isinstance(event, NodeEvent) and any(each.could_help(event) for each in watches),
                )
            )
        return None

    def _remember(self, key: str, memory: dict[str, SubsetMemory], plan: ReconcilePlan) -> None:
        memory.clear()
        memory.update(plan.memory)
        skipped = (step.rendering.subset for step in plan.steps if step.schedulability.skipped)
        watching = [name for name in skipped if memory[name].watch.spec is not None]
        if watching and self._memory.get(key) is memory:  # else the object was deleted during the pass
            self._watching[key] = watching
        else:
            self._watching.pop(key, None)

    async def _apply(
        self, snapshot: UnitedDeploymentSnapshot, plan: ReconcilePlan, size: int, memory: dict[str, SubsetMemory]
    ) -> Result:
        at_a_time = pacing.requests_at_a_time(size, len(plan.steps))
        writer = PlanWriter(self._cluster, self._informers, snapshot.ud, plan, memory, at_a_time)
        started, failure = False, None
        try:
            await writer.dry_run()
            await writer.prepare()
            started = True
            await self._reporter.store_decisions(snapshot, plan)
            await writer.apply()
        except SubsetFailure as error:
            failure = error
        if failure and not started:
            self._halt(snapshot.ud, failure)
        else:
            # Asked last, so that no workload waits for what is only a warning.
            unknown, told = await self._unknown_fields.message(snapshot, plan), failure or status.forbidden(plan)
            self._reporter.finish(snapshot, status.after(snapshot, plan, writer.digests, told, unknown), told)
        if failure and failure.reason is not FailureReason.INVALID:
            log.warning("%s %r will be retried: %s", self.queue.name, snapshot.ud.key, failure.message)
            return Requeue(failure.message)
        if failure:
            self.queue.add_after(snapshot.ud.key, _DRY_RUN_AGAIN)
        return None

    def _halt(self, ud: UnitedDeployment, failure: SubsetFailure) -> None:
        snapshot = self._informers.snapshot(ud, None)
        self._reporter.finish(snapshot, status.halted(snapshot, failure), failure)

"""Decides when the arbiter runs a round: after each change that could alter a verdict, and never otherwise."""

import asyncio
import time
from collections.abc import Callable, Container

from berth_core import owners
from berth_core.apis.config.migration import MigrationSettings
from berth_core.objects import durations
from berth_core.objects.pods import Pod
from berth_core.runtime.workqueue import Result
from berth_core.state import Need
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.migration.arbitration.arbiter import Arbiter
from berth_operator.simulation.planner import MovePlanner

_ROUND, _REREAD = "round", "reread"
_REST = 30
"""The pause between rounds, as a multiple of the last round's CPU time, so that a long queue cannot fill a CPU."""
_REST_AFTER_PLAN = 3
"""The same for a plan, which gives way to other tasks while it is made."""


class ArbitrationController(Controller):
    """Runs the rounds. It has one key for a round, and one for trying again to read the workloads that it could not."""

    name, needs, workers = "arbitration", (Need.MIGRATION_JOBS, Need.OWNERS), 1

    def __init__(
        self, manager: Manager, settings: MigrationSettings, evicted: Container[str], on_verdict: Callable[[str], None]
    ) -> None:
        super().__init__(manager)
        self._interval = durations.parse(settings.arbitration_args.interval)
        self._rest = 0.0
        self._planner = manager.shared(MovePlanner)
        self.arbiter = Arbiter(
            settings,
            manager.migration_jobs,
            manager.pods,
            manager.owners,
            own_namespace=manager.namespace,
            evicted=evicted,
            on_verdict=on_verdict,
            on_change=self._plan_round,
            now=manager.now,
        )

    def start(self) -> None:
        self._planner.follow(self.arbiter.touch)
        self.arbiter.touch()

    async def reconcile(self, key: str) -> Result:
        arbiter = self.arbiter
        if key == _REREAD:
            arbiter.forget_unreadable()
            return None
        # Before the round, so that these pods' jobs keep their place in the order.
        if (queue := arbiter.queue()).unread:
            await asyncio.gather(*map(self._read, queue.unread))
            if (queue := arbiter.queue()).unread:
                self._plan_round()
        if queue.candidates:
            began = time.thread_time()
            planned = await self._planner.plan(queue.candidates, arbiter.filters, queue.starting)
            planned_at = time.thread_time()
            arbiter.run_round(planned)
            self._rest = _REST_AFTER_PLAN * (planned_at - began) + _REST * (time.thread_time() - planned_at)
        return None

    async def _read(self, pod: Pod) -> None:
        if not await self.arbiter.read(pod):
            self.queue.add_after(_REREAD, owners.READ_LASTS / 3)  # no watch tells of a mended permission or server

    def _plan_round(self) -> None:
        self.queue.add_after(_ROUND, max(self._interval, self._rest))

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

_ROUND, _REREAD = "round", "reread"
_REST = 30
"""The pause between rounds, as a multiple of the last round's CPU time, so that a long queue cannot fill a CPU."""


class ArbitrationController(Controller):
    """Runs the rounds. It has one key for a round, and one for trying again to read the workloads that it could not."""

    name, needs, workers = "arbitration", (Need.MIGRATION_JOBS, Need.OWNERS), 1

    def __init__(
        self, manager: Manager, settings: MigrationSettings, evicted: Container[str], on_verdict: Callable[[str], None]
    ) -> None:
        super().__init__(manager)
        self._interval = durations.parse(settings.arbitration_args.interval)
        self._rest = 0.0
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
        self.arbiter.touch()

    async def reconcile(self, key: str) -> Result:
        arbiter = self.arbiter
        if key == _REREAD:
            arbiter.forget_unreadable()
        elif unread := self._round(partly=False):
            await asyncio.gather(*map(self._read, unread))
            if self._round(partly=True):
                self._plan_round()
        return None

    async def _read(self, pod: Pod) -> None:
        if not await self.arbiter.read(pod):
            self.queue.add_after(_REREAD, owners.READ_LASTS / 3)  # no watch tells of a mended permission or server

    def _round(self, *, partly: bool) -> list[Pod]:
        began = time.thread_time()
        unread = self.arbiter.run_round(partly=partly)
        self._rest = _REST * (time.thread_time() - began)
        return unread

    def _plan_round(self) -> None:
        self.queue.add_after(_ROUND, max(self._interval, self._rest))

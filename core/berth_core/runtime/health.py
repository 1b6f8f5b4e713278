"""The watchdog that tells whether the process still works.

Probes answer from another thread, so an answer proves nothing.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import NoReturn

log = logging.getLogger(__name__)
Check = Callable[[], str]
"""A function that says what is wrong, or returns an empty string. It runs on the main loop, every second."""

STUCK_AFTER = 7.0
"""The seconds without an iteration of the event loop after which the process counts as stuck."""
_BEAT = 1.0
_CHECKS: ContextVar[list[Check]] = ContextVar("checks")


class Watchdog:
    """Runs the checks of all tasks that are created after it, and notices when the event loop is stuck."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._beat_at, self._problem = clock, math.inf, ""
        self._checks: list[Check] = []
        _CHECKS.set(self._checks)

    def stalled_for(self) -> float:
        """Seconds since the event loop last ran the checks. Any thread may ask."""
        return max(0.0, self._clock() - self._beat_at)

    def problem(self) -> str:
        """Why the process should be restarted; empty if all is well. Any thread may ask."""
        stalled = self.stalled_for()
        return f"the event loop has been stuck for {stalled:.0f} s" if stalled > STUCK_AFTER else self._problem

    async def run(self) -> NoReturn:
        while True:
            problem = "; ".join(found for check in self._checks if (found := check()))
            if problem and problem != self._problem:
                log.error("/healthz fails: %s", problem)
            self._problem, self._beat_at = problem, self._clock()
            await asyncio.sleep(_BEAT)


@contextlib.contextmanager
def checked(check: Check) -> Iterator[None]:
    """A block during which the process's watchdog, if it has one, runs the check."""
    checks = _CHECKS.get([])
    checks.append(check)
    try:
        yield
    finally:
        checks.remove(check)

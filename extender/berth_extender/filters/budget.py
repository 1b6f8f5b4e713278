"""How long one call may go on judging nodes."""

import time
from collections.abc import Sequence

_SHORT = 0.002


class Budget:
    """Seconds of this thread's CPU time, from now. Waiting for a core does not use them up.

    Reading the CPU clock is a system call, at which a busy kernel gives the core away. Most calls are short, so the
    wall clock stands in until the first reading.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds, self._created = seconds, time.perf_counter()
        self._zero: float | None = None
        """What the CPU clock is taken to have shown at the start."""

    def used(self) -> float:
        if self._zero is None:
            self._zero = time.thread_time() - (time.perf_counter() - self._created)
        return time.thread_time() - self._zero

    def spent(self) -> bool:
        elapsed = time.perf_counter() - self._created
        if self._zero is None and elapsed >= _SHORT:
            self.used()
        return elapsed >= self._seconds and self.used() >= self._seconds

    def stops(self, names: Sequence[str], verdicts: Sequence[object], last: int) -> bool:
        """Asked after each node that was judged afresh, at position `last`: whether to leave the rest unjudged."""
        return self.spent()

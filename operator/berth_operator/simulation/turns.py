"""Long searches are generators that yield between small pieces of work. This runs one beside the other tasks."""

import asyncio
import time
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

T = TypeVar("T")
Steps = Generator[None, None, T]

_LONGEST_TURN = 0.002
_PAUSE = 3


async def in_turns(steps: Iterable[None], out_of_time: Callable[[], bool] = lambda: False) -> None:
    turn_ends = time.monotonic() + _LONGEST_TURN
    for _ in steps:
        if out_of_time():
            return
        if time.monotonic() >= turn_ends:
            await asyncio.sleep(0)
            turn_ends = time.monotonic() + _LONGEST_TURN


class Pacer:
    """Pauses between one controller's searches, so that they take at most a quarter of the operator's time."""

    def __init__(self) -> None:
        self._began = self._pause_until = 0.0

    async def begin(self) -> None:
        await asyncio.sleep(self._pause_until - time.monotonic())
        self._began = time.monotonic()

    def end(self) -> float:
        """How long the search took."""
        took = time.monotonic() - self._began
        self._pause_until = time.monotonic() + _PAUSE * took
        return took

"""Runs a coroutine as the whole process."""

import asyncio
import gc
import signal
from collections.abc import Coroutine
from contextvars import ContextVar
from typing import Any, TypeVar

from berth_core.errors import BerthError
from berth_core.runtime import loops

T = TypeVar("T")
_SIGNALLED_AGAIN: ContextVar[asyncio.Event] = ContextVar("signalled_again")


class Interrupted(Exception):
    """Raised when a signal has ended the main coroutine, which has cleaned up."""

    def __init__(self, number: int) -> None:
        self.number = number


def run(main: Coroutine[Any, Any, T]) -> T:
    """Run `main` on a new event loop, and return its result.

    SIGINT and SIGTERM cancel it and raise `Interrupted`. A `BerthError` is unwrapped from any exception group.
    """
    try:
        with asyncio.Runner(loop_factory=loops.new_event_loop) as runner:
            return runner.run(_until_signal(main))
    except ExceptionGroup as group:
        if (first := explanation(group)) is None:
            raise
        raise first from None


def explanation(error: BaseException) -> BerthError | None:
    """The first `BerthError` in an exception group that has nothing else, or the error itself if it is one."""
    if not isinstance(error, BaseExceptionGroup):
        return error if isinstance(error, BerthError) else None
    found = [explanation(each) for each in error.exceptions]
    return found[0] if all(found) else None


async def second_signal() -> None:
    """Return once `run` has had a second SIGINT or SIGTERM, by which a user asks a clean-up to hurry."""
    await _SIGNALLED_AGAIN.get(asyncio.Event()).wait()


async def _until_signal(main: Coroutine[Any, Any, T]) -> T:
    _SIGNALLED_AGAIN.set(again := asyncio.Event())
    loop, task = asyncio.get_running_loop(), asyncio.create_task(main)
    received: list[int] = []

    def stop(number: int) -> None:
        # Only the first: a second cancellation would cut the clean-up short.
        if not received:
            received.append(number)
            task.cancel()
        else:
            again.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop, number)
    try:
        return await task
    except asyncio.CancelledError:
        if not received:
            raise
        raise Interrupted(received[0]) from None


def freeze_gc() -> None:
    """Exempt the existing objects from garbage collection, which would walk every record.

    Call it once informers are synced.
    """
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)

"""Runs a long search beside the other tasks. A search is a generator that yields between small pieces of work."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Generator, Iterable
from typing import TypeVar

T = TypeVar("T")
Steps = Generator[None, None, T]

_SLICE_SECONDS = 0.002


async def result(steps: Steps[T]) -> T:
    """Take all the steps, and return what they come to."""
    found: list[T] = []

    def taken() -> Steps[None]:
        found.append((yield from steps))

    await run(taken())
    return found[0]


async def run(steps: Iterable[None], deadline: float = math.inf) -> None:
    """Take the steps until they end or `time.monotonic()` reaches the deadline."""
    slice_ends = time.monotonic() + _SLICE_SECONDS
    for _ in steps:
        if (now := time.monotonic()) >= deadline:
            return
        if now >= slice_ends:
            await asyncio.sleep(0)
            slice_ends = time.monotonic() + _SLICE_SECONDS


async def each(items: Iterable[T]) -> AsyncIterator[T]:
    """The items, for a loop that awaits but may never suspend."""
    slice_ends = time.monotonic() + _SLICE_SECONDS
    for item in items:
        yield item
        if time.monotonic() >= slice_ends:
            await asyncio.sleep(0)
            slice_ends = time.monotonic() + _SLICE_SECONDS

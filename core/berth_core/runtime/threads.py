"""Runs a coroutine on an event loop in a thread of its own, so that it never waits for the main loop."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from berth_core.runtime import loops

T = TypeVar("T")


async def run(name: str, main: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Run `main` in a new thread, and return or raise what it does.

    Cancelling cancels `main`, and waits for its clean-up.
    """
    loop = loops.new_event_loop()
    task = loop.create_task(main())
    ended: concurrent.futures.Future[None] = concurrent.futures.Future()
    ended.set_running_or_notify_cancel()  # so that only the thread can end it

    def drive() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([task]))
        ended.set_result(None)

    threading.Thread(target=drive, name=name, daemon=True).start()
    finished = asyncio.wrap_future(ended)
    try:
        await asyncio.shield(finished)
    finally:
        with contextlib.suppress(RuntimeError):  # the loop has ended
            loop.call_soon_threadsafe(task.cancel)
        await finished
    return task.result()


async def call(loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, T]) -> T:
    """Await a coroutine on another thread's loop, which owns the state that it reads."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, loop))

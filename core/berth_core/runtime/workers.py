"""Runs a reconciler on the keys of a queue."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from typing import NoReturn

from berth_core.kube.client import ApiError
from berth_core.runtime import health
from berth_core.runtime.workqueue import Requeue, Result, WorkQueue

log = logging.getLogger(__name__)
_TICK = 0.001  # an event loop rounds a shorter wait down to none, and would spin
_STUCK_AFTER = 900.0


async def work(queue: WorkQueue, reconcile: Callable[[str], Awaitable[Result]], *, workers: int = 16) -> NoReturn:
    """Call `reconcile` with each active key, until cancelled. A key whose run raises is retried with backoff."""
    changed = asyncio.Event()
    queue.on_change = changed.set
    free = asyncio.Semaphore(workers)

    async def run(key: str) -> None:
        try:
            result = await reconcile(key)
        except (Exception, asyncio.CancelledError) as error:
            # A run that merely awaited something cancelled has failed, and must not keep its key for ever.
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                raise
            if isinstance(error, ApiError):
                level = logging.DEBUG if error.status == 409 else logging.WARNING
                log.log(level, "%s %r will be retried: %s", queue.name, key, error)
            else:
                log.exception("%s %r failed and will be retried", queue.name, key)
            queue.done(key, error)
        else:
            if isinstance(result, Requeue):
                log.debug("%s %r will be retried: %s", queue.name, key, result.why)
            queue.done(key, result)
        finally:
            free.release()

    def stuck() -> str:
        key, seconds = queue.longest_run()
        return f"{queue.name} {key!r} has been running for over {_STUCK_AFTER:.0f} s" if seconds > _STUCK_AFTER else ""

    with health.checked(stuck):
        async with asyncio.TaskGroup() as running:
            while True:
                await free.acquire()
                while (key := queue.pop(workers)) is None:
                    changed.clear()
                    idle = queue.idle_for()
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(None if idle is None else max(idle, _TICK)):
                            await changed.wait()
                running.create_task(run(key))
    raise AssertionError("the loop ends only by cancellation")

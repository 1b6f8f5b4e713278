"""Orders a watch's events for kopf, so that a flood in one namespace delays no other.

kopf takes one event in each pass of the event loop. In the order of the watch, an event would wait for the whole flood.
"""

import asyncio
import itertools
from collections.abc import AsyncGenerator, AsyncIterator

from berth_core.kube.client import WatchEvent
from berth_core.objects.records import identify
from berth_core.runtime.heaps import FairHeap

_BOOKMARK = "BOOKMARK"


class _Backlog:
    """The events that have been read and not yet passed on. Of each object it keeps the newest."""

    def __init__(self) -> None:
        self.events: dict[str, tuple[str, WatchEvent]] = {}
        """By the object's UID, with its namespace."""
        self.last: WatchEvent | None = None
        self.changed = asyncio.Event()
        self._order, self._arrivals = FairHeap(), itertools.count()

    async def fill(self, events: AsyncIterator[WatchEvent]) -> None:
        try:
            async for event in events:
                self.last = event
                if event.type != _BOOKMARK:
                    self._add(event)
        finally:
            self.changed.set()

    def _add(self, event: WatchEvent) -> None:
        seen = identify(event.object)
        namespace = seen.key.rpartition("/")[0]
        if seen.uid not in self.events:
            self._order.set(namespace, seen.uid, (0, next(self._arrivals)))
        self.events[seen.uid] = namespace, event
        self.changed.set()

    def take(self) -> WatchEvent | None:
        if (uid := self._order.begin_turn()) is None:
            return None
        namespace, event = self.events.pop(uid)
        self._order.remove(namespace, uid)
        self._order.end_turn(namespace)
        return event


async def fairly(events: AsyncIterator[WatchEvent]) -> AsyncGenerator[WatchEvent, None]:
    """The newest event of each object, with namespaces taking turns. A last bookmark says where the watch has ended."""
    backlog = _Backlog()
    reader = asyncio.create_task(backlog.fill(events))
    try:
        while backlog.events or not reader.done():
            if (event := backlog.take()) is not None:
                yield event
            else:
                backlog.changed.clear()
                await backlog.changed.wait()
        if backlog.last is not None:
            yield WatchEvent(_BOOKMARK, backlog.last.object)
        await reader
    finally:
        # It must not wait: at exit the event loop closes this generator, and kopf's around it, all at once.
        reader.cancel()
        reader.add_done_callback(lambda task: task.cancelled() or task.exception())

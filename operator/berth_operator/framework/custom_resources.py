"""The store of a custom resource. kopf's watch is its only one, and plain lists supply what kopf does not tell.

kopf signals neither the end of a list nor the deletions that it missed between two watches. So the store is listed at
the start, on taking the lead, and whenever kopf has opened a watch, which it does every five minutes. While kopf has
none open, the store is listed every few seconds, and after a minute of that the probes fail.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator

import msgspec

from berth_core.kube.client import Api, ApiError
from berth_core.kube.resources import MIGRATION_JOBS, UNITED_DEPLOYMENTS, WORKLOAD_SPREADS, Resource
from berth_core.objects.records import Encoded, identify
from berth_core.runtime.informer import CONNECTED, Informer, Reflector
from berth_core.runtime.store import R

HANDLED = (UNITED_DEPLOYMENTS, WORKLOAD_SPREADS, MIGRATION_JOBS)
"""The resources that have a kopf handler."""
_WATCH_PATIENCE = 5.0


class CustomResourceStore(Informer[R]):
    """The records of one custom resource, from kopf's events and from lists.

    An event and a list may overtake each other, and neither brings back an object that the other showed deleted.
    """

    def __init__(self, api: Api, resource: Resource, decode: Callable[[Encoded], R]) -> None:
        super().__init__(api, resource, decode)
        self.lister = _Lister(api, self)
        self.deleted_during_list: set[str] | None = None
        """UIDs; None between lists."""

    def observe(self, event_type: str | None, body: object) -> None:
        """Take in an event from kopf."""
        encoded = msgspec.json.encode(body)
        seen = identify(encoded)
        if event_type == "DELETED":
            if self.deleted_during_list is not None:
                self.deleted_during_list.add(seen.uid)
            self.remove(seen.key, seen.uid)
        elif seen.version > self._position:  # else the last list has shown it, or its deletion
            super().put(encoded)

    def put(self, encoded: Encoded) -> str:
        with contextlib.suppress(ValueError):  # the store counts it as undecodable
            seen = identify(encoded)
            known = self.get(seen.key)
            if seen.uid in (self.deleted_during_list or ()) or (known is not None and known.version >= seen.version):
                return seen.key
        return super().put(encoded)


class _Lister(Reflector):
    """A reflector that makes the lists, and leaves the watching to kopf."""

    def __init__(self, api: Api, store: CustomResourceStore[R]) -> None:
        super().__init__(api, [store])
        self._store = store
        self._one_list = asyncio.Lock()
        self._watch_opened = asyncio.Event()
        self._watch_closed = asyncio.Event()
        """Each watch has its own."""

    @contextlib.contextmanager
    def watched_by_kopf(self) -> Iterator[None]:
        """Marks the time for which one of kopf's watches is open."""
        closed = self._watch_closed = asyncio.Event()
        self._watch_opened.set()
        CONNECTED.labels(self.resource.full_name).set(1)
        try:
            yield
        finally:
            CONNECTED.labels(self.resource.full_name).set(0)
            self._watch_opened.clear()
            closed.set()

    async def _list(self) -> None:
        async with self._one_list:
            self._store.deleted_during_list = set()
            try:
                await super()._list()
            finally:
                self._store.deleted_during_list = None

    async def _watch(self) -> None:
        try:
            await asyncio.wait_for(self._watch_opened.wait(), _WATCH_PATIENCE)
        except TimeoutError:
            raise ApiError(410, "kopf has no watch open") from None  # 410 leads to another list
        closed, self._opened = self._watch_closed, time.monotonic()
        await self._list()
        await closed.wait()

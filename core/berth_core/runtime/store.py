"""Records by key, with indexes and change listeners. No I/O: an informer or kopf feeds it."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Collection, Container, Hashable, Iterable
from typing import Generic, TypeVar

from prometheus_client import Counter

from berth_core.kube.resources import Resource
from berth_core.objects.records import Encoded, Record, identify

R = TypeVar("R", bound=Record)
Listener = Callable[[R | None, R | None], None]
"""Called with (old, new) once the store and its indexes show the change; None means absent."""

log = logging.getLogger(__name__)
UNDECODABLE = Counter("berth_cache_undecodable_total", "Objects skipped as undecodable.", ["resource"])
LISTENER_ERRORS = Counter("berth_cache_listener_errors_total", "Change listeners that raised.", ["resource"])


class Index(Generic[R]):
    """A store's records grouped by some value, such as pods by node, so that a lookup needs no scan."""

    def __init__(self, values_of: Callable[[R], Iterable[Hashable]]) -> None:
        self._values_of = values_of
        self._groups: dict[Hashable, dict[str, R]] = {}

    def __getitem__(self, value: Hashable) -> Collection[R]:
        """A live view: copy it before any await."""
        return self._groups.get(value, {}).values()

    def copy(self) -> dict[Hashable, list[R]]:
        """The groups as they are now."""
        return {value: list(group.values()) for value, group in self._groups.items()}

    def update(self, old: R | None, new: R | None) -> None:
        if old is not None:
            for value in self._values_of(old):
                group = self._groups.get(value, {})
                if group.pop(old.key, None) is not None and not group:
                    del self._groups[value]
        if new is not None:
            for value in self._values_of(new):
                self._groups.setdefault(value, {})[new.key] = new


class Store(Generic[R]):
    """The records of one resource by key, with indexes and change listeners.

    A record never goes back to an older version, so a late watch event cannot undo a write's reply.
    """

    def __init__(self, resource: Resource, decode: Callable[[Encoded], R]) -> None:
        self.resource = resource
        self.synced = asyncio.Event()
        """Set once the first full list is in."""
        self._decode = decode
        self._records: dict[str, R] = {}
        self._indexes: list[Index[R]] = []
        self._listeners: list[tuple[Listener[R], bool]] = []
        self._changed = asyncio.Event()

    def __len__(self) -> int:
        return len(self._records)

    def get(self, key: str) -> R | None:
        return self._records.get(key)

    def values(self) -> Collection[R]:
        """A live view: copy it before any await."""
        return self._records.values()

    def index(self, values_of: Callable[[R], Iterable[Hashable]]) -> Index[R]:
        index = Index(values_of)
        for record in self._records.values():
            index.update(None, record)
        self._indexes.append(index)
        return index

    def subscribe(self, listener: Listener[R], *, replay: bool = False) -> None:
        """Call `listener` on every change after the first list. With `replay`, that list counts too, as additions.

        A name that was deleted and created again arrives as a deletion and then an addition.
        """
        self._listeners.append((listener, replay))
        if replay:
            for record in list(self._records.values()):
                listener(None, record)

    async def until(self, holds: Callable[[], bool], longest: float) -> None:
        """Wait until `holds` is true, but for at most `longest` seconds. It is asked again after each change."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(longest):
                while not holds():
                    self._changed.clear()
                    await self._changed.wait()

    def put(self, encoded: Encoded) -> str:
        """Take in an object and return its key. An undecodable one leaves its last good record standing."""
        try:
            record = self._decode(encoded)
        except Exception as error:
            return self._skip(encoded, error)
        old = self._records.get(record.key)
        if old is not None and record.version <= old.version:
            return old.key  # a list keeps every key until its end, and this one takes no more memory
        if old is not None and old.uid == record.uid:
            self._change(old, record)
        else:
            self._replace(old, record)
        return record.key

    def absorb(self, encoded: Encoded) -> None:
        """Take in the reply to a write. It adds nothing, since the object's deletion may have come first."""
        written = identify(encoded)
        if (known := self._records.get(written.key)) is not None and known.uid == written.uid:
            self.put(encoded)

    def suppose(self, record: R) -> None:
        """Put a changed copy in its record's place, to forecast on a listing. Never call it on a store with a watch."""
        if (old := self._records.get(record.key)) is not None and old.uid == record.uid:
            self._change(old, record)

    def remove(self, key: str, uid: str) -> None:
        if (old := self._records.get(key)) is not None and old.uid == uid:
            self._change(old, None)

    def prune(self, listed: Container[str], version: int) -> None:
        """Drop what a full list lacks, sparing records newer than the list's `version`."""
        for old in [record for key, record in self._records.items() if key not in listed]:
            if old.version <= version:
                self._change(old, None)

    def _skip(self, encoded: Encoded, error: Exception) -> str:
        UNDECODABLE.labels(self.resource.full_name).inc()
        try:
            skipped = identify(encoded)
        except ValueError:
            log.warning("skipped a nameless object in %s: %r", self.resource.plural, error)
            return ""
        log.warning("skipped %s %r: %r", self.resource.kind, skipped.key, error)
        old = self._records.get(skipped.key)
        if old is not None and old.uid != skipped.uid and old.version < skipped.version:
            self._change(old, None)
        return skipped.key

    def _replace(self, old: R | None, new: R) -> None:
        if old is not None:
            self._change(old, None)
        self._change(None, new)

    def _change(self, old: R | None, new: R | None) -> None:
        if new is not None:
            self._records[new.key] = new
        elif old is not None:
            del self._records[old.key]
        for index in self._indexes:
            index.update(old, new)
        self._changed.set()
        synced = self.synced.is_set()
        for listener, replay in self._listeners:
            if synced or replay:
                try:
                    listener(old, new)
                except Exception:
                    LISTENER_ERRORS.labels(self.resource.full_name).inc()
                    log.exception("a listener on %s failed", self.resource.plural)

"""The order in which objects get a lane's capacity. No I/O."""

import itertools

from berth_core.runtime.heaps import FairHeap


class LaneQueue:
    """The objects whose next write waits in one lane. Namespaces take turns, so that one's flood delays no other."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._running = capacity, 0
        self._waiting = FairHeap()
        self._namespace_of: dict[str, str] = {}
        self._arrivals = itertools.count()

    def waiting(self, namespace: str | None = None) -> int:
        """How many objects wait, in all or in one namespace."""
        return len(self._namespace_of) if namespace is None else self._waiting.count(namespace)

    def add(self, object_id: str, namespace: str) -> None:
        """Queue an object. One that already waits keeps its place."""
        if object_id not in self._namespace_of:
            self._namespace_of[object_id] = namespace
            self._waiting.set(namespace, object_id, (0, next(self._arrivals)))

    def discard(self, object_id: str) -> None:
        if object_id in self._namespace_of:
            self._waiting.remove(self._namespace_of.pop(object_id), object_id)

    def pop(self) -> str | None:
        """The object whose write may be sent now, if any. It takes one slot of the lane until `done`."""
        if not self._namespace_of or self._running >= self._capacity:
            return None
        if (object_id := self._waiting.begin_turn(self._capacity)) is not None:
            self.discard(object_id)
            self._running += 1
        return object_id

    def done(self, namespace: str) -> None:
        """Free the slot that `pop` gave to an object of this namespace."""
        self._waiting.end_turn(namespace)
        self._running -= 1

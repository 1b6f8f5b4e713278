"""The heaps that order a work queue's keys and the dispatcher's writes."""

import collections
import heapq
import itertools

Rank = tuple[float, int]
"""A deadline or a negated priority, then a number that breaks ties. The least comes first."""


class Heap:
    """A heap of keys by rank. Setting a key's rank again replaces the earlier one."""

    def __init__(self) -> None:
        self.ranks: dict[str, Rank] = {}
        self._heap: list[tuple[Rank, str]] = []

    def set(self, key: str, rank: Rank) -> None:
        if self.ranks.get(key) != rank:
            self.ranks[key] = rank
            heapq.heappush(self._heap, (rank, key))
            if len(self._heap) > 2 * len(self.ranks) + 64:
                self._heap = sorted((rank, key) for key, rank in self.ranks.items())

    def first(self) -> tuple[float, str] | None:
        """The deadline or negated priority of the first key, and that key. None if the heap is empty."""
        while self._heap:
            rank, key = self._heap[0]
            if self.ranks.get(key) == rank:
                return rank[0], key
            heapq.heappop(self._heap)
        return None


class FairHeap:
    """A heap of keys for each namespace. Namespaces whose first keys have equal priority take turns."""

    def __init__(self) -> None:
        self._keys: dict[str, Heap] = {}
        self._namespaces = Heap()
        """By the priority of their first key, and then by how long they have waited for a turn."""
        self._turns = itertools.count()
        self._running = collections.Counter[str]()
        """By namespace, the turns that have not ended."""

    def set(self, namespace: str, key: str, rank: Rank) -> None:
        self._keys.setdefault(namespace, Heap()).set(key, rank)
        self._rank(namespace)

    def remove(self, namespace: str, key: str) -> None:
        del self._keys[namespace].ranks[key]
        self._rank(namespace)

    def count(self, namespace: str) -> int:
        return len(self._keys[namespace].ranks) if namespace in self._keys else 0

    def begin_turn(self, capacity: int | None = None) -> str | None:
        """The next key, which the caller removes. Its namespace goes to the back of the line.

        Of `capacity` turns at once, a quarter stay out of any one namespace's reach, in case all of its turns are slow.
        """
        most = capacity and capacity - capacity // 4
        full = next((name for name, count in self._running.items() if name and count == most), None)
        skipped = None if full is None else self._namespaces.ranks.pop(full, None)
        first = self._namespaces.first()
        if full is not None and skipped is not None:
            self._namespaces.set(full, skipped)
        if first is None:
            return None
        priority, namespace = first
        self._namespaces.set(namespace, (priority, next(self._turns)))
        self._running[namespace] += 1
        chosen = self._keys[namespace].first()
        assert chosen is not None
        return chosen[1]

    def end_turn(self, namespace: str) -> None:
        """Note that the work on a key from `begin_turn` has ended."""
        self._running[namespace] -= 1
        if not self._running[namespace]:
            del self._running[namespace]

    def _rank(self, namespace: str) -> None:
        if (first := self._keys[namespace].first()) is None:
            del self._keys[namespace], self._namespaces.ranks[namespace]
        else:
            waiting = self._namespaces.ranks.get(namespace)
            self._namespaces.set(namespace, (first[0], waiting[1] if waiting else next(self._turns)))

"""The work queue: a key is active, backing off, unschedulable until the cluster changes, or in flight.

It does no I/O and never sleeps. `workers.work` drives it; a test drives it with its own clock.
"""

import itertools
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

from prometheus_client import Counter, Gauge

from berth_core.runtime.heaps import FairHeap, Heap

log = logging.getLogger(__name__)
DEPTH = Gauge("berth_queue_depth", "Keys in each part of a queue.", ["queue", "state"])
WAKEUPS = Counter("berth_queue_wakeups_total", "Unschedulable keys woken.", ["queue", "cause"])
RUNS = Counter("berth_queue_runs_total", "Finished runs of a key.", ["queue", "outcome"])
RESCUES = Counter(
    "berth_queue_sweep_rescues_total",
    "Keys that succeeded only after the sweep; each suggests a missing hint.",
    ["queue"],
)


class ClusterEvent(Protocol):
    """A change in the cluster that may let an unschedulable key succeed."""

    @property
    def cause(self) -> str:
        """A metric label, so one of a few fixed words."""


@dataclass(frozen=True, slots=True)
class QueueingHint:
    """A test of whether a cluster event could remove what made a key unschedulable."""

    name: str
    helps: Callable[[ClusterEvent], bool]


class Unschedulable:
    """A reconciler's answer when its key must wait for a cluster event that one of the hints accepts, or for `wake`.

    With no hints, any cluster event wakes the key. Unless `tried`, the run says nothing about the key's earlier
    errors, whose backoff goes on growing.
    """

    def __init__(self, *hints: QueueingHint, tried: bool = True) -> None:
        self.hints, self.tried = hints, tried


@dataclass(frozen=True, slots=True)
class Requeue:
    """A reconciler's answer when it cannot finish yet, as when an informer lags. The key runs again after a backoff."""

    why: str


@dataclass(frozen=True, slots=True)
class RequeueAfter:
    """A reconciler's answer when it is done for now, and has more to do in so many seconds."""

    seconds: float


Result = Unschedulable | Requeue | RequeueAfter | None
"""What a reconciler returns. None means that it is done until the next change."""


@dataclass(frozen=True, slots=True)
class Backoff:
    """A delay in seconds that doubles with each failure, from `first` up to `longest`."""

    first: float = 1.0
    longest: float = 10.0

    def delay(self, failures: int) -> float:
        return min(self.first * 2.0 ** min(failures - 1, 64), self.longest)


class State(StrEnum):
    """Where a key is in the queue. The values are metric labels."""

    ACTIVE = "active"
    BACKOFF = "backoff"
    UNSCHEDULABLE = "unschedulable"
    IN_FLIGHT = "in_flight"


@dataclass(slots=True)
class _Entry:
    namespace: str
    priority: int
    arrival: int
    state: State | None = None
    popped_at: float = 0.0
    errors: int = 0
    unschedulable_runs: int = 0
    failed_at: float = 0.0
    not_before: float = 0.0
    hints: tuple[QueueingHint, ...] = ()
    swept: bool = False
    # What happened to the key while it was in flight.
    events: list[ClusterEvent] = field(default_factory=list)
    added: bool = False
    woken: bool = False
    forgotten: bool = False


def namespace_in(key: str) -> str:
    """The part of the key before its last slash."""
    return key.rpartition("/")[0]


class WorkQueue:
    """The keys that wait for a reconciler. Each is queued once, and never runs on two workers at a time.

    Namespaces take turns, so that one's flood does not starve another. Where a key does not begin with its namespace,
    `namespace_of` may say whose it is. `priority_of` ranks a key that enters the queue, also by a timer or by `wake`.
    """

    def __init__(
        self,
        name: str,
        *,
        clock: Callable[[], float] = time.monotonic,
        error_backoff: Backoff = Backoff(),
        unschedulable_backoff: Backoff = Backoff(),
        sweep_every: float = 30.0,
        sweep_after: float = 300.0,
        namespace_of: Callable[[str], str] = namespace_in,
        priority_of: Callable[[str], int] = lambda key: 0,
    ) -> None:
        self.name = name
        self.on_change: Callable[[], None] = lambda: None
        """Called whenever `pop` or `idle_for` may have a new answer."""
        self._clock, self._namespace_of, self._priority_of = clock, namespace_of, priority_of
        self._error_backoff, self._unschedulable_backoff = error_backoff, unschedulable_backoff
        self._sweep_every, self._sweep_after = sweep_every, sweep_after
        self._next_sweep = clock() + sweep_every
        self._arrivals = itertools.count()
        self._entries: dict[str, _Entry] = {}
        self._in: dict[State, dict[str, _Entry]] = {state: {} for state in State}
        self._active, self._backoff, self._timers = FairHeap(), Heap(), Heap()
        for state, keys in self._in.items():
            DEPTH.labels(name, state).set_function(keys.__len__)

    def state(self, key: str) -> State | None:
        entry = self._entries.get(key)
        return entry.state if entry else None

    def depth(self, state: State) -> int:
        return len(self._in[state])

    @property
    def in_flight_events(self) -> int:
        """How many cluster events are kept for keys in flight."""
        return sum(len(entry.events) for entry in self._in[State.IN_FLIGHT].values())

    def longest_run(self) -> tuple[str, float]:
        """The key that has been in flight longest, and for how many seconds."""
        for key, entry in self._in[State.IN_FLIGHT].items():
            return key, self._clock() - entry.popped_at
        return "", 0.0

    def add(self, key: str, priority: int | None = None) -> None:
        """Run the key as soon as possible, from wherever it waits: its own object changed."""
        entry = self._entries.get(key)
        if entry is None:
            entry = self._entries[key] = _Entry(self._namespace_of(key), self._priority_of(key), next(self._arrivals))
        if priority is not None:
            entry.priority = priority
        if entry.state is State.IN_FLIGHT:
            entry.added = True
        else:
            entry.swept = False
            self._move(key, entry, State.ACTIVE)

    def wake(self, key: str, cause: str = "dependent") -> None:
        """Run the key once it has served any backoff: something that it depends on changed."""
        entry = self._entries.get(key)
        if entry is None:
            self.add(key)
        elif entry.state is State.IN_FLIGHT:
            entry.woken = True
        elif entry.state is State.UNSCHEDULABLE:
            self._unpark(key, entry, cause)

    def add_after(self, key: str, delay: float) -> None:
        """Add the key at a deadline. A key has one timer, which keeps the earliest deadline."""
        entry = self._entries.get(key)
        if entry is not None and entry.forgotten and not entry.added:
            return
        rank = (self._clock() + delay, 0)
        self._timers.set(key, min(rank, self._timers.ranks.get(key, rank)))
        self.on_change()

    def forget(self, key: str) -> None:
        """Remove the key everywhere: its object is gone."""
        self._timers.ranks.pop(key, None)
        entry = self._entries.get(key)
        if entry is not None and entry.state is State.IN_FLIGHT:
            entry.forgotten, entry.added, entry.woken = True, False, False
        elif entry is not None:
            self._move(key, entry, None)

    def announce(self, event: ClusterEvent) -> None:
        """Wake the parked keys that the cluster event could help. Update the stores first."""
        for entry in self._in[State.IN_FLIGHT].values():
            entry.events.append(event)
        pool = self._in[State.UNSCHEDULABLE]
        for key, entry in [item for item in pool.items() if _helps(item[1].hints, event)]:
            self._unpark(key, entry, event.cause)

    def pop(self, workers: int | None = None) -> str | None:
        """Take the next active key, if any. Its timer is spent: the run sets the next one.

        Given the number of `workers`, it keeps one namespace from occupying them all.
        """
        self._release_due()
        key = self._active.begin_turn(workers)
        if key is not None:
            self._timers.ranks.pop(key, None)
            entry = self._entries[key]
            entry.popped_at = self._clock()
            self._move(key, entry, State.IN_FLIGHT)
        return key

    def done(self, key: str, result: BaseException | Result = None) -> None:
        """End the run of a key, with what its reconciler returned or raised."""
        entry = self._in[State.IN_FLIGHT][key]
        self._active.end_turn(entry.namespace)
        if isinstance(result, RequeueAfter):
            self.add_after(key, result.seconds)
            result = None
        unschedulable = result if isinstance(result, Unschedulable) else None
        RUNS.labels(self.name, _outcome(result)).inc()
        events, added, woken = entry.events, entry.added, entry.woken
        entry.events, entry.added, entry.woken = [], False, False
        swept, entry.swept = entry.swept, False
        entry.arrival = next(self._arrivals)
        if result is None or entry.forgotten:
            if swept and result is None:
                RESCUES.labels(self.name).inc()
            entry.errors, entry.unschedulable_runs, entry.not_before, entry.forgotten = 0, 0, 0.0, False
            self._move(key, entry, State.ACTIVE if added or woken else None)
            return
        self._count_failure(entry, unschedulable)
        if added:
            self._move(key, entry, State.ACTIVE)
        elif unschedulable is None or woken:
            self._move(key, entry, State.BACKOFF)
        elif helpful := [event for event in events if _helps(entry.hints, event)]:
            self._unpark(key, entry, helpful[0].cause)
        else:
            self._move(key, entry, State.UNSCHEDULABLE)

    def idle_for(self) -> float | None:
        """Seconds until time alone may make a key active; None if it never will."""
        due = [first[0] for heap in (self._backoff, self._timers) if (first := heap.first())]
        if self._in[State.UNSCHEDULABLE]:
            due.append(self._next_sweep)
        return max(0.0, min(due) - self._clock()) if due else None

    def _count_failure(self, entry: _Entry, unschedulable: Unschedulable | None) -> None:
        entry.failed_at = self._clock()
        if unschedulable is None:
            entry.errors += 1
            entry.not_before = entry.failed_at + self._error_backoff.delay(entry.errors)
        else:
            entry.errors = 0 if unschedulable.tried else entry.errors
            entry.unschedulable_runs, entry.hints = entry.unschedulable_runs + 1, unschedulable.hints
            entry.not_before = entry.failed_at + self._unschedulable_backoff.delay(entry.unschedulable_runs)

    def _release_due(self) -> None:
        now = self._clock()
        while (first := self._backoff.first()) and first[0] <= now:
            self._move(first[1], self._entries[first[1]], State.ACTIVE)
        while (first := self._timers.first()) and first[0] <= now:
            del self._timers.ranks[first[1]]
            self.add(first[1])
        if now >= self._next_sweep:
            self._next_sweep = now + self._sweep_every
            for key, entry in list(self._in[State.UNSCHEDULABLE].items()):
                if now - entry.failed_at > self._sweep_after:
                    entry.swept = True
                    self._unpark(key, entry, "sweep")

    def _unpark(self, key: str, entry: _Entry, cause: str) -> None:
        WAKEUPS.labels(self.name, cause).inc()
        self._move(key, entry, State.BACKOFF if entry.not_before > self._clock() else State.ACTIVE)

    def _move(self, key: str, entry: _Entry, state: State | None) -> None:
        if entry.state is not None:
            del self._in[entry.state][key]
        if state is State.ACTIVE:
            self._active.set(entry.namespace, key, (-entry.priority, entry.arrival))
        elif entry.state is State.ACTIVE:
            self._active.remove(entry.namespace, key)
        entry.state = state
        if state is State.BACKOFF:
            self._backoff.set(key, (entry.not_before, entry.arrival))
        else:
            self._backoff.ranks.pop(key, None)
        if state is None:
            del self._entries[key]
        else:
            self._in[state][key] = entry
        self.on_change()


def _helps(hints: tuple[QueueingHint, ...], event: ClusterEvent) -> bool:
    try:
        return not hints or any(hint.helps(event) for hint in hints)
    except Exception:
        log.exception("a queueing hint failed, so its key is woken")
        return True


def _outcome(result: BaseException | Result) -> str:
    """The label `outcome` of a run."""
    match result:
        case Unschedulable():
            return "misfit"
        case Requeue():
            return "requeue"
    return "error" if result else "success"

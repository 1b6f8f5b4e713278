"""All that happened in a soak, in the API server's order, and the questions that the judges ask of it. No I/O.

A *version* is a resourceVersion. One etcd keeps every kind, so versions order the changes of all objects.
"""

import bisect
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from berth_sandbox import rights
from tests.soak import reading

WORKLOAD_KINDS = ("UnitedDeployment", "Deployment", "StatefulSet")
API, FREEZE, NO_LEADER, SWITCHED_OFF = "api", "freeze", "no leader", "switched off"
OUTAGES = (API, FREEZE, NO_LEADER, SWITCHED_OFF)
"""The kinds of note during which the operator cannot be expected to act."""


class Request(NamedTuple):
    """A write, or a request that RBAC refused, from the audit log. `code` is 0 if it was never answered."""

    time: float
    user: str
    agent: str
    verb: str
    resource: str
    key: str
    code: int = 200
    forbidden: bool = False

    @property
    def by_berth(self):
        return self.user in rights.USERS


@dataclass
class Note:
    """Something that the soak did. `version` is the cluster's at `until`, where a judge needs that."""

    kind: str
    text: str
    time: float
    until: float = 0.0
    version: int = 0
    data: dict = field(default_factory=dict)


class Change(NamedTuple):
    """One step in an object's life. `old` is None at its creation, and `new` at its deletion."""

    version: int
    time: float
    old: dict | None
    new: dict | None
    life: "Life"


class Life:
    """Every state of one object."""

    def __init__(self, first):
        self.first, self.kind, self.uid, self.key = first, first["kind"], first["metadata"]["uid"], reading.key(first)
        self.workload = reading.workload(first)
        self.changes = []

    def at(self, version):
        """The object at that version, or None if it did not exist."""
        index = bisect.bisect_right(self.changes, version, key=lambda change: change.version)
        return self.changes[index - 1].new if index else None

    def states(self, until=math.inf):
        return [each.new for each in self.changes if each.new and each.version <= until]


class History:
    """`events` are (time, type, object), from watches of any kinds and in any order."""

    def __init__(self, events, requests=(), notes=()):
        self.requests = sorted(requests)
        self.notes = sorted(notes, key=lambda note: note.time)
        self.changes, self.by_uid = [], {}
        self._lives = defaultdict(list)
        ordered = sorted(events, key=lambda event: reading.version(event[2]))
        # A change happened before any later one was seen, however far its own watch lagged.
        times = [time for time, _, _ in ordered]
        for index in reversed(range(len(times) - 1)):
            times[index] = min(times[index], times[index + 1])
        for time, (_, change, document) in zip(times, ordered, strict=True):
            self._add(time, document, deleted=change == "DELETED")
        self.end = max([*times[-1:], *(max(note.time, note.until) for note in self.notes)], default=0)

    def _add(self, time, document, *, deleted):
        if (life := self.by_uid.get(document["metadata"]["uid"])) is None:
            life = self.by_uid[document["metadata"]["uid"]] = Life(document)
            for scope in {None, life.key, ("of", life.workload)}:
                self._lives[life.kind, scope].append(life)
        old = life.changes[-1].new if life.changes else None
        life.changes.append(Change(reading.version(document), time, old, None if deleted else document, life))
        self.changes.append(life.changes[-1])

    def lives(self, kind, key=None):
        """The objects of a kind that ever existed, or those with one key, oldest first."""
        return self._lives[kind, key]

    def of(self, workload, kind="Pod"):
        return self._lives[kind, ("of", workload)]

    def get(self, kind, key, version):
        return next(iter(existing(self.lives(kind, key), version)), None)

    def wants(self, workload, version):
        """The replicas that the user has asked for; 0 if there is no such workload."""
        found = next(filter(None, (self.get(kind, workload, version) for kind in WORKLOAD_KINDS)), None)
        return found["spec"]["replicas"] if found else 0

    def version_at(self, time):
        index = bisect.bisect_right(self.changes, time, key=lambda change: change.time)
        return self.changes[index - 1].version if index else 0

    def noted(self, *kinds):
        return [note for note in self.notes if note.kind in kinds]

    def elapsed(self, start, end, outages=OUTAGES):
        """The seconds between two times, less those in notes of these kinds."""
        seconds = 0.0
        for note in self.noted(*outages):
            if note.until > start and note.time < end:
                seconds += max(0.0, note.time - start)
                start = note.until
        return seconds + max(0.0, end - start)

    def before(self, time, seconds, outages=OUTAGES):
        """The latest time from which that many seconds have `elapsed` by `time`."""
        for note in reversed(self.noted(*outages)):
            if note.time < time and time - note.until < seconds:
                seconds -= max(0.0, time - note.until)
                time = note.time
        return time - seconds

    def spans(self, lives, is_true):
        """Yields (first change, end time) for each stretch in which `is_true(version)`, which depends on `lives`."""
        first = None
        for change in sorted((each for life in lives for each in life.changes), key=lambda each: each.version):
            if is_true(change.version):
                first = first or change
            elif first:
                yield first, change.time
                first = None
        if first:
            yield first, self.end


def existing(lives, version):
    return [found for life in lives if (found := life.at(version))]

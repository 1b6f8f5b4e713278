"""Keeps large objects from filling the API server with their requests, which every other request would wait behind."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from berth_core.objects.records import Record
from berth_core.runtime.workqueue import QueueingHint, Unschedulable
from berth_operator.uniteddeployment.template.limits import LARGE

WAITING = Unschedulable(QueueingHint("pacing", lambda event: False), tried=False)
"""The result for an object that may not be reconciled yet."""
_MOST_AT_A_TIME = 8
_MOST_COUNTED = LARGE // 2  # so that one slow pass leaves room for the namespace's other objects


def requests_at_a_time(size: int, subsets: int) -> int:
    """How many requests an object may have open, if its workloads take `size` bytes in all."""
    return max(1, min(_MOST_AT_A_TIME, LARGE * subsets // max(size, 1)))


@dataclass(slots=True)
class _Line:
    """The objects of one queue that run and that wait, each with its size."""

    admitted: dict[str, int] = field(default_factory=dict)
    waiting: OrderedDict[str, int] = field(default_factory=OrderedDict)


class SizeLimiter:
    """Lets a namespace's objects be reconciled together only while their workloads total at most `LARGE` bytes.

    The others wait in order, without occupying a worker. Objects above that size go one by one in a line of their own,
    since each may take many seconds.
    """

    def __init__(self, wake: Callable[[str], None]) -> None:
        self._wake = wake
        self._lines: defaultdict[tuple[str, bool], _Line] = defaultdict(_Line)
        self._place_of: dict[str, tuple[str, bool]] = {}

    def enter(self, ud: Record, size: int) -> bool:
        """Whether the object may be reconciled now; `leave` must then follow. If not, it is woken once it may."""
        place = ud.namespace, size > LARGE
        if self._place_of.get(ud.key) != place:
            self.leave(ud.key)
            self._place_of[ud.key] = place
            self._lines[place].waiting[ud.key] = size if size > LARGE else min(size, _MOST_COUNTED)
            _admit(self._lines[place])
        return ud.key in self._lines[place].admitted

    def leave(self, key: str) -> None:
        """Free the key's slot, or its place in line."""
        if (place := self._place_of.pop(key, None)) is not None:
            line = self._lines[place]
            del (line.admitted if key in line.admitted else line.waiting)[key]
            for admitted in _admit(line):
                self._wake(admitted)
            if not line.admitted:
                del self._lines[place]


def _admit(line: _Line) -> list[str]:
    found = []
    while line.waiting:
        key, size = next(iter(line.waiting.items()))
        if line.admitted and size + sum(line.admitted.values()) > LARGE:
            break
        line.admitted[key] = line.waiting.pop(key)
        found.append(key)
    return found

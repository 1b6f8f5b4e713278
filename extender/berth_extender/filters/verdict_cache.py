"""The NUMA filter's verdicts, kept for each node and pod shape until the node changes."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from berth_core.bounded import BoundedDict
from berth_core.numa.machine import Layout, Machine
from berth_core.numa.shape import Shape
from berth_extender.filters.fast_path import Counts

UNKNOWN = object()
_MOST_SHAPES = 64
_MOST_REFUSED_VERDICTS = 4_000_000  # of 8 bytes each
_MOST_REFUSED_SHAPES = 4096
_MOST_CHANGES = 1 << 16
_NO_DATA = 0
"""The slot of every name that has none, since a caller may make up any number of names. It holds None."""


class SimpleNode(NamedTuple):
    """A node whose kubelet can be in one state only, in the form that the fast paths read."""

    outline: Layout
    counts: Counts
    machine: Machine
    bounds: tuple[Layout, Layout]
    """The layout's, worked out ahead of the first pod that needs them."""
    spare: "Counts | None" = None
    """The `spare_room` beside the pods on their way, if a new pod could overtake one of them."""


@dataclass(slots=True)
class _Kept:
    verdicts: list[Any]
    changes_seen: int


class VerdictCache:
    """A flat list of verdicts for each pod shape, in which every node has a numbered slot.

    A dict for each shape would miss the processor's cache on every name, since the scheduler runs between two calls.
    A list catches up with the nodes' changes when it is next read, so more shapes make a change no dearer.
    """

    def __init__(self) -> None:
        self.simple: list[SimpleNode | None] = [None]
        """By slot."""
        self._slots: dict[str, int] = {}
        self._vacant: list[int] = []
        self._recent = BoundedDict[Shape, _Kept](_MOST_SHAPES)
        self._refused = BoundedDict[Shape, _Kept](_MOST_REFUSED_SHAPES)
        self._changes: list[int] = []
        """The slots that were reset, latest last."""
        self._changes_dropped = 0

    def slots(self, names: Iterable[str]) -> list[int]:
        return list(map(self._slots.get, names, itertools.repeat(_NO_DATA)))

    def of(self, shape: Shape) -> list[Any]:
        """The shape's values by slot, to read and to fill in."""
        home = self._refused if shape in self._refused else self._recent
        kept, changes = home.get(shape), self._changes_dropped + len(self._changes)
        if kept is None or kept.changes_seen < self._changes_dropped:
            kept = _Kept([None], changes)  # for `_NO_DATA`
        verdicts = kept.verdicts
        verdicts += [UNKNOWN] * (len(self.simple) - len(verdicts))
        for slot in self._changes[kept.changes_seen - self._changes_dropped :]:
            verdicts[slot] = UNKNOWN
        kept.changes_seen, home[shape] = changes, kept  # setting it again keeps a shape in use from being dropped
        return verdicts

    def keep(self, shape: Shape) -> None:
        """Set the shape's verdicts apart from the recent ones, where new shapes do not push them out."""
        if (kept := self._recent.pop(shape, None)) is not None:
            self._refused[shape] = kept
            while len(self._refused) * len(self.simple) > _MOST_REFUSED_VERDICTS:
                self._refused.popitem(last=False)

    def reset(self, name: str, simple: SimpleNode | None) -> None:
        """The node has data, and what was kept for it no longer holds."""
        if (slot := self._slots.get(name)) is None:
            slot = self._slots[name] = self._vacant.pop() if self._vacant else self._grow()
        self.simple[slot] = simple
        self._changes.append(slot)
        if len(self._changes) > _MOST_CHANGES:
            del self._changes[: _MOST_CHANGES // 2]
            self._changes_dropped += _MOST_CHANGES // 2

    def remove(self, name: str) -> None:
        if name in self._slots:
            self.reset(name, None)
            self._vacant.append(self._slots.pop(name))

    def _grow(self) -> int:
        self.simple.append(None)
        return len(self.simple) - 1

"""The order in which the subsets grow from no pod at all. It knows only numbers.

The n-th pod added has rank n, and the first n ranks are a right split of n pods. So a new pod takes the lowest free
rank, a scale-down removes the highest, and neither needs to know the total that the workload is heading for.
"""

from bisect import bisect_right
from collections.abc import Container, Mapping
from typing import NamedTuple

from berth_core.apis.counts import rounded_up
from berth_operator.subsets import allocation
from berth_operator.subsets.allocation import Share


class Limits(NamedTuple):
    """A subset's `minReplicas` and `maxReplicas`."""

    name: str
    minimum: int | str | None = None
    maximum: int | str | None = None

    def of(self, total: int) -> tuple[int, int | None]:
        """The fewest and the most of so many pods. Where they clash, a number wins over a percentage."""
        floor = rounded_up(self.minimum or 0, total)
        if self.maximum is None:
            return floor, None
        ceiling = rounded_up(self.maximum, total)
        return (floor, max(floor, ceiling)) if isinstance(self.minimum, int) else (min(floor, ceiling), ceiling)


def horizon(pods: int) -> int:
    """The highest rank that one of so many pods can have. It lies beyond them, so ranks last while pods come and go."""
    return 2 * pods + 16


class Ranking:
    """The ranks of one list of subsets. They are worked out as far as they are asked for, and kept."""

    def __init__(self, limits: tuple[Limits, ...]) -> None:
        self.limits = {each.name: each for each in limits}
        self._subsets: list[str | None] = []
        self._ranks: dict[str, list[int]] = {name: [] for name in self.limits}

    @property
    def known(self) -> int:
        """How many ranks have been worked out."""
        return len(self._subsets)

    def subset_at(self, rank: int) -> str | None:
        """The subset that has the rank; None if every subset is full by then."""
        self._grow(rank)
        return self._subsets[rank - 1]

    def ranks(self, subset: str, total: int) -> list[int]:
        """Those of the first `total` ranks that are the subset's."""
        return self._ranks[subset][: self.share(subset, total)]

    def share(self, subset: str, total: int) -> int:
        self._grow(total)
        return bisect_right(self._ranks[subset], total)

    def has_room(self, subset: str, count: int, total: int) -> bool:
        ceiling = self.limits[subset].of(total)[1]
        return ceiling is None or count < ceiling

    def next_subset(self, counts: Mapping[str, int], total: int, skipped: Container[str] = ()) -> str | None:
        """Where one more pod goes, which is one of `total`. A skipped subset still gets its minimum."""
        free = [
            (self._ranks[name][counts[name]], name)
            for name, limits in self.limits.items()
            if counts[name] < self.share(name, total) and (name not in skipped or counts[name] < limits.of(total)[0])
        ]
        return min(free)[1] if free else self._allocate_one(counts, total, skipped)

    def _grow(self, total: int) -> None:
        for rank in range(len(self._subsets) + 1, total + 1):
            subset = self._allocate_one({name: len(ranks) for name, ranks in self._ranks.items()}, rank, ())
            self._subsets.append(subset)
            if subset is not None:
                self._ranks[subset].append(rank)

    def _allocate_one(self, counts: Mapping[str, int], total: int, skipped: Container[str]) -> str | None:
        """The subset that Adaptive allocation grows by one replica, while the others stay where they are."""
        shares = []
        for name, limits in self.limits.items():
            floor, ceiling = limits.of(total)
            has = counts[name] if ceiling is None else min(counts[name], ceiling)
            shares.append(Share(name=name, minimum=floor, maximum=ceiling, current=has, skipped=name in skipped))
        try:
            targets = allocation.allocate(sum(each.current for each in shares) + 1, shares, adaptive=True)
        except allocation.AllocationError:
            return None
        return next(each.name for each in shares if targets[each.name] > each.current)

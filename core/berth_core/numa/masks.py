"""Sets of zones as bit masks, with bit i for the machine's i-th zone. A mask's width is its number of zones."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations
from operator import itemgetter

ANY = 0
"""The mask of a hint that leaves the zones open."""

PerZone = tuple[int, ...]
Picker = Callable[[Sequence[int]], Sequence[int]]
Ranked = tuple[tuple[int, Picker], ...]
"""Masks from best to worst, each with its `picker`."""
Ranking = tuple[Ranked, ...]
"""The masks of each width."""

Family = int
"""A set of masks: bit m is set if mask m belongs to it."""


@lru_cache(maxsize=1024)
def members(mask: int) -> tuple[int, ...]:
    return tuple(zone for zone in range(mask.bit_length()) if mask >> zone & 1)


def where(values: Sequence[int]) -> int:
    """The mask of the zones whose value is not zero."""
    return sum(1 << zone for zone, value in enumerate(values) if value)


@lru_cache(maxsize=1024)
def picker(mask: int) -> Picker:
    """A function that picks the mask's zones out of a per-zone sequence."""
    zones = members(mask)
    return itemgetter(*zones) if len(zones) > 1 else itemgetter(slice(zones[0], zones[0] + 1))


@lru_cache(maxsize=256)
def ranking(zones: int, distances: tuple[PerZone, ...] = ()) -> Ranking:
    """Between masks of one width, the closer wins if distances are given, then the smaller integer."""

    def rank(mask: int) -> tuple[int, int]:
        return sum(distances[a][b] for a in members(mask) for b in members(mask)) if distances else 0, mask

    def ranked(width: int) -> list[int]:
        return sorted((sum(1 << zone for zone in chosen) for chosen in combinations(range(zones), width)), key=rank)

    return ((), *(tuple((mask, picker(mask)) for mask in ranked(width)) for width in range(1, zones + 1)))


@lru_cache(maxsize=4096)
def intersections(left: Family, right: Family, zones: int) -> Family:
    """Every `a & b` of a mask from each family, found by splitting both on the last zone."""
    if not (left and right):
        return 0
    if not zones:
        return 1
    half = 1 << (zones - 1)
    (left_with, left_without), (right_with, right_without) = divmod(left, 1 << half), divmod(right, 1 << half)
    return (
        intersections(left_with, right_with, zones - 1) << half
        | intersections(left_without, right_with | right_without, zones - 1)
        | intersections(left_with, right_without, zones - 1)
    )


@lru_cache(maxsize=4096)
def holding(sizes: PerZone, amount: int) -> Family:
    """The masks whose zones together have the amount."""
    sums = [0]
    for size in sizes:
        sums += [total + size for total in sums]
    return int("".join(["1" if total >= amount else "0" for total in reversed(sums)]), 2) & ~1


@lru_cache(maxsize=4096)
def between(least: int, most: int) -> Family:
    """The masks that have every zone of `least`, and none outside `most`."""
    return sum(1 << mask for mask in range(1, most + 1) if mask & least == least and not mask & ~most)


@lru_cache(maxsize=64)
def of_width(zones: int, width: int) -> Family:
    return sum(1 << mask for mask in range(1 << zones) if mask.bit_count() == width)

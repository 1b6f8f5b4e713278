"""Scores from 0 to 10: first by how well a node aligns the pod, then by how full that leaves its zones."""

from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from berth_core.ledger import usage
from berth_core.numa import masks
from berth_core.numa.admission import Admission
from berth_core.numa.hints import Hint
from berth_core.numa.machine import Layout

_BEST_OF_SEVERAL = range(7, 11)
_THE_REST = range(1, 6)  # the gap keeps a built-in score from outweighing alignment too easily


class Alignment(NamedTuple):
    """That of the pod's worst container. Less is better."""

    unpreferred: bool
    width: int
    distance: float


class Fit(Struct, frozen=True, order=True, cache_hash=True, gc=False):
    alignment: Alignment
    fill: int
    """How full the pod leaves the zones that it takes, in percent."""


def fit(admission: Admission) -> Fit | None:
    """None if the kubelet would pin nothing."""
    if not admission.hints:
        return None
    machine, layout = admission.before, admission.before.layout
    alignment, taken = _alignment(layout, admission.hints)
    pick, fill = masks.picker(taken), 0
    for name, amount in usage.telltale(layout, admission.shape).items():
        row = layout.rows[name]
        if allocatable := sum(pick(layout.pools[row].allocatable)):
            fill = max(fill, 100 - 100 * max(0, sum(pick(machine.free[row])) - amount) // allocatable)
    return _shared(alignment, fill)


def scores(fits: Collection[Fit], *, pack: bool) -> dict[Fit, int]:
    """Eleven points cannot hold an absolute scale, so they are spread over the fits at hand."""
    by_alignment: dict[Alignment, list[Fit]] = {}
    for each in sorted(fits):
        by_alignment.setdefault(each.alignment, []).append(each)
    result = {}
    for rank, equals in enumerate(by_alignment.values()):
        band, least, most = _band(rank, len(by_alignment)), equals[0].fill, equals[-1].fill
        for each in equals:
            behind = most - each.fill if pack else each.fill - least
            # Rounded up, so that only the best gets the band's top score.
            result[each] = band[-1] + (-behind * (len(band) - 1) // (most - least) if behind else 0)
    return result


def _band(rank: int, ranks: int) -> range:
    if rank == 0:
        return _BEST_OF_SEVERAL if ranks > 1 else range(1, 11)
    size = max(1, len(_THE_REST) // (ranks - 1))
    top = max(_THE_REST[0], _THE_REST[-1] - (rank - 1) * size)
    return range(top - size + 1, top + 1)


@lru_cache(maxsize=8192)
def _alignment(layout: Layout, hints: tuple[Hint, ...]) -> tuple[Alignment, int]:
    """Also the mask of all the zones taken."""
    each, taken = [], 0
    for hint in hints:
        zones = masks.members(hint.mask or layout.all_zones)
        distance = sum(layout.distances[a][b] for a in zones for b in zones) / len(zones) ** 2
        each.append(Alignment(not hint.preferred, len(zones), distance))
        taken |= hint.mask or layout.all_zones
    return max(each), taken


@lru_cache(maxsize=8192)
def _shared(alignment: Alignment, fill: int) -> Fit:
    return Fit(alignment, fill)

"""The commonest verdicts without the full model: those where each container finds a single zone with room.

A zone that has room for a request is large enough for it, so a hint of that one zone is preferred. No choice here
depends on a machine's sizes, and one `FastPath` serves all machines of an outline.
"""

import itertools
from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from berth_core.bounded import sized_cache
from berth_core.ledger import usage
from berth_core.numa import masks, requests
from berth_core.numa.hints import Hint
from berth_core.numa.machine import CPU, Layout, Machine, Policy
from berth_core.numa.requests import Plan, Request
from berth_core.numa.shape import Shape
from berth_core.podspec import Role
from berth_extender import scoring
from berth_extender.scoring import Fit

Counts: TypeAlias = "array[int]"
"""A machine in one block of memory: following a `Machine`'s pointers costs more than all the arithmetic.

Rows of one number a zone: whether the zone may hold pinned memory on its own, each pool's free amounts, and each
pool's allocatable amounts. The last number is the free whole cores.
"""

_MOST_ORDERED = 3  # pods, in 6 orders
_UNKNOWN_CORES = 1 << 62
_Needs = tuple[tuple[int, int], ...]
"""Where a row of `Counts` begins, and an amount."""


def counts_of(machine: Machine) -> Counts:
    alone = [group in (0, 1 << zone) for zone, group in enumerate(machine.groups)]
    cores = sum(machine.free_cores) if machine.free_cores else _UNKNOWN_CORES
    sizes = (pool.allocatable for pool in machine.layout.pools)
    return array("q", itertools.chain(alone, *machine.free, *sizes, [min(cores, _UNKNOWN_CORES)]))


class _Part(NamedTuple):
    """What the kubelet aligns as one: a container, or a whole pod."""

    asks: _Needs
    """What the zone is chosen by."""
    takes: _Needs
    """The most that it then takes there."""
    ties: bool
    """It leaves something for reuse, which may bind later containers to its zone."""


class FastPath:
    """Places one pod shape on machines of one `Layout.outline`, by counting instead of merging hints."""

    def __init__(self, outline: Layout, shape: Shape) -> None:
        plan, policies, width = requests.plan(outline, shape), outline.policies, len(outline.zone_ids)
        whole = outline.rows.get(CPU) if policies.full_pcpus_only else None
        cpus = [amount for each in plan.containers for row, amount, _ in each.counted if row == whole]
        usable = policies.topology is not Policy.NONE and not any(n % policies.threads_per_core for n in cpus)
        parts = self._parts = _parts(plan, width) if usable else ()
        self._outline, self._cores = outline, sum(cpus) // policies.threads_per_core
        self._zones = [mask.bit_length() - 1 for mask, _ in outline.ranking[1]]
        self._scored = [
            (start := (1 + outline.rows[name]) * width, start + len(outline.pools) * width, amount)
            for name, amount in usage.distinguishing_resources(outline, shape).items()
        ]
        self._fits: dict[int, tuple[tuple[Fit, ...], tuple[int, ...]]] = {}
        exact = all(set(part.takes) <= set(part.asks) for part in parts)
        self._only = parts[0].asks if exact and len(parts) == 1 else None
        stays = all(each.role is not Role.INIT for each in plan.containers)
        self.lasting = _takes(plan.containers, width) if parts and exact and stays and not self._cores else None
        """What the pod holds for good, if counts alone tell what it leaves to the next pod."""
        self._total = _asks(plan.containers, width)
        # Usually the zone that the kubelet tries first holds the whole pod.
        self._first = 1 << self._zones[0] if parts else 0
        self._all_in_first = [(row + self._zones[0], amount) for row, amount in self._total]

    def fit(self, counts: Counts) -> Fit | None:
        """None leaves the verdict to the model."""
        for at, amount in self._all_in_first:
            if counts[at] < amount:
                taken = self._choose(self._only, counts) if self._only else self.take(counts[:])
                break
        else:
            taken = self._first
        if not taken or counts[-1] < self._cores:
            return None
        fits, zones = self._fits.get(taken) or self._learn(taken)
        fill = 0
        for free, allocatable, amount in self._scored:
            size = left = 0
            for zone in zones:
                size += counts[allocatable + zone]
                left += counts[free + zone]
            if (share := 100 - 100 * (left - amount) // size) > fill:
                fill = share
        return fits[fill]

    def fits_beside(self, spare: Counts) -> bool:
        """Whether the pod and those that left this `spare` room are all admitted. False leaves that to the model.

        If one zone holds them together, then whatever comes or goes first, each container has a hint of one zone.
        """
        return self.lasting is not None and self._choose(self._total, spare) != 0

    def take(self, counts: Counts) -> int:
        """Deduct the pod from the zones that the kubelet would choose, and return their mask; 0 if unsure."""
        taken = tie = 0
        for asks, takes, ties in self._parts:
            mask = self._choose(asks, counts)
            # Reuse is not counted, so it takes the model to say whether the tied zone has more room than it seems.
            if not mask or (tie and tie != mask):
                return 0
            zone = mask.bit_length() - 1
            for row, amount in takes:
                if amount > counts[row + zone]:
                    return 0
                counts[row + zone] -= amount
            taken, tie = taken | mask, mask if ties else tie
        return taken

    def _choose(self, asks: _Needs, counts: Counts) -> int:
        for zone in self._zones:
            for row, amount in asks:
                if counts[row + zone] < amount:
                    break
            else:
                return 1 << zone
        return 0

    def _learn(self, taken: int) -> tuple[tuple[Fit, ...], tuple[int, ...]]:
        zones = masks.members(taken)
        fits = scoring.by_fill(self._outline, tuple(Hint(1 << zone, True) for zone in zones))
        return self._fits.setdefault(taken, (fits, zones))


of = sized_cache(1024, requests.is_large)(FastPath)


def spare_room(machine: Machine, shapes: Iterable[Shape]) -> Counts:
    """What each zone would have left if all these pods went to it. All is -1 in a zone that may not hold them."""
    counts, width, total = counts_of(machine), len(machine.groups), dict[int, int]()
    for shape in shapes:
        if (needs := of(machine.layout.outline, shape).lasting) is None:
            return array("q", [-1] * len(counts))
        for row, amount in needs:
            total[row] = total.get(row, 0) + amount
    for zone in range(width):
        if counts[zone] and all(counts[row + zone] >= amount for row, amount in total.items()):
            for row, amount in total.items():
                counts[row + zone] -= amount
        else:
            for at in range(zone, len(counts) - 1, width):
                counts[at] = -1
    return counts


def fit_in_every_order(machine: Machine, shapes: Sequence[Shape]) -> bool:
    """Whether the kubelet admits these pods whichever come first. False leaves the verdict to the model."""
    pods = [of(machine.layout.outline, shape) for shape in shapes]
    if len(pods) > _MOST_ORDERED or any(pod.lasting is None for pod in pods):
        return False
    start = counts_of(machine)
    for order in itertools.permutations(pods):
        counts = start[:]
        if not all(pod.take(counts) for pod in order):
            return False
    return True


def _parts(plan: Plan, width: int) -> tuple[_Part, ...]:
    """None at all leaves every verdict to the model."""
    containers, pod = plan
    if pod is None:
        return tuple(_Part(_asks([c], width), _takes([c], width), c.role is Role.INIT) for c in containers)
    if not (pod.counted or pod.memory) or bool(pod.memory) != any(each.memory for each in containers):
        return ()
    return (_Part(_asks([pod], width), _takes(containers, width), ties=False),)


def _asks(containers: Sequence[Request], width: int) -> _Needs:
    alone = [(0, 1)] if any(each.memory for each in containers) else []
    return (*_takes(containers, width), *alone)


def _takes(containers: Iterable[Request], width: int) -> _Needs:
    total: dict[int, int] = {}
    for each in containers:
        for row, amount, *_ in (*each.counted, *each.memory):
            total[row] = total.get(row, 0) + amount
    return tuple(((1 + row) * width, amount) for row, amount in total.items())

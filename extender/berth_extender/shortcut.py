"""The commonest verdicts without the full model: those where each container finds a single zone with room.

A zone that has room for a request is large enough for it, so a hint of that one zone is preferred. Nothing here
depends on a machine's sizes, and one `Shortcut` serves all machines of an outline.
"""

import itertools
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from berth_core.ledger import usage
from berth_core.numa import masks, requests
from berth_core.numa.hints import Hint
from berth_core.numa.machine import CPU, Layout, Machine, Policy
from berth_core.numa.requests import Plan, Request
from berth_core.numa.shape import Shape
from berth_core.podspec import Role
from berth_extender import scoring
from berth_extender.scoring import Fit

_MOST_ORDERED = 3  # pods, in 6 orders
_Needs = tuple[tuple[int, int], ...]
"""Rows and amounts."""


class _Part(NamedTuple):
    """What the kubelet aligns as one: a container, or a whole pod."""

    asks: _Needs
    """What the zone is chosen by."""
    takes: _Needs
    """The most that it then takes there."""
    pins_memory: bool
    ties: bool
    """It leaves something for reuse, which may bind later containers to its zone."""


class Shortcut:
    """For one shape on the machines of one `Layout.outline`."""

    __slots__ = ("_cores", "_fits", "_only", "_outline", "_parts", "_scored", "_zones", "total")

    def __init__(self, outline: Layout, shape: Shape) -> None:
        plan, policies = requests.plan(outline, shape), outline.policies
        rows = [outline.rows[CPU]] if policies.full_pcpus_only and CPU in outline.rows else []
        cpus = [amount for each in plan.containers for row, amount, _ in each.counted if row in rows]
        usable = policies.topology is not Policy.NONE and not any(n % policies.threads_per_core for n in cpus)
        parts = self._parts = _parts(plan) if usable else ()
        self._outline, self._cores = outline, sum(cpus) // policies.threads_per_core
        self._zones = [(mask.bit_length() - 1, mask) for mask, _ in outline.ranking[1]]
        self._scored = [(outline.rows[name], amount) for name, amount in usage.telltale(outline, shape).items()]
        self._fits: dict[int, tuple[Fit, ...]] = {}
        exact = all(part.asks == part.takes for part in parts)
        self._only = parts[0] if exact and len(parts) == 1 else None
        lasting = parts and exact and not self._cores and all(each.role is not Role.INIT for each in plan.containers)
        self.total = _sum(plan.containers) if lasting else None
        """What the pod holds for good, if counts alone tell what it leaves to the next pod."""

    def fit(self, machine: Machine) -> Fit | None:
        """None leaves the verdict to the model."""
        free, pools, fill = machine.free, machine.layout.pools, 0
        if self._only:
            taken = self._choose(self._only, free, machine.groups)
        else:
            taken = self.take(list(map(list, free)), machine.groups)
        if not taken or (self._cores and machine.free_cores and sum(machine.free_cores) < self._cores):
            return None
        for row, amount in self._scored:
            if taken & (taken - 1):
                pick = masks.picker(taken)
                size, left = sum(pick(pools[row].allocatable)), sum(pick(free[row]))
            else:
                size, left = pools[row].allocatable[zone := taken.bit_length() - 1], free[row][zone]
            if (share := 100 - 100 * (left - amount) // size) > fill:
                fill = share
        return (self._fits.get(taken) or self._learn(taken))[fill]

    def take(self, free: list[list[int]], groups: Sequence[int]) -> int:
        """Charge the zones that the kubelet would choose, and return their mask. 0 leaves the verdict to the model."""
        taken = tie = 0
        for part in self._parts:
            mask = self._choose(part, free, groups)
            # Reuse is not counted, so it takes the model to say whether the tied zone has more room than it seems.
            if not mask or tie not in (0, mask):
                return 0
            zone = mask.bit_length() - 1
            for row, amount in part.takes:
                free[row][zone] -= amount
                if free[row][zone] < 0:
                    return 0
            taken, tie = taken | mask, mask if part.ties else tie
        return taken

    def _choose(self, part: _Part, free: Sequence[Sequence[int]], groups: Sequence[int]) -> int:
        asks, _, pins_memory, _ = part
        for zone, mask in self._zones:
            for row, amount in asks:
                if free[row][zone] < amount:
                    break
            else:
                if not pins_memory or groups[zone] in (0, mask):
                    return mask
        return 0

    def _learn(self, taken: int) -> tuple[Fit, ...]:
        hints = tuple(Hint(1 << zone, True) for zone in masks.members(taken))
        return self._fits.setdefault(taken, scoring.by_fill(self._outline, hints))


of = lru_cache(maxsize=1024)(Shortcut)


def one_zone_holds(machine: Machine, shapes: Sequence[Shape]) -> bool:
    """Whether one zone has room for all these pods together. False leaves the verdict to the model.

    Whatever comes or goes first, each container then has a hint of one zone, so none is refused or spans zones.
    """
    outline, total = machine.layout.outline, dict[int, int]()
    for shape in shapes:
        if (needs := of(outline, shape).total) is None:
            return False
        for row, amount in needs:
            total[row] = total.get(row, 0) + amount
    for zone, group in enumerate(machine.groups):
        if group in (0, 1 << zone) and all(machine.free[row][zone] >= amount for row, amount in total.items()):
            return True
    return False


def fit_in_every_order(machine: Machine, shapes: Sequence[Shape]) -> bool:
    """Whether the kubelet admits these pods whichever come first. False leaves the verdict to the model."""
    pods = [of(machine.layout.outline, shape) for shape in shapes]
    if len(pods) > _MOST_ORDERED or any(pod.total is None for pod in pods):
        return False
    for order in itertools.permutations(pods):
        free = list(map(list, machine.free))
        if not all(pod.take(free, machine.groups) for pod in order):
            return False
    return True


def _parts(plan: Plan) -> tuple[_Part, ...]:
    """None at all leaves every verdict to the model."""
    if plan.pod is None:
        return tuple(_Part(_sum([c]), _sum([c]), bool(c.memory), c.role is Role.INIT) for c in plan.containers)
    asks, pins_memory = _sum([plan.pod]), bool(plan.pod.memory)
    if not asks or pins_memory != any(each.memory for each in plan.containers):
        return ()
    return (_Part(asks, _sum(plan.containers), pins_memory, ties=False),)


def _sum(containers: Iterable[Request]) -> _Needs:
    total: dict[int, int] = {}
    for each in containers:
        for row, amount, *_ in (*each.counted, *each.memory):
            total[row] = total.get(row, 0) + amount
    return tuple(sorted(total.items()))

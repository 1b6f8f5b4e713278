"""The commonest verdicts without the full model: those where a single zone has room."""

import itertools
from collections.abc import Sequence
from functools import lru_cache

from berth_core.ledger import usage
from berth_core.numa import requests
from berth_core.numa.hints import Hint
from berth_core.numa.machine import Layout, Machine, Policy
from berth_core.numa.requests import Request
from berth_core.numa.shape import Shape
from berth_core.podspec import Role
from berth_extender import scoring
from berth_extender.scoring import Fit

_MOST_ORDERED = 3  # pods, in 6 orders


class Shortcut:
    """For one shape on the machines of one layout."""

    __slots__ = ("_lasts", "_needs", "_pins_memory", "_zones")

    def __init__(self, layout: Layout, shape: Shape) -> None:
        plan = requests.plan(layout, shape)
        self._zones: list[tuple[int, int, tuple[Fit, ...], list[tuple[int, int, int]]]] = []
        self._lasts = False
        if not _aligns_by_count(layout) or len(plan.containers) != 1:
            return
        request = plan.containers[0]
        aligned = plan.pod or request
        if request.width != 1 or (aligned.counted, aligned.memory) != (request.counted, request.memory):
            return
        self._needs = _needs(request)
        self._pins_memory = bool(request.memory)
        self._lasts = request.role is not Role.INIT
        scored = [(layout.rows[name], amount) for name, amount in usage.telltale(layout, shape).items()]
        for mask, _ in layout.ranking[1]:
            zone = mask.bit_length() - 1
            gauges = [(row, amount, size) for row, amount in scored if (size := layout.pools[row].allocatable[zone])]
            self._zones.append((zone, mask, scoring.by_fill(layout, (Hint(mask, True),)), gauges))

    def fit(self, machine: Machine) -> Fit | None:
        """None leaves the verdict to the model."""
        free = machine.free
        for zone, mask, fits, gauges in self._zones:
            for row, amount in self._needs:
                if free[row][zone] < amount:
                    break
            else:
                if self._pins_memory and machine.groups[zone] not in (0, mask):
                    continue
                fill = 0
                for row, amount, size in gauges:
                    if (share := 100 - 100 * (free[row][zone] - amount) // size) > fill:
                        fill = share
                return fits[fill]
        return None

    def take(self, free: list[list[int]], groups: Sequence[int]) -> bool:
        """Charge the zone that the kubelet would choose. False leaves the verdict to the model."""
        for zone, mask, _, _ in self._zones if self._lasts else ():
            for row, amount in self._needs:
                if free[row][zone] < amount:
                    break
            else:
                if not self._pins_memory or groups[zone] in (0, mask):
                    for row, amount in self._needs:
                        free[row][zone] -= amount
                    return True
        return False


of = lru_cache(maxsize=1024)(Shortcut)


def one_zone_holds(machine: Machine, shapes: Sequence[Shape]) -> bool:
    """Whether one zone has room for all these pods together. False leaves the verdict to the model.

    Whatever comes or goes first, each container then has a hint of one zone, so none is refused or spans zones.
    """
    layout, total = machine.layout, dict[int, int]()
    for shape in shapes:
        if (needs := _narrow_needs(layout, shape)) is None:
            return False
        for row, amount in needs:
            total[row] = total.get(row, 0) + amount
    return any(
        group in (0, 1 << zone) and all(machine.free[row][zone] >= amount for row, amount in total.items())
        for zone, group in enumerate(machine.groups)
    )


@lru_cache(maxsize=1024)
def _narrow_needs(layout: Layout, shape: Shape) -> tuple[tuple[int, int], ...] | None:
    """Rows and amounts, unless a part of the pod is wider than a zone or may be tied to a zone that lacks room."""
    plan = requests.plan(layout, shape)
    parts = (*plan.containers, plan.pod) if plan.pod else plan.containers
    if not _aligns_by_count(layout) or any(part.width != 1 or part.role is Role.INIT for part in parts):
        return None
    needs = tuple(need for part in plan.containers for need in _needs(part))
    # The scope `pod` chooses its zone without a kind of memory that only a sidecar asks for.
    return None if plan.pod and dict(needs).keys() != dict(_needs(plan.pod)).keys() else needs


def _aligns_by_count(layout: Layout) -> bool:
    return layout.policies.topology is not Policy.NONE and not layout.policies.full_pcpus_only


def _needs(request: Request) -> tuple[tuple[int, int], ...]:
    return (*((row, amount) for row, amount, _ in request.counted), *request.memory)


def fit_in_every_order(machine: Machine, shapes: Sequence[Shape]) -> bool:
    """Whether the kubelet admits these pods whichever come first. False leaves the verdict to the model."""
    if len(shapes) > _MOST_ORDERED:
        return False
    for order in itertools.permutations([of(machine.layout, shape) for shape in shapes]):
        free = list(map(list, machine.free))
        for pod in order:
            if not pod.take(free, machine.groups):
                return False
    return True

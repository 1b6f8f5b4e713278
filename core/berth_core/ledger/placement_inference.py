"""Infers which zones a reported pod may be in. Topology data has only sums for each zone."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from berth_core.numa import holdings, masks, requests
from berth_core.numa.holdings import Holding
from berth_core.numa.machine import Layout, Machine, Policy
from berth_core.numa.masks import PerZone
from berth_core.numa.requests import Request
from berth_core.numa.shape import Shape
from berth_core.podspec import Role

_MOST = 64
_STRICT = (Policy.RESTRICTED, Policy.SINGLE_NUMA_NODE)


def without(machine: Machine, shape: Shape) -> list[Machine]:
    """The machine's possible states once a pod of this shape has gone, one for each place that it may have had."""
    machines = [machine]
    for part in _parts(machine.layout, shape):
        machines = _distinct(after for each in machines for after in _without_part(each, part) or [each])
    return machines


def could_contain(machine: Machine, shapes: Iterable[Shape]) -> bool:
    """Whether the zones' use can include pods of these shapes. If not, a guess about another pod's place was wrong."""
    layout, machines = machine.layout, [machine]
    if layout.policies.topology not in _STRICT:
        return True
    parts = [part for shape in shapes for part in _parts(layout, shape) if part.width == 1]
    for part in sorted(parts, key=lambda part: (part.counted, part.memory), reverse=True):
        machines = _distinct(after for each in machines for after in _of_width(each, part, 1, not part.counted))
        if not 0 < len(machines) < _MOST:
            break
    return bool(machines)


def _distinct(machines: Iterable[Machine]) -> list[Machine]:
    return list(islice(dict.fromkeys(machines), _MOST))


def _parts(layout: Layout, shape: Shape) -> list[Request]:
    """The pod's requests that the kubelet aligns each as one: the whole pod's, or each lasting container's."""
    plan = requests.plan(layout, shape)
    lasting = [request for request in plan.containers if request.role is not Role.INIT]
    return [plan.pod] if plan.pod and len(lasting) == len(plan.containers) > 1 else lasting


def _without_part(machine: Machine, part: Request) -> list[Machine]:
    least = part.width or 1
    for by_memory in (True, False):
        for width in range(least, len(machine.groups) + 1):
            if found := list(_of_width(machine, part, width, by_memory)):
                return found
    return []


def _of_width(machine: Machine, part: Request, width: int, by_memory: bool) -> Iterator[Machine]:
    pools = machine.layout.pools

    def used(row: int, zones: Sequence[int]) -> dict[int, int]:
        return {zone: max(0, pools[row].allocatable[zone] - machine.free[row][zone]) for zone in zones}

    for mask, pick in machine.layout.ranking[width]:
        zones, group = masks.members(mask), mask
        for wider in pick(machine.groups):
            group |= wider
        if any(sum(used(row, zones).values()) < amount for row, amount, _ in part.counted):
            continue
        if by_memory and any(sum(used(row, masks.members(group)).values()) < size for row, size in part.memory):
            continue
        memory = tuple((pools[row].resource, size) for row, size in part.memory)
        for order in dict.fromkeys((zones, zones[::-1])):
            counted = tuple(
                (pools[row].resource, _drawn(amount, used(row, order), len(machine.groups)))
                for row, amount, _ in part.counted
            )
            holding = Holding(part.container, part.role, counted, memory, group if memory else 0)
            yield holdings.release(machine, [holding])


def _drawn(amount: int, used: dict[int, int], zones: int) -> PerZone:
    shares = [0] * zones
    for zone, most in used.items():
        shares[zone] = min(amount, most)
        amount -= shares[zone]
    return tuple(shares)

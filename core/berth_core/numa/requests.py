"""A pod's requests in terms of one layout: the part of admission that does not depend on what is free."""

from bisect import bisect_left
from itertools import accumulate
from typing import NamedTuple

from berth_core.bounded import sized_cache
from berth_core.numa import masks
from berth_core.numa.machine import CPU, Layout, Scope, is_memory
from berth_core.numa.shape import Amounts, Shape
from berth_core.podspec import Role

WHOLE_POD = -1
"""In place of a container's position."""
MANY_CONTAINERS = 32


class Counted(NamedTuple):
    """A request for CPUs, or for devices of one kind. `row` is the resource's position in `Layout.pools`."""

    row: int
    amount: int
    width: int
    """The minimal width: that of the narrowest mask that could hold the amount on an empty machine."""


class Request(NamedTuple):
    """What one container, or the whole pod, asks to have pinned, and how many zones that takes at least."""

    container: int
    role: Role
    counted: tuple[Counted, ...]
    """In the order of allocation: devices, then CPUs."""
    memory: tuple[tuple[int, int], ...]
    """Row and bytes of each memory type."""
    memory_width: int
    counted_width: int
    """The minimal width that all of `counted` share; 0 if they differ, or if there are none."""
    width: int
    """The same, with memory."""


class Plan(NamedTuple):
    """A pod's requests in the order in which the kubelet allocates them, without containers that pin nothing."""

    containers: tuple[Request, ...]
    pod: Request | None
    """Set under the scope `pod`."""


def plan(layout: Layout, shape: Shape) -> Plan:
    """The requests of a pod of this shape on this layout. Similar machines share a cached result."""
    return shared_plan(layout.bounds, shape) or _plan(layout, shape)


def shared_plan(bounds: tuple[Layout, Layout], shape: Shape) -> Plan | None:
    """The plan of every layout with these `Layout.bounds`, or None if their last bytes matter.

    Widths only fall as zones grow, so a plan that is the same for both bounds is right for every layout between them.
    """
    least, most = bounds
    shared = _plan(least, shape)
    return shared if shared == _plan(most, shape) else None


def is_large(_: object, shape: Shape) -> bool:
    """For caches by layout or machine, and shape: whether what is worked out for this pod takes much memory."""
    return len(shape.demands) > MANY_CONTAINERS


@sized_cache(16384, is_large)
def _plan(layout: Layout, shape: Shape) -> Plan:
    each = (_request(layout, demand.container, demand.role, demand.amounts) for demand in shape.demands)
    pod = _request(layout, WHOLE_POD, Role.APP, shape.total) if layout.policies.scope is Scope.POD else None
    return Plan(tuple(request for request in each if request.counted or request.memory), pod)


def _request(layout: Layout, container: int, role: Role, amounts: Amounts) -> Request:
    counted, memory = [], []
    for name, amount in sorted(amounts, key=lambda pair: pair[0] == CPU):
        row = layout.rows.get(name)
        if row is None:
            continue
        if is_memory(name):
            memory.append((row, amount))
        else:
            counted.append(Counted(row, amount, _width(layout.pools[row].capacity, amount)))
    widths = {each.width for each in counted}
    memory_width = _memory_width(layout, memory) if memory else 0
    with_memory = widths | {memory_width} if memory else widths
    return Request(container, role, tuple(counted), tuple(memory), memory_width, _sole(widths), _sole(with_memory))


def _sole(widths: set[int]) -> int:
    return next(iter(widths)) if len(widths) == 1 else 0


def _width(sizes: masks.PerZone, amount: int) -> int:
    return min(bisect_left(list(accumulate(sorted(sizes, reverse=True))), amount) + 1, len(sizes))


def _memory_width(layout: Layout, memory: list[tuple[int, int]]) -> int:
    """Groups play no part in this, since kubernetes PR 104689."""
    if len(memory) == 1:
        return _width(layout.pools[memory[0][0]].allocatable, memory[0][1])
    zones, wanted = len(layout.zone_ids), [(layout.pools[row].allocatable, size) for row, size in memory]
    least = max(_width(allocatable, size) for allocatable, size in wanted)
    for width in range(least, zones):
        if any(all(sum(pick(each)) >= size for each, size in wanted) for _, pick in layout.ranking[width]):
            return width
    return zones

"""What an admitted pod holds on a machine, and how it is released."""

from collections.abc import Iterable

from msgspec import Struct

from berth_core.numa import masks
from berth_core.numa.machine import CPU, Machine, is_memory
from berth_core.numa.masks import PerZone
from berth_core.podspec import Role


class Holding(Struct, frozen=True, gc=False):
    """The CPUs, devices and memory that are pinned to one container.

    A pod's holdings add up to what it takes from the machine. So those with the role `INIT` show only what no later
    container reused, and are listed under the last init container.
    """

    container: int
    """The position in `PodSpec.containers`."""
    role: Role
    counted: tuple[tuple[str, PerZone], ...] = ()
    """Exclusive CPUs and devices."""
    memory: tuple[tuple[str, int], ...] = ()
    """Bytes of each type. The kubelet does not remember which zone of the group gave them."""
    group: int = 0


def release(machine: Machine, holdings: Iterable[Holding]) -> Machine:
    """The machine without these holdings. No zone ends with more than its allocatable."""
    layout, free, free_cores, touched = machine.layout, list(machine.free), machine.free_cores, 0
    for holding in holdings:
        for name, counts in holding.counted:
            if (row := layout.rows.get(name)) is not None and len(counts) == len(free[row]):
                refilled = (had + count for had, count in zip(free[row], counts, strict=True))
                free[row] = tuple(map(min, refilled, layout.pools[row].allocatable))
                free_cores = None if name == CPU else free_cores
        group = holding.group & layout.all_zones
        for name, size in holding.memory:
            if (row := layout.rows.get(name)) is not None:
                free[row] = refill(free[row], layout.pools[row].allocatable, group, size)
        touched |= group
    return Machine(layout, tuple(free), _groups_left(machine, free, touched), free_cores)


def refill(free: PerZone, allocatable: PerZone, group: int, size: int) -> PerZone:
    """Give memory back as the kubelet does: to the group's zones in order, each up to what is charged there."""
    result = list(free)
    for zone in masks.members(group):
        share = min(size, allocatable[zone] - free[zone])
        result[zone] += share
        size -= share
    return tuple(result)


def _groups_left(machine: Machine, free: list[PerZone], touched: int) -> PerZone:
    """A group ends with its last container, which shows as no bytes in use in any zone that still belongs to it."""
    in_use = {
        group
        for pool, row in zip(machine.layout.pools, free, strict=True)
        if is_memory(pool.resource)
        for group, available, allocatable in zip(machine.groups, row, pool.allocatable, strict=True)
        if available < allocatable
    }
    return tuple(0 if touched >> zone & 1 and g not in in_use else g for zone, g in enumerate(machine.groups))

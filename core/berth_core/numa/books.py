"""The working state of the kubelet's CPU, memory and device managers while they admit one pod."""

from collections.abc import Sequence

from berth_core.numa import masks
from berth_core.numa.chance import Chance
from berth_core.numa.cpus import Cpus
from berth_core.numa.devices import Devices
from berth_core.numa.holdings import Holding, refill
from berth_core.numa.machine import CPU, Machine
from berth_core.numa.masks import PerZone, Picker
from berth_core.numa.requests import Counted, Request
from berth_core.podspec import Role


class Books:
    """A mutable copy of a machine's free resources, from which a pod's containers are allocated one by one.

    It also tracks what init containers took, because later containers of the same pod may reuse that. A `row` is a
    resource's position in `Layout.pools`.
    """

    __slots__ = (
        "_before",
        "_chance",
        "_held",
        "_last_init",
        "_reusable",
        "_takers",
        "groups",
        "layout",
        "pool",
        "ties",
    )

    def __init__(self, machine: Machine, chance: Chance) -> None:
        self.layout, self.groups = machine.layout, machine.groups
        self.pool = list(machine.free)
        """Free memory; free and reusable CPUs and devices."""
        self.ties: dict[int, int] = {}
        """By row, the zones of the reusable CPUs or devices, which every hint must contain."""
        self._before, self._chance = machine, chance
        self._takers: dict[int, Cpus | Devices] = {}
        self._reusable: dict[tuple[int, int], int] = {}  # bytes, by group and row
        self._held: list[Holding] = []
        self._last_init = 0

    def counts_fit(self, counted: Sequence[Counted], mask: int, pick: Picker) -> bool:
        """Whether the zones of `mask` have these CPUs and devices, and include every zone with reusable ones."""
        for row, amount, _ in counted:
            if sum(pick(self.pool[row])) < amount or (self.ties and self.ties.get(row, 0) & ~mask):
                return False
        return True

    def memory_fits(self, request: Request, mask: int, pick: Picker) -> bool:
        """Whether the zones of `mask` have the memory, free or reusable, and may form a memory group."""
        for row, size in request.memory:
            if sum(pick(self.pool[row])) + (self._reusable.get((mask, row), 0) if self._reusable else 0) < size:
                return False
        return self.may_group(mask, pick)

    def memory_is_free(self, request: Request, pick: Picker) -> bool:
        """Whether the picked zones have the memory free, ignoring memory groups and reusable memory."""
        for row, size in request.memory:  # noqa: SIM110 (twice as fast as a generator)
            if sum(pick(self.pool[row])) < size:
                return False
        return True

    def may_group(self, mask: int, pick: Picker) -> bool:
        """Whether each zone of `mask` is in no memory group, or already in exactly this one."""
        for group in pick(self.groups):  # noqa: SIM110
            if group and group != mask:
                return False
        return True

    def groupable(self, width: int) -> Sequence[tuple[int, Picker]]:
        """The masks of one width, best first, without most of those that existing memory groups rule out."""
        ranked, groups = self.layout.ranking[width], self.groups
        if width == 1:
            return ranked
        grouped = masks.where(groups)
        return [each for each in ranked if not each[0] & grouped or each[0] in groups]

    def free_cores(self) -> PerZone:
        taker = self._taker(self.layout.rows[CPU])
        assert isinstance(taker, Cpus)
        return taker.free_cores()

    def take(self, request: Request, mask: int, group: int) -> None:
        """Allocate a container that is known to fit: CPUs and devices by `mask`, memory on `group`."""
        for_reuse, pools, counted = request.role is Role.INIT, self.layout.pools, []
        for row, amount, _ in request.counted:
            if amount:
                taker = self._taker(row)
                counted.append((pools[row].resource, taker.take(amount, mask, for_reuse=for_reuse)))
                self.pool[row] = tuple(taker.pool)
                if for_reuse or row in self.ties:
                    self.ties[row] = masks.where(taker.reusable)
        for row, size in request.memory:
            reusable = self._reusable.get((group, row), 0)
            self._drain(row, group, max(0, size - reusable))
            if for_reuse or reusable:
                self._reusable[group, row] = max(reusable, size) if for_reuse else max(0, reusable - size)
        if group:
            self.groups = tuple(group if group >> zone & 1 else had for zone, had in enumerate(self.groups))
        if for_reuse:
            self._last_init = request.container
        elif counted or group:
            memory = tuple((pools[row].resource, size) for row, size in request.memory)
            self._held.append(Holding(request.container, request.role, tuple(counted), memory, group))

    def holdings(self, *, settled: bool) -> tuple[Holding, ...]:
        """What the pod holds. `settled` means after its init containers end, which frees only their memory."""
        pools, left = self.layout.pools, []
        if counted := tuple((pools[row].resource, self._takers[row].reusable) for row, tie in self.ties.items() if tie):
            left.append(Holding(self._last_init, Role.INIT, counted))
        if not settled:
            left += [
                Holding(self._last_init, Role.INIT, (), ((pools[row].resource, size),), group)
                for (group, row), size in self._reusable.items()
                if size
            ]
        return *left, *self._held

    def machine(self, *, settled: bool) -> Machine:
        """The machine after the allocations so far. `settled` is as in `holdings`."""
        free, groups, before = list(self.pool), self.groups, self._before
        for row in self.ties:
            free[row] = tuple(size - held for size, held in zip(free[row], self._takers[row].reusable, strict=True))
        if settled and self._reusable:
            for (group, row), size in self._reusable.items():
                free[row] = refill(free[row], self.layout.pools[row].allocatable, group, size)
            assigned = masks.where(before.groups)
            for holding in self._held:
                assigned |= holding.group
            groups = tuple(group if assigned >> zone & 1 else 0 for zone, group in enumerate(groups))
        took_cpus = self.layout.rows.get(CPU) in self._takers
        free_cores = self.free_cores() if before.free_cores and took_cpus else before.free_cores
        return Machine(self.layout, tuple(free), groups, free_cores)

    def _taker(self, row: int) -> Cpus | Devices:
        if row not in self._takers:
            before, is_cpu = self._before, self.layout.pools[row].resource == CPU
            self._takers[row] = Cpus(before, self._chance) if is_cpu else Devices(before, row, self._chance)
        return self._takers[row]

    def _drain(self, row: int, group: int, size: int) -> None:
        free = list(self.pool[row])
        for zone in masks.members(group):
            share = min(size, free[zone])
            free[zone] -= share
            size -= share
        self.pool[row] = tuple(free)

"""What the agent reads from its node."""

from collections.abc import Mapping
from typing import NamedTuple

from berth_core.numa.machine import Policy, Scope


class Block(NamedTuple):
    resource: str
    size: int
    zones: tuple[int, ...]


class Device(NamedTuple):
    resource: str
    id: str


class Held(NamedTuple):
    """By one container. Devices that report no zone are left out."""

    cpus: frozenset[int] = frozenset()
    memory: frozenset[Block] = frozenset()
    devices: frozenset[Device] = frozenset()


Containers = Mapping[str, Held]
"""Those of a pod's containers that hold something, by name."""


class Allocatable(NamedTuple):
    cpus: frozenset[int]
    memory: frozenset[Block]
    devices: Mapping[Device, frozenset[int]]
    """The healthy ones, with their zones."""


class MemoryZone(NamedTuple):
    free: Mapping[str, int]
    group: tuple[int, ...]


class Checkpoints(NamedTuple):
    managers: frozenset[str] = frozenset()
    """The fields of `Held` whose checkpoint was readable and understood."""
    pods: Mapping[str, Containers] = {}
    """By UID, with init containers, and with dead pods that the kubelet has not yet swept."""
    memory: Mapping[int, MemoryZone] = {}
    balanced: bool = True
    """False between the memory manager's write of its totals and that of the block."""


class Sample(NamedTuple):
    listed: Mapping[str, Containers]
    """The active pods by `namespace/name`, without plain init containers. One may be midway through admission."""
    checkpoints: Checkpoints
    started: frozenset[str] | None
    """UIDs that had a pod directory beforehand, which the kubelet makes after admission. None if unreadable."""


class HardwareZone(NamedTuple):
    cores: tuple[frozenset[int], ...]
    socket: int | None
    distances: Mapping[int, int]
    memory: Mapping[str, int]
    """Bytes of memory, and of each hugepage size."""


class KubeletConfig(NamedTuple):
    policy: Policy
    scope: Scope
    cpu_options: Mapping[str, str]
    topology_options: Mapping[str, str]
    static_cpu: bool
    static_memory: bool

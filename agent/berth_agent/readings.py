"""The types of what the agent reads from the kubelet and from sysfs."""

from collections.abc import Mapping
from typing import NamedTuple

from berth_core.numa.machine import Policy, Scope


class MemoryBlock(NamedTuple):
    """An amount of memory or hugepages, in bytes, that is pinned to a set of zones."""

    resource: str
    size: int
    zones: tuple[int, ...]


class PluginDevice(NamedTuple):
    """One device of a device plugin."""

    resource: str
    id: str


class Allocation(NamedTuple):
    """What the kubelet has pinned to one container. Devices that report no zone are left out."""

    cpus: frozenset[int] = frozenset()
    memory: frozenset[MemoryBlock] = frozenset()
    devices: frozenset[PluginDevice] = frozenset()


Containers = Mapping[str, Allocation]
"""Those of a pod's containers that hold something, by name."""


class Allocatable(NamedTuple):
    """The CPUs, memory and devices that the kubelet can pin to pods, whether in use or not."""

    cpus: frozenset[int]
    memory: frozenset[MemoryBlock]
    devices: Mapping[PluginDevice, frozenset[int]]
    """The healthy ones, with their zones."""


class MemoryZone(NamedTuple):
    """The memory manager's record of one zone: its free bytes by type, and the zones of its memory group."""

    free: Mapping[str, int]
    group: tuple[int, ...]


class Checkpoints(NamedTuple):
    """The content of the checkpoint files of the CPU, memory and device managers."""

    managers: frozenset[str] = frozenset()
    """The fields of `Allocation` whose checkpoint was readable and understood."""
    pods: Mapping[str, Containers] = {}
    """By UID, with init containers, and with finished pods that the kubelet has not yet removed."""
    memory: Mapping[int, MemoryZone] = {}
    balanced: bool = True
    """False between the memory manager's write of its totals and that of the block."""


class KubeletState(NamedTuple):
    """What one poll learns about the kubelet's pods."""

    listed: Mapping[str, Containers]
    """The active pods by `namespace/name`, without plain init containers. One may be midway through admission."""
    checkpoints: Checkpoints
    started: frozenset[str] | None
    """UIDs that had a pod directory beforehand, which the kubelet makes after admission. None if unreadable."""


class HardwareZone(NamedTuple):
    """One NUMA zone as sysfs describes it. Each core is the set of its CPU ids."""

    cores: tuple[frozenset[int], ...]
    socket: int | None
    distances: Mapping[int, int]
    memory: Mapping[str, int]
    """Bytes of memory, and of each hugepage size."""


class KubeletConfig(NamedTuple):
    """The policies and options in the kubelet's configuration that affect NUMA admission."""

    policy: Policy
    scope: Scope
    cpu_options: Mapping[str, str]
    topology_options: Mapping[str, str]
    static_cpu: bool
    static_memory: bool
    feature_gates: Mapping[str, bool] = {}
    unknown: str = ""
    """Why the policy and the scope above cannot be relied on; empty if they can."""

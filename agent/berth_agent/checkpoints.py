"""Reads the kubelet's checkpoint files. Their format is no stable API, so one that is not understood is ignored."""

import contextlib
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec import Struct, field

from berth_agent.readings import Allocation, Checkpoints, MemoryBlock, MemoryZone, PluginDevice
from berth_core.numa.attributes import cpu_list

FILES = {
    "cpus": "cpu_manager_state",
    "memory": "memory_manager_state",
    "devices": "device-plugins/kubelet_internal_checkpoint",
}
_Pods = defaultdict[str, defaultdict[str, Allocation]]


class _Cpus(Struct, rename="camel"):
    policy_name: str
    default_cpu_set: str
    entries: dict[str, dict[str, str]] = {}


class _Table(Struct):
    reserved: int
    free: int


class _Zone(Struct, rename="camel"):
    memory_map: dict[str, _Table]
    cells: tuple[int, ...]


class _Block(Struct, rename="camel"):
    numa_affinity: tuple[int, ...]
    type: str
    size: int


class _Memory(Struct, rename="camel"):
    machine_state: dict[int, _Zone]
    entries: dict[str, dict[str, list[_Block]]] = {}


class _DeviceEntry(Struct, rename="pascal"):
    container_name: str
    resource_name: str
    uid: str = field(name="PodUID")
    ids: dict[int, list[str]] = field(name="DeviceIDs")


class _DeviceData(Struct, rename="pascal"):
    pod_device_entries: list[_DeviceEntry] | None


class _Devices(Struct, rename="pascal"):
    data: _DeviceData


def read(root: Path) -> tuple[bytes, ...]:
    """The content of each of `FILES`; empty if it cannot be read."""

    def content(name: str) -> bytes:
        try:
            return (root / name).read_bytes()
        except OSError:
            return b""

    return tuple(map(content, FILES.values()))


def started_pods(root: Path) -> frozenset[str] | None:
    """The UIDs of the pods that have a directory, which the kubelet makes after admitting them.

    None if unknown. That includes an empty folder, which may be mounted there to hide the pods' secrets.
    """
    try:
        return frozenset(folder.name for folder in (root / "pods").iterdir()) or None
    except OSError:
        return None


@lru_cache(maxsize=1)
def parse(contents: tuple[bytes, ...]) -> Checkpoints:
    cpus, memory, devices = contents
    pods: _Pods = defaultdict(lambda: defaultdict(Allocation))
    zones: dict[int, MemoryZone] = {}
    managers, balanced = set(), True
    with contextlib.suppress(ValueError):
        _add_cpus(pods, msgspec.json.decode(cpus, type=_Cpus))
        managers.add("cpus")
    with contextlib.suppress(ValueError):
        zones, balanced = _add_memory(pods, msgspec.json.decode(memory, type=_Memory))
        managers.add("memory")
    with contextlib.suppress(ValueError):
        _add_devices(pods, msgspec.json.decode(devices, type=_Devices))
        managers.add("devices")
    return Checkpoints(frozenset(managers), {uid: dict(held) for uid, held in pods.items()}, zones, balanced)


def _add_cpus(pods: _Pods, state: _Cpus) -> None:
    entries = [(uid, name, cpu_list(text)) for uid, held in state.entries.items() for name, text in held.items()]
    for uid, name, cpus in entries:
        pods[uid][name] = pods[uid][name]._replace(cpus=cpus)


def _add_memory(pods: _Pods, state: _Memory) -> tuple[dict[int, MemoryZone], bool]:
    zones, in_blocks = state.machine_state, 0
    for uid, containers in state.entries.items():
        for name, listed in containers.items():
            blocks = frozenset(MemoryBlock(each.type, each.size, tuple(sorted(each.numa_affinity))) for each in listed)
            pods[uid][name] = pods[uid][name]._replace(memory=blocks)
            in_blocks += sum(block.size for block in blocks)
    return {
        zone_id: MemoryZone({name: table.free for name, table in zone.memory_map.items()}, zone.cells)
        for zone_id, zone in zones.items()
    }, in_blocks == sum(table.reserved for zone in zones.values() for table in zone.memory_map.values())


def _add_devices(pods: _Pods, state: _Devices) -> None:
    for entry in state.data.pod_device_entries or ():
        if zoned := {
            PluginDevice(entry.resource_name, each) for zone, ids in entry.ids.items() if zone >= 0 for each in ids
        }:
            held = pods[entry.uid][entry.container_name]
            pods[entry.uid][entry.container_name] = held._replace(devices=held.devices | zoned)

"""Turns the hardware and what pods hold into a NodeResourceTopology."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from berth_agent.pod_matching import Usage
from berth_agent.readings import Allocatable, Containers, HardwareZone, KubeletConfig, MemoryBlock, PluginDevice
from berth_core.numa import attributes, encoding, machine, residents
from berth_core.numa.fingerprint import Method
from berth_core.numa.holdings import Holding
from berth_core.numa.machine import CPU, Layout, Machine, Policies, Stock, Zone
from berth_core.objects.records import Document
from berth_core.podspec import Role

_Bytes = dict[tuple[int, str], int]
"""By zone and memory type."""


class Inventory(NamedTuple):
    """What the node has, whichever pods run on it: policies, hardware and allocatable resources."""

    config: KubeletConfig
    hardware: Mapping[int, HardwareZone]
    allocatable: Allocatable
    devices: Mapping[PluginDevice, frozenset[int]]
    """With the unhealthy ones, which count towards the minimal width."""


def document(node: str, inventory: Inventory, usage: Usage) -> Document:
    """The node's NodeResourceTopology."""
    options = {
        attributes.CPU_OPTIONS: inventory.config.cpu_options,
        attributes.TOPOLOGY_OPTIONS: inventory.config.topology_options,
    }
    extra = {name: ",".join(f"{k}={v}" for k, v in sorted(each.items())) for name, each in options.items()}
    if usage.sees_init_containers:
        extra[attributes.INIT_ONLY] = json.dumps(sorted(usage.init_only))
    else:
        extra[attributes.INIT_UNSEEN] = "true"
    if inventory.config.unknown:
        extra |= {attributes.POLICY: "", attributes.SCOPE: "", attributes.POLICY_UNKNOWN: inventory.config.unknown}
    if inventory.config.feature_gates.get("PodLevelResourceManagers") and (
        inventory.allocatable.cpus or inventory.allocatable.memory
    ):
        extra[attributes.POD_LEVEL] = "true"
    described = describe(inventory, usage)
    by_pod = {key: _holdings(inventory, described.layout, pod) for key, pod in usage.pods.items()}
    extra |= residents.attributes(described.layout, by_pod)
    return encoding.encode(node, described, usage.pods, Method.EXCLUSIVE, extra)


def known_devices(
    earlier: Mapping[PluginDevice, frozenset[int]], healthy: Mapping[PluginDevice, frozenset[int]]
) -> dict[PluginDevice, frozenset[int]]:
    """The healthy devices, and those seen earlier.

    A device that is no longer listed is unhealthy, unless its resource gained new ones, as when a GPU is repartitioned.
    """
    renewed = {device.resource for device in healthy.keys() - earlier.keys()}
    return {**{device: zones for device, zones in earlier.items() if device.resource not in renewed}, **healthy}


def describe(inventory: Inventory, usage: Usage) -> Machine:
    """The node as the NUMA model's `Machine`."""
    config, hardware, allocatable, devices = inventory
    held = [each for pod in (*usage.pods.values(), *usage.init_only.values()) for each in pod.values()]
    free_cpus = allocatable.cpus.difference(*(each.cpus for each in held))
    free_devices = set(allocatable.devices).difference(*(each.devices for each in held))
    sizes = {(zone, block.resource): block.size for block in allocatable.memory for zone in block.zones}
    free_bytes, groups = _memory(sizes, usage, [block for each in held for block in each.memory])
    zones = []
    for zone_id, zone in hardware.items():
        cpus, resources = frozenset[int]().union(*zone.cores), {}
        if allocatable.cpus:
            resources[CPU] = Stock(len(cpus), len(cpus & allocatable.cpus), len(cpus & free_cpus))
        for name in {*zone.memory, *(name for _, name in sizes)} if sizes else ():
            size = sizes.get((zone_id, name), 0)
            resources[name] = Stock(max(zone.memory.get(name, 0), size), size, free_bytes.get((zone_id, name), 0))
        for name in {device.resource for device in devices}:
            own = {device for device, homes in devices.items() if device.resource == name and zone_id in homes}
            resources[name] = Stock(len(own), len(own & allocatable.devices.keys()), len(own & free_devices))
        group = tuple(member for member in groups.get(zone_id, ()) if member in hardware)
        free_cores = sum(core <= free_cpus for core in zone.cores) if allocatable.cpus else None
        zones.append(Zone(zone_id, resources, group, zone.distances, zone.socket, free_cores))
    cores = [len(core) for zone in hardware.values() for core in zone.cores]
    policies = Policies(
        topology=config.policy,
        scope=config.scope,
        # What the managers do, whichever file or flag told them to.
        static_cpu=bool(allocatable.cpus),
        static_memory=bool(sizes),
        full_pcpus_only=attributes.is_on(config.cpu_options.get(attributes.FULL_PCPUS_ONLY)),
        prefer_closest=attributes.is_on(config.topology_options.get(attributes.PREFER_CLOSEST)),
        threads_per_core=sum(cores) // len(cores) if cores else 1,
    )
    return machine.build(policies, zones)


def _holdings(inventory: Inventory, layout: Layout, pod: Containers) -> list[Holding]:
    """What a pod holds as a whole, since an init container and its successor list the same CPUs and devices."""
    cpus = frozenset[int]().union(*(held.cpus for held in pod.values()))
    devices = (
        frozenset[PluginDevice]().union(*(held.devices for held in pod.values())) & inventory.allocatable.devices.keys()
    )
    counted = {CPU: [sum(len(core & cpus) for core in inventory.hardware[z].cores) for z in layout.zone_ids]}
    for device in devices:
        counts = counted.setdefault(device.resource, [0] * len(layout.zone_ids))
        for position, zone in enumerate(layout.zone_ids):
            counts[position] += zone in inventory.devices[device]
    blocks = (block for held in pod.values() for block in held.memory if set(block.zones) <= set(layout.zone_ids))
    return [
        Holding(0, Role.APP, tuple((name, tuple(counts)) for name, counts in counted.items())),
        *(Holding(0, Role.APP, (), ((name, size),), layout.mask(zones)) for name, size, zones in blocks if size),
    ]


def _memory(sizes: _Bytes, usage: Usage, blocks: list[MemoryBlock]) -> tuple[_Bytes, dict[int, tuple[int, ...]]]:
    """Free bytes and memory groups as the next pod will find them: the kubelet frees finished pods' memory first."""
    if usage.memory is None:
        # Narrow blocks first, since a wide one takes what they leave; and a one-zone block overwrites a group.
        ordered = sorted(blocks, key=lambda block: (len(block.zones), block))
        free = _spread(sizes, ordered)
        return free, {zone: block.zones for block in reversed(ordered) for zone in block.zones}
    saved = usage.memory
    in_use = {(z, name): size - saved[z].free.get(name, 0) for (z, name), size in sizes.items() if z in saved}
    in_use = _spread(in_use, sorted(usage.stale_blocks, key=lambda block: (len(block.zones), block)))
    assigned = {zone for block in blocks for zone in block.zones}
    free = {place: size - in_use.get(place, 0) for place, size in sizes.items()}
    return free, {zone: saved[zone].group for zone in assigned & saved.keys()}


def _spread(amounts: _Bytes, blocks: Iterable[MemoryBlock]) -> _Bytes:
    """Subtract each block from its zones in order. The kubelet both allocates and releases in this way."""
    left = dict(amounts)
    for resource, size, zones in blocks:
        for place in ((zone, resource) for zone in zones if (zone, resource) in left):
            share = min(size, left[place])
            left[place] -= share
            size -= share
    return left

"""A real node's state from its kubelet's checkpoints, read apart from the agent so that it can check the agent."""

import json

from tests.support.kubelet import hardware


def _checkpoint(node, name):
    path = node.home / name
    return json.loads(path.read_text()) if path.exists() else {}


def _cpus(text):
    spans = [part.split("-") for part in text.split(",") if part]
    return [cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)]


def holdings(node, uid):
    """What each container of a pod holds."""
    held = {}
    for name, cpus in _checkpoint(node, "cpu_manager_state").get("entries", {}).get(uid, {}).items():
        held.setdefault(name, {})["cpus"] = _cpus(cpus)
    for name, blocks in _checkpoint(node, "memory_manager_state").get("entries", {}).get(uid, {}).items():
        held.setdefault(name, {})["memory"] = [
            {"type": block["type"], "bytes": block["size"], "zones": block["numaAffinity"]} for block in blocks
        ]
    devices = _checkpoint(node, "device-plugins/kubelet_internal_checkpoint")
    for entry in devices.get("Data", {}).get("PodDeviceEntries") or []:
        if entry["PodUID"] == uid:
            ids = sorted(device for group in entry["DeviceIDs"].values() for device in group)
            held.setdefault(entry["ContainerName"], {}).setdefault("devices", {})[entry["ResourceName"]] = ids
    return held


def zones(node, uids):
    """Each zone's resources and memory group, given the living pods. Dead ones must have been swept."""
    held = [holding for uid in uids for holding in holdings(node, uid).values()]
    taken = {cpu for holding in held for cpu in holding.get("cpus", [])}
    reserved = set(_cpus(_checkpoint(node, "config.yaml")["reservedSystemCPUs"]))
    memory, result = _checkpoint(node, "memory_manager_state").get("machineState") or {}, []
    for index, cpus in enumerate(map(set, hardware.cpus_by_zone(node.machine))):
        zone = {"resources": {"cpu": _stock(len(cpus), len(cpus - reserved), len(cpus - reserved - taken))}}
        if books := memory.get(str(index)):
            zone["memoryGroup"] = books["cells"] if books["numberOfAssignments"] else []
            for resource, table in books["memoryMap"].items():
                zone["resources"][resource] = _stock(table["total"], table["allocatable"], table["free"])
        for resource, devices in node.devices.items():
            own = {name for name, home in devices.items() if home == index}
            used = {name for holding in held for name in holding.get("devices", {}).get(resource, [])}
            zone["resources"][resource] = _stock(len(own), len(own), len(own - used))
        result.append(zone)
    return result


def _stock(capacity, allocatable, available):
    return {"capacity": capacity, "allocatable": allocatable, "available": available}

"""Seeded scenarios with what `scenarios` lacks.

Uneven and lone zones, scattered reserved CPUs, both hugepage sizes, the CPU policy `none`, several init containers
and sidecars in any order, small containers that leave part of an init container's CPUs unclaimed, zero
quantities, pod-level resources, and devices in BestEffort pods.
"""

import random

from tests.support.kubelet import hardware
from tests.support.kubelet.scenarios import GPU, NIC


def machine(rng):
    sockets = rng.choice([[0], [0, 1], [0, 1], [0, 1], [0, 0], [0, 1, 2], [0, 0, 1, 1], [0, 1, 2, 3]])
    uneven, pages, devices = rng.random() < 0.4, rng.random() < 0.5, rng.random() < 0.5
    zones = []
    for socket in sockets:
        zone = {"socket": socket, "cores": 6, "memoryGi": 16}
        if uneven:
            zone |= {"cores": rng.choice([4, 6, 8]), "memoryGi": rng.choice([12, 16, 24])}
        if pages:
            zone |= {"hugepages-1Gi": rng.choice([0, 2, 4]), "hugepages-2Mi": rng.choice([256, 512])}
        if devices:
            zone["devices"] = {GPU: rng.choice([1, 2, 3]), NIC: rng.choice([1, 2]) if socket == 0 else 0}
        zones.append(zone)
    distances = [
        [
            10 if a is b else 12 if a["socket"] == b["socket"] else 32 - 11 * ((i + j + 1) % 2)
            for j, b in enumerate(zones)
        ]
        for i, a in enumerate(zones)
    ]
    return {"threadsPerCore": rng.choice([1, 2, 2]), "distances": distances, "zones": zones}


def kubelet(rng, box):
    cpus = hardware.cpus_by_zone(box)
    reserved = rng.choice([[cpus[0][0]], [own[0] for own in cpus], cpus[-1][:2], cpus[0][:: box["zones"][0]["cores"]]])
    settings = {
        "topologyManagerPolicy": rng.choice(
            ["single-numa-node"] * 3 + ["restricted"] * 4 + ["best-effort"] * 3 + ["none"]
        ),
        "topologyManagerScope": rng.choice(["container", "container", "pod"]),
        "cpuManagerPolicy": rng.choice(["static"] * 7 + ["none"]),
        "memoryManagerPolicy": rng.choice(["Static"] * 3 + ["None"]),
        "reservedSystemCPUs": ",".join(map(str, reserved)),
        "systemReserved": {"memory": "1Gi"},
    }
    if settings["memoryManagerPolicy"] == "Static":
        settings["reservedMemory"] = [{"numaNode": rng.randrange(len(cpus)), "limits": {"memory": "1Gi"}}]
    if settings["cpuManagerPolicy"] == "static" and rng.random() < 0.12:
        settings["cpuManagerPolicyOptions"] = {"full-pcpus-only": "true"}
    if rng.random() < 0.4:
        settings["topologyManagerPolicyOptions"] = {"prefer-closest-numa-nodes": "true"}
    return settings


def container(rng, box, name):
    size = rng.choice([0.1, 0.1, 0.2, 0.2, 0.3, 0.5, 0.8, 1.2])
    cpu = max(1, round(6 * box["threadsPerCore"] * size) + rng.choice([-1, 0, 1]))
    memory = round(16384 * (size if rng.random() < 0.7 else rng.choice([0.05, 0.5, 1.2])))
    limits = {"cpu": str(cpu) if rng.random() < 0.85 else "500m", "memory": f"{memory}Mi"}
    if "hugepages-2Mi" in box["zones"][0]:
        for resource, sizes in (("hugepages-1Gi", ["0", "1Gi", "3Gi"]), ("hugepages-2Mi", ["64Mi", "256Mi", "768Mi"])):
            if rng.random() < 0.15:
                limits[resource] = rng.choice(sizes)
    if "devices" in box["zones"][0] and rng.random() < 0.35:
        limits[rng.choice([GPU, GPU, NIC])] = str(rng.choice([0, 1, 1, 1, 2, 4]))
    return {"name": name, "resources": {"limits": limits}}


def pod(rng, box):
    apps = [container(rng, box, f"app{i}") for i in range(rng.choice([1, 1, 2, 2, 3]))]
    first = [
        container(rng, box, f"init{i}") if rng.random() < 0.7 else container(rng, box, f"sidecar{i}") | _ALWAYS
        for i in range(rng.choice([0, 0, 1, 1, 2, 3]))
    ]
    spec, kind = {"containers": apps, "initContainers": first}, rng.random()
    if kind < 0.06:
        for each in apps + first:
            each["resources"]["limits"] = {k: v for k, v in each["resources"]["limits"].items() if "/" in k}
    elif kind < 0.12:
        apps[0]["resources"]["limits"] = {"cpu": "2", "memory": "1Gi"}
        spec = {"containers": apps[:1], "resources": {"limits": {"cpu": "2", "memory": "1Gi"}}}
    return spec


_ALWAYS = {"restartPolicy": "Always"}


def scenario(seed, number):
    rng = random.Random(f"odd/{seed}/{number}")
    box, steps, created = machine(rng), [], []
    settings = kubelet(rng, box)
    for i in range(16):
        while created and rng.random() < 0.42:
            steps.append({"delete": created.pop(rng.randrange(len(created)))})
        steps.append({"create": f"p{i}", "spec": pod(rng, box)})
        created.append(f"p{i}")
    return {"name": f"odd{seed}-{number}", "machine": box, "kubelet": settings, "steps": steps}

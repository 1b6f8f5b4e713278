"""Seeded nodes, topologies and pods for large clusters."""

import hashlib
import random
import uuid
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from berth_core.numa import encoding, machine
from berth_core.numa.machine import Policies, Policy, Stock, Zone
from berth_core.objects.records import Document

MIB, GIB = 1 << 20, 1 << 30
ZONE_CPUS, ZONE_MEMORY = 32, 128 * GIB
WHEN = "2026-01-01T00:00:00Z"


def node_name(number: int) -> str:
    return f"worker-{number:05}.zone-{number % 3}.example.internal"


def node_number(name: str) -> int:
    return int(name.partition(".")[0].removeprefix("worker-"))


def conditions(heartbeat: str = WHEN) -> list[Document]:
    states = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}
    return [
        {"type": kind, "status": status, "lastHeartbeatTime": heartbeat, "lastTransitionTime": WHEN}
        for kind, status in states.items()
    ]


def node(number: int, zones: int = 2) -> Document:
    name = node_name(number)
    size = {"cpu": str(zones * ZONE_CPUS), "memory": str(zones * ZONE_MEMORY), "pods": "110"}
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "pool": f"pool-{number % 10}"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": {"capacity": size, "allocatable": size, "conditions": conditions()},
    }


def topology(number: int, zones: int, policy: Policy, pods: Sequence[str] = ()) -> Document:
    """No two nodes have the same state, or quite the same memory. A fifth of the zones are empty."""
    chance, memory = random.Random(number), ZONE_MEMORY - 4096 * number

    def zone(zone_id: int) -> Zone:
        used = chance.random() >= 0.2
        cpus = chance.randint(2, ZONE_CPUS - 1) if used else ZONE_CPUS
        free = chance.randint(8 * 1024, 120 * 1024) * MIB if used else memory
        resources = {"cpu": Stock(ZONE_CPUS, ZONE_CPUS, cpus), "memory": Stock(memory, memory, free)}
        return Zone(id=zone_id, resources=resources, memory_group=(zone_id,) if used else ())

    described = list(map(zone, range(zones)))
    return encoding.encode(node_name(number), machine.build(Policies(topology=policy), described), pods)


def nodes(count: int, widths: Sequence[int] = (2,), policy: Policy = Policy.SINGLE_NUMA_NODE) -> Iterator[Document]:
    for number in range(count):
        zones = widths[number % len(widths)]
        yield node(number, zones)
        yield topology(number, zones, policy)


def twelve_shapes(number: int) -> list[Document]:
    """Like the next three: the resources of each container."""
    return [{"limits": {"cpu": str((1, 2, 4, 8)[number % 4]), "memory": f"{(2, 8, 16)[number % 3]}Gi"}}]


def unaligned(number: int) -> list[Document]:
    return [{"requests": twelve_shapes(number)[0]["limits"]}]


def two_zones(number: int) -> list[Document]:
    return [{"limits": {"cpu": str(ZONE_CPUS + 1 + number % 12), "memory": f"{ZONE_MEMORY // MIB + 1 + number}Mi"}}]


def new_shape(number: int) -> list[Document]:
    """Every second pod has a proxy, and every tenth is wider than a zone."""
    if number % 10 == 0:
        return two_zones(number)
    app = {"limits": {"cpu": str(1 + number % 12), "memory": f"{1024 + 7 * number}Mi"}}
    return [app, {"limits": {"cpu": "100m", "memory": "64Mi"}}] if number % 2 else [app]


def pod(name: str, resources: list[Document], **spec: object) -> Document:
    containers = [{"name": f"app-{nth}", "image": "app:1", "resources": each} for nth, each in enumerate(resources)]
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers, **spec}}


def united(name: str, pool: str) -> Document:
    """An Adaptive UnitedDeployment of no replicas, which needs no controller manager to settle."""
    term = {"matchExpressions": [{"key": "pool", "operator": "In", "values": [pool]}]}
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod(name, unaligned(0))["spec"]}
    strategy = {"type": "Adaptive", "adaptive": {"unschedulableDuration": 3600}}
    spec = {
        "replicas": 0,
        "selector": {"matchLabels": labels},
        "template": {"deploymentTemplate": {"metadata": {"labels": labels}, "spec": {"template": template}}},
        "topology": {"scheduleStrategy": strategy, "subsets": [{"name": "only", "nodeSelectorTerm": term}]},
    }
    return {"kind": "UnitedDeployment", "metadata": {"name": name, "namespace": "default"}, "spec": spec}


def workload(number: int, replicas: int) -> list[Document]:
    """A Deployment and its ReplicaSet."""
    labels, spec = _labels(number), _spec(number, "token")
    body = {"replicas": replicas, "selector": {"matchLabels": labels}}
    body["template"] = {"metadata": {"labels": labels}, "spec": spec}
    deployment, replica_set = _owner("Deployment", number), _owner("ReplicaSet", number)
    return [
        {
            "apiVersion": "apps/v1",
            "kind": owner["kind"],
            "metadata": {"name": owner["name"], "namespace": "default", "uid": owner["uid"], "labels": labels} | more,
            "spec": body,
        }
        for owner, more in ((deployment, {}), (replica_set, {"ownerReferences": [deployment]}))
    ]


class Marks(NamedTuple):
    """All that tells one replica of a service from another. Each field has the same length in every replica."""

    name: str
    uid: str
    digest: str
    token: str
    address: str
    node: str


def marks(number: int, service: int, node_number: int) -> Marks:
    digest = hashlib.sha256(str(number).encode()).hexdigest()
    return Marks(
        name=f"service-{service}-7c9{service:07}-{number:07}",
        uid=str(uuid.UUID(digest[32:])),
        digest=digest,
        token=f"kube-api-access-{digest[:5]}",
        address=f"10.{100 + number // 10_000}.{100 + number // 100 % 100}.{100 + number % 100}",
        node=node_name(node_number),
    )


def running_pod(number: int, service: int, node_number: int) -> Document:
    """About 4 KB, as in a production cluster. A quarter of the services are Guaranteed, with whole CPUs."""
    name, uid, digest, token, address, node = marks(number, service, node_number)
    spec = _spec(service, token)
    states = [
        {
            "name": container["name"],
            "ready": True,
            "started": True,
            "restartCount": 0,
            "image": container["image"],
            "imageID": f"{container['image']}@sha256:{digest}",
            "containerID": f"containerd://{digest}",
            "state": {"running": {"startedAt": WHEN}},
        }
        for container in spec["containers"]
    ]
    stages = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "uid": uid,
            "namespace": "default",
            "labels": _labels(service),
            "annotations": {"example.com/config-checksum": digest, "example.com/address": address},
            "ownerReferences": [_owner("ReplicaSet", service)],
        },
        "spec": spec | {"nodeName": node},
        "status": {
            "phase": "Running",
            "podIP": address,
            "startTime": WHEN,
            "conditions": [{"type": stage, "status": "True", "lastTransitionTime": WHEN} for stage in stages],
            "containerStatuses": states,
        },
    }


def _labels(service: int) -> Document:
    return {"app": f"service-{service}", "team": f"team-{service % 50}", "pod-template-hash": f"7c9{service:07}"}


def _owner(kind: str, service: int) -> Document:
    name = f"service-{service}" + (f"-7c9{service:07}" if kind == "ReplicaSet" else "")
    uid = str(uuid.uuid5(uuid.NAMESPACE_OID, name))
    return {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": True}


def _spec(service: int, token: str) -> Document:
    size = {"cpu": "1" if service % 4 == 0 else f"{100 + service % 40 * 10}m", "memory": f"{256 + service % 64 * 16}Mi"}
    containers = [
        {
            "name": name,
            "image": f"images.example.com/team-{service % 50}/{name}:1.{service}",
            "env": [{"name": f"SETTING_{index}", "value": f"value-{service}-{index}"} for index in range(7)],
            "ports": [{"containerPort": port}],
            "resources": {"requests": resources, "limits": resources if service % 4 == 0 else {"memory": "2Gi"}},
            "readinessProbe": {"httpGet": {"path": "/ready", "port": port}},
            "volumeMounts": [{"name": token, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
        }
        for name, port, resources in ((f"app-{service}", 8080, size), ("proxy", 9090, {"cpu": "50m", "memory": "64Mi"}))
    ]
    tolerations = [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in ("not-ready", "unreachable")
    ]
    volume = {"name": token, "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}
    return {"containers": containers, "serviceAccountName": "default", "volumes": [volume], "tolerations": tolerations}

"""The statuses that a kubelet would write."""

from berth_core.objects.records import Document, timestamp
from berth_core.podspec import Role
from berth_sandbox.nodes.records import BoundPod, SimulatedNode

DEFAULT_CAPACITY = {"cpu": "16", "memory": "64Gi", "pods": "110"}


def registered(node: SimulatedNode, now: float) -> Document:
    """The status fields that a hand-written Node lacks, as a kubelet would fill them in."""
    status: Document = {}
    if missing := {name: amount for name, amount in DEFAULT_CAPACITY.items() if name not in node.allocatable}:
        status |= {"capacity": missing, "allocatable": missing}
    if not node.conditions:
        status |= {"conditions": [node_ready(now)], "nodeInfo": {"kubeletVersion": "simulated"}}
    return status


def node_ready(now: float) -> Document:
    return {"type": "Ready", "status": "True", "reason": "Simulated", "lastTransitionTime": timestamp(now)}


def running(pod: BoundPod, now: float, *, ready: bool) -> Document:
    """The status of a started pod. `ready` is about its containers: the pod also needs its readiness gates."""
    return {
        "phase": "Running",
        "conditions": _conditions(pod, now, ready=ready),
        "containerStatuses": _containers(pod, {"running": {"startedAt": timestamp(now)}}, ready=ready),
    } | ({} if pod.started else {"startTime": timestamp(now)})


def stopped(pod: BoundPod, exit_code: int, now: float) -> Document:
    """The final status of a deleted pod, which a kubelet writes before it removes the object."""
    status = {"phase": "Failed", "conditions": _conditions(pod, now, ready=False)}
    if not pod.started:
        return status
    ended = {"exitCode": exit_code, "reason": "Error" if exit_code else "Completed", "finishedAt": timestamp(now)}
    containers = _containers(pod, {"terminated": ended}, ready=False)
    return status | {"phase": "Failed" if exit_code else "Succeeded", "containerStatuses": containers}


def refused(reason: str, message: str, now: float) -> Document:
    return {"phase": "Failed", "reason": reason, "message": f"Pod was rejected: {message}", "startTime": timestamp(now)}


def _containers(pod: BoundPod, state: Document, *, ready: bool) -> list[Document]:
    return [
        {"name": name, "image": pod.images[name], "imageID": "", "restartCount": 0, "ready": ready, "state": state}
        for name in (each.name for each in pod.spec.containers if each.role is Role.APP)
    ]


def _conditions(pod: BoundPod, now: float, *, ready: bool) -> list[Document]:
    conditions = {each["type"]: each for each in pod.conditions}
    wanted = {"PodScheduled": True, "Initialized": True, "ContainersReady": ready}
    wanted["Ready"] = ready and all(map(pod.has_condition, pod.readiness_gates))
    for kind, value in wanted.items():
        if conditions.get(kind, {}).get("status") != str(value):
            conditions[kind] = {"type": kind, "status": str(value), "lastTransitionTime": timestamp(now)}
    return list(conditions.values())

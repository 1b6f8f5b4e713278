"""What the node lifecycle controller does about a node that is cordoned, falls silent or returns. No I/O.

The sandbox does not run that controller: it would need a heartbeat from every node, and would take a busy machine for
an outage. The eviction of pods from a tainted node is another controller's work, and that one is real.
"""

from collections.abc import Iterable

from berth_core.kube import writes
from berth_core.kube.resources import NODES, PODS
from berth_core.kube.writes import Write
from berth_core.objects.records import Document, timestamp
from berth_sandbox.nodes import statuses
from berth_sandbox.nodes.records import BoundPod, SimulatedNode

_UNREACHABLE = "node.kubernetes.io/unreachable"
_UNSCHEDULABLE = "node.kubernetes.io/unschedulable"
_SILENT = {"status": "Unknown", "reason": "NodeStatusUnknown", "message": "Kubelet stopped posting node status."}


def cordon_taint(node: SimulatedNode, now: float) -> list[Write]:
    """The write that taints a cordoned node, or untaints one that is not cordoned. None once that is done."""
    others = _taints_but(_UNSCHEDULABLE, node)
    if node.cordoned == (others != node.written_taints):
        return []
    taint = {"key": _UNSCHEDULABLE, "effect": "NoSchedule", "timeAdded": timestamp(now)}
    return [_set_taints(node, [*others, taint] if node.cordoned else others)]


def noticed(node: SimulatedNode, pods: Iterable[BoundPod], now: float) -> list[Write]:
    """The next writes about a lost node: it turns NotReady, then it is tainted and its pods turn unready."""
    since = {"lastTransitionTime": timestamp(now)}
    if not _is_silent(node):
        return [_set_ready(node, {"type": "Ready"} | _SILENT | since)]
    batch = []
    for pod in pods:
        if pod.ready:
            status = {"conditions": _replaced(pod.conditions, {"type": "Ready", "status": "False"} | since)}
            batch.append(writes.patch(PODS, pod, {"status": status}, subresource="status", if_unchanged=True))
    if _taints_but(_UNREACHABLE, node) == node.written_taints:
        taints = [
            {"key": _UNREACHABLE, "effect": effect, "timeAdded": timestamp(now)}
            for effect in ("NoSchedule", "NoExecute")
        ]
        batch.append(_set_taints(node, node.written_taints + taints))
    return batch


def returned(node: SimulatedNode, now: float) -> list[Write]:
    """The next write about a node that is not lost: it turns Ready, then loses its taints. None once that is done."""
    if _is_silent(node):
        return [_set_ready(node, statuses.node_ready(now))]
    if node.ready and (others := _taints_but(_UNREACHABLE, node)) != node.written_taints:
        return [_set_taints(node, others)]
    return []


def _is_silent(node: SimulatedNode) -> bool:
    return any(each["type"] == "Ready" and _SILENT.items() <= each.items() for each in node.written_conditions)


def _taints_but(key: str, node: SimulatedNode) -> list[Document]:
    return [each for each in node.written_taints if each["key"] != key]


def _set_ready(node: SimulatedNode, ready: Document) -> Write:
    status = {"conditions": _replaced(node.written_conditions, ready)}
    return writes.patch(NODES, node, {"status": status}, subresource="status", if_unchanged=True)


def _set_taints(node: SimulatedNode, taints: list[Document]) -> Write:
    return writes.patch(NODES, node, {"spec": {"taints": taints or None}}, if_unchanged=True)


def _replaced(conditions: list[Document], condition: Document) -> list[Document]:
    return [*(each for each in conditions if each["type"] != condition["type"]), condition]

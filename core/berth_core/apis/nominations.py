"""The nomination pod, which keeps a waiting pod's room on a node that is open to other pods again.

kube-scheduler keeps the room of a pod that is nominated for a node, but only of a pod that names that scheduler. So a
nomination pod names the default scheduler and has the waiting pod's size and priority. Its gate is never lifted.
"""

from collections.abc import Collection

from berth_core.objects.pods import Pod
from berth_core.objects.records import Document

NODE = "berth.dev/nomination"
"""The pod's gate, a label to find it by, and the annotation with the node's name."""
LEAVING = "berth.dev/nomination-leaving"
"""The UIDs of the pods that make the room, with commas between."""
DEFAULT_SCHEDULER = "default-scheduler"


def name_for(waiting_uid: str) -> str:
    return f"berth-nomination-{waiting_uid}"


def node_of(pod: Pod | None, own_namespace: str) -> str:
    """The node on which a nomination pod keeps room; empty for any other pod. Only Berth's namespace counts."""
    return pod.annotations.get(NODE, "") if pod is not None and pod.namespace == own_namespace else ""


def leaving(nomination: Pod | None) -> set[str]:
    return set(filter(None, nomination.annotations.get(LEAVING, "").split(","))) if nomination else set()


def annotations(node: str, leaving_uids: Collection[str]) -> dict[str, str]:
    return {NODE: node, LEAVING: ",".join(sorted(leaving_uids))}


def document(waiting: Pod, priority_class: str | None, node: str, own_namespace: str, image: str) -> Document:
    """The nomination pod to create. It never runs."""
    size = {name: f"{amount}m" if name == "cpu" else str(amount) for name, amount in waiting.spec.requests.items()}
    security = {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    return {
        "metadata": {
            "name": name_for(waiting.uid),
            "namespace": own_namespace,
            "labels": {NODE: "true"},
            "annotations": annotations(node, ()),
        },
        "spec": {
            "schedulerName": DEFAULT_SCHEDULER,
            "schedulingGates": [{"name": NODE}],
            "priorityClassName": priority_class,
            "automountServiceAccountToken": False,
            "containers": [
                {"name": "room", "image": image, "resources": {"limits": size}, "securityContext": security}
            ],
        },
    }

"""Which pods a subset gives up first when a failback takes some of them."""

from collections import Counter
from collections.abc import Sequence

from berth_core.objects.pods import Pod


def node_order(pods: Sequence[Pod]) -> dict[str, int]:
    """The rank of each node of a subset's pods, by name. The node with the lowest is emptied first.

    A ReplicaSet would thin out all nodes at once, which invites an autoscaler to evict the rest and pack them together.
    Pods with a wish about their neighbours give no node a rank, as emptying whole nodes would undo their spread.
    """
    if any(pod.spec.spread or pod.spec.pod_anti_affinity or pod.spec.has_preferences for pod in pods):
        return {}
    counts = Counter(pod.node_name for pod in pods if pod.node_name)
    return {node: rank for rank, node in enumerate(sorted(counts, key=lambda node: (counts[node], node)))}

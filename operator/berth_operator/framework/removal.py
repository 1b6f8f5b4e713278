"""The one way in which the operator deletes a user's pod. A migration evicts instead, through its evictor."""

import math
from collections.abc import Collection, Iterable
from enum import StrEnum

from prometheus_client import Counter

from berth_core.kube import writes
from berth_core.kube.resources import PODS
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.state import ClusterState
from berth_operator.framework.manager import Manager

REMOVED = Counter("berth_pods_removed_total", "Pods that the operator deleted, other than for a migration.", ["cause"])
# The thresholds at which Kubernetes' node controller slows or stops its own evictions.
_OUTAGE_SHARE, _OUTAGE_NODES = 0.55, 3
_REPORTS_WITHIN = 20.0  # once an outage ends, the other nodes and their pods


class RemovalCause(StrEnum):
    """Why a pod is deleted. The values are metric labels."""

    STUCK = "stuck"
    """It does not run, and its replacement can go elsewhere."""
    PREEMPTED = "preempted"


for _cause in RemovalCause:
    REMOVED.labels(_cause)


def is_outage(nodes: Collection[Node]) -> bool:
    """Whether so many nodes are not Ready that the network is likelier at fault than they are."""
    down = sum(not node.ready for node in nodes)
    return down > 0 and (down == len(nodes) or (down >= _OUTAGE_NODES and down >= _OUTAGE_SHARE * len(nodes)))


def any_on_silent_node(cluster: ClusterState, pods: Iterable[Pod]) -> bool:
    """Whether one of the pods is on a node that is not Ready."""
    nodes = (cluster.nodes.get(pod.node_name) for pod in pods)
    return any(node is not None and not node.ready for node in nodes)


def any_cut_off(manager: Manager, pods: Iterable[Pod]) -> bool:
    """Whether there is an outage, and one of the pods is on a node that is not Ready. It may still be serving."""
    return any_on_silent_node(manager, pods) and is_outage(manager.nodes.values())


class RecentOutage:
    """Remembers when an outage last cut a pod off. Get the one instance from `Manager.shared`."""

    def __init__(self, manager: Manager) -> None:
        self._manager, self._cut_off_at = manager, -math.inf

    def cuts_off(self, pods: Collection[Pod]) -> bool:
        """Whether an outage has cut one of the pods off, or has only just ended and one is not Ready again yet."""
        now = self._manager.clock()
        if any_cut_off(self._manager, pods):
            self._cut_off_at = now
            return True
        return now < self._cut_off_at + _REPORTS_WITHIN and any(pod.node_name and not pod.ready for pod in pods)


async def remove_pod(manager: Manager, pod: Pod, cause: RemovalCause, *, if_unchanged: bool = False) -> bool:
    """Delete the pod with its own grace period, and return whether that was done. Raises `ApiError` if it fails.

    A pod that an outage has cut off stays.
    """
    if any_cut_off(manager, [pod]):
        return False
    if deleted := await manager.write(writes.delete(PODS, pod, if_unchanged=if_unchanged)):
        REMOVED.labels(cause).inc()
    return deleted

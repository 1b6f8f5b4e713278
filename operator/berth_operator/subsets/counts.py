"""Counts a subset's pods, since a workload's own status lags behind a scale."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

import msgspec

from berth_core.objects.pods import Pod


@dataclass(frozen=True, slots=True)
class PodCounts:
    """A subset's pods, grouped by how far they have come."""

    replicas: int
    """What the workload asks for."""
    active: Sequence[Pod] = ()
    leaving: Sequence[Pod] = ()
    """Pods that are terminating, and still take up room on a node."""
    refused: Sequence[Pod] = ()
    """Pods for which the scheduler found no node."""
    migrating: Sequence[Pod] = ()
    """Pods that have no node yet, but are not stuck: a PodMigrationJob has reserved room for them."""
    lost: Sequence[Pod] = ()
    """Pods on dead nodes, which count as neither ready nor placed. A StatefulSet's count even while terminating."""
    lost_room: bool = False
    """Some pod, terminating or not, is on a dead node."""
    ready: int = 0
    ready_span: int = 0
    """How many replicas the workload must keep to lose no ready pod. A StatefulSet can have unready ones among them."""
    placed: int = 0
    movable: int = 0
    """By how much the workload can shrink without losing a pod that has a node or reserved room."""
    rolling_out: int = 0
    """Replicas that a rollout under way may have taken down."""

    @property
    def gaps(self) -> int:
        """A StatefulSet's unready replicas below a ready one."""
        return max(0, self.ready_span - self.ready)

    @property
    def missing(self) -> int:
        """Replicas that have neither a node nor reserved room. A surge pod is not one."""
        return max(0, self.replicas - self.placed - len(self.migrating) - self.rolling_out)


def ordinal(pod: Pod) -> int:
    suffix = pod.name.rpartition("-")[2]
    return int(suffix) if suffix.isdecimal() else -1


def count_pods(
    replicas: int, pods: Sequence[Pod], migrating: Container[str], lost: Container[str], first: int | None = None
) -> PodCounts:
    """The counts of a subset that should have `replicas`. `first` is the lowest ordinal, if pods have ordinals."""
    # A pod whose node was deleted still says that it is ready.
    pods = [msgspec.structs.replace(pod, ready=False) if pod.uid in lost else pod for pod in pods if not pod.finished]
    active = [pod for pod in pods if not pod.terminating]
    placed = [pod for pod in active if pod.node_name and pod.uid not in lost]
    arriving = [pod for pod in active if not pod.node_name and pod.uid in migrating]
    ready = [pod for pod in active if pod.ready]
    present, staying, span = active, len(placed) + len(arriving), len(ready)
    if first is not None:
        end = first + replicas
        present = [pod for pod in pods if not pod.terminating or (pod.uid in lost and ordinal(pod) < end)]
        span = max((ordinal(pod) + 1 - first for pod in ready if ordinal(pod) < end), default=0)
        if staying:
            highest = max(map(ordinal, placed + arriving))
            staying = sum(ordinal(pod) <= highest for pod in present)
    return PodCounts(
        replicas=replicas,
        active=active,
        leaving=[pod for pod in pods if pod.terminating and pod.occupies_node and pod.uid not in lost],
        refused=[pod for pod in active if pod.unschedulable and pod.uid not in migrating],
        migrating=arriving,
        lost=[pod for pod in present if pod.uid in lost],
        lost_room=any(pod.uid in lost for pod in pods),
        ready=len(ready),
        ready_span=min(span, replicas),
        placed=len(placed),
        movable=max(0, replicas - staying),
    )

"""Counts a subset's pods. They are counted rather than read from the workload's status, which lags a scale."""

from collections.abc import Sequence
from dataclasses import dataclass

from berth_core.pods import Pod
from berth_operator.uniteddeployment import kinds, names
from berth_operator.uniteddeployment.records import Workload


@dataclass(frozen=True, slots=True)
class Census:
    replicas: int
    """What the workload asks for."""
    active: Sequence[Pod] = ()
    leaving: Sequence[Pod] = ()
    """Terminating, and still holding room on a node."""
    refused: Sequence[Pod] = ()
    """The scheduler found no node for them."""
    ready: int = 0
    placed: int = 0
    movable: int = 0
    """By how much the workload can shrink without losing a pod that has a node."""

    @property
    def short(self) -> bool:
        """Some replica has no node. A surge pod that has none does not make it so."""
        return self.placed < self.replicas


def ordinal(pod: Pod) -> int:
    suffix = pod.name.rpartition("-")[2]
    return int(suffix) if suffix.isdecimal() else -1


def take(workload: Workload, pods: Sequence[Pod]) -> Census:
    active = [pod for pod in pods if not (pod.terminating or pod.finished)]
    placed = [pod for pod in active if pod.node_name]
    staying = len(placed)
    if workload.kind.ordinal and placed:
        highest = max(map(ordinal, placed))
        staying = sum(ordinal(pod) <= highest for pod in active)
    return Census(
        replicas=workload.replicas,
        active=active,
        leaving=[pod for pod in pods if pod.terminating and pod.occupies_node],
        refused=[pod for pod in active if pod.unschedulable],
        ready=sum(pod.ready for pod in active),
        placed=len(placed),
        movable=max(0, workload.replicas - staying),
    )


def updated(workload: Workload, census: Census, revision: str, *, before: int) -> tuple[int, int]:
    """How many pods are up to date, and how many of those are ready.

    The revision label does not show a changed patch, so the workload's own count caps it, or, while
    that is stale, the count from `before`.
    """
    labelled = [pod for pod in census.active if pod.labels.get(names.REVISION) == revision]
    count = min(len(labelled), workload.progress.updated_replicas if workload.observed else before)
    return count, max(0, sum(pod.ready for pod in labelled) - (len(labelled) - count))


def blocking_rollout(workload: Workload, census: Census, first_updated: int) -> list[Pod]:
    """A StatefulSet waits for a broken pod to turn ready even when the template that broke it is gone."""
    newest = workload.progress.update_revision
    if workload.kind is not kinds.STATEFUL_SET or not workload.observed or not newest:
        return []
    unready = [pod for pod in census.active if not pod.ready]
    if any(pod.labels.get("controller-revision-hash") == newest for pod in unready):
        return []  # the new template has yet to prove itself
    return [pod for pod in unready if ordinal(pod) >= first_updated]

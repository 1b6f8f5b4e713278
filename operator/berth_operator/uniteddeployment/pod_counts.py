"""The pod counts that depend on a workload's kind and rollout."""

from collections.abc import Container, Sequence
from dataclasses import replace

from berth_core.apis.uniteddeployment import kinds, names
from berth_core.apis.uniteddeployment.records import SubsetWorkload
from berth_core.objects.pods import Pod
from berth_operator.subsets.counts import PodCounts, count_pods, ordinal

_OWN_REVISION = "controller-revision-hash"  # set by every kind's controller but the Deployment's


def count(
    workload: SubsetWorkload, pods: Sequence[Pod], migrating: Container[str] = (), lost: Container[str] = ()
) -> PodCounts:
    first_ordinal = workload.first_ordinal if workload.kind.ordinal else None
    return count_pods(workload.replicas, pods, migrating, lost, first_ordinal)


def outdated(workload: SubsetWorkload, pods: Sequence[Pod], revision: str) -> int:
    """How many of its pods a rollout has yet to replace. Stuck ones count: a rollback is about to replace them."""
    progress = workload.progress

    def is_old(pod: Pod) -> bool:
        own = pod.labels.get(_OWN_REVISION, "") if progress.update_revision else ""
        return pod.labels.get(names.REVISION) != revision or not progress.update_revision.endswith(own)

    old = sum(map(is_old, pods))
    return max(old, progress.replicas - progress.updated_replicas) if workload.kind is kinds.DEPLOYMENT else old


def allowing_for_rollout(workload: SubsetWorkload, counts: PodCounts, revision: str, max_unavailable: int) -> PodCounts:
    """The counts, with what a rollout may have taken down left in place. Else a bad template would end every pod."""
    kept = workload.partition if isinstance(workload.partition, int) else 0
    if not counts.placed or outdated(workload, counts.active, revision) <= kept:
        return counts
    return replace(counts, rolling_out=max_unavailable, movable=max(0, counts.movable - max_unavailable))


def runs(workload: SubsetWorkload, counts: PodCounts) -> bool:
    """Whether a pod is ready on the template and patch that the workload has now."""
    return updated(workload, counts, workload.revision, before=0)[1] > 0


def updated(workload: SubsetWorkload, counts: PodCounts, revision: str, *, before: int) -> tuple[int, int]:
    """How many pods are up to date, and how many of those are ready.

    The revision label does not show a changed patch, so the workload's own count caps it, or, while
    that is stale, the count from `before`.
    """
    labelled = [pod for pod in counts.active if pod.labels.get(names.REVISION) == revision]
    total = min(len(labelled), workload.progress.updated_replicas if workload.observed else before)
    return total, max(0, sum(pod.ready for pod in labelled) - (len(labelled) - total))


def blocking_rollout(workload: SubsetWorkload, counts: PodCounts, first_updated: int) -> list[Pod]:
    """The broken old pods that block a StatefulSet's rollout, as it waits for them even once the template is mended."""
    newest = workload.progress.update_revision
    if workload.kind is not kinds.STATEFUL_SET or not workload.observed or not newest:
        return []
    unready = [pod for pod in counts.active if not pod.ready]
    if any(pod.labels.get(_OWN_REVISION) == newest for pod in unready):
        return []  # the new template has yet to prove itself
    return [pod for pod in unready if ordinal(pod) >= first_updated]

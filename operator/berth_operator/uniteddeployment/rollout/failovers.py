"""What a failover must allow for while the subset's Deployment is in mid-rollout.

Such a Deployment takes a scale-down from each of its ReplicaSets, so shedding stuck replicas costs ready pods too. They
therefore linger until their replacements are available. The subset is full then, and its rollout can go on only by
taking pods down first. So the surge that it has no room for runs in other subsets, until the rollout ends.
"""

from bisect import bisect_left
from collections.abc import Container, Sequence

from berth_core.apis.uniteddeployment.records import SubsetWorkload
from berth_core.objects.pods import Pod
from berth_operator.subsets.assessment import SubsetAssessment
from berth_operator.subsets.counts import PodCounts
from berth_operator.uniteddeployment import pod_counts
from berth_operator.uniteddeployment.template.rendering import Rendering


def risks_ready_pods(pods: Sequence[Pod], lost: Container[str]) -> bool:
    """Whether any scale-down could remove a ready pod. A terminating pod's ReplicaSet counts, as it may replace it."""
    pods = [pod for pod in pods if not pod.finished]
    return len({pod.controller for pod in pods}) > 1 and any(pod.ready and pod.uid not in lost for pod in pods)


def allow_for(
    rendering: Rendering, workload: SubsetWorkload, found: SubsetAssessment, moving: int, reserved: int
) -> tuple[int, int]:
    """How many replicas go elsewhere, and how many stand-ins. `reserved` is how many lingered in the last pass."""
    if not (moving or reserved):
        return 0, 0
    counts = found.counts

    def stand_ins(moved: int) -> int:
        return _stand_ins(rendering, workload, counts, counts.replicas - moved)

    # A move under way is not taken back, although its pods may look less stuck now: they are younger, or a replacement
    # that waits for a node casts doubt on the template.
    unplaced = max(0, counts.replicas - counts.placed - len(counts.migrating) - found.spared)
    moving = max(moving, bisect_left(range(unplaced), reserved, key=lambda moved: moved + stand_ins(moved)))
    return moving, stand_ins(moving)


def _stand_ins(rendering: Rendering, workload: SubsetWorkload, counts: PodCounts, size: int) -> int:
    """How many pods run elsewhere for those that the rollout takes down, once the subset has shrunk to `size`."""
    rolls = counts.ready < size or pod_counts.outdated(workload, counts.active, workload.revision)
    if not rolls or rendering.checked.spec.paused:
        return 0
    return min(rendering.max_unavailable(size), rendering.max_surge(size), size)

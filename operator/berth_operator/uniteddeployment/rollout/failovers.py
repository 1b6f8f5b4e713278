"""What a failover must allow for while the subset's Deployment is in mid-rollout.

Such a Deployment takes a scale-down from each of its ReplicaSets, so shedding stuck replicas costs ready pods too. They
therefore linger until their replacements are available. The subset is full then, and its rollout can go on only by
taking pods down first. So the surge that it has no room for runs in other subsets, until the rollout ends.
"""

from bisect import bisect_left
from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING

from berth_core.apis.uniteddeployment.records import SubsetWorkload
from berth_core.objects.pods import Pod
from berth_operator.subsets import allocation
from berth_operator.subsets.assessment import SubsetAssessment
from berth_operator.uniteddeployment import pod_counts
from berth_operator.uniteddeployment.template.rendering import Rendering

if TYPE_CHECKING:
    from berth_operator.uniteddeployment.subset_state import SubsetState


def risks_ready_pods(pods: Sequence[Pod], lost: Container[str]) -> bool:
    """Whether any scale-down could remove a ready pod. A terminating pod's ReplicaSet counts, as it may replace it."""
    pods = [pod for pod in pods if not pod.finished]
    return len({pod.controller for pod in pods}) > 1 and any(pod.ready and pod.uid not in lost for pod in pods)


def moves(
    rendering: Rendering, workload: SubsetWorkload, found: SubsetAssessment, stuck: int, lingered: int
) -> tuple[int, int]:
    """How many replicas go elsewhere, at least the `stuck` ones, and how many pods stand in for the rollout."""
    if not (stuck or lingered > 0):
        return 0, 0
    counts, outdated = found.counts, pod_counts.outdated(workload, found.counts.active, workload.revision)

    def stand_ins(moved: int) -> int:
        size = counts.replicas - moved
        if found.unplaceable or rendering.checked.spec.paused or not (outdated or counts.ready < size):
            return 0
        return min(rendering.max_unavailable(size), rendering.max_surge(size), size)

    # A move under way is not taken back, although its pods may look less stuck now: they are younger, or a replacement
    # that waits for a node casts doubt on the template.
    unplaced = max(0, counts.replicas - counts.placed - len(counts.migrating) - found.spared)
    moving = max(stuck, bisect_left(range(unplaced), lingered, key=lambda moved: moved + stand_ins(moved)))
    return moving, stand_ins(moving)


def lingering(
    total: int, own: "SubsetState", states: Mapping[str, "SubsetState"], targets: allocation.Targets, departing: int
) -> int:
    """How many replicas the subset keeps for its rollout, beyond its target and its `departing` pods that linger."""
    if not own.mid_rollout:
        return 0
    counts, name = own.counts, own.rendering.subset
    unplaced = max(0, counts.replicas - counts.placed) if own.failing and _waits(own, states, targets) else 0
    most = min(total, allocation.bounds(total, [own.share])[1][name] + own.stranded)
    size = min(most, counts.replicas if unplaced else counts.replicas - own.moving)
    return max(0, min(unplaced + own.stand_ins, size - targets[name] - departing))


def _waits(own: "SubsetState", states: Mapping[str, "SubsetState"], targets: allocation.Targets) -> bool:
    """Whether the subset should wait for another's pods before it shrinks."""
    proven = any(pod_counts.runs(s.workload, s.counts) for s in states.values() if s.workload and not s.frozen)
    short = sum(each.available for each in states.values()) < sum(targets.values())
    # A subset that stays stuck is skipped anew after `unschedulableDuration`, which bounds the wait.
    since = own.schedulability.since

    def is_awaited(other: "SubsetState", lacking: int) -> bool:
        if other is own or lacking <= 0 or other.refusal:  # lingering pods may be using up its quota
            return False
        if not (proven or other.frozen):
            return True  # a ready pod that went might never be replaced
        if other.stuck or (other.counts.refused and not short):
            return False
        return lacking > sum(not pod.ready and pod.created < since for pod in other.counts.active)

    return any(is_awaited(each, targets[name] - each.available) for name, each in states.items())

"""What becomes of a subset's pods on dead nodes: which are deleted, and whether the subset fails over."""

from collections.abc import Mapping
from dataclasses import replace

from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_operator.subsets.counts import PodCounts
from berth_operator.subsets.deadlines import NEVER, Deadline, StuckReplicas
from berth_operator.subsets.snapshot import FailoverPolicy, SubsetsSnapshot

_UNREACHABLE = "node.kubernetes.io/unreachable"
_OUTAGE_POLL = 5.0


def are_tolerated(pod_spec: Document) -> bool:
    """Whether the pod asks by name to stay on an unreachable node for ever, as one at an edge site does."""
    return any(
        each.get("key") == _UNREACHABLE and "tolerationSeconds" not in each and each.get("effect") != "NoSchedule"
        for each in pod_spec.get("tolerations") or ()
    )


def assess(
    snapshot: SubsetsSnapshot, policy: FailoverPolicy, counts: PodCounts, others: Deadline, lost_at: Mapping[str, float]
) -> tuple[Deadline, tuple[Pod, ...], dict[str, float]]:
    """The deadline `others` with the lost pods added, the pods to delete, and since when each pod has been lost."""
    now = snapshot.now
    if counts.lost and snapshot.outage:
        return Deadline(others.stuck, min(others.next_at, now + _OUTAGE_POLL)), (), {}
    lost_at = {pod.uid: lost_at.get(pod.uid, now) for pod in counts.lost}
    due = {uid: since + policy.timeout for uid, since in lost_at.items()}
    late = doomed = tuple(pod for pod in counts.lost if due[pod.uid] <= now)
    stuck, next_at = others.stuck, min(others.next_at, min((at for at in due.values() if at > now), default=NEVER))
    replaceable = sum(each.pods for each in snapshot.nodes.rooms(policy.spec)) if late and policy.deletable else 0
    if late and replaceable < counts.missing:
        message = f"node {min(pod.node_name for pod in late)} is not Ready"
        stuck = replace(stuck or StuckReplicas((), message), lost=late)
        # A failover takes all lost pods along. Without one, each gets its own time.
        doomed = tuple(counts.lost) if policy.skippable else late
    return Deadline(stuck, next_at), doomed if policy.deletable else (), lost_at

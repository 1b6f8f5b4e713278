"""What becomes of a subset's pods on dead nodes: which are given up, and whether the subset fails over.

A lost pod may still be serving. So it is given up only when its time is over and its replacement has somewhere to go.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_core.objects.selectors import Taint, tolerates
from berth_core.podspec import PodSpec
from berth_operator.subsets.counts import PodCounts
from berth_operator.subsets.deadlines import NEVER, Deadline, StuckReplicas
from berth_operator.subsets.snapshot import FailoverPolicy, NodeFinder, SubsetsSnapshot

OUTAGE = "most of the cluster's nodes are not Ready, so no pod on them is deleted or replaced"
"""The message of the health conditions in an outage."""
_UNREACHABLE, _NOT_READY = "node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready"
_POLL = 5.0  # neither an outage's end nor room in another subset need come with a change to one of the object's pods

# Kubernetes looks at nodes every 5 s, and their heartbeats are 10 s apart, so a partition shows over some 15 s.
_QUIET, _LONGEST_DOUBT = 6.0, 15.0


class SubsetRoom(NamedTuple):
    """A subset as a place for replacements: its pod, its pods so far, and the most replicas that it may have."""

    spec: PodSpec
    counts: PodCounts
    ceiling: int


@dataclass(frozen=True, slots=True)
class LostPods:
    """What one pass has decided about a subset's pods on dead nodes."""

    due: Deadline
    """The subset's deadline, with the lost pods added."""
    given_up: tuple[Pod, ...] = ()
    unplaceable: tuple[Pod, ...] = ()
    """The pods whose time is over, but which stay because no node has room for their replacements."""
    since: dict[str, float] = field(default_factory=dict)
    """Since when each pod has been lost, by UID."""


def tolerated_seconds(tolerations: Sequence[Document] | None) -> float:
    """How long a template asks to stay on a dead node; `NEVER` if it names the taint and no time, as at an edge site.

    A pod's own tolerations cannot say, since admission adds 300 s to every pod.
    """

    def seconds(each: Document) -> float:
        if each.get("effect") not in (None, "", "NoExecute"):
            return 0
        if isinstance(stated := each.get("tolerationSeconds"), int):
            return stated if each.get("key") in (None, "", _UNREACHABLE, _NOT_READY) else 0
        return NEVER if each.get("key") == _UNREACHABLE else 0

    return max(map(seconds, tolerations or ()), default=0)


def unplaceable(nodes: NodeFinder, total: int, floor: int, own: SubsetRoom, others: Sequence[SubsetRoom]) -> int:
    """How many of the `total` replicas have no live node and would find none. `floor` of them must be in `own`."""
    used: dict[str, int] = {}

    def could_run(subset: SubsetRoom) -> int:
        pods = subset.counts.placed + len(subset.counts.migrating)
        for node, room in _live_room(nodes, subset.spec).items():
            taken = max(0, min(room - used.get(node, 0), subset.ceiling - pods))  # subsets may share a node
            used[node] = used.get(node, 0) + taken
            pods += taken
        return pods

    at_home = could_run(own)
    return max(0, floor - at_home, total - at_home - sum(map(could_run, others)))


def _live_room(nodes: NodeFinder, spec: PodSpec) -> dict[str, int]:
    """How many such pods each node has room for. None counts while the scheduler could choose a dead node instead."""
    unhindered = any(tolerates(spec.tolerations, Taint(key, effect="NoSchedule")) for key in (_UNREACHABLE, _NOT_READY))
    if unhindered and any(node.tolerated_by(spec) for node in nodes.dead(spec)):
        return {}
    return {each.node: each.pods for each in nodes.rooms(spec)}


def _due(since: float, policy: FailoverPolicy, last_failure: float) -> float:
    """When a lost pod's time is over. While more nodes fail, an outage may be beginning, so it gets a little longer."""
    due = since + max(policy.timeout, policy.tolerated)
    return max(due, min(last_failure + _QUIET, due + _LONGEST_DOUBT)) if last_failure > since else due


def assess(
    snapshot: SubsetsSnapshot,
    policy: FailoverPolicy,
    counts: PodCounts,
    others: Deadline,
    lost_at: Mapping[str, float],
    count_unplaceable: Callable[[], int],
) -> LostPods:
    """The verdict on the subset's lost pods. `others` is the deadline of its other replicas."""
    now = snapshot.now
    if counts.lost and snapshot.outage:
        return LostPods(Deadline(others.stuck, min(others.next_at, now + _POLL)))
    lost_at = {pod.uid: lost_at.get(pod.uid, now) for pod in counts.lost}
    due = {uid: _due(since, policy, snapshot.last_failure) for uid, since in lost_at.items()}
    late = tuple(pod for pod in counts.lost if due[pod.uid] <= now)
    next_at = min(others.next_at, min((at for at in due.values() if at > now), default=NEVER))
    if not late or (policy.deletable and sum(_live_room(snapshot.nodes, policy.spec).values()) >= counts.missing):
        return LostPods(Deadline(others.stuck, next_at), late, (), lost_at)
    message = f"node {min(pod.node_name for pod in late)} is not Ready"
    stuck = replace(others.stuck or StuckReplicas((), message), lost=late)
    # A failover takes all lost pods along, unless the template states their time.
    doomed = tuple(counts.lost) if policy.skippable and not policy.tolerated else late
    may_serve = [pod for pod in doomed if not pod.terminating and snapshot.nodes.exists(pod.node_name)]
    staying = {pod.uid: pod for pod in sorted(may_serve, key=lambda pod: pod.key)[: count_unplaceable()]}
    given_up = tuple(pod for pod in doomed if pod.uid not in staying)
    next_at = min(next_at, now + _POLL if staying else NEVER)
    return LostPods(Deadline(stuck, next_at), given_up, tuple(staying.values()), lost_at)

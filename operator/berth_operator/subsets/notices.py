"""Which pods must leave a node that still runs, because the node has been given notice or is being drained.

Such a pod is *departing*: it serves until its replacement does. The replacement starts at once, and meanwhile no pod of
the object waits out `rescheduleCriticalSeconds`.

A node that Karpenter retires has no notice, as Karpenter finds room for its pods. They depart only if that fails.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.objects.pods import Pod
from berth_core.objects.selectors import Taint, tolerates
from berth_operator.subsets.counts import PodCounts
from berth_operator.subsets.deadlines import NEVER, StuckReplicas
from berth_operator.subsets.snapshot import FailoverPolicy, SubsetsSnapshot

_AFTERMATH = 10.0  # an evicted pod can be gone before the scheduler has refused its replacement
_LONGEST_WAIT = 300.0  # half of the default hold on an eviction, which leaves the rest for a failover


@dataclass(frozen=True, slots=True)
class Departures:
    """A subset's departing pods. One pass hands them to the next."""

    pods: tuple[Pod, ...] = ()
    stuck: StuckReplicas | None = None
    """Set if the subset has no room for their replacements, which then need not try it."""
    urgent_until: float = 0.0
    """Until when a pod that the scheduler refuses is stuck at once."""
    next_at: float = NEVER


def has_notice(pod: Pod, notices: Iterable[Taint]) -> bool:
    """Whether one of its node's notices applies to the pod. A pod that tolerates them stays, or it could come back."""
    return any(not tolerates(pod.spec.tolerations, each) for each in notices)


def drains(job: Job) -> bool:
    """Whether the job is a drain's, and leaves it to Berth when its pod goes and where to."""
    return job.intent.drain and not (job.paused or {names.WAIT_BEFORE, names.TARGET_NODE} & job.annotations.keys())


def assess(
    snapshot: SubsetsSnapshot, policy: FailoverPolicy, counts: PodCounts, before: Departures, *, skipped: bool
) -> Departures:
    """The subset's departures. A drain moves a pod within its subset by itself, until that has no more room."""
    if not (snapshot.noticed or snapshot.drained or snapshot.retiring):
        return Departures(urgent_until=before.urgent_until)
    wait = min(policy.timeout + policy.autoscaler_wait, _LONGEST_WAIT)
    due = {pod.uid: snapshot.retiring[pod.uid] + wait for pod in counts.active if pod.uid in snapshot.retiring}
    lacks_room = {**snapshot.drained, **{uid: at <= snapshot.now for uid, at in due.items()}}

    def departs(pod: Pod) -> bool:
        drained = pod.uid in lacks_room and (skipped or lacks_room[pod.uid])
        return bool(pod.node_name) and pod.uid not in snapshot.lost and (drained or pod.uid in snapshot.noticed)

    pods = tuple(filter(departs, counts.active))
    found = Departures(
        pods,
        urgent_until=snapshot.now + _AFTERMATH if pods or snapshot.noticed or snapshot.drained else before.urgent_until,
        next_at=min((at for at in due.values() if at > snapshot.now), default=NEVER),
    )
    # Later on, the pods' own replacements may be what fills the subset.
    is_news = {pod.uid for pod in found.pods} - {pod.uid for pod in before.pods}
    if not (found.pods and policy.skippable and (is_news or policy.ordinal)):
        return found
    room = sum(each.pods for each in snapshot.nodes.rooms(policy.spec))
    if room >= (len(found.pods) if policy.ordinal else 1):
        # A StatefulSet's pod comes back under its own name, with its volumes, once it has been evicted.
        return replace(found, pods=()) if policy.ordinal else found
    message = f"node {min(pod.node_name for pod in found.pods)} is going, and no other has room for its pods"
    return replace(found, stuck=StuckReplicas((), message, departing=found.pods))

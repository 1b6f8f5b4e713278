"""When a subset's replicas have waited too long for a node, or to be created at all."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from berth_core.apis.uniteddeployment import names
from berth_core.objects.pods import Pod
from berth_operator.subsets.counts import PodCounts, ordinal
from berth_operator.subsets.snapshot import FailoverPolicy, SubsetsSnapshot

NEVER = math.inf
_RESERVATION_POLL = 1.0  # a reservation can end without any change to its pod
_PROBE_WAIT = 600  # for a node that is coming. It costs no replica, and a withdrawal would waste the node
_AUTOSCALER_POLL = 15.0  # an autoscaler can give up without any change to the pod
ROUNDING = 1.0
"""API timestamps drop the fraction, so what one records may have happened up to this much later."""


@dataclass(frozen=True, slots=True)
class StuckReplicas:
    """Replicas of a subset that have waited for longer than `rescheduleCriticalSeconds`, or cannot wait at all."""

    pods: tuple[Pod, ...]
    """The pods that timed out without a node."""
    message: str
    """The scheduler's or the API server's own words."""
    lost: tuple[Pod, ...] = ()
    """The pods that timed out on a dead node."""
    departing: tuple[Pod, ...] = ()
    """The pods that must leave their node, and that have no other in the subset."""


@dataclass(frozen=True, slots=True)
class Deadline:
    """The replicas that have missed their deadline, and when the next one falls due."""

    stuck: StuckReplicas | None = None
    next_at: float = NEVER


@dataclass(frozen=True, slots=True)
class Stall:
    """A value, and since when it has not changed. A restart forgets it, which can only delay a failover."""

    state: Hashable = None
    since: float = 0.0

    def after(self, state: Hashable, now: float) -> "Stall":
        return self if state == self.state else Stall(state, now)


def _template(pod: Pod) -> Hashable:
    return pod.controller, pod.labels.get(names.REVISION)


def room_cleared(
    snapshot: SubsetsSnapshot, policy: FailoverPolicy, counts: PodCounts, old_pods: Stall
) -> tuple[float, Stall]:
    """When the pods of an older template last gave up room, or will have. New pods wait for that room.

    So does a StatefulSet's pod for the room of a higher one, which may have been removed for its sake. No pod waits for
    that while a dead node has taken more room away than the others make up for.
    """
    if not counts.refused or (counts.lost_room and counts.missing > _coming_room(snapshot, policy, counts)):
        return 0.0, Stall()
    newest = _template(max(counts.refused, key=lambda pod: pod.created))
    lowest = min(map(ordinal, counts.refused)) if policy.ordinal else NEVER
    # A higher pod counts while it runs, as it can be gone before any pass has seen it terminating.
    older = [pod for pod in counts.active if pod.node_name and (_template(pod) != newest or ordinal(pod) > lowest)]
    older += [pod for pod in counts.leaving if policy.ordinal or _template(pod) != newest]
    leaving = any(pod.terminating for pod in older)
    first_look = old_pods.state is None and not leaving
    old_pods = old_pods.after(
        frozenset((pod.uid, pod.terminating) for pod in older), 0.0 if first_look else snapshot.now
    )
    return old_pods.since + (policy.grace if leaving else 0.0), old_pods


def _coming_room(snapshot: SubsetsSnapshot, policy: FailoverPolicy, counts: PodCounts) -> int:
    """For how many pods the live nodes have room, once the subset's terminating pods are gone."""
    freed = sum(snapshot.nodes.eligible(pod.node_name, policy.spec) for pod in counts.leaving)
    return freed + sum(each.pods for each in snapshot.nodes.rooms(policy.spec))


def waiting_since(
    policy: FailoverPolicy, counts: PodCounts, before: Mapping[str, float], now: float
) -> dict[str, float]:
    """Since when the scheduler could have placed each pod that has no node, by UID; `NEVER` while it cannot."""
    migrating = {pod.uid for pod in counts.migrating}

    def since(pod: Pod) -> float:
        if pod.gates or pod.uid in migrating:
            return NEVER
        if pod.uid in before:
            return now if before[pod.uid] == NEVER else before[pod.uid]
        return now if policy.gated else min(max(now, pod.created), pod.created + ROUNDING)

    return {pod.uid: since(pod) for pod in counts.active if not pod.node_name}


def unscheduled(
    snapshot: SubsetsSnapshot,
    policy: FailoverPolicy,
    counts: PodCounts,
    since: Mapping[str, float],
    not_before: float,
    *,
    urgent: bool,
) -> Deadline:
    """The deadline of the pods that the scheduler has refused, which is now if `urgent`. `since` is `waiting_since`."""
    now, node_is_coming = snapshot.now, any(pod.uid in snapshot.expected for pod in counts.refused)
    longer = max(policy.autoscaler_wait, _PROBE_WAIT if policy.probing else 0) if node_is_coming else 0
    refused = counts.refused if counts.missing else ()
    due = [(now if urgent else max(since[pod.uid], not_before) + policy.timeout + longer, pod) for pod in refused]
    late = tuple(pod for at, pod in sorted(due, key=lambda each: each[0]) if at <= now)
    said = late[0].unscheduled if late else None
    stuck = StuckReplicas(late, said.message or "the scheduler found no node") if said else None
    look_again = now + _RESERVATION_POLL if counts.migrating else now + _AUTOSCALER_POLL if longer else NEVER
    return Deadline(stuck, min([look_again, *(at for at, _ in due if at > now)]))


def lacks_pods(counts: PodCounts, *, one_by_one: bool) -> Hashable:
    """A value that changes whenever a pod comes or goes; None unless the workload should be creating a pod."""
    if len(counts.active) >= counts.replicas or (one_by_one and counts.ready < len(counts.active)):
        return None
    return frozenset(pod.uid for pod in counts.active), frozenset(pod.uid for pod in counts.leaving)


def uncreated(counts: PodCounts, shortage: Stall, refusal: str, *, timeout: float, now: float) -> Deadline:
    """The deadline of the replicas whose pods the API server refuses to create, with the words in `refusal`."""
    if shortage.state is None or not refusal or not counts.missing:
        return Deadline()
    due = shortage.since + timeout
    return Deadline(StuckReplicas((), refusal)) if due <= now else Deadline(next_at=due)

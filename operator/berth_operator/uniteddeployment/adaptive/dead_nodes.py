"""What becomes of a subset's pods on dead nodes: which are deleted, and whether the subset fails over."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_core.podspec import PodSpec
from berth_operator.uniteddeployment.adaptive import deadlines
from berth_operator.uniteddeployment.adaptive.deadlines import Deadline
from berth_operator.uniteddeployment.adaptive.failover import RoomFinder
from berth_operator.uniteddeployment.pod_counts import PodCounts

_UNREACHABLE = "node.kubernetes.io/unreachable"
_OUTAGE_POLL = 5.0


class Losses(NamedTuple):
    """What one pass makes of a subset's lost pods."""

    deadline: Deadline
    abandoned: tuple[Pod, ...]
    """To be deleted."""
    lost_at: Mapping[str, float]
    """For the next pass: since when each pod has been lost, by UID."""


def are_tolerated(pod_spec: Document) -> bool:
    """Whether the pod asks by name to stay on an unreachable node for ever, as one at an edge site does."""
    return any(
        each.get("key") == _UNREACHABLE and "tolerationSeconds" not in each and each.get("effect") != "NoSchedule"
        for each in pod_spec.get("tolerations") or ()
    )


def assess(
    counts: PodCounts,
    others: Deadline,
    lost_at: Mapping[str, float],
    *,
    spec: PodSpec,
    nodes: RoomFinder,
    outage: bool,
    deletable: bool,
    timeout: float,
    now: float,
) -> Losses:
    """Adds the lost pods to the deadline of the `others`. In an `outage` no node is Ready, and nothing is done."""
    if counts.lost and outage:
        return Losses(Deadline(others.stuck, min(others.next_at, now + _OUTAGE_POLL)), (), {})
    lost_at = {pod.uid: lost_at.get(pod.uid, now) for pod in counts.lost}
    lost = deadlines.on_dead_nodes(counts, lost_at, timeout=timeout, now=now)
    next_at = min(others.next_at, lost.next_at)
    if lost.stuck is None:
        return Losses(Deadline(others.stuck, next_at), (), lost_at)
    if not counts.missing or (deletable and sum(each.pods for each in nodes.openings(spec)) >= counts.missing):
        return Losses(Deadline(others.stuck, next_at), lost.stuck.lost if deletable else (), lost_at)
    stuck = replace(others.stuck or lost.stuck, lost=lost.stuck.lost)
    return Losses(Deadline(stuck, next_at), tuple(counts.lost) if deletable else (), lost_at)

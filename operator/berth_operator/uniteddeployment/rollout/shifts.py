"""Limits a shift of replicas between subsets to a rolling update's `maxUnavailable` and `maxSurge`."""

from collections.abc import Sequence
from typing import NamedTuple


class ShiftedWorkload(NamedTuple):
    """A workload's replicas: what it has, and what the allocation wants."""

    current: int
    goal: int
    available: int
    spare: int
    """How many of the subset's replicas are unready or stuck, so that removing them costs nothing."""
    gaps: int = 0
    """Unready replicas that a StatefulSet can shed only after ready ones. Others may take their place at once."""


def paused(total: int, workloads: Sequence[ShiftedWorkload]) -> list[int]:
    """Each workload's target while a shift is paused: what it has, changed only as far as the total requires."""
    targets = [each.current for each in workloads]
    for index, each in enumerate(workloads):
        targets[index] += max(0, min(each.goal - each.current, total - sum(targets)))
    for least in ([each.available for each in workloads], [each.goal for each in workloads]):
        for index in reversed(range(len(targets))):
            targets[index] -= max(0, min(targets[index] - least[index], sum(targets) - total))
    return targets


def paced(
    total: int, workloads: Sequence[ShiftedWorkload], *, unavailable: int, surge: int, under_way: bool
) -> list[int]:
    """Each workload's target for now. That is its goal, unless one grows at the cost of another's ready pods.

    The end of such a shift looks like a plain scale-down, which is not slowed, so `under_way` tells them apart.
    """
    goals = [each.goal for each in workloads]
    costly = any(each.goal < each.current - each.spare for each in workloads)
    if not (costly and (under_way or any(each.goal > each.current for each in workloads))):
        return goals
    targets = [min(each.current, max(each.goal, each.current - each.spare)) for each in workloads]
    budget = sum(min(each.available, target) for each, target in zip(workloads, targets, strict=True))
    budget -= total - max(unavailable, not surge)
    for index in reversed(range(len(targets))):
        step = max(0, min(targets[index] - goals[index], budget))
        targets[index] -= step
        budget -= step
    gaps = sum(min(each.gaps, max(0, target - each.goal)) for each, target in zip(workloads, targets, strict=True))
    room = sum(goals) + surge + gaps - sum(targets)
    for index, goal in enumerate(goals):
        step = max(0, min(goal - targets[index], room))
        targets[index] += step
        room -= step
    return targets

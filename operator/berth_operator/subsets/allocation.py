"""Divides the replica total among the subsets. It knows only numbers, and no kind of object."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from berth_core.apis.counts import hundredths

Targets = dict[str, int]
_UNLIMITED = 2**31


@dataclass(frozen=True, slots=True, kw_only=True)
class Share:
    """A subset's limits, and what it has now."""

    name: str
    pin: int | str | None = None
    minimum: int | str | None = None
    maximum: int | str | None = None
    current: int = 0
    """The workload's `spec.replicas`."""
    ready: int = 0
    placed: int = 0
    """Replicas that have a node, ready or not."""
    skipped: bool = False
    """Its condition Schedulable is False; if stuck pods are kept, it was so when this pass began."""
    stuck: int = 0
    """Replicas that should run elsewhere, because they have timed out or are kept."""
    refused: bool = False
    """The scheduler has refused one of its pods, which may not have timed out yet."""
    stranded: int = 0
    """Replicas that it can neither run nor shed. They count for nothing, so others stand in for them."""
    spared: int = 0
    """Replicas on dead nodes that may still be serving, the stranded ones among them."""
    failing_back: bool = False
    """It has extra pods. Until those are ready, they take no replica that has a node in another subset."""


class AllocationError(Exception):
    """The subsets' limits cannot be met. `label` names the rule that they break."""

    def __init__(self, label: str, message: str) -> None:
        super().__init__(message)
        self.label = label


def allocate(total: int | None, shares: Sequence[Share], *, adaptive: bool = False, reserve: bool = False) -> Targets:
    if total is None:
        total = sum(share.pin for share in shares if isinstance(share.pin, int))
    if not total:
        return {share.name: 0 for share in shares}
    if not shares:
        raise AllocationError("no-subsets", "spec.topology.subsets is empty: add a subset")
    if not adaptive and all(share.minimum is None and share.maximum is None for share in shares):
        return _pinned(total, shares)
    floors, ceilings = bounds(total, shares)
    shares = [replace(share, current=share.current - share.stranded) if share.stranded else share for share in shares]
    for name, floor in floors.items():
        if floor > ceilings[name]:
            raise AllocationError(
                "min-above-max",
                f"subset {name}: of {total} replicas, minReplicas is {floor} and maxReplicas only {ceilings[name]}:"
                " lower minReplicas or raise maxReplicas",
            )
    if adaptive and reserve:
        targets = _with_stand_ins(total, shares, floors, ceilings)
    else:
        goals = _adaptive_goals(shares, ceilings) if adaptive else [ceilings]
        targets = _raised(dict.fromkeys(floors, 0), total, floors, *goals)
    # What fits nowhere waits in the last subset with room, where a cluster autoscaler sees it.
    targets = _raised(targets, total, dict(reversed(ceilings.items())))
    if sum(targets.values()) < total:
        raise AllocationError(
            "max-below-total",
            f"the subsets' maxReplicas total {sum(ceilings.values())} of {total} replicas: remove one of them",
        )
    return {share.name: targets[share.name] + share.stranded for share in shares}


def bounds(total: int, shares: Sequence[Share]) -> tuple[Targets, Targets]:
    """The least and the most that each subset takes, beside its stranded replicas."""
    floors = {s.name: max(0, _resolve(s.minimum, total, 0) - s.stranded) for s in shares}
    ceilings = {s.name: max(0, _resolve(s.maximum, total, _UNLIMITED) - s.stranded) for s in shares}
    return floors, ceilings


def _resolve(count: int | str | None, total: int, unset: int) -> int:
    return unset if count is None else (hundredths(count, total) + 50) // 100


def _pinned(total: int, shares: Sequence[Share]) -> Targets:
    exact = {share.name: hundredths(share.pin, total) for share in shares if share.pin is not None}
    targets = {share.name: _resolve(share.pin, total, 0) for share in shares}
    free = sorted((share for share in shares if share.pin is None), key=lambda s: (s.current, s.name), reverse=True)
    rest = total - sum(targets.values())
    # Where only rounding is at fault, the pins that it moved furthest make up the difference.
    least_favoured = sorted(exact, key=lambda name: targets[name] * 100 - exact[name])
    if rest < 0 and sum(exact.values()) <= total * 100:
        return targets | {name: targets[name] - 1 for name in least_favoured[rest:]}
    if rest > 0 and not free and sum(exact.values()) == total * 100:
        return targets | {name: targets[name] + 1 for name in least_favoured[:rest]}
    said = f"the subsets' replicas total {total - rest}, but spec.replicas is {total}"
    if rest < 0:
        raise AllocationError("pins-above-total", f"{said}: raise it, or lower a subset's replicas")
    if rest > 0 and not free:
        raise AllocationError("pins-below-total", f"{said}: lower it, or leave one subset's replicas unset")
    return targets | {share.name: rest // len(free) + (rank < rest % len(free)) for rank, share in enumerate(free)}


def _raised(targets: Targets, total: int, *sweeps: Targets) -> Targets:
    """The targets after each sweep has raised them to its goals, in its own order, while any of the total is left."""
    targets, rest = dict(targets), total - sum(targets.values())
    for goals in sweeps:
        for name, goal in goals.items():
            step = max(0, min(goal - targets[name], rest))
            targets[name] += step
            rest -= step
    return targets


def _adaptive_goals(shares: Sequence[Share], ceilings: Targets) -> list[Targets]:
    """The goals of each Adaptive sweep. Replicas stay put unless stuck, so that no rollout or restart moves any.

    Nothing counts beyond `current`, which leaves out surge pods and those that a scale-down has yet to remove.
    """

    def with_a_node(some: Sequence[Share]) -> list[Targets]:
        return [
            {s.name: min(s.placed, s.current, ceilings[s.name]) for s in some},
            {s.name: min(s.placed + s.spared - s.stranded, s.current - s.stuck, ceilings[s.name]) for s in some},
        ]

    return [
        {s.name: min(s.ready, s.current, _UNLIMITED if s.skipped else ceilings[s.name]) for s in shares},
        *with_a_node([s for s in shares if not s.failing_back]),
        *with_a_node([s for s in shares if s.failing_back]),
        {s.name: min(s.current - s.stuck, ceilings[s.name]) for s in shares},
        {s.name: ceilings[s.name] for s in shares if not s.skipped},
    ]


def _with_stand_ins(total: int, shares: Sequence[Share], floors: Targets, ceilings: Targets) -> Targets:
    """The targets when stuck pods are kept. Those do not count towards the total, so the targets may exceed it."""
    usable = {s.name: max(0, s.current - s.stuck) if s.stuck or s.skipped else _UNLIMITED for s in shares}
    own = _raised(dict.fromkeys(floors, 0), total, floors, ceilings)
    # A subset that cannot place its own pods takes no stand-in, even before its deadline.
    most = {s.name: s.current if s.stuck else max(s.current, own[s.name]) if s.refused else _UNLIMITED for s in shares}
    goals = {name: min(most[name], ceiling) for name, ceiling in ceilings.items()}
    targets, rest = dict.fromkeys(floors, 0), total
    for name, goal in (*floors.items(), *goals.items()):
        if rest <= 0:
            break
        counts = min(targets[name], usable[name])
        targets[name] = min(goal, targets[name] + rest, total)
        rest -= min(targets[name], usable[name]) - counts
    return targets

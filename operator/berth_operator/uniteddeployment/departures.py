"""Removes chosen pods by scaling their workload down: the departing ones, and those that a failback takes back.

The allocation leaves departing pods out, so their replacements start at once. Each then *lingers*, beyond the total,
until a replacement is available. Deletion costs tell the workload which pods to remove.
"""

from collections.abc import Iterator, Mapping
from itertools import count, filterfalse, takewhile

from berth_core.apis import eviction_hold, surge
from berth_core.apis.podmigrationjob.names import DO_NOT_DISRUPT
from berth_core.apis.uniteddeployment import costs, kinds
from berth_core.apis.workloadspread.names import DELETION_COST
from berth_core.objects.pods import Pod
from berth_operator.subsets import allocation, shedding
from berth_operator.subsets.counts import ordinal
from berth_operator.uniteddeployment.subset_state import SubsetState


def lingering(total: int, states: Mapping[str, SubsetState], targets: allocation.Targets) -> allocation.Targets:
    """How many departing pods each subset keeps for now."""
    found = dict.fromkeys(states, 0)
    if not (total and any(each.departing for each in states.values())):
        return found
    staying = {name: max(0, s.available - sum(pod.ready for pod in s.departing)) for name, s in states.items()}
    lacking = total - sum(min(staying[name], targets[name]) for name in states)
    starting = {name for name, each in states.items() if min(each.share.placed, targets[name]) > each.share.ready}
    # All go in one step. A scale-down opens the budget for a moment, and a drainer could evict the pods meant to stay.
    too_early = lacking > 0 and bool(starting)
    for name, state in states.items():
        # A workload removes its unready pods first, whatever their cost, and those may be the replacements.
        incomplete = name in starting or state.share.placed < targets[name]
        removable = 0 if too_early or incomplete else _removable(state)
        found[name] = min(len(state.departing), max(lacking, len(state.departing) - removable))
        lacking -= found[name]
    return found


def _removable(state: SubsetState) -> int:
    """How many of its departing pods a scale-down can reach. A StatefulSet's reaches only the highest ordinals."""
    free = [pod for pod in state.departing if not _is_protected(pod)]
    if state.workload is None or not state.workload.kind.ordinal:
        return len(free)
    ordinals, end = set(map(ordinal, free)), state.workload.first_ordinal + state.workload.replicas
    top = list(takewhile(ordinals.__contains__, count(end - 1, -1)))
    return len(top) + sum(each >= end for each in ordinals)


def _is_protected(pod: Pod) -> bool:
    return eviction_hold.own_annotations(pod).get(DO_NOT_DISRUPT) == "true"


def deletion_costs(
    states: Mapping[str, SubsetState], targets: allocation.Targets, returning: int
) -> list[tuple[Pod, str | None]]:
    """The pods whose deletion cost should change. A failback has `returning` pods on their way to earlier subsets."""
    changes: list[tuple[Pod, str | None]] = []
    for name, state in reversed([*states.items()]):
        # By name, since each patch moves its pod to the end of the cache's order.
        first = sorted((pod for pod in state.departing if not _is_protected(pod)), key=lambda pod: pod.key)
        surplus = max(0, len(state.counts.active) - targets[name])
        if returning and not state.before.failing_back:
            floors, _ = allocation.bounds(state.rendering.checked.spec.total, [state.share])
            given = max(0, min(returning, targets[name] - floors[name]))
            order, returning = shedding.node_order(state.counts.active), returning - given
            ranked = sorted(
                (order[pod.node_name], pod.key, pod) for pod in state.counts.active if pod.node_name in order
            )
            first = [pod for *_, pod in ranked[: given + surplus]]
        if not state.rendering.kind.ordinal:
            changes += _changes(state, first, settled=not surplus)
    return changes


def _changes(state: SubsetState, first: list[Pod], *, settled: bool) -> Iterator[tuple[Pod, str | None]]:
    """Gives the `first` pods the lowest costs, in order. Once no scale-down is under way, others get their own back."""
    wanted = {pod.uid: str(cost) for pod, cost in zip(first, costs.COSTS, strict=False)}
    own = kinds.dig(state.rendering.subset_template.pod_template, ("metadata", "annotations", DELETION_COST))
    for pod in filterfalse(surge.has_lowest_cost, state.counts.active):
        cost = pod.annotations.get(DELETION_COST, "")
        if pod.uid in wanted and cost != wanted[pod.uid]:
            yield pod, wanted[pod.uid]
        elif pod.uid not in wanted and settled and costs.is_to_go(pod):
            yield pod, own

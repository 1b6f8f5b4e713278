"""Chooses the subsets of gated pods, and the deletion costs that make any scale-down keep the split."""

from collections.abc import Collection, Container, Iterator, Mapping
from typing import NamedTuple

from berth_core.apis import surge
from berth_core.apis.workloadspread import names
from berth_core.apis.workloadspread.names import Release
from berth_core.kube.resources import DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_operator.subsets.counts import ordinal
from berth_operator.workloadspread.ranking import horizon
from berth_operator.workloadspread.spread_pods import RevisionPods
from berth_operator.workloadspread.target import Target

SURPLUS_COST = -1_000_000
"""The deletion cost of a pod far beyond its subset's share, or in no subset. Any other pod's is minus its rank."""


class SubsetChoice(NamedTuple):
    """Where a gated pod goes."""

    pod: Pod
    subset: str | None
    how: Release
    cost: int | None = None


def choose(
    target: Target,
    revision: RevisionPods,
    skipped: Container[str],
    reachable: Mapping[str, Collection[str] | None],
    reserved: Mapping[str, Node],
    last: Container[str] = (),
) -> Iterator[SubsetChoice]:
    """The subset of each gated pod in `reachable`, which has by UID the subsets that reach its volumes, or None.

    `reserved` has the nodes on which a migration holds room for some of them. Those in `last` get the ranks left over.
    """
    counts, total = revision.counts, revision.size
    taken = {cost_of(pod) for pods in revision.members.values() for pod in pods}
    pods = (pod for pod in revision.gated if pod.uid in reachable)
    for pod in sorted(pods, key=lambda pod: (pod.uid in last, ordinal(pod), pod.key)):
        subset, how = subset_for(target, pod, counts, total, skipped), Release.PLACED
        if (node := reserved.get(pod.uid)) is not None:
            matching = [each.name for each in target.checked.subsets.values() if each.contains(node)]
            subset = subset if subset in matching else next(iter(matching), None)
        elif (allowed := reachable[pod.uid]) is not None and (subset not in allowed or subset in skipped):
            roomy = (name for name in allowed if target.ranking.has_room(name, counts[name], total))
            subset = next((name for name in roomy if name not in skipped), next(iter(allowed), None))
            how = Release.VOLUME
        elif allowed is not None and len(allowed) == 1:
            how = Release.VOLUME
        if subset is None:
            yield SubsetChoice(pod, None, Release.FULL)
            continue
        counts[subset] += 1
        cost = None
        if has_costs(target):
            free = (each for each in _costs(target, subset, counts[subset], total) if each not in taken)
            taken.add(cost := next(free, SURPLUS_COST))
        yield SubsetChoice(pod, subset, how, cost)


def subset_for(target: Target, pod: Pod, counts: Mapping[str, int], total: int, skipped: Container[str]) -> str | None:
    """The subset for a pod that `total` includes and `counts` does not. A StatefulSet's pod is ranked by ordinal."""
    ranking, rank = target.ranking, ordinal(pod) - target.first_ordinal + 1
    if target.key.resource is STATEFUL_SETS and 0 < rank <= horizon(total):
        subset = ranking.subset_at(rank)
        if subset is not None and subset not in skipped and ranking.has_room(subset, counts[subset], max(total, rank)):
            return subset
    return ranking.next_subset(counts, total, skipped)


def subset_after(
    target: Target, revision: RevisionPods, pod: Pod, own: str, closed: Container[str], promised: Collection[str]
) -> str | None:
    """Where the replacement of a pod in `own` would fail over to. Its siblings have been `promised` those subsets."""
    counts = revision.counts
    counts[own] = max(0, counts[own] - 1 - len(promised))
    counts.update(promised)
    subset = subset_for(target, pod, counts, revision.size, closed)
    return None if subset is None or subset in closed else subset


def has_costs(target: Target) -> bool:
    """Whether the target's pods get deletion costs, which only a ReplicaSet reads."""
    return target.key.resource in (DEPLOYMENTS, REPLICA_SETS)


def wrong_costs(target: Target, revision: RevisionPods) -> Iterator[tuple[Pod, int]]:
    """The pods whose cost should change, so that each subset's pods have its lowest ranks. The rest keep theirs."""
    for subset, pods in revision.members.items():
        wanted = _costs(target, subset, len(pods), revision.size) if subset is not None else []
        free, others = dict.fromkeys(wanted), []
        for pod in pods:
            if (cost := cost_of(pod)) in free:
                del free[cost]
            else:
                others.append(pod)
        costs = iter(free)
        for pod in sorted(others, key=lambda pod: (pod.created, pod.key)):
            if (cost := next(costs, SURPLUS_COST)) != cost_of(pod) and not surge.has_lowest_cost(pod):
                yield pod, cost


def _costs(target: Target, subset: str, count: int, total: int) -> list[int]:
    return [-rank for rank in target.ranking.ranks(subset, horizon(total))[:count]]


def cost_of(pod: Pod) -> int:
    try:
        return int(pod.annotations.get(names.DELETION_COST, "0"))
    except ValueError:
        return 0

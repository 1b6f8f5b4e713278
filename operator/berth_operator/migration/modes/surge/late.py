"""What a hand-over must allow for once the old pod has left. Every function here is pure.

A ReplicaSet makes up for that pod at once. Given the replacement too, it removes one pod: the least started, and among
equals the cheapest. After a kill, or if the ReplicaSet lags, its *extra* pod may be as far along as any other.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from berth_core.apis import surge, taints
from berth_core.objects import nodes
from berth_core.objects.pods import Pod
from berth_core.scheduling import interpod
from berth_core.scheduling.interpod import Snapshot
from berth_operator.migration.modes.surge.documents import is_cheapest


class HandOver(NamedTuple):
    """How to hand a Ready replacement over. With every field empty, nothing needs care."""

    cheapen: Sequence[Pod] = ()
    """The extra pods, which are to get the lowest cost first."""
    misplaced: bool = False
    """An extra pod has a better node than the replacement."""
    awaits: str = ""
    """The key of an unready sibling that the ReplicaSet would remove instead, and so break a hard spread."""


def started_since(new: Pod, pod: Pod) -> bool:
    """Whether the pod is its ReplicaSet's own work, and no older than the replacement `new`."""
    return surge.REPLACES not in pod.annotations and pod.created >= new.created


def plan(new: Pod, pods: Collection[Pod], wanted: int, world: Snapshot) -> HandOver:
    """How to hand `new` over. `pods` are the ReplicaSet's active ones, and its incoming replacements."""
    replicas = surge.replicas(pods)
    newest = sorted((pod for pod in replicas if started_since(new, pod)), key=lambda pod: (-pod.created, pod.key))
    extra = newest[: max(0, len(replicas) - wanted)]
    world = replace(world, without={pod.uid for pod in extra})
    placed = [pod for pod in extra if pod.node_name]
    source = mark.source if (mark := surge.surge_of(new)) else ""
    if any(_is_worse_placed(new, pod, source, world) for pod in placed):
        return HandOver(misplaced=True)
    cheapen = [pod for pod in extra if not is_cheapest(pod)]
    staying = (pod for pod in replicas if pod.uid not in (new.uid, *world.without))
    for sibling in (pod for pod in staying if not pod.ready and nodes.is_ready(world.node(pod.node_name))):
        if any(_progress(sibling) < _progress(pod) and _breaks_spread(pod, sibling, world) for pod in placed):
            return HandOver(cheapen, awaits=sibling.key)
    return HandOver(cheapen)


def _progress(pod: Pod) -> tuple[bool, bool]:
    return pod.phase == "Running", pod.ready


def _is_worse_placed(pod: Pod, other: Pod, source: str, world: Snapshot) -> bool:
    own, theirs = (each.node_name == source or _is_closed(each, world) for each in (pod, other))
    return _breaks_spread(pod, other, world) or (own and not theirs and not _breaks_spread(other, pod, world))


def _breaks_spread(pod: Pod, other: Pod, world: Snapshot) -> bool:
    """Whether keeping `pod` in place of `other` breaks a hard spread that would hold the other way round."""
    own, theirs = world.node(pod.node_name), world.node(other.node_name)
    rules = interpod.spread_limits(pod, replace(world, without={*world.without, pod.uid, other.uid}))
    return own is not None and theirs is not None and any(rule.bars(own) and not rule.bars(theirs) for rule in rules)


def _is_closed(pod: Pod, world: Snapshot) -> bool:
    """Whether the pod's node has been cordoned or tainted against it. Berth's own taints pass in seconds."""
    if (node := world.node(pod.node_name)) is None:
        return True
    lasting = tuple(each for each in node.taints if each.key not in taints.BY_KEY)
    return not structs.replace(node, taints=lasting).tolerated_by(pod.spec)

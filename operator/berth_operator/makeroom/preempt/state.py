"""The cluster state as preemption reads it, in the operator and in `berth explain` alike."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property

from berth_core.apis import preemption, taints
from berth_core.apis.config.preemption import PreemptionSettings
from berth_core.apis.taints import GIVE_UP, PREEMPTING, WAIT
from berth_core.objects.pods import Pod
from berth_core.pod_groups import PodGroups
from berth_core.runtime.store import Index
from berth_core.scheduling import fit
from berth_core.state import ClusterState, Need
from berth_operator.makeroom.preempt.search import ChoiceResult, PreemptionSearch, PreemptionSnapshot, VictimChoice
from berth_operator.simulation import obstacles, time_slices
from berth_operator.simulation.node_snapshot import NodeSnapshot
from berth_operator.simulation.snapshot_cache import SnapshotCache, Volumes

_SET_ASIDE = 5  # times settleSeconds


class PreemptionState:
    """Says whether a pod may preempt and on which nodes, and runs the search for its victims."""

    def __init__(
        self, cluster: ClusterState, settings: PreemptionSettings, clock: Callable[[], float] = time.monotonic
    ) -> None:
        cluster.need(Need.DISRUPTION_BUDGETS)
        self.settings, self.snapshots = settings, cluster.shared(SnapshotCache)
        self._cluster, self._clock = cluster, clock
        self._groups = PodGroups(cluster.api, clock)
        self._set_aside: dict[str, float] = {}
        """By node name, until when."""

    def set_aside(self, name: str) -> None:
        """Leave the node out for a while: what stopped one preemption there would stop the next."""
        self._set_aside[name] = self._clock() + _SET_ASIDE * self.settings.settle_seconds

    async def usable_nodes(self) -> list[NodeSnapshot]:
        self._set_aside = {name: until for name, until in self._set_aside.items() if until > self._clock()}
        return [node for node in await self.snapshots.nodes() if node.name not in self._set_aside]

    def awaits_victims(self, pod: Pod) -> bool:
        """Whether an earlier victim is still leaving a node that would take the pod. As in Kubernetes, no more go."""
        leaving = (victim for uid in preemption.victims_of(pod) for victim in self._terminating[uid])
        nodes = (self._cluster.nodes.get(victim.node_name) for victim in leaving)
        return any(node and fit.eligible(pod.spec, node) for node in nodes)

    def refusal(self, pod: Pod) -> str | None:
        """Why nobody may be evicted for the pod, whatever runs on the nodes."""
        if not self.settings.enabled:
            return "preemption.enabled is false, so only kube-scheduler preempts, by a node's totals"
        if node := pod.annotations.get(preemption.IN_VAIN):
            return (
                f"it did not take the room that was freed for it on {node}: remove its annotation {preemption.IN_VAIN}"
            )
        if not pod.spec.may_preempt:
            return "its preemptionPolicy is Never"
        reserved = self._cluster.reserved_room
        of_workload = reserved.about(pod.controller.uid) if pod.controller else ()
        if reserved.rooms_for(pod) or any(placeholder.occupies_node for placeholder, _ in of_workload):
            return "a migration is holding room for a pod of its workload"
        return obstacles.of(pod)

    async def choose(
        self, pod: Pod, nodes: Sequence[NodeSnapshot], volumes: Volumes, only: Collection[str] | None = None
    ) -> VictimChoice:
        """The cheapest victims on these nodes. With `only`, among the pods that have those UIDs."""
        if why := self.refusal(pod):
            return VictimChoice(result=ChoiceResult.NOT_ALLOWED, message=why)
        await self._groups.read(each for each in self._grouped[True] if each.spec.priority < pod.spec.priority)
        ahead = self._pods_ahead(pod) if only is None else {}
        busy = {node.name: after for node in nodes if (after := _after_others(node, pod, ahead.get(node.name, ())))}
        snapshot = PreemptionSnapshot(
            nodes=[*(node for node in nodes if node.name not in busy), *busy.values()],
            placed_pods=self._cluster.placed_pods(),
            busy=set(busy),
            volumes={pod.uid: volumes.affinity},
            has_unbound_claims=not volumes.all_bound,
            budgets_of=self._cluster.budgets_of,
            in_gang=self._groups.in_gang,
            only=only,
        )
        search = PreemptionSearch(pod, snapshot)
        await time_slices.run(search.steps(), time.monotonic() + self.settings.search_seconds)
        return search.choice()

    def _pods_ahead(self, pod: Pod) -> dict[str, list[Pod]]:
        """By node name, the waiting pods that count on that node and that this pod cannot preempt."""
        ahead: dict[str, list[Pod]] = {}
        for other in self._cluster.pods_on_node[""]:
            if (
                other.uid != pod.uid
                and other.spec.priority >= pod.spec.priority
                and not (other.terminating or other.gates)
            ):
                locked = (node.key for node in self._cluster.locked_nodes[other.uid])
                if name := next(locked, other.nominated_node):
                    ahead.setdefault(name, []).append(other)
        return ahead

    @cached_property
    def _grouped(self) -> Index[Pod]:
        """Under True, the pods on nodes that have a PodGroup."""
        return self._cluster.pods.index(lambda pod: (True,) if pod.spec.pod_group and pod.occupies_node else ())

    @cached_property
    def _terminating(self) -> Index[Pod]:
        """The terminating pods that still occupy a node, by UID."""
        return self._cluster.pods.index(lambda pod: (pod.uid,) if pod.terminating and pod.occupies_node else ())


def _after_others(node: NodeSnapshot, pod: Pod, ahead: Collection[Pod]) -> NodeSnapshot | None:
    """The node once other owners have released it and the pods `ahead` have arrived. None if the pod need not wait."""
    after = node.settled
    if node.node.taints and (rivals := PREEMPTING.rivals(node.node, pod.uid, WAIT, GIVE_UP)):
        after = replace(after, node=taints.without(node.node, rivals))
    elif node.node.taints and PREEMPTING.owner(node.node) == pod.uid:
        return None  # the lock keeps the others out
    for other in ahead:
        if after.admits(other):
            after = after.with_pod(other)
    return None if after is node.settled else replace(node, later=after)

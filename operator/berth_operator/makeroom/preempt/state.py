"""The cluster state as preemption reads it, in the operator and in `berth explain` alike."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

from berth_core.apis import preemption, reservation, taints
from berth_core.apis.config.preemption import PreemptionSettings
from berth_core.objects.pods import Pod
from berth_core.runtime.store import Index
from berth_core.scheduling import fit
from berth_core.state import ClusterState
from berth_operator.makeroom.preempt.search import Choice, ChoiceResult, PreemptionSnapshot, Search
from berth_operator.simulation import unseen
from berth_operator.simulation.node_snapshot import NodeSnapshot
from berth_operator.simulation.state import PlanningState, Volumes
from berth_operator.simulation.turns import in_turns

_SET_ASIDE = 5  # times settleSeconds


class PreemptionState(PlanningState):
    """Also runs the search for victims, in turns short enough for the event loop."""

    def __init__(self, cluster: ClusterState, settings: PreemptionSettings) -> None:
        super().__init__(cluster)
        self.settings = settings
        self._set_aside: dict[str, float] = {}
        """By node name, until when."""

    def holder(self, uid: str, node: str) -> Pod | None:
        """The pod that the node is tainted for, while it waits or once it is there."""
        return next((pod for name in ("", node) for pod in self.on_node[name] if pod.uid == uid), None)

    def set_aside(self, name: str) -> None:
        """Leave the node out for a while: what stopped one preemption there would stop the next."""
        self._set_aside[name] = time.monotonic() + _SET_ASIDE * self.settings.settle_seconds

    async def usable_nodes(self) -> list[NodeSnapshot]:
        self._set_aside = {name: until for name, until in self._set_aside.items() if until > time.monotonic()}
        return [node for node in await self.node_snapshots() if node.name not in self._set_aside]

    def awaits_victims(self, pod: Pod) -> bool:
        """Whether an earlier victim is still leaving a node that would take the pod. As in Kubernetes, no more go."""
        leaving = (victim for uid in preemption.victims_of(pod) for victim in self._terminating[uid])
        return any((node := self.nodes.get(each.node_name)) and fit.eligible(pod.spec, node) for each in leaving)

    def refusal(self, pod: Pod) -> str | None:
        """Why nobody may be evicted for the pod, whatever the nodes hold."""
        if not pod.spec.may_preempt:
            return "its preemptionPolicy is Never"
        awaited = pod.controller is not None and self._placeholders[pod.controller.uid]
        claim = reservation.claim_of(pod)
        if awaited or (claim is not None and taints.RESERVED.holder(self.nodes.get(claim.target)) == claim.job_uid):
            return "a migration is holding room for a pod of its workload"
        return unseen.obstacle(pod)

    async def choose(
        self, pod: Pod, nodes: Sequence[NodeSnapshot], volumes: Volumes, only: Collection[str] | None = None
    ) -> Choice:
        """The cheapest victims on these nodes. With `only`, among the pods that have those UIDs."""
        if why := self.refusal(pod):
            return Choice(result=ChoiceResult.NOT_ALLOWED, message=why)
        claims = self._claims(pod) if only is None else {}
        claimed = {node.name: after for node in nodes if (after := _after_others(node, pod, claims.get(node.name, ())))}
        snapshot = PreemptionSnapshot(
            nodes=[*(node for node in nodes if node.name not in claimed), *claimed.values()],
            placed_pods=self.cluster.placed_pods(),
            busy=set(claimed),
            volumes={pod.uid: volumes.affinity},
            has_unbound_claims=not volumes.all_bound,
            budgets=self.budgets.__getitem__,
            only=only,
        )
        search, deadline = Search(pod, snapshot), time.monotonic() + self.settings.search_seconds
        await in_turns(search.steps(), lambda: time.monotonic() >= deadline)
        return search.choice()

    def _claims(self, pod: Pod) -> dict[str, list[Pod]]:
        """By node, the waiting pods that count on it and that this one cannot preempt."""
        claims: dict[str, list[Pod]] = {}
        for other in self.on_node[""]:
            if other.uid != pod.uid and other.spec.priority >= pod.spec.priority and not other.terminating:
                held = (node.key for kind in taints.ALL for node in self.tainted[kind.key, other.uid])
                if name := next(held, other.nominated_node):
                    claims.setdefault(name, []).append(other)
        return claims

    @cached_property
    def _terminating(self) -> Index[Pod]:
        """By UID."""
        return self.pods.index(lambda pod: (pod.uid,) if pod.terminating and pod.occupies_node else ())

    @cached_property
    def _placeholders(self) -> Index[Pod]:
        """By the UID of the controller for whose pod they hold room."""

        def controller(pod: Pod) -> tuple[str, ...]:
            held = reservation.reservation_of(pod, self.cluster.namespace)
            return (held.controller_uid,) if held and pod.occupies_node else ()

        return self.pods.index(controller)


def _after_others(node: NodeSnapshot, pod: Pod, claimants: Collection[Pod]) -> NodeSnapshot | None:
    """The node once those with first claim on it have had their turn. None if nobody has."""
    opened, after = node.node, node.settled
    for kind in taints.ALL if opened.taints else ():
        if kind.holder(opened) not in (None, pod.uid):
            opened = kind.removed_from(opened)
    if opened is not node.node:
        after = replace(after, node=opened)
    elif taints.PREEMPTING.holder(opened) == pod.uid:
        return None  # the taint keeps the others out
    for claimant in claimants:
        if after.admits(claimant):
            after = after.with_pod(claimant)
    return None if after is node.settled else replace(node, later=after)

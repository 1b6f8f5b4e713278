"""Keeps pods off a node that one of Berth's locks has closed, and out of the room that an open one keeps."""

from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import structs

from berth_core.apis import nominations, taints
from berth_core.ledger import shared_verdicts
from berth_core.numa import shape
from berth_core.numa.admission import Admission
from berth_core.objects import quantity, selectors
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.records import key_of
from berth_core.runtime.store import Index
from berth_core.scheduling import interpod
from berth_core.state import Need
from berth_extender.handle import FilterPlugin, Handle, Restriction

KEPT_FOR_ANOTHER = "node(s) are keeping their free room for another pod"


@dataclass(frozen=True, slots=True)
class _BarredNodes:
    names: Container[str]
    may_preempt: bool = True
    only: str | None = None

    def refusal(self, node_name: str) -> str | None:
        return KEPT_FOR_ANOTHER if node_name in self.names else None


class TemporaryTaintFilter(FilterPlugin):
    """Checks the temporary taints again, above all at bind.

    kube-scheduler checks them only as it filters. A pod that passed just before a node was tainted would still be
    bound there, and take the room that pods are being evicted to free. Nor does it know which zones that room is in.
    """

    def __init__(self, cluster: Handle) -> None:
        self._cluster = cluster
        cluster.need(Need.NAMESPACES)  # for `placed_pods`
        self._locked: dict[str, Node] = {}
        cluster.nodes.subscribe(self._node_changed, replay=True)
        cluster.pods.subscribe(self._pod_changed)

    def restriction(self, pod: Pod) -> Restriction | None:
        if not self._locked:
            return None
        watched = self._cluster.pods.get(pod.key)
        if watched is not None and watched.uid == pod.uid and watched.version > pod.version:
            pod = watched  # the operator adds the toleration to a pod that already exists
        barred = {name for name, node in self._locked.items() if self._bars(pod, node)}
        return _BarredNodes(barred) if barred else None

    def _bars(self, pod: Pod, node: Node) -> bool:
        for kind, owner in taints.locks_on(node).items():
            if selectors.tolerates(pod.spec.tolerations, kind.taint(owner)):
                continue
            if kind.closes(node) or any(self._takes_room(pod, node, waiting) for waiting in self._waiting[owner]):
                return True
        return False

    def _takes_room(self, pod: Pod, node: Node, waiting: Pod) -> bool:
        """Whether the waiting pod would not fit beside this one, once the pods that make its room have left."""
        cluster = self._cluster
        # As in kube-scheduler, a pod of higher priority goes first.
        if pod.uid == waiting.uid or pod.spec.priority > waiting.spec.priority:
            return False
        node_state = cluster.ledger.nodes.get(node.key)
        present = [each for each in node_state.pods.values() if each.uid != pod.uid] if node_state else []
        leaving = nominations.leaving(cluster.pods.get(key_of(cluster.namespace, nominations.name_for(waiting.uid))))
        leaving |= {each.uid for each in present if each.terminating}
        after = [pod, waiting, *(each for each in present if each.uid not in leaving)]
        taken = quantity.total({"pods": len(after)}, *(each.spec.requests for each in after))
        contested = (
            "pods",
            *(name for name, asked in pod.spec.requests.items() if asked and waiting.spec.requests.get(name)),
        )
        if any(taken[name] > node.allocatable.get(name, 0) for name in contested):
            return True
        if any(port.clashes(other) for port in pod.spec.host_ports for other in waiting.spec.host_ports):
            return True
        future = structs.replace(waiting, node_name=node.key)
        placed = replace(cluster.placed_pods(), without={pod.uid, *leaving})
        if any(rule.bars(node) for rule in interpod.protections(pod, future, placed)):
            return True
        if node_state is None or not node_state.pins(pod):
            return False
        machines, wanted = node_state.without(leaving, after=pod), shape.of(waiting.spec)
        return not all(isinstance(shared_verdicts.admit(each, wanted), Admission) for each in machines)

    @cached_property
    def _waiting(self) -> Index[Pod]:
        """The pods that have no node, by UID."""
        return self._cluster.pods.index(lambda pod: () if pod.node_name or pod.terminating else (pod.uid,))

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if (node := new or old) is None:
            return
        before = self._locked.pop(node.key, None)
        if new is not None and taints.locks_on(new):
            self._locked[new.key] = new
        if before is not None and (new is None or before.taints != new.taints):
            self._cluster.restrictions_lifted()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if nominations.node_of(new, self._cluster.namespace):
            self._cluster.restrictions_lifted()

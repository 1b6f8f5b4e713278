"""Keeps pods off nodes that carry one of Berth's temporary taints, unless they tolerate it."""

from collections.abc import Mapping
from dataclasses import dataclass

from berth_core.apis import taints
from berth_core.objects import selectors
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.selectors import Taint
from berth_core.podspec import PodSpec
from berth_extender.handle import FilterPlugin, Handle, Restriction

KEPT_FOR_ANOTHER = "node(s) are keeping their free room for another pod"


@dataclass(frozen=True, slots=True)
class _BarredNodes:
    taints: Mapping[str, tuple[Taint, ...]]
    spec: PodSpec
    may_preempt: bool = True
    only: str | None = None

    def refusal(self, node_name: str) -> str | None:
        for taint in self.taints.get(node_name, ()):
            if not selectors.tolerates(self.spec.tolerations, taint):
                return KEPT_FOR_ANOTHER
        return None


class TemporaryTaintFilter(FilterPlugin):
    """Checks the temporary taints again, above all at bind.

    kube-scheduler checks them only as it filters. A pod that passed just before a node was tainted would still be
    bound there, and take the room that pods are being evicted to free.
    """

    def __init__(self, cluster: Handle) -> None:
        self._cluster = cluster
        self._taints: dict[str, tuple[Taint, ...]] = {}
        """By name, for the nodes that have any."""
        cluster.nodes.subscribe(self._node_changed, replay=True)

    def restriction(self, pod: Pod) -> Restriction | None:
        if not self._taints:
            return None
        watched = self._cluster.pods.get(pod.key)
        if watched is not None and watched.uid == pod.uid and watched.version > pod.version:
            pod = watched  # the operator adds the toleration to a pod that already exists
        barred = _BarredNodes(self._taints, pod.spec)
        return barred if any(map(barred.refusal, self._taints)) else None

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if (node := new or old) is None:
            return
        before = self._taints.pop(node.key, ())
        after = tuple(kind.taint(owner) for kind, owner in taints.locks_on(new).items())
        if after:
            self._taints[node.key] = after
        if before and before != after:
            self._cluster.restrictions_lifted()

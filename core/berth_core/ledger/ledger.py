"""The ledger of all nodes, kept current from the pod and topology stores."""

import time
from collections.abc import Callable
from functools import partial

from berth_core.ledger import completion
from berth_core.ledger.node_state import NodeState
from berth_core.ledger.samples import Sample
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.runtime.store import Store

Listener = Callable[[str], None]
"""Called with a node whose forecast may have changed."""


class Ledger:
    """The `NodeState` of every node. It follows the watches, and is told of bindings before they show there."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.nodes: dict[str, NodeState] = {}
        """By node name. A node with neither pods nor topology data has none."""
        self._clock = clock
        self._binding_to: dict[str, set[str]] = {}
        self._listeners: list[Listener] = []
        self._labels: dict[str, dict[str, str]] = {}
        """By node name, the labels that complete its samples."""

    def follow(self, pods: Store[Pod], samples: Store[Sample], nodes: Store[Node] | None = None) -> None:
        """Build the ledger from the stores, and keep it current. Call it once they are synced."""
        if nodes is not None:
            nodes.subscribe(partial(self._node_changed, samples), replay=True)
        pods.subscribe(self._pod_changed, replay=True)
        samples.subscribe(self._sample_changed, replay=True)

    def subscribe(self, listener: Listener) -> None:
        self._listeners.append(listener)

    def binding_to(self, uid: str) -> frozenset[str]:
        """The nodes to which the pod's binding was sent, while the pod watch shows no outcome."""
        return frozenset(self._binding_to.get(uid, ()))

    def assume(self, pod: Pod, node: str) -> None:
        """Count the pod on the node from now on: its binding is about to be sent."""
        self._binding_to.setdefault(pod.uid, set()).add(node)
        self._node_state(node).assume(pod)
        self._changed(node, True)

    def acknowledge(self, uid: str, node: str) -> None:
        """Note that the API server has stored the pod's binding."""
        if node in self._binding_to.get(uid, ()):
            self._changed(node, self.nodes[node].acknowledge(uid))

    def cancel(self, uid: str, node: str) -> None:
        """Stop counting the pod on the node, because its binding has certainly failed or it is gone."""
        nodes = self._binding_to.get(uid, set())
        if node in nodes:
            nodes.remove(node)
            if not nodes:
                del self._binding_to[uid]
            self._changed(node, self.nodes[node].cancel(uid))

    def _node_state(self, node: str) -> NodeState:
        if node not in self.nodes:
            self.nodes[node] = NodeState(self._clock)
        return self.nodes[node]

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod is None or (new is not None and not new.node_name):
            return
        for node in self._binding_to.pop(pod.uid, set()) - {pod.node_name}:
            # A relist can hide a binding that came before the deletion.
            node_state = self.nodes[node]
            self._changed(node, node_state.cancel(pod.uid) if pod.node_name else node_state.end(pod.uid))
        if new is not None and not new.finished:
            self._changed(pod.node_name, self._node_state(pod.node_name).observe(new))
        elif pod.node_name in self.nodes:
            self._changed(pod.node_name, self.nodes[pod.node_name].end(pod.uid))

    def _node_changed(self, samples: Store[Sample], old: Node | None, new: Node | None) -> None:
        if (node := new or old) is None:
            return
        before = self._labels.pop(node.key, {})
        if labels := {key: new.labels[key] for key in completion.LABELS if new and key in new.labels}:
            self._labels[node.key] = labels
        if labels != before and node.key in self.nodes:
            self._sample_changed(None, samples.get(node.key))

    def _sample_changed(self, old: Sample | None, new: Sample | None) -> None:
        if sample := new or old:
            self._node_state(sample.key).take(new and completion.with_labels(new, self._labels.get(sample.key, {})))
            self._changed(sample.key, True)

    def _changed(self, node: str, forecast_changed: bool) -> None:
        node_state = self.nodes[node]
        if node_state.sample is None and not node_state.pods:
            del self.nodes[node]
        if forecast_changed:
            for listener in self._listeners:
                listener(node)

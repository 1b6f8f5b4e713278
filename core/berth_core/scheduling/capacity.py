"""Free resources per node, and the cluster events that could let a waiting pod in."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Flag, auto

from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.quantity import Amounts
from berth_core.podspec import HostPort, PodSpec
from berth_core.runtime.store import Store
from berth_core.scheduling.fit import NodeInfo


class Change(Flag):
    """The ways in which a node can become able to take more pods."""

    NONE = 0
    JOINED = auto()
    READY = auto()
    """Ready became True, or another condition changed its status."""
    UNCORDONED = auto()
    LABELS = auto()
    UNTAINTED = auto()
    ROOM = auto()


@dataclass(frozen=True, slots=True)
class NodeEvent:
    """A cluster event: one node changed in a way that may let it take more pods."""

    changes: Change
    before: NodeInfo | None
    after: NodeInfo

    @property
    def cause(self) -> str:
        """The first kind of change, as a metric label."""
        return f"node_{next(iter(self.changes)).name}".lower()

    def opens_for(self, spec: PodSpec) -> bool:
        """Whether the node could not take the pod before, and now can."""
        return self.after.fits(spec) and not (self.before is not None and self.before.fits(spec))


def node_changes(old: Node | None, new: Node) -> Change:
    """Every way in which the node has become able to take more pods, so that one change cannot hide another."""
    if old is None or old.uid != new.uid:
        return Change.JOINED
    found = {
        Change.READY: new.ready and new.conditions != old.conditions,
        Change.UNCORDONED: old.cordoned and not new.cordoned,
        Change.LABELS: old.labels != new.labels,
        Change.UNTAINTED: not set(old.taints) <= set(new.taints),
        Change.ROOM: _exceeds(new.allocatable, old.allocatable),
    }
    return Change(sum(change.value for change, happened in found.items() if happened))


def _exceeds(these: Amounts, those: Amounts) -> bool:
    return any(amount > those.get(name, 0) for name, amount in these.items())


def _requests(pod: Pod | None) -> tuple[str, Amounts]:
    return (pod.node_name, pod.spec.requests) if pod is not None and pod.occupies_node else ("", {})


class Capacity:
    """The free resources and used host ports of every node, kept current from the node and pod stores.

    Create it before either store is filled.
    """

    def __init__(self, nodes: Store[Node], pods: Store[Pod]) -> None:
        self._nodes, self._pods = nodes, pods
        self._requested: dict[str, dict[str, int]] = {}
        self._ports: dict[str, tuple[HostPort, ...]] = {}
        self._listeners: list[Callable[[NodeEvent], None]] = []
        nodes.subscribe(self._node_changed)
        pods.subscribe(self._pod_changed, replay=True)

    def subscribe(self, listener: Callable[[NodeEvent], None]) -> None:
        self._listeners.append(listener)

    def node_info(self, node: Node) -> NodeInfo:
        """The node with the resources and host ports that its pods leave free."""
        requested: Mapping[str, int] = self._requested.get(node.key, {})
        free = {name: amount - requested.get(name, 0) for name, amount in node.allocatable.items()}
        return NodeInfo(node, free, self._ports.get(node.key, ()))

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new is not None and (changes := node_changes(old, new)):
            before = None if old is None or Change.JOINED in changes else self.node_info(old)
            self._announce(NodeEvent(changes, before, self.node_info(new)))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        (was_on, had), (is_on, has) = _requests(old), _requests(new)
        if was_on == is_on and had == has:
            return
        freed = self._nodes.get(was_on) if was_on != is_on or _exceeds(had, has) else None
        before = self.node_info(freed) if freed is not None else None
        self._charge(was_on, had, -1)
        self._charge(is_on, has, +1)
        if was_on != is_on:
            self._move_ports(old if was_on else None, new if is_on else None)
        if freed is not None:
            self._announce(NodeEvent(Change.ROOM, before, self.node_info(freed)))

    def _charge(self, node_name: str, requests: Amounts, sign: int) -> None:
        if not node_name:
            return
        requested = self._requested.setdefault(node_name, {"pods": 0})
        requested["pods"] += sign
        for name, amount in requests.items():
            requested[name] = requested.get(name, 0) + sign * amount
        if not requested["pods"]:
            del self._requested[node_name]

    def _move_ports(self, leaving: Pod | None, arriving: Pod | None) -> None:
        if leaving is not None and leaving.spec.host_ports:
            left = Counter(self._ports.pop(leaving.node_name, ())) - Counter(leaving.spec.host_ports)
            if left:
                self._ports[leaving.node_name] = tuple(left.elements())
        if arriving is not None and arriving.spec.host_ports:
            self._ports[arriving.node_name] = (*self._ports.get(arriving.node_name, ()), *arriving.spec.host_ports)

    def _announce(self, event: NodeEvent) -> None:
        # Until the pods are listed, every node looks empty.
        if self._pods.synced.is_set():
            for listener in self._listeners:
                listener(event)

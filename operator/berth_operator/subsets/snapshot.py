"""What the rules read: the facts about the cluster, and what an object asks for in one subset."""

from collections.abc import Callable, Collection, Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from berth_core.objects.nodes import Node
from berth_core.podspec import PodSpec
from berth_core.runtime.store import Store
from berth_core.scheduling import fit
from berth_core.scheduling.capacity import Capacity


class NodeRoom(NamedTuple):
    """How many pods of one spec fit on a node, and since when the node has been Ready."""

    node: str
    pods: int
    ready_since: float
    has_failed: bool = True
    """The node has been Ready before, and then not."""


@dataclass(frozen=True, slots=True)
class NodeFinder:
    """Asks the fit function where a pod fits among the live nodes."""

    nodes: Store[Node]
    capacity: Capacity
    changed_at: Mapping[str, float] = field(default_factory=dict)
    """When each node last became Ready or NotReady, if that was since the operator started."""
    failed: Container[str] = ()
    """The nodes that have been seen to become NotReady."""

    def exists(self, node_name: str) -> bool:
        return self.nodes.get(node_name) is not None

    def eligible(self, node_name: str, spec: PodSpec) -> bool:
        """Whether the pod could run on the node, given room."""
        node = self.nodes.get(node_name)
        return node is not None and fit.eligible(spec, node)

    def fits(self, node_name: str, spec: PodSpec) -> bool:
        node = self.nodes.get(node_name)
        # Most nodes are another subset's, and need not have their free room summed.
        return node is not None and fit.eligible(spec, node) and self.capacity.node_info(node).fits(spec)

    def find(self, spec: PodSpec) -> str | None:
        """The name of any node that the pod fits. It may read every node."""
        return next((each.node for each in self.rooms(spec)), None)

    def rooms(self, spec: PodSpec) -> Iterator[NodeRoom]:
        for node in self.nodes.values():
            if self.fits(node.key, spec):
                free = self.capacity.node_info(node).free
                pods = min(free[name] // amount for name, amount in (("pods", 1), *spec.requests.items()) if amount)
                since = self.changed_at.get(node.key, 0.0)
                yield NodeRoom(node.key, 1 if spec.host_ports else pods, since, node.key in self.failed)

    def dead(self, spec: PodSpec) -> Iterator[Node]:
        """The nodes that the pod selects, and that are not Ready."""
        return (node for node in self.nodes.values() if not node.ready and node.selected_by(spec))

    def last_loss(self, spec: PodSpec) -> float:
        """When the last of the dead nodes that the pod selects became NotReady; 0 if that is not known of any."""
        return max((self.changed_at.get(node.key, 0.0) for node in self.dead(spec)), default=0.0)


@dataclass(frozen=True, slots=True, kw_only=True)
class SubsetsSnapshot:
    """The facts about the cluster that concern one object's pods. Each controller adds its own."""

    nodes: NodeFinder
    now: float
    migrating: Container[str] = ()
    """The UIDs of the pods that have no node, and for which a PodMigrationJob has reserved room."""
    lost: Container[str] = ()
    """The UIDs of the pods whose node is not Ready, or is gone."""
    placed: int = 0
    """How many pods have a live node, and are not terminating."""
    noticed: Collection[str] = ()
    """The UIDs of the pods, terminating or not, whose node has been given notice."""
    drained: Mapping[str, bool] = field(default_factory=dict)
    """By the UID of each pod that a drain is moving: whether its PodMigrationJob lacks room for it."""
    retiring: Mapping[str, float] = field(default_factory=dict)
    """Instead, for such a pod on a node that Karpenter has retired and deleted: since when, or else infinity."""
    outage: bool = False
    """Some pods are lost, and `removal.is_outage` blames the network rather than their nodes."""
    last_failure: float = 0.0
    """When any node of the cluster was last seen to become NotReady."""
    expected: Container[str] = ()
    """The UIDs of the pods for which an autoscaler says that a node is coming."""
    is_taken: Callable[[str], bool] = lambda _: False
    """Whether another object's failback has the slot at a node or pool. It is live, so that no two take one slot."""


@dataclass(frozen=True, slots=True, kw_only=True)
class FailoverPolicy:
    """What an object's spec and its kind of workload mean for the failover of one subset."""

    spec: PodSpec
    """The template's pod in this subset."""
    grace: int
    timeout: float
    """How long a replica may wait before it is stuck: `rescheduleCriticalSeconds`."""
    duration: int
    """The longest that the subset is skipped."""
    skippable: bool
    autoscaler_wait: int = 0
    probing: bool = False
    """Its waiting pods are a failback's, and no replica is missing while they wait."""
    tolerated: float = 0
    """How long its template asks to stay on a dead node."""
    deletable: bool = True
    """Lost pods may be deleted, although they might still be running."""
    ordinal: bool = False
    """The workload shrinks from its highest ordinal."""
    gated: bool = False
    """Pods join the subset only when their scheduling gate is lifted, so their age says nothing of their wait."""

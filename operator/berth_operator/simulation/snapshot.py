"""The cluster as one search sees it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from berth_core.objects.pods import Pod
from berth_core.objects.selectors import NodeSelector
from berth_core.scheduling import fit, interpod
from berth_core.scheduling.interpod import DomainRule, Snapshot
from berth_operator.simulation.node_snapshot import NodeSnapshot


@dataclass(slots=True, kw_only=True)
class ClusterSnapshot:
    """The nodes and the rules between pods, so that the search itself needs no I/O."""

    nodes: Sequence[NodeSnapshot]
    placed_pods: Snapshot
    busy: set[str] = field(default_factory=set)
    """Nodes that a plan, or another waiting pod, counts on."""
    volumes: Mapping[str, Sequence[NodeSelector]] = field(default_factory=dict)
    """By pod UID, the node affinity of its bound volumes."""

    def rules(self, pod: Pod, leaving: Iterable[Pod] = (), arrived: Collection[Pod] = ()) -> list[DomainRule]:
        """The affinity and spread rules that bind the pod, once some pods have left and others have arrived."""
        return list(interpod.limits(pod, self.placed(pod, leaving, arrived)))

    def placed(self, pod: Pod, leaving: Iterable[Pod], arrived: Collection[Pod]) -> Snapshot:
        """The other pods that rules count, once some have left and others have arrived."""
        return replace(self.placed_pods, without={pod.uid, *(each.uid for each in leaving)}, extra=arrived)

    def is_eligible(self, pod: Pod, node: NodeSnapshot) -> bool:
        """Whether the node and the pod's volumes would do, whatever other pods run."""
        found = fit.rejections(
            pod.spec, fit.NodeInfo(node.node, node.node.allocatable), volumes=self.volumes.get(pod.uid, ())
        )
        return next(found, None) is None

    def permits(
        self, pod: Pod, leaving: Iterable[Pod] = (), arrived: Collection[Pod] = ()
    ) -> Callable[[NodeSnapshot], bool]:
        """A test of whether the pod's volumes, and the rules between pods, let it onto a node that otherwise suits."""
        rules = self.rules(pod, leaving, arrived)
        volumes = self.volumes.get(pod.uid, ())
        return lambda node: not (rules or volumes) or node.suits(pod, rules, volumes)

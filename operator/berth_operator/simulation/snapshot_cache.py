"""Takes the snapshots for a search from the cluster state, and reads from the API what the state lacks."""

from collections.abc import Iterator
from typing import NamedTuple

from berth_core.kube import reading
from berth_core.kube.resources import PODS, TOPOLOGIES
from berth_core.ledger import samples
from berth_core.objects import pods
from berth_core.objects.pods import Pod
from berth_core.objects.records import Record, from_document
from berth_core.objects.selectors import NodeSelector
from berth_core.state import ClusterState, Need
from berth_operator.simulation import node_snapshot, time_slices
from berth_operator.simulation.node_snapshot import NodeSnapshot


class Volumes(NamedTuple):
    """What a pod's volume claims say about where it can run."""

    affinity: list[NodeSelector]
    """The node affinity of each bound volume."""
    all_bound: bool = True


class SnapshotCache:
    """A snapshot of each node, kept until the node, its pods or its topology change. Get it with `cluster.shared`."""

    def __init__(self, cluster: ClusterState) -> None:
        cluster.need(Need.PODS, Need.NAMESPACES, Need.TOPOLOGIES_IF_ANY)
        self._cluster = cluster
        self._snapshots: dict[str, NodeSnapshot | None] = {}
        cluster.pods.subscribe(self._pod_changed)
        cluster.nodes.subscribe(self._node_changed)
        cluster.topologies.subscribe(self._node_changed)

    def node(self, name: str) -> NodeSnapshot | None:
        """The node's snapshot, or None if the node is gone or its topology is unusable."""
        cluster = self._cluster
        if name not in self._snapshots and (node := cluster.nodes.get(name)) is not None:
            sample = cluster.topologies.get(name)
            self._snapshots[name] = node_snapshot.build(node, cluster.pods_on_node[name], sample, cluster.namespace)
        return self._snapshots.get(name)

    async def nodes(self) -> list[NodeSnapshot]:
        """The snapshots of all nodes that have one, in the order of their names."""
        found: list[NodeSnapshot] = []

        def gather() -> Iterator[None]:
            for name in sorted(node.key for node in self._cluster.nodes.values()):
                if snapshot := self.node(name):
                    found.append(snapshot)
                yield

        await time_slices.run(gather())
        return found

    async def read_node(self, name: str) -> NodeSnapshot | None:
        """A snapshot of what the API has now, for the last check before an eviction: a watch may lag."""
        document = await self._cluster.api.get(TOPOLOGIES, name)
        listed = await reading.listed(self._cluster.api, PODS, pods.decode, fields=f"spec.nodeName={name}")
        if (node := self._cluster.nodes.get(name)) is None:
            return None
        sample = from_document(samples.decode, document) if document else None
        present = [pod for pod in listed.values() if pod.occupies_node]
        return node_snapshot.build(node, present, sample, self._cluster.namespace)

    async def read_volumes(self, pod: Pod) -> Volumes:
        document = await self._cluster.api.get(PODS, pod.key) if pod.spec.has_volume_claims else None
        claimed = await reading.claimed_volumes(self._cluster.api, document) if document else []
        return Volumes([nodes for each in claimed if (nodes := each.nodes)], all(each.volume for each in claimed))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if pod := new or old:
            self._snapshots.pop(pod.node_name, None)

    def _node_changed(self, old: Record | None, new: Record | None) -> None:
        if record := new or old:
            self._snapshots.pop(record.key, None)

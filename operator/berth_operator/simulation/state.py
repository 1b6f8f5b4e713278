"""Takes the snapshots for a search from the cluster state, and reads from the API what the state lacks."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from berth_core.apis import taints
from berth_core.kube import reading
from berth_core.kube.resources import PODS, TOPOLOGIES
from berth_core.ledger import samples
from berth_core.objects import pods
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.records import Record, from_document
from berth_core.objects.selectors import NodeSelector
from berth_core.runtime.store import Index
from berth_core.state import ClusterState, Need
from berth_operator.simulation import node_snapshot
from berth_operator.simulation.node_snapshot import NodeSnapshot
from berth_operator.simulation.turns import in_turns


class Volumes(NamedTuple):
    """What a pod's volume claims say about where it can run."""

    affinity: list[NodeSelector]
    """Of those that are bound."""
    all_bound: bool = True


class PlanningState:
    """The pods of each node, and a snapshot of each node that is kept until the node, its pods or its topology change.

    Indexes over all pods are built on first use, so a cluster in which no pod waits does not pay for them.
    """

    def __init__(self, cluster: ClusterState) -> None:
        cluster.need(Need.PODS, Need.DISRUPTION_BUDGETS, Need.NAMESPACES, Need.TOPOLOGIES_IF_ANY)
        self.cluster, self.pods, self.nodes, self.topologies = cluster, cluster.pods, cluster.nodes, cluster.topologies
        self.budgets = cluster.budgets_in_namespace
        self._snapshots: dict[str, NodeSnapshot | None] = {}
        self.pods.subscribe(self._pod_changed)
        self.nodes.subscribe(self._node_changed)
        self.topologies.subscribe(self._node_changed)

    @property
    def on_node(self) -> Index[Pod]:
        return self.cluster.pods_on_node

    @cached_property
    def tainted(self) -> Index[Node]:
        """The nodes that have a temporary taint, by its key and its holder."""
        return self.nodes.index(
            lambda node: [(kind.key, holder) for kind in taints.ALL if (holder := kind.holder(node)) is not None]
        )

    def pod(self, key: str, uid: str) -> Pod | None:
        found = self.pods.get(key)
        return found if found is not None and found.uid == uid else None

    def node_snapshot(self, name: str) -> NodeSnapshot | None:
        if name not in self._snapshots and (node := self.nodes.get(name)) is not None:
            sample = self.topologies.get(name)
            self._snapshots[name] = node_snapshot.build(node, self.on_node[name], sample, self.cluster.namespace)
        return self._snapshots.get(name)

    async def node_snapshots(self) -> list[NodeSnapshot]:
        """By name, without the nodes whose topology is unusable."""
        found: list[NodeSnapshot] = []

        def gather() -> Iterator[None]:
            for name in sorted(node.key for node in self.nodes.values()):
                if snapshot := self.node_snapshot(name):
                    found.append(snapshot)
                yield

        await in_turns(gather())
        return found

    async def read_node_snapshot(self, name: str) -> NodeSnapshot | None:
        """From the API itself, for the last check before an eviction: a watch may lag."""
        api = self.cluster.api
        document = await api.get(TOPOLOGIES, name)
        listed = await reading.listed(api, PODS, pods.decode, fields=f"spec.nodeName={name}")
        if (node := self.nodes.get(name)) is None:
            return None
        sample = from_document(samples.decode, document) if document else None
        present = [pod for pod in listed.values() if pod.occupies_node]
        return node_snapshot.build(node, present, sample, self.cluster.namespace)

    async def volumes(self, pod: Pod) -> Volumes:
        document = await self.cluster.api.get(PODS, pod.key) if pod.spec.has_volume_claims else None
        if document is None:
            return Volumes([])
        claimed = await reading.claimed_volumes(self.cluster.api, document)
        return Volumes([nodes for each in claimed if (nodes := each.nodes)], all(each.volume for each in claimed))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if pod := new or old:
            self._snapshots.pop(pod.node_name, None)

    def _node_changed(self, old: Record | None, new: Record | None) -> None:
        if record := new or old:
            self._snapshots.pop(record.key, None)

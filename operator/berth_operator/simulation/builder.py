"""Builds a simulation of the cluster as the stores have it now."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from msgspec import structs

from berth_core.apis import reservation, taints
from berth_core.kube import resources
from berth_core.objects import devices, quotas, volumes
from berth_core.objects.nodes import Node
from berth_core.runtime.store import Store
from berth_core.scheduling import interpod
from berth_core.state import ClusterState
from berth_operator.simulation import node_snapshot
from berth_operator.simulation.cluster import Simulation
from berth_operator.simulation.devices import DevicePool
from berth_operator.simulation.node_snapshot import NodeSnapshot
from berth_operator.simulation.snapshot_cache import SnapshotCache
from berth_operator.simulation.volumes import Storage


class SimulationBuilder:
    """Declares the stores that a simulation needs, and builds one from them. Get it with `cluster.shared`."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster, self.snapshots = cluster, cluster.shared(SnapshotCache)
        self.quotas = cluster.informer(resources.QUOTAS, quotas.decode)
        self.storage = Storage(
            cluster.informer(resources.VOLUME_CLAIMS, volumes.decode_claim),
            cluster.informer(resources.VOLUMES, volumes.decode_volume),
            cluster.informer(resources.CSI_NODES, volumes.decode_limits),
        )
        self._slices = cluster.informer(resources.RESOURCE_SLICES, devices.decode_slice, optional=True)
        self._classes = cluster.informer(resources.DEVICE_CLASSES, devices.decode_class, optional=True)
        self._claims = cluster.informer(resources.RESOURCE_CLAIMS, devices.decode_claim, optional=True)
        self._templates = cluster.informer(resources.CLAIM_TEMPLATES, devices.decode_template, optional=True)
        storage = self.storage.claims, self.storage.volumes, self.storage.limits
        self.stores: list[Store[Any]] = [cluster.topologies, self.quotas, *storage, self._slices, self._claims]
        """The stores, beside those of nodes and pods, whose changes may give a pod a node."""
        own = self.quotas, *storage, self._slices, self._classes, self._claims, self._templates
        self.own_resources = {store.resource for store in own}
        # Now, so that they fill with the listing: built on first use, they would block the loop for half a second.
        _ = cluster.placed_pods(), cluster.pods_on_node, cluster.reserved_room
        self._unplaced = cluster.pods.index(lambda pod: () if pod.occupies_node else (None,))
        self._placeholders = cluster.pods.index(
            lambda pod: (None,) if pod.occupies_node and reservation.is_placeholder(pod, cluster.namespace) else ()
        )

    async def build(self, cordoned: Collection[str] = ()) -> Simulation:
        """The cluster now, with these nodes cordoned. Held room has its future pod, under its placeholder's UID."""
        # In time slices first, so that the rest, which must see one moment, finds nearly all of them ready.
        await self.snapshots.nodes()
        return self.build_now(cordoned)

    def build_now(self, cordoned: Collection[str] = ()) -> Simulation:
        """The same as `build`, for a caller that has just taken the snapshots of all nodes."""
        cluster, closed = self._cluster, set(cordoned)
        held = [
            (each, reserved)
            for each in self._placeholders[None]
            if (reserved := reservation.reservation_of(each, cluster.namespace))
            and not each.terminating
            and cluster.nodes.get(each.node_name)
        ]
        holders, rooms_for = {reserved.job_uid for _, reserved in held}, cluster.reserved_room.rooms_for
        # A replacement whose placeholder still has the room is that placeholder's future pod.
        unplaced = [pod for pod in self._unplaced[None] if not any(each.job_uid in holders for each in rooms_for(pod))]
        simulation = Simulation(
            (self._node(node, node.key in closed) for node in cluster.nodes.values()),
            cluster.placed_pods_now(),
            storage=self.storage,
            quotas=self.quotas.values(),
            unplaced=unplaced,
            devices=self._devices(),
            unread=_unread(cluster.nodes, cluster.pods, cluster.namespaces, cluster.topologies, self.quotas),
        )
        for placeholder, reserved in held:
            future = structs.replace(interpod.future_pod(placeholder, reserved), controller=reserved.controller)
            landed = any(map(reserved.mark.precedes, simulation.pod_index.siblings(future)))
            simulation.place(future, future.node_name, has_room=True)
            if landed:  # another scheduler has put the replacement elsewhere, and a quota counts it once
                simulation.quotas.count(future, -1)
        for pod in unplaced:
            promised = next((room.node for room in rooms_for(pod)), pod.nominated_node)
            if promised in simulation.nodes and pod.active:
                simulation.place(pod, promised)
        return simulation

    def _node(self, node: Node, cordoned: bool) -> NodeSnapshot:
        cluster = self._cluster
        snapshot = self.snapshots.node(node.key) or node_snapshot.with_unusable_topology(
            node, cluster.pods_on_node[node.key]
        )
        if node.taints:  # room that passes to a replacement keeps others off the node for seconds only
            node = taints.without(node, [taints.RESERVED])
        if cordoned:
            node = structs.replace(node, cordoned=True)
        return snapshot if node is snapshot.node else replace(snapshot, node=node)

    def _devices(self) -> DevicePool:
        if unread := _unread(self._slices, self._classes, self._claims, self._templates):
            return DevicePool(unread=f"{' and '.join(unread)} may not be listed")
        return DevicePool(
            self._slices.values(), self._classes.values(), self._claims.values(), self._templates.values()
        )


def _unread(*stores: Store[Any]) -> list[str]:
    return [store.resource.plural for store in stores if not store.synced.is_set()]

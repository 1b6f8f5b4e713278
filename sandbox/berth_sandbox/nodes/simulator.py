"""Watches the cluster for the simulated kubelets, and writes what they decide."""

import asyncio
import logging
import math
import time

from berth_core.kube import writes
from berth_core.kube.client import Api
from berth_core.kube.dispatcher import Dispatcher
from berth_core.kube.resources import NODES, PODS, TOPOLOGIES
from berth_core.kube.writes import Write
from berth_core.objects.records import Document, Record
from berth_core.runtime import workers
from berth_core.runtime.informer import Informer
from berth_core.runtime.workqueue import Backoff, WorkQueue
from berth_sandbox.nodes import STARTED, lifecycle, records, statuses
from berth_sandbox.nodes.kubelet import Kubelet
from berth_sandbox.nodes.records import BoundPod, SimulatedNode

log = logging.getLogger(__name__)


class Simulator:
    """The controller that runs a `Kubelet` for each simulated node, whenever the node or one of its pods changes."""

    def __init__(self, api: Api) -> None:
        self._dispatcher = Dispatcher(api)
        self._queue = WorkQueue("simulated-nodes", error_backoff=Backoff(0.05, 2.0))
        self._nodes = Informer(api, NODES, records.decode_node)
        self._pods = Informer(api, PODS, records.decode_pod, fields="spec.nodeName!=")
        self._topologies = Informer(api, TOPOLOGIES, records.decode_topology, optional=True)
        self._on_node = self._pods.index(lambda pod: (pod.node_name,))
        self._kubelets: dict[str, Kubelet] = {}
        self._lost_at: dict[str, float] = {}
        self._deleted: set[str] = set()
        """UIDs of pods that only a finalizer keeps."""
        self._nodes.subscribe(self._node_changed, replay=True)
        self._pods.subscribe(self._pod_changed)
        self._topologies.subscribe(self._node_changed)
        self._topologies.on_served.append(self._sync_all)

    async def run(self) -> None:
        informers = (self._nodes, self._pods, self._topologies)
        async with asyncio.TaskGroup() as tasks:
            for informer in informers:
                self._dispatcher.track(informer)
                tasks.create_task(informer.run())
            for informer in informers:
                await informer.synced.wait()
            log.info(STARTED)
            await workers.work(self._queue, self._sync, workers=32)

    def _sync_all(self) -> None:
        for node in self._nodes.values():
            self._queue.add(node.key)

    def _node_changed(self, old: Record | None, new: Record | None) -> None:
        if node := new or old:
            self._queue.add(node.key)

    def _pod_changed(self, old: BoundPod | None, new: BoundPod | None) -> None:
        if old and not new:
            self._deleted.discard(old.uid)
        if pod := new or old:
            self._queue.add(pod.node_name)

    async def _sync(self, name: str) -> None:
        node, now = self._nodes.get(name), time.time()
        if node is None or not node.lost:
            self._lost_at.pop(name, None)
        if node is None or not node.simulated:
            self._kubelets.pop(name, None)
        elif missing := statuses.registered(node, now):
            await self._send([writes.patch(NODES, node, {"status": missing}, subresource="status", if_unchanged=True)])
        elif tainting := lifecycle.cordon_taint(node, now):
            await self._send(tainting)
        elif node.lost:
            await self._stay_silent(node, now)
        elif mending := lifecycle.returned(node, now):
            await self._send(mending)
        elif node.ready:  # a node that is marked otherwise stands for a dead kubelet
            if name not in self._kubelets or self._kubelets[name].uid != node.uid:
                self._kubelets[name] = Kubelet(node.uid)
            await self._run_pods(node, self._kubelets[name], now)

    async def _stay_silent(self, node: SimulatedNode, now: float) -> None:
        self._kubelets.pop(node.key, None)  # so that the one that returns reports its pods afresh
        left = self._lost_at.setdefault(node.key, now) + records.delay(records.NOTICED_AFTER, node) - now
        if left <= 0:
            await self._send(lifecycle.noticed(node, self._on_node[node.key], now))
        elif left < math.inf:
            self._queue.add_after(node.key, left)

    async def _run_pods(self, node: SimulatedNode, kubelet: Kubelet, now: float) -> None:
        result = kubelet.sync(node, self._on_node[node.key], now)
        if result.again_at < math.inf:
            self._queue.add_after(node.key, result.again_at - now)
        leaving = [pod for pod in result.deletions if pod.uid not in self._deleted]
        await self._send(
            [
                writes.patch(PODS, pod, {"status": status}, subresource="status", if_unchanged=True)
                for pod, status in result.statuses
            ]
            + [writes.delete(PODS, pod, {"gracePeriodSeconds": 0}) for pod in leaving]
            + self._publish(node, result.topology)
        )
        self._deleted.update(pod.uid for pod in leaving if (kept := self._pods.get(pod.key)) and kept.uid == pod.uid)

    def _publish(self, node: SimulatedNode, topology: Document | None) -> list[Write]:
        published = self._topologies.get(node.key)
        if not self._topologies.served or node.annotations.get(records.TOPOLOGY_FROZEN, "false") != "false":
            return []
        if topology is None:
            return [writes.delete(TOPOLOGIES, published)] if published and published.simulated else []
        if published is None:
            owner = {"apiVersion": NODES.api_version, "kind": NODES.kind, "name": node.key, "uid": node.uid}
            metadata = {"name": node.key, "labels": {records.SIMULATED: "true"}, "ownerReferences": [owner]}
            return [writes.create(TOPOLOGIES, topology | {"metadata": metadata})]
        return [writes.patch(TOPOLOGIES, published, records.content_of(topology), current=published.content)]

    async def _send(self, batch: list[Write]) -> None:
        for outcome in await asyncio.gather(*map(self._dispatcher.submit, batch)):
            if not outcome.gone:
                outcome.require()

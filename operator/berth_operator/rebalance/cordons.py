"""Uncordons a node that consolidation could not empty, or whose room is needed again."""

from collections.abc import Iterable
from dataclasses import replace

from prometheus_client import Gauge

from berth_core.apis import rebalance, reservation
from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import Phase
from berth_core.apis.rebalance import Purpose
from berth_core.kube.resources import MIGRATION_JOBS, NODES
from berth_core.objects import pods
from berth_core.objects.nodes import CONSOLIDATED, Node
from berth_core.objects.pods import Pod
from berth_core.state import Need
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.rebalance.state import source_of
from berth_operator.simulation import time_slices
from berth_operator.simulation.builder import SimulationBuilder
from berth_operator.simulation.cluster import Simulation
from berth_operator.simulation.time_slices import Steps

CORDONED = Gauge("berth_consolidated_nodes", "Nodes that consolidation has cordoned, and that still exist.")

_KEY = "nodes"
_GATHER = 2.0
_JOBS_APPEAR = 30.0  # a node is cordoned before its jobs are created
_CORDON = "node.kubernetes.io/unschedulable"


class ConsolidatedNodes(Controller):
    """Looks after the nodes that consolidation has cordoned, by command or unasked. Its one key stands for them all."""

    name, needs, workers = "consolidated_nodes", (Need.MIGRATION_JOBS,), 1

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._builder = manager.shared(SimulationBuilder)
        self._marked = manager.nodes.index(lambda node: (None,) if CONSOLIDATED in node.annotations else ())
        self._jobs = manager.migration_jobs.index(_source)
        self._seen: dict[tuple[str, str], float] = {}
        """By a node's name and its mark, when this process first saw them."""

    def start(self) -> None:
        self.watch(self.manager.nodes, lambda node: [_KEY] if CONSOLIDATED in node.annotations else [])
        self.watch(self.manager.migration_jobs, lambda job: [_KEY] if job.final and _source(job) else [])
        self.manager.pods.subscribe(self._pod_changed)

    async def reconcile(self, _: str) -> None:
        marked, now = list(self._marked[None]), self.manager.clock()
        CORDONED.set(len(marked))
        self._seen = {(key := _mark(node)): self._seen.get(key, now) for node in marked}
        for node in marked:
            if why := self._failure(node, now - self._seen[_mark(node)]):
                await self._give_up(node, why)
        waiting = [pod for pod in self.manager.pods_on_node[""] if _wants_room(pod)]
        if waiting and (cordoned := [node.key for node in self._marked[None]]):
            needed = await time_slices.result(_needed(await self._builder.build(), waiting, cordoned))
            for name, pod in needed.items():
                if (current := self.manager.nodes.get(name)) and CONSOLIDATED in current.annotations:
                    await self._give_up(current, f"pod {pod.key} needs its room")

    def _failure(self, node: Node, age: float) -> str:
        if not node.cordoned:
            return "someone has uncordoned it"
        newest = {job.pod_uid: job for job in sorted(self._jobs[node.key], key=lambda job: (job.live, job.created))}
        for pod in self.manager.pods_on_node[node.key]:
            job = newest.get(pod.uid)
            if pod.terminating or pods.bound_to_node(pod) or (job and (job.live or job.phase == Phase.SUCCEEDED)):
                continue
            if job is not None and job.created >= rebalance.cordoned_at(node):
                return f"pod {pod.key} could not move ({job.reason or job.phase})"
            if age >= _JOBS_APPEAR:
                return f"no job moves pod {pod.key}"
            self.queue.add_after(_KEY, _JOBS_APPEAR - age)
        return ""

    async def _give_up(self, node: Node, why: str) -> None:
        abort = {"metadata": {"annotations": {names.ABORT: f"node {node.key} is kept, as {why}"}}}
        for job in [job for job in self._jobs[node.key] if job.live]:
            await self.manager.patch(MIGRATION_JOBS, job, abort)
        # The write fails if a drain has just made the cordon its own.
        await self.manager.patch(NODES, node, rebalance.UNCORDON, if_unchanged=True)
        self.manager.events.normal(NODES, node, "NotConsolidated", f"takes pods again, as {why}")

    def _pod_changed(self, _: Pod | None, new: Pod | None) -> None:
        if new is not None and self._marked[None]:
            node = self.manager.nodes.get(new.node_name)
            if _wants_room(new) or (node is not None and CONSOLIDATED in node.annotations):
                self.queue.add_after(_KEY, _GATHER)


class CordonSweeper(Controller):
    """Uncordons consolidation's nodes while migration is off, when nothing would empty them or give them back."""

    name, workers = "cordons", 4

    def start(self) -> None:
        self.watch(self.manager.nodes, lambda node: [node.key] if CONSOLIDATED in node.annotations else [])

    async def reconcile(self, name: str) -> None:
        if (node := self.manager.nodes.get(name)) is not None and CONSOLIDATED in node.annotations:
            await self.manager.patch(NODES, node, rebalance.UNCORDON, if_unchanged=True)


def _needed(simulation: Simulation, waiting: Iterable[Pod], cordoned: list[str]) -> Steps[dict[str, Pod]]:
    """The cordoned nodes that would take pods for which no other has room, each with the first such pod."""
    needed: dict[str, Pod] = {}
    hopeless: set[object] = set()
    # A node's taint outlasts its cordon for a moment.
    nodes = (each.node for each in simulation.nodes.values())
    opening = [node.key for node in nodes if not node.cordoned and any(each.key == _CORDON for each in node.taints)]
    for pod in sorted(waiting, key=lambda pod: (-pod.spec.priority, pod.created)):
        if (kind := (id(pod.spec), id(pod.labels), pod.namespace, pod.volume_claims)) in hopeless:
            continue
        if not (name := simulation.choose(pod)):
            rules = simulation.rules(pod)
            for each in (simulation.nodes[name] for name in (*opening, *needed, *cordoned) if name in simulation.nodes):
                if simulation.admits(pod, replace(each, node=each.node.uncordoned()), rules):
                    needed.setdefault(name := each.name, pod)
                    break
                yield
        if name:
            simulation.place(pod, name)
        else:
            hopeless.add(kind)
        yield
    return needed


def _wants_room(pod: Pod) -> bool:
    return pod.unschedulable and not pod.nominated_node and reservation.claim_of(pod) is None


def _mark(node: Node) -> tuple[str, str]:
    return node.key, node.annotations[CONSOLIDATED]


def _source(job: Job) -> list[str]:
    return [source_of(job)] if job.labels.get(rebalance.PLANNED_BY) == Purpose.CONSOLIDATION else []

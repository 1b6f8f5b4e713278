"""Finds other nodes that admit a set of pods together. Its generators yield between small pieces of work."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

from msgspec import structs

from berth_core.ledger import shared_verdicts
from berth_core.numa import masks, shape
from berth_core.numa.admission import Admission
from berth_core.numa.machine import CPU, is_device
from berth_core.objects.pods import Pod
from berth_core.scheduling import interpod
from berth_operator.makeroom.defrag.eviction_policy import EvictionPolicy
from berth_operator.simulation.cluster import Simulation
from berth_operator.simulation.node_snapshot import NodeSnapshot
from berth_operator.simulation.snapshot import ClusterSnapshot
from berth_operator.simulation.time_slices import Steps


@dataclass(slots=True, kw_only=True)
class PlanningSnapshot(ClusterSnapshot):
    """The cluster, with the limits on moving its pods."""

    eviction_policy: EvictionPolicy
    scheduler_name: str
    """The scheduler that calls the extender."""
    failed: Collection[tuple[str, str]] = ()
    """Pairs of a pod's UID and a node on which its placeholder lately failed, for a reason hidden from the planner."""
    simulation: Callable[[], Simulation]
    """The simulation, which has the last word on each move. It is built only once a search has moves in view."""

    def permits_move(
        self, pod: Pod, leaving: Collection[Pod] = (), arrived: Collection[Pod] = ()
    ) -> Callable[[NodeSnapshot], bool]:
        """As `permits`, but the pod's leaving must also break no rule that is satisfied now."""
        permitted = self.permits(pod, leaving, arrived)
        kept = list(interpod.left_behind(pod, self.placed(pod, leaving, arrived))) if pod.node_name else []
        return lambda node: permitted(node) and not any(rule.bars(node.node) for rule in kept)


class Placement(NamedTuple):
    """A pod, and the node that it would move to."""

    pod: Pod
    target: NodeSnapshot


class Relocation:
    """Chooses target nodes for the pods of one search. It remembers each pod's targets, since many sets share pods."""

    def __init__(self, snapshot: PlanningSnapshot, waiting: Pod) -> None:
        self._snapshot, self._waiting = snapshot, waiting
        self._admitting: dict[int, list[NodeSnapshot]] = {}
        self._targets: dict[str, list[NodeSnapshot]] = {}

    def is_hopeless(self, pod: Pod) -> bool:
        """Whether the pod is already known to have nowhere to go."""
        return self._targets.get(pod.uid) == [] or self._admitting.get(id(pod.spec)) == []

    def place(self, pods: Sequence[Pod], source: NodeSnapshot) -> Steps[list[Placement] | None]:
        """A target for each pod, or None. Pods with one target are in an order in which its kubelet admits them all."""
        for pod in pods:
            if not (yield from self._targets_of(pod)):
                return None
        return (yield from self._extend(sorted(pods, key=lambda pod: len(self._targets[pod.uid])), [], source))

    def _extend(
        self, left: Sequence[Pod], placed: list[Placement], source: NodeSnapshot
    ) -> Steps[list[Placement] | None]:
        if not left:
            return placed if self._keeps_rules(placed, source) else None
        for target in self._targets[left[0].uid]:
            yield
            arriving = [*(each.pod for each in placed if each.target is target), left[0]]
            order = yield from _arrival_order(self._snapshot.simulation(), arriving, target)
            if order is not None:
                elsewhere = [each for each in placed if each.target is not target]
                found = yield from self._extend(left[1:], elsewhere + [Placement(p, target) for p in order], source)
                if found is not None:
                    return found
        return None

    def _targets_of(self, pod: Pod) -> Steps[list[NodeSnapshot]]:
        snapshot = self._snapshot
        if id(pod.spec) not in self._admitting:
            admitting = []
            for node in snapshot.nodes:
                if node.name not in snapshot.busy and node.admits(pod):
                    admitting.append((_left_over(node, pod), node))
                yield
            self._admitting[id(pod.spec)] = [node for _, node in sorted(admitting, key=lambda pair: pair[0])]
        if pod.uid not in self._targets:
            permitted = snapshot.permits_move(pod)
            self._targets[pod.uid] = [
                node
                for node in self._admitting[id(pod.spec)]
                if node.name != pod.node_name and (pod.uid, node.name) not in snapshot.failed and permitted(node)
            ]
        return self._targets[pod.uid]

    def _keeps_rules(self, placed: Sequence[Placement], source: NodeSnapshot) -> bool:
        """Whether the rules between pods are also satisfied once the others have moved, and not only before."""
        everyone = [*placed, Placement(self._waiting, source)]
        if not any(pod.spec.pod_affinity or pod.spec.pod_anti_affinity or pod.spec.spread for pod, _ in everyone):
            return True
        leaving = [each.pod for each in placed]
        moved = [structs.replace(pod, node_name=target.name) for pod, target in placed]
        return self._snapshot.permits(self._waiting, leaving)(source) and all(
            self._snapshot.permits_move(pod, leaving, [each for each in moved if each.uid != pod.uid])(target)
            for pod, target in everyone
        )


def _arrival_order(simulation: Simulation, pods: Sequence[Pod], target: NodeSnapshot) -> Steps[Sequence[Pod] | None]:
    """An order in which the target admits all the pods. A small pod that comes first may spoil a large one's zone."""
    tried = set()
    for order in permutations(pods):
        if (alike := tuple(id(pod.spec) for pod in order)) in tried:
            continue
        tried.add(alike)
        node = target
        for pod in order:
            if not simulation.admits(pod, node):
                break
            node = node.with_pod(pod)
        else:
            return order
        yield
    return None


def _left_over(node: NodeSnapshot, pod: Pod) -> tuple[int, float, int]:
    """The sort key of a target: the tightest fit first, devices before CPUs, so that no whole zone is spoilt."""
    devices = sum(amount for name, amount in node.free.items() if is_device(name))
    in_zones = node.free.get(CPU, 0) / 1000
    if node.machines and (row := node.machines[0].layout.rows.get(CPU)) is not None:
        verdict = shared_verdicts.admit(node.machines[0], shape.of(pod.spec))
        if isinstance(verdict, Admission) and (zones := {z for h in verdict.hints for z in masks.members(h.mask)}):
            in_zones = sum(node.machines[0].free[row][zone] for zone in zones)
    return devices, in_zones, node.free.get(CPU, 0)

"""The measures of crowded nodes: duplicates of one workload, and utilization. No I/O."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from berth_core.apis.config.descheduler import EnabledPlugin, LowUtilizationArguments
from berth_core.objects import pods as pod_records
from berth_core.objects import quantity
from berth_core.objects.pods import Pod
from berth_operator.rebalance.draft import Draft
from berth_operator.rebalance.measures import Effect, Imbalance, Measure, Option
from berth_operator.simulation.node_snapshot import NodeSnapshot


def use(node: NodeSnapshot, resource: str, more: int = 0) -> float:
    """The percentage of the node's resource that its pods request, with so much more."""
    allocatable = node.node.allocatable.get(resource, 0)
    return 100 * (allocatable - node.free.get(resource, 0) + more) / allocatable if allocatable else 0.0


def is_below(node: NodeSnapshot, thresholds: Mapping[str, float]) -> bool:
    return all(use(node, resource) <= most for resource, most in thresholds.items())


class Duplicates(Measure[Pod]):
    """Counts the pods that a node has of one controller beyond its share: their number over their nodes, rounded up."""

    kind, favours_more_nodes = Imbalance.DUPLICATES, True

    def __init__(self, draft: Draft, enabled: EnabledPlugin) -> None:
        super().__init__(draft, enabled)
        self._feasible: dict[frozenset[str], frozenset[str]] = {}

    def subjects(self) -> Iterable[Pod]:
        return filter(self._applies, self.draft.controlled)

    def title(self, subject: Pod) -> str:
        return self.workload_title(subject)

    def problem(self, subject: Pod) -> str:
        counts, share = self._counts(subject)
        most = max((counts[name] for name in counts if self._may_relieve(name)), default=0)
        return f"{most} pods on one node, where {share} would be its share" if most > share else ""

    def options(self, subject: Pod) -> Iterator[Option]:
        counts, share = self._counts(subject)
        crowded = (pod for pod in self.draft.siblings(subject) if counts[pod.node_name] > share)
        return ((pod, None) for pod in self.in_order(crowded) if self._may_relieve(pod.node_name))

    def effect(self, pod: Pod) -> Effect | None:
        if not self._applies(pod):
            return None
        counts, share = self._counts(pod)
        leaving = counts[pod.node_name] > share
        return lambda node: (counts[node.name] >= share) - leaving

    def _applies(self, pod: Pod) -> bool:
        if pod.controller is None or pod.controller.kind in self.enabled.arguments.exclude_owner_kinds:
            return False
        world, wishes = self.draft.simulation.world, pod.spec.preferences.pods
        gathers = any(weight > 0 and world.selects(term, pod, pod) for weight, term in wishes)
        return not gathers and self.draft.eligibility.covers(pod, self.enabled)

    def _may_relieve(self, name: str) -> bool:
        return name not in self.draft.filled and name not in self.draft.closed

    def _counts(self, pod: Pod) -> tuple[Counter[str], float]:
        counts = Counter(each.node_name for each in self.draft.siblings(pod))
        if (eligible := self.draft.eligible(pod)) not in self._feasible:
            self._feasible[eligible] = eligible & self.draft.nodes
        nodes = self.draft.count_open(self._feasible[eligible])
        self.draft.effort += counts.total() // 16
        return counts, math.ceil(counts.total() / nodes) if nodes else math.inf


class Utilization(Measure[str]):
    """Adds up by how much each node's requests exceed `targetThresholds`. A subject is a node's name.

    It is mended only by moves to nodes that were below `thresholds` when the pass over the subjects began.
    """

    kind, favours_more_nodes = Imbalance.UTILIZATION, True

    def __init__(self, draft: Draft, enabled: EnabledPlugin) -> None:
        super().__init__(draft, enabled)
        self._arguments: LowUtilizationArguments = enabled.arguments
        self._underused: frozenset[str] = frozenset()
        self._targets: tuple[int, dict[str, float]] = -1, {}

    def subjects(self) -> Iterable[str]:
        nodes, low = self.draft.simulation.nodes, self._thresholds(self._arguments.thresholds, -1)
        names = [name for name in self._in_service if name not in self.draft.closed]
        self._underused = frozenset(name for name in names if is_below(nodes[name], low))
        active = len(self._underused) > self._arguments.number_of_nodes
        return [name for name in names if name not in self.draft.filled] if active else ()

    def title(self, subject: str) -> str:
        return f"node {subject}"

    def problem(self, subject: str) -> str:
        node = self.draft.simulation.nodes[subject]
        over = ((name, use(node, name), most) for name, most in self._high.items() if use(node, name) > most)
        return ", ".join(f"{name} at {used:.0f}%, above {most:.0f}%" for name, used, most in over)

    def options(self, subject: str) -> Iterator[Option]:
        draft, most = self.draft, self._arguments.eviction_limits.node
        if most is not None and sum(move.pod.node_name == subject for move in draft.moves) >= most:
            return iter(())
        node = draft.simulation.nodes[subject]
        pods = [pod for pod in draft.pods_on(subject) if not pod_records.bound_to_node(pod)]
        excess = {pod.uid: self._excess(node, pod, -1) for pod in pods}
        helpful = (pod for pod in self.in_order(pods) if excess[pod.uid] < self._excess(node, pod, 0))
        ordered = sorted(helpful, key=lambda pod: (draft.has_moved(pod), excess[pod.uid]))
        return ((pod, self._underused) for pod in ordered)

    def effect(self, pod: Pod) -> Effect:
        source = self.draft.simulation.nodes[pod.node_name]
        leaving = self._excess(source, pod, -1) - self._excess(source, pod, 0)
        return lambda node: math.inf if self._excess(node, pod, +1) > self._excess(node, pod, 0) else leaving

    def _excess(self, node: NodeSnapshot, pod: Pod, copies: int) -> float:
        takes = {"pods": 1, **pod.spec.requests}
        return sum(max(0.0, use(node, name, copies * takes.get(name, 0)) - most) for name, most in self._high.items())

    @property
    def _high(self) -> dict[str, float]:
        if self._targets[0] != self.draft.closings:
            self._targets = self.draft.closings, self._thresholds(self._arguments.target_thresholds, +1)
        return self._targets[1]

    def _thresholds(self, given: Mapping[str, float], sign: int) -> dict[str, float]:
        """The mean that deviations start from is that of all requests over all room, which no move changes."""
        if not self._arguments.use_deviation_thresholds:
            return dict(given)
        requested, allocatable = self._totals
        self.draft.effort += len(self.draft.closed) // 8
        gone = quantity.total(*(self.draft.before[name].node.allocatable for name in self.draft.closed))
        room = {name: allocatable.get(name, 0) - gone.get(name, 0) for name in given}
        return {name: 100 * requested.get(name, 0) / max(1, room[name]) + sign * given[name] for name in given}

    @cached_property
    def _in_service(self) -> list[str]:
        nodes = (self.draft.before[name].node for name in sorted(self.draft.nodes))
        return [node.key for node in nodes if node.ready and not node.cordoned]

    @cached_property
    def _totals(self) -> tuple[Mapping[str, int], Mapping[str, int]]:
        nodes = [self.draft.before[name] for name in self._in_service]
        allocatable = quantity.total(*(node.node.allocatable for node in nodes))
        free = quantity.total(*(node.free for node in nodes))
        return {name: amount - free.get(name, 0) for name, amount in allocatable.items()}, allocatable

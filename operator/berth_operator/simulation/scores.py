"""How much kube-scheduler, with its default plugins and weights, would like each node for a pod."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.quantity import Amounts
from berth_core.objects.selectors import NodeSelector, NodeSelectorTerm, Requirement
from berth_operator.simulation.node_index import NodeIndex
from berth_operator.simulation.node_snapshot import NodeSnapshot
from berth_operator.simulation.pod_index import PodIndex

HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
_FEW_DOMAINS = 16  # of more, any sample has some that are not crowded
_TAINTS, _NODE_AFFINITY, _POD_AFFINITY, _SPREAD = 3, 2, 2, 2  # the plugins' weights; those of resources are 1


class Scorer:
    """The scores of one pod, given the pods that are placed now."""

    def __init__(self, pod: Pod, pods: PodIndex, nodes: NodeIndex) -> None:
        self._spec, self._nodes, world = pod.spec, nodes, pods.world
        preferred = pod.spec.preferences

        def by_domain(key: str, found: Iterable[Pod]) -> Counter[str | None]:
            return Counter(node.labels.get(key) for each in found if (node := world.node(each.node_name)))

        self._attraction = [
            (weight, term.topology_key, by_domain(term.topology_key, world.selected(term, pod)))
            for weight, term in preferred.pods
        ]
        self._spread = [
            (each.topology_key, each.max_skew, by_domain(each.topology_key, world.counted(each, pod)))
            for each in preferred.spread
        ]
        if not (preferred.spread or pod.spec.spread):  # the scheduler's default constraints
            self._spread = [(key, skew, by_domain(key, pods.siblings(pod))) for key, skew in ((HOSTNAME, 3), (ZONE, 5))]

    def favourites(self) -> list[frozenset[str]]:
        """For each preference that few nodes may meet, those nodes. A sample of the cluster should have some."""
        found = [self._nodes.matching(NodeSelector((term,))) for _, term in self._spec.preferences.nodes]
        for weight, key, counts in (*self._attraction, *((-1, key, counts) for key, _, counts in self._spread)):
            if weight > 0:
                best = {domain for domain in counts if domain is not None}
            elif counts and 1 < len(domains := self._nodes.labelled(key)) <= _FEW_DOMAINS:
                best = {min(domains, key=counts.__getitem__)}
            else:
                continue
            found.append(
                self._nodes.matching(NodeSelector((NodeSelectorTerm((Requirement(key, "In", (*sorted(best),)),)),)))
            )
        return found

    def scores(self, candidates: Sequence[NodeSnapshot]) -> list[float]:
        """The score of each node. As in the scheduler, a plugin's scores are relative to the other nodes'."""
        nodes, spec = [each.node for each in candidates], self._spec
        columns = [[self._resources(each) for each in candidates]]
        if any(counts for _, _, counts in self._spread):
            crowding = self._crowding(nodes)
            most, least = max(crowding), min(crowding)
            columns.append([_SPREAD * (most + least - each) / (most or 1) for each in crowding])
        if any(node.taints for node in nodes):
            columns.append(_scaled([self._unwelcome(node) for node in nodes], -_TAINTS))
        if terms := spec.preferences.nodes:
            weights = [sum(weight for weight, term in terms if term.matches(n.key, n.labels)) for n in nodes]
            columns.append(_scaled(weights, _NODE_AFFINITY))
        if self._attraction:
            weights = [self._attracts(node) for node in nodes]
            least = min(weights)
            columns.append(_scaled([each - least for each in weights], _POD_AFFINITY))
        return [sum(row) for row in zip(*columns, strict=True)]

    def _resources(self, node: NodeSnapshot) -> float:
        """LeastAllocated and BalancedAllocation."""
        cpu, memory = left_over(node, self._spec.requests, "cpu"), left_over(node, self._spec.requests, "memory")
        return (cpu + memory - abs(cpu - memory)) / 2

    def _crowding(self, nodes: Sequence[Node]) -> list[float]:
        total = [0.0] * len(nodes)
        for key, skew, counts in self._spread:
            domains = [node.labels.get(key) for node in nodes]
            weight = math.log(len(set(domains)) + 2)
            for place, domain in enumerate(domains):
                if domain is not None:
                    total[place] += counts.get(domain, 0) * weight + skew - 1
        return total

    def _unwelcome(self, node: Node) -> int:
        soft = (taint for taint in node.taints if taint.effect == "PreferNoSchedule")
        return sum(not any(each.tolerates(taint) for each in self._spec.tolerations) for taint in soft)

    def _attracts(self, node: Node) -> int:
        labels = node.labels
        return sum(weight * counts.get(labels[key], 0) for weight, key, counts in self._attraction if key in labels)


def left_over(node: NodeSnapshot, requests: Amounts, resource: str) -> float:
    """The share of the node's resource that would be free with these requests on it."""
    return (node.free.get(resource, 0) - requests.get(resource, 0)) / (node.node.allocatable.get(resource) or 1)


def _scaled(values: Sequence[int], weight: int) -> list[float]:
    most = max(values) or 1
    return [weight * each / most for each in values]

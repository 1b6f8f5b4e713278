"""What a measure of imbalance is, and the measures that judge each pod's place by itself. No I/O."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from enum import StrEnum
from typing import Generic, Protocol, TypeVar

from berth_core.apis import taints
from berth_core.apis.config.descheduler import EnabledPlugin
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.selectors import NodeSelector, Taint
from berth_operator.moves import ordering
from berth_operator.rebalance.draft import Draft
from berth_operator.rebalance.eligibility import controller_key
from berth_operator.simulation.node_snapshot import NodeSnapshot

T = TypeVar("T")
Effect = Callable[[NodeSnapshot], float]
"""By how much a pod's move to a node would change a measure."""
Option = tuple[Pod, Collection[str] | None]
"""A pod whose move may help, and the nodes to look at, or None for all."""


class Imbalance(StrEnum):
    """The measures, in their order. The values are also metric labels."""

    TAINTS = "taints"
    NODE_AFFINITY = "required node affinity"
    ANTI_AFFINITY = "pod anti-affinity"
    HARD_SPREAD = "hard topology spread"
    SOFT_SPREAD = "soft topology spread"
    SOFT_TAINTS = "soft taints"
    PREFERRED_NODES = "preferred node affinity"
    DUPLICATES = "duplicates"
    UTILIZATION = "node utilization"


class Guard(Protocol):
    """Something that a move must not make worse."""

    @property
    def kind(self) -> str: ...

    def effect(self, pod: Pod) -> Effect | None: ...


class Measure(ABC, Generic[T]):
    """A number that says how far the draft is from one kind of balance. It adds up over *subjects*, of type `T`."""

    kind: Imbalance
    favours_more_nodes = False
    """It would use any empty node, so it must not take one that consolidation is to free."""

    def __init__(self, draft: Draft, enabled: EnabledPlugin) -> None:
        self.draft, self.enabled = draft, enabled
        self.plugin_number = next((n for n, each in enumerate(draft.policy.enabled) if each is enabled), -1)

    @abstractmethod
    def subjects(self) -> Iterable[T]: ...

    @abstractmethod
    def title(self, subject: T) -> str: ...

    @abstractmethod
    def problem(self, subject: T) -> str:
        """What is out of balance for the subject; empty if nothing is."""

    @abstractmethod
    def options(self, subject: T) -> Iterator[Option]:
        """The moves that may mend the subject, the best first."""

    @abstractmethod
    def effect(self, pod: Pod) -> Effect | None:
        """The effect of the pod's move to a node that admits it. None if it has none anywhere."""

    def key(self, subject: T) -> Hashable:
        """What tells the subject from the measure's others."""
        return self.title(subject)

    def mended(self, subject: T) -> str:
        """The state of a subject that has no problem."""
        return "mended"

    def workload_title(self, pod: Pod) -> str:
        workload = self.draft.eligibility.workloads.get(controller_key(pod))
        return workload.title if workload else f"pod {pod.key}"

    def in_order(self, pods: Iterable[Pod]) -> list[Pod]:
        """The pods, those first whose move costs least and mends most besides."""
        draft, found = self.draft, list(pods)
        beside = Counter((controller_key(pod), pod.node_name) for pod in found)
        draft.effort += len(found)
        return sorted(
            found,
            key=lambda pod: (
                draft.has_moved(pod),
                not draft.eligibility.can_surge(pod),
                preference(pod, draft.simulation.nodes[pod.node_name].node),
                -beside[controller_key(pod), pod.node_name],
                ordering.worth(pod),
                pod.key,
            ),
        )


def preference(pod: Pod, node: Node) -> int:
    """The weight of the pod's preferred node affinity terms that the node matches."""
    return sum(weight for weight, term in pod.spec.preferences.nodes if term.matches(node.key, node.labels))


class _MisplacedPods(Measure[Pod]):
    """Counts the pods that are in a wrong place. A subject is one pod of a controller, which stands for them all."""

    complaint: str

    @abstractmethod
    def misplaced(self, pods: list[Pod]) -> list[Pod]: ...

    def subjects(self) -> Iterable[Pod]:
        return (pod for pod in self.draft.controlled if self.draft.eligibility.covers(pod, self.enabled))

    def title(self, subject: Pod) -> str:
        return self.workload_title(subject)

    def problem(self, subject: Pod) -> str:
        count = len(self.misplaced(self.draft.siblings(subject)))
        return f"{count} pod{' is' if count == 1 else 's are'} {self.complaint}" if count else ""

    def options(self, subject: Pod) -> Iterator[Option]:
        return ((pod, None) for pod in self.in_order(self.misplaced(self.draft.siblings(subject))))

    def effect(self, pod: Pod) -> Effect | None:
        return (lambda _: -1) if self.misplaced([pod]) else None  # no node admits a pod that would be misplaced there

    def _node(self, pod: Pod) -> Node:
        return self.draft.simulation.nodes[pod.node_name].node


class UntoleratedTaints(_MisplacedPods):
    """Counts the pods on nodes with a NoSchedule taint that they do not tolerate. A cordon is left to the drain."""

    kind, complaint, taint_effect = Imbalance.TAINTS, "on a node with an untolerated taint", "NoSchedule"

    def misplaced(self, pods: list[Pod]) -> list[Pod]:
        return [pod for pod in pods if (node := self._node(pod)).taints and self._repels(node, pod)]

    def _repels(self, node: Node, pod: Pod) -> bool:
        counted = (taint for taint in node.taints if self._counts(taint) and not node.cordoned)
        return any(not any(each.tolerates(taint) for each in pod.spec.tolerations) for taint in counted)

    def _counts(self, taint: Taint) -> bool:
        arguments, names = self.enabled.arguments, {taint.key, f"{taint.key}={taint.value}"}
        included = not arguments.included_taints or not names.isdisjoint(arguments.included_taints)
        own = taint.key in taints.BY_KEY
        return (
            taint.effect == self.taint_effect and included and names.isdisjoint(arguments.excluded_taints) and not own
        )


class UntoleratedSoftTaints(UntoleratedTaints):
    """The same for PreferNoSchedule taints."""

    kind, taint_effect = Imbalance.SOFT_TAINTS, "PreferNoSchedule"

    def effect(self, pod: Pod) -> Effect:
        now = self._repels(self._node(pod), pod)
        return lambda node: self._repels(node.node, pod) - now


class RequiredNodeAffinity(_MisplacedPods):
    """Counts the pods whose node selector or required node affinity no longer matches their node."""

    kind, complaint = Imbalance.NODE_AFFINITY, "on a node that the node selector or affinity does not match"

    def misplaced(self, pods: list[Pod]) -> list[Pod]:
        choosy = (pod for pod in pods if pod.spec.node_selector or pod.spec.node_affinity)
        return [pod for pod in choosy if not self._node(pod).selected_by(pod.spec)]


class PodAntiAffinity(_MisplacedPods):
    """Counts the pairs of pods that share a domain against the required anti-affinity of one of them."""

    kind, complaint = Imbalance.ANTI_AFFINITY, "beside a pod that the anti-affinity rules out"

    def misplaced(self, pods: list[Pod]) -> list[Pod]:
        world, found = self.draft.simulation.world, []
        by_domain: dict[int, dict[str | None, set[str]]] = {}
        for pod in pods:
            for term in pod.spec.pod_anti_affinity:
                if id(term) not in by_domain:
                    uids = by_domain[id(term)] = {}
                    for other in world.selected(term, pod):
                        if node := world.node(other.node_name):
                            uids.setdefault(node.labels.get(term.topology_key), set()).add(other.uid)
                domain = self._node(pod).labels.get(term.topology_key)
                if domain is not None and any(uid != pod.uid for uid in by_domain[id(term)].get(domain, ())):
                    found.append(pod)
                    break
        return found


class PreferredNodeAffinity(_MisplacedPods):
    """Adds up by how much each pod prefers another node that could take it, if it had room."""

    kind, complaint = Imbalance.PREFERRED_NODES, "not on the most preferred kind of node"

    def __init__(self, draft: Draft, enabled: EnabledPlugin) -> None:
        super().__init__(draft, enabled)
        self._ranked: dict[object, list[tuple[int, frozenset[str]]]] = {}

    def misplaced(self, pods: list[Pod]) -> list[Pod]:
        return [pod for pod in pods if pod.spec.preferences.nodes and self._better(pod)]

    def options(self, subject: Pod) -> Iterator[Option]:
        return ((pod, nodes) for pod, _ in super().options(subject) for nodes in self._better(pod))

    def effect(self, pod: Pod) -> Effect | None:
        now = preference(pod, self._node(pod))
        return (lambda node: now - preference(pod, node.node)) if pod.spec.preferences.nodes else None

    def _better(self, pod: Pod) -> list[frozenset[str]]:
        """The nodes that the pod prefers to its own, by their weight, the highest first."""
        eligible, terms = self.draft.eligible(pod), pod.spec.preferences.nodes
        if (eligible, terms) not in self._ranked:
            weights: Counter[str] = Counter()
            for weight, term in terms:
                matching = self.draft.simulation.node_index.matching(NodeSelector((term,)))
                weights.update(dict.fromkeys(matching & eligible, weight))
            self._ranked[eligible, terms] = [
                (level, frozenset(name for name in weights if weights[name] == level))
                for level in sorted(set(weights.values()), reverse=True)
            ]
        now = preference(pod, self._node(pod))
        return [nodes for level, nodes in self._ranked[eligible, terms] if level > now]


class PreferredAntiAffinity:
    """Weighs the pods that a pod would rather not be beside. No policy restores it, so it is only a `Guard`."""

    kind = "preferred pod anti-affinity"

    def __init__(self, draft: Draft) -> None:
        self._draft = draft

    def effect(self, pod: Pod) -> Effect | None:
        world, weights = self._draft.simulation.world, dict[str, Counter[str | None]]()
        for weight, term in pod.spec.preferences.pods:
            others = list(world.selected(term, pod)) if weight < 0 else []
            self._draft.effort += len(others) // 8
            for other in others:
                if other.uid != pod.uid and (node := world.node(other.node_name)) and term.topology_key in node.labels:
                    weights.setdefault(term.topology_key, Counter())[node.labels[term.topology_key]] -= weight

        def crowding(node: NodeSnapshot) -> int:
            return sum(by_domain[node.node.labels.get(key)] for key, by_domain in weights.items())

        now = crowding(self._draft.simulation.nodes[pod.node_name])
        return (lambda node: crowding(node) - now) if weights else None

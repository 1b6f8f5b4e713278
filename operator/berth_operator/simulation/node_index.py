"""Finds the nodes that a pod's own terms select, without asking each node for each pod."""

from collections import defaultdict
from collections.abc import Collection, Iterable

import msgspec

from berth_core.objects.nodes import Node
from berth_core.objects.selectors import NodeSelector, NodeSelectorTerm, Requirement, Toleration
from berth_core.podspec import PodSpec
from berth_core.scheduling import fit

Names = frozenset[str]


class NodeIndex:
    """The nodes by their labels and taints. It remembers each answer, as many pods have the same terms."""

    def __init__(self, nodes: Collection[Node]) -> None:
        self._nodes = {node.key: node for node in nodes}
        self.names = frozenset(self._nodes)
        self.cordoned = frozenset(node.key for node in nodes if node.cordoned)
        self._by_label: dict[str, dict[str, list[str]]] = {}
        self._by_state: defaultdict[object, list[Node]] = defaultdict(list)
        for node in nodes:
            self._by_state[node.taints, node.cordoned, node.ready, node.terminating].append(node)
        self._matching: dict[NodeSelector, Names] = {}
        self._open: dict[tuple[Toleration, ...], Names] = {}
        self._eligible: dict[tuple[object, ...], Names] = {}

    def labelled(self, key: str) -> dict[str, list[str]]:
        """The nodes that have the label, by its value."""
        if key not in self._by_label:
            groups = self._by_label[key] = {}
            for name, node in self._nodes.items():
                if (value := node.labels.get(key)) is not None:
                    groups.setdefault(value, []).append(name)
        return self._by_label[key]

    def matching(self, selector: NodeSelector) -> Names:
        if selector not in self._matching:
            self._matching[selector] = frozenset(
                name
                for term in selector.node_selector_terms
                for name in self._candidates(term)
                if term.matches(name, self._nodes[name].labels)
            )
        return self._matching[selector]

    def selected(self, spec: PodSpec, volumes: Iterable[NodeSelector] = ()) -> Names:
        """The nodes that the pod's node selector, its node affinity and its volumes all select."""
        return self._all_of(_selectors(spec, volumes), None)

    def eligible(self, spec: PodSpec, volumes: Iterable[NodeSelector] = ()) -> Names:
        """The `selected` nodes that would take the pod now, whatever other pods they run."""
        if spec.tolerations not in self._open:
            anywhere = msgspec.structs.replace(spec, node_selector={}, node_affinity=None)
            groups = (alike for alike in self._by_state.values() if fit.eligible(anywhere, alike[0]))
            self._open[spec.tolerations] = frozenset(node.key for alike in groups for node in alike)
        return self._all_of(_selectors(spec, volumes), spec.tolerations)

    def _all_of(self, selectors: tuple[NodeSelector, ...], tolerations: tuple[Toleration, ...] | None) -> Names:
        if (key := (tolerations, selectors)) not in self._eligible:
            start = self.names if tolerations is None else self._open[tolerations]
            smallest, *others = sorted([start, *map(self.matching, selectors)], key=len)
            self._eligible[key] = smallest.intersection(*others) if others else smallest
        return self._eligible[key]

    def _candidates(self, term: NodeSelectorTerm) -> Collection[str]:
        named = (self.names.intersection(each.values or ()) for each in term.match_fields if each.operator == "In")
        labelled = (
            [name for value in each.values or () for name in self.labelled(each.key).get(value, ())]
            for each in term.match_expressions
            if each.operator == "In"
        )
        choices: list[Collection[str]] = [self.names, *named, *labelled]
        return min(choices, key=len)


def _selectors(spec: PodSpec, volumes: Iterable[NodeSelector]) -> tuple[NodeSelector, ...]:
    labels = tuple(Requirement(key, "In", (value,)) for key, value in spec.node_selector.items())
    own = (NodeSelector((NodeSelectorTerm(labels),)) if labels else None, spec.node_affinity)
    return (*(each for each in own if each is not None), *volumes)

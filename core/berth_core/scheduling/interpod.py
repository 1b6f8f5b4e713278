"""Pod affinity, anti-affinity and topology spread, worked out for pods that the scheduler cannot see yet.

A placeholder has neither the labels nor the rules of the pod that it stands for. That *future pod* is
an ordinary record here, with the placeholder's node.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from berth_core.apis import taints
from berth_core.apis.reservation import Reservation
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.selectors import Labels, LabelSelector
from berth_core.podspec import AffinityTerm, PodSpec, Spread

AFFINITY = "node(s) didn't match the pod affinity rules of the pod to be moved"
ANTI_AFFINITY = "node(s) didn't match the pod anti-affinity rules of the pod to be moved, or of a pod beside it"
SPREAD = "node(s) didn't match the topology spread constraints of the pod to be moved"
NEEDED = "node(s) would take the pod away from one that requires it nearby"
HELD = "node(s) would conflict with a pod for which room is held"


@dataclass(frozen=True, slots=True)
class DomainRule:
    """An affinity or spread rule, reduced to a test of one node label.

    It bars the nodes whose label `key` is among `values`, or with `only`, all the others.
    """

    why: str
    key: str
    values: Collection[str]
    only: bool = False

    def bars(self, node: Node) -> bool:
        """Whether the rule keeps the pod off this node."""
        return (node.labels.get(self.key) in self.values) != self.only


class SpreadDomains(NamedTuple):
    """The domains over which a constraint spreads pods."""

    by_node: Mapping[str, str]
    names: frozenset[str]


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The cluster's nodes and pods, with the pods in `without` (UIDs) gone and those in `extra` placed."""

    nodes: Collection[Node]
    node: Callable[[str], Node | None]
    namespaces: Callable[[], Mapping[str, Labels]]
    placed_in: Callable[[str], Iterable[Pod]]
    """The pods on nodes, by namespace, placeholders left out."""
    repelling: Callable[[], Iterable[Pod]]
    """The pods on nodes that have anti-affinity."""
    without: Collection[str] = ()
    extra: Collection[Pod] = ()
    attracted: Callable[[], Iterable[Pod]] = tuple
    """The pods on nodes that have affinity."""

    def pods(self, namespace: str) -> Iterator[Pod]:
        yield from (pod for pod in self.placed_in(namespace) if pod.uid not in self.without)
        yield from (pod for pod in self.extra if pod.namespace == namespace)

    def candidates(self, namespace: str, selector: LabelSelector) -> Iterable[Pod]:
        """At least those of the namespace's pods that the selector matches. A subclass may know them by an index."""
        return self.pods(namespace)

    def concerned(self, pod: Pod, *, repelling: bool) -> Iterable[Pod]:
        """At least those pods on nodes whose anti-affinity, or else whose affinity, may select this pod."""
        found = self.repelling() if repelling else self.attracted()
        return (*(other for other in found if other.uid not in self.without), *self.extra)

    def spread_domains(self, spread: Spread, spec: PodSpec) -> "SpreadDomains":
        """The nodes that one of the pod's spread constraints takes into account."""
        keys = {each.topology_key for each in spec.spread}
        by_node = {
            node.key: node.labels[spread.topology_key]
            for node in self.nodes
            if keys <= node.labels.keys()
            and (spread.node_affinity_policy != "Honor" or node.selected_by(spec))
            and (spread.node_taints_policy != "Honor" or taints.without(node, [taints.RESERVED]).tolerated_by(spec))
        }
        return SpreadDomains(by_node, frozenset(by_node.values()))

    def domains(self, key: str, pods: Iterable[Pod]) -> set[str]:
        """The values of the label `key` on the nodes of these pods."""
        nodes = (self.node(pod.node_name) for pod in pods)
        return {node.labels[key] for node in nodes if node is not None and key in node.labels}

    def scope(self, term: AffinityTerm, owner: Pod) -> set[str]:
        """The namespaces to which an affinity term of the pod `owner` applies."""
        if term.namespace_selector is None:
            return set(term.namespaces or (owner.namespace,))
        selected = (name for name, labels in self.namespaces().items() if term.namespace_selector.matches(labels))
        return {*term.namespaces, *selected}

    def selects(self, term: AffinityTerm, owner: Pod, pod: Pod) -> bool:
        """Whether an affinity term of the pod `owner` matches `pod`."""
        return _labelled(term, pod) and pod.namespace in self.scope(term, owner)

    def selected(self, term: AffinityTerm, owner: Pod) -> Iterator[Pod]:
        """The placed pods that an affinity term of the pod `owner` matches."""
        if (selector := term.label_selector) is not None:
            for name in self.scope(term, owner):
                yield from (pod for pod in self.candidates(name, selector) if selector.matches(pod.labels))

    def counted(self, spread: Spread, owner: Pod) -> Iterator[Pod]:
        """The placed pods that a spread constraint of the pod `owner` counts."""
        if spread.label_selector is not None:
            found = self.candidates(owner.namespace, spread.label_selector)
            yield from (pod for pod in found if not pod.terminating and _counted(spread, owner, pod))


def future_pod(placeholder: Pod, hold: Reservation) -> Pod:
    """The pod that a placeholder holds room for, with that pod's labels and rules, on the placeholder's node."""
    rules = hold.rules
    spec = replace(
        placeholder.spec,
        pod_affinity=rules.pod_affinity,
        pod_anti_affinity=rules.pod_anti_affinity,
        spread=rules.spread,
        node_affinity=rules.node_affinity,
    )
    return replace(placeholder, key=hold.victim, labels=rules.labels, annotations={}, spec=spec)


def limits(pod: Pod, world: Snapshot) -> Iterator[DomainRule]:
    """The rules by which the scheduler's InterPodAffinity and PodTopologySpread filters keep the pod off nodes."""
    yield from _affinity(pod, world)
    for term in pod.spec.pod_anti_affinity:
        yield DomainRule(ANTI_AFFINITY, term.topology_key, world.domains(term.topology_key, world.selected(term, pod)))
    barred: defaultdict[str, set[str]] = defaultdict(set)
    for other in world.concerned(pod, repelling=True):
        for rule in _repelled(other, pod, other, world, ANTI_AFFINITY):
            barred[rule.key].update(rule.values)
    yield from (DomainRule(ANTI_AFFINITY, key, values) for key, values in barred.items())
    yield from spread_limits(pod, world)


def spread_limits(pod: Pod, world: Snapshot) -> Iterator[DomainRule]:
    """Those of the `limits` that are PodTopologySpread's. They ask nothing of namespaces."""
    for spread in pod.spec.spread:
        domains, counts = _counts(spread, pod, world)
        yield DomainRule(SPREAD, spread.topology_key, domains, only=True)
        yield DomainRule(SPREAD, spread.topology_key, _full_domains(spread, pod, domains, counts))


def left_behind(pod: Pod, world: Snapshot) -> Iterator[DomainRule]:
    """The rules that keep a moving pod in its domain, as its leaving would break a hard rule that is now satisfied.

    The scheduler checks none of them. `world` lacks the pod, which still names the node that it leaves.
    """
    for other in world.concerned(pod, repelling=False):
        for term in other.spec.pod_affinity:
            key = term.topology_key
            if world.selects(term, other, pod) and (here := world.domains(key, [pod]) & world.domains(key, [other])):
                partners = (each for each in world.selected(term, other) if each.uid != other.uid)
                if not here & world.domains(key, partners):
                    yield DomainRule(NEEDED, key, here, only=True)
    for spread in pod.spec.spread:
        domains, counts = _counts(spread, pod, world)
        for own in world.domains(spread.topology_key, [pod]) & domains if _counted(spread, pod, pod) else ():
            if _skew(domains, counts + Counter([own])) <= spread.max_skew < _skew(domains, counts):
                yield DomainRule(SPREAD, spread.topology_key, {own}, only=True)


def protections(pod: Pod, future: Pod, world: Snapshot) -> Iterator[DomainRule]:
    """The rules that keep `pod` off the nodes where it would stop `future` from taking its room.

    `world` lacks both pods.
    """
    yield from _repelled(future, pod, future, world, HELD)
    yield from _repelled(pod, future, future, world, HELD)
    for spread in future.spec.spread:
        if pod.namespace == future.namespace and _counted(spread, future, pod):
            domains, counts = _counts(spread, future, world)
            still_open = domains - _full_domains(spread, future, domains, counts)
            for domain in world.domains(spread.topology_key, [future]) & still_open:
                if domain in _full_domains(spread, future, domains, counts + Counter([domain])):
                    yield DomainRule(HELD, spread.topology_key, {domain})


def _labelled(term: AffinityTerm, pod: Pod) -> bool:
    return term.label_selector is not None and term.label_selector.matches(pod.labels)


def _repelled(owner: Pod, pod: Pod, around: Pod, world: Snapshot, why: str) -> Iterator[DomainRule]:
    for term in owner.spec.pod_anti_affinity:
        if world.selects(term, owner, pod):
            yield DomainRule(why, term.topology_key, world.domains(term.topology_key, [around]))


def _affinity(pod: Pod, world: Snapshot) -> Iterator[DomainRule]:
    terms = pod.spec.pod_affinity
    if not terms:
        return
    # As in the scheduler, one pod must match every term.
    partners = [other for other in world.selected(terms[0], pod) if all(world.selects(t, pod, other) for t in terms)]
    found = {term.topology_key: world.domains(term.topology_key, partners) for term in terms}
    if not any(found.values()) and all(world.selects(term, pod, pod) for term in terms):
        # The first pod of a group that attracts itself may go to any domain.
        found = {key: {node.labels[key] for node in world.nodes if key in node.labels} for key in found}
    for key, values in found.items():
        yield DomainRule(AFFINITY, key, values, only=True)


def _counted(spread: Spread, owner: Pod, pod: Pod) -> bool:
    selector = spread.label_selector
    keys = [key for key in spread.match_label_keys if key in owner.labels]
    if selector is None or not (selector.match_labels or selector.match_expressions or keys):
        return False
    return selector.matches(pod.labels) and all(pod.labels.get(key) == owner.labels[key] for key in keys)


def _counts(spread: Spread, pod: Pod, world: Snapshot) -> tuple[frozenset[str], Counter[str]]:
    """The domains that the constraint takes into account, and the matching pods in each that has any."""
    by_node, domains = world.spread_domains(spread, pod.spec)
    nodes = (other.node_name for other in world.counted(spread, pod))
    return domains, Counter(by_node[name] for name in nodes if name in by_node)


def _fewest(domains: Collection[str], counts: Mapping[str, int]) -> int:
    return min(counts.values(), default=0) if len(counts) == len(domains) else 0


def _skew(domains: Collection[str], counts: Mapping[str, int]) -> int:
    return max(counts.values(), default=0) - _fewest(domains, counts)


def _full_domains(spread: Spread, pod: Pod, domains: Collection[str], counts: Mapping[str, int]) -> set[str]:
    """The domains in which the pod would exceed the skew. One with no pod never is, as maxSkew is at least 1."""
    fewest = _fewest(domains, counts) if len(domains) >= (spread.min_domains or 1) else 0
    itself = spread.label_selector is not None and spread.label_selector.matches(pod.labels)
    return {domain for domain, count in counts.items() if count + itself - fewest > spread.max_skew}

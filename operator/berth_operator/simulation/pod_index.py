"""The pods that affinity and spread rules count, indexed so that a rule costs only as much as the pods it matches."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass

from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.selectors import LabelSelector
from berth_core.podspec import AffinityTerm, PodSpec, Spread
from berth_core.scheduling.interpod import Snapshot, SpreadDomains

_Groups = dict[Hashable, dict[str, Pod]]
_CONTROLLER = ""  # no label has this key


class PodIndex:
    """The pods on nodes, which a simulation adds and removes. Each group is built when it is first asked for.

    A terminating pod counts for no rule, as it will soon be gone, unless its node is down.
    """

    def __init__(self, placed: Snapshot, nodes: Mapping[str, Node]) -> None:
        self._placed, self._nodes = placed, nodes
        self._namespaces: dict[str, dict[str, Pod]] = {}
        self._by_label: dict[str, dict[str, _Groups]] = {}
        self._by_term: _Groups = {}
        self.domains: dict[Hashable, SpreadDomains] = {}
        with_terms = (*placed.repelling(), *placed.attracted())
        specs = {id(pod.spec): pod.spec for pod in with_terms}.items()
        # The others are filed with their namespace.
        far = {key for key, spec in specs if any(map(_leaves_namespace, (*spec.pod_affinity, *spec.pod_anti_affinity)))}
        for pod in with_terms if far else ():
            if id(pod.spec) in far and self._stays(pod):
                self._file_terms(pod, present=True)

    @property
    def world(self) -> Snapshot:
        """These pods, for the functions of `interpod`. It is not kept, since it refers back to the index."""
        return _IndexedSnapshot(
            nodes=self._nodes.values(),
            node=self._nodes.get,
            namespaces=self._placed.namespaces,
            placed_in=lambda namespace: self.pods(namespace).values(),
            repelling=tuple,
            index=self,
        )

    def pods(self, namespace: str) -> dict[str, Pod]:
        """The namespace's pods, by UID."""
        if namespace not in self._namespaces:
            self._namespaces[namespace] = {p.uid: p for p in self._placed.placed_in(namespace) if self._stays(p)}
            for pod in self._namespaces[namespace].values():
                if pod.spec.pod_anti_affinity or pod.spec.pod_affinity:
                    self._file_terms(pod, present=True)
        return self._namespaces[namespace]

    def add(self, pod: Pod) -> None:
        self._file(pod, present=True)

    def remove(self, pod: Pod) -> None:
        self._file(pod, present=False)

    def siblings(self, pod: Pod) -> Iterable[Pod]:
        """The pods that have this pod's controller."""
        return self._labelled(pod.namespace, _CONTROLLER, pod.controller.uid) if pod.controller else ()

    def candidates(self, namespace: str, selector: LabelSelector) -> Iterable[Pod]:
        """At least those of the namespace's pods that the selector matches."""
        choices = [
            [self._group(namespace, key).get(value, {}) for value in values] for key, values in _required(selector)
        ]
        groups = min(choices, key=lambda groups: sum(map(len, groups)), default=[self.pods(namespace)])
        return (pod for group in groups for pod in group.values())

    def concerned(self, pod: Pod, *, repelling: bool) -> Iterable[Pod]:
        """At least those pods whose anti-affinity, or else whose affinity, may select this pod."""
        found: dict[str, Pod] = {}
        self.pods(pod.namespace)  # files the terms of its neighbours
        for namespace in (pod.namespace, None) if self._by_term else ():
            for label in (*pod.labels.items(), None):
                found |= self._by_term.get((repelling, namespace, label), {})
        return found.values()

    def _stays(self, pod: Pod) -> bool:
        return not (pod.terminating and (node := self._nodes.get(pod.node_name)) is not None and node.ready)

    def _labelled(self, namespace: str, key: str, value: str) -> Iterable[Pod]:
        return self._group(namespace, key).get(value, {}).values()

    def _group(self, namespace: str, key: str) -> _Groups:
        by_key = self._by_label.setdefault(namespace, {})
        if key not in by_key:
            groups, value_of = by_key.setdefault(key, {}), _reader(key)
            for uid, pod in self.pods(namespace).items():
                groups.setdefault(value_of(pod), {})[uid] = pod
        return by_key[key]

    def _file(self, pod: Pod, *, present: bool) -> None:
        _set(self.pods(pod.namespace), pod, present)
        for key, groups in self._by_label.get(pod.namespace, {}).items():
            _set(groups.setdefault(_reader(key)(pod), {}), pod, present)
        self._file_terms(pod, present=present)

    def _file_terms(self, pod: Pod, *, present: bool) -> None:
        """File the pod under labels of which any pod that one of its terms selects must have one."""
        for repelling, terms in ((True, pod.spec.pod_anti_affinity), (False, pod.spec.pod_affinity)):
            for term in terms:
                if term.label_selector is not None:
                    namespace = None if _leaves_namespace(term) else pod.namespace
                    required = _required(term.label_selector)
                    for label in [(required[0][0], value) for value in required[0][1]] if required else [None]:
                        _set(self._by_term.setdefault((repelling, namespace, label), {}), pod, present)


@dataclass(frozen=True, slots=True, kw_only=True)
class _IndexedSnapshot(Snapshot):
    index: PodIndex

    def candidates(self, namespace: str, selector: LabelSelector) -> Iterable[Pod]:
        found = self.index.candidates(namespace, selector)
        return self._changed(found, (pod for pod in self.extra if pod.namespace == namespace))

    def concerned(self, pod: Pod, *, repelling: bool) -> Iterable[Pod]:
        return self._changed(self.index.concerned(pod, repelling=repelling), self.extra)

    def spread_domains(self, spread: Spread, spec: PodSpec) -> SpreadDomains:
        key = (
            (spread.topology_key, *(each.topology_key for each in spec.spread)),
            spread.node_affinity_policy == "Honor" and (tuple(spec.node_selector.items()), spec.node_affinity),
            spread.node_taints_policy == "Honor" and (spec.tolerations,),
        )
        if key not in self.index.domains:
            self.index.domains[key] = Snapshot.spread_domains(self, spread, spec)
        return self.index.domains[key]

    def _changed(self, found: Iterable[Pod], extra: Iterable[Pod]) -> list[Pod]:
        return [*(pod for pod in found if pod.uid not in self.without), *extra]


def _leaves_namespace(term: AffinityTerm) -> bool:
    return bool(term.namespaces) or term.namespace_selector is not None


def _required(selector: LabelSelector) -> list[tuple[str, Iterable[str]]]:
    """The label keys that a pod must have to match, each with the values that will do."""
    listed = ((each.key, set(each.values or ())) for each in selector.match_expressions if each.operator == "In")
    return [*((key, (value,)) for key, value in selector.match_labels.items()), *listed]


def _reader(key: str) -> Callable[[Pod], str | None]:
    if key == _CONTROLLER:
        return lambda pod: pod.controller.uid if pod.controller else None
    return lambda pod: pod.labels.get(key)


def _set(group: dict[str, Pod], pod: Pod, present: bool) -> None:
    if present:
        group[pod.uid] = pod
    else:
        group.pop(pod.uid, None)

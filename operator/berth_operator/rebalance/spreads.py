"""The measure of topology spread. No I/O.

It adds up, over each pair of a constraint's domains, by how much their difference exceeds maxSkew. Unlike the skew,
that falls with every move from a fuller domain to an emptier one, also while a third domain can take no pod.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import msgspec
from msgspec import structs

from berth_core.apis.config.descheduler import EnabledPlugin
from berth_core.objects.pods import Pod
from berth_core.podspec import Spread
from berth_core.scheduling.interpod import SpreadDomains
from berth_operator.rebalance.draft import Draft
from berth_operator.rebalance.eligibility import controller_key
from berth_operator.rebalance.measures import Effect, Imbalance, Measure, Option
from berth_operator.simulation.node_snapshot import NodeSnapshot
from berth_operator.simulation.scores import HOSTNAME

_MOST_NAMED = 6


@dataclass(frozen=True, slots=True)
class _Constraint:
    """One constraint, with a pod that has it."""

    spread: Spread
    owner: Pod
    domains: SpreadDomains
    eligible: frozenset[str]
    """The nodes in its domains that would take the pod."""


class TopologySpread(Measure[_Constraint]):
    """The hard or the soft constraints, either over single nodes or over wider domains.

    A zone that takes no pods stays a domain, so that its lack is reported. An empty node that takes none is no domain.
    """

    def __init__(self, draft: Draft, enabled: EnabledPlugin, *, hard: bool, by_node: bool) -> None:
        super().__init__(draft, enabled)
        self.kind = Imbalance.HARD_SPREAD if hard else Imbalance.SOFT_SPREAD
        self.favours_more_nodes = by_node and not hard
        self._hard, self._by_node = hard, by_node
        self._constraints: dict[object, _Constraint] = {}
        self._counting: dict[str, tuple[_Constraint, ...]] = {}
        """By a pod's UID, the constraints that count it."""
        self._nodes: dict[object, frozenset[str]] = {}

    def find_constraints(self) -> Iterator[None]:
        """Call this first."""
        world = self.draft.simulation.world
        for pod in self.draft.controlled:
            spreads = pod.spec.spread if self._hard else pod.spec.preferences.spread
            for spread in (each for each in spreads if (each.topology_key == HOSTNAME) == self._by_node):
                domains = world.spread_domains(spread, structs.replace(pod.spec, spread=spreads))
                values = tuple(map(pod.labels.get, spread.match_label_keys))
                if (key := (pod.namespace, msgspec.json.encode(spread), values, id(domains))) not in self._constraints:
                    eligible = self.draft.eligible(pod)
                    if (pair := (id(domains), eligible)) not in self._nodes:
                        self._nodes[pair] = eligible.intersection(domains.by_node)
                    found = self._constraints[key] = _Constraint(spread, pod, domains, self._nodes[pair])
                    alone = (found,)  # most pods can share it, which saves a fifth of a plan's memory
                    for counted in world.counted(spread, pod):
                        self._counting[counted.uid] = self._counting.get(counted.uid, ()) + alone
                    yield

    def subjects(self) -> Iterable[_Constraint]:
        covers = self.draft.eligibility.covers
        return (each for each in self._constraints.values() if covers(each.owner, self.enabled))

    def title(self, subject: _Constraint) -> str:
        return self.workload_title(subject.owner)

    def key(self, subject: _Constraint) -> Hashable:
        return controller_key(subject.owner), subject.spread.topology_key

    def problem(self, subject: _Constraint) -> str:
        levels = self._levels(subject, self._counts(subject))
        skewed = levels and max(levels) - min(levels) > subject.spread.max_skew
        return f"{self.mended(subject)}, with maxSkew {subject.spread.max_skew}" if skewed else ""

    def mended(self, subject: _Constraint) -> str:
        counts, key = self._counts(subject), subject.spread.topology_key.rpartition("/")[2]
        if self._by_node or len(subject.domains.names) > _MOST_NAMED:
            levels = self._levels(subject, counts)
            return f"{min(levels)} to {max(levels)} pods by {key}"
        return f"pods by {key} {' '.join(f'{name}:{counts[name]}' for name in sorted(subject.domains.names))}"

    def options(self, subject: _Constraint) -> Iterator[Option]:
        counts, by_node = self._counts(subject), subject.domains.by_node
        levels, skew = sorted(self._levels(subject, counts)), subject.spread.max_skew
        pods: dict[int, list[Pod]] = {}
        for pod in self._pods(subject):
            pods.setdefault(counts[by_node[pod.node_name]], []).append(pod)
        for high in sorted(pods, reverse=True):
            for low in (each for each in levels if high - each > skew):
                among = self._nodes_at(subject, counts, low)
                yield from ((pod, among) for pod in self.in_order(pods[high]))

    def effect(self, pod: Pod) -> Effect | None:
        if not (effects := [self._effect(each, pod) for each in self._counting.get(pod.uid, ())]):
            return None

        def of_all(node: NodeSnapshot) -> float:
            found = [each(node) for each in effects]
            return math.inf if max(found) > 0 else sum(found)  # one workload never pays for another

        return of_all

    def _effect(self, constraint: _Constraint, pod: Pod) -> Effect:
        counts, by_node, skew = self._counts(constraint), constraint.domains.by_node, constraint.spread.max_skew
        levels, leaving = self._levels(constraint, counts), 0
        if (own := by_node.get(pod.node_name, "")) in counts:
            was = counts[own]
            leaving = sum(many * ((level >= was + skew) - (level < was - skew)) for level, many in levels.items())
            levels.update({was: -1, was - 1: +1})
            counts[own] -= 1

        @cache
        def arriving(has: int) -> int:
            return sum(many * ((level <= has - skew) - (level > has + skew)) for level, many in levels.items())

        return lambda node: leaving + arriving(counts[by_node[node.name]]) if node.name in by_node else math.inf

    def _pods(self, constraint: _Constraint) -> Iterator[Pod]:
        closed, by_node = self.draft.closed if self._by_node else (), constraint.domains.by_node
        counted = self.draft.simulation.world.counted(constraint.spread, constraint.owner)
        return (pod for pod in counted if pod.node_name in by_node and pod.node_name not in closed)

    def _counts(self, constraint: _Constraint) -> Counter[str]:
        """The pods in each domain that has any."""
        counts = Counter(constraint.domains.by_node[pod.node_name] for pod in self._pods(constraint))
        self.draft.effort += counts.total() // 8
        return counts

    def _levels(self, constraint: _Constraint, counts: Counter[str]) -> Counter[int]:
        """By a number of pods, how many domains have that number."""
        empty = len(constraint.domains.names) - len(counts)
        if self._by_node:
            labelled = self.draft.simulation.node_index.labelled(HOSTNAME)
            occupied = sum(labelled[domain][0] in constraint.eligible for domain in counts)
            empty = self.draft.count_open(constraint.eligible) - occupied
        return Counter(counts.values()) + Counter({0: empty})

    def _nodes_at(self, constraint: _Constraint, counts: Counter[str], level: int) -> frozenset[str]:
        """The nodes of the domains that have so many pods."""
        labelled = self.draft.simulation.node_index.labelled(key := constraint.spread.topology_key)
        if self._by_node and not level:
            return constraint.eligible.difference(name for domain in counts for name in labelled[domain])
        domains = frozenset(name for name in (counts if level else constraint.domains.names) if counts[name] == level)
        if (key, domains) not in self._nodes:
            self._nodes[key, domains] = frozenset(name for domain in domains for name in labelled[domain])
        return self._nodes[key, domains]

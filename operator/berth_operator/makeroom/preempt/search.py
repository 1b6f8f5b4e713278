"""Chooses the node and the victims for one preemptor. It does no I/O."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from berth_core.apis.podmigrationjob import names
from berth_core.objects.pdb import DisruptionBudget
from berth_core.objects.pods import Pod
from berth_operator.makeroom.preempt import victims
from berth_operator.makeroom.preempt.victims import Rules, VictimCost, VictimSearch
from berth_operator.moves import ordering
from berth_operator.simulation import node_snapshot
from berth_operator.simulation.node_snapshot import NodeSnapshot
from berth_operator.simulation.snapshot import ClusterSnapshot
from berth_operator.simulation.time_slices import Steps

_MOST_NOTES = 10
_NO_VICTIMS = "no node would admit it even without its pods of lower priority"
_BLOCKED = "no node that can be freed now would admit it without its pods of lower priority"
_CUT_SHORT = "the search ran out of time before it found victims: raise preemption.searchSeconds"
_UNBOUND = "the pod has an unbound volume claim, and the scheduler has not checked it against this node"


class ChoiceResult(StrEnum):
    """How a search for victims ended."""

    VICTIMS = "Victims"
    FITS = "Fits"
    """A node admits the pod as it is, or once its terminating pods are gone."""
    NO_VICTIMS = "NoVictims"
    NOT_ALLOWED = "NotAllowed"


@dataclass(frozen=True, slots=True, kw_only=True)
class VictimChoice:
    """A search's answer for one pod: the node and the victims, or why there are none."""

    result: ChoiceResult
    message: str
    node: str = ""
    victims: Sequence[Pod] = ()
    violations: int = 0
    """Evictions beyond what the disruption budgets allow."""
    doubt: str = ""
    """Why the victims are only an estimate, on which nobody may be evicted."""
    busy: bool = False
    """Another pod is ahead of this one on the node. The choice counts that pod in, and must wait for it."""
    notes: Sequence[str] = ()
    """With no victims, the nodes that were left out, and why."""
    complete: bool = True
    """False if the search gave up somewhere, so that a cheaper set may exist."""


@dataclass(slots=True, kw_only=True)
class PreemptionSnapshot(ClusterSnapshot):
    """The cluster, with what limits the choice of victims."""

    budgets_of: Callable[[Pod], list[DisruptionBudget]]
    in_gang: Callable[[Pod], bool]
    only: Collection[str] | None = None
    """The UIDs of the pods that may go, if not all may."""
    has_unbound_claims: bool = False


@dataclass(slots=True)
class PreemptionSearch:
    """The search for one pod. It tries the lowest priority on every node, then the next, and so on.

    It may be stopped after any step, and then gives the best choice so far. Of equal choices the first node's wins.
    """

    pod: Pod
    snapshot: PreemptionSnapshot
    _best: tuple[VictimCost, NodeSnapshot, Sequence[Pod]] | None = None
    _fits: VictimChoice | None = None
    _notes: list[str] = field(default_factory=list)
    _covering: dict[str, list[DisruptionBudget]] = field(default_factory=dict)
    _leaving: dict[str, list[Pod]] = field(default_factory=dict)
    """By node name, the terminating pods."""
    _ended: bool = False
    _gave_up: bool = False

    def steps(self) -> Iterator[None]:
        has_rules = bool(self.snapshot.rules(self.pod))
        freeable = yield from self._freeable_nodes(has_rules)
        for priority in sorted({each.spec.priority for _, candidates in freeable for each in candidates}):
            for node, candidates in freeable:
                # No set with a pod of this priority can cost less.
                if self._best is not None and self._best[0] <= VictimCost(0, priority, 1, priority):
                    break
                if any(each.spec.priority == priority for each in candidates):
                    yield from self._try(node, [c for c in candidates if c.spec.priority <= priority], has_rules)
                yield
        self._ended = True

    def choice(self) -> VictimChoice:
        complete = self._ended and not self._gave_up
        if self._fits is not None:
            return self._fits
        if self._best is None:
            message = _CUT_SHORT if not self._ended else _BLOCKED if self._notes else _NO_VICTIMS
            return VictimChoice(result=ChoiceResult.NO_VICTIMS, message=message, notes=self._notes, complete=complete)
        cost, node, chosen = self._best
        return VictimChoice(
            result=ChoiceResult.VICTIMS,
            message=f"node {node.name} admits it without {cost.pods} pod{'s' * (cost.pods > 1)} of lower priority",
            node=node.name,
            victims=sorted(chosen, key=lambda each: each.key),
            violations=cost.violations,
            doubt=node.doubt_for(self.pod),
            busy=node.name in self.snapshot.busy,
            complete=complete,
        )

    def _freeable_nodes(self, has_rules: bool) -> Steps[list[tuple[NodeSnapshot, list[Pod]]]]:
        """Each node that could be freed, as it will be once its terminating pods are gone, with its candidates."""
        pod, snapshot, freeable = self.pod, self.snapshot, []
        self._leaving = {n.name: [each for each in n.pods if each.terminating] for n in snapshot.nodes if n.later}
        permitted = snapshot.permits(pod, [each for leaving in self._leaving.values() for each in leaving])
        for present in snapshot.nodes:
            yield
            node = present.settled
            if not snapshot.is_eligible(pod, node):
                continue
            if node.admits(pod) and permitted(node):
                when = "as it is" if present.admits(pod) else "once its terminating pods are gone"
                self._fits = VictimChoice(
                    result=ChoiceResult.FITS,
                    message=f"node {node.name} admits it {when}",
                    node=node.name,
                    doubt=node.doubt_for(pod),
                    busy=node.name in snapshot.busy,
                )
                return []
            useful = node.pods if has_rules or pod.spec.host_ports else node.may_relieve(pod)
            candidates = [each for each in useful if self._may_go(each)]
            # Where the topology does not list the pods' zones, any pod may be one that would help.
            if not (candidates or (node.doubt_for(pod) and any(map(self._may_go, node.pods)))):
                continue
            if why := self._obstacle(present):
                self._notes += [f"node {node.name} cannot be freed now: {why}"][: _MOST_NOTES - len(self._notes)]
            else:
                freeable.append((node, sorted(candidates, key=_readiest)))
        return freeable

    def _may_go(self, pod: Pod) -> bool:
        only = self.snapshot.only
        # Deleting a static pod's mirror frees nothing. Any running pod may carry config.source, so that is no sign.
        static = "kubernetes.io/config.mirror" in pod.annotations
        spared = static or self.snapshot.in_gang(pod)
        return pod.spec.priority < self.pod.spec.priority and not spared and (only is None or pod.uid in only)

    def _obstacle(self, node: NodeSnapshot) -> str:
        if node.doubt_for(self.pod) == node_snapshot.UNLISTED:
            return node_snapshot.UNLISTED
        return _UNBOUND if self.snapshot.has_unbound_claims and not node.has_room(self.pod) else node.cannot_free

    def _try(self, node: NodeSnapshot, candidates: list[Pod], has_rules: bool) -> Steps[None]:
        for each in candidates:
            if each.uid not in self._covering:
                self._covering[each.uid] = self.snapshot.budgets_of(each)
        search = VictimSearch(self.pod, node, candidates, self._covering, self._rules(node) if has_rules else None)
        if found := (yield from search.cheapest(self._best[0] if self._best else None)):
            self._best = victims.cost(found, self._covering), node, found
        self._gave_up = self._gave_up or not search.complete

    def _rules(self, node: NodeSnapshot) -> Rules:
        leaving = self._leaving.get(node.name, [])
        return lambda chosen: (
            not any(rule.bars(node.node) for rule in self.snapshot.rules(self.pod, [*leaving, *chosen]))
        )


def _readiest(pod: Pod) -> tuple[int, float, str]:
    """The sort key among equal victims: the lower eviction cost goes first, then the younger pod."""
    return ordering.cost(pod, names.EVICTION_COST), -pod.created, pod.key

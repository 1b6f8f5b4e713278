"""The cheapest set of pods on one node whose eviction admits a preemptor. It does no I/O."""

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from berth_core.ledger import shared_verdicts
from berth_core.numa import shape
from berth_core.numa.admission import Admission
from berth_core.numa.machine import Scope
from berth_core.numa.shape import Shape
from berth_core.objects.pdb import DisruptionBudget
from berth_core.objects.pods import Pod
from berth_operator.simulation import bounds
from berth_operator.simulation.node_snapshot import NodeSnapshot
from berth_operator.simulation.time_slices import Steps

MOST_STEPS = 1000
"""The limit for one node's search, so that a hard node leaves time for the others."""

Covering = Mapping[str, Sequence[DisruptionBudget]]
"""By pod UID, the budgets that select it."""
Rules = Callable[[Sequence[Pod]], bool]
"""Whether the preemptor's affinity and spread rules let it onto the node once these pods have left."""


class VictimCost(NamedTuple):
    """The cost of a set of victims, in the order in which kube-scheduler compares them. Lower is better."""

    violations: int
    """Evictions beyond what the disruption budgets allow."""
    highest_priority: int
    pods: int
    summed_priority: int


def cost(victims: Sequence[Pod], covering: Covering) -> VictimCost:
    priorities = [pod.spec.priority for pod in victims]
    violations = sum(max(0, -left) for left in _allowances(victims, covering).values())
    return VictimCost(violations, max(priorities), len(victims), sum(priorities))


class VictimSearch:
    """A best-first search over the sets of a node's candidates, which takes or spares one pod at each step.

    Trying every set would take too long, and sparing pods one by one, as kube-scheduler does, can end in the wrong
    zone. Sets without a pod of the candidates' highest priority are left to a search among the lower ones.
    """

    def __init__(
        self, pod: Pod, node: NodeSnapshot, candidates: Sequence[Pod], covering: Covering, rules: Rules | None
    ) -> None:
        self._pod, self._node, self._covering, self._rules = pod, node, covering, rules
        self._highest = max(each.spec.priority for each in candidates)
        alike: dict[Hashable, list[Pod]] = {}
        for each in candidates:
            alike.setdefault(each.uid if rules else self._kind(each), []).append(each)
        # Deciding on the protected pods first shows soonest whether they can be spared.
        groups = sorted(alike.values(), key=lambda group: not covering[group[0].uid])
        self._candidates = [each for group in groups for each in group]
        ends = itertools.accumulate(map(len, groups))
        self._next_kind = [end for group, end in zip(groups, ends, strict=True) for _ in group]
        self.complete = True
        """False if the search gave up, so that a cheaper set may exist."""

    def cheapest(self, to_beat: VictimCost | None) -> Steps[Sequence[Pod] | None]:
        """The cheapest set, or None if none beats `to_beat`. It has no needless victim, even if not `complete`."""
        heap: list[tuple[VictimCost, int, int, tuple[Pod, ...], bool]] = []
        order = itertools.count()

        def offer(taken: tuple[Pod, ...], position: int) -> None:
            enough = bool(taken) and self._admits(taken)
            least = cost(taken, self._covering) if enough else self._least(taken, self._candidates[position:])
            if least is None or (to_beat is not None and least >= to_beat):
                return
            # This test comes last: with affinity or spread rules it looks at the whole cluster.
            if enough or self._could_admit([*taken, *self._candidates[position:]]):
                # Between equals, go deeper: the bound is usually exact.
                heapq.heappush(heap, (least, -position, next(order), taken, enough))

        offer((), 0)
        for _ in range(MOST_STEPS):
            if not heap:
                return None
            _, depth, _, taken, enough = heapq.heappop(heap)
            if enough:
                return (yield from self._reprieved(taken))
            offer((*taken, self._candidates[-depth]), 1 - depth)
            offer(taken, self._next_kind[-depth])
            yield
        self.complete = False
        found = (yield from self._reprieved(self._candidates)) if self._admits(self._candidates) else None
        return found if found and (to_beat is None or cost(found, self._covering) < to_beat) else None

    def _kind(self, pod: Pod) -> Hashable:
        """A key that is equal for pods that free the same at the same cost."""
        budgets, spec = tuple(each.uid for each in self._covering[pod.uid]), pod.spec
        return (
            spec.priority,
            frozenset(spec.requests.items()),
            spec.host_ports,
            self._node.occupied.get(pod.key),
            budgets,
        )

    def _admits(self, victims: Sequence[Pod]) -> bool:
        return self._node.without(victims).admits(self._pod) and (self._rules is None or self._rules(victims))

    def _least(self, taken: Sequence[Pod], rest: Sequence[Pod]) -> VictimCost | None:
        """A lower bound on the cost of `taken` with some of `rest`; None if even all of them free too little."""
        more = max(1, bounds.fewest_to_leave(self._node.without(taken), self._pod, rest))
        if more > len(rest):
            return None
        left = _allowances(taken, self._covering)
        budgets = {budget.uid: budget for each in rest for budget in self._covering[each.uid]}
        harmless = sum(not self._covering[each.uid] for each in rest)
        harmless += sum(max(0, left.get(uid, budget.allowed)) for uid, budget in budgets.items())
        violations = sum(max(0, -each) for each in left.values()) + max(0, more - harmless)
        lowest = sorted(each.spec.priority for each in rest)[:more]
        summed = sum(each.spec.priority for each in taken) + sum(lowest)
        return VictimCost(violations, self._highest, len(taken) + more, summed)

    def _could_admit(self, victims: Sequence[Pod]) -> bool:
        """Whether the eviction of some of these victims might admit the pod. Only False is certain.

        Each container is tried alone. More room can make the kubelet refuse a whole pod, as when an init container
        now fits a zone that is too small for the containers that must follow it there.
        """
        node, wanted = self._node.without(victims), shape.of(self._pod.spec)
        if not node.has_room(self._pod):
            return False
        if self._rules and not self._pod.spec.pod_affinity and not self._rules(victims):
            return False
        return all(
            isinstance(shared_verdicts.admit(machine, part), Admission)
            for machine in node.machines
            for part in ([wanted] if machine.layout.policies.scope is Scope.POD else _containers(wanted))
        )

    def _reprieved(self, victims: Sequence[Pod]) -> Steps[Sequence[Pod]]:
        """Spare every pod that need not go, the most important first."""
        for pod in sorted(victims, key=lambda each: cost([each], self._covering))[::-1]:
            if (others := [each for each in victims if each is not pod]) and self._admits(others):
                victims = others
            yield
        return victims


def _containers(wanted: Shape) -> Iterable[Shape]:
    return (Shape((demand,), demand.amounts) for demand in wanted.demands)


def _allowances(victims: Sequence[Pod], covering: Covering) -> dict[str, int]:
    """By UID, what each budget that selects one of the victims still allows; negative if they exceed it."""
    budgets = [budget for pod in victims for budget in covering[pod.uid]]
    spent = Counter(budget.uid for budget in budgets)
    return {budget.uid: budget.allowed - spent[budget.uid] for budget in budgets}

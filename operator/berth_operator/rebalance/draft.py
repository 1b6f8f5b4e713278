"""A plan in the making: moves that are tried on the simulation, and can be taken back. No I/O."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from berth_core.apis.config.descheduler import DeschedulerPolicy, EnabledPlugin
from berth_core.apis.podmigrationjob.intent import Intent
from berth_core.objects import selectors
from berth_core.objects.pods import Pod
from berth_core.objects.selectors import NodeSelector, NodeSelectorTerm
from berth_core.scheduling import interpod
from berth_operator.rebalance.eligibility import Eligibility, controller_key, intent_of
from berth_operator.simulation import shortage
from berth_operator.simulation.cluster import Goal, Simulation
from berth_operator.simulation.node_snapshot import NodeSnapshot

Objection = Callable[[NodeSnapshot], str]
"""Why a pod should not go to a node; empty if it may."""

Obstacles = Mapping[Hashable, str]
"""Why nothing could be done for a subject of a measure, or why a node could not be emptied."""

CUT_SHORT = "the plan is as large as one may be, so a later one will see to it"
WORSENS = "its move would worsen the "
NO_ROOM = "no node that would help has room for it"
NO_NODE = "the nodes that would help are cordoned, tainted, not Ready or not selected by the pod"
_MOST_EFFORT = 250_000  # counted in looks at one node, so that a plan does not depend on the machine's load
_EFFORT_OF_A_TRY = 40


class Destination(NamedTuple):
    """What a planner wants of a pod's next node."""

    objections: Sequence[Objection]
    """Tried in order, from the strictest. The last one says why the pod stays."""
    among: Collection[str] | None = None
    pack: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class DraftMove:
    """A pod, as it is on the node that it leaves, and the node for its replacement."""

    pod: Pod
    target: str
    why: str
    intent: Intent
    later: bool = False
    """It can begin only once earlier moves have ended."""

    @property
    def surges(self) -> bool:
        return self.intent.strict


class Draft:
    """The simulation, with the moves that are planned so far.

    `controlled` has one pod of each controller. `earlier` are the moves that the same command has made already.
    `known` are the obstacles that the last plan found before it was cut short. This one does not try those again.
    """

    def __init__(
        self,
        simulation: Simulation,
        eligibility: Eligibility,
        policy: DeschedulerPolicy,
        controlled: Sequence[Pod],
        *,
        new_nodes: Collection[str] = (),
        filled: Collection[str] = (),
        earlier: Iterable[DraftMove] = (),
        known: Obstacles | None = None,
    ) -> None:
        self.simulation, self.eligibility, self.policy, self.controlled = simulation, eligibility, policy, controlled
        self.before = dict(simulation.nodes)
        self.new_nodes, self.filled = new_nodes, filled
        """The nodes that have only just joined or returned, and those that consolidation has just moved pods to."""
        self.moves: list[DraftMove] = []
        self.closed: set[str] = set()
        """The nodes that are to be emptied."""
        self.closings = 0
        """Rises with each change of `closed`."""
        self.effort = 0
        self.known: Obstacles = known or {}
        self._selected: dict[str, frozenset[str]] = {}
        self.nodes = self.selected(policy.top.node_selector)
        """The nodes that the policy is for."""
        self._open: dict[frozenset[str], int] = {}
        self._marks: list[int] = []
        self._times_moved: Counter[str] = Counter()
        self._spent = Counter(limit for move in earlier for limit in _limits(move.pod))
        self._freed: dict[str, Counter[str]] = {}
        self._waits: Counter[object] = Counter()

    @property
    def exhausted(self) -> bool:
        """Whether the plan has taken as much work as one may."""
        return self.effort > _MOST_EFFORT

    @property
    def half_spent(self) -> bool:
        return self.effort > _MOST_EFFORT // 2

    def handed_on(self, found: Obstacles) -> Obstacles:
        """What the next plan is to take as `known`: nothing, unless this one was cut short and has found more."""
        return {**self.known, **found} if self.exhausted and found.keys() - self.known.keys() else {}

    def selected(self, selector: str) -> frozenset[str]:
        """The nodes that a selector such as `pool=web` matches."""
        if selector not in self._selected:
            index, terms = self.simulation.node_index, selectors.parse(selector).match_expressions
            found = index.matching(NodeSelector((NodeSelectorTerm(terms),))) if terms else index.names
            self._selected[selector] = found
        return self._selected[selector]

    def eligible(self, pod: Pod) -> frozenset[str]:
        return self.simulation.node_index.eligible(pod.spec)

    def count_open(self, nodes: frozenset[str]) -> int:
        """How many of these nodes are not to be emptied."""
        if nodes not in self._open:
            self._open[nodes] = len(nodes - self.closed)
        return self._open[nodes]

    def close(self, name: str, *, reopen: bool = False) -> None:
        (self.closed.remove if reopen else self.closed.add)(name)
        self.closings += 1
        for nodes in self._open:
            self._open[nodes] += (name in nodes) * (1 if reopen else -1)

    def pods_on(self, name: str) -> list[Pod]:
        return [pod for pod in self.simulation.nodes[name].pods if not pod.terminating]

    def siblings(self, pod: Pod) -> list[Pod]:
        """The pods that have this pod's controller, each on the node that it has by now."""
        nodes = self.simulation.nodes
        return [each for each in self.simulation.pod_index.siblings(pod) if each.node_name in nodes]

    def has_moved(self, pod: Pod) -> bool:
        return self._times_moved[pod.uid] > 0

    def surges(self, pod: Pod) -> bool:
        return self.eligibility.can_surge(pod) and not self.simulation.quotas.refusal(pod)

    def obstacle(self, pod: Pod, enabled: EnabledPlugin) -> str:
        """Why the pod stays, wherever it could go; empty if it may move."""
        self.effort += 3
        node = self.simulation.nodes[pod.node_name].node
        if node.key not in self.nodes:
            return "the policy's nodeSelector leaves its node out"
        if node.cordoned:
            return "its node is cordoned, so it is left to the drain"
        if why := self.eligibility.obstacle(pod, enabled, surges=self.surges(pod)):
            return why
        if unknown := self.simulation.unknown(pod):
            return f"it is unknown {unknown}"
        return "" if self.has_moved(pod) else self._limit_reached(pod)

    def relocate(self, pod: Pod, enabled: EnabledPlugin, target: Destination, why: str) -> str:
        """Plan the move of a pod that has no `obstacle`. Returns why it stays, if no node will do."""
        simulation, surges = self.simulation, self.surges(pod)
        mark, rules = simulation.mark(), simulation.rules(pod) if surges else []
        simulation.remove(pod)
        rules += interpod.left_behind(pod, simulation.world)
        permitted, objected = self.selected(enabled.evictor.node_selector), Counter[str]()

        def allows(node: NodeSnapshot) -> bool:
            self.effort += 1
            if node.name in self.closed or node.node.cordoned:
                return False
            if node.name not in self.nodes or node.name not in permitted:
                found = "the policy's nodeSelector leaves out the nodes that would help"
            elif node.name in self.new_nodes:
                found = "the nodes that would help have only just joined or returned"
            elif not (found := objection(node)):
                return True
            objected[found] += 1
            return False

        for objection in target.objections:  # noqa: B007 (`allows` reads it)
            objected.clear()
            self.effort += _EFFORT_OF_A_TRY + len(target.among or simulation.nodes) // 100
            if name := simulation.choose(pod, Goal(rules, allows, target.among, target.pack)):
                simulation.place(pod, name)
                self._record(pod, name, why, intent_of(enabled.evictor, surges=surges), mark)
                return ""
            if not objected:
                break
        reason = _commonest(objected) if objected else self._no_node(pod, target, rules)
        simulation.rollback(mark)
        return reason

    def redo(self, moves: Iterable[DraftMove]) -> Iterator[None]:
        """Plan again, unchecked, the moves that were just taken back."""
        for move in moves:
            self._marks.append(self.simulation.mark())
            self.simulation.remove(move.pod)
            self.simulation.place(move.pod, move.target)
            self.moves.append(move)
            self._count(move, +1)
            yield

    def take_back(self, keep: int = 0) -> Iterator[None]:
        """Undo all but the first `keep` moves."""
        while len(self.moves) > keep:
            self._count(self.moves.pop(), -1)
            self.simulation.rollback(self._marks.pop())
            yield

    def reset(self) -> Iterator[None]:
        """Begin another plan."""
        yield from self.take_back()
        self.closed.clear()
        self.closings += 1
        self._open.clear()
        self.effort = 0

    def _no_node(self, pod: Pod, target: Destination, rules: list[interpod.DomainRule]) -> str:
        names = self.simulation.node_index.eligible(pod.spec, self.simulation.volumes(pod))
        names = (names if target.among is None else names.intersection(target.among)) - self.closed - {pod.node_name}
        if not names:
            return NO_NODE
        rules = [*rules, *self.simulation.rules(pod)]
        barred = ""
        for name in sorted(names) if rules else ():
            self.effort += 1
            if not (barred := shortage.barred_by(self.simulation.nodes[name], rules)):
                break
        return f"{barred} keeps it off the other nodes" if barred else NO_ROOM

    def _limit_reached(self, pod: Pod) -> str:
        top = self.policy.top
        limits = (
            top.max_no_of_pods_to_evict_per_node,
            top.max_no_of_pods_to_evict_per_namespace,
            top.max_no_of_pods_to_evict_total,
        )
        pairs = zip(_limits(pod), limits, strict=True)
        reached = (key[0] for key, most in pairs if most is not None and self._spent[key] >= most)
        return next((f"the policy's maxNoOfPodsToEvict{name} is reached" for name in reached), "")

    def _record(self, pod: Pod, target: str, why: str, intent: Intent, mark: int) -> None:
        free, freed = self.simulation.nodes[target].free, self._freed.get(target, Counter())
        needs_freed_room = any(free.get(name, 0) < freed[name] for name in _takes(pod))
        later = needs_freed_room or self.has_moved(pod) or self._waits[controller_key(pod)] > 0
        self.moves.append(DraftMove(pod=pod, target=target, why=why, intent=intent, later=later))
        self._marks.append(mark)
        self._count(self.moves[-1], +1)

    def _count(self, move: DraftMove, change: int) -> None:
        pod = move.pod
        if self._times_moved[pod.uid] == (change < 0):  # a pod counts against the limits once
            self._spent.update(dict.fromkeys(_limits(pod), change))
        self._times_moved[pod.uid] += change
        freed = self._freed.setdefault(pod.node_name, Counter())
        freed.update({name: change * amount for name, amount in _takes(pod).items()})
        # A move by held room takes a replica away, so the workload's next one waits for it.
        self._waits[controller_key(pod)] += change * (move.later or not move.surges)


def _commonest(objected: Counter[str]) -> str:
    """The commonest objection. It names each measure in the way, as the rarest may be that of the best nodes."""
    first, *others = (why for why, _ in objected.most_common())
    measures = [why.removeprefix(WORSENS) for why in others if why.startswith(WORSENS) and first.startswith(WORSENS)]
    return " or the ".join((first, *measures))


def _takes(pod: Pod) -> dict[str, int]:
    return {"pods": 1, **pod.spec.requests}


def _limits(pod: Pod) -> tuple[tuple[str, str], ...]:
    return ("PerNode", pod.node_name), ("PerNamespace", pod.namespace), ("Total", "")

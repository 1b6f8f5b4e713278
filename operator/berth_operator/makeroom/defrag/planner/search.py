"""Searches for the cheapest moves after which a node admits a waiting pod."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations

from berth_core.apis import reservation
from berth_core.apis.podmigrationjob import names, plans
from berth_core.apis.podmigrationjob.intent import Intent
from berth_core.objects.pods import Pod
from berth_core.scheduling import fit
from berth_operator.makeroom.defrag.eviction_policy import FREEING_ZONES, REPACKING
from berth_operator.makeroom.defrag.planner.relocation import Placement, PlanningSnapshot, Relocation
from berth_operator.moves import ordering
from berth_operator.simulation import bounds, obstacles
from berth_operator.simulation.node_snapshot import NodeSnapshot
from berth_operator.simulation.time_slices import Steps

_Cost = tuple[tuple[int, ...], int]
"""Compares sets of pods of one size: the priorities, highest first, then the summed eviction cost."""
_MOST_NOTES = 10
_BUSY = "another plan, or a pod of higher priority, counts on it"
_CUT_SHORT = "the search ran out of time before it found a plan, so there may be one: raise defrag.searchSeconds"
_TOO_LARGE = "the kubelets of the nodes with room would refuse it even if they were empty: see `berth explain`"
_NO_NODE = "no node would take it even if it were empty: selectors, taints, rules or the nodes' sizes keep it off"
_NO_ROOM = "all nodes together have too little free {}, so no repacking can make room for it"
_DEFAULT_SCHEDULER = "default-scheduler"


class SearchResult(StrEnum):
    """How a search ended. The values are printed by `berth defrag -o json`, and are metric labels."""

    PLANNED = "Planned"
    NOT_WAITING = "NotWaiting"
    UNDER_WAY = "UnderWay"
    FITS = "Fits"
    NOT_FRAGMENTATION = "NotFragmentation"
    NO_MOVES = "NoMoves"
    CUT_SHORT = "CutShort"


@dataclass(frozen=True, slots=True, kw_only=True)
class Proposal:
    """A search's answer for one waiting pod: the moves, or why there are none."""

    pod: Pod
    result: SearchResult
    message: str
    source: NodeSnapshot | None = None
    """The node to free; None if there is no plan."""
    moves: Sequence[Placement] = ()
    surging: Collection[str] = ()
    """The UIDs of the moved pods whose replacements start first."""
    notes: Sequence[str] = ()
    """With no plan, what stood in the way."""
    complete: bool = True
    """False if time ran out. A plan then still has the fewest moves, but perhaps not the lowest cost."""

    @property
    def intent(self) -> Intent:
        """The intent of the plan's jobs. Only for a proposal that has a `source`."""
        assert self.source is not None
        return _intent(self.pod, self.source)

    def as_plan(self) -> plans.DefragPlan:
        """The plan to store, under a new name. Only for a proposal that has a `source`."""
        assert self.source is not None
        moves = ((pod, target.name) for pod, target in self.moves)
        return plans.draw_up(self.pod, self.source.name, moves, self.surging, self.intent.origin)


def cost(pods: Sequence[Pod]) -> _Cost:
    return tuple(sorted((pod.spec.priority for pod in pods), reverse=True)), sum(map(_eviction_cost, pods))


class PlanSearch:
    """The search for one pod. It tries sets of one pod on every node, then of two, and so on.

    It may be stopped after any step, and then gives the best plan so far.
    """

    def __init__(self, pod: Pod, snapshot: PlanningSnapshot) -> None:
        self._pod, self._snapshot = pod, snapshot
        self._relocation = Relocation(snapshot, pod)
        self._verdict: tuple[SearchResult, str] | None = None
        self._best: tuple[_Cost, NodeSnapshot, list[Placement], Collection[str]] | None = None
        self._movable: dict[str, list[Pod]] = {}
        self._blind: dict[int, bool] = {}
        """By the id of a pod spec, which replicas share: whether `_is_blind` on some node."""
        self._near_misses: dict[str, None] = {}
        self._notes: dict[str, None] = {}

    def steps(self) -> Iterator[None]:
        freeable = yield from self._freeable_nodes()
        if self._verdict is not None:
            return
        limits = {intent: self._snapshot.eviction_policy.most(intent) for intent in (FREEING_ZONES, REPACKING)}
        sized = [(node, fewest, limits[_intent(self._pod, node)]) for fewest, node in freeable]
        for size in range(1, limits[REPACKING].pods + 1):
            for node, fewest, most in sized:
                if fewest <= size <= most.pods:
                    yield from self._try(node, size)
            if self._best is not None:
                break
        named = sorted({most for _, _, most in sized}) or [limits[FREEING_ZONES]]
        sizes = ", ".join(f"{most.setting} is {most.pods}" for most in named)
        self._verdict = SearchResult.NO_MOVES, f"no allowed set of moves frees the room that it needs ({sizes})"

    def proposal(self) -> Proposal:
        pod, complete = self._pod, self._verdict is not None
        if self._best is not None:
            _, source, moves, surging = self._best
            message = f"node {source.name} admits it after {len(moves)} move{'' if len(moves) == 1 else 's'}"
            return Proposal(
                pod=pod,
                result=SearchResult.PLANNED,
                message=message,
                source=source,
                moves=moves,
                surging=surging,
                complete=complete,
            )
        result, message = self._verdict or (SearchResult.CUT_SHORT, _CUT_SHORT)
        notes = [*self._near_misses, *self._notes][:_MOST_NOTES] if result is SearchResult.NO_MOVES else []
        return Proposal(pod=pod, result=result, message=message, notes=notes, complete=complete)

    def _freeable_nodes(self) -> Steps[list[tuple[int, NodeSnapshot]]]:
        """The nodes that could be freed, each with a number of moves that it needs at least."""
        pod, permitted = self._pod, self._snapshot.permits(self._pod)
        freeable, fragmented, too_small, blind = [], False, False, False
        free = dict.fromkeys(pod.spec.requests, 0)
        for node in self._snapshot.nodes:
            yield
            for name in free:
                free[name] += max(0, node.settled.free.get(name, 0))
            if not (node.suits(pod) and permitted(node)):
                continue
            if node.admits(pod) or node.settled.admits(pod):
                when = "as it is" if node.admits(pod) else "once its terminating pods are gone"
                self._verdict = SearchResult.FITS, f"node {node.name} admits it {when}, so nothing need move"
                return []
            if not node.emptied().admits(pod):
                too_small = too_small or node.emptied().has_room(pod)
                continue
            if self._is_blind(pod, node):
                blind = True
                continue
            fragmented = True
            if why := _BUSY if node.name in self._snapshot.busy else node.obstacle(pod):
                _note(self._notes, f"node {node.name} cannot be freed now: {why}")
            else:
                freeable.append((bounds.fewest_to_leave(node, pod, node.pods), node))
        if blind and not fragmented:
            theirs, own = pod.spec.scheduler_name, self._snapshot.scheduler_name
            why = f"its scheduler, {theirs!r}, knows nothing of zones: use schedulerName {own}"
            self._verdict = SearchResult.NOT_WAITING, why
        elif not fragmented:
            self._verdict = SearchResult.NOT_FRAGMENTATION, _TOO_LARGE if too_small else _NO_NODE
        elif lacking := [name for name, amount in pod.spec.requests.items() if free[name] < amount]:
            self._verdict = SearchResult.NOT_FRAGMENTATION, _NO_ROOM.format(" and ".join(lacking))
        return freeable

    def _is_blind(self, pod: Pod, node: NodeSnapshot) -> bool:
        """Whether the pod's scheduler could send it to this node although the kubelet would refuse it."""
        return pod.spec.scheduler_name != self._snapshot.scheduler_name and node.is_strict and node.pins(pod)

    def _try(self, node: NodeSnapshot, size: int) -> Steps[None]:
        yield
        if node.name not in self._movable:
            self._movable[node.name] = self._candidates(node)
        movable = [pod for pod in self._movable[node.name] if not self._relocation.is_hopeless(pod)]
        floor = cost(movable[:size])[0], sum(sorted(map(_eviction_cost, movable))[:size])
        frees: dict[object, bool] = {}
        for pods in combinations(movable, size):
            if self._best is not None and self._best[0] <= floor:
                return
            yield
            if self._best is not None and self._best[0] <= cost(pods):
                continue
            alike = tuple((id(pod.spec), node.occupied.get(pod.key)) for pod in pods)
            if alike not in frees:
                frees[alike] = node.without(pods).admits(self._pod)
            if frees[alike]:
                yield from self._consider(node, pods)

    def _consider(self, node: NodeSnapshot, pods: Sequence[Pod]) -> Steps[None]:
        quotas = self._snapshot.simulation().quotas
        why, surging = self._snapshot.eviction_policy.departure(pods, _intent(self._pod, node), quotas)
        if why is None and (moves := (yield from self._relocation.place(pods, node))) is not None:
            self._best = cost(pods), node, moves, surging
        elif not any(each.startswith(f"on {node.name}, ") for each in self._near_misses):
            why = why or f"no other node admits {'it' if len(pods) == 1 else 'them all'}"
            _note(self._near_misses, f"on {node.name}, moving {' and '.join(p.key for p in pods)} would do, but {why}")

    def _candidates(self, node: NodeSnapshot) -> list[Pod]:
        """The pods that may move, cheapest first; then the smaller and younger, as easier to place and to lose."""
        found = []
        for pod in node.may_relieve(self._pod):
            if why := self._snapshot.eviction_policy.refusal(pod, self._pod) or self._unsafe_scheduler(pod):
                _note(self._notes, f"pod {pod.key} on {node.name} may not move: {why}")
            else:
                found.append(pod)
        return sorted(found, key=lambda pod: (cost([pod]), pod.spec.requests.get("cpu", 0), -pod.created, pod.key))

    def _unsafe_scheduler(self, pod: Pod) -> str | None:
        name = pod.spec.scheduler_name
        if name == self._snapshot.scheduler_name:
            return None
        if name != _DEFAULT_SCHEDULER:
            return _unknown_scheduler(name)
        if id(pod.spec) not in self._blind:
            strict = (node for node in self._snapshot.nodes if self._is_blind(pod, node))
            self._blind[id(pod.spec)] = any(fit.eligible(pod.spec, node.node) for node in strict)
        if self._blind[id(pod.spec)]:
            return f"its scheduler, {name!r}, could send the replacement to a kubelet that refuses it"
        return None


def not_waiting(pod: Pod, scheduler_name: str, own_namespace: str) -> str | None:
    """Why the pod is not one that a plan could help, as far as the pod alone shows."""
    if pod.node_name:
        return f"it is already on node {pod.node_name}"
    if pod.spec.scheduler_name not in (scheduler_name, _DEFAULT_SCHEDULER):
        return f"{_unknown_scheduler(pod.spec.scheduler_name)}: use schedulerName {scheduler_name}"
    if not pod.unschedulable:
        return "the scheduler has not found it unschedulable"
    if reservation.is_placeholder(pod, own_namespace):
        return "it is the placeholder of a migration"
    return obstacles.of(pod)


def _intent(pod: Pod, node: NodeSnapshot) -> Intent:
    return FREEING_ZONES if node.has_room(pod) else REPACKING


def _unknown_scheduler(name: str) -> str:
    return f"its scheduler, {name!r}, may have rules that Berth does not know"


def _eviction_cost(pod: Pod) -> int:
    return ordering.cost(pod, names.EVICTION_COST)


def _note(notes: dict[str, None], text: str) -> None:
    if len(notes) < _MOST_NOTES:
        notes[text] = None

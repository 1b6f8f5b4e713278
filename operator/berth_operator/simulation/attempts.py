"""One pass of a plan: gives each move in order its node, or says why it has none. No I/O."""

import copy
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from msgspec import structs

from berth_core.apis.podmigrationjob.names import Mode
from berth_core.objects.pods import Pod
from berth_core.scheduling import interpod
from berth_core.scheduling.interpod import DomainRule
from berth_operator.moves import mode_choice, rounds
from berth_operator.moves.filters import Filters
from berth_operator.moves.ordering import Candidate
from berth_operator.moves.outlook import NO_OBSTACLE, Outlook, QuotaShare
from berth_operator.simulation import shortage
from berth_operator.simulation.cluster import Goal, Simulation
from berth_operator.simulation.scores import HOSTNAME
from berth_operator.simulation.shortage import MissingRoom


@dataclass(frozen=True, slots=True, kw_only=True)
class Move:
    """A pod that is to leave its node."""

    pod: Pod
    candidate: Candidate
    """Its job. That of a started move has the mode in which it was admitted."""
    started: bool = False
    replacement: Pod | None = None
    """The replacement or the placeholder, once it exists."""
    elsewhere: Sequence[Pod] = ()
    """The replacement in each other subset to which it may fail over, in order."""

    @property
    def key(self) -> str:
        return self.candidate.key


class Arrival(NamedTuple):
    """A move whose room is only planned so far, and its replacement as the simulation has placed it."""

    move: Move
    placed: Pod


class _Moved(NamedTuple):
    """The move that has given a pod a new node, and its place in the plan's order."""

    place: int
    key: str
    surges: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Circumstances:
    """What a plan goes by, beside the cluster."""

    filters: Filters
    scheduler_name: str
    """Berth's own, which binds a replacement only where room is held for it."""
    kept: Mapping[str, str] = field(default_factory=dict)
    """By pod UID, the node in an earlier plan, which this one keeps if it can."""
    locked: Container[str] = ()
    """The nodes that take no pod just now, but soon will."""
    missing: Mapping[str, Sequence[tuple[Pod, int]]] = field(default_factory=dict)
    """By namespace, a pod of each controller that has lost some, with how many."""


class Attempt:
    """One pass over the moves. It leaves the simulation as the cluster would be after them."""

    def __init__(self, simulation: Simulation, given: Circumstances, pool_of: Mapping[str, int]) -> None:
        self._simulation, self._given, self._pool_of = simulation, given, pool_of
        self._kept: Mapping[str, str] = {}
        self._pack = False
        self.outlooks: dict[str, Outlook] = {}
        self.arrivals: dict[str, Arrival] = {}
        """By key, in the plan's order."""
        self.crowded_out: set[str] = set()
        """The moves that lack room only because of the others."""
        self._shortages: dict[int, MissingRoom] = {}
        self._zones: dict[str, str] = {}
        """The zone that each move needs which lacks room."""
        self._moved: dict[str, _Moved] = {}
        """By UID, each pod that has been given a new node."""
        self._doubled: Counter[tuple[str, str]] = Counter()
        self._uncreated: Counter[tuple[str, str]] = Counter()
        """What the started moves take of quotas for now, and how much of that the quotas do not show yet."""
        self._owed: dict[str, Counter[tuple[str, str]]] = {}
        """By namespace, what its missing pods need of quotas."""

    def copy(self) -> "Attempt":
        """A copy with which to try waiting moves."""
        other = copy.copy(self)
        other.outlooks, other._moved, other._zones = {**self.outlooks}, {**self._moved}, {**self._zones}
        other._shortages, other.crowded_out = copy.deepcopy(self._shortages), {*self.crowded_out}
        other.arrivals = {**self.arrivals}
        return other

    def run(self, moves: Sequence[Move], kept: Mapping[str, str], *, pack: bool = False) -> Iterator[None]:
        """Plan these moves too, in order. Each keeps its node in `kept` if it can; `pack` is as for `Goal`."""
        self._kept, self._pack = kept, pack
        for move in moves:
            self.outlooks[move.key] = self._started(move) if move.started else self._waiting(move)
            yield

    def repeat(self, moves: Iterable[Move]) -> Iterator[None]:
        """Make those of these moves that have a node on the simulation again, after a rollback."""
        for move in moves:
            if arrival := self.arrivals.get(move.key):
                self._simulation.remove(move.pod, keep_room=True)
                self._simulation.place(arrival.placed, arrival.placed.node_name)
                yield

    def finished(self) -> dict[str, Outlook]:
        """The outlooks, in which each pod that lacks room tells what is missing for all of its pool and zone."""
        return self.outlooks | {
            key: structs.replace(
                self.outlooks[key],
                lacks=f"{self.outlooks[key].lacks}: it takes {self._shortages[self._pool_of[key]].missing(zone)}",
                yields=key in self.crowded_out,
            )
            for key, zone in self._zones.items()
        }

    def _started(self, move: Move) -> Outlook:
        simulation, pod, new = self._simulation, move.pod, move.replacement
        surges = move.candidate.mode is Mode.SURGE_FIRST
        for charge in simulation.quotas.charges(pod):
            self._doubled[charge.quota.key, charge.entry] += charge.amount
            self._uncreated[charge.quota.key, charge.entry] += 0 if surges and new else charge.amount
        if new is None or not (node := new.node_name or new.nominated_node):
            mark = simulation.mark()
            outlook = self._try(move, surges=surges)
            if not outlook.node and not (surges and new):
                simulation.rollback(mark)
            return outlook
        simulation.remove(pod, keep_room=True)
        self._moved[new.uid] = _Moved(len(self._moved), move.key, surges)
        return Outlook(node=node)

    def _waiting(self, move: Move) -> Outlook:
        simulation, pod, candidate = self._simulation, move.pod, move.candidate
        mark, shares = simulation.mark(), self._shares(pod, patient=not candidate.intent.out_of_patience)
        surges = candidate.choice(pod).mode is Mode.SURGE_FIRST
        no_surge = simulation.quotas.refusal(pod) if surges else ""
        if surges and candidate.intent.out_of_patience and not no_surge:
            stuck = (s for s in shares if s.amount > s.free_now and not self._doubled[s.quota, s.entry])
            no_surge = next((f"ResourceQuota {each.quota} stays full" for each in stuck), "")
        outlook = self._try(move, surges=surges and not no_surge)
        down = pod.node_name in simulation.nodes and simulation.nodes[pod.node_name].node.down
        outlook = structs.replace(outlook, no_surge=no_surge or outlook.no_surge, quotas=shares, node_down=down)
        judged = replace(candidate, outlook=outlook)
        if rounds.refusal(self._given.filters, judged, pod):
            self._zones.pop(move.key, None)
            outlook = structs.replace(outlook, lacks="")
        elif not outlook.obstacle or judged.leaves_regardless(pod):
            return outlook
        simulation.rollback(mark)
        self._moved.pop(pod.uid, None)
        self.arrivals.pop(move.key, None)
        return outlook

    def _shares(self, pod: Pod, *, patient: bool) -> tuple[QuotaShare, ...]:
        """What a second copy of the pod takes of quotas. While its move is `patient`, missing pods come first."""
        shares, quotas = [], self._simulation.quotas
        if (owed := self._owed.get(pod.namespace)) is None:
            owed = self._owed[pod.namespace] = quotas.taken_by(self._given.missing.get(pod.namespace, ()))
        for quota, entry, amount, free in quotas.charges(pod):
            by_status = quota.hard[entry] - quota.used.get(entry, 0) - self._uncreated[quota.key, entry]
            free_now = min(by_status, free - self._doubled[quota.key, entry])
            free_now -= owed[quota.key, entry] if patient else 0
            shares.append(QuotaShare(quota.key, entry, amount, free_now, free))
        return tuple(shares)

    def _try(self, move: Move, *, surges: bool) -> Outlook:
        """Take the pod away, and place its replacement if it has a node."""
        simulation, pod = self._simulation, move.pod
        if pod.node_name not in simulation.nodes:
            return Outlook(unknown=simulation.unknown(pod))
        beside = simulation.rules(pod) if surges else []
        simulation.remove(pod, keep_room=True)
        if mode_choice.why_no_replacement(pod, move.candidate.workload):
            return NO_OBSTACLE
        exists = move.replacement if move.candidate.mode is Mode.SURGE_FIRST else None
        if not move.started and (refusal := simulation.quotas.refusal(pod)):
            return Outlook(blocked=f"no replacement would be created, as {refusal}")
        unknown = simulation.unknown(pod)
        for shape in (pod, *move.elsewhere):
            node, no_surge = self._choose(move, shape, beside if shape is pod else [])
            if node:
                after = self._predecessors(pod) + ((f"node/{node}",) if node in self._given.locked else ())
                placed = simulation.place(structs.replace(exists, spec=shape.spec) if exists else shape, node)
                self._moved[placed.uid] = _Moved(len(self._moved), move.key, surges and not no_surge)
                self.arrivals[move.key] = Arrival(move, placed)
                return Outlook(
                    node=node, no_surge=no_surge, unknown=unknown or simulation.unknown(pod, node), after=after
                )
        return structs.replace(self._nowhere(move, beside), unknown=unknown)

    def _choose(self, move: Move, pod: Pod, beside: Sequence[DomainRule]) -> tuple[str, str]:
        """The replacement's node, and why it can go there only once the pod has left, if so."""
        simulation, intent = self._simulation, move.candidate.intent
        if target := move.candidate.target:
            return simulation.choose(pod, Goal(among=[target])), ""
        needed = list(interpod.left_behind(pod, simulation.world))
        # A drain must empty the node, so it breaks a rule that the scheduler does not check if it has no other way.
        for keeping in (needed, []) if needed and intent.drain else (needed,):
            if node := self._best(move, pod, [*keeping, *beside]):
                return node, ""
            if beside and (node := self._best(move, pod, keeping)):
                return node, _why_not_beside(shortage.barred_by(simulation.nodes[node], beside))
        return "", ""

    def _best(self, move: Move, pod: Pod, rules: Sequence[DomainRule]) -> str:
        simulation, later = self._simulation, move.candidate.intent.later_nodes
        if (kept := self._kept.get(pod.uid)) and (node := simulation.choose(pod, Goal(rules, among=[kept]))):
            return node
        soon = frozenset(later)
        goal = Goal(rules, lambda node: node.name not in soon and not node.node.cordoned, pack=self._pack)
        if node := simulation.choose(pod, goal):
            return node
        # Of the nodes that are to be drained too, the last ones, so that the pod moves as seldom as it can.
        size = max(4, len(later) // 4)
        for end in range(len(later), 0, -size):
            if node := simulation.choose(pod, Goal(rules, among=later[max(0, end - size) : end], pack=self._pack)):
                return node
        cordoned = simulation.node_index.cordoned
        return simulation.choose(pod, Goal(rules, among=cordoned, pack=self._pack))

    def _nowhere(self, move: Move, beside: Sequence[DomainRule]) -> Outlook:
        simulation, pod = self._simulation, move.pod
        if target := move.candidate.target:
            return Outlook(lacks=f"its target {target} cannot take it now")
        rules = simulation.rules(pod)
        if not move.candidate.intent.drain:
            rules += interpod.left_behind(pod, simulation.world)
        shapes = [each for each in (pod, *move.elsewhere) if any(shortage.suitable(simulation, each, rules))]
        if not shapes and not shortage.new_node_would_do(simulation, pod, rules):
            rule = shortage.pinned_by(simulation, pod, rules)
            return Outlook(pinned=f"it fits no other node, because of {rule}", after=self._surges_before(move))
        no_surge = ""
        if shapes and beside and not any(shortage.suitable(simulation, shapes[0], [*rules, *beside])):
            no_surge = _why_not_beside(
                shortage.barred_by(next(shortage.suitable(simulation, shapes[0], rules)), beside)
            )
        node, victims = shortage.victims(simulation, pod, rules)
        if node:
            for victim in victims:
                simulation.remove(victim)
            simulation.place(pod, node)
            return Outlook(no_surge=no_surge, preempts=tuple(victims), after=self._surges_before(move))
        shape = shapes[0] if shapes else pod
        missing = self._shortages.setdefault(self._pool_of[move.key], MissingRoom())
        self._zones[move.key] = missing.add(simulation, shape, shortage.suitable(simulation, shape, rules))
        return Outlook(no_surge=no_surge, lacks=shortage.why_no_room(simulation, shape, rules))

    def _surges_before(self, move: Move) -> tuple[str, ...]:
        """The surges that a move with no planned node waits for. The scheduler counts their pods twice meanwhile."""
        if move.candidate.intent.out_of_patience or not any(shortage.suitable(self._simulation, move.pod, ())):
            return ()
        return self._predecessors(move.pod, only_surges=True)

    def _predecessors(self, pod: Pod, *, only_surges: bool = False) -> tuple[str, ...]:
        """The moves before this one whose pods its hard rules count: the last of each controller's."""
        world, spec = self._simulation.world, pod.spec
        wide = [term for term in spec.pod_anti_affinity if term.topology_key != HOSTNAME]
        related = [
            *(other for term in (*spec.pod_affinity, *wide) for other in world.selected(term, pod)),
            *(other for spread in spec.spread for other in world.counted(spread, pod)),
        ]
        moved = sorted((self._moved[each.uid], str(each.controller)) for each in related if each.uid in self._moved)
        return tuple({owner: each.key for each, owner in moved if each.surges or not only_surges}.values())


def _why_not_beside(rule: str) -> str:
    return f"{rule} leaves the replacement no node while the pod runs"

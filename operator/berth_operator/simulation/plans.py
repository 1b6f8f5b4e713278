"""Plans moves on the simulation: a node for each pod's replacement, given all the others. No I/O.

The large pods go first, each where the scheduler would put it. If that leaves pods without room that another
arrangement might give them, the plan is made again with those pods first, and then by tightest fit.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from msgspec import structs

from berth_core.objects import quantity
from berth_core.objects.pods import Pod
from berth_operator.moves.outlook import Outlook
from berth_operator.simulation import precedence
from berth_operator.simulation.attempts import Attempt, Circumstances, Move
from berth_operator.simulation.cluster import Simulation
from berth_operator.simulation.time_slices import Steps

_MOST_ATTEMPTS, _MOST_PLACEMENTS = 8, 4000  # a large plan gets two attempts


def plan(simulation: Simulation, moves: Collection[Move], given: Circumstances) -> Steps[dict[str, Outlook]]:
    """The outlook of each move, by its key. The simulation is left as it was."""
    beginning, size = simulation.mark(), _sizes(simulation)
    ordered = sorted(moves, key=lambda move: (_follows(move), -size(move.pod), move.pod.key))
    pool_of = yield from _pools(simulation, ordered)
    so_far = Attempt(simulation, given, pool_of)
    started = sorted((move for move in ordered if move.started), key=lambda move: move.replacement is None)
    yield from so_far.run(started, given.kept)
    pools: dict[int, list[Move]] = {}
    for move in ordered:
        if not move.started:
            pools.setdefault(pool_of[move.key], []).append(move)
    for waiting in sorted(pools.values(), key=lambda waiting: _follows(waiting[-1])):
        so_far = yield from _best_attempt(simulation, so_far, waiting, given.kept)
    outlooks = so_far.finished()
    passing = yield from precedence.lets_pass(simulation, [*so_far.arrivals.values()], outlooks, given.scheduler_name)
    simulation.rollback(beginning)
    return outlooks | {key: structs.replace(outlooks[key], lets_pass=tuple(keys)) for key, keys in passing.items()}


def _best_attempt(
    simulation: Simulation, before: Attempt, moves: Sequence[Move], kept: Mapping[str, str]
) -> Steps[Attempt]:
    """The attempt that leaves the fewest of these moves without room. The simulation is left as after it."""
    start, urgency, fit_alone = simulation.mark(), Counter[str](), dict[object, bool]()
    most = max(2, min(_MOST_ATTEMPTS, _MOST_PLACEMENTS // len(moves)))
    tried = []
    for number in range(most):
        attempt, order = before.copy(), sorted(moves, key=lambda move: (_follows(move), -urgency[move.key]))
        yield from attempt.run(order, {} if number else kept, pack=number >= most // 2)
        if not (lacking := [move for move in moves if attempt.outlooks[move.key].lacks and not move.candidate.target]):
            return attempt
        simulation.rollback(start)
        for move in lacking:
            if (kind := _kind(move.pod)) not in fit_alone:
                simulation.remove(move.pod, keep_room=True)
                fit_alone[kind] = bool(simulation.choose(move.pod))
                simulation.rollback(start)
                yield
        attempt.crowded_out.update(crowded_out := [move.key for move in lacking if fit_alone[_kind(move.pod)]])
        tried.append((len(lacking), attempt))
        if not crowded_out:
            break
        urgency.update(crowded_out)
    _, best = min(tried, key=lambda each: each[0])
    yield from best.repeat(moves)
    return best


def _pools(simulation: Simulation, moves: Iterable[Move]) -> Steps[dict[str, int]]:
    """By key, the number of each move's pool. The moves of two pools have no node in common to compete for."""
    merged: list[int] = []
    numbers: dict[frozenset[str], int] = {}
    of_node: dict[str, int] = {}

    def root(number: int) -> int:
        while merged[number] != number:
            merged[number] = merged[merged[number]]
            number = merged[number]
        return number

    found = {}
    for move in moves:
        volumes = simulation.volumes(move.pod)
        own, *others = (simulation.node_index.selected(each.spec, volumes) for each in (move.pod, *move.elsewhere))
        if (nodes := own.union(*others) if others else own) not in numbers:
            merged.append(number := numbers.setdefault(nodes, len(merged)))
            for other in {of_node.setdefault(name, number) for name in nodes}:
                merged[root(other)] = number
        found[move.key] = numbers[nodes]
        yield
    return {key: root(number) for key, number in found.items()}


def _sizes(simulation: Simulation) -> Callable[[Pod], float]:
    """A measure of pods: the greatest share that one takes of any of the cluster's resources."""
    total = quantity.total(*(node.node.allocatable for node in simulation.nodes.values()))
    return lambda pod: max((amount / (total.get(name) or 1) for name, amount in pod.spec.requests.items()), default=0)


def _follows(move: Move) -> bool:
    """Whether the pod must be near others, and so goes after them."""
    return bool(move.pod.spec.pod_affinity)


def _kind(pod: Pod) -> object:
    """What pods have in common that fit the same nodes."""
    own_node = pod.node_name if pod.spec.spread or pod.spec.pod_anti_affinity or pod.spec.pod_affinity else ""
    return id(pod.spec), id(pod.labels), pod.namespace, pod.volume_claims, own_node

"""Which of a drain's moves must let others go first, so that the plan comes true. No I/O.

Berth chooses a replacement's node only in a surge, or in held room under its own scheduler. Any other replacement
lands wherever its scheduler finds room, and that may be the only room that a later move has.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from berth_core.apis.podmigrationjob.names import Mode
from berth_operator.moves.outlook import Outlook
from berth_operator.simulation.attempts import Arrival, Move
from berth_operator.simulation.cluster import Goal, Simulation
from berth_operator.simulation.time_slices import Steps


def lets_pass(
    simulation: Simulation, arrivals: Sequence[Arrival], outlooks: Mapping[str, Outlook], scheduler_name: str
) -> Steps[dict[str, list[str]]]:
    """By key, the steered moves whose only room a move's replacement might take.

    `arrivals` are in the plan's order, and the simulation is as the plan leaves it.
    """
    steered = {move.key for move, _ in arrivals if _is_steered(move, outlooks[move.key], scheduler_name)}
    unsteered = [each for each in arrivals if each.move.key not in steered and _can_wait(each.move)]
    if not unsteered:
        return {}
    ranks = _ranks(arrivals, outlooks, {each.move.key for each in unsteered})
    by_node: dict[str, list[Arrival]] = {}
    for each in arrivals:
        by_node.setdefault(each.placed.node_name, []).append(each)
    found: dict[str, list[str]] = {}
    for name, planned in by_node.items():
        cornered = yield from _with_no_other_room(simulation, name, planned)
        # Unsteered moves start together instead, as a late placeholder would race the other's replacement for room.
        if not (at_risk := [key for key in cornered if key in steered]):
            continue
        for rival in _rivals(simulation, name, planned, unsteered):
            found.setdefault(rival.key, []).extend(key for key in at_risk if ranks[key] < ranks[rival.key])
        yield
    return found


def _is_steered(move: Move, outlook: Outlook, scheduler_name: str) -> bool:
    """Whether Berth chooses the node of the move's replacement."""
    mode = replace(move.candidate, outlook=outlook).choice(move.pod).mode
    return mode is Mode.SURGE_FIRST or (
        mode is Mode.RESERVATION_FIRST and move.pod.spec.scheduler_name == scheduler_name
    )


def _can_wait(move: Move) -> bool:
    intent = move.candidate.intent
    return intent.drain and move.pod.ready and not (move.started or intent.node_going)


def _ranks(arrivals: Sequence[Arrival], outlooks: Mapping[str, Outlook], unsteered: set[str]) -> dict[str, int]:
    """By key, the place in the plan of the last unsteered move among the move itself and those that must precede it.

    A move lets only those of a lower rank pass, so no two wait for each other.
    """
    ranks: dict[str, int] = {}
    for place, (move, _) in enumerate(arrivals):
        before = (ranks.get(key, -1) for key in outlooks[move.key].after)
        ranks[move.key] = place if move.key in unsteered else max(before, default=-1)
    return ranks


def _with_no_other_room(simulation: Simulation, name: str, planned: Sequence[Arrival]) -> Steps[list[str]]:
    """The keys of the moves off cordoned nodes that would have nowhere to go if this node filled up."""
    mark, found = simulation.mark(), []
    elsewhere = Goal(allows=lambda node: node.name != name, pack=True)
    for move, placed in planned:
        simulation.remove(placed)
        if other := simulation.choose(move.pod, elsewhere):
            simulation.place(placed, other)
        elif simulation.nodes[move.pod.node_name].node.cordoned:  # so no tenant's own job delays a drain
            found.append(move.key)
        yield
    simulation.rollback(mark)
    return found


def _rivals(simulation: Simulation, name: str, planned: Sequence[Arrival], unsteered: Sequence[Arrival]) -> list[Move]:
    """The unsteered moves that could take this node's room. There are none if it has room for them all as well."""
    node = simulation.nodes[name]
    now = node.without([each.placed for each in planned])
    rivals = [move for move, placed in unsteered if placed.node_name != name and simulation.admits(move.pod, now)]
    for move in rivals:
        if not simulation.admits(move.pod, node):
            return rivals
        node = node.with_pod(move.pod)
    return []

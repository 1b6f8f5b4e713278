"""Plans the moves that mend imbalance. No I/O.

A move is planned only if it lowers one measure and raises none before it, so the moves end. The measures are gone
through again until none yields a move, so a plan that has come true leaves nothing for the next.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from berth_core.objects.pods import Pod
from berth_operator.rebalance import order
from berth_operator.rebalance.draft import (
    CUT_SHORT,
    NO_NODE,
    NO_ROOM,
    Destination,
    Draft,
    DraftMove,
    Objection,
    Obstacles,
)
from berth_operator.rebalance.measures import Imbalance, Measure
from berth_operator.rebalance.order import Order
from berth_operator.simulation.node_snapshot import NodeSnapshot
from berth_operator.simulation.time_slices import Steps

_NO_HELP = "no move would help"
T = TypeVar("T")


class Violation(NamedTuple):
    """One thing that is out of balance."""

    kind: Imbalance
    subject: str
    before: str
    after: str
    obstacle: str
    """Why the plan does not mend it wholly; empty if it does."""

    @property
    def stuck(self) -> bool:
        """Whether the plan has tried to mend it, and cannot."""
        return self.obstacle not in ("", CUT_SHORT)


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)  # it has every pod, and asyncio prints a task's result
class BalancePlan:
    """Moves, and the nodes before and after them."""

    moves: list[DraftMove]
    next_moves: list[DraftMove]
    """Those that can begin now."""
    before: Mapping[str, NodeSnapshot]
    after: Mapping[str, NodeSnapshot]
    cut_short: bool
    known: Obstacles = field(default_factory=dict)
    """If it has any, another plan that takes them will get further than this one."""
    violations: list[Violation] = field(default_factory=list)
    freed: list[str] = field(default_factory=list)
    """The nodes that consolidation empties, in order."""
    next_nodes: list[str] = field(default_factory=list)
    """Those that the `next_moves` empty."""
    kept: Mapping[str, str] = field(default_factory=dict)
    """Why consolidation keeps each other node."""

    def next_steps(self) -> Iterator[tuple[str, list[DraftMove]]]:
        """Each node to cordon, or the empty name, with the moves that then begin. A cordon without jobs is lifted."""
        for name in self.next_nodes:
            yield name, [move for move in self.next_moves if move.pod.node_name == name]
        if not self.next_nodes:
            yield "", self.next_moves


def in_turns(items: Iterable[T], namespace_of: Callable[[T], str], most: int) -> list[T]:
    """At most so many of the items. The namespaces take turns, and each keeps its order."""
    taken, turns = Counter[str](), []
    for item in items:
        taken[namespace := namespace_of(item)] += 1
        turns.append((taken[namespace], item))
    return [item for _, item in sorted(turns, key=lambda pair: pair[0])[: max(0, most)]]


def plan(draft: Draft, measures: Order, most_at_once: int, closed: Iterable[str] = ()) -> Steps[BalancePlan]:
    """The plan that mends all that can be. No pod goes to a `closed` node. The draft is reset afterwards."""
    for name in closed:
        draft.close(name)
    found = []
    for measure in measures.enabled:
        for subject in measure.subjects():
            if problem := measure.problem(subject):
                found.append((measure, subject, problem))
            yield
    draft.effort = 0
    obstacles = (yield from mend(draft, measures, measures.enabled)) if found else {}
    violations = []
    for measure, subject, before in found:
        after = measure.problem(subject)
        obstacle = after and obstacles.get(_key(measure, subject), CUT_SHORT if draft.exhausted else _NO_HELP)
        title = measure.title(subject)
        violations.append(Violation(measure.kind, title, before, after or measure.mended(subject), obstacle))
        yield
    made = BalancePlan(
        moves=list(draft.moves),
        next_moves=in_turns((each for each in draft.moves if not each.later), lambda m: m.pod.namespace, most_at_once),
        before=draft.before,
        after=dict(draft.simulation.nodes),
        cut_short=draft.exhausted,
        known=draft.handed_on(obstacles),
        violations=violations,
    )
    yield from draft.reset()
    return made


def mend(draft: Draft, measures: Order, to_mend: Collection[Measure[Any]]) -> Steps[Obstacles]:
    """Add the moves to the draft. Returns why no more helps."""
    obstacles = dict(draft.known)
    planned = -1
    while planned < len(draft.moves):
        planned = len(draft.moves)
        for measure in to_mend:
            for subject in measure.subjects():
                obstacle, began_late = draft.known.get(key := _key(measure, subject), ""), draft.half_spent
                while not (obstacle or draft.exhausted) and measure.problem(subject):
                    obstacle = yield from _one_move(draft, measures, measure, subject)
                # A subject that takes most of a plan's effort in vain must not take the next one's too.
                if obstacle and not (draft.exhausted and (began_late or obstacle == CUT_SHORT)):
                    obstacles[key] = obstacle
                if draft.exhausted:
                    return obstacles
                yield
    return obstacles


def _key(measure: Measure[Any], subject: object) -> Hashable:
    """What names the subject in the next plan too."""
    return measure.kind, measure.plugin_number, measure.key(subject)


def _one_move(draft: Draft, measures: Order, measure: Measure[Any], subject: object) -> Steps[str]:
    """Plan the first option that has a node. Returns why none has, if so."""
    reasons: Counter[str] = Counter()
    refusals: Counter[str] = Counter()
    tried: set[object] = set()
    for pod, among in measure.options(subject):
        if draft.exhausted:
            break
        alike = id(pod.spec), pod.volume_claims, among
        if alike in tried or (alike, pod.node_name) in tried:
            continue
        if why := draft.obstacle(pod, measure.enabled):
            refusals[why] += 1
        elif why := draft.relocate(
            pod, measure.enabled, Destination(_objections(pod, measures, measure), among), measure.kind
        ):
            reasons[why] += 1
            has_rules = pod.spec.spread or pod.spec.pod_affinity or pod.spec.pod_anti_affinity
            tried.add(alike if why in (NO_ROOM, NO_NODE) and not has_rules else (alike, pod.node_name))
        yield
        if not why:
            return ""
    return next(iter(reasons or refusals), CUT_SHORT if draft.exhausted else _NO_HELP)


def _objections(pod: Pod, measures: Order, measure: Measure[Any]) -> list[Objection]:
    """A move that raises no later measure either is tried first, as it saves another."""
    guards, own = measures.guards(measure), measure.effect(pod)
    others = [each for each in (*measures.enabled, *measures.kept) if each is not measure and each not in guards]
    earlier, later = order.raises_none(order.effects(pod, guards)), order.raises_none(order.effects(pod, others))

    def needed(node: NodeSnapshot) -> str:
        return earlier(node) if own is not None and own(node) < 0 else "the nodes that have room would not help"

    return [lambda node: needed(node) or later(node), needed]

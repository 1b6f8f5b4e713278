"""Plans which nodes can be wholly emptied, with no pod sent to a node that is to go too. No I/O.

Nodes are taken one by one, and their pods go to the tightest fit, the largest first. In a small cluster a node that
does not fit in is tried again with all the pods packed afresh, and the best of several orders of the nodes wins.
"""

from collections import Counter
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace

from berth_core.apis import taints
from berth_core.apis.config.descheduler import EnabledPlugin, HighUtilizationArguments, Plugin, PluginArguments
from berth_core.apis.config.rebalance import ConsolidationSettings
from berth_core.apis.podmigrationjob import drains, names
from berth_core.apis.rebalance import Purpose
from berth_core.objects import pods, quantity
from berth_core.objects.nodes import KEEP_MARKS, MOVE_MARKS
from berth_core.objects.pods import Pod
from berth_operator.rebalance import crowding, mending, order
from berth_operator.rebalance.awaited import AwaitedPod
from berth_operator.rebalance.draft import CUT_SHORT, Destination, Draft, DraftMove
from berth_operator.rebalance.mending import BalancePlan
from berth_operator.rebalance.order import Order
from berth_operator.simulation.cluster import Goal
from berth_operator.simulation.node_snapshot import NodeSnapshot
from berth_operator.simulation.time_slices import Steps

_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_RESOURCES = ("cpu", "memory")
_SMALL = 300  # movable pods


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeFacts:
    """What the planner knows of nodes, beside the simulation."""

    busy: Mapping[str, str] = field(default_factory=dict)
    """Why a node must stay for now."""
    restless: Container[str] = ()
    """The nodes that may be planned for, but whose emptying must not begin yet."""
    drifted: Container[str] = ()
    """The nodes that Karpenter wants to replace, and cannot for a disruption budget."""
    awaited: Sequence[AwaitedPod] = ()
    """The pods whose room is kept, on nodes that stay."""
    emptying: int = 0
    """How many nodes are being emptied already."""


def plan(draft: Draft, measures: Order, settings: ConsolidationSettings, facts: NodeFacts) -> Steps[BalancePlan]:
    """The plan that frees the most nodes. The draft is reset afterwards."""
    lasting = [each for each in measures.enabled if not each.favours_more_nodes]
    obstacles = yield from mending.mend(draft, measures, lasting)
    needed = {move.target: f"rebalancing needs it for the {move.why}" for move in draft.moves}
    known = draft.handed_on(obstacles)
    if unfinished := draft.exhausted:
        needed = dict.fromkeys(draft.before, "rebalancing has much to do first, and may need it")
    yield from draft.reset()
    simulation, mark, arrived = draft.simulation, draft.simulation.mark(), dict[str, list[Pod]]()
    for pod, why in facts.awaited:
        simulation.remove(pod, keep_room=True)
        if name := simulation.choose(pod, Goal(pack=True)):
            arrived.setdefault(name, []).append(simulation.place(pod, name))
            needed[name] = why
        yield
    found = yield from _Packing(draft, measures, settings, replace(facts, busy={**facts.busy, **needed})).best()
    simulation.rollback(mark)
    after = {**found.after, **{name: found.after[name].without(each) for name, each in arrived.items()}}
    return replace(found, after=after, cut_short=unfinished or found.cut_short, known=known or found.known)


class _Packing:
    def __init__(self, draft: Draft, measures: Order, settings: ConsolidationSettings, facts: NodeFacts) -> None:
        self._draft, self._guards, self._settings, self._facts = draft, measures.guards(None), settings, facts
        high = [each for each in draft.policy.enabled if each.plugin is Plugin.HIGH_UTILIZATION]
        plain = EnabledPlugin(Plugin.HIGH_UTILIZATION, PluginArguments(), draft.policy.evictors[0])
        self._plugins = high[:1] or draft.policy.enabled or [plain]
        """A pod may move if one of these may move it."""
        chosen = (draft.before[name] for name in sorted(draft.nodes & draft.selected(settings.node_selector)))
        self._nodes = [node for node in chosen if node.node.ready and not node.node.cordoned]
        self._total = quantity.total(*(node.node.allocatable for node in self._nodes))
        self._in_service = sum(each.node.ready and not each.node.cordoned for each in draft.before.values())
        self._kept: dict[str, str] = {}
        self._spare: Counter[object] = Counter()
        """By a `_pool` and a resource, what its nodes have free beyond the headroom."""
        for node in self._nodes:
            self._spare.update(self._spare_of(node))

    def best(self) -> Steps[BalancePlan]:
        draft, sources = self._draft, []
        for node in self._nodes:
            if why := self._stays(node):
                self._kept[node.name] = why
            else:
                sources.append(node)
            yield
        small = sum(len(node.pods) for node in sources) <= _SMALL
        best = None
        for nodes in self._orders(sources, several=small):
            found = yield from self._attempt(nodes, repack=small)
            if best is None or (len(found.freed), -len(found.moves)) > (len(best.freed), -len(best.moves)):
                best = found
            yield from draft.reset()
        assert best is not None
        best = yield from self._with_next_nodes(best)
        yield from draft.reset()
        return best

    def _stays(self, node: NodeSnapshot) -> str:
        """Why the node is kept, whatever room the others have."""
        record, arguments = node.node, self._plugins[0].arguments
        if _CONTROL_PLANE in record.labels:
            return "it runs the control plane"
        berths = record.annotations.get(MOVE_MARKS, "").split(",")
        if mark := next((k for k in KEEP_MARKS if names.says_yes(record.annotations, k) and k not in berths), None):
            return f"its annotation {mark} asks that it be kept"
        if drains.RUN in record.labels:
            return "a drain in waves has it, and has not ended"
        if node.name in self._draft.filled:
            return "consolidation has just moved pods to it"
        if why := self._facts.busy.get(node.name) or node.cannot_free or self._draft.known.get(node.name):
            return why
        if isinstance(arguments, HighUtilizationArguments) and node.name not in self._facts.drifted:
            if not crowding.is_below(node, arguments.thresholds):
                return "it is above the thresholds of HighNodeUtilization"
            bare = (pod for pod in self._movable(node.name) if not pod.spec.requests.keys() & arguments.thresholds)
            if arguments.eviction_modes and (pod := next(bare, None)):
                return f"pod {pod.key} stays: it requests none of the resources in the thresholds"
        return ""

    def _orders(self, nodes: list[NodeSnapshot], *, several: bool) -> list[list[str]]:
        """The nodes with the least to move first; the smallest first; those with the smallest pods first."""
        arguments = self._plugins[0].arguments
        if isinstance(arguments, HighUtilizationArguments) and len(nodes) <= arguments.number_of_nodes:
            self._kept |= dict.fromkeys((node.name for node in nodes), "too few nodes are underused for numberOfNodes")
            return [[]]
        facts, load = self._facts, {node.name: self._share(node.node.allocatable, node.free) for node in nodes}
        keys = (
            lambda node: (load[node.name],),
            lambda node: (self._share(node.node.allocatable), load[node.name]),
            lambda node: (max((self._share(pod.spec.requests) for pod in node.pods), default=0), load[node.name]),
        )
        found: list[list[str]] = []
        for key in keys if several else keys[:1]:
            ranked = sorted(nodes, key=lambda n: (n.name not in facts.drifted, n.name in facts.restless, key(n)))
            if (ordered := [node.name for node in ranked]) not in found:
                found.append(ordered)
        return found

    def _attempt(self, nodes: Sequence[str], *, repack: bool) -> Steps[BalancePlan]:
        draft, freed, kept, spare = self._draft, list[str](), dict[str, str](), self._spare
        for name in nodes:
            if draft.exhausted:
                kept[name] = CUT_SHORT
                continue
            yield
            if why := self._immovable(name) or self._no_headroom(name, spare):
                kept[name] = why
                continue
            draft.close(name)
            why = yield from self._empty([name])
            if why and repack and freed:
                former = list(draft.moves)
                yield from draft.take_back()
                if (yield from self._empty([*freed, name])):
                    draft.close(name, reopen=True)
                    yield from draft.redo(former)
                    kept[name] = why
                    continue
            elif why:
                draft.close(name, reopen=True)
                kept[name] = why
                continue
            freed.append(name)
            spare = self._spare_without(name, spare)
        moves = _each_once(draft.moves)
        return BalancePlan(
            moves=moves,
            next_moves=[],
            before=draft.before,
            after=dict(draft.simulation.nodes),
            cut_short=draft.exhausted,
            known=draft.handed_on({name: why for name, why in kept.items() if why != CUT_SHORT}),
            freed=freed,
            kept=dict(sorted((self._kept | kept).items())),
        )

    def _with_next_nodes(self, found: BalancePlan) -> Steps[BalancePlan]:
        """Take nodes within the budget, and check that their moves need none of the others before them."""
        draft, budget, taken = self._draft, self._settings.budget, list[str]()
        most = budget if isinstance(budget, int) else -(-len(self._nodes) * int(budget.removesuffix("%")) // 100)
        targets = {move.pod.uid: move.target for move in found.moves}
        for name in found.freed:
            draft.close(name)
        for name in found.freed:
            if len(taken) + self._facts.emptying >= most or draft.exhausted:
                break
            if name not in self._facts.restless and not (yield from self._empty([name], targets)):
                taken.append(name)
        return replace(found, next_nodes=taken, next_moves=list(draft.moves))

    def _empty(self, nodes: Collection[str], targets: Mapping[str, str] | None = None) -> Steps[str]:
        """Move all the nodes' pods, to their `targets` if they can go there. Else move none, and return why."""
        draft, keep = self._draft, len(self._draft.moves)
        leaving = [pod for name in nodes for pod in self._movable(name)]
        for pod in sorted(leaving, key=lambda pod: (bool(pod.spec.pod_affinity), -self._share(pod.spec.requests))):
            target = Destination([order.raises_none(order.effects(pod, self._guards))], pack=True)
            planned = [target._replace(among=[targets[pod.uid]])] if targets and pod.uid in targets else []
            enabled, why = self._permission(pod)
            if not why:
                for each in (*planned, target):
                    if not (why := draft.relocate(pod, enabled, each, Purpose.CONSOLIDATION)):
                        break
            yield
            if why:
                yield from draft.take_back(keep)
                return f"pod {pod.key} stays: {why}"
        return ""

    def _permission(self, pod: Pod) -> tuple[EnabledPlugin, str]:
        """The first plugin that may move the pod. If none may, one that covers it, and why the pod stays."""
        covering = [each for each in self._plugins if self._draft.eligibility.covers(pod, each)] or self._plugins
        for enabled in {id(each.evictor): each for each in covering}.values():
            if not (why := self._draft.obstacle(pod, enabled)):
                break
        return enabled, why

    def _movable(self, name: str) -> list[Pod]:
        return [pod for pod in self._draft.pods_on(name) if not pods.bound_to_node(pod)]

    def _immovable(self, name: str) -> str:
        found = ((pod, self._permission(pod)[1]) for pod in self._movable(name))
        return next((f"pod {pod.key} stays: {why}" for pod, why in found if why), "")

    def _no_headroom(self, name: str, spare: Counter[object]) -> str:
        """Why the nodes with the same taints cannot do without it. Karpenter replaces a drifted one."""
        node, left = self._draft.before[name], self._spare_without(name, spare)
        short = next((each for each in _RESOURCES if left[_pool(node), each] < 0), None)
        if short and name not in self._facts.drifted:
            return f"the other nodes would keep less than {self._settings.headroom_percent:g}% of their {short} free"
        return "it is the last node" if len(self._draft.closed) + 1 == self._in_service else ""

    def _spare_of(self, node: NodeSnapshot) -> dict[object, int]:
        headroom, allocatable = self._settings.headroom_percent / 100, node.node.allocatable
        return {
            (_pool(node), name): node.free.get(name, 0) - round(headroom * allocatable.get(name, 0))
            for name in _RESOURCES
        }

    def _spare_without(self, name: str, spare: Counter[object]) -> Counter[object]:
        node, left = self._draft.before[name], spare.copy()
        staying = (pod for pod in node.pods if not (pod.terminating or pods.bound_to_node(pod)))
        moving = quantity.total(*(pod.spec.requests for pod in staying))
        left.subtract(self._spare_of(node))
        left.subtract({(_pool(node), each): moving.get(each, 0) for each in _RESOURCES})
        return left

    def _share(self, amounts: quantity.Amounts, less: quantity.Amounts | None = None) -> float:
        """The amounts as a share of all the nodes' CPU and memory."""
        return sum((amounts.get(r, 0) - (less or {}).get(r, 0)) / (self._total.get(r) or 1) for r in _RESOURCES)


def _pool(node: NodeSnapshot) -> object:
    """The node's lasting taints that keep pods off. The room of nodes with other such taints is no headroom for it."""
    return frozenset(each for each in node.node.taints if each.effect != taints.OPEN and each.key not in taints.BY_KEY)


def _each_once(moves: Sequence[DraftMove]) -> list[DraftMove]:
    """The moves, with a pod that went to a node that was emptied later sent straight to where it ended."""
    found: dict[str, DraftMove] = {}
    for move in moves:
        found[move.pod.uid] = replace(found.get(move.pod.uid, move), target=move.target, later=False)
    return list(found.values())

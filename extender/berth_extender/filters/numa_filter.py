"""Which nodes' kubelets would admit a pod. Verdicts are kept by pod shape until the node changes."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from berth_core.ledger import forecast, shared_verdicts
from berth_core.ledger.forecast import Forecast
from berth_core.ledger.ledger import Ledger
from berth_core.numa import shape
from berth_core.numa.admission import Admission
from berth_core.numa.machine import Layout, Machine
from berth_core.numa.refusals import Refusal
from berth_core.numa.shape import Shape
from berth_core.objects.pods import Pod
from berth_extender import scoring
from berth_extender.filters import fast_path, first_container
from berth_extender.filters.budget import Budget
from berth_extender.filters.fast_path import Counts, FastPath
from berth_extender.filters.first_container import FirstContainer
from berth_extender.filters.verdict_cache import UNKNOWN, SimpleNode, VerdictCache
from berth_extender.scoring import Fit

REFUSAL_PREFIX = "Berth: "
"""Begins every refusal, so that a restarted extender can tell from a pod's status that it refused the pod."""


class Denial(NamedTuple):
    """Why a pod may not go to a node, as kube-scheduler is told."""

    reason: str
    """A metric label."""
    message: str


NodeVerdict = Fit | Denial | None
"""None lets the pod pass without a score: the node has no data, or would pin nothing."""


class Review(NamedTuple):
    """The outcome of filtering one pod against a list of nodes."""

    names: Sequence[str]
    verdicts: list[NodeVerdict]
    """One for each name, or none at all for a pod that needs no alignment."""
    denied: dict[str, Denial]


class _IfInOrder(NamedTuple):
    """A verdict that also depends on when the pod was created."""

    fit: Fit
    expected: Forecast


class _Judges(NamedTuple):
    """One call's fast paths, by outline and by bounds. A plain dict finds them sooner than their own caches do."""

    paths: dict[Layout, FastPath]
    firsts: dict[tuple[Layout, Layout], FirstContainer | None]


UNUSABLE = Denial(
    "UnusableTopology", f"{REFUSAL_PREFIX}the node's NUMA topology data is unusable (see `berth topology`)"
)
OUT_OF_ORDER = Denial("AdmissionOrder", REFUSAL_PREFIX + forecast.OUT_OF_ORDER.message)
OUTDATED = Denial("OutdatedTopology", REFUSAL_PREFIX + forecast.OUTDATED.message)
TOO_COSTLY = Denial("TooCostly", REFUSAL_PREFIX + shared_verdicts.TOO_COSTLY.message)
NOT_JUDGED = Denial("NotJudged", f"{REFUSAL_PREFIX}node(s) are still being judged, and the pod is retried afterwards")
"""No verdict, and never kept: the call's budget ran out first."""


class NumaFilter:
    """Predicts each kubelet's verdict on a pod: from the cache, else by a fast path, else by the full model."""

    def __init__(self, ledger: Ledger, *, refuse_unusable: bool) -> None:
        self._ledger, self._nodes = ledger, ledger.nodes
        self._unusable = UNUSABLE if refuse_unusable else None
        self._cache = VerdictCache()
        for name in ledger.nodes:
            self._forget(name)
        ledger.subscribe(self._forget)

    def review(self, pod: Pod, names: Sequence[str], budget: Budget | None = None) -> Review:
        """Past the budget, only kept verdicts are given. At least one node is judged, so repeating the call ends."""
        wanted = shape.of(pod.spec)
        return self._review_aligned(pod, wanted, names, budget) if wanted.needs_alignment else Review(names, [], {})

    def expect_retries(self, pod: Pod) -> None:
        """kube-scheduler filters a refused pod again after every binding, so its verdicts must outlast other pods'."""
        self._cache.keep(shape.of(pod.spec))

    def may_fit(self, wanted: Shape, name: str) -> bool:
        """The nominator's queueing hint. It caches nothing, or parked shapes could push out those in use."""
        node_state = self._nodes.get(name)
        if node_state is None or node_state.sample is None or not wanted.needs_alignment:
            return True
        expected = node_state.forecast()
        return self._unusable is None if expected is None else isinstance(expected.in_order(wanted), Admission)

    def fits_without(self, pod: Pod, name: str, victims: Collection[str]) -> bool:
        """Whether the pod would be admitted once the victims have gone, wherever they turn out to have been."""
        wanted, node_state = shape.of(pod.spec), self._nodes.get(name)
        if node_state is None or node_state.sample is None or not wanted.needs_alignment:
            return True
        if node_state.sample.machine is None:
            return self._unusable is None
        return all(isinstance(shared_verdicts.admit(each, wanted), Admission) for each in node_state.without(victims))

    def is_clearing(self, name: str) -> bool:
        """Whether pods are leaving the node, or have left and still show in its data."""
        node_state = self._nodes.get(name)
        return node_state is not None and (
            any(tracked.leaving and tracked.shape.needs_alignment for tracked in node_state.tracked_pods.values())
            or any(pod.terminating for pod in node_state.pods.values())
        )

    def _review_aligned(self, pod: Pod, wanted: Shape, names: Sequence[str], budget: Budget | None) -> Review:
        cached, slots = self._cache.of(wanted), self._cache.slots(names)
        found = list(map(cached.__getitem__, slots))
        reserved = self._ledger.binding_to(pod.uid)
        judges = _Judges({}, {})
        pending = {at: each for at, each in enumerate(found) if each is UNKNOWN or type(each) is _IfInOrder}
        if reserved:
            pending |= {at: found[at] for at, name in enumerate(names) if name in reserved}
        for position in pending:
            found[position] = NOT_JUDGED
        for position in self._cheapest_first(pending, slots):
            name, verdict = names[position], pending[position]
            if verdict is UNKNOWN:
                verdict = cached[slots[position]] = self._judge(wanted, name, slots[position], judges)
            if type(verdict) is _IfInOrder:
                verdict = verdict.fit if verdict.expected.in_any_order(wanted, pod.created) else OUT_OF_ORDER
            if name in reserved and (alone := self._nodes[name].forecast(but=pod.uid)):
                verdict = _verdict(alone.verdict(wanted, pod.created))
            found[position] = verdict
            if budget is not None and budget.stops(names, found, position):
                break
        return Review(
            names, found, {name: each for name, each in zip(names, found, strict=True) if type(each) is Denial}
        )

    def _cheapest_first(self, positions: Iterable[int], slots: Sequence[int]) -> Iterator[int]:
        """Nodes with pods on their way cost many times more, so they are the ones for a budget to leave out."""
        costly = []
        for position in positions:
            if (node := self._cache.simple[slots[position]]) is None or node.spare is not None:
                costly.append(position)
            else:
                yield position
        yield from costly

    def _judge(self, wanted: Shape, name: str, slot: int, judges: _Judges) -> NodeVerdict | _IfInOrder:
        fit = None
        if node := self._cache.simple[slot] or self._simplify(name, slot):
            outline, counts, machine, bounds, spare = node
            paths, firsts = judges
            if (path := paths.get(outline)) is None:
                if shared_verdicts.is_too_costly(outline, wanted):
                    return TOO_COSTLY
                path = paths[outline] = fast_path.of(outline, wanted)
            first = firsts.get(bounds)
            fit = path.fit(counts) if first is None or first.width == 1 else None
            if fit is not None and (spare is None or path.fits_beside(spare)):
                return fit
            if fit is None and (first := first or firsts.setdefault(bounds, first_container.of(bounds, wanted))):
                settled = first.verdict(machine)
                if settled is not None and (spare is None or type(settled) is Refusal):
                    return _verdict(settled)
        return self._run_model(wanted, name, fit)

    def _simplify(self, name: str, slot: int) -> SimpleNode | None:
        expected = self._nodes[name].forecast()
        if expected is not None and expected.certain:
            spare = fast_path.spare_room(expected.start, expected.arriving) if expected.unordered else None
            self._cache.simple[slot] = _simple_node(expected.machines[0], spare)
        return self._cache.simple[slot]

    def _run_model(self, wanted: Shape, name: str, fit: Fit | None) -> NodeVerdict | _IfInOrder:
        """What holds for every pod of the shape, until the node changes. `fit` is the fast path's, if it had one."""
        expected = self._nodes[name].forecast()
        if expected is None:
            return self._unusable
        verdict = fit or _verdict(expected.in_order(wanted))
        if type(verdict) is not Fit or not expected.unordered:
            return verdict
        start, arriving = expected.start, expected.arriving
        path = fast_path.of(start.layout.outline, wanted)
        if not expected.certain and path.fits_beside(fast_path.spare_room(start, arriving)):
            return verdict
        if not expected.has_leavers and fast_path.fit_in_every_order(start, [*arriving, wanted]):
            return verdict
        return _IfInOrder(verdict, expected)

    def _forget(self, name: str) -> None:
        node_state = self._nodes.get(name)
        if node_state is None or node_state.sample is None:
            self._cache.remove(name)
        else:
            machine = None if node_state.tracked_pods else node_state.sample.machine
            self._cache.reset(name, _simple_node(machine) if machine else None)


def _simple_node(machine: Machine, spare: "Counts | None" = None) -> SimpleNode:
    return SimpleNode(machine.layout.outline, fast_path.counts_of(machine), machine, machine.layout.bounds, spare)


def _verdict(verdict: Admission | Refusal) -> NodeVerdict:
    if verdict is forecast.OUT_OF_ORDER:
        return OUT_OF_ORDER
    if verdict is shared_verdicts.TOO_COSTLY:
        return TOO_COSTLY
    if verdict is forecast.OUTDATED:
        return OUTDATED
    return _denial(verdict.reason, verdict.message) if isinstance(verdict, Refusal) else scoring.fit(verdict)


@lru_cache(maxsize=1024)
def _denial(reason: str, message: str) -> Denial:
    return Denial(str(reason), REFUSAL_PREFIX + message)

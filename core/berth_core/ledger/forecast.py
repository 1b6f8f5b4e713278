"""The states that a kubelet may be in once it has worked through a node's tracked pods.

There can be several: pods may be admitted in another order than they were bound in, a binding may fail, and
a leaving pod may or may not have released its resources. A pod fits only if it fits them all.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from berth_core.ledger import placement_inference
from berth_core.ledger.assumed_pods import NEVER, AssumedPod, Reporting
from berth_core.ledger.shared_verdicts import TOO_COSTLY, admit
from berth_core.numa import effort, holdings, requests
from berth_core.numa.admission import Admission
from berth_core.numa.holdings import Holding
from berth_core.numa.machine import Machine
from berth_core.numa.refusals import Reason, Refusal
from berth_core.numa.shape import Shape

MOST_STATES = 32
"""The most states kept after each step. Those of the order of binding and of the order of creation always are."""
_MOST_VERDICTS = 64

OUT_OF_ORDER = Refusal(
    Reason.TOPOLOGY_AFFINITY,
    "pods on their way to this node may be admitted in an order that leaves one without NUMA zones",
    requests.WHOLE_POD,
    "",
    certain=False,
)
OUTDATED = Refusal(
    Reason.TOPOLOGY_AFFINITY,
    "a pod runs on this node that its NUMA topology data has no room for, so newer data is awaited",
    requests.WHOLE_POD,
    "",
    certain=False,
)


class _Step(NamedTuple):
    shape: Shape
    after: int
    """The steps that come first, as bits by position."""
    optional: bool
    arrives: bool = True
    pair: int = -1
    """The position of an assumed pod's other step, if it both arrives and leaves."""
    created: float = 0.0
    occupied: tuple[Holding, ...] | None = None


class _State(NamedTuple):
    machine: Machine
    done: int = 0
    refused: int = 0
    occupied: frozenset[tuple[int, tuple[Holding, ...]]] = frozenset()
    """What each arrival that will leave again occupies."""


class Forecast:
    """The states that one node's kubelet may be in, and whether a new pod fits them all.

    `exact`: the data's fingerprint confirms which pods it shows. `all_gone`: take reported pods that have ended to
    have released their resources.

    A node whose states take more than `effort.MOST_STEPS` to work out counts as full, until its data shows the pods.
    """

    def __init__(
        self, machine: Machine, tracked_pods: Iterable[AssumedPod] = (), *, exact: bool = False, all_gone: bool = False
    ) -> None:
        self.start = machine
        """The machine as the topology data has it."""
        pinned = [tracked for tracked in tracked_pods if requests.plan(machine.layout, tracked.shape).containers]
        self._arrivals = _arrivals(pinned)
        self._steps: list[_Step] = []
        self._started = _bits(tracked.started for tracked in self._arrivals)
        self._verdicts: dict[tuple[Shape, int], bool] = {}
        self.machines: tuple[Machine, ...] = (machine,)
        """The possible states, likeliest first."""
        self._refused = 0
        self._closed: Refusal | None = None
        """Why the node takes no pod that it would pin anything for."""
        if pinned:
            try:
                with effort.limited():
                    self._work_out([e for e in pinned if e.reporting is Reporting.REPORTED], exact, all_gone)
            except effort.TooCostlyError:
                nothing_free = tuple((0,) * len(row) for row in machine.free)
                self.machines, self._closed = (Machine(machine.layout, nothing_free, machine.groups),), TOO_COSTLY
        self.arriving = [step.shape for step in self._steps if step.arrives]
        self.has_leavers = len(self.arriving) < len(self._steps)
        self.unordered = sorted(map(_yields_to_older_than, (e for e in self._arrivals if not (e.started or e.ended))))
        """A pod created no later than one of these times may overtake an assumed pod."""

    @property
    def certain(self) -> bool:
        """Whether there is only one state, so that `in_order` is simply the kubelet's verdict on it."""
        return len(self.machines) == 1 and self._closed is None

    def verdict(self, shape: Shape, created: float = NEVER) -> Admission | Refusal:
        """The verdict on a pod bound now, in any order of admission. An `Admission` describes the likeliest machine."""
        verdict = self.in_order(shape)
        return verdict if isinstance(verdict, Refusal) or self.in_any_order(shape, created) else OUT_OF_ORDER

    def in_order(self, shape: Shape) -> Admission | Refusal:
        """The verdict on a pod that is admitted after every assumed pod."""
        likeliest = admit(self.machines[0], shape)
        if isinstance(likeliest, Refusal):
            return TOO_COSTLY if self._closed is TOO_COSTLY else likeliest
        if self.certain or not likeliest.hints:
            return likeliest
        return self._closed or self._refusal_in_other_states(shape) or likeliest

    def in_any_order(self, shape: Shape, created: float) -> bool:
        """Whether a pod that fits `in_order` also fits, and lets the others fit, if it overtakes assumed pods."""
        key = shape, bisect_left(self.unordered, created)
        if key[1] == len(self.unordered):
            return True
        if key not in self._verdicts:
            if len(self._verdicts) >= _MOST_VERDICTS:
                self._verdicts.clear()
            self._verdicts[key] = self._may_overtake(shape, created)
        return self._verdicts[key]

    def _work_out(self, reported: Sequence[AssumedPod], exact: bool, all_gone: bool) -> None:
        effort.spend((len(self._arrivals) + len(reported)) ** 2 // 10)  # each pair of steps is put in order
        self._steps = _steps(self._arrivals, reported, all_gone)
        states = self._play(self._steps)
        self.machines = tuple(dict.fromkeys(state.machine for state in states))
        self._refused = _any_refused(states)
        running = _bits(tracked.started and not tracked.leaving for tracked in self._arrivals)
        if exact and all(state.refused & running for state in states):
            self._closed = OUTDATED

    def _refusal_in_other_states(self, shape: Shape) -> Refusal | None:
        try:
            with effort.limited():
                for machine in self.machines[1:]:
                    effort.spend(1)
                    if isinstance(verdict := admit(machine, shape), Refusal):
                        return verdict
        except effort.TooCostlyError:
            return TOO_COSTLY
        return None

    def _may_overtake(self, shape: Shape, created: float) -> bool:
        arrivals, steps = self._arrivals, self._steps
        ahead = [e.started or e.ended or _yields_to_older_than(e) < created for e in arrivals]
        if all(first or tracked.shape == shape for first, tracked in zip(ahead, arrivals, strict=True)):
            return True
        released = _bits(not (step.arrives or step.optional) for step in steps)
        newcomer = _Step(shape, _bits(ahead) | released, optional=False, created=created)
        try:
            with effort.limited():
                return not _any_refused(self._play([*steps, newcomer])) & ~self._refused
        except effort.TooCostlyError:
            return False

    def _play(self, steps: Sequence[_Step]) -> list[_State]:
        states, complete = _explore(self.start, steps, range(len(steps)))
        if not complete:
            by_creation = sorted(range(len(steps)), key=lambda position: steps[position].created)
            states += _explore(self.start, steps, by_creation)[0]
        # A pod that runs was not refused.
        return [state for state in states if not state.refused & self._started] or states


def _yields_to_older_than(tracked: AssumedPod) -> float:
    return NEVER if tracked.in_doubt else tracked.pod.created


def _bits(flags: Iterable[bool]) -> int:
    return sum(1 << position for position, flag in enumerate(flags) if flag)


def _any_refused(states: Iterable[_State]) -> int:
    refused = 0
    for state in states:
        refused |= state.refused
    return refused


def _arrivals(tracked_pods: Sequence[AssumedPod]) -> list[AssumedPod]:
    """The assumed pods in the order of binding, with the ended ones that may have pushed them to other zones."""
    assumed = [tracked for tracked in tracked_pods if tracked.reporting is Reporting.ASSUMED]
    earliest = min((tracked.bound_at for tracked in assumed if not tracked.ended), default=NEVER)
    kept = []
    for tracked in sorted(assumed, key=lambda tracked: tracked.ended_at, reverse=True):
        if tracked.ended_at >= earliest:
            kept.append(tracked)
            earliest = min(earliest, tracked.bound_at)
    return sorted(kept, key=lambda tracked: (tracked.bound_at, tracked.noted_at))


def _steps(arrivals: Sequence[AssumedPod], reported: Sequence[AssumedPod], all_gone: bool) -> list[_Step]:
    leavers = [(tracked, position) for position, tracked in enumerate(arrivals) if tracked.leaving]
    leavers += [(tracked, -1) for tracked in reported]
    release_of = {pair: len(arrivals) + nth for nth, (_, pair) in enumerate(leavers)}
    steps = []
    for position, tracked in enumerate(arrivals):
        after = _bits(other.precedes(tracked) for other in arrivals[:position])
        after |= _bits(pair < position and other.ended_at < tracked.bound_at for other, pair in leavers) << len(
            arrivals
        )
        optional = tracked.in_doubt or (tracked.leaving and not tracked.started)
        steps.append(
            _Step(tracked.shape, after, optional, pair=release_of.get(position, -1), created=tracked.pod.created)
        )
    for tracked, pair in leavers:
        after = _bits(other is tracked or other.started_at < tracked.leaving_at for other in arrivals)
        # A reported pod's room is not promised before the data frees it.
        surely = tracked.ended and (pair >= 0 or all_gone)
        steps.append(
            _Step(tracked.shape, after, optional=not surely, arrives=False, pair=pair, occupied=tracked.occupied)
        )
    return _order_identical(steps)


def _order_identical(steps: list[_Step]) -> list[_Step]:
    """Fix an order among steps that nothing tells apart, such as a burst of replicas."""
    last: dict[tuple[object, ...], int] = {}
    result = []
    for position, step in enumerate(steps):
        kind = step, _bits(bool(other.after >> position & 1) for other in steps)
        result.append(step._replace(after=step.after | 1 << last[kind]) if kind in last else step)
        last[kind] = position
    return result


def _explore(machine: Machine, steps: Sequence[_Step], preference: Sequence[int]) -> tuple[list[_State], bool]:
    """The final states, those of the preferred order first, and whether that is all of them."""
    states, complete = [_State(machine)], True
    for _ in steps:
        found: dict[_State, None] = {}
        for state in _successors(states, steps, preference):
            if len(found) == MOST_STATES and state not in found:
                complete = False
                break
            found[state] = None
        states = list(found)
    return states, complete


def _successors(states: Iterable[_State], steps: Sequence[_Step], preference: Sequence[int]) -> Iterator[_State]:
    for state in states:
        effort.spend(1 + len(steps) // 64)
        for position in preference:
            step = steps[position]
            if state.done >> position & 1 or step.after & ~state.done:
                continue
            skipped = _State(state.machine, state.done | 1 << position, state.refused, state.occupied)
            if step.optional and not step.arrives:
                yield skipped
            yield from _arrive(skipped, step, position) if step.arrives else _leave(skipped, step)
            if step.optional and step.arrives:
                yield skipped


def _arrive(state: _State, step: _Step, position: int) -> Iterator[_State]:
    verdict = admit(state.machine, step.shape)
    if verdict is TOO_COSTLY:
        raise effort.TooCostlyError
    if isinstance(verdict, Refusal):
        yield state._replace(refused=state.refused | 1 << position)
        if verdict.certain:
            return
        verdict = Admission(state.machine, step.shape, ())
    for machine, occupied in verdict.outcomes:
        yield _State(
            machine,
            state.done,
            state.refused,
            state.occupied | {(position, occupied)} if step.pair >= 0 else state.occupied,
        )


def _leave(state: _State, step: _Step) -> Iterator[_State]:
    if step.pair < 0 and step.occupied is not None:
        yield state._replace(machine=holdings.release(state.machine, step.occupied))
    elif step.pair < 0:
        for machine in placement_inference.without(state.machine, step.shape):
            yield state._replace(machine=machine)
    elif own := next((each for each in state.occupied if each[0] == step.pair), None):
        yield state._replace(machine=holdings.release(state.machine, own[1]), occupied=state.occupied - {own})
    else:
        yield state

"""Decides whether a kubelet would admit a pod to a machine, and what the pod would then hold. Start at `admit`."""

from functools import cached_property
from typing import NamedTuple

from msgspec import Struct, structs

from berth_core.numa import effort, hints, masks, refusals, requests
from berth_core.numa.books import Books
from berth_core.numa.chance import Chance
from berth_core.numa.hints import Hint
from berth_core.numa.holdings import Holding
from berth_core.numa.machine import CPU, Machine
from berth_core.numa.refusals import Refusal
from berth_core.numa.requests import Plan, Request
from berth_core.numa.shape import Shape
from berth_core.podspec import Role


class Outcome(NamedTuple):
    """One possible result of admitting a pod: the machine afterwards, and what the pod holds on it."""

    machine: Machine
    holdings: tuple[Holding, ...]


class Decision(NamedTuple):
    """One decision of the topology manager: the hints that each resource offered, and the one that it chose.

    There is one for each container, or one for `requests.WHOLE_POD`. They serve to explain a verdict.
    """

    container: int
    offered: dict[str, tuple[Hint, ...]]
    merged: Hint | None


class Admission(Struct, frozen=True, dict=True):
    """The verdict that a pod is admitted, with what it would hold.

    The scheduler's filter needs only `hints`, so the rest is worked out on first use.
    """

    before: Machine
    shape: Shape
    hints: tuple[Hint, ...]
    """One for each container that has something pinned on this machine."""

    @property
    def machine(self) -> Machine:
        """The likeliest machine right after admission, while init containers still hold memory."""
        return self._likeliest[0].machine

    @property
    def holdings(self) -> tuple[Holding, ...]:
        """What the pod holds right after admission: the difference between `before` and `machine`."""
        return self._likeliest[0].holdings

    @property
    def settled(self) -> Outcome:
        """The machine and the pod's holdings once the init containers have ended."""
        return self._likeliest[1]

    @property
    def exclusive(self) -> bool:
        """Whether a fingerprint of the method `with-exclusive-resources` covers the pod."""
        return any(holding.role is not Role.INIT for holding in self.holdings)

    @cached_property
    def outcomes(self) -> tuple[Outcome, ...]:
        """Every state that the next pod may meet, likeliest first. Most pods have one."""
        chance = Chance()
        found = dict(self._play_out(chance))
        while chance.next_play():
            found |= {machine: held for machine, held in self._play_out(chance) if machine not in found}
        return tuple(Outcome(*pair) for pair in found.items())

    @cached_property
    def _likeliest(self) -> tuple[Outcome, ...]:
        return self._play_out(Chance())

    def _play_out(self, chance: Chance) -> tuple[Outcome, ...]:
        books = Books(self.before, chance)
        if isinstance(_play(books, requests.plan(self.before.layout, self.shape), to_the_end=True), Refusal):
            return ()
        return tuple(Outcome(books.machine(settled=late), books.holdings(settled=late)) for late in (False, True))


def admit(machine: Machine, shape: Shape) -> Admission | Refusal:
    """Whether the kubelet would admit a pod of this shape.

    A machine has counts, but some of the kubelet's choices depend on which CPUs or devices are free. The pod is
    admitted only if it would be under every such choice.
    """
    plan, chance = requests.plan(machine.layout, shape), Chance()
    if not plan.containers:
        return Admission(machine, shape, ())
    verdict = _play(Books(machine, chance), plan)
    if isinstance(verdict, Refusal):
        return verdict
    while len(plan.containers) > 1 and chance.next_play():
        other = _play(Books(machine, chance), plan)
        if isinstance(other, Refusal):
            return structs.replace(other, certain=False)
    return Admission(machine, shape, verdict)


def decisions(machine: Machine, shape: Shape) -> list[Decision]:
    """The topology manager's decisions behind `admit`, up to any refusal. It is slow, and meant for explanations."""
    plan, chance = requests.plan(machine.layout, shape), Chance()
    plays: list[list[Decision]] = []
    while plan.containers and (not plays or chance.next_play()):
        plays.append([])
        if isinstance(_play(Books(machine, chance), plan, trace=plays[-1]), Refusal):
            return plays[-1]
    return plays[0] if plays else []


def _play(
    books: Books, plan: Plan, *, to_the_end: bool = False, trace: list[Decision] | None = None
) -> tuple[Hint, ...] | Refusal:
    """Simulate one admission. The last container cannot change the verdict, so it is allocated only `to_the_end`."""
    chosen: list[Hint] = []
    hint = None
    effort.spend(len(plan.containers) * len(books.groups))
    for request in plan.containers:
        if hint is None or plan.pod is None:
            aligned = plan.pod or request
            hint = hints.merge(books, aligned)
            if trace is not None:
                trace.append(Decision(aligned.container, hints.listed(books, aligned), hint))
            if hint is None:
                return refusals.of_policy(books, aligned)
        if refusal := _check_counts(books, request):
            return refusal
        group = _memory_group(books, request, hint) if request.memory else 0
        if group is None:
            return refusals.of_memory(books, request)
        chosen.append(hint)
        if to_the_end or request is not plan.containers[-1]:
            books.take(request, hint.mask, group)
    return tuple(chosen)


def _check_counts(books: Books, request: Request) -> Refusal | None:
    layout = books.layout
    for row, amount, _ in request.counted:
        if layout.policies.full_pcpus_only and layout.pools[row].resource == CPU:
            cores, odd = divmod(amount, layout.policies.threads_per_core)
            if odd:
                return refusals.of_cores(request, "the cpu request is not a number of whole cores")
            if cores > sum(books.free_cores()):
                return refusals.of_cores(request, "too few whole cores are free")
        if sum(books.pool[row]) < amount:
            return refusals.of_count(request, layout.pools[row].resource)
    return None


def _memory_group(books: Books, request: Request, hint: Hint) -> int | None:
    """The zones that the memory manager pins the container to, or None if it fails."""
    mask = hint.mask
    if mask:
        pick = masks.picker(mask)
        if books.memory_is_free(request, pick):
            # The kubelet checks the groups of a wide mask only.
            return mask if not mask & (mask - 1) or books.may_group(mask, pick) else None
    zones = len(books.groups)
    by_width = masks.ranking(zones)
    for width in range(request.memory_width, (request.memory_width if hint.preferred else zones) + 1):
        for wider, pick in by_width[width]:
            if wider & mask == mask and books.memory_fits(request, wider, pick):
                return wider
    return None

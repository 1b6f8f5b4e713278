"""Which nodes' kubelets would admit a pod. Verdicts are kept by pod shape until the node changes."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from berth_core.ledger import forecast
from berth_core.ledger.forecast import Forecast
from berth_core.ledger.ledger import Ledger
from berth_core.numa import shape
from berth_core.numa.admission import Admission
from berth_core.numa.machine import Layout, Machine
from berth_core.numa.refusals import Refusal
from berth_core.numa.shape import Shape
from berth_core.pods import Pod
from berth_extender import scoring
from berth_extender.scoring import Fit
from berth_extender.shortcut import Shortcut

MARK = "Berth: "
"""Begins every refusal, so that a restarted extender can tell from a pod's status that it refused the pod."""
_MOST_SHAPES = 64


class Denial(NamedTuple):
    reason: str
    """A metric label."""
    message: str


Verdict = Fit | Denial | None
"""None lets the pod pass without a score: the node has no data, or would pin nothing."""

UNUSABLE = Denial("UnusableTopology", f"{MARK}the node's NUMA topology data is unusable (see `berth topology`)")
OUT_OF_ORDER = Denial("AdmissionOrder", MARK + forecast.OUT_OF_ORDER.message)
OUTDATED = Denial("OutdatedTopology", MARK + forecast.OUTDATED.message)


class Judge:
    def __init__(self, ledger: Ledger, *, refuse_unusable: bool) -> None:
        self._ledger, self._accounts = ledger, ledger.accounts
        self._unusable = UNUSABLE if refuse_unusable else None
        self._tables: dict[Shape, dict[str, Verdict]] = {}
        self._certain: dict[str, Machine] = {}
        """The nodes whose kubelet can be in one state only."""
        self._unordered: dict[str, Forecast] = {}
        """The nodes on which a verdict also depends on when the pod was created."""
        ledger.subscribe(self._forget)

    def verdicts(self, pod: Pod, names: Sequence[str]) -> list[Verdict]:
        wanted = shape.of(pod.spec)
        if not wanted.needs_alignment:
            return [None] * len(names)
        table = self._table(wanted)
        self._work_out(table, wanted, itertools.filterfalse(table.__contains__, names))
        found = list(map(table.get, names))
        if unordered := self._unordered:
            for position, name in itertools.compress(enumerate(names), map(unordered.__contains__, names)):
                if type(found[position]) is Fit and not unordered[name].in_any_order(wanted, pod.created):
                    found[position] = OUT_OF_ORDER
        for name in self._ledger.reserved(pod.uid):
            if name in names and (alone := self._accounts[name].forecast(but=pod.uid)):
                found[names.index(name)] = _verdict(alone.verdict(wanted, pod.created))
        return found

    def denials(self, pod: Pod, names: Sequence[str]) -> dict[str, Denial]:
        if not shape.of(pod.spec).needs_alignment:
            return {}
        pairs = zip(names, self.verdicts(pod, names), strict=True)
        return {name: verdict for name, verdict in pairs if type(verdict) is Denial}

    def may_fit(self, wanted: Shape, name: str) -> bool:
        """A hint for waking. It keeps no verdict, so that many parked shapes cannot push out the filter's."""
        account = self._accounts.get(name)
        if account is None or account.sample is None or not wanted.needs_alignment:
            return True
        expected = account.forecast()
        return self._unusable is None if expected is None else isinstance(expected.in_turn(wanted), Admission)

    def fits_without(self, pod: Pod, name: str, victims: Collection[str]) -> bool:
        """Whether the pod would be admitted once the victims have gone, wherever they turn out to have been."""
        wanted, account = shape.of(pod.spec), self._accounts.get(name)
        if account is None or account.sample is None or not wanted.needs_alignment:
            return True
        if account.sample.machine is None:
            return self._unusable is None
        return all(isinstance(forecast.admit(each, wanted), Admission) for each in account.without(victims))

    def is_clearing(self, name: str) -> bool:
        """Whether pods are leaving the node, or have left and still show in its data."""
        account = self._accounts.get(name)
        return account is not None and (
            any(entry.leaving and entry.shape.needs_alignment for entry in account.entries.values())
            or any(pod.terminating for pod in account.pods.values())
        )

    def _table(self, wanted: Shape) -> dict[str, Verdict]:
        table = self._tables[wanted] = self._tables.pop(wanted, {})  # the latest goes last
        if len(self._tables) > _MOST_SHAPES:
            del self._tables[next(iter(self._tables))]
        return table

    def _work_out(self, table: dict[str, Verdict], wanted: Shape, names: Iterable[str]) -> None:
        shortcuts: dict[Layout, Shortcut] = {}
        certain = self._certain
        for name in names:
            if (machine := certain.get(name) or self._look_at(name)) is not None:
                if (shortcut := shortcuts.get(machine.layout)) is None:
                    shortcut = shortcuts[machine.layout] = Shortcut(machine.layout, wanted)
                if (fit := shortcut.fit(machine)) is not None:
                    table[name] = fit
                    continue
            # Nothing is kept for a node without data: a caller may make up any number of names.
            if (account := self._accounts.get(name)) is not None and account.sample is not None:
                expected = account.forecast()
                table[name] = self._unusable if expected is None else _verdict(expected.in_turn(wanted))

    def _look_at(self, name: str) -> Machine | None:
        account = self._accounts.get(name)
        expected = account.forecast() if account is not None else None
        if expected is None:
            return None
        if expected.unordered:
            self._unordered[name] = expected
        if expected.certain:
            self._certain[name] = expected.machines[0]
        return self._certain.get(name)

    def _forget(self, name: str) -> None:
        self._certain.pop(name, None)
        self._unordered.pop(name, None)
        for table in self._tables.values():
            table.pop(name, None)


def _verdict(verdict: Admission | Refusal) -> Verdict:
    if verdict is forecast.OUT_OF_ORDER:
        return OUT_OF_ORDER
    if verdict is forecast.OUTDATED:
        return OUTDATED
    return _denial(verdict.reason, verdict.message) if isinstance(verdict, Refusal) else scoring.fit(verdict)


@lru_cache(maxsize=1024)
def _denial(reason: str, message: str) -> Denial:
    return Denial(str(reason), MARK + message)

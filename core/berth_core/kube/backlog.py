"""The writes to one object that are running or waiting. No I/O."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from berth_core.kube import mergepatch, outcomes, writes
from berth_core.kube.outcomes import WriteOutcome, WriteResult
from berth_core.kube.writes import Verb, Write


@dataclass(slots=True)
class Call:
    """One request, and the submissions that share its outcome."""

    write: Write
    submitted: float
    futures: list[asyncio.Future[WriteOutcome]]
    requeues: list[Callable[[], None]]
    failures: int = 0

    def take_over(self, other: "Call", *, futures: bool = True) -> None:
        """Absorb another call: its age, its requeue callbacks and, with `futures`, those who await its outcome."""
        self.submitted = min(self.submitted, other.submitted)
        self.requeues += [requeue for requeue in other.requeues if requeue not in self.requeues]
        if futures:
            self.futures += other.futures


Ended = list[tuple[Call, WriteOutcome]]


@dataclass(slots=True)
class Backlog:
    """The unfinished writes to one object. One runs at a time, so that they are stored in order."""

    running: Call | None = None
    waiting: list[Call] = field(default_factory=list)
    """Usually one call. There are more if writes cannot share a request, as metadata and status cannot."""
    pause: asyncio.TimerHandle | None = None
    """Set while the first waiting call serves its backoff."""

    @property
    def calls(self) -> list[Call]:
        return [self.running, *self.waiting] if self.running else self.waiting

    def offer(self, call: Call) -> Ended:
        """Take in a new call, and return those that end without being sent."""
        if call.write.changes_nothing and not self.calls:
            return [(call, WriteOutcome(WriteResult.SKIPPED))]
        if self.running and not self.waiting and _same(self.running.write, call.write):
            self.running.take_over(call)
            return []
        return self._queue(call)

    def retry(self, call: Call) -> Ended:
        """Put a failed call back, ahead of whatever was submitted since.

        Returns the calls that end without being sent.
        """
        newer, self.waiting = self.waiting, [call]
        return [ended for each in newer for ended in self._queue(each)]

    def _queue(self, call: Call) -> Ended:
        if not self.waiting:
            self.waiting.append(call)
            return []
        if call.write.relevance < self.waiting[0].write.relevance:
            return [(call, outcomes.overtaken(WriteResult.SKIPPED))]
        if call.write.relevance > self.waiting[0].write.relevance:
            lesser, self.waiting = self.waiting, [call]
            if self.pause is not None:
                self.pause.cancel()
                self.pause = None
            return [(each, outcomes.overtaken(WriteResult.SUPERSEDED)) for each in lesser]
        for place, older in reversed(list(enumerate(self.waiting))):
            if older.write.kind == call.write.kind:
                return self._merge(place, older, call)
        self.waiting.append(call)
        return []

    def _merge(self, place: int, older: Call, call: Call) -> Ended:
        both = writes.merged(older.write, call.write)
        if both is None:
            self.waiting.append(call)
            return []
        overwritten = _overwrites(call.write, older.write)
        call.take_over(older, futures=not overwritten)
        call.write = both
        self.waiting[place] = call
        return [(older, outcomes.overtaken(WriteResult.SUPERSEDED))] if overwritten else []


def _same(one: Write, other: Write) -> bool:
    return replace(one, changes_nothing=False) == replace(other, changes_nothing=False)


def _overwrites(newer: Write, older: Write) -> bool:
    """Whether the newer write leaves nothing of the older, and asks for something else."""
    if newer.body == older.body:
        return False
    return newer.verb is not Verb.PATCH or mergepatch.compose(older.body, newer.body) == newer.body

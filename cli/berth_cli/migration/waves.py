"""Drains a pool a few nodes at a time, runs a program for each emptied node, and gives the node back."""

import asyncio
import contextlib
import dataclasses
import math
import shutil
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from berth_cli.migration import messages, scope, wave_marks
from berth_cli.migration.emptying import DrainRun
from berth_cli.migration.forecast import DryRunReport
from berth_cli.migration.job_requests import MoveOptions
from berth_cli.migration.scope import DrainScope
from berth_cli.migration.wave_claim import WaveClaim
from berth_cli.migration.wave_marks import MarkedNode, WaveMark, WaveStep
from berth_core.errors import BerthError
from berth_core.kube.client import Api, ApiError
from berth_core.kube.reading import read_node
from berth_core.objects.records import Document
from berth_core.runtime import process

Forecaster = Callable[[DrainScope, MoveOptions], Awaitable[DryRunReport]]
_LOOK_EVERY = 1.0  # a drain needs no right to watch nodes
_STOPS_WITHIN = 30.0


@dataclass(frozen=True, slots=True)
class WaveOptions:
    """`--wave-size`, `--exec` and `--restart`. Raises `BerthError` for a wrong size or a program that cannot run."""

    size: str
    program: str
    restart: bool = False

    def __post_init__(self) -> None:
        digits = self.size.removesuffix("%")
        most = 100 if digits != self.size else math.inf
        if not (digits.isascii() and digits.isdecimal() and len(digits) < 10 and 0 < int(digits) <= most):
            raise BerthError(f"--wave-size: {self.size[:40]!r} is no number of nodes: write one such as 2 or 25%")
        if self.program and shutil.which(self.program) is None:
            raise BerthError(f"--exec: {self.program!r} is no executable file: give a path, with no arguments")

    def most(self, nodes: int) -> int:
        number = int(self.size.removesuffix("%"))
        return max(1, nodes * number // 100) if self.size.endswith("%") else number


@dataclass(slots=True)
class NodePool:
    """The nodes of a run in waves, in the order of work, and how far each has come."""

    api: Api
    options: WaveOptions
    run: str
    covered: DrainScope
    marks: dict[str, WaveMark]
    notes: list[str]
    as_read: dict[str, WaveMark | None] = dataclasses.field(default_factory=dict)
    """The marks that the nodes had, also those that joined after the run began."""
    _claim: WaveClaim | None = None

    @classmethod
    async def read(
        cls, api: Api, names: Sequence[str], selector: str, pods: DrainScope, options: WaveOptions
    ) -> "NodePool":
        """The pool that the arguments name, as an earlier run of the same command left it. It writes nothing."""
        run, now = wave_marks.run_id(names, selector, pods.pod_selector, options.program), time.time()
        marked = wave_marks.read(await scope.select(api, f"{wave_marks.RUN}={run}"))
        notes, restart = [], options.restart
        if marked and (restart or wave_marks.is_abandoned(marked, now)):
            notes.append("starting afresh" + ", as the last run of this command stopped over a day ago" * (not restart))
            marked = []
        # A program may have deleted or relabelled the nodes that are done.
        found = wave_marks.read(await scope.find_nodes(api, names, selector, must_exist=not marked))
        marks = wave_marks.plan(found, marked, now)
        ended = wave_marks.has_ended(marks.values())
        if ended:
            notes.append("resuming: every node is done already, and only marks are left; --restart starts afresh")
        elif done := [name for name, mark in marks.items() if mark.step is WaveStep.DONE]:
            notes.append(f"resuming: skipping {messages.nodes(done)}, done already; --restart starts afresh")
        if not ended and (joined := [each.key for each in found if each.key not in marks]):
            notes.append(f"skipping {messages.nodes(joined)}, which joined after the run began")
        covered = dataclasses.replace(pods, nodes=tuple(marks))
        await scope.check_pod_selector(api, covered)
        return cls(api, options, run, covered, marks, notes, {each.key: each.mark for each in (*found, *marked)})

    def at(self, *steps: WaveStep) -> list[str]:
        return [name for name, mark in self.marks.items() if mark.step in steps]

    @property
    def wave_size(self) -> int:
        """The most nodes of one wave. A percentage counts new nodes too, so it does not shrink on resuming."""
        return self.options.most(len({*self.marks, *self.as_read}))

    @property
    def to_drain(self) -> list[str]:
        return self.at(WaveStep.WAITING, WaveStep.DRAINING, WaveStep.PATCHING)

    async def advance(self, name: str, step: WaveStep, also: Document | None = None) -> None:
        """Store the node's step, in one write with the patch `also`."""
        await self._confirm_claim()
        self.marks[name] = mark = replace(self.marks[name], step=step, at=time.time())
        await scope.patch_node(self.api, name, wave_marks.patch(self.run, mark) | (also or {}))

    async def end(self) -> None:
        """Remove the marks. Each first says that the run has ended, in case the removal is interrupted."""
        self.marks = {name: replace(mark, ended=True) for name, mark in self.marks.items()}
        await self.store_all()
        await self.store_all(remove=True)

    async def store_all(self, *, remove: bool = False) -> None:
        await self._confirm_claim()
        bodies = {name: wave_marks.patch(self.run, None if remove else mark) for name, mark in self.marks.items()}
        await scope.patch_nodes(self.api, bodies)

    @contextlib.asynccontextmanager
    async def claimed(self, names: Sequence[str], selector: str) -> AsyncIterator[None]:
        """Keep other copies of the run out. Raises `BerthError` if one runs, or has run since the pool was read."""

        async def read() -> list[MarkedNode]:
            marked = await scope.select(self.api, f"{wave_marks.RUN}={self.run}")
            return wave_marks.read(marked + await scope.find_nodes(self.api, names, selector, must_exist=False))

        def where() -> list[str]:
            # A program may delete the nodes that are under way, so one that is still to come bears the claim too.
            under_way = [name for name, mark in self.marks.items() if mark.begun]
            return under_way + self.at(WaveStep.WAITING)[-1:] or list(self.marks)[-1:]

        self._claim = WaveClaim(self.api, read, where)
        async with self._claim.owned() as found:
            if any(each.mark != self.as_read.get(each.key, each.mark) for each in found):
                raise BerthError("another drain in waves has just been at these nodes: run the command again")
            yield

    async def renew_claim(self) -> None:
        if self._claim is not None:
            await self._claim.renew()

    async def _confirm_claim(self) -> None:
        if self._claim is not None:
            await self._claim.confirm()


@dataclass(frozen=True, slots=True)
class Wave:
    """The nodes that are drained together, and the options of their jobs."""

    covered: DrainScope
    options: MoveOptions
    why_smaller: str = ""
    """The words that follow its nodes, if they are fewer than `--wave-size` allows."""

    @classmethod
    def first(cls, count: int, left: Sequence[str], pool: NodePool, options: MoveOptions) -> "Wave":
        intent = replace(options.intent, later_nodes=tuple(left[count:]))
        covered = dataclasses.replace(pool.covered, nodes=tuple(left[:count]))
        return cls(covered, dataclasses.replace(options, intent=intent))


async def next_wave(left: Sequence[str], most: int, pool: NodePool, options: MoveOptions, forecast: Forecaster) -> Wave:
    """The largest wave that the forecast lets finish. One node if none does, as an autoscaler may bring room."""
    fits, fails = 1, min(most, len(left)) + 1
    count = fails - 1
    while count > fits:
        wave = Wave.first(count, left, pool, options)
        fits, fails = (fits, count) if (await forecast(wave.covered, wave.options)).fails else (count, fails)
        count = (fits + fails) // 2
    why = f", as a drain of {fits + 1} would not finish" * (fits < min(most, len(left)))
    return dataclasses.replace(Wave.first(fits, left, pool, options), why_smaller=why)


class WaveRunner:
    """Takes a pool through its waves. `to_stderr` keeps the program's output out of a document on standard output."""

    def __init__(self, pool: NodePool, run: DrainRun, *, to_stderr: bool) -> None:
        self._pool, self._waves, self._run, self._to_stderr = pool, pool.options, run, to_stderr
        self._say = run.progress.say

    async def run(self, options: MoveOptions, forecast: Forecaster) -> bool:
        """Whether every node is done. The first failure ends the run, once its wave is over."""
        pool, number = self._pool, 0
        await pool.store_all()
        if not all([await self._give_back(name) for name in pool.at(WaveStep.PATCHED)]):
            return False
        while left := pool.to_drain:
            if not await self._given_back_are_up():
                return False
            most = min(pool.wave_size, len(left))
            wave, number = await next_wave(left, most, pool, options, forecast), number + 1
            names = wave.covered.nodes
            self._say(
                f"wave {number}: {messages.nodes(names)}{wave.why_smaller}; {len(left) - len(names)} still to come"
            )
            if not await self._drain(wave):
                return False
        await pool.end()
        self._say(f"every node is done, in {messages.count(number, 'wave')}")
        return True

    async def _drain(self, wave: Wave) -> bool:
        pool, present = self._pool, []
        for name in wave.covered.nodes:
            if (node := await read_node(pool.api, name)) is None:
                self._say(f"node {name} is gone")
                await pool.advance(name, WaveStep.DONE)
                continue
            present.append(name)
            if pool.marks[name].step is WaveStep.WAITING:
                pool.marks[name] = replace(pool.marks[name], kept_cordoned=node.cordoned)
                await pool.advance(name, WaveStep.DRAINING)
        await pool.renew_claim()  # onto this wave's nodes, as the program may delete the one that bears it
        await self._run.empty(dataclasses.replace(wave.covered, nodes=present), wave.options)
        if self._run.lost:
            return False
        return await self._patch_all([name for name in present if self._run.drained[name]]) == len(present)

    async def _patch_all(self, names: Sequence[str]) -> int:
        """How many of the nodes are done. A failed request for one must not stop the program halfway on another."""

        async def patch(name: str) -> bool:
            try:
                return await self._patch(name)
            except BerthError as error:
                self._say(f"node {name} is not done: {error}")
                return False

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(patch(name)) for name in names]
        return sum(task.result() for task in tasks)

    async def _patch(self, name: str) -> bool:
        if not self._waves.program:
            await self._pool.advance(name, WaveStep.DONE)
            return True
        await self._pool.advance(name, WaveStep.PATCHING)
        self._say(f"running {self._waves.program} {name}")
        if problem := await self._execute(name):
            self._say(f"{self._waves.program} {name} {problem}, so the node stays cordoned")
            return False
        await self._pool.advance(name, WaveStep.PATCHED)
        return await self._give_back(name)

    async def _execute(self, name: str) -> str:
        """Run the program, and return what went wrong, if anything did."""
        output = sys.stderr if self._to_stderr else None
        try:
            child = await asyncio.create_subprocess_exec(
                self._waves.program, name, stdin=subprocess.DEVNULL, stdout=output
            )
        except OSError as error:
            return f"cannot run ({error.strerror})"
        try:
            code = await child.wait()
        except asyncio.CancelledError:
            # Left running, it could act on a node that a resumed run has given back.
            if child.returncode is None:
                await self._stop(child, f"{self._waves.program} {name}")
            raise
        return f"was ended by signal {-code}" if code < 0 else f"exited with {code}" if code else ""

    async def _stop(self, child: asyncio.subprocess.Process, command: str) -> None:
        child.terminate()
        self._say(f"stopping {command}; it is killed in {_STOPS_WITHIN:.0f} s, or on another Ctrl-C")
        ended, hurried = asyncio.create_task(child.wait()), asyncio.create_task(process.second_signal())
        try:
            await asyncio.wait((ended, hurried), timeout=_STOPS_WITHIN, return_when=asyncio.FIRST_COMPLETED)
        finally:
            hurried.cancel()
            if child.returncode is None:
                child.kill()
                self._say(f"killed {command}")
        await ended

    async def _give_back(self, name: str) -> bool:
        if not (state := await self._wait_until_up(name)):
            return False
        kept, gone = self._pool.marks[name].kept_cordoned, state == "gone"
        await self._pool.advance(name, WaveStep.DONE, None if kept else {"spec": {"unschedulable": None}})
        outcome = "is gone" if gone else "stays cordoned, as it was before the run" if kept else "is uncordoned"
        self._say(f"node {name} {outcome}")
        return True

    async def _given_back_are_up(self) -> bool:
        pool = self._pool
        if not self._waves.program:
            return True
        marked = wave_marks.read(await scope.select(pool.api, f"{wave_marks.RUN}={pool.run}"))
        given_back = {name for name in pool.at(WaveStep.DONE) if not pool.marks[name].kept_cordoned}
        down = [each.key for each in marked if each.key in given_back and not each.ready]
        return all(await asyncio.gather(*map(self._wait_until_up, down)))

    async def _wait_until_up(self, name: str) -> Literal["Ready", "gone"] | None:
        """What the node becomes within the timeout; None if neither. The API server may be down with the node."""
        deadline, said = time.monotonic() + (self._run.timeout or math.inf), None
        while True:
            try:
                if (node := await read_node(self._pool.api, name)) is None:
                    return "gone"
                if node.ready:
                    return "Ready"
                unread = ""
            except ApiError as error:
                unread = f"; it cannot be read {messages.refusal(error)}"
            if time.monotonic() >= deadline:
                self._say(f"node {name} is still not Ready after --timeout{unread}")
                return None
            if unread != said:
                self._say(f"waiting for node {name} to be Ready{unread}")
                said = unread
            await asyncio.sleep(_LOOK_EVERY)

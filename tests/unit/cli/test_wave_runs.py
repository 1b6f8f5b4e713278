"""A run in waves through interruptions, failed requests and second copies, on nodes kept in memory."""

import asyncio
import os
import signal
from types import SimpleNamespace

import pytest

from berth_cli.migration import wave_marks, waves
from berth_cli.migration.scope import DrainScope
from berth_cli.migration.wave_marks import WaveStep
from berth_cli.migration.waves import NodePool, WaveOptions, WaveRunner
from berth_core.errors import BerthError
from berth_core.kube import mergepatch
from berth_core.kube.client import ApiError
from berth_core.runtime import process


class Nodes:
    """The API server's part. `refuses` is asked of each patch, and the first `failing_reads` reads fail."""

    def __init__(self):
        ready = {"conditions": [{"type": "Ready", "status": "True"}]}
        self.nodes = {name: {"metadata": {"name": name, "labels": {}}, "status": ready} for name in "abc"}
        self.refuses, self.failing_reads = lambda *_: False, 0

    async def get(self, _, name):
        if self.failing_reads:
            self.failing_reads -= 1
            raise ApiError(0, "no answer")
        return self.nodes.get(name)

    async def documents(self, _, labels):
        key, value = labels.split("=")
        return [each for each in self.nodes.values() if each["metadata"]["labels"].get(key) == value]

    async def request(self, _method, path, body, **_):
        await asyncio.sleep(0)
        if self.refuses(name := path.rpartition("/")[2], body):
            raise ApiError(0, "no answer")
        self.nodes[name] = mergepatch.apply(self.nodes[name], body)

    async def pool(self, program="true", size="1"):
        return await NodePool.read(self, "abc", "", DrainScope(()), WaveOptions(size, program))


def runner_of(pool, say=print):
    return WaveRunner(pool, SimpleNamespace(progress=SimpleNamespace(say=say), timeout=0), to_stderr=False)


async def test_an_interrupted_removal_of_the_marks_has_no_node_patched_again():
    api = Nodes()
    pool = await api.pool()
    for name in "abc":
        await pool.advance(name, WaveStep.DONE)
    api.refuses = lambda name, body: name == "c" and body == wave_marks.patch(pool.run, None)
    with pytest.raises(BerthError):
        await pool.end()

    resumed = await api.pool()
    assert (resumed.to_drain, list(resumed.marks)) == ([], ["c"])
    api.refuses = lambda *_: False
    await resumed.end()
    assert (await api.pool()).to_drain == ["a", "b", "c"]


async def test_a_failed_read_does_not_end_the_wait_for_a_node(monkeypatch):
    monkeypatch.setattr(waves, "_LOOK_EVERY", 0)
    pool = await (api := Nodes()).pool()
    api.failing_reads = 2

    assert await runner_of(pool)._give_back("a")
    assert pool.at(WaveStep.DONE) == ["a"]


@pytest.mark.parametrize(("grace", "second_signal"), [(0.01, False), (3600, True)])
def test_a_program_that_ignores_sigterm_is_killed(monkeypatch, tmp_path, grace, second_signal):
    monkeypatch.setattr(waves, "_STOPS_WITHIN", grace)
    program, said = tmp_path / "stubborn", []
    program.write_text(f"#!/bin/sh\ntrap '' TERM\nkill -TERM {os.getpid()}\nexec sleep 600\n")
    program.chmod(0o755)

    def say(line):
        said.append(line.split()[0])
        if second_signal and said == ["stopping"]:
            signal.raise_signal(signal.SIGTERM)

    async def patch():
        await runner_of(await Nodes().pool(str(program)), say)._execute("a")

    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    with pytest.raises(process.Interrupted):
        process.run(patch())
    for number, handler in before.items():
        signal.signal(number, handler)
    assert said == ["stopping", "killed"]

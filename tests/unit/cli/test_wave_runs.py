"""A run in waves through interruptions, failed requests and second copies, on nodes kept in memory."""

import asyncio
import signal
import time
from types import SimpleNamespace

import pytest

from berth_cli.migration import overview, wave_claim, wave_marks, waves
from berth_cli.migration.forecast import Action, DryRunReport, Prediction
from berth_cli.migration.job_requests import MoveOptions
from berth_cli.migration.request import DrainRequest
from berth_cli.migration.scope import DrainScope
from berth_cli.migration.wave_marks import WaveStep
from berth_cli.migration.waves import NodePool, WaveOptions, WaveRunner
from berth_cli.options import Output
from berth_core.errors import BerthError
from berth_core.kube import mergepatch
from berth_core.kube.client import ApiError
from berth_core.runtime import process
from berth_operator.offline import ShortWorkload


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

    async def pages(self, *_, **__):
        """There are no pods."""
        for page in ():
            yield page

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
    program.write_text(f"#!/bin/sh\ntrap '' TERM\ntouch {program}.deaf\nexec sleep 600\n")
    program.chmod(0o755)

    def say(line):
        said.append(line.split()[0])
        if second_signal and said == ["stopping"]:
            signal.raise_signal(signal.SIGTERM)

    async def patch():
        running = asyncio.create_task(runner_of(await Nodes().pool(str(program)), say)._execute("a"))
        while True:
            await asyncio.sleep(0.01)
            if running.done() or program.with_suffix(".deaf").exists():
                break
        signal.raise_signal(signal.SIGTERM)
        await running

    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    with pytest.raises(process.Interrupted):
        process.run(patch())
    for number, handler in before.items():
        signal.signal(number, handler)
    assert said == ["stopping", "killed"]


async def test_a_second_copy_refuses_while_the_first_lives_and_resumes_at_once_after_it():
    api = Nodes()
    async with (await api.pool()).claimed("abc", ""):
        with pytest.raises(BerthError, match="another drain in waves is running"):
            async with (await api.pool()).claimed("abc", ""):
                pass

    async with (await api.pool()).claimed("abc", ""):
        pass
    assert not any(each.claims for each in wave_marks.read(api.nodes.values()))


async def test_a_copy_refuses_marks_that_changed_before_it_had_the_claim():
    api = Nodes()
    first, second = await api.pool(), await api.pool()
    await first.advance("a", WaveStep.DONE)

    with pytest.raises(ExceptionGroup) as raised:
        async with second.claimed("abc", ""):
            pass
    assert "run the command again" in str(process.explanation(raised.value))


async def test_a_silent_copy_is_taken_over_and_then_gives_no_node_back(monkeypatch):
    first = await (api := Nodes()).pool()
    async with first.claimed("abc", ""):
        await first.advance("a", WaveStep.PATCHING)
        monkeypatch.setattr(wave_claim, "time", SimpleNamespace(time=lambda: time.time() + wave_claim.LASTS))
        async with (await api.pool()).claimed("abc", ""):
            pass

        with pytest.raises(BerthError, match="taken it over"):
            await runner_of(first)._give_back("a")


async def test_status_tells_a_stopped_or_killed_run_from_one_that_lives():
    def steps(later=0):
        return [
            each["step"] for each in overview.of_drains([], wave_marks.read(api.nodes.values()), time.time() + later)
        ]

    pool = await (api := Nodes()).pool()
    async with pool.claimed("abc", ""):
        await pool.store_all()
        await pool.advance("a", WaveStep.DONE)
        await pool.advance("b", WaveStep.PATCHING)
        assert steps() == ["done", "patching", "waiting"]
        killed = steps(later=wave_claim.LASTS)

    assert steps() == killed == ["done", "stopped", "stopped"]


@pytest.mark.parametrize(("stuck", "verdict"), [("", "would finish"), ("a", "would not finish")])
async def test_a_dry_run_says_why_a_wave_is_smaller_and_ends_with_one_verdict(monkeypatch, capsys, stuck, verdict):
    async def foresee(_self, _api, covered, _options, earlier):
        blocked = len(covered.nodes) > 1 or stuck in covered.nodes
        return DryRunReport([Prediction(pod="p", node="a", action=Action.BLOCKED, message="")] * blocked, [], True)

    monkeypatch.setattr(DrainRequest, "_forecast", foresee)
    request = DrainRequest(
        names="abc",
        selector="",
        which_pods=DrainScope(()),
        options=MoveOptions(mode=None, ttl="1m"),
        timeout=0,
        patience=0,
        waves=WaveOptions("2", "true"),
        settings=None,
        output=Output.TEXT,
    )

    assert await request.foresee(Nodes(), ask_server=False) == (not stuck)
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "wave 1 would empty node a, as a drain of 2 would not finish, and run true for each:"
    assert "wave 3 would empty node c, and run true for each:" in lines
    assert lines[-1] == f"the run {verdict}; nothing was changed"


def test_a_pending_pod_is_one_of_those_by_which_a_workload_is_short():
    lines = DryRunReport([], [], True, [ShortWorkload("db", 3, 1, 1)]).lines()

    assert "  db: by 1 of 3 pods; 1 of those would stay Pending until there is a node again" in lines

"""How large a wave is, and where a run resumes."""

import asyncio
from types import SimpleNamespace

import pytest

from berth_cli.migration import wave_marks, waves
from berth_cli.migration.job_requests import MoveOptions
from berth_cli.migration.scope import DrainScope
from berth_cli.migration.wave_marks import WaveMark, WaveStep
from berth_cli.migration.waves import NodePool, WaveOptions, WaveRunner
from berth_core.errors import BerthError
from berth_core.kube import mergepatch
from berth_core.kube.client import ApiError
from berth_core.objects.records import timestamp

DAY = 24 * 3600


def node(name, step=None, *, created=100, cordoned=False, **mark):
    document = {
        "metadata": {"name": name, "uid": name, "creationTimestamp": timestamp(created)},
        "spec": {"unschedulable": cordoned},
    }
    stored = wave_marks.patch("run", step and WaveMark(step=step, at=1000, newest=100, **mark))
    return wave_marks.read([mergepatch.apply(document, stored)])[0]


def steps(selected, marked):
    return [(name, mark.step) for name, mark in wave_marks.plan(selected, marked, 2000).items()]


def test_a_resumed_run_finishes_what_it_began_and_leaves_out_the_nodes_that_joined():
    marked = [node("a", WaveStep.DONE), node("b", WaveStep.WAITING), node("relabelled", WaveStep.PATCHED)]
    selected = [*marked[:2], node("not-yet-marked"), node("joined", created=101)]

    assert steps(selected, marked) == [
        ("relabelled", "patched"),
        ("a", "done"),
        ("b", "waiting"),
        ("not-yet-marked", "waiting"),
    ]


def test_a_fresh_run_redoes_every_node_and_lifts_only_an_earlier_runs_own_cordon():
    selected = [
        node("done", WaveStep.DONE),
        node("by-hand", WaveStep.PATCHING, cordoned=True, kept_cordoned=True),
        node("by-a-run", WaveStep.PATCHED, cordoned=True),
    ]

    assert steps(selected, []) == [("by-a-run", "draining"), ("done", "waiting"), ("by-hand", "waiting")]


def test_a_run_is_abandoned_after_a_day():
    marked = [node("a", WaveStep.DONE)]

    assert [wave_marks.is_abandoned(marked, 1000 + DAY + more) for more in (-1, 1)] == [False, True]


def test_a_mark_that_is_not_berths_counts_as_none():
    metadata = {"name": "a", "annotations": {wave_marks.MARK: '{"step": "[" '}}

    assert wave_marks.read([{"metadata": metadata}])[0].mark is None


@pytest.mark.parametrize(("size", "most"), [("2", 2), ("25%", 3), ("1%", 1), ("100%", 12)])
def test_a_percentage_rounds_down_but_never_to_none(size, most):
    assert WaveOptions(size, "").most(12) == most


@pytest.mark.parametrize("size", ["0", "0%", "101%", "-1", "two", "", "1.5", "٣"])
def test_a_wrong_size_is_refused(size):
    with pytest.raises(BerthError, match="--wave-size"):
        WaveOptions(size, "")


@pytest.mark.parametrize("room_for", range(7))
async def test_a_wave_is_the_largest_that_would_finish_and_names_the_later_nodes(room_for):
    async def forecast(covered, _):
        return SimpleNamespace(fails=len(covered.nodes) > room_for)

    pool = NodePool(None, WaveOptions("5", ""), "run", DrainScope(()), {}, [])
    wave = await waves.next_wave("abcdefg", 5, pool, MoveOptions(mode=None, ttl="1m"), forecast)

    count = min(5, max(1, room_for))
    assert (wave.covered.nodes, wave.options.intent.later_nodes) == (tuple("abcdefg"[:count]), tuple("abcdefg"[count:]))


async def test_a_failed_request_for_one_node_does_not_stop_the_program_on_another(monkeypatch):
    refused, patched, said = asyncio.Event(), [], []

    async def request(_method, path, body, **_):
        if path.endswith("/a") and "patched" in body["metadata"]["annotations"][wave_marks.MARK]:
            refused.set()
            raise ApiError(0, "no answer")

    async def get(_, name):
        return {"metadata": {"name": name}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}

    async def empty(*_):
        pass

    async def execute(_, name):
        if name == "b":
            await refused.wait()
            await asyncio.sleep(0.01)
        patched.append(name)
        return ""

    monkeypatch.setattr(WaveRunner, "_execute", execute)
    marks = wave_marks.plan([node("a"), node("b")], [], 2000)
    pool = NodePool(
        SimpleNamespace(request=request, get=get), WaveOptions("2", "true"), "run", DrainScope(()), marks, []
    )
    run = SimpleNamespace(
        progress=SimpleNamespace(say=said.append), empty=empty, lost=[], drained={"a": True, "b": True}, timeout=0
    )
    wave = waves.Wave.first(2, "ab", pool, MoveOptions(mode=None, ttl="1m"))

    assert not await WaveRunner(pool, run, to_stderr=False)._drain(wave)
    assert (patched, pool.at(WaveStep.DONE)) == (["a", "b"], ["b"])
    assert "node a is not done: cannot patch node 'a' (no answer)" in said

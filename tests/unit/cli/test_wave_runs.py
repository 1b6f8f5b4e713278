"""A run in waves through interruptions, failed requests and second copies, on nodes kept in memory."""

import asyncio
from types import SimpleNamespace

import pytest

from berth_cli.migration import wave_marks
from berth_cli.migration.scope import DrainScope
from berth_cli.migration.wave_marks import WaveStep
from berth_cli.migration.waves import NodePool, WaveOptions, WaveRunner
from berth_core.errors import BerthError
from berth_core.kube import mergepatch
from berth_core.kube.client import ApiError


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

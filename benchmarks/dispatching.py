"""1,000 status changes on the real API server, with 100 ms added to each write: dispatched, and written in turn."""

import asyncio
import time
from typing import Any

from benchmarks.figures import Figure, Run
from benchmarks.support import rig
from berth_core.kube.client import Api
from berth_core.kube.dispatcher import Dispatcher
from berth_core.kube.resources import MIGRATION_JOBS
from berth_core.objects.records import identify
from tests.support.scale import seeding

CHANGES, DELAY = 1000, 0.1
_IN_TURN = 50  # the baseline is all waiting, so a few changes give its rate


class _Delayed:
    def __init__(self, api: Api) -> None:
        self._api = api

    async def request(self, *arguments: Any, **options: Any) -> bytes:
        await asyncio.sleep(DELAY)
        return await self._api.request(*arguments, **options)


def measure(run: Run) -> list[Figure]:
    kind = {"apiVersion": MIGRATION_JOBS.api_version, "kind": MIGRATION_JOBS.kind}
    spec = {"podRef": {"namespace": "default", "name": "web"}}
    jobs = [kind | {"metadata": {"name": f"job-{number}"}, "spec": spec} for number in range(run.scaled(CHANGES))]

    async def compare(api: Api) -> list[Figure]:
        in_turn, _ = await _change_all(api, "in turn", wait_for_each=True)
        repeats = [await _change_all(api, f"dispatched {number}") for number in range(run.repeats)]
        rates, lost = map(list, zip(*repeats, strict=True))
        baseline = {"baseline": "written in turn", "baseline_samples": [in_turn]}
        return [
            Figure(measure="status changes, 100 ms added to each", unit="a second", samples=rates, **baseline),
            Figure(measure="of those, lost", unit="", samples=[sum(lost)]),
        ]

    with rig.bare_cluster() as sandbox:
        seeding.seed(sandbox, jobs)
        return rig.with_api(sandbox, compare)


async def _change_all(api: Api, message: str, *, wait_for_each: bool = False) -> tuple[float, int]:
    """Changes per second, and how many the API server does not show afterwards."""
    records = [identify(item) async for page in api.pages(MIGRATION_JOBS) for item in page.items or ()]
    records = records[:_IN_TURN] if wait_for_each else records
    dispatcher, outcomes, began = Dispatcher(_Delayed(api)), [], time.perf_counter()
    for record in records:
        outcomes.append(dispatcher.set_status(MIGRATION_JOBS, record, None, {"message": message}))
        if wait_for_each:
            await outcomes[-1]
    await asyncio.gather(*outcomes)
    rate = len(records) / (time.perf_counter() - began)
    stored = await api.documents(MIGRATION_JOBS)
    return rate, sum(job.get("status", {}).get("message") != message for job in stored)

"""Plans that are out of date by the time that they are written."""

import asyncio
from types import SimpleNamespace

import pytest

from berth_core.kube.client import ApiError
from berth_core.kube.resources import DEPLOYMENTS
from berth_operator.uniteddeployment.failures import StaleSnapshot
from berth_operator.uniteddeployment.plan import WorkloadAction
from berth_operator.uniteddeployment.writer import PlanWriter
from tests.support.united import adaptive, manifest, subset
from tests.support.united_simulation import Simulation

AT_A_TIME = 4


@pytest.mark.looptime
@pytest.mark.parametrize(("subsets", "dry_runs"), [(2, 2), (100, 0)])
async def test_an_outdated_spec_is_not_blamed_and_wastes_few_dry_runs(subsets, dry_runs):
    sent = []

    async def get(*_):
        await asyncio.sleep(1)
        return {"metadata": {"uid": "uid", "generation": 2}}

    async def request(*arguments, **_):
        sent.append(arguments)
        raise ApiError(422, "is invalid")

    workload = {"metadata": {"name": "web-a", "namespace": "shop"}}
    rendering = SimpleNamespace(kind=SimpleNamespace(resource=DEPLOYMENTS), subset="a", created=lambda *_: workload)
    state = SimpleNamespace(workload=None)
    step = SimpleNamespace(action=WorkloadAction.CREATE, name="web-a", rendering=rendering, state=state)
    writer = PlanWriter(
        SimpleNamespace(api=SimpleNamespace(get=get, request=request)),
        None,
        SimpleNamespace(key="shop/web", uid="uid", generation=1),
        SimpleNamespace(only_scales=False, steps=[step] * subsets),
        {},
        AT_A_TIME,
    )

    with pytest.raises(StaleSnapshot):
        await writer.dry_run()
    assert len(sent) == dry_runs


async def test_a_failover_that_was_planned_before_an_outage_scales_nothing_down_in_it():
    document = manifest(4, [subset("a"), subset("b")], strategy=adaptive(3))
    world = Simulation({"a1": 8, "b1": 8, "c1": 0, "c2": 0}, document).run(5)
    world.set_ready("a1", ready=False)
    assert world.run(4).split() == (0, 4)
    plan, written = world.plans["web"], []

    class Writer(PlanWriter):
        async def _write(self, step):
            written.append(step.rendering.subset)

    for node in ("c1", "c2"):
        world.set_ready(node, ready=False)
    with pytest.raises(StaleSnapshot):
        await Writer(world.manager, None, None, plan, {}, AT_A_TIME).apply()

    assert written == ["b"]

"""Whether a taint can keep a pod's replacement off its node, and that none outlasts its job."""

from asyncio import sleep

import pytest

from berth_core.apis.taints import VACATING
from berth_operator.migration.vacating import cannot_be_closed
from tests.support.migration_world import JOBS, World
from tests.support.objects import node, node_document, pod


@pytest.mark.parametrize(
    ("toleration", "open_to_it"),
    [
        ({"key": "spot", "operator": "Exists"}, False),
        ({"operator": "Exists"}, True),
        ({"key": VACATING.key, "operator": "Equal", "value": "uid-n1", "effect": "NoSchedule"}, False),
    ],
    ids=["another taint", "every taint", "granted by an earlier move"],
)
def test_only_a_toleration_from_the_template_keeps_the_source_open(toleration, open_to_it):
    assert cannot_be_closed(pod(patch={"spec": {"tolerations": [toleration]}}).spec, node()) is open_to_it


STOPS = {
    "abort": World.abort,
    "pause": lambda world, job: world.patch(JOBS, job, {"spec": {"paused": True}}),
    "delete": lambda world, job: world.remove(JOBS, job),
}


async def stop_a_move_at(moment, stop):
    """Stops a job of the default scheduler's pod at the first request that is `moment`. Returns the source's taints."""
    async with World() as world:
        world.put("nodes", node_document("n1"))
        victim = world.deploy("web", 3)[0]
        world.patch("pods", victim, {"spec": {"schedulerName": "default-scheduler"}})
        job, stopped = world.migrate(victim, mode="ReservationFirst"), []
        await sleep(2)

        def hook(method, kind, name, _):
            if not stopped and (method, kind, name) == moment(victim):
                stopped.append(stop(world, job))

        world.hook = hook
        world.give_room("n2")
        await sleep(30)
        assert stopped
        assert world.evicted == []
        return world.objects["nodes"]["n1"]["spec"].get("taints")


@pytest.mark.looptime
@pytest.mark.parametrize("stop", STOPS)
@pytest.mark.parametrize(
    "moment",
    [lambda victim: ("GET", "pods", victim), lambda _: ("PATCH", "nodes", "n1")],
    ids=["just before", "while"],
)
async def test_a_job_that_is_stopped_as_it_closes_its_source_leaves_no_taint(moment, stop):
    assert not await stop_a_move_at(moment, STOPS[stop])

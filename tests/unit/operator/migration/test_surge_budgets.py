"""A surge under a disruption budget that others can spend too."""

from asyncio import sleep

import pytest

from berth_core.objects.records import timestamp
from tests.support.migration_world import JOBS, World
from tests.support.objects import metadata
from tests.support.surge_world import DRAIN, WEB, controller, deploy, ready_on, removing

pytestmark = pytest.mark.looptime


def share_a_budget(world):
    """A spent budget over `web` and another Deployment, whose pod is returned."""
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web", "canary"]}]}
    world.put("poddisruptionbudgets", {"metadata": metadata("both", "default"), "spec": {"selector": selector}})
    return world.deploy("canary", 1, ("a2",))[0]


@pytest.mark.parametrize(
    ("cordoned", "budget", "drained_by_berth", "evicts"),
    [(True, True, False, True), (False, True, False, False), (True, False, False, False), (True, True, True, False)],
)
async def test_an_eviction_spends_the_budget_if_another_drainer_could_spend_it_too(
    cordoned, budget, drained_by_berth, evicts
):
    async with World() as world:
        old, sibling = deploy(world, "a1", "a2")
        world.patch("nodes", "a2", {"spec": {"unschedulable": cordoned}})
        if budget:
            world.put("poddisruptionbudgets", {"metadata": metadata("web", "default"), "spec": {"selector": WEB}})
        if drained_by_berth:
            world.migrate(sibling, paused=True, metadata={"annotations": {"berth.dev/drained-node": "a2"}})

        _, new = await removing(world, old)

        assert (controller(world, new), world.evicted) == ("ReplicaSet", [old] * evicts)


async def test_an_eviction_spends_the_budget_if_another_workloads_pod_could_spend_it_too():
    async with World() as world:
        (old,) = deploy(world, "a1")
        share_a_budget(world)
        world.patch("nodes", "a2", {"spec": {"unschedulable": True}})

        await removing(world, old)

        assert world.evicted == [old]


async def aborted_under_a_shared_budget(world, *, spent):
    """The replacement of an aborted surge. If `spent`, the other Deployment's pod was evicted while it was Ready."""
    (old,) = deploy(world, "a1")
    canary = share_a_budget(world)
    job, new = await ready_on(world, "b1", old)
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": timestamp(world.now())}
    world.patch("pods", new, {"status": {"conditions": [ready]}})
    if spent:
        world.remove("pods", canary)
        successor = world.add_pod("canary", "", ready=False)
        world.patch("pods", successor, {"metadata": {"creationTimestamp": timestamp(world.now())}})
    world.abort(job)
    await sleep(30)
    assert world.state(job)[0] == "Aborted"
    return new


async def test_an_abort_deletes_a_replacement_under_a_budget_that_nobody_has_spent():
    async with World() as world:
        assert controller(world, await aborted_under_a_shared_budget(world, spent=False)) is None


@pytest.mark.parametrize(("allowed", "seconds"), [(1, 2), (0, 3600)])
async def test_an_abort_keeps_a_replacement_that_a_shared_budget_needs_until_that_opens_or_for_an_hour(
    allowed, seconds
):
    async with World() as world:
        new = await aborted_under_a_shared_budget(world, spent=True)
        assert controller(world, new) == "Deployment"

        world.patch("poddisruptionbudgets", "both", {"status": {"disruptionsAllowed": allowed}})
        await sleep(seconds)

        assert controller(world, new) is None


async def test_a_job_for_a_kept_replacement_says_why_it_waits():
    async with World() as world:
        job = world.migrate(await aborted_under_a_shared_budget(world, spent=True), mode="Auto", metadata=DRAIN)
        await sleep(2)

        assert "another move's replacement" in world.objects[JOBS][job]["status"]["message"]

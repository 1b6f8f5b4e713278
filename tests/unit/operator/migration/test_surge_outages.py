"""A surge while nodes do not report."""

from asyncio import sleep

import pytest

from berth_core.kube.client import ApiError
from tests.support.migration_world import JOBS, READY, World
from tests.support.objects import node_document
from tests.support.surge_world import DRAIN, controller, deploy, ready_on, replacement, terminate

pytestmark = pytest.mark.looptime
UNKNOWN = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}


def report(world, state, *nodes):
    for node in nodes:
        world.patch("nodes", node, state)


async def held_in_an_outage(world, *, old_pod_leaves=False):
    """A Ready replacement that no job needs, and its sibling on b1, which is cut off with a1 and b2."""
    pod, sibling = deploy(world, "a1", "b1")
    world.put("nodes", node_document("b2"))
    job, new = await ready_on(world, "a2", pod)
    report(world, UNKNOWN, "a1", "b1", "b2")
    world.patch("pods", sibling, UNKNOWN)
    if old_pod_leaves:
        world.add_pod("web", "b2", ready=False)
        world.remove("pods", pod)
    else:
        world.abort(job)
    await sleep(30)
    return new, sibling


@pytest.mark.parametrize("old_pod_leaves", [False, True])
async def test_no_hand_over_makes_a_replica_set_remove_a_pod_that_an_outage_has_cut_off(old_pod_leaves):
    async with World() as world:
        new, _ = await held_in_an_outage(world, old_pod_leaves=old_pod_leaves)
        assert controller(world, new) == "Deployment"

        report(world, READY, "b2")
        await sleep(15)
        assert controller(world, new) == "Deployment"

        await sleep(10)
        assert controller(world, new) == "ReplicaSet"


async def test_a_replacement_that_waited_out_an_outage_goes_once_its_sibling_is_ready_again():
    async with World() as world:
        new, sibling = await held_in_an_outage(world)

        report(world, READY, "a1", "b1", "b2")
        await sleep(5)
        world.patch("pods", sibling, READY)
        await sleep(2)

        assert controller(world, new) is None


async def draining(world, phase):
    """A drain's job, its pod, which may be unavailable, and the unready replacement on b1."""
    (old,) = deploy(world, "a1")
    world.patch("deployments", "web", {"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}})
    job = world.migrate(old, mode="Auto", metadata=DRAIN)
    await sleep(2)
    world.patch("pods", new := replacement(world, job), {"spec": {"nodeName": "b1"}, "status": {"phase": phase}})
    await sleep(2)
    return job, old, new


@pytest.mark.parametrize("silent", [("a1", "a2", "b1"), ("a1",)], ids=["all", "the old"])
async def test_auto_evicts_no_pod_for_an_unready_replacement_while_its_own_node_is_silent(silent):
    async with World() as world:
        job, old, new = await draining(world, "Running")

        report(world, UNKNOWN, *silent)
        world.patch("pods", old, UNKNOWN)
        await sleep(100)
        assert (world.evicted, world.state(job)) == ([], ("Running", "WaitForReplacement"))

        report(world, READY, "b1")
        world.patch("pods", new, READY)
        await sleep(2)
        assert world.state(job) != ("Running", "WaitForReplacement")


async def test_a_job_whose_pod_cannot_end_on_a_dead_node_hands_over_when_the_outage_ends():
    async with World() as world:
        pod, sibling = deploy(world, "a1", "b1")
        world.put("nodes", node_document("b2"))
        _, new = await ready_on(world, "a2", pod)
        report(world, UNKNOWN, "a1", "b1", "b2")
        world.patch("pods", sibling, UNKNOWN)
        world.add_pod("web", "a2")
        terminate(world, pod)
        await sleep(30)
        assert controller(world, new) == "Deployment"

        report(world, READY, "b1", "b2")
        world.patch("pods", sibling, READY)
        await sleep(2)

        assert controller(world, new) == "ReplicaSet"


@pytest.mark.parametrize("phase", ["Pending", "Running"])
async def test_a_replacement_whose_node_is_lost_is_made_again_and_no_pod_is_evicted_for_it(phase):
    async with World() as world:
        job, _, first = await draining(world, phase)

        for state in (UNKNOWN, READY, UNKNOWN):
            report(world, state, "b1")
            await sleep(50 if state is UNKNOWN else 2)
        assert controller(world, first) == "Deployment"
        await sleep(12)

        assert (controller(world, first), controller(world, replacement(world, job))) == (None, "Deployment")
        assert (world.evicted, world.state(job)) == ([], ("Running", "WaitForReplacement"))


async def test_a_ready_replacement_outlasts_an_outage_that_begins_with_its_node():
    async with World() as world:
        (old,) = deploy(world, "a1")
        _, new = await ready_on(world, "b1", old)

        for node in ("b1", "a1", "a2"):
            report(world, UNKNOWN, node)
            await sleep(10)
        await sleep(100)

        assert controller(world, new) == "Deployment"


async def test_a_job_does_not_wait_for_the_quota_that_a_replacement_on_a_lost_node_takes():
    async with World() as world:
        job, _, first = await draining(world, "Pending")

        def full(*call):
            if call[:2] == ("POST", "pods"):
                raise ApiError(403, "exceeded quota: q, requested: pods=1, used: pods=2, limited: pods=2")

        world.hook = full
        report(world, UNKNOWN, "b1")
        terminate(world, first)
        await sleep(30)

        conditions = world.objects[JOBS][job]["status"]["conditions"]
        assert [each["reason"] for each in conditions if each["type"] == "Mode"] == ["ReservationFirst"]

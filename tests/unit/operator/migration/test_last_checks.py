"""What changes between a job's admission and its eviction, whether or not a watch has shown it."""

from asyncio import sleep

import pytest

from berth_core.apis.podmigrationjob import names
from berth_core.kube.client import ApiError
from tests.support.migration_world import JOBS, World

pytestmark = pytest.mark.looptime
EVICTING, FORBIDDEN = ("Running", "Evicting"), ("Failed", "ForbiddenMigratePod")
GATED = {"annotations": {names.WAIT_BEFORE: "Eviction"}}


def open_gate(world, job):
    world.patch(JOBS, job, {"metadata": {"annotations": {names.WAIT_BEFORE: None}}})


async def held(world, pod, **spec):
    """A job that has its room, and waits at the gate."""
    job = world.migrate(pod, mode="ReservationFirst", metadata=GATED, **spec)
    await sleep(2)
    placeholder = world.give_room("n2")
    await sleep(1)
    assert world.state(job) == ("Running", "Gated")
    return job, placeholder


LOSSES = {
    "preempted": lambda world, name: world.remove("pods", name),
    "stopped": lambda world, name: world.patch("pods", name, {"status": {"phase": "Failed"}}),
    "cordoned": lambda world, _: world.patch("nodes", "n2", {"spec": {"unschedulable": True}}),
    "node gone": lambda world, _: world.remove("nodes", "n2"),
}


@pytest.mark.parametrize("loss", LOSSES)
async def test_room_that_only_a_cache_still_shows_allows_no_eviction(loss):
    async with World() as world:
        job, placeholder = await held(world, world.deploy("web", 3)[0])
        world.lagging |= {"pods", "nodes"}
        LOSSES[loss](world, placeholder)
        open_gate(world, job)
        await sleep(30)
        assert world.evicted == []

        world.catch_up("pods", "nodes")
        await sleep(1)
        assert (world.state(job)[0], world.evicted, world.placeholders()) == ("Failed", [], [])


async def test_an_eviction_that_took_effect_despite_a_server_error_keeps_its_room():
    async with World() as world:
        pod = world.deploy("web", 3)[0]
        job, placeholder = await held(world, pod)

        def fail(*call):
            if call[-1] == "eviction":
                raise ApiError(500, "etcdserver: request timed out")

        world.after = fail
        open_gate(world, job)
        await sleep(5)

        assert (world.state(job)[0], world.evicted, world.placeholders()) == ("Running", [pod], [placeholder])


async def test_a_server_error_with_no_effect_shows_as_a_refusal():
    async with World() as world:

        def fail(*call):
            if call[-1] == "eviction":
                raise ApiError(500, "This pod has more than one PodDisruptionBudget")

        world.hook = fail
        job = world.migrate(world.deploy("web", 3)[0])
        await sleep(5)

        assert world.state(job) == ("Running", "FailedEvict")


EDITS = {
    "protected": lambda world, pod: world.patch(
        "pods", pod, {"metadata": {"annotations": {names.EVICTION_COST: "2147483647"}}}
    ),
    "orphaned": lambda world, pod: world.patch("pods", pod, {"metadata": {"ownerReferences": None}}),
    "last replica": lambda world, _: world.patch("replicasets", "web", {"spec": {"replicas": 1}}),
}


@pytest.mark.parametrize("edit", EDITS)
async def test_a_pod_that_a_filter_has_come_to_protect_is_not_evicted(edit):
    async with World() as world:
        pod = world.deploy("web", 3)[0]
        job, _ = await held(world, pod)
        world.lagging.add("pods")
        EDITS[edit](world, pod)
        open_gate(world, job)
        await sleep(2)

        assert (world.state(job), world.evicted, world.placeholders()) == (FORBIDDEN, [], [])


async def test_a_pod_that_finishes_by_itself_frees_its_room_at_once():
    async with World() as world:
        pod = world.deploy("web", 3)[0]
        job, _ = await held(world, pod)
        world.patch("pods", pod, {"status": {"phase": "Succeeded"}})
        await sleep(1)
        assert (world.state(job), world.placeholders()) == (("Failed", "MissingPod"), [])

        again = world.migrate(pod, mode="ReservationFirst")
        await sleep(2)
        assert world.state(again) == FORBIDDEN


@pytest.mark.parametrize(
    ("template", "evicts"),
    [({"priorityClassName": "high"}, False), ({"containers": [{"resources": {"requests": {"cpu": "1"}}}]}, True)],
)
async def test_only_a_template_that_sets_the_size_excuses_a_small_placeholder(template, evicts):
    async with World() as world:
        pod = world.deploy("web", 3)[0]
        job, _ = await held(world, pod, reservationOptions={"template": {"spec": {"template": {"spec": template}}}})
        world.patch("pods", pod, {"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "2"}}}]}})
        open_gate(world, job)
        await sleep(2)

        assert bool(world.evicted) == evicts


async def test_a_pending_pod_that_finds_a_node_before_its_hold_is_left_there():
    async with World() as world:
        world.deploy("web", 3)
        pod = world.add_pod("web", node="")
        gated = {"annotations": {names.WAIT_BEFORE: "Reservation"}}
        job = world.migrate(pod, mode="ReservationFirst", metadata=gated)
        await sleep(2)
        world.patch("pods", pod, {"spec": {"nodeName": "n1"}})
        open_gate(world, job)
        await sleep(2)

        assert (world.state(job), world.placeholders()) == (("Succeeded", None), [])


async def test_a_new_leader_that_has_not_seen_the_pod_yet_waits_for_it():
    async with World() as world:
        before = world.delivered["pods"]
        gated = {"annotations": {names.WAIT_BEFORE: "Reservation"}}
        job = world.migrate(world.deploy("web", 3)[0], mode="ReservationFirst", metadata=gated)
        await sleep(2)
        world.kill()
        world.lagging.add("pods")
        world.delivered["pods"] = before
        open_gate(world, job)
        world.start()
        await sleep(2)
        world.catch_up("pods")
        await sleep(1)

        assert (world.state(job)[0], len(world.placeholders())) == ("Running", 1)


async def test_a_job_that_is_replaced_after_its_eviction_leaves_the_pods_successor_alone():
    async with World() as world:
        pod = world.deploy("web", 3)[0]
        old, job = world.objects["pods"][pod], world.migrate(pod)
        await sleep(2)
        world.kill()
        # `kubectl replace` keeps the status, and drops what the operator added to the rest.
        world.patch(JOBS, job, {"metadata": {"annotations": None}, "spec": {"podRef": {"uid": None}}})
        world.remove("pods", pod)
        world.put("pods", old | {"metadata": old["metadata"] | {"uid": "successor"}})
        world.start()
        await sleep(5)

        assert (world.evicted, world.state(job)) == ([pod], ("Failed", "InvalidPodRef"))


@pytest.mark.parametrize(("priority", "state"), [(999, EVICTING), (1000, FORBIDDEN)])
async def test_a_priority_class_can_name_the_threshold(priority, state):
    world = World(priorityThreshold={"name": "gold"})
    world.put("priorityclasses", {"metadata": {"name": "gold"}, "value": 1000})
    async with world:
        pod = world.deploy("web", 3)[0]
        world.patch("pods", pod, {"spec": {"priority": priority}})
        job = world.migrate(pod)
        await sleep(2)
        assert world.state(job) == state


async def test_the_last_check_knows_a_threshold_that_a_priority_class_names():
    world = World(priorityThreshold={"name": "gold"})
    world.put("priorityclasses", {"metadata": {"name": "gold"}, "value": 1000})
    async with world:
        pod = world.deploy("web", 3)[0]
        job = world.migrate(pod, metadata=GATED)
        await sleep(2)
        assert world.state(job) == ("Running", "Gated")

        world.patch("pods", pod, {"spec": {"priority": 1000}})
        open_gate(world, job)
        await sleep(2)

        assert (world.evicted, world.state(job)) == ([], FORBIDDEN)
        assert "is not below 1000" in world.objects[JOBS][job]["status"]["message"]


async def test_a_missing_priority_class_protects_every_pod():
    async with World(priorityThreshold={"name": "gold"}) as world:
        lowest, forced, _ = world.deploy("web", 3)
        world.patch("pods", lowest, {"spec": {"priority": -1000}})
        world.patch("pods", forced, {"metadata": {"annotations": {names.FORCE: "true"}}})
        refused = world.migrate(lowest)
        world.migrate(forced)
        await sleep(2)

        assert (world.evicted, world.state(refused)) == ([], FORBIDDEN)
        assert "no PriorityClass 'gold'" in world.objects[JOBS][refused]["status"]["message"]

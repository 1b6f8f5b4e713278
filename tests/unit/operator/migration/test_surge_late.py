"""A hand-over after the old pod has left, and its ReplicaSet has started an extra one."""

from asyncio import sleep

import pytest

from berth_core.apis import surge
from berth_core.apis.workloadspread.names import DELETION_COST
from berth_core.kube.client import ApiError
from berth_core.objects.records import timestamp
from berth_operator.migration.modes.surge.documents import LOWEST_COST
from berth_operator.migration.modes.surge.sweeper import SurgeSweeper
from tests.support.migration_world import JOBS, READY, UNREADY, World
from tests.support.objects import node_document
from tests.support.surge_world import SPREAD, annotations, controller, deploy, ready_on, replacement, terminate

pytestmark = pytest.mark.looptime
CORDONED = {"spec": {"unschedulable": True}}
GRACE = {"gracePeriodSeconds": 77}


def born(world, pod, ago=0):
    world.patch("pods", pod, {"metadata": {"creationTimestamp": timestamp(world.now() - ago)}})
    return pod


def start_pod(world, node, *, ready=True):
    """A pod that the ReplicaSet has only now created."""
    pod, template = world.add_pod("web", node, ready=ready), world.objects["replicasets"]["web"]["spec"]["template"]
    world.patch("pods", pod, {"spec": template["spec"] | {"nodeName": node}})
    return born(world, pod)


def cheapest(world):
    return [name for name in world.objects["pods"] if annotations(world, name).get(DELETION_COST) == LOWEST_COST]


def deploy_two(world, **spec):
    """The old pod on a1, and its sibling on b1."""
    return [born(world, pod, ago=60) for pod in deploy(world, "a1", "b1", **spec)]


def leave_while_down(world, old, node="a1", *, ready=True):
    """The old pod leaves while no operator runs. Returns the ReplicaSet's own new pod."""
    world.kill()
    world.remove("pods", old)
    return start_pod(world, node, ready=ready)


async def evicted_while_down(world, *, ready=True):
    old, _ = deploy_two(world)
    _, new = await ready_on(world, "b1", old)
    return new, leave_while_down(world, old, ready=ready)


@pytest.mark.parametrize("ready", [True, False])
async def test_the_pod_that_a_replica_set_has_started_for_an_evicted_one_is_the_cheapest_until_it_has_chosen(ready):
    async with World() as world:
        new, extra = await evicted_while_down(world, ready=ready)
        at_hand_over = []
        world.hook = lambda *call: call[:3] == ("PATCH", "pods", new) and at_hand_over.extend(cheapest(world))
        world.start()
        await sleep(30)
        assert (at_hand_over, cheapest(world), controller(world, new)) == ([extra], [extra], "ReplicaSet")

        world.patch("replicasets", "web", {"spec": {"replicas": 3}})
        await sleep(5)

        assert cheapest(world) == []


@pytest.mark.parametrize("node", ["a1", ""], ids=["placed", "not yet placed"])
@pytest.mark.parametrize("evicted", ["by its job", "by a drainer", "as its job is deleted"])
async def test_a_prompt_hand_over_lets_the_replica_set_show_its_pod_first(evicted, node):
    async with World() as world:
        old, _ = deploy_two(world)
        job, new = await ready_on(world, "b1", old)
        if evicted == "by its job":
            change = {"metadata": {"annotations": {"berth.dev/wait-before": None}}, "spec": {"deleteOptions": GRACE}}
            world.patch(JOBS, job, change)
        else:
            terminate(world, old)
        if evicted == "as its job is deleted":
            world.remove(JOBS, job)
        await sleep(0.5)
        assert controller(world, new) == "Deployment"

        extra = start_pod(world, node, ready=False)
        await sleep(0.1)

        assert (controller(world, new), cheapest(world)) == ("ReplicaSet", [extra])


async def test_a_hand_over_that_is_tried_again_does_not_wait_again():
    async with World() as world:
        old, _ = deploy_two(world)
        _, new = await ready_on(world, "b1", old)
        terminate(world, old)
        await sleep(0.1)

        def conflict(*call):
            if call[:3] == ("PATCH", "pods", new) and "touched" not in annotations(world, new):
                world.patch("pods", new, {"metadata": {"annotations": {"touched": "yes"}}})

        world.hook = conflict
        extra = start_pod(world, "", ready=False)
        await sleep(0.6)

        assert "touched" in annotations(world, new)
        assert (controller(world, new), cheapest(world)) == ("ReplicaSet", [extra])


async def test_an_aborted_job_does_not_call_a_replacement_kept_that_is_then_deleted():
    async with World() as world:
        old, _ = deploy_two(world)
        job, new = await ready_on(world, "b1", old)
        world.patch("nodes", "b1", CORDONED)
        terminate(world, old)
        await sleep(0.1)
        world.patch(JOBS, job, {"metadata": {"annotations": {"berth.dev/abort": "no"}}})
        await sleep(0.1)
        start_pod(world, "a2")
        await sleep(3)

        assert controller(world, new) is None
        assert "is kept" not in str(world.objects[JOBS][job]["status"])


async def test_a_job_that_is_aborted_over_a_restart_says_that_its_replacement_is_kept():
    async with World() as world:
        old, _ = deploy_two(world)
        job, new = await ready_on(world, "b1", old)
        world.patch("pods", old, UNREADY)

        def refuse_status(*call):
            if call[:2] == ("PATCH", JOBS):
                raise ApiError(500, "not now")

        world.hook = refuse_status
        world.patch(JOBS, job, {"metadata": {"annotations": {"berth.dev/abort": "no"}}})
        await sleep(0.5)
        assert (controller(world, new), world.state(job)[0]) == ("ReplicaSet", "Running")
        world.kill()
        world.hook = lambda *call: None
        world.start()
        await sleep(2)

        assert world.state(job) == ("Aborted", "Withdrawn")
        assert "is kept, as its ReplicaSet lacks" in str(world.objects[JOBS][job]["status"]["conditions"])


async def test_a_replacement_that_loses_its_annotation_while_its_hand_over_waits_is_deleted():
    async with World() as world:
        old, _ = deploy_two(world)
        job, new = await ready_on(world, "b1", old)
        world.remove("pods", old)
        await sleep(0.3)
        world.patch("pods", new, {"metadata": {"annotations": {surge.REPLACEMENT: None}}})
        await sleep(2)

        assert controller(world, new) is None
        assert world.objects[JOBS][job]["status"]["message"].endswith("its replacement has gone since")


async def test_a_replacement_that_its_replica_set_has_released_since_the_hand_over_stays():
    async with World() as world:
        old, _ = deploy_two(world)
        _, new = await ready_on(world, "b1", old)
        terminate(world, old)
        await sleep(2)
        assert controller(world, new) == "ReplicaSet"

        world.patch("pods", new, {"metadata": {"ownerReferences": None}})
        world.remove("pods", old)
        await sleep(2)

        assert "deletionTimestamp" not in world.objects["pods"][new]["metadata"]


async def test_a_replica_set_that_starts_no_pod_holds_the_hand_over_up_for_a_second_whatever_its_siblings_do():
    async with World() as world:
        old, sibling = deploy_two(world)
        _, new = await ready_on(world, "b1", old)
        terminate(world, old)
        await sleep(0.8)
        world.patch("pods", sibling, {"metadata": {"annotations": {"touched": "yes"}}})
        await sleep(0.3)

        assert (controller(world, new), cheapest(world)) == ("ReplicaSet", [])


async def test_a_pod_that_the_replica_set_is_about_to_remove_does_not_make_up_for_the_old_one():
    async with World() as world:
        old, sibling = deploy_two(world)
        _, new = await ready_on(world, "b1", old)
        world.patch("pods", sibling, {"metadata": {"annotations": {surge.REPLACES: "another"}}})
        doomed = start_pod(world, "a1")
        world.patch("pods", doomed, {"metadata": {"annotations": {DELETION_COST: LOWEST_COST, surge.OWN_COST: ""}}})
        terminate(world, old)
        await sleep(0.5)
        assert controller(world, new) == "Deployment"

        world.remove("pods", doomed)
        extra = start_pod(world, "a1", ready=False)
        await sleep(0.1)

        assert (controller(world, new), cheapest(world)) == ("ReplicaSet", [extra])


@pytest.mark.parametrize(
    "change", [{"metadata": {"annotations": {"berth.dev/abort": "no"}}}, {"spec": {"paused": True}}]
)
async def test_a_move_that_has_happened_succeeds_despite_an_abort_or_a_pause_while_its_hand_over_waits(change):
    async with World() as world:
        old, _ = deploy_two(world)
        job, new = await ready_on(world, "b1", old)
        world.remove("pods", old)
        await sleep(0.5)
        world.patch(JOBS, job, change)
        await sleep(1)
        assert controller(world, new) == "ReplicaSet"

        world.patch(JOBS, job, {"spec": {"paused": False}})
        await sleep(1)

        assert world.objects[JOBS][job]["status"]["message"] == f"pod default/{new} runs on b1"


async def test_a_scale_up_while_the_hand_over_waits_counts():
    async with World() as world:
        old, _ = deploy_two(world)
        _, new = await ready_on(world, "b1", old)
        terminate(world, old)
        await sleep(0.5)
        world.patch("replicasets", "web", {"spec": {"replicas": 3}})
        start_pod(world, "a1", ready=False)
        world.requests.clear()
        await sleep(1)

        assert controller(world, new) == "ReplicaSet"
        assert {call[2] for call in world.requests if call[:2] == ("PATCH", "pods")} == {new}


async def test_hand_overs_that_wait_hold_no_worker(monkeypatch):
    monkeypatch.setattr(SurgeSweeper, "workers", 1)
    async with World(maxMigratingPerNode=3, maxMigratingPerWorkload=3) as world:
        pods = [born(world, pod, ago=60) for pod in deploy(world, "a1", "a1", "a1")]
        world.patch("deployments", "web", {"spec": {"strategy": {"rollingUpdate": {"maxSurge": 3}}}})
        moves = [await ready_on(world, "b1", pod) for pod in pods]
        world.kill()
        for pod, (job, _) in zip(pods, moves, strict=True):
            world.remove("pods", pod)
            world.remove(JOBS, job)
        world.start()
        await sleep(1.5)

        assert [controller(world, new) for _, new in moves] == ["ReplicaSet"] * 3


async def test_an_unready_replacement_is_deleted_although_its_replica_set_cannot_be_read():
    async with World() as world:
        old, _ = deploy_two(world)
        job = world.migrate(old, mode="SurgeFirst")
        await sleep(2)
        new = replacement(world, job)

        def fail(*call):
            if call[:2] == ("GET", "replicasets"):
                raise ApiError(500, "etcd is slow")

        world.hook = fail
        world.remove(JOBS, job)
        await sleep(1)

        assert controller(world, new) is None


async def test_a_job_does_not_name_a_replacement_that_has_gone_while_its_hand_over_waited():
    async with World() as world:
        old, _ = deploy_two(world)
        job, new = await ready_on(world, "b1", old)
        world.remove("pods", old)
        await sleep(0.5)
        world.remove("pods", new)
        await sleep(2)

        assert world.objects[JOBS][job]["status"]["message"].endswith("its replacement has gone since")


async def test_a_refused_cost_does_not_hold_up_the_hand_over():
    async with World() as world:
        new, extra = await evicted_while_down(world)

        def refuse(*call):
            if call[:3] == ("PATCH", "pods", extra):
                raise ApiError(403, "denied by a policy")

        world.hook = refuse
        world.start()
        await sleep(2)

        assert (controller(world, new), cheapest(world)) == ("ReplicaSet", [])


@pytest.mark.parametrize(("wanted", "made_way"), [(2, [0, 1]), (3, [1]), (4, [])])
async def test_the_newest_pods_make_way_and_only_those_that_the_replica_set_has_to_spare(wanted, made_way):
    async with World() as world:
        new, first = await evicted_while_down(world)
        await sleep(2)
        started = [first, start_pod(world, "a2")]
        await sleep(2)
        moved = start_pod(world, "a2")
        world.patch("pods", moved, {"metadata": {"annotations": {surge.REPLACES: "another"}}})
        world.patch("replicasets", "web", {"spec": {"replicas": wanted + 1}})
        world.start()
        await sleep(2)

        assert (cheapest(world), controller(world, new)) == ([started[each] for each in made_way], "ReplicaSet")


@pytest.mark.parametrize(
    ("lands", "extra", "cordoned", "kept"),
    [
        ("a2", "b1", None, True),
        ("b1", "a2", None, False),
        ("a1", "a2", None, False),
        ("a2", "a1", "a2", True),
        ("a2", "a3", "a2", False),
        ("a2", "b1", "a2", True),
    ],
    ids=["good", "breaks the spread", "source", "both are bad", "cordoned", "cordoned, but keeps the spread"],
)
async def test_of_a_replacement_that_nobody_has_checked_and_an_extra_pod_the_better_placed_stays(
    lands, extra, cordoned, kept
):
    async with World() as world:
        old, _ = deploy_two(world, topologySpreadConstraints=[SPREAD])
        world.put("nodes", node_document("a3", labels={"zone": "a"}))
        job = world.migrate(old, mode="SurgeFirst")
        await sleep(2)
        new, started = replacement(world, job), leave_while_down(world, old, extra)
        world.patch("pods", new, {"spec": {"nodeName": lands}} | READY)
        if cordoned:
            world.patch("nodes", cordoned, CORDONED)
        world.start()
        await sleep(5)

        assert (controller(world, new), cheapest(world)) == (("ReplicaSet", [started]) if kept else (None, []))
        assert ("runs on" in world.objects[JOBS][job]["status"]["message"]) is kept


async def beside_an_unready_sibling(world, node):
    old, sibling = deploy_two(world, topologySpreadConstraints=[SPREAD])
    _, new = await ready_on(world, "a2", old)
    since = {"type": "Ready", "status": "True", "lastTransitionTime": timestamp(world.now())}
    world.patch("pods", new, {"status": {"conditions": [since]}})
    extra = leave_while_down(world, old, node)
    world.patch("pods", sibling, UNREADY)
    world.start()
    await sleep(30)
    return new, extra, sibling


@pytest.mark.parametrize("until", ["it is Ready", "its node is lost", "an hour has passed"])
async def test_a_hand_over_waits_while_it_would_remove_the_only_pod_of_a_zone(until):
    async with World() as world:
        new, extra, sibling = await beside_an_unready_sibling(world, "a1")
        assert (controller(world, new), cheapest(world)) == ("Deployment", [])

        if until == "it is Ready":
            world.patch("pods", sibling, READY)
        elif until == "its node is lost":
            world.patch("nodes", "b1", UNREADY)
        await sleep(3600 if until == "an hour has passed" else 2)

        assert (controller(world, new), cheapest(world)) == ("ReplicaSet", [extra])


async def test_a_hand_over_does_not_wait_if_the_extra_pod_can_take_the_unready_ones_place():
    async with World() as world:
        new, _, _ = await beside_an_unready_sibling(world, "b1")

        assert controller(world, new) == "ReplicaSet"

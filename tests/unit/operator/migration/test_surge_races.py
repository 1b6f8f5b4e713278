"""A surge beside a kill, a quota and another drainer."""

import json
from asyncio import sleep

import pytest

from berth_core.apis import reservation, surge
from berth_core.apis.workloadspread.names import DELETION_COST
from berth_core.kube.client import ApiError
from tests.support.migration_world import JOBS, READY, World
from tests.support.objects import pod_document
from tests.support.surge_world import (
    DRAIN,
    SPREAD,
    annotations,
    controller,
    deploy,
    ready_on,
    removing,
    replacement,
    terminate,
)

pytestmark = pytest.mark.looptime
FULL = "exceeded quota: q, requested: pods=1, used: pods=2, limited: pods=2"
WAITING = ("Running", "WaitForReplacement")


def limit_to_two_pods(world):
    def quota(method, kind, *_):
        if (method, kind) == ("POST", "pods") and len(world.objects["pods"]) >= 2:
            raise ApiError(403, FULL)

    world.hook = quota


async def test_a_kill_after_the_creation_does_not_leave_the_job_with_a_quota_that_it_has_filled_itself():
    async with World() as world:
        limit_to_two_pods(world)
        world.after = lambda *call: call[:2] == ("POST", "pods") and world.kill()
        job = world.migrate(*deploy(world, "a1"), mode="SurgeFirst")
        await sleep(2)
        world.after = lambda *_: None
        world.start()
        await sleep(10)

        assert world.state(job) == WAITING
        assert surge.REPLACEMENT in world.objects["pods"][replacement(world, job)]["metadata"]["labels"]


async def test_a_job_waits_for_the_quota_that_its_last_replacement_is_about_to_free():
    async with World() as world:
        limit_to_two_pods(world)
        job = world.migrate(*deploy(world, "a1"), mode="SurgeFirst")
        await sleep(2)
        terminate(world, first := replacement(world, job))
        await sleep(30)
        assert world.state(job) == WAITING

        world.remove("pods", first)
        await sleep(2)
        assert replacement(world, job) in world.objects["pods"]


@pytest.mark.parametrize(("evicted", "kind"), [(True, "ReplicaSet"), (False, None)])
async def test_an_abort_keeps_a_ready_replacement_for_a_sibling_that_has_no_successor_yet(evicted, kind):
    async with World() as world:
        old, sibling = deploy(world, "a1", "a1")
        job, new = await ready_on(world, "b1", old)
        terminate(world, sibling)
        if not evicted:
            world.patch("replicasets", "web", {"spec": {"replicas": 1}})
        world.patch(JOBS, job, {"metadata": {"annotations": {"berth.dev/abort": "no"}}})
        await sleep(2)

        assert (world.state(job)[0], controller(world, new)) == ("Aborted", kind)


async def test_a_ready_replacement_is_kept_if_a_siblings_eviction_makes_its_node_a_wrong_one():
    async with World() as world:
        old, sibling, _ = deploy(world, "a1", "a1", "b1", topologySpreadConstraints=[SPREAD])
        job, new = await ready_on(world, "b1", old)
        terminate(world, sibling)
        world.add_pod("web", "", ready=False)
        world.patch("pods", new, {"metadata": {"labels": {"wakes": "the-job"}}})
        await sleep(2)

        assert (controller(world, new), replacement(world, job) != new) == ("ReplicaSet", True)


async def test_a_surge_whose_pod_another_drainer_has_evicted_does_not_yield_its_slot():
    async with World(maxMigratingPerWorkload=2, evictAllBarePods=True) as world:
        pods = deploy(world, "a1", "a1", "b1")
        world.patch("deployments", "web", {"spec": {"strategy": {"rollingUpdate": {"maxSurge": 2}}}})
        surges = [(await ready_on(world, "b1", pod))[0] for pod in pods[:2]]
        terminate(world, pods[1])
        world.put("pods", pod_document("other", node="a1", patch={"metadata": {"namespace": "other"}}))
        world.migrate("other", podRef={"namespace": "other"})
        await sleep(2)
        world.remove("pods", pods[1])
        await sleep(2)

        assert (world.state(surges[1])[0], world.evicted) == ("Succeeded", ["other"])


async def test_a_job_goes_on_if_its_pod_loses_the_lowest_cost_and_the_replica_set_removes_the_replacement():
    async with World() as world:
        (old,) = deploy(world, "a1")
        job, new = await removing(world, old)
        assert (controller(world, new), world.evicted) == ("ReplicaSet", [])

        world.patch("pods", old, {"metadata": {"annotations": {DELETION_COST: None, surge.OWN_COST: None}}})
        world.remove("pods", new)
        await sleep(2)

        assert (world.state(job), controller(world, replacement(world, job))) == (WAITING, "Deployment")


@pytest.mark.parametrize("own", [None, "7"])
async def test_the_pod_started_for_a_detached_one_is_the_cheapest_only_until_its_replica_set_has_chosen(own):
    async with World() as world:
        (started,) = deploy(world, "a1")
        old, owners = world.add_pod("web", "a2"), world.objects["replicasets"]["web"]["metadata"]
        uid = world.objects["pods"][old]["metadata"]["uid"]
        mark = json.dumps({"podUid": uid, "replicaSet": "web", "replicaSetUid": owners["uid"]})
        world.patch("pods", started, {"metadata": {"annotations": {surge.REPLACES: uid, DELETION_COST: own}}})
        detached = {"annotations": {"berth.dev/surge": mark}, "ownerReferences": owners["ownerReferences"]}
        world.patch("pods", old, {"metadata": detached})
        await sleep(30)
        assert (controller(world, old), int(annotations(world, started)[DELETION_COST]) < 0) == ("ReplicaSet", True)

        world.patch("replicasets", "web", {"spec": {"replicas": 2}})
        await sleep(5)

        assert annotations(world, started) == {surge.REPLACES: uid} | ({DELETION_COST: own} if own else {})


@pytest.mark.parametrize("part", ["labels", "annotations"])
async def test_a_replacement_that_loses_its_mark_does_not_outlive_its_job(part):
    async with World() as world:
        (old,) = deploy(world, "a1")
        job, new = await ready_on(world, "b1", old)

        world.patch("pods", new, {"metadata": {part: {surge.REPLACEMENT: None}}})
        await sleep(2)
        world.abort(job)
        await sleep(2)

        assert list(world.objects["pods"]) == [old]


@pytest.mark.parametrize(("after", "ends"), [(1, ("Succeeded", None)), (60, ("Failed", "MissingPod"))])
async def test_only_a_pod_that_goes_just_after_a_hand_over_was_removed_for_the_job(after, ends):
    async with World() as world:
        (old,) = deploy(world, "a1")
        job, first = await removing(world, old)
        for kind in ("replicasets", "deployments"):
            world.patch(kind, "web", {"spec": {"replicas": 2}})
        await sleep(2)
        second = replacement(world, job)
        assert second != first
        world.patch("pods", second, {"spec": {"nodeName": "a2"}})
        await sleep(after)

        world.remove("pods", old)
        await sleep(2)

        assert world.state(job) == ends


@pytest.mark.parametrize(("restarts", "evicts"), [(0, True), (3, False)])
async def test_a_replacement_that_crashes_is_not_taken_for_a_leaders_standby(restarts, evicts):
    async with World() as world:
        (old,) = deploy(world, "a1")
        world.patch("deployments", "web", {"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}})
        job = world.migrate(old, mode="Auto", metadata=DRAIN)
        await sleep(2)

        running = {"phase": "Running", "containerStatuses": [{"name": "main", "restartCount": restarts}]}
        world.patch("pods", replacement(world, job), {"spec": {"nodeName": "b1"}, "status": running})
        await sleep(100)

        assert world.evicted == [old] * evicts
        assert (world.state(job) == ("Failed", "ReplacementNotReady")) is not evicts


@pytest.mark.parametrize(("wanted", "kind"), [(2, "ReplicaSet"), (1, None)])
async def test_a_starting_replacement_outlives_its_old_pod_only_if_the_replica_set_lacks_a_pod(wanted, kind):
    async with World() as world:
        old, _ = deploy(world, "a1", "a2")
        job = world.migrate(old, mode="SurgeFirst")
        await sleep(2)
        world.patch("pods", new := replacement(world, job), {"spec": {"nodeName": "b1"}})
        await sleep(2)

        world.patch("replicasets", "web", {"spec": {"replicas": wanted}})
        terminate(world, old)
        await sleep(2)

        assert controller(world, new) == kind


async def starting_replacement(world):
    """A surge that leaves the eviction to a drainer, and its replacement, which has a node and is not Ready."""
    old, *_ = deploy(world, "a1", "a2", "a2", "a2")
    job = world.migrate(old, mode="SurgeFirst", metadata={"annotations": {"berth.dev/wait-before": "Eviction"}})
    await sleep(2)
    world.patch("pods", new := replacement(world, job), {"spec": {"nodeName": "b1"}, "status": {"phase": "Running"}})
    await sleep(2)
    return job, old, new


async def test_another_job_may_evict_a_replacement_that_is_not_ready():
    async with World() as world:
        _, _, new = await starting_replacement(world)

        world.migrate(new, mode="EvictDirectly", metadata=DRAIN)
        await sleep(5)

        assert world.evicted == [new]


@pytest.mark.parametrize("ready_at", ["the start", "the last read", "the eviction"])
async def test_no_other_job_evicts_a_ready_replacement_before_its_hand_over(ready_at):
    async with World() as world:
        surging, old, new = await starting_replacement(world)
        trigger = {"the last read": ("GET", "pods", new, ""), "the eviction": ("POST", "pods", new, "eviction")}
        if ready_at in trigger:
            world.hook = lambda *call: call == trigger[ready_at] and world.patch("pods", new, READY)
        else:
            world.patch("pods", new, READY)

        job = world.migrate(new, mode="EvictDirectly", metadata=DRAIN)
        await sleep(10)

        assert (world.evicted, world.state(job)) == ([], ("Pending", "PodAlreadyMigrating"))
        world.hook = lambda *_: None
        world.patch(JOBS, surging, {"metadata": {"annotations": {"berth.dev/wait-before": None}}})
        await sleep(2)
        world.remove("pods", old)
        await sleep(10)
        assert (world.state(surging)[0], world.evicted[-1:]) == ("Succeeded", [new])


async def test_a_job_that_finds_a_replacement_ready_waits_for_the_caches_to_show_that():
    async with World() as world:
        _, _, new = await starting_replacement(world)
        world.lagging.add("pods")
        world.patch("pods", new, READY)

        world.migrate(new, mode="EvictDirectly", metadata=DRAIN)
        world.requests.clear()
        await sleep(10)

        assert world.evicted == []
        assert sum(each[0] == "PATCH" for each in world.requests) < 10


async def test_room_is_held_for_a_replacement_only_once_it_is_its_replica_sets():
    async with World() as world:
        surging, old, new = await starting_replacement(world)
        job = world.migrate(new, mode="ReservationFirst", metadata=DRAIN)
        await sleep(2)
        assert (world.state(job), world.placeholders()) == (("Pending", "PodAlreadyMigrating"), [])

        world.patch("pods", new, READY)
        world.patch(JOBS, surging, {"metadata": {"annotations": {"berth.dev/wait-before": None}}})
        await sleep(2)
        world.remove("pods", old)
        await sleep(5)

        (held,) = world.placeholders()
        assert json.loads(annotations(world, held)[reservation.RESERVATION])["controller"]["kind"] == "ReplicaSet"


@pytest.mark.parametrize(
    ("metadata", "ends"), [(DRAIN, ("Aborted", "MissingPod")), ({}, ("Failed", "ForbiddenMigratePod"))]
)
async def test_a_drains_job_for_a_pod_that_is_leaving_anyway_is_no_failure(metadata, ends):
    async with World() as world:
        old, _ = deploy(world, "a1", "a1")
        terminate(world, old)

        job = world.migrate(old, mode="Auto", metadata=metadata)
        await sleep(2)

        assert world.state(job) == ends

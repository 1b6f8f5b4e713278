"""A surge beside a kill, a quota and another drainer."""

import json
from asyncio import sleep

import pytest

from berth_core.apis import surge
from berth_core.apis.workloadspread.names import DELETION_COST
from berth_core.kube.client import ApiError
from berth_core.objects.records import timestamp
from tests.support.migration_world import JOBS, READY, World
from tests.support.objects import metadata, node_document, pod_document

pytestmark = pytest.mark.looptime
WEB = {"matchLabels": {"app": "web"}}
SPREAD = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": WEB}
FULL = "exceeded quota: q, requested: pods=1, used: pods=2, limited: pods=2"
WAITING = ("Running", "WaitForReplacement")


def deploy(world, *nodes, **spec):
    """A Deployment with a pod on each of these nodes, of a1, a2 and b1, whose zone is their first letter."""
    for name in ("a1", "a2", "b1"):
        world.put("nodes", node_document(name, labels={"zone": name[0]}))
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod_document("web", node="")["spec"] | spec}
    wanted = {"replicas": len(nodes), "selector": WEB, "template": template}
    named = {"name": "web", "namespace": "default"}
    strategy = {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}}}
    uid = world.put("deployments", {"metadata": named, "spec": wanted | strategy})["metadata"]["uid"]
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": uid, "controller": True}
    world.put("replicasets", {"metadata": named | {"ownerReferences": [owner]}, "spec": wanted})
    return [world.add_pod("web", node) for node in nodes]


def replacement(world, job):
    return world.objects[JOBS][job]["status"]["podRef"]["name"]


def terminate(world, pod):
    world.patch("pods", pod, {"metadata": {"deletionTimestamp": timestamp(world.now())}})


def controller(world, pod):
    """The kind of the pod's controller, or None if the pod is gone."""
    found = world.objects["pods"].get(pod)
    return found and found["metadata"]["ownerReferences"][0]["kind"]


def limit_to_two_pods(world):
    def quota(method, kind, *_):
        if (method, kind) == ("POST", "pods") and len(world.objects["pods"]) >= 2:
            raise ApiError(403, FULL)

    world.hook = quota


async def ready_on(world, node, pod):
    """A job that leaves the eviction to a drainer, and its Ready replacement."""
    job = world.migrate(pod, mode="SurgeFirst", metadata={"annotations": {"berth.dev/wait-before": "Eviction"}})
    await sleep(2)
    world.patch("pods", new := replacement(world, job), {"spec": {"nodeName": node}} | READY)
    await sleep(2)
    assert world.state(job) == ("Running", "Gated")
    return job, new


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


async def removing(world, pod):
    """A job that has begun to remove the pod, and its Ready replacement on b1."""
    job, new = await ready_on(world, "b1", pod)
    world.patch(JOBS, job, {"metadata": {"annotations": {"berth.dev/wait-before": None}}})
    await sleep(2)
    return job, new


def annotations(world, pod):
    return world.objects["pods"][pod]["metadata"].get("annotations", {})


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


@pytest.mark.parametrize("old_pod_leaves", [False, True])
async def test_no_hand_over_makes_a_replica_set_remove_a_pod_that_an_outage_has_cut_off(old_pod_leaves):
    def report(status):
        ready = {"status": {"conditions": [{"type": "Ready", "status": status}]}}
        for node in ("a1", "b1", "b2"):
            world.patch("nodes", node, ready)
        return ready

    async with World() as world:
        pod, sibling = deploy(world, "a1", "b1")
        world.put("nodes", node_document("b2"))
        job, new = await ready_on(world, "a2", pod)
        world.patch("pods", sibling, report("Unknown"))
        if old_pod_leaves:
            world.add_pod("web", "b2", ready=False)
            world.remove("pods", pod)
        else:
            world.abort(job)
        await sleep(30)
        assert controller(world, new) == "Deployment"

        report("True")
        await sleep(2)
        assert controller(world, new) == "ReplicaSet"

"""What a surge puts on its pod and its node, and that none of it stays."""

from asyncio import sleep

import pytest

from berth_core.apis import surge
from berth_core.apis.podmigrationjob import names
from tests.support.migration_world import JOBS, World
from tests.support.migrations import job_document
from tests.support.objects import node_document

pytestmark = pytest.mark.looptime


def only_replica(world):
    """A Deployment's pod on n1."""
    world.objects["deployments"], world.delivered["deployments"] = {}, 0
    world.put("nodes", node_document("n1"))
    spec = {"replicas": 1, "strategy": {"rollingUpdate": {"maxSurge": 1}}}
    deployment = world.put("deployments", {"metadata": {"name": "web", "namespace": "default"}, "spec": spec})
    (pod,) = world.deploy("web", 1)
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": deployment["metadata"]["uid"]}
    world.patch("replicasets", "web", {"metadata": {"ownerReferences": [owner | {"controller": True}]}})
    return pod


@pytest.mark.parametrize(
    ("annotations", "marked"), [({}, True), ({names.WAIT_BEFORE: names.WaitPoint.EVICTION}, False)]
)
async def test_an_empty_dir_is_called_safe_to_evict_only_if_the_job_would_evict_it(annotations, marked):
    async with World(reservation={"fenceSeconds": 0}) as world:
        pod = only_replica(world)
        world.patch("pods", pod, {"spec": {"volumes": [{"name": "data", "emptyDir": {}}]}})
        job = job_document("move", "default", pod, mode="SurgeFirst")
        job["metadata"]["annotations"] = annotations | {names.ALLOW: "emptyDir"}
        world.put(JOBS, job)
        await sleep(10)

        found = world.objects["pods"][pod]["metadata"]["annotations"]
        assert (surge.SURGE in found, names.SAFE_TO_EVICT in found) == (True, marked)


async def test_a_pod_that_another_drainer_takes_too_early_leaves_its_replacement_and_no_taint():
    async with World(reservation={"fenceSeconds": 0}) as world:
        pod = only_replica(world)
        job = world.migrate(pod, mode="SurgeFirst")
        await sleep(10)
        replacement = world.add_pod("web", "", ready=False)
        await sleep(2)
        assert world.objects["nodes"]["n1"]["spec"]["taints"]

        world.patch("pods", pod, {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})
        await sleep(2)

        assert world.state(job) == ("Failed", "MissingPod")
        assert not world.objects["nodes"]["n1"]["spec"].get("taints")
        assert list(world.objects["pods"][replacement]["metadata"]["annotations"]) == [surge.REPLACES]

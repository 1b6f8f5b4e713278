"""A Deployment that can surge in a `World`, and the steps of its surge."""

from asyncio import sleep

from berth_core.objects.records import timestamp
from tests.support.migration_world import JOBS, READY
from tests.support.objects import node_document, pod_document

WEB = {"matchLabels": {"app": "web"}}
SPREAD = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": WEB}
DRAIN = {"annotations": {"berth.dev/origin": "Drain", "berth.dev/drained-node": "a1"}}
"""The metadata of a job that drains a1."""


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


def annotations(world, pod):
    return world.objects["pods"][pod]["metadata"].get("annotations", {})


def controller(world, pod):
    """The kind of the pod's controller, or None if the pod is gone."""
    found = world.objects["pods"].get(pod)
    return found and found["metadata"]["ownerReferences"][0]["kind"]


async def ready_on(world, node, pod):
    """A job that leaves the eviction to a drainer, and its Ready replacement."""
    job = world.migrate(pod, mode="SurgeFirst", metadata={"annotations": {"berth.dev/wait-before": "Eviction"}})
    await sleep(2)
    world.patch("pods", new := replacement(world, job), {"spec": {"nodeName": node}} | READY)
    await sleep(2)
    assert world.state(job) == ("Running", "Gated")
    return job, new


async def removing(world, pod):
    """A job that has begun to remove the pod, and its Ready replacement on b1."""
    job, new = await ready_on(world, "b1", pod)
    world.patch(JOBS, job, {"metadata": {"annotations": {"berth.dev/wait-before": None}}})
    await sleep(2)
    return job, new

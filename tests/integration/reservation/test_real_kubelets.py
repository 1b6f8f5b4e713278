"""A move between NUMA nodes, which real kubelets must admit."""

import pytest

from berth_core.kube.resources import PODS, TOPOLOGIES
from tests.support import reservation
from tests.support.kubelet import node
from tests.support.reservation import HOSTNAME, condition, name_of
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, node.needs_namespaces]


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(simulator=False, scheduler=False, **reservation.parts(handOverSeconds=90))


def pinned(name, cpu):
    return {"name": name, "image": "app:1", "resources": {"limits": {"cpu": cpu, "memory": "256Mi"}}}


def test_the_replacement_is_admitted_to_the_one_zone_that_its_placeholder_held(scene):
    """The target has 7 CPUs free beside the placeholder, so only its zones keep a second pod of 5 out."""
    kube, target = scene.kube, {HOSTNAME: scene["b"]}
    shape = {"initContainers": [pinned("setup", "5")], "containers": [pinned("app", "5")]}

    def real(name):
        machine, settings = node.machine(2, cores=8), node.settings("single-numa-node")
        return node.RealNode(scene.cluster, scene[name], machine, settings, labels=scene.own)

    with real("a") as a, real("b") as b, kube.record(PODS, namespace="") as seen:
        for each in (a, b):
            each.wait_ready()
            each.start_agent()
            wait_until(lambda each=each: kube.get(TOPOLOGIES, each.name))
        scene.workload("resident", containers=[pinned("app", "3")], nodeSelector=target)
        kube.patch("Node", b.name, {"spec": {"unschedulable": True}})
        victim = scene.workload(terminationGracePeriodSeconds=1, **shape)[0]
        kube.patch("Node", b.name, {"spec": {"unschedulable": False}})
        scene.forbid_disruption()
        job = scene.migrate(victim)
        scene.reaches(job, "ReservationScheduled")
        scene.pod("rival", {"app": "rival"}, nodeSelector=target, **shape)
        wait_until(lambda: "Berth: " in condition(kube.get(PODS, "rival"), "PodScheduled")["message"])

        scene.allow_disruption()

        scene.ends(job, timeout=120)
        assert (scene.where(), scene.where("rival")) == (["b"], [""])
        ended = {name_of(victim), scene.placeholder_key(job).partition("/")[2]}
        failed = [pod for _, pod in seen.events if pod["status"].get("phase") == "Failed"]
        assert [pod["status"] for pod in failed if pod["status"].get("reason") or name_of(pod) not in ended] == []

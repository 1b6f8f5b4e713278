"""Real kubelets and agents put a plan to the test, while rivals of both schedulers want the room."""

import contextlib

import pytest

from berth_core.kube.resources import MIGRATION_JOBS, NODES, PODS, TOPOLOGIES
from tests.support.defrag import DefragScenario, rivals
from tests.support.kubelet import node
from tests.support.memory_cluster import pinned
from tests.support.migrations import is_available
from tests.support.waiting import stays, wait_until

pytestmark = [pytest.mark.slow, node.needs_namespaces]
APPS = {"web": 2, "api": 3}


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(simulator=False, settings={"defrag": {"waitSeconds": 0}})


@pytest.fixture
def scenario(cluster, kube):
    """Zone 0 has 7 CPUs. On node a, a pod of 7 needs a replica of each app to leave it."""
    scenario = DefragScenario(cluster, kube)
    hardware = node.machine(2, cores=8), node.settings("single-numa-node")
    with contextlib.ExitStack() as stack:
        real = [stack.enter_context(node.RealNode(cluster, scenario[n], *hardware, labels=scenario.own)) for n in "ab"]
        for each in real:
            each.wait_ready()
            each.start_agent()
            wait_until(lambda each=each: kube.get(TOPOLOGIES, each.name))
        kube.patch(NODES, scenario["b"], {"spec": {"unschedulable": True}})
        for app, cpu in APPS.items():
            scenario.workload(app, containers=[pinned(cpu)], terminationGracePeriodSeconds=1)
            spec = {"selector": {"matchLabels": {"app": app}}, "minAvailable": 1}
            kube.create({"kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec})
        scenario.settle("rock", 3, "a")
        kube.patch(NODES, scenario["a"], {"spec": {"unschedulable": True}})
        kube.patch(NODES, scenario["b"], {"spec": {"unschedulable": False}})
        for app in APPS:
            kube.patch("Deployment", app, {"spec": {"replicas": 2}})
            scenario.ready(app, 2)
            wait_until(lambda app=app: kube.get("PodDisruptionBudget", app)["status"]["disruptionsAllowed"])
        scenario.settle("stone", 5, "b")
        kube.patch(NODES, scenario["a"], {"spec": {"unschedulable": False}})
        yield scenario
        kube.delete_all(MIGRATION_JOBS)
    kube.delete_all(NODES)


def by_the_command(scenario):
    """With the default settings, so both pods surge."""
    scenario.apply()


def by_an_operator_that_is_killed_between_the_evictions(scenario):
    scenario.opt_in()
    reserving = {"automatic": True, "surge": False}
    slow = scenario.cluster.run("operator", settings={"defrag": reserving, "migration": {"evictQPS": 0.01}})
    wait_until(scenario.evicted, timeout=90)
    slow.kill()
    wait_until(lambda: sum(scenario.where(app).count("a") for app in APPS), equals=1)
    stays(
        lambda: (len(scenario.evicted()), scenario.is_tainted(), scenario.where("large")),
        equals=(1, True, [""]),
        seconds=2,
    )
    scenario.cluster.run("operator", settings={"defrag": {"automatic": True}})


@pytest.mark.parametrize("start", [by_the_command, by_an_operator_that_is_killed_between_the_evictions])
def test_the_waiting_pod_gets_the_zone_and_no_pod_fails(scenario, start):
    """Each rival fits node a only once pods have left it."""
    with (
        scenario.kube.record(PODS, namespace="") as recording,
        rivals(scenario, pinned_cpus=6, shared_cpus=8) as theirs,
    ):
        scenario.refused(7)
        start(scenario)
        assert scenario.results() == [("Succeeded", "Placed")] * 2
        scenario.ready("large")
        assert (scenario.where("large"), scenario.evicted(), set(theirs.where("rival"))) == (
            ["a"],
            [] if start is by_the_command else ["api", "web"],  # a surged pod is removed by its ReplicaSet
            {""},
        )

    assert [pod["status"] for _, pod in recording.events if pod["status"].get("phase") == "Failed"] == []
    for moment in recording.snapshots():
        own = [pod for pod in moment.values() if pod["metadata"]["namespace"] == scenario.kube.namespace]
        available = {pod["metadata"]["labels"]["app"] for pod in own if is_available(pod)}
        assert available >= APPS.keys() or not any(pod["metadata"]["name"] == "large" for pod in own)

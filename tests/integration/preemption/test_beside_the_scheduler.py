"""The operator and kube-scheduler both preempt, but never both for one pod. The nodes are simulated."""

import pytest

from berth_core.apis import nominations, preemption
from berth_core.kube.resources import NODES, PODS, TOPOLOGIES
from tests.support.defrag import DefragScenario, rivals
from tests.support.memory_cluster import pinned
from tests.support.migrations import DELETE_AFTER
from tests.support.reservation import HOSTNAME, condition, name_of
from tests.support.waiting import wait_until

PRIORITIES = {"low": 10, "mid": 100, "high": 100000}


@pytest.fixture(scope="module")
def cluster(start_cluster):
    cluster = start_cluster(settings={"preemption": {"answerSeconds": 6}})
    for name, value in PRIORITIES.items():
        cluster.kube.add_priority_class(name, value)
    return cluster


@pytest.fixture
def scenario(cluster, kube):
    yield DefragScenario(cluster, kube)
    kube.delete_all(NODES)


def fill(scenario, node, priority, *sizes):
    """A node with two zones of 8 CPUs, and its pods, each in the lowest zone that fits."""
    scenario.node(node, 16, topology={})
    wait_until(lambda: scenario.kube.get(TOPOLOGIES, scenario[node]))
    for number, cpus in enumerate(sizes):
        name, here = f"{node}{number}", {HOSTNAME: scenario[node]}
        scenario.pod(name, {"app": name}, containers=[pinned(cpus)], priorityClassName=priority, nodeSelector=here)
        scenario.ready(name)


def victims(scenario, count):
    wait_until(lambda: len(scenario.events("Preempted")), equals=count)
    return sorted(event["involvedObject"]["name"] for event in scenario.events("Preempted"))


def test_three_replicas_preempt_the_least_important_pods_that_no_budget_protects(scenario):
    fill(scenario, "a", "low", 5, 5)
    fill(scenario, "b", "low", 4, 4, 4, 4)
    fill(scenario, "c", "mid", 8, 8)
    scenario.forbid_disruption("a0")

    scenario.workload("urgent", 3, containers=[pinned(8)], priorityClassName="high", wait=False)

    wait_until(lambda: scenario.where("urgent"), equals=["a", "b", "b"], timeout=60)
    scenario.ready("urgent", 3)
    assert victims(scenario, 5) == ["a1", "b0", "b1", "b2", "b3"]
    assert {name_of(pod) for pod in scenario.kube.list(PODS)} >= {"a0", "c0", "c1"}


def closed(scenario):
    taints = (taint for node in scenario.kube.list(NODES) for taint in node["spec"].get("taints", ()))
    return [taint["key"] for taint in taints if taint["effect"] == "NoSchedule"]


def nominated(scenario):
    found = scenario.kube.list(PODS, labels=nominations.NODE, namespace="")
    return [pod["status"].get("nominatedNodeName") for pod in found]


def stops_in(scenario, pod, seconds):
    scenario.kube.patch(PODS, pod, {"metadata": {"annotations": {DELETE_AFTER: str(seconds)}}})


@pytest.mark.slow
def test_a_tenant_that_preempts_its_own_slow_pod_closes_no_node_to_others(cluster, scenario):
    scenario.node("a", 16, topology={})
    scenario.pod("slow", {"app": "slow"}, cpu="10m", terminationGracePeriodSeconds=590)
    scenario.ready("slow")
    stops_in(scenario, "slow", 590)
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "slow"}}}
    repels = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    scenario.pod("eager", {"app": "eager"}, containers=[pinned(1)], priorityClassName="low", affinity=repels)
    assert victims(scenario, 1) == ["slow"]

    others = DefragScenario(cluster, cluster.new_namespace())
    here = {"nodeSelector": {"scene": scenario.kube.namespace}}
    others.pod("important", {"app": "bystander"}, scheduler="default-scheduler", priorityClassName="mid", **here)
    others.pod("plain", {"app": "bystander"}, scheduler="default-scheduler", **here)
    others.pod("pinned", {"app": "bystander"}, containers=[pinned(2)], **here)

    others.ready("bystander", 3)
    assert (closed(scenario), scenario.where("eager")) == ([], [""])
    stops_in(scenario, "slow", 0)
    scenario.ready("eager")


@pytest.mark.slow
def test_on_a_node_that_is_open_again_the_preemptor_wins_against_rivals_of_both_schedulers(scenario):
    fill(scenario, "a", "low", 2, 6, 1)
    scenario.forbid_disruption("a0")
    scenario.kube.delete(PODS, "a1", gracePeriodSeconds=0)
    stops_in(scenario, "a2", 590)
    scenario.pod("urgent", {"app": "urgent"}, containers=[pinned(8)], priorityClassName="high")
    assert victims(scenario, 1) == ["a2"]
    wait_until(lambda: (nominated(scenario), closed(scenario)), equals=([scenario["a"]], []))

    # Either rival fits the node as it is now.
    with rivals(scenario, pinned_cpus=7, shared_cpus=9) as theirs:
        here = {"nodeSelector": {"scene": scenario.kube.namespace}}
        theirs.pod("other-zone", {"app": "bystander"}, containers=[pinned(2)], **here)
        theirs.ready("bystander")

        stops_in(scenario, "a2", 0)
        scenario.ready("urgent")
        assert set(theirs.where("rival")) == {""}

    wait_until(lambda: nominated(scenario), equals=[])


@pytest.mark.slow
def test_a_plan_opens_its_node_and_hands_the_room_to_a_pod_of_the_default_scheduler(scenario):
    scenario.node("a", 8)
    (slow, other) = (scenario.workload(app, 1, cpu="3", scheduler="default-scheduler")[0] for app in ("web", "api"))
    scenario.node("b", 4)
    for pod in (slow, other):
        stops_in(scenario, name_of(pod), 590)
    scenario.pod("large", {"app": "large"}, cpu="5", scheduler="default-scheduler")
    wait_until(lambda: condition(scenario.kube.get(PODS, "large"), "PodScheduled")["reason"])
    scenario.apply()
    (leaving,) = wait_until(lambda: [p for p in scenario.kube.list(PODS) if "deletionTimestamp" in p["metadata"]])
    wait_until(lambda: (nominated(scenario), closed(scenario)), equals=([scenario["a"]], []))
    scenario.pod("rival", {"app": "rival"}, cpu="2", scheduler="default-scheduler")
    wait_until(lambda: condition(scenario.kube.get(PODS, "rival"), "PodScheduled")["reason"])

    stops_in(scenario, name_of(leaving), 0)

    scenario.ready("large")
    assert (scenario.results(), scenario.where("rival")) == ([("Succeeded", "Placed")], [""])


@pytest.mark.slow
def test_the_source_of_a_slow_pod_opens_while_room_is_held_for_its_replacement(scenario):
    scenario.node("a", 4)
    (pod,) = scenario.workload("db", kind="StatefulSet", scheduler="default-scheduler")
    scenario.node("b", 4)
    stops_in(scenario, name_of(pod), 590)
    job = scenario.migrate(pod, annotations={"berth.dev/allow": "force"})
    wait_until(lambda: "deletionTimestamp" in scenario.kube.get(PODS, name_of(pod))["metadata"])

    scenario.pod("plain", {"app": "plain"}, scheduler="default-scheduler", nodeSelector={HOSTNAME: scenario["a"]})

    wait_until(lambda: scenario.where("plain"), equals=["a"], timeout=60)
    stops_in(scenario, name_of(pod), 0)
    wait_until(lambda: (scenario.status(job)["phase"], scenario.where("db")), equals=("Succeeded", ["b"]))


def test_without_the_operator_the_scheduler_preempts(cluster, scenario):
    cluster["operator"].kill()
    fill(scenario, "a", "low", 8, 8)

    scenario.pod("urgent", {"app": "urgent"}, containers=[pinned(8)], priorityClassName="high")

    (pod,) = scenario.ready("urgent")
    assert (pod["metadata"]["annotations"][preemption.CHOOSER], len(victims(scenario, 1))) == (preemption.ASKED, 1)

"""Repacking GPU nodes with the default settings, for pods of the default scheduler, and without the topology CRD."""

import json

import pytest

from berth_core.kube.resources import CRDS, NODES, PODS, TOPOLOGIES
from tests.support.defrag import DefragScenario
from tests.support.migrations import is_available
from tests.support.reservation import condition
from tests.support.waiting import wait_until

GPU = "nvidia.com/gpu"
SINGLES = ("search", "speech")


@pytest.fixture(scope="module")
def cluster(start_cluster):
    cluster = start_cluster(operator=False)
    cluster.kube.delete(CRDS, TOPOLOGIES.full_name)
    wait_until(lambda: cluster.kube.get(CRDS, TOPOLOGIES.full_name) is None)
    cluster.run("operator")
    return cluster


def asking(gpus):
    container = {"name": "app", "image": "app:1", "resources": {"limits": {GPU: str(gpus)}}}
    return {"containers": [container], "scheduler": "default-scheduler", "terminationGracePeriodSeconds": 1}


def add_node(scenario, name):
    size = {GPU: "4"}
    scenario.node(name, 8, patch={"status": {"capacity": size, "allocatable": size}})


def test_four_gpus_that_are_free_on_four_nodes_go_to_one_pod_and_no_only_replica_goes_down(cluster, kube):
    scenario = DefragScenario(cluster, kube)
    add_node(scenario, "a")
    for app in SINGLES:
        scenario.workload(app, **asking(1))
    scenario.forbid_disruption("search")
    scenario.workload("index", kind="StatefulSet", **asking(1))
    kube.patch(NODES, scenario["a"], {"spec": {"unschedulable": True}})
    for name, taken in (("b", 1), ("c", 3), ("d", 3)):
        add_node(scenario, name)
        scenario.pod(f"rock-{name}", {"app": name}, nodeName=scenario[name], **asking(taken))
        scenario.ready(name)
        if name == "b":
            kube.patch("StatefulSet", "index", {"spec": {"replicas": 3}})
            scenario.ready("index", 3)
    kube.patch(NODES, scenario["a"], {"spec": {"unschedulable": False}})
    scenario.pod("large", {"app": "large"}, **asking(4))
    wait_until(lambda: f"4 Insufficient {GPU}" in condition(kube.get(PODS, "large"), "PodScheduled")["message"])

    (report,) = json.loads(scenario.berth("-o", "json").stdout)["items"]
    surges = {move["pod"].partition("/")[2].partition("-")[0]: move["surge"] for move in report["moves"]}
    assert surges == {"search": True, "speech": True, "index": False}, report
    assert [(each["freeBefore"][GPU], each["freeAfterMoves"][GPU]) for each in report["totals"]] == [
        (1, 4),
        *[(1, 0)] * 3,
    ]
    with kube.record(PODS) as recording:
        done = scenario.berth("large", "--apply", "--wait")
        assert (done.returncode, "ended: Placed" in done.stdout) == (0, True), done.stdout + done.stderr

    assert scenario.results() == [("Succeeded", "Placed")] * 3
    assert (scenario.where("large"), scenario.evicted()) == (["a"], ["index"]), (
        "a surged pod is removed by its ReplicaSet"
    )
    for moment in list(recording.snapshots())[len(kube.list(PODS)) :]:
        assert {pod["metadata"]["labels"]["app"] for pod in moment.values() if is_available(pod)} >= set(SINGLES)

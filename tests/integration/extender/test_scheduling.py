"""The extender behind the real kube-scheduler. The tests write the topologies, so those change only when told to."""

import collections
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from berth_core.kube.resources import NODES, PODS, TOPOLOGIES
from berth_sandbox.nodes import records
from tests.support.extender import pinned_pod, topology
from tests.support.waiting import stays, wait_until


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(operator=False, scheduler=False, controller_manager=False)


@pytest.fixture(autouse=True)
def _no_nodes(cluster):
    for kind in (NODES, TOPOLOGIES):
        cluster.kube.delete_all(kind)
    wait_until(lambda: cluster.metrics("extender").value("berth_extender_topologies"), equals=0)


def add_nodes(cluster, count, *free, simulated=True, **more):
    def add(name):
        cluster.kube.create(topology(name, *free, **more))
        cluster.add_node(name, patch=None if simulated else {"metadata": {"labels": {records.SIMULATED: None}}})

    names = [f"n{number:04}" for number in range(count)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, names))
    wait_until(lambda: cluster.metrics("extender").value("berth_extender_topologies"), equals=count)
    return names


def publish(kube, node, *free, **more):
    kube.patch(TOPOLOGIES, node, {key: topology(node, *free, **more)[key] for key in ("attributes", "zones")})


def node_of(kube, name):
    return kube.get(PODS, name)["spec"].get("nodeName")


def refusal(pod):
    conditions = pod["status"].get("conditions", ())
    return next((each["message"] for each in conditions if each.get("reason") == "Unschedulable"), "")


def await_refusal(kube, name):
    wait_until(lambda: "Berth: no NUMA zone" in refusal(kube.get(PODS, name)), f"the refusal of {name}")


@pytest.mark.parametrize(
    ("pods", "killed"), [([], False), ([], True), (None, True)], ids=["plain", "killed", "killed without fingerprints"]
)
def test_a_burst_on_frozen_data_fills_each_zone_once(cluster, kube, pods, killed):
    names = add_nodes(cluster, 20, 8, 8, pods=pods)

    def per_node():
        return collections.Counter(filter(None, (pod["spec"].get("nodeName") for pod in kube.list(PODS))))

    for number in range(60):
        kube.create(pinned_pod(f"p{number}", 5))
        if killed and number == 14:
            wait_until(lambda: per_node().total() >= 12)
        if killed and number == 24:
            cluster["extender"].kill()
            assert 12 <= per_node().total() < 40
    cluster["extender"].start()

    wait_until(per_node, equals=dict.fromkeys(names, 2), timeout=60)
    wait_until(lambda: sum("Berth: " in refusal(pod) for pod in kube.list(PODS)), equals=20, timeout=60)
    assert per_node() == dict.fromkeys(names, 2)
    assert cluster.metrics("extender").value("berth_extender_ledger_charges") == 40


def test_two_replicas_wake_a_pod_without_a_fight(cluster, kube, record_property):
    (node,) = add_nodes(cluster, 1, 4, 4)
    kube.create(pinned_pod("waiting", 5))
    await_refusal(kube, "waiting")
    standby = cluster.run("extender", name="extender-2")
    try:
        version = kube.get(PODS, "waiting")["metadata"]["resourceVersion"]
        stays(lambda: kube.get(PODS, "waiting")["metadata"]["resourceVersion"], equals=version, seconds=2)

        started = time.monotonic()
        publish(kube, node, 4, 8)
        wait_until(lambda: node_of(kube, "waiting"), equals=node, timeout=10, every=0.01)
        record_property("seconds_to_bind", time.monotonic() - started)

        assert len(cluster.writes(resource="pods/status", namespace=kube.namespace, code=200)) == 1
    finally:
        standby.stop()


def test_a_node_that_a_built_in_filter_rejects_causes_no_loop(cluster, kube):
    split, busy = add_nodes(cluster, 2, 4, 4)
    publish(kube, busy, 8, 8)
    rival, pod = pinned_pod("rival", 0, nodeName=busy), pinned_pod("waiting", 5)
    rival["metadata"]["labels"] = {"app": "rival"}
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "rival"}}}
    pod["spec"]["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    kube.create(rival)
    wait_until(lambda: kube.get(PODS, "rival")["status"]["phase"], equals="Running")
    kube.create(pod)
    await_refusal(kube, "waiting")

    def nominations():
        return len(cluster.writes(resource="pods/status", namespace=kube.namespace, code=200))

    wait_until(nominations)
    stays(lambda: nominations() <= 7, seconds=4)
    publish(kube, split, 8, 4)
    wait_until(lambda: node_of(kube, "waiting"), equals=split, timeout=10)


def test_preemption_evicts_only_where_a_zone_comes_free(cluster, kube):
    futile, useful = add_nodes(cluster, 2, 8, 8)
    for name, value in (("lowest", -20), ("low", -10)):
        kube.add_priority_class(name, value)
    # The scheduler prefers the lowest victims, which would leave 3 CPUs in each zone.
    tenants = {
        futile: [(5, ""), (3, "lowest"), (5, ""), (3, "lowest")],
        useful: [(5, "low"), (3, ""), (8, "")],
    }
    numbers = itertools.count()
    for node, pods in tenants.items():
        names = [f"tenant-{next(numbers)}" for _ in pods]
        for name, (cpus, priority) in zip(names, pods, strict=True):
            kube.create(pinned_pod(name, cpus, nodeName=node, priorityClassName=priority))
        wait_until(lambda: {pod["status"]["phase"] for pod in kube.list(PODS)}, equals={"Running"})
        publish(kube, node, 0, 0, pods=[f"{kube.namespace}/{name}" for name in names])
    wait_until(lambda: cluster.metrics("extender").value("berth_extender_ledger_charges"), equals=0)

    kube.create(pinned_pod("urgent", 5))
    wait_until(lambda: kube.get(PODS, "tenant-4") is None)
    await_refusal(kube, "urgent")
    publish(kube, useful, 5, 0, pods=[f"{kube.namespace}/tenant-{number}" for number in (5, 6)])

    wait_until(lambda: node_of(kube, "urgent"), equals=useful, timeout=10)
    assert len([pod for pod in kube.list(PODS) if "deletionTimestamp" not in pod["metadata"]]) == 7


@pytest.mark.slow
def test_the_only_fitting_node_of_a_thousand_is_found_at_once(cluster, kube, record_property):
    names = add_nodes(cluster, 1000, 4, 4, simulated=False)
    seconds = []
    for attempt, node in enumerate((names[777], names[3], names[500])):
        name = f"waiting-{attempt}"
        kube.create(pinned_pod(name, 5))
        await_refusal(kube, name)
        version = kube.get(PODS, name)["metadata"]["resourceVersion"]
        stays(lambda name=name: kube.get(PODS, name)["metadata"]["resourceVersion"], equals=version, seconds=1)

        started = time.monotonic()
        publish(kube, node, 4, 8)
        wait_until(lambda name=name: node_of(kube, name), equals=node, timeout=10, every=0.01)
        seconds.append(time.monotonic() - started)

    record_property("seconds_to_bind", max(seconds))
    assert sorted(seconds)[1] < 2

"""`berth agent` beside a real kubelet, with no more rights than the chart gives it."""

import json
import time

import pytest

from berth_core.kube.resources import NODES, PODS, TOPOLOGIES
from berth_core.numa import fingerprint, topology
from berth_core.numa.machine import Policies, Policy, Scope, Stock
from tests.support.cluster import API_SERVER_ALONE
from tests.support.kubelet import books, node, oracle
from tests.support.kubelet.scenarios import GPU
from tests.support.waiting import stays, wait_until

pytestmark = node.needs_namespaces
GI = 1 << 30
SETTINGS = node.settings("best-effort", topologyManagerPolicyOptions={"prefer-closest-numa-nodes": "true"})


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(**API_SERVER_ALONE)


@pytest.fixture(scope="module")
def n1(cluster):
    rules = [
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]},
        {"apiGroups": [TOPOLOGIES.group], "resources": [TOPOLOGIES.plural], "verbs": ["get", "create", "update"]},
    ]
    cluster.kube.create({"kind": "ServiceAccount", "metadata": {"name": "agent"}})
    cluster.kube.create({"kind": "ClusterRole", "metadata": {"name": "agent"}, "rules": rules})
    cluster.kubectl("create", "clusterrolebinding", "agent", "--clusterrole=agent", "--serviceaccount=default:agent")
    with node.RealNode(cluster, "n1", node.machine(cores=4, threads=2, devices={GPU: 2}), SETTINGS) as real:
        real.wait_ready()
        real.start_agent(settings={"repairSeconds": 1}, kubeconfig=cluster.kubeconfig_of("default", "agent"))
        yield real


@pytest.fixture(autouse=True)
def empty(kube, n1):
    wait_until(lambda: published(kube).fingerprint, equals=fingerprint.of([]))
    return published(kube)


def published(kube):
    document = kube.get(TOPOLOGIES, "n1")
    assert document
    return topology.decode(json.dumps(document).encode())


def available(kube, resource):
    return [zone.resources[resource].available for zone in published(kube).machine.zones]


def container(name, cpu, memory, **more):
    return {"name": name, "resources": {"limits": {"cpu": str(cpu), "memory": memory, **more}}}


def run(kube, n1, name, *containers, init=()):
    spec = {"containers": list(containers), "initContainers": list(init), "restartPolicy": "Never"}
    pod = oracle.offer(kube, n1, name, spec)
    assert pod["status"]["phase"] == "Running"
    return pod["metadata"]["uid"]


def wait_for_books(kube, n1, pods):
    """Until the object shows exactly these pods (name to UID), with the numbers in the kubelet's own checkpoints."""

    def shown():
        record = published(kube)
        assert record.fingerprint == fingerprint.of(f"{kube.namespace}/{name}" for name in pods)
        assert [
            {"resources": {n: s._asdict() for n, s in zone.resources.items()}, "memoryGroup": list(zone.memory_group)}
            for zone in record.machine.zones
        ] == books.zones(n1, pods.values())
        return True

    wait_until(shown)


def test_it_publishes_the_machine_under_its_node(kube, n1, empty):
    wait_for_books(kube, n1, {})
    assert empty.machine.policies == Policies(Policy.BEST_EFFORT, prefer_closest=True, threads_per_core=2)
    assert empty.machine.layout.distances == ((10, 32), (32, 10))
    assert empty.machine.free_cores == (3, 4)
    assert not empty.inferred
    (owner,) = kube.get(TOPOLOGIES, "n1")["metadata"]["ownerReferences"]
    assert (owner["kind"], owner["uid"]) == ("Node", kube.get(NODES, "n1")["metadata"]["uid"])


def test_a_change_shows_promptly(kube, n1, record_property):
    began = time.monotonic()
    kube.create(oracle.pod_document("a", {"containers": [container("app", 2, "1Gi")]}, nodeName="n1"))
    wait_until(lambda: available(kube, "cpu"), equals=[5, 8], every=0.02)
    seconds = time.monotonic() - began

    record_property("seconds_from_creation_to_topology", seconds)
    assert seconds < 5


@pytest.mark.slow
def test_nothing_is_written_while_no_holding_changes(kube, n1, empty):
    run(kube, n1, "shared", {"name": "app"})

    stays(lambda: published(kube).version, equals=empty.version, seconds=2.5)


@pytest.mark.slow
def test_what_a_finished_init_container_still_holds_is_not_available(kube, n1):
    uid = run(kube, n1, "a", container("app", 2, "1Gi"), init=[container("prepare", 6, "8Gi", **{GPU: "1"})])

    wait_for_books(kube, n1, {"a": uid})
    assert [available(kube, each) for each in ("cpu", GPU, "memory")] == [[1, 8], [1, 2], [14 * GI, 16 * GI]]


@pytest.mark.slow
def test_a_dead_pod_is_released_before_the_kubelet_sweeps_it(kube, n1):
    pods = {name: run(kube, n1, name, container("app", 2, size)) for name, size in (("wide", "20Gi"), ("next", "2Gi"))}
    wait_for_books(kube, n1, pods)
    n1.runtime.finish(f"{kube.namespace}/wide")
    wait_until(lambda: published(kube).fingerprint, equals=fingerprint.of([f"{kube.namespace}/next"]))
    before_the_sweep = published(kube).machine

    assert books.holdings(n1, pods.pop("wide"))["app"]["memory"]
    oracle.sweep(kube, n1, "sweep")
    wait_for_books(kube, n1, pods)
    assert published(kube).machine == before_the_sweep
    assert before_the_sweep.groups == (0b11, 0b11)


@pytest.mark.slow
def test_a_device_that_only_an_init_container_holds_comes_back_with_the_pod(kube, n1):
    run(kube, n1, "a", {"name": "app"}, init=[{"name": "prepare", "resources": {"limits": {GPU: "2"}}}])
    wait_until(lambda: available(kube, GPU), equals=[0, 2])

    n1.runtime.finish(f"{kube.namespace}/a")
    wait_until(lambda: available(kube, GPU), equals=[2, 2])


@pytest.mark.slow
def test_an_unhealthy_device_stays_in_the_capacity(kube, n1):
    n1.plugins[GPU].set_unhealthy("z0d0")
    try:
        wait_until(lambda: published(kube).machine.zones[0].resources[GPU], equals=Stock(2, 1, 1))
    finally:
        n1.plugins[GPU].set_unhealthy()
    wait_until(lambda: available(kube, GPU), equals=[2, 2])


@pytest.mark.slow
def test_it_repairs_its_object(kube, empty):
    kube.patch(TOPOLOGIES, "n1", {"zones": [], "metadata": {"labels": {"team": "a"}}})
    wait_until(lambda: published(kube).machine, equals=empty.machine)
    assert kube.get(TOPOLOGIES, "n1")["metadata"]["labels"] == {"team": "a"}

    kube.delete(TOPOLOGIES, "n1")
    wait_until(lambda: published(kube).machine, equals=empty.machine)


@pytest.mark.slow
def test_the_object_passes_to_a_node_that_is_made_anew(cluster, kube, n1):
    """A second agent on the same kubelet, which is also denied the checkpoints."""
    paths = {"podResourcesSocket": f"{n1.home}/pod-resources/kubelet.sock", "kubeletConfig": f"{n1.home}/config.yaml"}
    settings = {"kubeletRoot": f"{n1.root}/absent", "sysfs": f"{n1.root}/sys", "repairSeconds": 0.5, **paths}
    wait_for_books(kube, n1, {"a": run(kube, n1, "a", container("app", 10, "20Gi", **{GPU: "1"}))})
    agent = cluster.run("agent", "--node-name=twin", name="agent-twin", settings={"agent": settings}, wait=False)
    wait_until(lambda: "the cluster has no Node of that name" in agent.output(), timeout=60)

    for _ in range(2):
        uid = kube.create({"kind": "Node", "metadata": {"name": "twin"}})["metadata"]["uid"]
        wait_until(lambda: (kube.get(TOPOLOGIES, "twin") or {})["metadata"]["ownerReferences"][0]["uid"], equals=uid)
        assert kube.get(TOPOLOGIES, "twin")["zones"] == kube.get(TOPOLOGIES, "n1")["zones"]
        kube.delete(NODES, "twin")
        kube.delete(TOPOLOGIES, "twin")  # as the garbage collector would
    assert agent.stop() == 0


@pytest.mark.parametrize("version", ["v1alpha1", "v1alpha2"])
def test_the_crd_takes_a_stock_exporters_object(cluster, kube, version):
    resources = [
        {"name": "cpu", "capacity": "32", "allocatable": 30, "available": "12"},
        {"name": "memory", "capacity": "65775784Ki", "allocatable": "66179149824", "available": "1.5e9"},
    ]
    zone = {"name": "node-0", "type": "Node", "costs": [{"name": "node-0", "value": 10}], "resources": resources}
    document = {"apiVersion": f"{TOPOLOGIES.group}/{version}", "kind": TOPOLOGIES.kind, "metadata": {"name": version}}
    document |= {"topologyPolicies": ["SingleNUMANodePodLevel"], "zones": [zone]}

    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(document))

    machine = topology.decode(json.dumps(kube.get(TOPOLOGIES, version)).encode()).machine
    assert machine.policies == Policies(Policy.SINGLE_NUMA_NODE, Scope.POD)
    assert machine.free == ((12,), (1_500_000_000,))


@pytest.mark.slow
def test_it_follows_a_kubelet_through_a_restart(cluster, kube, n1):
    pods = {"a": run(kube, n1, "a", container("app", 4, "4Gi"))}
    wait_for_books(kube, n1, pods)
    with kube.record(TOPOLOGIES) as seen:
        n1.kubelet.kill()
        wait_until(lambda: cluster.metrics("agent-n1").value("berth_agent_kubelet_up"), equals=0)
        n1.configure(SETTINGS | {"topologyManagerScope": "pod"})
        n1.start()
        wait_until(lambda: published(kube).machine.policies.scope, equals=Scope.POD)
        pods["b"] = run(kube, n1, "b", container("app", 2, "1Gi"))
        wait_for_books(kube, n1, pods)

    assert kube.get(PODS, "a")["status"]["phase"] == "Running"
    for state in seen.states("n1"):
        assert topology.decode(json.dumps(state).encode()).machine.zones[0].resources["cpu"].available <= 3

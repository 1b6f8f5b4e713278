import json

import pytest

from berth_core.errors import BerthError
from berth_core.kube.resources import NODES, PODS, TOPOLOGIES
from berth_core.numa import topology
from berth_sandbox import manifests
from berth_sandbox.nodes import records
from tests.support.objects import encoded
from tests.support.waiting import stays, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(operator=False, extender=False)


def pod(name, node, *, cpu="0", annotations=None, **metadata):
    size = {"cpu": cpu, "memory": "1Gi"}
    return {
        "kind": "Pod",
        "metadata": {"name": name, "annotations": annotations or {}, **metadata},
        "spec": {"nodeName": node, "containers": [{"name": "app", "image": "app:1", "resources": {"limits": size}}]},
    }


def state(document):
    status = document["status"]
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in status.get("conditions", ()))
    return "Ready" if ready else status.get("reason", status["phase"])


def test_a_node_added_with_kubectl_runs_a_deployment(cluster, kube):
    node = "{apiVersion: v1, kind: Node, metadata: {name: plain, labels: {berth.dev/simulated: 'true'}}}"
    cluster.kubectl("apply", "-f", "-", stdin=node)
    cluster.kubectl("create", "deployment", "web", "--image=app:1", "--replicas=3", "-n", kube.namespace)

    wait_until(lambda: kube.get("Deployment", "web")["status"]["availableReplicas"], equals=3)
    assert all(each["status"]["startTime"] for each in kube.list(PODS))
    assert cluster.kubectl("get", "pods", "-n", kube.namespace).count("1/1     Running") == 3

    with kube.record(PODS) as seen:
        kube.delete("Deployment", "web")
        wait_until(lambda: list(seen.snapshots())[-1], equals={})
    assert [state(each) for change, each in seen.events if change == "DELETED"] == ["Failed"] * 3


def test_a_jobs_failure_policy_sees_how_a_killed_pod_ended(cluster, kube):
    cluster.add_node("batch")
    rule = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [143]}}
    template = {"spec": pod("", "batch")["spec"] | {"restartPolicy": "Never"}}
    spec = {"podFailurePolicy": {"rules": [rule]}, "template": template}
    kube.create({"kind": "Job", "metadata": {"name": "train"}, "spec": spec})
    wait_until(lambda: [state(each) for each in kube.list(PODS)], equals=["Ready"])

    kube.delete_all(PODS)

    wait_until(lambda: kube.get("Job", "train")["status"]["conditions"][0]["reason"], equals="PodFailurePolicy")


def test_a_lost_node_is_tainted_reaps_nothing_and_can_come_back(cluster, kube):
    def node():
        found = kube.get(NODES, "spot")
        return found["status"]["conditions"][0]["status"], [each["effect"] for each in found["spec"]["taints"]]

    cluster.add_node("spot", patch={"spec": {"taints": [{"key": "spot", "effect": "PreferNoSchedule"}]}})
    hasty = pod("hasty", "spot")
    hasty["spec"]["tolerations"] = [{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}]
    kube.create(hasty)
    kube.create(pod("patient", "spot"))
    wait_until(lambda: [state(each) for each in kube.list(PODS)], equals=["Ready"] * 2)

    kube.patch(NODES, "spot", {"metadata": {"annotations": {records.LOST: "true", records.NOTICED_AFTER: "0.2"}}})
    wait_until(node, equals=("Unknown", ["PreferNoSchedule", "NoSchedule", "NoExecute"]))
    kube.create(pod("late", "spot"))
    wait_until(lambda: kube.get(PODS, "hasty")["metadata"]["deletionTimestamp"])
    wait_until(lambda: [state(each) for each in kube.list(PODS)], equals=["Running", "Pending", "Running"])

    kube.patch(NODES, "spot", {"metadata": {"annotations": {records.LOST: None}}})
    wait_until(node, equals=("True", ["PreferNoSchedule"]))
    wait_until(lambda: [state(each) for each in kube.list(PODS)], equals=["Ready"] * 2)


def test_an_unmarked_node_is_left_alone(cluster, kube):
    kube.create({"kind": "Node", "metadata": {"name": "bare"}})
    cluster.add_node("marked")
    kube.create(pod("on-bare", "bare"))
    kube.create(pod("on-marked", "marked"))

    wait_until(lambda: state(kube.get(PODS, "on-marked")), equals="Ready")
    assert state(kube.get(PODS, "on-bare")) == "Pending"
    assert "conditions" not in kube.get(NODES, "bare")["status"]


def test_annotations_hold_back_readiness_and_deletion(cluster, kube):
    cluster.add_node("slow")
    kube.create(pod("web", "slow", annotations={records.READY_AFTER: "never", records.DELETE_AFTER: "never"}))
    wait_until(lambda: state(kube.get(PODS, "web")), equals="Running")

    kube.patch(PODS, "web", {"metadata": {"annotations": {records.READY_AFTER: "1"}}})
    wait_until(lambda: state(kube.get(PODS, "web")), equals="Ready")

    kube.delete(PODS, "web")
    stays(lambda: state(kube.get(PODS, "web")), equals="Ready", seconds=1)
    kube.patch(PODS, "web", {"metadata": {"annotations": {records.DELETE_AFTER: None}}})
    wait_until(lambda: kube.get(PODS, "web") is None)


def test_the_topology_follows_the_pods_unless_it_is_frozen(cluster, kube):
    def free_cpus():
        document = kube.get(TOPOLOGIES, "numa")
        assert document
        return [zone.resources["cpu"].available for zone in topology.decode(encoded(document)).machine.zones]

    cluster.add_node("numa", cpu=16, topology={"zones": 2})
    for name, cpu in (("a", "5"), ("b", "6"), ("c", "4")):
        kube.create(pod(name, "numa", cpu=cpu))
    wait_until(lambda: [state(each) for each in kube.list(PODS)], equals=["Ready", "Ready", "TopologyAffinityError"])
    wait_until(free_cpus, equals=[3, 2])

    settled = kube.get(TOPOLOGIES, "numa")
    kube.patch(NODES, "numa", {"metadata": {"labels": {"changes": "nothing"}}})
    stays(lambda: kube.get(TOPOLOGIES, "numa"), equals=settled, seconds=0.5)
    kube.patch(NODES, "numa", {"metadata": {"annotations": {records.TOPOLOGY_FROZEN: "true"}}})
    kube.delete(PODS, "a")
    wait_until(lambda: kube.get(PODS, "a") is None)
    assert free_cpus() == [3, 2]

    kube.patch(NODES, "numa", {"metadata": {"annotations": {records.TOPOLOGY_FROZEN: None}}})
    wait_until(free_cpus, equals=[8, 2])
    kube.delete(NODES, "numa")
    wait_until(lambda: kube.get(TOPOLOGIES, "numa") is None)


def test_nodes_carry_on_after_the_api_server_restarts(cluster, kube):
    cluster.add_node("small", cpu=4)
    kube.create(pod("first", "small", cpu="3"))
    wait_until(lambda: state(kube.get(PODS, "first")), equals="Ready")

    cluster["apiserver"].restart()
    kube.create(pod("second", "small", cpu="3"))

    wait_until(lambda: state(kube.get(PODS, "second")), equals="OutOfcpu")


def test_a_service_account_has_only_the_rights_it_was_given(cluster, kube):
    limited = f"--kubeconfig={cluster.kubeconfig_of(kube.namespace, 'default')}"

    assert f"system:serviceaccount:{kube.namespace}:default" in cluster.kubectl(limited, "auth", "whoami")
    with pytest.raises(BerthError, match="pods is forbidden"):
        cluster.kubectl(limited, "get", "pods")


@pytest.mark.parametrize(
    ("user", "allowed", "forbidden"),
    [
        ("berth-operator", "update leases/berth-operator", "update leases/other"),
        ("berth-operator", "patch nodes", "get secrets"),
        ("berth-extender", "list pods", "delete pods"),
    ],
)
def test_berth_has_the_charts_rights_and_no_more(cluster, user, allowed, forbidden):
    ask = (f"--kubeconfig={cluster.plane.kubeconfigs[user]}", "auth", "can-i")

    assert cluster.kubectl(*ask, *allowed.split()) == "yes\n"
    with pytest.raises(BerthError):
        cluster.kubectl(*ask, *forbidden.split())


def test_a_node_is_tainted_while_it_is_cordoned(cluster, kube):
    def taints():
        return [f"{each['key']}:{each['effect']}" for each in kube.get("Node", "closing")["spec"]["taints"]]

    cluster.add_node("closing", patch={"spec": {"taints": [{"key": "spot", "effect": "NoSchedule"}]}})

    cluster.kubectl("cordon", "closing")
    wait_until(taints, equals=["spot:NoSchedule", "node.kubernetes.io/unschedulable:NoSchedule"])
    cluster.kubectl("uncordon", "closing")
    wait_until(taints, equals=["spot:NoSchedule"])


def test_only_berths_writes_are_counted(cluster, kube):
    as_berth = f"--kubeconfig={cluster.plane.kubeconfigs['berth-agent']}"
    cluster.kubectl("create", "configmap", "by-admin", "-n", kube.namespace)
    cluster.kubectl(as_berth, "create", "configmap", "rehearsed", "--dry-run=server", "-n", kube.namespace)
    cluster.kubectl(as_berth, "delete", "configmap", "by-admin", "--dry-run=server", "-n", kube.namespace)
    kube.create(pod("web", "nowhere"))
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web"}}
    rehearsal = json.dumps(eviction | {"deleteOptions": {"dryRun": ["All"]}})
    cluster.kubectl(as_berth, "create", "--raw", kube.path(PODS, "web", "eviction"), "-f", "-", stdin=rehearsal)
    cluster.kubectl(as_berth, "create", "configmap", "by-berth", "-n", kube.namespace)

    written = [("berth-agent", "create", "configmaps", kube.namespace, "by-berth", 201)]
    wait_until(lambda: cluster.writes(namespace=kube.namespace), equals=written)


def test_the_operator_restarts_on_its_port_with_other_settings(cluster):
    url = cluster.run("operator").url
    again = cluster.run("operator", settings={"leaderElection": {"enabled": True}})

    assert again.url == url
    wait_until(lambda: cluster.metrics().value("berth_leader", lease="berth-operator"), equals=1)


@pytest.mark.parametrize("scenario", ["adaptive", "migration", "numa"])
def test_kubectl_takes_the_examples_as_they_are(cluster, scenario):
    cluster.new_namespace(f"demo-{scenario}")

    applied = cluster.kubectl("apply", "--dry-run=server", "-f", manifests.EXAMPLES / scenario)

    assert applied.count("created (server dry run)") == {"adaptive": 3, "migration": 23, "numa": 4}[scenario]

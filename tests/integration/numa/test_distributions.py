"""One mixed cluster of real kubelets, each set up as a distribution does it, and agents with the chart's defaults."""

import contextlib
import json

import pytest

from berth_core.kube.resources import NODES, PODS, TOPOLOGIES
from berth_core.ledger import samples
from berth_core.numa.machine import Policies, Policy, Scope
from berth_core.numa.topology import Problem
from tests.support import chart
from tests.support.kubelet import node, oracle
from tests.support.kubelet.distributions import LAYOUTS
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, node.needs_namespaces]
ON_SINCE = {"KubeletFineGrainedAuthz": 33, "KubeletPodResourcesListUseActivePods": 34}
OLD = "as-before-1-33"


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(controller_manager=False, scheduler=False, simulator=False, operator=False)


@pytest.fixture(scope="module")
def account(cluster):
    """The kubeconfig of the chart's service account."""
    rendered = chart.render({"agent": {"watchPods": True}})
    cluster.kube.create({"kind": "Namespace", "metadata": {"name": chart.NAMESPACE}})
    for kind in ("ServiceAccount", "ClusterRole", "ClusterRoleBinding"):
        cluster.kube.create(rendered[f"{kind}/berth-agent"])
    return cluster.kubeconfig_of(chart.NAMESPACE, "berth-agent")


@contextlib.contextmanager
def running(cluster, account, name, layout, settings, machine=None):
    with node.RealNode(cluster, name, machine or node.machine(), settings, layout=LAYOUTS[layout]) as real:
        real.wait_ready()
        real.agent = real.start_agent(mount_root=False, kubeconfig=account)
        try:
            yield real
        finally:
            cluster.kube.delete(NODES, name)


def published(cluster, name):
    return samples.decode(json.dumps(cluster.kube.get(TOPOLOGIES, name)).encode())


def container(name, cpu, memory="1Gi"):
    return {"name": name, "resources": {"limits": {"cpu": str(cpu), "memory": memory}}}


def outcome(kube, where, name, *containers, init=()):
    """Running, the kubelet's reason for failing the pod, or the scheduler's for not binding it."""
    spec = {"containers": list(containers), "initContainers": list(init), "restartPolicy": "Never"}
    kube.create(oracle.pod_document(name, spec, schedulerName="berth", nodeSelector={"kubernetes.io/hostname": where}))
    return wait_until(lambda: state(kube, name), f"an outcome for {name}", timeout=90)


def state(kube, name):
    pod = kube.get(PODS, name)
    if pod["spec"].get("nodeName"):
        return pod["status"]["phase"] != "Pending" and pod["status"].get("reason", pod["status"]["phase"])
    messages = (each.get("message", "") for each in pod["status"].get("conditions", ()))
    return next((each for each in messages if "Berth: " in each), None)


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name not in ("eks", "kubeadm")])
def test_the_settings_are_found_in_any_file_drop_in_or_flag(cluster, account, layout):
    """The other two layouts have tests of their own below."""
    options = {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}
    settings, machine = node.settings("restricted", scope="pod", **options), node.machine(cores=4, threads=2)

    with running(cluster, account, layout, layout, settings, machine):
        policies = published(cluster, layout).machine.policies

    assert policies == Policies(Policy.RESTRICTED, Scope.POD, full_pcpus_only=True, threads_per_core=2)


def test_on_the_eks_layout_no_pod_is_sent_to_fail(cluster, kube, account):
    if cluster.minor_version() < ON_SINCE["KubeletFineGrainedAuthz"]:
        pytest.skip("this kubelet does not answer the agent: see test_an_older_kubelet")
    with running(cluster, account, "eks", "eks", node.settings("single-numa-node")) as eks:
        assert "larger than a NUMA zone" in outcome(kube, "eks", "wide", container("app", 10))
        # Zone 0 has 7 CPUs. The init container leaves one of them free, where podresources shows five.
        assert outcome(kube, "eks", "prepared", container("app", 2), init=[container("prepare", 6)]) == "Running"
        assert outcome(kube, "eks", "half", container("app", 5)) == "Running"
        wait_until(lambda: published(cluster, "eks").machine.free[0], equals=(5, 3))

        assert "no NUMA zone has enough free cpu" in outcome(kube, "eks", "four", container("app", 4))
        assert oracle.offer(kube, eks, "proof", {"containers": [container("app", 4)]})["status"]["reason"] == (
            "TopologyAffinityError"
        )

        eks.runtime.finish(f"{kube.namespace}/prepared")
        wait_until(lambda: state(kube, "four"), equals="Running", timeout=90)


def test_an_older_kubelet(cluster, kube, account):
    """It wants `nodes/proxy` for its /configz, and lists finished pods."""
    if cluster.minor_version() >= 36:
        pytest.skip("this kubelet's feature gates are locked, so it cannot stand in for an older one")
    gates = node.gates(cluster) | {gate: False for gate, since in ON_SINCE.items() if cluster.minor_version() >= since}
    with running(cluster, account, OLD, "eks", node.settings("single-numa-node", featureGates=gates)) as old:
        unknown = published(cluster, OLD)
        assert (unknown.problem, "403" in unknown.detail) == (Problem.UNKNOWN_POLICY, True)
        assert "agent.kubeletConfigDir" in unknown.detail
        assert "no topology policy is published" in old.agent.output()

        files = {"kubeletConfig": str(old.root / LAYOUTS["eks"].config)}
        old.start_agent(settings=files, mount_root=False, kubeconfig=account)
        assert published(cluster, OLD).machine.policies.topology is Policy.SINGLE_NUMA_NODE

        for name in ("first", "second"):
            assert outcome(kube, OLD, name, container("app", 1, "12Gi")) == "Running"
        for name in ("first", "second"):
            old.runtime.finish(f"{kube.namespace}/{name}")
        kube.create(oracle.pod_document("third", {"containers": [container("app", 1, "12Gi")]}, schedulerName="berth"))
        wait_until(lambda: state(kube, "third"), equals="Running", timeout=90)


def test_a_machine_of_34_zones_of_which_two_have_cpus(cluster, kube, account):
    machine = node.machine(34)
    machine["zones"][2:] = [{"socket": 0, "cores": 0, "memoryGi": 0}] * 32
    options = {"topologyManagerPolicyOptions": {"max-allowable-numa-nodes": "34"}}
    settings = node.settings("single-numa-node", static_memory=False, **options)

    with running(cluster, account, "many", "kubeadm", settings, machine):
        assert "larger than a NUMA zone" in outcome(kube, "many", "wide", container("app", 10))
        assert outcome(kube, "many", "fits", container("app", 8)) == "Running"
        wait_until(lambda: published(cluster, "many").machine.free, equals=((7, 0),))

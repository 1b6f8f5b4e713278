"""Real kubelets and agents put preemption to the test, while rivals of both schedulers want the room."""

import contextlib

import pytest

from berth_core.apis import preemption
from berth_core.apis.taints import PREEMPTING
from berth_core.kube.resources import NODES, PODS, TOPOLOGIES
from tests.support.defrag import DefragScenario, rivals
from tests.support.kubelet import node
from tests.support.memory_cluster import pinned
from tests.support.reservation import condition, name_of
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, node.needs_namespaces]
PRIORITIES = {"lowest": 1, "low": 10, "high": 100000}
# Zone 0 has 7 CPUs and zone 1 has 8. Each pod goes to the lowest zone that fits; the gap then leaves.
TOTALS_FIT = [("a", 2, "low"), ("b", 1, "high"), ("gap", 4, "low"), ("c", 2, "low"), ("d", 2, "low")]
TOTALS_SHORT = [("a", 4, "lowest"), ("b", 3, "high"), ("c", 4, "low"), ("d", 3, "low"), ("e", 1, "lowest")]


@pytest.fixture(scope="module")
def cluster(start_cluster):
    # A loaded machine must not hand the choice to kube-scheduler.
    cluster = start_cluster(simulator=False, settings={"preemption": {"answerSeconds": 8}})
    for name, value in PRIORITIES.items():
        cluster.kube.add_priority_class(name, value)
    return cluster


@pytest.fixture(scope="module")
def real_node(cluster):
    scenario = DefragScenario(cluster, cluster.new_namespace())
    hardware = node.machine(2, cores=8), node.settings("single-numa-node")
    with node.RealNode(cluster, scenario["a"], *hardware, labels=scenario.own) as real:
        real.wait_ready()
        real.start_agent()
        wait_until(lambda: cluster.kube.get(TOPOLOGIES, real.name))
        yield scenario


@pytest.fixture
def scenario(real_node):
    real_node.kube.delete_all(PODS, gracePeriodSeconds=1)
    real_node.kube.delete_all("Event")
    wait_until(lambda: real_node.kube.list(PODS), equals=[])
    return real_node


def start(scenario, name, cpu, priority):
    spec = {"containers": [pinned(cpu)], "priorityClassName": priority, "terminationGracePeriodSeconds": 2}
    scenario.pod(name, {"app": name}, **spec)


def is_tainted(scenario):
    taints = scenario.kube.get(NODES, scenario["a"])["spec"].get("taints", ())
    return any(taint["key"] == PREEMPTING.key for taint in taints)


@contextlib.contextmanager
def undisturbed(scenario):
    yield


@contextlib.contextmanager
def killed_between_the_evictions(scenario):
    """An admission policy lets the dry run pass and refuses to delete d, which stops the operator halfway."""
    kube, cluster = scenario.kube, scenario.cluster
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["pods"]}
    check = {"expression": "oldObject.metadata.name != 'd' || request.dryRun"}
    probe = {"expression": "oldObject.metadata.name != 'b'"}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check, probe]}
    binding = {"policyName": "keep", "validationActions": ["Deny"]}
    kube.create({"kind": "ValidatingAdmissionPolicy", "metadata": {"name": "keep"}, "spec": policy})
    kube.create({"kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "keep"}, "spec": binding})
    wait_until(lambda: is_refused(kube, "b"))
    yield
    wait_until(lambda: kube.get(PODS, "c") is None, timeout=90)
    for role in ("operator", "extender"):
        cluster[role].kill()
    kube.delete("ValidatingAdmissionPolicyBinding", "keep")
    kube.delete("ValidatingAdmissionPolicy", "keep")
    wait_until(lambda: not is_refused(kube, "b"))
    assert (is_tainted(scenario), "deletionTimestamp" in kube.get(PODS, "d")["metadata"]) == (True, False)
    for child in [cluster.run(role, wait=False) for role in ("operator", "extender")]:
        child.wait_ready()


def is_refused(kube, name):
    return kube.http.request("DELETE", kube.path(PODS, name), params={"dryRun": "All"}).is_error


@pytest.mark.parametrize(
    ("residents", "cpus", "said", "disturbance"),
    [
        (TOTALS_FIT, 8, "no NUMA zone", undisturbed),
        (TOTALS_FIT, 8, "no NUMA zone", killed_between_the_evictions),
        (TOTALS_SHORT, 7, "Insufficient cpu", undisturbed),
        # kube-scheduler would take a, c and e: 9 CPUs, but only 5 in one zone.
        (TOTALS_SHORT, 7, "Insufficient cpu", killed_between_the_evictions),
    ],
    ids=["totals fit", "totals fit, killed", "totals short", "totals short, killed"],
)
def test_the_preemptor_runs_and_only_the_needed_victims_go(scenario, residents, cpus, said, disturbance):
    kube = scenario.kube
    for name, cpu, priority in residents:
        start(scenario, name, cpu, priority)
        scenario.ready(name)
    if kube.get(PODS, "gap"):
        kube.delete(PODS, "gap")
        wait_until(lambda: kube.get(PODS, "gap") is None)

    with kube.record(PODS, namespace="") as recording, rivals(scenario, pinned_cpus=5, shared_cpus=9) as theirs:
        with disturbance(scenario):
            start(scenario, "large", cpus, "high")
        (large,) = scenario.ready("large")
        wait_until(lambda: not is_tainted(scenario))
        assert set(theirs.where("rival")) == {""}
        left = {name_of(pod) for pod in kube.list(PODS) if "deletionTimestamp" not in pod["metadata"]}

    assert left == {name for name, *_ in residents} - {"gap", "c", "d"} | {"large"}
    seen = [pod for _, pod in recording.events]
    assert [pod["status"] for pod in seen if pod["status"].get("reason")] == []
    assert any(said in condition(pod, "PodScheduled").get("message", "") for pod in seen if name_of(pod) == "large")
    leaving = {}
    for pod in seen:
        if "deletionTimestamp" in pod["metadata"] and pod["metadata"]["namespace"] == kube.namespace:
            leaving.setdefault(name_of(pod), pod)
    assert leaving.keys() == {"c", "d"}
    for pod in leaving.values():
        assert pod["metadata"]["deletionGracePeriodSeconds"] == 2
        assert condition(pod, "DisruptionTarget")["reason"] == "PreemptionByScheduler"
        assert pod["metadata"]["uid"] in large["metadata"]["annotations"][preemption.VICTIMS]
    wait_until(
        lambda: sorted(each["involvedObject"]["name"] for each in scenario.events("Preempted")), equals=["c", "d"]
    )

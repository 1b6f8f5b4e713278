"""Node autoscalers remove nodes, and their evictions are held until Berth has surged the pods."""

import contextlib
import json
import shlex
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from berth_core.apis import eviction_hold, surge
from berth_core.apis.config.on_drain import KARPENTER_TAINT, OPT_IN
from berth_core.apis.podmigrationjob.names import DO_NOT_DISRUPT
from berth_core.kube.resources import MIGRATION_JOBS, NODES, PODS
from berth_sandbox.sandbox import BERTH
from tests.support import catalogue, node_removers, patch_day
from tests.support.migrations import READY_AFTER, Moves, pod_template
from tests.support.node_removers import KARPENTER, as_cluster_autoscaler, as_karpenter, evict, set_taint
from tests.support.pools import as_spread
from tests.support.surges import dead, settles
from tests.support.waiting import stays, wait_until

SIX_PODS = Path(__file__).parents[2] / "cases/autoscalers/six-pods.yaml"
REPLICAS = {"guard": 1, "solo0": 1, "solo1": 1, "web": 3}
SCRATCH = {"spec": {"volumes": [{"name": "tmp", "emptyDir": {}}]}}
REMOVALS = {
    "consolidation": lambda kube, launch: as_karpenter(kube, "old"),
    "drift": lambda kube, launch: as_karpenter(kube, "old", launch=launch),
    "expiry": lambda kube, launch: as_karpenter(kube, "old", launch=launch, expired=True),
    "scale-down": lambda kube, launch: as_cluster_autoscaler(kube, "old"),
}


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(extender=False, settings={"migration": {"onDrain": {"enabled": True}}})


@pytest.fixture
def moves(cluster, kube):
    """In a namespace that opts in, with the one node `old`."""
    opt_in(kube)
    cluster.add_node("old")
    yield Moves(cluster, kube)
    kube.delete_all(NODES)
    for node in kube.list(NODES):
        kube.patch(NODES, node["metadata"]["name"], {"metadata": {"finalizers": None}})
    kube.delete_all(MIGRATION_JOBS)


def opt_in(kube, value="enabled"):
    kube.patch("Namespace", kube.namespace, {"metadata": {"labels": {OPT_IN: value}}})


def add_node(cluster, name="new", ready_after="1", **options):
    cluster.add_node(name, patch={"metadata": {"annotations": {READY_AFTER: ready_after}}}, **options)


def six_pods(moves):
    moves.cluster.kubectl("-n", moves.kube.namespace, "apply", "-f", SIX_PODS)
    wait_until(lambda: patch_day.ready_by_app(moves.kube.list(PODS)), equals=REPLICAS)


def united_deployment(subsets):
    workload = {"metadata": {"labels": {"app": "web"}}, "spec": {"template": pod_template("web")}}
    topology = {"scheduleStrategy": {"type": "Adaptive"}, "subsets": subsets}
    spec = {"selector": {"matchLabels": {"app": "web"}}, "template": {"deploymentTemplate": workload}}
    return {
        "kind": "UnitedDeployment",
        "metadata": {"name": "web"},
        "spec": spec | {"replicas": 2, "topology": topology},
    }


def is_held(kube, pod, user=KARPENTER):
    return evict(kube, pod, user, dry_run=True) == 403


def wait_until_held(kube, app):
    """The API server's own caches may lag."""
    for pod in kube.list(PODS, labels=f"app={app}"):
        wait_until(lambda pod=pod: is_held(kube, pod["metadata"]["name"]))


def replacements(kube):
    return kube.list(PODS, labels=surge.REPLACEMENT)


def labelled(kube, value=""):
    selector = f"{eviction_hold.LABEL}={value}" if value else eviction_hold.LABEL
    return sorted(pod["metadata"]["name"] for pod in kube.list(PODS, labels=selector))


@pytest.mark.parametrize(
    ("removal", "killed"),
    [
        pytest.param(removal, killed, marks=() if (removal, killed) == ("drift", "") else pytest.mark.slow)
        for removal in REMOVALS
        for killed in ("", "killed")
    ],
)
def test_the_removal_of_a_node_leaves_no_deployment_short(cluster, kube, moves, removal, killed):
    six_pods(moves)
    moves.deploy("mesh", 1, template=SCRATCH)
    replicas = REPLICAS | {"mesh": 1}
    wait_until_held(kube, "mesh")
    if removal in ("consolidation", "scale-down"):
        add_node(cluster)

    with kube.record(PODS) as seen, ThreadPoolExecutor() as threads:
        removed = threads.submit(REMOVALS[removal], kube, lambda: add_node(cluster))
        if killed:
            wait_until(lambda: replacements(kube))
            with dead(cluster["operator"]):
                stays(removed.done, equals=False, seconds=2)
        assert removed.result() is not False
        for app, count in replicas.items():
            settles(kube, count, app)

    assert patch_day.shortfalls(seen, replicas) == {}
    assert ({pod["spec"]["nodeName"] for pod in kube.list(PODS)}, labelled(kube)) == ({"new"}, [])


@pytest.mark.slow
def test_without_the_opt_in_the_same_removal_costs_replicas(cluster, kube, moves):
    opt_in(kube, None)
    (pod,) = moves.deploy("solo", 1)
    wait_until(lambda: not is_held(kube, pod))
    add_node(cluster)

    with kube.record(PODS) as seen:
        as_karpenter(kube, "old")
        settles(kube, 1, "solo")

    assert patch_day.shortfalls(seen, {"solo": 1}) == {"solo": 1}


def test_only_an_autoscalers_eviction_of_a_pod_that_can_surge_is_held(cluster, kube, moves):
    (web,), (db,) = moves.deploy("web", 1), moves.deploy("db", 1, kind="StatefulSet")
    (own,) = moves.deploy("own", 1, template={"metadata": {"labels": {"app.kubernetes.io/part-of": "berth"}}})
    (unready,) = moves.deploy("unready", 1, template={"metadata": {"annotations": {READY_AFTER: "never"}}}, ready=False)
    (recreated,) = moves.deploy("recreated", 1)
    kube.patch("Deployment", "recreated", {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}})
    wait_until_held(kube, "recreated")

    assert [is_held(kube, pod) for pod in (web, db, own, unready)] == [True, False, False, False]
    assert (is_held(kube, web, "someone"), evict(kube, "gone", KARPENTER)) == (False, 404)
    counted = cluster.kube.http.get("/metrics").text.splitlines()
    assert any(line.startswith(catalogue.REFUSALS) and 'enforcement_action="deny"' in line for line in counted)

    set_taint(kube, "old", KARPENTER_TAINT)
    wait_until(lambda: (is_held(kube, recreated), web in labelled(kube, eviction_hold.SURGING)), equals=(False, True))
    assert is_held(kube, web)

    (job,) = (each for each in kube.list(MIGRATION_JOBS) if each["spec"]["podRef"]["name"] == web)
    moves.abort(job["metadata"]["name"])
    wait_until(lambda: not is_held(kube, web))
    assert DO_NOT_DISRUPT not in kube.get(PODS, web)["metadata"].get("annotations", {})

    set_taint(kube, "old", KARPENTER_TAINT, False)
    wait_until(lambda: labelled(kube), equals=[])


@pytest.mark.slow
def test_in_a_drift_karpenter_is_shown_each_replica_once(kube, moves):
    six_pods(moves)

    def wanting_room():
        pods = kube.list(PODS)
        return len(pods), sum(DO_NOT_DISRUPT not in pod["metadata"].get("annotations", {}) for pod in pods)

    set_taint(kube, "old", KARPENTER_TAINT)

    wait_until(wanting_room, equals=(10, 6))  # the maxSurge of web is 1
    stays(wanting_room, equals=(10, 6), seconds=2)


@pytest.mark.slow
def test_a_pod_that_its_united_deployment_replaces_is_held_and_not_surged_as_well(cluster, kube, moves):
    kube.create(united_deployment([{"name": "all"}]))
    old = sorted(settles(kube, 2))
    add_node(cluster, ready_after="never")

    with kube.record(PODS) as seen:
        node_removers.begin_to_delete(kube, "old")  # an interruption
        set_taint(kube, "old", KARPENTER_TAINT)
        wait_until(lambda: (len(kube.list(PODS)), labelled(kube, "surging"), replacements(kube)), equals=(4, old, []))
        stays(lambda: all(is_held(kube, pod) for pod in old) and not kube.list(MIGRATION_JOBS), seconds=1)
        kube.patch(NODES, "new", {"metadata": {"annotations": {READY_AFTER: "0"}}})
        as_karpenter(kube, "old")
        settles(kube, 2)

    assert patch_day.shortfalls(seen, {"web": 2}) == {}


@pytest.mark.slow
@pytest.mark.parametrize("convert", [list, as_spread], ids=["UnitedDeployment", "WorkloadSpread"])
def test_a_drift_keeps_replicas_in_their_subset(cluster, kube, moves, convert):
    def subset(name, *nodes):
        term = {"key": "kubernetes.io/hostname", "operator": "In", "values": nodes}
        return {"name": name, "nodeSelectorTerm": {"matchExpressions": [term]}}

    def launch():
        wait_until(lambda: any(pod["status"].get("conditions") for pod in replacements(kube)))
        stays(lambda: {pod["spec"].get("nodeName") for pod in kube.list(PODS)}, equals={"old", None}, seconds=3)
        add_node(cluster)

    subsets = [subset("spot", "old", "new"), subset("demand", "dear")]
    for document in convert([united_deployment(subsets)]):
        kube.create(document)
    settles(kube, 2)
    add_node(cluster, "dear")

    with kube.record(PODS) as seen:
        as_karpenter(kube, "old", launch=launch)
        settles(kube, 2)

    assert ({pod["spec"]["nodeName"] for pod in kube.list(PODS)}, patch_day.shortfalls(seen, {"web": 2})) == (
        {"new"},
        {},
    )


@pytest.mark.slow
def test_a_surge_goes_on_after_cluster_autoscaler_has_given_up(cluster, kube, moves):
    moves.deploy("solo", 1)
    wait_until_held(kube, "solo")
    add_node(cluster, ready_after="never")

    with kube.record(PODS) as seen:
        set_taint(kube, "old", node_removers.CLUSTER_AUTOSCALER_TAINT)
        wait_until(lambda: [job.get("status", {}).get("nodeName") for job in kube.list(MIGRATION_JOBS)], equals=["new"])
        assert not as_cluster_autoscaler(kube, "old", patience=1)
        stays(lambda: len(replacements(kube)), equals=1, seconds=2)
        kube.patch(NODES, "new", {"metadata": {"annotations": {READY_AFTER: "0"}}})
        (pod,) = settles(kube, 1, "solo")

    assert (kube.get(PODS, pod)["spec"]["nodeName"], patch_day.shortfalls(seen, {"solo": 1})) == ("new", {})


@pytest.mark.slow
def test_no_autoscaler_takes_the_node_that_berth_drains(cluster, kube, moves):
    opt_in(kube, None)
    six_pods(moves)

    with kube.record(PODS) as seen, ThreadPoolExecutor() as threads:
        drained = threads.submit(patch_day.run, cluster, patch_day.drain_command("berth", "old"))
        wait_until(lambda: len(replacements(kube)), equals=4, timeout=60)
        wait_until(lambda: kube.get(NODES, "old")["spec"].get("taints"))  # or Karpenter would add no node
        add_node(cluster, "small", cpu="1")
        wait_until(lambda: any(job["status"]["phase"] == "Succeeded" for job in kube.list(MIGRATION_JOBS)))
        add_node(cluster, ready_after="2")
        while node_removers.is_kept(kube, "old"):
            time.sleep(0.1)
        as_karpenter(kube, "old")
        done = drained.result()

    assert (done.returncode, patch_day.shortfalls(seen, REPLICAS)) == (0, {}), done.stdout


@pytest.mark.slow
def test_with_no_operator_the_doctors_fixes_let_the_node_go(cluster, kube, moves):
    (pod,) = moves.deploy("solo", 1)
    set_taint(kube, "old", KARPENTER_TAINT)
    wait_until(lambda: labelled(kube, eviction_hold.SURGING), equals=[pod])
    (binding,) = (each for each in kube.list("ValidatingAdmissionPolicyBinding") if "paramRef" in each["spec"])

    with dead(cluster["operator"]), contextlib.ExitStack() as stack:
        report = json.loads(patch_day.run(cluster, [*BERTH, "doctor", "--output=json"]).stdout)
        fixes = [each["fix"] for each in report["findings"] if each["check"] == "evictions"]
        assert len(fixes) == 2
        restored = {"metadata": {"name": binding["metadata"]["name"]}, "spec": binding["spec"]}
        stack.callback(kube.create, {"kind": "ValidatingAdmissionPolicyBinding"} | restored)
        for fix in fixes:
            cluster.kubectl(*shlex.split(fix.partition("kubectl ")[2]))
        as_karpenter(kube, "old", timeout=30)

    # An API server can lose sight of a policy's parameters for good, once it has had no binding.
    add_node(cluster)
    settles(kube, 1, "solo")
    wait_until_held(kube, "solo")

"""Clusters in which a move once did harm. The files of tests/cases/moves have most of them."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from berth_core.apis import surge
from berth_core.apis.podmigrationjob import names
from berth_core.apis.workloadspread.names import DELETION_COST
from berth_core.kube.resources import MIGRATION_JOBS, NODES, PODS
from berth_sandbox.nodes.records import READY_AFTER
from tests.support import reservation as support
from tests.support.migrations import Moves, is_available
from tests.support.reservation import name_of
from tests.support.surges import cordon, dead, fewest_ready, roll_out, scale, settles
from tests.support.waiting import stays, wait_until

pytestmark = pytest.mark.slow
CASES = Path(__file__).parents[2] / "cases" / "moves"
DRAIN = {"annotations": {names.ORIGIN: "Drain", names.ALLOW: "emptyDir"}}
DEFAULT = "default-scheduler"


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(settings={"migration": {"onDrain": {"enabled": True}}})


@pytest.fixture
def case(cluster):
    """Applies a file, and returns the `Moves` of its namespace once that has its Ready pods."""

    def apply(name, namespace, replicas, app="web"):
        cluster.kubectl("apply", "-f", CASES / f"{name}.yaml")
        moves = Moves(cluster, cluster.kube.within(namespace))
        settles(moves.kube, replicas, app)
        return moves

    yield apply
    cluster.kube.delete_all(MIGRATION_JOBS)


def drain(cluster, node, *flags):
    argv = [sys.executable, "-m", "berth_cli", "drain", node, "--timeout", "3m", *flags]
    environment = os.environ | {"KUBECONFIG": str(cluster.kubeconfig)}
    done = subprocess.run(
        argv, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def nodes_of(moves, app="web"):
    return sorted(pod["spec"].get("nodeName", "") for pod in moves.pods(app).values())


def replacements(kube):
    return kube.list(PODS, labels=surge.REPLACEMENT)


def admitted(moves, **metadata):
    """A surge of the first pod that waits before its first step."""
    annotations = metadata.get("annotations", {}) | {names.WAIT_BEFORE: "Reservation"}
    job = moves.start(min(moves.pods("web")), mode="SurgeFirst", metadata={"annotations": annotations})
    moves.wait(job, "Running", "Gated")
    return job


def go_on(moves, job):
    moves.kube.patch(MIGRATION_JOBS, job, {"metadata": {"annotations": {names.WAIT_BEFORE: None}}})


def test_a_drain_keeps_every_hard_spread_and_loses_no_replica(scene):
    apps = [f"web{number}" for number in range(5)]
    scene.node("a1", 8, zone="a")
    scene.node("b1", 64, zone="b")
    for app in apps:
        rule = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
        spread = [rule | {"labelSelector": {"matchLabels": {"app": app}}}]
        scene.workload(app, 2, wait=False, scheduler=DEFAULT, topologySpreadConstraints=spread)
    for app in apps:
        settles(scene.kube, 2, app)
    scene.node("a2", 5, zone="a")

    with contextlib.ExitStack() as stack:
        seen = [stack.enter_context(scene.kube.record(PODS, labels=f"app={app}")) for app in apps]
        drain(scene.cluster, scene["a1"])

    assert ([scene.where(app) for app in apps], [fewest_ready(each, 2) for each in seen]) == (
        [["a2", "b1"]] * 5,
        [2] * 5,
    )


def test_a_surge_that_waits_for_its_drainer_does_not_block_a_later_drain(cluster, case):
    moves = case("cordon-blocks-a-later-drain", "slot", 2)
    cordon(moves.kube, "slot-c", False)
    cordon(moves.kube, "slot-a")
    wait_until(lambda: "Gated" in [job.get("status", {}).get("reason") for job in moves.kube.list(MIGRATION_JOBS)])

    with moves.kube.record(PODS) as seen:
        drain(cluster, "slot-b", "--delete-emptydir-data")

    assert ("slot-b" in nodes_of(moves), fewest_ready(seen, 3)) == (False, 2)


def test_a_drain_that_takes_pods_over_from_on_drain_still_surges_them(cluster, scene):
    apps = [f"web{number}" for number in range(8)]
    cluster.kubectl("label", "namespace", scene.kube.namespace, "berth.dev/move-on-drain=enabled")
    scene.node("a", 64)
    for app in apps:
        scene.workload(app, 2, wait=False, scheduler=DEFAULT)
    for app in apps:
        settles(scene.kube, 2, app)
    scene.node("b", 64, patch={"metadata": {"annotations": {READY_AFTER: "never"}}})
    cordon(scene.kube, scene["a"])
    wait_until(lambda: len(replacements(scene.kube)), equals=len(apps))
    old = [pod for pod in scene.kube.list(PODS) if pod["spec"].get("nodeName") == scene["a"]]

    with scene.kube.record(PODS) as seen:
        jobs = [scene.migrate(pod, mode="Auto", **DRAIN) for pod in old]
        wait_until(lambda: sum(scene.status(job).get("phase") == "Running" for job in jobs), equals=len(apps))
        scene.annotate("b", READY_AFTER, "0")
        modes = {support.condition({"status": scene.ends(job)}, "Mode")["reason"] for job in jobs}

    assert (modes, fewest_ready(seen, len(old) + len(apps))) == ({"SurgeFirst"}, len(old))


@contextlib.contextmanager
def slow_deletions(cluster, kube):
    """A webhook that never answers, and so delays each deletion of a pod in the namespace."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        hook = {
            "name": "slow.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{server.getsockname()[1]}/"},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["pods"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}},
            "failurePolicy": "Ignore",
            "timeoutSeconds": 4,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
        kube.request("POST", path, {"metadata": {"name": "slow"}, "webhooks": [hook]})

        def is_called():
            pod = name_of(kube.list(PODS)[0])
            cluster.kubectl("-n", kube.namespace, "delete", "pod", pod, "--dry-run=server")
            return server.accept()[0].close() is None

        server.setblocking(False)
        try:
            wait_until(is_called, timeout=60)
            yield
        finally:
            kube.request("DELETE", f"{path}/slow")


@pytest.mark.parametrize("moved", ["the surplus pod", "a pod that stays"])
def test_a_surge_during_a_slow_scale_down_neither_freezes_the_replica_set_nor_falls_short(scene, moved):
    scene.node("a", 8)
    surplus, staying, _ = scene.workload(replicas=3, scheduler=DEFAULT)
    scene.node("b", 8, patch={"metadata": {"annotations": {READY_AFTER: "2"}}})
    scene.kube.patch(PODS, name_of(surplus), {"metadata": {"annotations": {DELETION_COST: "-1"}}})

    with scene.kube.record(PODS) as seen:
        with slow_deletions(scene.cluster, scene.kube):
            scale(scene.kube, 2)
            job = scene.migrate(surplus if moved == "the surplus pod" else staying, mode="SurgeFirst")
            wait_until(lambda: not is_available(scene.kube.get(PODS, name_of(surplus)) or {"metadata": {}}))
        wait_until(lambda: scene.status(job)["phase"] in ("Succeeded", "Failed"))
        settles(scene.kube, 2)
    scene.kube.delete_all(PODS)
    scale(scene.kube, 5)

    settles(scene.kube, 5)
    assert fewest_ready(seen, 3) == 2


def test_a_drain_during_a_failback_costs_no_replica(cluster, case):
    moves = case("drain-during-failback-falls-short", "fb", 4)

    with moves.kube.record(PODS) as seen:
        cordon(moves.kube, "fb-slow", False)
        wait_until(lambda: "fb-slow" in nodes_of(moves), timeout=60)
        cordon(moves.kube, "fb-new", False)
        drain(cluster, "fb-old")
        stays(lambda: len(moves.ready("web")), equals=4, seconds=2)

    assert fewest_ready(seen, 4) == 4


def test_a_full_quota_does_not_deadlock_a_drain(cluster, case):
    moves = case("full-quota-deadlocks-drain", "stuck", 4)
    cordon(moves.kube, "stuck-2", False)

    drain(cluster, "stuck-1")

    settles(moves.kube, 4)
    assert nodes_of(moves) == ["stuck-2"] * 4


def test_a_pod_that_could_only_return_to_its_node_is_not_evicted(case):
    moves = case("interrupted-give-back-evicts", "back", 2)
    before = settles(moves.kube, 2)

    moves.wait(moves.start(before[0], mode="SurgeFirst", ttl="60s"), "Failed", "ReturnedToSource", timeout=90)

    assert (settles(moves.kube, 2), moves.evictions()) == (before, [])


def test_a_replacement_that_outlived_a_rollout_goes_even_with_migration_switched_off(cluster, case):
    moves = case("no-operator-old-image-serves", "gone", 2)
    cordon(moves.kube, "gone-b", False)
    moves.start(min(moves.pods("web")), mode="SurgeFirst", metadata={"annotations": {names.WAIT_BEFORE: "Eviction"}})
    wait_until(lambda: [is_available(pod) for pod in replacements(moves.kube)], equals=[True])

    def marks():
        nodes = moves.kube.list(NODES, labels="pool=gone")
        return sum("karpenter.sh/do-not-disrupt" in node["metadata"].get("annotations", {}) for node in nodes)

    wait_until(marks, equals=2)
    with dead(cluster["operator"]):
        roll_out(moves.kube)
        wait_until(lambda: len(moves.kube.list(PODS, labels="version=2")), equals=2)
        off = cluster.run(
            "operator", name="off", settings={"migration": {"enabled": False, "onDrain": {"enabled": False}}}
        )
        try:
            settles(moves.kube, 2)
            wait_until(marks, equals=0)
        finally:
            off.kill()

    assert len(moves.kube.list(PODS, labels="version=2")) == 2


def test_an_annotation_lets_a_deployment_with_no_max_surge_pass_its_budget(cluster, case):
    moves = case("no-surge-override", "nosurge", 2)
    cluster.kubectl("-n", "nosurge", "annotate", "deployment", "web", "berth.dev/max-surge=1")

    with moves.kube.record(PODS) as seen:
        drain(cluster, "nosurge-1")

    assert (nodes_of(moves), fewest_ready(seen, 2)) == (["nosurge-2"] * 2, 2)


def test_a_terminating_pod_takes_no_max_surge_slot(case):
    moves = case("slow-stop-serial", "grace", 4, "worker")
    old = [name for name, pod in moves.pods("worker").items() if pod["spec"]["nodeName"] == "grace-1"]
    cordon(moves.kube, "grace-1")

    for name in old:
        moves.annotate(name, "berth.dev/simulated-delete-after", "never")
        moves.start(name, mode="Auto", metadata=DRAIN)

    wait_until(
        lambda: [moves.pods("worker")[name]["spec"]["nodeName"] for name in moves.ready("worker")],
        equals=["grace-2"] * 4,
        timeout=60,
    )
    assert len(old) == len(set(old) & set(moves.pods("worker"))) > 1


def test_an_uncordon_during_a_drain_costs_no_replica(case):
    moves = case("uncordon-turns-a-surge-into-a-loss", "down", 2)
    moves.kube.patch(
        NODES, "down-b", {"metadata": {"annotations": {READY_AFTER: "1"}}, "spec": {"unschedulable": None}}
    )
    job = admitted(moves, **DRAIN)

    with moves.kube.record(PODS) as seen:
        for node in ("down-a", "down-b"):
            cordon(moves.kube, node)
        go_on(moves, job)
        wait_until(lambda: "nodes are available" in moves.status(job)["message"])
        cordon(moves.kube, "down-a", False)
        wait_until(lambda: "no good node has room" in moves.status(job)["message"])
        cordon(moves.kube, "down-a")
        cordon(moves.kube, "down-b", False)
        moves.wait(job, "Succeeded")

    assert (nodes_of(moves), fewest_ready(seen, 2)) == (["down-a", "down-b"], 2)


def test_a_move_that_cannot_happen_keeps_no_pod_off_its_node(case):
    moves = case("waiting-surge-closes-its-node", "closed", 3)
    first, *others = settles(moves.kube, 3)
    job = moves.start(first, mode="Auto")
    wait_until(lambda: moves.status(job).get("reason") in ("WaitForReplacement", "Unschedulable"))

    for name in others:
        moves.kube.delete(PODS, name)
    scale(moves.kube.within("closed-other"), 1, "bystander")

    settles(moves.kube.within("closed-other"), 1, "bystander")
    wait_until(lambda: len(set(moves.ready("web")) - set(others)), equals=3)
    assert not moves.kube.get(NODES, "closed-a")["spec"].get("taints")


def test_a_replica_set_of_another_owner_surges_past_a_budget_that_counts_right(cluster, case):
    moves = case("rollout-cannot-surge", "rollout", 1)
    kubectl = ["-n", "rollout"]
    cluster.kubectl("wait", "--for=condition=Established", "crd/rollouts.example.org")
    rollout = (
        '{"apiVersion": "example.org/v1", "kind": "Rollout", "metadata": {"name": "web"}, "spec": {"replicas": 1}}'
    )
    uid = cluster.kubectl(*kubectl, "create", "-f", "-", "-o", "jsonpath={.metadata.uid}", stdin=rollout)
    owner = {"apiVersion": "example.org/v1", "kind": "Rollout", "name": "web", "uid": uid, "controller": True}
    moves.kube.patch("ReplicaSet", "web", {"metadata": {"ownerReferences": [owner]}})
    cluster.kubectl(*kubectl, "create", "role", "scale", "--verb=get", "--resource=rollouts.example.org/scale")
    cluster.kubectl(*kubectl, "create", "rolebinding", "scale", "--role=scale", "--user=berth-operator")

    (pod,) = moves.pods("web")
    moves.kube.patch("PodDisruptionBudget", "web", {"spec": {"minAvailable": "100%"}})
    refused = moves.wait(moves.start(pod, mode="SurgeFirst"), "Failed", "ForbiddenMigratePod")
    assert "would count its Rollout's replicas twice" in refused["message"]
    moves.kube.patch("PodDisruptionBudget", "web", {"spec": {"minAvailable": 1}})

    with moves.kube.record(PODS) as seen:
        drain(cluster, "rollout-1")

    settles(moves.kube, 1)
    assert (nodes_of(moves), fewest_ready(seen, 1)) == (["rollout-2"], 1)


def test_a_replacement_that_is_ready_only_as_leader_does_not_stop_a_drain(cluster, case):
    moves = case("ready-only-as-leader", "lease", 1, "plugin")
    (old,) = moves.pods("plugin")

    drain(cluster, "lease-1")

    wait_until(lambda: nodes_of(moves, "plugin"), equals=["lease-2"])
    assert moves.evictions() == [old]

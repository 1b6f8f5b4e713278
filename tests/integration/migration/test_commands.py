"""`berth migrate` and `berth drain`, as a user with no copy of the operator's settings runs them."""

import json
import os
import signal
import subprocess
import sys

import pytest

from berth_core.kube.resources import MIGRATION_JOBS, NODES, PODS
from tests.support.migrations import DELETE_AFTER, FAST, READY_AFTER, pod_template
from tests.support.waiting import stays, wait_until

SCRATCH = {"volumes": [{"name": "tmp", "emptyDir": {}}]}


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(settings={"migration": FAST | {"maxMigratingPerNode": 1}})


@pytest.fixture
def node(cluster, kube):
    """The only node, until a test adds another."""
    cluster.add_node(name := f"{kube.namespace}-old")
    yield name
    kube.delete_all(NODES)


@pytest.fixture(scope="module")
def drainer(cluster):
    """The kubeconfig of a user with only the rights that the manual lists for a drain."""
    rules = [
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list", "patch"]},
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]},
        {
            "apiGroups": [MIGRATION_JOBS.group],
            "resources": [MIGRATION_JOBS.plural],
            "verbs": ["get", "list", "watch", "create", "delete"],
        },
    ]
    named = {"metadata": {"name": "drainer"}}
    cluster.kube.create({"kind": "ServiceAccount"} | named)
    cluster.kube.create({"kind": "ClusterRole", "rules": rules} | named)
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "drainer"}
    subject = {"kind": "ServiceAccount", "namespace": "default", "name": "drainer"}
    cluster.kube.create({"kind": "ClusterRoleBinding", "roleRef": role, "subjects": [subject]} | named)
    return cluster.kubeconfig_of("default", "drainer")


@pytest.fixture
def berth(cluster, drainer):
    started = []

    def start(*arguments):
        environment = os.environ | {"KUBECONFIG": str(cluster.kubeconfig if "--dry-run" in arguments else drainer)}
        argv = [sys.executable, "-m", "berth_cli", *arguments]
        started.append(
            subprocess.Popen(argv, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def finished(process):
    output, _ = process.communicate(timeout=90)
    print(output)  # noqa: T201 (shown if the test fails)
    assert "Traceback" not in output, output
    return process.returncode, output


def on(kube, node):
    return {pod["metadata"]["name"] for pod in kube.list(PODS, fields=f"spec.nodeName={node}")}


def lone_pod(kube, name, node, containers=None, **metadata):
    template = pod_template(name, {"metadata": {"name": name} | metadata, "spec": {"nodeName": node}})
    template["spec"]["containers"] = containers or template["spec"]["containers"]
    kube.create({"kind": "Pod"} | template)


def test_a_drain_finds_room_moves_everything_and_can_be_repeated(cluster, kube, moves, node, berth):
    pods = moves.deploy("web", 2, template={"spec": {"schedulerName": "berth"}}) + moves.deploy("api", 2)
    logs = {"selector": {"matchLabels": {"app": "logs"}}, "template": pod_template("logs")}
    kube.create({"kind": "DaemonSet", "metadata": {"name": "logs"}, "spec": logs})
    (daemon,) = wait_until(lambda: moves.ready("logs"))
    lone_pod(kube, "etcd", node, annotations={"kubernetes.io/config.mirror": "x"})
    cluster.add_node("new")

    code, output = finished(berth("drain", node))

    assert code == 0, output
    assert f"node {node} is drained: 4 pods moved" in output
    assert f"{daemon}: DaemonSet pod" in output
    assert "etcd: mirror pod" in output
    assert (on(kube, node), any(map(moves.untouched, pods))) == ({daemon, "etcd"}, False)
    assert [len(moves.ready(app)) for app in ("web", "api")] == [2, 2]
    assert {job["status"]["nodeName"] for job in kube.list(MIGRATION_JOBS)} == {"new"}
    code, output = finished(berth("drain", node))
    assert (code, len(kube.list(MIGRATION_JOBS))) == (0, 4)
    assert "already cordoned" in output
    kube.delete_all("DaemonSet")


def test_a_drain_lists_what_cannot_move_and_moves_the_rest(cluster, kube, moves, node, berth):
    large = {"name": "app", "image": "app:1", "resources": {"requests": {"cpu": "10"}}}
    roomless = moves.deploy("roomless", 1, template={"spec": {"containers": [large]}})
    guarded, scratch = (
        moves.deploy("guarded", 2, kind="StatefulSet"),
        moves.deploy("scratch", 2, template={"spec": SCRATCH}),
    )
    moves.deploy("web", 2)
    moves.budget("guarded", minAvailable=2)
    cluster.add_node("new")
    lone_pod(kube, "filler", "new", containers=[large])

    code, output = finished(berth("drain", node, "--patience", "3s"))

    listing = output.partition("is not drained")[2]
    assert code == 1, output
    wait_until(lambda: on(kube, node), equals={*roomless, *guarded, *scratch})
    assert "2 pods moved, and 5 did not" in listing
    for words in (
        *(f"{pod}: " for pod in roomless),
        "4 more CPUs",
        *(f"{pod}: FailedEvict" for pod in guarded),
        *(f"{pod}: ForbiddenMigratePod" for pod in scratch),
        "--delete-emptydir-data",
        "pass --force",
        "relax the PodDisruptionBudget",
        "migration.evictLocalStoragePods",
    ):
        assert words in listing
    assert {job["status"]["phase"] for job in kube.list(MIGRATION_JOBS)} == {"Succeeded", "Failed"}


def test_a_dry_run_follows_the_operators_settings_and_changes_nothing(cluster, kube, moves, node, berth):
    guaranteed = {"containers": [{"name": "app", "image": "a", "resources": {"limits": {"cpu": "1", "memory": "1Gi"}}}]}
    dear, cheap = moves.deploy("dear", 2, template={"spec": guaranteed}), moves.deploy("spare", 2)
    lone_pod(kube, "bare", node)
    cluster.add_node(f"{kube.namespace}-new")

    code, output = finished(berth("drain", node, "--dry-run"))

    waves = [line.split() for line in output.splitlines() if line.startswith("  step")]
    order = [words[2].partition("/")[2] for words in waves]
    assert [(words[1], words[3]) for words in waves] == [(number, "SurgeFirst:") for number in "1234"], output
    assert (sorted(order[:2]), sorted(order[2:])) == (cheap, dear)
    assert code == 1
    assert "bare (EvictDirectly): ForbiddenMigratePod: the pod has no owner" in output
    assert (kube.list(MIGRATION_JOBS), kube.get(NODES, node)["spec"].get("unschedulable")) == ([], None)


@pytest.mark.slow
def test_a_dry_run_names_the_budgets_that_a_pods_mode_does_not_get_past(cluster, kube, moves, node, berth):
    (solo,), stateful = moves.deploy("solo", 1), moves.deploy("db", 2, kind="StatefulSet")
    moves.budget("solo", minAvailable=1)
    moves.budget("db", minAvailable=2)
    cluster.add_node(f"{kube.namespace}-new")
    drain = berth("drain", f"node/{node}", "--dry-run", "-o", "json")
    migrate = berth("migrate", solo, "-n", kube.namespace, "--dry-run", "--force", "--mode", "ReservationFirst")

    code, output = finished(drain)
    found = {
        each["pod"].partition("/")[2]: (each["action"], each["mode"], each.get("budgets"))
        for each in json.loads(output)["pods"]
    }
    blocked = ("blocked", "ReservationFirst", [f"{kube.namespace}/db"])
    assert (code, found) == (1, {solo: ("move", "SurgeFirst", None)} | dict.fromkeys(stateful, blocked))
    code, output = finished(migrate)
    assert (code, kube.list(MIGRATION_JOBS)) == (1, [])
    assert f"{solo} (ReservationFirst): PodDisruptionBudget {kube.namespace}/solo allows no disruption" in output


@pytest.mark.slow
def test_each_flag_allows_its_own_thing_on_the_selected_nodes_and_pods(cluster, kube, moves, node, berth):
    (scratch,), (db,) = (
        moves.deploy("scratch", 1, template={"spec": SCRATCH}),
        moves.deploy("db", 1, kind="StatefulSet"),
    )
    cluster.add_node("old-too", labels={"patch": "due"})
    kube.patch(NODES, node, {"metadata": {"labels": {"patch": "due"}}})
    lone_pod(kube, "unselected", "old-too")
    cluster.add_node("new")
    arguments = "drain", "-l", "patch=due", "--pod-selector", "app!=unselected", "--ignore-daemonsets"

    code, output = finished(berth(*arguments, "--delete-emptydir-data", "-o", "json"))

    report = json.loads(output[output.index("\n{") :])
    assert (code, report["nodes"]) == (1, [{"name": "old-too", "drained": True}, {"name": node, "drained": False}])
    stuck, moved = report["pods"]
    assert (stuck["pod"], stuck["state"], "--force" in stuck["message"]) == (f"{kube.namespace}/{db}", "failed", True)
    assert (moved["pod"], moved["mode"], moved["targetNode"]) == (f"{kube.namespace}/{scratch}", "SurgeFirst", "new")

    code, output = finished(berth(*arguments, "--force", "--grace-period=-1"))

    assert (code, on(kube, node), on(kube, "old-too")) == (0, set(), {"unselected"}), output


@pytest.mark.slow
def test_ctrl_c_in_a_surge_deletes_the_replacement(cluster, kube, moves, node, berth):
    (pod,) = moves.deploy("web", 1)
    cluster.add_node("new", patch={"metadata": {"annotations": {READY_AFTER: "never"}}})
    drain = berth("drain", node)
    wait_until(lambda: on(kube, "new"))

    drain.send_signal(signal.SIGINT)

    assert (finished(drain)[0], kube.list(MIGRATION_JOBS)) == (130, [])
    wait_until(lambda: list(moves.pods("web")), equals=[pod])
    assert moves.pods("web")[pod]["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet"


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_drain_goes_on_when_it_is_run_again(cluster, kube, moves, node, berth, ending):
    pods = moves.deploy("web", 2) + moves.deploy("api", 2)
    for pod in pods:
        moves.annotate(pod, DELETE_AFTER, "never")
    cluster.add_node("new")
    drain = berth("drain", node, "--mode", "EvictDirectly")
    wait_until(lambda: moves.evictions() and len(kube.list(MIGRATION_JOBS)) == 4)

    drain.send_signal(ending)
    code, output = finished(drain)
    if ending == signal.SIGINT:
        assert (code, len(kube.list(MIGRATION_JOBS))) == (130, 1), output
        assert "withdrawn before their eviction: 3; left to finish after it: 1" in output
        stays(lambda: len(moves.evictions()), equals=1, seconds=0.5)
    again = berth("drain", node, "--mode", "EvictDirectly")
    assert "already cordoned" in again.stdout.readline()
    for pod in pods:
        moves.annotate(pod, DELETE_AFTER, "0")

    code, output = finished(again)
    assert (code, on(kube, node)) == (0, set()), output
    assert (sorted(moves.evictions()), len(kube.list(MIGRATION_JOBS))) == (sorted(pods), 4)


@pytest.mark.slow
def test_a_drain_gives_up_on_pods_that_keep_coming_back(moves, node, berth):
    moves.deploy("sticky", 2, template={"spec": {"nodeName": node}})

    code, output = finished(berth("drain", node, "--mode", "EvictDirectly"))

    assert code == 1, output
    assert "keeps putting pods on the cordoned node" in output
    assert len(moves.evictions()) == 3


@pytest.mark.slow
def test_a_drain_that_times_out_leaves_no_job_to_evict_later(kube, moves, node, berth):
    pods = moves.deploy("web", 2)

    code, output = finished(berth("drain", node, "--timeout", "4s"))

    assert code == 1, output
    assert all(f"{pod}: " in output.partition("is not drained")[2] for pod in pods)
    assert {job["status"]["phase"] for job in kube.list(MIGRATION_JOBS)} <= {"Failed"}
    assert moves.evictions() == []


def test_migrate_waits_and_its_exit_code_is_the_jobs(cluster, kube, moves, node, berth):
    pod, solo = moves.deploy("web", 2)[0], moves.deploy("solo", 1)[0]
    code, created = finished(berth("migrate", pod, "-n", kube.namespace, "--mode", "ReservationFirst"))
    following = berth("migrate", f"{kube.namespace}/{pod}", "--wait")
    assert code == 0
    assert following.stdout.readline() == created.replace("created", "is moving this pod already")
    cluster.add_node("new")

    code, output = finished(following)
    assert (code, moves.evictions()) == (0, [pod]), output
    code, output = finished(berth("migrate", f"pod/{solo}", "-n", kube.namespace, "--wait", "--mode", "evictdirectly"))
    assert code == 1
    assert "only one replica" in output


@pytest.mark.slow
def test_bad_arguments_get_one_line_and_create_nothing(kube, node, berth):
    cases = {
        ("migrate", "absent"): "there is no pod 'default/absent'",
        ("migrate", "a", "--ttl", "soon"): "--ttl: 'soon' is not a duration",
        ("migrate", "a/b/c"): "is not a Kubernetes name",
        ("drain", node, "node/absent"): "there is no node 'absent'",
        ("drain", "-l", " "): "name the nodes to drain",
        ("drain", "-l", "pool=none"): "no node matches 'pool=none'",
        ("drain", node, "--pod-selector", "a b"): "cannot list the pods that match 'a b'",
    }
    for process, words in [(berth(*arguments), words) for arguments, words in cases.items()]:
        code, output = finished(process)

        assert (code, output.count("\n")) == (1, 1), output
        assert words in output
    assert (kube.list(MIGRATION_JOBS), kube.get(NODES, node)["spec"].get("unschedulable")) == ([], None)

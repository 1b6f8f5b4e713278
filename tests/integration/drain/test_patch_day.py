"""Draining as on an ordinary day: the default settings, but for `onDrain`, which touches labelled namespaces alone."""

import pytest

from berth_core.apis.config.on_drain import OPT_IN
from berth_core.kube.resources import MIGRATION_JOBS, NODES, PODS
from tests.support import patch_day
from tests.support.migrations import READY_AFTER, Moves, job_document
from tests.support.waiting import stays, wait_until

SCRATCH = {"spec": {"volumes": [{"name": "tmp", "emptyDir": {}}]}}


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(settings={"migration": {"onDrain": {"enabled": True}}})


@pytest.fixture
def moves(cluster, kube):
    """In a namespace that opts in, with the one node `old`."""
    kube.patch("Namespace", kube.namespace, {"metadata": {"labels": {OPT_IN: "enabled"}}})
    cluster.add_node("old")
    yield Moves(cluster, kube)
    kube.delete_all(NODES)
    kube.delete_all(MIGRATION_JOBS)


def nodes_of(moves, app):
    return sorted(pod["spec"].get("nodeName", "") for pod in moves.pods(app).values())


def test_kubectl_drain_gets_past_budgets_that_would_never_open(cluster, kube, moves):
    replicas = {"solo": 1, "pair": 2, "mesh": 1}
    for app, count in replicas.items():
        moves.deploy(app, count, template=SCRATCH if app == "mesh" else None)
    moves.budget("solo", minAvailable=1)
    moves.budget("pair", maxUnavailable=0)
    moves.budget("mesh", minAvailable="100%")
    cluster.add_node("new", patch={"metadata": {"annotations": {READY_AFTER: "0.5"}}})

    with kube.record(PODS) as seen:
        done = patch_day.run(cluster, patch_day.drain_command("kubectl", "old", "--delete-emptydir-data"))

    assert (done.returncode, patch_day.shortfalls(seen, replicas)) == (0, {}), done.stdout
    assert {app: nodes_of(moves, app) for app in replicas} == {app: ["new"] * n for app, n in replicas.items()}
    wait_until(lambda: [job["status"]["phase"] for job in kube.list(MIGRATION_JOBS)], equals=["Succeeded"] * 4)


def test_a_taint_costs_no_replica_and_no_data_and_lifting_it_withdraws_the_rest(cluster, kube, moves):
    bystanders = Moves(cluster, cluster.new_namespace())
    (outsider,), (mesh,) = bystanders.deploy("web", 1), moves.deploy("mesh", 1, template=SCRATCH)
    (db,), _ = moves.deploy("db", 1, kind="StatefulSet"), moves.deploy("web", 1)
    cluster.add_node("new")

    kube.patch(NODES, "old", {"spec": {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}})

    wait_until(lambda: (nodes_of(moves, "web"), nodes_of(moves, "mesh")), equals=(["new"], ["new", "old"]))
    wait_until(lambda: {job["status"].get("reason") for job in kube.list(MIGRATION_JOBS)}, equals={None, "Gated"})
    wait_until(lambda: kube.list("Event", fields=f"reason=NotSurged,involvedObject.name={db}"))
    stays(lambda: moves.untouched(mesh) and moves.untouched(db) and bystanders.untouched(outsider), seconds=0.5)

    kube.patch(NODES, "old", {"spec": {"taints": None}})

    wait_until(lambda: [job["status"]["phase"] for job in kube.list(MIGRATION_JOBS)], equals=["Succeeded"])
    wait_until(lambda: list(moves.pods("mesh")), equals=[mesh])
    bystanders.kube.delete_all("Deployment")


def test_berth_drain_takes_over_from_the_operators_own_job(cluster, kube, moves):
    moves.deploy("mesh", 1, template=SCRATCH)
    cluster.add_node("new")
    cluster.kubectl("cordon", "old")
    wait_until(lambda: [job["status"]["reason"] for job in kube.list(MIGRATION_JOBS)], equals=["Gated"])

    with kube.record(PODS) as seen:
        arguments = "old", "--delete-emptydir-data", "--pod-selector=app=mesh"
        done = patch_day.run(cluster, patch_day.drain_command("berth", *arguments))

    assert (done.returncode, patch_day.shortfalls(seen, {"mesh": 1})) == (0, {}), done.stdout
    wait_until(lambda: nodes_of(moves, "mesh"), equals=["new"])


@pytest.mark.slow
def test_berth_drain_ends_a_job_that_would_keep_its_pod_for_good(cluster, kube, moves):
    (pod,) = moves.deploy("web", 1)
    cluster.add_node("new")
    waiting = {"annotations": {"berth.dev/wait-before": "Eviction"}}
    kube.create(job_document("theirs", kube.namespace, pod, mode="SurgeFirst", metadata=waiting))
    wait_until(lambda: kube.get(MIGRATION_JOBS, "theirs").get("status", {}).get("reason"), equals="Gated")

    arguments = "old", "--pod-selector=app=web", "--patience=5s"
    foreseen = patch_day.run(cluster, patch_day.drain_command("berth", *arguments, "--dry-run", "--exec=true"))
    done = patch_day.run(cluster, patch_day.drain_command("berth", *arguments))

    assert (foreseen.returncode, "once --patience has run out" in foreseen.stdout) == (0, True), foreseen.stdout
    assert (done.returncode, kube.get(MIGRATION_JOBS, "theirs")["status"]["reason"]) == (0, "GivenUp"), done.stdout
    wait_until(lambda: nodes_of(moves, "web"), equals=["new"])


@pytest.mark.slow
def test_berth_drain_empties_three_nodes_with_no_deployment_ever_short(cluster):
    outcome = patch_day.play(cluster, "berth")

    assert (outcome.exit_code, outcome.left, outcome.short) == (0, [], {}), outcome.output

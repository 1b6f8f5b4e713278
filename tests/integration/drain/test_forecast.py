"""The dry run, and then the drain that it forecast."""

import json
from pathlib import Path

import pytest

from tests.support import seeded_clusters
from tests.support.commands import berth
from tests.support.migrations import is_available
from tests.support.waiting import wait_until

CASES = Path(__file__).parents[2] / "cases/drain"
SURGE, HOLD, EVICT = "SurgeFirst", "ReservationFirst", "EvictDirectly"


def test_the_dry_run_foretells_the_drains_of_seeded_clusters(cluster):
    trials = list(seeded_clusters.try_all(cluster, (0, 4, 6), side_by_side=3, patience=30))

    assert [each.output for each in trials if each.said_yes != each.finished] == []
    assert any(each.finished for each in trials)


def load(cluster, case, namespace, pods, uncordon=()):
    """A client for the case's namespace, once it has so many Ready pods."""
    kube = cluster.kube.within(namespace)
    cluster.kubectl("apply", "--validate=false", "-f", CASES / f"{case}.yaml")
    wait_until(lambda: len(ready(kube)), equals=pods, timeout=90)
    for budget in kube.list("PodDisruptionBudget"):
        name = budget["metadata"]["name"]
        wait_until(lambda name=name: kube.get("PodDisruptionBudget", name)["status"]["disruptionsAllowed"])
    for node in uncordon:
        cluster.kubectl("uncordon", node)
        wait_until(lambda node=node: not kube.get("Node", node)["spec"].get("taints"))
    return kube


def ready(kube):
    return {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in kube.list("Pod") if is_available(pod)}


def forecast(cluster, *arguments):
    """The dry run's report, whose verdict is its exit code."""
    done = berth(cluster, "drain", *arguments, "--dry-run", "-o", "json")
    report = json.loads(done.stdout)
    assert done.returncode == (not report["wouldSucceed"]), done.stderr
    return report


def plan(report):
    return sorted((each["action"], each["mode"], each.get("target", "")) for each in report["pods"])


def drain(cluster, *arguments):
    done = berth(cluster, "drain", *arguments, "-o", "json")
    return done.returncode, json.loads(done.stdout)["pods"]


@pytest.mark.slow
def test_a_drain_that_lacks_room_says_how_much_and_keeps_its_pods(cluster):
    kube = load(cluster, "dry-run-ignores-room", "room", 6)
    fullest = max(("room-1", "room-2"), key=list(ready(kube).values()).count)

    report = forecast(cluster, fullest)
    code, pods = drain(cluster, fullest, "--patience", "15s")

    kept = [each["message"] for each in report["pods"] if each["action"] == "blocked"]
    assert kept == ["Unschedulable: no other node has room: it takes 2 more CPUs in zone a"] * 2
    failed = [each["message"] for each in pods if each["state"] == "failed"]
    assert (code, ["no other node has room" in each for each in failed]) == (1, [True, True]), pods
    wait_until(lambda: len(ready(kube)), equals=6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "namespace", "pods", "arguments", "why"),
    [
        ("one-replica-per-node", "anti", 3, ["anti-1"], "anti-affinity between pods"),
        ("pinned-by-hostname", "osd", 1, ["osd-1", "--force"], "its node selector or affinity"),
        ("pinned-by-local-volume", "disk", 4, ["disk-1"], "its volumes"),
    ],
)
def test_a_pod_that_fits_no_other_node_is_evicted_and_comes_back_with_its_node(
    cluster, case, namespace, pods, arguments, why
):
    kube = load(cluster, case, namespace, pods)

    report = forecast(cluster, *arguments)
    code, moved = drain(cluster, *arguments)

    reason = f"it fits no other node, because of {why}, so its replacement waits for the uncordon"
    assert (report["wouldSucceed"], [each["pending"] for each in report["short"]]) == (True, [1])
    assert [each["message"] for each in report["pods"] if each["mode"] == EVICT] == [reason]
    assert (code, [each["modeReason"] for each in moved if each["mode"] == EVICT]) == (0, [reason])
    cluster.kubectl("uncordon", arguments[0])
    wait_until(lambda: len(ready(kube)), equals=pods, timeout=60)


@pytest.mark.slow
def test_a_pod_with_a_shared_claim_is_evicted_so_that_its_replacement_gets_a_device(cluster):
    kube = load(cluster, "shared-resource-claim", "claim", 1)
    (source,) = ready(kube).values()
    (other,) = {"claim-1", "claim-2"} - {source}

    report = forecast(cluster, source, "--force")
    code, _ = drain(cluster, source, "--force")

    assert (plan(report), code) == ([("move", EVICT, other)], 0)
    wait_until(lambda: list(ready(kube).values()), equals=[other], timeout=60)


@pytest.mark.slow
def test_a_full_quota_is_known_beforehand(cluster):
    load(cluster, "surge-promised-replica-lost", "quota", 3, uncordon=["quota-2"])

    careful, forced = forecast(cluster, "quota-1"), forecast(cluster, "quota-1", "--force")
    code, moved = drain(cluster, "quota-1", "--force")

    assert plan(careful) == [("move", HOLD, "quota-2")] * 2 + [("refused", HOLD, "")]
    assert [each["workload"] for each in forced["short"]] == ["Deployment quota/pair", "Deployment quota/solo"]
    reasons = {(each["mode"], each["modeReason"]) for each in moved}
    assert (code, reasons) == (0, {(HOLD, "ResourceQuota quota/q has no room for more requests.cpu")})


@pytest.mark.slow
def test_anti_affinity_by_zone_rules_a_surge_out_beforehand(cluster):
    load(cluster, "zone-anti-affinity-loses-a-replica", "zones", 2, uncordon=["zones-a2"])

    report = forecast(cluster, "zones-a1")
    code, (moved,) = drain(cluster, "zones-a1")

    assert (plan(report), [each["workload"] for each in report["short"]]) == (
        [("move", HOLD, "zones-a2")],
        ["Deployment zones/edge"],
    )
    assert (code, moved["mode"], moved["targetNode"]) == (0, HOLD, "zones-a2")
    assert moved["modeReason"] == report["pods"][0]["message"]


@pytest.mark.slow
def test_a_pod_that_cannot_be_steered_takes_no_room_that_another_counts_on(cluster):
    spare = ["rival-large-1", "rival-large-2", "rival-small"]
    kube = load(cluster, "unsteered-pod-takes-planned-room", "rival", 3, uncordon=spare)

    report = forecast(cluster, "rival-1", "--force")
    code, moved = drain(cluster, "rival-1", "--force", "--patience", "15s")

    assert plan(report) == [("move", HOLD, spare[2]), ("move", SURGE, spare[0]), ("move", SURGE, spare[1])]
    assert (code, sorted(each["mode"] for each in moved)) == (0, [HOLD, SURGE, SURGE]), moved
    wait_until(lambda: sorted(ready(kube).values()), equals=spare)


@pytest.mark.slow
def test_without_berths_scheduler_no_pod_is_evicted_into_pending_unasked(cluster):
    """The last test, as it stops the scheduler."""
    kube = load(cluster, "no-scheduler-evicts-into-pending", "zonal", 1)
    cluster["berth-scheduler"].stop()
    warned = forecast(cluster, "zonal-a", "--force")
    cluster.add_node("zonal-small", cpu="500m", labels={"pool": "zonal", seeded_clusters.ZONE: "a"})

    assert berth(cluster, "migrate", "zonal/db-0", "--mode", "Auto", "--force").returncode == 0

    def state():
        (status,) = [
            job["status"] for job in kube.list("PodMigrationJob") if job["spec"]["podRef"]["namespace"] == "zonal"
        ]
        return status["phase"], status["reason"], status["message"]

    assert (plan(warned), warned["short"][0]["pending"]) == ([("move", EVICT, "")], 1)
    lacks = "no other node has room: it takes 0.5 more CPUs in zone a"
    wait_until(state, equals=("Pending", "Unschedulable", lacks), timeout=90)
    assert ready(kube) == {"db-0": "zonal-a"}
    cluster.add_node("zonal-large", labels={"pool": "zonal", seeded_clusters.ZONE: "a"})
    wait_until(lambda: ready(kube), equals={"db-0": "zonal-large"}, timeout=60)

"""A spread's pods under Berth's scheduler, while other features move them."""

import pytest

from berth_core.apis.podmigrationjob import jobs
from berth_core.apis.podmigrationjob.names import Mode
from tests.support.commands import berth
from tests.support.spread import reaches, settles, split, spread, subset, workload
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def test_the_replacement_of_a_migrated_pod_takes_its_reserved_room_though_another_subset_is_short(cluster, kube):
    for name in ("spot-1", "demand-1", "demand-2"):
        cluster.add_node(name, labels={"pool": name.partition("-")[0]})
    kube.create(spread(subset("demand")))
    kube.create(workload(2, pod={"schedulerName": "berth"}))
    settles(kube, {"demand": 2})
    kube.patch("WorkloadSpread", "web", {"spec": {"subsets": [subset("spot"), subset("demand")]}})
    reaches(kube, "Balanced", "PodsElsewhere", status="False")
    pod = kube.list("Pod")[0]["metadata"]
    job = jobs.document(
        pod["name"], f"{kube.namespace}/{pod['name']}", pod["uid"], ttl="2m", mode=Mode.RESERVATION_FIRST
    )

    kube.create({"kind": "PodMigrationJob"} | job)

    wait_until(lambda: kube.get("PodMigrationJob", pod["name"])["status"]["phase"], equals="Succeeded", timeout=60)
    settles(kube, {"demand": 2})


def test_a_drain_of_a_subsets_last_node_holds_room_in_the_later_subsets_within_their_maximums(cluster, kube):
    taint = {"key": "kept", "value": "yes", "effect": "NoSchedule"}
    cluster.add_node("cheap-1", labels={"pool": "cheap"})
    cluster.add_node("kept-1", labels={"pool": "kept"}, patch={"spec": {"taints": [taint]}})
    cluster.add_node("dear-1", labels={"pool": "dear"})
    subsets = subset("cheap", maxReplicas=2), subset("kept", maxReplicas=1, tolerations=[taint]), subset("dear")
    kube.create(spread(*subsets, kind="StatefulSet", adaptive={"rescheduleCriticalSeconds": 1}))
    kube.create(workload(2, kind="StatefulSet", podManagementPolicy="Parallel"))
    settles(kube, {"cheap": 2})

    done = berth(cluster, "drain", "cheap-1", "--patience", "60s")

    assert done.returncode == 0, done.stdout + done.stderr
    assert split(kube) == {"kept": 1, "dear": 1}
    assert done.stdout.count("ReservationFirst") >= 2


def test_a_drain_leaves_the_pod_that_makes_up_its_subsets_minimum(cluster, kube):
    for name in ("own-1", "other-1"):
        cluster.add_node(name, labels={"pool": name.partition("-")[0]})
    subsets = subset("own", minReplicas=1), subset("other")
    kube.create(spread(*subsets, kind="StatefulSet", adaptive={"rescheduleCriticalSeconds": 1}))
    kube.create(workload(2, kind="StatefulSet", podManagementPolicy="Parallel"))
    settles(kube, {"own": 2})

    done = berth(cluster, "drain", "own-1", "--patience", "5s")

    assert done.returncode == 1, done.stdout + done.stderr
    settles(kube, {"own": 1, "other": 1})

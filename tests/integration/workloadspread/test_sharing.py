"""One namespace's failback, which never finishes, keeps no other namespace's pod from moving."""

import pytest

from berth_core.apis.workloadspread import names
from berth_core.kube.resources import MIGRATION_JOBS, NODES
from tests.support.migrations import FAST, Moves
from tests.support.spread import settles, spread, subset, workload
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(extender=False, settings={"migration": {"arbitrationArgs": FAST["arbitrationArgs"]}})


def test_a_failback_that_fills_a_nodes_slots_gives_one_up_and_gets_it_back(cluster, kube):
    def failback():
        return sorted(job["status"]["phase"] for job in kube.list(MIGRATION_JOBS, labels=names.FAILBACK_OF))

    cluster.add_node("demand-1", labels={"pool": "demand"})
    cluster.add_node("spot-1", labels={"pool": "spot"}, patch={"spec": {"unschedulable": True}})
    adaptive = {"rescheduleCriticalSeconds": 3, "failback": {"afterSeconds": 1}}
    kube.create(spread(subset("spot"), subset("demand"), adaptive=adaptive))
    kube.create(workload(8, minReadySeconds=80000, progressDeadlineSeconds=86400))
    other = Moves(cluster, cluster.new_namespace())
    pod = other.deploy("other", 4)[0]
    settles(kube, {"demand": 8})
    kube.patch(NODES, "spot-1", {"spec": {"unschedulable": False}})
    wait_until(failback, equals=["Running"] * 2, timeout=90)

    with kube.record(MIGRATION_JOBS) as seen:
        other.wait(other.start(pod, mode="Auto"), "Succeeded", timeout=60)
        wait_until(failback, equals=["Running"] * 2)

    running = ([job.get("status", {}).get("phase") for job in at.values()].count("Running") for at in seen.snapshots())
    assert max(running) == 2
    wait_until(lambda: len(kube.list("Pod")), equals=10)

"""SIGKILL at each step of a ReservationFirst job."""

import contextlib

import pytest

from berth_core.apis import reservation
from berth_core.apis.taints import RESERVED
from berth_core.kube.resources import MIGRATION_JOBS, NODES, PODS
from berth_sandbox.nodes.records import DELETE_AFTER, READY_AFTER
from tests.support import reservation as support
from tests.support.reservation import HOSTNAME, condition, name_of
from tests.support.surges import dead
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(start_cluster):
    # A long pause behind the temporary taint makes that step wide enough to be hit.
    return start_cluster(**support.parts(fenceSeconds=2, handOverSeconds=90))


@contextlib.contextmanager
def frozen(child):
    child.freeze()
    try:
        yield
    finally:
        child.thaw()


@pytest.mark.parametrize("role", ["operator", "extender"])
def test_a_kill_at_every_step_changes_nothing(scene, role):
    """Each step is held open from outside, and what ends it happens while the process is dead."""
    cluster, kube, process = scene.cluster, scene.kube, scene.cluster[role]
    scene.node("a", 2)
    victim, bystander = scene.workload(replicas=2)
    scene.forbid_disruption()

    with dead(process):
        job = scene.migrate(victim)
    scene.reaches(job, "ReservationScheduled", "False", "Unschedulable")

    with dead(process):
        scene.node("b", patch={"metadata": {"annotations": {DELETE_AFTER: "never"}}})
    scene.reaches(job, "Eviction", "False", "FailedEvict")
    for scheduler in ("berth", "default-scheduler"):
        scene.pod(f"rival-{scheduler}", {"app": "rival"}, scheduler=scheduler, nodeSelector={HOSTNAME: scene["b"]})
    scene.annotate("b", READY_AFTER, "never")

    with frozen(cluster["controller-manager"]):
        with dead(process):
            scene.allow_disruption()
        wait_until(lambda: kube.get(PODS, name_of(victim)), "the victim to go", equals=None)
        process.kill()
    try:
        wait_until(lambda: len(scene.pods()), "the replacement", equals=2)
    finally:
        process.start()

    wait_until(lambda: scene.fences(job))
    with dead(process):
        assert scene.where() == ["", "a"]

    wait_until(lambda: scene.placeholder(job)["metadata"]["deletionTimestamp"])
    with dead(process):
        scene.annotate("b", DELETE_AFTER, None)
        wait_until(lambda: scene.placeholder(job), equals=None)

    scene.reaches(job, "BoundPodReady", "False")
    with dead(process):
        scene.annotate("b", READY_AFTER, None)

    scene.ends(job)
    assert scene.evicted() == [name_of(victim)]
    assert (scene.where(), scene.where("rival")) == (["a", "b"], ["", ""])
    assert kube.get(PODS, name_of(bystander))["metadata"]["uid"] == bystander["metadata"]["uid"]


def test_what_ended_jobs_left_is_swept_at_start(scene):
    scene.node("a", 2)
    victims = scene.workload(replicas=2)
    scene.node("b", 2)
    scene.forbid_disruption()
    aborted, deleted = jobs = [scene.migrate(victim) for victim in victims]
    for job in jobs:
        scene.reaches(job, "ReservationScheduled")

    with dead(scene.cluster["operator"]):
        fence = {"key": RESERVED.key, "value": deleted["metadata"]["uid"], "effect": "NoSchedule"}
        scene.kube.patch(NODES, scene["b"], {"spec": {"taints": [fence]}})
        scene.kube.patch(MIGRATION_JOBS, name_of(aborted), {"status": {"phase": "Aborted"}}, "status")
        scene.kube.delete(MIGRATION_JOBS, name_of(deleted), propagationPolicy="Orphan")
        wait_until(lambda: scene.kube.get(MIGRATION_JOBS, name_of(deleted)), equals=None)
        assert all(scene.placeholder(job) for job in jobs)

    for job in jobs:
        scene.released(job)
    assert scene.evicted() == []


def test_the_extender_lets_the_replacement_go_if_the_operator_stays_down(scene):
    scene.node("a")
    victim = scene.workload()[0]
    scene.node("b")
    job = scene.migrate(victim, labels={"koordinator.sh/evict-policy": "SoftEviction"})
    scene.reaches(job, "Eviction", "False")

    with dead(scene.cluster["operator"]):
        stored = scene.placeholder(job)["metadata"]["annotations"][reservation.RESERVATION]
        impatient = stored.replace('"patience":240.0', '"patience":3.0')
        assert impatient != stored
        scene.kube.patch(
            PODS, scene.placeholder_key(job), {"metadata": {"annotations": {reservation.RESERVATION: impatient}}}
        )
        scene.kube.delete(PODS, name_of(victim))
        wait_until(lambda: any("held room" in condition(p, "PodScheduled").get("message", "") for p in scene.pods()))
        wait_until(scene.where, equals=["a"])

    scene.ends(job, "Failed", "ReturnedToSource")


def test_a_job_says_that_the_scheduler_is_not_running_and_goes_on_when_it_is(scene):
    scene.node("a")
    victim = scene.workload()[0]
    scene.node("b")

    with frozen(scene.cluster["berth-scheduler"]):
        job = scene.migrate(victim)
        assert "'berth'" in scene.reaches(job, "ReservationScheduled", "False", "WaitForScheduler")["message"]

    scene.ends(job)

"""Jobs in EvictDirectly mode, against the real API server and workload controllers."""

import json
import time

import pytest

from berth_core.kube.client import ApiError
from berth_core.kube.resources import EVENTS, MIGRATION_JOBS, PODS
from tests.support.migrations import DELETE_AFTER, FAST, READY_AFTER, job_document, pod_template
from tests.support.waiting import stays, wait_until

PASSED = "descheduler.koordinator.sh/passed-arbitration"
SOFT = "scheduling.koordinator.sh/soft-eviction"
SLOW_TO_GO = {"metadata": {"annotations": {DELETE_AFTER: "never"}}}


@pytest.fixture(scope="module")
def cluster(start_cluster):
    cluster = start_cluster(extender=False, settings={"migration": FAST})
    cluster.add_node("n1")
    cluster.add_node("n2", patch={"spec": {"unschedulable": True}})
    return cluster


_unusual = {}


def restart_with(cluster, **migration):
    _unusual.clear()
    _unusual.update(migration)
    cluster.run("operator", settings={"migration": migration})


@pytest.fixture(autouse=True)
def _usual_settings(cluster):
    if _unusual:
        restart_with(cluster)


def test_a_job_evicts_its_pod_and_says_so(cluster, kube, moves):
    pod = moves.deploy("web", 2)[0]
    uid = kube.get(PODS, pod)["metadata"]["uid"]
    job = moves.start(pod)

    status = moves.wait(job, "Succeeded")

    assert status["status"] == "Complete"
    assert [(c["type"], c["status"], c["reason"]) for c in status["conditions"]] == [
        ("Arbitration", "True", "Admitted"),
        ("Eviction", "True", "EvictComplete"),
    ]
    assert moves.job(job)["spec"]["podRef"]["uid"] == uid
    assert moves.job(job)["metadata"]["annotations"][PASSED] == "true"
    assert moves.evictions() == [pod]
    about = f"involvedObject.name={job}"
    reasons = lambda: {each["reason"] for each in kube.list(EVENTS, namespace="default", fields=about)}  # noqa: E731
    wait_until(reasons, equals={"Admitted", "Evicting", "EvictComplete", "Complete"})
    metrics = cluster.metrics()
    assert metrics.value("berth_migration_jobs", phase="Succeeded") == 1
    assert metrics.value("berth_migration_evictions_total", policy="Eviction", outcome="accepted") >= 1


def test_ten_jobs_on_one_node_run_two_at_a_time(cluster, kube, moves):
    pods = [moves.deploy(f"app{n}", 2, template=SLOW_TO_GO)[0] for n in range(10)]
    with kube.record(MIGRATION_JOBS) as seen:
        jobs = [moves.start(pod) for pod in pods]
        wait_until(lambda: cluster.metrics().value("berth_migration_jobs_blocked", reason="MaxMigratingPerNode") == 8)
        wait_until(lambda: len(moves.evictions()) == 2)
        writes, rounds = len(cluster.writes(resource="podmigrationjobs/status")), "berth_migration_round_seconds_count"
        stays(lambda: len(cluster.writes(resource="podmigrationjobs/status")), equals=writes, seconds=0.5)
        stays(lambda: cluster.metrics().value(rounds), equals=cluster.metrics().value(rounds), seconds=1)
        for pod in pods:
            moves.annotate(pod, DELETE_AFTER, "0")
        for job in jobs:
            moves.wait(job, "Succeeded")

    phases = [[job.get("status", {}).get("phase") for job in each.values()] for each in seen.snapshots()]
    assert max(each.count("Running") for each in phases) == 2
    assert sorted(moves.evictions()) == sorted(pods)


def test_an_unready_replacement_holds_the_next_job_until_it_is_ready(kube, moves, record_property):
    first, second, _ = pods = moves.deploy(
        "web", 3, template={"metadata": {"annotations": {READY_AFTER: "never"}}}, ready=False
    )
    for pod in pods:
        moves.annotate(pod, READY_AFTER, "0")
    wait_until(lambda: len(moves.ready("web")) == 3)
    moves.wait(moves.start(first), "Succeeded")

    job = moves.start(second)
    status = moves.wait(job, "Pending", "MaxUnavailablePerWorkload")
    (replacement,) = wait_until(lambda: moves.pods("web").keys() - set(pods))
    began = time.monotonic()
    moves.annotate(replacement, READY_AFTER, "0")
    moves.wait(job, "Succeeded", timeout=10)

    record_property("seconds_from_ready_to_moved", time.monotonic() - began)
    assert f"Deployment {kube.namespace}/web" in status["message"]


def test_a_disruption_budget_is_obeyed_shown_and_watched(kube, moves, record_property):
    pod = moves.deploy("web", 2)[0]
    moves.budget("web", minAvailable=2)
    job = moves.start(pod)

    status = moves.wait(job, "Running", "FailedEvict")
    stays(lambda: [each.code for each in moves.requests()], equals=[429], seconds=1.5)
    began = time.monotonic()
    kube.patch("PodDisruptionBudget", "web", {"spec": {"minAvailable": 1}})
    moves.wait(job, "Succeeded", timeout=10)

    record_property("seconds_from_budget_to_moved", time.monotonic() - began)
    assert "disruption budget web needs 2" in status["message"]


def test_the_delete_policy_passes_a_budget_and_takes_delete_options(kube, moves):
    pod = moves.deploy("web", 2, template=SLOW_TO_GO)[0]
    moves.budget("web", minAvailable=2)
    labels = {"labels": {"koordinator.sh/evict-policy": "Delete"}}

    job = moves.start(pod, metadata=labels, deleteOptions={"gracePeriodSeconds": 77, "orphanDependents": False})

    wait_until(lambda: kube.get(PODS, pod)["metadata"]["deletionGracePeriodSeconds"], equals=77)
    moves.annotate(pod, DELETE_AFTER, "0")
    moves.wait(job, "Succeeded")
    assert moves.requests() == []


def test_a_soft_eviction_asks_and_an_abort_takes_it_back(kube, moves):
    pod = moves.deploy("web", 2, template={"metadata": {"labels": {"koordinator.sh/evict-policy": "SoftEviction"}}})[0]
    asked = lambda: kube.get(PODS, pod)["metadata"].get("annotations", {}).get(SOFT)  # noqa: E731
    by_hand = {"berth.dev/origin": "Manual"}
    job = moves.start(pod, metadata={"annotations": by_hand | {"koordinator.sh/evict-trigger": "me"}})

    request = json.loads(wait_until(asked))
    moves.abort(job)
    wait_until(asked, equals=None)
    again = moves.start(pod, "-again", metadata={"annotations": by_hand})
    second = json.loads(wait_until(asked))
    assert moves.untouched(pod)
    kube.delete(PODS, pod)

    moves.wait(again, "Succeeded")
    assert (request["initiator"], request["reason"], second["reason"]) == ("me", "me", "NotSet")
    assert moves.state(job)[0] == "Aborted"


def test_a_paused_job_takes_no_budget_and_is_arbitrated_when_unpaused(moves):
    first, second, _ = moves.deploy("web", 3, template=SLOW_TO_GO)
    paused = moves.start(first, paused=True, ttl="1h")
    moves.wait(paused, "Pending", "Paused")
    moves.wait(moves.start(second), "Running", "Evicting")

    moves.edit(paused, paused=False)
    moves.wait(paused, "Pending", "MaxMigratingPerWorkload")
    moves.edit(paused, ttl="1ms")

    assert "before the eviction (MaxMigratingPerWorkload" in moves.wait(paused, "Failed", "Timeout")["message"]
    assert moves.untouched(first)


def test_a_ttl_ends_a_waiting_job_but_not_a_paused_one(moves):
    pod = moves.deploy("web", 2)[0]
    moves.budget("web", minAvailable=2)
    paused, refused = moves.start(pod, "-paused", paused=True, ttl="1s"), moves.start(pod, ttl="3s")

    moves.wait(refused, "Failed", "Timeout")

    assert moves.state(paused) == ("Pending", "Paused")


def test_a_claim_of_admission_starts_nothing(kube, moves):
    first, second, third = moves.deploy("web", 3, template=SLOW_TO_GO)
    running = moves.start(first)
    moves.wait(running, "Running", "Evicting")
    copied = moves.job(running)["metadata"]["annotations"]

    annotated = moves.start(second, metadata={"annotations": copied})
    started = moves.start(third)
    moves.wait(started, "Pending", "MaxMigratingPerWorkload")
    kube.patch(MIGRATION_JOBS, started, {"status": {"phase": "Running"}}, "status")

    for job in (annotated, started):
        moves.wait(job, "Pending", "MaxMigratingPerWorkload")
    assert PASSED not in moves.job(annotated)["metadata"].get("annotations", {})
    assert moves.evictions() == [first]


def test_an_admitted_job_cannot_be_pointed_at_another_pod(moves):
    first, second = moves.deploy("web", 2)
    moves.budget("web", minAvailable=2)
    job = moves.start(first)
    moves.wait(job, "Running", "FailedEvict")

    moves.edit(job, podRef={"name": second, "uid": None})

    moves.wait(job, "Failed", "InvalidPodRef")
    assert {each.name for each in moves.requests()} == {first}


def test_two_jobs_move_a_stateful_pod_once(moves):
    pod = moves.deploy("db", 4, kind="StatefulSet", template=SLOW_TO_GO)[0]
    first = moves.start(pod)
    moves.wait(first, "Running", "Evicting")
    second = moves.start(pod, "-again")
    moves.wait(second, "Pending", "PodAlreadyMigrating")

    moves.annotate(pod, DELETE_AFTER, "0")

    moves.wait(first, "Succeeded")
    moves.wait(second, "Failed", "MissingPod")
    assert moves.evictions() == [pod]


def test_replicas_come_from_parallelism_or_a_scale(kube, moves):
    batch = {"parallelism": 4, "template": pod_template("etl", {"spec": {"restartPolicy": "Never"}})}
    kube.create({"kind": "Job", "metadata": {"name": "etl"}, "spec": batch})
    for name, replicas in (("old", 2), ("lone", 1)):
        spec = {"replicas": replicas, "template": pod_template(name)}
        kube.create({"kind": "ReplicationController", "metadata": {"name": name}, "spec": spec})
    wait_until(lambda: [len(moves.ready(app)) for app in ("etl", "old", "lone")], equals=[4, 2, 1])

    etl, old, lone = (moves.start(moves.ready(app)[0]) for app in ("etl", "old", "lone"))

    moves.wait(etl, "Succeeded")
    moves.wait(old, "Succeeded")
    assert "only one replica" in moves.wait(lone, "Failed", "ForbiddenMigratePod")["message"]
    for kind in ("Job", "ReplicationController"):
        kube.delete_all(kind, propagationPolicy="Background")


def test_bad_jobs_fail_with_a_reason_that_says_so(kube, moves):
    pod = moves.deploy("web", 2)[0]
    cases = {
        moves.start("absent"): ("MissingPod", "does not exist"),
        moves.start(pod, "-uid", podRef={"uid": "another"}): ("MissingPod", "another UID"),
        moves.start(pod, "-ttl", ttl="5 minutes"): ("InvalidTTL", "'5 minutes' is not a duration"),
        moves.start(pod, "-mode", mode="Gently"): ("InvalidMode", "'Gently'"),
        moves.start(pod, "-blank", podRef={"namespace": ""}): ("InvalidPodRef", "namespace"),
        moves.start(pod, "-path", podRef={"name": f"../pods/{pod}"}): ("InvalidPodRef", "no pod can be named"),
        moves.start(pod, "-dry", deleteOptions={"dryRun": ["All"]}): ("InvalidDeleteOptions", "dryRun"),
    }
    kube.create({"kind": MIGRATION_JOBS.kind, "metadata": {"name": "no-spec"}})

    for job, (reason, words) in (cases | {"no-spec": ("InvalidPodRef", "podRef")}).items():
        assert words in moves.wait(job, "Failed", reason)["message"]
    with pytest.raises(ApiError, match=r"spec\.ttl"):
        kube.create(job_document("number", kube.namespace, pod, ttl=300))
    assert moves.requests() == []


@pytest.mark.slow
def test_a_kill_around_the_eviction_evicts_the_right_pod_once(cluster, kube, moves):
    """A budget holds each job just before its eviction, so that each state that a kill can leave can be set up."""
    elsewhere = {"spec": {"nodeName": "n2"}}
    pods = {
        "annotated": moves.deploy("annotated", 2)[0],
        "recorded": moves.deploy("recorded", 2)[0],
        "sent": moves.deploy("sent", 2, template=SLOW_TO_GO | elsewhere)[0],
        "replaced": moves.deploy("replaced", 2, kind="StatefulSet", template=elsewhere)[0],
    }
    for app in pods:
        moves.budget(app, minAvailable=2)
    jobs = {app: moves.start(pod) for app, pod in pods.items()}
    statuses = {app: moves.wait(job, "Running", "FailedEvict") for app, job in jobs.items()}
    cluster["operator"].kill()
    kube.delete_all("PodDisruptionBudget")
    for app, status in statuses.items():
        status["conditions"][-1]["reason"] = "Evicting"
        kube.patch(MIGRATION_JOBS, jobs[app], {"status": None if app == "annotated" else status}, "status")
    for app in ("sent", "replaced"):
        kube.delete(PODS, pods[app])
    wait_until(lambda: moves.untouched(pods["replaced"]))

    cluster["operator"].start()
    for app in ("annotated", "recorded", "replaced"):
        moves.wait(jobs[app], "Succeeded")
    moves.annotate(pods["sent"], DELETE_AFTER, "0")

    moves.wait(jobs["sent"], "Succeeded")
    assert sorted(moves.evictions()) == [pods["annotated"], pods["recorded"]]
    assert moves.untouched(pods["replaced"])


@pytest.mark.slow
def test_a_kill_loses_no_job_no_budget_and_no_spent_token(cluster, moves):
    first, second, _ = moves.deploy("web", 3, kind="StatefulSet", template=SLOW_TO_GO)
    evicting = moves.start(first)
    wait_until(moves.evictions)
    waiting = moves.start(second)
    moves.wait(waiting, "Pending", "MaxMigratingPerWorkload")

    restart_with(cluster, objectLimiters={"workload": {"duration": "1h"}})
    stays(lambda: moves.state(waiting), equals=("Pending", "MaxMigratingPerWorkload"), seconds=1)
    moves.annotate(first, DELETE_AFTER, "0")

    moves.wait(evicting, "Succeeded")
    assert "every 3600s" in moves.wait(waiting, "Running", "WorkloadLimiter")["message"]
    assert moves.evictions() == [first]
    force = {"metadata": {"annotations": {"descheduler.alpha.kubernetes.io/evict": ""}}}
    moves.kube.patch(MIGRATION_JOBS, waiting, force)
    wait_until(moves.evictions, equals=[first, second])


def test_a_dry_run_evicts_nothing_not_even_for_a_running_job(cluster, kube, moves):
    running, waiting = moves.deploy("web", 2)[0], moves.deploy("api", 2)[0]
    moves.budget("web", minAvailable=2)
    job = moves.start(running)
    moves.wait(job, "Running", "FailedEvict")
    cluster["operator"].kill()
    kube.delete("PodDisruptionBudget", "web")

    restart_with(cluster, dryRun=True)

    moves.wait(job, "Running", "DryRun")
    moves.wait(moves.start(waiting), "Pending", "DryRun")
    assert moves.evictions() == []

"""What a drain waits for, what it leaves, and what it says when others act meanwhile."""

import json
import signal

import pytest

from berth_core.apis.podmigrationjob.drains import DRAIN_ID
from berth_core.kube.resources import MIGRATION_JOBS, NODES, PODS
from berth_sandbox.nodes import records
from berth_sandbox.sandbox import BERTH
from tests.support import drain_cases
from tests.support.drain_cases import finish
from tests.support.migrations import READY_AFTER
from tests.support.waiting import stays, wait_until

pytestmark = pytest.mark.slow
NEVER = {READY_AFTER: "never"}


def finished_jobs(cluster, **labels):
    return cluster.metrics().value("berth_migration_jobs_finished_total", **labels)


def test_strict_leaves_a_pod_that_cannot_surge_even_by_force(site):
    pods = site.deploy(2, strategy={"type": "Recreate"})
    site.node("spare")

    code, output = finish(site.start("berth", "--strict", "--force"))

    assert (code, site.on(site.source), site.moves.evictions()) == (1, pods, []), output
    assert "would fall short" in output


def test_a_pod_that_is_taken_in_mid_surge_fails_the_drain_but_no_job(cluster, site):
    (pod,) = site.deploy(1)
    spare, failures = site.node("spare", NEVER), finished_jobs(cluster, phase="Failed")
    drain = site.start("berth", "-o", "json")
    wait_until(lambda: site.on(spare), timeout=90)

    site.kube.request(
        "POST",
        site.kube.path(PODS, pod, "eviction"),
        {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}},
    )

    code, output = finish(drain)
    report = json.loads(output[output.index("\n{") :])
    assert (code, report["drained"], [each["state"] for each in report["pods"]]) == (1, False, ["lost"]), output
    assert [(each["workload"], each["ongoing"]) for each in report["short"]] == [(f"Deployment {site.name}/app", True)]
    assert finished_jobs(cluster, phase="Failed") == failures
    assert finished_jobs(cluster, phase="Aborted", reason="MissingPod") == 1


def test_interrupting_one_drain_does_not_disturb_another_and_status_shows_the_move(cluster, site):
    site.deploy(1)
    spare = site.node("spare", NEVER)
    first = site.start("berth")
    (replacement,) = wait_until(lambda: site.on(spare), timeout=90)

    def drain_ids():
        return [job["metadata"]["annotations"][DRAIN_ID] for job in site.kube.list(MIGRATION_JOBS)]

    before, second = drain_ids(), site.start("berth")
    status = drain_cases.start(cluster, [*BERTH, "status", "-n", site.name, "-o", "json"])
    shown = json.loads(finish(status)[1])
    wait_until(lambda: drain_ids() != before, timeout=90)
    first.send_signal(signal.SIGTERM)
    assert finish(first)[0] == 143
    site.moves.annotate(replacement, READY_AFTER, "0")

    code, output = finish(second)
    assert (code, site.on(spare)) == (0, [replacement]), output
    assert shown["drains"] == [{"node": site.source, "step": "draining", "moving": 1, "waiting": 0}]
    assert [(each["mode"], each["targetNode"]) for each in shown["moves"] if each["node"]] == [("SurgeFirst", spare)]


def test_a_node_that_is_empty_at_the_timeout_is_drained_as_with_kubectl(site):
    site.deploy(1, strategy={"type": "Recreate"})
    site.node("spare", NEVER)

    code, output = finish(site.start("berth", "--force", "--timeout=15s"))

    assert (code, site.on(site.source)) == (0, []), output
    assert ("is drained: 1 pod moved" in output, "and still is" in output) == (True, True), output


def test_a_drain_goes_on_when_its_job_is_deleted(site):
    site.deploy(1)
    spare = site.node("spare", NEVER)
    drain = site.start("berth")
    (withdrawn,) = wait_until(lambda: site.on(spare), timeout=90)

    site.kube.delete_all(MIGRATION_JOBS)
    (replacement,) = wait_until(lambda: set(site.on(spare)) - {withdrawn}, timeout=90)
    site.moves.annotate(replacement, READY_AFTER, "0")

    assert finish(drain)[0] == 0


def refuse(kube, pod):
    """As a kubelet does when two schedulers have given the same room away."""
    kube.patch(PODS, pod, {"status": {"phase": "Failed", "reason": "OutOfcpu"}}, "status")


def test_a_drain_holds_room_again_when_a_kubelet_refuses_the_placeholder(cluster, site):
    site.deploy(1, strategy={"type": "Recreate"})
    site.moves.budget("app", maxUnavailable=0)
    spare, own = site.node("spare"), cluster.kube.within("default")
    drain = site.start("berth", "--force")

    def placeholders():
        running = own.list(PODS, labels="berth.dev/placeholder", fields=f"spec.nodeName={spare},status.phase=Running")
        return {pod["metadata"]["name"] for pod in running}

    (first,) = wait_until(placeholders, timeout=90)
    refuse(own, first)
    wait_until(lambda: placeholders() - {first}, timeout=60)
    site.kube.delete_all("PodDisruptionBudget")

    code, output = finish(drain)
    assert (code, site.on(site.source)) == (0, []), output


def test_a_drain_waits_for_the_next_replacement_when_a_kubelet_refuses_the_first(site):
    site.deploy(1, strategy={"type": "Recreate"})
    spare = site.node("spare", NEVER)
    drain = site.start("berth", "--force")

    def statuses():
        return [job.get("status", {}) for job in site.kube.list(MIGRATION_JOBS)]

    (first,) = wait_until(lambda: [each["podRef"]["name"] for each in statuses() if "podRef" in each], timeout=90)
    refuse(site.kube, first)
    wait_until(lambda: [each.get("reason") for each in statuses()], equals=["ReplacementLost"])
    (second,) = wait_until(lambda: set(site.on(spare)) - {first}, timeout=60)
    stays(lambda: drain.poll() is None, seconds=2)
    site.moves.annotate(second, READY_AFTER, "0")

    code, output = finish(drain)
    assert (code, "its first replacement was lost, and another is Ready" in output) == (0, True), output


@pytest.mark.parametrize(
    "change",
    [{"replicas": 0}, {"template": {"metadata": {"annotations": {"restarted": "now"}}}}],
    ids=["scale-down", "rollout"],
)
def test_a_drain_ends_well_when_the_workloads_owner_removes_the_starting_replacement(site, change):
    site.deploy(1, strategy={"type": "Recreate"})
    (deployment,) = site.kube.list("Deployment")
    site.node("spare", NEVER)
    drain = site.start("berth", "--force")
    wait_until(
        lambda: [each for each in site.kube.list(MIGRATION_JOBS) if "podRef" in each.get("status", {})], timeout=90
    )

    site.kube.patch("Deployment", deployment["metadata"]["name"], {"spec": change})

    code, output = finish(drain)
    assert (code, site.on(site.source)) == (0, []), output


def test_a_drain_waits_while_a_node_is_coming_and_what_it_gives_up_counts_as_failed(cluster, site):
    drain_cases.lacks_room(site)
    failures, drain = finished_jobs(cluster, phase="Failed", reason="GivenUp"), site.start("berth", "--patience", "8s")
    (pending,) = wait_until(lambda: site.kube.list(PODS, fields="spec.nodeName="), timeout=90)

    def autoscaler_says(reason, year):
        about = {"kind": "Pod", "namespace": site.name} | {key: pending["metadata"][key] for key in ("name", "uid")}
        event = {"involvedObject": about, "reason": reason, "lastTimestamp": f"{year}-01-01T00:00:00Z"}
        site.kube.create({"kind": "Event", "metadata": {"name": reason.lower()}} | event)

    autoscaler_says("TriggeredScaleUp", 2020)
    stays(lambda: drain.poll() is None, seconds=12)
    autoscaler_says("NotTriggerScaleUp", 2021)

    code, output = finish(drain)
    progress, _, summary = output.partition("is not drained")
    assert (code, "a node is coming" in progress, "nodes are available" in progress) == (1, True, False), output
    assert "more CPU" in progress
    assert "0 pods moved, and 2 did not" in summary
    wait_until(lambda: finished_jobs(cluster, phase="Failed", reason="GivenUp"), equals=failures + 2)


def test_a_dead_node_is_evicted_at_once_and_not_waited_for_beyond_the_patience(site):
    site.deploy(1, kind="StatefulSet")
    site.node("spare")
    lost = {records.LOST: "true", records.NOTICED_AFTER: "0"}
    site.kube.patch(NODES, site.source, {"metadata": {"annotations": lost}})
    site.settled(1, 0)

    code, output = finish(site.start("berth", "--patience", "2s", "--grace-period", "1"))

    assert (code, site.moves.evictions()) == (1, ["app-0"]), output
    assert "is down" in output
    assert "--skip-wait-for-delete-timeout" in output


def test_a_server_dry_run_stores_nothing(site):
    site.deploy(2)
    site.node("spare")

    code, output = finish(site.start("berth", "--dry-run=server", "--ignore-daemonsets=true"))

    assert (code, site.kube.list(MIGRATION_JOBS), site.kube.get(NODES, site.source)["spec"]) == (0, [], {}), output


def test_with_no_operator_a_drain_refuses_before_it_cordons(cluster, site):
    site.deploy(2)
    cluster["operator"].kill()

    code, output = finish(site.start("berth"))

    assert (code, site.kube.list(MIGRATION_JOBS), site.kube.get(NODES, site.source)["spec"]) == (1, [], {}), output
    assert "no operator leads" in output

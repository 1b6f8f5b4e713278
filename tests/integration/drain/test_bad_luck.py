"""What a drain does and reports when a rollout, a kill, a lost node or its own timeout comes between."""

import json

import pytest

from berth_core.kube.resources import MIGRATION_JOBS, NODES, PODS
from berth_sandbox.nodes.records import LOST, NOTICED_AFTER, READY_AFTER
from tests.support.drain_cases import finish
from tests.support.migrations import is_available
from tests.support.surges import dead, fewest_ready, roll_out, settles
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow
NEVER = {READY_AFTER: "never"}


def annotate(site, node, annotations):
    site.kube.patch(NODES, node, {"metadata": {"annotations": annotations}})


def report_of(drain):
    code, output = finish(drain)
    return code, json.loads(output[output.index("\n{") :])


@pytest.mark.parametrize("unavailable", [0, 1])
def test_a_rollout_in_mid_drain_loses_no_pod_and_its_shortage_is_told_as_it_was(site, unavailable):
    site.deploy(3, strategy={"rollingUpdate": {"maxSurge": 1, "maxUnavailable": unavailable}})
    spare = site.node("spare", {READY_AFTER: "4"})

    with site.kube.record(PODS) as seen:
        drain = site.start("berth", "-o", "json")
        wait_until(lambda: site.on(spare), timeout=90)
        roll_out(site.kube, "app")
        code, report = report_of(drain)

    assert (code, site.on(site.source), fewest_ready(seen, 3)) == (0, [], 3 - unavailable), report
    assert [(each["pods"], each["seconds"] > 3) for each in report.get("short", ())] == [(1, True)] * unavailable


def test_a_pod_that_is_taken_while_no_operator_runs_is_lost_all_the_same(cluster, site):
    (pod,) = site.deploy(1)
    spare = site.node("spare", NEVER)
    drain = site.start("berth", "-o", "json")
    wait_until(lambda: site.on(spare), timeout=90)

    with dead(cluster["operator"]):
        site.kube.delete(PODS, pod)
        wait_until(lambda: len(site.on(spare)), equals=2)
        for each in site.on(spare):
            site.moves.annotate(each, READY_AFTER, "0")
        wait_until(lambda: sum(map(is_available, site.kube.list(PODS))), equals=2)

    code, report = report_of(drain)
    assert (code, [each["state"] for each in report["pods"]]) == (1, ["lost"]), report


def test_a_replacement_whose_node_dies_is_made_again_on_another(site):
    site.deploy(1)
    doomed = site.node("doomed", NEVER)
    drain = site.start("berth")
    wait_until(lambda: site.on(doomed), timeout=90)
    healthy = site.node("healthy")

    annotate(site, doomed, {LOST: "true", NOTICED_AFTER: "0"})

    code, output = finish(drain)
    annotate(site, doomed, {LOST: None})
    assert (code, "no workload was short" in output) == (0, True), output
    assert settles(site.kube, 1, "app") == site.on(healthy)


def test_a_drain_that_times_out_says_what_each_pod_waited_for_and_asks_for_nothing_twice(site):
    site.deploy(2)
    site.node("spare", NEVER)

    code, output = finish(site.start("berth", "--timeout=8s"))

    summary = output.partition("is not drained")[2]
    assert (code, "at MaxSurge" in summary, "at WaitForReplacement" in summary) == (1, True, True), output
    assert "before their eviction: 2; left to finish after it: 0" in output
    wait_until(lambda: [job["status"]["reason"] for job in site.kube.list(MIGRATION_JOBS)], equals=["GivenUp"] * 2)

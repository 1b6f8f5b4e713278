"""Plans that reserve room, from start to end, on simulated nodes."""

import json
import time

import pytest

from berth_core.apis.podmigrationjob import names, plans
from berth_core.kube.resources import MIGRATION_JOBS, NODES, PODS, TOPOLOGIES
from tests.support.defrag import DefragScenario
from tests.support.memory_cluster import pinned
from tests.support.waiting import stays, wait_until

SETTINGS = {
    "migration": {"skipCheckExpectedReplicas": True, "arbitrationArgs": {"interval": "50ms"}},
    "defrag": {"surge": False},
}
ONE_BY_ONE = {"migration": {"evictQPS": 0.01}}
PLACED = [("Succeeded", "Placed")] * 2
FINISHED = "berth_defrag_plans_finished_total"


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(scheduler=False, settings=SETTINGS)


@pytest.fixture
def scenario(cluster, kube):
    """Both `small` and `medium` must leave node a, and node b admits them only if `medium` comes first."""
    scenario = DefragScenario(cluster, kube)
    scenario.node("a", 16, topology={})
    wait_until(lambda: kube.get(TOPOLOGIES, scenario["a"]))
    scenario.workload("small", containers=[pinned(2)])
    scenario.workload("medium", containers=[pinned(4)])
    scenario.settle("rock", 3, "a")
    scenario.node("b", 16, topology={})
    wait_until(lambda: kube.get(TOPOLOGIES, scenario["b"]))
    scenario.settle("stone", 4, "b")
    scenario.settle("boulder", 6, "b")
    scenario.refused(7)
    yield scenario
    kube.delete_all(MIGRATION_JOBS)
    kube.delete_all(NODES)


@pytest.fixture
def operator(cluster):
    """For a test that stops or reconfigures it. The next test's first act may be to stop it again."""
    cluster["operator"].kill()
    yield lambda settings=None: cluster.run("operator", settings=settings)
    cluster["operator"].kill()


def test_the_command_changes_nothing_until_it_is_asked_to_and_a_moved_pod_then_stays(cluster, scenario):
    if not cluster["operator"].running:
        cluster.run("operator")
    kube, placed = scenario.kube, cluster.metrics().value(FINISHED, outcome="Placed")
    scenario.forbid_disruption("small")
    refused = scenario.berth("large", "--apply")
    assert (refused.returncode, f"PodDisruptionBudget {kube.namespace}/small" in refused.stdout) == (1, True)
    scenario.allow_disruption("small")
    before = kube.get(PODS, "large")["spec"], kube.get(NODES, scenario["a"])

    (report,) = json.loads(scenario.berth("-o", "json").stdout)["items"]

    assert [move["pod"].partition("/")[2].partition("-")[0] for move in report["moves"]] == ["medium", "small"]
    assert [(zone["freeBefore"]["cpu"], zone["freeWithPod"]["cpu"]) for zone in report["zones"]] == [
        (2, 1),
        (5, 5),
        (4, 0),
        (2, 0),
    ]
    assert (scenario.jobs(), (kube.get(PODS, "large")["spec"], kube.get(NODES, scenario["a"]))) == ([], before)

    done = scenario.berth("large", "--apply", "--wait")

    assert (done.returncode, "ended: Placed" in done.stdout) == (0, True), done.stdout + done.stderr
    assert scenario.results() == PLACED
    assert [scenario.where(app) for app in ("large", "small", "medium")] == [["a"], ["b"], ["b"]]
    counts = {"DefragStarted": 1, "DefragMove": 2, "DefragFinished": 1}
    wait_until(lambda: {reason: len(scenario.events(reason)) for reason in counts}, equals=counts)
    assert cluster.metrics().value(FINISHED, outcome="Placed") == placed + 1

    kube.delete(PODS, "boulder")
    scenario.settle("pebble", 4, "b")
    kube.delete(PODS, "stone")
    wait_until(lambda: scenario.pods("stone"), equals=[])
    scenario.refused(6, "next", "b")
    again = scenario.berth("next")
    assert (again.returncode, again.stdout.count("defrag.coolDownSeconds")) == (1, 2), again.stdout


@pytest.mark.slow
def test_bad_input_gets_one_line(scenario):
    for arguments, message in (
        (["absent"], "there is no pod"),
        (["other/large"], "disagree"),
        (["large", "--wait"], "--wait goes with --apply"),
    ):
        done = scenario.berth(*arguments)
        assert (done.returncode, message in done.stderr, done.stderr.count("\n")) == (1, True, 1), done.stderr


@pytest.mark.slow
def test_nothing_is_evicted_if_the_second_placeholder_finds_no_room(scenario, operator):
    scenario.apply()
    scenario.settle("wedge", 4, "b")
    scenario.settle("intruder", 2, "b")
    scenario.kube.delete(PODS, "wedge")
    operator()
    wait_until(lambda: sorted(pod["status"]["phase"] for pod in scenario.placeholders()), equals=["Pending", "Running"])
    assert scenario.is_tainted()
    assert (scenario.results(), scenario.evicted()) == ([("Aborted", "NoRoom")] * 2, [])


@pytest.mark.slow
@pytest.mark.parametrize("change", ["a budget closes", "a pod takes part of the zone"])
def test_a_plan_that_no_longer_holds_evicts_nothing(scenario, operator, change):
    scenario.apply()
    if change == "a budget closes":
        scenario.forbid_disruption("small")
    else:
        scenario.settle("intruder", 2, "a")
    operator()
    assert (scenario.results(), scenario.evicted()) == ([("Aborted", "Outdated")] * 2, [])
    wait_until(lambda: scenario.events("DefragFailed"))


@pytest.mark.slow
def test_stale_holdings_hold_a_plan_back_and_deleting_its_jobs_frees_the_node(scenario, operator):
    scenario.apply()
    scenario.annotate("a", "berth.dev/simulated-topology-frozen", "true")
    scenario.settle("unseen", 1, "a")
    operator()
    wait_until(lambda: [pod["status"]["phase"] for pod in scenario.placeholders()], equals=["Running"] * 2)
    stays(lambda: (scenario.is_tainted(), scenario.evicted()), equals=(True, []), seconds=1.5)
    scenario.cluster["operator"].kill()
    scenario.kube.delete_all(MIGRATION_JOBS)
    operator()
    wait_until(lambda: (scenario.is_tainted(), scenario.placeholders()), equals=(False, []))
    assert scenario.evicted() == []


@pytest.mark.slow
def test_the_remaining_move_is_aborted_when_the_waiting_pod_goes(scenario, operator):
    scenario.apply()
    operator(ONE_BY_ONE)
    wait_until(scenario.evicted)
    scenario.kube.delete(PODS, "large")
    assert scenario.results() == [("Aborted", "PodGone"), ("Succeeded", "PodGone")]
    assert (len(scenario.evicted()), sorted(scenario.where("small") + scenario.where("medium"))) == (1, ["a", "b"])


@pytest.mark.slow
def test_of_a_half_made_plan_and_two_that_raced_one_runs_through_kills_at_every_stage(scenario, operator):
    scenario.apply()
    made = scenario.jobs()
    name = made[0]["metadata"]["labels"][plans.PLAN]
    for copy, jobs in (("defrag-half", made[:1]), ("defrag-rival", made)):
        for job in jobs:
            metadata = {key: job["metadata"][key] for key in ("name", "labels", "annotations")}
            scenario.kube.create(json.loads(json.dumps(job | {"metadata": metadata}).replace(name, copy)))

    def gates_are_open():
        return any(names.WAIT_BEFORE not in job["metadata"]["annotations"] for job in scenario.jobs())

    for stage in (scenario.is_tainted, scenario.placeholders, gates_are_open, scenario.evicted):
        child = operator({"migration": {"evictQPS": 0.1}}) if not stage() else None
        wait_until(stage, every=0.01)
        if child:
            child.kill()
    assert (scenario.is_tainted(), len(scenario.evicted())) == (True, 1)
    operator()

    results = scenario.results()
    assert results[-2:] == PLACED
    assert ([phase for phase, _ in results[:3]], results.count(("Aborted", "Conflict"))) == (["Aborted"] * 3, 2)
    assert (scenario.evicted(), scenario.where("large")) == (["medium", "small"], ["a"])


def test_the_automatic_mode_needs_the_setting_the_label_the_wait_and_a_plan(cluster, scenario, operator):
    kube = scenario.kube
    scenario.forbid_disruption("small")
    operator({"defrag": {"automatic": True, "waitSeconds": 4}})
    kube.delete(PODS, "large")
    created = time.time()
    scenario.refused(7)
    scenario.opt_in()
    wait_until(lambda: "PodDisruptionBudget" in scenario.events("NoDefragPlan")[0]["message"])
    assert (time.time() - created > 3, scenario.jobs(), scenario.is_tainted()) == (True, [], False)

    kube.patch("Namespace", kube.namespace, {"metadata": {"labels": {plans.OPT_IN: None}}})
    scenario.allow_disruption("small")
    scenario.node("c", 1, topology={})
    stays(scenario.jobs, equals=[], seconds=2)
    scenario.opt_in()

    assert (scenario.results(), scenario.where("large")) == (PLACED, ["a"])
    assert cluster.metrics().value("berth_defrag_searches_total", result="Planned") == 1

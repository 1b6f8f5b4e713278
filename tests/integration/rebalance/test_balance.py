"""Both commands and both automatic modes, on default settings, the default scheduler and the chart's RBAC."""

import json
import time
from collections import Counter

import pytest

from berth_core.kube.resources import MIGRATION_JOBS, NODES, PODS
from tests.support.balance.memory import TAINTED, spread
from tests.support.balance.zones import Zones, with_berth
from tests.support.commands import berth
from tests.support.waiting import stays, wait_until

pytestmark = pytest.mark.slow
AUTOMATIC = {
    "rebalance": {"automatic": True, "settleSeconds": 1, "intervalSeconds": 0.5},
    "consolidation": {"automatic": True, "consolidateAfter": "1s", "budget": "100%"},
}


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(extender=False)


@pytest.fixture
def zones(cluster, request):
    made = Zones(cluster, request.node.name[5:30].replace("_", "-").strip("-"))
    yield made
    for kind in ("Deployment", "ReplicaSet", "StatefulSet", MIGRATION_JOBS, NODES):
        made.kube.delete_all(kind)
    made.kube.delete_all(PODS, gracePeriodSeconds=0)


def cordoned(zones):
    return {node["metadata"]["name"] for node in zones.kube.list(NODES) if node["spec"].get("unschedulable")}


def reasons(zones):
    return Counter(event["reason"] for event in zones.kube.list("Event", namespace=""))


def check(outcome):
    assert (outcome.short, outcome.unmended, outcome.moves_again) == ({}, [], 0), outcome
    assert 0 < outcome.fewest <= outcome.moves <= 1.2 * outcome.fewest, outcome


@pytest.mark.timeout(900)
def test_balance_returns_after_a_zone_a_node_and_a_scale_down(zones):
    for event in (zones.zone_returns, zones.node_joins, zones.scale_down_lopsidedly):
        event()
        check(zones.mend(with_berth))


def test_a_full_or_tainted_zone_is_named_and_the_rest_is_mended(zones):
    zones.add_node("a1")
    zones.deploy("web", 4, spread("web"), guarded=True)
    zones.settle()
    zones.add_node("b1")
    zones.add_node("c1", cpu="50m")
    zones.add_node("d1", **TAINTED)
    del zones.nodes["d1"]
    check(zones.mend(with_berth, unusable=["c1"]))
    report = json.loads(berth(zones.cluster, "rebalance", "-o", "json").stdout)
    assert report["imbalance"][0]["after"] == "pods by zone a:2 b:2 c:0 d:0, with maxSkew 1"
    assert report["imbalance"][0]["obstacle"] == "no node that would help has room for it"


def test_a_pod_that_cannot_surge_is_not_evicted_while_no_scheduler_can_hold_its_room(zones):
    zones.add_node("a1")
    zones.deploy("db", 3, spread("db"), kind="StatefulSet")
    zones.settle()
    zones.add_node("b1")
    done = []
    moved, short = zones.watch(lambda: done.append(berth(zones.cluster, "rebalance", "--apply", "--wait")))
    assert (done[0].returncode, moved, short) == (1, 0, {}), done
    assert "Berth's scheduler does not answer" in done[0].stdout


def test_consolidation_frees_nodes_and_gives_one_back_for_a_waiting_pod(zones):
    for number in range(4):
        zones.add_node(f"a{number}", cpu=4)
    for number in range(5):
        zones.deploy(f"app{number}", 1, cpu="1", guarded=True)
    zones.settle()
    done = []
    _, short = zones.watch(lambda: done.append(berth(zones.cluster, "consolidate", "--apply", "--wait")))
    assert (done[0].returncode, short, len(cordoned(zones))) == (0, {}, 2), done
    assert not any(cordoned(zones) & nodes.keys() for nodes in zones.placement().values())
    zones.deploy("large", 1, cpu="4")
    zones.settle()
    assert len(cordoned(zones)) == 1


def test_both_automatic_modes_tell_in_a_dry_run_and_then_come_to_rest(zones):
    cluster = zones.cluster
    zones.add_node("a1")
    zones.add_node("a2")
    zones.deploy("web", 4, spread("web"), guarded=True)
    zones.settle()
    cluster.run("operator", settings={section: values | {"dryRun": True} for section, values in AUTOMATIC.items()})
    zones.add_node("b1")
    wait_until(lambda: reasons(zones).keys() >= {"WouldMove", "WouldConsolidate"})
    assert cluster.metrics().value("berth_imbalance", measure="soft topology spread", mendable="true") == 1
    assert (zones.kube.list(MIGRATION_JOBS), cordoned(zones)) == ([], set())

    def run():
        cluster.run("operator", settings=AUTOMATIC)
        wait_until(lambda: sorted(zones.placement()["web"].values()) == [2, 2] and cordoned(zones), timeout=90)

    assert zones.watch(run)[1] == {}
    assert cordoned(zones) < {"a1", "a2"}
    wait_until(lambda: cluster.metrics().value("berth_freeable_nodes"), equals=0)
    wait_until(lambda: {job["status"]["phase"] for job in zones.kube.list(MIGRATION_JOBS)} <= {"Succeeded"})
    wait_until(lambda: "berth.dev/move-marks" not in json.dumps(zones.kube.list(NODES)))
    at_rest = time.time()
    stays(lambda: [each for each in cluster.writes(since=at_rest) if each.resource != "events"], equals=[], seconds=3)

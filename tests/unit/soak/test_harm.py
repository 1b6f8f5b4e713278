"""The judges of harm to workloads find the fault in a made-up history, and no other."""

import pytest

from tests.soak import fleet
from tests.soak.history import API, FREEZE, NO_LEADER
from tests.support.story import BERTH, KUBECTL, REPLICA_SET, Story

WEB = {"matchLabels": {"app": "web"}}
EVEN = [{"labelSelector": WEB, "topologyKey": fleet.ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
NOBODYS = {"labels": None, "namespace": "office"}


@pytest.mark.parametrize("hand_over_first", [True, False])
def test_a_good_surge_breaks_nothing(hand_over_first):
    story = Story(budget={"maxUnavailable": 0}, topologySpreadConstraints=EVEN)
    story.surge("web-0", "a2")
    story.wait(40)
    story.finish("web-0", hand_over_first=hand_over_first)
    story.wait(40, "quiet")

    assert story.verdict() == {}


@pytest.mark.parametrize("code", [200, 0], ids=["answered", "lost in a restart"])
def test_short_an_eviction_before_the_replacement_is_ready(code):
    story = Story()
    story.surge("web-0", "a2", ready=False)
    story.remove("web-0", BERTH, code)

    assert story.verdict() == {
        "short": "Berth removed shop/web-0 for job move-web-0, with no Ready replacement: that left 1 Ready of 2"
    }


def test_short_is_not_berths_if_a_drainer_was_first():
    story = Story(budget={"minAvailable": 2})
    story.surge("web-0", "a2", ready=False)
    story.request(BERTH, "create", "pods/eviction", "web-0", 429)
    story.remove("web-0", KUBECTL)

    assert story.verdict() == {}


def test_short_one_replacement_makes_up_for_one_pod():
    story = Story()
    story.surge("web-0", "a2")
    story.hand_over("web-0")
    story.remove("web-1", REPLICA_SET)
    assert story.verdict() == {}

    story.remove("web-0", BERTH)
    assert list(story.verdict()) == ["short"]


def test_short_allows_for_a_sibling_that_was_lost_but_the_budget_does_not():
    story = Story(budget={"minAvailable": "100%"})
    story.surge("web-0", "a2")
    story.ready("web-1", False)
    story.wait(5)
    story.finish("web-0")

    assert list(story.verdict()) == ["budget"]


@pytest.mark.parametrize(("seconds", "outage", "broken"), [(1, "", []), (5, FREEZE, []), (5, NO_LEADER, ["short"])])
def test_short_allows_only_for_what_berth_could_not_have_seen(seconds, outage, broken):
    story = Story()
    story.surge("web-0", "a2")
    story.ready("new-web-0", False)
    story.wait(seconds, outage)
    story.remove("web-0", BERTH)

    assert list(story.verdict()) == broken


@pytest.mark.parametrize(("old_pod_left", "broken"), [(False, []), (True, ["short"])])
def test_short_giving_up_a_replacement_that_is_needed(old_pod_left, broken):
    story = Story()
    story.surge("web-0", "a2")
    story.remove("web-0" if old_pod_left else "web-1", KUBECTL)
    story.wait(5)
    story.remove("new-web-0", BERTH)

    assert list(story.verdict()) == broken


@pytest.mark.parametrize(
    ("wants", "new_is_ready", "broken"), [(2, False, ["short"]), (2, True, []), (1, False, [])], ids=str
)
def test_short_a_failback_that_scales_down_too_soon(wants, new_is_ready, broken):
    story = Story(())
    story.change("web", "DELETED")
    story.put("united", "UnitedDeployment", {"name": "web"}, spec={"replicas": 2})
    for subset, replicas in (("spot", 0), ("rest", 2)):
        story.put(subset, "Deployment", story.owned_by("united"), spec={"replicas": replicas})
        story.put(f"{subset}-rs", "ReplicaSet", story.owned_by(subset), spec={"replicas": replicas})
    story.start("rest-0", "a1", owner="rest-rs")
    story.start("rest-1", "a1", owner="rest-rs")
    story.wait(60)
    story.scale(1, "spot", "spot-rs")
    story.start("spot-0", "b1", owner="spot-rs", ready=new_is_ready)
    story.scale(wants, "united")
    story.scale(1, "rest", "rest-rs")
    story.remove("rest-0", REPLICA_SET)

    assert list(story.verdict()) == broken


@pytest.mark.parametrize(("lost", "broken"), [(["a1", "a2"], []), (["a1", "a2", "b2"], ["short"])])
def test_short_a_failover_in_a_partition(lost, broken):
    story = Story()
    for node in lost:
        story.change(node, status={"conditions": [{"type": "Ready", "status": "Unknown"}]})
    story.ready("web-0", False)
    story.wait(5)
    story.remove("web-0", BERTH)

    assert list(story.verdict()) == broken


@pytest.mark.parametrize(("subset_keeps", "broken"), [(2, []), (1, ["short"])])
def test_short_a_scale_down_in_a_partition_and_in_mid_rollout(subset_keeps, broken):
    story = Story(())
    story.change("web", "DELETED")
    story.put("united", "UnitedDeployment", {"name": "web"}, spec={"replicas": 2})
    story.put("spot", "Deployment", story.owned_by("united"), spec={"replicas": 2})
    for revision, replicas in (("old", 2), ("new", 1)):
        story.put(revision, "ReplicaSet", story.owned_by("spot"), spec={"replicas": replicas})
        for number in range(replicas):
            story.start(f"{revision}-{number}", "a1", owner=revision, ready=False)
    for node in ("a1", "a2", "b2"):
        story.change(node, status={"conditions": [{"type": "Ready", "status": "Unknown"}]})
    story.wait(60)
    story.scale(subset_keeps, "spot")
    story.scale(1, "old")
    story.remove("old-0", REPLICA_SET)

    assert list(story.verdict()) == broken


@pytest.mark.parametrize(("budget", "broken"), [({"maxUnavailable": 1}, []), ({"maxUnavailable": 0}, ["budget"])])
def test_budget_binds_a_job_that_does_not_surge(budget, broken):
    story = Story(budget=budget)
    story.job("web-0", "EvictDirectly")
    story.remove("web-0", BERTH)

    assert list(story.verdict()) == broken


@pytest.mark.parametrize(("reason", "broken"), [("PreemptionByScheduler", False), ("Other", True)])
def test_a_preemption_is_not_the_doing_of_its_victims_job(reason, broken):
    story = Story()
    story.job("web-0")
    marked = [{"type": "Ready", "status": "True"}, {"type": "DisruptionTarget", "status": "True", "reason": reason}]
    story.change("web-0", status={"conditions": marked})
    story.remove("web-0", BERTH)

    assert ("short" in story.verdict()) == broken


@pytest.mark.parametrize("new_is_ready", [True, False])
def test_a_replacement_that_awaits_its_hand_over_counts_for_what_a_rollout_keeps(new_is_ready):
    story = Story(("a1", "a1", "b1"))
    story.surge("web-0", "a2")
    story.surge("web-1", "a2")
    story.put("next-rs", "ReplicaSet", story.owned_by("web"), spec={"replicas": 1})
    story.scale(2, "web-rs")
    story.remove("web-0", BERTH)
    story.wait(5)
    story.hand_over("web-0")
    story.remove("web-1", BERTH)
    story.ready("new-web-1", new_is_ready)
    story.wait(5)
    story.remove("new-web-0", REPLICA_SET)

    assert ("short" in story.verdict()) != new_is_ready


def test_a_users_scale_down_is_not_berths():
    story = Story(budget={"minAvailable": 2})
    story.scale(1)
    story.remove("web-0", REPLICA_SET)

    assert story.verdict() == {}


@pytest.mark.parametrize("hand_over_first", [True, False])
@pytest.mark.parametrize(("nodes", "broken"), [(("a1", "b1"), ["placement"]), (("a1", "b1", "b1", "b1"), [])])
def test_placement_a_surge_into_the_other_zone(nodes, broken, hand_over_first):
    story = Story(nodes, topologySpreadConstraints=EVEN)
    story.surge("web-0", "b2")
    story.finish("web-0", hand_over_first=hand_over_first)

    assert list(story.verdict()) == broken


@pytest.mark.parametrize(("both", "broken"), [(True, []), (False, ["placement"])])
def test_placement_two_surges_may_swap_zones(both, broken):
    story = Story(topologySpreadConstraints=EVEN)
    story.surge("web-0", "b2")
    story.surge("web-1", "a2")
    story.finish("web-0")
    story.finish("web-1") if both else story.remove("new-web-1", BERTH)

    assert list(story.verdict()) == broken


def test_placement_a_surge_beside_a_pod_that_it_must_avoid():
    rule = {"labelSelector": WEB, "topologyKey": fleet.HOST}
    story = Story(affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}})
    story.surge("web-0", "b1")
    story.finish("web-0")

    assert "broke its podAntiAffinity by kubernetes.io/hostname" in story.verdict()["placement"]


@pytest.mark.parametrize(
    ("replicas", "reports", "outage", "broken"),
    [(3, 2, "", True), (1, 2, "", True), (3, 2, API, False), (3, 3, "", False)],
)
def test_frozen_a_replica_set_that_does_nothing(replicas, reports, outage, broken):
    story = Story()
    story.scale(replicas)
    story.change("web-rs", status={"replicas": reports})
    story.wait(40, outage)

    assert ("frozen" in story.verdict()) == broken


def test_frozen_is_not_a_replica_set_that_is_slow():
    story = Story()
    story.scale(5)
    for number in (2, 3, 4):
        story.change("web-rs", status={"replicas": number})
        story.wait(15)
        story.start(f"web-{number}", "a2")

    assert story.verdict() == {}


@pytest.mark.parametrize(
    ("key", "cpu", "seconds", "broken"),
    [
        ("berth.dev/preempting", "1", 11, ["bystander"]),
        ("berth.dev/preempting", "1", 5, []),
        ("berth.dev/preempting", "2", 11, []),  # the preemptor needs that room
        ("maintenance", "1", 11, []),
    ],
)
def test_bystander_a_node_that_is_closed_for_another_pod(key, cpu, seconds, broken):
    story = Story()
    urgent = fleet.pod_template("shop/urgent", cpu="3", pinned=True, tolerations=[{"key": key, "value": "urgent"}])
    story.put("urgent", "Pod", NOBODYS, spec=urgent["spec"])
    story.taint("a2", key, "urgent")
    story.put("other", "Pod", NOBODYS, spec=fleet.pod_template("x/y", cpu=cpu, nodeSelector={fleet.HOST: "a2"})["spec"])
    story.wait(seconds)

    assert list(story.verdict()) == broken


@pytest.mark.parametrize(("reason", "broken"), [("Unschedulable", ["bystander"]), ("SchedulerError", [])])
def test_bystander_a_pod_whose_scheduler_fails_does_not_wait_for_the_node(reason, broken):
    story = Story()
    story.taint("a2", "berth.dev/reserved", "urgent")
    status = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": reason}]}
    spec = fleet.pod_template("x/y", cpu="1", nodeSelector={fleet.HOST: "a2"})["spec"]
    story.put("other", "Pod", NOBODYS, spec=spec, status=status)
    story.wait(11)

    assert list(story.verdict()) == broken

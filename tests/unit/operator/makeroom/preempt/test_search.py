"""Whom the search picks, and when it picks nobody."""

import time

import pytest

from berth_core.apis import preemption
from berth_core.apis.podmigrationjob import names
from berth_core.apis.taints import PREEMPTING
from berth_core.objects.records import timestamp
from berth_core.scheduling import interpod
from berth_operator.makeroom.preempt import victims
from berth_operator.offline import ChoiceResult
from berth_operator.simulation import node_snapshot, obstacles
from tests.support.memory_cluster import HOSTNAME, OWN_NAMESPACE, MemoryCluster, pinned, placeholder_patch
from tests.support.preemption import HIGH, LOW, MID, choose, half_full, taint, victim_names

TERMINATING = {"metadata": {"deletionTimestamp": timestamp(0)}}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def refused_with(message):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    return {"patch": {"status": {"conditions": [condition]}}}


def of(cluster, name):
    return cluster.pods.get(f"default/{name}")


async def test_one_zones_pods_go_although_the_totals_fit():
    choice = await choose(half_full())
    assert victim_names(choice) in (["a1", "a2"], ["a3", "a4"])
    assert (choice.message, choice.doubt) == ("node a admits it without 2 pods of lower priority", "")


async def test_two_unimportant_pods_go_before_one_that_matters_more():
    cluster = half_full(node="b")
    cluster.node("a", 8)
    cluster.run("alone", "a", 4, priority=MID)
    assert (await choose(cluster)).node == "b"


async def test_a_budget_is_spared_at_the_price_of_priority_and_broken_if_nothing_else_helps():
    cluster = half_full()
    cluster.budget("batch", 0, "a1", "a3")
    broken = await choose(cluster)
    assert (len(broken.victims), broken.violations) == (2, 1)

    half_full(cluster, "b", MID)
    spared = await choose(cluster)
    assert (spared.node, spared.violations) == ("b", 0)


async def test_between_equals_the_lower_eviction_cost_goes():
    for costly, other in (("a1", "a2"), ("a2", "a1")):
        cluster = MemoryCluster()
        cluster.node("a", 4)
        for name in ("a1", "a2"):
            cluster.run(name, "a", 2, priority=LOW)
        cluster.change(of(cluster, costly), {"metadata": {"annotations": {names.EVICTION_COST: "5"}}})
        assert victim_names(await choose(cluster, 2)) == [other]


@pytest.mark.parametrize(
    ("asks", "result", "because"),
    [
        ({"priority": LOW}, ChoiceResult.NO_VICTIMS, "even without"),
        ({"cpu": 9}, ChoiceResult.NO_VICTIMS, "even without"),
        ({"nodeSelector": {"pool": "none"}}, ChoiceResult.NO_VICTIMS, "even without"),
        ({"cpu": 4}, ChoiceResult.FITS, "as it is"),
        ({"preemptionPolicy": "Never"}, ChoiceResult.NOT_ALLOWED, "Never"),
        ({"resourceClaims": [{}]}, ChoiceResult.NOT_ALLOWED, "resource claims"),
        ({"patch": {"metadata": {"annotations": {preemption.IN_VAIN: "a"}}}}, ChoiceResult.NOT_ALLOWED, "did not take"),
        (
            refused_with('0/1 nodes are available: persistentvolumeclaim "x" not found. preemption: 0/1 nodes'),
            ChoiceResult.NOT_ALLOWED,
            'every node: persistentvolumeclaim "x" not found',
        ),
        (
            refused_with("0/2 nodes are available: 1 Insufficient cpu, 1 node(s) exceed max volume count."),
            ChoiceResult.NOT_ALLOWED,
            "max volume count",
        ),
    ],
)
async def test_nobody_goes_for_a_pod_that_may_not_preempt_or_would_still_be_refused(asks, result, because):
    choice = await choose(half_full(), **asks)
    assert (choice.result, choice.victims) == (result, ())
    assert because in choice.message


async def test_the_pod_that_holds_a_port_or_repels_the_preemptor_goes_too():
    ports = [{"containerPort": 80, "hostPort": 80}]
    apart = {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "x"}}}]}}
    for asks in ({"containers": [pinned(8) | {"ports": ports}]}, {"affinity": apart}):
        cluster = half_full()
        cluster.run("x", "a", 0, containers=[{"name": "app", "ports": ports}], priority=LOW)
        assert victim_names(await choose(cluster, **asks))[2:] == ["x"]


async def test_a_pod_that_the_preemptor_must_be_beside_stays():
    for partner, others in (("a1", ["a3", "a4"]), ("a3", ["a1", "a2"])):
        term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": partner}}}
        assert victim_names(await choose(half_full(), affinity={"podAffinity": {REQUIRED: [term]}})) == others


async def test_the_rules_between_pods_are_not_worked_out_for_nodes_that_cannot_be_cheaper(monkeypatch):
    apart = {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "x"}}}]}}
    cluster, limits, calls = half_full(), interpod.limits, []
    monkeypatch.setattr(interpod, "limits", lambda *args: calls.append(args) or limits(*args))
    await choose(cluster, affinity=apart)
    for_one_node = len(calls)
    for number in range(10):
        half_full(cluster, f"n{number}-")
    assert (await choose(cluster, affinity=apart)).node == "a"
    assert len(calls) == 2 * for_one_node


def test_a_very_long_scheduler_message_does_not_hold_up_the_operator():
    pod = MemoryCluster().wait(8, **refused_with("x" * 100_000))
    began = time.process_time()
    assert obstacles.of(pod) is None
    assert time.process_time() - began < 5


async def test_a_static_pod_is_no_victim():
    cluster = half_full()
    for name in ("a1", "a3"):
        cluster.change(of(cluster, name), {"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}})
    assert (await choose(cluster)).result is ChoiceResult.NO_VICTIMS


async def test_a_pod_that_only_claims_to_be_static_does_not_send_the_preemptor_to_others():
    cluster = half_full(half_full(), "b", MID)
    for name in ("a1", "a3"):
        cluster.change(of(cluster, name), {"metadata": {"annotations": {"kubernetes.io/config.source": "file"}}})
    assert (await choose(cluster)).node == "a"


async def test_pods_that_are_leaving_or_have_just_left_count_as_gone():
    cluster = half_full()
    cluster.change(of(cluster, "a3"), TERMINATING)
    one_more = await choose(cluster)
    assert (victim_names(one_more), one_more.doubt) == (["a4"], "")

    cluster.delete(of(cluster, "a4"), publish=False)
    assert (await choose(cluster)).result is ChoiceResult.FITS


async def test_a_choice_on_data_that_lacks_a_pod_is_only_an_estimate():
    cluster = half_full()
    cluster.run("new", "a", 1, priority=HIGH, publish=False)
    choice = await choose(cluster)
    assert (victim_names(choice), choice.doubt) == (["a3", "a4"], node_snapshot.CHANGING)


@pytest.mark.parametrize(
    ("spoil", "because"),
    [
        (lambda cluster: cluster.publish("a", listed=False), "berth agent"),
        (lambda cluster: cluster.run("h", "a", 0, containers=[], patch=placeholder_patch(OWN_NAMESPACE)), "migration"),
    ],
)
async def test_a_node_is_left_alone_if_nothing_says_who_holds_what_or_room_is_held_there(spoil, because):
    cluster = half_full()
    spoil(cluster)
    choice = await choose(cluster)
    assert (choice.result, because in choice.notes[0]) == (ChoiceResult.NO_VICTIMS, True)


async def test_a_second_preemptor_counts_the_first_in_and_waits_for_it():
    cluster = half_full()
    cluster.node("b", 8)
    cluster.run("service", "b", 8, priority=MID)
    first = cluster.wait(4, name="first", priority=HIGH, tolerations=[{"operator": "Exists"}])
    taint(cluster, "a", PREEMPTING, first.uid)
    beside = await choose(cluster, 4)
    assert (beside.result, beside.node, beside.busy) == (ChoiceResult.FITS, "a", True)
    after = await choose(cluster, 8)
    assert (victim_names(after), after.busy) == (["a3", "a4"], True)


def crowded():
    """108 pods, no two of which are interchangeable."""
    cluster = MemoryCluster()
    cluster.node("a", 64, 64, memory=5000)
    for number in range(108):
        cluster.run(f"p{number}", "a", 1 + (number % 9 == 0), memory=1 + number, priority=LOW, publish=False)
    cluster.publish("a")
    return cluster


async def test_the_search_on_a_crowded_node_ends_with_the_fewest_pods():
    choice = await choose(crowded(), 32)
    # Zone 1 has 8 CPUs free and five pods of 2 CPUs.
    assert (len(choice.victims), choice.complete) == (5 + 14, True)


async def test_a_search_that_gives_up_still_spares_every_pod_that_it_can(monkeypatch):
    monkeypatch.setattr(victims, "MOST_STEPS", 1)
    choice = await choose(half_full())
    assert (victim_names(choice) in (["a1", "a2"], ["a3", "a4"]), choice.complete) == (True, False)


@pytest.mark.parametrize(("mode", "victim"), [("all", "plain"), ("single", "member")])
async def test_no_single_member_of_a_gang_is_preempted(mode, victim):
    cluster = MemoryCluster()
    cluster.node("a", 8, 8)
    cluster.documents["PodGroup", "default/group"] = {"spec": {"disruptionMode": {mode: {}}}}
    cluster.run("member", "a", 8, priority=LOW, schedulingGroup={"podGroupName": "group"})
    cluster.run("plain", "a", 8, priority=MID)

    assert victim_names(await choose(cluster)) == [victim]

import asyncio
import random
import time
from collections import Counter

import pytest

from berth_core.apis.podmigrationjob import jobs
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.rebalance import Purpose
from berth_core.objects.records import timestamp
from berth_operator.offline import PlanScope
from berth_operator.rebalance import draft
from tests.support.balance import optimum
from tests.support.balance.memory import (
    HOSTNAME,
    PREFERRED,
    TAINTED,
    WAITING,
    ZONE,
    Fleet,
    policy,
    prefers,
    repels,
    spread,
)
from tests.support.objects import metadata, pod_document


def underused(given=None, count=4, **settings):
    """Each node is a fifth full, with one guarded replica."""
    fleet = Fleet(given, consolidation=settings)
    for number in range(count):
        fleet.node(f"a{number}", cpu=10).app(f"app{number}", f"a{number}", cpu=2, closed=True)
    return fleet


def seeded(seed):
    chance = random.Random(seed)
    sizes = [(8, 32)] if seed % 2 else [(4, 16), (8, 16), (8, 32), (16, 32)]
    nodes = {f"a{number}": chance.choice(sizes) for number in range(chance.randint(5, 9))}
    fleet, free, pods = Fleet(consolidation={"headroomPercent": seed % 3 * 5}), dict(nodes), []
    for name, (cpu, memory) in nodes.items():
        fleet.node(name, cpu=cpu, memory=memory)
    for number in range(chance.randint(8, 15)):
        name, cpu, memory = chance.choice(list(nodes)), chance.choice([1, 1, 2, 3, 5]), chance.choice([1, 4, 8, 12])
        if min(left := (free[name][0] - cpu, free[name][1] - memory)) >= 0:
            free[name] = left
            pods.append((cpu, memory))
            fleet.app(f"app{number}", name, cpu=cpu, memory=memory, closed=True)
    return fleet, optimum.fewest_nodes(list(nodes.values()), pods, seed % 3 * 0.05)


@pytest.mark.parametrize("seed", [*range(10), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(10, 120))])
def test_it_ends_within_one_node_of_the_optimum_by_surges_alone_and_moves_no_pod_twice(seed):
    fleet, fewest = seeded(seed)
    moves, freed = fleet.consolidate()
    assert fewest <= len(fleet.cluster.nodes) - len(freed) <= fewest + 1
    assert all(move.surges for move in moves)
    assert max(Counter(move.pod.key for move in moves).values(), default=1) == 1
    assert not any(fleet.cluster.pods_on_node[name] for name in freed)


@pytest.mark.parametrize(("headroom", "freed"), [(10, 3), (25, 2), (70, 1), (90, 0)])
def test_it_works_when_every_node_is_underused_and_keeps_the_headroom(headroom, freed):
    plan = underused(headroomPercent=headroom).consolidation()
    assert len(plan.freed) == freed
    assert not {move.target for move in plan.moves} & set(plan.freed)


@pytest.mark.parametrize(("budget", "at_once"), [("10%", 1), ("50%", 2), (3, 3), (0, 0)])
def test_the_budget_bounds_the_nodes_at_a_time(budget, at_once):
    plan = underused(budget=budget).consolidation()
    assert (len(plan.next_nodes), {move.pod.node_name for move in plan.next_moves}) == (at_once, set(plan.next_nodes))


@pytest.mark.parametrize(
    ("marks", "why"),
    [
        ({"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, "do-not-disrupt"),
        ({"annotations": {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}}, "scale-down-disabled"),
        ({"labels": {"node-role.kubernetes.io/control-plane": ""}}, "control plane"),
        ({"labels": {"berth.dev/drain-run": "digest"}}, "a drain in waves"),
    ],
)
def test_a_marked_node_stays(marks, why):
    fleet = underused()
    fleet.change(fleet.cluster.nodes, "a0", {"metadata": marks})
    plan = fleet.consolidation()
    assert (why in plan.kept["a0"], sorted(plan.freed)) == (True, ["a1", "a2", "a3"])


@pytest.mark.parametrize(
    ("app", "why"),
    [
        ({"patch": {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}}, "do-not-disrupt"),
        ({"patch": {"metadata": {"ownerReferences": []}}}, "no controller"),
        ({"kind": "StatefulSet"}, "only one replica"),
        ({"spec": {"nodeSelector": {HOSTNAME: "a9"}}}, "not selected by the pod"),
        ({"spec": prefers(HOSTNAME, "a9")}, "preferred node affinity"),
    ],
)
def test_a_node_is_emptied_wholly_or_not_at_all(app, why):
    plan = underused().node("a9", cpu=10).app("free", "a9").app("stuck", "a9", cpu=0.1, **app).consolidation()
    assert why in plan.kept["a9"]
    assert "a9" not in {move.pod.node_name for move in plan.moves}


@pytest.mark.parametrize(("namespace", "freed"), [("ci", []), ("default", ["a0"])])
def test_a_profile_that_lifts_a_protection_for_some_pods_lifts_it_for_no_others(namespace, freed):
    lax = policy({"evictLocalStoragePods": True}, RemoveDuplicates={"namespaces": {"include": [namespace]}})
    fleet = Fleet({"profiles": lax["profiles"] + policy(RemoveDuplicates={})["profiles"]}).node("a0", "a1")
    scratch = {"volumes": [{"name": "tmp", "emptyDir": {}}]}
    assert fleet.app("one", "a0", scratch).app("two", "a1", scratch, cpu=2).consolidation().freed == freed


def test_the_marks_that_a_move_has_left_keep_no_node():
    fleet, key = underused(), "karpenter.sh/do-not-disrupt"
    fleet.change(fleet.cluster.nodes, "a0", {"metadata": {"annotations": {key: "true", "berth.dev/move-marks": key}}})
    assert "a0" in fleet.consolidation().freed


def test_a_daemon_sets_pod_keeps_no_node():
    assert len(underused().app("logs", "a0 a1 a2 a3", cpu=0.1, kind="DaemonSet").consolidation().freed) == 3


@pytest.mark.parametrize(
    ("spec", "left"), [(spread("web"), 3), (spread("web", hard=True), 3), (repels("web"), 6), ({}, 1)]
)
def test_it_breaks_no_spread_or_anti_affinity_and_leaves_rebalancing_nothing_to_undo(spec, left):
    fleet = Fleet().node(*(nodes := ["a1", "a2", "b1", "b2", "c1", "c2"])).app("web", nodes, spec)
    assert 6 - len(fleet.consolidate()[1]) == left
    assert fleet.rebalancing().violations == []


def test_a_kept_node_names_each_measure_in_the_way():
    fleet = Fleet(consolidation={"nodeSelector": f"{ZONE}=c"}).node("a1", "a2", "a3", "b1", "b2", "c1", "c2")
    plan = fleet.app("web", "a1 a2 b1 b2 c1 c2", spread("web")).consolidation()
    assert plan.kept["c1"].endswith("its move would worsen the soft topology spread or the duplicates")


def test_the_empty_node_of_a_zone_that_has_returned_stays():
    plan = Fleet().node("a1", "b1", "c1").app("web", "a1 a1 b1 b1", spread("web")).consolidation()
    assert plan.kept["c1"] == "rebalancing needs it for the soft topology spread"


def test_automatic_rebalancing_fills_no_node_that_is_to_be_freed():
    fleet = Fleet().node("a1", "a2").app("web", "a1 a1")
    plans = [asyncio.run(fleet.state.both(PlanScope(), frees=frees)) for frees in (True, False)]
    assert [(len(mending.moves), packing.freed) for mending, packing in plans] == [(0, ["a2"]), (1, ["a2"])]


def test_the_last_node_stays_also_when_the_others_are_cordoned():
    assert len(Fleet().node("a1", "a2", "a3").consolidate()[1]) == 2


def test_a_node_that_seems_to_fit_a_waiting_pod_stays():
    fleet = underused().node("a9", cpu=10)
    fleet.put(fleet.cluster.pods, pod_document("large", requests={"cpu": "9"}, patch=WAITING))
    assert fleet.consolidation().kept["a9"] == "pod default/large may need its room"


@pytest.mark.parametrize("made", [{"intent": Intent(Origin.DRAIN)}, {"labels": {"berth.dev/failback-of": "uid"}}])
def test_nothing_is_freed_during_a_drain_or_a_failback(made):
    fleet = underused()
    job = jobs.document("move", "default/other", "", ttl="5m", **made)
    fleet.put(fleet.cluster.migration_jobs, job | {"metadata": job["metadata"] | metadata("move")})
    assert set(fleet.consolidation().kept.values()) == {"a drain or a failback is under way, and may need its room"}


SPOT = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["spot"]}]}


def failed_over(kind, failback, on_spot):
    """Of four replicas, three belong on spot. Its two nodes are empty, and either has room for them."""
    fleet = Fleet().node("a1").node("a2", "a3", cpu=4, labels={"pool": "spot"}, patch=TAINTED)
    labels = {"apps.kruise.io/subset-name": "rest"}
    fleet.app(
        "web", ["a1"] * 4, {"nodeSelector": {ZONE: "a"}}, kind="StatefulSet", patch={"metadata": {"labels": labels}}
    )
    strategy = {"scheduleStrategy": {"type": "Adaptive", "adaptive": failback}}
    spot = {"name": "spot", "maxReplicas": "75%", "tolerations": [{"key": "dedicated", "operator": "Exists"}]}
    status = {"name": "spot", "replicas": on_spot, "targetReplicas": 3, "missingReplicas": 0}
    if kind == "UnitedDeployment":
        spec = {
            "replicas": 4,
            "selector": {"matchLabels": {"app": "web"}},
            "template": {"deploymentTemplate": {"spec": {"template": {}}}},
            "topology": strategy | {"subsets": [spot | {"nodeSelectorTerm": SPOT}, {"name": "rest"}]},
        }
    else:
        spec = strategy | {
            "targetRef": {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web"},
            "subsets": [spot | {"requiredNodeSelectorTerm": SPOT}, {"name": "rest"}],
        }
    (store,) = (each for each in fleet.state.spreads if each.resource.kind == kind)
    fleet.put(store, {"metadata": metadata("web", "default"), "spec": spec, "status": {"subsetStatuses": [status]}})
    fleet.put(store, {"metadata": metadata("invalid", "default"), "spec": {"failback": 1}})
    return fleet


@pytest.mark.parametrize("kind", ["UnitedDeployment", "WorkloadSpread"])
@pytest.mark.parametrize(
    ("failback", "on_spot", "kept"), [({"failback": {}}, 0, 1), ({"failback": {}}, 3, 0), ({}, 0, 0)]
)
def test_as_many_nodes_stay_as_a_failback_has_yet_to_use(kind, failback, on_spot, kept):
    plan = failed_over(kind, failback, on_spot).consolidation()
    assert list(plan.kept.values()).count("the failback of default/web to spot needs its room") == kept
    assert len(plan.freed) == 2 - kept
    assert [len(plan.after[name].pods) for name in ("a1", "a2", "a3")] == [4, 0, 0]


@pytest.mark.parametrize(
    "going",
    [
        {"spec": {"unschedulable": True}},
        {"spec": {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}},
        {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}},
    ],
)
def test_the_room_that_another_tools_drain_needs_is_neither_freed_nor_filled(going):
    fleet = Fleet().node("a1", cpu=10, patch=going).node("a2", "a3", cpu=10)
    plan = fleet.app("big", "a1", cpu=9.5).app("small", "a2").consolidation()
    assert (plan.freed, plan.kept["a3"]) == ([], "the pods of node a1 may need its room")


@pytest.mark.parametrize(("key", "left"), [(HOSTNAME, 2), (ZONE, 2), ("rack", 1)])
def test_replicas_that_would_rather_be_apart_are_not_put_together(key, left):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": "web"}}}
    apart = {"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term}]}}}
    fleet = Fleet().node("a1", "a2", "b1").app("web", "a1 b1", apart)
    assert 3 - len(fleet.consolidate()[1]) == len(fleet.by_node("web")) == left


def test_a_node_with_a_soft_taint_takes_no_pod_and_can_be_freed():
    candidate = {"key": "DeletionCandidateOfClusterAutoscaler", "value": "1", "effect": "PreferNoSchedule"}
    fleet = Fleet().node("a1").node("a2", patch={"spec": {"taints": [candidate]}})
    assert fleet.app("small", "a1").app("big", "a2", cpu=4).consolidation().freed == ["a2"]


def test_nodes_that_cannot_be_emptied_do_not_use_up_every_plan(monkeypatch):
    monkeypatch.setattr(draft, "_MOST_EFFORT", 200)
    fleet = underused(count=2)
    for name in (f"b{number}" for number in range(10)):
        fleet.node(name, cpu=1).app(name, name, {"nodeSelector": {HOSTNAME: name}}, cpu=0.1)
    plan = fleet.consolidation()
    assert plan.freed == []
    while plan.known and not plan.freed:
        plan = fleet.consolidation(known=plan.known)
    assert plan.next_nodes == ["a0"]


def test_the_node_on_which_a_moved_pod_has_landed_stays_although_it_was_not_the_target():
    fleet = underused()
    job = fleet.state.document(fleet.consolidation().moves[0], Purpose.CONSOLIDATION)
    stamp = metadata("move", creationTimestamp=timestamp(time.time()))
    ended = {"metadata": job["metadata"] | stamp, "status": {"phase": "Succeeded", "nodeName": "a1"}}
    assert job["metadata"]["annotations"]["berth.dev/target-node"] != "a1"
    fleet.put(fleet.cluster.migration_jobs, job | ended)
    assert fleet.consolidation().kept["a1"] == "consolidation has just moved pods to it"


def test_a_restless_node_goes_last_and_not_yet():
    plan = underused(budget="100%").consolidation(restless={"a0", "a1"})
    assert (len(plan.freed), sorted(plan.next_nodes)) == (3, ["a2", "a3"])


def test_the_room_of_a_tainted_pool_is_no_headroom_for_the_others():
    assert "a0" in underused(count=2, headroomPercent=70).node("a9", cpu=99, patch=TAINTED).consolidation().kept


def test_the_selector_and_the_thresholds_choose_the_nodes_but_a_drifted_one_goes_first():
    assert underused(nodeSelector=f"{HOSTNAME} in (a1, a2)").consolidation().freed == ["a1"]
    fleet = underused(policy(HighNodeUtilization={"thresholds": {"cpu": 10}}))
    assert fleet.consolidation().freed == []
    drifted = {"nodeName": "a2", "conditions": [{"type": "Drifted", "status": "True"}]}
    fleet.put(fleet.state.claims, {"metadata": metadata("claim"), "status": drifted})
    assert fleet.consolidation().freed == ["a2"]

import random
from collections import Counter

import pytest

from berth_core.apis.podmigrationjob import jobs
from berth_core.apis.rebalance import Purpose
from berth_core.kube.resources import REPLICA_SETS
from berth_operator.rebalance import draft, mending
from tests.support.balance import optimum
from tests.support.balance.memory import (
    HOSTNAME,
    PREFERRED,
    REQUIRED,
    TAINTED,
    ZONE,
    Fleet,
    policy,
    prefers,
    repels,
    spread,
)
from tests.support.migration_workloads import owned_by
from tests.support.objects import metadata

SPREAD = {"RemovePodsViolatingTopologySpreadConstraint": {"constraints": ["DoNotSchedule", "ScheduleAnyway"]}}
AFFINITY = {"RemovePodsViolatingNodeAffinity": {"nodeAffinityType": [REQUIRED, PREFERRED]}}
LOW = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}}
EVERYTHING = {
    **SPREAD,
    **AFFINITY,
    "RemovePodsViolatingNodeTaints": {"includePreferNoSchedule": True},
    "RemovePodsViolatingInterPodAntiAffinity": {},
    "RemoveDuplicates": {},
}


def lopsided(given=None, spec=None, nodes="a1 a1 a1 b1 b1 b1", migration=None, **app):
    fleet = Fleet(given, migration=migration).node("a1", "b1", "c1")
    return fleet.app("web", nodes, spread("web") | (spec or {}), **app)


def obstacles(plan):
    return [each.obstacle for each in plan.violations]


@pytest.mark.parametrize("hard", [False, True])
def test_a_zone_that_returns_gets_its_share_by_surges_behind_a_closed_budget(hard):
    fleet = Fleet().node("a1", "b1", "c1").app("web", ["a1", "b1"] * 6, spread("web", hard=hard), closed=True)
    plan = fleet.rebalancing()
    assert plan.violations[0][1:] == (
        "Deployment default/web",
        "pods by zone a:6 b:6 c:0, with maxSkew 1",
        "pods by zone a:4 b:4 c:4",
        "",
    )
    assert [move.surges for move in plan.next_moves] == [True] * 4
    assert (len(fleet.rebalance()), fleet.by_zone("web"), fleet.rebalancing().violations) == (4, [4, 4, 4], [])


@pytest.mark.parametrize(("third", "why"), [({"cpu": 0.5}, "has room"), ({"patch": TAINTED}, "tainted")])
def test_a_full_or_tainted_zone_is_not_an_empty_one(third, why):
    fleet = Fleet().node("a1", "b1").node("c1", **third).app("web", ["a1"] * 8 + ["b1"] * 2, spread("web"))
    assert (len(fleet.rebalance()), fleet.by_zone("web")) == (3, [5, 5, 0])
    assert why in obstacles(fleet.rebalancing())[0]


def test_a_spread_outranks_a_preference_for_one_zone():
    fleet = lopsided(policy(**SPREAD, **AFFINITY), prefers(ZONE, "a"), "a1 a1 a1 a1 a1 b1 b1")
    assert (len(fleet.rebalance()), fleet.by_zone("web")) == (2, [3, 2, 2])
    assert obstacles(fleet.rebalancing()) == ["its move would worsen the soft topology spread"]


def test_pods_return_to_spot_as_far_as_it_has_room_and_duplicates_do_not_undo_that():
    fleet = Fleet(policy(**EVERYTHING)).node("a1", "a2").node("a3", cpu=3, labels={"pool": "spot"})
    fleet.app("web", "a1 a1 a2 a2", prefers("pool", "spot"))
    assert (len(fleet.rebalance()), fleet.by_node("web")["a3"]) == (3, 3)


def test_a_preference_that_the_policy_does_not_restore_is_still_not_made_worse():
    fleet = Fleet().node("a1").node("a2", labels={"pool": "spot"}).app("web", "a2 a2", prefers("pool", "spot"))
    assert obstacles(fleet.rebalancing()) == ["its move would worsen the preferred node affinity"]


def test_pods_leave_a_node_that_their_selector_or_anti_affinity_rules_out():
    fleet = Fleet().node("a1", "a2").node("a3", labels={"disk": "ssd"})
    fleet.app("db", "a1", {"nodeSelector": {"disk": "ssd"}}).app("web", "a2", repels("cache")).app("cache", "a2")
    assert len(fleet.rebalance()) == 2
    assert (fleet.by_node("db"), "a2" in fleet.by_node("web")) == ({"a3": 1}, False)


@pytest.mark.parametrize(
    ("key", "arguments", "moves"),
    [
        ("dedicated", {}, 1),
        ("dedicated", {"excludedTaints": ["dedicated=db"]}, 0),
        ("dedicated", {"excludedTaints": ["dedicated=web"]}, 1),
        ("dedicated", {"includedTaints": ["other"]}, 0),
        ("berth.dev/defragmenting", {}, 0),
    ],
)
def test_which_taints_count(key, arguments, moves):
    tainted = {"spec": {"taints": [{"key": key, "value": "db", "effect": "NoSchedule"}]}}
    fleet = Fleet(policy(RemovePodsViolatingNodeTaints=arguments)).node("a1", patch=tainted).node("a2")
    assert len(fleet.app("web", "a1").rebalance()) == moves


@pytest.mark.parametrize(
    ("more", "left"),
    [
        ({}, 5),
        ({"numberOfNodes": 1}, 9),
        ({"evictionLimits": {"node": 1}}, 8),
        ({"evictableNamespaces": {"exclude": ["default"]}}, 9),
        ({"useDeviationThresholds": True, "thresholds": {"cpu": 10}, "targetThresholds": {"cpu": 25}}, 6),
    ],
)
def test_an_overused_node_gives_pods_to_an_underused_one(more, left):
    fleet = Fleet(policy(LowNodeUtilization=LOW | more)).node("a1", "a2", "a3", cpu=10)
    plan = fleet.app("web", ["a1"] * 9 + ["a2"] * 3).rebalancing()
    assert [len(plan.after[name].pods) for name in ("a1", "a2")] == [left, 3]


def annotated(key, value="true"):
    return {"patch": {"metadata": {"annotations": {key: value}}}}


SCRATCH = {"volumes": [{"name": "tmp", "emptyDir": {}}]}


@pytest.mark.parametrize(
    ("evictor", "app", "why"),
    [
        ({"minReplicas": 7}, {}, "minReplicas"),
        ({"minPodAge": "2000000h"}, {}, "minPodAge"),
        ({"priorityThreshold": {"value": 0}}, {}, "priorityThreshold"),
        ({"priorityThreshold": {"name": "gone"}}, {}, "no PriorityClass 'gone'"),
        ({"ignorePodsWithoutPDB": True}, {}, "PodsWithoutPDB"),
        ({"nodeSelector": f"{ZONE}!=c"}, {}, "nodeSelector"),
        ({}, {"spec": SCRATCH}, "PodsWithLocalStorage"),
        ({}, annotated("karpenter.sh/do-not-disrupt"), "do-not-disrupt"),
        ({}, annotated("berth.dev/released", "Placed"), "WorkloadSpread"),
        ({}, {"patch": {"metadata": {"labels": {"apps.kruise.io/subset-name": "spot"}}}}, "UnitedDeployment"),
        ({}, {"patch": {"status": {"conditions": []}}}, "Ready pods"),
        ({}, {"kind": "Job"}, "lose its work"),
        ({}, {"kind": "StatefulSet", "closed": True}, "allows no eviction"),
        ({}, {"migration": {"namespaces": {"exclude": ["default"]}}}, "may not move"),
    ],
)
def test_a_protected_pod_stays_and_the_plan_says_why(evictor, app, why):
    plan = lopsided(policy(evictor, **SPREAD), **app).rebalancing()
    assert plan.moves == []
    assert why in obstacles(plan)[0]


def test_a_workload_in_a_rollout_or_in_another_move_is_left_alone():
    fleet = lopsided()
    second = {"metadata": metadata("new", "default") | owned_by("Deployment", "web")["metadata"]}
    fleet.put(fleet.cluster.owners.stores[REPLICA_SETS], second | {"spec": {"replicas": 1}})
    assert set(obstacles(fleet.rebalancing())) == {"its workload is in a rollout"}
    fleet = lopsided()
    job = jobs.document("move", "default/web-0", "", ttl="5m")
    fleet.put(fleet.cluster.migration_jobs, job | {"metadata": metadata("move")})
    assert set(obstacles(fleet.rebalancing())) == {"another job is moving its workload"}


def test_a_pod_that_a_selector_leaves_out_is_not_reported():
    assert lopsided(policy({"labelSelector": {"matchLabels": {"app": "db"}}}, **SPREAD)).rebalancing().violations == []
    assert lopsided().rebalancing(chosen=lambda _: False).violations == []


def test_a_node_that_has_only_just_returned_takes_no_pod():
    assert "only just" in obstacles(lopsided().rebalancing(new_nodes={"c1"}))[0]


@pytest.mark.parametrize(("limit", "moves"), [("PerNode", 2), ("PerNamespace", 1), ("Total", 1)])
def test_the_policys_limits_bind_a_whole_run(limit, moves):
    fleet = lopsided(policy(top={f"maxNoOfPodsToEvict{limit}": 1}, **SPREAD), nodes=["a1", "b1"] * 6)
    assert len(fleet.rebalance()) == moves


def test_pods_that_cannot_surge_move_one_at_a_time_and_at_the_limiters_pace():
    fleet = lopsided(kind="StatefulSet")
    plan = fleet.rebalancing()
    assert (len(plan.moves), [move.surges for move in plan.next_moves]) == (2, [False])
    annotations = fleet.state.document(plan.moves[0], Purpose.REBALANCE)["metadata"]["annotations"]
    assert not annotations.keys() & {"descheduler.alpha.kubernetes.io/evict", "berth.dev/allow"}


@pytest.mark.parametrize(("limiters", "paced"), [({}, False), ({"workload": {"duration": "1m"}}, True)])
def test_a_surges_job_is_steered_never_evicts_first_and_obeys_only_a_changed_limiter(limiters, paced):
    given = policy({"evictLocalStoragePods": True}, **SPREAD)
    fleet = lopsided(given, SCRATCH, migration={"objectLimiters": limiters})
    job = fleet.state.document(fleet.rebalancing().moves[0], Purpose.REBALANCE)
    marks = job["metadata"]["annotations"]
    assert (job["spec"]["mode"], marks["berth.dev/origin"], marks["berth.dev/target-node"]) == (
        "Auto",
        "Automatic",
        "c1",
    )
    assert marks["berth.dev/allow"] == "emptyDir,surgeOnly"
    assert ("descheduler.alpha.kubernetes.io/evict" not in marks) == paced


def test_a_move_into_room_that_another_frees_waits_for_it():
    fleet = Fleet().node("a1", cpu=1, labels={"for": "web"}).node("a2", labels={"for": "db"}).node("a3")
    fleet.app("db", "a1", {"nodeSelector": {"for": "db"}}).app("web", "a3", {"nodeSelector": {"for": "web"}})
    assert [(move.target, move.later) for move in fleet.rebalancing().moves] == [("a2", False), ("a1", True)]


@pytest.mark.parametrize(("workloads", "replicas"), [(12, 2), (1, 24)])
def test_what_cannot_be_mended_does_not_use_up_every_plan(monkeypatch, workloads, replicas):
    monkeypatch.setattr(draft, "_MOST_EFFORT", 300)
    fleet = Fleet(policy(**SPREAD)).node(*(full := [f"a{number}" for number in range(replicas)])).node("b1", cpu=0.5)
    for name in (f"large{number}" for number in range(workloads)):
        fleet.app(name, full, spread(name, hard=True))
    plan = fleet.app("web", full[:2], spread("web"), cpu=0.1).rebalancing()
    assert (plan.moves, plan.cut_short, plan.violations[-1].stuck) == ([], True, False)
    while plan.known and not plan.moves:
        plan = fleet.rebalancing(known=plan.known)
    assert [move.pod.labels["app"] for move in plan.moves] == ["web"]
    assert all(each.stuck for each in plan.violations[:-1])


def test_namespaces_take_turns_at_a_rounds_jobs():
    assert mending.in_turns(["a1", "a2", "a3", "b1", "b2", "c1"], lambda each: each[0], 4) == ["a1", "b1", "c1", "a2"]


def test_the_room_and_the_slot_of_a_job_that_waits_are_taken():
    fleet = Fleet(rebalance={"maxMoves": 2}).node("a1").node("b1", cpu=1).app("one", "a1 a1", spread("one"))
    job = fleet.state.document(fleet.rebalancing().moves[0], Purpose.REBALANCE)
    fleet.put(fleet.cluster.migration_jobs, job | {"metadata": job["metadata"] | metadata("move")})
    assert fleet.app("two", "a1 a1", spread("two")).rebalancing().moves == []
    plan = fleet.node("b2").app("three", "a1 a1", spread("three")).rebalancing()
    assert (len(plan.moves), len(plan.next_moves)) == (2, 1)


@pytest.mark.parametrize("seed", range(40))
def test_the_moves_are_near_the_fewest_that_brute_force_finds(seed):
    chance = random.Random(seed)
    zones = {f"{zone}{number}": zone for zone in "abc" for number in range(chance.randint(1, 2))}
    pods = Counter(chance.choices(list(zones), [chance.random() ** 3 for _ in zones], k=chance.randint(3, 9)))
    fleet = Fleet().node(*zones).app("web", list(pods.elements()), spread("web", hard=chance.random() < 0.5))
    least, fewest = optimum.fewest_moves(pods, zones, spreads=True)
    assert len(fleet.rebalance()) <= 1.2 * fewest
    assert optimum.faults(fleet.by_node("web"), zones, spreads=True, usable=zones) == least


def tangle(seed):
    """A fleet that is nearly full, with rules that conflict."""
    chance = random.Random(seed)
    low = LOW | {"useDeviationThresholds": True} if seed % 2 else LOW
    fleet = Fleet(policy(**EVERYTHING, LowNodeUtilization=low), consolidation={"budget": 2})
    free = {f"{chance.choice('abc')}{number}": chance.choice([4, 8, 16]) for number in range(chance.randint(3, 8))}
    soft = {"spec": {"taints": [{"key": "old", "effect": "PreferNoSchedule"}]}}
    for name, cpu in free.items():
        patch = chance.choice([None, None, None, TAINTED, soft])
        fleet.node(name, cpu=cpu, labels={"pool": chance.choice("xy")}, patch=patch)
    apps = [f"app{number}" for number in range(chance.randint(2, 6))]
    for app in apps:
        rules = [
            spread(chance.choice([app, *apps]), hard=chance.random() < 0.5, key=key, skew=chance.randint(1, 2))
            for key in chance.sample([ZONE, HOSTNAME, "pool"], chance.randint(0, 2))
        ]
        wishes = [
            {},
            prefers(ZONE, "a"),
            prefers("pool", "x"),
            repels(chance.choice(apps)),
            {"nodeSelector": {"pool": "y"}},
        ]
        spec = chance.choice(wishes) | {
            "topologySpreadConstraints": [each["topologySpreadConstraints"][0] for each in rules]
        }
        cpu, nodes = chance.choice([0.5, 1, 2]), []
        for name in chance.choices(list(free), k=chance.randint(1, 7)):
            if free[name] >= cpu:
                free[name] -= cpu
                nodes.append(name)
        fleet.app(app, nodes, spec, cpu=cpu, kind=chance.choice(["Deployment", "Deployment", "StatefulSet"]))
    return fleet


@pytest.mark.parametrize("seed", [*range(30), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(30, 300))])
def test_the_moves_always_end_also_when_both_planners_alternate(seed):
    fleet = tangle(seed)
    plan = fleet.rebalancing()
    assert not plan.cut_short
    fleet.carry_out(plan.moves)
    assert fleet.rebalancing().moves == []
    fleet = tangle(seed)
    fleet.rebalance()
    for _ in range(len(fleet.cluster.nodes)):
        if not fleet.consolidate()[1]:
            break
        fleet.rebalance()
    assert (fleet.rebalancing().moves, fleet.consolidation().next_nodes) == ([], [])

"""The way back to a preferred subset."""

import itertools
import random

import pytest

from berth_core.apis.uniteddeployment import kinds
from berth_core.kube.resources import PODS
from berth_operator.subsets.allocation import Share, allocate
from tests.support.united import adaptive, manifest, subset
from tests.support.united_simulation import BAD_IMAGE, Simulation

T, D, AFTER = 3, 10, 20
SPLIT = [subset("a", maxReplicas="70%"), subset("b")]


def failed_over(replicas=10, *, duration=D, failback=None, **options):
    strategy = adaptive(T, duration, failback={"afterSeconds": AFTER} | (failback or {}))
    world = Simulation({"b1": 16}, manifest(replicas, SPLIT, strategy=strategy, **options)).run(T + 5)
    assert (world.split(), world.ready()) == ((0, replicas), replicas)
    return world


def keeping(world, total, surge):
    def check():
        assert world.ready() >= total
        assert len(world.running()) <= total + surge
        assert world.health() == ("Ready", "Ready")

    return check


def times(world, outcome):
    return [at for at, each in world.outcomes if each == outcome]


@pytest.mark.parametrize("kind", [kinds.DEPLOYMENT, kinds.STATEFUL_SET], ids=lambda kind: kind.field)
@pytest.mark.parametrize(("failback", "surge"), [({}, 3), ({"maxSurge": 0}, 1), ({"maxSurge": "100%"}, 7)])
def test_replicas_return_after_the_wait_and_none_is_ever_missing(kind, failback, surge):
    world = failed_over(kind=kind, failback=failback)

    world.add_node("a1", 8)

    assert world.run(AFTER + 1).split() == (0, 10)
    assert world.run(1).split() == (surge, 10)
    assert world.run(40, keeping(world, 10, surge)).split() == (7, 3)
    assert [outcome for _, outcome in world.outcomes] == ["started", "completed"]


def test_without_failback_nothing_returns():
    world = Simulation({"b1": 16}, manifest(10, SPLIT, strategy=adaptive(T, D))).run(T + 5)

    world.add_node("a1", 8)

    assert world.run(100).split() == (0, 10)


def test_the_other_subset_shrinks_only_once_a_new_pod_has_been_ready_for_min_ready_seconds():
    world = failed_over(workload={"minReadySeconds": 9})
    world.add_node("a1", 8)

    assert [world.run(AFTER + 12).split(), world.run(3).split()[1]] == [(3, 10), 7]


@pytest.mark.parametrize("lost", [["b2"], ["a1", "b2"]])
def test_a_pod_that_is_still_starting_takes_no_replica_from_a_subset_that_has_just_lost_a_node(lost):
    strategy = adaptive(T, D, failback={"afterSeconds": AFTER})
    world = Simulation({"b1": 6, "b2": 6}, manifest(10, SPLIT, strategy=strategy), ready_after=12).run(T + 15)
    world.add_node("a1", 8)
    assert (world.run(AFTER + 3).split(), world.ready()) == ((3, 10), 10)

    for node in lost:
        world.set_ready(node, ready=False)

    assert [world.run(1).split() for _ in range(T)] == [(3, 10)] * T


def test_a_pool_without_nodes_is_probed_ever_more_rarely_and_a_new_node_ends_the_back_off():
    world = failed_over()

    world.run(400, keeping(world, 10, 3))

    waits = [start - end for end, start in zip(times(world, "withdrawn"), times(world, "started")[1:], strict=False)]
    assert len(waits) == 4
    assert all(later > earlier for earlier, later in itertools.pairwise(waits))
    assert waits[-1] >= 8 * AFTER - 1
    world.add_node("a1", 8)
    assert world.run(AFTER + 15).split() == (7, 3)


def test_a_probe_that_an_autoscaler_answers_goes_on():
    world = failed_over()
    while not world.outcomes:
        world.tick()

    world.add_node("a1", 8)

    assert world.run(15, keeping(world, 10, 3)).split() == (7, 3)


def probing():
    world = failed_over()
    while not world.outcomes:
        world.tick()
    pending = [world.live[PODS, pod.name]["metadata"] for pod in world.running() if not pod.node]
    return world, [{"reason": "Nominated", "involvedObject": each} for each in pending]


def test_a_probe_waits_for_the_node_that_an_autoscaler_says_is_coming():
    world, world.events = probing()

    world.run(20 * T, keeping(world, 10, 3)).add_node("a1", 8)

    assert world.run(15).split() == (7, 3)
    assert [outcome for _, outcome in world.outcomes] == ["started", "completed"]


def test_a_missing_replica_does_not_wait_with_a_probe():
    world, world.events = probing()

    world.run(2 * T).edit(replicas=12)

    assert world.run(T + 5).ready() == 12


def test_a_node_that_answers_a_withdrawn_probe_is_used_at_once():
    world, _ = probing()
    assert world.run(T + 3).outcomes[-1][1] == "withdrawn"

    world.add_node("a1", 8)

    assert world.run(2).split() == (3, 10)


def test_a_failback_empties_one_node_after_another_and_leaves_no_deletion_cost():
    strategy = adaptive(T, D, failback={"afterSeconds": AFTER, "maxSurge": 1})
    document = manifest(6, [subset("a", maxReplicas=4), subset("b")], strategy=strategy)
    world, seen = Simulation({"b1": 4, "b2": 2}, document).run(T + 5), []

    world.add_node("a1", 8)
    world.run(AFTER + 25, lambda: seen.append([[pod.node for pod in world.running()].count(n) for n in ("b1", "b2")]))

    assert [each for each, _ in itertools.groupby(seen)] == [[4, 2], [4, 1], [4, 0], [3, 0], [2, 0]]
    assert {pod.cost for pod in world.running()} == {None}


def test_a_pool_takes_back_as_many_as_fit():
    world = failed_over()

    world.add_node("a1", 4)

    assert world.run(AFTER + 20, keeping(world, 10, 3)).split() == (4, 6)


def test_pods_that_never_turn_ready_are_withdrawn_at_the_progress_deadline():
    subsets = [subset("a", maxReplicas=0), subset("b")]
    strategy = adaptive(T, D, failback={"afterSeconds": AFTER})
    document = manifest(4, subsets, strategy=strategy, workload={"progressDeadlineSeconds": 15})
    world = Simulation({"a1": 8, "b1": 8}, document).run(5)
    broken = {"spec": {"containers": [{"name": "app", "image": BAD_IMAGE}]}}

    world.edit(topology={"subsets": [subset("a", patch=broken), subset("b")]})

    assert [world.run(10).split(), world.run(15, keeping(world, 4, 1)).split()] == [(1, 4), (0, 4)]
    assert [outcome for _, outcome in world.outcomes] == ["started", "withdrawn"]


def test_a_flapping_node_gets_no_replica():
    world = failed_over()

    for ready in [True, False] * 4:
        world.add_node("a1", 8, ready=ready)
        world.run(AFTER - 1 if ready else 1, keeping(world, 10, 3))
        assert not any(pod.node == "a1" for pod in world.pods.values())


def test_many_objects_use_one_small_node_one_at_a_time():
    strategy = adaptive(T, 1000, failback={"afterSeconds": 5})
    documents = [manifest(2, [subset("a"), subset("b")], name=f"w{n}", strategy=strategy) for n in range(6)]
    world = Simulation({"b1": 32}, *documents).run(T + 5)

    def check():
        assert len({pod.labels["app"] for pod in world.running() if not pod.node}) <= 1

    world.add_node("a1", 3)
    world.run(60, check)

    assert sum(world.split(f"w{n}")[0] for n in range(6)) == 3


@pytest.mark.parametrize("seed", range(15))
def test_any_history_keeps_totals_and_bounds_and_ends_in_the_split_of_a_fresh_start(seed):
    rng = random.Random(seed)
    total, surge = rng.randint(1, 9), rng.randint(1, 3)
    most, least = {"a": rng.randint(1, 6), "b": rng.randint(1, 4), "c": None}, {"a": 0, "b": 0, "c": rng.randint(0, 1)}
    subsets = [subset(name, maxReplicas=most[name], minReplicas=least[name]) for name in most]
    strategy = adaptive(2, rng.choice([4, 500]), failback={"afterSeconds": 3, "maxSurge": surge})
    document = manifest(total, subsets, strategy=strategy, kind=rng.choice([kinds.DEPLOYMENT, kinds.STATEFUL_SET]))
    world = Simulation({"a1": 3, "a2": 3, "b1": 4, "c1": 20}, document).run(4)

    def bounded():
        entries = world.status().subset_statuses
        usable = {each.name: each.replicas - each.reserved_pods for each in entries}
        assert total <= sum(usable.values()) <= total + surge
        assert all(least[name] <= usable[name] <= (most[name] or total + surge) for name in usable)

    for _ in range(8):
        match rng.choice(["node", "node", "restart", "scale"]):
            case "node":
                node = rng.choice(["a1", "a2", "b1"])
                world.set_ready(node, ready=node in world.dead)
            case "restart":
                world.restart()
            case "scale":
                world.edit(replicas=(total := rng.randint(1, 9)))
        world.run(rng.randint(1, 9), bounded)
    for node in sorted(world.dead):
        world.set_ready(node, ready=True)
    readiness = []
    world.run(90, lambda: (bounded(), readiness.append(min(world.ready(), total))))

    fresh = allocate(total, [Share(name=name, minimum=least[name], maximum=most[name]) for name in most], adaptive=True)
    assert (world.split(), world.health()) == (tuple(fresh.values()), ("Ready", "Ready"))
    assert set(readiness[readiness.index(total) :]) == {total}


@pytest.mark.parametrize(("allowed", "split"), [(False, (0, 10)), (True, (7, 3))])
def test_failback_discards_empty_dir_data_only_if_the_spec_allows_it(allowed, split):
    volumes = {"template": {"spec": {"volumes": [{"name": "cache", "emptyDir": {}}]}}}
    world = failed_over(workload=volumes, failback={"deleteEmptyDirData": allowed})

    world.add_node("a1", 8)

    assert world.run(3 * AFTER).split() == split
    told = [each.type for each in world.status().conditions if "failback.deleteEmptyDirData" in each.message]
    assert told == ([] if allowed else ["FailbackIgnored"])


def test_subsets_that_share_a_node_do_not_count_on_the_same_room():
    subsets = [subset("a", maxReplicas=2), subset("also-a", "a", maxReplicas=2), subset("b")]
    strategy = adaptive(T, 3600, failback={"afterSeconds": AFTER, "maxSurge": 4})
    world = Simulation({"b1": 16}, manifest(10, subsets, strategy=strategy)).run(4 * T)
    world.add_node("a1", 2)
    world.run(AFTER + 1)

    for _ in range(2):  # the second pass comes before any new pod exists
        world.now += 1
        world.reconcile_all()
        assert world.split() == (2, 0, 10)

"""Replicas on a node that has been given notice."""

import random

import msgspec
import pytest

from berth_core.apis import surge
from berth_core.apis.uniteddeployment import kinds
from berth_core.kube import mergepatch
from berth_core.kube.resources import PODS
from berth_operator.migration.modes.surge.documents import LOWEST_COST
from tests.support.united import adaptive, manifest, subset
from tests.support.united_simulation import Simulation

NOTICE = "aws-node-termination-handler/spot-itn"
SPLIT = [subset("a", maxReplicas="70%"), subset("b")]


def running(nodes, subsets=SPLIT, strategy=None, **options):
    return Simulation(nodes, manifest(10, subsets, strategy=strategy or adaptive(300), **options)).run(5)


def whole(world, total=10):
    def check():
        assert world.ready() >= total

    return check


def on(world, node):
    return sum(pod.node == node for pod in world.running())


@pytest.mark.parametrize("kind", [kinds.DEPLOYMENT, kinds.STATEFUL_SET], ids=lambda kind: kind.field)
def test_all_replicas_start_in_the_next_subset_at_once_and_the_old_ones_serve_until_then(kind):
    world = running({"a1": 8, "b1": 16}, kind=kind)

    world.taint("a1", NOTICE)

    assert (world.run(1).split(), world.status().subset_statuses[0].skip_cause) == ((7, 10), "NoRoom")
    assert (world.run(4, whole(world)).split(), world.health()) == ((0, 10), ("Ready", "Ready"))


def test_the_old_pods_go_in_one_step_so_that_a_drainer_finds_the_budget_closed_until_then():
    world = running({"a1": 8, "b1": 16})
    world.taint("a1", NOTICE)
    world.run(1).tick()

    next(pod for pod in world.running() if pod.node == "b1" and not pod.ready).since += 5

    assert (world.run(3).ready(), world.split()) == (16, (7, 10))
    assert world.run(6, whole(world)).split() == (0, 10)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(("other", "split"), [(8, (7, 3)), (5, (5, 5)), (3, (3, 7))])
def test_as_many_as_fit_stay_in_their_subset_and_no_other_pod_goes(other, split, restarts):
    world = running({"a1": 4, "a2": other, "b1": 16})
    bystanders = {pod.name for pod in world.running() if pod.node != "a1"}

    world.taint("a1", NOTICE)
    world.run(8, lambda: (whole(world)(), restarts and world.restart()))

    assert (world.split(), on(world, "a1"), len(world.running())) == (split, 0, 10)
    assert bystanders <= set(world.pods)


def test_replicas_pass_a_middle_subset_that_has_no_room_without_waiting():
    world = running({"a1": 10, "c1": 16}, [subset("a"), subset("b"), subset("c")])

    world.taint("a1", NOTICE)

    assert world.run(6, whole(world)).split() == (0, 0, 10)


def test_pods_stay_while_their_replacements_have_no_node_and_a_withdrawn_notice_leaves_no_trace():
    world = running({"a1": 8, "b1": 3})
    pods = set(world.pods)

    world.taint("a1", NOTICE)
    assert world.run(20, whole(world)).split() == (7, 10)
    world.taint("a1", "")

    assert (world.run(3, whole(world)).split(), set(world.pods)) == ((7, 3), pods)
    assert {pod.cost for pod in world.running()} == {None}


def test_departing_pods_keep_their_deletion_costs_whichever_of_them_changed_last():
    world = running({"a1": 8, "b1": 3})
    world.taint("a1", NOTICE)
    costs = {pod.name: pod.cost for pod in world.run(3).running()}

    next(pod for pod in world.running() if pod.cost).labels["touched"] = "true"

    for _ in range(4):
        assert {pod.name: pod.cost for pod in world.run(1).running()} == costs


def test_a_departing_pod_keeps_the_cost_that_a_surge_has_given_it():
    world = running({"a1": 8, "b1": 3})
    world.taint("a1", NOTICE)
    moving = next(pod for pod in world.run(3).running() if pod.cost)

    moving.annotations, moving.cost = moving.annotations | {surge.OWN_COST: moving.cost}, LOWEST_COST

    assert moving in world.run(2).running()
    assert moving.cost == LOWEST_COST


def test_a_subset_does_not_give_up_a_replica_whose_replacement_is_about_to_be_handed_over():
    """The ReplicaSet starts a pod for the evicted one, and removes it at the hand-over. A Ready pod would go next."""
    world = running({"a1": 7, "b1": 16}, strategy=adaptive(2))
    world.taint("a1", "example.com/full")
    old = next(pod for pod in world.running() if pod.node == "a1")
    document, name = world.live[PODS, old.name], old.owner["name"]
    owned = {"pod": old.name, "pod_uid": document["metadata"]["uid"], "replica_set": name, "replica_set_uid": name}
    mark = surge.Surge(job="move", job_uid="move", **owned)
    deployment = {"kind": "Deployment", "name": name.rpartition("-")[0], "uid": old.workload, "controller": True}
    marks = {"annotations": {surge.REPLACEMENT: msgspec.json.encode(mark).decode()}, "ownerReferences": [deployment]}
    world.put(PODS, mergepatch.apply(document, {"metadata": {"name": mark.name, "uid": "new"} | marks}))

    old.terminating = True

    assert world.run(10).split() == (7, 3)


def test_a_pod_that_must_not_be_disrupted_gets_a_replacement_and_stays():
    marked = {"template": {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}}
    world = running({"a1": 8, "b1": 16}, workload=marked)

    world.taint("a1", NOTICE)

    assert (world.run(10).split(), on(world, "a1")) == ((7, 10), 7)


@pytest.mark.parametrize(
    ("taint", "options"),
    [
        ("aws-node-termination-handler/rebalance-recommendation", {}),
        (NOTICE, {"strategy": {"type": "Fixed"}}),
        (NOTICE, {"workload": {"template": {"spec": {"tolerations": [{"operator": "Exists"}]}}}}),
    ],
    ids=["a recommendation", "Fixed", "tolerated"],
)
def test_nothing_moves(taint, options):
    world = running({"a1": 8, "b1": 16}, **options)
    pods = set(world.pods)

    world.taint("a1", taint)

    assert (world.run(10).split(), set(world.pods)) == ((7, 3), pods)


@pytest.mark.parametrize("seed", range(10))
def test_any_history_of_notices_loses_no_ready_replica_and_comes_to_rest(seed):
    rng = random.Random(seed)
    strategy = adaptive(5, 20, failback={"afterSeconds": 2})
    world = running({"a1": 3, "a2": 3, "a3": 3, "b1": 6, "b2": 12}, strategy=strategy)

    for _ in range(8):
        node = rng.choice(["a1", "a2", "a3", "b1"])
        world.taint(node, "" if node in world.tainted else NOTICE)
        if rng.random() < 0.3:
            world.restart()
        world.run(rng.randint(1, 6), whole(world))
    world.run(15, whole(world))

    assert [pod.node for pod in world.running() if pod.node in world.tainted] == []
    assert sum(bool(pod.node) for pod in world.running()) == 10

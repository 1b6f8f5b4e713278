"""Replicas on dead nodes, and failovers that wait for an autoscaler."""

import random

import pytest

from berth_core.apis.uniteddeployment import kinds
from berth_core.kube.resources import NODES, PODS
from tests.support.united import adaptive, manifest, subset
from tests.support.united_simulation import Simulation

T = 10
SPLIT = [subset("a", maxReplicas="70%"), subset("b")]


def running(nodes, replicas=10, subsets=SPLIT, strategy=None, **options):
    return Simulation(nodes, manifest(replicas, subsets, strategy=strategy or adaptive(T), **options)).run(5)


@pytest.mark.parametrize("kind", [kinds.DEPLOYMENT, kinds.STATEFUL_SET], ids=lambda kind: kind.field)
def test_replicas_on_a_dead_pool_run_elsewhere_after_the_timeout(kind):
    world = running({"a1": 8, "b1": 16}, kind=kind)

    world.set_ready("a1", ready=False)

    assert world.run(T).split() == (7, 3)
    assert world.run(1).split() == (0, 10)
    assert bool(world.plans["web"].steps[0].state.abandoned) is (kind is kinds.DEPLOYMENT)
    assert (world.run(4).ready(), world.health()) == (10, ("Ready", "Ready"))
    assert world.status().subset_statuses[0].skip_cause == "NodeLost"


def test_pods_of_a_deleted_node_are_lost_though_they_say_ready():
    world = running({"a1": 8, "b1": 16})

    world.delete(NODES, "a1")
    del world.sizes["a1"]

    assert world.run(1).status().ready_replicas == 3
    assert world.run(T).split() == (0, 10)


def test_a_node_that_returns_in_time_moves_nothing():
    world = running({"a1": 8, "b1": 16})
    pods = set(world.pods)

    for ready in (False, True, False, True):
        world.set_ready("a1", ready=ready)
        world.run(T - 1)

    assert (world.split(), set(world.pods)) == ((7, 3), pods)


def test_a_subset_with_room_on_other_nodes_keeps_its_replicas():
    world = running({"a1": 8, "a2": 8, "b1": 16})

    world.set_ready("a1", ready=False)

    assert (world.run(T + 4).split(), world.ready()) == ((7, 3), 10)


def test_nothing_is_deleted_while_no_node_at_all_is_ready():
    world = running({"a1": 8, "b1": 16})

    for node in ("a1", "b1"):
        world.set_ready(node, ready=False)

    assert (world.run(3 * T).split(), len(world.pods), len(world.running())) == ((7, 3), 10, 10)


@pytest.mark.parametrize(("alive", "split"), [(2, (7, 3)), (3, (0, 10))])
def test_nothing_is_deleted_while_most_nodes_are_not_ready(alive, split):
    world = running({f"a{n}": 8 for n in range(3)} | {f"b{n}": 16 for n in range(alive)})

    for node in ("a0", "a1", "a2"):
        world.set_ready(node, ready=False)

    assert (world.run(3 * T).split(), len(world.running())) == (split, 10)


def tolerating(*tolerations):
    return {"template": {"spec": {"tolerations": list(tolerations)}}}


@pytest.mark.parametrize(("seconds", "split"), [({}, (7, 3)), ({"tolerationSeconds": 3 * T}, (0, 10))])
def test_pods_stay_on_an_unreachable_node_for_as_long_as_their_template_asks(seconds, split):
    toleration = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"} | seconds
    world = running({"a1": 8, "b1": 16}, workload=tolerating(toleration))

    world.set_ready("a1", ready=False)

    assert [world.run(3 * T).split(), world.run(1).split()] == [(7, 3), split]


def test_an_outage_is_named_in_the_conditions_and_a_stuck_pod_takes_no_lost_one_along():
    world = running({f"a{n}": 3 for n in range(3)} | {"b1": 16}, subsets=[subset("a"), subset("b")], replicas=9)
    pods = set(world.pods)

    for node in ("a0", "a1", "a2"):
        world.set_ready(node, ready=False)
    world.edit(replicas=11)

    assert (world.run(3 * T).split(), world.health()) == ((9, 2), ("Reconciling", "ClusterOutage"))
    assert pods <= {pod.name for pod in world.running()}


@pytest.mark.parametrize("kind", [kinds.DEPLOYMENT, kinds.STATEFUL_SET], ids=lambda kind: kind.field)
def test_a_partition_that_leaves_no_room_deletes_nothing(kind):
    world = running({"a1": 8, "b1": 16, "control": 0}, kind=kind)
    pods = set(world.pods)

    for node in ("a1", "b1"):
        world.set_ready(node, ready=False)
    world.run(4 * T)
    for node in ("a1", "b1"):
        world.set_ready(node, ready=True)

    assert (world.run(5).split(), set(world.pods), world.ready()) == ((7, 3), pods, 10)


def cut_off(world, *nodes):
    for node in nodes:
        world.set_ready(node, ready=False)


BYSTANDERS = {"c1": 0, "c2": 0}


@pytest.mark.parametrize("kind", [kinds.DEPLOYMENT, kinds.STATEFUL_SET], ids=lambda kind: kind.field)
def test_an_outage_spares_the_pods_that_had_been_given_notice(kind):
    world = running({"a1": 8, "b1": 16} | BYSTANDERS, kind=kind)
    pods = set(world.pods)
    world.taint("a1", "aws-node-termination-handler/spot-itn")
    world.run(1)

    cut_off(world, "a1", *BYSTANDERS)

    assert pods <= {pod.name for pod in world.run(3 * T).running()}


def test_an_outage_spares_the_lost_pods_that_have_stand_ins_until_it_ends():
    world = running({"a1": 8, "b1": 3} | BYSTANDERS)
    cut_off(world, "a1")
    assert world.run(2 * T).split() == (7, 10)

    cut_off(world, *BYSTANDERS)
    world.add_node("b2", 8)

    assert world.run(3 * T).split() == (7, 10)
    world.set_ready("c1", ready=True)
    assert (world.run(T + 5).split(), world.ready()) == ((0, 10), 10)


def test_an_outage_does_not_keep_more_pods_than_the_spec_allows():
    world = running({"a1": 8, "b1": 16} | BYSTANDERS)
    cut_off(world, "a1", *BYSTANDERS)

    world.run(1).edit(replicas=0)

    assert world.run(1).split() == (0, 0)


def test_a_restart_gives_up_no_lost_pod_for_a_stand_in_that_has_no_node():
    world = running({"a1": 3, "b1": 16}, subsets=[subset("a"), subset("b")], strategy=adaptive(T, 5)).run(2 * T)
    pods = set(world.pods)
    cut_off(world, "b1")
    world.run(3 * T, world.restart).run(3 * T)

    world.restart()

    assert pods <= {pod.name for pod in world.run(3).running()}


@pytest.mark.parametrize(("later", "split"), [(["c1", "c2"], (7, 3)), (["c1"], (0, 10))])
def test_a_failover_waits_to_see_whether_nodes_that_fail_one_by_one_are_a_partition(later, split):
    world = running({"a1": 8, "b1": 16} | BYSTANDERS)
    cut_off(world, "a1")
    world.run(T - 1)

    for node in later:
        cut_off(world, node)
        assert world.run(5).split() == (7, 3)

    assert world.run(2).split() == split


def test_nodes_that_never_stop_failing_delay_a_failover_by_seconds():
    world = running({"a1": 8, "b1": 16, "c1": 0})
    cut_off(world, "a1")

    world.run(T + 16, lambda: world.set_ready("c1", ready="c1" in world.dead))

    assert world.split() == (0, 10)


def test_lost_pods_go_as_room_appears_and_pending_stand_ins_ask_an_autoscaler_for_it():
    world = running({"a1": 8, "b1": 5})

    world.set_ready("a1", ready=False)

    assert world.run(2 * T).split() == (5, 10)
    assert [pod.node for pod in world.running()].count("") == 5
    world.add_node("b2", 8)
    assert (world.run(5).split(), world.ready()) == ((0, 10), 10)


def test_pods_that_the_scheduler_could_send_back_to_the_dead_node_go_to_another_subset():
    world = running({"a1": 8, "a2": 8, "b1": 16}, workload=tolerating({"operator": "Exists"}))

    world.set_ready("a1", ready=False)

    assert (world.run(T + 4).split(), world.ready()) == ((0, 10), 10)


def test_a_statefulsets_lost_pod_below_a_running_one_has_a_stand_in_until_it_is_ready_again():
    world = running({"a1": 1, "a2": 1, "b1": 4}, 2, [subset("a"), subset("b")], kind=kinds.STATEFUL_SET)
    own = set(world.pods)

    world.set_ready("a1", ready=False)
    assert (world.run(T + 5).split(), world.ready(), world.status().replicas) == ((2, 1), 2, 2)
    world.restart()
    assert world.run(2 * T).split() == (2, 1)
    world.set_ready("a1", ready=True)

    assert (world.run(5).split(), set(world.pods)) == ((2, 0), own)


def test_reserve_mode_runs_stand_ins_for_lost_pods():
    world = running({"a1": 8, "b1": 16}, strategy=adaptive(T, reserveUnschedulablePods=True))

    world.set_ready("a1", ready=False)

    assert (world.run(T + 5).split(), world.ready()) == ((7, 10), 10)


@pytest.mark.parametrize(
    ("reasons", "moves_after"),
    [([], T), (["TriggeredScaleUp"], T + 20), (["Nominated"], T + 20), (["TriggeredScaleUp", "NotTriggerScaleUp"], T)],
)
def test_a_failover_waits_for_a_node_that_an_autoscaler_says_is_coming(reasons, moves_after):
    world = Simulation(
        {"b1": 4}, manifest(1, [subset("a"), subset("b")], strategy=adaptive(T, autoscalerWaitSeconds=20))
    )
    [pod] = world.run(1).pods
    about = {"uid": world.live[PODS, pod]["metadata"]["uid"]}
    world.events = [
        {"reason": each, "involvedObject": about, "lastTimestamp": str(at)} for at, each in enumerate(reasons)
    ]

    # The controller first sees the pod a second after its creation.
    assert [world.run(moves_after).split(), world.run(1).split()] == [(1, 0), (0, 1)]


@pytest.mark.parametrize("kind", [kinds.DEPLOYMENT, kinds.STATEFUL_SET], ids=lambda kind: kind.field)
@pytest.mark.parametrize("seed", [0, 1, 15, 25])
def test_whatever_came_before_a_partition_it_deletes_nothing_and_all_comes_to_rest(kind, seed):
    rng, sizes = random.Random(seed), {"a1": 3, "a2": 3, "a3": 3, "b1": 4, "b2": 4, "b3": 8}
    world = running(sizes, strategy=adaptive(3, 10, failback={"afterSeconds": 2}), kind=kind)
    for _ in range(rng.randint(1, 5)):
        node = rng.choice([*sizes])
        if rng.random() < 0.5:
            world.set_ready(node, ready=node in world.dead)
        else:
            world.taint(node, "" if node in world.tainted else "aws-node-termination-handler/spot-itn")
        world.run(rng.randint(1, 6))

    cut_off(world, *rng.sample([*sizes], 4))
    spared = {pod.name for pod in world.running() if pod.node in world.dead}
    world.run(15, lambda: rng.random() < 0.1 and world.restart())
    assert spared <= {pod.name for pod in world.running()}

    for node in rng.sample([*sizes], len(sizes)):
        world.set_ready(node, ready=True)
        world.run(rng.randint(0, 2))
    assert (world.run(60).split(), world.ready(), len(world.pods)) == ((7, 3), 10, 10)

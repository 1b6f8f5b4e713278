"""A node is lost while a subset's Deployment is in mid-rollout, when any scale-down would cost it ready pods."""

from itertools import pairwise

import pytest

from tests.support.united import adaptive, manifest, subset
from tests.support.united_simulation import Simulation


def failed_over(*, room=16, workload=None):
    """Subset a had 7 of 10 replicas, has room left for 4, and has just been skipped."""
    document = manifest(10, [subset("a", maxReplicas=7), subset("b")], strategy=adaptive(3), workload=workload)
    world = Simulation({"a1": 4, "a2": 4, "b1": room}, document).run(5)
    world.set_image("app:2")
    world.run(4).set_ready("a2", ready=False)
    return world.run(4)


@pytest.mark.parametrize("restarts", [False, True])
def test_the_subset_shrinks_only_once_the_replacements_are_ready(restarts):
    world, seen = failed_over(), []

    def look():
        seen.append((world.split(), world.ready()))
        if restarts:
            world.restart()

    look()
    world.run(6, look)

    assert [split for split, _ in seen] == [(7, 7)] * 3 + [(4, 7)] * 4
    assert seen[2][1] >= 10


def test_the_stand_in_goes_when_the_rollout_ends():
    world = failed_over().run(5)
    assert (world.split(), world.status().reserved_pods) == ((4, 7), 1)

    world.add_node("a1", 5)

    assert (world.run(30).split(), world.health(), world.status().reserved_pods) == ((4, 6), ("Ready", "Ready"), 0)


@pytest.mark.parametrize("rolling", [{"maxSurge": 0}, {"maxUnavailable": 0}], ids=str)
def test_a_stand_in_runs_only_for_a_pod_that_the_rollout_may_take_down_and_within_its_surge(rolling):
    world = failed_over(workload={"strategy": {"rollingUpdate": rolling}})

    assert world.run(5).split() == (4, 6)


def test_the_subset_does_not_shrink_while_the_replacements_wait_for_a_node():
    world = failed_over(room=4)

    assert [world.run(1).split() for _ in range(2)] == [(7, 6)] * 2
    world.add_node("b2", 4)
    assert (world.run(5).split(), world.ready() >= 10) == ((4, 7), True)


def test_a_stand_in_that_finds_no_room_is_not_asked_for_and_withdrawn_in_turns():
    world, splits = failed_over(room=6), []

    world.run(30, lambda: splits.append(world.split()))

    assert sum(before != after for before, after in pairwise(splits)) <= 2
    assert (splits[-1][0], world.ready()) == (4, 10)


def test_no_replica_lingers_for_a_subset_that_is_stuck_too():
    world = failed_over()
    world.set_ready("b1", ready=False)

    assert world.run(15).split()[0] == 4


@pytest.mark.parametrize(("replicas", "most"), [(0, 0), (2, 2), (6, 7)])
def test_a_scale_down_does_not_wait(replicas, most):
    world = failed_over()

    world.edit(replicas=replicas)

    assert replicas <= sum(world.run(3).split()) <= most


def test_a_pause_withdraws_the_stand_in():
    world = failed_over().run(5)

    world.edit(paused=True)

    assert world.run(3).split() == (4, 6)

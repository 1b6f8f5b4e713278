"""A node is lost while a subset's Deployment is in mid-rollout, when any scale-down would cost it ready pods."""

from itertools import pairwise

import pytest

from tests.support.rolling_simulation import RollingSimulation
from tests.support.united import adaptive, manifest, subset
from tests.support.united_simulation import BAD_IMAGE, HUGE_IMAGE

READY = ("Ready", "Ready")
START_UP = 10
SEQUENTIAL = {"spec": {"updateStrategy": {"type": "Sequential"}}}


def running(replicas=10, most=7, *, a1=4, a2=4, b1=16, rolling=None, patch=None):
    subsets = [subset("a", maxReplicas=most), subset("b")]
    workload = {"strategy": {"rollingUpdate": rolling}} if rolling else None
    document = manifest(replicas, subsets, strategy=adaptive(3), workload=workload, patch=patch)
    return RollingSimulation({"a1": a1, "a2": a2, "b1": b1}, document, ready_after=START_UP).run(START_UP + 5)


def failed_over(world=None, image="app:2"):
    """The world once it has begun a rollout, lost node a2, and given up on that."""
    world = world or running()
    world.set_image(image)
    world.run(2).set_ready("a2", ready=False)
    return world.run(5)


def splits(world, seconds):
    seen = [world.split()]
    world.run(seconds, lambda: seen.append(world.split()))
    return [seen[0], *(after for before, after in pairwise(seen) if before != after)]


@pytest.mark.parametrize("restarts", [False, True])
def test_the_subset_shrinks_once_the_replacements_are_ready_and_the_stand_in_goes_with_the_rollout(restarts):
    world, ready = failed_over(), {}

    def look():
        ready.setdefault(world.split(), []).append(world.ready())
        if restarts:
            world.restart()

    world.run(80, look)

    # The replica that the rollout may have taken down moves only once a pod runs on the new template.
    assert list(ready) == [(7, 6), (7, 7), (4, 7), (4, 6)]
    assert ready[7, 7][-1] >= 10
    assert (world.health(), world.status().reserved_pods) == (READY, 0)


@pytest.mark.parametrize("rolling", [{"maxSurge": 0}, {"maxUnavailable": 0}], ids=str)
def test_a_stand_in_runs_only_for_a_pod_that_the_rollout_may_take_down_and_only_if_it_may_surge(rolling):
    assert max(b for _, b in splits(failed_over(running(rolling=rolling)), 60)) == 6


@pytest.mark.parametrize("rolling", [None, {"maxSurge": 0, "maxUnavailable": 1}], ids=str)
@pytest.mark.parametrize(("replicas", "a1", "a2"), [(10, 8, 3), (20, 16, 5), (20, 12, 9)])
def test_a_template_that_fits_nowhere_costs_no_ready_pod_beyond_its_rollouts(replicas, a1, a2, rolling):
    world = failed_over(running(replicas, replicas, a1=a1, a2=a2, rolling=rolling), HUGE_IMAGE).run(60)

    assert (world.scaled_away, world.split()[0]) == (0, replicas)

    world.set_image("app:1")
    assert (world.run(100).health(), world.ready()) == (READY, replicas)


@pytest.mark.parametrize("b1", [4, 5, 6, 7])
@pytest.mark.parametrize(("replicas", "most", "a1", "a2"), [(10, 7, 4, 4), (12, 8, 5, 6)])
def test_replacements_that_find_no_room_are_not_asked_for_and_withdrawn_in_turns(replicas, most, a1, a2, b1):
    world = failed_over(running(replicas, most, a1=a1, a2=a2, b1=b1))

    assert len(splits(world, 100)) <= 5

    world.add_node("b2", 8)
    assert (world.run(80).health(), world.ready()) == (READY, replicas)


def test_no_replica_lingers_for_a_pod_that_was_unready_before():
    world = running(patch=SEQUENTIAL)
    world.broken.add(next(pod.name for pod in world.running() if pod.subset == "b"))

    assert failed_over(world).run(2 * START_UP).split() == (4, 7)


def test_a_notice_does_not_end_the_wait():
    world = failed_over(running(20, 15, a1=9, a2=9, b1=30))

    world.taint("a1", "aws-node-termination-handler/spot-itn")

    assert (world.run(START_UP - 3).split()[0], world.scaled_away) == (15, 0)


@pytest.mark.parametrize("replicas", [0, 3, 6])
def test_no_replica_lingers_beyond_a_lowered_total(replicas):
    world = failed_over(image=BAD_IMAGE)

    world.edit(replicas=replicas)

    assert world.run(3).split()[0] <= replicas <= sum(world.split())


def test_no_replica_lingers_beyond_a_lowered_maximum():
    world = failed_over(image=BAD_IMAGE)

    world.edit(topology={"subsets": [subset("a", maxReplicas=0), subset("b")]})

    assert (world.run(10).split(), world.status().reserved_pods) == ((3, 7), 0)  # the shift waits for ready pods


def test_a_pause_withdraws_the_stand_in():
    world = failed_over().run(START_UP + 2)
    assert world.split() == (4, 7)

    world.edit(paused=True)

    assert world.run(3).split() == (4, 6)


@pytest.mark.parametrize("rolling", [None, {"maxSurge": 1, "maxUnavailable": 1}], ids=str)
def test_an_outage_in_mid_rollout_scales_no_subset_down(rolling):
    world = running(10, 4, a1=2, a2=2, rolling=rolling)
    for node in ("c1", "c2"):
        world.add_node(node, 0)
    world.set_image("app:2")

    for node in ("a1", "a2", "c1", "c2"):
        world.set_ready(node, ready=False)

    assert {a for a, _ in splits(world, 60)} == {4}

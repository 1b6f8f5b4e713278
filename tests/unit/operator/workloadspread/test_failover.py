"""When a spread replaces the pods that a subset has no room for."""

import pytest

from berth_core.apis.conditions import health_of
from tests.support.spread import subset
from tests.support.spread_reviews import CREATED, REFUSED, Reviews


def test_the_failover_clock_starts_when_the_gate_is_lifted():
    world = Reviews(adaptive={"rescheduleCriticalSeconds": 30})
    world.now += 1000
    world.arrive(10, stuck=["spot"])

    assert not world.review()[0].replace
    assert not world.review(after=29)[0].replace
    found, _ = world.review(after=2)

    assert (len(found.replace), found.changed, found.subsets["spot"].schedulability.skipped) == (7, ["spot"], True)
    assert world.status.subset_statuses[0].schedulable.message == "full"


def staggered():
    """A spread whose spot subset has refused two pods, and a third 20 s later, which is also returned."""
    world = Reviews(subset("spot", maxReplicas=7), subset("demand"), adaptive={"rescheduleCriticalSeconds": 30})
    world.arrive(2, stuck=["spot"])
    world.review()
    world.now += 20
    world.arrive(1, stuck=["spot"])
    assert not world.review()[0].replace
    return world, world.grouped_pods().members("spot")[-1]


def test_a_failover_takes_along_the_pods_that_were_refused_later():
    world, _ = staggered()

    assert len(world.review(after=11)[0].replace) == 3


def test_a_pod_that_is_refused_just_after_the_failover_follows_at_once():
    world, late = staggered()
    world.patch(late, {"status": {"conditions": None}})
    first = world.review(after=11)[0].replace
    for pod in first:
        del world.documents[pod.name]
    world.patch(late, {"status": REFUSED})

    assert len(first) == 2
    assert [pod.key for pod in world.review(after=1)[0].replace] == [late.key]


@pytest.mark.parametrize(
    "change",
    [{"status": {"nominatedNodeName": "spot"}}, {"metadata": {"creationTimestamp": "2026-01-01T00:00:32Z"}}],
    ids=["it has preempted", "it was put into the skipped subset"],
)
def test_a_pod_keeps_its_own_deadline_in_a_failover(change):
    world, late = staggered()
    world.patch(late, change)

    assert late.key not in [pod.key for pod in world.review(after=11)[0].replace]
    assert late.key in [pod.key for pod in world.review(after=20)[0].replace]


@pytest.mark.parametrize(
    ("subsets", "adaptive", "stuck", "replaced"),
    [
        ((), None, "spot", 0),
        ((), {}, "spot", 0),
        ((), {"rescheduleCriticalSeconds": 30}, "demand", 0),
        (
            (subset("spot", minReplicas=2, maxReplicas=5), subset("demand")),
            {"rescheduleCriticalSeconds": 30},
            "spot",
            3,
        ),
    ],
    ids=["fixed", "no time-out", "the last subset", "a minimum"],
)
def test_a_pod_that_has_nowhere_else_to_go_is_kept(subsets, adaptive, stuck, replaced):
    world = Reviews(*subsets, adaptive=adaptive)
    world.arrive(10, stuck=[stuck])
    world.review()

    assert len(world.review(after=1000)[0].replace) == replaced
    assert health_of(world.status.conditions).reason == "PodsUnschedulable"


@pytest.mark.parametrize(
    ("lost", "waiting", "free", "replaced"),
    [(False, 2, 0, 0), (True, 2, 0, 2), (True, 1, 0, 0), (True, 2, 1, 0), (True, 1, "cordoned", 1)],
)
def test_a_rollouts_pods_wait_for_the_old_ones_room_unless_a_lost_node_leaves_too_little(lost, waiting, free, replaced):
    world = Reviews(adaptive={"rescheduleCriticalSeconds": 30})
    world.room, world.room_for = None if free == "cordoned" else "spot", free
    world.arrive(10)
    world.arrive(waiting, stuck=["spot"], revision="h2")
    for pod in world.grouped_pods().revisions["h2"].members["spot"]:
        owner = {"kind": "ReplicaSet", "name": "web-h2", "uid": "h2", "controller": True}
        world.patch(pod, {"metadata": {"ownerReferences": [owner]}})
    first, second, *_ = world.grouped_pods().revisions["h1"].members["spot"]
    world.patch(first, {"metadata": {"deletionTimestamp": CREATED}})
    world.lost = {first.uid} if lost else set()

    world.review()
    world.patch(second, {"metadata": {"deletionTimestamp": CREATED}})

    assert len(world.review(after=30)[0].replace) == replaced

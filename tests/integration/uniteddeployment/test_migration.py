"""A PodMigrationJob moves a pod of an Adaptive UnitedDeployment, and takes longer than the subset may be stuck."""

import pytest

from berth_core.kube.resources import MIGRATION_JOBS, NODES
from tests.support import reservation
from tests.support.united import United, adaptive, subset
from tests.support.waiting import stays, wait_until

pytestmark = pytest.mark.slow
TIMEOUT = 1
HAND_OVER = 6


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(**reservation.parts(fenceSeconds=HAND_OVER))


@pytest.fixture
def scene(cluster, kube):
    with reservation.scene_on(cluster, kube) as made:
        yield made


def migrating(scene, kube):
    """The subset's only pod is evicted, and the scheduler refuses its replacement while the room is handed over."""
    scene.node("source", pool="a")
    scene.node("other", 4, pool="b")
    pods = {"template": {"spec": {"schedulerName": "berth", "nodeSelector": scene.own}}}
    web = United.create(kube, 1, [subset("a"), subset("b")], workload=pods, strategy=adaptive(300))
    web.settle(a=1, b=0)
    web.edit(topology={"scheduleStrategy": adaptive(TIMEOUT)})
    scene.node("target", pool="a")
    job = scene.migrate(web.pods("a")[0])
    wait_until(lambda: reservation.condition(web.pods("a")[0], "PodScheduled")["reason"], equals="Unschedulable")
    return web, job


def test_a_slow_hand_over_does_not_fail_the_subset_over(scene, kube):
    web, job = migrating(scene, kube)

    scene.ends(job)

    web.settle(a=1, b=0)
    assert scene.where() == ["target"]
    assert (web.schedulable("a"), web.events("SubsetUnschedulable")) == ({}, [])


def test_a_replacement_that_loses_its_room_fails_over(scene, kube):
    web, job = migrating(scene, kube)
    stays(web.split, equals={"a": 1, "b": 0}, seconds=TIMEOUT + 1)

    for node in ("source", "target"):
        kube.patch(NODES, scene[node], {"spec": {"unschedulable": True}})
    kube.delete(MIGRATION_JOBS, reservation.name_of(job))

    web.settle(a=0, b=1)

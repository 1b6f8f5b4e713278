"""Sequential rollouts under Adaptive, in which a subset can lose every pod that would have tried the template."""

import pytest

from berth_core.apis.conditions import health_of
from berth_core.apis.uniteddeployment import kinds
from berth_core.kube.resources import UNITED_DEPLOYMENTS
from tests.support.united import adaptive, manifest, subset
from tests.support.united_simulation import HUGE_IMAGE, Simulation

READY, HALTED = ("Ready", "Ready"), ("Stalled", "FailedOver")
RECREATE = {"workload": {"strategy": {"type": "Recreate"}}}
SHAPES = {
    "Recreate": RECREATE,
    "a StatefulSet of one": {"kind": kinds.STATEFUL_SET},
    "a partition": {"kind": kinds.STATEFUL_SET, "size": 2, "partitions": {"a": 1}},
    "failback": RECREATE | {"failback": {"afterSeconds": 5}},
    "reserve mode": RECREATE | {"reserveUnschedulablePods": True},
}
each_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


def running(*, kind=kinds.DEPLOYMENT, workload=None, size=1, partitions=None, **options):
    subsets = [subset("a", maxReplicas=size), subset("b", maxReplicas=size), subset("c")]
    update = {"type": "Sequential", "manualUpdate": {"partitions": partitions or {}}}
    document = manifest(
        3 * size,
        subsets,
        kind=kind,
        workload=workload,
        strategy=adaptive(3, 15, **options),
        patch={"spec": {"updateStrategy": update}},
    )
    world = Simulation({"a1": 8, "b1": 8, "c1": 8}, document).run(5)
    assert world.health() == READY
    return world


def halted(**shape):
    world = running(**shape)
    world.set_image(HUGE_IMAGE)
    assert world.run(12).health() == HALTED
    return world


def held_images(world):
    return world.images()["b"], world.images()["c"]


@each_shape
@pytest.mark.parametrize("restarts", [False, True])
def test_a_template_that_fits_nowhere_stays_in_the_first_subset_even_after_its_skipping_ends(shape, restarts):
    world, seen = halted(**shape), set()

    def look():
        seen.add((world.health(), held_images(world), world.ready()))
        if restarts:
            world.restart()

    world.run(45, look)

    assert seen == {(HALTED, ("1", "1"), 3 * shape.get("size", 1))}
    assert health_of(world.status().conditions)[2].startswith("subset a failed over")


@each_shape
@pytest.mark.parametrize("tag", ["1", "2"], ids=["undone", "mended"])
def test_another_template_ends_the_halt(shape, tag):
    world = halted(**shape)

    world.set_image(f"app:{tag}")

    assert (world.run(50).health(), held_images(world)) == (READY, (tag, tag))


@each_shape
def test_another_template_that_fits_nowhere_gets_no_further(shape):
    world = halted(**shape)
    [field] = world.live[UNITED_DEPLOYMENTS, "web"]["spec"]["template"]

    world.edit(template={field: {"spec": {"template": {"metadata": {"annotations": {"attempt": "2"}}}}}})

    assert (world.run(30).health(), held_images(world)) == (HALTED, ("1", "1"))


def lost_in_its_turn(**shape):
    world = running(**shape)
    world.set_image("app:2")
    world.run(1).set_ready("a1", ready=False)
    assert (world.run(40).health(), held_images(world)) == (HALTED, ("1", "1"))
    return world


@each_shape
def test_the_rollout_goes_on_once_the_subset_runs_the_template(shape):
    world = lost_in_its_turn(**shape)

    world.set_ready("a1", ready=True)

    assert (world.run(60).health(), held_images(world)) == (READY, ("2", "2"))
    assert len(world.running()) == 3 * shape.get("size", 1)


def test_a_subset_that_may_have_no_replicas_halts_nothing():
    world = lost_in_its_turn(**RECREATE)

    world.edit(topology={"subsets": [subset("a", maxReplicas=0), subset("b", maxReplicas=1), subset("c")]})

    assert (world.run(20).health(), world.images()) == (READY, {"b": "2", "c": "2"})


@pytest.mark.parametrize("dead_for", [1, 10, 40], ids=["about to fail over", "skipped", "empty"])
def test_a_subset_that_was_down_before_its_turn_halts_nothing(dead_for):
    world = running(**RECREATE)
    world.set_ready("a1", ready=False)

    world.run(dead_for).set_image("app:2")

    assert (world.run(30).health(), world.images()) == (READY, {"b": "2", "c": "2"})


def test_a_scale_down_that_empties_the_subset_in_its_turn_is_no_failover():
    world, seen = running(**RECREATE), set()
    world.set_image("app:2")

    world.run(1).edit(replicas=2)
    world.run(20, lambda: seen.add(world.health()[0]))

    assert (seen, set(world.images().values()), world.ready()) == ({"Reconciling", "Ready"}, {"2"}, 2)


def test_a_pause_stops_a_change_of_kind_half_way_and_the_object_still_scales():
    world = Simulation({"a1": 16}, manifest(6, [subset("a")])).run(5)
    changed = manifest(6, [], kind=kinds.STATEFUL_SET)["spec"]["template"] | {kinds.DEPLOYMENT.field: None}

    def new_pods():
        return sum(pod.owner["kind"] == "StatefulSet" for pod in world.running())

    world.edit(template=changed)
    world.run(5).edit(paused=True)
    moved = new_pods()

    assert 0 < moved < 6
    assert (world.run(20).ready(), new_pods(), world.health()) == (6, moved, ("Reconciling", "Paused"))
    world.edit(replicas=7)
    assert (world.run(5).ready(), new_pods()) == (7, moved + 1)
    world.edit(paused=False)
    assert (world.run(40).ready(), new_pods()) == (7, 7)

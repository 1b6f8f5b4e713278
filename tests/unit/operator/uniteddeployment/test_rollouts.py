"""Sequential rollouts, pauses, shifts between subsets, and the health that goes with them."""

import itertools

import pytest

from berth_core.apis.uniteddeployment import kinds, names
from berth_core.kube.resources import CONTROLLER_REVISIONS, UNITED_DEPLOYMENTS
from tests.support.united import adaptive, manifest, subset
from tests.support.united_simulation import BAD_IMAGE, Simulation

NODES = {"a1": 16, "b1": 16, "c1": 16}
THREE = [subset("a"), subset("b"), subset("c")]
READY, STALLED, PAUSED = ("Ready", "Ready"), ("Stalled", "ProgressDeadlineExceeded"), ("Reconciling", "Paused")
each_kind = pytest.mark.parametrize("kind", [kinds.DEPLOYMENT, kinds.STATEFUL_SET], ids=lambda kind: kind.field)


def sequential(subsets=THREE, *, kind=kinds.DEPLOYMENT, strategy=None, **settings):
    update = {"updateStrategy": {"type": "Sequential", "sequential": settings, "progressDeadlineSeconds": 20}}
    world = Simulation(NODES, manifest(6, subsets, kind=kind, strategy=strategy, patch={"spec": update})).run(5)
    assert world.health() == READY
    return world


def tags(world):
    return " ".join(world.images().values())


def until(world, wanted):
    for _ in range(60):
        if tags(world.run(1)) == wanted:
            return world
    raise AssertionError(tags(world))


@each_kind
@pytest.mark.parametrize("restarts", [False, True])
def test_subsets_are_updated_one_at_a_time_in_the_given_order_and_ready_only_at_the_end(kind, restarts):
    world, seen = sequential(kind=kind, order=["c"]), []

    def look():
        seen.append(tags(world))
        assert world.health()[0] == "Reconciling" or (tags(world), world.ready()) == ("2 2 2", 6)
        if restarts:
            world.restart()

    world.set_image("app:2")
    world.run(45, look)

    stages = [each for each, _ in itertools.groupby(seen) if each != "1 1 1"]
    assert stages == ["1 1 1,2", "1 1 2", "1,2 1 2", "2 1 2", "2 1,2 2", "2 2 2"]
    assert (world.health(), world.status().rollout) == (READY, None)


@each_kind
def test_a_bad_image_stalls_in_the_first_subset_and_the_way_back_neither_soaks_nor_pauses(kind):
    world = sequential(kind=kind, soakSeconds=500, pauseAfter=["a"])

    world.set_image(BAD_IMAGE)

    assert world.run(18).health() == ("Reconciling", "RollingOut")
    assert (world.run(10).health(), tags(world)) == (STALLED, "1,bad 1 1")
    world.restart()
    assert world.run(1).health() == STALLED
    world.set_image("app:1")
    assert world.run(1).health()[0] == "Reconciling"
    assert (world.run(10).health(), tags(world)) == (READY, "1 1 1")


@pytest.mark.parametrize("marked", [True, False], ids=["as stored now", "in format 2"])
def test_a_stall_outlasts_a_restart_whatever_its_message_says(marked):
    world = sequential()
    world.set_image(BAD_IMAGE)
    stored = world.run(28).live[UNITED_DEPLOYMENTS, "web"]["status"]
    assert [each["type"] for entry in stored["subsetStatuses"] for each in entry.get("conditions", ())] == [
        "Progressing"
    ]
    for condition in stored["conditions"]:
        condition["message"] = "reworded"
    if not marked:
        del stored["subsetStatuses"][0]["conditions"]

    world.restart()

    assert world.run(1).health() == STALLED


def test_a_rollback_over_several_subsets_does_not_pause():
    world = sequential(pauseAfter=["b"])
    world.set_image("app:2")
    assert (world.run(30).health(), tags(world)) == (PAUSED, "2 2 1")
    world.edit(updateStrategy={"sequential": {"pauseAfter": ["a", "b"]}})

    world.set_image("app:1")

    assert (world.run(30).health(), tags(world)) == (READY, "1 1 1")


def test_a_subset_soaks_and_a_resume_lifts_just_one_pause():
    world = sequential(soakSeconds=15, pauseAfter=["a", "b"])
    world.set_image("app:2")

    assert until(world, "2 1 1").run(14).health() == ("Reconciling", "Soaking")
    assert (world.run(40).health(), tags(world)) == (PAUSED, "2 1 1")
    world.edit(annotations={names.RESUMED: world.status().rollout.step})
    assert (world.run(40).health(), tags(world)) == (PAUSED, "2 2 1")


def test_a_soak_starts_again_if_the_subset_turns_unready():
    world = sequential(soakSeconds=15)
    world.set_image("app:2")
    until(world, "2 1 1").run(10)

    for ready in (False, True):
        world.set_ready("a1", ready=ready)
        world.run(2)

    assert [tags(world.run(12)), tags(world.run(5))] == ["2 1 1", "2 1,2 1"]


def test_a_subset_that_stalls_after_its_turn_halts_the_rollout_until_it_recovers():
    world = sequential(soakSeconds=30)
    world.set_image("app:2")
    until(world, "2 2 1")

    world.set_ready("a1", ready=False)
    assert (world.run(50).health(), tags(world)) == (STALLED, "2 2 1")
    world.set_ready("a1", ready=True)

    assert (world.run(15).health(), tags(world)) == (READY, "2 2 2")


@each_kind
def test_a_subset_that_waits_for_the_template_that_mends_it_does_not_stall_the_object(kind):
    world, seen = sequential(kind=kind, order=["b"]), set()
    world.set_image(BAD_IMAGE)
    assert world.run(30).health() == STALLED

    world.edit(updateStrategy={"sequential": {"order": ["a"]}})
    world.set_image("app:2")
    world.run(45, lambda: seen.add(world.health()[0]))

    assert (seen, tags(world)) == ({"Reconciling", "Ready"}, "2 2 2")


def test_a_held_subset_that_is_down_stalls_the_object_during_a_pause():
    world = sequential(pauseAfter=["a"])
    world.set_image("app:2")
    assert world.run(15).health() == PAUSED

    world.set_ready("c1", ready=False)

    assert world.run(25).health() == STALLED


def test_held_subsets_scale_fail_over_and_are_repaired_on_their_old_template():
    subsets = [subset("a", maxReplicas=2), subset("b", maxReplicas=2), subset("c")]
    world = sequential(subsets, strategy=adaptive(3), pauseAfter=["a"])
    world.set_image("app:2")
    world.run(15)

    world.edit(replicas=8)
    world.set_ready("b1", ready=False)
    assert (world.run(10).split(), world.images()) == ((2, 0, 6), {"a": "2", "c": "1"})
    key = kinds.DEPLOYMENT.resource, names.workload("web", "c")
    spec = world.live[key]["spec"]
    world.put(key[0], world.live[key] | {"spec": spec | {"minReadySeconds": 9}})
    assert world.run(1).live[key]["spec"] == spec
    world.delete(*key)
    assert world.run(1).live[key]["spec"] == spec


def test_a_held_subset_whose_revision_is_lost_still_scales_and_is_not_updated():
    world = sequential(pauseAfter=["a"])
    old = world.status().current_revision
    world.set_image("app:2")
    world.run(15)

    world.delete(CONTROLLER_REVISIONS, old)
    world.edit(replicas=9)

    assert (world.run(5).split(), tags(world)) == ((3, 3, 3), "2 1 1")


def test_patches_are_rolled_out_one_subset_at_a_time_too():
    world, patch = sequential(), {"spec": {"containers": [{"name": "app", "image": BAD_IMAGE}]}}

    world.edit(topology={"subsets": [each | {"patch": patch} for each in THREE]})

    assert (world.run(30).health(), tags(world)) == (STALLED, "1,bad 1 1")


@each_kind
def test_a_pause_stops_a_rollout_half_way_and_holds_the_next_template_back(kind):
    impatient = {"spec": {"updateStrategy": {"progressDeadlineSeconds": 10}}}
    world = Simulation(NODES, manifest(4, [subset("a")], kind=kind, patch=impatient)).run(5)
    world.set_image("app:2")
    world.run(4)

    world.edit(paused=True)
    assert (world.run(30).health(), tags(world)) == (PAUSED, "1,2")
    world.set_image("app:3")
    assert tags(world.run(10)) == "1,2"
    world.edit(paused=None)

    assert (world.run(40).health(), tags(world)) == (READY, "3")


def test_an_object_that_is_created_paused_starts_its_pods():
    world = Simulation(NODES, manifest(3, THREE, patch={"spec": {"paused": True}}))

    assert world.run(5).health() == READY


def test_pods_that_a_partition_keeps_do_not_keep_the_object_from_ready():
    frozen = {"spec": {"updateStrategy": {"manualUpdate": {"partitions": {"a": 1}}}}}
    world = Simulation(NODES, manifest(2, [subset("a")], kind=kinds.STATEFUL_SET, patch=frozen)).run(5)

    world.set_image("app:2")

    assert (world.run(10).health(), tags(world)) == (READY, "1,2")


SHIFTS = {
    "a raised minimum": ([subset("a", minReplicas="70%"), subset("b")], adaptive(30), (7, 3)),
    "a lowered maximum": ([subset("a"), subset("b", maxReplicas=3)], adaptive(30), (7, 3)),
    "new pins": ([subset("a", replicas=9), subset("b")], None, (9, 1)),
    "a replaced subset": ([subset("a")], None, (10,)),
}


@pytest.mark.parametrize("edit", SHIFTS)
@pytest.mark.parametrize(
    ("options", "least", "most"),
    [
        ({}, 8, 13),
        ({"workload": {"strategy": {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}}}}, 10, 11),
        ({"kind": kinds.STATEFUL_SET}, 9, 10),
    ],
    ids=["by default", "surging", "a StatefulSet"],
)
def test_a_shift_keeps_to_the_templates_rolling_update_even_across_restarts(edit, options, least, most):
    subsets, strategy, split = SHIFTS[edit]
    world = Simulation(NODES, manifest(10, [subset("b")], strategy=strategy, **options)).run(5)
    seen = []

    def look():
        seen.append((world.ready(), len(world.running())))
        assert world.health() != READY or world.split() == split
        world.restart()

    world.edit(topology={"subsets": subsets})
    world.run(36, look)

    assert (min(ready for ready, _ in seen), max(pods for _, pods in seen)) == (least, most)
    assert (world.split(), world.health(), len(world.pods)) == (split, READY, 10)


def test_a_statefulset_can_be_moved_out_of_a_pool_in_which_its_lowest_pods_are_down():
    nodes = {"a1": 3, "a2": 2, "b1": 8}
    world = Simulation(nodes, manifest(5, [subset("a", replicas=5), subset("b")], kind=kinds.STATEFUL_SET)).run(5)
    world.set_ready("a1", ready=False)
    readiness = [world.run(1).ready()]

    world.edit(topology={"subsets": [subset("a", replicas=0), subset("b")]})

    assert world.run(20, lambda: readiness.append(world.ready())).split() == (0, 5)
    assert min(readiness) == 2


def test_a_scale_down_does_not_wait_for_another_subsets_pods():
    world = Simulation({"b1": 16}, manifest(10, THREE[:2])).run(5)

    world.edit(replicas=4)

    assert world.run(1).split() == (2, 2)

"""How a spread moves pods back to an earlier subset."""

import pytest

from berth_core.apis.conditions import find
from berth_operator.workloadspread import target
from berth_operator.workloadspread.ranking import horizon
from tests.support.spread import subset
from tests.support.spread_reviews import FAILBACK, Reviews


def test_failback_waits_then_moves_in_steps_until_the_split_is_whole():
    world = Reviews(adaptive=FAILBACK)
    world.add(10, "demand")
    world.room, steps = "spot", []
    assert not world.review(after=99)[1].moves
    assert "failback is due at 2026-01-01T00:01:40Z" in find(world.status.conditions, "Balanced").message

    while (plan := world.review(after=1)[1]).moves:
        steps.append(len(plan.moves))
        world.run_jobs(plan, phase="Pending")
        assert not world.review()[1].moves
        world.run_jobs(plan, phase="Succeeded")
        for move in plan.moves:
            del world.documents[move.pod.name]
            world.arrive(1)

    assert (steps, world.split(), plan.steps["spot"].outcome) == ([3, 3, 1], (7, 3), "completed")


def test_once_a_probe_has_got_a_node_the_next_asks_for_a_whole_step():
    world = Reviews(adaptive=FAILBACK)
    world.add(10, "demand")
    world.review(after=100)
    _, probe = world.review(after=25)
    (move,) = probe.moves
    world.run_jobs(probe, phase="Succeeded")
    del world.documents[move.pod.name]
    world.room, full = "spot", world.room
    world.arrive(1)
    world.room = full

    step = world.review(after=1)[1].steps["spot"]

    assert (step.pods, step.takes_room) == (3, False)


def test_a_failed_job_withdraws_the_attempt_and_another_pod_is_tried_after_the_back_off():
    world = Reviews(adaptive=FAILBACK)
    world.add(10, "demand")
    assert not world.review(after=100)[1].moves, "a probe waits up to a quarter longer, so that objects spread out"
    _, probe = world.review(after=25)
    assert len(probe.moves) == 1
    world.run_jobs(probe, phase="Failed", reason="ForbiddenMigratePod", message="it is marked")

    step = world.review()[1].steps["spot"]
    assert (step.outcome, "it is marked" in step.message) == ("withdrawn", True)
    _, waiting = world.review(after=99)
    assert (waiting.moves, waiting.steps["spot"].awaits_room) == ([], world.target.pod_specs["spot"])
    (move,) = world.review(after=30)[1].moves
    assert move.pod != probe.moves[0].pod


@pytest.mark.parametrize("busy", ["rollout", "scale", "no gate", "another spread's slot"])
def test_failback_keeps_out_of_the_way(busy):
    world = Reviews(adaptive=FAILBACK, gated=busy != "no gate")
    world.add(9 if busy == "scale" else 10, "demand")
    world.add(busy == "rollout", "demand", revision="h2")
    taken = ["pool/" + world.target.checked.subsets["spot"].pool] if "slot" in busy else []

    assert not world.review(after=1000, taken=taken)[1].moves


def test_a_step_takes_the_slot_at_a_node_and_moves_no_more_pods_than_fit_there():
    world = Reviews(adaptive=FAILBACK)
    world.add(10, "demand")
    world.room, world.room_for = "spot-1", 2

    assert not world.review(after=1000, taken=["spot-1"])[1].moves
    _, plan = world.review(after=1)

    assert (len(plan.moves), plan.steps["spot"].places) == (2, ("spot-1",))


@pytest.mark.parametrize(
    "given",
    [{"kind": "StatefulSet"}, {"strategy": {"type": "Recreate"}}, {"strategy": {"rollingUpdate": {"maxSurge": 0}}}],
)
def test_failback_of_a_workload_that_cannot_surge_is_named_as_having_no_effect(given):
    world = Reviews(adaptive=FAILBACK, **given)
    world.add(10, "demand")

    assert not world.review(after=1000)[1].moves
    assert "failback has no effect" in find(world.status.conditions, "FullyApplied").message


@pytest.mark.parametrize("allowed", [False, True])
def test_failback_discards_empty_dir_data_only_if_the_spread_allows_it(allowed):
    world = Reviews(adaptive={"failback": {"deleteEmptyDirData": True} if allowed else {}})
    world.add(10, "demand", volumes=[{"emptyDir": {}}])

    moves = world.review(after=1000)[1].moves

    assert [move.empty_dir for move in moves] == [True] * allowed
    assert ("failback.deleteEmptyDirData" in find(world.status.conditions, "FullyApplied").message) is not allowed


def test_a_huge_scale_in_the_middle_of_a_failback_ranks_only_the_pods_that_exist():
    world = Reviews(adaptive=FAILBACK)
    world.add(10, "demand")
    world.room = "spot"
    world.run_jobs(world.review(after=100)[1], phase="Succeeded")
    world.workload["spec"]["replicas"] = 20_000
    world.target = target.read(world.spread.target, world.workload, world.target.checked)

    _, plan = world.review(after=1)

    assert (plan.moves, plan.steps["spot"].active) == ([], True)
    assert world.target.ranking.known <= horizon(10)


def test_a_later_subset_starts_no_attempt_while_an_earlier_one_has_the_lowest_free_rank():
    world = Reviews(subset("spot", maxReplicas=1), subset("more", maxReplicas=1), subset("demand"), adaptive=FAILBACK)
    world.add(10, "demand")

    _, plan = world.review(after=1000, taken=["pool/" + world.target.checked.subsets["spot"].pool])

    assert (plan.moves, [step.status for step in plan.steps.values()]) == ([], [None] * 3)
    assert [move.to for move in world.review()[1].moves] == ["spot", "more"]


def test_subsets_that_share_a_node_do_not_count_on_the_same_room():
    world = Reviews(subset("spot", maxReplicas=1), subset("more", maxReplicas=1), subset("demand"), adaptive=FAILBACK)
    world.add(10, "demand")
    world.room, world.room_for = "shared", 1

    assert [move.to for move in world.review(after=1000)[1].moves] == ["spot"]


def test_an_outage_stops_a_failback_from_taking_the_lost_pods():
    world = Reviews(adaptive=FAILBACK)
    world.add(10, "demand")
    world.room = "spot"
    world.run_jobs(world.review(after=1000)[1], phase="Running")

    world.lost, world.outage = {pod.uid for pod in world.grouped_pods().released}, True

    assert world.review(after=1)[1].abort == world.jobs != []
    world.jobs = []
    assert not world.review(after=1000)[1].moves

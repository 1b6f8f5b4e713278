"""The worked cases, and the invariants of every mode."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from berth_operator.subsets.allocation import AllocationError, Share, allocate

CASES = json.loads((Path(__file__).parents[3] / "cases/allocation.json").read_text())["cases"]
seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def share_of(subset):
    seen = subset.get("observed", {})
    current, ready = seen.get("replicas", 0), seen.get("ready", 0)
    return Share(
        name=subset["name"],
        pin=subset.get("replicas"),
        minimum=subset.get("minReplicas"),
        maximum=subset.get("maxReplicas"),
        current=current,
        ready=ready,
        placed=ready,
        skipped=seen.get("unschedulable") or seen.get("wasUnschedulable", False),
        stuck=current - ready if seen.get("unschedulable") else seen.get("reserved", 0),
    )


def test_every_recorded_case_is_loaded():
    assert len({case["name"] for case in CASES}) == 39


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_recorded_case_gives_its_targets_or_its_error(case):
    mode = {"adaptive": case["strategy"] == "Adaptive", "reserve": case.get("reserveUnschedulablePods", False)}
    try:
        result = allocate(case["replicas"], [share_of(each) for each in case["subsets"]], **mode)
    except AllocationError as error:
        result = error.label

    assert result == (case.get("berth") or case.get("expected") or case["error"])


@pytest.mark.parametrize(
    ("total", "shares", "label"),
    [(1, [], "no-subsets"), (3, [Share(name="a", maximum=1), Share(name="b", maximum=1)], "max-below-total")],
)
def test_replicas_that_no_subset_may_take_are_an_error(total, shares, label):
    with pytest.raises(AllocationError) as refusal:
        allocate(total, shares)

    assert refusal.value.label == label


def test_scaling_down_sheds_replicas_without_a_node_then_unready_ones_then_backwards():
    shares = [
        Share(name="a", current=2, placed=1, ready=1),
        Share(name="b", current=2, placed=2, ready=1),
        Share(name="c", current=2, placed=2, ready=2),
    ]

    splits = [tuple(allocate(total, shares, adaptive=True).values()) for total in (5, 4, 3, 1)]

    assert splits == [(1, 2, 2), (1, 1, 2), (1, 1, 1), (1, 0, 0)]


@st.composite
def bounded(draw):
    """Subsets with whole bounds, of which one has no maximum, in any state that pods can be in."""
    count, small = draw(st.integers(1, 5)), st.integers(0, 6)
    unbounded, shares = draw(st.integers(0, count - 1)), []
    for index in range(count):
        minimum, spare = draw(st.integers(0, 3)), draw(st.none() | small)
        maximum = None if index == unbounded or spare is None else minimum + spare
        current = draw(st.integers(0, 8 if maximum is None else maximum))
        placed, skipped = draw(st.integers(0, current + 2)), draw(st.booleans())
        stuck = draw(st.sampled_from([0, max(0, current - placed)])) if skipped else 0
        state = {"current": current, "placed": placed, "ready": draw(st.integers(0, placed)), "stuck": stuck}
        shares.append(Share(name=f"s{index}", minimum=minimum, maximum=maximum, skipped=skipped, **state))
    return shares


totals = st.integers(0, 30)


@seeded
@given(totals, bounded(), st.booleans())
def test_targets_add_up_and_keep_their_bounds(total, shares, adaptive):
    targets = allocate(total, shares, adaptive=adaptive)

    assert sum(targets.values()) == total
    for share in shares:
        assert 0 <= targets[share.name] <= (total if share.maximum is None else share.maximum)
        assert targets[share.name] >= share.minimum or total < sum(each.minimum for each in shares)


@seeded
@given(totals, bounded())
def test_reserve_mode_loses_no_replica_and_keeps_the_maximums(total, shares):
    targets = allocate(total, shares, adaptive=True, reserve=True)

    assert total <= sum(targets.values())
    usable = [min(targets[s.name], s.current - s.stuck if s.skipped else total) for s in shares]
    assert sum(usable) <= total
    assert all(0 <= targets[s.name] <= (total if s.maximum is None else s.maximum) for s in shares)


@seeded
@given(totals, bounded(), st.booleans())
def test_nothing_changes_when_nothing_has_changed(total, shares, adaptive):
    targets = allocate(total, shares, adaptive=adaptive)

    scaled = [
        replace(s, current=targets[s.name], stuck=max(0, targets[s.name] - s.placed) if s.stuck else 0) for s in shares
    ]

    assert allocate(total, scaled, adaptive=adaptive) == targets


@seeded
@given(totals, bounded())
def test_reserve_mode_is_at_rest_once_every_pod_runs(total, shares):
    healthy = [replace(share, skipped=False, stuck=0) for share in shares]

    assert allocate(total, healthy, adaptive=True, reserve=True) == allocate(total, healthy)


@seeded
@given(bounded())
def test_no_replica_moves_unless_one_is_stuck_whatever_a_rollout_does_to_readiness(shares):
    shares = [replace(share, stuck=0, current=max(share.current, share.minimum)) for share in shares]
    split = {share.name: share.current for share in shares}

    assert allocate(sum(split.values()), shares, adaptive=True) == split


@seeded
@given(st.integers(0, 500), st.lists(st.integers(0, 100), max_size=7))
def test_percentages_that_total_100_always_work_and_are_each_within_one(total, cuts):
    edges = [0, *sorted(cuts), 100]
    percents = {f"s{index}": edges[index + 1] - edges[index] for index in range(len(edges) - 1)}

    targets = allocate(total, [Share(name=name, pin=f"{percent}%") for name, percent in percents.items()])

    assert sum(targets.values()) == total
    assert all(abs(targets[name] * 100 - total * percent) < 100 for name, percent in percents.items())


@seeded
@given(totals, st.lists(st.tuples(st.none() | st.integers(0, 4), st.integers(0, 9)), max_size=4))
def test_pins_are_exact_and_the_rest_is_even_and_at_rest(total, drawn):
    shares = [Share(name=f"s{index}", pin=pin, current=now) for index, (pin, now) in enumerate([*drawn, (None, 0)])]
    assume(sum(share.pin or 0 for share in shares) <= total)

    targets = allocate(total, shares)

    free = [targets[share.name] for share in shares if share.pin is None]
    assert sum(targets.values()) == total
    assert max(free) - min(free) <= 1
    assert all(share.pin in (None, targets[share.name]) for share in shares)
    assert allocate(total, [replace(share, current=targets[share.name]) for share in shares]) == targets

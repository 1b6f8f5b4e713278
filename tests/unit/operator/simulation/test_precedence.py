"""A replacement that Berth cannot steer waits for the moves whose only room it might take."""

import random

import pytest

from berth_core.apis.podmigrationjob.names import JobReason
from tests.support.forecasts import HOSTNAME, ZONE, Listing, near, spread, spread_over_zones_and_nodes


def tight(large=(2, 2), **db):
    """The pods of web move one at a time, each to a large node. That of db has room on `small` alone."""
    listing = Listing()
    listing.node("source", cpu=8)
    listing.node("small", cpu=1)
    for n, cpu in enumerate(large):
        listing.node(f"large-{n}", cpu=cpu)
    listing.deploy("web", ["source"] * 2, 2)
    listing.deploy("db", ["source"], 1, kind="StatefulSet", **db)
    return listing


def step_of_db(found):
    return next(n for n, wave in enumerate(found.waves, 1) if "default/db-0" in wave)


async def test_it_goes_after_the_pods_whose_only_room_it_fits():
    found = await tight().drain("source", force=True)

    assert (len(found.waves), found.waves[-1], found.stuck) == (3, ["default/db-0"], {})


@pytest.mark.parametrize(
    "listing",
    [
        pytest.param(lambda: tight(schedulerName="berth"), id="its scheduler binds it in the held room"),
        pytest.param(lambda: tight(nodeSelector={HOSTNAME: "small"}), id="it cannot use their nodes"),
        pytest.param(lambda: tight(large=(2, 2, 2, 2)), id="they have other room"),
        pytest.param(lambda: tight(large=(3, 3)), id="their nodes have room for it too"),
    ],
)
async def test_it_does_not_wait_where_it_can_do_no_harm(listing):
    assert step_of_db(await listing().drain("source", force=True)) == 1


async def test_unsteered_moves_start_together():
    listing = Listing()
    for name, cpu in (("source", 8), ("large", 2), ("small", 1)):
        listing.node(name, cpu=cpu)
    listing.deploy("cache", ["source"], 2, kind="StatefulSet")
    listing.deploy("db", ["source"], 1, kind="StatefulSet")

    found = await listing.drain("source", force=True)

    assert [sorted(wave) for wave in found.waves] == [["default/cache-0", "default/db-0"]]


@pytest.mark.parametrize("intent", [{"out_of_patience": True}, {"node_going": True}])
async def test_it_does_not_wait_when_there_is_no_time(intent):
    assert step_of_db(await tight().drain("source", force=True, **intent)) == 1


@pytest.mark.parametrize("seed", range(60))
async def test_no_two_moves_wait_for_each_other(seed):
    dice, listing = random.Random(seed), Listing()
    listing.node("source", cpu=32)
    for n in range(6):
        listing.node(f"n{n}", cpu=dice.randint(1, 4), zone="ab"[n % 2])
    for n in range(5):
        rules = dice.choice(({}, spread(f"app{n}"), near(f"app{dice.randrange(5)}", ZONE)))
        kind = dice.choice(("Deployment", "StatefulSet"))
        listing.deploy(f"app{n}", ["source"] * dice.randint(1, 2), dice.randint(1, 2), kind=kind, **rules)
    for node in dice.sample(range(6), dice.choice((0, 3))):
        listing.deploy(f"low{node}", [f"n{node}"], priority=-1)

    found = await listing.drain("source", force=True)

    assert [key for key, cause in found.stuck.items() if cause.reason == JobReason.OTHER_MOVES] == []
    assert [key for key in found.after_patience if found.outlooks[key].node] == []


def one_fits_elsewhere(kind="Deployment"):
    """Two pods of web in each zone. Of those on a1, one may go to a2, and the other nowhere."""
    listing = Listing()
    for name in ("a2", "b1", "b2", "c1", "c2"):
        listing.node(name, zone=name[0])
    listing.node("a1", taints=[{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}])
    listing.deploy("web", ["a1", "b1", "c1"] * 2, kind=kind, **spread_over_zones_and_nodes("web"))
    return listing


async def test_a_pod_that_fits_no_other_node_leaves_once_its_sibling_has_ended_its_surge():
    found = await one_fits_elsewhere().drain("a1")

    assert found.waves == [["default/web-0"], ["default/web-3"]]
    assert (found.outlooks["default/web-0"].node, bool(found.outlooks["default/web-3"].pinned)) == ("a2", True)


@pytest.mark.parametrize(("kind", "out_of_patience"), [("StatefulSet", False), ("Deployment", True)])
async def test_it_waits_only_for_a_surge_and_only_with_patience(kind, out_of_patience):
    outlook = (await one_fits_elsewhere(kind).drain("a1", out_of_patience=out_of_patience)).outlooks["default/web-3"]

    assert (bool(outlook.pinned), outlook.after) == (True, ())


async def test_it_does_not_wait_if_no_count_could_give_it_a_node():
    listing = Listing()
    for name in ("a1", "a2"):
        listing.node(name)
    listing.volume("web-1", HOSTNAME, "a1")
    listing.deploy("web", ["a1"] * 2, **spread("web"))

    found = await listing.drain("a1")

    assert [(bool(each.pinned), each.after) for each in found.outlooks.values()] == [(False, ()), (True, ())]


async def test_a_pod_that_preempts_leaves_once_its_sibling_has_ended_its_surge():
    listing = Listing()
    listing.node("source")
    listing.node("half-full", cpu=2)
    listing.deploy("low", ["half-full"])
    listing.deploy("web", ["source"] * 2, surge="100%", priority=10, **spread("web"))

    found = await listing.drain("source")

    assert (found.waves, len(found.outlooks["default/web-1"].preempts)) == ([["default/web-0"], ["default/web-1"]], 1)

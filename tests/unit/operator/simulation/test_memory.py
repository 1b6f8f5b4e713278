"""A simulation is freed as soon as its plan is. The operator's garbage collector runs too seldom to wait for."""

import gc

import pytest

from berth_operator.simulation.cluster import Simulation
from berth_operator.simulation.pod_index import PodIndex
from tests.support.balance.memory import Fleet, prefers, repels, spread
from tests.support.forecasts import ZONE, Listing, apart


def alive():
    return sum(type(each) in (Simulation, PodIndex) for each in gc.get_objects())


@pytest.fixture
def at_first():
    gc.disable()
    yield alive()
    gc.enable()


@pytest.mark.parametrize("plan", [Fleet.rebalancing, Fleet.consolidation])
def test_a_plan_leaves_no_simulation_behind(at_first, plan):
    fleet = Fleet().node("a0", "a1", "b0", "b1")
    if plan is Fleet.rebalancing:
        fleet.app("even", ["a0"] * 4, spread("even"))
    fleet.app("apart", ["a0", "b0"], repels("apart")).app("fond", ["a1"], prefers(ZONE, "a"))

    assert plan(fleet).moves
    assert alive() == at_first


async def test_a_forecast_leaves_no_simulation_behind(at_first):
    listing = Listing()
    for name in ("n1", "n2", "n3"):
        listing.node(name)
    listing.deploy("web", ["n1", "n2"], **apart("web"))
    listing.deploy("large", ["n1"] * 3)

    assert not (await listing.drain("n1")).stuck
    assert alive() == at_first

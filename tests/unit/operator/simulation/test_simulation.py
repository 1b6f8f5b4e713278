"""The simulation's indexes and its way back, against the plain rules on seeded clusters."""

import random
from dataclasses import replace

import pytest

from berth_core.scheduling import interpod
from tests.support.forecasts import HOSTNAME, ZONE, Listing, apart, near, spread


def seeded(seed):
    dice, listing = random.Random(seed), Listing()
    names = [f"n{n}" for n in range(dice.choice((6, 120)))]
    for name in names:
        taints = [{"key": "gpu", "effect": "NoSchedule"}] * (dice.random() < 0.1)
        listing.node(name, dice.choice((2, 4)), dice.choice("abc"), taints=taints, unschedulable=dice.random() < 0.1)
    apps = [f"app{n}" for n in range(8)]
    for app in apps:
        other, key = dice.choice((app, dice.choice(apps))), dice.choice((HOSTNAME, ZONE))
        rules = ({}, apart(other, key), near(other, key), spread(app, key), {"nodeSelector": {ZONE: "a"}})
        listing.deploy(app, dice.choices(names, k=dice.randint(1, len(names) // 3)), "700m", **dice.choice(rules))
    listing.quota({"pods": "1000"}, {})
    return dice, listing


def state(simulation, pods):
    nodes = {name: (node.free, {pod.uid for pod in node.pods}) for name, node in simulation.nodes.items()}
    return nodes, [(simulation.choose(pod), *simulation.quotas.charges(pod)) for pod in pods]


@pytest.mark.parametrize("seed", range(12))
async def test_a_node_is_found_exactly_if_the_plain_rules_pass_one_and_every_move_can_be_taken_back(seed):
    dice, listing = seeded(seed)
    simulation, placed = await listing.simulation(), {pod.uid: pod for pod in listing.state.pods.values()}
    moving = dice.sample(list(placed.values()), 8)
    before, mark = state(simulation, moving), simulation.mark()

    for pod in moving:
        simulation.remove(placed.pop(pod.uid))
        plain = replace(listing.state.placed_pods(), placed_in=lambda _: placed.values(), repelling=placed.values)
        rules = list(interpod.limits(pod, plain))
        fitting = {name for name, node in simulation.nodes.items() if node.info.fits(pod.spec, rules)} - {pod.node_name}
        chosen = simulation.choose(pod)
        assert chosen in (fitting or {""})
        if chosen:
            placed[pod.uid] = simulation.place(pod, chosen)
    simulation.rollback(mark)

    assert state(simulation, moving) == before

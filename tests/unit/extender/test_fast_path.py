"""The fast paths against the plain model, on the recorded cases and on seeded machines and pods."""

import itertools
import random
import re
from collections import Counter

import pytest

from berth_core import podspec
from berth_core.numa import admission, machine, requests, shape, topology
from berth_core.numa.machine import Policies, Policy, Scope, Stock, Zone
from berth_core.numa.refusals import Refusal
from berth_core.podspec import Role
from berth_extender import scoring
from berth_extender.filters import first_container
from berth_extender.filters.fast_path import FastPath, counts_of, fit_in_every_order, spare_room
from tests.support import verdicts
from tests.support.objects import encoded

GIB = 1 << 30
SIZES = {"cpu": (1, 16), "memory": (GIB, 24), "hugepages-1Gi": (GIB, 6), "example.com/gpu": (1, 4)}
ODDS = {"hugepages-1Gi": 0.15, "example.com/gpu": 0.5}


def seeded_machine(rng):
    threads, count, cores_known = rng.choice([1, 2]), rng.randint(1, 4), rng.random() < 0.6
    flags = [rng.random() < odds for odds in (0.9, 0.8, 0.3, 0.3)]
    joined, zones = count > 1 and rng.random() < 0.2, []
    for zone in range(count):
        stocks = {}
        for name, (unit, most) in SIZES.items():
            size = rng.choice([most, most, most, most // 2, 0])
            stocks[name] = Stock(size * unit, size * unit, rng.choice([size, rng.randint(0, size)]) * unit)
        used = any(stock.available < stock.allocatable for name, stock in stocks.items() if machine.is_memory(name))
        group = (0, 1) if joined and zone < 2 else (zone,) * used
        distances = {other: rng.choice([10, 11] if other == zone else [12, 32]) for other in range(count)}
        cores = rng.randint(0, stocks["cpu"].available // threads) if cores_known else None
        zones.append(Zone(zone, stocks, group, distances, free_cores=cores))
    return machine.build(Policies(rng.choice(list(Policy)), rng.choice(list(Scope)), *flags, threads), zones)


def seeded_spec(rng):
    def container(**more):
        limits = {"cpu": rng.choice(["500m", 1, 2, 2, 4, 6, 10]), "memory": rng.choice([1, 1, 2, 6, 14]) * GIB}
        limits |= {name: rng.randint(0, 2) * SIZES[name][0] for name in list(SIZES)[2:] if rng.random() < 0.2}
        return {"name": "c", "resources": {"limits": limits}, **more}

    early = [container(restartPolicy=rng.choice([None, "Always"])) for _ in range(rng.choice([0, 0, 1, 2]))]
    return {"initContainers": early, "containers": [container() for _ in range(rng.choice([1, 1, 2]))]}


@pytest.fixture(scope="module", params=["recorded", "seeded"])
def material(request):
    if request.param == "recorded":
        cases = verdicts.load()
        machines, specs = [topology.decode(encoded(c.topology)).machine for c in cases], [c.spec for c in cases]
        alone = [each for spec in specs for each in (*spec["containers"], *spec.get("initContainers", ()))]
        specs += [{"containers": [each]} for each in alone]
        specs += [{"initContainers": [each], "containers": [{"name": "idle"}]} for each in alone[:500]]
    else:
        rng = random.Random(0)
        machines, specs = [seeded_machine(rng) for _ in range(2500)], [seeded_spec(rng) for _ in range(1000)]
    return machines, [shape.of(podspec.from_document(spec)) for spec in specs]


def test_the_fast_path_gives_the_models_verdict_or_none(material):
    (machines, shapes), rng, taken = material, random.Random(1), Counter()
    for start in machines:
        for wanted in rng.sample(shapes, 10):
            if (fit := FastPath(start.layout.outline, wanted).fit(counts_of(start))) is not None:
                verdict = admission.admit(start, wanted)
                assert not isinstance(verdict, Refusal), (start, wanted)
                assert fit == scoring.fit(verdict), (start, wanted)
                taken.update(
                    all=1,
                    init=any(each.role is Role.INIT for each in wanted.demands),
                    apart=len(set(verdict.hints)) > 1,
                    pod_scope=start.policies.scope is Scope.POD,
                )

    assert taken["all"] > 2000
    assert min(taken.values()) > 30, taken


def test_the_first_container_gives_the_models_verdict_or_none(material):
    (machines, shapes), rng, taken = material, random.Random(1), Counter()
    for start in machines:
        for wanted in rng.sample(shapes, 4):
            taken.update(kinds_settled(start, wanted))

    assert min(taken["admitted"], taken["refused"]) > 200, taken


def kinds_settled(start, wanted):
    judge = first_container.of(start.layout.bounds, wanted)
    if judge is None or (verdict := judge.verdict(start)) is None:
        return []
    assert verdict == admission.admit(start, wanted), (start, wanted)
    if isinstance(verdict, Refusal):
        return ["refused", (verdict.reason, re.sub(r"no .*? ha(s|ve) ", "", verdict.message))]
    return ["admitted", verdict.hints[0].mask.bit_count()]


def like_machines(rng, count):
    """One model of machine in many states, so that the machines share refusals."""
    zone_count, threads, cores_known = rng.choice([2, 3, 4, 8]), rng.choice([1, 2]), rng.random() < 0.5
    policy = rng.choice([Policy.RESTRICTED] * 3 + [Policy.SINGLE_NUMA_NODE, Policy.BEST_EFFORT])
    policies = Policies(
        policy, rng.choice(list(Scope)), *(rng.random() < odds for odds in (0.9, 0.9, 0.3, 0.3)), threads
    )
    distances = [{other: rng.choice([12, 32]) for other in range(zone_count) if other != z} for z in range(zone_count)]
    for _ in range(count):
        joined, zones = tuple(rng.sample(range(zone_count), rng.randint(2, zone_count) * (rng.random() < 0.4))), []
        for zone in range(zone_count):
            stocks = {}
            for name, (unit, most) in SIZES.items():
                size = most * unit - (4096 * rng.randint(1, 99) if name == "memory" else 0)
                stocks[name] = Stock(size, size, rng.choice([size, rng.randint(0, size)]))
            group = joined if zone in joined and rng.random() < 0.8 else (zone,) * (rng.random() < 0.4)
            cores = rng.randint(0, stocks["cpu"].available // threads) if cores_known else None
            zones.append(Zone(zone, stocks, group, distances[zone], free_cores=cores))
        yield machine.build(policies, zones)


def wide_shape(rng):
    width, names = rng.choice([1, 2, 2, 3]), [name for name in SIZES if rng.random() < ODDS.get(name, 1)]
    limits = {name: ((width - 1) * SIZES[name][1] + rng.randint(1, SIZES[name][1])) * SIZES[name][0] for name in names}
    limits |= {"cpu": "500m"} if rng.random() < 0.1 else {}
    proxy = {"name": "proxy", "resources": {"limits": {"cpu": "100m", "memory": GIB}}}
    containers = [{"name": "app", "resources": {"limits": limits}}] + [proxy] * (rng.random() < 0.2)
    return shape.of(podspec.from_document({"containers": containers}))


def test_like_machines_share_a_refusal_only_where_the_model_gives_them_the_same():
    rng, taken = random.Random(2), Counter()
    for _ in range(60):
        shapes = [wide_shape(rng) for _ in range(10)]
        for start, wanted in itertools.product(like_machines(rng, 40), shapes):
            taken.update(kinds_settled(start, wanted))

    assert min(taken[width] for width in (1, 2, 3)) > 100, taken
    assert sum(type(kind) is tuple and count > 30 for kind, count in taken.items()) >= 7, taken


def one_zone_holds(start, pods):
    return FastPath(start.layout.outline, pods[0]).fits_beside(spare_room(start, pods[1:]))


@pytest.mark.slow
@pytest.mark.parametrize("fast_check", [fit_in_every_order, one_zone_holds])
def test_pods_that_a_fast_path_fits_in_every_order_do_so_in_the_model(material, fast_check):
    (machines, shapes), rng, taken = material, random.Random(1), 0
    for start in machines:
        for pods in (rng.sample(shapes, rng.choice([2, 3])) for _ in range(8)):
            if not fast_check(start, pods):
                continue
            taken += 1
            for order in itertools.permutations(pods):
                states = {start}
                for wanted in order:
                    answers = [admission.admit(state, wanted) for state in states]
                    assert not any(isinstance(answer, Refusal) for answer in answers), (start, order)
                    states = {outcome.machine for answer in answers for outcome in answer.outcomes}

    assert taken > 200


def test_machines_whose_memory_differs_by_a_page_share_an_outline():
    def layout(size):
        return machine.build(Policies(), [Zone(0, {"memory": Stock(size, size, size)})]).layout

    assert layout(GIB).outline is layout(GIB - 4096).outline


@pytest.mark.parametrize(("asked", "width"), [(-1, 1), (0, 1), (1, 2), (GIB, 2)])
def test_a_shared_plan_still_sees_the_last_byte_of_a_zone(asked, width):
    size = 8 * GIB + 4096
    zones = [Zone(zone, {"memory": Stock(size, size, size)}) for zone in range(2)]
    spec = {"containers": [{"name": "c", "resources": {"limits": {"cpu": 1, "memory": size + asked}}}]}
    plan = requests.plan(machine.build(Policies(), zones).layout, shape.of(podspec.from_document(spec)))

    assert plan.containers[0].memory_width == width


def test_a_refusal_is_not_shared_with_a_machine_whose_memory_groups_disagree():
    def with_free(*sizes):
        stocks = [{"cpu": Stock(8, 8, 8), "memory": Stock(8 * GIB, 8 * GIB, size * GIB)} for size in sizes]
        zones = [Zone(0, stocks[0], (0, 1)), Zone(1, stocks[1], (1,)), Zone(2, stocks[2], (0, 2))]
        return machine.build(Policies(Policy.RESTRICTED), zones)

    spec = {"containers": [{"name": "c", "resources": {"limits": {"cpu": 1, "memory": 4 * GIB}}}]}
    wanted, refusing, admitting = shape.of(podspec.from_document(spec)), with_free(0, 0, 8), with_free(8, 0, 0)

    assert [type(admission.admit(each, wanted)) is Refusal for each in (refusing, admitting)] == [True, False]
    for each in (refusing, admitting):
        kinds_settled(each, wanted)

"""The merge against the kubelet's own algorithm: list every hint, then try every combination."""

import itertools
import random
from functools import reduce
from operator import and_

from berth_core.numa import hints, machine, masks, requests
from berth_core.numa.books import Books
from berth_core.numa.chance import Chance
from berth_core.numa.machine import Policies, Policy, Stock, Zone
from berth_core.numa.shape import Demand, Shape
from berth_core.podspec import Role

RESOURCES = ("cpu", "memory", "hugepages-1Gi", "example.com/gpu")


def random_zones(rng):
    ids, zones = range(rng.choice([1, 2, 2, 3, 3, 4])), []
    wide = tuple(sorted(rng.sample(ids, rng.randint(1, len(ids)))))
    for zone in ids:
        resources = {}
        for name in RESOURCES:
            capacity = rng.choice([0, 4, 4, 4, 6])
            allocatable = max(0, capacity - rng.randint(0, 1))
            resources[name] = Stock(capacity, allocatable, rng.choice([allocatable, rng.randint(0, allocatable)]))
        group = rng.choice([(), (), (zone,), wide if zone in wide else ()])
        zones.append(
            Zone(zone, resources, group, {other: 10 if other == zone else rng.choice([12, 32]) for other in ids})
        )
    return zones


def listed_hints(zones, amounts):
    """One list for each resource. A mask is a set of zones, or None."""
    subsets = [set(c) for width in range(1, len(zones) + 1) for c in itertools.combinations(range(len(zones)), width)]

    def holds(mask, names, field):
        return all(sum(getattr(zones[z].resources[n], field) for z in mask) >= amounts[n] for n in names)

    def hints_of(names, candidates, size, allowed=lambda _: True):
        minimal = min((len(mask) for mask in candidates if holds(mask, names, size)), default=len(zones))
        return [(m, len(m) == minimal) for m in candidates if allowed(m) and holds(m, names, "available")]

    def may_group(mask):
        return all(set(zones[z].memory_group) in (set(), mask) for z in mask)

    lists, memory = [], [name for name in amounts if machine.is_memory(name)]
    for name in amounts:
        if name in memory:
            lists.append(hints_of(memory, subsets, "allocatable", may_group) or [(None, True)])
        else:
            candidates = [m for m in subsets if name != "cpu" or all(zones[z].resources[name].capacity for z in m)]
            lists.append(hints_of([name], candidates, "capacity") or [(None, False)])
    return lists


def cross_product(zones, policies, lists):
    everything, single = set(range(len(zones))), policies.topology is Policy.SINGLE_NUMA_NODE
    if single:
        lists = [[(m, preferred) for m, preferred in each if preferred and (not m or len(m) == 1)] for each in lists]
    target = max((min((len(m) for m, _ in each if m), default=0) for each in lists), default=0)

    def rank(merged):
        mask, preferred = merged
        distance = sum(zones[a].distances[b] for a in mask for b in mask) if policies.prefer_closest else 0
        width = (0, len(mask)) if preferred else (1, -len(mask)) if len(mask) <= target else (2, len(mask))
        return width, distance, sum(1 << z for z in mask)

    results = []
    for combination in itertools.product(*lists):
        named = [mask for mask, _ in combination if mask]
        if mask := reduce(and_, named, everything):
            results.append((mask, all(p for _, p in combination) and all(each == mask for each in named)))
    mask, preferred = min(results, key=rank, default=(everything, False))
    if not preferred and policies.topology is not Policy.BEST_EFFORT:
        return None
    return masks.ANY if single and mask == everything else sum(1 << z for z in mask), preferred


def test_the_merge_equals_the_cross_product():
    rng, seen = random.Random(1), set()
    for _ in range(4000):
        zones, policy = random_zones(rng), rng.choice([*list(Policy)[1:], Policy.BEST_EFFORT])
        policies = Policies(policy, prefer_closest=rng.random() < 0.5)
        names = sorted(rng.sample(RESOURCES, rng.randint(1, 4 if len(zones) < 4 else 3)))
        amounts = {name: rng.choice([0 if name != "cpu" else 1, 1, 2, 3, 5, 7]) for name in names}
        built, pairs = machine.build(policies, zones), tuple(amounts.items())
        (request,) = requests.plan(built.layout, Shape((Demand(0, Role.APP, pairs),), pairs)).containers

        merged = hints.merge(Books(built, Chance()), request)

        assert merged == cross_product(zones, policies, listed_hints(zones, amounts)), (policies, zones, amounts)
        seen.add((policy, merged and (merged.preferred, merged.mask.bit_count() > 1)))
    assert len(seen) == 9, "every kind of result under every policy"


def test_intersections_of_families_on_eight_zones():
    rng = random.Random(2)
    for _ in range(50):
        left, right = (rng.sample(range(1, 256), rng.randint(0, 40)) for _ in range(2))
        found = masks.intersections(sum(1 << m for m in left), sum(1 << m for m in right), 8)
        assert found == sum(1 << m for m in {a & b for a in left for b in right})

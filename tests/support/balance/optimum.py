"""The best that any planner could do, by brute force. It shares no code with Berth's planners."""

import itertools
import math
from collections import Counter
from functools import cache


def faults(pods, zones, *, spreads, usable):
    """A workload's zone skew beyond 1, and its pods beyond a node's share. `zones` has each eligible node's zone."""
    by_zone = Counter(zones[node] for node in Counter(pods).elements())
    counts = [by_zone[zone] for zone in {zones[node] for node in usable}]
    share = math.ceil(sum(pods.values()) / len(zones))
    return max(0, max(counts) - min(counts) - 1) * spreads, sum(max(0, count - share) for count in pods.values())


def fewest_moves(pods, zones, *, spreads, usable=None):
    """The least `faults` of any placement on the `usable` nodes, and the fewest moves that lead to so few."""
    usable = sorted(usable or zones)
    placements = map(Counter, itertools.combinations_with_replacement(usable, sum(pods.values())))
    return min((faults(each, zones, spreads=spreads, usable=usable), (pods - each).total()) for each in placements)


def fewest_nodes(nodes, pods, headroom):
    """How few of the nodes can take all the pods, however they are moved. Both are lists of (CPU, memory)."""
    pods = sorted(pods, reverse=True)

    @cache
    def fit(number, free):
        if number == len(pods):
            return True
        cpu, memory = pods[number]
        left = ((*free[:at], (c - cpu, m - memory), *free[at + 1 :]) for at, (c, m) in enumerate(free))
        return any(fit(number + 1, tuple(sorted(each))) for each in left if min(map(min, each)) >= 0)

    for count in range(1, len(nodes)):
        for kept in set(itertools.combinations(sorted(nodes), count)):
            spare = (sum(n[r] for n in kept) * (1 - headroom) - sum(p[r] for p in pods) for r in (0, 1))
            if min(spare) >= 0 and fit(0, kept):
                return count
    return len(nodes)

"""The dry run of a drain: the CPU time that it takes in a large cluster, beyond listing that.

The cluster is in memory, and about 80% full. Its workloads have 30 replicas each. Three in ten have anti-affinity, a
hard zone spread or zonal volumes, and one namespace in five has a quota.
"""

import asyncio
import random
import time

from benchmarks.figures import Figure, Run
from berth_core.runtime import process
from tests.support.forecasts import ZONE, Listing, apart, spread

_PODS_PER_NODE, _ZONES = 30, "abc"


def measure(run: Run) -> list[Figure]:
    nodes, drained = max(30, run.scaled(5000)), run.scaled(100)
    seconds = [asyncio.run(_dry_run(nodes, drained)) for _ in range(max(1, run.repeats // 2))]
    title = f"Dry run of {drained} nodes and about {drained * _PODS_PER_NODE:,} pods, among {nodes:,} nodes: CPU time"
    return [Figure(measure=title, unit="s", samples=seconds)]


def large_cluster(count: int) -> Listing:
    """So many nodes, named by their number, with 30 pods each."""
    listing, dice = Listing(), random.Random(0)
    for n in range(count):
        listing.node(f"n{n}", 32, _ZONES[n % 3], memory="128Gi")
    for n in range(count):
        app, namespace = f"app{n}", f"team{n % 200}"
        first = n // 30 * 30 if n // 30 * 30 + 30 <= count else count - 30
        # Runs of 30 nodes, so that the zones are even, in an order that strews each run over the cluster.
        places = [(first + k) // 3 * 7 % (count // 3) * 3 + (first + k) % 3 for k in range(_PODS_PER_NODE)]
        kind, rules = "Deployment", (apart(app), spread(app), {})[min(n % 10, 2)]
        if n % 10 == 2:
            kind = "StatefulSet"
            for k, place in enumerate(places):
                listing.volume(f"{app}-{k}", ZONE, _ZONES[place % 3], namespace)
        cpu = dice.choice(("250m", "500m", "1", "1700m"))
        listing.deploy(
            app, [f"n{place}" for place in places], cpu, kind=kind, namespace=namespace, memory="2Gi", **rules
        )
        if n < 40:
            listing.quota({"requests.cpu": "100k"}, {}, namespace)
    return listing


async def _dry_run(count: int, drained: int) -> float:
    listing = large_cluster(count)
    process.freeze_gc()
    began = time.process_time()
    found = await listing.drain(*(f"n{n}" for n in range(drained)))
    seconds = time.process_time() - began
    if found.stuck or found.blocked:
        raise RuntimeError(f"the drain would not finish: {next(iter((found.stuck or found.blocked).items()))}")
    return seconds

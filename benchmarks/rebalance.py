"""Rebalancing and consolidation: the CPU that a plan for a large cluster takes, and a zone's return.

The plans are made in memory, and a task beside them notes the event loop's longest stall, in CPU time. The zone returns
on a real control plane: once for Berth and, given `--descheduler`, once for that.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from benchmarks.figures import Figure, Run
from berth_core.runtime import process
from berth_operator.offline import BalancePlan, PlanScope
from tests.support.balance import zones
from tests.support.balance.memory import HOSTNAME, Fleet, repels, spread
from tests.support.balance.zones import Outcome, Zones
from tests.support.cluster import Cluster

_REPLICAS = 30


def measure(run: Run) -> list[Figure]:
    return [*plans(run), *_zone_returns(run)]


def plans(run: Run) -> list[Figure]:
    nodes, figures = run.scaled(5000), []
    for title, used in (("in balance", "abc"), ("after a zone's return", "ab")):
        state = _fleet(nodes, used).state
        process.freeze_gc()  # as the operator does once it has listed the cluster
        for name, plan in (("rebalancing", state.rebalancing), ("consolidation", state.consolidation)):
            seconds, stalls, made = zip(*(asyncio.run(_timed(plan)) for _ in range(run.repeats)), strict=True)
            what = f"A {name} plan for {nodes:,} nodes and {nodes * _REPLICAS:,} pods {title}"
            figures += [
                Figure(measure=f"{what}, of {len(made[0].moves):,} moves: CPU", unit="s", samples=list(seconds)),
                Figure(measure=f"{what}: the longest stall", unit="ms", samples=[1000 * each for each in stalls]),
            ]
    return figures


def _fleet(count: int, used: str) -> Fleet:
    """A third full. Of five Deployments, three spread over zones, one over nodes, and one has anti-affinity."""
    names = [f"{'abc'[number % 3]}{number}" for number in range(count - count % 3)]
    fleet, open_ = Fleet().node(*names, cpu=64, memory=256), [name for name in names if name[0] in used]
    for number in range(count):
        app = f"app{number}"
        rules = (spread(app), spread(app), spread(app, hard=True), spread(app, key=HOSTNAME), repels(app))
        placed = [open_[(number * _REPLICAS + replica) % len(open_)] for replica in range(_REPLICAS)]
        fleet.app(app, placed, rules[number % 5], cpu=0.1 + number % 13 / 10, memory=1 + number % 4)
    return fleet


async def _timed(plan: Callable[[PlanScope], Awaitable[BalancePlan]]) -> tuple[float, float, BalancePlan]:
    began = last = time.process_time()
    task, longest = asyncio.ensure_future(plan(PlanScope())), 0.0
    while not task.done():
        await asyncio.sleep(0)
        longest, last = max(longest, time.process_time() - last), time.process_time()
    return last - began, longest, task.result()


def _zone_returns(run: Run) -> list[Figure]:
    berth = _play(zones.with_berth)
    other = _play(zones.with_descheduler(run.descheduler)) if run.descheduler else None
    measures: dict[str, Callable[[Outcome], float]] = {
        "pods moved": lambda each: each.moves,
        "pods moved, over the fewest possible": lambda each: each.moves / each.fewest,
        "Deployments that were ever short, of 5": lambda each: len(each.short),
        "Deployments left out of balance, of 5": lambda each: len(each.unmended),
        "pods moved by one more run": lambda each: each.moves_again,
    }
    return [
        Figure(
            measure=f"A zone returns to 33 pods: {name}",
            unit="",
            samples=[read(berth)],
            baseline="descheduler, six cycles",
            baseline_samples=[read(other)] if other else None,
        )
        for name, read in measures.items()
    ]


def _play(tool: Callable[[Zones, bool], None]) -> Outcome:
    with Cluster(extender=False) as cluster:
        cluster.start()
        stage = Zones(cluster)
        stage.zone_returns()
        return stage.mend(tool)

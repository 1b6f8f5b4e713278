"""Rebalancing and consolidation: the CPU and memory that a plan for a large cluster takes, and a zone's return.

The plans are made in memory, and a task beside them notes the event loop's longest stall, in CPU time. The automatic
mode makes both at once. The zone returns on a real control plane, for Berth and for any `--descheduler`.
"""

import asyncio
import time
import tracemalloc
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from benchmarks.figures import Figure, Run
from berth_core.runtime import process
from berth_operator.offline import BalancePlan, PlanScope
from tests.support.balance import zones
from tests.support.balance.memory import HOSTNAME, Fleet, repels, spread
from tests.support.balance.zones import Outcome, Zones
from tests.support.cluster import Cluster

_REPLICAS = 30
_STATES = {"in balance": ("abc", 64.0), "after a zone's return": ("ab", 64.0), "with a zone that is full": ("ab", 0.05)}
"""The zones that have pods, and the CPUs of each node in the last zone."""
_Planner = Callable[[PlanScope], Coroutine[Any, Any, BalancePlan | tuple[BalancePlan, ...]]]


def measure(run: Run) -> list[Figure]:
    return [*plans(run), *_zone_returns(run)]


def plans(run: Run) -> list[Figure]:
    nodes, figures = run.scaled(5000), []
    for title, (used, last_zone_cpu) in _STATES.items():
        fleet = _fleet(nodes, used, last_zone_cpu)
        state, size = fleet.state, f"{len(fleet.cluster.nodes):,} nodes and {len(fleet.cluster.pods):,} pods"
        process.freeze_gc()  # as the operator does once it has listed the cluster
        both = partial(state.both, frees=True)
        figures.append(Figure(measure=f"Both plans for {size} {title}: memory", unit="MB", samples=[_memory(both)]))
        kinds = {
            "A rebalancing plan": state.rebalancing,
            "A consolidation plan": state.consolidation,
            "Both plans": both,
        }
        for name, plan in kinds.items():
            seconds, stalls, moves = zip(*(asyncio.run(_timed(plan)) for _ in range(run.repeats)), strict=True)
            what = f"{name} for {size} {title}"
            figures += [
                Figure(measure=f"{what}, of {moves[0]:,} moves: CPU", unit="s", samples=list(seconds)),
                Figure(measure=f"{what}: the longest stall", unit="ms", samples=[1000 * each for each in stalls]),
            ]
    return figures


def _fleet(count: int, used: str, last_zone_cpu: float) -> Fleet:
    """A third full. Of five Deployments, three spread over zones, one over nodes, and one has anti-affinity."""
    names = [f"{'abc'[number % 3]}{number}" for number in range(count + -count % 3)]
    fleet, open_ = Fleet(), [name for name in names if name[0] in used]
    for name in names:
        fleet.node(name, cpu=last_zone_cpu if name[0] == "c" else 64, memory=256)
    for number in range(count):
        app = f"app{number}"
        rules = (spread(app), spread(app), spread(app, hard=True), spread(app, key=HOSTNAME), repels(app))
        placed = [open_[(number * _REPLICAS + replica) % len(open_)] for replica in range(_REPLICAS)]
        fleet.app(app, placed, rules[number % 5], cpu=0.1 + number % 13 / 10, memory=1 + number % 4)
    return fleet


def _memory(plan: _Planner) -> float:
    """The most that the plan allocates at once. The first of a process also fills indexes, which stay."""
    tracemalloc.start()
    asyncio.run(plan(PlanScope()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


async def _timed(plan: _Planner) -> tuple[float, float, int]:
    began = last = time.process_time()
    task, longest = asyncio.ensure_future(plan(PlanScope())), 0.0
    while not task.done():
        await asyncio.sleep(0)
        longest, last = max(longest, time.process_time() - last), time.process_time()
    made = task.result()
    return last - began, longest, sum(len(each.moves) for each in (made if isinstance(made, tuple) else [made]))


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

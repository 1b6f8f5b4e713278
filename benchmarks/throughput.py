"""Pods bound per second by the real kube-scheduler, with Berth, with the do-nothing extender, and with none."""

import asyncio
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks import fleet, rig, seeding
from benchmarks.figures import Figure, Run
from berth_core.api import Api
from berth_core.numa.machine import Policy
from berth_core.records import Document
from berth_core.resources import PODS
from berth_extender import scheduler_config
from berth_sandbox.children import Child
from berth_sandbox.sandbox import Sandbox

NODES, QUEUED = 5000, 1500


@dataclass(frozen=True)
class Scenario:
    measure: str
    resources: Callable[[int], Document]
    at_least: float
    widths: tuple[int, ...] = (2,)
    policy: Policy = Policy.SINGLE_NUMA_NODE
    idle_flags: tuple[str, ...] = ()


SCENARIOS = (
    Scenario("pods bound: 12 shapes, every node in a different state", fleet.twelve_shapes, 0.85),
    # Berth sends no scores for these pods, so the baseline is spared them too.
    Scenario("pods bound: no NUMA alignment needed", fleet.unaligned, 0.95, idle_flags=("--no-scores",)),
    Scenario("pods bound: every pod a new shape; 2, 4 and 8 zones", fleet.new_shape, 0.5, (2, 4, 8), Policy.RESTRICTED),
)


def measure(run: Run) -> list[Figure]:
    figures = []
    with rig.bare_cluster() as sandbox:
        for scenario in SCENARIOS:
            seeding.seed(sandbox, fleet.nodes(run.scaled(NODES), scenario.widths, scenario.policy))
            pods = [
                fleet.pod(f"pod-{number}", scenario.resources(number), schedulerName="berth")
                for number in range(run.scaled(QUEUED))
            ]
            contestants = ["idle", "berth", *(["none"] if scenario is SCENARIOS[0] else [])]
            rates: dict[str, list[float]] = {name: [] for name in contestants}
            costs: dict[str, list[float]] = {name: [] for name in contestants}
            for repeat in range(run.repeats):
                for name in contestants[:: -1 if repeat % 2 else 1]:
                    rate, cost = _rate(sandbox, pods, _extender(sandbox, name, scenario))
                    rates[name].append(rate)
                    costs[name].append(cost)
                    print(f"  {scenario.measure}, {name}: {rates[name][-1]:.0f}/s", file=sys.stderr, flush=True)
            idle = {"baseline": "do-nothing extender", "baseline_samples": rates["idle"], "at_least": scenario.at_least}
            figures.append(Figure(measure=scenario.measure, unit="pods/s", samples=rates["berth"], **idle))
            if "none" in rates:
                plain = {"baseline": "no extender", "baseline_samples": rates["none"]}
                figures.append(Figure(measure="the same", unit="pods/s", samples=rates["berth"], **plain))
            spent = {"baseline": "do-nothing extender", "baseline_samples": costs["idle"]}
            figures.append(Figure(measure="processor time for each", unit="ms", samples=costs["berth"], **spent))
    return figures


def _extender(sandbox: Sandbox, name: str, scenario: Scenario) -> Child | None:
    if name == "none":
        return None
    return sandbox.add_role("extender") if name == "berth" else rig.add_idle_extender(sandbox, *scenario.idle_flags)


def _rate(sandbox: Sandbox, pods: list[Document], extender: Child | None) -> tuple[float, float]:
    """Pods a second, and the extender's milliseconds a pod. It starts afresh, with no verdict of an earlier repeat."""
    configuration = scheduler_config.build(extender.url if extender else "http://127.0.0.1:1")
    scheduler = sandbox.plane.add_scheduler("berth-scheduler", configuration | ({} if extender else {"extenders": []}))

    def cpu_seconds() -> float:
        return rig.cpu_seconds(extender) if extender else 0

    async def bind_all(api: Api) -> tuple[float, float]:
        await rig.each(api.request("POST", PODS.collection("default"), pod) for pod in pods)
        if extender:
            await asyncio.to_thread(extender.start)
        (page,) = [page async for page in api.pages(PODS, fields="metadata.name=none")]
        bound_at, cpu_before = [], cpu_seconds()
        async with api.watch(PODS, page.metadata.resource_version, fields="spec.nodeName!=", seconds=600) as events:
            scheduler.start()
            async for event in events:
                if event.type == "ADDED":
                    bound_at.append(time.perf_counter())
                if len(bound_at) == len(pods):
                    return (len(pods) - 1) / (bound_at[-1] - bound_at[0]), 1000 * (cpu_seconds() - cpu_before) / len(
                        pods
                    )
        raise TimeoutError(f"only {len(bound_at)} of {len(pods)} pods were bound")

    async def clear(api: Api) -> None:
        await rig.each(api.request("DELETE", PODS.path(f"default/{p['metadata']['name']}"), rig.AT_ONCE) for p in pods)

    measured = rig.with_api(sandbox, bind_all)
    for child in filter(None, (scheduler, extender)):
        child.kill()
    rig.with_api(sandbox, clear)
    return measured

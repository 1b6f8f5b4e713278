"""Pods bound per second by the real kube-scheduler, with Berth and with the do-nothing extender."""

import asyncio
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from benchmarks.figures import Figure, Run
from benchmarks.support import rig
from berth_core.kube.client import Api, decode
from berth_core.kube.resources import PODS
from berth_core.numa.machine import Policy
from berth_core.objects.records import Document
from berth_extender import scheduler_config
from berth_sandbox.children import Child
from berth_sandbox.sandbox import Sandbox
from tests.support.scale import fleet, seeding

NODES, QUEUED = 5000, 1500
_BASELINES = {"idle": "do-nothing extender", "none": "no extender"}


@dataclass(frozen=True)
class Scenario:
    name: str
    resources: Callable[[int], list[Document]]
    widths: tuple[int, ...] = (2,)
    policy: Policy = Policy.SINGLE_NUMA_NODE
    baseline: str = "idle"
    queued: int = QUEUED


class Bound(NamedTuple):
    rate: float
    """Pods a second."""
    cost: float
    """The extender's milliseconds for a pod."""
    pods: list[Document]
    """In the order of binding."""


MIXED = (2, 4, 8), Policy.RESTRICTED
SCENARIOS = (Scenario("12 shapes", fleet.twelve_shapes), Scenario("new shapes", fleet.new_shape, *MIXED))


def measure(run: Run, scenarios: Sequence[Scenario] = SCENARIOS) -> list[Figure]:
    with rig.bare_cluster() as sandbox:
        return [figure for scenario in scenarios for figure in _compare(sandbox, scenario, run)]


def prepare(sandbox: Sandbox, scenario: Scenario, run: Run) -> list[Document]:
    """Seed the nodes, and return the pods to bind."""
    seeding.seed(sandbox, fleet.nodes(run.scaled(NODES), scenario.widths, scenario.policy))
    numbers = range(run.scaled(scenario.queued))
    return [fleet.pod(f"pod-{number}", scenario.resources(number), schedulerName="berth") for number in numbers]


def _compare(sandbox: Sandbox, scenario: Scenario, run: Run) -> list[Figure]:
    pods, aligned = prepare(sandbox, scenario, run), scenario.resources is not fleet.unaligned
    rates: dict[str, list[float]] = {"berth": [], scenario.baseline: []}
    costs: dict[str, list[float]] = {name: [] for name in rates}
    for repeat in range(run.repeats):
        for name in list(rates)[:: -1 if repeat % 2 else 1]:
            berth = name == "berth"
            bound = bind(sandbox, pods, _extender(sandbox, name, aligned), filters=aligned and berth, shortlist=berth)
            rates[name].append(bound.rate)
            costs[name].append(bound.cost)
            print(f"  {scenario.name}, {name}: {bound.rate:.0f}/s, {bound.cost:.1f} ms", file=sys.stderr, flush=True)
    measures = [("pods bound", "a second", rates), ("CPU for a pod", "ms", costs)]
    return [
        Figure(
            measure=f"{what}: {scenario.name}",
            unit=unit,
            samples=samples["berth"],
            baseline=_BASELINES[scenario.baseline],
            baseline_samples=samples[scenario.baseline],
        )
        for what, unit, samples in measures
        if any(samples[scenario.baseline])
    ]


def _extender(sandbox: Sandbox, name: str, aligned: bool) -> Child | None:
    if name in ("none", "berth"):
        return sandbox.add_role("extender") if name == "berth" else None
    # Berth sends no scores for unaligned pods, so the baseline is spared them too.
    return rig.add_idle_extender(sandbox, *["--no-scores"] * (not aligned))


def bind(
    sandbox: Sandbox, pods: list[Document], extender: Child | None, *, filters: bool = True, **options: Any
) -> Bound:
    """It starts afresh, with no verdict of an earlier repeat. `options` are those of `scheduler_config.build`."""
    configuration = scheduler_config.build(extender.url if extender else "http://127.0.0.1:1", **options)
    scheduler = sandbox.plane.add_scheduler("berth-scheduler", configuration | ({} if extender else {"extenders": []}))

    def cpu_seconds() -> float:
        return rig.cpu_seconds(extender) if extender else 0

    async def bind_all(api: Api) -> Bound:
        await rig.each(api.request("POST", PODS.collection("default"), pod) for pod in pods)
        if extender:
            await asyncio.to_thread(extender.start)
        (page,) = [page async for page in api.pages(PODS, fields="metadata.name=none")]
        bound, bound_at, cpu_before = [], [], cpu_seconds()
        async with api.watch(PODS, page.metadata.resource_version, fields="spec.nodeName!=", seconds=600) as events:
            scheduler.start()
            async for event in events:
                if event.type == "ADDED":
                    bound_at.append(time.perf_counter())
                    bound.append(event.object)
                if len(bound_at) == len(pods):
                    rate = (len(pods) - 1) / (bound_at[-1] - bound_at[0])
                    return Bound(rate, 1000 * (cpu_seconds() - cpu_before) / len(pods), list(map(decode, bound)))
        raise TimeoutError(f"only {len(bound_at)} of {len(pods)} pods were bound")

    async def clear(api: Api) -> None:
        await rig.each(api.request("DELETE", PODS.path(f"default/{p['metadata']['name']}"), rig.AT_ONCE) for p in pods)

    measured = rig.with_api(sandbox, bind_all)
    if extender and filters:
        rig.check_judged(extender)
    for child in filter(None, (scheduler, extender)):
        child.kill()
    rig.with_api(sandbox, clear)
    return measured

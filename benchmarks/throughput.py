"""Pods bound per second by the real kube-scheduler, with Berth, with the do-nothing extender and with none."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence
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
from tests.support.waiting import wait_until

NODES, QUEUED = 5000, 1500
_BASELINES = {"idle": "do-nothing extender", "none": "no extender"}
_QUEUE = PODS.collection("default")
StoredPods = dict[str, bytes]


@dataclass(frozen=True)
class Scenario:
    name: str
    resources: Callable[[int], list[Document]]
    widths: tuple[int, ...] = (2,)
    policy: Policy = Policy.SINGLE_NUMA_NODE
    baselines: tuple[str, ...] = ("idle",)
    queued: int = QUEUED


class Bound(NamedTuple):
    rate: float
    """Pods a second."""
    cost: float
    """The extender's milliseconds for a pod."""
    pods: list[Document]
    """In the order of binding."""


MIXED = (2, 4, 8), Policy.RESTRICTED
SCENARIOS = (
    Scenario("12 shapes", fleet.twelve_shapes, baselines=("idle", "none")),
    Scenario("new shapes", fleet.new_shape, *MIXED),
)


def measure(run: Run, scenarios: Sequence[Scenario] = SCENARIOS) -> list[Figure]:
    with rig.bare_cluster() as sandbox:
        return [figure for scenario in scenarios for figure in _compare(sandbox, scenario, run)]


@contextlib.contextmanager
def queued(sandbox: Sandbox, scenario: Scenario, run: Run) -> Iterator[StoredPods]:
    """A block with the scenario's nodes, and its pods as etcd holds them before they are bound."""
    seeding.seed(sandbox, fleet.nodes(run.scaled(NODES), scenario.widths, scenario.policy))
    names = [f"pod-{number}" for number in range(run.scaled(scenario.queued))]
    documents = (fleet.pod(name, scenario.resources(nth), schedulerName="berth") for nth, name in enumerate(names))
    rig.with_api(sandbox, lambda api: rig.each(api.request("POST", _QUEUE, each) for each in documents))
    pods = seeding.stored_pods(sandbox, names)
    yield pods
    seeding.delete(sandbox, pods)


def _compare(sandbox: Sandbox, scenario: Scenario, run: Run) -> list[Figure]:
    aligned = scenario.resources is not fleet.unaligned
    rates: dict[str, list[float]] = {name: [] for name in ("berth", *scenario.baselines)}
    costs: dict[str, list[float]] = {name: [] for name in rates}
    with queued(sandbox, scenario, run) as pods:
        for name in (name for repeat in range(run.repeats) for name in list(rates)[:: -1 if repeat % 2 else 1]):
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
            baseline=_BASELINES[baseline],
            baseline_samples=samples[baseline],
        )
        for what, unit, samples in measures
        for baseline in scenario.baselines
        if any(samples[baseline])
    ]


def _extender(sandbox: Sandbox, name: str, aligned: bool) -> Child | None:
    if name in ("none", "berth"):
        return sandbox.add_role("extender") if name == "berth" else None
    # Berth sends no scores for unaligned pods, so the baseline is spared them too.
    return rig.add_idle_extender(sandbox, *["--no-scores"] * (not aligned))


def bind(sandbox: Sandbox, pods: StoredPods, extender: Child | None, *, filters: bool = True, **options: Any) -> Bound:
    """It starts afresh, with no verdict of an earlier repeat. `options` are those of `scheduler_config.build`."""
    configuration = scheduler_config.build(extender.url if extender else "http://127.0.0.1:1", **options)
    scheduler = sandbox.plane.add_scheduler("berth-scheduler", configuration | ({} if extender else {"extenders": []}))

    def cpu_seconds() -> float:
        return rig.cpu_seconds(extender) if extender else 0

    async def bind_all(api: Api) -> Bound:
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

    wait_until(lambda: rig.with_api(sandbox, _none_is_bound))
    measured = rig.with_api(sandbox, bind_all)
    if extender and filters:
        rig.check_judged(extender)
    for child in filter(None, (scheduler, extender)):
        child.kill()
    seeding.put(sandbox, pods.items())  # unbound again, in a fraction of the time that deleting and creating them takes
    return measured


async def _none_is_bound(api: Api) -> bool:
    """Version 0 reads the API server's cache, as the scheduler will."""
    reply = await api.request("GET", _QUEUE, params={"resourceVersion": "0", "fieldSelector": "spec.nodeName!="})
    return not decode(reply)["items"]

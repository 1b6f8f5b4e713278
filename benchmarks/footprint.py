"""Memory and time to ready of operator and extender, in a cluster of 5,000 nodes and 150,000 pods."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from functools import partial

from benchmarks import fleet, rig, seeding
from benchmarks.figures import Figure, Run
from berth_core import resources
from berth_core.api import Api
from berth_core.numa.machine import Policy
from berth_core.records import Document
from berth_core.resources import Resource
from berth_sandbox.children import Child

NODES, PODS_PER_NODE, CHURN_EVENTS = 5000, 30, 24_000
LISTS = {
    "operator": (resources.PODS, resources.NODES, resources.DEPLOYMENTS, resources.REPLICA_SETS),
    "extender": (resources.PODS, resources.NODES, resources.TOPOLOGIES),
}


def measure(run: Run) -> list[Figure]:
    nodes, figures = run.scaled(NODES), []
    with rig.bare_cluster() as sandbox:
        seeding.seed(sandbox, _cluster(nodes))
        size = rig.with_api(sandbox, _pod_size)
        figures.append(Figure(measure="size of a pod", unit="bytes", samples=[size]))
        for role, lists in LISTS.items():
            ready, downloaded = [], []
            for _ in range(run.repeats):
                child = sandbox.add_role(role)
                downloaded.append(rig.with_api(sandbox, partial(_download, lists)))
                began = time.perf_counter()
                child.start()
                ready.append(time.perf_counter() - began)
            baseline = {"baseline": "downloading its lists", "baseline_samples": downloaded, "at_most": 2}
            figures.append(Figure(measure=f"time to ready: {role}", unit="s", samples=ready, **baseline))
        roles = [sandbox[role] for role in LISTS]
        halfway, end = rig.with_api(sandbox, partial(_memory_under_churn, roles, nodes, run.scaled(CHURN_EVENTS)))
        for child, before, after in zip(roles, halfway, end, strict=True):
            peak = [rig.megabytes(child, "VmHWM")]
            flat = {"baseline": "halfway", "baseline_samples": [before], "at_most": 1.02}
            figures.append(Figure(measure=f"peak memory: {child.name}", unit="MB", samples=peak, at_most=400))
            figures.append(Figure(measure=f"memory after churn: {child.name}", unit="MB", samples=[after], **flat))
    return figures


def _cluster(nodes: int) -> Iterator[Document]:
    """As many services as nodes, each of 30 replicas on different nodes."""
    for node in range(nodes):
        numbers = range(node * PODS_PER_NODE, (node + 1) * PODS_PER_NODE)
        pods = [fleet.running_pod(number, number % nodes, node) for number in numbers]
        yield from pods
        yield from fleet.workload(node, PODS_PER_NODE)
        yield fleet.node(node)
        yield fleet.topology(node, 2, Policy.SINGLE_NUMA_NODE, [f"default/{pod['metadata']['name']}" for pod in pods])


async def _pod_size(api: Api) -> float:
    return len(await api.request("GET", resources.PODS.collection(), params={"limit": "100"}, timeout=120)) / 100


async def _download(lists: Sequence[Resource], api: Api) -> float:
    """All at once and page by page, as Berth asks for them, with no object decoded."""

    async def fetch(resource: Resource) -> None:
        async for _ in api.pages(resource):
            pass

    began = time.perf_counter()
    await asyncio.gather(*map(fetch, lists))
    return time.perf_counter() - began


async def _memory_under_churn(roles: list[Child], nodes: int, events: int, api: Api) -> list[list[float]]:
    sent, readings = [0], []
    churning = asyncio.create_task(rig.churn(api, nodes, 2000, sent))
    for goal in (events // 2, events):
        while sent[0] < goal:
            if (await asyncio.wait([churning], timeout=0.2))[0]:
                churning.result()
        readings.append([rig.megabytes(child, "VmRSS") for child in roles])
    churning.cancel()
    return readings

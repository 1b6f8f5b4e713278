"""Memory and time to ready of operator and extender, in a cluster of 5,000 nodes and 150,000 pods."""

import asyncio
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial

import httpx

from benchmarks import fleet, rig, seeding
from benchmarks.figures import Figure, Run
from berth_core import resources
from berth_core.api import Api
from berth_core.numa.machine import Policy
from berth_core.records import Document
from berth_core.resources import Resource
from berth_sandbox.children import Child
from berth_sandbox.sandbox import Sandbox
from tests.support import metrics

NODES, PODS_PER_NODE, CHURN_EVENTS = 5000, 30, 24_000
_PROTOBUF = "application/vnd.kubernetes.protobuf"
LISTS = {
    "operator": (resources.PODS, resources.NODES, resources.DEPLOYMENTS, resources.REPLICA_SETS),
    "extender": (resources.PODS, resources.NODES, resources.TOPOLOGIES),
}


def measure(run: Run) -> list[Figure]:
    nodes, figures = run.scaled(NODES), []
    with rig.bare_cluster() as sandbox:
        _fill(sandbox, nodes)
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
                print(f"  {role}: {ready[-1]:.1f} s against {downloaded[-1]:.1f} s", file=sys.stderr, flush=True)
            baseline = {"baseline": "downloading its lists", "baseline_samples": downloaded, "at_most": 2}
            figures.append(Figure(measure=f"time to ready: {role}", unit="s", samples=ready, **baseline))
        roles = [sandbox[role] for role in LISTS]
        if skipped := sum(metrics.scrape(each.url).value("berth_cache_undecodable_total") for each in roles):
            raise RuntimeError(f"{skipped:.0f} objects were undecodable, and so took no memory")
        halfway, end = rig.with_api(sandbox, partial(_memory_under_churn, roles, nodes, run.scaled(CHURN_EVENTS)))
        for child, before, after in zip(roles, halfway, end, strict=True):
            peak = [rig.megabytes(child, "VmHWM")]
            flat = {"baseline": "halfway", "baseline_samples": [before], "at_most": 1.02}
            figures.append(Figure(measure=f"peak memory: {child.name}", unit="MB", samples=peak, at_most=400))
            figures.append(Figure(measure=f"memory after churn: {child.name}", unit="MB", samples=[after], **flat))
    return figures


def _fill(sandbox: Sandbox, nodes: int) -> None:
    """As many services as nodes, each of 30 replicas on different nodes."""
    placed = [fleet.marks(n, n % nodes, n // PODS_PER_NODE) for n in range(nodes * PODS_PER_NODE)]

    def documents() -> Iterator[Document]:
        for number in range(nodes):
            residents = placed[number * PODS_PER_NODE : (number + 1) * PODS_PER_NODE]
            yield fleet.running_pod(number, number, number // PODS_PER_NODE)
            yield from fleet.workload(number, PODS_PER_NODE)
            yield fleet.node(number)
            yield fleet.topology(number, 2, Policy.SINGLE_NUMA_NODE, [f"default/{each.name}" for each in residents])

    seeding.seed(sandbox, documents())
    # A real etcd holds pods as protobuf. JSON would slow the API server's lists, and flatter the time to ready.
    headers = {"Authorization": f"Bearer {sandbox.plane.tokens['admin']}", "Accept": _PROTOBUF}
    with httpx.Client(base_url=sandbox.plane.server, verify=sandbox.plane.tls, headers=headers, timeout=60) as client:
        paths = (resources.PODS.path(f"default/{each.name}") for each in placed[:nodes])
        firsts = [client.get(path).raise_for_status().content for path in paths]

    def replica(number: int) -> tuple[str, bytes]:
        encoded = firsts[number % nodes]
        for old, new in zip(placed[number % nodes], placed[number], strict=True):
            encoded = encoded.replace(old.encode(), new.encode())
        return seeding.key("Pod", "default", placed[number].name), encoded

    seeding.store(sandbox, map(replica, range(len(placed))))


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

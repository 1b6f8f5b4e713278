"""Memory and time to ready of operator and extender, in a cluster of 5,000 nodes and 150,000 pods."""

import asyncio
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial

import httpx

from benchmarks.figures import Figure, Run
from benchmarks.support import rig
from berth_core.apis.podmigrationjob import jobs
from berth_core.apis.rebalance import PLANNED_BY, Purpose
from berth_core.kube import resources, writes
from berth_core.kube.client import MERGE_PATCH, Api
from berth_core.kube.resources import Resource
from berth_core.numa.machine import Policy
from berth_core.objects.records import Document
from berth_sandbox.children import Child
from berth_sandbox.sandbox import Sandbox
from tests.support import metrics
from tests.support.scale import fleet, seeding
from tests.support.waiting import wait_until

NODES, PODS_PER_NODE, CHURN_EVENTS = 5000, 30, 24_000
_PLANS = {"automatic": True, "dryRun": True}
# Every feature is on, and the planners need not wait for the nodes to settle.
_SETTINGS = {
    "leaderElection": {"enabled": False},  # a Lease would end the operator while the API server restarts
    "migration": {"onDrain": {"enabled": True}},
    "defrag": {"automatic": True},
    "rebalance": _PLANS | {"settleSeconds": 0, "intervalSeconds": 1},
    "consolidation": _PLANS | {"consolidateAfter": "0s"},
}
_RENEWAL = 45  # the planners wait two minutes for a job
_SHAPES = 80  # more than the extender keeps verdicts for
LISTS = {
    "extender": (resources.PODS, resources.NODES, resources.TOPOLOGIES),
    "operator": (resources.PODS, resources.NODES, resources.DEPLOYMENTS, resources.REPLICA_SETS, resources.TOPOLOGIES),
}


def measure(run: Run) -> list[Figure]:
    nodes, figures = run.scaled(NODES), []
    with rig.bare_cluster() as sandbox:
        residents = _fill(sandbox, nodes)
        rig.with_api(sandbox, partial(_delay_plans, min(residents[0])))
        size = rig.with_api(sandbox, _pod_size)
        figures.append(Figure(measure="size of a pod", unit="bytes", samples=[size]))
        for role, lists in LISTS.items():
            ready, downloaded = [], []
            for _ in range(run.repeats):
                child = sandbox.add_role(role, settings=_SETTINGS)
                downloaded.append(rig.with_api(sandbox, partial(_download, lists)))
                began = time.perf_counter()
                child.start()
                ready.append(time.perf_counter() - began)
                print(f"  {role}: {ready[-1]:.1f} s against {downloaded[-1]:.1f} s", file=sys.stderr, flush=True)
            baseline = {"baseline": "downloading its lists", "baseline_samples": downloaded}
            figures.append(Figure(measure=f"time to ready: {role}", unit="s", samples=ready, **baseline))
        roles = [sandbox[role] for role in LISTS]
        if skipped := sum(metrics.scrape(each.url).value("berth_cache_undecodable_total") for each in roles):
            raise RuntimeError(f"{skipped:.0f} objects were undecodable, and so took no memory")
        _judge_every_node(sandbox["extender"], nodes)
        _progress("judged", roles)
        figures += rig.with_api(sandbox, partial(_under_churn, roles, residents, run.scaled(CHURN_EVENTS)))
        figures.append(_peak(sandbox["operator"], ", before it plans"))
        _progress("churned", roles)
        _plan(sandbox)
        _progress("planned", roles)
        _relist(sandbox, roles)
        _progress("listed again", roles)
        figures += map(_peak, roles)
        sandbox["operator"].kill()
        figures.append(Figure(measure="peak memory: kube-scheduler", unit="MB", samples=[_scheduler_memory(sandbox)]))
    return figures


def _progress(step: str, roles: list[Child]) -> None:
    peaks = ", ".join(f"{child.name} {rig.megabytes(child, 'VmHWM'):.0f} MB" for child in roles)
    print(f"  {time.strftime('%X')} {step}: {peaks}", file=sys.stderr, flush=True)


def _peak(child: Child, when: str = "") -> Figure:
    return Figure(measure=f"peak memory: {child.name}{when}", unit="MB", samples=[rig.megabytes(child, "VmHWM")])


async def _delay_plans(pod: str, api: Api) -> None:
    """The planners wait for this paused job, so that their CPU does not count as that of a start or a pod event."""
    job = jobs.document(f"round-{time.time_ns()}", pod, "", ttl="24h", labels={PLANNED_BY: Purpose.REBALANCE.value})
    job["spec"]["paused"] = True
    await api.request(*writes.create(resources.MIGRATION_JOBS, job).request())


async def _keep_delaying_plans(pod: str, api: Api) -> None:
    while True:
        await _delay_plans(pod, api)
        await asyncio.sleep(_RENEWAL)


def _plan(sandbox: Sandbox) -> None:
    """Let the planners go on, and wait for their first plan, which frees all the nodes that it may."""

    def value(name: str) -> float:
        return metrics.scrape(sandbox["operator"].url).value(name)

    if value("berth_balance_plan_seconds_count"):
        raise RuntimeError("the operator planned during the churn")
    rig.with_api(sandbox, lambda api: api.request("DELETE", resources.MIGRATION_JOBS.collection()))
    wait_until(lambda: value("berth_balance_plan_seconds_count"), timeout=600, every=2)
    if not value("berth_freeable_nodes"):
        raise RuntimeError("the plan freed no node, and so took little memory")


def _fill(sandbox: Sandbox, nodes: int) -> list[set[str]]:
    """As many services as nodes, each of 30 replicas on different nodes. Returns the pods' keys by node."""
    placed = [fleet.marks(n, n % nodes, n // PODS_PER_NODE) for n in range(nodes * PODS_PER_NODE)]
    residents = [
        {f"default/{each.name}" for each in placed[n * PODS_PER_NODE : (n + 1) * PODS_PER_NODE]} for n in range(nodes)
    ]

    def documents() -> Iterator[Document]:
        for number in range(nodes):
            yield fleet.running_pod(number, number, number // PODS_PER_NODE)
            yield from fleet.workload(number, PODS_PER_NODE)
            yield fleet.node(number)
            yield _topology(number, residents[number])

    seeding.seed(sandbox, documents())
    # A real etcd holds pods as protobuf. JSON would slow the API server's lists, and flatter the time to ready.
    firsts = list(seeding.stored_pods(sandbox, (each.name for each in placed[:nodes])).values())

    def replica(number: int) -> tuple[str, bytes]:
        encoded = firsts[number % nodes]
        for old, new in zip(placed[number % nodes], placed[number], strict=True):
            encoded = encoded.replace(old.encode(), new.encode())
        return seeding.key("Pod", "default", placed[number].name), encoded

    seeding.store(sandbox, map(replica, range(len(placed))))
    return residents


def _topology(node: int, pods: set[str]) -> Document:
    return fleet.topology(node, 2, Policy.SINGLE_NUMA_NODE, list(pods))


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


async def _under_churn(roles: list[Child], residents: list[set[str]], events: int, api: Api) -> list[Figure]:
    async def publish(node: int, key: str) -> None:
        residents[node] ^= {key}
        body = {"attributes": _topology(node, residents[node])["attributes"]}
        await api.request("PATCH", resources.TOPOLOGIES.path(fleet.node_name(node)), body, content_type=MERGE_PATCH)

    sent, readings, cpu = [0], [], [rig.cpu_seconds(child) for child in roles]
    delaying = asyncio.create_task(_keep_delaying_plans(min(residents[0]), api))
    churning = asyncio.create_task(rig.churn(api, len(residents), 2000, sent, publish))
    for goal in (events // 2, events):
        while sent[0] < goal:
            if (await asyncio.wait([churning], timeout=0.2))[0]:
                churning.result()
        readings.append([rig.megabytes(child, "VmRSS") for child in roles])
    churning.cancel()
    delaying.cancel()
    figures = []
    for child, halfway, end, cpu_before in zip(roles, *readings, cpu, strict=True):
        flat = {"baseline": "halfway", "baseline_samples": [halfway]}
        per_event = 1000 * (rig.cpu_seconds(child) - cpu_before) / sent[0]
        figures += [
            Figure(measure=f"memory after churn: {child.name}", unit="MB", samples=[end], **flat),
            Figure(measure=f"CPU for a pod event: {child.name}", unit="ms", samples=[per_event]),
        ]
    return figures


def _judge_every_node(extender: Child, nodes: int) -> None:
    names = [fleet.node_name(number) for number in range(nodes)]
    with httpx.Client(base_url=extender.url, timeout=60, trust_env=False) as client:
        for number in range(_SHAPES):
            body = {"Pod": fleet.pod("probe", fleet.new_shape(number)), "NodeNames": names}
            client.post("/filter", json=body).raise_for_status()
    rig.check_judged(extender)


def _relist(sandbox: Sandbox, roles: list[Child]) -> None:
    """A write while the API server is down leaves every watch too old to resume."""

    def lists(child: Child) -> float:
        return metrics.scrape(child.url).value("berth_watch_lists_total", resource="pods")

    before = list(map(lists, roles))
    seeding.seed(sandbox, [fleet.node(0)])
    wait_until(lambda: all(lists(child) > n for child, n in zip(roles, before, strict=True)), timeout=600, every=2)


def _scheduler_memory(sandbox: Sandbox) -> float:
    """Once it has bound a pod, and so holds the whole cluster. The chart runs it, so users must size it too."""
    scheduler = sandbox.plane.add_scheduler("berth-scheduler", sandbox.scheduler_configuration())
    scheduler.start()
    pod = fleet.pod("first", fleet.unaligned(0), schedulerName="berth")
    rig.with_api(sandbox, lambda api: api.request("POST", resources.PODS.collection("default"), pod))

    async def node_name(api: Api) -> str:
        return (await api.get(resources.PODS, "default/first"))["spec"].get("nodeName", "")

    wait_until(lambda: rig.with_api(sandbox, node_name), timeout=600, every=2)
    return rig.megabytes(scheduler, "VmHWM")

"""What the benchmarks on a real control plane share."""

import asyncio
import contextlib
import http.client
import itertools
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

from berth_core.kube.client import Api, connect
from berth_core.kube.resources import PODS
from berth_sandbox import binaries, controlplane
from berth_sandbox.children import Child
from berth_sandbox.sandbox import Parts, Sandbox
from tests.support import metrics, vitals
from tests.support.scale import fleet

T = TypeVar("T")
_FIRST_CHURNED = 1_000_000  # above the number of any seeded pod
cpu_seconds, megabytes = vitals.cpu_seconds, vitals.megabytes
_AT_ONCE = {"gracePeriodSeconds": 0}
Agent = Callable[[int, str], Awaitable[None]]
"""Told a node's number and the key of a pod that has come or gone there."""


@contextlib.contextmanager
def bare_cluster() -> Iterator[Sandbox]:
    """etcd, the API server and the CRDs. Nothing else runs, so what is measured has the cores."""
    parts = Parts(controller_manager=False, scheduler=False, simulator=False, operator=False, extender=False)
    with Sandbox(binaries.control_plane(), parts) as sandbox:
        sandbox.start()
        yield sandbox


def with_api(sandbox: Sandbox, use: Callable[[Api], Awaitable[T]]) -> T:
    async def connected() -> T:
        async with connect(kubeconfig=sandbox.kubeconfig) as api:
            return await use(api)

    return asyncio.run(connected())


def add_idle_extender(sandbox: Sandbox, *flags: str) -> Child:
    port = sandbox.supervisor.reserve_port()
    child = sandbox.supervisor.add(
        "idle-extender",
        [sys.executable, Path(__file__).with_name("idle_extender.py"), str(port), *flags],
        env={"KUBECONFIG": str(sandbox.kubeconfig), "PYTHONSAFEPATH": "1"},
        ready=lambda _: controlplane.answers(http.client.HTTPConnection("127.0.0.1", port, timeout=5), "/readyz", {}),
    )
    child.port = port
    return child


async def each(requests: Iterable[Awaitable[object]], width: int = 16) -> None:
    pending = iter(requests)

    async def lane() -> None:
        for request in pending:
            await request

    await asyncio.gather(*(lane() for _ in range(width)))


async def churn(api: Api, nodes: int, events_per_second: float, sent: list[int], agent: Agent | None = None) -> None:
    """Creates bound pods and deletes each again, until cancelled. `sent[0]` counts the events."""
    began, first = time.monotonic(), _FIRST_CHURNED
    live: list[tuple[int, str]] = []

    async def happened(node: int, key: str) -> None:
        sent[0] += 1
        if agent:
            await agent(node, key)

    async def replace(number: int) -> None:
        await asyncio.sleep(began + 2 * number / events_per_second - time.monotonic())
        node = number * 7 % nodes
        # Every 30 pods are a new service, so that whatever is kept per kind of pod has to be let go again.
        document = fleet.running_pod(first + number, (first + number) // 30, node)
        # With no grace period, a deletion is one event and needs no kubelet.
        document["spec"]["terminationGracePeriodSeconds"] = 0
        await api.request("POST", PODS.collection("default"), document)
        live.append((node, f"default/{document['metadata']['name']}"))
        await happened(*live[-1])
        if len(live) > nodes // 25:  # so that most nodes have none
            node, key = live.pop(0)
            await api.request("DELETE", PODS.path(key), _AT_ONCE)
            await happened(node, key)

    await each(map(replace, itertools.count()), width=8)


def check_judged(extender: Child) -> None:
    """Raises unless the NUMA filter had work: with no data or unusable data, the figures would flatter Berth."""
    refusals = partial(metrics.scrape(extender.url).value, "berth_extender_refusals_total")
    if not refusals(reason="TopologyAffinityError") or refusals(reason="UnusableTopology"):
        raise RuntimeError("the extender did not filter by the seeded topologies")

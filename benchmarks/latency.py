"""The 99th percentile of filter calls while pods come and go, with Berth and the do-nothing extender called in turn."""

import asyncio
import http.client
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import msgspec

from benchmarks.figures import Figure, Run
from benchmarks.support import rig
from berth_core.kube.client import Api
from tests.support.scale import fleet, seeding

NODES, EVENTS_PER_SECOND, CALLS = 5000, 200, 1000
_SHAPES = 12


def measure(run: Run) -> list[Figure]:
    nodes = run.scaled(NODES)
    with rig.bare_cluster() as sandbox:
        seeding.seed(sandbox, fleet.nodes(nodes))
        extenders = sandbox.add_role("extender"), rig.add_idle_extender(sandbox)
        for extender in extenders:
            extender.start()
        ports = [extender.port for extender in extenders]

        async def under_churn(api: Api) -> list[Figure]:
            figures, sent, loop = [], [0], asyncio.get_running_loop()
            churning, began = asyncio.create_task(rig.churn(api, nodes, EVENTS_PER_SECOND, sent)), time.monotonic()
            # The caller has a process of its own, so that making the churn does not count as latency.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as caller:
                for offered in (max(1, nodes // 10), nodes):
                    repeats = [
                        await loop.run_in_executor(caller, _percentiles, ports, nodes, offered, run.scaled(CALLS))
                        for _ in range(run.repeats)
                    ]
                    berth, idle = map(list, zip(*repeats, strict=True))
                    baseline = {"baseline": "do-nothing extender", "baseline_samples": idle}
                    name = f"filter, 99th percentile: {offered:,} candidates"
                    figures.append(Figure(measure=name, unit="ms", samples=berth, **baseline))
            if not churning.cancel():
                churning.result()
            rate = sent[0] / (time.monotonic() - began)
            rig.check_judged(extenders[0])
            return [
                *figures,
                Figure(measure="pod events meanwhile", unit="a second", samples=[rate]),
            ]

        return rig.with_api(sandbox, under_churn)


def _percentiles(ports: list[int], nodes: int, offered: int, calls: int) -> list[float]:
    """The window of candidates moves on with each call, as the scheduler's does."""
    names = [fleet.node_name(number) for number in range(nodes)] * 2
    connections = [http.client.HTTPConnection("127.0.0.1", port) for port in ports]
    times: list[list[float]] = [[] for _ in ports]
    # The first pass, in which each shape meets each node, is what the throughput of new shapes measures.
    warm_up = _SHAPES
    for call in range(-warm_up, max(calls, 2)):
        start = call * offered % nodes
        pod = fleet.running_pod(call % _SHAPES, 0, 0) | {"status": {}}
        app, proxy = pod["spec"]["containers"]
        pod["spec"] |= {"nodeName": "", "containers": [app | {"resources": fleet.twelve_shapes(call)[0]}, proxy]}
        body = msgspec.json.encode({"Pod": pod, "NodeNames": names[start : start + (nodes if call < 0 else offered)]})
        for index in range(len(ports))[:: -1 if call % 2 else 1]:
            began = time.perf_counter()
            connections[index].request("POST", "/filter", body, {"Content-Type": "application/json"})
            reply = connections[index].getresponse()
            if not reply.read() or reply.status != 200:
                raise RuntimeError(f"the filter answered {reply.status}")
            if call >= 0:
                times[index].append(time.perf_counter() - began)
            time.sleep(0.002)  # the scheduler's own share of a cycle
    return [1000 * statistics.quantiles(each, n=100, method="inclusive")[98] for each in times]

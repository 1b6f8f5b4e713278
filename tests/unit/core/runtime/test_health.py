"""What the probes answer, and that they and the lease do not wait for the main loop."""

import asyncio
import contextlib
import json
import socket

import httpx
import pytest
import yaml
from aiohttp import web

from berth_core.kube.client import Api
from berth_core.kube.credentials import Credentials
from berth_core.kube.resources import NODES
from berth_core.objects import nodes
from berth_core.runtime import health, informer, serving, threads, workers
from berth_core.runtime.lease import ElectionSettings, Lease
from berth_core.runtime.workqueue import Backoff, WorkQueue
from deploy.generate import files
from tests.support.scripted import served
from tests.support.waiting import wait_until

EMPTY_LIST = json.dumps({"metadata": {"resourceVersion": "1"}})


@contextlib.asynccontextmanager
async def running(*coroutines):
    tasks = [asyncio.create_task(each) for each in coroutines]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        ended = await asyncio.gather(*tasks, return_exceptions=True)
    assert all(isinstance(each, asyncio.CancelledError) for each in ended), ended


async def until(probe):
    async with asyncio.timeout(30):
        while not probe():
            await asyncio.sleep(0.01)


async def test_probes_answer_while_the_main_loop_is_held_and_fail_once_it_is_stuck():
    now, listener = [0.0], serving.listen("127.0.0.1", 0)
    watchdog, url = health.Watchdog(lambda: now[0]), f"http://127.0.0.1:{listener.getsockname()[1]}"

    def statuses():
        return [httpx.get(url + path, timeout=30).status_code for path in ("/healthz", "/readyz")]

    async with running(watchdog.run(), serving.serve_probes(lambda: True, watchdog.problem, listener)):
        assert "berth_" in (await asyncio.to_thread(httpx.get, url + "/metrics", timeout=30)).text
        # These calls hold the main loop.
        assert statuses() == [200, 200]
        now[0] = 8
        assert statuses() == [503, 503]
        await until(lambda: not watchdog.problem())
        assert statuses() == [200, 200]


async def test_the_lease_is_renewed_while_the_main_loop_is_held():
    stored, servers = [], []

    async def handle(request):
        if request.method != "GET":
            stored.append(await request.json())
        return web.json_response(stored[-1]) if stored else web.Response(status=404)

    async def serve():
        async with served(handle) as api:
            servers.append(api.credentials.server)
            await asyncio.Event().wait()

    async with running(threads.run("server", serve)):
        await until(lambda: servers)
        api = Api(Credentials(servers[0], None, "default", tls=True))
        lease = Lease(api, "berth", ElectionSettings(retry_seconds=0.05))
        await lease.acquire()
        await api.close()
        async with running(lease.keep_in_thread(lambda: 0)):
            await asyncio.sleep(0)
            wait_until(lambda: len(stored) > 3)


@pytest.mark.looptime
async def test_a_reconcile_that_never_ends_is_a_problem_and_a_slow_one_is_not():
    clock = asyncio.get_running_loop().time
    watchdog, queue = health.Watchdog(clock), WorkQueue("stuck", clock=clock)
    queue.add("shop/web")
    async with running(watchdog.run(), workers.work(queue, lambda key: asyncio.sleep(1000))):
        await asyncio.sleep(800)
        assert not watchdog.problem()
        await asyncio.sleep(150)
        assert "'shop/web'" in watchdog.problem()
        await asyncio.sleep(100)
        assert not watchdog.problem()


@pytest.mark.parametrize(("status", "server_ready", "deaf"), [(403, 200, True), (500, 500, False), (404, 200, False)])
async def test_a_watch_that_keeps_failing_is_a_problem_if_there_is_something_to_hear(
    monkeypatch, status, server_ready, deaf
):
    monkeypatch.setattr(informer, "_RETRY", Backoff(0.001, 0.5))
    monkeypatch.setattr(informer, "_DEAF_AFTER", 0)
    monkeypatch.setattr(health, "_BEAT", 0.001)
    asked, failing = [], False

    async def handle(request):
        if request.path == "/readyz":
            asked.append(request)
            return web.Response(status=server_ready)
        return web.Response(status=status if failing else 200, text=EMPTY_LIST * ("watch" not in request.query))

    watchdog = health.Watchdog()
    async with served(handle) as api:
        store = informer.Informer(api, NODES, nodes.decode)
        async with running(watchdog.run(), store.run()):
            await store.synced.wait()
            failing = True
            await until(lambda: len(asked) > 2)
            assert ("cannot watch nodes" in watchdog.problem()) == deaf
            failing = False
            await until(lambda: not watchdog.problem())


def test_the_any_address_of_ipv6_takes_ipv4_connections():
    if not socket.has_dualstack_ipv6():
        pytest.skip("the kernel has no IPv6")
    with serving.listen("::", 0) as listener, socket.create_connection(("127.0.0.1", listener.getsockname()[1])):
        connection, peer = listener.accept()
        connection.close()
    assert peer[0] == "::ffff:127.0.0.1"


@pytest.mark.parametrize("has_ipv6", [False, True])
def test_the_charts_address_takes_each_family_that_the_kernel_has(monkeypatch, has_ipv6):
    asked = []
    monkeypatch.setattr(serving.socket, "has_dualstack_ipv6", lambda: has_ipv6)
    monkeypatch.setattr(serving.socket, "create_server", lambda at, **how: asked.append((at[0], how["dualstack_ipv6"])))

    serving.listen(yaml.safe_load((files.CHART / "values.yaml").read_text())["listenAddress"], 8080)

    assert asked == [("::", True) if has_ipv6 else ("0.0.0.0", False)]

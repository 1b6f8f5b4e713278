"""List and watch against a scripted API server, for the faults that a real one will not produce on demand."""

import asyncio
import json

import pytest
from aiohttp import web
from prometheus_client import REGISTRY

from berth_core import nodes
from berth_core.api import Api
from berth_core.cache import Cache
from berth_core.credentials import Credentials
from berth_core.errors import BerthError
from berth_core.resources import NODES
from berth_operator.mirror import Mirror
from tests.support.objects import encoded, node_document


class Server:
    """Each request waits for the test to give its reply."""

    def __init__(self):
        self.requests = asyncio.Queue()

    async def handle(self, request):
        reply = asyncio.get_running_loop().create_future()
        await self.requests.put((dict(request.query), reply))
        status, text = await reply
        return web.Response(status=status, text=text)

    async def next(self):
        return await asyncio.wait_for(self.requests.get(), 30)

    async def reply(self, status, text=""):
        query, reply = await self.next()
        reply.set_result((status, text))
        return query

    async def page(self, *items, version="900000", token=""):
        query = await self.reply(
            200, json.dumps({"metadata": {"resourceVersion": version, "continue": token}, "items": items})
        )
        assert "watch" not in query
        return query

    async def events(self, *events):
        query = await self.reply(200, "".join(json.dumps({"type": t, "object": o}) + "\n" for t, o in events))
        assert query["watch"] == "true"
        return query

    async def idle(self):
        """Wait until the cache has taken everything in and asked again."""
        query, reply = await self.next()
        self.requests.put_nowait((query, reply))
        return query


@pytest.fixture
def server():
    return Server()


@pytest.fixture
async def api(server):
    runner = web.ServerRunner(web.Server(server.handle, handler_cancellation=True), shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    api = Api(Credentials(f"http://127.0.0.1:{runner.addresses[0][1]}", None, "default", tls=True))
    yield api
    await api.close()
    await runner.cleanup()


@pytest.fixture
async def start(api):
    tasks = []

    def start(kind=Cache, **options):
        cache = kind(api, NODES, nodes.decode, **options)
        cache.heard = []
        cache.subscribe(lambda old, new: cache.heard.append((old and old.uid, new and new.uid)))
        cache.task = asyncio.create_task(cache.run())
        tasks.append(cache.task)
        return cache

    yield start
    for task in tasks:
        task.cancel()


def names(cache):
    return sorted(node.name for node in cache.values())


async def test_a_list_is_paged_and_synced_only_at_its_end(server, start):
    cache = start()
    assert (await server.page(node_document("a"), token="more"))["limit"] == "500"
    await server.idle()
    assert not cache.synced.is_set()
    assert (await server.page(node_document("b")))["continue"] == "more"
    assert (await server.idle())["resourceVersion"] == "900000"
    assert (names(cache), cache.synced.is_set(), cache.heard) == (["a", "b"], True, [])


async def test_a_watch_resumes_from_the_last_bookmark_after_any_break(server, start):
    start()
    await server.page()
    query = await server.events(("BOOKMARK", {"metadata": {"resourceVersion": "900500"}}))
    assert query["allowWatchBookmarks"] == "true"
    await server.reply(503, "restarting")
    await server.reply(200, "<html>a proxy's page</html>\n")
    assert (await server.idle())["resourceVersion"] == "900500"


@pytest.mark.parametrize("where", ["stream", "status", "page token"])
async def test_a_relist_after_410_reports_deletions_and_nothing_that_stayed(server, start, where):
    cache, stays = start(), node_document("stays")
    await server.page(stays, node_document("goes"), node_document("reborn"))
    if where == "stream":
        await server.events(("ERROR", {"kind": "Status", "code": 410}))
    else:
        await server.reply(410)
    if where == "page token":
        await server.page(stays, token="expired")
        await server.reply(410)
    await server.page(stays, node_document("reborn", patch={"metadata": {"uid": "second"}}), version="900001")
    await server.idle()
    assert cache.heard == [("uid-reborn", None), (None, "second"), ("uid-goes", None)]


async def test_an_undecodable_object_is_skipped_and_counted(server, start):
    def skipped():
        return REGISTRY.get_sample_value("berth_cache_undecodable_total", {"resource": "nodes"}) or 0

    before, cache = skipped(), start()
    await server.page(node_document("bad", cpu="lots"), {"nameless": 1}, node_document("a"), node_document("b"))
    await server.events(
        ("MODIFIED", node_document("a", patch={"spec": {"taints": 7}})),
        ("DELETED", node_document("b", cpu="lots")),
        ("ADDED", node_document("c")),
    )
    await server.idle()
    assert (names(cache), skipped() - before) == (["a", "c"], 3)


async def test_a_listener_sees_the_updated_store_and_its_failure_stops_nothing(server, start):
    cache, seen = start(), []
    by_cpu = cache.index(lambda node: [node.allocatable["cpu"]])
    cache.subscribe(lambda old, new: 1 / 0)
    cache.subscribe(lambda old, new: seen.append((len(by_cpu[4000]), len(by_cpu[8000]))))
    await server.page(node_document("a"))
    await server.events(("MODIFIED", node_document("a", cpu="8")), ("DELETED", node_document("a")))
    await server.idle()
    assert seen == [(0, 1), (0, 0)]


@pytest.mark.parametrize("kind", [Cache, Mirror])
@pytest.mark.parametrize(("status", "fix"), [(404, "kubectl apply -f crds"), (403, "RBAC")])
async def test_a_first_list_that_can_never_work_names_the_fix(server, start, kind, status, fix):
    cache = start(kind)
    await server.reply(status)
    with pytest.raises(BerthError, match=fix):
        await cache.task


async def test_an_optional_resource_is_empty_until_its_crd_appears(server, start, monkeypatch):
    monkeypatch.setattr("berth_core.cache._ABSENT_RETRY", 0.01)
    cache, changes = start(optional=True), []
    cache.on_served.append(lambda: changes.append((cache.served, names(cache))))
    await server.reply(404)
    await cache.synced.wait()
    await server.page(node_document("a"))
    await server.reply(404)
    await server.idle()
    assert changes == [(True, ["a"]), (False, [])]


async def test_versions_that_go_back_stop_the_process_instead_of_freezing_the_cache(server, start):
    cache = start()
    await server.page(node_document("a"))
    await server.reply(504)
    await server.page(version="5")
    with pytest.raises(BerthError, match="etcd restore"):
        await cache.task


async def test_a_mirror_finds_what_kopf_missed_and_late_events_bring_nothing_back(server, start):
    mirror, missed, raced = start(Mirror), node_document("missed"), node_document("raced")
    await server.page(missed, raced)
    await mirror.synced.wait()
    mirror.note_gap()
    await server.idle()
    mirror.observe(encoded(raced), deleted=True)
    mirror.observe(encoded(node_document("newer", patch={"metadata": {"resourceVersion": "900002"}})))
    mirror.note_gap()
    await server.page(raced, version="900001")
    await server.idle()
    mirror.observe(encoded(missed))
    assert names(mirror) == ["newer"]

"""List and watch against a scripted API server, for the faults that a real one will not produce on demand."""

import asyncio
import json
import sys
import types

import pytest
from prometheus_client import REGISTRY

from berth_core.errors import BerthError
from berth_core.kube.client import ApiError
from berth_core.kube.resources import NODES
from berth_core.objects import nodes
from berth_core.runtime.informer import Informer
from tests.support.objects import encoded, node_document
from tests.support.scripted import Server, served


@pytest.fixture
def server():
    return Server()


@pytest.fixture
async def api(server):
    async with served(server.handle) as api:
        yield api


@pytest.fixture
async def start(api):
    tasks = []

    def start(**options):
        informer = Informer(api, NODES, nodes.decode, **options)
        informer.heard = []
        informer.subscribe(lambda old, new: informer.heard.append((old and old.uid, new and new.uid)))
        informer.task = asyncio.create_task(informer.run())
        tasks.append(informer.task)
        return informer

    yield start
    for task in tasks:
        task.cancel()


def names(informer):
    return sorted(node.name for node in informer.values())


async def test_a_list_is_paged_and_synced_only_at_its_end(server, start):
    informer = start()
    assert (await server.page(node_document("a"), token="more"))["limit"] == "500"
    await server.idle()
    assert not informer.synced.is_set()
    assert (await server.page(node_document("b")))["continue"] == "more"
    assert (await server.idle())["resourceVersion"] == "900000"
    assert (names(informer), informer.synced.is_set(), informer.heard) == (["a", "b"], True, [])


async def test_a_watch_resumes_from_the_last_bookmark_after_any_break(server, start):
    start()
    await server.page()
    query = await server.events(("BOOKMARK", {"metadata": {"resourceVersion": "900500"}}))
    assert query["allowWatchBookmarks"] == "true"
    await server.reply(503, "restarting")
    await server.reply(200, "<html>a proxy's page</html>\n")
    assert (await server.idle())["resourceVersion"] == "900500"


@pytest.mark.parametrize("by", ["event", "list"])
async def test_a_version_is_reached_by_the_watch_or_a_whole_list_but_not_by_a_writes_reply(server, start, by):
    informer, first = start(), node_document("a")
    await server.page(first)
    await server.idle()
    changed = first | {"metadata": first["metadata"] | {"resourceVersion": "900007"}}
    reached = asyncio.create_task(informer.reach(900007))
    informer.absorb(encoded(changed))
    await server.events(("BOOKMARK", {"metadata": {"resourceVersion": "900006"}}))
    if by == "list":
        await server.reply(410, "expired")
        await server.page(changed, token="more", version="900009")
    await server.idle()
    assert not reached.done()

    await (server.page(version="900009") if by == "list" else server.events(("MODIFIED", changed)))

    await asyncio.wait_for(reached, 30)


@pytest.mark.parametrize("where", ["stream", "status", "page token"])
async def test_a_relist_after_410_reports_deletions_and_nothing_that_stayed(server, start, where):
    informer, stays = start(), node_document("stays")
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
    assert informer.heard == [("uid-reborn", None), (None, "second"), ("uid-goes", None)]


async def test_an_undecodable_object_is_skipped_and_counted(server, start):
    def skipped():
        return REGISTRY.get_sample_value("berth_cache_undecodable_total", {"resource": "nodes"}) or 0

    before, informer = skipped(), start()
    await server.page(node_document("bad", cpu="lots"), {"nameless": 1}, node_document("a"), node_document("b"))
    await server.events(
        ("MODIFIED", node_document("a", patch={"spec": {"taints": 7}})),
        ("DELETED", node_document("b", cpu="lots")),
        ("ADDED", node_document("c")),
    )
    await server.idle()
    assert (names(informer), skipped() - before) == (["a", "c"], 3)


async def test_a_listener_sees_the_updated_store_and_its_failure_stops_nothing(server, start):
    informer, seen = start(), []
    by_cpu = informer.index(lambda node: [node.allocatable["cpu"]])
    informer.subscribe(lambda old, new: 1 / 0)
    informer.subscribe(lambda old, new: seen.append((len(by_cpu[4000]), len(by_cpu[8000]))))
    await server.page(node_document("a"))
    await server.events(("MODIFIED", node_document("a", cpu="8")), ("DELETED", node_document("a")))
    await server.idle()
    assert seen == [(0, 1), (0, 0)]


@pytest.mark.parametrize(("status", "fix"), [(404, "berth crds"), (403, "RBAC")])
async def test_a_first_list_that_can_never_work_names_the_fix(server, start, status, fix):
    informer = start()
    await server.reply(status)
    with pytest.raises(BerthError, match=fix):
        await informer.task


async def test_a_retry_waits_as_long_as_the_server_asks(server, start):
    start()
    await server.page()
    await server.reply(429, json.dumps({"details": {"retryAfterSeconds": 1}}))
    refused = asyncio.get_running_loop().time()
    await server.idle()
    assert asyncio.get_running_loop().time() - refused > 0.95


async def test_an_optional_resource_is_empty_until_its_crd_appears(server, start, monkeypatch):
    monkeypatch.setattr("berth_core.runtime.informer._ABSENT_RETRY", 0.01)
    informer, changes = start(optional=True), []
    informer.on_served.append(lambda: changes.append((informer.served, names(informer))))
    await server.reply(404)
    await informer.synced.wait()
    await server.page(node_document("a"))
    await server.reply(404)
    await server.idle()
    assert changes == [(True, ["a"]), (False, [])]


async def test_versions_that_go_back_stop_the_process_instead_of_freezing_the_informer(server, start):
    informer = start()
    await server.page(node_document("a"))
    await server.reply(504)
    await server.page(version="5")
    with pytest.raises(BerthError, match="etcd restore"):
        await informer.task


async def test_a_proxys_page_in_place_of_a_list_is_retried(server, start):
    informer = start()
    await server.reply(200, "<html>please sign in</html>")
    await asyncio.wait_for(server.page(node_document("a")), 5)
    await informer.synced.wait()
    assert names(informer) == ["a"]


@pytest.mark.looptime
async def test_lists_that_time_out_are_logged_like_those_that_fail_at_once(monkeypatch, caplog):
    async def pages(*_, **__):
        await asyncio.sleep(90)
        raise ApiError(0, "timed out")
        yield

    monkeypatch.setattr(
        "berth_core.runtime.informer.time", types.SimpleNamespace(monotonic=asyncio.get_running_loop().time)
    )
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(Informer(types.SimpleNamespace(pages=pages), NODES, nodes.decode).run(), 300)
    assert [entry.levelname for entry in caplog.records] == ["WARNING"]


async def test_an_object_nested_too_deeply_to_parse_stops_no_list_and_no_watch(server, start):
    def nested(document):
        return json.dumps(document).replace('"here"', '[{"a\\"]":' * 20_000 + "1" + "}]" * 20_000)

    informer, junk = start(), {"spec": {"junk": "here"}}
    items = [node_document("a", patch=junk), node_document("b")]
    await server.reply(200, nested({"metadata": {"resourceVersion": "900000"}, "items": items}))
    await asyncio.wait_for(informer.synced.wait(), 10)
    await server.reply(200, nested({"type": "ADDED", "object": node_document("c", patch=junk)}) + "\n")
    await server.idle()
    assert names(informer) == ["a", "b", "c"]


async def test_no_depth_near_pythons_limit_stops_a_watch(server, start):
    informer = start()
    await server.page()
    depths = range(sys.getrecursionlimit() - 100, sys.getrecursionlimit())
    lines = [
        json.dumps({"type": kind, "object": node_document("deep", patch={"spec": {"junk": "here"}})}).replace(
            '"here"', "[" * depth + "]" * depth
        )
        for depth in depths
        for kind in ("ADDED", "DELETED")
    ]
    await server.reply(200, "\n".join([*lines, json.dumps({"type": "ADDED", "object": node_document("a")}), ""]))
    await server.idle()
    assert names(informer) == ["a"]

"""Informers of one resource share one list and one watch."""

import asyncio

import pytest
from aiohttp import web
from prometheus_client import REGISTRY

from berth_core.errors import BerthError
from berth_core.kube.resources import NODES
from berth_core.objects import nodes
from berth_core.objects.records import identify
from berth_core.state import ClusterState, Need
from tests.support.objects import node_document
from tests.support.scripted import scripted, served

OURS = {"ours": "yes"}


@pytest.fixture
async def world():
    async with scripted() as (server, api):
        state = ClusterState(api, namespace="berth", scheduler_name="berth")
        yield server, state


def names(store):
    return sorted(record.name for record in store.values())


async def test_a_labelled_store_follows_a_label_that_comes_and_goes_on_the_shared_watch(world):
    server, state = world
    state.need(Need.NODES)
    everything, labelled, changes = state.nodes, state.informer(NODES, identify, label="ours"), []
    labelled.subscribe(lambda old, new: changes.append((old and old.name, new and new.name)))
    running = asyncio.create_task(state.run())

    query = await server.page(node_document("a", labels=OURS), node_document("b"))
    await state.synced()
    assert ("labelSelector" in query, names(everything), names(labelled)) == (False, ["a", "b"], ["a"])

    await server.events(("MODIFIED", node_document("b", labels=OURS)), ("MODIFIED", node_document("a")))
    await server.reply(410)
    assert (names(everything), changes) == (["a", "b"], [(None, "b"), ("a", None)])

    await server.page(node_document("b"), node_document("c", labels=OURS), version="900001")
    await server.idle()
    assert (names(everything), names(labelled)) == (["b", "c"], ["c"])

    await server.events(("DELETED", node_document("c", labels=OURS)))
    await server.idle()
    assert (names(everything), names(labelled), server.requests.qsize()) == (["b"], [], 1)
    running.cancel()


async def test_the_api_server_selects_when_every_store_wants_the_same_label(world):
    server, state = world
    stores = [state.informer(NODES, decode, label="ours") for decode in (identify, nodes.decode)]

    _, query = await asyncio.gather(state.list_once(), server.page(node_document("a", labels=OURS)))

    assert (query["labelSelector"], [names(store) for store in stores]) == ("ours", [["a"], ["a"]])


async def test_two_stores_have_one_watch_whose_end_shows_in_the_gauge():
    watches, end = [], asyncio.Event()

    async def handle(request):
        if "watch" not in request.query:
            return web.json_response({"metadata": {"resourceVersion": "1"}})
        if end.is_set():
            return web.Response(status=503)
        watches.append(response := web.StreamResponse())
        await response.prepare(request)
        await end.wait()
        return response

    async def until_connected(value):
        async with asyncio.timeout(10):
            while REGISTRY.get_sample_value("berth_watch_connected", {"resource": "nodes"}) != value:
                await asyncio.sleep(0.01)

    async with served(handle) as api:
        state = ClusterState(api, namespace="berth", scheduler_name="berth")
        state.need(Need.NODES)
        assert state.nodes is not state.informer(NODES, identify, label="ours")
        running = asyncio.create_task(state.run())
        await until_connected(1)
        end.set()
        await until_connected(0)
        running.cancel()
    assert len(watches) == 1


async def test_listing_once_reads_only_what_is_still_empty_and_opens_no_watch(world):
    server, state = world
    state.need(Need.NODES)
    listed = state.nodes
    await asyncio.gather(state.list_once(), server.page(node_document("a")))
    state.need(Need.TOPOLOGIES_IF_ANY)
    optional = state.topologies
    assert not state.ready()

    await asyncio.gather(state.list_once(), server.reply(404))

    assert (names(listed), optional.served, state.ready(), len(server.tokens)) == (["a"], False, True, 2)


@pytest.mark.parametrize(("status", "fix"), [(404, "berth crds"), (403, "RBAC")])
async def test_a_refused_list_names_the_fix(world, status, fix):
    server, state = world
    state.need(Need.TOPOLOGIES_IF_ANY, Need.TOPOLOGIES)
    with pytest.raises(BerthError, match=fix):
        await asyncio.gather(state.list_once(), server.reply(status))

"""The store of a custom resource, against a scripted API server. The test plays kopf."""

import asyncio

import pytest

from berth_core.errors import BerthError
from berth_core.kube.resources import NODES
from berth_core.objects import nodes
from berth_operator.framework import custom_resources
from berth_operator.framework.custom_resources import CustomResourceStore
from tests.support.objects import node_document
from tests.support.scripted import scripted


@pytest.fixture
async def world():
    async with scripted() as (server, api):
        store = CustomResourceStore(api, NODES, nodes.decode)
        store.heard = []
        store.subscribe(lambda old, new: store.heard.append((old and old.uid, new and new.uid)))
        store.task = asyncio.create_task(store.lister.run())
        yield server, store
        store.task.cancel()


def names(store):
    return sorted(record.name for record in store.values())


def at(version, name, **options):
    return node_document(name, patch={"metadata": {"resourceVersion": str(version)}}, **options)


async def until(probe):
    async with asyncio.timeout(10):
        while not probe():
            await asyncio.sleep(0.005)


@pytest.mark.parametrize(("status", "fix"), [(404, "berth crds"), (403, "RBAC")])
async def test_a_first_list_that_can_never_work_names_the_fix(world, status, fix):
    server, store = world
    await server.reply(status)
    with pytest.raises(BerthError, match=fix):
        await store.task


async def test_a_proxys_page_in_place_of_a_list_is_retried(world):
    server, store = world
    await server.reply(200, "<html>please sign in</html>")
    await server.page(node_document("a"))
    await store.synced.wait()
    assert names(store) == ["a"]


async def test_each_new_watch_leads_to_a_list_that_finds_missed_deletions_and_brings_nothing_back(world):
    server, store = world
    missed, raced = at(1, "missed"), at(2, "raced")
    await server.page(missed, raced, version="10")
    await store.synced.wait()

    with store.lister.watched_by_kopf():
        await server.idle()
        store.observe("DELETED", raced)
        store.observe("ADDED", at(12, "newer"))
        await server.page(raced, version="11")
        await until(lambda: "missed" not in names(store))
        store.observe("MODIFIED", missed)

    assert names(store) == ["newer"]


async def test_a_lagging_watch_brings_back_nothing_that_a_new_leaders_list_found_deleted(world):
    server, store = world
    await server.page(at(1, "a"), version="10")
    await store.synced.wait()

    await asyncio.gather(store.lister.list_until_done(), server.page(version="20"))
    store.observe("MODIFIED", at(15, "a", cpu="8"))
    store.observe("ADDED", at(16, "never-seen"))

    assert names(store) == []


async def test_while_kopf_has_no_watch_lists_keep_an_optional_store_current_through_a_404(world, monkeypatch):
    monkeypatch.setattr("berth_core.runtime.informer._ABSENT_RETRY", 0.01)
    monkeypatch.setattr(custom_resources, "_WATCH_PATIENCE", 0.01)
    server, store = world
    store.optional = True
    await server.reply(404)
    await store.synced.wait()

    await server.page(node_document("a"))
    await server.reply(404)
    await server.page(node_document("a"))
    await server.idle()

    assert store.heard == [(None, "uid-a"), ("uid-a", None), (None, "uid-a")]


async def test_a_new_leader_does_not_wait_for_a_deleted_crd_and_keeps_none_of_its_objects(world):
    server, store = world
    await server.page(at(1, "a"), version="10")
    await store.synced.wait()

    async with asyncio.timeout(4):
        await asyncio.gather(store.lister.list_until_done(), server.reply(404))

    assert names(store) == []

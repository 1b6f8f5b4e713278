"""The order in which kopf gets a watch's events."""

import asyncio
import json

import msgspec
import pytest

from berth_core.kube.client import ApiError, WatchEvent
from berth_operator.framework.fair_events import fairly


async def watch(*changes, then=None):
    for version, (kind, key, uid) in enumerate(changes, 1):
        namespace, name = key.split("/")
        metadata = {"namespace": namespace, "name": name, "uid": uid, "resourceVersion": str(version)}
        yield WatchEvent(kind, msgspec.Raw(json.dumps({"metadata": metadata})))
    if then:
        await then()


def brief(event):
    metadata = json.loads(bytes(event.object))["metadata"]
    return event.type, metadata["uid"], int(metadata["resourceVersion"])


async def test_an_event_behind_a_flood_comes_second_and_the_next_watch_starts_after_it():
    flood = [("ADDED", f"loud/{number}", str(number)) for number in range(100)]

    seen = [brief(each) async for each in fairly(watch(*flood, ("ADDED", "quiet/a", "a")))]

    assert seen[:3] == [("ADDED", "0", 1), ("ADDED", "a", 101), ("ADDED", "1", 2)]
    assert (len(seen), seen[-1]) == (102, ("BOOKMARK", "a", 101))


async def test_an_object_gets_its_newest_event_and_leaves_before_its_namesake_comes():
    changes = [("ADDED", "n/a", "old"), ("MODIFIED", "n/a", "old"), ("DELETED", "n/a", "old"), ("ADDED", "n/a", "new")]

    seen = [brief(each) async for each in fairly(watch(*changes))]

    assert seen[:-1] == [("DELETED", "old", 3), ("ADDED", "new", 4)]


async def test_an_error_comes_after_the_events_before_it():
    async def fail():
        raise ApiError(410, "too old")

    events = fairly(watch(("ADDED", "n/a", "a"), then=fail))

    assert [brief(await anext(events))[0] for _ in range(2)] == ["ADDED", "BOOKMARK"]
    with pytest.raises(ApiError, match="too old"):
        await anext(events)


async def test_an_event_comes_while_the_watch_is_open_and_closing_leaves_no_task():
    events = fairly(watch(("ADDED", "n/a", "a"), then=asyncio.Event().wait))

    assert brief(await anext(events)) == ("ADDED", "a", 1)
    await events.aclose()
    await asyncio.sleep(0)
    assert asyncio.all_tasks() == {asyncio.current_task()}

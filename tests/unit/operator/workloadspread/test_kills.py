"""The whole controller, killed at each of its writes in turn."""

import asyncio
import itertools

import pytest

from berth_core.kube.client import ApiError
from berth_operator.workloadspread import gate
from tests.support.migration_world import JOBS
from tests.support.spread import is_ready
from tests.support.spread_world import MOST_ON_SPOT, TRACKING, World

pytestmark = pytest.mark.looptime


@pytest.mark.parametrize("kind", ["ReplicaSet", "Job"])
async def test_a_kill_at_any_write_of_a_burst_and_a_failover_exceeds_no_maximum_and_strands_no_pod(monkeypatch, kind):
    for number in range(1, 100):
        async with World(monkeypatch, kind, 5, seed=number, open=["demand"]) as world:
            world.kill_after(number)
            await world.pass_time(9)

        assert [pod["spec"]["nodeName"] for pod in world.pods.values()] == ["demand"] * 5, number
        assert (world.most_on_spot, len(world.deleted())) == (MOST_ON_SPOT, MOST_ON_SPOT), number
        assert not any(pod["metadata"].get("finalizers") for pod in world.deleted()), number
        if world.writes < number:
            break
    assert 11 < number < 99


async def test_a_kill_at_any_write_of_a_rollout_and_a_scale_down_keeps_the_split_with_no_pod_moved(monkeypatch):
    for number in itertools.count(1):
        async with World(monkeypatch, "Deployment", 5, seed=number) as world:
            await world.pass_time(1)
            world.kill_after(number)
            world.roll_out()
            await world.pass_time(4)
            assert (world.nodes(), len(world.deleted())) == ({"spot": 3, "demand": 2}, 5), number
            world.scale(4)
            await world.pass_time(1)

        assert (world.nodes(), len(world.deleted())) == ({"spot": 3, "demand": 1}, 6), number
        assert (world.most_on_spot, world.objects[JOBS]) == (MOST_ON_SPOT, {}), number
        if world.writes < number:
            break
    assert number > 7


@pytest.mark.slow
async def test_a_kill_at_any_write_of_a_failback_exceeds_no_maximum_and_loses_no_ready_pod(monkeypatch):
    failback = {"failback": {"afterSeconds": 0, "maxSurge": 2}}
    for number in itertools.count(1):
        async with World(monkeypatch, "Deployment", 4, seed=number, open=["demand"], adaptive=failback) as world:
            await world.pass_time(5)
            assert world.nodes() == {"demand": 4}
            world.ready.clear()
            world.kill_after(number)
            world.set_open("spot", "demand")
            await world.pass_time(6)

        left = [pod["spec"]["nodeName"] for pod in world.deleted() if is_ready(pod)]
        assert (world.nodes(), left) == ({"spot": 3, "demand": 1}, ["demand"] * 3), number
        assert (world.most_on_spot, min(world.ready)) == (MOST_ON_SPOT, 4), number
        assert {world.state(job)[0] for job in world.objects[JOBS]} == {"Succeeded"}, number
        if world.writes < number:
            break
    assert number > 20


async def test_a_new_leader_counts_the_released_pods_that_its_watch_has_not_even_seen_created(monkeypatch):
    def delay_one(name, _):
        if name == "web-z":
            raise ApiError(503, "unavailable")

    def hand_over(*_):
        if world.subsets()["spot"] == MOST_ON_SPOT:
            world.after = world.admit = lambda *_: None
            world.kill()
            world.lagging.add("pods")
            world.delivered["pods"] = seen_by_the_standby
            world.start()

    async with World(monkeypatch, "ReplicaSet", 4) as world:
        monkeypatch.setattr(gate, "BATCH", 4)
        world.create_pod("web-z")
        seen_by_the_standby = len(world.log)
        world.keep_replicas()
        world.admit, world.after = delay_one, hand_over
        await asyncio.sleep(5)
        assert world.subsets() == {"spot": 3, None: 1}
        world.catch_up("pods")
        world.replicas = 5
        await world.pass_time(1)

    assert world.subsets() == {"spot": 3, "demand": 2}
    assert world.requests.count(("LIST", "pods", "", "")) == 2, "once by each leader"


@pytest.mark.parametrize("number", range(1, 9))
async def test_a_new_leader_whose_pods_lag_exceeds_no_maximum(monkeypatch, number):
    async with World(monkeypatch, "ReplicaSet", 2, seed=number) as world:
        world.keep_replicas()
        await asyncio.sleep(0.012)  # the first batch is a short one, so the two leaders' batches differ
        world.replicas = 8
        world.keep_replicas()
        world.lagging.add("pods")
        world.kill_after(number)
        await asyncio.sleep(1)
        world.catch_up("pods")
        await world.pass_time(1)

    assert (world.most_on_spot, world.subsets()) == (MOST_ON_SPOT, {"spot": 3, "demand": 5})


@pytest.mark.parametrize("seed", range(4))
async def test_a_release_whose_reply_is_lost_counts_though_the_watch_lags_and_more_pods_come(monkeypatch, seed):
    def lose_reply(method, kind, *_):
        if (method, kind) == ("PATCH", "pods") and world.subsets()["spot"] == MOST_ON_SPOT:
            world.after = lambda *_: None
            raise ApiError(0, "connection reset")

    async with World(monkeypatch, "ReplicaSet", 3, seed=seed) as world:
        world.keep_replicas()
        await asyncio.sleep(0.012)
        world.replicas = 12
        world.keep_replicas()
        world.lagging.add("pods")
        world.after = lose_reply
        await asyncio.sleep(1)

    assert world.subsets() == {"spot": 3, "demand": 9}


@pytest.mark.parametrize("killed", [False, True])
async def test_a_jobs_pod_that_gets_a_node_at_the_last_moment_stays_and_is_tracked(monkeypatch, killed):
    def bind(method, kind, name, _):
        if (method, kind) == ("PATCH", "pods") and not world.pods[name]["metadata"].get("finalizers"):
            world.after, world.open = lambda *_: None, ["spot"]
            world.schedule()
            if killed:
                world.kill()
                world.start()

    async with World(monkeypatch, "Job", 1, open=["demand"]) as world:
        world.after = bind
        await world.pass_time(6)

    assert not world.deleted()
    (pod,) = world.pods.values()
    assert (pod["spec"]["nodeName"], pod["metadata"]["finalizers"]) == ("spot", TRACKING)

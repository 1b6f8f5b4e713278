"""A preemption from the taint to its end, against an API server in memory."""

import asyncio
import contextlib
import time
from unittest.mock import AsyncMock

import pytest

from berth_core.apis import preemption
from berth_core.apis.config.settings import Settings
from berth_core.apis.podmigrationjob import plans
from berth_core.apis.taints import PREEMPTING
from berth_core.kube.client import ApiError
from berth_core.kube.dispatcher import Dispatcher
from berth_core.objects.records import timestamp
from berth_core.runtime.workqueue import Unschedulable
from berth_operator.framework.locks import LockSweeper
from berth_operator.framework.manager import Manager
from berth_operator.makeroom import handlers
from berth_operator.makeroom.defrag.method import AutomaticDefrag
from berth_operator.makeroom.defrag.planner.search import Proposal, SearchResult
from berth_operator.makeroom.defrag.search_runner import SearchRunner
from berth_operator.makeroom.waiting import WaitingPods
from tests.support.memory_cluster import MemoryCluster
from tests.support.objects import encoded, metadata
from tests.support.preemption import HIGH, LOW, MID, half_full, taint


class World:
    """The half-full node a, and a waiting pod that needs a zone of it."""

    def __init__(self, **settings):
        self.cluster = half_full(MemoryCluster(state_type=lambda api, **names: Manager(api, Dispatcher(api), **names)))
        self.pod = self.cluster.wait(8, priority=HIGH)
        self.settings, self.deleted, self.refused = settings, [], lambda method, path: False
        self._request, self.cluster.api.request = self.cluster.api.request, self._serve

    async def _serve(self, method, path, body=None, **options):
        if self.refused(method, path):
            raise ApiError(403, "forbidden")
        if method != "DELETE":
            return await self._request(method, path.removesuffix("/status"), body, **options)
        if "dryRun" not in body:
            self.deleted.append(path.rpartition("/")[2])
            self.cluster.change(self.named(self.deleted[-1]), {"metadata": {"deletionTimestamp": timestamp(0)}})
        return b"{}"

    def named(self, name):
        return self.cluster.pods.get(f"default/{name}")

    @property
    def tainted(self):
        return [node.key for node in self.cluster.nodes.values() if PREEMPTING.owner(node) == self.pod.uid]

    def events(self, reason):
        return [each["message"] for each in self.cluster.api.created if each.get("reason") == reason]

    def victims_leave(self, *, publish=True):
        for name in self.deleted:
            self.cluster.delete(self.named(name), publish=publish)

    @contextlib.asynccontextmanager
    async def operator(self, migration=None, **more):
        migration = {"reservation": {"fenceSeconds": 0.02}} | (migration or {})
        settings = Settings.model_validate({"preemption": self.settings, "migration": migration, **more})
        self.manager = manager = self.cluster.cluster_state
        manager.shared(LockSweeper)
        handlers.set_up(manager, settings)
        task = asyncio.create_task(manager.lead())
        try:
            yield
        finally:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task


async def until(probe):
    deadline = time.monotonic() + 20
    while not probe():
        assert time.monotonic() < deadline
        await asyncio.sleep(0.005)


async def test_the_node_is_kept_from_before_the_evictions_until_the_pod_is_bound():
    world = World()
    async with world.operator():
        await until(lambda: len(world.events("Preempted")) == 2)
        assert (world.tainted, world.named("large").nominated_node) == (["a"], "a")
        assert world.events("Preempting") == ["node a admits it without 2 pods of lower priority"]
        world.victims_leave()
        world.cluster.change(world.pod, {"spec": {"nodeName": "a"}})
        await until(lambda: not world.tainted)
    assert (len(world.deleted), world.events("PreemptionFailed")) == (2, [])


async def test_a_pod_that_leaves_the_room_unused_is_marked_and_preempts_no_more():
    world = World(bindSeconds=0.05)
    async with world.operator():
        await until(lambda: len(world.deleted) == 2)
        world.victims_leave()
        await until(lambda: world.events("PreemptionFailed"))
    assert world.events("PreemptionFailed")[0].startswith("NotPlaced")
    assert (world.tainted, world.named("large").annotations[preemption.IN_VAIN]) == ([], "a")


@pytest.mark.parametrize("outcome", ["RoomLost", "TimedOut"])
async def test_a_node_whose_room_is_taken_or_never_comes_is_opened_with_no_further_victim(outcome):
    world = World(leaveSeconds=30 if outcome == "RoomLost" else 0.05)
    async with world.operator():
        await until(lambda: len(world.deleted) == 2)
        if outcome == "RoomLost":
            world.victims_leave()
            world.cluster.run("thief", "a", 5, priority=LOW)
        await until(lambda: world.events("PreemptionFailed"))
    assert (world.events("PreemptionFailed")[0].partition(":")[0], world.tainted) == (outcome, [])
    assert len(world.deleted) == 2


async def test_victims_that_are_slow_to_leave_cost_no_pod_on_another_node():
    world = World(leaveSeconds=0.05)
    half_full(world.cluster, "b", MID)
    async with world.operator():
        await until(lambda: world.events("PreemptionFailed"))
        assert isinstance(await world.manager.shared(WaitingPods).reconcile(world.pod.key), Unschedulable)
        assert (len(world.deleted), world.tainted) == (2, [])


async def test_nobody_goes_while_the_data_lacks_a_pod_and_another_node_is_tried_if_it_stays_so():
    world = World(settleSeconds=0.4)
    half_full(world.cluster, "b", MID)
    world.cluster.run("new", "a", 1, priority=HIGH, publish=False)
    async with world.operator():
        await until(lambda: len(world.deleted) == 2)
    assert ({name[0] for name in world.deleted}, world.tainted) == ({"b"}, ["b"])
    assert world.events("PreemptionFailed")[0].startswith("Unsettled")


async def test_the_last_check_sees_a_pod_that_the_watches_do_not_show_yet():
    world = World()
    cluster = world.cluster

    def arrive(kind):
        if kind == "NodeResourceTopology":
            cluster.api.before_read = lambda kind: None
            cluster.run("late", "a", 1, priority=HIGH)

    cluster.api.before_read = arrive
    async with world.operator():
        await until(lambda: len(world.deleted) == 2)
    assert sorted(world.deleted) == ["a3", "a4"]


async def test_nobody_goes_if_one_victim_cannot_be_deleted():
    world = World()
    world.refused = lambda method, path: method == "DELETE" and path.endswith(("a2", "a4"))
    async with world.operator():
        await until(lambda: world.events("PreemptionFailed"))
    assert (world.deleted, world.tainted) == ([], [])


async def test_a_node_is_opened_again_if_the_victims_cannot_be_marked():
    world = World(settleSeconds=0.2)
    world.refused = lambda method, path: path.endswith("/status") and "large" not in path
    async with world.operator():
        await until(lambda: world.events("PreemptionFailed"))
    assert (world.deleted, world.tainted) == ([], [])


async def test_a_list_of_victims_that_the_pods_owner_wrote_evicts_nobody_needlessly():
    world = World()
    rock = world.cluster.run("rock", "a", 1, priority=HIGH)
    forged = ",".join([rock.uid, *(f"uid-a{number}" for number in (1, 2, 3, 4))])
    patch = {
        "metadata": {"annotations": {preemption.VICTIMS: forged}},
        "spec": {"tolerations": [{"operator": "Exists"}]},
    }
    world.cluster.change(world.pod, patch)
    taint(world.cluster, "a", PREEMPTING, world.pod.uid)
    async with world.operator():
        await until(lambda: len(world.events("Preempted")) == 2)
    assert sorted(world.deleted) == ["a3", "a4"]


async def test_the_pods_owner_cannot_pick_protected_victims_once_the_node_is_tainted():
    world = World()
    world.cluster.budget("protected", 0, "a1", "a2")
    forged = {"metadata": {"annotations": {preemption.VICTIMS: "uid-a1,uid-a2"}}}
    world.cluster.nodes.subscribe(lambda old, new: world.cluster.change(world.pod, forged))
    async with world.operator():
        await until(lambda: len(world.events("Preempted")) == 2)
    assert sorted(world.deleted) == ["a3", "a4"]
    assert preemption.victims_of(world.named("large")) == {"uid-a3", "uid-a4"}


@pytest.mark.parametrize(
    ("asks", "chooser"),
    [
        ({"cpu": 8}, preemption.OPERATOR),
        ({"cpu": 9}, preemption.SCHEDULER),
        ({"cpu": 8, "schedulerName": "other"}, preemption.SCHEDULER),
    ],
)
async def test_the_extender_is_answered_and_a_pod_that_gets_no_victims_is_handed_back(asks, chooser):
    world = World()
    world.cluster.wait(
        priority=HIGH, patch={"metadata": {"annotations": {preemption.CHOOSER: preemption.ASKED}}}, **asks
    )
    async with world.operator():
        await until(lambda: world.deleted or world.named("large").annotations[preemption.CHOOSER] == "Scheduler")
    assert world.named("large").annotations[preemption.CHOOSER] == chooser


async def test_a_dry_run_only_says_what_would_happen():
    world = World()
    async with world.operator({"dryRun": True}):
        await until(lambda: world.events("PreemptionDryRun"))
    assert (world.deleted, world.tainted) == ([], [])


async def test_a_dry_run_ends_a_preemption_that_was_under_way():
    world = World()
    world.cluster.change(world.pod, {"spec": {"tolerations": [{"operator": "Exists"}]}})
    taint(world.cluster, "a", PREEMPTING, world.pod.uid)
    async with world.operator({"dryRun": True}):
        await until(lambda: world.deleted or not world.tainted)
    assert (world.deleted, world.tainted) == ([], [])


async def test_an_operator_that_may_not_mark_victims_closes_no_node(caplog):
    world = World()
    world.refused = lambda method, path: path.endswith("/status")
    async with world.operator():
        await until(lambda: "forbidden" in caplog.text)
    assert (world.deleted, world.tainted) == ([], [])


async def test_where_preemption_is_off_the_operator_runs_on_and_removes_what_was_left():
    world = World(enabled=False)
    taint(world.cluster, "a", PREEMPTING, world.pod.uid)
    async with world.operator():
        await until(lambda: not world.tainted)
    assert (world.manager.shared(LockSweeper).locks.get(PREEMPTING), world.deleted) == (None, [])


@pytest.mark.parametrize("search_ends", [False, True], ids=["during the search", "during its pause"])
async def test_a_preemptor_does_not_wait_for_a_plan_search(monkeypatch, search_ends):
    world, searched, ahead = World(), [], [0.0]
    cluster = world.cluster
    cluster.delete(world.pod)
    cluster.namespaces.put(encoded({"metadata": metadata("default", labels={plans.OPT_IN: plans.ENABLED})}))
    cluster.wait(5, name="lowly", priority=LOW)
    monkeypatch.setattr(cluster.cluster_state, "clock", lambda: time.monotonic() + ahead[0])

    async def long_search(_, pod):
        searched.append(pod.name)
        ahead[0] += 3600
        if not search_ends:
            await asyncio.Event().wait()
        return Proposal(pod=pod, result=SearchResult.CUT_SHORT, message="out of time")

    monkeypatch.setattr(SearchRunner, "propose", long_search)
    async with world.operator(defrag={"automatic": True, "waitSeconds": 0}):
        await until(lambda: searched)
        cluster.wait(world.pod.spec.requests["cpu"] // 1000, priority=HIGH)
        await until(lambda: len(world.deleted) == 2)
    assert searched == ["lowly"]


async def test_no_plan_is_stored_for_a_pod_that_began_to_preempt_during_the_search(monkeypatch):
    world, ended = World(), []
    cluster = world.cluster
    cluster.namespaces.put(encoded({"metadata": metadata("default", labels={plans.OPT_IN: plans.ENABLED})}))
    cluster.change(world.pod, {"spec": {"preemptionPolicy": "Never"}})

    async def overtaken(_, pod):
        cluster.change(pod, {"spec": {"preemptionPolicy": None}})
        await until(lambda: world.tainted)
        ended.append(pod.name)
        return Proposal(
            pod=pod, result=SearchResult.PLANNED, message="", source=cluster.defrag_state.snapshots.node("a")
        )

    stored = AsyncMock()
    monkeypatch.setattr(SearchRunner, "propose", overtaken)
    monkeypatch.setattr(AutomaticDefrag, "_store", stored)
    monkeypatch.setattr(Proposal, "as_plan", lambda _: None)
    async with world.operator(defrag={"automatic": True, "waitSeconds": 0}):
        await until(lambda: ended)
    stored.assert_not_called()

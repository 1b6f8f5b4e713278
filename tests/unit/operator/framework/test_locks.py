"""The life cycle of a node lock, for each kind of temporary taint."""

import asyncio

import pytest

from berth_core.apis import taints
from berth_core.kube.dispatcher import Dispatcher
from berth_operator.framework.locks import LockSweeper, NodeLock
from berth_operator.framework.manager import Manager
from tests.support.memory_cluster import MemoryCluster
from tests.support.preemption import taint

pytestmark = [pytest.mark.looptime, pytest.mark.parametrize("kind", taints.ALL, ids=lambda kind: kind.key)]
FOREIGN = {"key": "spot", "effect": "NoSchedule"}


@pytest.fixture
async def cluster():
    def manager(api, **names):
        return Manager(api, Dispatcher(api), clock=lambda: asyncio.get_running_loop().time(), **names)

    cluster = MemoryCluster(state_type=manager)
    cluster.node("a", 8, patch={"spec": {"taints": [FOREIGN]}})
    return cluster


async def lead_for(cluster, seconds):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(cluster.cluster_state.lead(), seconds)


async def test_a_lock_has_one_owner_settles_and_goes_once_it_is_not_needed(cluster, kind):
    needed = {"first"}
    lock = NodeLock(cluster.cluster_state, kind, 3, lambda _, owner: owner in needed)
    await lock.acquire("a", "first")
    await lock.acquire("a", "second")
    lock.release("a")
    await lead_for(cluster, 1)
    assert (kind.owner(cluster.nodes.get("a")), lock.settles_in("a")) == ("first", pytest.approx(2))

    needed.clear()
    await lead_for(cluster, 1)
    assert cluster.documents["Node", "a"]["spec"]["taints"] == [FOREIGN]


async def test_the_lock_of_a_feature_that_is_switched_off_is_removed(cluster, kind):
    taint(cluster, "a", kind, "left")
    cluster.cluster_state.shared(LockSweeper)
    await lead_for(cluster, 1)
    assert not cluster.nodes.get("a").taints


@pytest.mark.parametrize(("seconds", "owner"), [(9, "stuck"), (11, None)])
async def test_a_needed_lock_is_removed_at_its_time_limit(cluster, kind, seconds, owner):
    await NodeLock(cluster.cluster_state, kind, 0, lambda *_: True, longest_seconds=10).acquire("a", "stuck")
    await lead_for(cluster, seconds)
    assert kind.owner(cluster.nodes.get("a")) == owner

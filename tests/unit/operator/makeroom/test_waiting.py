"""The order in which waiting pods are searched for."""

import pytest

from berth_core.kube.dispatcher import Dispatcher
from berth_operator.framework.manager import Manager
from berth_operator.makeroom.waiting import WaitingPods
from tests.support.memory_cluster import MemoryCluster


@pytest.mark.parametrize(
    "enter", [lambda q, key: q.add_after(key, 0), lambda q, key: q.wake(key)], ids=["timer", "wake"]
)
async def test_a_pod_has_its_priority_however_it_enters_the_queue(enter):
    cluster = MemoryCluster(state_type=lambda api, **names: Manager(api, Dispatcher(api), **names))
    queue = WaitingPods(cluster.cluster_state).queue
    low, high = cluster.wait(1, name="low", priority=1), cluster.wait(1, name="high", priority=2)

    queue.add(low.key, low.spec.priority)
    enter(queue, high.key)

    assert [queue.pop(), queue.pop()] == [high.key, low.key]

"""The order in which waiting pods are searched for."""

import pytest
from prometheus_client import REGISTRY

from berth_core.apis.podmigrationjob import plans
from berth_core.kube.dispatcher import Dispatcher
from berth_operator.framework.manager import Manager
from berth_operator.makeroom.defrag.method import AutomaticDefrag
from berth_operator.makeroom.waiting import RoomMethod, WaitingPods
from tests.support.memory_cluster import MemoryCluster
from tests.support.objects import encoded, metadata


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


async def test_the_pods_that_may_get_a_plan_are_counted_apart():
    cluster = MemoryCluster(state_type=lambda api, **names: Manager(api, Dispatcher(api), **names))
    cluster.namespaces.put(encoded({"metadata": metadata("default", labels={plans.OPT_IN: plans.ENABLED})}))
    waiting = AutomaticDefrag(cluster.cluster_state, cluster.defrag_state).waiting
    cluster.wait(1)
    waiting.start()
    waiting.queue.add(cluster.wait(1, name="other", patch={"metadata": {"namespace": "shop"}}).key)

    def depth(queue):
        return REGISTRY.get_sample_value("berth_queue_depth", {"queue": queue, "state": "active"})

    assert (depth("preemptors"), depth("defrag_pods")) == (2, 1)


async def test_a_method_that_fails_does_not_keep_the_pod_from_the_next():
    cluster, offered = MemoryCluster(state_type=lambda api, **names: Manager(api, Dispatcher(api), **names)), []

    class Failing(RoomMethod):
        def start(self):
            pass

        def wants(self, pod):
            return True

        async def make_room(self, pod):
            offered.append(self)
            if len(offered) == 1:
                raise ValueError("the search failed")

    methods = [Failing(cluster.cluster_state), Failing(cluster.cluster_state)]

    with pytest.raises(ValueError, match="the search failed"):
        await methods[0].waiting.reconcile(cluster.wait(1).key)
    assert offered == methods

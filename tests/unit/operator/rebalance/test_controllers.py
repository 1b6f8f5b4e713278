import gc
import time

import pytest
from prometheus_client import REGISTRY

from berth_core.apis import rebalance
from berth_core.apis.rebalance import Purpose
from berth_core.kube.dispatcher import Dispatcher
from berth_core.objects.records import timestamp
from berth_operator.framework.manager import Manager
from berth_operator.offline import PlanScope, Simulation
from berth_operator.rebalance.automatic import AutomaticBalance
from berth_operator.rebalance.cordons import ConsolidatedNodes
from tests.support.balance.memory import WAITING, Fleet, spread
from tests.support.objects import Clock, metadata, pod_document


class Operated(Fleet):
    def __init__(self, **settings):
        self.clock = Clock()
        super().__init__(
            state_type=lambda api, **names: Manager(api, Dispatcher(api), clock=self.clock, **names), **settings
        )

    def job(self, document, **status):
        stamp = metadata(document["metadata"]["name"], creationTimestamp=timestamp(time.time() + 1))
        self.put(self.cluster.migration_jobs, document | {"metadata": document["metadata"] | stamp, "status": status})

    def new_jobs(self):
        made = [each for each in self.api.created if each["kind"] == "PodMigrationJob"]
        self.api.created.clear()
        return made

    def cordoned(self):
        return {node.key for node in self.cluster.nodes.values() if node.cordoned}


async def being_emptied():
    """Node a1 is cordoned, with two pods. Returns their jobs too, which are not created."""
    fleet = Operated().node("a1", cpu=8).node("a2", cpu=8).app("big", "a2", cpu=3).app("x", "a1").app("y", "a1")
    plan = await fleet.state.consolidation(PlanScope())
    fleet.change(fleet.cluster.nodes, "a1", rebalance.cordon(time.time()))
    documents = [fleet.state.document(move, Purpose.CONSOLIDATION) for move in plan.next_moves]
    return fleet, ConsolidatedNodes(fleet.cluster), documents


@pytest.mark.parametrize("by_hand", [False, True])
async def test_a_failed_move_or_an_uncordon_gives_the_node_back_and_aborts_the_other_moves(by_hand):
    fleet, controller, (first, second) = await being_emptied()
    fleet.job(first)
    fleet.job(second)
    await controller.reconcile("")
    assert fleet.cordoned() == {"a1"}
    if by_hand:
        fleet.change(fleet.cluster.nodes, "a1", {"spec": {"unschedulable": None}})
    else:
        fleet.job(first, phase="Failed", reason="Timeout")
    await controller.reconcile("")
    assert (fleet.cordoned(), fleet.cluster.nodes.get("a1").annotations) == (set(), {})
    assert "berth.dev/abort" in fleet.cluster.migration_jobs.get(second["metadata"]["name"]).annotations


async def test_a_node_whose_jobs_never_came_is_given_back_but_anothers_cordon_stays():
    fleet, controller, _ = await being_emptied()
    fleet.node("a3", patch={"spec": {"unschedulable": True}})
    await controller.reconcile("")
    assert fleet.cordoned() == {"a1", "a3"}
    fleet.clock.advance(31)
    await controller.reconcile("")
    assert fleet.cordoned() == {"a3"}


@pytest.mark.parametrize(("cpus", "left"), [([3, 3], 1), ([6, 6], 0), ([1], 2), ([9], 2)])
async def test_only_as_many_nodes_are_uncordoned_as_waiting_pods_need(cpus, left):
    fleet = Operated().node("a1", cpu=1).node("a2", "a3", cpu=8)
    for name in ("a2", "a3"):
        fleet.change(fleet.cluster.nodes, name, rebalance.cordon(time.time()))
        taint = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
        fleet.change(fleet.cluster.nodes, name, {"spec": {"taints": [taint]}})
    for number, cpu in enumerate(cpus):
        fleet.put(fleet.cluster.pods, pod_document(f"new{number}", requests={"cpu": str(cpu)}, patch=WAITING))
    controller = ConsolidatedNodes(fleet.cluster)
    for _ in range(2):  # the second time, before the uncordoned nodes have lost their taint
        await controller.reconcile("")
        assert len(fleet.cordoned()) == left


async def test_the_automatic_mode_lets_a_node_settle_runs_one_round_and_backs_off_after_failures():
    fleet = Operated(rebalance={"automatic": True}).node("a1").app("web", "a1 a1", spread("web"))
    (controller := AutomaticBalance(fleet.cluster, fleet.state)).start()

    async def jobs_after(seconds):
        fleet.clock.advance(seconds)
        await controller.reconcile("cluster")
        return fleet.new_jobs()

    assert await jobs_after(1000) == []
    fleet.node("b1")
    assert await jobs_after(299) == []
    (job,) = await jobs_after(2)
    for pause in (60, 120):
        assert await jobs_after(1) == []
        fleet.job(job)
        assert await jobs_after(100) == []
        fleet.job(job, phase="Failed", reason="Timeout")
        assert await jobs_after(1) == await jobs_after(pause - 1) == []
        assert REGISTRY.get_sample_value("berth_backed_off_workloads") == 1
        (job,) = await jobs_after(2)
        assert REGISTRY.get_sample_value("berth_backed_off_workloads") == 0


async def lopsided():
    """The automatic mode has just made the one job that `web` needs."""
    fleet = Operated(rebalance={"automatic": True, "settleSeconds": 0}).node("a1", "b1")
    (controller := AutomaticBalance(fleet.app("web", "a1 a1", spread("web")).cluster, fleet.state)).start()

    async def jobs_after(seconds):
        fleet.clock.advance(seconds)
        await controller.reconcile("cluster")
        return fleet.new_jobs()

    (job,) = await jobs_after(1)
    return fleet, job, jobs_after


async def test_a_job_that_never_ends_holds_other_workloads_up_for_one_round_only():
    fleet, job, jobs_after = await lopsided()
    fleet.job(job)
    fleet.app("shop", "a1 a1", spread("shop"))
    assert await jobs_after(1) == await jobs_after(119) == []
    assert [each["spec"]["podRef"]["name"][:4] for each in await jobs_after(2)] == ["shop"]


@pytest.mark.parametrize(("landed", "at_once"), [("b1", 1), ("a1", 0)])
async def test_a_move_that_succeeds_on_another_node_than_its_target_was_in_vain(landed, at_once):
    fleet, job, jobs_after = await lopsided()
    fleet.job(job, phase="Succeeded", nodeName=landed)
    assert len(await jobs_after(1)) == at_once


async def test_a_plan_leaves_no_simulation_in_memory():
    def simulations():
        return sum(type(each) is Simulation for each in gc.get_objects())

    gc.collect()
    before = simulations()
    await lopsided()
    assert simulations() == before

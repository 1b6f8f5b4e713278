"""Karpenter's drift, consolidation and expiry keep replicas in their subset, and an interruption does not."""

import asyncio

import pytest

from berth_core.apis.config.on_drain import KARPENTER_TAINT
from berth_core.apis.config.settings import Settings
from berth_core.apis.podmigrationjob import jobs
from berth_core.apis.podmigrationjob.names import JobReason
from berth_core.kube import mergepatch
from berth_core.kube.resources import MIGRATION_JOBS, NODE_CLAIMS, NODES
from berth_core.objects.records import timestamp
from berth_operator.framework.retirements import Retirements
from berth_operator.migration.on_drain.decisions import INTENT
from berth_operator.subsets.controller import ClusterFacts
from tests.support.spread_world import World
from tests.support.united import adaptive, manifest, subset
from tests.support.united_simulation import START, Simulation

TAINTED = {"spec": {"taints": [{"key": KARPENTER_TAINT, "effect": "NoSchedule"}]}}
DELETED = {"metadata": {"deletionTimestamp": timestamp(START)}}
RECLAIMED = {"spec": {"taints": [*TAINTED["spec"]["taints"], {"key": "aws-node-termination-handler/spot-itn"}]}}
ORDERS = pytest.mark.parametrize(
    ("changes", "fails_over"),
    [([TAINTED], False), ([TAINTED, DELETED], False), ([DELETED, TAINTED], True), ([TAINTED, RECLAIMED], True)],
    ids=["successor on its way", "successor there", "interruption", "another notice as well"],
)


class OnDrain(Simulation):
    """Its operator also sees jobs and NodeClaims."""

    def restart(self):
        super().restart()
        self.manager.shared(Retirements).read_claims()
        self.manager.shared(ClusterFacts).configure(Settings())
        self._stores = {store.resource: store for store in self.manager.stores}

    def surge_without_room(self):
        for pod in self.running():
            job = jobs.document(pod.name, f"default/{pod.name}", "", intent=INTENT, ttl="1h")
            rest = {"metadata": {"creationTimestamp": timestamp(self.now)}}
            status = {"phase": "Running", "reason": JobReason.UNSCHEDULABLE}
            self.put(MIGRATION_JOBS, mergepatch.apply(job, rest | {"status": status}))


def on_spot(simulation=Simulation):
    return simulation({"a1": 4, "b1": 4}, manifest(4, [subset("a"), subset("b")], strategy=adaptive(30))).run(5)


def change(world, *patches):
    for patch in patches:
        world.put(NODES, mergepatch.apply(world.live[NODES, "a1"], patch))


@ORDERS
def test_a_united_deployment_fails_over_only_if_the_node_is_taken_away(changes, fails_over):
    world = on_spot()

    change(world, *changes)

    assert world.run(1).split() == (4, 4 * fails_over)
    assert world.run(60).split() == ((0, 4) if fails_over else (4, 0))


@ORDERS
@pytest.mark.looptime
async def test_a_workload_spread_fails_over_only_if_the_node_is_taken_away(monkeypatch, changes, fails_over):
    async with World(monkeypatch, "Deployment", 4) as world:
        await world.pass_time(3)
        world.open = ["demand"]
        for patch in changes:
            world.patch("nodes", "spot", patch)
        await asyncio.sleep(2)
        await world.pass_time(5)

    assert world.nodes() == ({"demand": 4} if fails_over else {"spot": 3, "demand": 1})


def test_only_its_node_claim_shows_that_a_node_has_expired():
    world = on_spot(OnDrain)
    metadata = {"name": "claim", "creationTimestamp": timestamp(START - 3600)} | DELETED["metadata"]
    world.put(NODE_CLAIMS, {"metadata": metadata, "spec": {"expireAfter": "1h"}, "status": {"nodeName": "a1"}})

    change(world, DELETED, TAINTED)

    assert world.run(60).split() == (4, 0)


def test_surges_wait_for_the_successor_and_fail_over_only_if_they_lack_room_long_after_the_deletion():
    world = on_spot(OnDrain)
    change(world, TAINTED)
    world.surge_without_room()
    assert world.run(100).split() == (4, 0)

    change(world, DELETED)

    assert world.run(28).split() == (4, 0)
    assert world.run(3).split() == (4, 4)

"""How a drain measures a Deployment that has several ReplicaSets."""

import asyncio
import math
from types import SimpleNamespace

import pytest

from berth_cli.migration.shortages import WorkloadWatch
from tests.support.migration_workloads import READY, UNREADY
from tests.support.objects import pod


def replica(name, revision, *, ready=True):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"web-{revision}", "uid": revision}
    metadata = {"labels": {"pod-template-hash": revision}, "ownerReferences": [owner | {"controller": True}]}
    return pod(name, node="a", patch={"metadata": metadata} | (READY if ready else UNREADY))


async def watching(*present):
    watch, synced = WorkloadWatch(None, None), asyncio.Event()
    synced.set()
    watch._informers["default"] = SimpleNamespace(synced=synced, values=lambda: present)
    await watch.add(present)
    return watch


@pytest.mark.parametrize(("successor", "blamed"), [("v2", True), ("v3", False)])
async def test_only_a_rollout_that_is_under_way_excuses_a_pods_loss(successor, blamed):
    watch = await watching(first := replica("first", "v1"))
    watch._changed(None, second := replica("second", "v2"))
    watch._changed(first, None)
    assert watch.shortages() == []

    watch._changed(second, None)
    watch._changed(None, replica("third", successor, ready=False))

    assert watch.was_short(second, watch.left_exposed_at(second, ""), math.inf) is blamed
    assert [(each.workload, each.ongoing) for each in watch.shortages()] == [("Deployment default/web", True)]


async def test_a_scale_down_beside_a_stuck_rollout_is_no_shortage():
    watch = await watching(replica("stays", "v1"), goes := replica("goes", "v1"), replica("bad", "v2", ready=False))

    watch._changed(goes, None)

    assert watch.shortages() == []

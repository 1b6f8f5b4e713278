import asyncio

import pytest

from berth_core.apis import taints
from berth_extender.filters.taint_filter import KEPT_FOR_ANOTHER
from tests.support.extender import Rig

pytestmark = [pytest.mark.looptime, pytest.mark.parametrize("kind", taints.ALL, ids=lambda kind: kind.key)]


def tainted(kind, holder):
    return {"spec": {"taints": [{"key": kind.key, "value": holder, "effect": "NoSchedule"}]}}


def tolerating(kind, holder):
    return [{"key": kind.key, "operator": "Equal", "value": holder, "effect": "NoSchedule"}]


@pytest.mark.parametrize("cpus", [0, 2], ids=["best effort", "pinned"])
async def test_a_taint_set_after_the_filter_stops_the_binding_of_all_but_its_holders_pod(kind, cpus):
    async with Rig().running() as rig:
        rig.add_node("n1", 8, 8)
        rig.create("rival", cpus)
        rig.create("anothers", cpus, tolerations=tolerating(kind, "another"))
        rig.create("awaited", cpus)
        for name in ("rival", "anothers", "awaited"):
            assert await rig.passes(name) == ["n1"]

        rig.add_node("n1", patch=tainted(kind, "holder"))
        rig.change("awaited", {"spec": {"tolerations": tolerating(kind, "holder")}})

        assert KEPT_FOR_ANOTHER in await rig.bind("rival")
        assert KEPT_FOR_ANOTHER in await rig.bind("anothers")
        assert await rig.bind("awaited") == ""
        assert [pod.name for pod in rig.pods.values() if pod.node_name] == ["awaited"]


async def test_a_pod_refused_for_a_taint_is_woken_when_it_goes(kind):
    async with Rig().running() as rig:
        rig.add_node("n1", 8, 8, patch=tainted(kind, "holder"))
        rig.create("a", 2)
        await rig.fail_attempt("a")
        await asyncio.sleep(5)
        assert rig.patches == []

        rig.add_node("n1")
        await asyncio.sleep(0.5)

        assert rig.patches == [("a", "n1")]
        assert await rig.bind("a") == ""


async def test_an_open_lock_keeps_only_the_zone_that_its_waiting_pod_needs(kind):
    async with Rig().running() as rig:
        rig.add_node("n1", 8, 8)
        rig.place("stays", 5)
        rig.place("victim", 4)
        rig.publish(3, 4, pods=["default/stays", "default/victim"])
        rig.terminate("victim")
        rig.create("awaited", 8, priority=10)
        taint = {"key": kind.key, "value": "uid-awaited", "effect": taints.OPEN}
        rig.add_node("n1", patch={"spec": {"taints": [taint]}})
        shared = [{"name": "app", "resources": {"requests": {"cpu": "52"}}}]
        rig.create("best-effort", 0)
        rig.create("other-zone", 3)
        rig.create("same-zone", 4)
        rig.create("too-large", 0, containers=shared)
        rig.create("more-important", 4, priority=11)

        others = ("best-effort", "other-zone", "same-zone", "too-large", "more-important")
        assert [name for name in others if not await rig.passes(name)] == ["same-zone", "too-large"]

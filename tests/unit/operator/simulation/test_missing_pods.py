"""A surge leaves the pods that controllers have lost their room in a quota."""

import pytest

from berth_operator.simulation.planner import MovePlanner
from tests.support.forecasts import Listing
from tests.support.objects import encoded, pod_document


def wants(listing, replicas, **spec):
    listing.put("statefulsets", "db", "default", spec={"replicas": replicas} | spec)


async def free_now(listing, **intent):
    found = await listing.drain("source", **intent)
    return {share.entry: share.free_now for share in found.outlooks["default/web-0"].quotas}


async def namespace(hard, *, lost, cpu=1):
    """One pod of web and four of db under a quota, after a plan and the loss of some of db's."""
    listing = Listing()
    listing.node("source", cpu=16)
    listing.node("spare", cpu=32)
    listing.deploy("web", ["source"])
    listing.deploy("db", ["spare"] * 4, cpu, kind="StatefulSet")
    listing.quota(hard, {})
    await free_now(listing)
    for number in range(4 - lost, 4):
        listing.state.pods.remove(f"default/db-{number}", listing.pod(f"db-{number}").uid)
    return listing


def first_pod_has_no_node(listing, reason):
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "statefulsets-db", "controller": True}
    status = {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "reason": reason}]}
    patch = {"metadata": {"ownerReferences": [owner], "uid": "again"}, "status": status}
    listing.state.pods.put(encoded(pod_document("db-0", patch=patch)))


@pytest.mark.parametrize("lost", [0, 1, 4])
@pytest.mark.parametrize("spare", [0, 1])
async def test_a_lost_pod_frees_nothing(spare, lost):
    assert await free_now(await namespace({"pods": str(5 + spare)}, lost=lost)) == {"pods": spare}


@pytest.mark.parametrize(("replicas", "free"), [(3, 2), (1, 3), (9, 1)])
async def test_room_is_kept_only_for_pods_that_the_controller_had_and_still_wants(replicas, free):
    listing = await namespace({"pods": "6"}, lost=2)

    wants(listing, replicas)

    assert await free_now(listing) == {"pods": free}


async def test_no_room_is_kept_once_patience_has_run_out():
    assert await free_now(await namespace({"pods": "5"}, lost=2), out_of_patience=True) == {"pods": 2}


async def test_a_pod_that_the_quota_no_longer_admits_takes_none():
    listing = await namespace({"pods": "4", "requests.cpu": "11"}, lost=2, cpu=4)

    assert await free_now(listing) == {"pods": 1, "requests.cpu": 2000}


@pytest.mark.parametrize(("policy", "free"), [("OrderedReady", 2), ("Parallel", 0)])
async def test_pods_that_wait_behind_one_with_no_node_take_none(policy, free):
    listing = await namespace({"pods": "5"}, lost=2)
    wants(listing, 4, podManagementPolicy=policy)

    first_pod_has_no_node(listing, "Unschedulable")

    assert await free_now(listing) == {"pods": free}


@pytest.mark.parametrize(
    ("change", "woken"),
    [
        (lambda listing: wants(listing, 5), False),
        (lambda listing: wants(listing, 2), True),
        (lambda listing: first_pod_has_no_node(listing, "SchedulerError"), False),
        (lambda listing: first_pod_has_no_node(listing, "Unschedulable"), True),
    ],
)
async def test_a_waiting_surge_is_woken_when_less_room_is_kept(change, woken):
    listing, told = await namespace({"pods": "5"}, lost=2), []
    first_pod_has_no_node(listing, "SchedulingGated")
    listing.state.shared(MovePlanner).follow(lambda: told.append(True))

    change(listing)

    assert bool(told) == woken

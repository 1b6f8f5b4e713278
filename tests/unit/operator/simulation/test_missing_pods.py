"""A surge leaves the pods that controllers have yet to create their room in a quota."""

import pytest

from berth_core.apis.podmigrationjob.names import Mode
from berth_operator.simulation.missing_pods import MissingPods
from tests.support.forecasts import Listing
from tests.support.objects import encoded, pod_document

PENDING = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


def namespace(hard, wants=4, *, cpu=1, **spec):
    """One pod of web and two of db, which wants more, under a quota."""
    listing = Listing()
    listing.node("source", cpu=16)
    listing.node("spare", cpu=16)
    listing.deploy("web", ["source"])
    listing.deploy("db", ["spare"] * 2, cpu, kind="StatefulSet")
    listing.put("statefulsets", "db", "default", spec={"replicas": wants} | spec)
    listing.quota(hard, {"pods": "3", "requests.cpu": str(1 + 2 * cpu)})
    return listing


async def free_now(listing):
    found = await listing.migrate("web-0", Mode.SURGE_FIRST)
    return {share.entry: share.free_now for share in found.outlooks["default/web-0"].quotas}


@pytest.mark.parametrize(("hard", "wants", "free"), [(5, 2, 2), (5, 3, 1), (5, 4, 0), (5, 9, 0), (6, 4, 1), (5, 1, 2)])
async def test_only_what_missing_pods_leave_is_free(hard, wants, free):
    assert await free_now(namespace({"pods": str(hard)}, wants)) == {"pods": free}


async def test_a_missing_pod_that_the_quota_has_no_room_for_takes_none():
    listing = namespace({"pods": "4", "requests.cpu": "11"}, cpu=4)

    assert await free_now(listing) == {"pods": 1, "requests.cpu": 2000}


async def test_another_namespaces_missing_pods_take_none():
    listing = namespace({"pods": "4"}, 2)
    listing.deploy("other", ["spare"], kind="StatefulSet", namespace="other")
    listing.put("statefulsets", "other", "other", spec={"replicas": 5})

    assert await free_now(listing) == {"pods": 1}


@pytest.mark.parametrize(("policy", "free"), [("OrderedReady", 2), ("Parallel", 0)])
async def test_pods_that_wait_behind_a_stuck_one_take_none(policy, free):
    listing = namespace({"pods": "5"}, podManagementPolicy=policy)
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "statefulsets-db", "controller": True}
    patch = {"metadata": {"ownerReferences": [owner]}, "status": {"phase": "Pending", "conditions": [PENDING]}}
    listing.state.pods.put(encoded(pod_document("db-1", patch=patch)))

    assert await free_now(listing) == {"pods": free}


async def test_a_controller_whose_every_pod_has_left_is_still_owed_their_room():
    listing = namespace({"pods": "4"}, 2)
    assert await free_now(listing) == {"pods": 1}

    for name in ("db-0", "db-1"):
        listing.state.pods.remove(f"default/{name}", listing.pod(name).uid)
    listing.quota({"pods": "4"}, {"pods": "1"})

    assert await free_now(listing) == {"pods": 1}


def test_a_scale_down_is_told_and_a_scale_up_is_not():
    listing, told = namespace({"pods": "4"}), []
    MissingPods(listing.state.owners).follow(lambda: told.append(wants))

    for wants in (5, 5, 2):
        listing.put("statefulsets", "db", "default", spec={"replicas": wants})

    assert told == [2]

"""Leader election on virtual time, with the default 15, 10 and 2 seconds."""

import asyncio
import copy

import pytest

from berth_core.errors import BerthError
from berth_core.kube.client import ApiError
from berth_core.runtime.lease import ElectionSettings, Lease, LeaseLostError
from tests.support.objects import encoded

pytestmark = pytest.mark.looptime


class Client:
    """One process's way to a shared, versioned Lease."""

    def __init__(self, stored):
        self.stored, self.hung, self.forbidden = stored, False, False

    async def get(self, resource, key):
        await asyncio.sleep(1000 if self.hung else 0.01)
        if self.forbidden:
            raise ApiError(403, "forbidden")
        return copy.deepcopy(self.stored) or None

    async def request(self, method, path, body):
        await asyncio.sleep(0.01)
        version = self.stored.get("metadata", {}).get("resourceVersion", 0)
        if body["metadata"].get("resourceVersion", 0) != version:
            raise ApiError(409, "conflict")
        self.stored.update(body, metadata={"resourceVersion": version + 1})
        return encoded(self.stored)


class Candidate:
    def __init__(self, stored):
        self.client = Client(stored)
        self.lease = Lease(self.client, "berth", ElectionSettings(), lambda: asyncio.get_running_loop().time())
        self.task, self.stalled_for = None, 0

    async def lead(self):
        await self.lease.acquire()
        await self.lease.keep(self.client, lambda: self.stalled_for)


@pytest.fixture
def stored():
    return {}


@pytest.fixture
async def pair(stored):
    candidates = [Candidate(stored), Candidate(stored)]
    yield candidates
    for candidate in candidates:
        candidate.task.cancel()


async def elected(pair):
    for candidate in pair:
        candidate.task = candidate.task or asyncio.create_task(candidate.lead())
    await asyncio.sleep(60)
    standby, leader = sorted(pair, key=lambda candidate: candidate.lease.owned())
    assert (leader.lease.owned(), standby.lease.owned()) == (True, False)
    return leader, standby


async def takeover_time(leader, standby):
    start = asyncio.get_running_loop().time()
    while not standby.lease.owned():
        await asyncio.sleep(0.05)
    assert not leader.lease.owned()
    return asyncio.get_running_loop().time() - start


async def test_a_standby_takes_over_from_a_silent_leader_after_the_lease_runs_out(pair):
    leader, standby = await elected(pair)
    leader.task.cancel()
    assert 13 <= await takeover_time(leader, standby) <= 17.5


async def test_a_released_lease_is_taken_at_once(pair):
    leader, standby = await elected(pair)
    leader.task.cancel()
    await leader.lease.release()
    assert await takeover_time(leader, standby) <= 1.1


async def test_a_hung_renewal_does_not_outlive_the_deadline(pair):
    leader, standby = await elected(pair)
    leader.client.hung = True
    with pytest.raises(LeaseLostError):
        await asyncio.wait_for(leader.task, 10)
    assert not standby.lease.owned()


async def test_a_busy_leader_keeps_the_lease_and_a_stuck_one_lets_it_go(pair):
    leader, standby = await elected(pair)
    leader.stalled_for = 20
    assert (await elected(pair))[0] is leader
    leader.stalled_for = 31
    assert await takeover_time(leader, standby) <= 17.5
    assert isinstance(leader.task.exception(), LeaseLostError)


async def test_one_hung_renewal_is_survived(pair):
    leader, _ = await elected(pair)
    leader.client.hung = True
    await asyncio.sleep(2.1)
    leader.client.hung = False
    assert (await elected(pair))[0] is leader


async def test_deleting_the_lease_makes_no_second_leader(pair, stored):
    leader, standby = await elected(pair)
    leader.client.hung = True
    stored.clear()
    assert await takeover_time(leader, standby) >= 13
    assert isinstance(leader.task.exception(), LeaseLostError)


async def test_a_release_gets_past_a_cancelled_renewal_that_still_lands(pair, stored):
    leader, standby = await elected(pair)
    leader.task.cancel()
    asyncio.get_running_loop().call_later(0.015, stored["metadata"].update, {"resourceVersion": 1000})
    await leader.lease.release()
    assert await takeover_time(leader, standby) <= 1.1


async def test_a_standby_outlasts_the_refusals_of_a_starting_api_server_but_not_lasting_ones(pair):
    _, standby = await elected(pair)
    for _ in range(2):
        standby.client.forbidden = True
        await asyncio.sleep(10)
        standby.client.forbidden = False
        await asyncio.sleep(10)
    assert not standby.task.done()
    standby.client.forbidden = True
    with pytest.raises(BerthError, match="RBAC"):
        await asyncio.wait_for(standby.task, 20)


async def test_a_lease_that_was_never_readable_is_an_error_at_once(stored):
    candidate = Candidate(stored)
    candidate.client.forbidden = True
    with pytest.raises(BerthError, match="RBAC"):
        await asyncio.wait_for(candidate.lead(), 1)

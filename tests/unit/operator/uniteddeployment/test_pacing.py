"""Which objects may be reconciled together, and how many requests each may have open."""

import asyncio
import contextlib
import random

import pytest

from berth_core.objects.records import Record
from berth_core.runtime import workers
from berth_core.runtime.workqueue import Backoff, Requeue, WorkQueue
from berth_operator.uniteddeployment import pacing
from berth_operator.uniteddeployment.template.limits import LARGE


class Passes:
    def __init__(self):
        self.woken, self.running = [], {}
        self.limiter = pacing.SizeLimiter(self.woken.append)

    def begin(self, key, size):
        if self.limiter.enter(Record(key=key, uid=key, version=1), size):
            self.running[key] = size
        return key in self.running

    def end(self, key):
        del self.running[key]
        self.limiter.leave(key)


@pytest.mark.parametrize(
    ("size", "subsets", "requests"), [(9_000, 3, 8), (10**6, 500, 8), (10**6, 20, 4), (10**7, 20, 1)]
)
def test_larger_workloads_are_written_fewer_at_a_time(size, subsets, requests):
    assert pacing.requests_at_a_time(size, subsets) == requests


def test_large_objects_go_one_by_one_and_hold_up_neither_small_ones_nor_another_namespace():
    passes = Passes()

    assert [passes.begin(f"a/large{n}", 2 * LARGE) for n in range(3)] == [True, False, False]
    assert all(passes.begin(f"a/small{n}", 10_000) for n in range(12))
    assert passes.begin("b/large", 2 * LARGE)

    passes.end("a/large0")
    assert passes.woken == ["a/large1"]
    assert (passes.begin("a/large0", 2 * LARGE), passes.begin("a/large1", 2 * LARGE)) == (False, True)


def test_one_slow_object_that_is_nearly_large_leaves_room_for_others():
    passes = Passes()

    assert [passes.begin(f"a/{n}", LARGE) for n in range(3)] == [True, True, False]


@pytest.mark.parametrize("seed", range(20))
def test_no_object_waits_for_ever_whatever_is_resized_or_deleted(seed):
    rng, passes, parked = random.Random(seed), Passes(), {}

    def attempt(key, size):
        parked.pop(key, None)
        if not passes.begin(key, size):
            parked[key] = size

    for _ in range(200):
        key = f"{rng.choice('ab')}/{rng.randrange(8)}"
        if rng.random() < 0.1:
            passes.limiter.leave(key)
            parked.pop(key, None)
        elif key in passes.running:
            passes.end(key)
        else:
            attempt(key, rng.choice([1000, LARGE // 3, LARGE, 2 * LARGE]))
    while passes.running or passes.woken:
        if passes.running:
            passes.end(next(iter(passes.running)))
        elif (key := passes.woken.pop()) in parked:
            attempt(key, parked[key])

    assert parked == {}


@pytest.mark.looptime
async def test_objects_that_keep_failing_back_off_though_they_wait_for_each_other():
    clock, passes = asyncio.get_running_loop().time, []
    queue = WorkQueue("test", clock=clock, error_backoff=Backoff(0.05, 10), unschedulable_backoff=Backoff(0.02, 0.1))
    limiter = pacing.SizeLimiter(queue.wake)

    async def fail(key):
        if not limiter.enter(Record(key=key, uid=key, version=1), 2 * LARGE):
            return pacing.WAITING
        await asyncio.sleep(0.5)
        passes.append(clock())
        limiter.leave(key)
        return Requeue("refused")

    queue.add("a/one")
    queue.add("a/two")
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(workers.work(queue, fail, workers=2), 120)

    assert 10 <= sum(at > passes[0] + 60 for at in passes) <= 14

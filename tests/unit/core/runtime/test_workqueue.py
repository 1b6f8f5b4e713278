"""The queue's properties, on a clock that only the test moves."""

import asyncio
import itertools
from dataclasses import dataclass

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from prometheus_client import REGISTRY

from berth_core.runtime.workers import work
from berth_core.runtime.workqueue import Backoff, QueueingHint, Requeue, RequeueAfter, State, Unschedulable, WorkQueue
from tests.support.objects import Clock

names = itertools.count()


@dataclass
class Freed:
    cause: str


def lacks(resource):
    return Unschedulable(QueueingHint(resource, lambda event: event.cause == resource))


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def queue(clock):
    return WorkQueue(f"test-{next(names)}", clock=clock)


def run(queue, key, error=None):
    queue.add(key)
    assert queue.pop() == key
    queue.done(key, error)


def drain(queue):
    keys = []
    while (key := queue.pop()) is not None:
        keys.append(key)
        queue.done(key)
    return keys


def test_repeated_adds_collapse(queue):
    for _ in range(5):
        queue.add("a")
    assert drain(queue) == ["a"]


def test_adds_during_flight_cause_one_more_run_and_no_second_worker(queue):
    queue.add("a")
    queue.pop()
    for _ in range(5):
        queue.add("a")
        queue.wake("a")
    assert queue.pop() is None
    queue.done("a")
    assert drain(queue) == ["a"]


@seed(1)
@settings(max_examples=150, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from("abc")), max_size=60))
def test_any_history_keeps_each_key_in_one_place_and_loses_no_add(steps):
    clock = Clock()
    queue = WorkQueue("random", clock=clock)
    flying, owed = set(), set()

    def pop():
        if (key := queue.pop()) is not None:
            assert key not in flying
            flying.add(key)
            owed.discard(key)

    for action, key in steps:
        if action in (0, 1):
            (queue.add, queue.wake)[action](key)
            owed.add(key)
        elif action == 2:
            queue.forget(key)
            owed.discard(key)
        elif action in (3, 4):
            pop()
        elif action in (5, 6, 7) and key in flying:
            flying.remove(key)
            queue.done(key, (None, OSError(), lacks("cpu"))[action - 5])
        elif action == 8:
            queue.announce(Freed("cpu"))
        else:
            clock.advance(1)
        assert sum(map(queue.depth, State)) == sum(queue.state(key) is not None for key in "abc")
        assert queue.depth(State.IN_FLIGHT) == len(flying)
    for key in flying:
        queue.done(key)
    clock.advance(10)
    assert owed <= set(drain(queue))


def test_priority_comes_first_then_arrival(queue):
    for key, priority in [("z-early", 0), ("urgent", 5), ("a-late", 0)]:
        queue.add(key, priority)
    assert drain(queue) == ["urgent", "z-early", "a-late"]


def test_a_batch_released_together_keeps_that_order(queue, clock):
    for key, priority in [("z", 0), ("a", 0), ("urgent", 5)]:
        queue.add(key, priority)
        queue.pop()
        queue.done(key, lacks("cpu"))
    clock.advance(1)
    queue.announce(Freed("cpu"))
    assert drain(queue) == ["urgent", "z", "a"]


def test_namespaces_take_turns_within_a_priority(queue):
    for key in ("flood/1", "flood/2", "flood/3", "flood/4", "quiet/1", "quiet/2", "other/1"):
        queue.add(key)
    queue.add("flood/urgent", 5)
    assert drain(queue) == ["flood/urgent", "quiet/1", "other/1", "flood/1", "quiet/2", "flood/2", "flood/3", "flood/4"]


def test_a_key_without_a_namespace_can_be_given_one(clock):
    queue = WorkQueue("owned", clock=clock, namespace_of=lambda key: key[0])
    for key in ("a1", "a2", "a3", "b1"):
        queue.add(key)
    assert drain(queue) == ["a1", "b1", "a2", "a3"]


@pytest.mark.looptime
async def test_one_namespaces_slow_runs_leave_workers_for_the_others():
    loop, began = asyncio.get_running_loop(), {}
    queue, start = WorkQueue("slow", clock=loop.time), loop.time()

    async def reconcile(key):
        began[key] = loop.time() - start
        await asyncio.sleep(30)

    for number in range(100):
        queue.add(f"flood/{number}")
    loop.call_later(1, queue.add, "quiet/a")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(work(queue, reconcile, workers=8), 1000)
    assert (began["quiet/a"], len(began)) == (1, 101)


def test_adding_again_updates_the_priority(queue):
    queue.add("a", 9)
    queue.add("b", 5)
    queue.add("a", 1)
    assert drain(queue) == ["b", "a"]


@pytest.mark.parametrize(
    ("error", "state"),
    [
        (None, None),
        (OSError(), State.BACKOFF),
        (lacks("cpu"), State.UNSCHEDULABLE),
        (Requeue("lagging"), State.BACKOFF),
        (RequeueAfter(5), None),
    ],
)
def test_each_outcome_has_its_place(queue, error, state):
    run(queue, "a", error)
    assert queue.state("a") is state


def test_success_clears_the_history_even_if_the_key_runs_again_at_once(queue):
    for _ in range(4):
        run(queue, "a", OSError())
    queue.add("a")
    queue.pop()
    queue.add("a")
    queue.done("a")
    run(queue, "a", OSError())
    assert queue.idle_for() == 1


def test_backoff_doubles_to_ten_seconds_counted_from_the_failure(queue, clock):
    queue.add("a")
    for delay in (1, 2, 4, 8, 10, 10):
        assert queue.pop() == "a"
        clock.advance(100)
        queue.done("a", OSError())
        clock.advance(delay - 0.25)
        assert queue.pop() is None
        clock.advance(0.25)


def test_huge_attempt_counts_do_not_overflow():
    assert Backoff().delay(10**9) == 10


def test_errors_and_unschedulable_runs_are_counted_apart(queue):
    for _ in range(4):
        run(queue, "a", lacks("cpu"))
    run(queue, "a", OSError())
    assert queue.idle_for() == 1


def test_the_sweep_frees_keys_parked_over_five_minutes_and_counts_those_it_saved(queue, clock):
    def rescues():
        return REGISTRY.get_sample_value("berth_queue_sweep_rescues_total", {"queue": queue.name}) or 0

    run(queue, "missed-hint", lacks("cpu"))
    run(queue, "hopeless", lacks("gpu"))
    for _ in range(10):
        clock.advance(queue.idle_for())
        assert queue.pop() is None
    clock.advance(queue.idle_for())
    assert (queue.pop(), queue.pop(), clock.now) == ("missed-hint", "hopeless", 1330)
    queue.done("missed-hint")
    queue.done("hopeless", lacks("gpu"))
    run(queue, "hopeless")
    assert rescues() == 1


@pytest.mark.parametrize("error", [OSError(), lacks("cpu")])
def test_an_own_change_activates_from_anywhere(queue, error):
    run(queue, "a", error)
    queue.add("a")
    assert queue.pop() == "a"


@pytest.mark.parametrize("error", [OSError(), lacks("cpu")])
def test_deletion_removes_the_key_and_its_timer(queue, clock, error):
    run(queue, "a", error)
    queue.add_after("a", 5)
    queue.forget("a")
    clock.advance(1000)
    assert (queue.pop(), queue.state("a")) == (None, None)


@pytest.mark.parametrize("error", [None, OSError(), lacks("cpu")])
def test_a_run_in_flight_cannot_bring_a_deleted_key_back(queue, clock, error):
    queue.add("a")
    queue.pop()
    queue.add("a")
    queue.forget("a")
    queue.add_after("a", 5)
    queue.done("a", error)
    clock.advance(1000)
    assert (queue.pop(), queue.state("a")) == (None, None)


def test_a_name_created_again_during_the_old_run_gets_its_own_run(queue):
    queue.add("a")
    queue.pop()
    queue.forget("a")
    queue.add("a")
    queue.done("a", lacks("cpu"))
    assert drain(queue) == ["a"]


@pytest.mark.parametrize(("event", "state"), [("cpu", State.BACKOFF), ("gpu", State.UNSCHEDULABLE)])
def test_an_event_during_flight_is_judged_once_the_key_does_not_fit(queue, event, state):
    queue.add("a")
    queue.pop()
    queue.announce(Freed(event))
    queue.done("a", lacks("cpu"))
    assert (queue.state("a"), queue.in_flight_events) == (state, 0)


def test_an_event_from_before_the_pop_is_not_replayed(queue):
    queue.add("other")
    queue.pop()
    queue.announce(Freed("cpu"))
    run(queue, "a", lacks("cpu"))
    assert queue.state("a") is State.UNSCHEDULABLE


def test_only_the_hints_that_refused_a_key_judge_the_event(queue, clock):
    run(queue, "cpu", lacks("cpu"))
    run(queue, "gpu", lacks("gpu"))
    run(queue, "changed-its-mind", lacks("cpu"))
    run(queue, "changed-its-mind", lacks("gpu"))
    run(queue, "no-reason", Unschedulable())
    run(queue, "broken-hint", Unschedulable(QueueingHint("broken", lambda event: 1 / 0)))
    clock.advance(10)
    queue.announce(Freed("cpu"))
    assert drain(queue) == ["cpu", "no-reason", "broken-hint"]


@pytest.mark.parametrize("wake", [lambda queue: queue.announce(Freed("cpu")), lambda queue: queue.wake("a")])
def test_a_storm_of_events_cannot_make_a_key_spin(queue, clock, wake):
    queue.add("a")
    runs = []
    for _ in range(160):
        if queue.pop():
            runs.append(clock.now - 1000)
            queue.done("a", lacks("cpu"))
        wake(queue)
        clock.advance(0.125)
    assert runs == [0, 1, 3, 7, 15]


def test_a_key_has_one_timer_for_its_earliest_deadline(queue, clock):
    for delay in (30, 5, 20):
        queue.add_after("a", delay)
    clock.advance(4.5)
    assert queue.pop() is None
    clock.advance(0.5)
    assert (drain(queue), queue.idle_for()) == (["a"], None)


@pytest.mark.looptime
async def test_workers_run_keys_in_parallel_up_to_the_limit_and_retry_failures():
    loop = asyncio.get_running_loop()
    queue, began, start = WorkQueue("workers", clock=loop.time), [], loop.time()

    async def reconcile(key):
        began.append((key, loop.time() - start))
        await asyncio.sleep(5)
        if key == "a" and len(began) < 4:
            raise OSError

    for key in "abc":
        queue.add(key)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(work(queue, reconcile, workers=2), 100)
    assert began == [("a", 0), ("b", 0), ("c", 5), ("a", 6)]


@pytest.mark.looptime
async def test_a_run_that_awaits_something_cancelled_is_retried_rather_than_left_in_flight():
    loop, runs = asyncio.get_running_loop(), []
    queue, shared = WorkQueue("test", clock=loop.time), loop.create_future()

    async def reconcile(key):
        runs.append(key)
        if len(runs) == 1:
            await shared

    queue.add("a")
    loop.call_later(1, shared.cancel)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(work(queue, reconcile), 60)
    assert (runs, queue.state("a")) == (["a", "a"], None)

"""Which waits a drain sits out, who counts as short, and kubectl's spellings."""

import math

import pytest

from berth_cli import spellings
from berth_cli.migration import flags, messages, patience
from berth_cli.migration.patience import Delay, PatienceClock, Surroundings
from berth_cli.migration.scope import leaves_by_itself
from berth_cli.migration.shortages import Gap, Replica, ReplicaChange, gaps
from berth_core.apis.podmigrationjob import jobs
from berth_core.errors import BerthError
from berth_core.objects import pods
from tests.support.holds import OWN, hold, placeholder
from tests.support.migrations import job_document
from tests.support.objects import encoded, metadata

UP, UNREADY, ABSENT = Replica.AVAILABLE, Replica.UNREADY, Replica.ABSENT


def waiting(reason, **status):
    document = job_document("move", "shop", "pod", metadata=metadata("move"))
    return jobs.decode(encoded(document | {"status": {"reason": reason} | status}))


@pytest.mark.parametrize(
    ("reason", "delay", "ended_by"),
    [
        ("Unschedulable", Delay.ROOM, {"node_coming": True}),
        ("WaitForReplacement", Delay.ROOM, {"node_coming": True}),
        ("MaxUnavailablePerWorkload", Delay.SIBLINGS, {"busy_namespaces": {"shop"}}),
        ("MaxUnavailablePerWorkload", Delay.SIBLINGS, {"paced_namespaces": {"shop"}}),
        ("FailedEvict", Delay.OTHER, {"busy_namespaces": {"shop"}}),
        ("MaxSurge", Delay.OTHER, {"queue_moves": True}),
    ],
)
def test_patience_runs_unless_something_is_about_to_end_the_wait(reason, delay, ended_by):
    def delay_in(**around):
        job = waiting(reason)
        return patience.delay_of(job, Surroundings(**around), advances=False, owner_answers=False)

    assert (delay_in(), delay_in(busy_namespaces={"other"}), delay_in(**ended_by)) == (delay, delay, Delay.PROGRESS)


@pytest.mark.parametrize(
    ("reason", "delay"),
    [
        ("FailedEvict", Delay.OTHER),
        ("UnknownReplicas", Delay.OTHER),
        ("Paused", Delay.OTHER),
        ("Admitted", Delay.OTHER),
        ("WorkloadLimiter", Delay.PROGRESS),
        ("WaitForCompletion", Delay.PROGRESS),
    ],
)
def test_patience_covers_every_wait_but_for_a_rate_limit_or_a_batch_job(reason, delay):
    around = Surroundings(paced_namespaces={"shop"}, queue_moves=True, operator_silent=True)

    assert patience.delay_of(waiting(reason), around, advances=False, owner_answers=False) is delay


def test_patience_is_spent_once_for_all_pods():
    clock = PatienceClock(120, 0)

    first = [clock.is_up("first", Delay.ROOM, now) for now in (0, 119, 120)]
    second = [clock.is_up("second", Delay.OTHER, now) for now in (121, 122, 126)]

    assert first == second == [False, False, True]


def test_only_progress_makes_a_wait_begin_anew():
    clock = PatienceClock(10, 0)
    for pod, between in (("helped", Delay.PROGRESS), ("retried", Delay.OPERATOR)):
        assert not any((clock.is_up(pod, Delay.ROOM, 0), clock.is_up(pod, between, 9)))

    assert [clock.is_up(pod, Delay.ROOM, 10) for pod in ("helped", "retried")] == [False, True]


@pytest.mark.parametrize(("seconds", "timeout", "up"), [(120, 60, True), (120, 0, False), (0, 60, False)])
def test_patience_leaves_half_of_a_short_timeout_for_the_moves(seconds, timeout, up):
    clock = PatienceClock(seconds, timeout)

    assert [clock.is_up("pod", Delay.SIBLINGS, now) for now in (0, 30)] == [False, up]


@pytest.mark.parametrize(
    ("changes", "evicted", "expected"),
    [
        pytest.param([("c", UP), ("a", ABSENT)], "", [], id="a surge"),
        pytest.param([("a", ABSENT)], "", [], id="a scale-down"),
        pytest.param([("c", UNREADY)], "", [], id="a scale-up"),
        pytest.param([("a", ABSENT), ("c", UNREADY), ("c", UP)], "a", [(0, 1, 1), (1, 2, 1)], id="an eviction"),
        pytest.param([("a", ABSENT), ("c", UNREADY), ("c", UP)], "", [(1, 2, 1)], id="another tool's eviction"),
        pytest.param([("a", ABSENT), ("b", ABSENT)], "ab", [(0, 1, 1), (1, math.inf, 2)], id="no replacements"),
        pytest.param([("a", ABSENT), ("standby", UP), ("c", UNREADY)], "a", [(0, 1, 1)], id="a standby takes over"),
    ],
)
def test_a_workload_is_short_of_what_it_had_and_still_wants(changes, evicted, expected):
    initial = {"a": UP, "b": UP} | ({"standby": UNREADY} if ("standby", UP) in changes else {})
    timed = [ReplicaChange(at, *each) for at, each in enumerate(changes)]

    assert gaps(initial, timed, set(evicted)) == [Gap(*each) for each in expected]


def test_progress_leaves_out_the_schedulers_count_and_the_summary_keeps_it():
    job = waiting("WaitForReplacement", message="pod a has no node: 0/12 nodes are available: 11 Insufficient cpu.")

    assert messages.step(job) == "WaitForReplacement: pod a has no node: no node can take it"
    assert "11 Insufficient cpu" in messages.explanation(job)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("--force=true n1", "--force n1"),
        ("--force=False n1", "n1"),
        ("--force n1 --force=false", "n1"),
        ("--force=false --force", "--force"),
        ("--force=perhaps", "--force=perhaps"),
        ("--dry-run n1", "--dry-run=client n1"),
        ("--dry-run=server n1", "--dry-run=server n1"),
        ("-l --force=true -- --dry-run", "-l --force=true -- --dry-run"),
    ],
)
def test_kubectls_spellings_are_understood(typed, meant):
    assert spellings.rewritten(typed.split(), {"--force"}, {"--dry-run", "-l"}) == meant.split()


def test_a_grace_period_that_is_too_large_is_named_as_the_fault():
    with pytest.raises(BerthError, match="--grace-period: give at most"):
        flags.grace(10**30)


@pytest.mark.parametrize(("namespace", "waited_for"), [(OWN, True), ("tenant", False)])
def test_a_drain_waits_only_for_placeholders_in_berths_namespace(namespace, waited_for):
    pod = pods.decode(encoded(placeholder(hold(), namespace=namespace)))

    assert leaves_by_itself(pod, OWN) is waited_for

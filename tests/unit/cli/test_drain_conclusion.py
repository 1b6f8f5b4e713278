"""What a drain makes of jobs that went on since it last looked, or that failed after their eviction."""

import math
from types import SimpleNamespace

import pytest

from berth_cli.migration import shortages
from berth_cli.migration.drain import Drain
from berth_cli.migration.pod_move import PodMove
from berth_cli.migration.progress import DrainProgress, PodProgress
from berth_cli.migration.shortages import Replica, WorkloadWatch
from berth_core.apis.podmigrationjob import jobs
from tests.support.migrations import job_document
from tests.support.objects import encoded, metadata, pod

EVICTING = [{"type": "Eviction", "status": "False", "reason": "Evicting"}]
EVICTED = [{"type": "Eviction", "status": "True", "reason": "EvictComplete"}]
OWNED = {"metadata": {"ownerReferences": [{"kind": "StatefulSet", "name": "db", "uid": "db", "controller": True}]}}


def job(**status):
    return jobs.decode(encoded(job_document("move", "shop", "pod", metadata=metadata("move")) | {"status": status}))


@pytest.mark.parametrize(
    ("now", "there", "state", "words"),
    [
        ({"phase": "Running", "conditions": EVICTING}, True, PodProgress.FAILED, "its eviction began"),
        ({"phase": "Running", "conditions": EVICTED}, False, PodProgress.MOVED, "not known to be Ready"),
        (
            {"phase": "Failed", "reason": "ReplacementLost", "conditions": EVICTED},
            False,
            PodProgress.MOVED,
            "not known",
        ),
        ({"phase": "Failed", "reason": "NoReplacement", "conditions": EVICTED}, False, PodProgress.FAILED, "NoRepl"),
        ({"phase": "Succeeded", "message": "runs on b", "conditions": EVICTED}, False, PodProgress.MOVED, "runs on b"),
        ({"phase": "Failed", "reason": "GivenUp"}, False, PodProgress.GONE, "it left without its job"),
    ],
)
def test_the_last_row_tells_of_an_eviction_that_began_meanwhile(now, there, state, words):
    shown = DrainProgress()
    own_jobs, workloads = SimpleNamespace(current=lambda _: job(**now)), SimpleNamespace(find=lambda _: None)
    drain = Drain(None, None, own_jobs, shown, on_the_nodes=[], workloads=workloads, clock=None)
    drain._moves["uid"] = PodMove("uid", "a", job(phase="Running", reason="WaitForReplacement"), None)
    drain._remaining = lambda: {"uid": pod("pod", node="a")} if there else {}

    drain.conclude()

    [row] = shown.take_rows()
    assert row.state is state
    assert words in row.message


@pytest.mark.parametrize(
    ("reason", "message", "state"),
    [
        ("Overtaken", "", PodProgress.GONE),
        ("NoReplacement", jobs.NONE_WANTED.message, PodProgress.GONE),
        ("NoReplacement", "its workload cannot create pods", PodProgress.FAILED),
        ("Timeout", "the TTL ran out, after the eviction", PodProgress.MOVED),
    ],
)
async def test_an_evicted_pod_is_a_failure_only_if_its_workload_wants_a_replacement_and_gets_none(
    reason, message, state
):
    failed = job(phase="Failed", reason=reason, message=message, conditions=EVICTED)

    assert await follow(failed, None) == [state]


async def test_a_pod_that_stays_although_its_replacement_was_lost_at_the_hand_over_is_not_waited_for():
    lost = job(phase="Failed", reason="ReplacementLost", conditions=EVICTING)

    assert await follow(lost, pod("old", node="a")) == [PodProgress.FAILED]


async def follow(ended, staying):
    """The states that a drain shows once it has seen the job's end."""
    shown, own_jobs = DrainProgress(), SimpleNamespace(current=lambda _: ended)
    drain = Drain(None, None, own_jobs, shown, on_the_nodes=[], workloads=WorkloadWatch(None, None), clock=None)
    move = PodMove("uid", "a", ended, pod("old", node="a"), attempt=4)
    await drain._follow(move, staying)
    return [row.state for row in shown.take_rows()]


@pytest.mark.parametrize("still_there", [False, True])
def test_no_next_replacement_is_ruled_out_while_the_lost_one_terminates(still_there):
    going = pod("db-0", node="b", patch={"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})
    workloads = WorkloadWatch(None, None)
    workloads.find = lambda _: going if still_there else None
    lost = job(phase="Failed", reason="ReplacementLost", conditions=EVICTED)
    move = PodMove("uid", "a", lost, pod("db-0", patch=OWNED), evicting=True, gone_at=-math.inf, reason_since=-math.inf)

    assert ("none follows it" in move.outcome_after_loss(workloads)) is not still_there


@pytest.mark.parametrize(("node", "advances"), [("b", True), ("", False)])
def test_a_move_that_lost_its_replacement_advances_while_the_next_one_starts(node, advances):
    old, lost = pod("old", node="a", patch=OWNED), job(phase="Failed", reason="ReplacementLost", conditions=EVICTED)
    workloads = WorkloadWatch(None, None)
    workloads._histories[shortages._workload(old)] = shortages._History("db", {old.uid: Replica.AVAILABLE}, 60)
    workloads._changed(old, None)
    workloads._changed(None, pod("next", node=node, patch=OWNED | {"status": {"phase": "Pending", "conditions": []}}))
    move = PodMove(old.uid, "a", lost, old, evicting=True, gone_at=-math.inf, reason_since=-math.inf)

    assert (move.advances(workloads), move.outcome_after_loss(workloads)) == (advances, "")

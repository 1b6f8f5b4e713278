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
    ("now", "state", "words"),
    [
        ({"phase": "Running", "reason": "Evicting", "conditions": EVICTING}, PodProgress.FAILED, "its eviction began"),
        ({"phase": "Succeeded", "message": "runs on b", "conditions": EVICTED}, PodProgress.MOVED, "runs on b"),
        ({"phase": "Failed", "reason": "GivenUp"}, PodProgress.GONE, "it left without its job"),
    ],
)
def test_the_last_row_tells_of_an_eviction_that_began_meanwhile(now, state, words):
    shown = DrainProgress()
    own_jobs, workloads = SimpleNamespace(current=lambda _: job(**now)), SimpleNamespace(find=lambda _: None)
    drain = Drain(None, None, own_jobs, shown, on_the_nodes=[], workloads=workloads, clock=None)
    drain._moves["uid"] = PodMove("uid", "a", job(phase="Running", reason="WaitForReplacement"), None)

    drain.conclude()

    [row] = shown.take_rows()
    assert row.state is state
    assert words in row.message


def test_a_pod_that_is_gone_is_no_failure_if_a_rollout_overtook_its_job_after_the_eviction():
    shown, overtaken = DrainProgress(), job(phase="Failed", reason="Overtaken", conditions=EVICTED)
    drain = Drain(None, None, None, shown, on_the_nodes=[], workloads=None, clock=None)

    drain._end_unmoved(PodMove("uid", "a", overtaken, None, evicting=True), None)

    assert [row.state for row in shown.take_rows()] == [PodProgress.GONE]


@pytest.mark.parametrize(("node", "advances"), [("b", True), ("", False)])
def test_a_move_that_lost_its_replacement_advances_while_the_next_one_starts(node, advances):
    old, lost = pod("old", node="a", patch=OWNED), job(phase="Failed", reason="ReplacementLost", conditions=EVICTED)
    workloads = WorkloadWatch(None, None)
    workloads._histories[shortages._controller(old)] = shortages._History("db", {old.uid: Replica.AVAILABLE}, 60)
    workloads._changed(old, None)
    workloads._changed(None, pod("next", node=node, patch=OWNED | {"status": {"phase": "Pending", "conditions": []}}))
    move = PodMove(old.uid, "a", lost, old, evicting=True, gone_at=-math.inf, reason_since=-math.inf)

    assert (move.advances(workloads), move.outcome_after_loss(workloads)) == (advances, "")

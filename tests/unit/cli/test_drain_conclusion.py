"""What an interrupted drain reports of the jobs that went on since it last looked."""

from types import SimpleNamespace

import pytest

from berth_cli.migration.drain import Drain
from berth_cli.migration.pod_move import PodMove
from berth_cli.migration.progress import DrainProgress, PodProgress
from berth_core.apis.podmigrationjob import jobs
from tests.support.migrations import job_document
from tests.support.objects import encoded, metadata

EVICTING = [{"type": "Eviction", "status": "False", "reason": "Evicting"}]
EVICTED = [{"type": "Eviction", "status": "True", "reason": "EvictComplete"}]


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

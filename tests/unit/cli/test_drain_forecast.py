"""The dry run says yes only where the drain would finish."""

import time
from types import SimpleNamespace

import pytest
from msgspec import structs

from berth_cli.migration import forecast, scope
from berth_cli.migration.job_requests import MoveOptions
from berth_cli.migration.request import DrainRequest
from berth_cli.migration.scope import DrainScope
from berth_cli.options import Output
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.podmigrationjob.jobs import JobAdmission
from berth_core.apis.podmigrationjob.names import JobConditionType, Mode
from tests.support.forecasts import Listing
from tests.support.objects import encoded, node_document


@pytest.fixture
def listing():
    listing = Listing()
    listing.node("n1")
    listing.node("n2")
    return listing


@pytest.fixture
def succeeds(listing, monkeypatch):
    async def discover(_):
        return SimpleNamespace(unread={}, namespace="berth", migration=MigrationSettings())

    async def dry_run_for(*_):
        return listing.dry_run

    async def run(*, deleted_at=float("inf"), skip_wait=0, grace_period=None):
        async def read_pods(*_):
            fields = {"deleted_at": deleted_at, "terminating": deleted_at < float("inf")}
            return [scope.DrainedPod(**structs.asdict(pod) | fields) for pod in listing.state.pods_on_node["n1"]]

        monkeypatch.setattr(DrainScope, "read_pods", read_pods)
        request = DrainRequest(
            names=["n1"],
            selector="",
            which_pods=DrainScope(["n1"], skip_wait=skip_wait),
            options=MoveOptions(mode=Mode.AUTO, ttl="30m", intent=Intent(Origin.DRAIN), grace_period=grace_period),
            timeout=0,
            patience=120,
            waves=None,
            settings=None,
            output=Output.TEXT,
        )
        return (await request._forecast(None, request.which_pods, request.options)).succeeds

    monkeypatch.setattr(forecast.published, "discover", discover)
    monkeypatch.setattr(forecast.offline, "dry_run_for", dry_run_for)
    return run


async def test_a_node_that_is_down_empties_only_if_its_pods_are_not_waited_for(listing, succeeds):
    listing.deploy("web", ["n1", "n2"])
    down = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    listing.state.nodes.put(encoded(node_document("n1", patch=down)))

    assert [await succeeds(), await succeeds(skip_wait=1), await succeeds(grace_period=0)] == [False, True, True]


async def test_a_pod_that_is_stuck_terminating_does_not_go_by_itself(listing, succeeds):
    listing.deploy("web", ["n1", "n2"])
    now = time.time()

    assert await succeeds(deleted_at=now + 30)
    assert not await succeeds(deleted_at=now - 3600)
    assert await succeeds(deleted_at=now - 3600, skip_wait=1)


@pytest.mark.parametrize(
    ("cpu", "reason", "finishes"),
    [(1, "WaitForPlaceholder", True), (3, "Unschedulable", False), (1, "FailedEvict", False)],
)
async def test_a_job_that_is_stuck_does_not_count_as_a_move_that_will_end(listing, succeeds, cpu, reason, finishes):
    listing.deploy("db", ["n1", "n2"], cpu, kind="StatefulSet")
    listing.budget("db", 2, 2 if reason == "FailedEvict" else 1)
    pod = listing.pod("db-0")
    admission = JobAdmission(pod.key, pod.uid, Mode.RESERVATION_FIRST, "n1", "statefulsets-db")
    admitted = {"type": JobConditionType.ARBITRATION, "status": "True", "message": admission.message()}
    listing.put(
        "podmigrationjobs",
        "move",
        metadata={"annotations": {names.PASSED: "true", names.ADMISSION: admission.text()}},
        spec={"podRef": {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid}},
        status={"phase": "Running", "reason": reason, "conditions": [admitted | {"reason": "Admitted"}]},
    )

    assert listing.state.migration_jobs.get("move").running
    assert await succeeds() is finishes

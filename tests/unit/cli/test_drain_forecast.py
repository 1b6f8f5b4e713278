"""The dry run says yes only where the drain would finish."""

import json
import time
from types import SimpleNamespace

import pytest
from msgspec import structs

from berth_cli.migration import forecast, scope
from berth_cli.migration.job_requests import MoveOptions
from berth_cli.migration.request import DrainRequest
from berth_cli.migration.scope import DrainScope
from berth_cli.migration.wave_marks import WaveMark, WaveStep
from berth_cli.migration.waves import NodePool, WaveOptions
from berth_cli.options import Output
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.podmigrationjob.jobs import JobAdmission
from berth_core.apis.podmigrationjob.names import JobConditionType, Mode
from tests.support.forecasts import Listing
from tests.support.objects import encoded, node_document


def request_for(covered, grace_period=None, patience=120):
    return DrainRequest(
        names=covered.nodes,
        selector="",
        which_pods=covered,
        options=MoveOptions(mode=Mode.AUTO, ttl="30m", intent=Intent(Origin.DRAIN), grace_period=grace_period),
        timeout=0,
        patience=patience,
        waves=None,
        settings=None,
        output=Output.JSON,
    )


@pytest.fixture
def listing():
    listing = Listing()
    listing.node("n1")
    listing.node("n2")
    return listing


@pytest.fixture
def succeeds(listing, monkeypatch):
    async def discover(_):
        return SimpleNamespace(unread={}, namespace="berth", scheduler_name="berth", migration=MigrationSettings())

    async def dry_run_for(*_):
        return listing.dry_run

    async def run(*, deleted_at=float("inf"), skip_wait=0, grace_period=None, patience=120):
        async def read_pods(*_):
            fields = {"deleted_at": deleted_at, "terminating": deleted_at < float("inf")}
            return [scope.DrainedPod(**structs.asdict(pod) | fields) for pod in listing.state.pods_on_node["n1"]]

        monkeypatch.setattr(DrainScope, "read_pods", read_pods)
        request = request_for(DrainScope(["n1"], skip_wait=skip_wait), grace_period, patience)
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
    ("cpu", "reason", "patience", "finishes"),
    [
        (1, "WaitForPlaceholder", 120, True),
        (3, "Unschedulable", 120, False),
        (1, "FailedEvict", 120, False),
        (1, "Gated", 120, True),
        (1, "Gated", 0, False),
    ],
)
async def test_a_job_that_is_stuck_does_not_count_as_a_move_that_will_end(
    listing, succeeds, cpu, reason, patience, finishes
):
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
    assert await succeeds(patience=patience) is finishes


@pytest.fixture
def foreseen(succeeds, monkeypatch, capsys):
    async def run(fill, **steps):
        """The dry run's document for waves of one node, on the cluster that `fill` describes."""

        def listed():
            fill(listing := Listing())
            return listing

        async def dry_run_for(*_):
            return listed().dry_run

        async def read_pods(covered, _):
            pods = (pod for node in covered.nodes for pod in listed().state.pods_on_node[node])
            return [scope.DrainedPod(**structs.asdict(pod), deleted_at=float("inf")) for pod in pods]

        monkeypatch.setattr(forecast.offline, "dry_run_for", dry_run_for)
        monkeypatch.setattr(DrainScope, "read_pods", read_pods)
        covered, marks = DrainScope(list(steps)), {n: WaveMark(step=s, at=0, newest=0) for n, s in steps.items()}
        await request_for(covered)._foresee_waves(None, NodePool(None, WaveOptions("1", ""), "run", covered, marks, []))
        return json.loads(capsys.readouterr().out)

    return run


def targets(document):
    return [{each["pod"].partition("/")[2]: each.get("target") for each in wave["pods"]} for wave in document["waves"]]


@pytest.mark.parametrize("step", [WaveStep.WAITING, WaveStep.DRAINING])
async def test_a_later_wave_has_the_room_that_an_earlier_one_gives_back(foreseen, step):
    def fill(listing):
        listing.node("n1", unschedulable=step is WaveStep.DRAINING)
        listing.node("n2")
        listing.node("spare", cpu=2)
        listing.deploy("small", ["n1"], 2)
        listing.deploy("large", ["n2"], 3)

    found = await foreseen(fill, n1=step, n2=WaveStep.WAITING)

    assert (found["wouldSucceed"], targets(found)) == (True, [{"small-0": "spare"}, {"large-0": "n1"}])


async def test_a_later_wave_lacks_the_room_that_an_earlier_one_has_taken(foreseen):
    def fill(listing):
        listing.node("n1", unschedulable=True)  # so it stays cordoned
        listing.node("n2", cpu=3)
        listing.node("spare")
        listing.deploy("web", ["n1", "n2"], 3)

    found = await foreseen(fill, n1=WaveStep.WAITING, n2=WaveStep.WAITING)

    assert [wave["wouldSucceed"] for wave in found["waves"]] == [True, False]


async def test_a_pod_that_goes_to_a_later_waves_node_moves_again(foreseen):
    def fill(listing):
        listing.node("n1")
        listing.node("n2")
        listing.deploy("web", ["n1"])

    found = await foreseen(fill, n1=WaveStep.WAITING, n2=WaveStep.WAITING)

    assert targets(found) == [{"web-0": "n2"}, {"web-0": "n1"}]

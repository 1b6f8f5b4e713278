"""What a drain does with a pod's job once its patience has run out, on a clock that the test moves."""

import time
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
from msgspec.structs import replace

from berth_cli.migration import drain, messages, pod_move, scope
from berth_cli.migration.job_requests import MoveOptions
from berth_cli.migration.patience import PatienceClock
from berth_cli.migration.progress import DrainProgress
from berth_cli.migration.scope import DrainScope
from berth_cli.migration.shortages import WorkloadWatch
from berth_core.apis.podmigrationjob import jobs
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.podmigrationjob.names import Mode
from tests.support.migrations import job_document
from tests.support.objects import encoded, metadata, pod_document

POD = scope.decode(encoded(pod_document("web", node="n1")))
FORCED = MoveOptions(mode=Mode.AUTO, ttl="30m", intent=Intent(Origin.DRAIN, force=True))


def job_of(document, reason=""):
    status = {"status": {"phase": "Pending", "reason": reason}} if reason else {}
    return jobs.decode(encoded(document | status))


class UnansweredJobs:
    """The jobs of a drain that finds `first` on its pod, and whose operator says no more."""

    options, own_namespace = FORCED, "berth"

    def __init__(self, first):
        self.first, self.done = first, []

    def current(self, job):
        return job

    def others_advance(self):
        return False

    async def node_is_coming(self, _):
        return False

    async def take_over(self, _):
        return self.first

    async def create(self, pod):
        self.done.append("create")
        return job_of(FORCED.document(pod))

    async def evict_directly(self, _, pod):
        self.done.append("evict")
        return job_of(FORCED.document(pod))

    async def displace(self, _, pod):
        self.done.append("displace")
        return job_of(FORCED.document(pod))

    async def give_up(self, *_):
        self.done.append("give up")
        return True


@pytest.fixture
def done_at(monkeypatch):
    async def run(first, *seconds):
        """What the drain has done by each of these times."""
        began, found, own_jobs = time.monotonic(), [], UnansweredJobs(first)
        clock = SimpleNamespace(time=time.time, monotonic=lambda: began)
        for module in (drain, pod_move):
            monkeypatch.setattr(module, "time", clock)
        work = drain.Drain(
            None,
            DrainScope(["n1"]),
            own_jobs,
            DrainProgress(),
            on_the_nodes=[{POD.key: POD}],
            workloads=WorkloadWatch(None, None),
            clock=PatienceClock(120, 0),
        )
        await work._start_new_pods()
        for second in seconds:
            clock.monotonic = lambda second=second: began + second
            await work._advance()
            found.append(list(own_jobs.done))
        return found

    return run


async def test_a_forced_eviction_gives_a_slow_operator_a_minute_to_answer(done_at):
    lacks_room = job_of(FORCED.document(POD), "Unschedulable")

    found = await done_at(lacks_room, 0, 121, 122, 150, 182, 188)

    assert found == [[], *[["evict"]] * 4, ["evict", "give up"]]


@pytest.mark.parametrize("reason", ["Paused", "Unschedulable"])
async def test_a_waiting_job_that_is_no_drains_does_not_keep_the_pod(done_at, reason):
    foreign = job_of(job_document("move", POD.namespace, POD.name, metadata=metadata("move")), reason)

    assert await done_at(foreign, 0, 119, 121) == [[], [], ["create"]]


@pytest.mark.parametrize(("first_has_left", "jobs_created"), [(False, 3), (True, 2)])
async def test_pods_that_race_the_cordon_all_move_but_not_those_that_keep_returning(first_has_left, jobs_created):
    owner = SimpleNamespace(kind="ReplicaSet", uid="set")
    first, *late = (replace(POD, key=f"shop/{name}", uid=name, controller=owner) for name in "abc")
    store, own_jobs = {first.key: first}, UnansweredJobs(None)
    work = drain.Drain(
        None,
        DrainScope(["n1"]),
        own_jobs,
        DrainProgress(),
        on_the_nodes=[store],
        workloads=SimpleNamespace(add=AsyncMock()),
        clock=PatienceClock(120, 0),
    )
    await work._start_new_pods()

    store |= {pod.key: pod for pod in (replace(first, terminating=first_has_left), *late)}
    await work._start_new_pods()

    assert own_jobs.done == ["create"] * jobs_created


@pytest.mark.parametrize(
    ("answered", "done", "hint"), [(True, "evict", "make room"), (False, "give up", "check that the scheduler")]
)
async def test_force_evicts_only_if_a_scheduler_has_refused_the_replacement(done_at, monkeypatch, answered, done, hint):
    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"}
    status = {"status": {"phase": "Pending", "conditions": [refusal] * answered}}
    replacement = replace(scope.decode(encoded(pod_document("new") | status)), node_name="")
    monkeypatch.setattr(WorkloadWatch, "find", lambda *_: replacement)
    waiting = {"phase": "Running", "reason": "WaitForReplacement", "podRef": {"name": "new"}}
    job = jobs.decode(encoded(FORCED.document(POD) | {"status": waiting}))

    assert await done_at(job, 0, 100, 300) == [[], [], [done]]
    assert messages.hint(job, replacement).startswith(hint)


@pytest.mark.parametrize(
    ("reason", "done"), [("Gated", "displace"), ("Unschedulable", "displace"), ("FailedEvict", "give up")]
)
async def test_someone_elses_stuck_job_keeps_its_pod_only_if_a_budget_would_stop_the_drains_own(done_at, reason, done):
    document = job_document("theirs", POD.namespace, POD.name, metadata=metadata("theirs"))
    job = jobs.decode(encoded(document | {"status": {"phase": "Running", "reason": reason}}))
    job = replace(job, admission=jobs.JobAdmission(POD.key, POD.uid, Mode.RESERVATION_FIRST))

    assert await done_at(job, 0, 100, 300) == [[], [], [done]]

"""One round: the shared cases, units of jobs, and the cost of a large queue."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from berth_core import owners
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import jobs
from berth_core.apis.podmigrationjob.names import ADMISSION, PASSED, Mode
from berth_core.kube.resources import PODS
from berth_core.objects import pods, workloads
from berth_core.objects.records import timestamp
from berth_core.objects.workloads import Workload
from berth_core.runtime.store import Store
from berth_operator.migration.arbitration import dry_run
from berth_operator.migration.arbitration.arbiter import Arbiter
from berth_operator.moves import rounds
from berth_operator.moves.ordering import Candidate
from berth_operator.moves.rounds import Round, Ruling
from tests.support.objects import encoded, metadata, pod, pod_document

CASES = json.loads((Path(__file__).parents[3] / "cases/arbitration.json").read_text())["cases"]
RESOURCES = {
    "BestEffort": {"requests": None},
    "Burstable": {"requests": {"cpu": "1"}},
    "Guaranteed": {"limits": {"cpu": "1", "memory": "1Gi"}},
}


class Case:
    """A case's objects, in the stores from which the operator's own arbiter reads."""

    def __init__(self, case):
        self.pods, self.jobs = Store(PODS, pods.decode), Store(PODS, jobs.decode)
        self.stores = {resource: Store(resource, workloads.decode) for resource in owners.WATCHED}
        self.owners = owners.Owners(None, self.pods, self.stores)
        self.workloads, self.keys, self.decided = {each["name"]: each for each in case["workloads"]}, {}, []
        for workload in case["workloads"]:
            self.add_workload(**workload)
            listed = sum(each.get("workload") == workload["name"] for each in case["pods"])
            for n in range(workload["replicas"] - listed):
                self.add_pod(f"{workload['name']}-spare-{n}", workload["name"])
        for each in case["pods"]:
            self.add_pod(**each)
        for each in case["jobs"]:
            self.add_job(**each)
        settings = MigrationSettings.model_validate(case["limits"])
        self.arbiter = Arbiter(
            settings,
            self.jobs,
            self.pods,
            self.owners,
            own_namespace="berth",
            evicted=(),
            on_verdict=self.decided.append,
        )

    def owner(self, kind, name):
        version = "batch/v1" if kind == "Job" else "apps/v1"
        return [{"apiVersion": version, "kind": kind, "name": name, "uid": f"{kind}-{name}", "controller": True}]

    def add_workload(self, name, kind, replicas, namespace="default"):
        spec = {"parallelism" if kind == "Job" else "replicas": replicas}
        for resource, store in self.stores.items():
            meta = metadata(name, namespace, uid=f"{resource.kind}-{name}")
            if resource.kind == kind:
                store.put(encoded({"metadata": meta, "spec": spec}))
            elif (resource.kind, kind) == ("ReplicaSet", "Deployment"):
                store.put(encoded({"metadata": meta | {"ownerReferences": self.owner(kind, name)}, "spec": {}}))

    def add_pod(self, name, workload=None, *, ready=True, qos="Burstable", volumes=(), **more):
        of = self.workloads.get(workload, {})
        kind = "ReplicaSet" if of.get("kind") == "Deployment" else of.get("kind")
        meta = {
            "namespace": more.get("namespace", of.get("namespace", "default")),
            "creationTimestamp": timestamp(more.get("created", 0)),
            "deletionTimestamp": timestamp(1) if more.get("terminating") else None,
            "ownerReferences": self.owner(kind, workload) if workload else None,
        } | {part: more.get(part) for part in ("labels", "annotations")}
        spec = {
            "priority": more.get("priority", 0),
            "containers": [{"name": "app", "resources": RESOURCES[qos]}],
            "volumes": [{"persistentVolumeClaim" if each == "pvc" else each: {}} for each in volumes],
        }
        patch = {"metadata": meta, "spec": spec, "status": {"conditions": [{"type": "Ready", "status": str(ready)}]}}
        document = pod_document(name, node=more.get("node", f"node-{name}"), phase=more.get("phase"), patch=patch)
        self.keys[name] = self.pods.put(encoded(document))

    def add_job(self, name, pod, created, state="waiting"):
        victim = self.pods.get(self.keys[pod])
        annotations, status = {} if state == "waiting" else {PASSED: "true"}, {}
        if state not in ("waiting", "admitted"):
            admission = rounds.admission_of(victim, self.owners.workload(victim), Mode.RESERVATION_FIRST)
            annotations[ADMISSION] = admission.text()
            vouching = {"type": "Arbitration", "status": "True", "message": admission.message()}
            status = {"phase": state.title(), "conditions": [vouching]}
        meta = metadata(name, creationTimestamp=timestamp(created), annotations=annotations)
        reference = {"namespace": victim.namespace, "name": victim.name, "uid": victim.uid}
        self.jobs.put(encoded({"metadata": meta, "spec": {"podRef": reference}, "status": status}))

    def verdict(self, name):
        return self.arbiter.verdict(self.jobs.get(name))


def test_every_case_is_there():
    assert len(CASES) == 21


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_round_gives_the_expected_order_and_verdicts(case):
    loaded = Case(case)
    admitted_before = [job["name"] for job in case["jobs"] if job.get("state") == "admitted"]

    assert loaded.arbiter.queue().unread == []
    loaded.arbiter.run_round()

    order = [name for name in loaded.decided if name not in admitted_before]
    rulings = {ruling: [name for name in order if loaded.verdict(name).ruling is ruling] for ruling in Ruling}
    assert {"order": order} | rulings == case["expect"]
    assert all(loaded.verdict(name).ruling is Ruling.ADMITTED for name in admitted_before)
    assert all(loaded.verdict(name).cause.reason == "ForbiddenMigratePod" for name in rulings["failed"])


def candidates(*nodes, replicas=100):
    owner = {"metadata": {"ownerReferences": [{"kind": "ReplicaSet", "uid": "web", "controller": True}]}}
    victims = [pod(f"p{n}", node=node, patch=owner) for n, node in enumerate(nodes)]
    up = frozenset({*(each.uid for each in victims), *map(str, range(replicas - len(victims)))})
    workload = Workload(uid="web", title="ReplicaSet web", replicas=replicas, up=up)
    return [Candidate(key=each.name, mode=Mode.EVICT_DIRECTLY, pod=each, workload=workload) for each in victims]


def test_a_unit_that_does_not_fit_whole_takes_no_budget():
    unit = candidates("n1", "n1", "n1")
    one_round = Round(MigrationSettings(max_unavailable_per_workload=2), [], own_namespace="berth")

    assert [each.cause.reason for each in one_round.decide_together(unit)] == ["MaxMigratingPerNode"] * 3
    assert [each.ruling for each in one_round.decide_together(unit[:2])] == [Ruling.ADMITTED] * 2


def test_a_job_holds_its_budgets_after_its_pod_is_gone():
    gone = jobs.JobAdmission("default/gone", "gone", Mode.EVICT_DIRECTLY, "n1", "web")
    (waiting,) = candidates("n1")
    unreplaced = replace(waiting, workload=replace(waiting.workload, up=waiting.workload.up - {"0"}))
    for limit in ("maxMigratingPerNode", "maxMigratingPerWorkload", "maxUnavailablePerWorkload"):
        (verdict,) = Round(MigrationSettings.model_validate({limit: 1}), [gone], own_namespace="berth").decide_together(
            [unreplaced]
        )

        assert verdict.cause.reason.lower() == limit.lower()


def test_a_forecast_gives_waves_after_the_jobs_that_are_running():
    unit = candidates("n1", "n1", "n1", "n1", "n1")
    running = rounds.admission_of(unit[0].pod, unit[0].workload, Mode.EVICT_DIRECTLY)

    found = dry_run.plan(MigrationSettings(), unit, [running], "berth")

    assert (found.moving, found.waves, found.stuck) == (["p0"], [["p1"], ["p2", "p3"], ["p4"]], {})


def lines_run(function):
    """How many lines of Python a call runs: a measure of work that a busy machine does not change."""
    lines = 0

    def count(frame, event, argument):
        nonlocal lines
        lines += event == "line"
        return count

    before = sys.gettrace()
    sys.settrace(count)
    try:
        function()
    finally:
        sys.settrace(before)
    return lines


def test_ten_times_the_jobs_take_about_ten_times_the_work():
    def work(count):
        # One huge workload and many small ones, so that neither shape may be quadratic.
        sizes = {"huge": count // 2} | {f"w{n}": 10 for n in range(count // 20)}
        victims = [(f"{name}-{n}", name) for name, size in sizes.items() for n in range(size)]
        loaded = Case({"limits": {}, "workloads": [], "pods": [], "jobs": []})
        for name, size in sizes.items():
            loaded.workloads[name] = {"kind": "Deployment"}
            loaded.add_workload(name, "Deployment", size)
        for place, (name, workload) in enumerate(victims):
            loaded.add_pod(name, workload, node=f"n{place // 4}", priority=place % 7)
            loaded.add_job(f"move-{name}", name, place % 100)
        loaded.arbiter.run_round()
        assert len(loaded.decided) == count
        lines = lines_run(lambda: loaded.arbiter.run_round())
        assert len(loaded.decided) < count * 1.1, "an unchanged verdict must not requeue its job"
        return lines

    assert 8 < work(4000) / work(400) < 12

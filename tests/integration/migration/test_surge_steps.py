"""Every event at every step of a surge, side by side: a namespace for each step, and a Deployment for each event."""

import contextlib

import pytest

from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.names import JobConditionType
from berth_core.kube.resources import MIGRATION_JOBS, PODS
from berth_sandbox.nodes.records import READY_AFTER
from tests.support import reservation as support
from tests.support.migrations import is_available
from tests.support.reservation import condition, name_of
from tests.support.surges import cordon, dead, fewest_ready, roll_out, scale, settles
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow
REPLICAS = {"nothing": 3, "rollout": 3, "up": 4, "down": 2, "loss": 3, "abort": 3}
"""By event, what the Deployment of three wants afterwards."""
STEPS = {
    "gated": "no good node has room",
    "pending": "nodes are available",
    "starting": "is not ready",
    "available": "waits while its annotation",
    "handed": "is asked to leave",
}
"""By step, what the job says there."""
FINAL = ("Succeeded", "Failed", "Aborted")
PATIENCE = 120


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(settings={"migration": {"arbitrationArgs": {"interval": "20ms"}}})


class Step:
    """One surge for each event, all kept at one step."""

    def __init__(self, name, scene):
        self.name, self.scene, self.kube = name, scene, scene.kube
        scene.node("a", 64)
        for event in REPLICAS:
            scene.workload(event, 3, wait=False, scheduler="default-scheduler", cpu="100m")

    def admit(self):
        scene, waits = self.scene, {names.ORIGIN: "Drain", names.WAIT_BEFORE: "Reservation"}
        self.pods = {event: settles(self.kube, 3, event, PATIENCE) for event in REPLICAS}
        scene.node(
            "b", 64, patch={"metadata": {"annotations": {READY_AFTER: "never" if self.name == "starting" else "0"}}}
        )
        self.jobs = {
            event: scene.migrate({"metadata": {"name": pods[0]}}, mode="SurgeFirst", ttl="15m", annotations=waits)
            for event, pods in self.pods.items()
        }

    def begin(self):
        self.jobs_say("waits while its annotation")
        cordon(self.kube, self.scene["b"], self.name in ("gated", "pending"))
        cordon(self.kube, self.scene["a"], self.name == "pending")
        self.wait_before("Eviction" if self.name in ("available", "handed") else None)

    def wait_before(self, point):
        for event in REPLICAS:
            self.annotate(event, names.WAIT_BEFORE, point)

    def annotate(self, event, key, value):
        self.kube.patch(MIGRATION_JOBS, name_of(self.jobs[event]), {"metadata": {"annotations": {key: value}}})

    def statuses(self):
        return [self.scene.status(job) for job in self.jobs.values()]

    def jobs_say(self, words):
        def said():
            assert [each for each in self.statuses() if words not in each.get("message", "")] == []
            return True

        wait_until(said, f"the step {self.name}", timeout=PATIENCE)

    def stand_in(self):
        wait_until(
            lambda: {condition({"status": each}, JobConditionType.SURGE).get("status") for each in self.statuses()},
            equals={"True"},
            timeout=PATIENCE,
        )

    def happen(self):
        roll_out(self.kube, "rollout")
        scale(self.kube, 4, "up")
        scale(self.kube, 2, "down")
        self.kube.delete(PODS, self.pods["loss"][1])
        self.annotate("abort", names.ABORT, "enough")

    def go_on(self):
        cordon(self.kube, self.scene["b"], False)
        self.scene.annotate("b", READY_AFTER, "0")
        self.wait_before(None)

    def check(self):
        for event, job in self.jobs.items():
            wait_until(
                lambda job=job: self.scene.status(job)["phase"] in FINAL, f"{self.name} {event}", timeout=PATIENCE
            )
            status, left = self.scene.status(job), settles(self.kube, REPLICAS[event], event, PATIENCE)
            outcome = self.name, event, status["phase"], self.pods[event][0] in left
            if event in ("nothing", "up", "loss"):
                assert outcome == (self.name, event, "Succeeded", False), status
            elif event == "abort" and self.name != "handed":
                assert (status["phase"], left) == ("Aborted", self.pods[event]), outcome
            elif event != "abort":
                assert self.pods[event][0] not in left, outcome


@pytest.mark.parametrize("killed", [False, True])
def test_every_event_at_every_step_ends_with_the_right_pods(cluster, killed):
    with contextlib.ExitStack() as stack:
        scenes = (stack.enter_context(support.scene_on(cluster, cluster.new_namespace())) for _ in STEPS)
        steps = {name: Step(name, scene) for name, scene in zip(STEPS, scenes, strict=True)}
        for step in steps.values():
            step.admit()
        whole = [
            stack.enter_context(step.kube.record(PODS, labels=f"app={event}"))
            for step in steps.values()
            for event in ("nothing", "rollout", "up", "abort")
        ]
        for step in steps.values():
            step.begin()
        for name in ("available", "handed"):
            steps[name].stand_in()
        cluster["controller-manager"].freeze()
        try:
            steps["handed"].wait_before(None)
            for name, words in STEPS.items():
                steps[name].jobs_say(words)
            wait_until(lambda: steps["handed"].kube.list(PODS, labels="berth.dev/replacement"), equals=[])
            with dead(cluster["operator"]) if killed else contextlib.nullcontext():
                for step in steps.values():
                    step.happen()
        finally:
            cluster["controller-manager"].thaw()
        for step in steps.values():
            step.go_on()
        for step in steps.values():
            step.check()

    assert {fewest_ready(seen, 3) for seen in whole} == {3}


def test_every_event_between_an_eviction_and_a_late_hand_over_ends_with_the_right_pods(cluster):
    with support.scene_on(cluster, cluster.new_namespace()) as scene:
        step = Step("available", scene)
        step.admit()
        step.begin()
        step.jobs_say(STEPS["available"])
        step.stand_in()
        replacements = {event: scene.status(job)["podRef"]["name"] for event, job in step.jobs.items()}

        with dead(cluster["operator"]):
            for pods in step.pods.values():
                step.kube.delete(PODS, pods[0], gracePeriodSeconds=0)
            step.happen()
            for event, replicas in REPLICAS.items():
                wait_until(
                    lambda event=event: [is_available(pod) for pod in scene.pods(event)],
                    equals=[True] * (replicas + 1),
                    timeout=PATIENCE,
                )

        left = {event: settles(step.kube, replicas, event, PATIENCE) for event, replicas in REPLICAS.items()}
        kept = {event for event, name in replacements.items() if name in left[event]}
        assert kept - {"down"} == {"nothing", "up", "loss", "abort"}

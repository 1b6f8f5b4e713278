"""Whole passes on an injected clock: deadlines, recovery, reserve mode and reverts."""

from dataclasses import replace

import pytest

from berth_core.apis.uniteddeployment import kinds, names, records
from berth_core.apis.uniteddeployment.statusmodels import UnitedDeploymentStatus
from berth_core.kube import mergepatch
from berth_core.kube.resources import NODES, PODS
from berth_core.objects import nodes, pods
from berth_core.objects.records import timestamp
from berth_core.runtime.store import Store
from berth_core.scheduling.capacity import Capacity
from berth_operator.subsets.snapshot import NodeFinder
from berth_operator.uniteddeployment import plan, status
from berth_operator.uniteddeployment.plan import WorkloadAction
from berth_operator.uniteddeployment.snapshot import UnitedDeploymentSnapshot, assign_workloads, entries
from berth_operator.uniteddeployment.template import checked_spec
from tests.support import objects
from tests.support.objects import encoded
from tests.support.united import adaptive, manifest, subset

START = 1_800_000_000
T, D = 10, 100


class World:
    """Stores what a plan decides, as the writer would. The test makes the pods."""

    def __init__(self, replicas, subsets=None, *, reserve=False, **options):
        strategy = adaptive(T, D, reserveUnschedulablePods=reserve)
        self.document = manifest(replicas, subsets or [subset("a"), subset("b")], strategy=strategy, **options)
        self.now, self.status, self.workloads, self.pods = START, UnitedDeploymentStatus(), {}, {}
        self.nodes, bound = Store(NODES, nodes.decode), Store(PODS, pods.decode)
        self.capacity = Capacity(self.nodes, bound)
        self.capacity.subscribe(self._node_improved)
        self.migrating = set()
        self.nodes.synced.set()
        bound.synced.set()
        self.restart()
        self.run()

    def restart(self):
        self.memory = {}

    def _node_improved(self, event):
        self.memory = {name: replace(each, watch=each.watch.after(event)) for name, each in self.memory.items()}

    def node(self, name, pool="a", **options):
        self.nodes.put(encoded(objects.node_document(name, labels={"pool": pool}, **options)))

    def pod(self, name, state, *, of="a", revision=None, patch=None):
        labels = {names.SUBSET: of, names.REVISION: revision or self.status.updated_revision}
        old = self.pods.get(name, {"metadata": {"creationTimestamp": timestamp(self.now), "labels": labels}})
        condition = {
            "refused": {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"},
            "ready": {"type": "Ready", "status": "True", "lastTransitionTime": timestamp(self.now)},
        }.get(state, {})
        deleted = {"deletionTimestamp": timestamp(self.now)} if state == "leaving" else {}
        changes = {"metadata": old["metadata"] | deleted, "status": {"conditions": [condition]}}
        node = "" if state == "refused" else "n1"
        made = objects.pod_document(name, node=node, requests={"cpu": "1"}, patch=changes)
        placed = checked_spec.read(encoded(self.document["spec"])).subset_templates[0].pod_template["spec"]
        self.pods[name] = mergepatch.apply(mergepatch.apply(made, {"spec": placed}), patch or {})

    def edit(self, **spec):
        self.document = mergepatch.apply(self.document, {"spec": spec})

    def run(self, at=None):
        """One pass, `at` seconds after the start. Returns the targets in order."""
        self.now = self.now if at is None else START + at
        united = records.decode_united(encoded(self.document | {"metadata": objects.metadata("web", "default")}))
        wanted = checked_spec.read(united.spec)
        kind = kinds.BY_FIELD[wanted.fingerprint.field]
        workloads = [records.decode_workload(kind, encoded(each)) for each in self.workloads.values()]
        live = [pods.decode(encoded(each)) for each in self.pods.values()]
        snapshot = UnitedDeploymentSnapshot(
            ud=united,
            before=self.status,
            workloads=workloads,
            revisions=[],
            pods={w.uid: [pod for pod in live if pod.labels[names.SUBSET] == w.subset] for w in workloads},
            served=kinds.ALL,
            migrating=self.migrating,
            nodes=NodeFinder(self.nodes, self.capacity),
            now=self.now,
        )
        self.plan = plan.decide(snapshot, wanted, assign_workloads(snapshot, wanted), self.memory)
        # A decision changes nothing that it was given, so making it again gives the same memory.
        assert plan.decide(snapshot, wanted, assign_workloads(snapshot, wanted), self.memory).memory == self.plan.memory
        self.memory = self.plan.memory
        digests = {step.rendering.subset: self._write(united, step) for step in self.plan.steps}
        self.status = UnitedDeploymentStatus.read(status.after(snapshot, self.plan, digests, None).document())
        return tuple(self.status.subset_replicas.values())

    def _write(self, united, step):
        name, wanted = step.rendering.subset, step.rendering
        for pod, value in step.state.kept.relabel:
            self.pods[pod.name]["metadata"]["labels"][names.RESERVED] = value
        if step.action in (WorkloadAction.NONE, WorkloadAction.SCALE):
            self.workloads[name]["spec"] = mergepatch.apply(self.workloads[name]["spec"], wanted.scale())
            return step.digest
        self.workloads[name] = mergepatch.apply(wanted.created(united, step.name), {"metadata": {"uid": name}})
        return wanted.digest(records.decode_workload(wanted.kind, encoded(self.workloads[name])))

    @property
    def next_at(self):
        return self.plan.next_at - START

    def skipped(self, name="a"):
        return entries(self.status)[name].skipped

    def reserved(self):
        return {name for name, pod in self.pods.items() if pod["metadata"]["labels"].get(names.RESERVED) == "true"}


def failed_over(**options):
    world = World(1, **options)
    world.pod("stuck", "refused")
    assert world.run(T + 1) == (0, 1)
    del world.pods["stuck"]
    world.pod("moved", "ready", of="b")
    return world


@pytest.mark.parametrize(("seen", "deadline"), [(0.75, T + 0.75), (None, T + 1), (5, T + 1), (-3, T)])
def test_the_deadline_counts_from_the_pods_true_creation_within_its_rounded_second(seen, deadline):
    world = World(1)
    world.pod("p", "refused")
    if seen is not None:
        world.run(seen)

    assert world.run(deadline - 0.01) == (1, 0)
    assert world.next_at == deadline
    assert world.run(deadline) == (0, 1)


def test_the_timer_is_set_for_the_earliest_deadline():
    world = World(2, [subset("a", maxReplicas=1), subset("b")])
    world.pod("early", "refused", of="b")
    world.now += 5
    world.pod("late", "refused")

    world.run()

    assert world.next_at == T + 1


def test_a_gated_pod_does_not_fail_over():
    world = World(1)
    gated = {"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}
    world.pod("p", "refused", patch={"status": {"conditions": [gated]}})

    assert world.run(1000) == (1, 0)


def test_the_wait_for_a_node_starts_when_the_last_scheduling_gate_is_lifted():
    world = World(1)
    world.pod("p", "refused", patch={"spec": {"schedulingGates": [{"name": "quota"}]}, "status": {"conditions": []}})
    world.run(1000)

    world.pod("p", "refused")

    assert [world.run(2000), world.run(2000 + T - 0.1), world.run(2000 + T)] == [(1, 0), (1, 0), (0, 1)]


def test_a_pod_that_waits_for_reserved_room_fails_over_only_a_full_timeout_after_losing_it():
    world = World(1)
    world.pod("p", "refused")
    world.migrating.add("uid-p")
    assert (world.run(1000), world.skipped(), world.next_at) == ((1, 0), False, 1001)

    world.migrating.clear()

    assert [world.run(2000), world.run(2000 + T - 0.1), world.run(2000 + T)] == [(1, 0), (1, 0), (0, 1)]


@pytest.mark.parametrize(("kind", "targets"), [(kinds.DEPLOYMENT, (1, 1)), (kinds.STATEFUL_SET, (2, 0))])
def test_a_stuck_pod_does_not_take_a_migrating_one_with_it(kind, targets):
    world = World(2, kind=kind)
    world.pod("s-0", "refused")
    world.pod("s-1", "refused")
    world.migrating.add("uid-s-1")

    assert world.run(T + 1) == targets


def test_pods_that_are_starting_stay_and_a_stale_view_cuts_no_further():
    world = World(3)
    for name, state in (("p1", "ready"), ("p2", "starting"), ("p3", "refused")):
        world.pod(name, state)

    assert [world.run(T + 1), world.run(T + 2)] == [(2, 1), (2, 1)]


def test_a_surge_pod_is_no_reason_to_fail_over():
    world = World(1)
    world.pod("old", "ready", revision="old")
    world.pod("surge", "refused")

    assert (world.run(1000), world.skipped()) == ((1, 0), False)


@pytest.mark.parametrize(("old_pods", "targets"), [(6, (8, 0)), (4, (6, 2)), (0, (0, 8))])
def test_only_what_a_rollout_cannot_have_taken_down_fails_over(old_pods, targets):
    world = World(8)
    for index in range(8):
        old = index < old_pods
        world.pod(f"p{index}", "ready" if old else "refused", revision="old" if old else None)

    assert world.run(T + 1) == targets


def test_a_stuck_pod_that_a_rollback_is_about_to_replace_does_not_fail_over():
    world = World(2, kind=kinds.STATEFUL_SET)
    world.pod("s-0", "ready")
    world.pod("s-1", "refused", revision="withdrawn")

    assert world.run(T + 1) == (2, 0)


@pytest.mark.parametrize(("goes_at", "deadline"), [(25, 25 + T), (None, 30 + T)])
def test_a_new_pod_waits_for_the_room_of_an_old_one_but_not_beyond_its_grace(goes_at, deadline):
    world = World(1)
    world.pod("old", "leaving", revision="old")
    world.pod("new", "refused")
    world.run(0)
    assert world.run(20) == (1, 0)
    if goes_at:
        del world.pods["old"]
        world.run(goes_at)

    assert [world.run(deadline - 0.1), world.run(deadline)] == [(1, 0), (0, 1)]


@pytest.mark.parametrize(
    ("node", "targets"),
    [({"cpu": "0"}, (2, 1)), ({"cpu": "8"}, (3, 0)), ({"patch": {"spec": {"unschedulable": True}}}, (3, 0))],
    ids=["for want of room", "for a reason of its own", "on a cordoned pool"],
)
def test_a_statefulset_gives_up_a_running_pod_only_if_that_frees_the_stuck_one(node, targets):
    world = World(3, kind=kinds.STATEFUL_SET)
    world.node("n1", **node)
    for name, state in (("s-0", "ready"), ("s-1", "refused"), ("s-2", "ready")):
        world.pod(name, state)

    assert world.run(T + 1) == targets
    world.pod("s-2", "leaving" if targets == (2, 1) else "ready")
    assert world.run(T + 2) == targets


def test_a_skip_lasts_its_duration_and_a_pod_still_stuck_starts_another():
    world = World(1, [subset("a", minReplicas=1), subset("b")])
    world.pod("p", "refused")
    world.run(20.9)
    first = entries(world.status)["a"].schedulable

    world.run(20.9 + D)
    assert (entries(world.status)["a"].schedulable, world.next_at) == (first, 21 + D)
    world.run(21 + D)
    assert (world.skipped(), world.next_at) == (True, 22 + 2 * D)
    assert not world.plan.fails_over(world.plan.steps[0])


def test_fixed_neither_reads_nor_clears_the_condition_schedulable():
    world = failed_over()

    world.edit(replicas=2, topology={"scheduleStrategy": {"type": "Fixed"}})

    assert (world.run(10 * D), world.skipped()) == ((1, 1), True)


@pytest.mark.parametrize(
    "node",
    [
        {"pool": "b"},
        {"cpu": "500m"},
        {"ready": False},
        {"patch": {"spec": {"taints": [{"key": "other", "effect": "NoSchedule"}]}}},
    ],
)
def test_a_node_that_could_not_hold_the_pod_recovers_nothing(node):
    world = failed_over()

    world.node("n2", **node)
    world.run()
    assert world.skipped()

    world.node("n2")
    assert (world.run(), world.skipped()) == ((0, 1), False)


def test_room_that_is_gone_again_recovers_nothing():
    world = failed_over()

    world.node("n2")
    world.node("n2", ready=False)
    world.run()

    assert world.skipped()


def test_a_smaller_template_recovers_at_once():
    world = failed_over()
    world.node("n2", cpu="500m")
    small = {"spec": {"containers": [{"name": "app", "image": "app:1"}]}}

    world.edit(template={"deploymentTemplate": {"spec": {"template": small}}})
    world.run()

    assert not world.skipped()


def test_a_waiting_pod_outranks_a_promising_node():
    world = World(1, [subset("a", minReplicas=1), subset("b")])
    world.pod("p", "refused")
    world.run(T + 1)

    world.node("n1")
    world.run()
    assert world.skipped()

    world.node("n1", cpu="0")
    world.pod("p", "starting")
    world.run()
    assert not world.skipped()


def test_a_restart_does_not_recover_a_subset_for_a_node_that_the_scheduler_has_refused():
    world = World(1)
    world.node("n1")
    world.pod("stuck", "refused")
    world.run(T + 1)
    world.pods.clear()

    world.restart()
    world.run()
    assert world.skipped()

    world.node("n2")
    world.run()
    assert not world.skipped()


def test_forbidden_pods_fail_over_after_the_timeout_and_no_node_recovers_them():
    world = World(2)
    world.pod("p", "ready")
    failure = {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": "exceeded quota"}
    world.workloads["a"]["status"] = {"conditions": [failure]}

    assert [world.run(1), world.run(T + 0.9), world.run(T + 1)] == [(2, 0), (2, 0), (1, 1)]
    world.node("n2")
    world.run()
    assert entries(world.status)["a"].schedulable.message == "exceeded quota"


def test_pods_that_are_merely_slow_to_appear_do_not_fail_over():
    world = World(2)

    assert [world.run(1), world.run(1000)] == [(2, 0), (2, 0)]


def test_a_deleted_workload_comes_back_with_its_replicas():
    world = failed_over()
    world.run(10 * D)

    del world.workloads["b"]
    world.pods.clear()

    assert world.run() == (0, 1)


def test_a_reserved_pod_is_released_after_its_probation():
    world = World(1, reserve=True)
    world.pod("p", "refused")
    assert (world.run(T + 1), world.reserved()) == ((1, 1), {"p"})

    world.now = START + 50
    world.pod("p", "ready")
    assert (world.run(50 + D), world.next_at) == ((1, 1), 51 + D)
    assert (world.run(51 + D), world.reserved(), world.skipped()) == ((1, 0), set(), False)


def test_a_slow_rollout_reserves_no_healthy_pod():
    world = World(2, reserve=True)
    for name in ("p1", "p2"):
        world.pod(name, "ready", revision="old")
    world.pod("surge", "refused")

    assert (world.run(1), world.run(1000), world.reserved()) == ((2, 0), (2, 0), set())


def test_a_subset_added_in_front_takes_over_only_once_its_pods_have_proved_ready():
    world = World(1, [subset("b")], reserve=True)
    world.pod("old", "ready", of="b")
    world.run()

    world.edit(topology={"subsets": [subset("a"), subset("b")]})
    assert [world.run(), world.run()] == [(1, 1), (1, 1)]
    assert entries(world.status)["a"].schedulable.reason == "created"
    world.pod("new", "ready")
    assert [world.run(D), world.run(D + 1)] == [(1, 1), (1, 0)]


def test_a_widened_rollout_narrows_again():
    world = World(2, reserve=True)
    world.pod("p1", "ready")
    world.pod("p2", "refused")
    world.run(T + 1)

    world.edit(template={"deploymentTemplate": {"spec": {"minReadySeconds": 1}}})
    world.run()
    assert world.workloads["a"]["spec"]["strategy"] == {"rollingUpdate": {"maxUnavailable": 1}}
    del world.pods["p2"]
    world.pod("p3", "ready")
    world.run(1000)
    assert "strategy" not in world.workloads["a"]["spec"]


def test_an_edit_is_noticed_after_a_restart_and_a_fight_is_slowed_down():
    world = World(1)
    world.restart()
    world.workloads["a"]["spec"]["paused"] = True
    world.run()
    assert world.plan.steps[0].action is WorkloadAction.REVERT

    world.memory["a"] = replace(world.memory["a"], reverts=50, reverted_at=world.now)
    world.workloads["a"]["spec"]["paused"] = True
    world.edit(replicas=2)
    world.run()
    assert (world.plan.steps[0].action, world.next_at) == (WorkloadAction.SCALE, 300)
    world.run(300)
    assert "paused" not in world.workloads["a"]["spec"]


def test_a_template_copied_from_a_deployment_starts_no_fight_with_its_controller():
    counter = "deployment.kubernetes.io/revision"
    copied = {"deploymentTemplate": {"metadata": {"annotations": {counter: "7"}}}}
    world = World(1, patch={"spec": {"template": copied}})

    world.workloads["a"]["metadata"]["annotations"][counter] = "1"
    world.run()

    assert world.plan.steps[0].action is WorkloadAction.NONE


@pytest.mark.parametrize("first", "ab")
def test_reserve_mode_gives_no_stand_in_to_a_subset_that_is_about_to_time_out(first):
    world = World(2, [subset("a", minReplicas=1), subset("b", minReplicas=1), subset("c")], reserve=True)
    for name in sorted("ab", key=lambda name: name != first):
        world.pod(name, "refused", of=name)
        world.now += 2

    assert [world.run(T + 1), world.run(T + 3)] == [(1, 1, 1), (1, 1, 2)]


@pytest.mark.parametrize(("replicas", "targets"), [(None, (2, 3)), (1, (2, 3)), (5, (2, 3)), (0, (0, 0))])
def test_pins_need_no_total_and_a_total_of_0_stops_all_pods(replicas, targets):
    world = World(5)
    pins = [subset("a", replicas=2), subset("b", replicas=3)]

    world.edit(replicas=replicas, topology={"subsets": pins, "scheduleStrategy": None})

    assert world.run() == targets

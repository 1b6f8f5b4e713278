"""A spread's decisions over time, on an injected clock."""

import itertools

import pytest

from berth_core.apis.conditions import find, health_of
from berth_core.apis.podmigrationjob import jobs
from berth_core.apis.workloadspread import names, records
from berth_core.apis.workloadspread.statusmodels import WorkloadSpreadStatus
from berth_core.kube import mergepatch
from berth_core.objects import pods
from berth_core.objects.records import seconds
from berth_operator.migration.modes.surge import documents
from berth_operator.subsets.snapshot import NodeRoom
from berth_operator.subsets.specs import SubsetFailure
from berth_operator.workloadspread import checked_spec, choice, pod_patch, returns, review, spread_pods, status, target
from berth_operator.workloadspread.ranking import horizon
from tests.support import objects
from tests.support.spread import spread, subset, workload

CREATED = "2026-01-01T00:00:00Z"
REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "full"}]}
FAILBACK = {"rescheduleCriticalSeconds": 30, "failback": {"afterSeconds": 100, "maxSurge": 3}}


class World:
    """A spread, its workload's pods and two nodes. `room` is the node that the fit function finds, if any."""

    def __init__(self, *subsets, replicas=10, kind="Deployment", gated=True, strategy=None, **spec):
        document = spread(*subsets, kind=kind, **spec)
        document["metadata"] = objects.metadata("web", "default", creationTimestamp=CREATED, generation=1)
        self.spread = records.decode_spread(objects.encoded(document))
        self.workload = workload(replicas, kind=kind, gated=gated, strategy=strategy)
        self.workload["metadata"] = objects.metadata("web", "default")
        self.target = target.read(self.spread.target, self.workload, checked_spec.read(self.spread.spec))
        self.nodes = {pool: objects.node(pool, labels={"pool": pool}) for pool in ("spot", "demand")}
        self.documents, self.jobs, self.memory, self.status = {}, [], {}, WorkloadSpreadStatus()
        self.room_for, self.lost, self.outage = 100, set(), False
        self.now, self.room, self._numbers = seconds(CREATED), None, itertools.count()

    def find(self, _):
        return self.room

    def eligible(self, node, _):
        return node == self.room

    def last_loss(self, _):
        return 0.0

    def rooms(self, _):
        return [NodeRoom(self.room, self.room_for, 0.0)] if self.room else []

    def add(self, count, node="", revision="h1", **spec):
        for _ in range(count):
            name = f"web-{next(self._numbers)}"
            labels = {"pod-template-hash": revision}
            self.documents[name] = objects.pod_document(
                name, node=node, patch={"metadata": {"labels": labels}, "spec": spec}
            )

    def arrive(self, count, *, stuck=(), revision="h1"):
        """Gated pods are created, released, and bound unless their subset is in `stuck`."""
        self.add(count, revision=revision, schedulingGates=[{"name": names.GATE}])
        skipped = {each.name for each in self.status.subset_statuses if each.skipped}
        counted = self.grouped_pods().revisions[revision]
        for chosen in choice.choose(self.target, counted, skipped, dict.fromkeys(pod.uid for pod in counted.gated), {}):
            into = self.target.checked.subsets[chosen.subset]
            self.patch(
                chosen.pod, pod_patch.placed(self.documents[chosen.pod.name], "web", into, chosen.how, chosen.cost)
            )
            self.patch(chosen.pod, {"status": REFUSED} if into.name in stuck else {"spec": {"nodeName": into.name}})

    def patch(self, pod, body):
        self.documents[pod.name] = mergepatch.apply(self.documents[pod.name], body)

    def grouped_pods(self):
        present = [pods.decode(objects.encoded(each)) for each in self.documents.values()]
        return spread_pods.group("web", self.target, present, self.nodes.get)

    def split(self):
        return tuple(len(self.grouped_pods().members(name)) for name in self.target.checked.subsets)

    def review(self, after=0, taken=()):
        self.now += after
        snapshot = review.SpreadSnapshot(
            spread=self.spread,
            before=self.status,
            target=self.target,
            pods=self.grouped_pods(),
            jobs=self.jobs,
            nodes=self,
            now=self.now,
            lost=self.lost,
            outage=self.outage,
            is_taken=lambda place: place in taken,
        )
        found = review.decide(snapshot, self.memory)
        plan = returns.decide(snapshot, found)
        self.memory = found.memory
        self.status = WorkloadSpreadStatus.read(status.after(snapshot, found, plan).document())
        return found, plan

    def run_jobs(self, plan, **job_status):
        self.jobs = []
        for pod, to, _ in plan.moves:
            marks = {names.FAILBACK_TO: to, names.FAILBACK_STEP: plan.steps[to].status.stepped_at}
            document = jobs.document(pod.name, pod.key, pod.uid, ttl="1m", annotations=marks)
            self.jobs.append(jobs.decode(objects.encoded(document | {"status": job_status})))


def test_the_failover_clock_starts_when_the_gate_is_lifted():
    world = World(adaptive={"rescheduleCriticalSeconds": 30})
    world.now += 1000
    world.arrive(10, stuck=["spot"])

    assert not world.review()[0].replace
    assert not world.review(after=29)[0].replace
    found, _ = world.review(after=2)

    assert (len(found.replace), found.changed, found.subsets["spot"].schedulability.skipped) == (7, ["spot"], True)
    assert world.status.subset_statuses[0].schedulable.message == "full"


def staggered():
    """A spread whose spot subset has refused two pods, and a third 20 s later, which is also returned."""
    world = World(subset("spot", maxReplicas=7), subset("demand"), adaptive={"rescheduleCriticalSeconds": 30})
    world.arrive(2, stuck=["spot"])
    world.review()
    world.now += 20
    world.arrive(1, stuck=["spot"])
    assert not world.review()[0].replace
    return world, world.grouped_pods().members("spot")[-1]


def test_a_failover_takes_along_the_pods_that_were_refused_later():
    world, _ = staggered()

    assert len(world.review(after=11)[0].replace) == 3


def test_a_pod_that_is_refused_just_after_the_failover_follows_at_once():
    world, late = staggered()
    world.patch(late, {"status": {"conditions": None}})
    first = world.review(after=11)[0].replace
    for pod in first:
        del world.documents[pod.name]
    world.patch(late, {"status": REFUSED})

    assert len(first) == 2
    assert [pod.key for pod in world.review(after=1)[0].replace] == [late.key]


@pytest.mark.parametrize(
    "change",
    [{"status": {"nominatedNodeName": "spot"}}, {"metadata": {"creationTimestamp": "2026-01-01T00:00:32Z"}}],
    ids=["it has preempted", "it was put into the skipped subset"],
)
def test_a_pod_keeps_its_own_deadline_in_a_failover(change):
    world, late = staggered()
    world.patch(late, change)

    assert late.key not in [pod.key for pod in world.review(after=11)[0].replace]
    assert late.key in [pod.key for pod in world.review(after=20)[0].replace]


@pytest.mark.parametrize(
    ("subsets", "adaptive", "stuck", "replaced"),
    [
        ((), None, "spot", 0),
        ((), {}, "spot", 0),
        ((), {"rescheduleCriticalSeconds": 30}, "demand", 0),
        (
            (subset("spot", minReplicas=2, maxReplicas=5), subset("demand")),
            {"rescheduleCriticalSeconds": 30},
            "spot",
            3,
        ),
    ],
    ids=["fixed", "no time-out", "the last subset", "a minimum"],
)
def test_a_pod_that_has_nowhere_else_to_go_is_kept(subsets, adaptive, stuck, replaced):
    world = World(*subsets, adaptive=adaptive)
    world.arrive(10, stuck=[stuck])
    world.review()

    assert len(world.review(after=1000)[0].replace) == replaced
    assert health_of(world.status.conditions).reason == "PodsUnschedulable"


def test_each_revision_has_the_whole_quota():
    world = World(subset("spot", maxReplicas=2), subset("demand"))
    world.arrive(3)
    world.arrive(3, revision="h2")
    world.review()

    by_revision = world.status.versioned_subset_statuses.items()
    assert {name: [each.replicas for each in entries] for name, entries in by_revision} == {"h1": [2, 1], "h2": [2, 1]}


def test_pods_that_were_there_first_get_costs_that_mend_the_split_on_the_way_down():
    world = World()
    world.add(15, "demand")
    world.add(15, "spot")

    for pod, cost in world.review()[0].costs:
        world.patch(pod, {"metadata": {"annotations": {names.DELETION_COST: str(cost)}}})

    assert not world.review()[0].costs
    kept = sorted(world.grouped_pods().released, key=choice.cost_of)[-10:]
    assert sum(pod.node_name == "spot" for pod in kept) == 7


def test_a_pod_keeps_the_cost_that_a_surge_has_given_it():
    world = World()
    world.add(2, "spot")
    (moving, _), (sibling, _) = world.review()[0].costs

    world.patch(moving, documents.cheapest(moving))

    assert [pod.key for pod, _ in world.review()[0].costs] == [sibling.key]


def test_percentages_are_taken_of_the_listed_paths():
    world = World(replicas=10, targetFilter={"replicasPathList": ["spec.replicas", "spec.replicas"]})
    world.arrive(15)
    assert world.split() == (14, 1)


def test_failback_waits_then_moves_in_steps_until_the_split_is_whole():
    world = World(adaptive=FAILBACK)
    world.add(10, "demand")
    world.room, steps = "spot", []
    assert not world.review(after=99)[1].moves
    assert "failback is due at 2026-01-01T00:01:40Z" in find(world.status.conditions, "Balanced").message

    while (plan := world.review(after=1)[1]).moves:
        steps.append(len(plan.moves))
        world.run_jobs(plan, phase="Pending")
        assert not world.review()[1].moves
        world.run_jobs(plan, phase="Succeeded")
        for move in plan.moves:
            del world.documents[move.pod.name]
            world.arrive(1)

    assert (steps, world.split(), plan.steps["spot"].outcome) == ([3, 3, 1], (7, 3), "completed")


def test_once_a_probe_has_got_a_node_the_next_asks_for_a_whole_step():
    world = World(adaptive=FAILBACK)
    world.add(10, "demand")
    world.review(after=100)
    _, probe = world.review(after=25)
    (move,) = probe.moves
    world.run_jobs(probe, phase="Succeeded")
    del world.documents[move.pod.name]
    world.room, full = "spot", world.room
    world.arrive(1)
    world.room = full

    step = world.review(after=1)[1].steps["spot"]

    assert (step.pods, step.takes_room) == (3, False)


def test_a_failed_job_withdraws_the_attempt_and_another_pod_is_tried_after_the_back_off():
    world = World(adaptive=FAILBACK)
    world.add(10, "demand")
    assert not world.review(after=100)[1].moves, "a probe waits up to a quarter longer, so that objects spread out"
    _, probe = world.review(after=25)
    assert len(probe.moves) == 1
    world.run_jobs(probe, phase="Failed", reason="ForbiddenMigratePod", message="it is marked")

    step = world.review()[1].steps["spot"]
    assert (step.outcome, "it is marked" in step.message) == ("withdrawn", True)
    _, waiting = world.review(after=99)
    assert (waiting.moves, waiting.steps["spot"].awaits_room) == ([], world.target.pod_specs["spot"])
    (move,) = world.review(after=30)[1].moves
    assert move.pod != probe.moves[0].pod


@pytest.mark.parametrize("busy", ["rollout", "scale", "no gate", "another spread's slot"])
def test_failback_keeps_out_of_the_way(busy):
    world = World(adaptive=FAILBACK, gated=busy != "no gate")
    world.add(9 if busy == "scale" else 10, "demand")
    world.add(busy == "rollout", "demand", revision="h2")
    taken = ["pool/" + world.target.checked.subsets["spot"].pool] if "slot" in busy else []

    assert not world.review(after=1000, taken=taken)[1].moves


def test_a_step_takes_the_slot_at_a_node_and_moves_no_more_pods_than_fit_there():
    world = World(adaptive=FAILBACK)
    world.add(10, "demand")
    world.room, world.room_for = "spot-1", 2

    assert not world.review(after=1000, taken=["spot-1"])[1].moves
    _, plan = world.review(after=1)

    assert (len(plan.moves), plan.steps["spot"].places) == (2, ("spot-1",))


@pytest.mark.parametrize(
    "given",
    [{"kind": "StatefulSet"}, {"strategy": {"type": "Recreate"}}, {"strategy": {"rollingUpdate": {"maxSurge": 0}}}],
)
def test_failback_of_a_workload_that_cannot_surge_is_named_as_having_no_effect(given):
    world = World(adaptive=FAILBACK, **given)
    world.add(10, "demand")

    assert not world.review(after=1000)[1].moves
    assert "failback has no effect" in find(world.status.conditions, "FullyApplied").message


@pytest.mark.parametrize("allowed", [False, True])
def test_failback_discards_empty_dir_data_only_if_the_spread_allows_it(allowed):
    world = World(adaptive={"failback": {"deleteEmptyDirData": True} if allowed else {}})
    world.add(10, "demand", volumes=[{"emptyDir": {}}])

    moves = world.review(after=1000)[1].moves

    assert [move.empty_dir for move in moves] == [True] * allowed
    assert ("failback.deleteEmptyDirData" in find(world.status.conditions, "FullyApplied").message) is not allowed


def test_a_huge_scale_in_the_middle_of_a_failback_ranks_only_the_pods_that_exist():
    world = World(adaptive=FAILBACK)
    world.add(10, "demand")
    world.room = "spot"
    world.run_jobs(world.review(after=100)[1], phase="Succeeded")
    world.workload["spec"]["replicas"] = 20_000
    world.target = target.read(world.spread.target, world.workload, world.target.checked)

    _, plan = world.review(after=1)

    assert (plan.moves, plan.steps["spot"].active) == ([], True)
    assert world.target.ranking.known <= horizon(10)


def test_a_later_subset_starts_no_attempt_while_an_earlier_one_has_the_lowest_free_rank():
    world = World(subset("spot", maxReplicas=1), subset("more", maxReplicas=1), subset("demand"), adaptive=FAILBACK)
    world.add(10, "demand")

    _, plan = world.review(after=1000, taken=["pool/" + world.target.checked.subsets["spot"].pool])

    assert (plan.moves, [step.status for step in plan.steps.values()]) == ([], [None] * 3)
    assert [move.to for move in world.review()[1].moves] == ["spot", "more"]


def test_subsets_that_share_a_node_do_not_count_on_the_same_room():
    world = World(subset("spot", maxReplicas=1), subset("more", maxReplicas=1), subset("demand"), adaptive=FAILBACK)
    world.add(10, "demand")
    world.room, world.room_for = "shared", 1

    assert [move.to for move in world.review(after=1000)[1].moves] == ["spot"]


def test_an_outage_stops_a_failback_from_taking_the_lost_pods():
    world = World(adaptive=FAILBACK)
    world.add(10, "demand")
    world.room = "spot"
    world.run_jobs(world.review(after=1000)[1], phase="Running")

    world.lost, world.outage = {pod.uid for pod in world.grouped_pods().released}, True

    assert world.review(after=1)[1].abort == world.jobs != []
    world.jobs = []
    assert not world.review(after=1000)[1].moves


def test_a_huge_ordinal_ranks_only_the_pods_that_exist():
    world = World(kind="StatefulSet", replicas=2**31 - 1)
    gated = {"spec": {"schedulingGates": [{"name": names.GATE}]}}
    world.documents["web"] = objects.pod_document("web-2000000000", patch=gated)
    (revision,) = world.grouped_pods().revisions.values()

    (chosen,) = choice.choose(world.target, revision, (), {"uid-web-2000000000": None}, {})

    assert chosen.subset == "spot"
    assert world.review()[0].subsets.keys() == {"spot", "demand"}
    assert world.target.ranking.known <= horizon(1)


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"patch": {"metadata": {"labels": {"version": 1}}}}, "patch.metadata.labels: Expected `str"),
        ({"patch": {"metadata": {"labels": {"a b": "c"}}}}, "is not a legal label"),
        ({"patch": {"metadata": {"labels": {"app": None}}}}, "finds its pods"),
        ({"patch": {"metadata": {"labels": {"pod-template-hash": "x"}}}}, "finds its pods"),
        ({"patch": {"spec": ["x"]}}, "patch.spec: Expected `object`"),
        ({"patch": {"spec": {"containers": [{"image": "x"}]}}}, "containers.name"),
        ({"patch": {"spec": {"tolerations": [{"key": 1}]}}}, r"subsets\[spot\]"),
        ({"patch": {"metadata": {"annotations": {"a": "x" * 70_000}}}}, "larger than 64 KiB"),
    ],
)
def test_an_invalid_subset_is_named_with_its_field(given, complaint):
    with pytest.raises(SubsetFailure, match=complaint):
        World(subset("spot", **given))


def test_a_patch_cannot_reach_a_pods_owners_or_finalizers():
    patch = {
        "metadata": {"ownerReferences": [], "finalizers": ["a/b"]},
        "spec": {"containers": [{"name": "x", "image": "y"}]},
    }
    world = World(subset("spot", patch=patch))
    world.arrive(1)

    assert [path.partition("patch.")[2] for path in world.target.ignored] == [
        "metadata.ownerReferences",
        "metadata.finalizers",
        "spec.containers[x]",
    ]
    assert not world.documents["web-0"]["metadata"].keys() & {"ownerReferences", "finalizers"}


@pytest.mark.parametrize(
    ("lost", "waiting", "free", "replaced"),
    [(False, 2, 0, 0), (True, 2, 0, 2), (True, 1, 0, 0), (True, 2, 1, 0), (True, 1, "cordoned", 1)],
)
def test_a_rollouts_pods_wait_for_the_old_ones_room_unless_a_lost_node_leaves_too_little(lost, waiting, free, replaced):
    world = World(adaptive={"rescheduleCriticalSeconds": 30})
    world.room, world.room_for = None if free == "cordoned" else "spot", free
    world.arrive(10)
    world.arrive(waiting, stuck=["spot"], revision="h2")
    for pod in world.grouped_pods().revisions["h2"].members["spot"]:
        owner = {"kind": "ReplicaSet", "name": "web-h2", "uid": "h2", "controller": True}
        world.patch(pod, {"metadata": {"ownerReferences": [owner]}})
    first, second, *_ = world.grouped_pods().revisions["h1"].members["spot"]
    world.patch(first, {"metadata": {"deletionTimestamp": CREATED}})
    world.lost = {first.uid} if lost else set()

    world.review()
    world.patch(second, {"metadata": {"deletionTimestamp": CREATED}})

    assert len(world.review(after=30)[0].replace) == replaced

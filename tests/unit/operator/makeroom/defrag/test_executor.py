"""The last check before the evictions, and what follows a plan that failed."""

import asyncio
import contextlib

import pytest
from msgspec import structs

from berth_core.apis import reservation
from berth_core.apis.podmigrationjob import names, plans
from berth_core.apis.podmigrationjob.jobs import JobAdmission
from berth_core.apis.taints import DEFRAGMENTING
from berth_core.kube import mergepatch
from berth_core.kube.dispatcher import Dispatcher
from berth_operator.framework.manager import Manager
from berth_operator.makeroom.defrag.executor import PlanExecutor
from berth_operator.makeroom.defrag.planner.search import SearchResult
from tests.support.memory_cluster import OWN_NAMESPACE, MemoryCluster, moves, placeholder_patch
from tests.support.objects import encoded, metadata, pod_document


def fragmented(cluster):
    """A pod of 6 needs `victim` to leave node a for node b."""
    cluster.namespaces.put(encoded({"metadata": metadata("default", labels={plans.OPT_IN: plans.ENABLED})}))
    cluster.node("a", 8, 8)
    cluster.node("b", 4, 4)
    victim = cluster.run("victim", "a", 4)
    cluster.run("rock", "a", 5, bare=True)
    return victim, cluster.wait(6)


def manager(api, **names):
    return Manager(api, Dispatcher(api), **names)


class RunningPlan:
    """A plan of one move, whose job is admitted and whose placeholder runs."""

    def __init__(self, job_patch=None, **defrag):
        cluster = self.cluster = MemoryCluster({"reservation": {"fenceSeconds": 0.001}}, state_type=manager, **defrag)
        victim, self.pod = fragmented(cluster)
        admission = JobAdmission(victim.key, victim.uid, names.Mode.RESERVATION_FIRST)
        (document,) = plans.draw_up(self.pod, "a", [(victim, "b")]).documents("5m")
        document["metadata"]["annotations"] |= {names.WAIT_BEFORE: "Eviction", names.ADMISSION: admission.text()}
        admitted = {"type": "Arbitration", "status": "True", "message": admission.message()}
        self.job = cluster.job(mergepatch.apply(document, job_patch or {}), phase="Running", conditions=[admitted])
        own = {"metadata": {"namespace": OWN_NAMESPACE}}
        cluster.pods.put(encoded(pod_document(reservation.placeholder_name(self.job.uid), node="b", patch=own)))

    def during_the_last_check(self, change):
        def before_read(kind):
            if kind == "ReplicaSet":
                self.cluster.api.before_read = lambda kind: None
                change(self.cluster, self.pod)

        self.cluster.api.before_read = before_read

    @property
    def may_evict(self):
        return names.WAIT_BEFORE not in self.cluster.jobs.get(self.job.key).annotations

    @property
    def outcome(self):
        return self.cluster.jobs.get(self.job.key).annotations.get(plans.OUTCOME, "").partition(":")[0]

    @property
    def tainted_for(self):
        return DEFRAGMENTING.owner(self.cluster.nodes.get("a"))

    async def execute(self):
        """Until the job may evict, or the plan has ended and its taint is gone."""
        changed = asyncio.Event()
        for store in (self.cluster.jobs, self.cluster.nodes):
            store.subscribe(lambda old, new: changed.set())
        PlanExecutor(self.cluster.cluster_state, self.cluster.defrag_state)
        task = asyncio.create_task(self.cluster.cluster_state.lead())
        try:
            async with asyncio.timeout(30):
                while not (self.may_evict or (self.outcome and not self.tainted_for)):
                    await changed.wait()
                    changed.clear()
        finally:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task
            await self.cluster.cluster_state.dispatcher.close()


async def test_a_plan_that_passes_the_last_check_evicts_from_a_node_kept_for_its_pod():
    plan = RunningPlan()

    await plan.execute()

    assert (plan.may_evict, plan.outcome, plan.tainted_for) == (True, "", plan.pod.uid)
    assert DEFRAGMENTING.toleration(plan.pod.uid) in plan.cluster.pods.get(plan.pod.key).spec.tolerations


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        (lambda cluster, pod: cluster.delete(pod), "PodGone"),
        (lambda cluster, pod: cluster.change(pod, {"spec": {"nodeName": "c"}}), "PlacedElsewhere"),
    ],
    ids=["deleted", "bound"],
)
async def test_nothing_is_evicted_for_a_pod_that_stopped_waiting_during_the_last_check(change, outcome):
    plan = RunningPlan()
    plan.during_the_last_check(change)

    await plan.execute()

    assert (plan.may_evict, plan.outcome, plan.tainted_for) == (False, outcome, None)


async def test_nothing_is_evicted_once_a_job_is_told_to_abort():
    plan = RunningPlan({"metadata": {"annotations": {names.ABORT: "stopped"}}}, prepareSeconds=1.5)

    await plan.execute()

    assert (plan.may_evict, plan.outcome) == (False, "TimedOut")


@pytest.mark.parametrize(("namespace", "expected"), [(OWN_NAMESPACE, (False, "Outdated")), ("shop", (True, ""))])
async def test_only_a_placeholder_in_berths_namespace_stops_a_plan(namespace, expected):
    plan = RunningPlan()
    plan.cluster.pods.put(encoded(pod_document(node="a", patch=placeholder_patch(namespace))))

    await plan.execute()

    assert (plan.may_evict, plan.outcome) == expected


@pytest.mark.parametrize("differs", [{"name": "rock"}, {"uid": "uid-rock"}])
def test_a_job_that_names_another_pod_than_its_move_is_no_part_of_the_plan(differs):
    cluster = MemoryCluster()
    victim, pod = fragmented(cluster)
    plan = plans.draw_up(pod, "a", [(victim, "b")])
    cluster.job(mergepatch.apply(plan.documents("5m")[0], {"spec": {"podRef": differs}}))
    assert not cluster.defrag_state.stored(plan).has_all_jobs


def ended(cluster, pod, node, victim, outcome):
    (document,) = plans.draw_up(pod, node, [(victim, "b")]).documents("5m")
    document["metadata"]["annotations"][plans.OUTCOME] = f"{outcome}: why"
    return cluster.job(document, phase="Aborted")


@pytest.mark.parametrize(
    ("outcomes", "backs_off"),
    [
        (["TimedOut"], True),
        (["MoveFailed"], True),
        (["NotPlaced"], True),
        (["NoRoom", "Outdated"], False),
        (["NoRoom", "Outdated", "Incomplete"], True),
        (["Placed", "PlacedElsewhere", "PodGone", "Conflict"] * 3, False),
    ],
)
@pytest.mark.parametrize("same", ["pod", "node"])
async def test_the_automatic_mode_backs_off_after_plans_that_failed(outcomes, backs_off, same):
    cluster = MemoryCluster(automatic=True)
    victim, pod = fragmented(cluster)
    earlier = (pod, "c") if same == "pod" else (cluster.wait(6, name="twin"), "a")
    jobs = [ended(cluster, *earlier, victim, outcome) for outcome in outcomes]

    assert (await cluster.searches.propose(pod)).result is (
        SearchResult.NO_MOVES if backs_off else SearchResult.PLANNED
    )

    for job in jobs:
        cluster.jobs.remove(job.key, job.uid)
    assert moves(await cluster.searches.propose(pod)) == [("victim", "b")]


async def test_the_command_plans_again_at_once():
    cluster = MemoryCluster()
    victim, pod = fragmented(cluster)
    ended(cluster, pod, "a", victim, "TimedOut")
    assert moves(await cluster.searches.propose(pod)) == [("victim", "b")]


async def test_the_outcome_is_stored_apart_from_its_message():
    plan = RunningPlan()
    plan.cluster.delete(plan.pod)

    await plan.execute()

    job = plan.cluster.jobs.get(plan.job.key)
    assert job.labels[plans.OUTCOME] == "PodGone"
    assert plans.outcome_of(structs.replace(job, annotations={plans.OUTCOME: "reworded"})) is plans.PlanOutcome.POD_GONE

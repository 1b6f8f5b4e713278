import time
from dataclasses import replace

import pytest
from msgspec import structs

from berth_core.apis.config.defrag import DefragSettings
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import names, plans
from berth_core.apis.podmigrationjob.jobs import JobAdmission
from berth_core.apis.podmigrationjob.names import JobConditionType
from berth_core.apis.podmigrationjob.plans import DefragPlan, PlannedMove, PlanOutcome
from berth_core.apis.taints import DEFRAGMENTING
from berth_operator.makeroom.defrag import stages
from berth_operator.makeroom.defrag.stages import MoveState, PlanContext, Proceed, StoredPlan
from berth_operator.makeroom.steps import End
from tests.support import objects
from tests.support.memory_cluster import MemoryCluster, placeholder_patch

MOVES = (
    PlannedMove("default/x", "uid-x", "b"),
    PlannedMove("default/y", "uid-y", "b"),
    PlannedMove("default/z", "uid-z", "c"),
)
PLAN = DefragPlan("defrag-1", "default/large", "uid-large", "a", MOVES)
TAINTED = {"spec": {"taints": [{"key": DEFRAGMENTING.key, "value": "uid-large", "effect": "NoSchedule"}]}}
UNSCHEDULABLE = {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}}
_GATES = {"new": "Reservation", "placing": "Eviction", "refused": "Eviction", "placed": "Eviction"}


def stored(*states, plan=PLAN):
    """A member is new, placing, refused, placed, open, evicted, left, failed or lost (failed after its eviction)."""
    members = []
    for state, move, document in zip(states, plan.moves, plan.documents("5m"), strict=False):
        admission = JobAdmission(move.pod, move.uid, names.Mode.RESERVATION_FIRST)
        document["metadata"]["annotations"] |= {names.WAIT_BEFORE: _GATES.get(state), names.ADMISSION: admission.text()}
        if state not in _GATES:
            del document["metadata"]["annotations"][names.WAIT_BEFORE]
        conditions = [{"type": "Arbitration", "status": "True", "message": admission.message()}]
        conditions += [{"type": "Eviction", "reason": "Evicting"}] * (state in ("evicted", "left", "lost"))
        job = MemoryCluster().job(
            document, phase="Failed" if state in ("failed", "lost") else "Running", conditions=conditions
        )
        holder = objects.pod(patch=UNSCHEDULABLE) if state == "refused" else objects.pod(node=move.target)
        victim = None if state == "left" else objects.pod(node="a")
        members.append(MoveState(move, job, victim, None if state in ("new", "placing") else holder))
    return StoredPlan(plan=plan, members=members)


def decide(*states, age=0.0, waited=1.0, migration=None, **facts):
    facts = {"stored": stored(*states), "pod": objects.pod("large"), "node": objects.node("a", patch=TAINTED)} | facts
    context = PlanContext(
        own_namespace="berth",
        now=time.time() + age,
        waited=lambda what: waited,
        settles_in=max(0, 0.5 - waited),
        **facts,
    )
    step = stages.decide(context, DefragSettings(), MigrationSettings.model_validate(migration or {}))
    if isinstance(step, End):
        return step.outcome
    if not isinstance(step, Proceed):
        return False, "", ""
    return True, *(
        "".join(job.pod_key[-1] for job in sorted(jobs, key=lambda j: j.key)) for jobs in (step.reserve, step.evict)
    )


@pytest.mark.parametrize(
    ("states", "reserve", "evict"),
    [
        (("new", "new", "new"), "xz", ""),
        (("placing", "new", "placed"), "", ""),
        (("placed", "new", "placing"), "y", ""),
        (("placed", "placed", "placing"), "", ""),
        (("placed", "placed", "refused"), "", ""),
        (("placed", "placed", "placed"), "", "xyz"),
        (("evicted", "placed", "open"), "", "y"),
        (("lost", "open", "left"), "", ""),
        (("left", "left", "left"), "", ""),
    ],
)
def test_placeholders_go_in_order_and_evictions_wait_for_all(states, reserve, evict):
    assert decide(*states) == (True, reserve, evict)


def test_nothing_is_evicted_before_the_taint_has_reached_the_schedulers():
    assert decide(*["placed"] * 3, node=objects.node("a")) == (True, "", "")
    assert decide(*["placed"] * 3, waited=0.4) == (True, "", "")


def test_a_plan_that_lacks_a_job_does_nothing_and_then_ends():
    assert decide("new", "new") == (False, "", "")
    assert decide("new", "new", waited=11) is PlanOutcome.INCOMPLETE
    assert decide() is PlanOutcome.INCOMPLETE
    assert decide("placed", "new") is PlanOutcome.INCOMPLETE


@pytest.mark.parametrize(
    ("states", "facts", "outcome"),
    [
        (("left", "open", "open"), {"pod": None}, PlanOutcome.POD_GONE),
        (("left", "open", "open"), {"pod": objects.pod(node="a")}, PlanOutcome.PLACED),
        (("placed", "new", "new"), {"pod": objects.pod(node="d")}, PlanOutcome.PLACED_ELSEWHERE),
        (("new", "new", "new"), {"node": None}, PlanOutcome.OUTDATED),
        (("new", "new", "new"), {"migration": {"dryRun": True}}, PlanOutcome.DRY_RUN),
        (("placed", "placed", "refused"), {"waited": 11}, PlanOutcome.NO_ROOM),
        (("placed", "placed", "placing"), {"age": 121}, PlanOutcome.TIMED_OUT),
        (("evicted", "failed", "open"), {}, PlanOutcome.MOVE_FAILED),
        (("left", "left", "lost"), {"waited": 61}, PlanOutcome.MOVE_FAILED),
        (("left", "left", "left"), {"waited": 61}, PlanOutcome.NOT_PLACED),
    ],
)
def test_a_plan_ends_with_the_outcome_that_names_the_cause(states, facts, outcome):
    assert decide(*states, **facts) is outcome


def test_the_room_is_kept_for_as_long_as_a_pod_takes_to_leave():
    assert decide("left", "left", "evicted", age=200, waited=200) == (True, "", "")


@pytest.mark.parametrize(("namespace", "step"), [("berth", PlanOutcome.OUTDATED), ("shop", (True, "", "xyz"))])
def test_a_plan_gives_way_to_a_placeholder_on_its_node_but_not_to_a_tenants_imitation(namespace, step):
    placeholder = objects.pod(node="a", patch=placeholder_patch(namespace))
    assert decide("placed", "placed", "placed", on_node=[placeholder]) == step


@pytest.mark.parametrize(
    ("differs", "conflicts"),
    [({"pod_uid": "other", "node": "d"}, False), ({"node": "d"}, True), ({"pod_uid": "other", "node": "c"}, True)],
)
def test_of_two_plans_for_one_pod_or_node_the_one_that_started_goes_on(differs, conflicts):
    rival = structs.replace(PLAN, name="defrag-2", moves=(PlannedMove("default/w", "uid-w", "e"),), **differs)
    assert (decide("new", "new", "new", others=[stored("placing", plan=rival)]) is PlanOutcome.CONFLICT) == conflicts
    assert decide("placing", "new", "placing", others=[stored("new", plan=rival)]) == (True, "", "")


def test_a_job_with_a_malformed_or_copied_plan_belongs_to_none():
    document = PLAN.documents("5m")[0]
    assert plans.of(MemoryCluster().job(document)) == PLAN
    assert plans.of(MemoryCluster().job(document | {"metadata": document["metadata"] | {"name": "copy"}})) is None
    document["metadata"]["annotations"][plans.PLAN] = "{"
    assert plans.of(MemoryCluster().job(document)) is None


def decide_surges(*states, age=0.0, waited=1.0):
    """Every move surges. A replacement is `starting` once a kubelet has it, and `placed` once it is ready."""
    plan = structs.replace(PLAN, moves=tuple(structs.replace(move, surge=True) for move in PLAN.moves))
    members = list(stored(*("placed" if state == "starting" else state for state in states), plan=plan).members)
    for number, state in enumerate(states):
        if state in ("starting", "placed"):
            job, started = members[number].job, objects.pod(node="b", patch={"status": {"startTime": "now"}})
            job.status["conditions"].append({"type": JobConditionType.SURGE, "status": str(state == "placed")})
            members[number] = replace(members[number], stand_in=started)
    return decide(stored=StoredPlan(plan=plan, members=members), age=age, waited=waited)


def test_replacements_reach_each_target_one_by_one_and_evictions_wait_until_all_are_ready():
    assert decide_surges("new", "new", "new") == (True, "xz", "")
    assert decide_surges("placing", "new", "new") == (True, "z", "")
    assert decide_surges("starting", "new", "new") == (True, "yz", "")
    assert decide_surges("placed", "starting", "placed") == (True, "", "")
    assert decide_surges("placed", "placed", "placed") == (True, "", "xyz")


def test_a_replacement_has_minutes_to_become_ready_but_seconds_to_find_a_node():
    assert decide_surges("placed", "placed", "starting", age=700) == (True, "", "")
    assert decide_surges("placed", "placed", "starting", age=730) is PlanOutcome.TIMED_OUT
    assert decide_surges("placing", "new", "new", age=130) is PlanOutcome.TIMED_OUT
    assert decide_surges("placed", "placed", "refused", waited=11) is PlanOutcome.NO_ROOM

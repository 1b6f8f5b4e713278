"""What a surge does next, where its replacement may go, and what it writes."""

from dataclasses import replace

import msgspec
import pytest
from msgspec import structs

from berth_cli.doctor import checks
from berth_cli.doctor.facts import Facts
from berth_core.apis import surge
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.podmigrationjob.names import Mode
from berth_core.apis.workloadspread.names import DELETION_COST
from berth_core.kube import mergepatch
from berth_core.objects import pods
from berth_core.objects.nodes import KEEP_MARKS
from berth_core.objects.records import Owner, from_document
from berth_core.objects.workloads import WorkloadObject
from berth_core.scheduling.fit import NodeInfo
from berth_core.scheduling.interpod import Snapshot
from berth_operator.migration import node_marks
from berth_operator.migration.modes.surge import decisions, detached, documents
from berth_operator.migration.modes.surge.decisions import GiveUp, LiftGate, RemoveOldPod, Replace, SurgeState
from berth_operator.migration.modes.surge.placement import Places
from tests.support import objects
from tests.support.migration_workloads import READY, UNREADY, Workloads, owned_by

MARK = surge.Surge(job="j", job_uid="u", pod="web-old", pod_uid="uid-web-old", replica_set="web", replica_set_uid="rs")
RULE = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
SPREAD = {"spec": {"topologySpreadConstraints": [RULE | {"labelSelector": {"matchLabels": {"app": "web"}}}]}}
GATED = {"spec": {"schedulingGates": [{"name": surge.REPLACEMENT}]}}
RUNNING = {"status": {"phase": "Running", "conditions": []}}
DRAIN = Intent(Origin.DRAIN)
FULL = "exceeded quota: q, requested: pods=1, used: pods=4, limited: pods=4"


def annotated(annotations):
    return {"metadata": {"annotations": annotations}}


def document(name, node, *patches):
    found = objects.pod_document(name, node=node, patch={"metadata": {"labels": {"app": "web"}}} | READY)
    for patch in (owned_by("ReplicaSet", "web"), *patches):
        found = mergepatch.apply(found, patch)
    return found


def pod(name, node, *patches):
    return structs.replace(from_document(pods.decode, document(name, node, *patches)), created=0, ready_since=0)


def replacement(node, *patches, mark=MARK):
    marks = annotated({surge.REPLACEMENT: msgspec.json.encode(mark).decode(), surge.REPLACES: mark.pod_uid})
    return pod(mark.name, node, owned_by("Deployment", "web"), marks, *patches)


OLD = pod("web-old", "a1")


def state(replicas=(OLD,), wanted=1, owner=None, **more):
    found = WorkloadObject(key="default/web", uid="rs", version=1, replicas=wanted, **owner or {})
    return SurgeState(**{"now": 10.0, "pod": OLD, "replica_set": found, "owner": found, "replicas": replicas} | more)


def places(new, *siblings, full=(), **more):
    """On the nodes a1, a2 and b1, whose zone is their first letter."""
    nodes = {name: objects.node(name, labels={"zone": name[0]}) for name in ("a1", "a2", "b1")}
    placed = [each for each in (OLD, new, *siblings, *more.get("others", ())) if each.node_name]
    world = Snapshot(list(nodes.values()), nodes.get, dict, lambda _: placed, list)

    def info(node):
        return NodeInfo(node, {"pods": int(node.key not in full), "cpu": 10**6, "memory": 10**15})

    return Places(pod=OLD, replacement=new, world=world, node_info=info, **more)


@pytest.mark.parametrize(
    ("planned", "more", "node"),
    [
        ("a2", {}, "a2"),
        ("a1", {}, "b1"),
        ("b1", {"full": ["b1"]}, "a2"),
        ("b1", {"target": "a2"}, "a2"),
        ("", {"later": ["b1"]}, "a2"),
        ("", {"may_stay": True}, ""),
        ("", {"full": ["a1", "a2", "b1"]}, ""),
    ],
)
def test_the_replacement_is_steered_to_a_node_that_suits_it(planned, more, node):
    assert decisions.decide(state(), places(replacement("", UNREADY, GATED), **more), planned) == LiftGate(node)


def test_a_replacement_stays_gated_while_only_the_source_has_room():
    here = places(replacement("", UNREADY, GATED), full=["a2", "b1"])

    by_hand, in_drain = decisions.decide(state(), here), decisions.decide(state(intent=DRAIN), here)

    assert (by_hand.cause.reason, by_hand.after, by_hand.another_mode) == ("ReturnedToSource", 15, True)
    assert isinstance(in_drain, decisions.WaitForReplacement)


@pytest.mark.parametrize(("node", "reason"), [("a1", "ReturnedToSource"), ("b1", "PodInTheWay"), ("a2", None)])
def test_a_node_is_judged_with_the_old_pod_gone(node, reason):
    step = decisions.decide(state(), places(replacement(node, SPREAD), pod("web-other", "b1")))

    assert (step.cause.reason if isinstance(step, Replace) else step) == (reason or RemoveOldPod())


def test_two_surges_do_not_break_a_spread_together():
    other = structs.replace(MARK, job_uid="v", pod="web-1", pod_uid="uid-web-1")
    earlier = structs.replace(replacement("b1", SPREAD, mark=other), created=-1)
    siblings = pod("web-1", "a1"), pod("web-2", "b1")

    assert places(replacement("b1", SPREAD), *siblings).objection("b1") is None
    assert places(replacement("b1", SPREAD), *siblings, others=[earlier]).objection("b1").reason == "PodInTheWay"


def test_the_job_looks_again_when_min_ready_seconds_have_passed():
    slow = {"min_ready_seconds": 25}

    assert decisions.decide(state(owner=slow), places(replacement("b1"))).again_in == 15
    assert decisions.decide(state(owner=slow, now=25.0), places(replacement("b1"))) == RemoveOldPod()


@pytest.mark.parametrize("auto", [False, True])
def test_only_auto_lets_an_unready_pod_go_for_an_unready_one(auto):
    step = decisions.decide(state(pod=pod("web-old", "a1", UNREADY), auto=auto), places(replacement("b1", UNREADY)))

    assert (step == RemoveOldPod()) is auto


@pytest.mark.parametrize(
    ("wanted", "may_lack", "strict", "outcome"),
    [(1, True, False, (True, True)), (3, True, False, (True, False)), (1, False, False, None), (1, True, True, None)],
)
def test_a_drain_stops_waiting_for_a_replacement_that_may_need_the_leadership(wanted, may_lack, strict, outcome):
    intent = Intent(Origin.DRAIN, strict=strict)
    now = state(wanted=wanted, owner={"may_lack_a_pod": may_lack}, auto=True, intent=intent)

    step = decisions.decide(now, places(replacement("b1", RUNNING)))

    assert (step.another_mode, step.evicts) == (outcome or (False, False))
    assert (step.after >= 60, "--mode" in step.cause.message) == (True, outcome is None)


def test_a_replacement_that_its_replica_set_needs_as_well_is_followed_by_another():
    new = pod(MARK.name, "b1")

    assert isinstance(decisions.decide(state([OLD, new]), places(new)), decisions.WaitForReplacement)
    assert decisions.decide(state([OLD, new], wanted=2), places(new)).failed is False


@pytest.mark.parametrize(
    ("patch", "wanted", "removes"),
    [
        ({}, 2, True),
        (UNREADY, 2, False),
        ({}, 3, False),
        ({}, 1, False),
        (annotated({DELETION_COST: documents.LOWEST_COST}), 2, False),
        (documents.cheapest(OLD), 1, True),
    ],
)
def test_the_replica_set_is_left_to_remove_the_old_pod_only_if_it_would_choose_that(patch, wanted, removes):
    now = state([OLD, pod("web-other", "b1", patch)], wanted)

    assert decisions.replica_set_removes_pod(now) is removes
    assert not decisions.replica_set_removes_pod(replace(now, rolling_out=True))


@pytest.mark.parametrize(
    ("refusal", "reason", "goes_on"),
    [
        (FULL, "PodInTheWay", True),
        (FULL.replace("used: pods=4", "used: pods=5"), "NoReplacement", False),
        ('violates PodSecurity "restricted:latest"', "NoReplacement", False),
        ("admission webhook denied the request", "ForbiddenMigratePod", True),
    ],
)
def test_auto_goes_on_after_a_refusal_unless_the_replica_set_would_be_refused_too(refusal, reason, goes_on):
    step = decisions.refused(state(), refusal)

    assert (step.cause.reason, step.another_mode, refusal in step.cause.message) == (reason, goes_on, True)


def test_a_surge_waits_for_the_quota_that_another_is_about_to_free():
    assert not isinstance(decisions.refused(state(others_advance=True), FULL), GiveUp)


@pytest.mark.parametrize(("refusal", "reason"), [("denied", "ForbiddenMigratePod"), (FULL, "Admitted")])
def test_a_pod_whose_controller_cannot_create_pods_is_not_evicted(refusal, reason):
    cluster = Workloads()
    failing = {"status": {"conditions": [{"type": "ReplicaFailure", "status": "True", "message": refusal}]}}
    victim = cluster.add("Deployment", 4, patch=failing)[:1]

    assert cluster.reasons(victim, Mode.EVICT_DIRECTLY, DRAIN) == [reason]
    assert cluster.reasons(victim, Mode.EVICT_DIRECTLY, Intent(Origin.DRAIN, force=True)) == ["Admitted"]


def test_an_old_pod_and_its_replacement_are_one_replica():
    cheap, handed = pod("web-old", "a1", documents.cheapest(OLD)), replacement("b1", owned_by("ReplicaSet", "web"))

    assert surge.replicas([OLD, replacement("b1")]) == [OLD]
    assert surge.replicas([cheap, replacement("b1")]) == [cheap]
    assert surge.replicas([cheap, handed]) == [handed]
    assert [each.node_name for each in surge.replicas([replacement("b1")])] == ["b1"]
    assert surge.replicas([replacement("")]) == []


@pytest.mark.parametrize("cost", [{}, {DELETION_COST: "7"}])
def test_an_old_pod_that_stays_gets_its_own_deletion_cost_back(cost):
    before = pod("web-old", "a1", annotated(cost))
    cheap = pod("web-old", "a1", documents.cheapest(pod("web-old", "a1", documents.cheapest(before))))

    assert pod("web-old", "a1", annotated(cheap.annotations), documents.own_cost(cheap)).annotations == cost


@pytest.mark.parametrize("text", ["{", "[" * 10_000, "{}", msgspec.json.encode(MARK).decode()], ids=range(4))
def test_a_malformed_or_copied_mark_means_nothing(text):
    forged = pod(
        "web-other", "a1", owned_by("Deployment", "web"), annotated({surge.REPLACEMENT: text, "berth.dev/surge": text})
    )

    assert (surge.mark_of(forged), detached.read(forged)) == (None, None)


def test_giving_a_detached_pod_back_restores_it_with_its_other_owners():
    mark = '{"podUid": "uid-web-old", "replicaSet": "web", "replicaSetUid": "rs", "job": "j"}'
    taken = document("web-old", "a1", owned_by("Deployment", "web"), annotated({"berth.dev/surge": mark}))
    taken["metadata"]["ownerReferences"].append(other := {"kind": "ConfigMap", "name": "x", "uid": "x"})

    back = mergepatch.apply(taken, detached.give_back(taken, detached.read(from_document(pods.decode, taken))))

    assert from_document(pods.decode, back).controller == Owner("apps/v1", "ReplicaSet", "web", "rs", True)
    assert (back["metadata"]["ownerReferences"][1:], back["metadata"]["annotations"]) == ([other], {})


def test_the_doctor_finds_the_pods_that_no_operator_will_remove():
    old = pod("web-old", "a1", {"metadata": {"labels": {surge.DETACHED: "true"}}})

    found = list(checks.CHECKS["surges"].run(Facts(now=0, pods=[old, replacement("b1"), pod("web-other", "b1")])))

    assert [(each.level, each.message.rpartition("/")[2]) for each in found] == [
        ("problem", MARK.name),
        ("problem", "web-old"),
    ]


@pytest.mark.parametrize("own", [{}, {KEEP_MARKS[0]: "true"}, {KEEP_MARKS[1]: "false"}])
def test_a_users_mark_on_a_node_stays(own):
    marked = mergepatch.apply(own, node_marks.marking(own))
    again = mergepatch.apply(marked, node_marks.marking(marked))

    assert {key: marked[key] for key in KEEP_MARKS} == dict.fromkeys(KEEP_MARKS, "true") | own
    assert mergepatch.apply(again, node_marks.unmarking(again)) == own


@pytest.mark.parametrize(("incoming", "step"), [(1, decisions.WaitForReplacement), (0, Replace)])
def test_a_replica_set_that_removed_another_old_pod_first_is_not_taken_for_short(incoming, step):
    handed_over = replacement("b1", owned_by("ReplicaSet", "web"))
    whole = state([OLD, handed_over], wanted=2, incoming=incoming)

    assert isinstance(decisions.decide(whole, places(handed_over)), step)

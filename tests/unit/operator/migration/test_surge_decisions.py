"""What a surge does next, for the states that a real cluster passes through too fast to test."""

import json

import pytest

from berth_cli.doctor import checks
from berth_cli.doctor.facts import Facts, LeaseStatus
from berth_core.apis import surge
from berth_core.apis.reservation import Watermark
from berth_core.kube import mergepatch
from berth_core.objects import pods
from berth_core.objects.records import seconds
from berth_core.objects.workloads import WorkloadObject
from berth_operator.migration.modes.surge import decisions, obstacles
from tests.support.holds import AFTER, BEFORE, replica
from tests.support.objects import encoded

NOW = seconds(AFTER) + 10
READY = {"status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": AFTER}]}}
SURGE = surge.Surge(
    job="move",
    job_uid="job",
    pod_uid="uid-old",
    replica_set="web",
    replica_set_uid="rs",
    mark=Watermark(int(seconds(BEFORE)), ("uid-sibling",)),
    since=NOW - 10,
    available=2,
    marked_safe=True,
)


def read(document):
    return pods.decode(encoded(document))


def detached(document):
    return mergepatch.apply(document, surge.detachment(document, SURGE, "web", "deployment"))


def new(name="new", node="b", *, ready=True, replaces="uid-old"):
    claimed = {"metadata": {"annotations": {surge.REPLACES: replaces}}} if replaces else {}
    return replica(name, node, created=AFTER, patch=claimed | (READY if ready else {}))


SIBLING = replica("sibling", "c", patch=READY)


def decide(*replicas, old=READY, like_for_like=False, **deployment):
    wanted = WorkloadObject(key="default/web", uid="deployment", version=1, replicas=2, **deployment)
    state = decisions.SurgeState(
        now=NOW,
        pod=read(detached(replica("old", "a", patch=old))),
        surge=SURGE,
        deployment=wanted,
        replica_set=wanted,
        replicas=[read(each) for each in replicas],
        like_for_like=like_for_like,
    )
    return decisions.decide(state)


def test_a_new_pod_is_claimed_before_it_counts():
    assert decide(SIBLING, new(replaces=None)).replacement.name == "new"
    assert isinstance(decide(SIBLING, new(replaces=None)), decisions.MarkReplacement)
    assert isinstance(decide(SIBLING, new()), decisions.EvictOldPod)


def test_no_pod_replaces_two():
    step = decide(new(replaces="uid-of-a-pod-that-is-gone"))

    assert (type(step), step.replacement) == (decisions.WaitForReplacement, None)


def test_the_job_looks_again_when_min_ready_seconds_have_passed():
    step = decide(SIBLING, new(), min_ready_seconds=13)

    assert (type(step), step.again_in) == (decisions.WaitForReplacement, 3)


def test_a_ready_pod_that_stands_for_a_dead_sibling_frees_nobody():
    assert "lost another pod" in decide(new(), new("pending", "", ready=False, replaces=None)).message


def test_only_auto_lets_an_unready_pod_go_for_an_unready_one():
    replicas = SIBLING, new(ready=False)

    assert isinstance(decide(*replicas, old={}, like_for_like=True), decisions.EvictOldPod)
    assert isinstance(decide(*replicas, old={}), decisions.WaitForReplacement)
    assert isinstance(decide(*replicas, like_for_like=True), decisions.WaitForReplacement)


def test_a_replacement_on_the_source_ends_the_surge():
    assert decide(SIBLING, new(node="a")).cause.reason == "ReturnedToSource"


@pytest.mark.parametrize(("used", "filled"), [("cpu=1500m,pods=2", True), ("cpu=3,pods=2", False), ("odd", False)])
def test_the_old_pod_is_in_the_way_only_if_its_share_of_the_quota_would_do(used, filled):
    message = (
        f'pods "web-x" is forbidden: exceeded quota: q, requested: cpu=1,pods=1, used: {used}, limited: cpu=2,pods=2'
    )

    assert obstacles.fills_quota(message) is filled


def test_giving_a_pod_back_restores_it_with_its_other_owners():
    owners = [
        {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "name": "web",
            "uid": "rs",
            "controller": True,
            "blockOwnerDeletion": True,
        },
        {"kind": "ConfigMap", "name": "other", "uid": "other"},
    ]
    before = replica("old", "a", patch={"metadata": {"ownerReferences": owners}})

    assert read(detached(before)).controller.kind == "Deployment"
    assert mergepatch.apply(detached(before), surge.reattachment(detached(before), SURGE)) == before


@pytest.mark.parametrize("text", ["", "[" * 5000, "{}", json.dumps({"job": 1})])
def test_a_malformed_or_copied_record_detaches_nothing(text):
    assert surge.surge_of(read(replica("old", patch={"metadata": {"annotations": {surge.SURGE: text}}}))) is None
    assert surge.surge_of(read(detached(replica("copy")))) is None


@pytest.mark.parametrize(("holder", "level"), [("operator", "warning"), ("", "problem")])
def test_the_doctor_finds_a_detached_pod(holder, level):
    leases = [LeaseStatus(namespace="berth", holder=holder, renewed=NOW, duration=15)]
    facts = Facts(now=NOW, pods=[read(SIBLING), read(detached(replica("old", "a")))], operator_leases=leases)

    (finding,) = checks.CHECKS["surges"].run(facts)

    assert (finding.level, "default/old (job 'move')" in finding.message) == (level, True)

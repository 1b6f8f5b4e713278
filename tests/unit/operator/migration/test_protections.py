"""A move never does harm that was plain beforehand, and is not held back by harm that it would not do."""

import pytest

from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.podmigrationjob.names import Mode
from tests.support.migration_workloads import UNREADY, Workloads, owned_by

FORCED_DRAIN = Intent(Origin.DRAIN, force=True)
DISRUPTION = {"onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
IGNORED = {"podFailurePolicy": {"rules": [{"action": "Ignore"} | DISRUPTION]}}
DYING = {"metadata": {"deletionTimestamp": "2026-01-01T00:00:05Z"}}


def annotated(key, value):
    return {"metadata": {"annotations": {key: value}}}


def on_exit(action, operator, *values):
    return {
        "podFailurePolicy": {"rules": [{"action": action, "onExitCodes": {"operator": operator, "values": values}}]}
    }


@pytest.mark.parametrize(
    ("spec", "status", "pod", "words"),
    [
        ({"backoffLimit": 0}, {}, {}, "backoffLimit of Job default/web"),
        ({"backoffLimit": 1}, {}, {}, ""),
        ({"backoffLimit": 2}, {"failed": 1, "uncountedTerminatedPods": {"failed": ["x"]}}, {}, "backoffLimit"),
        ({"backoffLimit": 1, "podReplacementPolicy": "Failed"}, {"terminating": 1}, {}, "backoffLimit"),
        ({"backoffLimit": 0} | IGNORED, {}, {}, ""),
        ({"backoffLimit": 0} | IGNORED, {}, {"metadata": {"labels": {names.EVICT_POLICY: "Delete"}}}, ""),
        ({"backoffLimit": 0} | on_exit("Ignore", "In", 137, 143), {}, {}, ""),
        ({"podFailurePolicy": {"rules": [{"action": "FailJob"} | DISRUPTION]}}, {}, {}, "FailJob"),
        (on_exit("FailJob", "NotIn", 0, 1), {}, {}, "FailJob"),
        (on_exit("FailIndex", "In", 137), {}, {}, "FailIndex"),
        (on_exit("FailJob", "In", 42), {}, {}, ""),
        ({"backoffLimitPerIndex": 1}, {}, {}, ""),
        ({"backoffLimitPerIndex": 1}, {}, annotated("batch.kubernetes.io/job-index-failure-count", "1"), "PerIndex"),
        ({"backoffLimit": 0}, {}, {"status": {"phase": "Succeeded"}}, ""),
    ],
)
def test_a_move_that_a_batch_job_would_not_survive_is_refused_even_by_force(spec, status, pod, words):
    cluster = Workloads()
    victim = cluster.add("Job", 4, pod=pod, patch={"spec": spec, "status": status})[:1]

    (verdict,) = cluster.verdicts(victim, intent=FORCED_DRAIN)
    (other,) = cluster.verdicts(victim, intent=Intent(Origin.AUTOMATIC, force=True))

    assert (verdict.cause.reason, other.cause.reason) == (
        ("WaitForCompletion", "ForbiddenMigratePod") if words else ("Admitted", "Admitted")
    )
    assert words in verdict.cause.message
    assert words in other.cause.message


def test_a_deletion_counts_as_a_failure_although_the_batch_job_ignores_evictions():
    cluster, deleted = Workloads(), {"metadata": {"labels": {names.EVICT_POLICY: "Delete"}}}
    victim = cluster.add("Job", 4, pod=deleted, patch={"spec": {"backoffLimit": 0} | IGNORED})[:1]

    assert "backoffLimit" in cluster.verdicts(victim)[0].cause.message


def test_moves_that_would_fail_a_batch_job_together_wait_for_each_other():
    cluster = Workloads()
    victims = cluster.add("Job", 4, patch={"spec": {"backoffLimit": 2}})

    assert sorted(cluster.reasons(victims, intent=FORCED_DRAIN)) == ["Admitted"] * 2 + ["BackoffLimit"] * 2


@pytest.mark.parametrize(
    ("key", "value", "marked"),
    [
        (names.DO_NOT_DISRUPT, "true", True),
        (names.DO_NOT_DISRUPT, "false", False),
        (names.DO_NOT_DISRUPT, "1s", False),
        (names.DO_NOT_DISRUPT, "2000000h", True),
        (names.SAFE_TO_EVICT, "false", True),
        (names.SAFE_TO_EVICT, " False", True),
        (names.SAFE_TO_EVICT, "on-completion", True),
        (names.SAFE_TO_EVICT, "true", False),
        (names.PREFER_NO_EVICTION, "", True),
        (names.PREFER_NO_EVICTION, "no", False),
    ],
)
def test_other_tools_marks_hold_back_drains_and_automatic_moves_unless_forced(key, value, marked):
    cluster = Workloads()
    victim = cluster.add("Deployment", 4, pod=annotated(key, value))[:1]

    for origin in (Origin.DRAIN, Origin.AUTOMATIC):
        assert (key in cluster.verdicts(victim, intent=Intent(origin))[0].cause.message) is marked
    assert cluster.reasons(victim) == cluster.reasons(victim, intent=FORCED_DRAIN) == ["Admitted"]


@pytest.mark.parametrize(
    ("value", "reason"), [("true", "Admitted"), ("", "Admitted"), ("false", "ForbiddenMigratePod")]
)
def test_the_annotation_that_lifts_the_filters_means_what_it_says(value, reason):
    cluster = Workloads()

    assert cluster.reasons(cluster.add("StatefulSet", 1, pod=annotated(names.FORCE, value))) == [reason]


@pytest.mark.parametrize(
    ("version", "mode", "spared"),
    [
        ("v1beta1", {"all": {}}, True),
        ("v1beta1", {"single": {}}, False),
        ("v1alpha2", "PodGroup", True),
        ("v1alpha2", "Pod", False),
        ("v1alpha2", None, False),
    ],
)
def test_one_member_of_a_gang_does_not_move_alone_but_one_of_another_group_does(version, mode, spared):
    cluster = Workloads()
    cluster.groups[version, "default/gang"] = {"spec": {"disruptionMode": mode}}
    victim = cluster.add("Deployment", 4, pod={"spec": {"schedulingGroup": {"podGroupName": "gang"}}})[:1]

    cause = cluster.verdicts(victim, intent=FORCED_DRAIN)[0].cause
    assert (cause.reason, "gang" in cause.message) == ("ForbiddenMigratePod" if spared else "Admitted", spared)


@pytest.mark.parametrize("leftover", [DYING, {"status": {"phase": "Failed"}}, UNREADY])
def test_a_pod_beyond_the_replicas_is_not_lacking(leftover):
    cluster = Workloads()
    victim = cluster.add("ReplicaSet", 3)[:1]
    cluster.pod("leftover", owned_by("ReplicaSet", "web"), leftover)

    assert cluster.reasons(victim) == ["Admitted"]


def test_an_unready_pod_may_move_while_its_ready_siblings_may_not():
    cluster = Workloads()
    healthy = cluster.add("ReplicaSet", 3)[0]
    sick = cluster.pod("web-1", owned_by("ReplicaSet", "web"), UNREADY)

    assert cluster.reasons([healthy]) == ["MaxUnavailablePerWorkload"]
    assert cluster.reasons([sick]) == ["Admitted"]


def test_another_tenants_pod_does_not_count_as_a_replica():
    cluster = Workloads()
    healthy = cluster.add("ReplicaSet", 3)[0]
    cluster.pod("web-1", owned_by("ReplicaSet", "web"), UNREADY)
    cluster.pod("forged", owned_by("ReplicaSet", "web"), {"metadata": {"namespace": "other"}})

    assert cluster.reasons([healthy]) == ["MaxUnavailablePerWorkload"]


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "CloneSet"])
def test_a_subsets_pod_belongs_to_the_whole_application(kind):
    cluster, united = Workloads(), owned_by("UnitedDeployment", "three")
    subset = {"metadata": {"labels": {"apps.kruise.io/subset-name": "any"}}}
    (only,) = cluster.add(kind, 1, name="floor", pod=subset, patch=united)
    other, _ = cluster.add(kind, 2, name="rest", pod=subset, patch=united)

    assert (cluster.workload(only).title, cluster.workload(only).replicas) == ("UnitedDeployment default/three", 3)
    assert cluster.reasons([only], Mode.RESERVATION_FIRST) == ["Admitted"]
    assert sorted(cluster.reasons([only, other], Mode.RESERVATION_FIRST)) == ["Admitted", "MaxMigratingPerWorkload"]

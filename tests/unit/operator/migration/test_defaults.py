"""What a job gets when it says nothing, and how far a pod's own marks reach."""

import pytest

from berth_cli.migration.job_requests import MoveOptions
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import intent, names
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.podmigrationjob.names import Mode
from berth_operator.moves import policies
from tests.support.migration_workloads import Workloads
from tests.support.objects import pod

FORCED = {"metadata": {"annotations": {names.FORCE: "true"}}}
REFUSED = "ForbiddenMigratePod"


def test_a_job_with_no_mode_gets_auto():
    assert MigrationSettings().default_job_mode is Mode.AUTO


def test_a_job_with_no_origin_honours_marks_and_berth_migrate_says_that_a_person_asked():
    cluster = Workloads()
    victim = cluster.add("Deployment", 4, pod={"metadata": {"annotations": {names.DO_NOT_DISRUPT: "true"}}})[:1]
    by_migrate = MoveOptions(mode=None, ttl="5m").document(victim[0])["metadata"]["annotations"]

    assert cluster.reasons(victim, intent=intent.read({})) == [REFUSED]
    assert cluster.reasons(victim, intent=intent.read(by_migrate)) == ["Admitted"]


@pytest.mark.parametrize(
    ("spec", "settings"),
    [
        ({}, {"namespaces": {"exclude": ["default"]}}),
        ({}, {"labelSelector": {"matchLabels": {"may": "move"}}}),
        ({"priority": 10}, {"priorityThreshold": {"value": 10}}),
        ({"volumes": [{"ephemeral": {}}]}, {"ignorePvcPods": True}),
        ({"volumes": [{"emptyDir": {}}]}, {"drain": {"allowDeleteEmptyDirData": False}}),
        ({"volumes": [{"hostPath": {}}]}, {"drain": {"evictHostPathPods": False}}),
        ({"priority": 2_000_000_000}, {"drain": {"evictSystemCriticalPods": False}}),
        ({}, {"drain": {"allowForceSingleReplicas": False}}),
    ],
)
def test_a_pods_annotation_lifts_no_filter_that_the_administrator_set(spec, settings):
    cluster = Workloads()
    victim = cluster.add("StatefulSet", 1, pod=FORCED | {"spec": spec})

    assert cluster.reasons(victim) == ["Admitted"]
    assert cluster.reasons(victim, **settings) == [REFUSED]


@pytest.mark.parametrize("limit", [each for each in names.EvictionCheck if each.startswith("Max")])
def test_a_pods_annotation_lifts_no_limit_that_the_administrator_set(limit):
    cluster = Workloads()
    victims = cluster.add("StatefulSet", 5, pod=FORCED)

    assert cluster.reasons(victims) == ["Admitted"] * 5
    assert sorted(cluster.reasons(victims, **{f"m{limit[1:]}": 3})) == ["Admitted"] * 3 + [limit] * 2


@pytest.mark.parametrize("label", ["Delete", "SoftEviction"])
def test_a_pods_policy_counts_only_if_a_person_named_it_and_nobody_chose_another(label):
    labelled = pod(patch={"metadata": {"labels": {names.EVICT_POLICY: label}}})

    def policy(origin, of_job="", **settings):
        return policies.choose(MigrationSettings.model_validate(settings), of_job, labelled, Intent(origin))

    assert policy(Origin.MANUAL) == label
    assert policy(Origin.DRAIN) == policy(Origin.AUTOMATIC) == "Eviction"
    assert policy(Origin.MANUAL, "Eviction") == policy(Origin.MANUAL, evictionPolicy="Eviction") == "Eviction"
    assert policy(Origin.DRAIN, "Delete", evictionPolicy="Eviction") == "Delete"

"""What a drain is spared, and what it obeys."""

import asyncio

import pytest

from berth_core.apis.podmigrationjob import jobs, names
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.podmigrationjob.names import Mode
from tests.support.migration_workloads import UNREADY, Workloads, owned_by
from tests.support.migration_world import World
from tests.support.objects import encoded

DRAIN, EVERYTHING = Intent(Origin.DRAIN), Intent(Origin.DRAIN, empty_dir=True, force=True)
EMPTY_DIR, HOST_PATH = ({"spec": {"volumes": [{kind: {}}]}} for kind in ("emptyDir", "hostPath"))
CRITICAL = {"spec": {"priority": 2_000_000_000}}
BARE = {"metadata": {"ownerReferences": None}}
KEEP_DATA = {"drain": {"allowDeleteEmptyDirData": False}}
REFUSED = ["ForbiddenMigratePod"]


@pytest.mark.parametrize(
    ("pod", "replicas", "enough", "restated", "strict"),
    [
        (CRITICAL, 4, DRAIN, "evictSystemCriticalPods", {"drain": {"evictSystemCriticalPods": False}}),
        (CRITICAL, 4, DRAIN, "evictSystemCriticalPods", {"priorityThreshold": {"value": 1000}}),
        (HOST_PATH, 4, DRAIN, "evictLocalStoragePods", {"drain": {"evictHostPathPods": False}}),
        (EMPTY_DIR, 4, Intent(Origin.DRAIN, empty_dir=True), "evictLocalStoragePods", KEEP_DATA),
        (EMPTY_DIR, 4, Intent(empty_dir=True), "evictLocalStoragePods", KEEP_DATA),
        (BARE, 4, Intent(force=True), "evictAllBarePods", {"drain": {"allowForceBarePods": False}}),
        ({}, 1, Intent(force=True), "skipCheckExpectedReplicas", {"drain": {"allowForceSingleReplicas": False}}),
    ],
)
def test_an_intent_lifts_a_filter_unless_the_settings_forbid_that(pod, replicas, enough, restated, strict):
    cluster = Workloads()
    victim = cluster.add("StatefulSet", replicas, pod=pod)[:1]

    assert cluster.reasons(victim) == REFUSED
    assert cluster.reasons(victim, intent=enough) == ["Admitted"]
    assert cluster.reasons(victim, intent=enough, **{restated: False}) == ["Admitted"]
    assert cluster.reasons(victim, intent=EVERYTHING, **strict) == REFUSED


def test_a_drain_moves_a_workload_as_small_as_its_limit_unless_the_settings_forbid_that():
    cluster, whole = Workloads(), {"maxUnavailablePerWorkload": "100%"}
    victim = cluster.add("StatefulSet", 4)[:1]

    assert cluster.reasons(victim, intent=DRAIN, skipCheckExpectedReplicas=False, **whole) == ["Admitted"]
    assert cluster.reasons(victim, intent=EVERYTHING, drain={"evictSmallWorkloads": False}, **whole) == REFUSED


def test_force_does_not_stand_for_the_consent_to_lose_data():
    cluster = Workloads()

    (verdict,) = cluster.verdicts(cluster.add("Deployment", 1, pod=EMPTY_DIR), intent=Intent(Origin.DRAIN, force=True))

    assert "--delete-emptydir-data" in verdict.cause.message


@pytest.mark.parametrize(
    ("kind", "settings", "admitted"),
    [
        ("Deployment", {}, 3),
        ("Deployment", {"maxMigratingPerNode": 2}, 3),
        ("Deployment", {"drain": {"obey": {"maxMigratingPerNode": True}}}, 2),
        ("Deployment", {"maxMigratingPerNode": 1}, 1),
        ("Deployment", {"maxMigratingPerNode": 1, "drain": {"obey": {"maxMigratingPerNode": False}}}, 3),
        ("Deployment", {"drain": {"obey": {"maxMigratingPerWorkload": True}}}, 2),
        ("Deployment", {"maxMigratingPerWorkload": 1}, 1),
        ("Deployment", {"maxUnavailablePerWorkload": 1}, 3),
        ("StatefulSet", {}, 2),
        ("StatefulSet", {"maxUnavailablePerWorkload": "100%"}, 10),
        ("Job", {}, 6),
        ("Job", {"drain": {"obey": {"maxUnavailablePerJob": True}}}, 2),
        ("Job", {"maxUnavailablePerWorkload": 2}, 2),
    ],
)
def test_how_many_of_ten_pods_a_drain_moves_at_once_whatever_it_is_allowed(kind, settings, admitted):
    cluster = Workloads()

    assert cluster.reasons(cluster.add(kind, 10), intent=EVERYTHING, **settings).count("Admitted") == admitted


@pytest.mark.looptime
@pytest.mark.parametrize(
    ("limiter", "obey", "evicted"),
    [
        (None, None, 2),
        ({"duration": "5m0s"}, None, 2),
        (None, True, 1),
        ({"duration": "4m"}, None, 1),
        ({"duration": "4m"}, False, 2),
    ],
)
async def test_a_drain_is_paced_by_a_limiter_that_is_changed_or_that_it_is_told_to_obey(limiter, obey, evicted):
    async with World(objectLimiters={"workload": limiter}, drain={"obey": {"workloadLimiter": obey}}) as world:
        for pod in world.deploy("web", 6)[:2]:
            world.migrate(pod, metadata={"annotations": DRAIN.annotations()})
        await asyncio.sleep(5)

        assert len(world.evicted) == evicted


def read(annotations):
    document = jobs.document("move", "shop/web", "uid", ttl="1m", annotations=annotations)
    return jobs.decode(encoded(document))


def test_a_job_stores_its_intent_in_annotations_as_people_would_type_them():
    built = jobs.document("move", "shop/web", "uid", ttl="1m", mode=Mode.AUTO, intent=EVERYTHING)

    assert built["metadata"]["annotations"] == {"berth.dev/origin": "Drain", "berth.dev/allow": "emptyDir,force"}
    assert jobs.decode(encoded(built)).intent == EVERYTHING
    assert read({names.ORIGIN: " drain", names.ALLOW: "Force, emptydir"}).intent == EVERYTHING


@pytest.mark.parametrize("annotation", [names.ORIGIN, names.ALLOW])
def test_an_unknown_word_fails_the_job_and_is_named(annotation):
    fault = read({annotation: "everything"}).fault

    assert (fault.reason, annotation in fault.message, "'everything'" in fault.message) == (
        "InvalidAnnotation",
        True,
        True,
    )


def test_a_one_pod_job_moves_for_anyone_if_it_survives():
    cluster = Workloads()
    victims = cluster.add("Job", 1)

    assert [cluster.reasons(victims, intent=Intent(origin)) for origin in Origin] == [["Admitted"]] * 3


@pytest.mark.parametrize(
    ("settings", "reason"), [({}, "Admitted"), ({"maxUnavailablePerWorkload": 1}, "MaxUnavailablePerWorkload")]
)
def test_the_end_of_patience_lifts_only_the_default_limit_on_unready_siblings(settings, reason):
    cluster = Workloads()
    leader, standby = cluster.add("StatefulSet", 2)
    cluster.pod(standby.name, owned_by("StatefulSet", "web"), UNREADY)
    patient, impatient = Intent(Origin.DRAIN), Intent(Origin.DRAIN, out_of_patience=True)

    assert cluster.reasons([leader], intent=patient, **settings) == ["MaxUnavailablePerWorkload"]
    assert cluster.reasons([leader], intent=impatient, **settings) == [reason]


@pytest.mark.parametrize(
    ("kind", "mode", "reason"),
    [
        ("Deployment", Mode.AUTO, "Admitted"),
        ("Deployment", Mode.EVICT_DIRECTLY, "ForbiddenMigratePod"),
        ("StatefulSet", Mode.AUTO, "Admitted"),
    ],
)
def test_strict_lets_a_deployments_pod_go_only_by_a_surge(kind, mode, reason):
    cluster = Workloads()

    assert cluster.reasons(cluster.add(kind, 4)[:1], mode, Intent(Origin.DRAIN, strict=True, force=True)) == [reason]

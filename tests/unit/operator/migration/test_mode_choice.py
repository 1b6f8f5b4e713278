"""Which mode Auto takes, and what a surge is spared."""

import asyncio

import pytest

from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.podmigrationjob.names import Mode
from tests.support.migration_workloads import UNREADY, Workloads
from tests.support.migration_world import World

SURGE, HOLD, EVICT = Mode.SURGE_FIRST, Mode.RESERVATION_FIRST, Mode.EVICT_DIRECTLY
CLAIMS = {"once": ["ReadWriteOnce"], "pod": ["ReadWriteOncePod"], "many": ["ReadWriteMany"], "read": ["ReadOnlyMany"]}


def mounting(claim):
    return {"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": claim}}]}}


def allowing(count):
    return {"metadata": {"annotations": {"berth.dev/max-surge": count}}}


def surging(strategy):
    return {"spec": {"strategy": {"rollingUpdate": strategy}}}


@pytest.mark.parametrize(
    ("kind", "given", "mode", "words"),
    [
        ("Deployment", {}, SURGE, "beside"),
        ("Deployment", {"pod": mounting("many")}, SURGE, "beside"),
        ("Deployment", {"pod": mounting("read")}, SURGE, "beside"),
        ("Deployment", {"pod": {"spec": {"volumes": [{"ephemeral": {}}]}}}, SURGE, "beside"),
        ("Deployment", {"pod": {"spec": {"resourceClaims": [{}]}}}, SURGE, "beside"),
        ("Deployment", {"pod": mounting("once")}, HOLD, "default/once is ReadWriteOnce"),
        ("Deployment", {"pod": mounting("pod")}, HOLD, "ReadWriteOncePod"),
        ("Deployment", {"pod": mounting("lost")}, HOLD, "does not exist"),
        ("Deployment", {"patch": surging(None)}, HOLD, "Recreate"),
        ("Deployment", {"patch": surging({"maxSurge": "0%"})}, HOLD, "maxSurge 0"),
        ("Deployment", {"patch": surging({"maxSurge": 0}) | allowing("1")}, SURGE, "beside"),
        ("Deployment", {"patch": surging({"maxSurge": 0}) | allowing("10%")}, SURGE, "beside"),
        ("Deployment", {"patch": surging({"maxSurge": 0}) | allowing("many")}, HOLD, "berth.dev/max-surge"),
        ("Deployment", {"patch": {"spec": {"strategy": {"type": "Recreate"}}} | allowing("1")}, HOLD, "Recreate"),
        ("Deployment", {"pod": {"spec": {"nodeName": ""}}}, HOLD, "not running"),
        ("Deployment", {"pod": {"status": {"phase": "Failed"}}}, EVICT, "has finished"),
        ("ReplicaSet", {}, HOLD, "only a Deployment"),
        ("StatefulSet", {}, HOLD, "only a Deployment"),
        ("StatefulSet", {"pod": UNREADY}, EVICT, "not ready"),
        ("StatefulSet", {"pod": {"spec": {"resourceClaims": [{}]}}}, EVICT, "resource claims"),
        ("StatefulSet", {"pod": {"status": {"extendedResourceClaimStatus": {}}}}, EVICT, "resource claims"),
        ("Job", {}, HOLD, "only a Deployment"),
        ("Job", {"patch": {"status": {"succeeded": 1, "active": 3}}}, EVICT, "no more pods"),
    ],
)
def test_auto_takes_the_gentlest_mode_and_says_why(kind, given, mode, words):
    cluster = Workloads(**CLAIMS)
    victim = cluster.add(kind, 4, **given)[:1]

    (auto,) = cluster.verdicts(victim, intent=Intent(Origin.DRAIN))

    assert (auto.admission.mode, words in auto.choice.reason) == (mode, True)
    assert (cluster.reasons(victim, SURGE) == ["Admitted"]) is (mode is SURGE)


def test_an_only_replica_needs_force_unless_it_surges():
    cluster = Workloads()
    only = cluster.add("Deployment", 1) + cluster.add("StatefulSet", 1, name="db")

    assert cluster.reasons(only, intent=Intent(Origin.DRAIN)) == ["Admitted", "ForbiddenMigratePod"]
    assert cluster.reasons(only, intent=Intent(Origin.DRAIN, force=True)) == ["Admitted", "Admitted"]


def test_not_even_forced_pods_exceed_max_surge():
    cluster = Workloads()
    victims = cluster.add(
        "Deployment", 5, pod={"metadata": {"annotations": {"descheduler.alpha.kubernetes.io/evict": ""}}}
    )

    assert sorted(cluster.reasons(victims)) == ["Admitted"] * 2 + ["MaxSurge"] * 3


@pytest.mark.looptime
@pytest.mark.parametrize(
    ("mode", "scheduler", "evicts"),
    [("Auto", "default-scheduler", True), ("Auto", "berth", False), ("ReservationFirst", "default-scheduler", False)],
)
async def test_auto_does_without_berths_scheduler_if_the_pod_can(mode, scheduler, evicts):
    async with World() as world:
        pod = world.deploy("web", 4)[0]
        world.patch("pods", pod, {"spec": {"schedulerName": scheduler}})
        job = world.migrate(pod, mode=mode)
        await asyncio.sleep(12)
        assert world.state(job) == ("Running", "WaitForScheduler")
        await asyncio.sleep(8)

        assert world.evicted == [pod] * evicts


@pytest.mark.looptime
@pytest.mark.parametrize(("mode", "evicts"), [("Auto", True), ("ReservationFirst", False)])
async def test_no_job_waits_for_a_scheduler_where_reservations_are_off(mode, evicts):
    async with World(reservation={"enabled": False}) as world:
        pod = world.deploy("web", 4)[0]
        job = world.migrate(pod, mode=mode)
        await asyncio.sleep(2)

        assert world.evicted == [pod] * evicts
        assert (world.state(job) == ("Failed", "ForbiddenMigratePod")) != evicts
        assert not [call for call in world.requests if call[:2] == ("POST", "pods") and "eviction" not in call]


@pytest.mark.looptime
async def test_no_room_is_held_for_a_pod_whose_template_names_its_node():
    async with World() as world:
        pod = world.deploy("web", 4)[0]
        world.patch("replicasets", "web", {"spec": {"template": {"spec": {"nodeName": "n1"}}}})
        job = world.migrate(pod, mode="ReservationFirst")
        await asyncio.sleep(2)

        assert (world.state(job), world.evicted) == (("Failed", "ForbiddenMigratePod"), [])

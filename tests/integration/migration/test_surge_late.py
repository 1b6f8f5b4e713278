"""A hand-over that comes late, as the operator was down when the old pod left."""

import time

import pytest

from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.names import JobConditionType
from berth_core.kube.resources import PODS
from berth_core.objects.records import seconds
from berth_sandbox.nodes.records import DELETE_AFTER, READY_AFTER
from tests.support.migrations import is_available
from tests.support.reservation import name_of
from tests.support.surges import DEFAULT, cordon, dead, on_a, settles
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(start_cluster):
    """Every filter and limit has its default."""
    return start_cluster(settings={"migration": {"arbitrationArgs": {"interval": "20ms"}}})


def test_a_grace_period_takes_an_eviction_and_a_kill_before_the_hand_over_loses_nothing(scene):
    (pod,) = on_a(scene)
    scene.node("b")
    scene.kube.patch(PODS, name_of(pod), {"metadata": {"annotations": {DELETE_AFTER: "never"}}})
    job = scene.migrate(pod, mode="SurgeFirst", deleteOptions={"gracePeriodSeconds": 77})

    wait_until(scene.evicted, equals=[name_of(pod)])
    with dead(scene.cluster["operator"]):
        assert scene.kube.get(PODS, name_of(pod))["metadata"]["deletionGracePeriodSeconds"] == 77
        scene.kube.delete(PODS, name_of(pod), gracePeriodSeconds=0)

    scene.ends(job)
    settles(scene.kube, 1)
    assert scene.where() == ["b"]


def test_a_late_hand_over_removes_the_pod_that_the_replica_set_has_started_meanwhile(scene):
    pods = on_a(scene, 2)
    scene.node("b", 8)
    scene.ends(scene.migrate(pods[0], mode="SurgeFirst"))
    job = scene.migrate(pods[1], mode="SurgeFirst", annotations={names.ORIGIN: "Drain", names.WAIT_BEFORE: "Eviction"})
    scene.reaches(job, JobConditionType.EVICTION, "False", "Gated")
    on_b = [name_of(each) for each in scene.pods() if each["spec"]["nodeName"] == scene["b"]]

    with dead(scene.cluster["operator"]):
        scene.kube.delete(PODS, name_of(pods[1]), gracePeriodSeconds=0)
        # Left to itself, a ReplicaSet would remove one of the two pods that share a node.
        wait_until(lambda: (scene.where(), all(map(is_available, scene.pods()))), equals=(["a", "b", "b"], True))

    scene.ends(job)
    assert settles(scene.kube, 2) == on_b


def test_a_late_hand_over_beside_an_unready_sibling_keeps_a_hard_spread(scene):
    for name in ("a1", "b1"):
        scene.node(name, 8, zone=name[0])
    rule = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    spread = [rule | {"labelSelector": {"matchLabels": {"app": "web"}}}]
    pods = scene.workload(replicas=2, scheduler=DEFAULT, topologySpreadConstraints=spread)
    old, sibling = sorted(pods, key=lambda pod: pod["spec"]["nodeName"])
    scene.node("a2", 8, zone="a")
    wait_until(lambda: time.time() > seconds(sibling["metadata"]["creationTimestamp"]) + 1)  # ages are whole seconds
    job = scene.migrate(old, mode="SurgeFirst", annotations={names.WAIT_BEFORE: "Eviction"})
    scene.reaches(job, JobConditionType.EVICTION, "False", "Gated")
    cordon(scene.kube, scene["b1"])

    with dead(scene.cluster["operator"]):
        scene.kube.delete(PODS, name_of(old), gracePeriodSeconds=0)
        wait_until(lambda: [*map(is_available, scene.pods())], equals=[True] * 3)
        scene.kube.patch(PODS, name_of(sibling), {"metadata": {"annotations": {READY_AFTER: "never"}}})
        unready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
        scene.kube.patch(PODS, name_of(sibling), unready, "status")
    new = scene.ends(job)["podRef"]["name"]
    scene.kube.patch(PODS, name_of(sibling), {"metadata": {"annotations": {READY_AFTER: "0"}}})

    assert set(settles(scene.kube, 2)) == {new, name_of(sibling)}

"""SurgeFirst and Auto on a real control plane, mostly for pods of the default scheduler."""

import contextlib
import shlex

import pytest

from berth_cli.doctor import checks
from berth_cli.doctor.facts import Facts
from berth_core.apis import surge
from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.names import JobConditionType
from berth_core.apis.taints import VACATING
from berth_core.kube.resources import DEPLOYMENTS, MIGRATION_JOBS, NODES, PODS
from berth_core.objects import pods as pod_records
from berth_core.objects.records import from_document, seconds
from berth_sandbox.nodes.records import DELETE_AFTER, READY_AFTER
from tests.support import reservation as support
from tests.support.migrations import is_available
from tests.support.reservation import HOSTNAME, REQUIRED, condition, name_of
from tests.support.united import United, adaptive, subset
from tests.support.waiting import stays, wait_until

DEFAULT = "default-scheduler"


@pytest.fixture(scope="module")
def cluster(start_cluster):
    """Every filter and limit has its default."""
    return start_cluster(settings={"migration": {"arbitrationArgs": {"interval": "20ms"}}})


@pytest.fixture
def scene(cluster, kube):
    with support.scene_on(cluster, kube) as scene:
        yield scene


@contextlib.contextmanager
def dead(child):
    child.kill()
    try:
        yield
    finally:
        child.start()


def on_a(scene, replicas=1, **spec):
    """A Deployment on node a, which it prefers."""
    scene.node("a", 8)
    term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [scene["a"]]}]}
    prefers = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}
    affinity = {"nodeAffinity": prefers} | spec.pop("affinity", {})
    return scene.workload(replicas=replicas, **{"scheduler": DEFAULT, "affinity": affinity} | spec)


def stuck_surge(scene, replicas=1, **spec):
    """A job whose replacement has a node, on which it never turns Ready."""
    pods = on_a(scene, replicas)
    scene.node("b", 8, patch={"metadata": {"annotations": {READY_AFTER: "never"}}})
    job = scene.migrate(pods[0], mode="SurgeFirst", **spec)
    wait_until(lambda: scene.status(job)["nodeName"], equals=scene["b"])
    return pods[0], job


def settles(scene, replicas):
    """Wait until the Deployment has just its replicas, each as its ReplicaSet made it, and no node is tainted."""

    def settled():
        pods = scene.pods()
        assert [pod["metadata"]["ownerReferences"][0]["kind"] for pod in pods] == ["ReplicaSet"] * replicas
        assert all(is_available(pod) and not is_marked(pod) for pod in pods)
        return not any(is_vacating(node) for node in scene.kube.list(NODES))

    wait_until(settled)
    return [name_of(pod) for pod in scene.pods()]


def is_marked(pod):
    metadata = pod["metadata"]
    return {surge.REPLACEMENT, surge.OWN_COST} & {*metadata.get("annotations", ()), *metadata["labels"]}


def is_vacating(node):
    return any(taint["key"] == VACATING.key for taint in node["spec"].get("taints", ()))


def fewest_ready(seen, replicas):
    counts = [sum(map(is_available, pods.values())) for pods in seen.snapshots()]
    return min(counts[replicas - 1 :])


def scale(scene, replicas):
    scene.kube.patch(DEPLOYMENTS, "web", {"spec": {"replicas": replicas}})


def roll_out(scene):
    scene.kube.patch(DEPLOYMENTS, "web", {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})


def test_an_only_replica_leaves_the_node_that_it_prefers_past_a_closed_budget_and_is_never_missed(scene):
    (pod,) = on_a(scene)
    scene.node("b")
    scene.forbid_disruption()
    scene.kube.patch(DEPLOYMENTS, "web", {"spec": {"minReadySeconds": 2}})

    with scene.kube.record(PODS) as seen:
        status = scene.ends(scene.migrate(pod, mode="Auto"))
        (new,) = settles(scene, 1)

    assert (scene.where(), status["podRef"]["name"], fewest_ready(seen, 1)) == (["b"], new, 1)
    assert condition({"status": status}, JobConditionType.MODE)["reason"] == "SurgeFirst"
    ready_at = seconds(condition(scene.pods()[0], "Ready")["lastTransitionTime"])
    assert seconds(condition({"status": status}, JobConditionType.EVICTION)["lastProbeTime"]) >= ready_at + 2


def test_a_drain_surges_no_more_pods_at_once_than_a_rollout_would(scene):
    pods = on_a(scene, 6)
    scene.node("b", 8, patch={"metadata": {"annotations": {READY_AFTER: "0.5"}}})

    with scene.kube.record(PODS) as seen:
        for job in [scene.migrate(pod, mode="Auto", annotations={names.ORIGIN: "Drain"}) for pod in pods]:
            scene.ends(job)
        settles(scene, 6)

    assert (scene.where(), fewest_ready(seen, 6), max(map(len, seen.snapshots()))) == (["b"] * 6, 6, 8)


def test_two_pods_can_swap_nodes(scene):
    (first,) = on_a(scene)
    scene.node("b", 8)
    scene.kube.patch(NODES, scene["a"], {"spec": {"unschedulable": True}})
    (second,) = scene.workload("other", scheduler=DEFAULT)
    scene.kube.patch(NODES, scene["a"], {"spec": {"unschedulable": None}})

    for job in [scene.migrate(pod, mode="SurgeFirst") for pod in (first, second)]:
        scene.ends(job)

    assert (scene.where(), scene.where("other")) == (["b"], ["a"])


@pytest.mark.slow
def test_a_kill_at_every_step_changes_nothing(scene):
    """Each step is held open from outside, and what ends it happens while the operator is dead."""
    cluster, operator = scene.cluster, scene.cluster["operator"]
    (pod,) = on_a(scene)
    scene.annotate("a", DELETE_AFTER, "never")

    with scene.kube.record(PODS) as seen:
        job = scene.migrate(pod, mode="SurgeFirst", annotations={names.WAIT_BEFORE: "Eviction"})
        cluster["controller-manager"].freeze()
        try:
            wait_until(lambda: is_vacating(scene.kube.get(NODES, scene["a"])))
            operator.kill()
            operator.start()
            wait_until(lambda: is_marked(scene.kube.get(PODS, name_of(pod))))
            operator.kill()
        finally:
            cluster["controller-manager"].thaw()
        wait_until(scene.where, equals=["", "a"])
        operator.start()
        wait_until(lambda: "has no node" in scene.status(job)["message"])
        with dead(operator):
            scene.node("b")
            scene.ready(count=2)
        scene.reaches(job, JobConditionType.EVICTION, "False", "Gated")
        with dead(operator):
            scene.kube.patch(MIGRATION_JOBS, name_of(job), {"metadata": {"annotations": {names.WAIT_BEFORE: None}}})
        wait_until(scene.evicted)
        with dead(operator):
            scene.kube.delete(PODS, name_of(pod), gracePeriodSeconds=0)
        scene.ends(job)
        settles(scene, 1)

    assert (scene.where(), scene.evicted(), fewest_ready(seen, 1)) == (["b"], [name_of(pod)], 1)
    assert len({name_of(each) for _, each in seen.events}) == 2


@pytest.mark.parametrize("how", ["abort", "delete", "pause"])
def test_a_job_that_is_stopped_gives_its_pod_back(scene, how):
    pod, job = stuck_surge(scene)

    with dead(scene.cluster["operator"]) if how == "delete" else contextlib.nullcontext():
        if how == "abort":
            scene.kube.patch(MIGRATION_JOBS, name_of(job), {"status": {"phase": "Aborted"}}, "status")
        elif how == "pause":
            scene.kube.patch(MIGRATION_JOBS, name_of(job), {"spec": {"paused": True}})
        else:
            scene.kube.delete(MIGRATION_JOBS, name_of(job))

    assert settles(scene, 1) == [name_of(pod)]
    assert scene.pods()[0]["metadata"]["ownerReferences"] == pod["metadata"]["ownerReferences"]


@pytest.mark.slow
def test_with_no_operator_the_doctor_finds_the_pod_and_its_advice_gives_it_back(scene):
    pod, job = stuck_surge(scene)

    with dead(scene.cluster["operator"]):
        facts = Facts(now=0, pods=[from_document(pod_records.decode, each) for each in scene.pods()])
        (finding,) = checks.CHECKS["surges"].run(facts)
        command = finding.fix.partition("kubectl ")[2].replace("NAMESPACE", scene.kube.namespace)
        scene.cluster.kubectl(*shlex.split(command.replace("POD", name_of(pod))))
        wait_until(
            lambda: [each["metadata"].get("ownerReferences") for each in scene.pods()],
            equals=[pod["metadata"]["ownerReferences"]],
        )
        scene.kube.delete(MIGRATION_JOBS, name_of(job))

    assert (finding.level, scene.where()) == ("problem", ["a"])


def test_an_abort_keeps_the_old_pod_even_if_its_replacement_is_ready(scene):
    pods = on_a(scene, 2)  # a ReplicaSet would rather delete a pod that shares its node
    scene.node("b")
    job = scene.migrate(pods[0], mode="SurgeFirst", annotations={names.WAIT_BEFORE: "Eviction"})
    scene.reaches(job, JobConditionType.EVICTION, "False", "Gated")

    scene.kube.patch(MIGRATION_JOBS, name_of(job), {"metadata": {"annotations": {names.ABORT: "enough"}}})

    scene.ends(job, "Aborted", "Withdrawn")
    assert settles(scene, 2) == [name_of(pod) for pod in pods]


def test_a_replacement_that_never_comes_up_costs_nothing_and_is_named(scene):
    pod, job = stuck_surge(scene)

    scene.kube.patch(DEPLOYMENTS, "web", {"spec": {"progressDeadlineSeconds": 1}})

    assert f"on {scene['b']} is not ready" in scene.ends(job, "Failed", "ReplacementNotReady")["message"]
    assert settles(scene, 1) == [name_of(pod)]


def test_a_rollout_ends_the_job_at_once(scene):
    pod, job = stuck_surge(scene)

    with scene.kube.record(PODS) as seen:
        roll_out(scene)
        scene.ends(job, "Failed", "Overtaken")
        scene.annotate("b", READY_AFTER, "0")
        wait_until(lambda: [each["metadata"]["labels"].get("version") for each in scene.pods()], equals=["2"])

    assert settles(scene, 1) != [name_of(pod)]
    assert (fewest_ready(seen, 2), scene.evicted()) == (1, [])


def test_after_a_scale_down_the_pod_needs_no_replacement(scene):
    pod, job = stuck_surge(scene, 3)

    scale(scene, 2)

    assert "needs no other" in scene.ends(job)["message"]
    assert name_of(pod) not in settles(scene, 2)


@pytest.mark.parametrize("left", [0, 1])
def test_a_scale_down_leaves_no_extra_pod_whatever_the_budget_says(scene, left):
    _, job = stuck_surge(scene, left + 1)
    budget = {"selector": {"matchLabels": {"app": "web"}}, "minAvailable": left + 1}
    scene.kube.create({"kind": "PodDisruptionBudget", "metadata": {"name": "web"}, "spec": budget})

    scale(scene, left)

    scene.ends(job, "Failed", "Overtaken")
    settles(scene, left)


@pytest.mark.parametrize(("policy", "left"), [("Background", 0), ("Foreground", 0), ("Orphan", 1)])
def test_deleting_the_deployment_leaves_no_pod_detached(scene, policy, left):
    _, job = stuck_surge(scene)

    scene.kube.delete(DEPLOYMENTS, "web", propagationPolicy=policy)

    wait_until(lambda: scene.status(job)["phase"], equals="Failed")
    settles(scene, left)


def test_a_pod_that_another_drainer_evicts_has_moved(scene):
    (pod,) = on_a(scene)
    scene.node("b")
    scene.forbid_disruption()
    job = scene.migrate(pod, mode="SurgeFirst", annotations={names.WAIT_BEFORE: "Eviction"})
    scene.reaches(job, JobConditionType.EVICTION, "False", "Gated")

    wait_until(lambda: scene.kube.get("PodDisruptionBudget", "web")["status"]["disruptionsAllowed"])
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
    scene.kube.request("POST", scene.kube.path(PODS, name_of(pod), "eviction"), eviction)

    assert scene.ends(job)["nodeName"] == scene["b"]


def test_auto_holds_room_where_the_old_pod_repels_its_replacement(scene):
    apart = [{"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "web"}}}]
    scene.node("a", zone="1")
    scene.node("c", zone="2")
    pods = scene.workload(replicas=2, affinity={"podAntiAffinity": {REQUIRED: apart}})
    scene.node("b", zone="1")

    status = scene.ends(
        scene.migrate(next(each for each in pods if each["spec"]["nodeName"] == scene["a"]), mode="Auto")
    )

    chosen = condition({"status": status}, JobConditionType.MODE)
    assert (chosen["reason"], "in its replacement's way" in chosen["message"]) == ("ReservationFirst", True)
    settles(scene, 2)
    assert scene.where() == ["b", "c"]


def test_a_subset_does_not_fail_over_while_its_surge_waits_for_room(scene):
    scene.node("a", pool="a")
    scene.node("other", 4, pool="b")
    pods = {"template": {"spec": {"nodeSelector": scene.own}}}
    web = United.create(scene.kube, 1, [subset("a"), subset("b")], workload=pods, strategy=adaptive(300))
    web.settle(a=1, b=0)
    web.edit(topology={"scheduleStrategy": adaptive(1)})
    job = scene.migrate(web.pods("a")[0], mode="SurgeFirst")
    wait_until(lambda: "nodes are available" in scene.status(job)["message"])

    stays(web.split, equals={"a": 1, "b": 0}, seconds=2.5)
    scene.node("b", pool="a")

    scene.ends(job)
    web.settle(a=1, b=0)
    assert (scene.where(), web.events("SubsetUnschedulable")) == (["b"], [])


def test_an_only_replica_that_fills_its_quota_stays(scene):
    (pod,) = on_a(scene)
    scene.node("b")
    scene.kube.create({"kind": "ResourceQuota", "metadata": {"name": "one"}, "spec": {"hard": {"pods": "1"}}})
    wait_until(lambda: scene.kube.get("ResourceQuota", "one")["status"]["used"])

    message = scene.ends(scene.migrate(pod, mode="Auto"), "Failed", "ForbiddenMigratePod")["message"]

    assert ("only one replica" in message, "exceeded quota" in message) == (True, True)
    assert settles(scene, 1) == [name_of(pod)]

"""SurgeFirst and Auto on a real control plane, mostly for pods of the default scheduler."""

import contextlib
import shlex

import pytest

from berth_cli.doctor import checks
from berth_cli.doctor.facts import Facts
from berth_core.apis import surge
from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.names import JobConditionType
from berth_core.apis.workloadspread.names import DELETION_COST
from berth_core.errors import BerthError
from berth_core.kube.resources import DEPLOYMENTS, MIGRATION_JOBS, NODES, PODS
from berth_core.objects import pods as pod_records
from berth_core.objects.nodes import KEEP_MARKS
from berth_core.objects.records import from_document, seconds
from berth_sandbox.nodes.records import LOST, READY_AFTER
from tests.support.reservation import REQUIRED, condition, name_of
from tests.support.surges import DEFAULT, cordon, dead, fewest_ready, on_a, roll_out, scale, settles
from tests.support.united import United, adaptive, subset
from tests.support.waiting import stays, wait_until


@pytest.fixture(scope="module")
def cluster(start_cluster):
    """Every filter and limit has its default."""
    return start_cluster(settings={"migration": {"arbitrationArgs": {"interval": "20ms"}}})


def stuck_surge(scene, replicas=1, **spec):
    """A job whose replacement has a node, on which it never turns Ready."""
    pods = on_a(scene, replicas)
    scene.node("b", 8, patch={"metadata": {"annotations": {READY_AFTER: "never"}}})
    job = scene.migrate(pods[0], mode="SurgeFirst", **spec)
    wait_until(lambda: scene.status(job)["nodeName"], equals=scene["b"])
    return pods[0], job


def test_an_only_replica_leaves_the_node_that_it_prefers_past_a_closed_budget_and_is_never_missed(scene):
    (pod,) = on_a(scene)
    scene.node("b")
    scene.forbid_disruption()
    scene.kube.patch(DEPLOYMENTS, "web", {"spec": {"minReadySeconds": 2}})

    with scene.kube.record(PODS) as seen:
        status = scene.ends(scene.migrate(pod, mode="Auto"))
        (new,) = settles(scene.kube, 1)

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
        settles(scene.kube, 6)

    # As in a rollout, a terminating pod takes no slot.
    most = max(sum("deletionTimestamp" not in each["metadata"] for each in pods.values()) for pods in seen.snapshots())
    assert (scene.where(), fewest_ready(seen, 6), most) == (["b"] * 6, 6, 8)


def test_two_pods_can_swap_nodes(scene):
    (first,) = on_a(scene)
    scene.node("b", 8)
    scene.kube.patch(NODES, scene["a"], {"spec": {"unschedulable": True}})
    (second,) = scene.workload("other", scheduler=DEFAULT)
    scene.kube.patch(NODES, scene["a"], {"spec": {"unschedulable": None}})

    for job in [scene.migrate(pod, mode="SurgeFirst") for pod in (first, second)]:
        scene.ends(job)

    assert (scene.where(), scene.where("other")) == (["b"], ["a"])


def test_a_replacement_goes_to_its_target_while_autoscalers_are_kept_off_both_nodes(scene):
    (pod,) = on_a(scene)
    scene.node("roomy", 64)
    scene.node("snug", 1, patch={"metadata": {"annotations": {KEEP_MARKS[0]: "true"}}})

    def marks():
        found = (
            scene.kube.get(NODES, scene[name])["metadata"].get("annotations", {}) for name in ("a", "roomy", "snug")
        )
        return [tuple(key for key in KEEP_MARKS if key in each) for each in found]

    job = scene.migrate(pod, mode="Auto", annotations={names.TARGET_NODE: scene["snug"], names.WAIT_BEFORE: "Eviction"})
    wait_until(marks, equals=[KEEP_MARKS, (), KEEP_MARKS])
    scene.kube.patch(MIGRATION_JOBS, name_of(job), {"metadata": {"annotations": {names.WAIT_BEFORE: None}}})

    scene.ends(job)
    settles(scene.kube, 1)
    wait_until(marks, equals=[(), (), KEEP_MARKS[:1]])
    assert (scene.where(), scene.evicted(), scene.pods()[0]["spec"]["affinity"]) == (
        ["snug"],
        [],
        pod["spec"]["affinity"],
    )


@pytest.mark.parametrize("how", ["abort", "delete", "pause"])
def test_a_job_that_is_stopped_deletes_its_replacement(scene, how):
    pod, job = stuck_surge(scene)

    with dead(scene.cluster["operator"]) if how == "delete" else contextlib.nullcontext():
        if how == "abort":
            scene.kube.patch(MIGRATION_JOBS, name_of(job), {"status": {"phase": "Aborted"}}, "status")
        elif how == "pause":
            scene.kube.patch(MIGRATION_JOBS, name_of(job), {"spec": {"paused": True}})
        else:
            scene.kube.delete(MIGRATION_JOBS, name_of(job))

    assert settles(scene.kube, 1) == [name_of(pod)]
    assert scene.pods()[0]["metadata"]["ownerReferences"] == pod["metadata"]["ownerReferences"]


@pytest.mark.slow
def test_with_no_operator_the_doctor_finds_the_replacement_and_its_advice_removes_it(scene):
    pod, job = stuck_surge(scene)

    with dead(scene.cluster["operator"]):
        facts = Facts(now=0, pods=[from_document(pod_records.decode, each) for each in scene.pods()])
        (finding,) = checks.CHECKS["surges"].run(facts)
        new = scene.status(job)["podRef"]["name"]
        command = finding.fix.partition("kubectl ")[2].replace("NAMESPACE", scene.kube.namespace)
        scene.cluster.kubectl(*shlex.split(command.replace("POD", new)))
        assert settles(scene.kube, 1) == [name_of(pod)]
        scene.kube.delete(MIGRATION_JOBS, name_of(job))

    assert (finding.level, new in finding.message) == ("problem", True)


@pytest.mark.slow
def test_a_lost_replacement_is_said_to_be_lost_and_is_made_again(scene):
    _, job = stuck_surge(scene)
    first = scene.status(job)["podRef"]["name"]
    scene.node("c", patch={"metadata": {"annotations": {READY_AFTER: "never"}}})

    cordon(scene.kube, scene["b"])
    scene.kube.delete(PODS, first)

    wait_until(lambda: f"{first} was lost" in scene.status(job)["message"])
    scene.annotate("c", READY_AFTER, "0")
    scene.ends(job)
    settles(scene.kube, 1)
    assert scene.where() == ["c"]


@pytest.mark.slow
def test_a_job_whose_pod_is_lost_first_fails_and_its_replacement_is_put_to_use(scene):
    pod, job = stuck_surge(scene)
    new = scene.status(job)["podRef"]["name"]
    for node in "ab":
        cordon(scene.kube, scene[node])

    scene.kube.delete(PODS, name_of(pod))

    scene.ends(job, "Failed", "MissingPod")
    scene.annotate("b", READY_AFTER, "0")
    assert settles(scene.kube, 1) == [new]


@pytest.mark.slow
def test_a_tenant_cannot_mark_a_pod_and_the_operator_can_create_only_replacements(scene):
    pod, job = stuck_surge(scene)
    kube, cluster = scene.kube, scene.cluster
    mark = kube.get(PODS, scene.status(job)["podRef"]["name"])["metadata"]["annotations"][surge.REPLACEMENT]
    cluster.kubectl("-n", kube.namespace, "create", "role", "tenant", "--verb=get,patch", "--resource=pods")
    cluster.kubectl("-n", kube.namespace, "create", "rolebinding", "tenant", "--role=tenant", "--user=tenant")
    annotate = ["-n", kube.namespace, "--as=tenant", "annotate", "--overwrite", "pod", name_of(pod)]
    wait_until(lambda: cluster.kubectl(*annotate, "harmless=true"))

    with pytest.raises(BerthError, match="only Berth's operator sets"):
        cluster.kubectl(*annotate, f"{surge.REPLACEMENT}={mark}")
    with pytest.raises(BerthError, match="Berth creates only"):
        cluster.kubectl("-n", kube.namespace, "--as=berth-operator", "run", "any", "--image=app:1")

    kube.patch(PODS, name_of(pod), {"metadata": {"annotations": {surge.REPLACEMENT: mark}}})
    kube.delete(MIGRATION_JOBS, name_of(job))
    wait_until(lambda: [name_of(each) for each in scene.pods()], equals=[name_of(pod)])


@pytest.mark.slow
def test_a_pod_whose_controller_is_blocked_stays_and_the_cause_is_named(scene):
    pods = on_a(scene, 4)
    scene.node("b")
    scene.cluster.kubectl("label", "namespace", scene.kube.namespace, "pod-security.kubernetes.io/enforce=restricted")
    trial = ["-n", scene.kube.namespace, "run", "any", "--image=app:1", "--dry-run=server"]

    def is_enforced():
        try:
            return not scene.cluster.kubectl(*trial)
        except BerthError as error:
            return "PodSecurity" in str(error)

    wait_until(is_enforced)

    status = scene.ends(scene.migrate(pods[0], mode="Auto"), "Failed", "NoReplacement")

    assert "violates PodSecurity" in status["message"]
    assert settles(scene.kube, 4) == [name_of(pod) for pod in pods]


def test_an_abort_keeps_the_old_pod_even_if_its_replacement_is_ready(scene):
    pods = on_a(scene, 2)  # a ReplicaSet would rather delete a pod that shares its node
    scene.node("b")
    job = scene.migrate(pods[0], mode="SurgeFirst", annotations={names.WAIT_BEFORE: "Eviction"})
    scene.reaches(job, JobConditionType.EVICTION, "False", "Gated")

    scene.kube.patch(MIGRATION_JOBS, name_of(job), {"metadata": {"annotations": {names.ABORT: "enough"}}})

    scene.ends(job, "Aborted", "Withdrawn")
    assert settles(scene.kube, 2) == [name_of(pod) for pod in pods]


@pytest.mark.slow
def test_an_abort_keeps_a_ready_replacement_if_a_sibling_was_lost_meanwhile(scene):
    pods = on_a(scene, 2)
    scene.node("b")
    job = scene.migrate(pods[0], mode="SurgeFirst", annotations={names.WAIT_BEFORE: "Eviction"})
    scene.reaches(job, JobConditionType.EVICTION, "False", "Gated")
    new = scene.status(job)["podRef"]["name"]
    cordon(scene.kube, scene["a"])
    scene.kube.delete(PODS, name_of(pods[1]))
    wait_until(scene.where, equals=["", "a", "b"])

    scene.kube.delete(MIGRATION_JOBS, name_of(job))

    assert set(settles(scene.kube, 2)) == {name_of(pods[0]), new}


def test_a_replacement_that_never_comes_up_costs_nothing_and_is_named(scene):
    pod, job = stuck_surge(scene)

    scene.kube.patch(DEPLOYMENTS, "web", {"spec": {"progressDeadlineSeconds": 1}})

    assert f"on {scene['b']} is not ready" in scene.ends(job, "Failed", "ReplacementNotReady")["message"]
    assert settles(scene.kube, 1) == [name_of(pod)]


def test_a_rollout_ends_the_job_at_once(scene):
    pod, job = stuck_surge(scene)

    with scene.kube.record(PODS) as seen:
        roll_out(scene.kube)
        scene.ends(job, "Failed", "Overtaken")
        scene.annotate("b", READY_AFTER, "0")
        wait_until(lambda: [each["metadata"]["labels"].get("version") for each in scene.pods()], equals=["2"])

    assert settles(scene.kube, 1) != [name_of(pod)]
    assert (fewest_ready(seen, 2), scene.evicted()) == (1, [])


@pytest.mark.parametrize("left", [0, 1])
def test_a_scale_down_leaves_no_extra_pod_whatever_the_budget_says(scene, left):
    pod, job = stuck_surge(scene, left + 1)
    budget = {"selector": {"matchLabels": {"app": "web"}}, "minAvailable": left + 1}
    scene.kube.create({"kind": "PodDisruptionBudget", "metadata": {"name": "web"}, "spec": budget})
    scene.kube.patch(PODS, name_of(pod), {"metadata": {"annotations": {DELETION_COST: "-1"}}})

    scale(scene.kube, left)

    wait_until(lambda: scene.status(job)["phase"], equals="Failed")
    assert name_of(pod) not in settles(scene.kube, left)


@pytest.mark.parametrize(("policy", "left"), [("Background", 0), ("Foreground", 0), ("Orphan", 1)])
def test_deleting_the_deployment_leaves_no_extra_pod(scene, policy, left):
    _, job = stuck_surge(scene)

    scene.kube.delete(DEPLOYMENTS, "web", propagationPolicy=policy)

    wait_until(lambda: scene.status(job)["phase"], equals="Failed")
    settles(scene.kube, left)


def test_a_pod_that_another_drainer_evicts_has_moved(scene):
    (pod,) = on_a(scene)
    scene.node("b")
    scene.forbid_disruption()
    job = scene.migrate(pod, mode="SurgeFirst", annotations={names.WAIT_BEFORE: "Eviction"})
    scene.reaches(job, JobConditionType.EVICTION, "False", "Gated")

    wait_until(lambda: scene.kube.get("PodDisruptionBudget", "web")["status"]["disruptionsAllowed"])
    # The ReplicaSet makes a pod of its own. If that were Ready at once, it could keep either of the two.
    scene.kube.patch(NODES, scene["a"], {"metadata": {"annotations": {READY_AFTER: "60"}}})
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
    assert (chosen["reason"], "no node while the pod runs" in chosen["message"]) == ("ReservationFirst", True)
    settles(scene.kube, 2)
    assert scene.where() == ["b", "c"]


def test_a_subset_does_not_fail_over_while_its_surge_waits_for_room(scene):
    scene.node("a", pool="a")
    scene.node("other", 4, pool="b")
    pods = {"template": {"spec": {"nodeSelector": scene.own}}}
    web = United.create(scene.kube, 1, [subset("a"), subset("b")], workload=pods, strategy=adaptive(300))
    web.settle(a=1, b=0)
    web.edit(topology={"scheduleStrategy": adaptive(1)})
    scene.node("b", pool="a")
    job = scene.migrate(web.pods("a")[0], mode="SurgeFirst", annotations={names.WAIT_BEFORE: "Reservation"})
    scene.reaches(job, JobConditionType.EVICTION, "False", "Gated")
    cordon(scene.kube, scene["b"])
    scene.kube.patch(MIGRATION_JOBS, name_of(job), {"metadata": {"annotations": {names.WAIT_BEFORE: None}}})
    wait_until(lambda: "nodes are available" in scene.status(job)["message"])

    stays(web.split, equals={"a": 1, "b": 0}, seconds=2.5)
    cordon(scene.kube, scene["b"], False)

    scene.ends(job)
    web.settle(a=1, b=0)
    assert (scene.where(), web.events("SubsetUnschedulable")) == (["b"], [])


def test_an_only_replica_that_fills_its_quota_stays(scene):
    (pod,) = on_a(scene)
    scene.node("b")
    scene.kube.create({"kind": "ResourceQuota", "metadata": {"name": "one"}, "spec": {"hard": {"pods": "1"}}})
    wait_until(lambda: scene.kube.get("ResourceQuota", "one")["status"]["used"])

    message = scene.ends(scene.migrate(pod, mode="Auto"), "Failed", "ForbiddenMigratePod")["message"]

    assert ("only one replica" in message, "/one has no room for more pods" in message) == (True, True)
    assert settles(scene.kube, 1) == [name_of(pod)]


@pytest.mark.slow
def test_an_aborted_job_says_that_its_replacement_took_an_unready_pods_place(scene):
    (pod,) = on_a(scene)
    scene.node("b")
    job = scene.migrate(pod, mode="SurgeFirst", annotations={names.WAIT_BEFORE: "Eviction"})
    scene.reaches(job, JobConditionType.EVICTION, "False", "Gated")
    with dead(scene.cluster["operator"]):
        scene.annotate("a", LOST, "true")
        wait_until(lambda: condition(scene.kube.get(PODS, name_of(pod)), "Ready")["status"], equals="False")
        scene.kube.patch(MIGRATION_JOBS, name_of(job), {"metadata": {"annotations": {names.ABORT: "enough"}}})

    status = scene.ends(job, "Aborted", "Withdrawn")

    scene.annotate("a", LOST, None)
    assert settles(scene.kube, 1) == [status["podRef"]["name"]]
    assert "is kept, as its ReplicaSet lacks" in condition({"status": status}, JobConditionType.EVICTION)["message"]

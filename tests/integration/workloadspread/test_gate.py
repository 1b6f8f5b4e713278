"""Plain workloads keep their split on the default scheduler alone, under the chart's RBAC and policies."""

import contextlib
import subprocess

import pytest

from berth_core.apis.workloadspread import names
from berth_core.kube.client import MERGE_PATCH, ApiError
from berth_sandbox.sandbox import BERTH
from tests.support import chart
from tests.support.kube import Kube
from tests.support.spread import is_ready, pool_of, reaches, settles, split, spread, subset, workload
from tests.support.spread_scenario import Scenario, fewest_ready, most_at_once
from tests.support.waiting import wait_until

POLICIES = [
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
]
SETTINGS = {"namespace": chart.NAMESPACE, "workloadSpread": {"unclaimedSeconds": 1}}


@pytest.fixture(scope="module")
def cluster(start_cluster):
    cluster = start_cluster(operator=False, extender=False, settings=SETTINGS, flags={"apiserver": POLICIES})
    cluster.new_namespace(chart.NAMESPACE)
    chart.install(cluster, {"operator": {"replicas": 0}, "scheduler": {"enabled": False}, "agent": {"enabled": False}})
    for pool in ("spot", "demand"):
        for number in (1, 2):
            cluster.add_node(f"{pool}-{number}", pods=200, labels={"pool": pool})
    restart(cluster)
    return cluster


def restart(cluster):
    return cluster.run("operator", kubeconfig=cluster.kubeconfig_of(chart.NAMESPACE, "berth-operator"))


def gate_by_policy(kube):
    kube.patch("Namespace", kube.namespace, {"metadata": {"labels": {names.GATE: "enabled"}}})
    kube.create(spread(name="probe", kind="ReplicaSet", target="x"))
    wait_until(lambda: gates_given(kube, "ReplicaSet", "x"))
    kube.delete("WorkloadSpread", "probe")


def gates_given(kube, kind, name, **spec):
    """The gates with which a pod of that owner would be stored."""
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "x"}
    metadata = {"name": "x", "ownerReferences": [owner], "labels": {"pod-template-hash": "5d8f7"}}
    pod = workload(1, gated=False, pod=spec)["spec"]["template"] | {"metadata": metadata}
    stored = kube.request("POST", f"/api/v1/namespaces/{kube.namespace}/pods", pod, dryRun="All")
    return [gate["name"] for gate in stored["spec"].get("schedulingGates", ())]


def test_the_policy_gates_only_the_pods_of_a_spreads_target(kube):
    gate_by_policy(kube)
    for name, kind, target in (("a", "Deployment", "web"), ("twin", "Deployment", "web"), ("z", "StatefulSet", "db")):
        kube.create(spread(name=name, kind=kind, target=target))
    repeats = [{"name": "app", "image": "app:1", "env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]}]

    wait_until(lambda: gates_given(kube, "StatefulSet", "db"), equals=[names.GATE])
    assert gates_given(kube, "ReplicaSet", "web-5d8f7") == gates_given(kube, "Deployment", "web") == [names.GATE]
    assert gates_given(kube, "ReplicaSet", "web-5d8f7", containers=repeats) == [names.GATE]
    assert gates_given(kube, "StatefulSet", "db", schedulingGates=[{"name": "own"}]) == ["own", names.GATE]
    assert gates_given(kube, "StatefulSet", "db", schedulingGates=[{"name": names.GATE}]) == [names.GATE]
    for owner in (("ReplicaSet", "web-api-5d8f7"), ("StatefulSet", "web"), ("Job", "db")):
        assert gates_given(kube, *owner) == []


def start(kube, replicas, *subsets, adaptive=None, **more):
    kube.create(spread(*subsets, kind=more.get("kind", "Deployment"), adaptive=adaptive))
    kube.create(workload(replicas, **more))


@pytest.mark.slow
@pytest.mark.parametrize("by_policy", [False, True], ids=["template", "policy"])
def test_the_split_holds_from_a_burst_of_200_to_a_failback_though_the_operator_is_killed_in_each_step(
    cluster, kube, by_policy
):
    if by_policy:
        gate_by_policy(kube)
    pools = {pool: {pool: [f"{pool}-1", f"{pool}-2"]} for pool in ("spot", "demand")}

    Scenario(kube, lambda: restart(cluster), **pools).play(gated=not by_policy)


def test_a_probe_of_an_empty_pool_is_withdrawn_and_pods_return_to_its_first_node_with_all_ready(cluster, kube):
    adaptive = {"rescheduleCriticalSeconds": 2, "unschedulableDuration": 1, "failback": {"afterSeconds": 0}}
    start(kube, 3, subset("spot", "late", maxReplicas=2), subset("demand"), adaptive=adaptive)
    wait_until(lambda: split(kube).get("demand", 0) >= 3, timeout=90)

    with kube.record("Pod") as seen:
        wait_until(lambda: kube.list("Event", fields="reason=FailbackWithdrawn"), timeout=60)
        patient = {"scheduleStrategy": {"adaptive": {"rescheduleCriticalSeconds": 30}}}
        kube.patch("WorkloadSpread", "web", {"spec": patient})
        cluster.add_node("late-1", labels={"pool": "late"})
        settles(kube, {"late": 2, "demand": 1}, timeout=180)

    assert (fewest_ready(seen, 3), most_at_once(seen, "spot")) == (3, 2)
    reaches(kube, "Balanced", "AsSpecified")
    reaches(kube, "Ready", "PodsPlaced")


def test_failback_brings_pods_that_were_there_first_into_line(kube):
    prefers = [{"weight": 100, "preference": subset("demand")["requiredNodeSelectorTerm"]}]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": prefers}}
    kube.create(workload(2, gated=False, pod={"affinity": affinity}))
    settles(kube, {"demand": 2})
    gate_by_policy(kube)

    kube.create(spread(subset("spot", maxReplicas="50%"), subset("demand"), adaptive={"failback": {"afterSeconds": 0}}))

    settles(kube, {"spot": 1, "demand": 1})
    assert kube.get("Deployment", "web")["metadata"]["generation"] == 1


def test_a_subset_gives_its_pod_all_that_a_gate_allows_and_names_the_rest(kube):
    patch = {
        "metadata": {"labels": {"cheap": "yes"}, "annotations": {"note": "a b"}},
        "spec": {
            "nodeSelector": {"kubernetes.io/hostname": "spot-2"},
            "priorityClassName": "low",
            "containers": [{"name": "app", "image": "other:1", "env": [{"name": "A", "value": "1"}]}],
        },
    }
    toleration = {"key": "spot", "operator": "Exists"}
    preferred = [{"weight": 5, "preference": subset("spot")["requiredNodeSelectorTerm"]}]
    beta = {"name": "spot", "requiredNodeSelector": subset("spot")["requiredNodeSelectorTerm"], "patch": patch}
    kube.create(spread(beta | {"tolerations": [toleration], "preferredNodeSelector": preferred}))
    own = [{"matchExpressions": [{"key": "pool", "operator": "Exists"}]}, subset("demand")["requiredNodeSelectorTerm"]]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": own}}
    kube.create(workload(1, pod={"affinity": {"nodeAffinity": required}}))
    settles(kube, {"spot": 1})

    (pod,) = kube.list("Pod")
    assert (pod["spec"]["nodeName"], pod["spec"]["containers"][0]["image"]) == ("spot-2", "other:1")
    assert toleration in pod["spec"]["tolerations"]
    assert pod["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] == preferred
    assert (pod["metadata"]["labels"]["cheap"], pod["metadata"]["annotations"]["note"]) == ("yes", "a b")
    message = reaches(kube, "FullyApplied", "FieldsIgnored", status="False")
    assert "patch.spec.priorityClassName" in message
    assert "patch.spec.containers[app].env" in message


def test_a_stateful_set_goes_by_ordinal_and_a_pod_stays_with_its_volume(kube):
    size = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    near = {"required": {"nodeSelectorTerms": [subset("demand")["requiredNodeSelectorTerm"]]}}
    for number in range(4):
        name = f"{kube.namespace}-{number}"
        volume = size | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}
        volume |= {"nodeAffinity": near} if number == 0 else {}
        kube.create({"kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume})
        wait_until(lambda name=name: kube.get("PersistentVolume", name)["status"]["phase"], equals="Available")
        claim = size | {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": name}
        kube.create({"kind": "PersistentVolumeClaim", "metadata": {"name": f"data-web-{number}"}, "spec": claim})
    wait_until(lambda: {each["status"]["phase"] for each in kube.list("PersistentVolumeClaim")}, equals={"Bound"})
    claims = [{"metadata": {"name": "data"}, "spec": size | {"resources": {"requests": {"storage": "1Gi"}}}}]

    start(kube, 4, subset("spot", maxReplicas=3), subset("demand"), kind="StatefulSet", volumeClaimTemplates=claims)

    settles(kube, {"spot": 2, "demand": 2})
    assert [pool_of(pod) for pod in kube.list("Pod")] == ["demand", "spot", "spot", "demand"]


@pytest.mark.parametrize("kind", ["Job", "ReplicaSet"])
def test_stuck_pods_fail_over_with_the_schedulers_reason_and_fail_no_job(cluster, kube, kind):
    more = {"backoffLimit": 0} if kind == "Job" else {}
    gone = subset("gone", maxReplicas=2)
    start(kube, 3, gone, subset("demand"), kind=kind, adaptive={"rescheduleCriticalSeconds": 1}, **more)

    settles(kube, {"demand": 3})

    (skipped,) = kube.get("WorkloadSpread", "web")["status"]["subsetStatuses"][0]["conditions"]
    assert skipped["status"] == "False"
    assert "didn't match Pod's node affinity" in skipped["message"]
    assert not kube.get(kind, "web")["status"].get("failed")
    wait_until(lambda: kube.list("Event", fields="reason=SubsetUnschedulable"))
    name = {"Job": ["ws/web"], "ReplicaSet": []}[kind]
    command = [*BERTH, "status", *name, "-n", kube.namespace, "--kubeconfig", cluster.kubeconfig]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert f"web  WorkloadSpread of {kind} web  Adaptive" in shown
    assert f"gone: {skipped['message']}" in shown


def test_pods_leave_a_dead_node(cluster, kube):
    cluster.add_node("frail-1", labels={"pool": "frail"})
    start(kube, 2, subset("frail"), subset("demand"), adaptive={"rescheduleCriticalSeconds": 2})
    settles(kube, {"frail": 2})

    kube.patch("Node", "frail-1", {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}, "status")

    wait_until(lambda: split(kube).get("demand"), equals=2, timeout=60)
    assert kube.get("WorkloadSpread", "web")["status"]["subsetStatuses"][0]["skipCause"] == "NodeLost"
    wait_until(lambda: kube.list("Event", fields="reason=DeletedLostPods"))
    cluster.kube.delete("Node", "frail-1")  # nothing here taints it, so later tests' pods would land on it


def test_correcting_a_selector_replaces_the_pods_that_it_left_pending(kube):
    start(kube, 2, subset("spot", "sopt"))
    assert "didn't match" in reaches(kube, "Reconciling", "PodsUnschedulable")

    kube.patch("WorkloadSpread", "web", {"spec": {"subsets": [subset("spot")]}})

    settles(kube, {"spot": 2})


def test_no_pod_is_stranded(cluster, kube):
    other_gate = {"schedulingGates": [{"name": "example.com/other"}, {"name": names.GATE}]}
    orphaning = subset("spot", patch={"metadata": {"labels": {"app": "other"}}})
    refused = subset("spot", tolerations=[{"key": "a", "operator": "Sometimes"}])
    cluster.kube.create(spread(subset("nowhere"), name="foreign", target="unclaimed"))
    kube.create(spread(orphaning, name="invalid", target="invalid"))
    kube.create(spread(refused, name="refused", target="refused"))
    kube.create(spread(subset("spot", maxReplicas=0), name="full", target="full"))
    kube.create(
        spread(
            subset("nowhere"),
            name="filtered",
            target="filtered",
            targetFilter={"selector": {"matchLabels": {"a": "b"}}},
        )
    )
    apps = ("unclaimed", "invalid", "refused", "full", "filtered")
    for name in apps:
        kube.create(workload(1, name=name))
    kube.create(workload(1, name="shared", pod=other_gate))

    wait_until(lambda: {pod["metadata"]["labels"]["app"] for pod in kube.list("Pod") if is_ready(pod)}, equals={*apps})

    wait_until(
        lambda: kube.list("Pod", labels="app=shared")[0]["spec"]["schedulingGates"],
        equals=[{"name": "example.com/other"}],
    )
    assert "finds its pods" in reaches(kube, "Stalled", "InvalidSpec", "invalid")
    assert "Sometimes" in reaches(kube, "Stalled", "PlacementRefused", "refused")
    assert cluster.metrics().value("berth_workloadspread_gated_pods") == 0
    cluster.kube.delete("WorkloadSpread", "foreign")


def test_a_webhook_that_is_down_for_placed_pods_alone_strands_none(kube):
    hook = {
        "name": "down.example.com",
        "clientConfig": {"service": {"namespace": kube.namespace, "name": "absent"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]}],
        "objectSelector": {"matchLabels": {"checked": kube.namespace}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    kube.create({"kind": "ValidatingWebhookConfiguration", "metadata": {"name": kube.namespace}, "webhooks": [hook]})
    checked = {"metadata": {"labels": {"checked": kube.namespace}}}
    kube.create({"kind": "Pod", "metadata": {"name": "trial"}, "spec": workload(1)["spec"]["template"]["spec"]})

    def is_in_force():
        try:
            kube.request("PATCH", kube.path("Pod", "trial"), checked, content_type=MERGE_PATCH, dryRun="All")
        except ApiError as error:
            return error.status == 500

    wait_until(is_in_force)
    start(kube, 1, subset("spot", patch=checked))

    assert "down.example.com" in reaches(kube, "Stalled", "PlacementRefused")
    wait_until(lambda: is_ready(*kube.list("Pod", labels="app=web")))


def test_a_spread_that_can_do_nothing_says_why(kube):
    kube.create(workload(1, gated=False))
    kube.create(spread(name="first"))
    kube.create(spread(name="second"))
    kube.create(spread(name="early", target="later"))
    kube.create(spread(name="clones", kind="CloneSet"))

    assert "schedulingGates: [{name: berth.dev/spread}]" in reaches(kube, "Stalled", "MissingGate", "first")
    assert "first" in reaches(kube, "Stalled", "TargetTaken", "second")
    assert "Deployment later" in reaches(kube, "Ready", "TargetNotFound", "early", status="False")
    assert "apps/v1 Deployment" in reaches(kube, "Stalled", "UnsupportedTarget", "clones")

    kube.delete("WorkloadSpread", "first")
    reaches(kube, "Stalled", "MissingGate", "second")


@pytest.mark.parametrize(
    ("document", "complaint"),
    [
        (spread(subset("a", maxReplicas="70%"), subset("b", maxReplicas="40%")), "total at most 100"),
        (spread(subset("a", maxReplicas="50%"), subset("b", maxReplicas="40%")), "just 100"),
        (spread(subset("a", maxReplicas="50%"), subset("b", maxReplicas=4)), "mixes numbers and percentages"),
        (spread(subset("a"), subset("b", maxReplicas=4), adaptive={}), "takes the overflow"),
        (spread(subset("a", minReplicas=3, maxReplicas=2)), "must not exceed"),
        (spread(subset("a"), subset("a")), "Duplicate"),
        (spread(scheduleStrategy={"adaptive": {"rescheduleCriticalSeconds": 5}}), "set type to Adaptive"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_the_api_server_refuses(cluster, document, complaint):
    with pytest.raises(ApiError, match=complaint):
        cluster.kube.create(document)


def test_only_who_may_patch_the_workload_may_spread_it(cluster, kube):
    rules = [
        {"apiGroups": ["apps.kruise.io"], "resources": ["workloadspreads"], "verbs": ["create", "patch"]},
        {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["patch"]},
        {"apiGroups": ["apps"], "resources": ["deployments"], "resourceNames": ["mine"], "verbs": ["patch"]},
    ]
    kube.create({"kind": "Role", "metadata": {"name": "author"}, "rules": rules})
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "author"}
    subjects = [{"kind": "User", "name": "author"}]
    kube.create({"kind": "RoleBinding", "metadata": {"name": "author"}, "roleRef": role, "subjects": subjects})
    author = Kube(cluster.plane.server, cluster.plane.tls, cluster.plane.tokens["admin"]).within(kube.namespace)
    author.http.headers["Impersonate-User"] = "author"

    def refusal(target, kind="Deployment"):
        try:
            path = f"/apis/apps.kruise.io/v1alpha1/namespaces/{kube.namespace}/workloadspreads"
            document = spread(target=target, kind=kind) | {"apiVersion": "apps.kruise.io/v1alpha1"}
            author.request("POST", path, document, dryRun="All")
        except ApiError as error:
            return error.message
        return ""

    with contextlib.closing(author.http):
        wait_until(lambda: "you need the right to patch Deployment theirs" in refusal("theirs"))
        wait_until(lambda: refusal("mine"), equals="")
        assert "you need the right to create Jobs" in refusal("mine", "Job")
        kube.create(spread(target="mine"))
        with pytest.raises(ApiError, match="you need the right to patch Deployment theirs"):
            author.patch("WorkloadSpread", "web", {"spec": {"targetRef": {"name": "theirs"}}})

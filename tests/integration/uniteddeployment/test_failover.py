"""The Adaptive strategy against the real scheduler. Each test has node pools of its own."""

import json
import subprocess
import time

import pytest

from berth_core.apis.uniteddeployment import kinds, names
from berth_core.kube.resources import UNITED_DEPLOYMENTS
from berth_core.objects.records import seconds
from berth_sandbox.sandbox import BERTH
from tests.support.united import United, adaptive, is_ready, subset
from tests.support.waiting import stays, wait_until

T = 2
SLACK = 4  # for a busy machine, and far below the 300 s that a missed event would cost


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(extender=False)


class Pools:
    def __init__(self, cluster, kube):
        self._cluster, self._prefix, self.nodes = cluster, kube.namespace, []

    def subset(self, name, cpu=0, **fields):
        if cpu:
            self.add_node(name, cpu)
        return subset(name, f"{self._prefix}-{name}", **fields)

    def add_node(self, name, cpu, patch=None):
        pool = f"{self._prefix}-{name}"
        self.nodes.append(f"{pool}-{len(self.nodes)}")
        self._cluster.add_node(self.nodes[-1], cpu=cpu, labels={"pool": pool}, patch=patch)
        return self.nodes[-1]


@pytest.fixture
def pools(cluster, kube):
    made = Pools(cluster, kube)
    yield made
    for node in made.nodes:
        kube.delete("Node", node)


def state(united, name):
    return united.schedulable(name).get("status")


def history(seen, name):
    """The values that the subset's condition has had, without repeats."""
    values = [
        entry["conditions"][0]["status"]
        for each in seen.states("web")
        for entry in each.get("status", {}).get("subsetStatuses", ())
        if entry["name"] == name and "conditions" in entry
    ]
    return [value for at, value in enumerate(values) if values[at - 1 : at] != [value]]


def test_a_dry_pool_fails_over_at_its_deadline_and_says_why(cluster, kube, pools, record_property):
    failovers = cluster.metrics().value("berth_uniteddeployment_failovers_total", cause="NoRoom")
    subsets = [pools.subset("a", 8, maxReplicas=2), pools.subset("b", maxReplicas=2), pools.subset("c", 8)]
    began = time.time()
    web = United.create(kube, 5, subsets, strategy=adaptive(T))
    stuck = wait_until(lambda: web.pods("b"), every=0.01)
    created_by = time.time()
    assert web.split() == {"a": 2, "b": 2, "c": 1}

    while web.split()["b"] and time.time() < created_by + T + SLACK:
        time.sleep(0.02)
    moved = time.time()

    record_property("failover_after_deadline_seconds", round(moved - created_by - T, 3))
    assert max(began, min(seconds(pod["metadata"]["creationTimestamp"]) for pod in stuck)) + T <= moved
    assert moved < created_by + T + SLACK
    web.settle(a=2, b=0, c=3)
    condition = web.schedulable("b")
    assert (condition["status"], condition["reason"]) == ("False", "reschedule")
    assert "didn't match Pod's node affinity/selector" in condition["message"]
    [event] = wait_until(lambda: web.events("SubsetUnschedulable"))
    assert event == f"Subset b is unschedulable, and replicas go 2 to c: {condition['message']}"
    metrics = cluster.metrics()
    assert metrics.value("berth_uniteddeployment_failovers_total", cause="NoRoom") == failovers + 1
    assert metrics.value("berth_uniteddeployment_unschedulable_subsets") == 1

    kube.patch(UNITED_DEPLOYMENTS, "web", {"spec": {"replicas": 6}}, "scale")
    web.settle(a=2, b=0, c=4)


@pytest.mark.parametrize("change", ["joins", "turns ready", "is uncordoned", "gains room"])
def test_a_subset_recovers_as_soon_as_a_node(cluster, kube, pools, change, record_property):
    unusable = {
        "turns ready": {
            "spec": {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]},
            "status": {"conditions": [{"type": "Ready", "status": "False"}]},
        },
        "is uncordoned": {"spec": {"unschedulable": True}},
    }
    node = pools.add_node("a", 1, unusable.get(change)) if change != "joins" else ""
    if change == "gains room":
        container = {"name": "app", "image": "app:1", "resources": {"requests": {"cpu": "1"}}}
        kube.create({"kind": "Pod", "metadata": {"name": "hog"}, "spec": {"nodeName": node, "containers": [container]}})
    web = United.create(kube, 1, [pools.subset("a"), pools.subset("b", 8)], strategy=adaptive(0))
    web.settle(a=0, b=1)
    before = web.pod_uids()
    pools.add_node("a", "500m")  # too small to count

    began = time.monotonic()
    if change == "joins":
        node = pools.add_node("a", 1)
    elif change == "gains room":
        kube.delete("Pod", "hog", gracePeriodSeconds=0)
    else:
        kube.patch("Node", node, {"spec": {"unschedulable": None, "taints": None}})
        kube.patch("Node", node, {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}, "status")
    wait_until(lambda: state(web, "a"), equals="True", every=0.01, timeout=2 + SLACK)

    record_property("recovery_seconds", round(time.monotonic() - began, 3))
    assert web.schedulable("a")["message"] == f"node {node} has room for its pod"
    assert web.pod_uids() == before
    web.edit(replicas=2, topology={"scheduleStrategy": adaptive(30)})
    web.settle(a=1, b=1)
    assert len(web.events("SubsetRecovered")) == 1


def test_recovery_does_not_flap_when_the_scheduler_refuses_for_a_reason_of_its_own(kube, pools):
    affinity = {"labelSelector": {"matchLabels": {"app": "absent"}}, "topologyKey": "kubernetes.io/hostname"}
    never = {"spec": {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [affinity]}}}}
    subsets = [pools.subset("a", patch=never), pools.subset("b")]
    with kube.record(UNITED_DEPLOYMENTS) as seen:
        web = United.create(kube, 1, subsets, strategy=adaptive(0))
        wait_until(lambda: (state(web, "a"), state(web, "b")), equals=("False", "False"))
        node = pools.add_node("a", 1)
        wait_until(lambda: web.entry("a")["skipCause"], equals="Refused")
        wait_until(web.split, equals={"a": 0, "b": 1})

        container = {"name": "app", "image": "app:1", "resources": {"requests": {"cpu": "1"}}}
        for cordoned in (True, None, True, None):
            kube.patch("Node", node, {"spec": {"unschedulable": cordoned}})
        kube.create({"kind": "Pod", "metadata": {"name": "job"}, "spec": {"nodeName": node, "containers": [container]}})
        kube.delete("Pod", "job", gracePeriodSeconds=0)
        stays(web.split, equals={"a": 0, "b": 1}, seconds=1)

    assert history(seen, "a") == ["False", "True", "False"]
    assert "pod affinity" in web.schedulable("a")["message"]


def test_what_fits_nowhere_stays_pending_in_the_last_subset(kube, pools):
    web = United.create(kube, 4, [pools.subset("a", 1), pools.subset("b", 1)], strategy=adaptive(1))

    wait_until(lambda: (state(web, "a"), state(web, "b")), equals=("False", "False"))

    wait_until(lambda: web.entry("b")["pendingReplicas"], equals=2)
    assert web.split() == {"a": 1, "b": 3}
    pools.add_node("b", 2)  # as a cluster autoscaler would
    web.settle(a=1, b=3)
    wait_until(lambda: state(web, "b"), equals="True")


def test_the_mark_expires_under_its_older_name_too(kube, pools):
    strategy = adaptive(0, None, unschedulableLastSeconds=2)
    web = United.create(kube, 1, [pools.subset("a"), pools.subset("b", 8)], strategy=strategy)
    marked = seconds(wait_until(lambda: web.schedulable("a"))["lastTransitionTime"])

    wait_until(lambda: state(web, "a"), equals="True")

    assert marked + 2 < time.time() < marked + 3 + SLACK
    assert web.schedulable("a")["reason"] == "recover"
    web.settle(a=0, b=1)


@pytest.mark.parametrize("kind", [kinds.DEPLOYMENT, kinds.STATEFUL_SET], ids=lambda kind: kind.field)
def test_a_subset_whose_pods_a_quota_forbids_fails_over(kube, pools, kind):
    scope = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["rationed"]}]}
    kube.add_priority_class("rationed", 0)
    quota = {"hard": {"pods": "1"}, "scopeSelector": scope}
    kube.create({"kind": "ResourceQuota", "metadata": {"name": "one"}, "spec": quota})
    wait_until(lambda: kube.get("ResourceQuota", "one")["status"]["used"])
    subsets = [pools.subset("a", 8, patch={"spec": {"priorityClassName": "rationed"}}), pools.subset("b", 8)]

    web = United.create(kube, 3, subsets, kind=kind, strategy=adaptive(T))

    assert "exceeded quota: one" in web.failure("PodsForbidden")
    web.settle(a=1, b=2)
    assert web.entry("a")["skipCause"] == "Forbidden"
    assert "exceeded quota: one" in web.schedulable("a")["message"]
    assert "exceeded quota: one" in wait_until(lambda: web.events("SubsetUnschedulable"))[0]
    wait_until(lambda: web.condition("SubsetFailure"), equals={})


def test_a_subset_whose_pods_an_admission_rule_forbids_fails_over(kube, pools):
    kube.patch(
        "Namespace", kube.namespace, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}
    )
    subsets = [pools.subset("a", 8, patch={"spec": {"hostPID": True}}), pools.subset("b", 8)]

    web = United.create(kube, 1, subsets, strategy=adaptive(0))

    web.settle(a=0, b=1)
    assert "violates PodSecurity" in web.schedulable("a")["message"]


def test_a_statefulset_keeps_the_pods_that_are_still_starting(kube, pools):
    slow = {"metadata": {"annotations": {"berth.dev/simulated-ready-after": "never"}}}
    subsets = [pools.subset("a", 2, patch=slow), pools.subset("b", 8)]
    parallel = {"podManagementPolicy": "Parallel"}

    web = United.create(kube, 3, subsets, kind=kinds.STATEFUL_SET, workload=parallel, strategy=adaptive(1))

    wait_until(web.split, equals={"a": 2, "b": 1})
    wait_until(
        lambda: [(is_ready(pod), "nodeName" in pod["spec"]) for pod in web.pods("a")], equals=[(False, True)] * 2
    )
    assert web.split() == {"a": 2, "b": 1}


def test_a_rolling_update_ends_with_the_split_that_it_began_with(kube, pools):
    """b is full, so its surge pod waits longer than T for a slow old pod's room; and a has room to spare."""
    slow = {"metadata": {"annotations": {"berth.dev/simulated-delete-after": "2"}}}
    subsets = [pools.subset("a"), pools.subset("b", 2, maxReplicas=2, patch=slow), pools.subset("c", 8)]
    rolling = {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}}}
    web = United.create(kube, 4, subsets, workload=rolling, strategy=adaptive(1))
    web.settle(a=0, b=2, c=2)
    pools.add_node("a", 8)
    wait_until(lambda: state(web, "a"), equals="True")

    with kube.record(UNITED_DEPLOYMENTS) as seen:
        web.set_image("app:2")
        web.settle(a=0, b=2, c=2)

    assert {json.dumps(each["status"]["subsetReplicas"]) for each in seen.states("web")} == {'{"a": 0, "b": 2, "c": 2}'}
    assert {pod["spec"]["containers"][0]["image"] for pod in web.pods()} == {"app:2"}


def test_a_template_that_fits_nowhere_stalls_the_rollout_and_drains_no_subset(kube, pools):
    subsets, rolling = [pools.subset("a", 8), pools.subset("b", 8)], {"rollingUpdate": {"maxUnavailable": 1}}
    both = [
        United.create(kube, 3, subsets, workload={"strategy": rolling}, strategy=adaptive(0)),
        United.create(kube, 3, subsets, name="store", kind=kinds.STATEFUL_SET, strategy=adaptive(0)),
    ]
    huge = {"name": "app", "image": "app:2", "resources": {"requests": {"cpu": "100"}}}
    for united in both:
        united.settle(a=3, b=0)
        united.edit_workload(template={"spec": {"containers": [huge]}})

    def standing():
        return [(each.split(), sum(map(is_ready, each.pods())), each.status()["updatedReplicas"] > 0) for each in both]

    stalled = [({"a": 3, "b": 0}, 2, True)] * 2
    wait_until(standing, equals=stalled)
    stays(standing, equals=stalled, seconds=1.5)
    for united in both:
        united.set_image("app:1")
        united.settle(a=3, b=0)


def test_reserve_mode_runs_stand_ins_until_the_stuck_pods_have_proved_ready(kube, pools):
    strategy = adaptive(1, 2, reserveUnschedulablePods=True)
    web = United.create(kube, 2, [pools.subset("a", 1), pools.subset("b", 8)], strategy=strategy)

    def labels(name):
        return sorted(pod["metadata"]["labels"][names.RESERVED] for pod in web.pods(name))

    wait_until(lambda: (labels("a"), labels("b")), equals=(["false", "true"], ["false"]))
    wait_until(lambda: [web.status()[key] for key in ("replicas", "readyReplicas", "reservedPods")], equals=[2, 2, 1])
    assert web.split() == {"a": 2, "b": 1}
    assert "Insufficient cpu" in web.schedulable("a")["message"]
    assert web.entry("a")["skipCause"] == "NoRoom"
    scale = kube.request("GET", kube.path(UNITED_DEPLOYMENTS, "web", "scale"))
    assert scale["status"] == {"replicas": 2, "selector": f"app=web,{names.RESERVED}=false"}

    joined = time.monotonic()
    pools.add_node("a", 1)
    wait_until(web.split, equals={"a": 2, "b": 0})

    assert time.monotonic() - joined > 2
    web.settle(a=2, b=0)
    assert (labels("a"), state(web, "a")) == (["false", "false"], "True")
    assert len(web.events("SubsetUnschedulable")) == 1


@pytest.mark.slow
def test_killing_the_operator_mid_failover_changes_no_outcome(cluster, kube, pools):
    """An admission policy stops the failover after the mark and the growth, and before the stuck subset shrinks."""
    rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "objectSelector": {"matchLabels": {"hold": "true"}}},
        "validations": [{"expression": "object.spec.replicas >= oldObject.spec.replicas", "reason": "Forbidden"}],
    }
    kube.create({"kind": "ValidatingAdmissionPolicy", "metadata": {"name": "hold"}, "spec": policy})
    binding = {"policyName": "hold", "validationActions": ["Deny"]}
    kube.create({"kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "hold"}, "spec": binding})
    subsets = [pools.subset("a", 8, maxReplicas=2), pools.subset("b", maxReplicas=2), pools.subset("c", 8)]
    web = United.create(kube, 5, subsets, strategy=adaptive(300))
    held = wait_until(lambda: web.workloads()["b"])["metadata"]["name"]
    kube.patch("Deployment", held, {"metadata": {"labels": {"hold": "true"}}})
    path, dry = kube.path("Deployment", held) + "?dryRun=All", {"Content-Type": "application/merge-patch+json"}
    wait_until(lambda: kube.http.patch(path, json={"spec": {"replicas": 0}}, headers=dry).status_code, equals=403)
    web.edit(topology={"scheduleStrategy": adaptive(1)})
    assert "denied request" in web.failure("WriteFailed")
    assert web.split() == {"a": 2, "b": 2, "c": 3}
    marked = web.schedulable("b")
    wait_until(lambda: web.events("SubsetUnschedulable"))

    cluster["operator"].kill()
    kube.patch("Deployment", held, {"metadata": {"labels": {"hold": None}}})
    missed = United.create(kube, 0, [pools.subset("d")], name="missed")
    cluster["operator"].start()

    web.settle(a=2, b=0, c=3)
    missed.settle(d=0)
    assert web.schedulable("b") == marked
    assert len(web.events("SubsetUnschedulable")) == 1

    cluster["operator"].kill()
    pools.add_node("b", 8)
    cluster["operator"].start()
    wait_until(lambda: state(web, "b"), "a node that joined meanwhile to count", equals="True")
    assert web.split() == {"a": 2, "b": 0, "c": 3}


def test_a_settled_object_causes_no_writes_and_heartbeats_no_reconciles(cluster, kube, pools):
    subsets = [pools.subset("a", "500m"), pools.subset("b", 8)]
    web = United.create(kube, 2, subsets, strategy=adaptive(0))
    web.settle(a=0, b=2)

    def activity():
        runs = cluster.metrics().value("berth_queue_runs_total", queue="uniteddeployment")
        return runs, len(cluster.writes(namespace=kube.namespace))

    def quiet():
        first = activity()
        stays(activity, equals=first, seconds=0.5)
        return first

    before = wait_until(quiet)
    for beat in range(10):
        ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": f"2030-01-01T00:00:{beat:02}Z"}
        for node in pools.nodes:
            kube.patch("Node", node, {"status": {"conditions": [ready]}}, "status")
    pools.add_node("elsewhere", 8)
    stays(activity, equals=before, seconds=1)

    cluster["operator"].restart()
    wait_until(lambda: activity()[0])
    stays(lambda: activity()[1], equals=before[1], seconds=1)


def test_berth_status_shows_why_and_until_when_a_subset_is_skipped(cluster, kube, pools):
    web = United.create(kube, 2, [pools.subset("a"), pools.subset("b", 8)], strategy=adaptive(0))
    web.settle(a=0, b=2)
    command, env = [*BERTH, "status", "-n", kube.namespace], {"KUBECONFIG": str(cluster.kubeconfig)}
    until, why = web.entry("a")["skippedUntil"], web.schedulable("a")["message"]

    table = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout
    absent = subprocess.run([*command, "nope"], env=env, capture_output=True, text=True)

    assert [" ".join(line.split()) for line in table.strip().splitlines()] == [
        f"{kube.namespace}/web Adaptive 2/2 ready, 2 updated",
        "SUBSET TARGET READY PENDING STATE",
        f"a 0 0 0 skipped until {until}",
        "b 2 2 0 active",
        " ".join(f"a: {why}".split()),
    ]
    assert absent.returncode == 1
    assert absent.stderr == f"berth: no UnitedDeployment '{kube.namespace}/nope': list them with `berth status -A`\n"
    with subprocess.Popen([*command, "web", "--watch", "-o", "json"], env=env, stdout=subprocess.PIPE) as watching:
        try:
            updates = (json.loads(line)["items"][0]["subsets"][0] for line in watching.stdout)
            assert next(updates)["skipped"] | {"since": ""} == {
                "cause": "NoRoom",
                "message": why,
                "since": "",
                "until": until,
            }
            pools.add_node("a", 8)
            assert next(updates)["skipped"] is None
        finally:
            watching.terminate()
    assert watching.returncode == 0

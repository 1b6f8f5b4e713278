"""Lost nodes, failback, shifts, staged rollouts and health, against the real scheduler and workload controllers."""

import itertools
import subprocess

import pytest
import yaml
from lupa.lua51 import LuaRuntime

from berth_core.apis.uniteddeployment import kinds, names
from berth_core.errors import BerthError
from berth_core.kube.resources import UNITED_DEPLOYMENTS
from berth_sandbox.nodes.records import LOST, READY_AFTER
from berth_sandbox.sandbox import BERTH
from tests.support.manual import ROOT
from tests.support.united import United, adaptive, is_ready, pod_template, subset
from tests.support.waiting import stays, wait_until

ZONES = [subset(name, "zone") for name in "abc"]


@pytest.fixture(scope="module")
def cluster(start_cluster):
    cluster = start_cluster(extender=False)
    cluster.add_node("zone", cpu=64, labels={"pool": "zone"})
    return cluster


def add_pool(cluster, kube, name, cpu=16, **annotations):
    """A node, in a pool of the same name that no other test uses."""
    pool = f"{kube.namespace}-{name}"
    cluster.add_node(pool, cpu=cpu, labels={"pool": pool}, patch={"metadata": {"annotations": annotations}})
    return pool


def set_lost(kube, node, value):
    kube.patch("Node", node, {"metadata": {"annotations": {LOST: value}}})


def ready_counts(seen):
    """After each event, from when the pods that existed had all been listed."""
    counts = [
        sum(is_ready(pod) and "deletionTimestamp" not in pod["metadata"] for pod in pods.values())
        for pods in seen.snapshots()
    ]
    return counts[counts.index(10) :]


def berth(cluster, kube, *arguments):
    command = [*BERTH, *arguments, "-n", kube.namespace, "--kubeconfig", str(cluster.kubeconfig)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    return done.returncode, done.stdout + done.stderr


def argo_health(document):
    """As Argo CD runs it: Lua 5.1, with the object in `obj` and no standard library to speak of."""
    [script] = yaml.safe_load((ROOT / "deploy/argocd/argocd-cm.yaml").read_text())["data"].values()
    lua = LuaRuntime()
    lua.globals().obj = lua.table_from(document, recursive=True)
    lua.execute("string, os, io, math = nil")
    return lua.execute(script).status


def test_a_split_survives_dead_flapping_nodes_and_returns_with_every_replica_ready(cluster, kube):
    spot = add_pool(cluster, kube, "spot", **{READY_AFTER: "0.5"})
    subsets = [subset("spot", spot, maxReplicas="70%"), subset("od", "zone")]
    web = United.create(kube, 10, subsets, strategy=adaptive(2, failback={"afterSeconds": 300, "maxSurge": 3}))
    web.settle(spot=7, od=3)

    set_lost(kube, spot, "true")
    web.settle(spot=0, od=10)
    assert (web.entry("spot")["skipCause"], web.schedulable("spot")["message"]) == (
        "NodeLost",
        f"node {spot} is not Ready",
    )
    assert sum(pod["spec"]["nodeName"] == spot for pod in kube.list("Pod")) == 7  # terminating, and not forced

    with kube.record("Pod") as seen:
        set_lost(kube, spot, None)
        wait_until(lambda: web.schedulable("spot")["status"], equals="True")
        # It dies again as the first new pods start, so they are withdrawn.
        kube.patch("Node", spot, {"metadata": {"annotations": {READY_AFTER: "never"}}})
        web.edit(topology={"scheduleStrategy": {"adaptive": {"failback": {"afterSeconds": 1}}}})
        wait_until(lambda: ["nodeName" in pod["spec"] for pod in web.pods("spot")], equals=[True] * 3)
        set_lost(kube, spot, "true")
        wait_until(lambda: web.events("FailbackWithdrawn"))
        set_lost(kube, spot, None)
        wait_until(web.split, equals={"spot": 3, "od": 10}, timeout=60)
        cluster["operator"].kill()
        assert "FailbackWithdrawn" in cluster["operator"].output()
        kube.patch("Node", spot, {"metadata": {"annotations": {READY_AFTER: "0.5"}}})
        cluster["operator"].start()
        web.settle(spot=7, od=3)

    assert min(ready_counts(seen)) == 10
    wait_until(lambda: cluster.metrics().value("berth_uniteddeployment_failbacks_total", outcome="completed"), equals=1)
    assert len(web.events("SubsetUnschedulable")) == 1


def test_a_statefulsets_lost_pod_runs_elsewhere_and_is_never_deleted_by_berth(cluster, kube):
    spot = add_pool(cluster, kube, "spot")
    web = United.create(
        kube, 2, [subset("a", spot), subset("b", "zone")], kind=kinds.STATEFUL_SET, strategy=adaptive(1)
    )
    web.settle(a=2, b=0)

    set_lost(kube, spot, "true")

    wait_until(lambda: [is_ready(pod) for pod in web.pods("b")], equals=[True, True])
    wait_until(lambda: web.condition("Ready")["status"], equals="True")
    assert (len(kube.list("Pod")), cluster.writes(namespace=kube.namespace, resource="pods")) == (4, [])


def test_a_failover_waits_for_an_autoscalers_node(cluster, kube):
    subsets = [subset("a", f"{kube.namespace}-late"), subset("b", "zone")]
    web = United.create(kube, 1, subsets, strategy=adaptive(300, autoscalerWaitSeconds=300))
    [pod] = wait_until(web.pods)
    about = {"kind": "Pod", "namespace": kube.namespace} | {key: pod["metadata"][key] for key in ("name", "uid")}
    kube.create({"kind": "Event", "metadata": {"name": "up"}, "involvedObject": about, "reason": "TriggeredScaleUp"})

    web.edit(topology={"scheduleStrategy": adaptive(0)})

    stays(web.split, equals={"a": 1, "b": 0}, seconds=1.5)
    web.edit(topology={"scheduleStrategy": adaptive(0, autoscalerWaitSeconds=0)})
    web.settle(a=0, b=1)


def test_a_raised_minimum_takes_down_no_more_than_a_rollout(cluster, kube):
    slow = add_pool(cluster, kube, "slow", **{READY_AFTER: "0.5"})
    web = United.create(kube, 10, [subset("od", "zone"), subset("spot", slow)], strategy=adaptive(30))
    web.settle(od=10, spot=0)

    with kube.record("Pod") as seen:
        web.edit(topology={"subsets": [subset("od", "zone"), subset("spot", slow, minReplicas="70%")]})
        web.settle(od=3, spot=7)

    assert min(ready_counts(seen)) >= 8


def tags(web):
    return [sorted({pod["spec"]["containers"][0]["image"][4:] for pod in web.pods(name)}) for name in "abc"]


def is_ready_for_kubectl(cluster, kube, timeout):
    try:
        return bool(
            cluster.kubectl("wait", "ud/web", "--for=condition=Ready", f"--timeout={timeout}", "-n", kube.namespace)
        )
    except BerthError:
        return False


def test_a_bad_image_reaches_the_first_subset_alone_and_undo_mends_it(cluster, kube):
    staged = {"updateStrategy": {"type": "Sequential", "sequential": {"pauseAfter": ["b"]}}}
    bad = pod_template(image="app:bad") | {"metadata": {"annotations": {READY_AFTER: "never"}}}
    with kube.record(UNITED_DEPLOYMENTS) as seen:
        web = United.create(kube, 3, ZONES, patch={"spec": staged})
        assert is_ready_for_kubectl(cluster, kube, "60s")
        assert [is_ready(pod) for pod in web.pods()] == [True] * 3

        web.edit(
            updateStrategy={"progressDeadlineSeconds": 2}, template={"deploymentTemplate": {"spec": {"template": bad}}}
        )
        assert not is_ready_for_kubectl(cluster, kube, "0")
        code, said = berth(cluster, kube, "rollout", "status", "ud/web")
        assert (code, "has stalled (ProgressDeadlineExceeded): subset a has made no progress for 2 s" in said) == (
            1,
            True,
        ), said
        wait_until(lambda: tags(web), equals=[["1", "bad"], ["1"], ["1"]])
        assert "Stalled (ProgressDeadlineExceeded): subset a" in berth(cluster, kube, "status")[1]
        assert wait_until(lambda: web.events("ProgressDeadlineExceeded"))
        assert cluster.metrics().value("berth_uniteddeployment_stalled") == 1
        assert not is_ready_for_kubectl(cluster, kube, "0")

        web.edit(updateStrategy={"progressDeadlineSeconds": None})
        assert berth(cluster, kube, "rollout", "undo", "web") == (
            0,
            "uniteddeployment.apps.kruise.io/web rolled back to revision 1\n",
        )
        assert is_ready_for_kubectl(cluster, kube, "60s")
        assert (tags(web), cluster.metrics().value("berth_uniteddeployment_stalled")) == ([["1"]] * 3, 0)

        kube.patch(UNITED_DEPLOYMENTS, "web", {"metadata": {"annotations": {names.CHANGE_CAUSE: "the fix"}}})
        web.set_image("app:2")
        wait_until(lambda: web.condition("Ready")["reason"], equals="Paused", timeout=60)
        assert (tags(web), is_ready_for_kubectl(cluster, kube, "0")) == ([["2"], ["2"], ["1"]], False)
        assert berth(cluster, kube, "rollout", "resume", "web")[0] == 0
        assert is_ready_for_kubectl(cluster, kube, "60s")
        assert tags(web) == [["2"]] * 3
        wait_until(lambda: seen.states("web")[-1] == web.get())

    rows = [line.split(None, 2) for line in berth(cluster, kube, "rollout", "history", "web")[1].splitlines()[1:]]
    assert rows == [["2", "app:bad", "<none>"], ["3", "app:1", "<none>"], ["4", "app:2", "the fix"]]
    created = seen.states("web")[0]["status"]
    assert (created["observedGeneration"], [each["status"] for each in created["conditions"]]) == (
        -1,
        ["False", "True", "False"],
    )
    verdicts = [verdict for verdict, _ in itertools.groupby(map(argo_health, seen.states("web")))]
    assert (verdicts[::2], verdicts[1::2]) == (
        ["Progressing"] * 5,
        ["Healthy", "Degraded", "Healthy", "Suspended", "Healthy"],
    )


@pytest.mark.slow
def test_pause_holds_a_restart_of_statefulsets_back_and_resume_replaces_every_pod(cluster, kube):
    staged = {"spec": {"updateStrategy": {"type": "Sequential"}}}
    web = United.create(kube, 2, ZONES[:2], kind=kinds.STATEFUL_SET, patch=staged)
    web.settle(a=1, b=1)
    old = web.pod_uids()
    cluster["operator"].freeze()
    try:
        assert berth(cluster, kube, "rollout", "restart", "web")[0] == 0
        assert berth(cluster, kube, "rollout", "pause", "web")[0] == 0
    finally:
        cluster["operator"].thaw()

    wait_until(lambda: web.condition("Ready")["reason"], equals="Paused")
    assert berth(cluster, kube, "rollout", "status", "web", "--timeout=1s")[0] == 1
    assert berth(cluster, kube, "rollout", "status", "web", "--watch=false")[0] == 0
    web.edit(paused=None)

    assert berth(cluster, kube, "rollout", "status", "web")[1].endswith('"web" successfully rolled out\n')
    assert (len(web.pod_uids()), web.pod_uids() & old) == (2, set())

"""Notices, drains, outages and autoscalers, for both kinds of spread, on the operator's default settings."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from berth_sandbox.nodes.records import LOST
from tests.support.commands import berth
from tests.support.pool_autoscaler import PoolAutoscaler
from tests.support.pools import apply, as_spread, live_pods, read, ready_on, runs
from tests.support.spread import is_ready, reaches
from tests.support.spread_scenario import fewest_ready
from tests.support.united import United
from tests.support.waiting import stays, wait_until

pytestmark = pytest.mark.slow
NOTICE = {"spec": {"taints": [{"key": "aws-node-termination-handler/spot-itn", "value": "x", "effect": "NoSchedule"}]}}
START_UP = 10
"""How long a pod of these cases takes to become Ready."""
TIMEOUT = {"rescheduleCriticalSeconds": 30}
"""A UnitedDeployment's default. A WorkloadSpread has none."""


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(extender=False)


@pytest.fixture(autouse=True)
def _empty_afterwards(cluster):
    """An outage is a matter of all nodes, so none may be left over."""
    yield
    for namespace in {pod["metadata"]["namespace"] for pod in cluster.kube.list("Pod", namespace="")}:
        kube = cluster.kube.within(namespace)
        for kind in ("UnitedDeployment", "WorkloadSpread", "Deployment", "StatefulSet", "ReplicaSet"):
            kube.delete_all(kind)
        kube.delete_all("Pod", gracePeriodSeconds=0)
    cluster.kube.delete_all("Node")


def together(*steps):
    """Most of a case's time is spent waiting, so cases that share no node run side by side."""
    with ThreadPoolExecutor(len(steps)) as threads:
        running = [threads.submit(step) for step in steps]
    if errors := [error for each in running if (error := each.exception())]:
        raise ExceptionGroup("some cases failed", errors)


def each_kind(play, case, prefix, new, **adaptive):
    """Steps that play the case as it is, and with a WorkloadSpread. Its names begin with `prefix`."""

    def named(kind):
        return read(case, **{f": {prefix}": f": {new}-{kind}", f"[{prefix}": f"[{new}-{kind}"})

    return lambda: play(named("ud")), lambda: play(list(as_spread(named("ws"), **adaptive)))


def set_lost(kube, node, value="true"):
    kube.patch("Node", f"{kube.namespace}-{node}", {"metadata": {"annotations": {LOST: value}}})


def succeeds(cluster, *arguments):
    done = berth(cluster, *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_notice_moves_seven_of_ten_replicas_in_one_start_up_time_with_ten_ready(cluster, record_property):
    def play(documents):
        kube = apply(cluster, documents)
        runs(kube, {"spot-1": 7, "od-1": 3})
        with kube.record("Pod") as seen:
            kube.patch("Node", f"{kube.namespace}-spot-1", NOTICE)
            began = time.monotonic()
            runs(kube, {"od-1": 10})
            record_property(kube.namespace, took := time.monotonic() - began)
        assert fewest_ready(seen, 10) == 10
        started = [
            [is_ready(p) for p in pods.values() if "od-1" in p["spec"].get("nodeName", "")] for pods in seen.snapshots()
        ]
        assert [False] * 7 + [True] * 3 in map(sorted, started), "all seven start together"
        assert took < START_UP + 15

    def beside_kubectl():
        kube = apply(cluster, read("spot-notice-misses-the-deadline"))
        runs(kube, {"spot-1": 7, "od-1": 3})
        with kube.record("Pod") as seen:
            kube.patch("Node", "notice-spot-1", NOTICE)
            # Its eviction would otherwise race with the replacements, which close the budget.
            wait_until(lambda: kube.get("PodDisruptionBudget", "web")["status"]["disruptionsAllowed"], equals=0)
            cluster.kubectl("drain", "notice-spot-1", "--ignore-daemonsets", "--timeout=50s")
            runs(kube, {"od-1": 10})
        assert fewest_ready(seen, 10) == 10

    together(beside_kubectl, *each_kind(play, "spot-notice-misses-the-deadline", "notice", "itn"))


def test_a_node_lost_in_mid_rollout_is_replaced_within_a_minute(cluster, record_property):
    def play(documents):
        kube = apply(cluster, documents)
        wait_until(lambda: sum(ready_on(kube).values()), equals=10, timeout=90)
        if kube.list("UnitedDeployment"):
            succeeds(cluster, "rollout", "restart", "web", "-n", kube.namespace)
        else:
            cluster.kubectl("rollout", "restart", "deployment/web", "-n", kube.namespace)
        wait_until(lambda: len(kube.list("Pod")) > 10)
        with kube.record("Pod") as seen:
            set_lost(kube, "spot-2")
            began = time.monotonic()
            wait_until(lambda: "spot-2" not in ready_on(kube))
            wait_until(lambda: sum(ready_on(kube).values()) >= 10, timeout=120, every=0.25)
            record_property(kube.namespace, took := time.monotonic() - began)
        assert took < 60
        if kube.list("UnitedDeployment"):
            assert set(ready_on_spot_while_replacements_start(seen)) == {4}, "the failover costs no ready pod"

    def ready_on_spot_while_replacements_start(seen):
        for pods in seen.snapshots():
            on_demand = [pod for pod in pods.values() if "od-1" in pod["spec"].get("nodeName", "")]
            ready = sum(map(is_ready, on_demand))
            if ready >= 6:
                return
            if len(on_demand) >= 6:
                yield sum(is_ready(pod) and "spot-1" in pod["spec"]["nodeName"] for pod in pods.values())

    together(*each_kind(play, "rollout-and-lost-node-leave-replicas-pending", "roll", "roll", **TIMEOUT))


def test_a_partition_deletes_nothing_and_an_outage_is_reported(cluster):
    cluster.add_node("control-plane")
    clients = []
    steps = each_kind(
        lambda documents: clients.append(apply(cluster, documents)),
        "spot-notice-misses-the-deadline",
        "notice",
        "cut",
        **TIMEOUT,
    )
    for step in steps:
        step()
    united, spread = clients
    for kube in clients:
        runs(kube, {"spot-1": 7, "od-1": 3})
    before = live_pods(united) | live_pods(spread)
    for number in range(3):
        cluster.add_node(f"bystander-{number}")

    for kube in clients:
        set_lost(kube, "spot-1")
        set_lost(kube, "od-1")

    # Half of the nodes are left, but the replacements have nowhere to go. Pending ones ask for a node.
    for kube in clients:
        wait_until(lambda kube=kube: len(live_pods(kube)), equals=20, timeout=90)
    stays(lambda: before <= live_pods(united) | live_pods(spread), seconds=3)
    cluster.kube.delete("Node", "bystander-0")
    reaches(spread, "Reconciling", "ClusterOutage")
    wait_until(lambda: United(united).condition("Reconciling")["reason"], equals="ClusterOutage")
    assert cluster.metrics().value("berth_cluster_outage") == 1
    for kube in clients:
        set_lost(kube, "spot-1", None)
        set_lost(kube, "od-1", None)
    wait_until(lambda: live_pods(united) | live_pods(spread), equals=before, timeout=60)


def test_replacements_do_not_circle_on_the_dead_node(cluster):
    kube = apply(cluster, read("dead-node-deletion-loop"))
    for app in ("united", "spread"):
        runs(kube, {"a": 2}, app)

    set_lost(kube, "a")

    for app in ("united", "spread"):
        runs(kube, {"od": 2}, app)
    # A UnitedDeployment's ReplicaSet may replace its two pods once, just before it is scaled down.
    stays(lambda: len(kube.list("Pod", fields="spec.nodeName=dead-a")) <= 4 + 2, seconds=6)


def test_a_drain_of_a_subsets_last_node_fails_over_at_once(cluster):
    def drain(documents, **apps):
        # No timeout that the test could outwait.
        slow = {"adaptive": {"rescheduleCriticalSeconds": 600}}
        for each in documents:
            if "scheduleStrategy" in (holder := each.get("spec", {}).get("topology", each.get("spec", {}))):
                holder["scheduleStrategy"] |= slow
        kube = apply(cluster, documents)
        for app, replicas in apps.items():
            runs(kube, {"spot": replicas}, app)
        with kube.record("Pod", labels="app=web") as seen:
            succeeds(cluster, "drain", f"{kube.namespace}-spot", "--patience", "60s")
        for app, replicas in apps.items():
            runs(kube, {"od": replicas}, app)
        assert "web" not in apps or fewest_ready(seen, 1) == 1

    deployment = read("drain-never-fails-a-subset-over", last="sole")[:-1]
    together(
        lambda: drain(read("drain-never-fails-a-subset-over"), web=1, db=2),
        lambda: drain(list(as_spread(deployment)), web=1),
        lambda: drain(read("each-reservation-waits-anew"), db=3),
    )


def test_a_failback_waits_for_the_autoscalers_node_and_invites_no_consolidation(cluster):
    def play(case, replicas, convert=list):
        kube = cluster.new_namespace()
        spot, demand = f"{kube.namespace}-spot", f"{kube.namespace}-od"
        documents = list(convert(read(case, **{"[spot]": f"[{spot}]", "[on-demand]": f"[{demand}]"})))
        adaptive = documents[0]["spec"].get("topology", documents[0]["spec"])["scheduleStrategy"]["adaptive"]
        adaptive.pop("autoscalerWaitSeconds", None)
        with PoolAutoscaler(cluster, kube, demand, delay=0) as autoscaler:
            apply(cluster, documents, kube)
            wait_until(lambda: in_pool(kube, "od"), equals=replicas, timeout=90, every=0.25)
            autoscaler.open, autoscaler.delay = {spot, demand}, adaptive["rescheduleCriticalSeconds"] + 5
            with kube.record("Pod") as seen:
                adaptive |= {"unschedulableDuration": 1, "failback": {"afterSeconds": 1}}  # to probe now
                kube.patch(documents[0]["kind"], "web", {"spec": documents[0]["spec"]})
                wait_until(lambda: in_pool(kube, "spot"), equals=replicas, timeout=120, every=0.25)
        assert (fewest_ready(seen, replicas), autoscaler.evicted) == (replicas, [])
        assert autoscaler.launched.count(spot) == replicas // 3
        assert kube.list("Event", fields="reason=FailbackWithdrawn") == []

    def in_pool(kube, pool):
        return sum(pods for node, pods in ready_on(kube).items() if node.startswith(pool))

    together(
        lambda: play("failback-buys-nodes-and-never-returns", 3),
        lambda: play("spread-ignores-coming-node", 3),
        lambda: play("failback-invites-consolidation", 6),
        lambda: play("failback-invites-consolidation", 6, as_spread),
    )


def images(kube):
    pods = (pod for pod in kube.list("Pod") if "deletionTimestamp" not in pod["metadata"])
    return sorted(
        (pod["metadata"]["ownerReferences"][0]["kind"], pod["spec"]["containers"][0]["image"]) for pod in pods
    )


def test_a_pause_holds_a_change_of_the_workloads_kind(cluster):
    kube = apply(cluster, read("paused-but-replaced"))
    runs(kube, {"spot": 2, "od": 2})
    succeeds(cluster, "rollout", "pause", "web", "-n", "paused")
    old, new = "/spec/template/deploymentTemplate", "/spec/template/statefulSetTemplate"
    image = {"op": "replace", "path": f"{new}/spec/template/spec/containers/0/image", "value": "app:2"}

    kube.patch("UnitedDeployment", "web", [{"op": "move", "from": old, "path": new}, image])
    United(kube).edit(replicas=6)

    runs(kube, {"spot": 3, "od": 3})
    assert (images(kube), kube.list("StatefulSet")) == ([("ReplicaSet", "app:1")] * 6, [])
    assert "Paused" in succeeds(cluster, "status", "web", "-n", "paused")
    succeeds(cluster, "rollout", "resume", "web", "-n", "paused")
    wait_until(lambda: images(kube), equals=[("StatefulSet", "app:2")] * 6, timeout=60)


def test_undo_takes_back_a_subsets_patch_and_leaves_the_template(cluster):
    kube = apply(cluster, read("undo-keeps-the-bad-patch"))
    runs(kube, {"spot": 2, "od": 2})
    bad = {"op": "add", "path": "/spec/topology/subsets/0/patch", "value": {"spec": {"containers": [{"name": "app"}]}}}
    bad["value"]["spec"]["containers"][0]["image"] = "bad:3"
    United(kube).set_image("app:2")
    wait_until(lambda: images(kube), equals=[("ReplicaSet", "app:2")] * 4)
    kube.patch("UnitedDeployment", "web", [bad])
    wait_until(lambda: [image for _, image in images(kube)], equals=["app:2", "app:2", "bad:3", "bad:3"])

    assert "subsets' patches" in succeeds(cluster, "rollout", "undo", "web", "-n", "undo")

    wait_until(lambda: images(kube), equals=[("ReplicaSet", "app:2")] * 4)


def test_pods_that_ran_before_a_spread_count_for_the_subset_that_prefers_their_node_most(cluster):
    *running, spread = read("spread-counts-by-preference")
    kube = apply(cluster, running)
    runs(kube, {"2": 3})

    kube.create(spread)

    statuses = wait_until(lambda: kube.get("WorkloadSpread", "web")["status"]["subsetStatuses"])
    assert [each["replicas"] for each in statuses] == [0, 3]


def test_fully_applied_says_that_a_subsets_labels_come_after_admission(cluster):
    kube = apply(cluster, read("spread-label-too-late"))

    said = reaches(kube, "FullyApplied", "AsSpecified")

    assert "subsets local, serverless are set after admission webhooks have run" in said

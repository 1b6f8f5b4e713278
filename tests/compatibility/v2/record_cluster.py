"""Records cluster.json: the objects of a running Berth, caught with its work half done.

It was run on cae9417, whose test helpers it uses. To record again, run this from the root of a checkout of that commit:

    PYTHONPATH=. .venv/bin/python PATH/TO/record_cluster.py

The namespaces `united`, `held` and `defrag` are as in v1/record_cluster.py. The others are new:

| namespace | what is under way |
| --- | --- |
| `cordoned` | a surge for another tool's drain: the pod is detached, and its replacement on node b is not Ready |
| `vacating` | a surge off an uncordoned node, which is tainted: the replacement has no node, since b is cordoned |
| `spread` | a WorkloadSpread's failback: the first of two pods is surging, and its replacement is not Ready |
| `preempt` | a preemption: the node is tainted, and the two victims are named and terminating |
| `repack` | a defragmentation plan that moves one pod by surge: the node is tainted, and the replacement is not Ready |
| `failback` | a UnitedDeployment's failback: the first of two extra pods is not Ready |
| `paused` | a UnitedDeployment's Sequential rollout, paused after its first subset |
"""

import json
from pathlib import Path

from berth_core.apis.uniteddeployment import kinds
from tests.support import spread
from tests.support.cluster import SHORT_LEASE, Cluster
from tests.support.defrag import DefragScenario
from tests.support.memory_cluster import pinned
from tests.support.reservation import Scene
from tests.support.united import United, adaptive, subset
from tests.support.waiting import wait_until

MIGRATION = {"skipCheckExpectedReplicas": True, "arbitrationArgs": {"interval": "50ms"}, "onDrain": {"enabled": True}}
SETTINGS = SHORT_LEASE | {"migration": MIGRATION}
KINDS = (
    *("Namespace", "PriorityClass", "Node", "NodeResourceTopology", "UnitedDeployment", "WorkloadSpread"),
    *("Deployment", "StatefulSet", "ReplicaSet", "ControllerRevision", "PodDisruptionBudget", "PodMigrationJob"),
    *("Pod", "ConfigMap", "Lease"),
)
NEVER_READY = {"metadata": {"annotations": {"berth.dev/simulated-ready-after": "never"}}}
CORDON = {"spec": {"unschedulable": True}}


def settle_united_deployments(cluster):
    kube = cluster.new_namespace("united")
    for name, cpu in (("a", 16), ("b", 16), ("small", 2)):
        cluster.add_node(f"united-{name}", cpu=cpu, labels={"pool": name})
    patched = subset(
        "b", tolerations=[{"key": "spot", "operator": "Exists"}], patch={"metadata": {"labels": {"x": "y"}}}
    )
    United.create(kube, 3, [subset("a", replicas=1), patched]).settle(a=1, b=2)
    United.create(kube, 2, [subset("a"), subset("b")], name="db", kind=kinds.STATEFUL_SET).settle(a=1, b=1)
    shop = United.create(
        kube, 4, [subset("small", maxReplicas=4), subset("b")], name="shop", strategy=adaptive(2, 3600)
    )
    shop.settle(small=2, b=2)


def pause_a_rollout(cluster):
    strategy = {"spec": {"updateStrategy": {"type": "Sequential", "sequential": {"pauseAfter": ["a"]}}}}
    united = United.create(cluster.new_namespace("paused"), 2, [subset("a"), subset("b")], name="store", patch=strategy)
    united.settle(a=1, b=1)
    united.set_image("app:2")
    wait_until(lambda: united.status()["rollout"]["paused"] and len(united.kube.list("Pod")) == 2)


def begin_a_united_deployments_failback(cluster):
    subsets = [subset("late", maxReplicas=2), subset("b")]
    united = United.create(cluster.new_namespace("failback"), 3, subsets, name="cart", strategy=adaptive(1))
    united.settle(late=0, b=3)
    cluster.add_node("failback-late", labels={"pool": "late"}, patch=NEVER_READY)
    united.edit(topology={"scheduleStrategy": adaptive(300, failback={"afterSeconds": 0})})
    wait_until(lambda: united.entry("late")["failback"]["steppedAt"] and united.pods("late")[0]["status"]["startTime"])


def begin_a_spreads_failback(cluster):
    kube = cluster.new_namespace("spread")
    cluster.add_node("demand-1", labels={"pool": "demand"})
    subsets = spread.subset("spot", maxReplicas=2), spread.subset("demand")
    kube.create(spread.spread(*subsets, target="feed", name="feed", adaptive={"rescheduleCriticalSeconds": 1}))
    kube.create(spread.workload(3, name="feed"))
    spread.settles(kube, {"demand": 3}, "feed")
    cluster.add_node("spot-1", labels={"pool": "spot"}, patch=NEVER_READY)
    patient = {"rescheduleCriticalSeconds": 300, "failback": {"afterSeconds": 0}}
    kube.patch("WorkloadSpread", "feed", {"spec": {"scheduleStrategy": {"adaptive": patient}}})
    wait_until(lambda: job_in(kube)["status"]["nodeName"], equals="spot-1")


def surge_for_a_drain(cluster):
    scene = Scene(cluster, cluster.new_namespace("cordoned"))
    scene.kube.patch("Namespace", "cordoned", {"metadata": {"labels": {"berth.dev/move-on-drain": "enabled"}}})
    scene.node("a", 4)
    scene.workload("mail", scheduler="default-scheduler")
    scene.forbid_disruption("mail")
    scene.node("b", 4, patch=NEVER_READY)
    scene.kube.patch("Node", scene["a"], CORDON)
    wait_until(lambda: job_in(scene.kube)["status"]["nodeName"], equals=scene["b"])


def surge_off_an_open_node(cluster):
    scene = Scene(cluster, cluster.new_namespace("vacating"))
    scene.node("a", 4)
    (pod,) = scene.workload("chat", scheduler="default-scheduler")
    scene.node("b", 4, patch=CORDON)
    job = scene.migrate(pod, mode="Auto", ttl="10m")
    wait_until(lambda: "nodes are available" in scene.status(job)["message"])


def begin_a_preemption(cluster):
    """Each zone of 8 CPUs is full. The first has the two pods of the lowest priority."""
    scene = DefragScenario(cluster, cluster.new_namespace("preempt"))
    for name, value in (("low", 10), ("mid", 100), ("high", 1000)):
        scene.kube.create({"kind": "PriorityClass", "metadata": {"name": name}, "value": value})
    scene.node("a", 16, topology={})
    wait_until(lambda: scene.kube.get("NodeResourceTopology", scene["a"]))
    for name, cpus, priority in (("low-1", 4, "low"), ("low-2", 4, "low"), ("mid", 8, "mid")):
        scene.pod(name, {"app": name}, containers=[pinned(cpus)], priorityClassName=priority)
        scene.ready(name)
    scene.annotate("a", "berth.dev/simulated-delete-after", "never")
    scene.pod("urgent", {"app": "urgent"}, containers=[pinned(8)], priorityClassName="high")
    wait_until(lambda: len(scene.events("Preempted")), equals=2)
    wait_until(lambda: sum("deletionTimestamp" in pod["metadata"] for pod in scene.kube.list("Pod")), equals=2)


def begin_a_plan_by_surge(cluster):
    scene = DefragScenario(cluster, cluster.new_namespace("repack"))
    scene.node("a", 16, topology={})
    wait_until(lambda: scene.kube.get("NodeResourceTopology", scene["a"]))
    scene.workload("cache", containers=[pinned(6)])
    scene.settle("rock", 3, "a")
    scene.node("b", 16, topology={})
    scene.annotate("b", "berth.dev/simulated-ready-after", "never")
    wait_until(lambda: scene.kube.get("NodeResourceTopology", scene["b"]))
    scene.refused(7)
    scene.apply()
    wait_until(lambda: job_in(scene.kube)["status"]["nodeName"], equals=scene["b"])


def hold_a_migration(cluster):
    scene = Scene(cluster, cluster.new_namespace("held"))
    scene.node("a", 4)
    victim, _ = scene.workload("api", 2)
    scene.forbid_disruption("api")
    scene.node("b", 1)  # the placeholder fills it, so the replacement needs the whole hand-over
    job = scene.migrate(victim, mode="ReservationFirst", ttl="10m")
    scene.reaches(job, "Eviction", "False", "FailedEvict")


def begin_a_plan(cluster):
    """Both `small` and `medium` must leave node a for `large`. The operator is dead afterwards."""
    scene = DefragScenario(cluster, cluster.new_namespace("defrag"))
    scene.node("a", 16, topology={})
    wait_until(lambda: scene.kube.get("NodeResourceTopology", scene["a"]))
    scene.workload("small", containers=[pinned(2)])
    scene.workload("medium", containers=[pinned(4)])
    for name in ("small", "medium"):  # so that neither can surge
        scene.kube.patch("Deployment", name, {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}})
    scene.settle("rock", 3, "a")
    scene.node("b", 16, topology={})
    wait_until(lambda: scene.kube.get("NodeResourceTopology", scene["b"]))
    scene.settle("stone", 4, "b")
    scene.settle("boulder", 6, "b")
    scene.refused(7)
    # With the scheduler stopped, the plan cannot get past its first placeholder.
    cluster["berth-scheduler"].freeze()
    scene.apply()
    wait_until(lambda: len(scene.placeholders()) == 2 and scene.is_tainted())
    cluster["operator"].kill()
    cluster["berth-scheduler"].thaw()
    wait_until(lambda: [pod["status"]["phase"] for pod in scene.placeholders()], equals=["Running"] * 2)


def job_in(kube):
    return {job["spec"]["podRef"]["namespace"]: job for job in kube.list("PodMigrationJob")}[kube.namespace]


def age(document):
    """A simulated kubelet that restarts gives out zones in this order, so the pods must be loaded in it."""
    return document["metadata"]["creationTimestamp"], int(document["metadata"]["resourceVersion"])


def is_built_in(metadata):
    names = metadata["name"], metadata.get("namespace", "")
    return metadata["name"] == "default" or any(name.startswith(("kube-", "system-")) for name in names)


def snapshot(kube):
    found = []
    for kind in KINDS:
        for each in sorted(kube.list(kind, namespace=""), key=age):
            metadata = each["metadata"]
            if not is_built_in(metadata):
                del metadata["resourceVersion"]
                metadata.pop("managedFields", None)
                if kind == "Lease":
                    each["spec"]["holderIdentity"] = "released-operator"  # it begins with the host's name
                found.append({"kind": kind} | each)
    return found


def main():
    with Cluster(settings=SETTINGS) as cluster:
        cluster.start()
        settle_united_deployments(cluster)
        pause_a_rollout(cluster)
        begin_a_united_deployments_failback(cluster)
        begin_a_spreads_failback(cluster)
        surge_for_a_drain(cluster)
        surge_off_an_open_node(cluster)
        begin_a_preemption(cluster)
        begin_a_plan_by_surge(cluster)
        hold_a_migration(cluster)
        begin_a_plan(cluster)
        objects = ",\n".join(json.dumps(each) for each in snapshot(cluster.kube))
    text = f'{{"settings": {json.dumps(SETTINGS)}, "objects": [\n{objects}\n]}}\n'
    Path(__file__).with_name("cluster.json").write_text(text)


if __name__ == "__main__":
    main()

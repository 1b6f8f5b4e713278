"""Upgrades a recorded cluster: today's processes take it over, and what delayed its moves is then removed.

Each release's record_cluster.py describes its cluster.
"""

import contextlib
from collections import Counter
from types import SimpleNamespace

from tests.compatibility.releases import recorded
from tests.compatibility.restore import key, restore
from tests.support.cluster import Cluster
from tests.support.commands import berth
from tests.support.waiting import wait_until

OTHERS = ("controller-manager", "scheduler", "simulator", "extender", "berth-scheduler")
GROWN = {"web": {"a": 1, "b": 3}, "db": {"a": 2, "b": 2}, "shop": {"small": 2, "b": 3}}
DELAYS = ("berth.dev/simulated-ready-after", "berth.dev/simulated-delete-after")
DESTINATIONS = {
    "cordoned": {"cordoned-b": 1},
    "vacating": {"vacating-b": 1},
    "spread": {"spot-1": 2, "demand-1": 1},
    "failback": {"failback-late": 2, "united-b": 1},
    "repack": {"repack-a": 2, "repack-b": 1},
    "preempt": {"preempt-a": 2},
}
"""By namespace, for the moves that no single job stands for: how many pods each node has once they have ended."""


def uid(document):
    return document["metadata"]["uid"]


def everywhere(kube, kind, **selectors):
    return kube.list(kind, namespace="", **selectors)


def is_ready(pod):
    ready = any((each["type"], each["status"]) == ("Ready", "True") for each in pod["status"].get("conditions", ()))
    return ready and "deletionTimestamp" not in pod["metadata"]


def placement(kube, namespace):
    """How many Ready pods each node has. Any other pod counts under None."""
    return Counter(pod["spec"]["nodeName"] if is_ready(pod) else None for pod in kube.list("Pod", namespace=namespace))


@contextlib.contextmanager
def upgraded(release):
    """The cluster once its moves have ended, with the objects from `before` and every state of its pods and nodes."""
    record = recorded(release, "cluster")
    # The upgrade step for waiting jobs that name no mode.
    migration = {"defaultJobMode": "ReservationFirst"} | record["settings"].get("migration", {})
    with Cluster(operator=False, settings=record["settings"] | {"migration": migration}) as cluster:
        cluster.start()
        kube = cluster.kube
        for name in OTHERS:
            cluster[name].kill()
        before = restore(kube, record["objects"])
        forecasts = _forecast(cluster, release)
        if kube.get("Node", "vacating-a"):
            # A pod that lands here when the released taint goes would be Ready before it could be discarded.
            kube.patch("Node", "vacating-a", {"metadata": {"annotations": {DELAYS[0]: "3600"}}})
        kube.delete_all("ConfigMap", labels="berth.dev/settings")  # to see today's operator write them
        with kube.record("Pod", namespace="") as pods, kube.record("Node") as nodes:
            for name in OTHERS:
                cluster[name].start(wait=False)
            cluster.run("operator")
            for name in OTHERS:
                cluster[name].wait_ready()
            try:
                wait_until(lambda: cluster.metrics().value("berth_leader"), "the operator to lead")
                _grow_the_united_deployments(kube)
                _remove_the_delays(kube)
                _wait_for_the_moves(kube, {each["metadata"].get("namespace") for each in before})
            except AssertionError as error:
                error.add_note(f"operator log:\n{cluster['operator'].output()[-6000:]}")
                raise
            present = {uid(pod) for pod in everywhere(kube, "Pod")}
            wait_until(lambda: present <= {uid(pod) for _, pod in pods.events}, "the watch to catch up")
            yield SimpleNamespace(
                release=release,
                cluster=cluster,
                kube=kube,
                before=lambda kind: [each for each in before if each["kind"] == kind],
                forecasts=forecasts,
                pod_events=list(pods.events),
                pods=[pod for _, pod in pods.events],
                nodes=[node for _, node in nodes.events],
            )


def _forecast(cluster, release):
    """What today's commands say while the ConfigMaps are still the released operator's."""
    drain = ("drain", "united-b", "--dry-run", "--output", "json")
    labels = cluster.kube.get("Node", "united-b")["metadata"]["labels"]
    cluster.add_node("spare", labels=labels | {"kubernetes.io/hostname": "spare"})  # where the pods could go
    defrag, lenient = berth(cluster, "defrag", "-n", "united"), berth(cluster, *drain)
    data = {"migration.json": recorded(release, "stored_formats")["migration.json"]}
    cluster.kube.patch("ConfigMap", "berth-migration", {"data": data})
    strict = berth(cluster, *drain)
    cluster.kube.delete("Node", "spare")
    return SimpleNamespace(defrag=defrag, drain=lenient, strict_drain=strict)


def _grow_the_united_deployments(kube):
    """An operator that has acted on a new spec has also had its chance to rewrite or evict what it should not."""

    def ready(name):
        status = kube.get("UnitedDeployment", f"united/{name}")["status"]
        return status["subsetReplicas"], status["updatedReadyReplicas"]

    for name, split in GROWN.items():
        kube.patch("UnitedDeployment", f"united/{name}", {"spec": {"replicas": sum(split.values())}})
    for name, split in GROWN.items():
        wait_until(lambda name=name: ready(name), equals=(split, sum(split.values())), timeout=60)


def _remove_the_delays(kube):
    kube.delete("PodDisruptionBudget", "held/api")
    for node in kube.list("Node"):
        if node["metadata"].get("annotations", {}).keys() & DELAYS:
            kube.patch("Node", key(node), {"metadata": {"annotations": dict.fromkeys(DELAYS)}})
        if key(node) == "vacating-b":
            kube.patch("Node", key(node), {"spec": {"unschedulable": None}})


def _wait_for_the_moves(kube, namespaces):
    def unfinished():
        statuses = {key(job): job["status"] for job in kube.list("PodMigrationJob")}
        final = ("Succeeded", "Failed", "Aborted")
        return {name: each.get("message") for name, each in statuses.items() if each["phase"] not in final}

    wanted = {namespace: nodes for namespace, nodes in DESTINATIONS.items() if namespace in namespaces}
    wait_until(lambda: {each: placement(kube, each) for each in wanted}, "the pods", equals=wanted, timeout=120)
    wait_until(unfinished, "the unfinished jobs", equals={}, timeout=60)

"""An ordinary patch day on a real control plane: ten nodes with a mix of workloads, of which three are emptied."""

import os
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from berth_core.kube.resources import PODS
from berth_sandbox import binaries
from berth_sandbox.sandbox import BERTH
from tests.support.migrations import DELETE_AFTER, READY_AFTER, is_available, pod_template
from tests.support.waiting import wait_until

MANIFEST = Path(__file__).parents[1] / "cases/patch-day.yaml"
NODES = ("n0", "n1", "n2")
_SCHEDULERS = ("scheduler", "berth-scheduler")
_WITHOUT_DB = ("n2", "n3", "n4", "n6", "n7", "n8", "n9")
_FLAGS = ("--ignore-daemonsets", "--delete-emptydir-data")


@dataclass(frozen=True)
class Outcome:
    exit_code: int
    output: str
    seconds: float
    """From the command's start until it has ended and every workload is whole again."""
    short: dict[str, int]
    """For each Deployment that ever had fewer Ready pods than replicas, the most that it lacked."""
    left: list[str]
    """The pods that are still on the nodes, a DaemonSet's and finished ones aside."""


def drain_command(tool, *arguments):
    """`tool` is berth or kubectl. Both take the same arguments."""
    return [*(BERTH if tool == "berth" else [binaries.control_plane() / "kubectl"]), "drain", *arguments]


def run(cluster, command, timeout=180):
    environment = os.environ | {"KUBECONFIG": str(cluster.kubeconfig), "KUBECACHEDIR": str(cluster.supervisor.folder)}
    return subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=timeout
    )


def ready_by_app(pods):
    return Counter(pod["metadata"]["labels"]["app"] for pod in pods if is_available(pod))


def shortfalls(recording, replicas):
    """By app, the most Ready pods that it ever lacked in a recording that began with every one of them there."""
    counts = [ready_by_app(pods.values()) for pods in recording.snapshots()]
    whole = next(at for at, ready in enumerate(counts) if ready >= Counter(replicas))
    lacked = {app: wanted - min(ready[app] for ready in counts[whole:]) for app, wanted in replicas.items()}
    return {app: count for app, count in lacked.items() if count > 0}


def play(cluster, tool):
    """Set the day up on an empty cluster, and empty the three nodes with one command."""
    kube = cluster.kube.within("prod")
    for name in _SCHEDULERS:
        cluster[name].kill()
    cluster.kubectl("apply", "-f", MANIFEST)

    def wanted(kind, field):
        return {each["metadata"]["name"]: each["spec"][field] for each in kube.list(kind)}

    deployments = wanted("Deployment", "replicas")
    everything = Counter(deployments | wanted("StatefulSet", "replicas") | wanted("Job", "parallelism"))

    wait_until(lambda: len(kube.list(PODS, labels="app!=logs")), equals=everything.total())
    _spread(cluster, kube)
    _wait_until_whole(kube, everything)
    wait_until(lambda: all(each["status"]["disruptionsAllowed"] for each in kube.list("PodDisruptionBudget")))
    return _timed(cluster, kube, tool, NODES, everything, deployments)


def empty_pool(cluster, tool, *, nodes=10, deployments=30):
    """Fill a pool with one pod of each Deployment on each node, add as many empty nodes, and drain the pool.

    A pod takes 5 s to turn Ready, and 5 s to stop.
    """
    kube, old = cluster.new_namespace("pool"), [f"old-{number}" for number in range(nodes)]
    replicas = Counter({f"app{number}": nodes for number in range(deployments)})
    delays = {"metadata": {"annotations": {READY_AFTER: "5", DELETE_AFTER: "5"}}}
    for name in old:
        cluster.add_node(name, pods=deployments, patch=delays)
    for app in replicas:
        spec = {"replicas": nodes, "selector": {"matchLabels": {"app": app}}, "template": pod_template(app)}
        kube.create({"kind": "Deployment", "metadata": {"name": app}, "spec": spec})
    _wait_until_whole(kube, replicas)
    for number in range(nodes):
        cluster.add_node(f"new-{number}", patch=delays)
    return _timed(cluster, kube, tool, old, replicas, replicas)


def _timed(cluster, kube, tool, nodes, everything, deployments):
    with kube.record(PODS) as seen:
        began = time.monotonic()
        done = run(cluster, drain_command(tool, *nodes, *_FLAGS), timeout=600)
        _wait_until_whole(kube, everything)
        seconds = time.monotonic() - began
    left = [
        pod["metadata"]["name"]
        for pod in kube.list(PODS, labels="app!=logs", fields="status.phase!=Failed,status.phase!=Succeeded")
        if pod["spec"].get("nodeName") in nodes
    ]
    return Outcome(done.returncode, done.stdout, seconds, shortfalls(seen, deployments), left)


def _wait_until_whole(kube, replicas):
    wait_until(lambda: replicas - ready_by_app(kube.list(PODS)), equals={}, timeout=300, every=0.2)


def _spread(cluster, kube):
    """Deal the pods out in turn. A scheduler breaks ties at random, and would give each tool a different day."""
    for number, pod in enumerate(kube.list(PODS, labels="app notin (logs, db)")):
        name = pod["metadata"]["name"]
        binding = {"metadata": {"name": name}, "target": {"name": f"n{number % 10}"}}
        kube.request("POST", kube.path(PODS, name, "binding"), binding)
    # Only a scheduler binds volumes. It is left one node in each zone, two of which are to be drained.
    cluster.kubectl("cordon", *_WITHOUT_DB)
    for name in _SCHEDULERS:
        cluster[name].start()
    wait_until(lambda: not kube.list(PODS, fields="spec.nodeName="))
    cluster.kubectl("uncordon", *_WITHOUT_DB)

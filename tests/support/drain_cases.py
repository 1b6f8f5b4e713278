"""One small workload of each kind that a drain meets, each on nodes of its own, so that all can be drained at once."""

import os
import subprocess
from dataclasses import dataclass

from berth_core.kube import mergepatch
from berth_core.kube.resources import NODES, PODS
from berth_sandbox.nodes import records
from tests.support import patch_day
from tests.support.migrations import DELETE_AFTER, READY_AFTER, Moves, is_available, pod_template
from tests.support.waiting import wait_until

SETUP = 200
CASES = {}


def install_owner_kinds(cluster):
    """A Runner has no scale, and a Database has one that the chart's roles do not name."""
    for kind, subresources in (
        ("Runner", {}),
        ("Database", {"scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}}),
    ):
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        version = {"name": "v1", "served": True, "storage": True, "schema": schema, "subresources": subresources}
        names = {"kind": kind, "plural": f"{kind.lower()}s"}
        spec = {"group": "example.org", "scope": "Namespaced", "names": names, "versions": [version]}
        name = f"{names['plural']}.example.org"
        cluster.kube.create({"kind": "CustomResourceDefinition", "metadata": {"name": name}, "spec": spec})
        wait_until(lambda kind=kind: cluster.kube.list(kind) == [])


class Site:
    """A namespace with the node `source`, whose pods can run only on the namespace's own nodes."""

    def __init__(self, cluster, name):
        self.cluster, self.name, self.kube = cluster, name, cluster.new_namespace(name)
        self.moves = Moves(cluster, self.kube)
        self.source = self.node("source")

    def node(self, suffix, annotations=None, **size):
        name, delays = f"{self.name}-{suffix}", {READY_AFTER: "1"} | (annotations or {})
        self.cluster.add_node(name, labels={"site": self.name}, patch={"metadata": {"annotations": delays}}, **size)
        return name

    def template(self, patch=None, cpu="100m"):
        containers = [{"name": "app", "image": "app:1", "resources": {"requests": {"cpu": cpu}}}]
        spec = {"nodeSelector": {"site": self.name}, "containers": containers}
        return pod_template("app", mergepatch.apply({"spec": spec}, patch or {}))

    def deploy(self, replicas, *, kind="Deployment", pod=None, cpu="100m", ready=None, **spec):
        spec["template"] = self.template(pod, cpu)
        if kind != "Job":
            spec |= {"replicas": replicas, "selector": {"matchLabels": {"app": "app"}}}
        self.kube.create({"kind": kind, "metadata": {"name": "app"}, "spec": spec})
        return self.settled(replicas, replicas if ready is None else ready)

    def owned_pod(self, name, kind, *, cpu="100m", **spec):
        owner = self.kube.apply({"kind": kind, "metadata": {"name": "owner"}, "spec": {"replicas": 2}})
        reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"name": "owner", "controller": True}
        metadata = {"name": name, "ownerReferences": [reference | {"uid": owner["metadata"]["uid"]}]}
        self.kube.create({"kind": "Pod"} | self.template({"metadata": metadata, "spec": spec}, cpu))

    def settled(self, bound, ready):
        def counts():
            found = self.kube.list(PODS)
            return sum("nodeName" in pod["spec"] for pod in found), sum(map(is_available, found))

        wait_until(counts, equals=(bound, ready), timeout=SETUP, every=0.2)
        return sorted(self.moves.pods("app"))

    def budget(self, **spec):
        spec["selector"] = {"matchLabels": {"app": "app"}}
        self.kube.create({"kind": "PodDisruptionBudget", "metadata": {"name": "app"}, "spec": spec})
        wait_until(lambda: self.kube.get("PodDisruptionBudget", "app")["status"]["expectedPods"], timeout=SETUP)

    def quota(self, pods):
        self.kube.create({"kind": "ResourceQuota", "metadata": {"name": "app"}, "spec": {"hard": {"pods": str(pods)}}})
        wait_until(lambda: self.kube.get("ResourceQuota", "app")["status"]["used"], timeout=SETUP)

    def complete(self, pod):
        status = {"phase": "Succeeded", "conditions": [{"type": "Ready", "status": "False"}]}
        self.kube.patch(PODS, pod, {"status": status}, "status")

    def on(self, node):
        """The names of the node's pods that are neither finished nor terminating."""
        found = self.kube.list(PODS, fields=f"spec.nodeName={node},status.phase!=Succeeded")
        return sorted(pod["metadata"]["name"] for pod in found if "deletionTimestamp" not in pod["metadata"])

    def start(self, tool, *arguments):
        """Start a drain of the source."""
        return start(self.cluster, patch_day.drain_command(tool, self.source, *arguments))


def start(cluster, command):
    environment = os.environ | {"KUBECONFIG": str(cluster.kubeconfig), "KUBECACHEDIR": str(cluster.supervisor.folder)}
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def finish(process, timeout=300):
    """The exit code and the output of a command."""
    with process:
        try:
            output, _ = process.communicate(timeout=timeout)
        finally:
            process.kill()
    assert "Traceback" not in output, output
    return process.returncode, output


@dataclass(frozen=True)
class Case:
    """`build` sets a site up, and may return what happens during the drain."""

    build: object
    flags: tuple = ()
    says: str = ""
    """What `berth drain` must print."""
    stays: bool = False
    """Berth leaves the pod, to prevent a harm that it names."""
    berth_flags: tuple = ("--patience", "10s")


def case(*flags, **expected):
    def register(build):
        CASES[build.__name__.replace("_", "-")] = Case(build, flags, **expected)
        return build

    return register


_ONE_A_NODE = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "app"}}}
_APART = {"spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [_ONE_A_NODE]}}}}
_BATCH = {"spec": {"restartPolicy": "Never"}}


@case(says="/app was short of 1 pod")  # first, as it takes a minute
def ready_only_as_leader(site):
    site.deploy(1, strategy={"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}})
    (leader,) = site.on(site.source)
    spare = site.node("spare", {READY_AFTER: "never"})

    def elect(_):
        wait_until(lambda: not site.on(site.source), timeout=280, every=0.5)
        site.kube.patch(NODES, spare, {"metadata": {"annotations": {READY_AFTER: "0"}}})
        assert leader not in site.on(spare)

    return elect


@case(says="no workload was short")
def can_surge(site):
    site.deploy(2)
    site.node("spare")


@case(says="/app was short of 1 pod for")
def full_quota(site):
    site.deploy(2)
    site.quota(2)
    site.node("spare")


@case(says="StatefulSet")
def stateful(site):
    site.deploy(2, kind="StatefulSet", podManagementPolicy="Parallel")
    site.node("spare")


@case(says="waits for the uncordon")
def one_replica_per_node(site):
    site.node("other")
    site.deploy(2, pod=_APART)
    site.budget(maxUnavailable=1)


@case("--force=true", says="and still is")
def pinned_by_hostname(site):
    site.deploy(1, pod={"spec": {"nodeSelector": {"kubernetes.io/hostname": site.source}}})
    site.node("spare")


@case(says="has only one replica", stays=True)
def only_replica(site):
    site.deploy(1, kind="StatefulSet")
    site.node("spare")


@case(says="more CPU", stays=True)
def lacks_room(site):
    site.deploy(2, cpu="6")
    filler = site.template({"metadata": {"name": "filler", "labels": {"app": "filler"}}}, cpu="14")
    site.kube.create(mergepatch.apply({"kind": "Pod"} | filler, {"spec": {"nodeName": site.node("full")}}))


@case("--force", says="and still is")
def lacks_room_by_force(site):
    lacks_room(site)


@case(says="1 pod moved")
def owner_without_scale(site):
    site.owned_pod("runner", "Runner")
    site.settled(1, 1)
    site.node("spare")


@case(says="2 pods moved")
def unlisted_scale(site):
    for name in ("pg-1", "pg-2"):
        site.owned_pod(name, "Database")
    site.settled(2, 2)
    site.node("spare")


@case(says="FailedEvict")
def live_migration(site):
    """The owner answers a refused eviction by starting a target, which needs the only room, and ends the source."""
    site.owned_pod("source", "Runner", cpu="10", restartPolicy="Never")
    site.settled(1, 1)
    site.budget(minAvailable=1)
    spare = site.node("spare")

    def operate(tool):
        wait_until(lambda: site.kube.get(NODES, site.source)["spec"].get("unschedulable"), timeout=SETUP)
        if tool == "berth":
            wait_until(site.moves.requests, timeout=SETUP, every=1)
        site.kube.patch("PodDisruptionBudget", "app", {"spec": {"minAvailable": 2}})
        site.owned_pod("target", "Runner", cpu="10")
        site.settled(2, 2)
        assert site.on(spare) == ["target"]
        site.complete("source")

    return operate


@case(says="1 pod moved")
def one_pod_job(site):
    site.deploy(1, kind="Job", pod=_BATCH)
    site.node("spare")


@case(says="WaitForCompletion", berth_flags=("--patience", "1s"))
def job_that_would_fail(site):
    (pod,) = site.deploy(1, kind="Job", pod=_BATCH, backoffLimit=0)
    site.node("spare")

    def complete(tool):
        def reasons():
            jobs = site.kube.list("PodMigrationJob")
            return [job["status"]["reason"] for job in jobs if job["spec"]["podRef"]["namespace"] == site.name]

        if tool == "berth":
            wait_until(reasons, equals=["WaitForCompletion"], timeout=SETUP, every=0.5)
            site.complete(pod)
            wait_until(lambda: site.kube.get("Job", "app")["status"]["succeeded"], timeout=SETUP)

    return complete


@case(says="1 pod moved")
def standby_unready_by_design(site):
    standby_node = site.node("standby", {READY_AFTER: "never"})
    site.deploy(2, pod=_APART, ready=1, strategy={"type": "Recreate"})
    site.node("spare", {READY_AFTER: "never"})

    def take_over(_):
        wait_until(lambda: not site.on(site.source), timeout=SETUP, every=0.5)
        site.moves.annotate(site.on(standby_node)[0], READY_AFTER, "0")

    return take_over


@case(says="no replacement would be created", stays=True)
def blocked_controller(site):
    site.deploy(2)
    site.quota(0)
    site.node("spare")


@case("--skip-wait-for-delete-timeout=1", "--grace-period=1", says="is down")
def dead_node(site):
    site.deploy(2)
    site.node("spare")
    lost = {records.LOST: "true", records.NOTICED_AFTER: "0"}
    site.kube.patch(NODES, site.source, {"metadata": {"annotations": lost}})
    site.settled(2, 0)


@case("--disable-eviction", says="2 pods moved")
def budget_that_never_opens(site):
    site.deploy(2, pod={"metadata": {"annotations": {READY_AFTER: "never", DELETE_AFTER: "0"}}}, ready=0)
    site.budget(maxUnavailable=1)
    site.node("spare")

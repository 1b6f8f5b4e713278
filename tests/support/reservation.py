"""Nodes, workloads and ReservationFirst jobs that belong to one test, on a cluster that many share."""

import contextlib
import itertools

from berth_core.apis import reservation
from berth_core.apis.taints import RESERVED
from berth_core.kube import mergepatch
from berth_core.kube.resources import MIGRATION_JOBS, NODES, PODS
from tests.support.waiting import wait_until

OWN_NAMESPACE = "default"
HOSTNAME = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def parts(**reservation):
    """For `start_cluster`. Arbitration lets everything through at once."""
    return {"settings": _settings(reservation)}


def _settings(reservation):
    return {
        "migration": {
            "skipCheckExpectedReplicas": True,
            "evictAllBarePods": True,
            "maxMigratingPerNode": 0,
            "maxMigratingPerWorkload": "100%",
            "maxUnavailablePerWorkload": "100%",
            "objectLimiters": {"workload": {"duration": "0"}},
            "arbitrationArgs": {"interval": "20ms"},
            "evictBurst": 10,
            "reservation": reservation,
        }
    }


def name_of(document):
    return document["metadata"]["name"]


def condition(document, kind):
    return next((each for each in document.get("status", {}).get("conditions", ()) if each["type"] == kind), {})


def is_fenced(node):
    return any(taint["key"] == RESERVED.key for taint in node["spec"].get("taints", ()))


@contextlib.contextmanager
def scene_on(cluster, kube):
    scene = Scene(cluster, kube)
    try:
        yield scene
    finally:
        for kind in (MIGRATION_JOBS, NODES):
            kube.delete_all(kind, labels=f"scene={kube.namespace}")


class Scene:
    """Nodes go by short names, to which the namespace is added."""

    def __init__(self, cluster, kube):
        self.cluster, self.kube = cluster, kube
        self.own = {"scene": kube.namespace}
        self._numbers = itertools.count()

    def __getitem__(self, node):
        return f"{self.kube.namespace}-{node}"

    def node(self, name, cpu=1, *, patch=None, topology=None, **labels):
        self.cluster.add_node(self[name], cpu=cpu, labels=self.own | labels, patch=patch, topology=topology)

    def annotate(self, node, key, value):
        self.kube.patch(NODES, self[node], {"metadata": {"annotations": {key: value}}})

    def spec(self, cpu="1", scheduler="berth", **more):
        container = {"name": "app", "image": "app:1", "resources": {"requests": {"cpu": cpu}}}
        return mergepatch.apply({"schedulerName": scheduler, "nodeSelector": self.own, "containers": [container]}, more)

    def pod(self, name, labels=None, **spec):
        return self.kube.create(
            {"kind": "Pod", "metadata": {"name": name, "labels": labels or {}}, "spec": self.spec(**spec)}
        )

    def workload(self, app="web", replicas=1, *, kind="Deployment", wait=True, **spec):
        template = {"metadata": {"labels": {"app": app}}, "spec": self.spec(**spec)}
        body = {"replicas": replicas, "selector": {"matchLabels": {"app": app}}, "template": template}
        self.kube.create({"kind": kind, "metadata": {"name": app}, "spec": body})
        return self.ready(app, replicas) if wait else None

    def pods(self, app="web"):
        return self.kube.list(PODS, labels=f"app={app}")

    def ready(self, app="web", count=1):
        def all_ready():
            pods = self.pods(app)
            return len(pods) == count and all(condition(pod, "Ready").get("status") == "True" for pod in pods) and pods

        return wait_until(all_ready, f"{count} ready pods of {app}")

    def where(self, app="web"):
        """The short name of each pod's node, sorted; empty for a pod that has none."""
        return sorted(pod["spec"].get("nodeName", "").removeprefix(self[""]) for pod in self.pods(app))

    def forbid_disruption(self, app="web"):
        spec = {"selector": {"matchLabels": {"app": app}}, "maxUnavailable": 0}
        self.kube.create({"kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec})

    def allow_disruption(self, app="web"):
        self.kube.delete("PodDisruptionBudget", app)

    def migrate(self, pod, *, labels=None, annotations=None, **spec):
        metadata = {"name": self[f"job-{next(self._numbers)}"], "labels": self.own | (labels or {})}
        metadata["annotations"] = annotations or {}
        victim = {"podRef": {"namespace": self.kube.namespace, "name": name_of(pod)}}
        spec = {"mode": "ReservationFirst"} | victim | spec
        return self.kube.create({"kind": MIGRATION_JOBS.kind, "metadata": metadata, "spec": spec})

    def status(self, job):
        return self.kube.get(MIGRATION_JOBS, name_of(job)).get("status", {})

    def reaches(self, job, kind, status="True", reason=None):
        """Wait for one of the job's conditions, and return it."""

        def reached():
            current = self.status(job)
            found = condition({"status": current}, kind)
            assert found.get("status") == status, repr(current)
            assert reason in (None, found.get("reason")), repr(current)
            return found

        return wait_until(reached, f"{kind}={status}")

    def ends(self, job, phase="Succeeded", reason=None, timeout=60):
        """Wait for the job's end, and for it to leave nothing behind."""

        def final():
            status = self.status(job)
            assert status.get("phase") in ("Succeeded", "Failed", "Aborted"), repr(status)
            return status

        status = wait_until(final, "the job to end", timeout=timeout)
        assert (status["phase"], status.get("reason") or None) == (phase, reason), repr(status)
        self.released(job)
        return status

    def released(self, job):
        wait_until(lambda: self.placeholder(job), "the placeholder to go", equals=None)
        wait_until(lambda: self.fences(job), "the fence to go", equals=[])

    def placeholder_key(self, job):
        return f"{OWN_NAMESPACE}/{reservation.placeholder_name(job['metadata']['uid'])}"

    def placeholder(self, job):
        return self.kube.get(PODS, self.placeholder_key(job))

    def fences(self, job):
        return [
            name_of(node)
            for node in self.kube.list(NODES, labels=f"scene={self.kube.namespace}")
            if any(taint.get("value") == job["metadata"]["uid"] for taint in node["spec"].get("taints", ()))
        ]

    def evicted(self):
        """The name in each eviction that the API server has granted, dry runs aside."""
        requests = self.cluster.writes(resource="pods/eviction", namespace=self.kube.namespace)
        return [each.name for each in requests if each.code < 300]

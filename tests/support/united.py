"""UnitedDeployment manifests, and a handle on one that runs in a cluster."""

from berth_core.apis.uniteddeployment import kinds, names
from berth_core.kube import mergepatch
from berth_core.kube.resources import UNITED_DEPLOYMENTS
from tests.support.waiting import wait_until


def subset(name, pool=None, **fields):
    term = {"matchExpressions": [{"key": "pool", "operator": "In", "values": [pool or name]}]}
    return {"name": name, "nodeSelectorTerm": term} | fields


def adaptive(critical=2, duration=300, **more):
    options = {"rescheduleCriticalSeconds": critical, "unschedulableDuration": duration} | more
    return {"type": "Adaptive", "adaptive": options}


def pod_template(app="web", image="app:1", **spec):
    container = {"name": "app", "image": image, "resources": {"requests": {"cpu": "1"}}}
    return {"metadata": {"labels": {"app": app}}, "spec": {"containers": [container]} | spec}


def manifest(replicas, subsets, *, name="web", kind=kinds.DEPLOYMENT, strategy=None, workload=None, patch=None):
    """Each pod asks for one CPU. `workload` is laid over the workload's spec, and `patch` over the whole."""
    spec = mergepatch.apply({"template": pod_template(name)}, workload or {})
    document = {
        "apiVersion": "apps.kruise.io/v1beta1",
        "kind": "UnitedDeployment",
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {kind.field: {"metadata": {"labels": {"app": name}}, "spec": spec}},
            "topology": {"subsets": subsets} | ({"scheduleStrategy": strategy} if strategy else {}),
        },
    }
    return mergepatch.apply(document, patch or {})


def is_ready(pod):
    return any(each["type"] == "Ready" and each["status"] == "True" for each in pod["status"].get("conditions", ()))


class United:
    def __init__(self, kube, name="web", kind=kinds.DEPLOYMENT):
        self.kube, self.name, self.kind = kube, name, kind

    @classmethod
    def create(cls, kube, *args, **kwargs):
        document = kube.create(manifest(*args, **kwargs))
        return cls(kube, document["metadata"]["name"], kwargs.get("kind", kinds.DEPLOYMENT))

    def get(self):
        return self.kube.get(UNITED_DEPLOYMENTS, self.name)

    def edit(self, **spec):
        return self.kube.patch(UNITED_DEPLOYMENTS, self.name, {"spec": spec})

    def edit_workload(self, **spec):
        return self.edit(template={self.kind.field: {"spec": spec}})

    def set_image(self, image):
        return self.edit_workload(template={"spec": pod_template(image=image)["spec"]})

    def status(self):
        return self.get()["status"]

    def entry(self, name):
        return {each["name"]: each for each in self.status()["subsetStatuses"]}[name]

    def schedulable(self, name):
        return {each["type"]: each for each in self.entry(name).get("conditions", ())}.get("Schedulable", {})

    def condition(self, kind):
        return {each["type"]: each for each in self.status()["conditions"]}.get(kind, {})

    def workloads(self):
        found = self.kube.list(self.kind.resource, labels=f"app={self.name}")
        return {each["metadata"]["labels"][names.SUBSET]: each for each in found}

    def split(self):
        return {name: each["spec"]["replicas"] for name, each in self.workloads().items()}

    def pods(self, of=""):
        found = self.kube.list("Pod", labels=f"app={self.name}" + (f",{names.SUBSET}={of}" if of else ""))
        return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]

    def pod_uids(self):
        return {pod["metadata"]["uid"] for pod in self.pods()}

    def events(self, reason):
        fields = f"involvedObject.kind=UnitedDeployment,involvedObject.name={self.name},reason={reason}"
        return [each["message"] for each in self.kube.list("Event", fields=fields)]

    def failure(self, reason):
        """Wait for the condition SubsetFailure, and return its message."""
        wait_until(lambda: self.condition("SubsetFailure")["reason"], equals=reason)
        return self.condition("SubsetFailure")["message"]

    def settle(self, **split):
        """Wait until the workloads have these replicas, all ready and up to date, and the status says so."""
        total = sum(split.values())

        def settled():
            found = self.get()
            status = found["status"]
            assert status["observedGeneration"] == found["metadata"]["generation"], status
            assert status["subsetReplicas"] == split, status
            counts = [status.get(key, 0) for key in ("replicas", "readyReplicas", "updatedReadyReplicas")]
            assert counts == [total] * 3, status
            assert status["currentRevision"] == status["updatedRevision"], status
            assert self.split() == split
            assert [is_ready(pod) for pod in self.pods()] == [True] * total
            return True

        wait_until(settled, f"{self.name} to settle at {split}", timeout=60)

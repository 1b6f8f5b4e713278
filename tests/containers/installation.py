"""Installs Berth in a lab as the manual says, and finds its pods."""

import json

from berth_core.kube import mergepatch
from deploy.generate import files
from tests.containers.lab import images
from tests.containers.lab.cluster import BERTH, PATIENCE
from tests.support import chart
from tests.support.waiting import wait_until


def helm(lab, *arguments, **options):
    return lab.run("helm", *arguments, "--namespace", chart.NAMESPACE, **options)


def install(lab):
    lab.kubectl("apply", "-f", "deploy/kustomize/namespace.yaml")
    helm(lab, "install", "berth", files.CHART, f"--set=image.repository={images.REPOSITORY}")
    wait_rolled_out(lab)
    assert restarts(pods(lab)) == {}


def upgrade(lab, *values):
    helm(lab, "upgrade", "berth", files.CHART, "--reset-then-reuse-values", *(f"--set={each}" for each in values))
    wait_rolled_out(lab)


def remove(lab):
    """Leaves a cluster that has never seen Berth."""
    helm(lab, "uninstall", "berth", "--ignore-not-found")
    lab.kubectl("delete", "namespace", chart.NAMESPACE, "--ignore-not-found")
    lab.kubectl("delete", "-f", "crds", "--ignore-not-found")


def as_kind(lab, build):
    """An environment in which `kind` and `docker` only answer, since the lab is the cluster and has the image."""
    fakes = lab.folder / "fakes"
    fakes.mkdir(exist_ok=True)
    for program, answer in {"kind": "berth", "docker": f"sha256:{build}"}.items():
        (fakes / program).write_text(f"#!/bin/sh\necho {answer}\n")
        (fakes / program).chmod(0o755)
    return {"PATH": f"{fakes}:{lab.env['PATH']}", "IMAGE": images.REPOSITORY}


def kind_test(lab):
    """What `make kind-test` runs: a failover, a reserved migration, then `berth doctor`."""
    lab.run("deploy/kind/test.sh", lab.kubectl("config", "current-context"), BERTH)


def wait_rolled_out(lab):
    """Until exactly the wanted pods are left, and they are ready."""

    def settled():
        wanted = 0
        for each in (*lab.own.list("Deployment"), *lab.own.list("DaemonSet")):
            status = each["status"]
            count = each["spec"].get("replicas") or status["desiredNumberScheduled"]
            assert status["observedGeneration"] == each["metadata"]["generation"]
            assert (status.get("updatedReplicas") or status["updatedNumberScheduled"]) == count > 0, status
            wanted += count
        present = {name_of(pod): is_ready(pod) for pod in pods(lab)}
        assert list(present.values()) == [True] * wanted, present
        return True

    wait_until(settled, "Berth's rollouts", timeout=PATIENCE, every=0.5)


def pods(lab, component="", node=""):
    labels = "app.kubernetes.io/name=berth" + (component and f",app.kubernetes.io/component={component}")
    return lab.own.list("Pod", labels=labels, fields=node and f"spec.nodeName={node}")


def leader(lab, lease):
    """The name of the pod that holds it, or nothing."""
    return lab.own.get("Lease", lease)["spec"].get("holderIdentity", "").partition("_")[0]


def python_in(lab, pod, script):
    """Runs it in the pod's default container, and reads what it prints as JSON."""
    command = ["exec", "--namespace", chart.NAMESPACE, "--stdin", name_of(pod), "--", "python", "-"]
    return json.loads(lab.kubectl(*command, stdin=script))


def send(lab, pod, container, signal):
    """From the node: a container's first process ignores SIGSTOP from inside."""
    identifier = statuses(pod)[container]["containerID"].partition("//")[2]
    lab.on(pod["spec"]["nodeName"], "ctr", "--namespace=k8s.io", "tasks", "kill", f"--signal={signal}", identifier)


def pause_pod(name, *, resources=None, **spec):
    container = {"name": "main", "image": images.PAUSE, "resources": resources or {}}
    spec = mergepatch.apply({"schedulerName": "berth", "containers": [container]}, spec)
    return {"kind": "Pod", "metadata": {"name": name}, "spec": spec}


def pinning(cpus):
    return {"limits": {"cpu": str(cpus), "memory": "64Mi"}}


def deployment(name, spec, replicas=1):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": spec}
    return {
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
    }


def daemon_set(name, spec):
    return mergepatch.apply(deployment(name, spec), {"kind": "DaemonSet", "spec": {"replicas": None}})


def name_of(document):
    return document["metadata"]["name"]


def is_ready(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def statuses(pod):
    """By the name of the container."""
    status = pod["status"]
    return {each["name"]: each for each in (*status.get("initContainerStatuses", ()), *status["containerStatuses"])}


def restarts(some_pods):
    """How each container that has restarted last ended."""
    found = ((pod, each) for pod in some_pods for each in statuses(pod).values() if each["restartCount"])
    return {f"{name_of(pod)}/{each['name']}": each["lastState"] for pod, each in found}

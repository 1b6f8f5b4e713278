"""Runs Helm on the chart, and runs what the chart renders as local processes."""

import http.client
import json
import os
import shutil
import ssl
import subprocess
import tempfile
from pathlib import Path

import yaml

from berth_core.kube import mergepatch
from berth_sandbox import controlplane, sandbox
from deploy.generate import files

NAMESPACE = files.NAMESPACE
ROOT = files.DEPLOY.parent
MONITORED = {"monitoring": {name: {"enabled": True} for name in ("serviceMonitor", "prometheusRule", "dashboard")}}
DEFAULT_SCHEDULER = {
    "scheduler": {"enabled": False},
    "settings": {"schedulerName": "default-scheduler"},
    "extender": {"controlPlaneNodes": ["cp-1"]},
}
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class HelmError(Exception):
    pass


def helm(*arguments, values=None, cluster=None):
    """TEST_HELM names another Helm to try, such as version 3."""
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "KUBECONFIG": str(cluster.kubeconfig) if cluster else os.devnull}
        program = os.environ.get("TEST_HELM") or files.helm()
        command = [program, *arguments, "--namespace", NAMESPACE, *(() if values is None else ("--values", "-"))]
        done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, env=env)
    if done.returncode:
        raise HelmError(done.stderr)
    return done.stdout


def render(values=None, version=files.KUBE_VERSION, flags=()):
    return objects(helm("template", "berth", files.CHART, "--kube-version", version, *flags, values=values))


def install(cluster, values=None):
    """Installs or upgrades, and returns the notes."""
    return helm("upgrade", "--install", "berth", files.CHART, values=values, cluster=cluster)


def objects(text):
    """By `Kind/name`."""
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in yaml.load_all(text, _LOADER) if each}


def pod_spec(workload):
    return workload["spec"]["template"]["spec"]


def containers(workload):
    spec = pod_spec(workload)
    return {each["name"]: each for each in (*spec.get("initContainers", ()), *spec["containers"])}


class Pod:
    """A pod of an installed workload, without a container runtime.

    Arguments, ConfigMaps and the service account are the chart's. What a pod has to itself is swapped for something
    local: each port for a free one, each mount for a folder, the pod's address for loopback.
    """

    def __init__(self, cluster, kind, workload, suffix="", *, kubeconfig=None, host_paths=None):
        self._cluster, self._kube, self._suffix = cluster, cluster.kube.within(NAMESPACE), suffix
        self._host_paths = host_paths or {}
        document = self._kube.get(kind, workload)
        self._spec, self.containers = pod_spec(document), containers(document)
        self._kubeconfig = kubeconfig or cluster.kubeconfig_of(NAMESPACE, self._spec["serviceAccountName"])
        self.ports = {port: cluster.supervisor.reserve_port() for port in (8080, 8081, 8082, 8888, 10259)}

    def start(self, name, *, wait=True, node=""):
        container = self.containers[name]
        root = self._cluster.supervisor.folder / f"{name}{self._suffix}-root"
        arguments = [self._local(each).replace("=/", f"={root}/") for each in container["args"]]
        self._mount(container, root)
        if name == "kube-scheduler":
            # It reads no KUBECONFIG, and outside a pod it finds no token.
            config = Path(arguments[0].removeprefix("--config="))
            connection = {"clientConnection": {"kubeconfig": str(self._kubeconfig)}}
            config.write_text(yaml.safe_dump(mergepatch.apply(yaml.safe_load(config.read_text()), connection)))
            listening = ["--bind-address=127.0.0.1", f"--secure-port={self.ports[10259]}"]
            program = [self._cluster.plane.bin_dir / container["command"][0], *listening]
        else:
            program = sandbox.BERTH
        env = {each["name"]: each.get("value", node) for each in container.get("env", ())}
        child = self._cluster.supervisor.add(
            name + self._suffix,
            [*program, *arguments],
            env=env | {"KUBECONFIG": str(self._kubeconfig)},
            ready=lambda _: self.passes(name, "readinessProbe"),
        )
        child.port = self._port(container, "metrics") if "ports" in container else None
        child.start(wait=wait)
        return child

    def passes(self, name, probe):
        container = self.containers[name]
        request = container[probe]["httpGet"]
        address = "127.0.0.1", self._port(container, request["port"])
        if request.get("scheme") == "HTTPS":  # a kubelet verifies no certificate either
            connection = http.client.HTTPSConnection(*address, timeout=3, context=ssl._create_unverified_context())
        else:
            connection = http.client.HTTPConnection(*address, timeout=3)
        return controlplane.answers(connection, request["path"], {})

    def _port(self, container, port):
        named = {each["name"]: each["containerPort"] for each in container.get("ports", ())}
        return self.ports[named.get(port, port)]

    def _local(self, text):
        for port, free in self.ports.items():
            text = text.replace(f"port={port}", f"port={free}").replace(f"127.0.0.1:{port}", f"127.0.0.1:{free}")
        return text.replace("=::", "=127.0.0.1").replace("'::'", "127.0.0.1")

    def _mount(self, container, root):
        volumes = {each["name"]: each for each in self._spec["volumes"]}
        shutil.rmtree(root, ignore_errors=True)
        for mount in container["volumeMounts"]:
            volume, place = volumes[mount["name"]], root / mount["mountPath"].lstrip("/")
            if "configMap" in volume:
                place.mkdir(parents=True)
                for key, text in self._kube.get("ConfigMap", volume["configMap"]["name"])["data"].items():
                    (place / key).write_text(self._local(text))
            elif "hostPath" in volume:
                place.parent.mkdir(parents=True, exist_ok=True)
                place.symlink_to(self._host_paths[volume["hostPath"]["path"]])


def pod_bound_token(cluster, account, node):
    """What the kubelet of `node` would give a pod of that service account."""
    kube = cluster.kube.within(NAMESPACE)
    spec = {"nodeName": node, "serviceAccountName": account, "containers": [{"name": "c", "image": "c"}]}
    pod = kube.create({"kind": "Pod", "metadata": {"generateName": "bearer-"}, "spec": spec})["metadata"]
    bound = {"apiVersion": "v1", "kind": "Pod", "name": pod["name"], "uid": pod["uid"]}
    request = {"spec": {"expirationSeconds": 3600, "boundObjectRef": bound}}
    return kube.request("POST", kube.path("ServiceAccount", account, "token"), request)["status"]["token"]


def doctor(cluster, *flags, kubeconfig=None):
    """The exit code, and each check's findings as `level: message`."""
    env = os.environ | {"KUBECONFIG": str(kubeconfig or cluster.kubeconfig)}
    done = subprocess.run([*sandbox.BERTH, "doctor", "-o", "json", *flags], capture_output=True, text=True, env=env)
    assert not done.stderr
    report = {}
    for each in json.loads(done.stdout)["findings"]:
        report[each["check"]] = f"{report.get(each['check'], '')}{each['level']}: {each['message']}\n"
    return done.returncode, report

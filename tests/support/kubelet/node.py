"""A real kubelet on made-up hardware, unprivileged, in user, mount and network namespaces of its own.

pytestmark = [pytest.mark.slow, node.needs_namespaces]
with RealNode(cluster, "n1", node.machine(), node.settings("restricted")) as n1:
    n1.wait_ready()
    n1.start_agent()
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from berth_core.kube.resources import NODES, PODS
from tests.support.kubelet import hardware, runtime
from tests.support.kubelet.relay import Entrance, Relay
from tests.support.waiting import wait_until

NOBODY = 65534


def _confinement():
    """The command that makes the network namespace, and the one that goes on to the kubelet's own two."""
    if os.geteuid():
        return ["unshare", "-Urn"], ["unshare", "-m"]
    # Never as real root: a kubelet rewrites sysctls and cgroups wherever it may.
    return ["unshare", "-n"], ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "unshare", "-Urm"]


def _why_unavailable():
    if sys.platform != "linux":
        return "this is not Linux"
    outer, inner = _confinement()
    try:
        done = subprocess.run([*outer, *inner, "true"], capture_output=True, text=True, cwd="/")
    except OSError as error:
        return str(error)
    return done.returncode and (done.stderr.strip() or f"unshare exited with {done.returncode}")


_UNAVAILABLE = _why_unavailable()
needs_namespaces = pytest.mark.skipif(bool(_UNAVAILABLE), reason=f"real kubelets need user namespaces: {_UNAVAILABLE}")


def machine(zones=2, *, cores=8, threads=1, memory_gi=16, devices=None):
    """Equal zones, one a socket. `devices` is the count of each resource in each zone."""
    return {
        "threadsPerCore": threads,
        "distances": [[10 if a == b else 32 for b in range(zones)] for a in range(zones)],
        "zones": [{"socket": i, "cores": cores, "memoryGi": memory_gi, "devices": devices or {}} for i in range(zones)],
    }


def settings(policy, *, scope="container", static_memory=True, **more):
    """KubeletConfiguration fields. CPU 0 and 1Gi of zone 0 are reserved."""
    pinned = {"memoryManagerPolicy": "Static", "reservedMemory": [{"numaNode": 0, "limits": {"memory": "1Gi"}}]}
    return {
        "topologyManagerPolicy": policy,
        "topologyManagerScope": scope,
        "cpuManagerPolicy": "static",
        "reservedSystemCPUs": "0",
        "systemReserved": {"memory": "1Gi"},
        **(pinned if static_memory else {}),
        **more,
    }


def gates(cluster):
    """The feature gates with which a kubelet runs unprivileged."""
    # Without pod cgroups, the resize code crashes the kubelet if a pod is force-deleted as it starts.
    # From 1.35 it cannot be switched off.
    no_resizing = {"InPlacePodVerticalScaling": False} if cluster.minor_version() < 35 else {}
    return {"KubeletInUserNamespace": True, **no_resizing}


class RealNode(ExitStack):
    """`home` is the kubelet's /var/lib/kubelet, and `kubelet` its process.

    With a `layout` from `distributions`, its settings are spread over that distribution's files and flags, and it
    serves its API at `url`, authorizing through the API server.
    """

    def __init__(self, cluster, name, machine, settings, *, labels=None, layout=None):
        super().__init__()
        self._layout, self._flags, self.url = layout, [], None
        self.name, self.machine, self._cluster = name, machine, cluster
        self.devices, self.plugins = {}, {}
        for index, zone in enumerate(machine["zones"]):
            for resource, count in zone.get("devices", {}).items():
                self.devices.setdefault(resource, {}).update({f"z{index}d{n}": index for n in range(count)})
        try:
            self.root = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="berth-kubelet-")))
            self.home = self.root / "lib/kubelet"
            self._prepare(settings, labels or {})
            self.start()
        except BaseException:
            self.close()
            raise

    def configure(self, settings):
        """Takes effect at the next start."""
        base = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": f"unix://{self.root}/cri.sock", "enableServer": False, "healthzPort": 0,
            "featureGates": gates(self._cluster),
            "failSwapOn": False, "failCgroupV1": False,
            "cgroupsPerQOS": False, "enforceNodeAllocatable": [], "localStorageCapacityIsolation": False,
            "evictionHard": {"memory.available": "0%"}, "makeIPTablesUtilChains": False, "resolvConf": "",
            "kubeAPIQPS": 500, "kubeAPIBurst": 500, "nodeStatusUpdateFrequency": "1s",
        }  # fmt: skip
        if self._layout is None:
            (self.home / "config.yaml").write_text(json.dumps(base | settings))
            self._flags = [f"--config={self.home}/config.yaml"]
        else:
            self._flags = self._layout.write(self.root, base | {"enableServer": True, "address": "127.0.0.1"}, settings)
            self._flags.append("--enforce-node-allocatable=")  # merging drop-ins loses an empty list

    def start(self):
        """Also after `kubelet.kill()`. The containers outlive the kubelet, as real ones do."""
        registry = self.home / "device-plugins/kubelet.sock"
        registry.unlink(missing_ok=True)
        self.kubelet.start()
        for number, (resource, devices) in enumerate(self.devices.items()):
            # The kubelet clears this folder as it starts, so wait for its socket first.
            self._wait(registry.exists, "its device registry")
            plugin = self.plugins[resource] = runtime.DevicePlugin(devices)
            self.callback(runtime.serve(registry.with_name(f"{number}.sock"), plugin).stop, 0)
            self.callback(plugin.stop)
            runtime.register(registry, f"{number}.sock", resource)

    def wait_ready(self):
        def ready():
            status = (self._cluster.kube.get(NODES, self.name) or {})["status"]
            up = any(c["type"] == "Ready" and c["status"] == "True" for c in status["conditions"])
            return up and all(int(status["allocatable"].get(r, 0)) == len(d) for r, d in self.devices.items())

        self._wait(ready, "Ready")

    def start_agent(self, *, settings=None, mount_root=True, **options):
        """`berth agent` for this node, as the child `agent-NAME`. `settings` are those of its section.

        Without `mount_root` it sees only the podresources socket, as with the chart's defaults.
        """
        own = {"kubeletCertificate": f"{self.home}/pki/kubelet.crt"} if self._layout else {}
        settings = (
            own
            | {"kubeletUrl": self.url, "podResourcesSocket": f"{self.home}/pod-resources/kubelet.sock"}
            | (settings or {})
        )
        root = self.home if mount_root else self.root / "unmounted"
        flags = ("--node-name", self.name, "--kubelet-root", str(root), "--sysfs", str(self.root / "sys"))
        agent = self._cluster.run("agent", *flags, name=f"agent-{self.name}", settings={"agent": settings}, **options)
        self.callback(agent.kill)
        return agent

    def _wait(self, probe, what):
        wait_until(lambda: self.kubelet.check() or probe(), f"the kubelet {self.name}: {what}", timeout=120)

    def _prepare(self, settings, labels):
        root, plane = self.root, self._cluster.plane
        for folder in (self.home / "device-plugins", root / "log"):
            folder.mkdir(parents=True)
        covers = hardware.write(self.machine, root) | {"/var/lib": root / "lib", "/var/log": root / "log"}
        self.configure(settings)
        shutil.copy(plane.kubeconfigs["control-plane"], root / "kubeconfig")
        if not os.geteuid():
            for path in (root, *root.rglob("*")):
                os.chown(path, NOBODY, NOBODY, follow_symlinks=False)
        try:  # nobody may not enter the cache
            os.link(plane.bin_dir / "kubelet", root / "kubelet")
        except OSError:
            shutil.copy(plane.bin_dir / "kubelet", root / "kubelet")
        self.runtime = runtime.Runtime(self._is_plain_init)
        self.callback(runtime.serve(root / "cri.sock", self.runtime).stop, 0)
        self.callback(Relay(root / "relay.sock", plane.port).close)
        if self._layout:
            entrance = Entrance(root / "entrance.sock")
            self.callback(entrance.close)
            self.url = f"https://127.0.0.1:{entrance.port}"
        kubelet = [
            *("exec", "./kubelet", *self._flags, f"--kubeconfig={root}/kubeconfig"),
            *(f"--hostname-override={self.name}", "--node-ip=192.0.2.10"),
            "--node-labels=" + ",".join(f"{key}={value}" for key, value in labels.items()),
        ]
        mounts = [["mount", "--bind", str(source), target] for target, source in covers.items()]
        script = " && ".join(map(shlex.join, (*mounts, kubelet)))
        outer, inner = _confinement()
        launch = [sys.executable, "-I", "-S", Path(__file__).with_name("launch.py"), root, str(plane.port)]
        self.kubelet = self._cluster.supervisor.add(
            f"kubelet-{self.name}", [*outer, *launch, *inner, "sh", "-c", script]
        )
        self.callback(self.kubelet.kill)

    def _is_plain_init(self, pod, container):
        spec = (self._cluster.kube.get(PODS, pod) or {}).get("spec", {})
        return any(c["name"] == container and "restartPolicy" not in c for c in spec.get("initContainers", ()))

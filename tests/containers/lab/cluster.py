"""Starts and stops the lab, and reaches into it."""

import contextlib
import ctypes
import os
import signal
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from deploy.generate import files
from tests.containers.lab import images, layout, tools
from tests.support import chart
from tests.support.kube import Kube
from tests.support.waiting import wait_until

BERTH = Path(sys.executable).with_name("berth")
PATIENCE = 300
"""Seconds for anything that has no promised time."""
_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_NAMESPACES = "unshare --mount --net --pid --ipc --uts --fork --kill-child --mount-proc"


class Supplies(NamedTuple):
    """What labs are made from."""

    programs: Path
    version: str
    runtime: Path
    coredns: Path
    images: Path


class Lab:
    """A running lab. `kube` is a client in the default namespace, and `own` one in Berth's."""

    def __init__(self, folder, supplies, first_process, token):
        self.folder, self.supplies, self._first_process = folder, supplies, first_process
        self.kubeconfig = folder / "admin.conf"
        tls = ssl.create_default_context(cafile=folder / "pki/ca.crt")
        self.kube = Kube(f"https://{layout.API_ADDRESS}:6443", tls, token)
        self.own = self.kube.within(chart.NAMESPACE)
        path = f"{supplies.programs}:{files.helm().parent}:{_SYSTEM_PATH}"
        self.env = {"PATH": path, "KUBECONFIG": str(self.kubeconfig), "HOME": str(folder / "home")}

    def run(self, *command, env=None, stdin="", cwd=chart.ROOT):
        """As the cluster's administrator."""
        __tracebackhide__ = True
        return tools.run(*command, env=self.env | (env or {}), stdin=stdin, cwd=cwd, timeout=2 * PATIENCE)

    def kubectl(self, *arguments, stdin=""):
        return self.run("kubectl", *arguments, stdin=stdin)

    def berth(self, *arguments):
        return self.run(BERTH, *arguments)

    def on(self, node, *command, stdin=""):
        """As the node's root, in its mounts and network."""
        lab = ["nsenter", f"--target={self._first_process}", "--user", "--pid", "--mount"]
        inner = ["nsenter", f"--target={self.kubelet_pid(node)}", "--mount", "--net"]
        return self.run(*lab, *inner, *command, stdin=stdin, env={"PATH": f"{self.folder}/bin:{_SYSTEM_PATH}"})

    def load(self, archive):
        """Gives each node the image in that archive."""
        layout.link_or_copy(archive, self.folder)
        for node in (self.folder / "nodes").iterdir():
            self.on(node.name, "ctr", "--namespace=k8s.io", "images", "import", self.folder / archive.name)

    def kubelet_pid(self, node):
        """As the lab numbers it."""
        return int((self.folder / "nodes" / node / "kubelet.pid").read_text())

    def start_pod_network(self):
        (self.folder / "network").touch()


@contextlib.contextmanager
def started(supplies, nodes=("worker", "worker2"), *, numa=True, pod_network=True):
    """While the lab runs, this thread and whatever it starts are on the lab's network, and reach nothing else.

    A first node named `*control-plane` shares the API server's network, and the caller gives it a kube-scheduler.
    """
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="berth-lab-")))
        token = layout.write(folder, supplies, nodes, numa=numa)
        lab = Lab(folder, supplies, first := stack.enter_context(_first_process(folder, nodes)), token)
        stack.enter_context(network_of(first))
        stack.callback(lab.kube.http.close)
        if pod_network:
            lab.start_pod_network()
        try:
            wait_until(lambda: lab.kubectl("get", "serviceaccount", "default"), timeout=PATIENCE, every=1)
            wait_until(lambda: len(lab.kube.list("Node")), equals=len(nodes), timeout=PATIENCE)
        except AssertionError as error:
            for log in sorted((folder / "log").iterdir()):
                error.add_note(f"--- {log.name}\n{log.read_text(errors='replace')[-2000:]}")
            raise
        role = ["--clusterrole=system:kubelet-api-admin", "--user=kube-apiserver-kubelet-client"]
        lab.kubectl("create", "clusterrolebinding", "logs-and-exec", *role)
        yield lab


@contextlib.contextmanager
def _first_process(folder, nodes):
    user = [f"--reuid={layout.FIRST_ID}", f"--regid={layout.FIRST_ID}", "--clear-groups"]
    # Only root may map many ids, so that is done from here. An exec before it would lose the capabilities.
    script = f'echo; read -r _; exec {_NAMESPACES} inside.sh "$@" >log/inside 2>&1'
    with subprocess.Popen(
        ["setpriv", *user, "unshare", "--user", "sh", "-c", script, "sh", *nodes],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        cwd=folder,
        env={"PATH": f"{folder}/bin:{_SYSTEM_PATH}", "PAUSE": images.PAUSE},
        start_new_session=True,
    ) as outer:
        assert outer.stdout.readline(), "this machine gives an unprivileged user no user namespace"
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{outer.pid}/{name}").write_text(f"0 {layout.FIRST_ID} 65536")  # pause runs as 65535
        outer.stdin.write(b"\n")
        first = int(wait_until(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text))
        try:
            yield first
        finally:
            if outer.poll() is None:
                os.kill(first, signal.SIGKILL)


@contextlib.contextmanager
def network_of(process):
    """Moves this thread into that process's network namespace, and back."""

    def enter(namespace):
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
            raise OSError(ctypes.get_errno(), "cannot change the network namespace")

    with Path("/proc/thread-self/ns/net").open() as before, Path(f"/proc/{process}/ns/net").open() as lab:
        enter(lab)
        try:
            yield
        finally:
            enter(before)

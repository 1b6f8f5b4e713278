"""The real etcd, kube-apiserver, kube-controller-manager and kube-scheduler, on loopback."""

import base64
import http.client
import json
import secrets
import ssl
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from berth_core.errors import BerthError
from berth_core.kube import mergepatch
from berth_core.objects.records import Document
from berth_sandbox import children, rights
from berth_sandbox.children import Child, Supervisor

USERS = ("admin", "control-plane", "simulated-nodes", "berth-agent", *rights.USERS)
"""All but `rights.USERS` may do anything; they differ so that an audit log can tell them apart."""
NAMESPACE = "default"
"""That of every kubeconfig, and so Berth's own."""

# A socket in the private folder, which no other user can reach. etcd demands the form host:port even of a file name.
_ETCD, _ETCD_PEER = "unix://etcd:1", "unix://etcd:2"
_QPS, _BURST = 2000, 4000


class ControlPlane:
    """The Kubernetes components of one sandbox, and the credentials to reach them.

    `flags` adds command-line flags, by the name of the child process.
    """

    def __init__(self, supervisor: Supervisor, bin_dir: Path, flags: Mapping[str, Sequence[str]]) -> None:
        from berth_sandbox import certificates  # needs cryptography, which the image lacks even for `berth --help`

        self.bin_dir = bin_dir
        self._supervisor, self._flags = supervisor, flags
        self.port = supervisor.reserve_port()
        self.server = f"https://127.0.0.1:{self.port}"
        self.tokens = {user: secrets.token_urlsafe(32) for user in USERS}
        self._certificates = certificates.generate()
        self.authority = supervisor.write("ca.crt", self._certificates.authority)
        self.tls = ssl.create_default_context(cafile=self.authority)
        self.kubeconfigs = {user: self.write_kubeconfig(user, token) for user, token in self.tokens.items()}
        self.kubeconfig = self.kubeconfigs["admin"]

    def write_kubeconfig(self, user: str, token: str, namespace: str = NAMESPACE) -> Path:
        name = "berth-sandbox"
        authority = base64.b64encode(self._certificates.authority).decode()
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": {"server": self.server, "certificate-authority-data": authority}}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": user, "namespace": namespace}}],
            "current-context": name,
        }
        return self._supervisor.write(f"{user}.kubeconfig", yaml.safe_dump(document))

    def start_api_server(self, *, service_accounts: bool) -> None:
        """Start etcd and the API server. Without `service_accounts`, pods need no ServiceAccount."""
        etcd = self._add(
            "etcd",
            "etcd",
            "--data-dir=etcd-data",
            f"--listen-client-urls={_ETCD}",
            f"--advertise-client-urls={_ETCD}",
            f"--listen-peer-urls={_ETCD_PEER}",
            f"--initial-advertise-peer-urls={_ETCD_PEER}",
            f"--initial-cluster=default={_ETCD_PEER}",
            "--enable-grpc-gateway=false",
            "--unsafe-no-fsync",
            "--heartbeat-interval=50",  # a lone member still waits out part of an election before it leads
            "--election-timeout=250",
        )
        etcd.start()
        write, keys = self._supervisor.write, self._certificates
        # The group of service accounts gives their share of the API server, from which system:masters is exempt.
        groups = dict.fromkeys(USERS, "system:masters") | dict.fromkeys(rights.USERS, "system:serviceaccounts")
        tokens = "".join(f"{token},{user},{user},{groups[user]}\n" for user, token in self.tokens.items())
        token_key = write("tokens.key", keys.token_key)
        server = self._add(
            "apiserver",
            "kube-apiserver",
            f"--etcd-servers={_ETCD}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--tls-cert-file={write('server.crt', keys.server)}",
            f"--tls-private-key-file={write('server.key', keys.server_key)}",
            f"--token-auth-file={write('tokens.csv', tokens)}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={token_key}",
            f"--service-account-signing-key-file={token_key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--allow-privileged",
            "--profiling=false",
            # No node lifecycle controller runs, which alone would lift a new node's not-ready taint.
            "--disable-admission-plugins=TaintNodesByCondition" + ("" if service_accounts else ",ServiceAccount"),
            ready_at=("/readyz", "/api/v1/namespaces/default"),
        )
        server.start(wait=False)
        server.wait_ready(etcd)

    def add_controller_manager(self) -> Child:
        return self._add(
            "controller-manager",
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfigs['control-plane']}",
            f"--root-ca-file={self.authority}",
            "--controllers=*,-node-lifecycle-controller,-ttl-controller",
            "--leader-elect=false",
            "--secure-port=0",
            f"--kube-api-qps={_QPS}",
            f"--kube-api-burst={_BURST}",
            "--flex-volume-plugin-dir=volume-plugins",
            ready_at=("/api/v1/namespaces/default/serviceaccounts/default",),
        )

    def add_scheduler(self, name: str, configuration: Document, *, elect: bool = False) -> Child:
        document = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"qps": _QPS, "burst": _BURST},
        }
        local = {
            "clientConnection": {"kubeconfig": str(self.kubeconfigs["control-plane"])},
            "leaderElection": {"leaderElect": elect, "leaseDuration": "120s", "renewDeadline": "110s"},
        }
        document = mergepatch.apply(mergepatch.apply(document, configuration), local)
        file = self._supervisor.write(f"{name}.json", json.dumps(document))
        return self._add(name, "kube-scheduler", f"--config={file}", "--secure-port=0")

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        command = [self.bin_dir / "kubectl", f"--cache-dir={self._supervisor.folder / 'kubectl'}", *arguments]
        env = children.environment() | {"KUBECONFIG": str(self.kubeconfig)}
        try:
            done = subprocess.run(command, input=stdin, capture_output=True, text=True, env=env)
        except OSError as error:
            raise BerthError(f"cannot run {str(command[0])!r} ({error.strerror}): check --bin-dir") from error
        if done.returncode:
            raise BerthError(f"kubectl {' '.join(map(str, arguments))} failed: {' '.join(done.stderr.split())}")
        return done.stdout

    def serves(self, path: str) -> bool:
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, timeout=5, context=self.tls)
        return answers(connection, path, {"Authorization": f"Bearer {self.tokens['admin']}"})

    def _add(self, name: str, program: str, *flags: str, ready_at: Sequence[str] = ()) -> Child:
        return self._supervisor.add(
            name,
            [self.bin_dir / program, *flags, *self._flags.get(name, ())],
            env={"GOGC": "200"},  # some memory for less CPU, above all while starting
            ready=lambda _: all(map(self.serves, ready_at)),
        )


def answers(connection: http.client.HTTPConnection, path: str, headers: Mapping[str, str]) -> bool:
    """Whether a GET of the path returns 200. Closes the connection."""
    try:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()

"""A sandbox with what tests need around it."""

import itertools
import json
from datetime import datetime
from typing import NamedTuple

from berth_core.kube import mergepatch
from berth_core.kube.resources import NODES
from berth_sandbox import binaries
from berth_sandbox.nodes import records
from berth_sandbox.sandbox import Parts, Sandbox
from tests.support import metrics
from tests.support.kube import Kube

API_SERVER_ALONE = dict.fromkeys(("controller_manager", "scheduler", "simulator", "operator", "extender"), False)
# A killed leader's successor waits 8 s, and a leader survives a 6 s stall of this machine.
SHORT_LEASE = {"leaderElection": {"enabled": True, "leaseSeconds": 8, "renewDeadlineSeconds": 7, "retrySeconds": 1}}
_SETTINGS = {"logFormat": "text", "leaderElection": {"enabled": False}}
_BERTH = ["berth-operator", "berth-extender", "berth-agent"]
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "resources": [{"group": "coordination.k8s.io"}]},
        # Only its body tells whether an eviction or a deletion is a dry run.
        {"level": "Request", "users": _BERTH, "resources": [{"group": "", "resources": ["pods/eviction"]}]},
        {"level": "Request", "users": _BERTH, "verbs": ["delete", "deletecollection"]},
        {"level": "Metadata", "users": _BERTH, "verbs": ["create", "update", "patch"]},
    ],
}


class Written(NamedTuple):
    user: str
    verb: str
    resource: str
    """Such as `pods` or `pods/eviction`."""
    namespace: str
    name: str
    code: int


class Cluster(Sandbox):
    """Takes the fields of `Parts`. Leader election is off, so a restarted operator acts at once: see SHORT_LEASE."""

    def __init__(self, *, settings=None, flags=None, audit_policy=_AUDIT_POLICY, **parts):
        flags = dict(flags or {})
        flags["apiserver"] = ["--audit-policy-file=audit.json", "--audit-log-path=audit", *flags.get("apiserver", ())]
        settings = mergepatch.apply(_SETTINGS, settings or {})
        super().__init__(binaries.control_plane(), Parts(settings=settings, flags=flags, **parts))
        self.supervisor.write("audit.json", json.dumps(audit_policy))
        self.kube = Kube(self.plane.server, self.plane.tls, self.plane.tokens["admin"])
        self.kubectl = self.plane.kubectl
        self._numbers = itertools.count(1)

    def __exit__(self, *_):
        self.kube.http.close()
        super().__exit__()

    def run(self, role, *flags, name="", settings=None, kubeconfig=None, wait=True):
        """Start `berth ROLE`, killing any child of that name. `settings` are laid over the cluster's."""
        settings = mergepatch.apply(self.parts.settings, settings or {})
        child = self.add_role(role, *flags, name=name, settings=settings, kubeconfig=kubeconfig)
        child.start(wait=wait)
        return child

    def add_node(self, name, *, cpu="16", memory="64Gi", pods="110", labels=None, topology=None, patch=None):
        """A simulated node that is Ready at once. `topology` is the annotation's mapping."""
        size = {"cpu": str(cpu), "memory": memory, "pods": str(pods)}
        metadata = {
            "name": name,
            "labels": {records.SIMULATED: "true", "kubernetes.io/hostname": name} | (labels or {}),
            "annotations": {} if topology is None else {records.TOPOLOGY: json.dumps(topology)},
        }
        status = {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]}
        document = {"kind": NODES.kind, "metadata": metadata, "status": status}
        return self.kube.create(mergepatch.apply(document, patch or {}))

    def new_namespace(self, name=""):
        """A client for a new namespace, in which pods can be created at once."""
        name = name or f"test-{next(self._numbers)}"
        self.kube.create({"kind": "Namespace", "metadata": {"name": name}})
        self.kube.apply({"kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}})
        return self.kube.within(name)

    def kubeconfig_of(self, namespace, service_account):
        """A kubeconfig with that account's rights alone."""
        path = self.kube.path("ServiceAccount", f"{namespace}/{service_account}", "token")
        token = self.kube.request("POST", path, {"spec": {"expirationSeconds": 3600}})["status"]["token"]
        return self.plane.write_kubeconfig(f"{namespace}.{service_account}", token, namespace)

    def minor_version(self):
        return int(self.kube.request("GET", "/version")["gitVersion"].split(".")[1])

    def metrics(self, name="operator"):
        return metrics.scrape(self[name].url)

    def writes(self, since=0.0, **wanted):
        """Every write request of Berth's so far, leases and dry runs aside, as the API server logged it, by field.

        `since` goes by when a request arrived, as its effect can show before its line in the log does.
        """
        lines = (self.supervisor.folder / "audit").read_text().split("\n")[:-1]
        entries = (each for each in map(json.loads, lines) if not _is_dry_run(each))
        found = [_written(each) for each in entries if _arrived(each) >= since]
        return [each for each in found if wanted.items() <= each._asdict().items()]


def _arrived(entry):
    return datetime.fromisoformat(entry["requestReceivedTimestamp"]).timestamp()


def _is_dry_run(entry):
    body = entry.get("requestObject", {})
    return "dryRun=" in entry["requestURI"] or "dryRun" in body.get("deleteOptions", body)


def _written(entry):
    target = entry.get("objectRef", {})
    return Written(
        entry["user"]["username"],
        entry["verb"],
        "/".join(filter(None, (target.get("resource"), target.get("subresource")))),
        target.get("namespace", ""),
        target.get("name", ""),
        entry.get("responseStatus", {}).get("code", 0),
    )

"""Records a cluster with watches and its audit log, and stores the record."""

import contextlib
import dataclasses
import gzip
import itertools
import json
import re
import time
from datetime import datetime

from berth_sandbox import rights
from tests.soak import reading
from tests.soak.history import NO_LEADER, WORKLOAD_KINDS, History, Note, Request
from tests.support.kube import Recorder

KINDS = ("Node", "Pod", "ReplicaSet", "PodDisruptionBudget", "PodMigrationJob", "Lease", *WORKLOAD_KINDS)
_RENEWAL_SECONDS = 5  # two renewals, and a little
_WRITES = ["create", "update", "patch", "delete", "deletecollection"]
_PODS = [{"group": "", "resources": ["pods", "pods/eviction"]}]
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    # Each request is also logged as it arrives, since an API server that is killed logs no answer.
    "omitStages": ["ResponseStarted"],
    "rules": [
        {"level": "None", "resources": [{"group": "coordination.k8s.io"}]},
        {"level": "None", "users": ["simulated-nodes"]},
        # Only its body tells whether an eviction or a deletion is a dry run.
        {"level": "Request", "verbs": ["create"], "resources": [{"group": "", "resources": ["pods/eviction"]}]},
        {"level": "Request", "verbs": ["delete"], "resources": _PODS},
        {"level": "Metadata", "users": list(rights.USERS)},
    ],
}


class Watch(Recorder):
    """A `Recorder` of (time, type, object) that goes on after a restart of the API server."""

    def __init__(self, kube, kind):
        self._kind, self._present = kind, {}
        super().__init__(kube, kube.collection(kind, ""), "")

    def _note(self, type, object):
        if type == "ERROR" and (oldest := re.search(r"too old resource version: \d+ \((\d+)\)", object["message"])):
            self._catch_up(oldest[1])
        else:
            super()._note(type, object)

    def _catch_up(self, version):
        """Fill in what changed in the API server's last moments, up to the version at which its new cache begins."""
        exactly = {"resourceVersion": version, "resourceVersionMatch": "Exact"}
        if (reply := self._http.get(self._path, params=exactly)).is_error:
            return
        listed = {reading.uid(each): each for each in reply.json()["items"]}
        for uid, each in list(self._present.items()):
            if uid not in listed:
                self._keep("DELETED", each | {"metadata": each["metadata"] | {"resourceVersion": version}})
        for uid, each in listed.items():
            if uid not in self._present or reading.version(self._present[uid]) < reading.version(each):
                self._keep("MODIFIED", each)
        self._version = version

    def _keep(self, type, document):
        document["kind"] = self._kind  # which the items of a list lack
        document["metadata"].pop("managedFields", None)
        self._events.append((time.time(), type, document))
        self._present[reading.uid(document)] = document
        if type == "DELETED":
            del self._present[reading.uid(document)]

    def present(self):
        return list(self._present.copy().values())


@contextlib.contextmanager
def watching(kube):
    """A `Watch` of each kind, by its name."""
    with contextlib.ExitStack() as stack:
        yield {kind: stack.enter_context(Watch(kube, kind)) for kind in KINDS}


def leaderless(lease_events, end):
    """A note for each time that the operators' Lease went unrenewed, whatever the cause."""
    renewals = [time for time, _, lease in lease_events if reading.key(lease) == "default/berth-operator"]
    gaps = [(start, stop) for start, stop in itertools.pairwise([*renewals, end]) if stop - start > _RENEWAL_SECONDS]
    return [Note(NO_LEADER, "no operator renews the Lease", start, stop) for start, stop in gaps]


def requests(audit_log):
    """The writes in an audit log, without dry runs, and the requests that RBAC refused."""
    entries = {}
    for line in audit_log.splitlines():
        with contextlib.suppress(ValueError):  # a line that a kill cut short
            entry = json.loads(line)
            entries[entry["auditID"]] = entry
    found = []
    for entry in entries.values():
        target, body = entry.get("objectRef", {}), entry.get("requestObject", {})
        forbidden = entry.get("annotations", {}).get("authorization.k8s.io/decision") == "forbid"
        dry_run = "dryRun=" in entry["requestURI"] or "dryRun" in body.get("deleteOptions", body)
        if forbidden or (entry["verb"] in _WRITES and not dry_run):
            # kube-controller-manager ends its user agent with the controller's name, and others begin with their own.
            words = entry.get("userAgent", "").split("/")
            request = Request(
                time=datetime.fromisoformat(entry["requestReceivedTimestamp"]).timestamp(),
                user=entry["user"].get("username", ""),
                agent=words[-1] if words[0] == "kube-controller-manager" else words[0],
                verb=entry["verb"],
                resource="/".join(filter(None, (target.get("resource"), target.get("subresource")))),
                key="/".join(filter(None, (target.get("namespace"), target.get("name")))),
                code=entry.get("responseStatus", {}).get("code", 0),
                forbidden=forbidden,
            )
            found.append(request)
    return found


def save(file, events, requests, notes):
    with gzip.open(file, "wt", compresslevel=1) as stream:
        stream.write(json.dumps([events, requests, [dataclasses.asdict(note) for note in notes]]))


def load(file):
    with gzip.open(file, "rt") as stream:
        events, requests, notes = json.load(stream)
    return History(events, [Request(*each) for each in requests], [Note(**each) for each in notes])

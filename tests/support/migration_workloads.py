"""Workloads with their pods, in stores, for the decisions that arbitration makes about them."""

import asyncio
import json

from berth_core import owners
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob.intent import BY_HAND
from berth_core.apis.podmigrationjob.names import Mode
from berth_core.apis.uniteddeployment import kinds
from berth_core.kube import mergepatch
from berth_core.kube.resources import PODS, VOLUME_CLAIMS
from berth_core.objects import pods, workloads
from berth_core.runtime.store import Store
from berth_operator.moves.ordering import Candidate
from berth_operator.moves.rounds import Round
from tests.support.objects import encoded, metadata, pod_document

READY = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
UNREADY = {"status": {"conditions": []}}
_VERSIONS = {"Job": "batch/v1", "UnitedDeployment": "apps.kruise.io/v1alpha1", "CloneSet": "apps.kruise.io/v1alpha1"}


def owned_by(kind, name):
    owner = {"apiVersion": _VERSIONS.get(kind, "apps/v1"), "kind": kind, "name": name, "uid": f"{kind}-{name}"}
    return {"metadata": {"ownerReferences": [owner | {"controller": True}]}}


class Workloads:
    """It stands in for the API server too, which has the objects and `claims`: access modes by name."""

    def __init__(self, **claims):
        self.pods, self._claims, self._documents = Store(PODS, pods.decode), claims, {}
        self.groups = {}
        self.stores = {resource: Store(resource, workloads.decode) for resource in owners.WATCHED}
        self.owners = owners.Owners(self, self.pods, self.stores)

    async def get(self, resource, key):
        if resource.kind == "PodGroup":
            return self.groups.get((resource.version, key))
        assert resource is VOLUME_CLAIMS
        modes = self._claims.get(key.rpartition("/")[2])
        return modes and {"spec": {"accessModes": modes}}

    async def request(self, method, path, **_):
        return self._documents[path]

    async def documents(self, resource, namespace):
        return [
            json.loads(each) for path, each in self._documents.items() if f"/{namespace}/{resource.plural}/" in path
        ]

    def add(self, kind, replicas, *, name="web", pod=None, patch=None):
        """Returns its pods, which are Ready and on one node. `pod` is a patch for them and their template."""
        template = {"spec": (pod or {}).get("spec", {})}
        spec = {"parallelism" if kind == "Job" else "replicas": replicas, "template": template}
        if kind == "Deployment":
            self._put("ReplicaSet", name, {"spec": spec} | owned_by(kind, name))
            spec = spec | {"strategy": {"rollingUpdate": {"maxSurge": "25%"}}}
        self._put(kind, name, mergepatch.apply({"spec": spec}, patch or {}))
        owner = owned_by("ReplicaSet" if kind == "Deployment" else kind, name)
        return [self.pod(f"{name}-{n}", owner, pod or {}) for n in range(replicas)]

    def pod(self, name, *patches):
        document = pod_document(name, node="n1", patch=READY)
        for patch in patches:
            document = mergepatch.apply(document, patch)
        return self.pods.get(self.pods.put(encoded(document)))

    def workload(self, pod):
        return asyncio.run(self.owners.find(pod))

    def verdicts(self, victims, mode=Mode.AUTO, intent=BY_HAND, **settings):
        """Of one round, in the order of the pods."""
        waiting = [
            Candidate(key=each.key, mode=mode, pod=each, workload=self.workload(each), intent=intent)
            for each in victims
        ]
        found = Round(MigrationSettings.model_validate(settings), [], own_namespace="berth").decide_all(waiting)
        return [found[each.key] for each in victims]

    def reasons(self, *args, **kwargs):
        return [verdict.cause.reason for verdict in self.verdicts(*args, **kwargs)]

    def _put(self, kind, name, body):
        resource = next(each for each in (*self.stores, kinds.CLONE_SET.resource) if each.kind == kind)
        document = encoded(mergepatch.apply({"metadata": metadata(name, "default", uid=f"{kind}-{name}")}, body))
        self._documents[resource.path(f"default/{name}")] = document
        if resource in self.stores:
            self.stores[resource].put(document)

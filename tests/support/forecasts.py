"""A cluster in memory on which a drain is forecast, by the dry run's own code."""

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.podmigrationjob.names import Mode
from berth_core.kube import mergepatch
from berth_core.state import ClusterState
from berth_operator.migration.arbitration.dry_run import DryRun
from berth_operator.simulation.builder import SimulationBuilder
from tests.support.memory_api import MemoryApi
from tests.support.objects import encoded, metadata, node_document, pod_document

HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_READY = {"startTime": "2026-01-01T00:00:00Z", "conditions": [{"type": "Ready", "status": "True"}]}


def term(app, key):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}


def apart(app, key=HOSTNAME):
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term(app, key)]}}}


def near(app, key=HOSTNAME):
    return {"affinity": {"podAffinity": {REQUIRED: [term(app, key)]}}}


def spread(app, key=ZONE, skew=1):
    return {"topologySpreadConstraints": [term(app, key) | {"maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule"}]}


def spread_over_zones_and_nodes(app):
    """Two hard spreads. That over nodes leaves out a tainted node."""
    (by_zone,), (by_node,) = (spread(app, key)["topologySpreadConstraints"] for key in (ZONE, HOSTNAME))
    return {"topologySpreadConstraints": [by_zone, by_node | {"nodeTaintsPolicy": "Honor"}]}


class Listing:
    """The stores of a dry run, filled by hand. Those in `unread`, by their plural, count as refused."""

    def __init__(self, *, unread=(), **settings):
        self.state = ClusterState(MemoryApi(), namespace="berth", scheduler_name="berth")
        self.dry_run = DryRun(self.state, MigrationSettings.model_validate(settings))
        self._stores = {}
        for store in self.state.stores:
            self._stores[store.resource.plural] = store
            if store.resource.plural not in unread:
                store.synced.set()

    def put(self, plural, name, namespace=None, **document):
        document = mergepatch.apply({"metadata": metadata(name, namespace, uid=f"{plural}-{name}")}, document)
        self._stores[plural].put(encoded(document))

    def node(self, name, cpu=4, zone="a", memory="16Gi", labels=None, **spec):
        labels = {HOSTNAME: name, ZONE: zone} | (labels or {})
        patch = {"spec": spec, "status": {"allocatable": {"memory": memory}}}
        self.state.nodes.put(encoded(node_document(name, cpu=str(cpu), labels=labels, patch=patch)))

    def deploy(self, app, nodes, cpu=1, *, kind="Deployment", namespace="default", memory="64Mi", surge="25%", **spec):
        """A workload with one pod on each of these nodes. A StatefulSet's pod N mounts the claim `APP-N`."""
        size = {"replicas": len(nodes)}
        owner = {
            "apiVersion": "apps/v1",
            "kind": kind,
            "name": app,
            "uid": f"{kind.lower()}s-{app}",
            "controller": True,
        }
        self.put(f"{kind.lower()}s", app, namespace, spec=size | {"strategy": {"rollingUpdate": {"maxSurge": surge}}})
        if kind == "Deployment":
            self.put("replicasets", app, namespace, metadata={"ownerReferences": [owner]}, spec=size)
            owner = owner | {"kind": "ReplicaSet", "uid": f"replicasets-{app}"}
        own = {"namespace": namespace, "labels": {"app": app}, "ownerReferences": [owner]}
        for n, node in enumerate(nodes):
            name = f"{app}-{n}"
            mounts = self._stores["persistentvolumeclaims"].get(f"{namespace}/{name}")
            volumes = {"volumes": [{"persistentVolumeClaim": {"claimName": name}}]} if mounts else {}
            patch = {"metadata": own, "spec": spec | volumes, "status": _READY}
            requests = {"cpu": str(cpu), "memory": memory}
            self.state.pods.put(encoded(pod_document(name, node=node, requests=requests, patch=patch)))

    def volume(self, claim, key, value, namespace="default"):
        terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]
        spec = {"csi": {"driver": "disk"}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
        self.put("persistentvolumes", claim, spec=spec)
        self.put("persistentvolumeclaims", claim, namespace, spec={"volumeName": claim})

    def quota(self, hard, used, namespace="default", **spec):
        self.put("resourcequotas", "q", namespace, spec=spec, status={"hard": hard, "used": used})

    def budget(self, app, healthy, needed, namespace="default"):
        status = {"currentHealthy": healthy, "desiredHealthy": needed, "disruptionsAllowed": healthy - needed}
        self.put(
            "poddisruptionbudgets", app, namespace, spec={"selector": {"matchLabels": {"app": app}}}, status=status
        )

    def pod(self, name):
        return self.state.pods.get(f"default/{name}")

    async def simulation(self):
        return await self.state.shared(SimulationBuilder).build()

    async def drain(self, *nodes, **intent):
        victims = [pod for node in nodes for pod in self.state.pods_on_node[node]]
        return await self.dry_run.forecast(victims, Mode.AUTO, Intent(Origin.DRAIN, **intent), nodes)

    async def migrate(self, name, mode=Mode.AUTO):
        return await self.dry_run.forecast([self.pod(name)], mode, Intent(force=True))

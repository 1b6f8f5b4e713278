"""A cluster in memory on which plans are made and carried out, and the rules that its workloads may have."""

import asyncio
import itertools
from collections import Counter

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.rebalance import BalanceSettings
from berth_core.kube import mergepatch, resources
from berth_core.state import ClusterState
from berth_operator.offline import SPREADS, BalanceState, PlanScope
from tests.support.memory_api import MemoryApi
from tests.support.migration_workloads import READY, owned_by
from tests.support.objects import encoded, metadata, node_document, pod_document

ZONE, HOSTNAME = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
WAITING = {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}}
TAINTED = {"spec": {"taints": [{"key": "dedicated", "value": "db", "effect": "NoSchedule"}]}}


def spread(app, *, hard=False, key=ZONE, skew=1, **more):
    when = "DoNotSchedule" if hard else "ScheduleAnyway"
    rule = {"maxSkew": skew, "topologyKey": key, "whenUnsatisfiable": when, "labelSelector": _of(app)}
    return {"topologySpreadConstraints": [rule | more]}


def prefers(key, value):
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
    return {"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 100, "preference": term}]}}}


def repels(app, key=HOSTNAME):
    return {"affinity": {"podAntiAffinity": {REQUIRED: [{"topologyKey": key, "labelSelector": _of(app)}]}}}


def policy(evictor=None, top=None, **plugins):
    """A DeschedulerPolicy that enables these plugins, each with its arguments."""
    config = [{"name": name, "args": args} for name, args in {"DefaultEvictor": evictor or {}, **plugins}.items()]
    return {"profiles": [{"pluginConfig": config, "plugins": {"balance": {"enabled": list(plugins)}}}]} | (top or {})


def _of(app):
    return {"matchLabels": {"app": app}}


class Fleet:
    """A node's zone is the first letter of its name. `settings` has the sections `rebalance` and `consolidation`."""

    def __init__(self, policy=None, *, migration=None, state_type=ClusterState, **settings):
        self.api = MemoryApi()
        self.cluster = state_type(self.api, namespace="berth", scheduler_name="berth")
        settings["rebalance"] = settings.get("rebalance", {}) | {"policy": policy}
        limits = MigrationSettings.model_validate(migration or {})
        self.state = BalanceState(
            self.cluster, BalanceSettings.model_validate(settings), limits, drift=True, spreads=SPREADS
        )
        for store in self.cluster.stores:
            store.synced.set()
        self._numbers = itertools.count()

    def node(self, *names, cpu=16, memory=64, labels=None, patch=None):
        for name in names:
            size = {"status": {"allocatable": {"memory": f"{memory}Gi"}}}
            own = {HOSTNAME: name, ZONE: name[0]} | (labels or {})
            self.put(self.cluster.nodes, node_document(name, cpu=str(cpu), labels=own, patch=size | (patch or {})))
        return self

    def app(self, name, nodes, spec=None, *, cpu=1, memory=1, kind="Deployment", closed=False, patch=None):
        """A workload with one Ready pod on each of these nodes. A `closed` one has a budget that allows nothing."""
        nodes, stores = nodes.split() if isinstance(nodes, str) else nodes, self.cluster.owners.stores
        size = {"spec": {"replicas": len(nodes), "strategy": {"rollingUpdate": {"maxSurge": "25%"}}}}
        for resource, store in stores.items():
            identity = {"metadata": metadata(name, "default", uid=f"{resource.kind}-{name}")}
            if resource.kind == kind:
                self.put(store, identity | size)
            elif (resource.kind, kind) == ("ReplicaSet", "Deployment"):
                self.put(store, mergepatch.apply(identity | size, owned_by(kind, name)))
        own = owned_by("ReplicaSet" if kind == "Deployment" else kind, name) | READY | {"spec": spec or {}}
        own = mergepatch.apply(mergepatch.apply(own, {"metadata": {"labels": {"app": name}}}), patch or {})
        requests = {"cpu": f"{round(cpu * 1000)}m", "memory": f"{round(memory * 1024)}Mi"}
        for node in nodes:
            document = pod_document(f"{name}-{next(self._numbers)}", node=node, requests=requests, patch=own)
            self.put(self.cluster.pods, document)
        if closed:
            budget = {"metadata": metadata(name, "default"), "spec": {"selector": _of(name)}}
            self.put(self.cluster.disruption_budgets, budget)
        return self

    def put(self, store, document):
        self.api.add(store.resource, key := store.put(encoded(document)), document)
        return store.get(key)

    def change(self, store, key, patch):
        version = {"metadata": {"resourceVersion": metadata("")["resourceVersion"]}}
        stored = self.api.documents[store.resource.kind, key]
        return self.put(store, mergepatch.apply(mergepatch.apply(stored, patch), version))

    def rebalancing(self, **scope):
        return asyncio.run(self.state.rebalancing(PlanScope(**scope)))

    def consolidation(self, **scope):
        return asyncio.run(self.state.consolidation(PlanScope(**scope)))

    def carry_out(self, moves, nodes=()):
        """Cordon the nodes and make the moves, each of whose targets must have room at its time."""
        for name in nodes:
            self.change(self.cluster.nodes, name, {"spec": {"unschedulable": True}})
        for move in moves:
            target = self.cluster.nodes.get(move.target)
            assert self.cluster.capacity.node_info(target).fits(move.pod.spec), move
            old = self.api.documents[resources.PODS.kind, move.pod.key]
            self.cluster.pods.remove(move.pod.key, move.pod.uid)
            new = {"metadata": metadata(move.pod.name), "spec": {"nodeName": move.target}}
            self.put(self.cluster.pods, mergepatch.apply(old, new))

    def rebalance(self):
        """Go on round by round as `--wait` does, and return the moves."""
        made = []
        while moves := self.rebalancing(earlier=made).next_moves:
            self.carry_out(moves)
            made += moves
            assert len(made) < 10 * len(self.cluster.pods), "the moves do not end"
        return made

    def consolidate(self):
        """The same, which also returns the freed nodes."""
        made, freed = [], []
        while (plan := self.consolidation(earlier=made)).next_nodes:
            self.carry_out(plan.next_moves, plan.next_nodes)
            made, freed = made + plan.next_moves, freed + plan.next_nodes
        return made, freed

    def by_node(self, app):
        return Counter(pod.node_name for pod in self.cluster.pods.values() if pod.labels["app"] == app)

    def by_zone(self, app):
        zones = Counter(name[0] for name in self.by_node(app).elements())
        return [zones[zone] for zone in sorted({node.key[0] for node in self.cluster.nodes.values()})]

"""A cluster in memory for the defragmentation planner: pods are admitted by the model, and published as by an agent."""

import time

from berth_core.apis import reservation
from berth_core.apis.config.defrag import DefragSettings
from berth_core.apis.config.migration import MigrationSettings
from berth_core.kube import mergepatch, resources
from berth_core.numa import admission, encoding, holdings, machine, residents, shape
from berth_core.numa.machine import Policies, Policy, Stock, Zone
from berth_core.numa.refusals import Refusal
from berth_core.objects import pods
from berth_core.objects.records import timestamp
from berth_core.state import ClusterState
from berth_operator.makeroom.defrag.search_runner import SearchRunner
from berth_operator.makeroom.defrag.state import DefragState
from tests.support.memory_api import MemoryApi
from tests.support.objects import encoded, metadata, node_document, pod_document

GIB = 2**30
HOSTNAME = "kubernetes.io/hostname"
OWN_NAMESPACE = "berth"
LOOSE = {"skipCheckExpectedReplicas": True}
_READY = {"startTime": "2026-01-01T00:00:00Z", "conditions": [{"type": "Ready", "status": "True"}]}
_WAITING = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def pinned(cpu, memory=1, name="app"):
    return {"name": name, "image": "app:1", "resources": {"limits": {"cpu": str(cpu), "memory": f"{memory}Gi"}}}


class MemoryCluster:
    """Keeps a cluster state and an API in step. Each pod has a ReplicaSet of its own unless it names an `app`."""

    def __init__(self, migration=None, *, automatic=False, state_type=ClusterState, **defrag):
        self.migration = MigrationSettings.model_validate(LOOSE | (migration or {}))
        self.api = MemoryApi()
        self.documents = self.api.documents
        self.cluster_state = cluster = state_type(self.api, namespace=OWN_NAMESPACE, scheduler_name="berth")
        self.defrag_state = DefragState(cluster, DefragSettings.model_validate(defrag), self.migration)
        self.searches = SearchRunner(self.defrag_state, automatic=automatic)
        self.pods, self.nodes, self.jobs = cluster.pods, cluster.nodes, cluster.migration_jobs
        self.budgets, self.namespaces, self.owners = cluster.disruption_budgets, cluster.namespaces, cluster.owners
        self.topologies = cluster.topologies
        for store in cluster.stores:
            store.synced.set()
        self.machines, self.held, self._replicas = {}, {}, {}

    def node(self, name, *zones, policy=Policy.SINGLE_NUMA_NODE, scope="container", memory=16, labels=None, patch=None):
        """`zones` are their CPUs."""
        stocks = [{"cpu": Stock(cpus, cpus, cpus), "memory": Stock(*[memory * GIB] * 3)} for cpus in zones]
        policies = Policies(Policy(policy), machine.Scope(scope))
        self.machines[name] = machine.build(policies, [Zone(*pair) for pair in enumerate(stocks)])
        self.held[name] = {}
        size = {"status": {"allocatable": {"memory": f"{memory * len(zones)}Gi"}}}
        labels = {HOSTNAME: name} | (labels or {})
        self._store(self.nodes, node_document(name, cpu=str(sum(zones)), labels=labels, patch=size | (patch or {})))
        self.publish(name)

    def publish(self, node, *, listed=True):
        extra = residents.attributes(self.machines[node].layout, self.held[node]) if listed else None
        document = encoding.encode(node, self.machines[node], self.held[node], extra=extra)
        self._store(self.topologies, document | {"metadata": metadata(node)})

    def run(self, name, node, cpu, *, memory=1, app=None, bare=False, publish=True, patch=None, **spec):
        """The pod, or None if the node has no room for it."""
        app = app or name
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": f"uid-rs-{app}", "controller": True}
        own = {"metadata": {"labels": {"app": app}, "ownerReferences": [] if bare else [owner]}, "status": _READY}
        document = _pod(name, node, cpu, memory, spec, mergepatch.apply(own, patch or {}))
        pod = pods.decode(encoded(document))
        verdict = admission.admit(self.machines[node], shape.of(pod.spec))
        if isinstance(verdict, Refusal) or any(self.free(node)[n] < a for n, a in pod.spec.requests.items()):
            return None
        self.machines[node], self.held[node][pod.key] = verdict.settled
        self._scale(pod, +1)
        if publish:
            self.publish(node)
        return self._store(self.pods, document)

    def wait(self, cpu, *, name="large", memory=1, patch=None, **spec):
        return self._store(
            self.pods, _pod(name, "", cpu, memory, spec, mergepatch.apply({"status": _WAITING}, patch or {}))
        )

    def change(self, pod, patch):
        document = mergepatch.apply(self.documents["Pod", pod.key], patch)
        return self._store(self.pods, mergepatch.apply(document, {"metadata": metadata(pod.name)}))

    def delete(self, pod, *, publish=True):
        self.pods.remove(pod.key, pod.uid)
        del self.documents["Pod", pod.key]
        if not pod.node_name:
            return
        self._scale(pod, -1)
        node = pod.node_name
        self.machines[node] = holdings.release(self.machines[node], self.held[node].pop(pod.key))
        if publish:
            self.publish(node)

    def free(self, node):
        present = [pod.spec.requests for pod in self.pods.values() if pod.node_name == node]
        return {n: a - sum(each.get(n, 0) for each in present) for n, a in self.nodes.get(node).allocatable.items()}

    def budget(self, name, allowed, *apps):
        selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": apps}]}
        status = {"disruptionsAllowed": allowed}
        self.budgets.put(
            encoded({"metadata": metadata(name, "default"), "spec": {"selector": selector}, "status": status})
        )

    def job(self, document, **status):
        stamp = metadata(document["metadata"]["name"], creationTimestamp=timestamp(time.time()))
        return self._store(self.jobs, mergepatch.apply(document, {"metadata": stamp, "status": status}))

    def _scale(self, pod, change):
        if (owner := pod.controller) is not None:
            replicas = self._replicas[owner.uid] = self._replicas.get(owner.uid, 0) + change
            document = {"metadata": metadata(owner.name, pod.namespace, uid=owner.uid), "spec": {"replicas": replicas}}
            self._store(self.owners.stores[resources.REPLICA_SETS], document)

    def _store(self, store, document):
        key = store.put(encoded(document))
        self.api.add(store.resource, key, document)
        return store.get(key)


def _pod(name, node, cpu, memory, spec, patch):
    spec = {"schedulerName": "berth", "containers": [pinned(cpu, memory)]} | spec
    return pod_document(name, node=node, patch=mergepatch.apply({"spec": spec}, patch))


def placeholder_patch(namespace, job_uid="j"):
    """Makes a pod look like that job's placeholder, in any namespace."""
    text = reservation.encode(reservation.Reservation(job_uid=job_uid, victim="default/v", victim_uid="v", patience=1))
    name = reservation.placeholder_name(job_uid)
    return {"metadata": {"name": name, "namespace": namespace, "annotations": {reservation.RESERVATION: text}}}


def moves(proposal):
    return [(move.pod.name, move.target.name) for move in proposal.moves]

"""The whole WorkloadSpread controller over an API server in memory, to inject kills and faults on a virtual clock."""

import asyncio
import random
from collections import Counter

import msgspec

from berth_core.apis.config.workloadspread import WorkloadSpreadSettings
from berth_core.apis.workloadspread import names
from berth_core.kube.client import ApiError, Page
from berth_core.kube.dispatcher import Dispatcher
from berth_core.objects.records import timestamp
from berth_operator.framework.manager import Manager
from berth_operator.migration.controller import MigrationController
from berth_operator.migration.modes.surge.sweeper import SurgeSweeper
from berth_operator.workloadspread import controller, gate
from tests.support import migration_world
from tests.support.migration_world import JOBS, READY
from tests.support.objects import encoded, node_document, pod_document
from tests.support.spread import is_ready, spread, subset, workload

TRACKING = ["batch.kubernetes.io/job-tracking"]
REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "full"}]}
MOST_ON_SPOT = 3
_HASH = "pod-template-hash"


def _named(name):
    return {"metadata": {"name": name, "namespace": "default", "generation": 1}}


def _reference(owner):
    named = {key: owner["metadata"][key] for key in ("name", "uid")}
    return named | {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}


class World(migration_world.World):
    """A workload that keeps its pods, and a scheduler that binds them in the pools that are `open`.

    `admit(name, patch)` is an admission webhook on pods. Only a Deployment's world runs migrations.
    """

    def __init__(self, monkeypatch, kind, replicas, *, seed=0, open=("spot", "demand"), adaptive=None, pod=None):
        super().__init__(reservation={"fenceSeconds": 0}, enabled=kind == "Deployment")
        monkeypatch.setattr(gate, "BATCH", 3)
        self.kind, self.replicas, self.random, self._pod = kind, replicas, random.Random(seed), pod or {}
        self.objects |= {each: {} for each in ("workloadspreads", f"{kind.lower()}s")}
        self.delivered = dict.fromkeys(self.objects, 0)
        self.writes, self.most_on_spot, self.ready, self.on_write = 0, 0, [], self._count
        self.admit, self.events = lambda *_: None, []
        self.set_open(*open)
        rolling = {"rollingUpdate": {"maxSurge": 2}}
        self.owner = self.put(
            f"{kind.lower()}s", workload(replicas, kind=kind, pod=pod, strategy=rolling) | _named("web")
        )
        self._older = None
        if kind == "Deployment":
            self.owner = self._replica_set("h1")
        subsets = subset("spot", maxReplicas=MOST_ON_SPOT), subset("demand")
        adaptive = {"rescheduleCriticalSeconds": 2} | (adaptive or {})
        self.put("workloadspreads", spread(*subsets, kind=kind, adaptive=adaptive) | _named("web"))

    async def __aexit__(self, *_):
        await super().__aexit__()
        await asyncio.sleep(0.1)  # for the requests under way

    def start(self):
        self.api = _Server(self)
        cluster = Manager(
            self.api, Dispatcher(self.api), namespace="berth", scheduler_name="berth", now=self.now, clock=self.now
        )
        controller.WorkloadSpreadController(cluster, WorkloadSpreadSettings(), self.settings)
        if self.settings.enabled:
            MigrationController(cluster, self.settings)
            SurgeSweeper(cluster, cluster.migration_jobs)
        self._stores = cluster.stores
        for place, (kind, document, deleted) in enumerate(self.log):
            if place < self.delivered[kind]:
                self._deliver(kind, document, deleted)
        for store in cluster.stores:
            store.synced.set()
        self._task = asyncio.create_task(cluster.lead())

    def _deliver(self, kind, document, deleted):
        for store in (each for each in self._stores if each.resource.plural == kind):
            key = store.put(encoded(document))
            if deleted:
                store.remove(key, document["metadata"]["uid"])
            store.advance(int(document["metadata"]["resourceVersion"]))

    @property
    def pods(self):
        return self.objects["pods"]

    def subsets(self):
        return Counter(pod["metadata"]["labels"].get(names.SUBSET) for pod in self.pods.values())

    def nodes(self):
        return Counter(pod["spec"]["nodeName"] for pod in self.pods.values())

    def condition(self, kind):
        return {each["type"]: each for each in self.objects["workloadspreads"]["web"]["status"]["conditions"]}[kind]

    def _count(self, *_):
        labels = [pod["metadata"]["labels"] for pod in self.pods.values()]
        on_spot = Counter(each.get(_HASH) for each in labels if each.get(names.SUBSET) == "spot")
        self.most_on_spot = max([self.most_on_spot, *on_spot.values()])
        self.ready.append(sum(map(is_ready, self.pods.values())))

    def set_open(self, *pools):
        self.open = pools
        for pool in ("spot", "demand"):
            state = {"metadata": {"uid": f"uid-{pool}"}, "spec": {"unschedulable": pool not in pools}}
            self.put("nodes", node_document(pool, labels={"pool": pool}, patch=state))

    def _replica_set(self, revision):
        document = workload(self.replicas, kind="ReplicaSet") | _named(f"web-{revision}")
        document["metadata"]["ownerReferences"] = [_reference(self.objects["deployments"]["web"])]
        document["spec"]["template"]["metadata"]["labels"][_HASH] = revision
        return self.put("replicasets", document)

    def roll_out(self):
        """Two extra pods at a time."""
        self._older, self.owner = self.owner, self._replica_set("h2")

    def scale(self, replicas):
        self.replicas = replicas
        self.patch(f"{self.kind.lower()}s", "web", {"metadata": {"generation": 2}, "spec": {"replicas": replicas}})

    def _pods_of(self, owner):
        """In the order in which a ReplicaSet keeps them."""

        def worth(pod):
            return is_ready(pod), int(pod["metadata"].get("annotations", {}).get(names.DELETION_COST, 0))

        uid = owner and owner["metadata"]["uid"]
        own = [pod for pod in self.pods.values() if pod["metadata"]["ownerReferences"][0]["uid"] == uid]
        return sorted(own, key=worth, reverse=True)

    def create_pod(self, name):
        metadata = {"ownerReferences": [_reference(self.owner)], "creationTimestamp": timestamp(self.now())}
        metadata |= self.owner["spec"]["template"]["metadata"] | (
            {"finalizers": TRACKING} if self.kind == "Job" else {}
        )
        spec = {"schedulingGates": [{"name": names.GATE}]} | self._pod
        self.put("pods", pod_document(name, patch={"metadata": metadata, "spec": spec}))

    def keep_replicas(self):
        new, old = self._pods_of(self.owner), self._pods_of(self._older)
        kept = max(0, self.replicas - sum(map(is_ready, new)))
        ending = [pod for pod in self.pods.values() if "deletionTimestamp" in pod["metadata"]]
        for name in {pod["metadata"]["name"] for pod in (*new[self.replicas :], *old[kept:], *ending)}:
            self.remove("pods", name)
        for _ in range(min(self.replicas, self.replicas + 2 - len(old[:kept])) - len(new)):
            self.create_pod(f"web-{self.random.randrange(16**8):08x}")

    def schedule(self):
        for name, pod in list(self.pods.items()):
            if not (pod["spec"].get("schedulingGates") or pod["spec"]["nodeName"]):
                if (pool := pod["metadata"]["labels"].get(names.SUBSET, "demand")) in self.open:
                    self.patch("pods", name, {"spec": {"nodeName": pool}} | READY)
                elif "conditions" not in pod["status"]:
                    self.patch("pods", name, {"status": REFUSED})

    async def pass_time(self, seconds):
        for _ in range(seconds * 2):
            self.keep_replicas()
            self.schedule()
            await asyncio.sleep(0.5)

    def kill_after(self, number):
        """The write is stored, its reply is lost, and another replica leads at once."""

        def after(method, kind, *_):
            self.writes += method != "GET" and kind != "events"
            if self.writes == number:
                self.after = lambda *_: None
                self.kill()
                self.start()

        self.after = after

    def deleted(self):
        return [pod for kind, pod, deleted in self.log if deleted and kind == "pods"]


class _Server(migration_world._Server):
    async def request(self, method, path, body=None, params=None, **_):
        if method == "PATCH" and "/pods/" in path and not self.dead:
            self._world.admit(path.rpartition("/")[2], body)
        return b"{}" if params and "dryRun" in params else await super().request(method, path, body)

    async def documents(self, *_, **__):
        return []  # no autoscaler has posted an event

    async def pages(self, resource, *_, **__):
        await asyncio.sleep(0.005)
        self._world.requests.append(("LIST", resource.plural, "", ""))
        items = list(self._world.objects[resource.plural].values())
        yield msgspec.json.decode(encoded({"metadata": {}, "items": items}), type=Page)

    def _answer(self, method, kind, name, part, body):
        if (method, kind) == ("POST", "events"):
            self._world.events.append(body["reason"])
        if (method, kind, name) == ("POST", "pods", ""):
            body = body | {"spec": {"nodeName": ""} | body["spec"], "status": {}}
        if (method, kind) != ("POST", JOBS):
            return super()._answer(method, kind, name, part, body)
        if body["metadata"]["name"] in self._world.objects[JOBS]:
            raise ApiError(409, "already exists", reason="AlreadyExists")
        return self._world.put(JOBS, body)

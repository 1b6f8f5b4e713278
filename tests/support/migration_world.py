"""The whole migration controller over an API server in memory, to inject lag, kills and races on a virtual clock."""

import asyncio
import contextlib
import itertools
import json
import re

from berth_core.apis import reservation
from berth_core.apis.config.migration import MigrationSettings
from berth_core.kube import mergepatch, published
from berth_core.kube.client import Api, ApiError
from berth_core.kube.dispatcher import Dispatcher
from berth_core.objects.records import timestamp
from berth_operator.framework.manager import Manager
from berth_operator.migration.controller import MigrationController
from berth_operator.migration.modes.surge.sweeper import SurgeSweeper
from tests.support.migrations import is_available, job_document
from tests.support.objects import encoded, node_document, pod_document

JOBS = "podmigrationjobs"
READY = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
UNREADY = {"status": {"conditions": []}}
_PATH = re.compile(r"/apis?/(?:[^/]+/)?v1\w*/(?:namespaces/[^/]+/)?(\w+)(?:/([^/]+))?(?:/(\w+))?")


class World:
    """Workloads are ReplicaSets. `hook(method, kind, name, part)` runs before a request and `after` after it."""

    def __init__(self, **settings):
        quick = {"objectLimiters": {"workload": {"duration": "0"}}}
        self.settings = MigrationSettings.model_validate(mergepatch.apply(quick, settings))
        kinds = JOBS, "pods", "replicasets", "deployments", "nodes", "priorityclasses", "poddisruptionbudgets"
        self.objects = {kind: {} for kind in kinds}
        self.evictions, self.requests, self.log = [], [], []
        self.lagging, self.delivered = set(), dict.fromkeys(self.objects, 0)
        self.hook = self.after = self.on_write = lambda *_: None
        self._numbers, self._ticks = itertools.count(1), itertools.count()
        self._stores, self._task, self.api = {}, None, None

    def now(self):
        # Each reading is later, or a deadline between two ticks of the virtual clock would never come.
        return 1e6 + asyncio.get_running_loop().time() + next(self._ticks) * 1e-8

    async def __aenter__(self):
        self.settings = await published.resolve(_Server(self), self.settings)
        self.requests.clear()
        self.start()
        return self

    async def __aexit__(self, *_):
        self.kill()
        with contextlib.suppress(asyncio.CancelledError):
            await self._task

    def start(self):
        """A new leader. Its jobs are current, and its other caches lag as much as the last one's."""
        self.api = _Server(self)
        cluster = Manager(
            self.api, Dispatcher(self.api), namespace="berth", scheduler_name="berth", now=self.now, clock=self.now
        )
        MigrationController(cluster, self.settings)
        SurgeSweeper(cluster, cluster.migration_jobs)
        self._stores = {store.resource.plural: store for store in cluster.stores}
        self.delivered[JOBS] = len(self.log)
        for place, (kind, document, deleted) in enumerate(self.log):
            if place < self.delivered[kind]:
                self._deliver(kind, document, deleted)
        for store in self._stores.values():
            store.synced.set()
        self._task = asyncio.create_task(cluster.lead())

    def kill(self):
        self.api.dead = True
        self._stores = {}
        self._task.cancel()

    def catch_up(self, *kinds):
        self.lagging -= set(kinds)
        for kind in kinds:
            pending, self.delivered[kind] = self.log[self.delivered[kind] :], len(self.log)
            for each in pending:
                if each[0] == kind:
                    self._deliver(*each)

    def _deliver(self, kind, document, deleted):
        if (store := self._stores.get(kind)) is not None:
            key = store.put(encoded(document))
            if deleted:
                store.remove(key, document["metadata"]["uid"])

    def put(self, kind, document, *, deleted=False):
        number = next(self._numbers)
        first = {"uid": f"uid-{number}", "creationTimestamp": timestamp(self.now())}
        document = document | {"metadata": first | document["metadata"] | {"resourceVersion": str(number)}}
        self.objects[kind][document["metadata"]["name"]] = document
        if deleted:
            del self.objects[kind][document["metadata"]["name"]]
        self.log.append((kind, document, deleted))
        self.on_write(kind, document)
        if kind not in self.lagging:
            self.catch_up(kind)
        return document

    def patch(self, kind, name, body):
        return self.put(kind, mergepatch.apply(self.objects[kind][name], body))

    def remove(self, kind, name):
        self.put(kind, self.objects[kind][name], deleted=True)

    def deploy(self, name, replicas, nodes=("n1",)):
        self.put("replicasets", {"metadata": {"name": name, "namespace": "default"}, "spec": {"replicas": replicas}})
        return [self.add_pod(name, nodes[n % len(nodes)]) for n in range(replicas)]

    def add_pod(self, app, node="n1", *, ready=True):
        uid, name = self.objects["replicasets"][app]["metadata"]["uid"], f"{app}-{next(self._numbers)}"
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": uid, "controller": True}
        metadata = {"ownerReferences": [owner], "labels": {"app": app}}
        self.put("pods", pod_document(name, node=node, patch={"metadata": metadata} | (READY if ready else {})))
        return name

    def pods_of(self, app):
        return {name: pod for name, pod in self.objects["pods"].items() if pod["metadata"]["labels"].get("app") == app}

    def placeholders(self):
        return [name for name, pod in self.objects["pods"].items() if reservation.LABEL in pod["metadata"]["labels"]]

    def give_room(self, node):
        """A node joins, and the one placeholder starts on it."""
        (name,) = self.placeholders()
        self.put("nodes", node_document(node))
        self.patch("pods", name, {"spec": {"nodeName": node}, "status": {"phase": "Running"}})
        return name

    def available(self, app):
        return sum(map(is_available, self.pods_of(app).values()))

    def migrate(self, pod, **spec):
        name = f"job-{next(self._numbers)}"
        self.put(JOBS, job_document(name, "default", pod, **spec))
        return name

    def abort(self, job):
        self.patch(JOBS, job, {"status": {"phase": "Aborted"}})

    def state(self, job):
        status = self.objects[JOBS][job].get("status", {})
        return status.get("phase"), status.get("reason")

    @property
    def evicted(self):
        return [name for name, _ in self.evictions]


class _Server:
    get = Api.get

    def __init__(self, world):
        self._world, self.dead = world, False

    async def request(self, method, path, body=None, **_):
        world, call = self._world, (method, *_PATH.fullmatch(path).groups(""))
        await asyncio.sleep(0.005)
        if not self.dead:
            world.hook(*call)
        if self.dead:
            raise ApiError(400, "the process is dead")
        world.requests.append(call)
        reply = self._answer(*call, body)
        world.after(*call)
        await asyncio.sleep(0.005)
        return json.dumps(reply).encode()

    def _answer(self, method, kind, name, part, body):
        world = self._world
        if not name:
            return world.put(kind, body) if kind == "pods" else body
        if (found := world.objects.get(kind, {}).get(name)) is None:
            raise ApiError(404, "not found")
        if method == "GET":
            return found
        options = body.get("deleteOptions", body)
        wanted = options.get("preconditions") or body["metadata"]
        for field, message in (("resourceVersion", "the object has been modified"), ("uid", "UID in precondition")):
            if wanted.get(field, found["metadata"][field]) != found["metadata"][field]:
                raise ApiError(409, message)
        if method == "PATCH":
            return world.patch(kind, name, body)
        if method == "DELETE":
            return world.remove(kind, name)
        assert part == "eviction"
        if not options.get("dryRun"):
            world.evictions.append((name, world.now()))
            world.patch(kind, name, {"metadata": {"deletionTimestamp": timestamp(world.now())}})
        return {}

"""The UnitedDeployment controller, but for its writes, in a cluster that is made up, on an injected clock.

Each `tick` is a second: the controller makes a pass, and then workloads, scheduler and kubelets act once.
"""

import itertools
from collections import Counter
from types import SimpleNamespace

import msgspec

from berth_core.apis.conditions import health_of
from berth_core.apis.config.uniteddeployment import UnitedDeploymentSettings
from berth_core.apis.uniteddeployment import kinds, names, records
from berth_core.apis.uniteddeployment.statusmodels import UnitedDeploymentStatus
from berth_core.apis.workloadspread.names import DELETION_COST
from berth_core.kube import mergepatch
from berth_core.kube.resources import CONTROLLER_REVISIONS, NODES, PODS, UNITED_DEPLOYMENTS
from berth_core.objects.records import timestamp
from berth_operator.framework.manager import Manager
from berth_operator.uniteddeployment import status
from berth_operator.uniteddeployment.controller import UnitedDeploymentController
from berth_operator.uniteddeployment.plan import WorkloadAction
from berth_operator.uniteddeployment.template import revisions
from tests.support import objects
from tests.support.united import pod_template

START = 1_800_000_000
BAD_IMAGE = "app:bad"
HUGE_IMAGE = "app:huge"
"""Its pods ask for more CPUs than any node has."""
_IDLE = SimpleNamespace(track=lambda store: None, overlay=lambda uid, stored: stored, busy=lambda uid: True)


class _Controller(UnitedDeploymentController):
    def changed(self, key):
        self.manager.api.woken.append(key)


class Simulation:
    """`nodes` maps a name to how many pods fit on it. The name's first letter is its pool."""

    def __init__(self, nodes, *documents, ready_after=2):
        self.now, self.ready_after, self.events = START, ready_after, []
        self.live, self.pods, self.sizes, self.dead, self.tainted = {}, {}, {}, set(), set()
        self.plans, self.outcomes, self._versions = {}, [], itertools.count(1)
        self.woken, self.manager = [], None
        for name, size in nodes.items():
            self.add_node(name, size)
        self.restart()
        for document in documents:
            self.put(UNITED_DEPLOYMENTS, document)

    def restart(self):
        """The operator starts anew, and knows only what is stored."""
        clocks = dict.fromkeys(("now", "clock"), lambda: self.now)
        self.manager = Manager(self, _IDLE, namespace="berth", scheduler_name="berth", **clocks)
        self._controller = _Controller(self.manager, UnitedDeploymentSettings())
        self._stores = {store.resource: store for store in self.manager.stores}
        for (resource, _), document in self.live.items():
            self._stores[resource].put(msgspec.json.encode(document))
        for store in self._stores.values():
            store.served = True
            store.synced.set()
        self._controller.start()

    async def get(self, resource, key):
        return msgspec.json.decode(msgspec.json.encode(self.live.get((resource, key.rpartition("/")[2]))))

    async def documents(self, *_, fields):
        return [event for event in self.events if fields.endswith(f"reason={event['reason']}")]

    def put(self, resource, document):
        name, version = document["metadata"]["name"], next(self._versions)
        identity = {"uid": f"uid-{name}-{version}", "generation": 1} | (
            {} if resource == NODES else {"namespace": "default"}
        )
        metadata = identity | document["metadata"] | {"resourceVersion": str(version)}
        self.live[resource, name] = document = document | {"metadata": metadata}
        if self.manager is not None:
            self._stores[resource].put(msgspec.json.encode(document))

    def delete(self, resource, name):
        uid = self.live.pop((resource, name))["metadata"]["uid"]
        self._stores[resource].remove(name if resource == NODES else f"default/{name}", uid)

    def add_node(self, name, size, *, ready=True, taint=""):
        self.sizes[name] = size
        (self.tainted.add if taint else self.tainted.discard)(name)
        spec = {"spec": {"taints": [{"key": taint, "effect": "NoSchedule"}] if taint else []}}
        (self.dead.discard if ready else self.dead.add)(name)
        self.put(NODES, objects.node_document(name, labels={"pool": name[0]}, cpu=str(size), ready=ready, patch=spec))

    def taint(self, name, key):
        self.add_node(name, self.sizes[name], taint=key)

    def set_ready(self, name, *, ready):
        self.add_node(name, self.sizes[name], ready=ready)

    def edit(self, name="web", *, annotations=None, **spec):
        old = self.live[UNITED_DEPLOYMENTS, name]
        metadata = {"generation": old["metadata"]["generation"] + bool(spec), "annotations": annotations or {}}
        self.put(UNITED_DEPLOYMENTS, mergepatch.apply(old, {"metadata": metadata, "spec": spec}))

    def set_image(self, image):
        [field] = self.live[UNITED_DEPLOYMENTS, "web"]["spec"]["template"]
        template = pod_template(image=image)
        if image == HUGE_IMAGE:
            template["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "1000"
        self.edit(template={field: {"spec": {"template": template}}})

    def status(self, name="web"):
        return UnitedDeploymentStatus.read(self.live[UNITED_DEPLOYMENTS, name].get("status"))

    def health(self):
        return health_of(self.status().conditions)[:2]

    def split(self, name="web"):
        return tuple(self.status(name).subset_replicas.values())

    def running(self):
        return [pod for pod in self.pods.values() if not pod.terminating]

    def ready(self):
        return sum(pod.ready for pod in self.running())

    def images(self):
        """By subset, such as {"a": "1", "b": "1,2"}."""
        tags = sorted({(pod.subset, pod.image.partition(":")[2]) for pod in self.running()})
        return {
            subset: ",".join(tag for _, tag in each) for subset, each in itertools.groupby(tags, lambda pair: pair[0])
        }

    def run(self, seconds, each=lambda: None):
        for _ in range(seconds):
            self.tick()
            each()
        return self

    def tick(self):
        self.now += 1
        self.reconcile_all()
        for (resource, _), workload in list(self.live.items()):
            if resource in (kinds.DEPLOYMENT.resource, kinds.STATEFUL_SET.resource):
                self._control(resource, workload)

    def reconcile_all(self):
        for ud in list(self._controller.objects.values()):
            self._reconcile(ud)

    def _reconcile(self, ud):
        try:
            self._controller.decide(ud).send(None)  # nothing here makes it wait
        except StopIteration as ended:
            snapshot, plan = ended.value
        self.plans[ud.name] = plan
        if not plan.history.stored:
            self.put(CONTROLLER_REVISIONS, revisions.document(ud, plan.checked, plan.history))
        for pod, cost in plan.costs:
            self.pods[pod.name].cost = cost
        digests = {step.rendering.subset: self._write(ud, step) for step in plan.steps}
        for workload, replicas in plan.retiring:
            self._store(
                workload.kind.resource,
                workload.name,
                lambda old, n=replicas: mergepatch.apply(old, {"spec": {"replicas": n}}),
            )
        for workload in plan.surplus:
            self.delete(workload.kind.resource, workload.name)
            for pod in [each for each in self.pods.values() if each.workload == workload.uid]:
                self._end(pod)
        self.outcomes += [(self.now - START, step.failback.outcome) for step in plan.steps if step.failback.outcome]
        written = status.after(snapshot, plan, digests, None).document()
        if written != ud.stored_status:
            self.put(UNITED_DEPLOYMENTS, self.live[UNITED_DEPLOYMENTS, ud.name] | {"status": written})

    def _write(self, ud, step):
        wanted, resource = step.rendering, step.rendering.kind.resource
        for pod in step.state.abandoned:
            self._end(self.pods[pod.name])
        for pod in step.blocking:
            self._end(self.pods[pod.name])
        for pod, value in step.state.kept.relabel:
            self.pods[pod.name].labels[names.RESERVED] = value
        if step.action is WorkloadAction.NONE:
            return step.digest
        if step.action is WorkloadAction.CREATE:
            self.put(resource, wanted.created(ud, step.name))
        elif step.action is WorkloadAction.SCALE:
            self._store(resource, step.name, lambda old: mergepatch.apply(old, {"spec": wanted.scale()}))
        else:
            self._store(resource, step.name, wanted.over)
        return wanted.digest(records.decode_workload(wanted.kind, msgspec.json.encode(self.live[resource, step.name])))

    def _store(self, resource, name, change):
        old = self.live[resource, name]
        self.put(
            resource, mergepatch.apply(change(old), {"metadata": {"generation": old["metadata"]["generation"] + 1}})
        )

    def _control(self, resource, workload):
        spec, uid = workload["spec"], workload["metadata"]["uid"]
        newest = names.digest(spec["template"], 8)
        if resource == kinds.DEPLOYMENT.resource:
            self._as_deployment(workload, newest)
        else:
            self._as_stateful_set(workload, newest)
        for pod in [each for each in self.pods.values() if each.workload == uid]:
            self._advance(pod)
        own = [pod for pod in self.running() if pod.workload == uid]
        observed = {
            "observedGeneration": workload["metadata"]["generation"],
            "replicas": len(own),
            "readyReplicas": sum(pod.ready for pod in own),
            "updatedReplicas": sum(pod.hash == newest for pod in own),
        } | ({} if resource == kinds.DEPLOYMENT.resource else {"updateRevision": newest})
        if observed != workload.get("status"):
            self.put(resource, workload | {"status": observed})

    def _as_deployment(self, workload, newest):
        """A rollout surges by one, and takes no ready pod down early, unless it recreates them all."""
        name, replicas = workload["metadata"]["name"], workload["spec"]["replicas"]
        own = [pod for pod in self.running() if pod.workload == workload["metadata"]["uid"]]
        paused = workload["spec"].get("paused")
        own.sort(key=lambda pod: (pod.ready, bool(pod.node), int(pod.cost or 0), pod.hash == newest))
        old = [pod for pod in own if pod.hash != newest and not paused]
        while old and kinds.dig(workload["spec"], ("strategy", "type")) == "Recreate":
            self._end(old[0])
            own.remove(old.pop(0))
        if old and (not old[0].ready or sum(pod.ready for pod in own) > replicas):
            self._end(old[0])
            own.remove(old.pop(0))
        wanted = replicas + bool(old or (paused and len(own) > replicas))
        for pod in own[: max(0, len(own) - wanted)]:
            self._end(pod)
        for _ in range(wanted - len(own)):
            owner = {"kind": "ReplicaSet", "name": f"{name}-{newest}", "uid": f"{name}-{newest}"}
            self._create(f"{name}-{next(self._versions)}", workload, owner, {"pod-template-hash": newest})

    def _as_stateful_set(self, workload, newest):
        meta, spec = workload["metadata"], workload["spec"]
        wanted = [f"{meta['name']}-{index}" for index in range(spec["replicas"])]
        own = [pod for pod in self.running() if pod.workload == meta["uid"]]
        partition = kinds.dig(spec, ("updateStrategy", "rollingUpdate", "partition")) or 0
        old = [pod for pod in own if pod.hash != newest and pod.name in wanted[partition:]]
        if old and len(own) >= len(wanted) and all(pod.ready for pod in own):
            self._end(max(old, key=lambda pod: pod.name))
        for pod in own:
            if pod.name not in wanted:
                self._end(pod)
        for name in wanted:
            if name not in self.pods:
                owner = {"kind": "StatefulSet", "name": meta["name"], "uid": meta["uid"]}
                self._create(name, workload, owner, {"controller-revision-hash": newest})

    def _create(self, name, workload, owner, labels):
        template = workload["spec"]["template"]
        self.pods[name] = SimpleNamespace(
            name=name,
            workload=workload["metadata"]["uid"],
            owner=owner | {"controller": True},
            labels=template["metadata"]["labels"] | labels,
            subset=template["metadata"]["labels"][names.SUBSET],
            annotations=template["metadata"].get("annotations", {}),
            spec=template["spec"],
            image=template["spec"]["containers"][0]["image"],
            hash=next(iter(labels.values())),
            created=self.now,
            node="",
            since=self.now,
            ready=False,
            terminating=False,
            cost=None,
            published=None,
        )

    def _end(self, pod):
        pod.terminating = True
        self._advance(pod)

    def _advance(self, pod):
        if pod.terminating and pod.node not in self.dead:
            del self.pods[pod.name]
            if pod.published:
                self.delete(PODS, pod.name)
            return
        if not pod.node and pod.image != HUGE_IMAGE:
            used = Counter(each.node for each in self.pods.values())
            free = (name for name, size in self.sizes.items() if name[0] == pod.subset and used[name] < size)
            pod.node, pod.since = next((name for name in free if name not in self.dead | self.tainted), ""), self.now
        runs = bool(pod.node) and pod.node not in self.dead and pod.image != BAD_IMAGE
        pod.ready = runs and self.now >= pod.since + self.ready_after
        if (state := (pod.node, pod.ready, pod.terminating, dict(pod.labels), pod.cost)) != pod.published:
            pod.published = state
            self.put(PODS, self._document(pod))

    def _document(self, pod):
        refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"}
        ready = {"type": "Ready", "status": str(pod.ready), "lastTransitionTime": timestamp(self.now)}
        metadata = {
            "name": pod.name,
            "uid": f"uid-{pod.name}-{pod.created}",
            "labels": pod.labels,
            "annotations": pod.annotations | ({DELETION_COST: pod.cost} if pod.cost else {}),
            "ownerReferences": [pod.owner],
            "creationTimestamp": timestamp(pod.created),
            "deletionTimestamp": timestamp(self.now) if pod.terminating else None,
        }
        conditions = {"phase": "Running", "conditions": [ready]} if pod.node else {"conditions": [refused]}
        return {"metadata": metadata, "spec": pod.spec | {"nodeName": pod.node}, "status": conditions}

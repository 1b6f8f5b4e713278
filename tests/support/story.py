"""Makes up a soak's history, a step at a time, for tests of its judges."""

import itertools

from berth_core.kube import mergepatch
from tests.soak import fleet, judges
from tests.soak.history import History, Note, Request

BERTH, REPLICA_SET, KUBECTL = "berth-operator", "replicaset-controller", "kubectl"


class Story:
    """Begins with nodes a1, a2, b1 and b2 of 4 CPUs in zones a and b, and the Deployment shop/web, whole.

    Its pods are web-0, web-1 and so on, on `nodes`. A name stands for one object, and is its UID too. Each step takes
    10 ms. `template` is as for `fleet.pod_template`.
    """

    def __init__(self, nodes=("a1", "b1"), *, budget=None, **template):
        self.time, self.events, self.requests, self.notes = 1000.0, [], [], []
        self._objects, self._versions = {}, itertools.count(1)
        self._template = fleet.pod_template("shop/web", **template)
        for name in ("a1", "a2", "b1", "b2"):
            labels = {"app": None, "pool": "on-demand", fleet.ZONE: name[0], fleet.HOST: name}
            self.put(name, "Node", {"namespace": None, "labels": labels}, spec={}, status={"allocatable": {"cpu": "4"}})
        self.put("web", "Deployment", spec={"replicas": len(nodes)})
        self.put("web-rs", "ReplicaSet", self.owned_by("web"), spec={"replicas": len(nodes)})
        if budget:
            self.put("web-budget", "PodDisruptionBudget", spec=budget)
        for number, node in enumerate(nodes):
            self.start(f"web-{number}", node)
        self.wait(60)

    def history(self):
        return History(self.events, self.requests, [*self.notes, Note("action", "the end", self.time)])

    def finish(self, pod, *, hand_over_first=True):
        """The rest of a surge, whose replacement is Ready."""
        if hand_over_first:
            self.hand_over(pod)
            self.remove(pod, REPLICA_SET)
        else:
            self.remove(pod, BERTH)
            self.hand_over(pod)
        self.end(pod)

    def verdict(self):
        """The text of the violations, by invariant, of those that were broken."""
        found = judges.judge(self.history())
        return {name: "\n".join(each.text for each in violations) for name, violations in found.items() if violations}

    def wait(self, seconds, kind="", **data):
        """Let time pass, perhaps under a note of that kind."""
        if kind:
            self.notes.append(Note(kind, kind, self.time, self.time + seconds, len(self.events), data))
        self.time += seconds

    def put(self, name, kind, metadata=None, **fields):
        base = {"name": name, "uid": name, "namespace": "shop", "labels": {"app": "web"}}
        self._objects[name] = {"kind": kind, "metadata": mergepatch.apply(base, metadata or {})}
        self.change(name, **fields)

    def change(self, name, event="MODIFIED", **patch):
        self.time += 0.01
        stamp = {"metadata": {"resourceVersion": str(next(self._versions))}}
        self._objects[name] = mergepatch.apply(mergepatch.apply(self._objects[name], patch), stamp)
        self.events.append((self.time, event, self._objects[name]))

    def owned_by(self, owner):
        return {"ownerReferences": [{"kind": self._objects[owner]["kind"], "uid": owner, "controller": True}]}

    def start(self, name, node, *, ready=True, owner="web-rs", metadata=None):
        own = self.owned_by(owner) | {"labels": {"pod-template-hash": "1"}} | (metadata or {})
        self.put(name, "Pod", own, spec=self._template["spec"] | {"nodeName": node})
        self.ready(name, ready)

    def ready(self, name, ready=True):
        self.change(name, status={"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]})

    def request(self, who, verb, resource, name, code=200, **more):
        self.time += 0.01
        user = who if who == BERTH else "admin"
        self.requests.append(Request(self.time, user, who, verb, resource, f"shop/{name}", code, **more))

    def remove(self, name, by, code=200, *, evicts=False):
        self.request(by, *(("create", "pods/eviction") if evicts else ("delete", "pods")), name, code)
        self.change(name, metadata={"deletionTimestamp": "now"})
        self.change(name, "DELETED")

    def job(self, pod, mode="SurgeFirst"):
        """Begin the job `move-POD`."""
        spec = {"podRef": {"namespace": "shop", "name": pod}, "mode": mode}
        self.put(f"move-{pod}", "PodMigrationJob", {"namespace": None, "labels": None}, spec=spec)
        self.change(f"move-{pod}", status={"phase": "Running"})

    def end(self, pod, phase="Succeeded", **status):
        self.change(f"move-{pod}", status={"phase": phase} | status)

    def surge(self, pod, node, *, ready=True):
        """Begin a job, and start its replacement `new-POD`."""
        self.job(pod)
        self.start(f"new-{pod}", node, ready=ready, owner="web", metadata={"annotations": {"berth.dev/replaces": pod}})

    def hand_over(self, pod):
        self.change(f"new-{pod}", metadata=self.owned_by("web-rs"))

    def scale(self, replicas, *names):
        for name in names or ("web", "web-rs"):
            self.change(name, spec={"replicas": replicas})

    def taint(self, node, key=None, value=""):
        self.change(node, spec={"taints": [{"key": key, "value": value, "effect": "NoSchedule"}] if key else None})

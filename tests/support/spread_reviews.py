"""A WorkloadSpread whose decisions a test takes one at a time, on an injected clock."""

import itertools

from berth_core.apis.podmigrationjob import jobs
from berth_core.apis.workloadspread import names, records
from berth_core.apis.workloadspread.statusmodels import WorkloadSpreadStatus
from berth_core.kube import mergepatch
from berth_core.objects import pods
from berth_core.objects.records import seconds
from berth_operator.subsets.snapshot import NodeRoom
from berth_operator.workloadspread import checked_spec, choice, pod_patch, returns, review, spread_pods, status, target
from tests.support import objects
from tests.support.spread import spread, workload

CREATED = "2026-01-01T00:00:00Z"
REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "full"}]}
FAILBACK = {"rescheduleCriticalSeconds": 30, "failback": {"afterSeconds": 100, "maxSurge": 3}}


class Reviews:
    """A spread, its workload's pods and two nodes. `room` is the node that the fit function finds, if any."""

    def __init__(self, *subsets, replicas=10, kind="Deployment", gated=True, strategy=None, **spec):
        document = spread(*subsets, kind=kind, **spec)
        document["metadata"] = objects.metadata("web", "default", creationTimestamp=CREATED, generation=1)
        self.spread = records.decode_spread(objects.encoded(document))
        self.workload = workload(replicas, kind=kind, gated=gated, strategy=strategy)
        self.workload["metadata"] = objects.metadata("web", "default")
        self.target = target.read(self.spread.target, self.workload, checked_spec.read(self.spread.spec))
        self.nodes = {pool: objects.node(pool, labels={"pool": pool}) for pool in ("spot", "demand")}
        self.documents, self.jobs, self.memory, self.status = {}, [], {}, WorkloadSpreadStatus()
        self.room_for, self.lost, self.outage = 100, set(), False
        self.now, self.room, self._numbers = seconds(CREATED), None, itertools.count()

    def find(self, _):
        return self.room

    def eligible(self, node, _):
        return node == self.room

    def last_loss(self, _):
        return 0.0

    def rooms(self, _):
        return [NodeRoom(self.room, self.room_for, 0.0)] if self.room else []

    def add(self, count, node="", revision="h1", **spec):
        for _ in range(count):
            name = f"web-{next(self._numbers)}"
            labels = {"pod-template-hash": revision}
            self.documents[name] = objects.pod_document(
                name, node=node, patch={"metadata": {"labels": labels}, "spec": spec}
            )

    def arrive(self, count, *, stuck=(), revision="h1"):
        """Gated pods are created, released, and bound unless their subset is in `stuck`."""
        self.add(count, revision=revision, schedulingGates=[{"name": names.GATE}])
        skipped = {each.name for each in self.status.subset_statuses if each.skipped}
        counted = self.grouped_pods().revisions[revision]
        for chosen in choice.choose(self.target, counted, skipped, dict.fromkeys(pod.uid for pod in counted.gated), {}):
            into = self.target.checked.subsets[chosen.subset]
            self.patch(
                chosen.pod, pod_patch.placed(self.documents[chosen.pod.name], "web", into, chosen.how, chosen.cost)
            )
            self.patch(chosen.pod, {"status": REFUSED} if into.name in stuck else {"spec": {"nodeName": into.name}})

    def patch(self, pod, body):
        self.documents[pod.name] = mergepatch.apply(self.documents[pod.name], body)

    def grouped_pods(self):
        present = [pods.decode(objects.encoded(each)) for each in self.documents.values()]
        return spread_pods.group("web", self.target, present, self.nodes.get)

    def split(self):
        return tuple(len(self.grouped_pods().members(name)) for name in self.target.checked.subsets)

    def review(self, after=0, taken=()):
        self.now += after
        snapshot = review.SpreadSnapshot(
            spread=self.spread,
            before=self.status,
            target=self.target,
            pods=self.grouped_pods(),
            jobs=self.jobs,
            nodes=self,
            now=self.now,
            lost=self.lost,
            outage=self.outage,
            is_taken=lambda place: place in taken,
        )
        found = review.decide(snapshot, self.memory)
        plan = returns.decide(snapshot, found)
        self.memory = found.memory
        self.status = WorkloadSpreadStatus.read(status.after(snapshot, found, plan).document())
        return found, plan

    def run_jobs(self, plan, **job_status):
        self.jobs = []
        for pod, to, _ in plan.moves:
            marks = {names.FAILBACK_TO: to, names.FAILBACK_STEP: plan.steps[to].status.stepped_at}
            document = jobs.document(pod.name, pod.key, pod.uid, ttl="1m", annotations=marks)
            self.jobs.append(jobs.decode(objects.encoded(document | {"status": job_status})))

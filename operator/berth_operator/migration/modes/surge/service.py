"""Detaches pods from their ReplicaSets, and gives them back however their jobs end."""

from collections.abc import Collection

from berth_core.apis import surge
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import SAFE_TO_EVICT, WAIT_BEFORE, Mode
from berth_core.apis.reservation import Watermark
from berth_core.apis.surge import REPLACES, Surge, surge_of
from berth_core.kube import reading
from berth_core.kube.resources import PODS, REPLICA_SETS
from berth_core.objects import workloads
from berth_core.objects.pods import Pod
from berth_core.objects.records import Owner
from berth_core.objects.workloads import WorkloadObject
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.migration.modes.surge import obstacles
from berth_operator.migration.modes.surge.decisions import SurgeState
from berth_operator.moves.ordering import DELETION_COST, HIGHEST_COST


class Surges(Controller):
    """The reads and writes of all surges. Each write raises `ApiError` if it must be tried again."""

    name, workers = "surge", 8

    def __init__(self, cluster: Manager) -> None:
        super().__init__(cluster)
        self._cluster, self._owners, self._now = cluster, cluster.owners, cluster.now
        self._detached = cluster.pods.index(lambda pod: (None, pod.namespace) if surge_of(pod) else ())
        """By namespace, and all under None."""
        self._replacing = cluster.pods.index(_replaced)
        self._claiming: set[str] = set()

    def start(self) -> None:
        self.watch(self._cluster.pods, lambda pod: [pod.key] if surge_of(pod) else ())
        self._cluster.migration_jobs.subscribe(self._job_changed)

    def state(
        self, pod: Pod, found: Surge, deployment: WorkloadObject, *, like_for_like: bool, may_stay: bool
    ) -> SurgeState:
        cluster, replicas = self._cluster, self._replicas(deployment)
        detached = [each for each in self._owners.pods_of(deployment) if each.uid != pod.uid]
        owner = Owner(REPLICA_SETS.api_version, REPLICA_SETS.kind, found.replica_set, found.replica_set_uid)
        return SurgeState(
            now=self._now(),
            pod=pod,
            surge=found,
            deployment=deployment,
            replica_set=self._owners.known(pod.namespace, owner),
            replicas=replicas,
            detached=detached,
            taken=self._claiming,
            like_for_like=like_for_like,
            may_stay=may_stay,
            repels=lambda replacement: obstacles.repels(
                pod, replacement, [*replicas, *detached], map(cluster.capacity.node_info, cluster.nodes.values())
            ),
        )

    def replacements(self, namespace: str, pod_uid: str) -> Collection[Pod]:
        return self._replacing[namespace, pod_uid]

    def others_advance(self, pod: Pod) -> bool:
        """Whether another surge in the namespace has its replacement placed, and so will soon free what it takes."""
        others = (each for each in self._detached[pod.namespace] if each.uid != pod.uid)
        return any(new.node_name for each in others for new in self.replacements(each.namespace, each.uid))

    async def detach(self, job: Job, pod: Pod, deployment: WorkloadObject) -> None:
        found = await reading.whole(self._cluster.api, PODS, pod)
        # Otherwise the watch is about to show the change, which wakes the job.
        if found is None or pod.controller is None or found.record.version != pod.version:
            return
        replicas = self._replicas(deployment)
        # The mark also lets cluster-autoscaler destroy an emptyDir, which a job that waits has not been allowed yet.
        keeps_data = pod.spec.has_empty_dir and WAIT_BEFORE in job.annotations
        record = Surge(
            job=job.key,
            job_uid=job.uid,
            pod_uid=pod.uid,
            replica_set=pod.controller.name,
            replica_set_uid=pod.controller.uid,
            mark=Watermark.after(replicas),
            since=self._now(),
            available=self._available(deployment, replicas),
            marked_safe=SAFE_TO_EVICT not in pod.annotations and not keeps_data,
        )
        patch = surge.detachment(found.document, record, deployment.name, deployment.uid)
        await self._cluster.patch(PODS, found.record, patch, if_unchanged=True)

    async def claim(self, replacement: Pod, pod: Pod) -> None:
        self._claiming.add(replacement.uid)
        try:
            await self._cluster.patch(PODS, replacement, {"metadata": {"annotations": {REPLACES: pod.uid}}})
        finally:
            self._claiming.discard(replacement.uid)

    async def give_back(self, pod: Pod) -> None:
        """The ReplicaSet then has one pod too many. The lowest deletion cost makes it choose the replacement."""
        record = surge_of(pod)
        if record is None or pod.terminating:
            return
        deployment = self._owners.controller(pod)
        unclaimed = [each for each in self._replicas(deployment) if record.awaits(each)] if deployment else []
        for each in list(self.replacements(pod.namespace, pod.uid)) or unclaimed[:1]:
            cheapest = {DELETION_COST: str(-HIGHEST_COST), REPLACES: "nothing"}
            await self._cluster.patch(PODS, each, {"metadata": {"annotations": cheapest}})
        if found := await reading.whole(self._cluster.api, PODS, pod):
            await self._cluster.patch(PODS, found.record, surge.reattachment(found.document, record), if_unchanged=True)

    def _available(self, deployment: WorkloadObject, replicas: Collection[Pod]) -> int:
        """A detached pod and its replacement count as one."""
        up = {pod.uid for pod in self._owners.pods_of(deployment) if workloads.available(pod)}
        return len(up) + sum(workloads.available(pod) and pod.annotations.get(REPLACES) not in up for pod in replicas)

    def _replicas(self, deployment: WorkloadObject) -> list[Pod]:
        return [pod for each in self._owners.replica_sets_of(deployment) for pod in self._owners.pods_of(each)]

    async def reconcile(self, key: str) -> None:
        """Give a detached pod back if its job is paused, ended or deleted."""
        pod = self._cluster.pods.get(key)
        if pod is not None and (record := surge_of(pod)):
            job = self._cluster.migration_jobs.get(record.job)
            if job is None or job.uid != record.job_uid or _surging(job) != key:
                await self.give_back(pod)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old is not None and (key := _surging(old)) and not (new and _surging(new)):
            self.queue.add(key)


def _surging(job: Job) -> str:
    """The key of the pod that the job may keep detached."""
    admission = job.admission if job.running and not job.paused else None
    return admission.pod if admission and admission.mode is Mode.SURGE_FIRST else ""


def _replaced(pod: Pod) -> tuple[tuple[str, str], ...]:
    uid = pod.annotations.get(REPLACES)
    return ((pod.namespace, uid),) if uid and not pod.terminating else ()

"""Removes what surges have left on pods, however their jobs ended. It runs even while migration is switched off."""

from berth_core.apis import surge
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.kube import reading
from berth_core.kube.resources import PODS
from berth_core.objects.pods import Pod
from berth_core.runtime.store import Store
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.migration.modes.surge import attempts, detached, documents
from berth_operator.migration.modes.surge.replacements import LOOK_AGAIN, Replacements


class SurgeSweeper(Controller):
    """Reconciles the pods that carry a surge's marks. `jobs` is None while migration is off."""

    name, workers = "surge", 8

    def __init__(self, manager: Manager, jobs: Store[Job] | None) -> None:
        super().__init__(manager)
        self._jobs, self._replacements = jobs, manager.shared(Replacements)
        self._detached = manager.pods.index(lambda pod: (pod.uid,) if detached.read(pod) else ())

    def start(self) -> None:
        self.watch(self.manager.pods, self._concerned_by)
        if self._jobs is not None:
            self.watch(self._jobs, self._pods_of)

    async def reconcile(self, key: str) -> None:
        if (pod := self.manager.pods.get(key)) is None or pod.terminating:
            return
        if mark := surge.mark_of(pod):
            job = self._jobs.get(mark.job) if self._jobs is not None else None
            needed = attempts.needs(job, mark) and surge.surge_of(pod)
            if not needed and (kept := await self._replacements.dispose(pod)):
                self.queue.add_after(key, kept.again_in)
        elif found := detached.read(pod):
            await self._give_back(pod, found)
        elif surge.has_lowest_cost(pod) and not self._is_being_removed(pod):
            await self._restore_cost(pod)

    async def _restore_cost(self, pod: Pod) -> None:
        """Give the pod its own deletion cost back, unless its ReplicaSet has yet to choose a pod to remove."""
        choosing = bool(self._detached[pod.annotations.get(surge.REPLACES, "")])
        if not choosing and pod.controller and pod.in_replica_set:
            choosing = await self._replacements.has_surplus(pod.namespace, pod.controller)
        if choosing:
            self.queue.add_after(pod.key, LOOK_AGAIN)
        elif not self._is_being_removed(pod):  # a job may have begun again during the read
            await self.manager.patch(PODS, pod, documents.own_cost(pod), if_unchanged=True)

    def _concerned_by(self, pod: Pod) -> list[str]:
        """The pod if it is marked, and the replacements whose hand-overs may be waiting for it."""
        incoming = self._replacements.incoming(pod.namespace, pod.controller.uid) if pod.controller else []
        return [each.key for each in (pod, *incoming) if _is_marked(each)]

    def _pods_of(self, job: Job) -> list[str]:
        if job.admission is None or not attempts.is_surging(job):
            return []
        marks = ((each.key, surge.mark_of(each)) for each in self._replacements.in_namespace(job.admission.namespace))
        return [job.admission.pod, *(key for key, mark in marks if mark and mark.job_uid == job.uid)]

    def _is_being_removed(self, pod: Pod) -> bool:
        jobs = self.manager.live_jobs_of_pod[pod.key] if self._jobs is not None else ()
        return any(attempts.is_surging(job) and job.eviction_began for job in jobs)

    async def _give_back(self, pod: Pod, found: detached.Detachment) -> None:
        """The ReplicaSet then has one pod too many, and must choose the pod that it started in this one's place."""
        for each in detached.ready_replacements(pod, found, self.manager.pods.values()):
            await self.manager.patch(PODS, each, documents.cheapest(each))
        if whole := await reading.whole(self.manager.api, PODS, pod):
            await self.manager.patch(PODS, whole.record, detached.give_back(whole.document, found), if_unchanged=True)


def _is_marked(pod: Pod) -> bool:
    return surge.REPLACEMENT in pod.annotations or surge.has_lowest_cost(pod) or bool(detached.read(pod))

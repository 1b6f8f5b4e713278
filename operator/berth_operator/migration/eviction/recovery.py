"""Finds out what became of an eviction that a job has recorded."""

from berth_core.apis.podmigrationjob.jobs import Job, JobAdmission
from berth_core.kube.reading import read_pod
from berth_core.objects.pods import Pod
from berth_operator.framework.manager import Manager
from berth_operator.migration.eviction.permits import EvictionPermits
from berth_operator.moves import policies


class EvictionRecovery:
    """Knows which recorded evictions happened, and gives back the permits of those that did not.

    A job records `Evicting` before it sends the request, so after a crash or a lost reply only the pod can tell.
    """

    def __init__(self, manager: Manager, permits: EvictionPermits) -> None:
        self._manager, self._permits = manager, permits
        self._accepted: set[str] = set()

    async def locate(self, admission: JobAdmission) -> Pod | None:
        """The job's pod, unless the API itself says that it is gone."""
        cached = self._manager.pods.get(admission.pod)
        return cached if cached is not None and cached.uid == admission.uid else await self._read(admission)

    def accepted(self, job: Job) -> None:
        """Note that the API accepted the job's request, so that the pod need not be read again."""
        self._accepted.add(job.uid)

    async def took_effect(self, job: Job, admission: JobAdmission) -> bool:
        """Whether the job has evicted its pod."""
        if not job.eviction_began:
            return False
        if job.uid not in self._accepted:
            if not await self.pod_is_leaving(job, admission):
                self._permits.give_back(job, admission)
                return False
            self.accepted(job)
        return True

    async def pod_is_leaving(self, job: Job, admission: JobAdmission) -> bool:
        pod = await self._read(admission)
        return pod is None or pod.terminating or policies.asked_softly(job, pod)

    async def job_ended(self, job: Job) -> None:
        """If the job's pod stays after all, withdraw any soft eviction and let the pod count as available again."""
        admission = job.admission
        if admission is not None and self._permits.has_permit(job, admission):
            pod = await self._read(admission)
            if pod is not None and not pod.terminating:
                if policies.asked_softly(job, pod) and self._permits.has_permit(job, admission):
                    await self._manager.write(policies.withdrawal(pod))
                self._permits.give_back(job, admission)
        self._accepted.discard(job.uid)

    async def _read(self, admission: JobAdmission) -> Pod | None:
        return await read_pod(self._manager.api, admission.pod, admission.uid)

"""Carries out the arbiter's verdict on a waiting job."""

from collections.abc import Callable

from berth_core.api import ApiError
from berth_operator.cluster import Cluster
from berth_operator.migration import arbitration, names
from berth_operator.migration.arbiter import Arbiter
from berth_operator.migration.arbitration import Ruling
from berth_operator.migration.filters import Filters
from berth_operator.migration.jobs import Admission, Job, Why
from berth_operator.migration.names import Phase, Reason
from berth_operator.migration.owners import Owners
from berth_operator.migration.reading import read_pod
from berth_operator.migration.report import Report

_PAUSED = Why(Reason.PAUSED, "the job is paused: set spec.paused to false")


class Admitter:
    def __init__(self, cluster: Cluster, arbiter: Arbiter, finder: Owners, requeue: Callable[[str], None]) -> None:
        self._cluster, self._arbiter, self._owners, self._requeue = cluster, arbiter, finder, requeue

    async def advance(self, report: Report) -> None:
        job = report.job
        verdict = self._arbiter.verdict(job)
        if job.paused:
            if job.phase != Phase.RUNNING:
                await self._hold(report, _PAUSED)
        elif verdict is None:
            return
        elif verdict.admission is not None:
            await self._admit(report, verdict.admission)
        elif verdict.ruling is Ruling.WAITING:
            await self._hold(report, verdict.why)
        else:
            why = await self._confirm_refusal(job)
            report.set(names.ARBITRATION, False, why.reason, why.message)
            await report.fail(why)

    async def _admit(self, report: Report, admission: Admission) -> None:
        annotations = {names.PASSED: "true", names.ADMISSION: admission.text()}
        await report.patch({"metadata": {"annotations": annotations}, "spec": {"podRef": {"uid": admission.uid}}})
        report.update(phase=Phase.RUNNING)
        report.set(names.ARBITRATION, True, Reason.ADMITTED, admission.message())
        await report.store()

    async def _hold(self, report: Report, why: Why) -> None:
        job = report.job
        if names.PASSED in job.annotations or names.ADMISSION in job.annotations:
            await report.patch({"metadata": {"annotations": {names.PASSED: None, names.ADMISSION: None}}})
        # A StatefulSet's replacement has the same name, and this job must not move it a second time.
        if why.reason == Reason.ALREADY_MIGRATING and not job.pod_uid and (pod := self._cluster.pods.get(job.pod_key)):
            await report.patch({"spec": {"podRef": {"uid": pod.uid}}})
        report.update(phase=Phase.PENDING)
        report.set(names.ARBITRATION, False, why.reason, why.message)
        report.store_later(lambda: self._requeue(job.key))

    async def _confirm_refusal(self, job: Job) -> Why:
        """A failure is final, so it never rests on a cache."""
        pod = await read_pod(self._cluster.api, job.pod_key, job.pod_uid)
        if pod is None:
            return arbitration.MISSING
        workload = await self._owners.read(pod)
        if refusal := Filters(self._arbiter.settings).refusal(pod, workload, self._arbiter.mode(job)):
            return Why(Reason.FORBIDDEN, refusal)
        self._arbiter.touch()
        raise ApiError(409, "the caches do not yet show the pod or its workload as they are")

"""The UnitedDeployment controller: one pass plans, writes and reports."""

from dataclasses import replace

from berth_core.apis.config.uniteddeployment import UnitedDeploymentSettings
from berth_core.apis.subsets import FailureReason
from berth_core.apis.uniteddeployment.records import UnitedDeployment
from berth_core.objects.pods import Pod
from berth_core.runtime.workqueue import Backoff, Requeue, RequeueAfter, Result
from berth_operator.framework.manager import Manager
from berth_operator.subsets.controller import SubsetsController
from berth_operator.subsets.deadlines import NEVER
from berth_operator.subsets.specs import SubsetFailure
from berth_operator.uniteddeployment import pacing, status
from berth_operator.uniteddeployment.failures import StaleSnapshot
from berth_operator.uniteddeployment.informers import UnitedDeploymentInformers
from berth_operator.uniteddeployment.plan import ReconcilePlan
from berth_operator.uniteddeployment.planner import ReconcilePlanner
from berth_operator.uniteddeployment.reporter import UnitedDeploymentReporter
from berth_operator.uniteddeployment.snapshot import UnitedDeploymentSnapshot, WorkloadMemory
from berth_operator.uniteddeployment.spec_warnings.unknown_fields import UnknownFields
from berth_operator.uniteddeployment.writer import PlanWriter

_DRY_RUN_AGAIN = 60.0  # no event tells when the admission rule that refused a workload is lifted


class UnitedDeploymentController(SubsetsController[UnitedDeployment, WorkloadMemory]):
    name, unschedulable_backoff, burst = "uniteddeployment", Backoff(0.02, 0.1), 0.05

    def __init__(self, manager: Manager, settings: UnitedDeploymentSettings) -> None:
        self._informers, self.workers = UnitedDeploymentInformers(manager, self.changed), settings.workers
        super().__init__(manager, self._informers.united_deployments)
        self._planner = ReconcilePlanner(manager.api, self._informers)
        self._reporter = UnitedDeploymentReporter(manager, self.objects, self.changed)
        self._unknown_fields = UnknownFields(manager.api)
        self._limiter = pacing.SizeLimiter(self.queue.wake)

    def start(self) -> None:
        super().start()
        self._informers.start()

    def pod_changed(self, pod: Pod) -> None:
        self._informers.pod_changed(pod)

    def forget(self, gone: UnitedDeployment) -> None:
        super().forget(gone)
        self._limiter.leave(gone.key)
        for part in (self._reporter, self._planner, self._unknown_fields):
            part.forget(gone.key)

    async def reconcile(self, key: str) -> Result:
        ud = self.objects.get(key)
        if ud is None or ud.terminating:
            return None  # the garbage collector deletes or orphans the workloads, and must not be undone
        size = self._planner.size(ud)
        if not self._limiter.enter(ud, size):
            return pacing.WAITING
        try:
            return await self._apply(*await self.decide(ud), size)
        except SubsetFailure as failure:  # no workload has been touched
            snapshot = self._informers.snapshot(ud, None)
            self._reporter.finish(snapshot, status.halted(snapshot, failure), None)
            return _retry(failure)
        except StaleSnapshot as stale:
            return Requeue(str(stale))
        finally:
            self._limiter.leave(key)

    async def decide(self, ud: UnitedDeployment) -> tuple[UnitedDeploymentSnapshot, ReconcilePlan]:
        """The snapshot and plan of one pass. It also keeps the plan's memory, slots and timer, but writes nothing."""
        snapshot, plan = await self._planner.plan(ud, self.memory.get(ud.key, {}))
        self.remember(ud.key, plan.memory)
        unplaced = any(step.failback.pods and step.state.counts.missing for step in plan.steps)
        self.slots.update(ud.uid, [place for step in plan.steps for place in step.failback.places], under_way=unplaced)
        if plan.next_at < NEVER:
            self.queue.add_after(ud.key, plan.next_at - self.manager.now())
        return snapshot, plan

    async def _apply(self, snapshot: UnitedDeploymentSnapshot, plan: ReconcilePlan, size: int) -> Result:
        ud, memory, failure = snapshot.ud, self.memory.get(snapshot.ud.key), None
        if memory is None:
            return None  # the object was deleted while the plan was made
        at_a_time = pacing.requests_at_a_time(size, len(plan.steps))
        writer = PlanWriter(self.manager, self._informers, ud, plan, memory, at_a_time)
        await writer.dry_run()
        await writer.prepare()
        await self._reporter.store_decisions(snapshot, plan)
        try:
            await writer.apply()
        except SubsetFailure as error:
            failure = error
        finally:
            for step in plan.steps:
                deleted = [pod for pod in step.state.abandoned if pod.uid in writer.deleted_pods]
                self._reporter.deleted_lost_pods(ud, step.rendering.subset, deleted)
        # Asked last, so that no workload waits for what is only a warning.
        unknown = await self._unknown_fields.message(snapshot, plan)
        final = status.after(snapshot, plan, writer.digests, failure or status.forbidden(plan), unknown)
        skipped = sum(step.schedulability.skipped for step in plan.steps) if plan.checked.spec.adaptive else 0
        self._reporter.finish(snapshot, final, skipped)
        for name, refusal in (await self._planner.refusals(snapshot, plan)).items():
            memory[name] = replace(memory[name], refusal=refusal, asked_at=snapshot.now)
        return _retry(failure) if failure else None


def _retry(failure: SubsetFailure) -> Result:
    if failure.reason in (FailureReason.ALLOCATION, FailureReason.MISSING_CRD):
        return None  # an edit, or the CRD's arrival, queues the key
    return RequeueAfter(_DRY_RUN_AGAIN) if failure.reason is FailureReason.INVALID else Requeue(failure.message)

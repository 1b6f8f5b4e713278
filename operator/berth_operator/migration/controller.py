"""The PodMigrationJob controller: queues a job when something that concerns it changes, and takes its next step."""

import contextlib
from dataclasses import replace

from msgspec import structs

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.jobs import Job, JobAdmission, ReasonMessage
from berth_core.apis.podmigrationjob.names import JobReason
from berth_core.kube import writes
from berth_core.kube.resources import MIGRATION_JOBS
from berth_core.kube.writes import Lane
from berth_core.objects import workloads
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.workloads import WorkloadObject
from berth_core.runtime.workqueue import Backoff, RequeueAfter, Result
from berth_core.state import Need
from berth_operator.framework import waits
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.migration import deadlines, metrics, modes
from berth_operator.migration.arbitration.admission import Admitter
from berth_operator.migration.arbitration.arbiter import Arbiter
from berth_operator.migration.arbitration.controller import ArbitrationController
from berth_operator.migration.eviction.budgets import BudgetWatch
from berth_operator.migration.eviction.evictor import Evictor
from berth_operator.migration.eviction.permits import EvictionPermits
from berth_operator.migration.eviction.recovery import EvictionRecovery
from berth_operator.migration.lifecycle import Lifecycle
from berth_operator.migration.modes.strategy import ModeContext
from berth_operator.migration.status_writer import JobGone, StatusWriter
from berth_operator.migration.vacating import VacatingLocks

_WORKERS = 32
_SHOWN_FOR = 60.0  # a job that the clean-up had to finish stays this long, so that its reason can be read


class MigrationController(Controller):
    """Reconciles PodMigrationJobs. A waiting job goes to arbitration, and a running one to its life cycle."""

    name, needs = "podmigrationjobs", (Need.MIGRATION_JOBS, Need.OWNERS, Need.DISRUPTION_BUDGETS)
    error_backoff, unschedulable_backoff = Backoff(0.2, 10), Backoff(0.01, 0.1)

    def __init__(self, manager: Manager, settings: MigrationSettings) -> None:
        super().__init__(manager)
        self.workers = max(_WORKERS, settings.max_concurrent_reconciles)
        self._jobs, self._owners = manager.migration_jobs, manager.owners
        self._permits = EvictionPermits(
            settings,
            manager.pods,
            self.queue,
            self.waits,
            now=manager.now,
            on_returned=lambda workload: self._arbiter.workload_changed(workload),
        )
        self._recovery = EvictionRecovery(manager, self._permits)
        self._arbiter: Arbiter = ArbitrationController(manager, settings, self._permits.evicted, self._add).arbiter
        self._admitter = Admitter(manager, self._arbiter, self._add)
        self._vacating = VacatingLocks(manager, settings.reservation.fence_seconds)
        context = ModeContext(
            cluster=manager,
            settings=settings,
            permits=self._permits,
            vacating=self._vacating,
            waits=self.waits,
            now=manager.now,
            requeue=self._add,
            requeue_after=self.queue.add_after,
        )
        strategies = {mode: strategy(context) for mode, strategy in modes.STRATEGIES.items()}
        budgets = BudgetWatch(manager, self.waits)
        evictor = Evictor(manager, settings, self._permits, self._recovery, budgets)
        self._lifecycle = Lifecycle(
            strategies, evictor, self._recovery, self._owners, self.waits, dry_run=settings.dry_run
        )
        self._deleted: dict[str, list[Job]] = {}
        self._timed_out_at: dict[str, float] = {}
        self._jobs.subscribe(metrics.count, replay=True)

    def start(self) -> None:
        self._vacating.start()
        self._permits.replay(self._jobs.values())
        self._jobs.subscribe(self._job_changed, replay=True)
        self.manager.pods.subscribe(self._pod_changed)
        self.manager.nodes.subscribe(self._node_changed)
        for store in self._owners.stores.values():
            store.subscribe(self._controller_changed)

    def namespace_of(self, key: str) -> str:
        return job.pod_key.partition("/")[0] if (job := self._jobs.get(key)) else ""

    async def reconcile(self, key: str) -> Result:
        """Take one job as far as it can go now."""
        try:
            while self._deleted.get(key):
                await self._recovery.job_ended(self._deleted[key][0])
                self._deleted[key].pop(0)
            self._deleted.pop(key, None)
            if (job := self._jobs.get(key)) is not None:
                with contextlib.suppress(JobGone):
                    return await (self._advance(job) if job.live else self._clean_up(job))
            return None
        finally:
            self._permits.rate_queue.run_ended(key)

    async def _advance(self, job: Job) -> Result:
        writer = StatusWriter(self.manager, job)
        left = deadlines.expiry(job) - self.manager.now()
        if left <= 0:
            self._timed_out_at[job.uid] = self.manager.now()
            await self._lifecycle.undo(writer)
            await writer.fail(deadlines.timeout(job))
            return None
        self.queue.add_after(job.key, left)
        # Once the pod is evicted, its replacement needs the job to go on.
        if (message := job.annotations.get(names.ABORT)) is not None and not (
            job.admission and await self._recovery.took_effect(job, job.admission)
        ):
            await self._lifecycle.undo(writer)
            if names.says_yes(job.annotations, names.GIVEN_UP):
                await writer.fail(ReasonMessage(JobReason.GIVEN_UP, message))
            else:
                await writer.abort(ReasonMessage(JobReason.WITHDRAWN, message))
            return None
        if job.fault is not None and not job.paused:
            await writer.fail(job.fault)
            return None
        if cause := self._arbiter.must_yield(job):
            await self._lifecycle.undo(writer)
            await writer.yield_slot(cause)
            return None
        if job.running and job.admission is not None:
            return await self._run(writer, job.admission)
        return await self._admitter.advance(writer)

    async def _run(self, writer: StatusWriter, admission: JobAdmission) -> Result:
        """Advance a running job. After an error other than a refused eviction, its node stays tainted if it was."""
        self._vacating.run_began(writer.job)
        try:
            result = await self._lifecycle.advance(writer, admission)
        except Exception:
            if writer.job.reason == JobReason.FAILED_EVICT:
                self._vacating.run_ended(writer.job)
            raise
        self._vacating.run_ended(writer.job)
        return result

    async def _clean_up(self, job: Job) -> Result:
        await self._recovery.job_ended(job)
        due = max(
            deadlines.removal(job, self._permits.limiters.memory), self._timed_out_at.get(job.uid, 0) + _SHOWN_FOR
        )
        if (left := due - self.manager.now()) > 0:
            return RequeueAfter(left)
        if not job.terminating:
            write = replace(writes.delete(MIGRATION_JOBS, job), lane=Lane.STATUS)
            self.manager.dispatcher.submit(write, lambda: self._add(job.key))
        return None

    def _add(self, key: str) -> None:
        self.queue.add(key, self.priority_of(key))

    def priority_of(self, key: str) -> int:
        """Queue a job. Admitted and deleted jobs go before the many that only need their status written."""
        job = self._jobs.get(key)
        verdict = job and self._arbiter.verdict(job)
        return int(job is None or job.running or bool(verdict and verdict.admission))

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if new is not None:
            if old is None or _acted_on_fields(old) != _acted_on_fields(new):
                self._add(new.key)
        elif old is not None:
            self._timed_out_at.pop(old.uid, None)
            self._deleted.setdefault(old.key, []).append(old)
            self._add(old.key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod is None:
            return
        came_or_went = old is None or new is None
        if (named_by := self.manager.live_jobs_of_pod[pod.key]) and (
            old is None or new is None or _arbitrated_fields(old) != _arbitrated_fields(new)
        ):
            for job in named_by:
                if job.running:
                    self.queue.wake(job.key, "victim")
                if not job.running or not pod.active:  # which frees a maxSurge slot
                    self._arbiter.touch()
        self.waits.wake(waits.pods_of(pod.uid), "victim")
        if pod.controller is not None:
            self.waits.wake(waits.pods_of(pod.controller.uid), "replica_available")
        # Other kinds of controller are not watched, but their pods come and go when they are scaled.
        rescaled = came_or_went and pod.controller is not None and self._owners.forget(pod.controller.uid)
        recovered = old is not None and not workloads.available(old) and (new is None or workloads.available(new))
        adopted = old is not None and new is not None and old.controller != new.controller
        if came_or_went or recovered or adopted:
            self._workload_changed(self._owners.uid(pod), "workload_scaled" if rescaled else "replica_available")
        if adopted and old is not None:
            self._workload_changed(self._owners.uid(old), "replica_available")

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old is not None and new is not None and old.ready != new.ready:
            self.waits.wake(waits.readiness_of(new.key), "node_changed")

    def _controller_changed(self, old: WorkloadObject | None, new: WorkloadObject | None) -> None:
        if old is None or new is None or structs.replace(old, version=new.version) != new:
            related = ((each, each.parent, each.united) for each in (old, new) if each is not None)
            for uid in {each.uid for objects in related for each in objects if each is not None}:
                self._workload_changed(uid, "workload_scaled")
                self.waits.wake(waits.spec_of(uid), "workload_scaled")

    def _workload_changed(self, uid: str, cause: str) -> None:
        self._arbiter.workload_changed(uid)
        self.waits.wake(uid, cause)


def _acted_on_fields(job: Job) -> tuple[object, ...]:
    """The fields whose change makes the job run again. The conditions are left out, as a run writes them itself."""
    spec = job.pod_key, job.pod_uid, job.mode, job.ttl, job.paused, job.delete_options, job.reservation, job.fault
    return *spec, job.labels, job.annotations, job.phase, job.live, job.running


def _arbitrated_fields(pod: Pod) -> tuple[object, ...]:
    return pod.labels, pod.annotations, pod.controller, pod.node_name, pod.terminating, pod.phase, pod.ready

"""Keeps a verdict for each waiting job, from rounds of arbitration on the live cluster."""

import logging
import time
from collections.abc import Callable, Collection, Container, Sequence
from dataclasses import replace
from typing import NamedTuple

from prometheus_client import Histogram

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.jobs import Job, JobAdmission, ReasonMessage
from berth_core.apis.podmigrationjob.names import JobConditionType, JobReason, Mode, Phase
from berth_core.kube.client import ApiError
from berth_core.objects.pods import Pod
from berth_core.objects.workloads import Workload
from berth_core.owners import NotRead, Owners
from berth_core.runtime.store import Store
from berth_operator.moves import limits, protections, rounds, sharing
from berth_operator.moves.filters import Filters
from berth_operator.moves.ordering import Candidate
from berth_operator.moves.rounds import JobVerdict, Round, Ruling

log = logging.getLogger(__name__)
ROUND = Histogram("berth_migration_round_seconds", "Time taken by a round of arbitration.")
DRY_RUN = ReasonMessage(JobReason.DRY_RUN, "the pod would be moved now, but the operator runs with migration.dryRun")


class JobQueue(NamedTuple):
    """The jobs that are not stored as running."""

    candidates: list[Candidate]
    starting: dict[str, JobAdmission]
    """By key, those that already count against the limits."""
    unread: list[Pod]
    """A pod of each workload that must be read from the API before its jobs can be candidates."""


class Arbiter:
    """Keeps a verdict for each waiting job.

    Both the queue and what counts against the limits are read from the jobs. Only admissions not yet stored live here.
    """

    def __init__(
        self,
        settings: MigrationSettings,
        jobs: Store[Job],
        pods: Store[Pod],
        owners_of_pods: Owners,
        *,
        own_namespace: str,
        evicted: Container[str],
        on_verdict: Callable[[str], None],
        on_change: Callable[[], None] = lambda: None,
        now: Callable[[], float] = time.time,
    ) -> None:
        """`on_verdict` is given the key of a job whose verdict has changed. `on_change` asks for another round."""
        self._on_change, self._now = on_change, now
        self.settings, self._own_namespace = settings, own_namespace
        self.filters = Filters(settings, own_namespace, now)
        self._pods, self._owners, self._evicted, self._on_verdict = pods, owners_of_pods, evicted, on_verdict
        self._live = jobs.index(lambda job: ("running" if job.running else "waiting",) if job.live else ())
        self._groups = jobs.index(lambda job: (job.group[0],) if job.group[0] else ())
        self._verdicts: dict[str, JobVerdict] = {}
        self._planned: dict[str, Candidate] = {}
        self._yielding: dict[str, ReasonMessage] = {}
        self._owed_slot = ""
        """The key of the waiting job for which another yields. It goes first in the next round."""
        self._workloads: Container[str] = ()
        self._unreadable: dict[str, ReasonMessage] = {}
        jobs.subscribe(self._job_changed)

    def verdict(self, job: Job) -> JobVerdict | None:
        return self._verdicts.get(job.uid)

    def mode(self, job: Job) -> Mode:
        return job.mode or self.settings.default_job_mode

    def touch(self) -> None:
        """Ask for another round."""
        if self._live["waiting"]:
            self._on_change()

    def workload_changed(self, uid: str) -> None:
        if uid in self._workloads:
            self.touch()

    def queue(self) -> JobQueue:
        """The waiting jobs as they are now."""
        candidates, starting = [], {}
        known: dict[str, Workload | None] = {}
        unread: dict[str, Pod] = {}
        for job in self._live["waiting"]:
            if admission := self._admission_of(job):
                starting[job.key] = admission
            elif not (job.paused or job.fault):
                pod = self._victim(job)
                try:
                    candidates.append(self.candidate(job, pod, self._workload(pod, known)))
                except NotRead:
                    self._wait_for_read(job, pod, unread)
        self._workloads = known.keys()
        return JobQueue(candidates, starting, list(unread.values()))

    def run_round(self, planned: Sequence[Candidate] | None = None) -> None:
        """Run one round, with no await in it.

        `planned` are the candidates that have an outlook. A job that has changed since then waits for the next round.
        """
        began, queue = time.perf_counter(), self.queue()
        running = (limits.counted(job.admission, self._victim(job)) for job in self._live["running"] if job.admission)
        active = [*running, *queue.starting.values()]
        waiting, candidates = {job.key: job for job in self._live["waiting"]}, queue.candidates
        if planned is not None:
            self._planned = {each.key: each for each in planned}
            candidates = [replace(c, outlook=p.outlook) for c in candidates if (p := self._planned_as(c)) is not None]
        this_round = Round(self.settings, active, own_namespace=self._own_namespace, now=self._now)
        verdicts = this_round.decide_all(candidates)
        for key, verdict in verdicts.items():
            only_reported = self.settings.dry_run and verdict.ruling is Ruling.ADMITTED
            self._set_verdict(waiting[key], JobVerdict(Ruling.WAITING, DRY_RUN) if only_reported else verdict)
        self._share_slots(candidates, verdicts, [*active, *filter(None, (v.admission for v in verdicts.values()))])
        ROUND.observe(time.perf_counter() - began)

    def must_yield(self, job: Job) -> ReasonMessage | None:
        """Why the running job must give its slot to another namespace and wait again, if so."""
        return self._yielding.get(job.uid) if job.running and sharing.may_yield(job) and self._has_pod(job) else None

    def _has_pod(self, job: Job) -> bool:
        """Whether the job could begin again, which it cannot once another drainer has evicted its pod."""
        return (pod := self._victim(job)) is not None and not pod.terminating

    def _share_slots(
        self, candidates: Sequence[Candidate], verdicts: dict[str, JobVerdict], active: list[JobAdmission]
    ) -> None:
        def is_admitted(candidate: Candidate, beside: Collection[JobAdmission]) -> bool:
            trial = Round(self.settings, beside, own_namespace=self._own_namespace, now=self._now)
            return trial.decide_together([candidate])[0].ruling is Ruling.ADMITTED

        if any(map(self.must_yield, self._live["running"])):
            return
        self._yielding, self._owed_slot = {}, ""
        running = list(filter(self._has_pod, self._live["running"]))
        if found := sharing.slot_to_take_back(candidates, verdicts, active, running, is_admitted):
            job, candidate = found
            self._yielding, self._owed_slot = {job.uid: verdicts[candidate.key].cause}, candidate.key
            self._on_verdict(job.key)

    def _planned_as(self, candidate: Candidate) -> Candidate | None:
        planned = self._planned.get(candidate.key)
        return planned if planned is not None and _planned_fields(planned) == _planned_fields(candidate) else None

    def refusal(self, job: Job, pod: Pod, workload: Workload | None) -> ReasonMessage | None:
        """Why the filters refuse this pod, with the outlook that the job had in the last round."""
        candidate = self.candidate(job, pod, workload)
        planned = self._planned_as(candidate)
        return rounds.refusal(self.filters, replace(candidate, outlook=planned.outlook) if planned else candidate, pod)

    def _admission_of(self, job: Job) -> JobAdmission | None:
        """The admission of a job that is not stored as Running yet, but already counts against the limits."""
        if (verdict := self._verdicts.get(job.uid)) and verdict.admission:
            return verdict.admission
        # Another controller started this job and it was then paused, so its pod may be moving.
        if job.paused and job.phase == Phase.RUNNING and (pod := self._victim(job)):
            workload = Workload(uid=self._owners.uid(pod), title="", replicas=0)
            return rounds.admission_of(pod, workload, self.mode(job))
        return None

    def _victim(self, job: Job) -> Pod | None:
        pod = self._pods.get(job.pod_key)
        return pod if pod is not None and job.targets(pod) else None

    def _workload(self, pod: Pod | None, known: dict[str, Workload | None]) -> Workload | None:
        if pod is None or not (uid := self._owners.uid(pod)):
            return None
        if uid not in known:
            known[uid] = self._owners.workload(pod, self._evicted)
        return known[uid]

    def candidate(self, job: Job, pod: Pod | None, workload: Workload | None) -> Candidate:
        passed = job.annotations.get(names.PASSED) == "true" or job.phase == Phase.RUNNING
        yielded = job.condition(JobConditionType.ARBITRATION).reason in sharing.SHARED_LIMITS
        passed = (passed and not yielded) or job.key == self._owed_slot
        group, size = job.group
        # The last leader may have stopped after admitting part of a group. The rest of the group then goes first.
        admitted = sum(
            each.running or each.phase == Phase.SUCCEEDED or (each.waiting and self._admission_of(each) is not None)
            for each in self._groups[group]
        )
        return Candidate(
            key=job.key,
            created=job.created,
            mode=self.mode(job),
            pod=pod,
            workload=workload,
            intent=job.intent,
            policy=job.policy,
            no_surge=_given_up(job, JobConditionType.SURGE) or _steered(job),
            no_hold=_given_up(job, JobConditionType.RESERVATION_SCHEDULED) or self.settings.reservation.why_off,
            passed=passed or admitted > 0,
            group=group,
            target=job.annotations.get(names.TARGET_NODE, ""),
            together=size - admitted if group else 1,
        )

    def _wait_for_read(self, job: Job, pod: Pod | None, unread: dict[str, Pod]) -> None:
        if pod is not None and pod.controller is not None:
            if cause := self._unreadable.get(pod.controller.uid):
                self._set_verdict(job, JobVerdict(Ruling.WAITING, cause))
            else:
                unread[pod.controller.uid] = pod

    def _set_verdict(self, job: Job, verdict: JobVerdict) -> None:
        if self._verdicts.get(job.uid) != verdict:
            self._verdicts[job.uid] = verdict
            self._on_verdict(job.key)

    async def read(self, pod: Pod) -> bool:
        """Read the pod's workload from the API, and return whether that worked. If not, its jobs wait and say why."""
        try:
            problem = protections.unreadable(pod, await self._owners.read(pod))
        except (ApiError, ValueError) as error:
            problem = protections.cannot_read(pod, str(error))
        if problem and pod.controller is not None:
            log.warning("%s", problem)
            self._unreadable[pod.controller.uid] = ReasonMessage(JobReason.UNKNOWN_REPLICAS, problem)
        return not problem

    def forget_unreadable(self) -> None:
        """Have the next round read again the workloads that could not be read."""
        for uid in self._unreadable:
            self._owners.forget(uid)
        self._unreadable.clear()
        self.touch()

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old is not None and new is not None and _arbitrated_fields(old) == _arbitrated_fields(new):
            return
        if old is not None and not _still_good(self._verdicts.get(old.uid), old, new):
            self._verdicts.pop(old.uid, None)
        starting = old is not None and new is not None and old.waiting and new.running
        if (not starting or (new is not None and sharing.may_yield(new))) and any(
            job is not None and job.live for job in (old, new)
        ):
            self.touch()


def _given_up(job: Job, condition: JobConditionType) -> str:
    """Why Auto gave up the mode that has this condition; empty if it has not."""
    found = job.condition(condition)
    return found.message or condition if found.reason == JobReason.GIVEN_UP else ""


def _steered(job: Job) -> str:
    return "the job has a template for its placeholder" if job.template else ""


def _planned_fields(candidate: Candidate) -> tuple[object, ...]:
    pod = candidate.pod and (candidate.pod.uid, candidate.pod.node_name)
    return pod, candidate.mode, candidate.intent, candidate.no_surge, candidate.no_hold


def _arbitrated_fields(job: Job) -> tuple[object, ...]:
    spec = job.paused, job.fault, job.pod_key, job.pod_uid, job.mode, job.intent
    return *spec, job.live, job.running, job.admission, job.group


def _still_good(verdict: JobVerdict | None, old: Job, new: Job | None) -> bool:
    """Whether an admitted job keeps its verdict. It does only across the writes that store the admission."""
    if verdict is None or verdict.admission is None or new is None or not new.waiting or new.paused or new.fault:
        return False
    same = (new.pod_key, new.mode, new.intent) == (old.pod_key, old.mode, old.intent)
    return same and new.pod_uid in ("", verdict.admission.uid)

"""Carries out failbacks and departures by PodMigrationJobs, which the migration controller then arbitrates and runs."""

import asyncio
from collections.abc import Callable, Iterable

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import jobs
from berth_core.apis.podmigrationjob import names as job_names
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import Mode
from berth_core.apis.uniteddeployment.names import digest
from berth_core.apis.workloadspread import names
from berth_core.apis.workloadspread.records import WorkloadSpread
from berth_core.kube import writes
from berth_core.kube.resources import MIGRATION_JOBS
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, key_of
from berth_operator.framework.manager import Manager
from berth_operator.workloadspread.departures import DeparturePlan
from berth_operator.workloadspread.returns import FailbackMove, FailbackPlan

_DEPARTING = Intent(Origin.DRAIN, empty_dir=True, node_going=True)  # its emptyDir data goes with the node anyway
_TTL = "30m"
_ARRIVAL_TIMEOUT = 10.0


class Mover:
    """Creates and aborts a spread's jobs. `changed` is called with a spread's key when one of its jobs ends."""

    def __init__(self, manager: Manager, settings: MigrationSettings, changed: Callable[[str], None]) -> None:
        self._manager, self._changed = manager, changed
        self._jobs = manager.migration_jobs
        self._jobs_of = self._jobs.index(lambda job: filter(None, [job.labels.get(names.FAILBACK_OF)]))
        self._departures_of = self._jobs.index(lambda job: filter(None, [job.labels.get(names.DEPARTURE_OF)]))
        # The default limiter, of one eviction in minutes, is for moves that nothing else paces.
        self._unlimited = {} if settings.paces_failback else {job_names.FORCE: "true"}

    def start(self) -> None:
        self._jobs.subscribe(self._job_changed)

    def jobs(self, spread: WorkloadSpread) -> list[Job]:
        return list(self._jobs_of[spread.uid])

    def departures(self, spread: WorkloadSpread) -> list[Job]:
        return list(self._departures_of[spread.uid])

    async def carry_out(self, spread: WorkloadSpread, plan: FailbackPlan, departures: DeparturePlan) -> None:
        """Abort and create the plans' jobs. The status must be stored first."""
        self.abort(plan.abort, f"WorkloadSpread {spread.key} has withdrawn its failback")
        self.abort(departures.abort, f"WorkloadSpread {spread.key} no longer needs the pod off its node")
        marks = {name: step.status.stepped_at for name, step in plan.steps.items() if step.status}
        wanted = [_departure(spread, pod, tries) for pod, tries in departures.start]
        wanted += [self._failback(spread, move, marks[move.to] or "") for move in plan.moves]
        await asyncio.gather(*map(self._create, wanted))

    def abort(self, unwanted: Iterable[Job], why: str) -> None:
        """Ask the jobs to end. Each deletes its replacement, unless the old pod is already leaving."""
        for job in unwanted:
            if job.live and job_names.ABORT not in job.annotations:
                body = {"metadata": {"annotations": {job_names.ABORT: why}}}
                self._manager.dispatcher.submit(writes.patch(MIGRATION_JOBS, job, body, lane=writes.Lane.URGENT))

    def _failback(self, spread: WorkloadSpread, move: FailbackMove, step: str) -> Document:
        return jobs.document(
            f"failback-{digest([move.pod.uid, step])}",
            move.pod.key,
            move.pod.uid,
            ttl=_TTL,
            mode=Mode.SURGE_FIRST,
            intent=Intent(Origin.AUTOMATIC, empty_dir=move.empty_dir),
            labels={names.FAILBACK_OF: spread.uid},
            annotations={names.FAILBACK_SPREAD: spread.name, names.FAILBACK_TO: move.to, names.FAILBACK_STEP: step}
            | self._unlimited,
        )

    async def _create(self, document: Document) -> None:
        """Create a job, and wait for the watch to show it, so that the next review moves no other pod in its place."""
        name = document["metadata"]["name"]
        await self._manager.write(writes.create(MIGRATION_JOBS, document))
        await self._jobs.until(lambda: self._jobs.get(name) is not None, _ARRIVAL_TIMEOUT)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old is not None and old.live and not (new and new.live) and names.FAILBACK_SPREAD in old.annotations:
            self._changed(key_of(old.pod_key.rpartition("/")[0], old.annotations[names.FAILBACK_SPREAD]))


def _departure(spread: WorkloadSpread, pod: Pod, tries: int) -> Document:
    return jobs.document(
        f"departure-{digest([pod.uid, tries])}",
        pod.key,
        pod.uid,
        ttl=_TTL,
        mode=Mode.SURGE_FIRST,
        intent=_DEPARTING,
        labels={names.DEPARTURE_OF: spread.uid},
    )

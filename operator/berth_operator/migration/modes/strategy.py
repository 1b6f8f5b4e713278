"""The interface between a job's life cycle and its mode."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob.jobs import Job, JobAdmission
from berth_core.apis.podmigrationjob.names import Mode
from berth_core.objects.pods import Pod
from berth_core.runtime.workqueue import Result
from berth_operator.framework.manager import Manager
from berth_operator.framework.waits import Waits
from berth_operator.migration.eviction.permits import EvictionPermits
from berth_operator.migration.status_writer import StatusWriter
from berth_operator.migration.vacating import VacatingLocks


@dataclass(frozen=True, slots=True, kw_only=True)
class ModeContext:
    """What the controller gives a strategy to work with."""

    cluster: Manager
    settings: MigrationSettings
    permits: EvictionPermits
    vacating: VacatingLocks
    waits: Waits
    now: Callable[[], float]
    requeue: Callable[[str], None]
    """Run the job with this key again."""
    requeue_after: Callable[[str, float], None]
    """Run the job again after so many seconds. Any run of the job cancels the timer, so ask again in each."""

    def is_auto(self, job: Job) -> bool:
        return (job.mode or self.settings.default_job_mode) is Mode.AUTO


class Preparation(Enum):
    """How far a strategy is with what must come before the eviction."""

    READY = auto()
    WAITING = auto()
    """The strategy will requeue the job."""
    JOB_ENDED = auto()
    """The job has ended, or has gone back to arbitration."""


class ModeStrategy(ABC):
    """What one mode does before and after the eviction. Every replica builds one before the stores fill.

    Any call may be repeated, or made by a new leader, so a strategy keeps its state in the API.
    """

    completes_while_paused: ClassVar[bool] = False
    """Whether `complete` is called for a paused job too."""

    def __init__(self, context: ModeContext) -> None:
        self.context = context

    async def prepare(self, writer: StatusWriter, admission: JobAdmission) -> Preparation:
        """Take the next step towards the eviction."""
        return Preparation.READY

    async def confirm(self, job: Job) -> Result:
        """Check with the API, just before the eviction, that what `prepare` saw in the caches is still so."""
        return None

    def controller_can_remove(self, job: Job, pod: Pod) -> bool:
        """Whether `have_controller_remove` may take the eviction's place, once a dry run of that has passed."""
        return False

    async def have_controller_remove(self, job: Job, pod: Pod) -> None:
        """Make the pod's controller remove it."""
        return

    def controller_keeps_pod(self, job: Job, admission: JobAdmission) -> bool:
        """Whether the controller, asked to remove the pod, needs it after all. The job then prepares anew."""
        return False

    async def pause(self, writer: StatusWriter) -> None:
        """Called in place of any step while the job is paused before its eviction."""
        return

    async def outlives_pod(self, writer: StatusWriter, admission: JobAdmission) -> bool:
        """Whether the job may still succeed, although somebody else has removed its pod."""
        return False

    async def undo(self, writer: StatusWriter) -> None:
        """Undo what `prepare` did. It is called just before the operator ends a job that has not succeeded."""
        return

    @abstractmethod
    async def complete(self, writer: StatusWriter, admission: JobAdmission, *, pod_gone: bool) -> bool:
        """Take the next step after the eviction. Returns whether it has ended the job."""

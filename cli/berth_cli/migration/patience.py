"""What keeps a drain's job from going on, and the one clock by which the drain stops waiting. No I/O."""

import math
from collections.abc import Container
from dataclasses import dataclass
from enum import Enum, auto

from berth_cli.migration import messages
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import EvictionCheck, JobReason
from berth_core.objects.pods import Pod

PACED = (JobReason.WORKLOAD_LIMITER, JobReason.NAMESPACE_LIMITER)
IN_PASSING = ("", JobReason.ADMITTED, JobReason.GIVEN_UP, JobReason.REPLACEMENT_READY, JobReason.REPLACEMENT_NOT_READY)
"""The reasons of a job that waits only for the operator's next step."""
ENDED_BY_IMPATIENCE = (EvictionCheck.UNAVAILABLE, JobReason.OTHER_MOVES)
"""The reasons of a job that may go on once its intent is `out_of_patience`."""
_QUEUED = (
    EvictionCheck.GLOBAL,
    EvictionCheck.PER_NODE,
    EvictionCheck.PER_NAMESPACE,
    EvictionCheck.PER_WORKLOAD,
    JobReason.MAX_SURGE,
    JobReason.OTHER_MOVES,
    JobReason.BACKOFF_LIMIT,
    JobReason.ALREADY_MIGRATING,
)
STEP_SECONDS = 60.0
"""How long the operator, a scheduler or a controller may take over one step, in a busy cluster."""
_LAST_CHANCE = 5.0


class Delay(Enum):
    """Why a pod has not moved yet. Patience runs for all but the first two."""

    PROGRESS = auto()
    """Something is under way that will end the wait."""
    OPERATOR = auto()
    """The operator's next step is due."""
    ROOM = auto()
    SIBLINGS = auto()
    """Too many pods of its workload are unready."""
    OTHER = auto()


@dataclass(frozen=True, slots=True, kw_only=True)
class Surroundings:
    """What the rest of the drain and the cluster are doing."""

    node_coming: bool = False
    busy_namespaces: Container[str] = ()
    """Where a pod is stopping or starting for a move, so that a disruption budget may be about to open."""
    paced_namespaces: Container[str] = ()
    """Where an admitted job waits for a rate limit."""
    queue_moves: bool = False
    """Some job is running that will end, or that the drain will give up."""
    operator_silent: bool = False


def delay_of(
    job: Job, around: Surroundings, *, advances: bool, owner_answers: bool, replacement: Pod | None = None
) -> Delay:
    """Why a job that has not begun to evict waits.

    `advances`: its replacement or placeholder is on its way. `owner_answers`: the pod's owner moves it in its own way.
    """
    reason, namespace = job.reason, job.pod_key.partition("/")[0]
    if reason in IN_PASSING:
        return Delay.OTHER if around.operator_silent else Delay.OPERATOR
    if advances:
        return Delay.PROGRESS
    if messages.lacks_room(job, replacement):
        delay, will_end = Delay.ROOM, around.node_coming
    elif reason == EvictionCheck.UNAVAILABLE:
        # A job that waits for a token counts as unavailable, but takes nothing of a disruption budget.
        delay, will_end = Delay.SIBLINGS, namespace in around.busy_namespaces or namespace in around.paced_namespaces
    elif reason == JobReason.FAILED_EVICT:
        delay, will_end = Delay.OTHER, namespace in around.busy_namespaces or owner_answers
    elif reason in _QUEUED:
        delay, will_end = Delay.OTHER, around.queue_moves
    else:
        delay, will_end = Delay.OTHER, reason in PACED or reason == JobReason.WAIT_FOR_COMPLETION
    return Delay.PROGRESS if will_end else delay


class PatienceClock:
    """The one clock of a drain. It runs out when any pod has been delayed for `seconds`, and is never wound again.

    From then on each delay lasts only long enough to tell it from a status that lags.
    """

    def __init__(self, seconds: float, timeout: float) -> None:
        """Both may be 0, for never. Half the timeout is kept for the pods that move once patience has run out."""
        self._seconds = min(seconds, timeout / 2 or math.inf) if seconds else math.inf
        self._since: dict[str, float] = {}

    def is_up(self, uid: str, delay: Delay, now: float) -> bool:
        """Note why the pod waits now, and return whether it has waited long enough. If so, its wait begins anew."""
        if delay is Delay.PROGRESS:
            self._since.pop(uid, None)
        if delay in (Delay.PROGRESS, Delay.OPERATOR) or now < self._since.setdefault(uid, now) + self._seconds:
            return False
        self._seconds = min(self._seconds, _LAST_CHANCE)
        del self._since[uid]
        return True

"""A plan as the API stores it: a group of PodMigrationJobs, each of which carries the whole plan.

It outlives an upgrade, so add only fields that have defaults.
"""

import secrets
from collections.abc import Container, Iterable
from enum import StrEnum
from functools import lru_cache

import msgspec
from msgspec import Struct

from berth_core.apis.podmigrationjob import jobs, names
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import Mode, WaitPoint
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document

PLAN = "berth.dev/defrag-plan"
"""On a job: as a label the plan's name, as an annotation the plan."""
OUTCOME = "berth.dev/defrag-outcome"
"""On a job whose plan has ended: as a label the `PlanOutcome`, as an annotation that and a message."""
IN_VAIN = "berth.dev/defrag-in-vain"
"""On a pod that did not take the room freed for it. The operator plans for it no more."""
OPT_IN, ENABLED = "berth.dev/defrag", "enabled"


class PlanOutcome(StrEnum):
    """How a plan ended. The values are stored on its jobs, and are metric labels."""

    PLACED = "Placed"
    PLACED_ELSEWHERE = "PlacedElsewhere"
    POD_GONE = "PodGone"
    INCOMPLETE = "Incomplete"
    CONFLICT = "Conflict"
    DRY_RUN = "DryRun"
    OUTDATED = "Outdated"
    NO_ROOM = "NoRoom"
    TIMED_OUT = "TimedOut"
    MOVE_FAILED = "MoveFailed"
    NOT_PLACED = "NotPlaced"


class PlannedMove(Struct, frozen=True, omit_defaults=True):
    """One pod that a plan moves: its key, its UID, and the node that it goes to."""

    pod: str
    uid: str
    target: str
    surge: bool = False
    """The replacement starts on `target` first, and no placeholder does."""


class DefragPlan(Struct, frozen=True, rename="camel", omit_defaults=True):
    """The moves that free room on `node` for one waiting pod."""

    name: str
    pod: str
    """The waiting pod's key."""
    pod_uid: str
    node: str
    moves: tuple[PlannedMove, ...]
    """Moves with the same target are in the order in which their placeholders must arrive."""
    origin: Origin = Origin.MANUAL
    """The origin of the plan's jobs, which decides the limits that they must keep."""

    @property
    def nodes(self) -> set[str]:
        return {self.node, *(move.target for move in self.moves)}

    @property
    def job_names(self) -> list[str]:
        return [f"{self.name}-{number}" for number in range(1, len(self.moves) + 1)]

    def documents(self, ttl: str) -> list[Document]:
        """The plan's jobs. They do nothing until the operator has seen them all, so creating only some is harmless."""
        freed = "room" if self.origin is Origin.DRAIN else "NUMA zones"
        annotations = {
            PLAN: msgspec.json.encode(self).decode(),
            names.GROUP: self.name,
            names.GROUP_SIZE: str(len(self.moves)),
            names.WAIT_BEFORE: WaitPoint.RESERVATION.value,
            names.EVICT_TRIGGER: "berth defrag",
            names.EVICT_REASON: f"frees {freed} for pod {self.pod}",
        }
        return [
            jobs.document(
                name,
                move.pod,
                move.uid,
                ttl=ttl,
                mode=Mode.SURGE_FIRST if move.surge else Mode.RESERVATION_FIRST,
                intent=Intent(self.origin),
                labels={PLAN: self.name},
                annotations=annotations | {names.TARGET_NODE: move.target},
            )
            for name, move in zip(self.job_names, self.moves, strict=True)
        ]


def draw_up(
    pod: Pod, node: str, moves: Iterable[tuple[Pod, str]], surging: Container[str] = (), origin: Origin = Origin.MANUAL
) -> DefragPlan:
    """A plan with a new name, to free `node` for `pod`. Each move is a pod and its target; `surging` are UIDs."""
    listed = tuple(PlannedMove(moved.key, moved.uid, target, moved.uid in surging) for moved, target in moves)
    return DefragPlan(f"defrag-{secrets.token_hex(4)}", pod.key, pod.uid, node, listed, origin)


def of(job: Job | None) -> DefragPlan | None:
    """The plan that the job belongs to. A copy of a job under another name belongs to none."""
    plan = _read(job.annotations[PLAN]) if job is not None and PLAN in job.annotations else None
    return plan if job is not None and plan is not None and job.key in plan.job_names else None


def open_plan_of(job: Job) -> DefragPlan | None:
    """The job's plan, until its outcome is written to the job."""
    return None if OUTCOME in job.annotations else of(job)


def outcome_of(job: Job) -> PlanOutcome | None:
    """How the job's plan ended. Earlier releases wrote no label, only the annotation."""
    stated = job.labels.get(OUTCOME) or job.annotations.get(OUTCOME, "").partition(":")[0]
    return next((each for each in PlanOutcome if each == stated), None)


@lru_cache(maxsize=1024)
def _read(text: str) -> DefragPlan | None:
    try:
        return msgspec.json.decode(text, type=DefragPlan)
    except (ValueError, RecursionError):
        return None

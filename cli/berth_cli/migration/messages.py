"""Puts a job's state into words."""

import re
from collections.abc import Sequence

import typer

from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import FORCE, EvictionCheck, JobConditionType, JobReason, Phase
from berth_core.apis.surge import REPLACEMENT
from berth_core.kube.client import ApiError
from berth_core.objects.pods import Pod
from berth_core.text import printable

SILENCE = 10.0
NO_OPERATOR = "no operator has answered yet: check that `berth operator` runs, with migration.enabled"

_SCHEDULER_SAYS = re.compile(r"0/\d+ nodes are available.*", re.DOTALL)
_OVERRIDES: dict[str, str] = {
    JobReason.UNSCHEDULABLE: "make room on another node, or use --mode EvictDirectly to evict without it",
    JobReason.FAILED_EVICT: "relax the PodDisruptionBudget or whatever else refuses, or drain with --disable-eviction",
    JobReason.REPLACEMENT_NOT_READY: "mend what keeps the replacement down, or use --mode EvictDirectly",
    JobReason.POD_IN_THE_WAY: "use --mode Auto, which then holds room and evicts first",
    JobReason.WORKLOAD_LIMITER: "use --ignore-rate-limits",
    JobReason.NAMESPACE_LIMITER: "use --ignore-rate-limits",
    JobReason.DRY_RUN: "unset migration.dryRun in the operator's settings",
    EvictionCheck.UNAVAILABLE: f"mend the workload's unready pods, or annotate the pod {FORCE}=true",
    **dict.fromkeys(
        (EvictionCheck.GLOBAL, EvictionCheck.PER_NODE, EvictionCheck.PER_NAMESPACE, EvictionCheck.PER_WORKLOAD),
        "let the other migrations finish, or raise that limit",
    ),
}


def say(line: str, *, stderr: bool = False) -> None:
    typer.echo(printable(line), err=stderr)


def refusal(error: ApiError) -> str:
    return f"({error})" + ": check this user's RBAC" * (error.status in (401, 403))


def nodes(names: Sequence[str]) -> str:
    return f"node{'s' * (len(names) > 1)} {', '.join(names)}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def state(job: Job) -> str:
    """The job's state in one line, which changes when its status does. Empty until an operator has seen the job."""
    if not job.status:
        return ""
    if job.phase == Phase.SUCCEEDED:
        return f"moved: {outcome(job)}"
    if job.phase == Phase.ABORTED:
        return "aborted"
    word = "failed" if job.final else "moving" if job.running else "waiting"
    return f"{word}: {explanation(job) if awaits_node(job) or job.final else step(job)}"


def step(job: Job) -> str:
    """What the job is doing or waiting for, in short. Empty until an operator has seen it."""
    if job.reason == JobReason.ADMITTED:
        return f"admitted to {job.actual_mode}, as {why}" if (why := mode_reason(job)) else "admitted"
    return shortened(explanation(job)) if job.status else ""


def shortened(message: str) -> str:
    """The message without the scheduler's count of the nodes, which is long and changes with each of them."""
    return _SCHEDULER_SAYS.sub("no node can take it", message)


def mode_reason(job: Job) -> str:
    return job.condition(JobConditionType.MODE).message


def outcome(job: Job) -> str:
    """What became of the pod of a job that has succeeded."""
    replacement, node = (job.status.get("podRef") or {}).get("name"), job.status.get("nodeName")
    return job.message or (f"now {replacement} on {node}" if replacement else "evicted")


def awaits_node(job: Job) -> bool:
    """Whether the job's replacement has no node yet, or no node can take its placeholder."""
    unplaced = job.reason == JobReason.WAIT_FOR_REPLACEMENT and not job.status.get("nodeName")
    return unplaced or job.reason == JobReason.UNSCHEDULABLE


def lacks_room(job: Job, replacement: Pod | None) -> bool:
    """Whether no node can take the job's replacement, or its placeholder. A scheduler's silence does not show that."""
    if job.reason != JobReason.WAIT_FOR_REPLACEMENT or not job.status.get("podRef"):
        return awaits_node(job)
    # Berth keeps its own gate on a replacement for which no good node has room.
    return replacement is not None and (replacement.unschedulable or replacement.gates == (REPLACEMENT,))


def explanation(job: Job) -> str:
    if job.phase == Phase.ABORTED:
        return f"job {job.key} was aborted"
    reason = job.reason or job.status.get("status") or ""
    return ": ".join(filter(None, (reason, job.message))) or NO_OPERATOR


def hint(job: Job, replacement: Pod | None) -> str:
    """What the user can do about a job that a drain gave up."""
    if lacks_room(job, replacement):
        return "make room on another node, or pass --force to evict without it"
    if awaits_node(job) and replacement is not None and not replacement.gates:
        return f"check that the scheduler {replacement.spec.scheduler_name!r} is running"
    return override(job)


def override(job: Job) -> str:
    """What the user can do about a job that is stuck or has timed out. A refusal's own message says that."""
    if job.reason != JobReason.TIMEOUT:
        return _OVERRIDES.get(job.reason, "")
    unmet = (each.reason for each in job.conditions if each.status == "False")
    return next(filter(None, map(_OVERRIDES.get, unmet)), "")

"""Starts replacements beside pods that must not be deleted yet, by SurgeFirst jobs. The rules are in `subsets`.

These are the pods on a node that has been given notice, and the lost pods whose replacements have nowhere to go yet.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.kube.resources import DEPLOYMENTS
from berth_core.objects.pods import Pod
from berth_operator.subsets.deadlines import NEVER
from berth_operator.workloadspread.review import SpreadReview, SpreadSnapshot

_FIRST_RETRY = 5.0


@dataclass(slots=True)
class DeparturePlan:
    """The pods to make a job for, each with the number of jobs that it has had, and the jobs to abort."""

    start: list[tuple[Pod, int]] = field(default_factory=list)
    abort: list[Job] = field(default_factory=list)
    next_at: float = NEVER


def decide(snapshot: SpreadSnapshot, review: SpreadReview, jobs: Sequence[Job]) -> DeparturePlan:
    """The plan, given the `jobs` that earlier plans made. A job that has failed is made again, ever more rarely."""
    target, plan, jobs_of = snapshot.target, DeparturePlan(), defaultdict[str, list[Job]](list)
    present = {pod.uid for pod in (*snapshot.pods.released, *snapshot.pods.surged)}
    for job in jobs:
        jobs_of[job.pod_uid].append(job)
        wanted = job.pod_uid in snapshot.noticed or (job.pod_uid in snapshot.lost and not snapshot.outage)
        if job.live and job.pod_uid in present and not (wanted and target.checked.spec.is_adaptive):
            plan.abort.append(job)
    if target.key.resource is not DEPLOYMENTS or not target.may_surge or snapshot.gate_missing:
        return plan
    for subset in review.subsets.values():
        # A drain's pod has its job already.
        for pod in (*(each for each in subset.departing if each.uid in snapshot.noticed), *subset.unplaceable):
            if any(job.live for job in jobs_of[pod.uid]):
                continue
            tries = len(jobs_of[pod.uid])
            due = max((job.created for job in jobs_of[pod.uid]), default=0.0) + _FIRST_RETRY * 2 ** min(tries, 10)
            if due <= snapshot.now:
                plan.start.append((pod, tries))
            else:
                plan.next_at = min(plan.next_at, due)
    return plan

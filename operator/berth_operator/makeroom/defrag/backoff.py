"""Which pods and nodes the automatic mode leaves alone after plans that failed.

Whatever stopped one plan, such as a placeholder's image that cannot be pulled, would stop the next, and the node would
be tainted nearly all the time. It is read off the jobs, so the backoff ends when they are cleaned up.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from berth_core.apis.podmigrationjob import plans
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.plans import PlanOutcome

WHY = "a plan for it has just failed or was stopped, and its jobs are not cleaned up yet"
_THRESHOLD = 3
_WEIGHTS: dict[str, int] = {
    **dict.fromkeys((PlanOutcome.TIMED_OUT, PlanOutcome.MOVE_FAILED, PlanOutcome.NOT_PLACED), _THRESHOLD),
    # These are over within seconds, and the next plan may well succeed.
    **dict.fromkeys((PlanOutcome.NO_ROOM, PlanOutcome.OUTDATED, PlanOutcome.INCOMPLETE), 1),
}


class BackedOff(NamedTuple):
    """The pods that get no automatic plan for now, and the nodes that none may free."""

    pod_uids: set[str]
    nodes: set[str]


def backed_off(jobs: Iterable[Job]) -> BackedOff:
    outcomes = {
        plan: job.annotations[plans.OUTCOME].partition(":")[0]
        for job in jobs
        if plans.OUTCOME in job.annotations and (plan := plans.of(job))
    }
    pods, nodes = Counter[str](), Counter[str]()
    for plan, outcome in outcomes.items():
        pods[plan.pod_uid] += _WEIGHTS.get(outcome, 0)
        nodes[plan.node] += _WEIGHTS.get(outcome, 0)
    return BackedOff(*({key for key, weight in each.items() if weight >= _THRESHOLD} for each in (pods, nodes)))

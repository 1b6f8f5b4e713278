"""Which pods and nodes the automatic mode leaves alone after plans that failed.

Whatever stopped one plan, such as a placeholder's image that cannot be pulled, would stop the next, and the node would
be locked nearly all the time. The failures are read off the jobs, so the backoff ends when those are cleaned up.
"""

from collections import Counter
from collections.abc import Iterable

from berth_core.apis.podmigrationjob import plans
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.plans import PlanOutcome

WHY = "a plan for it has just failed or was stopped, and its jobs are not cleaned up yet"
_THRESHOLD = 3
_WEIGHTS = {
    **dict.fromkeys((PlanOutcome.TIMED_OUT, PlanOutcome.MOVE_FAILED, PlanOutcome.NOT_PLACED), _THRESHOLD),
    # These are over within seconds, and the next plan may well succeed.
    **dict.fromkeys((PlanOutcome.NO_ROOM, PlanOutcome.OUTDATED, PlanOutcome.INCOMPLETE), 1),
}


def backed_off(jobs: Iterable[Job]) -> set[str]:
    """The UIDs of the pods that get no automatic plan for now, and the names of the nodes that none may free."""
    outcomes = {plan: outcome for job in jobs if (plan := plans.of(job)) and (outcome := plans.outcome_of(job))}
    weights = Counter[str]()
    for plan, outcome in outcomes.items():
        weights.update(dict.fromkeys((plan.pod_uid, plan.node), _WEIGHTS.get(outcome, 0)))
    return {key for key, weight in weights.items() if weight >= _THRESHOLD}

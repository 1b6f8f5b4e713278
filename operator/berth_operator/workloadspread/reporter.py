"""Writes a WorkloadSpread's status, with the events that go with a change of it."""

from berth_core.apis.conditions import HealthState
from berth_core.apis.workloadspread.records import WorkloadSpread
from berth_core.apis.workloadspread.statusmodels import FULLY_APPLIED, WorkloadSpreadStatus
from berth_operator.subsets.reporter import SubsetMetrics, SubsetsReporter
from berth_operator.workloadspread.returns import FailbackPlan
from berth_operator.workloadspread.review import SpreadReview

_PROBLEMS = {(HealthState.STALLED.value, "True"), (FULLY_APPLIED, "False")}


def problems(status: WorkloadSpreadStatus) -> dict[str, str]:
    """The messages of the conditions that deserve a Warning event, by reason."""
    return {each.reason: each.message for each in status.conditions if (each.type, each.status) in _PROBLEMS}


class SpreadReporter(SubsetsReporter[WorkloadSpread]):
    metrics = SubsetMetrics("WorkloadSpread")

    def announce(self, spread: WorkloadSpread, review: SpreadReview, plan: FailbackPlan) -> None:
        """Report the failovers, recoveries and failback steps of a review whose status has been stored."""
        for name in review.changed:
            if (now := review.subsets[name].schedulability).skipped:
                self.failover(spread, name, now.cause, "is skipped", now.message)
            self.recovery(spread, name, now)
        for name, step in plan.steps.items():
            self.failback(spread, name, step)
        if moves := ", ".join(f"{move.pod.name} to {move.to}" for move in plan.moves):
            self.tell(spread, "FailbackStep", f"Replacing pods: {moves}")

"""Writes a UnitedDeployment's status, with the events that go with a change of it."""

from berth_core.apis.conditions import HealthReason, HealthState, find, find_true
from berth_core.apis.subsets import FailureReason, SkipCause
from berth_core.apis.uniteddeployment.records import UnitedDeployment
from berth_core.apis.uniteddeployment.statusmodels import FAILURE, SHIFTING, SpecWarning, UnitedDeploymentStatus
from berth_core.kube.writes import Lane
from berth_operator.subsets.reporter import SubsetMetrics, SubsetsReporter
from berth_operator.uniteddeployment import status
from berth_operator.uniteddeployment.plan import ReconcilePlan, SubsetStep
from berth_operator.uniteddeployment.snapshot import UnitedDeploymentSnapshot

# The events of these failures have OpenKruise's reasons, the space included, so that existing alerts keep working.
_EVENTS: dict[str, str] = {
    FailureReason.ALLOCATION: "Failed SpecifySubsetReplicas",
    FailureReason.REVISION: "FailedRevisionProvision",
    FailureReason.ADOPTION: "FailedFindSubsets",
    FailureReason.DUPLICATE: "FailedDeleteDuplicatedSubsets",
    FailureReason.WRITE: "FailedUpdateSubset",
}


class UnitedDeploymentReporter(SubsetsReporter[UnitedDeployment]):
    metrics = SubsetMetrics("UnitedDeployment")

    async def store_decisions(self, snapshot: UnitedDeploymentSnapshot, plan: ReconcilePlan) -> None:
        """Store what the workloads will not show, before they change: else a restart would undo or repeat it."""
        ud, before, rollout = snapshot.ud, snapshot.before, plan.rollout
        begins_shift = plan.shifting and not find_true(before.conditions, SHIFTING)
        releases = bool(rollout.released) and rollout.status != before.rollout
        if not (begins_shift or releases or any(plan.fails_over(step) or _changes_entry(step) for step in plan.steps)):
            return
        interim = status.after(snapshot, plan, {}, None)
        begun = [each for each in interim.conditions if begins_shift and each.type == SHIFTING]
        kept = {"conditions": [*before.conditions, *begun], "observed_generation": before.observed_generation}
        (await self.write(ud, interim.model_copy(update=kept), Lane.URGENT)).require()
        for step in plan.steps:
            subset, stuck = step.rendering.subset, step.state.stuck
            if stuck is not None and plan.fails_over(step):
                cause = step.schedulability.cause or SkipCause.REFUSED
                self.failover(ud, subset, cause, _destinations(plan, step), stuck.message)
            self.recovery(ud, subset, step.schedulability)
            self.failback(ud, subset, step.failback)
        if releases:
            self.tell(ud, "UpdatingSubset", f"Subset {rollout.released} gets revision {plan.history.number}")

    def finish(self, snapshot: UnitedDeploymentSnapshot, final: UnitedDeploymentStatus, skipped: int | None) -> None:
        """Write the status that ends a pass, and warn of each problem that is new in it."""
        for kind in (FAILURE, *SpecWarning):
            old, new = (find(each.conditions, kind) for each in (snapshot.before, final))
            if new is not None and (old is None or old.message != new.message):
                self.warn(snapshot.ud, _EVENTS.get(new.reason, new.reason), new.message)
        old, new = (find_true(each.conditions, HealthState.STALLED) for each in (snapshot.before, final))
        is_new = new is not None and (old is None or old.reason != new.reason)
        if new and is_new and new.reason in (HealthReason.DEADLINE_EXCEEDED, HealthReason.FAILED_OVER):
            self.warn(snapshot.ud, new.reason, new.message)
        self.write(snapshot.ud, final, Lane.STATUS, skipped)


def _destinations(plan: ReconcilePlan, stuck: SubsetStep) -> str:
    gains = {s.rendering.subset: s.rendering.replicas - s.state.counts.replicas for s in plan.steps if s is not stuck}
    takers = [f"{gain} to {subset}" for subset, gain in gains.items() if gain > 0]
    return f"replicas go {', '.join(takers[:5])}" if takers else "no replica can move"


def _changes_entry(step: SubsetStep) -> bool:
    before = step.state.before
    skips = (step.schedulability.skipped or before.skipped) and step.schedulability.condition != before.schedulable
    return skips or step.failback.status != before.failback

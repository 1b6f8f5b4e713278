"""Writes the status, and reports what changed in events and metrics."""

import asyncio
import logging
from collections.abc import Callable

from prometheus_client import Counter, Gauge

from berth_core.apis.conditions import State, find, holding
from berth_core.apis.uniteddeployment.records import UnitedDeployment
from berth_core.apis.uniteddeployment.statusmodels import (
    DEADLINE_EXCEEDED,
    FAILED_OVER,
    FAILURE,
    SHIFTING,
    Mistake,
    SkipCause,
    UnitedDeploymentStatus,
)
from berth_core.kube.outcomes import Outcome
from berth_core.kube.resources import UNITED_DEPLOYMENTS
from berth_core.kube.writes import Lane
from berth_core.runtime.store import Store
from berth_operator.framework.manager import Manager
from berth_operator.uniteddeployment import status
from berth_operator.uniteddeployment.adaptive import failback
from berth_operator.uniteddeployment.failures import StaleSnapshot, SubsetFailure
from berth_operator.uniteddeployment.plan import ReconcilePlan, SubsetStep
from berth_operator.uniteddeployment.snapshot import UnitedDeploymentSnapshot

log = logging.getLogger(__name__)
FAILOVERS = Counter("berth_uniteddeployment_failovers_total", "Times a subset's replicas were found stuck.", ["cause"])
RECOVERIES = Counter("berth_uniteddeployment_recoveries_total", "Times a skipped subset came back.", ["cause"])
FAILBACKS = Counter("berth_uniteddeployment_failbacks_total", "Returns of replicas to a subset.", ["outcome"])
STALLED = Gauge("berth_uniteddeployment_stalled", "UnitedDeployments whose condition Stalled is True.")
SKIPPED = Gauge("berth_uniteddeployment_unschedulable_subsets", "Subsets that are skipped now.")


class StatusReporter:
    """Writes a UnitedDeployment's status, with the events and metrics that go with a change of it."""

    def __init__(self, cluster: Manager, store: Store[UnitedDeployment], requeue: Callable[[str], None]) -> None:
        self._cluster, self._store, self._requeue = cluster, store, requeue
        self._skipped: dict[str, int] = {}
        SKIPPED.set_function(lambda: sum(self._skipped.values()))
        self._stalled: set[str] = set()
        STALLED.set_function(lambda: len(self._stalled))
        for outcome in failback.Outcome:
            FAILBACKS.labels(outcome.value)
        for cause in SkipCause:
            FAILOVERS.labels(cause.value)
        for recovery in ("node", "scheduled", "expired"):
            RECOVERIES.labels(recovery)

    def forget(self, key: str) -> None:
        self._skipped.pop(key, None)
        self._stalled.discard(key)

    async def store_decisions(self, snapshot: UnitedDeploymentSnapshot, plan: ReconcilePlan) -> None:
        """Store what the workloads will not show, before they change: else a restart would undo or repeat it."""
        before, stage = snapshot.before, plan.stage
        begins_shift = plan.shifting and not holding(before.conditions, SHIFTING)
        releases = bool(stage.released) and stage.status != before.rollout
        if begins_shift or releases or any(plan.fails_over(step) or _changes_entry(step) for step in plan.steps):
            interim = status.after(snapshot, plan, {}, None)
            begun = [each for each in interim.conditions if begins_shift and each.type == SHIFTING]
            kept = {"conditions": [*before.conditions, *begun], "observed_generation": before.observed_generation}
            (await self._set(snapshot.ud, interim.model_copy(update=kept), Lane.URGENT)).require()
            for step in plan.steps:
                self._announce(snapshot.ud, plan, step)
                self._announce_failback(snapshot.ud, step)
            if releases:
                self._tell(
                    snapshot.ud, "UpdatingSubset", f"Subset {stage.released} gets revision {plan.history.number}"
                )
        self._skipped[snapshot.ud.key] = (
            sum(s.schedulability.skipped for s in plan.steps) if plan.checked.spec.adaptive else 0
        )

    def finish(
        self, snapshot: UnitedDeploymentSnapshot, final: UnitedDeploymentStatus, failure: SubsetFailure | None
    ) -> None:
        told = find(snapshot.before.conditions, FAILURE)
        if failure is not None and (told is None or told.message != failure.message):
            self._cluster.events.warning(UNITED_DEPLOYMENTS, snapshot.ud, failure.event, failure.message)
        for mistake in Mistake:
            old, new = (find(each.conditions, mistake) for each in (snapshot.before, final))
            if new is not None and (old is None or old.message != new.message):
                self._cluster.events.warning(UNITED_DEPLOYMENTS, snapshot.ud, new.type, new.message)
        was, stalled = (holding(each.conditions, State.STALLED) for each in (snapshot.before, final))
        if (
            stalled
            and stalled.reason in (DEADLINE_EXCEEDED, FAILED_OVER)
            and not (was and was.reason == stalled.reason)
        ):
            self._tell(snapshot.ud, stalled.reason, stalled.message, warning=True)
        self._set(snapshot.ud, final, Lane.STATUS)
        (self._stalled.add if stalled else self._stalled.discard)(snapshot.ud.key)

    def _set(self, ud: UnitedDeployment, wanted: UnitedDeploymentStatus, lane: Lane) -> asyncio.Future[Outcome]:
        latest = self._store.get(ud.key)
        if latest is None or latest.uid != ud.uid:
            raise StaleSnapshot(f"{ud.key} is gone")
        return self._cluster.dispatcher.set_status(
            UNITED_DEPLOYMENTS,
            latest,
            latest.stored_status,
            wanted.document(),
            lambda: self._requeue(ud.key),
            lane=lane,
        )

    def _announce(self, ud: UnitedDeployment, plan: ReconcilePlan, step: SubsetStep) -> None:
        subset, stuck, schedulability = step.rendering.subset, step.state.stuck, step.schedulability
        if stuck is not None and plan.fails_over(step):
            FAILOVERS.labels(schedulability.cause or SkipCause.REFUSED.value).inc()
            takers = [
                f"{each.rendering.replicas - each.state.counts.replicas} to {each.rendering.subset}"
                for each in plan.steps
                if each is not step and each.rendering.replicas > each.state.counts.replicas
            ]
            outcome = f"replicas go {', '.join(takers[:5])}" if takers else "no replica can move"
            message = f"Subset {subset} is unschedulable, and {outcome}: {stuck.message}"
            self._tell(ud, "SubsetUnschedulable", message, warning=True)
        elif schedulability.recovery and schedulability.condition is not None:
            RECOVERIES.labels(schedulability.recovery).inc()
            message = f"Subset {subset} is schedulable again: {schedulability.condition.message}"
            self._tell(ud, "SubsetRecovered", message)

    def _announce_failback(self, ud: UnitedDeployment, step: SubsetStep) -> None:
        if (outcome := step.failback.outcome) is not None:
            FAILBACKS.labels(outcome.value).inc()
            message = f"Failback to subset {step.rendering.subset} {outcome.value}: {step.failback.message}"
            self._tell(ud, f"Failback{outcome.value.title()}", message, warning=outcome is failback.Outcome.WITHDRAWN)

    def _tell(self, ud: UnitedDeployment, reason: str, message: str, *, warning: bool = False) -> None:
        """An event expires within the hour, so the log gets it too."""
        log.log(logging.WARNING if warning else logging.INFO, "UnitedDeployment %r %s: %r", ud.key, reason, message)
        (self._cluster.events.warning if warning else self._cluster.events.normal)(
            UNITED_DEPLOYMENTS, ud, reason, message
        )


def _changes_entry(step: SubsetStep) -> bool:
    before = step.state.before
    skips = (step.schedulability.skipped or before.skipped) and step.schedulability.condition != before.schedulable
    return skips or step.failback.status != before.failback

"""Writes the status, and reports what changed in events and metrics."""

import asyncio
from collections.abc import Callable, Container

from prometheus_client import Counter, Gauge

from berth_core.apis.conditions import State, holding
from berth_core.apis.workloadspread.records import WorkloadSpread
from berth_core.apis.workloadspread.statusmodels import FULLY_APPLIED, WorkloadSpreadStatus
from berth_core.kube.outcomes import Outcome
from berth_core.kube.resources import WORKLOAD_SPREADS
from berth_core.kube.writes import Lane
from berth_core.runtime.store import Store
from berth_operator.framework.manager import Manager
from berth_operator.workloadspread.review import SubsetReview

FAILOVERS = Counter("berth_workloadspread_failovers_total", "Times a subset was skipped for stuck pods.", ["cause"])
RECOVERIES = Counter("berth_workloadspread_recoveries_total", "Times a skipped subset came back.", ["cause"])
SKIPPED = Gauge("berth_workloadspread_unschedulable_subsets", "Subsets that are skipped now.")
STALLED = Gauge("berth_workloadspread_stalled", "WorkloadSpreads whose condition Stalled is True.")
_PROBLEMS = {(State.STALLED.value, "True"), (FULLY_APPLIED, "False")}


def _problems(status: WorkloadSpreadStatus) -> dict[str, str]:
    return {each.reason: each.message for each in status.conditions if (each.type, each.status) in _PROBLEMS}


class SpreadReporter:
    """Writes a WorkloadSpread's status, with the events and metrics that go with a change of it."""

    def __init__(self, cluster: Manager, store: Store[WorkloadSpread], requeue: Callable[[str], None]) -> None:
        self._cluster, self._store, self._requeue = cluster, store, requeue
        self._skipped: dict[str, int] = {}
        self._stalled: dict[str, bool] = {}
        self._told: dict[str, dict[str, str]] = {}
        SKIPPED.set_function(lambda: sum(self._skipped.values()))
        STALLED.set_function(lambda: sum(self._stalled.values()))
        for cause in ("NoRoom", "Refused", "NodeLost"):
            FAILOVERS.labels(cause)
        for recovery in ("node", "scheduled", "expired"):
            RECOVERIES.labels(recovery)

    def forget(self, key: str) -> None:
        self._skipped.pop(key, None)
        self._stalled.pop(key, None)
        self._told.pop(key, None)

    def warn(self, spread: WorkloadSpread, before: WorkloadSpreadStatus, status: WorkloadSpreadStatus) -> None:
        """Post an event for each new problem. OpenKruise's CRD drops conditions, so they are remembered here too."""
        told = self._told.get(spread.key, _problems(before))
        self._told[spread.key] = problems = _problems(status)
        for reason in problems.keys() - told.keys():
            self._cluster.events.warning(WORKLOAD_SPREADS, spread, reason, problems[reason])

    def write(
        self, spread: WorkloadSpread, before: WorkloadSpreadStatus, status: WorkloadSpreadStatus, lane: Lane
    ) -> asyncio.Future[Outcome]:
        self.warn(spread, before, status)
        latest = self._store.get(spread.key)
        if latest is not None and latest.uid == spread.uid:
            spread = latest
            self._skipped[spread.key] = sum(each.skipped for each in status.subset_statuses)
            self._stalled[spread.key] = holding(status.conditions, State.STALLED) is not None
        return self._cluster.dispatcher.set_status(
            WORKLOAD_SPREADS,
            spread,
            spread.stored_status,
            status.document(),
            lambda: self._requeue(spread.key),
            lane=lane,
        )

    def announce(self, spread: WorkloadSpread, subset: SubsetReview) -> None:
        """Report a failover or a recovery that has been stored."""
        schedulability, events = subset.schedulability, self._cluster.events
        said = schedulability.condition.message if schedulability.condition else ""
        if schedulability.skipped:
            FAILOVERS.labels(schedulability.cause).inc()
            message = f"Subset {subset.name} is unschedulable, and is skipped: {said}"
            events.warning(WORKLOAD_SPREADS, spread, "SubsetUnschedulable", message)
        else:
            RECOVERIES.labels(schedulability.recovery).inc()
            events.normal(
                WORKLOAD_SPREADS, spread, "SubsetRecovered", f"Subset {subset.name} is schedulable again: {said}"
            )

    def announce_deletion(self, spread: WorkloadSpread, subset: SubsetReview, deleted: Container[str]) -> None:
        """Report those of its abandoned pods whose UIDs are in `deleted`."""
        if nodes := [pod.node_name for pod in subset.abandoned if pod.uid in deleted]:
            message = f"Deleted {len(nodes)} pods of subset {subset.name}, as node {min(nodes)} is not Ready"
            self._cluster.events.normal(WORKLOAD_SPREADS, spread, "DeletedLostPods", message)

"""Writes an object's status, and reports failovers, recoveries and failbacks in events, the log and metrics."""

import asyncio
import logging
from collections.abc import Callable, Collection
from typing import Generic

from prometheus_client import Counter, Gauge

from berth_core.apis.conditions import HealthState, find_true
from berth_core.apis.subsets import SkipCause
from berth_core.apis.uniteddeployment.statusmodels import UnitedDeploymentStatus
from berth_core.apis.workloadspread.statusmodels import WorkloadSpreadStatus
from berth_core.kube.outcomes import WriteOutcome
from berth_core.kube.writes import Lane
from berth_core.objects.pods import Pod
from berth_core.runtime.store import Store
from berth_operator.framework.manager import Manager
from berth_operator.subsets.controller import R
from berth_operator.subsets.failback import FailbackOutcome, FailbackStep
from berth_operator.subsets.failover import Recovery, Schedulability

log = logging.getLogger(__name__)
_FAILBACK_EVENTS = {
    FailbackOutcome.STARTED: "FailbackStarted",
    FailbackOutcome.COMPLETED: "FailbackCompleted",
    FailbackOutcome.WITHDRAWN: "FailbackWithdrawn",
}


class SubsetMetrics:
    """The metrics of one kind of object."""

    def __init__(self, kind: str) -> None:
        prefix = f"berth_{kind.lower()}"
        self.failovers = Counter(f"{prefix}_failovers_total", "Times a subset's replicas were found stuck.", ["cause"])
        self.recoveries = Counter(f"{prefix}_recoveries_total", "Times a skipped subset came back.", ["cause"])
        self.failbacks = Counter(f"{prefix}_failbacks_total", "Attempts to return pods to a subset.", ["outcome"])
        self.skipped = Gauge(f"{prefix}_unschedulable_subsets", "Subsets that are skipped now.")
        self.stalled = Gauge(f"{prefix}_stalled", f"{kind}s whose condition Stalled is True.")
        labels = {self.failovers: SkipCause, self.recoveries: Recovery, self.failbacks: FailbackOutcome}
        for counter, values in labels.items():
            for value in values:
                counter.labels(value)


class SubsetsReporter(Generic[R]):
    """Reports on the objects in `store`. `requeue` is called with the key of one whose status was not written."""

    metrics: SubsetMetrics

    def __init__(self, manager: Manager, store: Store[R], requeue: Callable[[str], None]) -> None:
        self._manager, self._store, self._requeue = manager, store, requeue
        self._skipped: dict[str, int] = {}
        self._stalled: dict[str, bool] = {}
        self.metrics.skipped.set_function(lambda: sum(self._skipped.values()))
        self.metrics.stalled.set_function(lambda: sum(self._stalled.values()))

    def forget(self, key: str) -> None:
        self._skipped.pop(key, None)
        self._stalled.pop(key, None)

    def write(
        self, owner: R, status: UnitedDeploymentStatus | WorkloadSpreadStatus, lane: Lane, skipped: int | None = None
    ) -> asyncio.Future[WriteOutcome]:
        """Submit the status. `skipped` is the number of subsets that are skipped, if the pass got as far as that."""
        if (latest := self._store.get(owner.key)) is not None and latest.uid == owner.uid:
            owner = latest
            if skipped is not None:
                self._skipped[owner.key] = skipped
            self._stalled[owner.key] = find_true(status.conditions, HealthState.STALLED) is not None
        resource, wanted = self._store.resource, status.document()
        return self._manager.dispatcher.set_status(
            resource, owner, owner.stored_status, wanted, lambda: self._requeue(owner.key), lane=lane
        )

    def failover(self, owner: R, subset: str, cause: str, consequence: str, why: str) -> None:
        self.metrics.failovers.labels(cause).inc()
        self.warn(owner, "SubsetUnschedulable", f"Subset {subset} is unschedulable, and {consequence}: {why}")

    def recovery(self, owner: R, subset: str, schedulability: Schedulability) -> None:
        if schedulability.recovery:
            self.metrics.recoveries.labels(schedulability.recovery).inc()
            self.tell(owner, "SubsetRecovered", f"Subset {subset} is schedulable again: {schedulability.message}")

    def failback(self, owner: R, subset: str, step: FailbackStep) -> None:
        if step.outcome:
            self.metrics.failbacks.labels(step.outcome).inc()
            post = self.warn if step.outcome is FailbackOutcome.WITHDRAWN else self.tell
            post(owner, _FAILBACK_EVENTS[step.outcome], f"Failback to subset {subset} {step.outcome}: {step.message}")

    def deleted_lost_pods(self, owner: R, subset: str, pods: Collection[Pod]) -> None:
        if node := min((pod.node_name for pod in pods), default=""):
            message = f"Deleted {len(pods)} pods of subset {subset}, as node {node} is not Ready"
            self.tell(owner, "DeletedLostPods", message)

    def tell(self, owner: R, reason: str, message: str) -> None:
        """Post an event, and log it too, since events expire within the hour."""
        log.info("%s %r %s: %r", self._store.resource.kind, owner.key, reason, message)
        self._manager.events.normal(self._store.resource, owner, reason, message)

    def warn(self, owner: R, reason: str, message: str) -> None:
        log.warning("%s %r %s: %r", self._store.resource.kind, owner.key, reason, message)
        self._manager.events.warning(self._store.resource, owner, reason, message)

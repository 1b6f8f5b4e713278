"""Where WorkloadSpreads enter the operator: kopf's handler, and the controllers that it leads to."""

from typing import Any

import kopf

from berth_core.apis.config.settings import Settings
from berth_core.kube.resources import WORKLOAD_SPREADS
from berth_operator.framework import handling
from berth_operator.framework.manager import Manager
from berth_operator.subsets.controller import ClusterFacts
from berth_operator.workloadspread.controller import WorkloadSpreadController
from berth_operator.workloadspread.unclaimed import UnclaimedPods


@kopf.on.event(handling.if_watched(WORKLOAD_SPREADS), group=WORKLOAD_SPREADS.group)
async def workload_spread_changed(*, event: kopf.RawEvent, memo: Any, **_: Any) -> None:
    """Store a WorkloadSpread, for `WorkloadSpreadController.reconcile`."""
    handling.store(WORKLOAD_SPREADS, event, memo)


def set_up(manager: Manager, settings: Settings) -> None:
    if settings.spreads:
        manager.shared(ClusterFacts).configure(settings)
        WorkloadSpreadController(manager, settings.workload_spread, settings.migration)
    else:
        UnclaimedPods(manager, patience=0, claimed=lambda _: False)

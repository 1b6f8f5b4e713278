"""Where PodMigrationJobs enter the operator: kopf's handler, and the controllers that it leads to."""

import logging
from typing import Any

import kopf

from berth_core.apis.config import restated
from berth_core.apis.config.settings import Settings
from berth_core.kube.resources import MIGRATION_JOBS
from berth_operator.framework import handling
from berth_operator.framework.manager import Manager
from berth_operator.migration.controller import MigrationController
from berth_operator.migration.modes.reservation.sweeper import PlaceholderSweeper
from berth_operator.migration.modes.surge.sweeper import SurgeSweeper
from berth_operator.migration.node_marks import NodeMarks
from berth_operator.migration.on_drain.controller import OnDrainController
from berth_operator.migration.on_drain.hold_labels import HoldLabels

log = logging.getLogger(__name__)


@kopf.on.event(handling.if_watched(MIGRATION_JOBS), group=MIGRATION_JOBS.group)
async def migration_job_changed(*, event: kopf.RawEvent, memo: Any, **_: Any) -> None:
    """Store a PodMigrationJob, for `MigrationController.reconcile` and for the feature that created it."""
    handling.store(MIGRATION_JOBS, event, memo)


def set_up(manager: Manager, settings: Settings) -> None:
    on_drain = None
    if settings.migration.enabled:
        for problem, fix in restated.warnings(settings.migration):
            log.warning("%s: %s", problem, fix)
        MigrationController(manager, settings.migration)
        on_drain = OnDrainController(manager, settings.migration, settings.subsets.notice_taints)
    else:
        PlaceholderSweeper(manager)
    HoldLabels(manager, settings.migration.on_drain, on_drain if settings.migration.holds_evictions else None)
    jobs = manager.migration_jobs if settings.migration.enabled else None
    SurgeSweeper(manager, jobs)
    NodeMarks(manager, jobs)

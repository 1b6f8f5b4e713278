"""Builds the controllers that make room. They have no custom resource, and so no kopf handler."""

from berth_core.apis.config.settings import Settings
from berth_operator.framework.manager import Manager
from berth_operator.makeroom.defrag.executor import PlanExecutor
from berth_operator.makeroom.defrag.method import AutomaticDefrag
from berth_operator.makeroom.defrag.state import DefragState
from berth_operator.makeroom.preempt.method import PreemptionByZone


def set_up(manager: Manager, settings: Settings) -> None:
    """Build the methods that are switched on. A waiting pod is offered to them in this order."""
    if settings.preemption.enabled:
        PreemptionByZone(manager, settings.preemption, settings.migration)
    if settings.migration.enabled:
        state = DefragState(manager, settings.defrag, settings.migration, manager.now)
        PlanExecutor(manager, state)
        if settings.defrag.automatic:
            AutomaticDefrag(manager, state)

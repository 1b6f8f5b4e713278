"""Builds the controllers that make room. They have no custom resource, and so no kopf handler."""

from berth_core.apis.config.settings import Settings
from berth_operator.framework.manager import Manager
from berth_operator.makeroom.defrag.automatic import AutomaticPlanner
from berth_operator.makeroom.defrag.executor import Executor
from berth_operator.makeroom.defrag.state import DefragState
from berth_operator.makeroom.preempt.controller import PreemptionController, TaintRemover


def set_up(manager: Manager, settings: Settings) -> None:
    if settings.migration.enabled:
        state = DefragState(manager, settings.defrag, settings.migration)
        Executor(manager, state)
        if settings.defrag.automatic:
            AutomaticPlanner(manager, state)
    if settings.preemption.enabled:
        PreemptionController(manager, settings.preemption, settings.migration)
    else:
        TaintRemover(manager)

"""Builds the controllers of rebalancing and consolidation. They have no custom resource, and so no kopf handler."""

import logging

from berth_core.apis.config.settings import Settings
from berth_core.kube.resources import UNITED_DEPLOYMENTS, WORKLOAD_SPREADS
from berth_operator.framework.manager import Manager
from berth_operator.rebalance.automatic import AutomaticBalance
from berth_operator.rebalance.cordons import ConsolidatedNodes, CordonSweeper
from berth_operator.rebalance.state import BalanceState

log = logging.getLogger(__name__)


def set_up(manager: Manager, settings: Settings) -> None:
    if not settings.migration.enabled:
        CordonSweeper(manager)
        return
    ConsolidatedNodes(manager)
    if settings.rebalance.automatic or settings.consolidation.automatic:
        drift = settings.consolidation.automatic
        runs = {UNITED_DEPLOYMENTS: settings.united_deployment.enabled, WORKLOAD_SPREADS: settings.spreads}
        spreads = [kind for kind in runs if runs[kind] and drift]
        state = BalanceState(
            manager, settings.balance, settings.migration, drift=drift, spreads=spreads, now=manager.now
        )
        for note in state.policy.notes:
            log.warning("rebalance.policy: %s", note)
        AutomaticBalance(manager, state)

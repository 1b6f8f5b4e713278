"""The operator's decisions, for commands to make on one listing of the cluster. Nothing here writes.

This is all that the CLI may import of the operator. So a command predicts with the very code that later acts, and the
rest of the operator can change without the CLI noticing.
"""

from collections.abc import Sequence

from berth_core.apis.config.migration import MigrationSettings
from berth_core.kube.client import Api
from berth_core.kube.dispatcher import Dispatcher
from berth_core.objects.pods import Pod
from berth_operator.framework.manager import Manager
from berth_operator.makeroom.defrag.planner.search import Proposal, SearchResult
from berth_operator.makeroom.defrag.search_runner import SearchRunner
from berth_operator.makeroom.defrag.state import DefragState
from berth_operator.makeroom.forecasts import forecast_plan, forecast_preemption
from berth_operator.makeroom.preempt.search import ChoiceResult
from berth_operator.migration.arbitration.dry_run import DrainForecast, DryRun, ShortWorkload
from berth_operator.rebalance.crowding import use as node_use
from berth_operator.rebalance.draft import CUT_SHORT
from berth_operator.rebalance.eligibility import ControllerKey, controller_key
from berth_operator.rebalance.mending import BalancePlan
from berth_operator.rebalance.state import SPREADS, BalanceState, PlanScope
from berth_operator.rebalance.state import failure as move_failure
from berth_operator.rebalance.state import miss as move_miss
from berth_operator.simulation.builder import SimulationBuilder
from berth_operator.simulation.cluster import Goal, Simulation
from berth_operator.simulation.node_snapshot import NodeSnapshot
from berth_operator.simulation.scores import ZONE
from berth_operator.subsets.autoscalers import expected_pods
from berth_operator.subsets.preview import SubsetPreview
from berth_operator.uniteddeployment.preview import subsets as preview_subsets
from berth_operator.workloadspread.migration_failover import ListedSpreads
from berth_operator.workloadspread.preview import subsets as preview_spread

__all__ = [
    "CUT_SHORT",
    "SPREADS",
    "ZONE",
    "BalancePlan",
    "BalanceState",
    "ChoiceResult",
    "ControllerKey",
    "DefragState",
    "DrainForecast",
    "Goal",
    "NodeSnapshot",
    "PlanScope",
    "Proposal",
    "SearchResult",
    "SearchRunner",
    "ShortWorkload",
    "Simulation",
    "SimulationBuilder",
    "SubsetPreview",
    "controller_key",
    "dry_run_for",
    "expected_pods",
    "forecast_plan",
    "forecast_preemption",
    "move_failure",
    "move_miss",
    "node_use",
    "preview_spread",
    "preview_subsets",
]


async def dry_run_for(
    api: Api, settings: MigrationSettings, pods: Sequence[Pod], own_namespace: str, scheduler_name: str
) -> DryRun:
    """List the cluster, and return the dry run that forecasts moves of these pods on that listing."""
    manager = Manager(api, Dispatcher(api), namespace=own_namespace, scheduler_name=scheduler_name)
    dry_run, spreads = DryRun(manager, settings), ListedSpreads(manager)
    await dry_run.list_cluster(sorted({pod.namespace for pod in pods}))
    await spreads.read(pods)
    return dry_run

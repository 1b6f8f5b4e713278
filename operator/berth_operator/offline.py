"""The operator's decisions, for commands to make on one listing of the cluster. Nothing here writes.

This is all that the CLI may import of the operator. So a command predicts with the very code that later acts, and the
rest of the operator can change without the CLI noticing.
"""

from berth_operator.makeroom.defrag.planner.search import Proposal, SearchResult
from berth_operator.makeroom.defrag.search_runner import SearchRunner
from berth_operator.makeroom.defrag.state import DefragState
from berth_operator.makeroom.forecasts import forecast_plan, forecast_preemption
from berth_operator.makeroom.preempt.search import ChoiceResult
from berth_operator.migration.arbitration.dry_run import DrainForecast
from berth_operator.migration.arbitration.dry_run import forecast as forecast_drain
from berth_operator.simulation.builder import SimulationBuilder
from berth_operator.simulation.cluster import Goal, Simulation
from berth_operator.simulation.node_snapshot import NodeSnapshot
from berth_operator.subsets.autoscalers import expected_pods
from berth_operator.subsets.preview import SubsetPreview
from berth_operator.uniteddeployment.preview import subsets as preview_subsets
from berth_operator.workloadspread.preview import subsets as preview_spread

__all__ = [
    "ChoiceResult",
    "DefragState",
    "DrainForecast",
    "Goal",
    "NodeSnapshot",
    "Proposal",
    "SearchResult",
    "SearchRunner",
    "Simulation",
    "SimulationBuilder",
    "SubsetPreview",
    "expected_pods",
    "forecast_drain",
    "forecast_plan",
    "forecast_preemption",
    "preview_spread",
    "preview_subsets",
]

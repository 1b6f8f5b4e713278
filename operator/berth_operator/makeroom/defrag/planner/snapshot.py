"""Everything that the search for one plan works from."""

from collections.abc import Collection
from dataclasses import dataclass

from berth_operator.makeroom.defrag.eviction_policy import EvictionPolicy
from berth_operator.simulation.snapshot import ClusterSnapshot


@dataclass(slots=True, kw_only=True)
class PlanningSnapshot(ClusterSnapshot):
    """The cluster, with the limits on moving its pods."""

    eviction_policy: EvictionPolicy
    scheduler_name: str
    """The scheduler that calls the extender."""
    failed: Collection[tuple[str, str]] = ()
    """Pod UID and node, where a placeholder was not placed lately, for a reason that the planner cannot see."""

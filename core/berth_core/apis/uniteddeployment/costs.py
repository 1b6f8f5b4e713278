"""The deletion costs by which a UnitedDeployment tells its workloads which pods to remove."""

from berth_core.apis.workloadspread.names import DELETION_COST
from berth_core.objects.pods import Pod

COSTS = range(-2_000_000, -1_900_000)
"""No others are ever taken away."""


def is_to_go(pod: Pod) -> bool:
    """Whether the pod has such a cost, and so goes once another pod is available in its place."""
    cost = pod.annotations.get(DELETION_COST, "")
    return cost[1:].isdecimal() and cost[0] == "-" and len(cost) < 12 and int(cost) in COSTS

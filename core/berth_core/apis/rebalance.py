"""What rebalancing and consolidation store on jobs and nodes."""

from enum import StrEnum

from berth_core.objects.nodes import CONSOLIDATED, Node
from berth_core.objects.records import Document, seconds, timestamp

PLANNED_BY = "berth.dev/planned-by"
"""The label of their jobs. Its value is a `Purpose`."""
SOURCE_NODE = "berth.dev/source-node"
"""On such a job: the node that the pod is to leave."""
UNCORDON: Document = {"metadata": {"annotations": {CONSOLIDATED: None}}, "spec": {"unschedulable": None}}
"""The patch by which consolidation gives a node back."""


class Purpose(StrEnum):
    """Why a planner moves a pod. The values are also metric labels."""

    REBALANCE = "rebalance"
    CONSOLIDATION = "consolidation"


def cordon(now: float) -> Document:
    """The patch by which consolidation takes a node."""
    return {"metadata": {"annotations": {CONSOLIDATED: timestamp(now)}}, "spec": {"unschedulable": True}}


def cordoned_at(node: Node) -> float:
    """When consolidation took the node; 0 if its annotation is no timestamp."""
    try:
        return seconds(node.annotations.get(CONSOLIDATED))
    except ValueError:
        return 0.0

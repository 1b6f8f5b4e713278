"""What `berth explain` learns of a subset, from either kind of spread."""

from typing import NamedTuple

from berth_core.objects.records import Document


class SubsetPreview(NamedTuple):
    """One subset's pod template, and its share of the replicas."""

    name: str
    pod_template: Document
    replicas: int
    takes_over: int | None
    """How many more it may take from earlier subsets that have no room. None if replicas never move on."""
    minimum: int = 0
    """So many of its replicas never move on."""
    placed: int = 0
    """For a WorkloadSpread, how many of its replicas have a node already."""

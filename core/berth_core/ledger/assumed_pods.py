"""The ledger's record of a pod whose arrival or departure a node's topology data may not show yet."""

import math
from dataclasses import dataclass
from enum import Enum, auto

from berth_core.ledger.samples import Sample
from berth_core.numa import shape
from berth_core.numa.holdings import Holding
from berth_core.numa.shape import Shape
from berth_core.objects.pods import Pod

NEVER = math.inf
BOUND_ON_VERSION = "berth.dev/topology-version"
"""On a pod: the resourceVersion of the topology that it was bound on, which therefore cannot show it."""


class Reporting(Enum):
    """Whether a node's topology data shows a pod. The package's overview has the transitions."""

    ASSUMED = auto()
    """The data does not show the pod yet."""
    REPORTED = auto()
    """The data still shows the pod, which is terminating or has ended."""
    RELEASED = auto()
    """The pod is terminating, and the data no longer shows it."""


@dataclass(slots=True, eq=False)
class AssumedPod:
    """A pod whose arrival on a node, or departure from it, the data has yet to confirm.

    The `_at` fields are ticks of a counter, not times: only the order in which the ledger learnt things matters.
    """

    pod: Pod
    reporting: Reporting
    noted_at: float
    since: float = 0.0
    """When the ledger began to track the pod, by the clock. Only metrics use it."""
    acknowledged_at: float = NEVER
    """When the API server accepted our own binding."""
    bound_at: float = NEVER
    """When the pod watch showed the binding. It shows bindings in the order in which the kubelet gets them."""
    started_at: float = NEVER
    leaving_at: float = NEVER
    ended_at: float = NEVER
    bound_on: str = ""
    """See `BOUND_ON_VERSION`."""
    found: bool = False
    """The ledger did not see the pod arrive, so its ticks say nothing about the data."""
    listed_in: int = 0
    """The version of the first sample whose fingerprint named the pod while its numbers left it out."""
    occupied: tuple[Holding, ...] | None = None
    """What the data says that a reported pod occupies, if it says."""

    @property
    def shape(self) -> Shape:
        return shape.of(self.pod.spec)

    @property
    def ended(self) -> bool:
        return self.ended_at < NEVER

    @property
    def leaving(self) -> bool:
        return self.leaving_at < NEVER

    @property
    def started(self) -> bool:
        return self.started_at < NEVER

    @property
    def in_doubt(self) -> bool:
        """Whether the pod's binding is under way or got no answer, so that it may yet fail."""
        return self.bound_at == self.acknowledged_at == NEVER

    def is_newer_than(self, sample: Sample) -> bool:
        """Whether the sample cannot show this pod, even if it shows an earlier one of the same name."""
        return self.bound_on == str(sample.version) or 0 < sample.written < self.pod.created

    def precedes(self, other: "AssumedPod") -> bool:
        """Whether the kubelet surely admits this pod first. Pods that reach it together go by creation time."""
        if self.started_at < other.bound_at:
            return True
        bound_first = self.bound_at < other.bound_at or (
            other.bound_at == NEVER and self.acknowledged_at < other.noted_at
        )
        return bound_first and self.pod.created < other.pod.created

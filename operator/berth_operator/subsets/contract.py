"""What a migration asks of the controller that confines its pod to a subset of the nodes."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_core.state import ClusterState


class OtherSubset(NamedTuple):
    """A subset in which to seek room next, and the replacement's spec there."""

    name: str
    spec: Document


class SubsetFailover(Protocol):
    """What a reservation asks of the controller that confines its victim to a subset of the nodes."""

    def applies_to(self, pod: Pod) -> bool:
        """Whether the pod's replacement must pass the spread's gate."""

    def patience(self, victim: Pod) -> float:
        """The seconds for which room is sought in one subset. With 0, it is sought in no other."""

    async def next_subset(
        self, victim: Pod, future: Document, template: Document, tried: Sequence[str], promised: Sequence[str]
    ) -> OtherSubset | None:
        """`future` is the replacement in the victim's subset, and `template` the pod spec that its controller has.

        `tried` are the subsets that this reservation has failed over to, and `promised` those of its siblings.
        """


class SubsetFailovers:
    """Where a migration finds the `SubsetFailover`, through `Manager.shared`. There is none while spreads are off."""

    def __init__(self, _: ClusterState) -> None:
        self.provider: SubsetFailover | None = None

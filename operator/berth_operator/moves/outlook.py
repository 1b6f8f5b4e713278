"""What the simulation foresees for one move. Arbitration decides by it, in the operator and in a dry run alike."""

from typing import NamedTuple

from msgspec import Struct

from berth_core.objects.pods import Pod


class QuotaShare(NamedTuple):
    """What a second copy of a pod takes of one entry of a ResourceQuota, for as long as both exist."""

    quota: str
    entry: str
    amount: int
    free_now: int
    free: int
    """What is left once the moves under way have ended."""


class Outlook(Struct, frozen=True, kw_only=True, gc=False):
    """Where a pod's replacement would go, or why nowhere. With every field empty, nothing speaks against the move."""

    node: str = ""
    """The planned node."""
    no_surge: str = ""
    """Why the replacement cannot run beside the pod."""
    pinned: str = ""
    """Why the pod fits no other node, whatever room it had."""
    node_down: bool = False
    """The pod's own node has stopped reporting."""
    lacks: str = ""
    """What is missing for a pod that lacks only room."""
    yields: bool = False
    """There is room for the pod, but other moves count on it."""
    blocked: str = ""
    """Why no replacement would be created."""
    unknown: str = ""
    """What could not be known. The other fields take it to be no obstacle."""
    preempts: tuple[Pod, ...] = ()
    """The pods of lower priority that the scheduler would remove for the replacement."""
    after: tuple[str, ...] = ()
    """The keys of the moves that must come first, for the planned node to be right."""
    lets_pass: tuple[str, ...] = ()
    """The keys of the moves whose only room the replacement might take, as Berth cannot choose its node."""
    quotas: tuple[QuotaShare, ...] = ()

    @property
    def obstacle(self) -> str:
        """Why the replacement would not start; empty if it would."""
        return self.blocked or self.pinned or self.lacks


NO_OBSTACLE = Outlook()

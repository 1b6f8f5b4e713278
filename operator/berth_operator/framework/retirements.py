"""Tells the nodes that Karpenter retires of its own accord from those that are taken away. Both get the same taint."""

from collections.abc import Callable, Collection, Iterable

from berth_core.apis.config.on_drain import KARPENTER_TAINT
from berth_core.kube.resources import NODE_CLAIMS
from berth_core.objects import nodeclaims
from berth_core.objects.nodeclaims import NodeClaim
from berth_core.objects.nodes import Node
from berth_core.objects.selectors import Taint
from berth_operator.framework.manager import Manager


def is_retired(node: Node, claims: Iterable[NodeClaim], *, tainted_first: bool = False) -> bool:
    """Whether Karpenter removes the node by consolidation, drift or expiry, so that its pods have time.

    For the first two it taints the node, and deletes it once there is room elsewhere. An interruption and an expiry
    both begin with the deletion, so only the NodeClaim tells those apart.
    """
    if not node.terminating:
        return any(each.key == KARPENTER_TAINT for each in node.taints)
    return tainted_first or any(claim.retired for claim in claims)


class Retirements:
    """Follows Karpenter's removals of nodes. Its users have one in common, from `Manager.shared`."""

    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        self._claims_of: Callable[[str], Iterable[NodeClaim]] = lambda _: ()
        self._tainted_first: set[str] = set()
        self.deleted_at: dict[str, float] = {}
        """When each terminating node was first seen to be so."""
        manager.nodes.subscribe(self._node_changed, replay=True)  # in a standby too, so that a new leader knows

    def read_claims(self) -> None:
        """Also watch NodeClaims. Without them an expiry passes for an interruption."""
        claims = self._manager.informer(NODE_CLAIMS, nodeclaims.decode, optional=True)
        self._claims_of = claims.index(lambda claim: (claim.node,)).__getitem__

    def has(self, node: Node) -> bool:
        return is_retired(node, self._claims_of(node.key), tainted_first=node.key in self._tainted_first)

    def notices(self, node: Node, keys: Collection[str]) -> list[Taint]:
        """The node's taints that have one of the keys, less Karpenter's if the node is only retired."""
        found = (each for each in node.taints if each.key in keys)
        return [each for each in found if each.key != KARPENTER_TAINT or not self.has(node)]

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old is not None and new is None:
            self._tainted_first.discard(old.key)
            self.deleted_at.pop(old.key, None)
        elif old is not None and new is not None and new.terminating and not old.terminating and self.has(old):
            self._tainted_first.add(new.key)
        if new is not None and new.terminating:
            self.deleted_at.setdefault(new.key, self._manager.now())

"""The temporary taints with which Berth locks a node, and which lock yields to which.

kube-scheduler has no way to set room aside. A NoSchedule taint that only one pod tolerates has that effect: it
*closes* the node. A lock that lasts for more than seconds is *open*: its taint is PreferNoSchedule.

To add one, declare it below, and give it a row and a column in `_PRECEDENCE`. The extender, `berth doctor` and the
operator's sweeper then know it. Its feature uses it through a `NodeLock`, from the operator's `framework/locks.py`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from msgspec import structs

from berth_core.objects.nodes import Node
from berth_core.objects.selectors import Taint, Toleration

CLOSED, OPEN = "NoSchedule", "PreferNoSchedule"


class OnConflict(Enum):
    """What a lock's owner does on finding another lock on its node. One that has evicted a pod never gives up."""

    GO_ON = auto()
    WAIT = auto()
    GIVE_UP = auto()


@dataclass(frozen=True, slots=True, eq=False)
class TemporaryTaint:
    """One kind of node lock. The taint's value is the UID of its *owner*, for whom the node is locked."""

    key: str
    purpose: str
    """Ends the sentence "the node is locked for"."""

    def taint(self, owner: str) -> Taint:
        return Taint(self.key, owner, CLOSED)

    def toleration(self, owner: str) -> Toleration:
        return Toleration(self.key, "Equal", owner, CLOSED)

    def owner(self, node: Node | None) -> str | None:
        """The owner of this lock on the node, or None if it has none. A node has at most one of each kind."""
        return locks_on(node).get(self)

    def closes(self, node: Node | None) -> bool:
        """Whether the node has this lock, and takes no pod that does not tolerate it."""
        return node is not None and any((each.key, each.effect) == (self.key, CLOSED) for each in node.taints)

    def rivals(self, node: Node | None, owner: str, *answers: OnConflict) -> list["TemporaryTaint"]:
        """The node's other locks to which this lock's owner has one of these answers."""
        others = (kind for kind, its_owner in locks_on(node).items() if (kind, its_owner) != (self, owner))
        return [kind for kind in others if _PRECEDENCE[self][ALL.index(kind)] in answers]


RESERVED = TemporaryTaint("berth.dev/reserved", "a migration's replacement")
"""Set while reserved room passes from a placeholder to the replacement. The owner is the job."""
DEFRAGMENTING = TemporaryTaint("berth.dev/defragmenting", "a defragmentation plan")
"""Set while a plan frees the node for a waiting pod. The owner is that pod."""
PREEMPTING = TemporaryTaint("berth.dev/preempting", "a preemption")
"""Set while pods of lower priority leave the node for a waiting pod. The owner is that pod."""
VACATING = TemporaryTaint("berth.dev/vacating", "a migration that leaves it")
"""Set while the replacements of a node's pods must go elsewhere. Jobs share it, so the owner is the node itself."""

GO_ON, WAIT, GIVE_UP = OnConflict
# fmt: off
_PRECEDENCE = {
    # Its owner finds: RESERVED  DEFRAGMENTING  PREEMPTING  VACATING
    RESERVED:         (WAIT,     GIVE_UP,       GIVE_UP,    GO_ON),
    DEFRAGMENTING:    (GIVE_UP,  WAIT,          GIVE_UP,    WAIT),
    PREEMPTING:       (GIVE_UP,  GIVE_UP,       WAIT,       GIVE_UP),
    VACATING:         (GO_ON,    GO_ON,         GO_ON,      GO_ON),
}
# fmt: on
ALL = tuple(_PRECEDENCE)
BY_KEY = {kind.key: kind for kind in ALL}


def locks_on(node: Node | None) -> dict[TemporaryTaint, str]:
    """The owner of each lock that the node has."""
    taints = node.taints if node is not None else ()
    return {BY_KEY[each.key]: each.value for each in taints if each.key in BY_KEY and each.effect in (CLOSED, OPEN)}


def without(node: Node, kinds: Iterable[TemporaryTaint]) -> Node:
    """The node as it will be once these locks are released."""
    keys = {kind.key for kind in kinds}
    return structs.replace(node, taints=tuple(taint for taint in node.taints if taint.key not in keys))

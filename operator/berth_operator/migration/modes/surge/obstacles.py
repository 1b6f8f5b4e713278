"""Why a surge has no available replacement, and whether the old pod itself is the cause."""

import re
from collections.abc import Collection, Iterable

from berth_core.objects import quantity
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.scheduling import interpod
from berth_core.scheduling.fit import NodeInfo

_OVER_QUOTA = re.compile(r"exceeded quota: .*, used: (\S+), limited: (\S+)")


def describe(replacement: Pod | None, cannot_create: str) -> str:
    if replacement is None:
        return f"the ReplicaSet cannot create a replacement: {cannot_create}" if cannot_create else "no replacement yet"
    if replacement.node_name:
        wanting = "has not been ready for minReadySeconds" if replacement.ready else "is not ready"
        return f"the replacement {replacement.key} on {replacement.node_name} {wanting}"
    why = replacement.unscheduled.message if replacement.unscheduled else "its scheduler has not tried it"
    return f"the replacement {replacement.key} has no node: {why}"


def fills_quota(cannot_create: str) -> bool:
    """Whether a quota refuses one more pod, but would take one in place of the old."""
    if (found := _OVER_QUOTA.search(cannot_create)) is None:
        return False
    try:
        used, limited = (dict(each.split("=") for each in listed.split(",")) for listed in found.groups())
        return all(quantity.parse(used[name]) <= quantity.parse(most) for name, most in limited.items())
    except (ValueError, KeyError):
        return False


def repels(old: Pod, replacement: Pod, siblings: Collection[Pod], nodes: Iterable[NodeInfo]) -> bool:
    """Whether the old pod's anti-affinity or spread alone keeps the replacement off some other node."""
    spec, infos = replacement.spec, {info.node.key: info for info in nodes}
    placed = [pod for pod in siblings if pod.occupies_node]

    def node(name: str) -> Node | None:
        return infos[name].node if name in infos else None

    def open_nodes(*pods: Pod) -> set[str]:
        world = interpod.Snapshot(
            nodes=[info.node for info in infos.values()],
            node=node,
            namespaces=lambda: {old.namespace: {}},
            placed_in=lambda namespace: pods if namespace == old.namespace else (),
            repelling=lambda: pods,
        )
        # Affinity is mostly to other workloads' pods, which are not in this snapshot.
        rules = [rule for rule in interpod.limits(replacement, world) if rule.why != interpod.AFFINITY]
        return {name for name, info in infos.items() if name != old.node_name and info.fits(spec, rules)}

    return bool(open_nodes(*placed) - open_nodes(*placed, old))

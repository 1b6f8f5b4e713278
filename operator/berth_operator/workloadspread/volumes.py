"""Finds the subsets in which a gated pod can mount its volumes, whatever its rank."""

from berth_core.kube import reading
from berth_core.objects.records import Document
from berth_core.objects.selectors import NodeSelector, Requirement
from berth_core.state import ClusterState
from berth_operator.workloadspread.checked_spec import CheckedSubset
from berth_operator.workloadspread.target import Target

_AREAS = ("/zone", "/region")


async def subsets_at_volumes(cluster: ClusterState, target: Target, pod: Document) -> list[str] | None:
    """The subsets that can mount the pod's volumes. None if those tie it to no nodes."""
    selectors = [nodes for each in await reading.claimed_volumes(cluster.api, pod) if (nodes := each.nodes)]
    if not selectors:
        return None
    subsets = target.checked.subsets.values()
    near = [node for node in cluster.nodes.values() if all(each.matches(node.key, node.labels) for each in selectors)]
    matching = [each.name for each in subsets if any(map(each.contains, near))]
    # A zone may get a subset's node beside those of other pools, which a volume on one machine cannot.
    if matching or (near and not all(map(_is_zonal, selectors))):
        return matching
    return [each.name for each in subsets if all(_could_meet(each, selector) for selector in selectors)]


def _is_zonal(volume: NodeSelector) -> bool:
    return all(
        not term.match_fields and all(each.key.endswith(_AREAS) for each in term.match_expressions)
        for term in volume.node_selector_terms
    )


def _could_meet(subset: CheckedSubset, volume: NodeSelector) -> bool:
    """Whether a node that is yet to come, as in a zone that is scaled to zero, could match both."""
    own = [Requirement(key, "In", (value,)) for key, value in subset.node_selector.items()]
    own += subset.nodes.match_expressions if subset.nodes else ()

    def allows(needed: Requirement) -> bool:
        alike = [each for each in own if _topology_key(each.key) == _topology_key(needed.key)]
        return any(all(each.matches({each.key: value}) for each in alike) for value in needed.values or ())

    return any(
        all(allows(each) for each in term.match_expressions if each.operator == "In")
        for term in volume.node_selector_terms
    )


def _topology_key(label: str) -> str:
    """`/zone` or `/region` for any label of those, as storage drivers have their own. Any other label, unchanged."""
    return next(filter(label.endswith, _AREAS), label)

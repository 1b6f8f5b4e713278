"""Asks a pod's spread in which other subsets the replacement may run."""

from collections.abc import Sequence

from msgspec import structs

from berth_core import owners, podspec
from berth_core.kube import reading
from berth_core.kube.resources import PODS
from berth_core.objects.pods import Pod
from berth_core.objects.records import key_of
from berth_core.state import ClusterState
from berth_operator.subsets.contract import SubsetFailovers


async def elsewhere(cluster: ClusterState, pod: Pod, promised: Sequence[str]) -> dict[str, Pod]:
    """The replacement in each subset to which it may fail over, in order. Its siblings go to those `promised`."""
    spread = cluster.shared(SubsetFailovers).provider
    if spread is None or not spread.patience(pod) or (whole := await reading.whole(cluster.api, PODS, pod)) is None:
        return {}
    resource = owners.resource_of(pod.controller) if pod.controller else None
    controller = (
        resource and pod.controller and await cluster.api.get(resource, key_of(pod.namespace, pod.controller.name))
    )
    template = controller["spec"]["template"]["spec"] if controller else {}
    found: dict[str, Pod] = {}
    while other := await spread.next_subset(pod, whole.document, template, list(found), promised):
        found[other.name] = structs.replace(pod, spec=podspec.from_document(other.spec))
    return found

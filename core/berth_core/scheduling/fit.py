"""Whether a pod fits a node by kube-scheduler's filters, and if not, why.

Every feature asks here, so that they cannot disagree. NUMA zones are the kubelet's question: see `berth_core.numa`.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from berth_core.objects.nodes import Node
from berth_core.objects.quantity import Amounts
from berth_core.objects.selectors import NodeSelector
from berth_core.podspec import HostPort, PodSpec
from berth_core.scheduling.interpod import DomainRule


class Filter(StrEnum):
    """The filter that rejected a pod, named after kube-scheduler's plugin where it has one."""

    NODE_AFFINITY = "NodeAffinity"
    NODE_UNSCHEDULABLE = "NodeUnschedulable"
    TAINT_TOLERATION = "TaintToleration"
    NODE_READY = "NodeReady"
    NODE_PORTS = "NodePorts"
    NODE_RESOURCES = "NodeResourcesFit"
    VOLUME_BINDING = "VolumeBinding"
    NODE_VOLUME_LIMITS = "NodeVolumeLimits"
    DYNAMIC_RESOURCES = "DynamicResources"
    INTER_POD = "InterPod"
    """InterPodAffinity or PodTopologySpread."""


class Rejection(NamedTuple):
    """One reason why a pod does not fit a node."""

    filter: Filter
    message: str
    resource: str = ""
    """What the node lacks, for `Filter.NODE_RESOURCES`."""


@dataclass(frozen=True, slots=True)
class NodeInfo:
    """A node with the resources that its pods leave free.

    In `free`, the resource `pods` is how many more it may run.
    """

    node: Node
    free: Amounts
    used_ports: Collection[HostPort] = ()

    def fits(self, spec: PodSpec, rules: Iterable[DomainRule] = (), volumes: Iterable[NodeSelector] = ()) -> bool:
        """Whether the pod passes every filter on this node. The arguments are as for `rejections`."""
        return next(rejections(spec, self, rules, volumes), None) is None


def rejections(
    spec: PodSpec, info: NodeInfo, rules: Iterable[DomainRule] = (), volumes: Iterable[NodeSelector] = ()
) -> Iterator[Rejection]:
    """Each reason why the pod does not fit the node, in the scheduler's order; none if it fits.

    `rules` are the pod's affinity and spread rules, which `interpod` works out once for all nodes. `volumes` are
    the node affinities of its bound volumes.
    """
    yield from _by_node(spec, info.node)
    for port in spec.host_ports:
        if any(port.clashes(used) for used in info.used_ports):
            yield Rejection(Filter.NODE_PORTS, f"host port {port.port} is in use")
    for name, amount in (("pods", 1), *spec.requests.items()):
        if amount and info.free.get(name, 0) < amount:
            yield Rejection(Filter.NODE_RESOURCES, f"the node as a whole lacks free {name}", name)
    if not all(each.matches(info.node.name, info.node.labels) for each in volumes):
        yield Rejection(Filter.VOLUME_BINDING, "the node cannot reach one of the pod's volumes")
    for rule in rules:
        if rule.bars(info.node):
            yield Rejection(Filter.INTER_POD, rule.why)


def eligible(spec: PodSpec, node: Node) -> bool:
    """Whether the node itself would take the pod, whatever other pods it runs."""
    return next(_by_node(spec, node), None) is None


def _by_node(spec: PodSpec, node: Node) -> Iterator[Rejection]:
    if not node.selected_by(spec):
        yield Rejection(Filter.NODE_AFFINITY, "the node does not match the pod's node selector or affinity")
    if not node.tolerated_by(spec):
        if node.cordoned:
            yield Rejection(Filter.NODE_UNSCHEDULABLE, "the node is cordoned")
        else:
            yield Rejection(Filter.TAINT_TOLERATION, "the node has a taint that the pod does not tolerate")
    if not node.ready:
        yield Rejection(Filter.NODE_READY, "the node is not Ready")
    elif node.terminating:
        yield Rejection(Filter.NODE_READY, "the node is being deleted")

"""Why a pod that found no node has none: no other would do whatever room it had, or they lack only room."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from msgspec import structs

from berth_core.apis import taints
from berth_core.objects import quantity
from berth_core.objects.pods import Pod
from berth_core.objects.quantity import Amounts
from berth_core.scheduling import interpod
from berth_core.scheduling.interpod import DomainRule
from berth_operator.simulation.cluster import Simulation
from berth_operator.simulation.node_snapshot import NodeSnapshot
from berth_operator.simulation.scores import HOSTNAME, ZONE

_NEAREST = 64  # of the emptiest nodes, among which the nearest miss is sought
_KARPENTER = "karpenter.sh/nodepool"
_PASSING = ("node.kubernetes.io/", *taints.BY_KEY)  # taints that say what state a node is in, and not whom it is for
_RULES = {
    interpod.AFFINITY: "its affinity to other pods",
    interpod.ANTI_AFFINITY: "anti-affinity between pods",
    interpod.SPREAD: "its topology spread",
    interpod.NEEDED: "another pod's affinity to it",
}


def suitable(simulation: Simulation, pod: Pod, rules: Sequence[DomainRule]) -> Iterator[NodeSnapshot]:
    """The other nodes that would take the pod if they had room, the emptiest first.

    A node that is cordoned, locked or down counts as one with no room.
    """
    for name in simulation.in_order(simulation.node_index.selected(pod.spec, simulation.volumes(pod))):
        node = simulation.nodes[name]
        if name != pod.node_name and not any(rule.bars(node.node) for rule in rules) and _would_do(pod, node):
            yield node


def pinned_by(simulation: Simulation, pod: Pod, rules: Sequence[DomainRule]) -> str:
    """What keeps the pod off every other node, for a pod that has no `suitable` one."""
    others = simulation.node_index.names - {pod.node_name}
    if not (others := others & simulation.node_index.selected(pod.spec)):
        return "its node selector or affinity" if len(simulation.nodes) > 1 else "the cluster's having none"
    if not (others := others & simulation.node_index.selected(pod.spec, simulation.volumes(pod))):
        return "its volumes"
    nodes = (simulation.nodes[name] for name in sorted(others))
    if (node := next((each for each in nodes if _would_do(pod, each)), None)) is None:
        return "taints or its host ports" if pod.spec.host_ports else "taints"
    return barred_by(node, rules)


def new_node_would_do(simulation: Simulation, pod: Pod, rules: Sequence[DomainRule]) -> bool:
    """Whether a pod with no `suitable` node lacks only a second node like its own, which an autoscaler may bring.

    A pod that its volumes or other pods keep off nodes that exist counts on that only where Karpenter runs the node.
    """
    own = simulation.nodes[pod.node_name].node
    twin = structs.replace(own, key="", labels={**own.labels, HOSTNAME: ""})
    if not (twin.selected_by(pod.spec) and all(each.matches("", twin.labels) for each in simulation.volumes(pod))):
        return False
    if any(rule.bars(twin) for rule in rules if not (rule.key == HOSTNAME and rule.why == interpod.SPREAD)):
        return False
    is_free = not (pod.spec.has_volume_claims or pod.spec.has_host_path or any(suitable(simulation, pod, ())))
    return _KARPENTER in own.labels or (is_free and not pod.spec.host_ports)


def why_no_room(simulation: Simulation, pod: Pod, rules: Sequence[DomainRule]) -> str:
    """Why a pod that lacks only room has no node. If its rules bar a node that has room, more room there is no help."""
    eligible = simulation.node_index.eligible(pod.spec, simulation.volumes(pod)) - {pod.node_name} if rules else ()
    emptiest = (simulation.nodes[name] for name in islice(simulation.in_order(eligible), _NEAREST))
    why = next(filter(None, (barred_by(node, rules) for node in emptiest if simulation.admits(pod, node))), "")
    return f"{why} keeps it off the nodes that have room" if why else "no other node has room"


def barred_by(node: NodeSnapshot, rules: Iterable[DomainRule]) -> str:
    """The first of the rules that keeps a pod off the node, in words."""
    return next((_RULES.get(rule.why, rule.why) for rule in rules if rule.bars(node.node)), "")


def _would_do(pod: Pod, node: NodeSnapshot) -> bool:
    lasting = tuple(each for each in node.node.taints if not each.key.startswith(_PASSING))
    if lasting and not structs.replace(node.node, taints=lasting, cordoned=False).tolerated_by(pod.spec):
        return False
    used = (port for each in node.pods if not each.terminating for port in each.spec.host_ports)
    return not (pod.spec.host_ports and any(own.clashes(port) for port in used for own in pod.spec.host_ports))


def victims(simulation: Simulation, pod: Pod, rules: Sequence[DomainRule]) -> tuple[str, list[Pod]]:
    """A node on which the scheduler would fit the pod by preemption, and the pods that it would remove there."""
    if pod.spec.may_preempt and simulation.lowest_priority < pod.spec.priority:
        for node in suitable(simulation, pod, rules):
            lower = [each for each in node.pods if each.spec.priority < pod.spec.priority and not each.terminating]
            if lower and simulation.admits(pod, node.without(lower), rules):
                for spared in sorted(lower, key=lambda each: -each.spec.priority):
                    if simulation.admits(pod, node.without(rest := [p for p in lower if p is not spared]), rules):
                        lower = rest
                return node.name, lower
    return "", []


class MissingRoom:
    """Adds up what is missing for pods that lack only room: given so much more, the nodes would take them all."""

    def __init__(self) -> None:
        self._missing: dict[str, Counter[str]] = {}
        self._promised: dict[str, Counter[str]] = {}

    def add(self, simulation: Simulation, pod: Pod, nodes: Iterable[NodeSnapshot]) -> str:
        """Count a pod, whose `suitable` nodes these are. Returns the zone that it needs, or "" if several would do."""
        eligible = simulation.node_index.eligible(pod.spec, simulation.volumes(pod))
        wanted = {"pods": 1, **pod.spec.requests}
        zones, nearest = set(), list[NodeSnapshot]()
        for node in nodes:
            zones.add(node.node.labels.get(ZONE, ""))
            if node.name in eligible and len(nearest) < _NEAREST:
                nearest.append(node)
            elif len(zones) > 1 and len(nearest) == _NEAREST:
                break
        lacks = {node.name: self._lack(wanted, node) for node in nearest}
        name = min(lacks, key=lambda name: sum(lack / wanted[each] for each, lack in lacks[name].items()), default="")
        self._promised.setdefault(name, Counter()).update(wanted)
        zone = zones.pop() if len(zones) == 1 else ""
        self._missing.setdefault(zone, Counter()).update(lacks[name] if name else pod.spec.requests or wanted)
        return zone

    def missing(self, zone: str) -> str:
        """What is missing for the pods that need this zone, such as "2 more CPUs in zone b"."""
        amounts = " and ".join(_more(name, amount) for name, amount in sorted(self._missing[zone].items()) if amount)
        what = amounts or "a node with free NUMA zones, devices or volume attachments"
        return f"{what} in zone {zone}" if zone else what

    def _lack(self, wanted: Amounts, node: NodeSnapshot) -> dict[str, int]:
        promised: Mapping[str, int] = self._promised.get(node.name, {})
        free = {name: max(0, node.free.get(name, 0) - promised.get(name, 0)) for name in wanted}
        return {name: amount - free[name] for name, amount in wanted.items() if amount > free[name]}


def _more(resource: str, amount: int) -> str:
    if resource == "cpu":
        return f"{amount / 1000:g} more CPU{'' if amount == 1000 else 's'}"
    if resource == "pods":
        return f"room for {amount} more pod{'' if amount == 1 else 's'}"
    return f"{quantity.spelt(resource, amount)} more {resource}"

"""Which nodes are a good place for a replacement. Its scheduler counts the old pod, which will not stay."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import structs

from berth_core.apis.podmigrationjob.jobs import ReasonMessage
from berth_core.apis.podmigrationjob.names import JobReason
from berth_core.apis.surge import surge_of
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.scheduling import interpod
from berth_core.scheduling.fit import NodeInfo
from berth_core.scheduling.interpod import DomainRule, Snapshot

_RULES = {interpod.AFFINITY: "pod affinity", interpod.SPREAD: "topology spread"}


@dataclass(frozen=True, kw_only=True)
class Places:
    """The cluster's nodes as places for one replacement. Each answer is worked out when it is first asked for."""

    pod: Pod
    replacement: Pod
    world: Snapshot
    node_info: Callable[[Node], NodeInfo]
    others: Collection[Pod] = ()
    """The replacements of the namespace's other surges."""
    target: str = ""
    """The only node that the job accepts, if it names one."""
    may_stay: bool = False
    """The replacement may run on the old pod's node."""
    later: Sequence[str] = ()
    """Nodes that will be drained soon, the soonest first."""

    def objection(self, name: str) -> ReasonMessage | None:
        """What is wrong with this node as the replacement's place, once the old pod is gone."""
        if name == self.pod.node_name and not self.may_stay:
            return ReasonMessage(JobReason.RETURNED_TO_SOURCE, f"{name}, which the pod is to leave")
        if self.target and name != self.target:
            return ReasonMessage(JobReason.UNSCHEDULABLE, f"{name}, and not on the job's target {self.target}")
        node = self.world.node(name)
        if node is not None and (broken := next((rule for rule in self._to_keep if rule.bars(node)), None)):
            rule = _RULES.get(broken.why, "pod anti-affinity")
            return ReasonMessage(JobReason.POD_IN_THE_WAY, f"{name}, which breaks a {rule} once the old pod is gone")
        return None

    def suits(self, name: str) -> bool:
        """Whether the scheduler would accept the node now, and nothing is wrong with it."""
        node = self.world.node(name)
        return node is not None and self._fits(node, self._now) and not self.objection(name)

    @cached_property
    def best(self) -> str:
        """The suitable node with the most free CPU, a later wave's last; empty if there is none."""
        rank = {name: number for number, name in enumerate(self.later)}
        suitable = (node for node in self._accepted if not self.objection(node.key))
        found = max(
            suitable,
            key=lambda node: (rank.get(node.key, len(rank)), self.node_info(node).free.get("cpu", 0), node.key),
            default=None,
        )
        return found.key if found else ""

    @cached_property
    def risk(self) -> ReasonMessage | None:
        """What is wrong with a node that the scheduler would accept, if any is. The source is named last."""
        ordered = sorted(self._accepted, key=lambda node: (node.key == self.pod.node_name, node.key))
        return next(filter(None, (self.objection(node.key) for node in ordered)), None)

    @cached_property
    def repelled(self) -> bool:
        """Whether a node would be suitable but for the old pod's anti-affinity or spread."""
        if not (self.replacement.spec.pod_anti_affinity or self.replacement.spec.spread) or self.best:
            return False
        rules = self._rules({self.pod.uid})
        return any(self._fits(node, rules) and not self.objection(node.key) for node in self.world.nodes)

    @cached_property
    def _accepted(self) -> list[Node]:
        return [node for node in self.world.nodes if self._fits(node, self._now)]

    @cached_property
    def _now(self) -> list[DomainRule]:
        return self._rules(set())

    @cached_property
    def _to_keep(self) -> list[DomainRule]:
        """The rules that the old pod's node satisfies, whether the surges that began earlier finish or are given up."""
        rules = self._rules({self.pod.uid, *(each.uid for each in self.others)})
        order = self.replacement.created, self.replacement.key
        earlier = [each for each in self.others if (each.created, each.key) < order]
        if placed := [structs.replace(each, node_name=name) for each in earlier if (name := _destination(each))]:
            replaced = (surge.pod_uid for surge in map(surge_of, placed) if surge)
            rules += self._rules({self.pod.uid, *replaced, *(each.uid for each in self.others)}, placed)
        source = self.world.node(self.pod.node_name)
        return [rule for rule in rules if source is None or not rule.bars(source)]

    def _rules(self, without: set[str], extra: Collection[Pod] = ()) -> list[DomainRule]:
        world = replace(self.world, without=without | {self.replacement.uid}, extra=extra)
        return list(interpod.limits(self.replacement, world))

    def _fits(self, node: Node, rules: Collection[DomainRule]) -> bool:
        return self.node_info(node).fits(self.replacement.spec, rules)


def _destination(pod: Pod) -> str:
    return pod.node_name or pod.nominated_node

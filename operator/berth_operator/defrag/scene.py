"""Everything that one search works from."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from berth_core import rules
from berth_core.nodes import Node
from berth_core.pods import Pod
from berth_core.rules import World
from berth_core.selectors import NodeSelector
from berth_operator.defrag.allowance import Allowance
from berth_operator.defrag.sites import Site


@dataclass(slots=True, kw_only=True)
class Scene:
    sites: Sequence[Site]
    allowance: Allowance
    world: World
    scheduler_name: str
    busy: set[str] = field(default_factory=set)
    """Nodes that another plan, or a pod that has preempted, counts on."""
    failed: Collection[tuple[str, str]] = ()
    """Pod UID and node, where a placeholder was not placed lately, for a reason that the planner cannot see."""
    volumes: Mapping[str, Iterable[NodeSelector]] = field(default_factory=dict)
    """By pod UID, the node affinity of its bound volumes."""

    def permits(self, pod: Pod, leaving: Iterable[Pod] = (), arrived: Collection[Pod] = ()) -> Callable[[Node], bool]:
        """Where the pod's volumes and the rules between pods let it go."""
        world = replace(self.world, without={pod.uid, *(each.uid for each in leaving)}, extra=arrived)
        limits, volumes = list(rules.limits(pod, world)), self.volumes.get(pod.uid, ())
        return lambda node: (
            all(selector.matches(node.key, node.labels) for selector in volumes)
            and not any(limit.bars(node) for limit in limits)
        )

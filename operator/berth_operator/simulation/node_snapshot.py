"""A node as a search sees it: what is free, in all and by zone, and which pod occupies the rest."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from berth_core.apis import reservation
from berth_core.ledger import completion, shared_verdicts
from berth_core.ledger.node_state import NodeState
from berth_core.ledger.samples import Sample
from berth_core.numa import holdings, requests, residents, shape
from berth_core.numa.admission import Admission
from berth_core.numa.machine import Machine, Policy
from berth_core.numa.residents import Residents
from berth_core.objects import quantity
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.quantity import Amounts
from berth_core.objects.selectors import NodeSelector
from berth_core.scheduling import fit
from berth_core.scheduling.fit import Filter, NodeInfo
from berth_core.scheduling.interpod import DomainRule

UNLISTED = "its topology does not list which pod occupies which zone: run `berth agent` there"
CHANGING = "pods are starting or stopping there, or its topology is out of date"
RESERVED = "room is held there for a migration"


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeSnapshot:
    """One node at one moment. It is immutable, so that the search can try moves on copies."""

    node: Node
    pods: tuple[Pod, ...]
    free: Amounts
    machines: tuple[Machine, ...] = ()
    """The states that its kubelet may be in, likeliest first. With none, the filter passes every pod."""
    occupied: Residents = field(default_factory=dict)
    """By pod key, what the pod occupies in each zone."""
    by_totals: bool = False
    """Nothing says which pod occupies what, but the kubelet aligns nothing, so the totals tell what leaving frees."""
    doubt: str = ""
    """Why it is not certain what a pod's leaving would free in the zones."""
    cannot_free: str = ""
    """Why no pod may be made to leave just now. Pods may still move in."""
    unusable: bool = False
    """Its topology cannot be read, so it takes no pod that needs alignment."""
    later: "NodeSnapshot | None" = None
    """The node once its terminating pods have left both it and its topology. None if no pod is leaving."""

    @property
    def name(self) -> str:
        return self.node.key

    @property
    def info(self) -> NodeInfo:
        return NodeInfo(self.node, self.free, [port for pod in self.pods for port in pod.spec.host_ports])

    @property
    def settled(self) -> "NodeSnapshot":
        return self.later or self

    @property
    def is_strict(self) -> bool:
        """Whether the kubelet refuses a pod that it cannot align."""
        policy = self.machines[0].layout.policies.topology if self.machines else Policy.NONE
        return policy in (Policy.RESTRICTED, Policy.SINGLE_NUMA_NODE)

    def pins(self, pod: Pod) -> bool:
        """Whether the kubelet would give the pod anything exclusive, so that the zones matter to it."""
        return bool(self.machines and requests.plan(self.machines[0].layout, shape.of(pod.spec)).containers)

    def doubt_for(self, pod: Pod) -> str:
        return self.doubt if self.pins(pod) else ""

    def obstacle(self, pod: Pod) -> str:
        """Why no plan may free the node for this pod just now."""
        # Room that is coming free by itself could make a move needless.
        coming = any(each.terminating for each in self.may_relieve(pod)) if self.later else False
        return self.doubt_for(pod) or self.cannot_free or (CHANGING if coming else "")

    def has_room(self, pod: Pod) -> bool:
        """Whether the scheduler's own filters pass the pod, before it asks about zones."""
        return self.info.fits(pod.spec)

    def suits(self, pod: Pod, rules: Iterable[DomainRule] = (), volumes: Iterable[NodeSelector] = ()) -> bool:
        """Whether the scheduler's own filters pass the pod, free resources aside."""
        found = fit.rejections(pod.spec, self.info, rules, volumes)
        return all(each.filter is Filter.NODE_RESOURCES for each in found)

    def aligns(self, pod: Pod) -> bool:
        """Whether the kubelet finds zones for the pod, whichever state it is in."""
        wanted = shape.of(pod.spec)
        if self.unusable:
            return not wanted.needs_alignment
        return all(isinstance(shared_verdicts.admit(machine, wanted), Admission) for machine in self.machines)

    def may_relieve(self, pod: Pod) -> list[Pod]:
        """The pods that have some of what this one lacks here."""
        short = {name for name, amount in pod.spec.requests.items() if amount > self.free.get(name, 0)}
        if self.free.get("pods", 0) < 1:
            return list(self.pods)
        occupied = self.occupied if self.pins(pod) else {}
        return [each for each in self.pods if each.key in occupied or any(map(each.spec.requests.get, short))]

    def admits(self, pod: Pod) -> bool:
        return self.has_room(pod) and self.aligns(pod)

    def with_pod(self, pod: Pod) -> "NodeSnapshot":
        """The node once the pod has arrived. One that the kubelet cannot align leaves the zones as they are."""
        verdicts = (shared_verdicts.admit(machine, shape.of(pod.spec)) for machine in self.machines)
        after = (each.machine for verdict in verdicts if isinstance(verdict, Admission) for each in verdict.outcomes)
        free = _adjusted(self.free, [pod], -1)
        return replace(self, pods=(*self.pods, pod), free=free, machines=tuple(dict.fromkeys(after)) or self.machines)

    def without(self, leaving: Collection[Pod]) -> "NodeSnapshot":
        """The node once these pods have left. Its zones are right only if there is no `doubt`."""
        freed = [holding for pod in leaving for holding in self.occupied.get(pod.key, ())]
        uids = {pod.uid for pod in leaving}
        return replace(
            self,
            pods=tuple(pod for pod in self.pods if pod.uid not in uids),
            free=_adjusted(self.free, leaving, +1),
            machines=tuple(m.emptied() if self.by_totals else holdings.release(m, freed) for m in self.machines),
        )

    def emptied(self) -> "NodeSnapshot":
        return NodeSnapshot(
            node=self.node,
            pods=(),
            free=self.node.allocatable,
            machines=tuple(each.emptied() for each in self.machines[:1]),
        )


def build(node: Node, pods: Iterable[Pod], sample: Sample | None, own_namespace: str) -> NodeSnapshot | None:
    """The snapshot of a node with the pods that occupy it, or None if its topology is unusable."""
    present, sample = tuple(pods), sample and completion.with_labels(sample, node.labels)
    reserved = any(reservation.is_placeholder(pod, own_namespace) for pod in present)
    snapshot = NodeSnapshot(
        node=node, pods=present, free=_adjusted(node.allocatable, present, -1), cannot_free=RESERVED if reserved else ""
    )
    leaving = [pod for pod in present if pod.terminating]
    if sample is None:
        return replace(snapshot, later=snapshot.without(leaving)) if leaving else snapshot
    # The extender's own ledger, so that assumed pods count here as they do in its filter.
    node_state = NodeState(lambda: 0.0)
    for pod in present:
        node_state.observe(pod)
    node_state.take(sample)
    if sample.machine is None or (expected := node_state.forecast()) is None:
        return None
    if not sample.holdings and _aligns_nothing(sample.machine):
        snapshot = replace(snapshot, machines=expected.machines, by_totals=True)
        return replace(snapshot, later=snapshot.without(leaving)) if leaving else snapshot
    occupied, doubt = _residents(sample.machine, sample.holdings, present)
    unconfirmed = [tracked for tracked in node_state.tracked_pods.values() if tracked.shape.needs_alignment]
    snapshot = replace(
        snapshot, machines=expected.machines, occupied=occupied, doubt=doubt or (CHANGING if unconfirmed else "")
    )
    gone = [holding for key in occupied.keys() - {pod.key for pod in present} for holding in occupied[key]]
    if not (leaving or gone):
        return snapshot
    cleared = node_state.without(()) if node_state.tracked_pods else snapshot.machines
    later = replace(
        snapshot.without(leaving),
        machines=tuple(holdings.release(machine, gone) for machine in cleared),
        doubt=doubt or ("" if all(tracked.leaving for tracked in unconfirmed) else CHANGING),
    )
    return replace(snapshot, later=later)


def with_unusable_topology(node: Node, pods: Iterable[Pod]) -> NodeSnapshot:
    """The snapshot of a node for which `build` has none."""
    present = tuple(pods)
    return NodeSnapshot(node=node, pods=present, free=_adjusted(node.allocatable, present, -1), unusable=True)


def _aligns_nothing(machine: Machine) -> bool:
    """Whether zones never make the kubelet refuse a pod. A memory manager may, under any topology policy."""
    return machine.layout.policies.topology is Policy.NONE and "memory" not in machine.layout.rows


def _residents(machine: Machine, text: str, pods: Iterable[Pod]) -> tuple[Residents, str]:
    try:
        occupied = residents.read(machine.layout, text)
    except ValueError:
        return {}, UNLISTED
    return occupied, "" if occupied.keys() <= {pod.key for pod in pods if pod.started} else CHANGING


def _adjusted(free: Amounts, pods: Collection[Pod], sign: int) -> Amounts:
    taken = quantity.total({"pods": len(pods)}, *(pod.spec.requests for pod in pods))
    return {name: amount + sign * taken.get(name, 0) for name, amount in free.items()}

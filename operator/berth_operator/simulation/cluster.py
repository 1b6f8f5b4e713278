"""The simulation: a cluster on which pods are removed and placed in order, and each step can be taken back. No I/O.

    mark = simulation.mark()
    simulation.remove(pod)
    if node := simulation.choose(pod):
        simulation.place(pod, node)
    else:
        simulation.rollback(mark)

A step costs time in proportion to the pod's node and to the pods that its rules match, and not to the cluster.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from msgspec import structs

from berth_core.numa import shape
from berth_core.objects.pods import Pod
from berth_core.objects.quotas import Quota
from berth_core.objects.selectors import NodeSelector
from berth_core.scheduling import fit, interpod
from berth_core.scheduling.fit import Filter, Rejection
from berth_core.scheduling.interpod import DomainRule, Snapshot
from berth_operator.simulation import scores
from berth_operator.simulation.devices import DevicePool
from berth_operator.simulation.node_index import NodeIndex
from berth_operator.simulation.node_snapshot import NodeSnapshot
from berth_operator.simulation.pod_index import PodIndex
from berth_operator.simulation.quotas import QuotaUsage
from berth_operator.simulation.scores import Scorer
from berth_operator.simulation.volumes import Storage

_SMALL = 100  # of so few nodes, kube-scheduler scores all
_SAMPLE = 16


class Goal(NamedTuple):
    """What the caller wants of a pod's node, beyond what the scheduler requires."""

    rules: Sequence[DomainRule] = ()
    allows: Callable[[NodeSnapshot], bool] | None = None
    among: Collection[str] | None = None
    """The only nodes to look at."""
    pack: bool = False
    """Take the tightest fit, whatever the pod prefers."""


ANYWHERE = Goal()


class Simulation:
    """The nodes, and all else that decides where a pod can run.

    `placed` are the pods that rules count, and `unplaced` the Pending and finished ones, which count against quotas.
    `unread` has the plural of each kind, but for those of `storage` and `devices`, that could not be listed.
    """

    def __init__(
        self,
        nodes: Iterable[NodeSnapshot],
        placed: Snapshot,
        *,
        storage: Storage | None = None,
        quotas: Iterable[Quota] = (),
        unplaced: Iterable[Pod] = (),
        devices: DevicePool | None = None,
        unread: Sequence[str] = (),
    ) -> None:
        self._nodes = {each.name: each for each in nodes}
        records = {name: each.node for name, each in self._nodes.items()}
        self.node_index, self.pod_index = NodeIndex(records.values()), PodIndex(placed, records)
        self._storage, self._unread = storage, unread
        self.devices = devices or DevicePool(unread="they were not listed")
        self._unplaced: dict[str, dict[str, Pod]] = {}
        for pod in unplaced:
            self._unplaced.setdefault(pod.namespace, {})[pod.uid] = pod
        # Nothing in here refers back to `self`: such a cycle would keep megabytes until a rare full collection.
        index, pending = self.pod_index, self._unplaced
        self.quotas = QuotaUsage(quotas, lambda name: (*index.pods(name).values(), *pending.get(name, {}).values()))
        self._by_free_cpu = sorted(map(_rank, self._nodes.values()))
        self._journal: list[Callable[[Simulation], object]] = []

    @property
    def nodes(self) -> Mapping[str, NodeSnapshot]:
        return self._nodes

    @property
    def world(self) -> Snapshot:
        """The placed pods, for the functions of `interpod`."""
        return self.pod_index.world

    def mark(self) -> int:
        """The point to which `rollback` returns."""
        return len(self._journal)

    def rollback(self, mark: int) -> None:
        while len(self._journal) > mark:
            self._journal.pop()(self)

    def remove(self, pod: Pod, *, keep_room: bool = False) -> None:
        """Take a pod off its node. With `keep_room` it counts for no rule and no quota, but its room stays taken."""
        if (counted := self.pod_index.pods(pod.namespace).get(pod.uid)) is not None:
            self._count(counted, -1)
        node = self._nodes.get(pod.node_name)
        if node is not None and not keep_room and any(each.uid == pod.uid for each in node.pods):
            self._change_node(node.without([pod]))
        if pod.spec.has_resource_claims:
            self._changed_devices().remove(pod)

    def place(self, pod: Pod, node_name: str, *, has_room: bool = False) -> Pod:
        """Put a pod on a node, and return it as placed. With `has_room`, a placeholder there has taken its room.

        A pod that is placed already is copied, under a UID of its own.
        """
        copied = pod.uid in self.pod_index.pods(pod.namespace)
        placed = structs.replace(pod, node_name=node_name, uid=f"{pod.uid}+{self.mark()}" if copied else pod.uid)
        if pod.uid in (pending := self._unplaced.get(pod.namespace, {})):
            self.quotas.count(pod, -1)
            del pending[pod.uid]
            self._journal += (lambda _: pending.update({pod.uid: pod}), lambda own: own.quotas.count(pod, +1))
        self._count(placed, +1)
        if not has_room:
            self._change_node(self._nodes[node_name].with_pod(placed))
        if pod.spec.has_resource_claims:
            self._changed_devices().place(placed, self._nodes[node_name].node)
        return placed

    def rules(self, pod: Pod) -> list[DomainRule]:
        """The affinity and spread rules that the scheduler would apply to one more such pod."""
        return list(interpod.limits(pod, self.world))

    def volumes(self, pod: Pod) -> list[NodeSelector]:
        """The node affinity of each of the pod's bound volumes."""
        return self._storage.affinity(pod) if self._storage else []

    def unknown(self, pod: Pod, node_name: str = "") -> str:
        """What cannot be known of whether the pod would start, on that node if given. Empty if all is known."""
        if unread := [kind for kind in self._unread if _matters(kind, pod)]:
            return f"whether it has room, as {' and '.join(unread)} may not be listed"
        node = self._nodes.get(node_name or pod.node_name)
        if node and pod.spec.has_resource_claims and (lack := self.devices.lack(pod, node.node)) and lack.unknown:
            return f"whether it gets its devices ({lack.message})"
        if self._storage is None:
            return "which nodes can mount its volumes" if pod.spec.has_volume_claims else ""
        return self._storage.unknown(pod)

    def admits(self, pod: Pod, node: NodeSnapshot, rules: Iterable[DomainRule] = ()) -> bool:
        """Whether the scheduler and the kubelet would both take the pod, as far as is known: see `unknown`."""
        return next(self.rejections(pod, node, rules), None) is None and node.aligns(pod)

    def rejections(self, pod: Pod, node: NodeSnapshot, rules: Iterable[DomainRule] = ()) -> Iterator[Rejection]:
        """Each reason why the scheduler would rule the node out, as far as is known."""
        yield from fit.rejections(pod.spec, node.info, rules, self.volumes(pod))
        if self._storage is not None and not self._storage.attaches(pod, node):
            yield Rejection(Filter.NODE_VOLUME_LIMITS, "the node cannot attach more volumes")
        if pod.spec.has_resource_claims and (lack := self.devices.lack(pod, node.node)) and not lack.unknown:
            yield Rejection(Filter.DYNAMIC_RESOURCES, lack.message)

    def choose(self, pod: Pod, goal: Goal = ANYWHERE) -> str:
        """The node, other than its own, on which the scheduler would put one more such pod. Empty if none fits.

        In a large cluster it scores a sample, as the scheduler does: the emptiest nodes, and some that the pod prefers.
        """
        rules = [*self.rules(pod), *goal.rules]
        names = self.node_index.eligible(pod.spec, self.volumes(pod))
        names = names if goal.among is None else names.intersection(goal.among)
        size = _SMALL if len(names) <= _SMALL else _SAMPLE
        found = self._with_room(pod, names, rules, goal)
        scorer = None
        while sample := list(islice(found, size)):
            if goal.pack:
                sample.sort(key=lambda node: sum(scores.left_over(node, pod.spec.requests, n) for n in _SCORED))
            elif len(names) > 1:
                if scorer is None:
                    scorer = Scorer(pod, self.pod_index, self.node_index)
                    for liked in scorer.favourites() if size == _SAMPLE else ():
                        sample += islice(self._with_room(pod, names & liked, rules, goal), size)
                ranked = sorted(zip(scorer.scores(sample), sample, strict=True), key=lambda pair: -pair[0])
                sample = [node for _, node in ranked]
            if best := next((node.name for node in sample if self.admits(pod, node, rules)), ""):
                return best
        return ""

    def in_order(self, names: Collection[str], least_cpu: int | None = None, *, fullest: bool = False) -> Iterator[str]:
        """These nodes, by their free CPU: the emptiest first, unless `fullest`. Change no node while you iterate."""
        order = self._by_free_cpu
        if len(names) * 8 < len(order):
            order = sorted(_rank(self._nodes[name]) for name in names)
        enough = order if least_cpu is None else order[: bisect_left(order, (1 - least_cpu, ""))]
        return (name for _, name in (reversed(enough) if fullest else enough) if name in names)

    @cached_property
    def lowest_priority(self) -> int:
        """The lowest priority of any pod that was on a node when this was first asked for."""
        return min((pod.spec.priority for node in self._nodes.values() for pod in node.pods), default=0)

    def _with_room(
        self, pod: Pod, names: Collection[str], rules: Sequence[DomainRule], goal: Goal
    ) -> Iterator[NodeSnapshot]:
        """A quick sieve, which passes every node that `admits` would."""
        wanted = [("pods", 1), *((name, amount) for name, amount in pod.spec.requests.items() if amount)]
        for name in self.in_order(names, pod.spec.requests.get("cpu") or None, fullest=goal.pack):
            node = self._nodes[name]
            for resource, amount in wanted:
                if node.free.get(resource, 0) < amount:
                    break
            else:
                barred = name == pod.node_name or (rules and any(rule.bars(node.node) for rule in rules))
                if not barred and (goal.allows is None or goal.allows(node)):
                    yield node

    def _count(self, pod: Pod, change: int, *, undoing: bool = False) -> None:
        self.quotas.count(pod, change)
        (self.pod_index.add if change > 0 else self.pod_index.remove)(pod)
        if not undoing:
            self._journal.append(lambda own: own._count(pod, -change, undoing=True))

    def _change_node(self, node: NodeSnapshot, *, undoing: bool = False) -> None:
        before, self._nodes[node.name] = self._nodes[node.name], node
        del self._by_free_cpu[bisect_left(self._by_free_cpu, _rank(before))]
        insort(self._by_free_cpu, _rank(node))
        if not undoing:
            self._journal.append(lambda own: own._change_node(before, undoing=True))

    def _changed_devices(self) -> DevicePool:
        before, self.devices = self.devices, self.devices.copy()
        self._journal.append(lambda own: setattr(own, "devices", before))
        return self.devices


_SCORED = ("cpu", "memory")


def _matters(kind: str, pod: Pod) -> bool:
    """Whether objects of this kind, named by its plural, have a say in where the pod can run."""
    if kind == "noderesourcetopologies":
        return shape.of(pod.spec).needs_alignment
    terms = (*pod.spec.pod_affinity, *pod.spec.pod_anti_affinity)
    return kind != "namespaces" or any(term.namespace_selector is not None for term in terms)


def _rank(node: NodeSnapshot) -> tuple[int, str]:
    return -node.free.get("cpu", 0), node.name

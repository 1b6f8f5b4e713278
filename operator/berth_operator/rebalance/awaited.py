"""The pods that will soon need a node, and whose room consolidation must leave. No I/O."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec import structs

from berth_core.apis.subsets import SubsetNodeTerm, SubsetOwner, SubsetToleration
from berth_core.apis.uniteddeployment.models import UnitedDeploymentSpec
from berth_core.apis.uniteddeployment.names import SUBSET
from berth_core.apis.uniteddeployment.records import UnitedDeployment
from berth_core.apis.uniteddeployment.statusmodels import UnitedDeploymentStatus
from berth_core.apis.workloadspread.models import WorkloadSpreadSpec
from berth_core.apis.workloadspread.records import WorkloadSpread, targets_of
from berth_core.apis.workloadspread.statusmodels import WorkloadSpreadStatus
from berth_core.objects import pods
from berth_core.objects.nodes import CONSOLIDATED
from berth_core.objects.pods import Pod
from berth_core.objects.selectors import NodeSelector, NodeSelectorTerm, Toleration
from berth_operator.simulation.node_snapshot import NodeSnapshot
from berth_operator.simulation.time_slices import Steps
from berth_operator.subsets.allocation import AllocationError, Share, allocate
from berth_operator.subsets.specs import plain

MOST_PODS = 500


class AwaitedPod(NamedTuple):
    """A pod to keep room for, and the reason that its node gets for staying."""

    pod: Pod
    why: str


class _Debt(NamedTuple):
    """How many pods a subset lacks of its share."""

    subset: str
    pods: int
    term: SubsetNodeTerm | None
    tolerations: Sequence[SubsetToleration] | None


def unschedulable(unplaced: Iterable[Pod]) -> list[AwaitedPod]:
    """The pods that the scheduler has refused. A node that seems to fit one would be uncordoned again at once."""
    return [AwaitedPod(pod, f"pod {pod.key} may need its room") for pod in unplaced if pod.unschedulable]


def displaced(nodes: Iterable[NodeSnapshot], drain_taints: Collection[str]) -> Iterator[AwaitedPod]:
    """The pods of the nodes that are not Ready, or that another tool is draining."""
    for each in nodes:
        node = each.node
        going = node.cordoned or not node.ready or any(taint.key in drain_taints for taint in node.taints)
        for pod in each.pods if going and CONSOLIDATED not in node.annotations else ():
            if pod.controller and not (pod.terminating or pods.bound_to_node(pod)):
                yield AwaitedPod(pod, f"the pods of node {node.key} may need its room")


def owed(owners: Iterable[SubsetOwner], controlled: Iterable[Pod]) -> Steps[list[AwaitedPod]]:
    """The pods that failbacks have yet to start. Each is a running pod of its object, with the subset's nodes."""
    found, by_namespace = [], dict[str, list[Pod]]()
    for pod in controlled:
        by_namespace.setdefault(pod.namespace, []).append(pod)
    for owner in owners:
        if owner.terminating or b'"failback"' not in owner.spec:  # most need no parsing
            continue
        try:
            for debt in (each for each in _debts(owner) if each.pods > 0):
                if running := next((p for p in by_namespace.get(owner.namespace, ()) if _has(owner, p)), None):
                    found += _copies(running, debt, f"the failback of {owner.key} to {debt.subset} needs its room")
        except (ValueError, AllocationError):
            pass  # an object that its controller refuses has no failback
        yield
    return found


def _debts(owner: SubsetOwner) -> Iterator[_Debt]:
    if isinstance(owner, UnitedDeployment):
        united = UnitedDeploymentSpec.model_validate_json(owner.spec)
        if united.adaptive and united.adaptive.failback:
            subsets = united.topology.subsets
            shares = [Share(name=each.name, minimum=each.min_replicas, maximum=each.max_replicas) for each in subsets]
            fresh = allocate(united.total, shares, adaptive=True)
            has = {s.name: s.replicas for s in UnitedDeploymentStatus.read(owner.stored_status).subset_statuses}
            for each in subsets:
                lacks = fresh[each.name] - has.get(each.name, 0)
                yield _Debt(each.name, lacks, each.node_selector_term, each.tolerations)
    elif (spread := WorkloadSpreadSpec.model_validate_json(owner.spec)).adaptive.failback:
        statuses = WorkloadSpreadStatus.read(owner.stored_status).subset_statuses
        short = {each.name: each.target_replicas - each.replicas for each in statuses}
        for subset in spread.subsets:
            term = subset.required_node_selector_term or subset.required_node_selector
            yield _Debt(subset.name, short.get(subset.name, 0), term, subset.tolerations)


def _has(owner: SubsetOwner, pod: Pod) -> bool:
    if isinstance(owner, UnitedDeployment):
        return SUBSET in pod.labels and owner.selector is not None and owner.selector.matches(pod.labels)
    return isinstance(owner, WorkloadSpread) and owner.target in targets_of(pod)


def _copies(pod: Pod, debt: _Debt, why: str) -> list[AwaitedPod]:
    term = plain(debt.term)
    added = msgspec.convert([plain(each) for each in debt.tolerations or ()], tuple[Toleration, ...])
    spec = structs.replace(
        pod.spec,
        node_affinity=NodeSelector((msgspec.convert(term, NodeSelectorTerm),)) if term else None,
        tolerations=(*pod.spec.tolerations, *added),
    )
    uids = (f"{pod.uid}/{debt.subset}/{number}" for number in range(min(debt.pods, MOST_PODS)))
    return [AwaitedPod(structs.replace(pod, uid=uid, node_name="", spec=spec), why) for uid in uids]

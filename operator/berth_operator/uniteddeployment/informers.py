"""The informers that the controller reads, and which UnitedDeployment each change concerns."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from berth_core import owners
from berth_core.apis.surge import surge_of
from berth_core.apis.uniteddeployment import kinds, names, records
from berth_core.apis.uniteddeployment.kinds import Kind
from berth_core.apis.uniteddeployment.records import OwnedObject, Revision, SubsetWorkload, UnitedDeployment
from berth_core.apis.uniteddeployment.statusmodels import UnitedDeploymentStatus
from berth_core.kube.resources import CONTROLLER_REVISIONS, UNITED_DEPLOYMENTS
from berth_core.objects.nodes import Node, is_ready
from berth_core.objects.pods import Pod
from berth_core.objects.records import Record, key_of
from berth_core.objects.selectors import LabelSelector
from berth_core.podspec import PodSpec
from berth_core.runtime.informer import Informer
from berth_core.runtime.store import Index, Store
from berth_core.scheduling import fit
from berth_core.scheduling.capacity import Capacity
from berth_operator.framework.manager import Manager
from berth_operator.uniteddeployment import adoption, label_index
from berth_operator.uniteddeployment.adaptive.failover import Opening
from berth_operator.uniteddeployment.adaptive.migrations import MigratingPods
from berth_operator.uniteddeployment.mistakes.overlap import PodGroups
from berth_operator.uniteddeployment.snapshot import UnitedDeploymentSnapshot
from berth_operator.uniteddeployment.template.checked_spec import CheckedSpec

C = TypeVar("C", bound=OwnedObject)
_ARRIVAL_TIMEOUT = 2.0


@dataclass(frozen=True, slots=True)
class ClusterNodes:
    """A `RoomFinder` that asks the fit function about the live nodes."""

    nodes: Store[Node]
    capacity: Capacity
    changed_at: Mapping[str, float] = field(default_factory=dict)
    """By name: when a node was last seen to turn Ready or NotReady."""

    def eligible(self, node_name: str, spec: PodSpec) -> bool:
        node = self.nodes.get(node_name)
        return node is not None and fit.eligible(spec, node)

    def fits(self, node_name: str, spec: PodSpec) -> bool:
        node = self.nodes.get(node_name)
        # Most nodes are another subset's, and need not have their free room summed.
        return node is not None and fit.eligible(spec, node) and self.capacity.node_info(node).fits(spec)

    def find(self, spec: PodSpec) -> str | None:
        return next((node.key for node in self.nodes.values() if self.fits(node.key, spec)), None)

    def openings(self, spec: PodSpec) -> Iterator[Opening]:
        for node in self.nodes.values():
            if self.fits(node.key, spec):
                free = self.capacity.node_info(node).free
                pods = min(free[name] // amount for name, amount in (("pods", 1), *spec.requests.items()) if amount)
                yield Opening(node.key, 1 if spec.host_ports else pods, self.changed_at.get(node.key, 0.0))

    def last_loss(self, spec: PodSpec) -> float:
        dead = (node for node in self.nodes.values() if not node.ready and node.selected_by(spec))
        return max((self.changed_at.get(node.key, 0.0) for node in dead), default=0.0)


class UnitedDeploymentInformers:
    """The informers of UnitedDeployments and of all that they depend on, from which a pass takes its snapshot.

    `changed` is called with the key of a UnitedDeployment whenever one of its workloads, revisions or pods changes.
    """

    def __init__(self, cluster: Manager, changed: Callable[[str], None]) -> None:
        self._cluster, self._changed = cluster, changed
        self.united_deployments = cluster.informer(UNITED_DEPLOYMENTS, records.decode_united)
        self.revisions = cluster.informer(CONTROLLER_REVISIONS, records.decode_revision)
        self.workloads: dict[Kind, Informer[SubsetWorkload]] = {
            kind: cluster.informer(
                kind.resource, partial(records.decode_workload, kind), label=names.SUBSET, optional=kind.optional
            )
            for kind in kinds.ALL
        }
        self._selectors = label_index.Selectors(self.united_deployments)
        self._revisions_of = self.revisions.index(lambda each: _by_owner(each) if each.template else ())
        self._workloads_of = [informer.index(_by_owner) for informer in self.workloads.values()]
        self._pods_of = cluster.pods.index(_by_workload)
        self._pods_on = cluster.pods.index(lambda pod: [pod.node_name] if names.SUBSET in pod.labels else ())
        self._groups = PodGroups(cluster.pods, self._labels_concern)
        self._changed_at: dict[str, float] = {}
        self._migrations = MigratingPods(cluster, self._pod_concerns)
        self._first_seen: dict[str, float] = {}
        self._awaited: dict[str, asyncio.Event] = {}
        cluster.pods.subscribe(self._pod_changed)
        cluster.nodes.subscribe(self._node_changed)
        self.revisions.subscribe(self._revision_changed)
        for kind, informer in self.workloads.items():
            informer.subscribe(self._child_changed)
            informer.on_served.append(partial(self._served, kind))

    def snapshot(self, ud: UnitedDeployment, checked: CheckedSpec | None) -> UnitedDeploymentSnapshot:
        """Without a checked spec there is no selector, and so no orphans."""
        workloads = [each for index in self._workloads_of for each in index[ud.uid] if each.namespace == ud.namespace]
        revisions = [each for each in self._revisions_of[ud.uid] if each.namespace == ud.namespace]
        overlap = ""
        if checked is not None:
            workloads += [each for index in self._workloads_of for each in _orphans(index, ud, checked.selector)]
            workloads = adoption.claimed(ud, checked, workloads, partial(self.has_revision, ud.namespace))
            revisions += self._orphaned_revisions(ud, checked.selector, workloads)
            overlap = self._groups.overlap(ud, checked.selector, {each.name for each in workloads})
        pending = self._cluster.dispatcher.overlay(ud.uid, {"status": ud.stored_status or {}})
        pods = {each.uid: self._pods(each) for each in workloads}
        nodes = self._cluster.nodes
        lost = {
            pod.uid
            for each in pods.values()
            for pod in each
            if pod.node_name and not is_ready(nodes.get(pod.node_name))
        }
        return UnitedDeploymentSnapshot(
            ud=ud,
            before=UnitedDeploymentStatus.read(pending.get("status")),
            workloads=workloads,
            revisions=[each for each in revisions if not each.terminating],
            pods=pods,
            migrating={pod.uid for each in pods.values() for pod in each if self._migrations.has_room(pod)},
            lost=lost,
            outage=bool(lost) and not any(node.ready for node in nodes.values()),
            overlap=overlap,
            first_seen=self._first_seen,
            served=[kind for kind, informer in self.workloads.items() if informer.served],
            nodes=ClusterNodes(nodes, self._cluster.capacity, self._changed_at),
            now=time.time(),
        )

    def has_revision(self, namespace: str, name: str) -> bool:
        return self.revisions.get(key_of(namespace, name)) is not None

    def running_size(self, ud: UnitedDeployment) -> int:
        """About how many bytes the workloads take that it was last given."""
        before = UnitedDeploymentStatus.read(ud.stored_status)
        revision = self.revisions.get(key_of(ud.namespace, before.updated_revision))
        return len(before.subset_statuses) * revision.size if revision else 0

    def store_of(self, child: OwnedObject) -> Store[SubsetWorkload] | Store[Revision]:
        return self.workloads[child.kind] if isinstance(child, SubsetWorkload) else self.revisions

    async def arrival(self, store: Store[C], created: Record) -> None:
        """Wait for the watch to show a new object, so that the next pass does not take it for missing."""
        known = store.get(created.key)
        if known is None or known.uid != created.uid:
            seen = self._awaited[created.uid] = asyncio.Event()
            try:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(seen.wait(), _ARRIVAL_TIMEOUT)
            finally:
                del self._awaited[created.uid]

    def _orphaned_revisions(
        self, ud: Record, selector: LabelSelector, workloads: Iterable[SubsetWorkload]
    ) -> Iterable[Revision]:
        # By name too, as OpenKruise leaves the selector's labels off a CloneSet's revisions.
        in_use = (self.revisions.get(key_of(ud.namespace, each.revision)) for each in workloads)
        found = [each for each in in_use if each is not None and each.template and each.controller is None]
        found += [
            each for each in _orphans(self._revisions_of, ud, selector) if names.is_revision_of(ud.name, each.name)
        ]
        return {each.uid: each for each in found}.values()

    def _pods(self, workload: SubsetWorkload) -> list[Pod]:
        """A Deployment's are its ReplicaSets', and its own while a migration moves them."""
        through_replica_sets = self._pods_of[workload.key, None] if workload.kind is kinds.DEPLOYMENT else ()
        return [*through_replica_sets, *self._pods_of[workload.key, workload.uid]]

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if (node := new or old) is not None and is_ready(old) != is_ready(new):
            self._changed_at[node.key] = time.time()
            for pod in self._pods_on[node.key]:
                self._pod_concerns(pod)
        if old is not None and new is None:
            self._changed_at.pop(old.key, None)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and (new is None or new.node_name):
            self._first_seen.pop(old.uid, None)
        elif old is None and new is not None and not new.node_name and names.SUBSET in new.labels:
            self._first_seen[new.uid] = time.time()
        for pod in filter(None, (old, new)):
            self._pod_concerns(pod)

    def _pod_concerns(self, pod: Pod) -> None:
        for key, _ in _by_workload(pod):
            for informer in self.workloads.values():
                if (workload := informer.get(key)) is not None and workload.controller is not None:
                    self._concerns(workload)

    def _revision_changed(self, old: Revision | None, new: Revision | None) -> None:
        if any(each is not None and each.template is not None for each in (old, new)):
            self._child_changed(old, new)

    def _child_changed(self, old: OwnedObject | None, new: OwnedObject | None) -> None:
        if new is not None and new.uid in self._awaited:
            self._awaited[new.uid].set()
        for child in filter(None, (old, new)):
            self._concerns(child)
        # Whoever selects an orphan wants it once it appears, not each time its status changes.
        was_free = old is not None and new is not None and old.controller is None and old.labels == new.labels
        if new is not None and new.controller is None and not was_free:
            self._labels_concern(new.namespace, new.labels)

    def _labels_concern(self, namespace: str, labels: Mapping[str, str]) -> None:
        for ud in self._selectors.selecting(namespace, labels):
            self._changed(ud.key)

    def _concerns(self, child: OwnedObject) -> None:
        # By name: a UnitedDeployment that was created again waits for its predecessor's children to go.
        if child.controller is not None and child.controller.kind == UNITED_DEPLOYMENTS.kind:
            self._changed(key_of(child.namespace, child.controller.name))

    def _served(self, kind: Kind) -> None:
        for ud in self.united_deployments.values():
            if kind.field.encode() in ud.spec:
                self._changed(ud.key)


def _by_owner(child: OwnedObject) -> Iterable[Hashable]:
    """Its controller's UID or, for an orphan, its labels."""
    return [child.controller.uid] if child.controller else label_index.values_of(child.namespace, child.labels)


def _orphans(index: Index[C], ud: Record, selector: LabelSelector) -> list[C]:
    candidates = label_index.candidates(index.__getitem__, ud.namespace, selector)
    return [each for each in candidates if selector.matches(each.labels)]


def _by_workload(pod: Pod) -> Iterable[owners.WorkloadReference]:
    if names.SUBSET not in pod.labels or pod.controller is None:
        return ()
    if surge_of(pod):  # it is no replica, but it serves until its replacement does, like a rollout's old pod
        return [owners.WorkloadReference(key_of(pod.namespace, pod.controller.name), pod.controller.uid)]
    found = owners.workload_reference(pod)
    return [found] if found else ()

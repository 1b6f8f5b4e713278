"""The informers that the controller reads, and which UnitedDeployment each change concerns."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from typing import TypeVar

from berth_core import owners
from berth_core.apis import surge
from berth_core.apis.uniteddeployment import kinds, names, records
from berth_core.apis.uniteddeployment.kinds import Kind
from berth_core.apis.uniteddeployment.records import OwnedObject, SubsetWorkload, TemplateRevision, UnitedDeployment
from berth_core.apis.uniteddeployment.statusmodels import UnitedDeploymentStatus
from berth_core.kube.resources import CONTROLLER_REVISIONS, UNITED_DEPLOYMENTS
from berth_core.objects.pods import Pod
from berth_core.objects.records import Record, key_of
from berth_core.objects.selectors import LabelSelector
from berth_core.runtime.informer import Informer
from berth_core.runtime.store import Index, Store
from berth_operator.framework.manager import Manager
from berth_operator.subsets.controller import ClusterFacts
from berth_operator.uniteddeployment import adoption, label_index
from berth_operator.uniteddeployment.snapshot import UnitedDeploymentSnapshot
from berth_operator.uniteddeployment.spec_warnings.overlap import LabelGroups
from berth_operator.uniteddeployment.template.checked_spec import CheckedSpec

C = TypeVar("C", bound=OwnedObject)


class UnitedDeploymentInformers:
    """The informers of UnitedDeployments and of all that they depend on, from which a pass takes its snapshot.

    `changed` is called with the key of a UnitedDeployment whenever one of its workloads, revisions or pods changes.
    """

    def __init__(self, manager: Manager, changed: Callable[[str], None]) -> None:
        self._manager, self._changed = manager, changed
        self.united_deployments = manager.informer(UNITED_DEPLOYMENTS, records.decode_united)
        self.revisions = manager.informer(CONTROLLER_REVISIONS, records.decode_revision)
        self.workloads: dict[Kind, Informer[SubsetWorkload]] = {
            kind: manager.informer(
                kind.resource, partial(records.decode_workload, kind), label=names.SUBSET, optional=kind.optional
            )
            for kind in kinds.ALL
        }
        self._selectors = label_index.Selectors(self.united_deployments)
        self._revisions_of = self.revisions.index(lambda each: _by_owner(each) if each.template else ())
        self._workloads_of = [informer.index(_by_owner) for informer in self.workloads.values()]
        self._pods_of = manager.pods.index(_by_workload)
        self._groups, self._facts = LabelGroups(manager.pods), manager.shared(ClusterFacts)

    def start(self) -> None:
        self._groups.changed = self._labels_concern
        self.revisions.subscribe(self._revision_changed)
        for kind, informer in self.workloads.items():
            informer.subscribe(self._child_changed)
            informer.on_served.append(partial(self._served, kind))

    def snapshot(self, ud: UnitedDeployment, checked: CheckedSpec | None) -> UnitedDeploymentSnapshot:
        """The object's snapshot. Without a checked spec there is no selector, and so it has no orphans."""
        workloads = [each for index in self._workloads_of for each in index[ud.uid] if each.namespace == ud.namespace]
        revisions = [each for each in self._revisions_of[ud.uid] if each.namespace == ud.namespace]
        overlap = ""
        if checked is not None:
            workloads += [each for index in self._workloads_of for each in _orphans(index, ud, checked.selector)]
            workloads = adoption.claimed(ud, checked, workloads, partial(self.has_revision, ud.namespace))
            revisions += self._orphaned_revisions(ud, checked.selector, workloads)
            overlap = self._groups.overlap(ud, checked.selector, {each.name for each in workloads})
        pending = self._manager.dispatcher.overlay(ud.uid, {"status": ud.stored_status or {}})
        pods = {each.uid: self._pods(each) for each in workloads}
        return UnitedDeploymentSnapshot(
            ud=ud,
            before=UnitedDeploymentStatus.read(pending.get("status")),
            workloads=workloads,
            revisions=[each for each in revisions if not each.terminating],
            pods=pods,
            overlap=overlap,
            served=[kind for kind, informer in self.workloads.items() if informer.served],
            **self._facts.about(ud, [pod for each in pods.values() for pod in each]),
        )

    def has_revision(self, namespace: str, name: str) -> bool:
        return self.revisions.get(key_of(namespace, name)) is not None

    def store_of(self, child: OwnedObject) -> Store[SubsetWorkload] | Store[TemplateRevision]:
        return self.workloads[child.kind] if isinstance(child, SubsetWorkload) else self.revisions

    def _orphaned_revisions(
        self, ud: Record, selector: LabelSelector, workloads: Iterable[SubsetWorkload]
    ) -> Iterable[TemplateRevision]:
        # By name too, as OpenKruise leaves the selector's labels off a CloneSet's revisions.
        in_use = (self.revisions.get(key_of(ud.namespace, each.revision)) for each in workloads)
        found = [each for each in in_use if each is not None and each.template and each.controller is None]
        found += [
            each for each in _orphans(self._revisions_of, ud, selector) if names.is_revision_of(ud.name, each.name)
        ]
        return {each.uid: each for each in found}.values()

    def _pods(self, workload: SubsetWorkload) -> list[Pod]:
        """The workload's pods. For a Deployment, those of its ReplicaSets, with a surging replica counted once."""
        through_replica_sets = self._pods_of[workload.key, None] if workload.kind is kinds.DEPLOYMENT else ()
        return surge.replicas([*through_replica_sets, *self._pods_of[workload.key, workload.uid]])

    def pod_changed(self, pod: Pod) -> None:
        for key, _ in _by_workload(pod):
            for informer in self.workloads.values():
                if (workload := informer.get(key)) is not None and workload.controller is not None:
                    self._concerns(workload)

    def _revision_changed(self, old: TemplateRevision | None, new: TemplateRevision | None) -> None:
        if any(each is not None and each.template is not None for each in (old, new)):
            self._child_changed(old, new)

    def _child_changed(self, old: OwnedObject | None, new: OwnedObject | None) -> None:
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
    """The values under which a child is indexed: its controller's UID or, for an orphan, its labels."""
    return [child.controller.uid] if child.controller else label_index.values_of(child.namespace, child.labels)


def _orphans(index: Index[C], ud: Record, selector: LabelSelector) -> list[C]:
    candidates = label_index.candidates(index.__getitem__, ud.namespace, selector)
    return [each for each in candidates if selector.matches(each.labels)]


def _by_workload(pod: Pod) -> Iterable[owners.WorkloadReference]:
    if names.SUBSET not in pod.labels or pod.controller is None:
        return ()
    if surge.surge_of(pod):
        return [owners.WorkloadReference(key_of(pod.namespace, pod.controller.name), pod.controller.uid)]
    found = owners.workload_reference(pod)
    return [found] if found else ()

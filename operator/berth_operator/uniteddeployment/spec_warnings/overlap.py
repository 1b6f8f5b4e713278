"""Finds other workloads' pods that a selector matches. An autoscaler would count them as the object's own."""

from collections import Counter
from collections.abc import Callable, Container, Hashable, Mapping
from typing import NamedTuple

from berth_core import owners
from berth_core.apis.surge import surge_of
from berth_core.apis.uniteddeployment import names
from berth_core.kube.resources import MIGRATION_JOBS
from berth_core.objects.pods import Pod
from berth_core.objects.records import Record
from berth_core.objects.selectors import LabelSelector
from berth_core.runtime.store import Store
from berth_operator.uniteddeployment import label_index

# These differ between the pods of one workload, which would otherwise be a group each.
_PER_POD = (
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-completion-index",
)


class _Group(NamedTuple):
    """The pods of one workload that have the same labels."""

    namespace: str
    kind: str
    name: str
    labels: tuple[tuple[str, str], ...]


class LabelGroups:
    """Indexes pods by label, a workload at a time, as an entry for each pod would take too much memory.

    `changed` is called with the namespace and the labels of each group that appears or disappears.
    """

    def __init__(self, pods: Store[Pod]) -> None:
        self.changed: Callable[[str, Mapping[str, str]], None] = lambda *_: None
        self._sizes: Counter[_Group] = Counter()
        self._groups: dict[Hashable, dict[_Group, None]] = {}
        pods.subscribe(self._pod_changed, replay=True)

    def overlap(self, ud: Record, selector: LabelSelector, own: Container[str]) -> str:
        """Another workload whose pods the selector matches, as `Kind name`, or empty. `own` names the object's own."""
        for group in label_index.candidates(lambda value: self._groups.get(value, ()), ud.namespace, selector):
            labels = dict(group.labels)
            is_own = names.SUBSET in labels and (
                group.name in own or names.is_revision_of(ud.name, labels.get(names.REVISION, ""))
            )
            if not is_own and selector.matches(labels):
                return f"{group.kind} {group.name}"
        return ""

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and new is not None and _grouped_by(old) == _grouped_by(new):
            return
        for group, change in ((_group(new), 1), (_group(old), -1)):
            if group is not None:
                self._sizes[group] += change
                if self._sizes[group] == max(change, 0):
                    self._list(group, present=change > 0)

    def _list(self, group: _Group, *, present: bool) -> None:
        labels = dict(group.labels)
        for value in label_index.values_of(group.namespace, labels):
            if present:
                self._groups.setdefault(value, {})[group] = None
            else:
                del self._groups[value][group]
                if not self._groups[value]:
                    del self._groups[value]
        if not present:
            del self._sizes[group]
        self.changed(group.namespace, labels)


def _grouped_by(pod: Pod) -> object:
    return pod.labels, pod.controller, pod.active


def _group(pod: Pod | None) -> _Group | None:
    if pod is None or not pod.active or not pod.labels or surge_of(pod):
        return None
    kind, name = "Pod", pod.name
    if pod.controller is not None and (workload := owners.workload_reference(pod)) is not None:
        kind, name = "Deployment" if workload.uid is None else pod.controller.kind, workload.key.rpartition("/")[2]
    labels = tuple(each for each in pod.labels.items() if each[0] not in _PER_POD)
    return None if kind == MIGRATION_JOBS.kind else _Group(pod.namespace, kind, name, labels)

"""The informers that the controller reads, and which WorkloadSpread each change concerns."""

import time
from collections.abc import Callable
from functools import cached_property, partial

from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.workloadspread import names, records
from berth_core.apis.workloadspread.records import Generation, TargetKey, WorkloadSpread
from berth_core.apis.workloadspread.statusmodels import WorkloadSpreadStatus
from berth_core.kube import reading
from berth_core.kube.resources import PODS, WORKLOAD_SPREADS, Resource
from berth_core.objects.namespaces import Namespace
from berth_core.objects.nodes import Node, is_ready
from berth_core.objects.pods import Pod
from berth_core.runtime.store import Index
from berth_core.state import Need
from berth_operator.framework.manager import Manager
from berth_operator.uniteddeployment.adaptive.migrations import MigratingPods
from berth_operator.uniteddeployment.informers import ClusterNodes
from berth_operator.workloadspread import census, checked_spec, target
from berth_operator.workloadspread.census import Census
from berth_operator.workloadspread.checked_spec import SpreadFailure, StallReason
from berth_operator.workloadspread.review import SpreadSnapshot, may_skip
from berth_operator.workloadspread.target import Target

_KINDS = ", ".join(f"{each.api_version} {each.kind}" for each in records.TARGET_KINDS.values())


class SpreadInformers:
    """The informers of WorkloadSpreads and of all that they depend on.

    `changed` is called with a spread's key, and whether one of its pods waits at the gate.
    """

    def __init__(self, cluster: Manager, changed: Callable[[str, bool], None]) -> None:
        self._cluster, self._changed = cluster, changed
        cluster.need(Need.NAMESPACES)
        self.spreads = cluster.informer(WORKLOAD_SPREADS, records.decode_spread, optional=True)
        self._spreads_of = self.spreads.index(lambda each: [each.target] if not each.terminating else ())
        self._spreads_in = self.spreads.index(lambda each: [each.namespace])
        self._namespaces = cluster.namespaces
        self._workloads = {
            each: cluster.informer(each, records.decode_generation) for each in records.TARGET_KINDS.values()
        }
        self._migrations = MigratingPods(cluster, self._pod_concerns)
        cluster.pods.subscribe(self._pod_changed)
        cluster.nodes.subscribe(self._node_changed)
        self.spreads.subscribe(self._spread_changed)
        self._namespaces.subscribe(self._namespace_changed)
        for resource, informer in self._workloads.items():
            informer.subscribe(partial(self._workload_changed, resource))

    @cached_property
    def _pods_of(self) -> Index[Pod]:
        """Built on first use, so that a cluster without spreads pays nothing for it."""
        return self._cluster.pods.index(records.targets_of)

    @cached_property
    def _pods_on(self) -> Index[Pod]:
        return self._cluster.pods.index(lambda pod: [pod.node_name] if pod.node_name else ())

    async def catch_up(self, spread: WorkloadSpread, workload: Target) -> None:
        """Wait until the pod informer shows all that has happened to the workload's pods so far."""
        labels = workload.selector.text()
        await self._cluster.pods.reach(await reading.newest_version(self._cluster.api, PODS, spread.namespace, labels))

    def holder(self, workload: TargetKey) -> WorkloadSpread | None:
        """Of several spreads with one target, the oldest."""
        return min(self._spreads_of[workload], key=lambda each: (each.created, each.key), default=None)

    def spread_of(self, pod: Pod) -> WorkloadSpread | None:
        """A ReplicaSet's own spread goes before its Deployment's."""
        return next(filter(None, map(self.holder, records.targets_of(pod))), None) if len(self.spreads) else None

    async def target(self, spread: WorkloadSpread, known: Target | None) -> Target:
        """`known`, unless the spread or its workload has changed since. Raises `SpreadFailure`."""
        checked = known.checked if known and known.checked.encoded == spread.spec else checked_spec.read(spread.spec)
        key = spread.target
        if key is None:
            named = checked.spec.target_ref
            message = (
                f"spec.targetRef: cannot spread {named.api_version} {named.kind} {named.name}: use one of {_KINDS}"
            )
            raise SpreadFailure(StallReason.UNSUPPORTED, message)
        if (holder := self.holder(key)) is not None and holder.uid != spread.uid:
            message = f"the older WorkloadSpread {holder.name} already spreads {key}: delete one of the two"
            raise SpreadFailure(StallReason.TAKEN, message)
        seen = self._workloads[key.resource].get(key.key)
        if (
            known
            and seen
            and known.checked is checked
            and known.uid == seen.uid
            and known.generation >= seen.generation
        ):
            return known
        if (document := await self._cluster.api.get(key.resource, key.key)) is None:
            message = f"there is no {key} in this namespace: create it, or correct spec.targetRef"
            raise SpreadFailure(StallReason.NOT_FOUND, message)
        return target.read(key, document, checked, known)

    def pods(self, workload: Target) -> list[Pod]:
        """Those of a Deployment's ReplicaSet that has a spread of its own are left to that."""
        pods = list(self._pods_of[workload.key])
        one_of = {pod.controller: pod for pod in pods}
        mine = {
            owner for owner, pod in one_of.items() if (found := self.spread_of(pod)) and found.target == workload.key
        }
        return [pod for pod in pods if pod.controller in mine]

    def most_pods(self, workload: Target) -> int:
        """No fewer than `pods` gives."""
        return len(self._pods_of[workload.key])

    def census(self, spread: WorkloadSpread, workload: Target) -> Census:
        return census.take(spread.name, workload, self.pods(workload), self._cluster.nodes.get)

    def status(self, spread: WorkloadSpread) -> WorkloadSpreadStatus:
        """As the writes under way will leave it."""
        latest = self.spreads.get(spread.key) or spread
        pending = self._cluster.dispatcher.overlay(spread.uid, {"status": latest.stored_status or {}})
        return WorkloadSpreadStatus.read(pending.get("status"))

    def skipped(self, spread: WorkloadSpread, workload: Target) -> set[str]:
        return {each.name for each in self.status(spread).subset_statuses if each.skipped} & {*may_skip(workload)}

    def snapshot(
        self, spread: WorkloadSpread, workload: Target, jobs: list[Job] | None, blocked: str
    ) -> SpreadSnapshot:
        counted, nodes = self.census(spread, workload), self._cluster.nodes
        lost = {pod.uid for pod in counted.released if pod.node_name and not is_ready(nodes.get(pod.node_name))}
        return SpreadSnapshot(
            spread=spread,
            before=self.status(spread),
            target=workload,
            census=counted,
            migrating={pod.uid for pod in counted.released if self._migrations.has_room(pod)},
            namespace_gated=_is_labelled(self._namespaces.get(spread.namespace)),
            jobs=jobs,
            lost=lost,
            outage=bool(lost) and not any(node.ready for node in nodes.values()),
            blocked=blocked,
            nodes=ClusterNodes(nodes, self._cluster.capacity),
            now=time.time(),
        )

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and (new is None or new.controller != old.controller):
            self._pod_concerns(old)
        if new is not None:
            self._pod_concerns(new)

    def _pod_concerns(self, pod: Pod) -> None:
        if (spread := self.spread_of(pod)) is not None:
            self._changed(spread.key, names.is_gated(pod))

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if (node := new or old) is not None and is_ready(old) != is_ready(new) and len(self.spreads):
            for pod in self._pods_on[node.key]:
                self._pod_concerns(pod)

    def _spread_changed(self, old: WorkloadSpread | None, new: WorkloadSpread | None) -> None:
        """A spread that leaves its target makes way for another."""
        if old is not None and (new is None or new.terminating or new.target != old.target):
            for each in self._spreads_of[old.target]:
                self._changed(each.key, False)
        elif old is None and new is not None:
            for each in self._spreads_of[new.target]:
                self._changed(each.key, False)

    def _workload_changed(self, resource: Resource, old: Generation | None, new: Generation | None) -> None:
        if (workload := new or old) and not (old and new and old.generation == new.generation):
            for each in self._spreads_of[TargetKey(resource, workload.key)]:
                self._changed(each.key, False)

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if new is not None and _is_labelled(old) != _is_labelled(new):
            for each in self._spreads_in[new.key]:
                self._changed(each.key, False)


def _is_labelled(namespace: Namespace | None) -> bool:
    return namespace is not None and namespace.labels.get(names.GATE) == "enabled"

"""The informers that the controller reads, and which WorkloadSpread each change concerns."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import chain

from berth_core.apis import surge
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.subsets import FailureReason
from berth_core.apis.workloadspread import names, records
from berth_core.apis.workloadspread.records import Generation, TargetKey, WorkloadSpread
from berth_core.apis.workloadspread.statusmodels import WorkloadSpreadStatus
from berth_core.kube import reading
from berth_core.kube.resources import PODS, WORKLOAD_SPREADS, Resource
from berth_core.objects.namespaces import Namespace
from berth_core.objects.pods import Pod
from berth_core.runtime.store import Index
from berth_core.state import Need
from berth_operator.framework.manager import Manager
from berth_operator.subsets import autoscalers
from berth_operator.subsets.controller import ClusterFacts
from berth_operator.subsets.specs import SubsetFailure
from berth_operator.workloadspread import checked_spec, spread_pods, target
from berth_operator.workloadspread.review import SpreadSnapshot, may_skip
from berth_operator.workloadspread.spread_pods import SpreadPods
from berth_operator.workloadspread.target import Target

_KINDS = ", ".join(f"{each.api_version} {each.kind}" for each in records.TARGET_KINDS.values())


class SpreadInformers:
    """The informers of WorkloadSpreads and of all that they depend on.

    `changed` is called with a spread's key when its workload, its namespace or a rival spread changes.
    """

    def __init__(self, manager: Manager, changed: Callable[[str], None]) -> None:
        self._manager, self._changed = manager, changed
        manager.need(Need.NAMESPACES)
        self.spreads = manager.informer(WORKLOAD_SPREADS, records.decode_spread, optional=True)
        self._spreads_of = self.spreads.index(lambda each: [each.target] if not each.terminating else ())
        self._spreads_in = self.spreads.index(lambda each: [each.namespace])
        self._namespaces = manager.namespaces
        self._workloads = {
            each: manager.informer(each, records.decode_generation) for each in records.TARGET_KINDS.values()
        }
        self._facts = manager.shared(ClusterFacts)

    def start(self) -> None:
        self.spreads.subscribe(self._spread_changed)
        self._namespaces.subscribe(self._namespace_changed)
        for resource, informer in self._workloads.items():
            informer.subscribe(partial(self._workload_changed, resource))

    @cached_property
    def _pods_of(self) -> Index[Pod]:
        """The pods by the workloads that they belong to. A cluster without spreads never builds this index."""
        return self._manager.pods.index(records.targets_of)

    async def catch_up(self, spread: WorkloadSpread, workload: Target) -> None:
        """Wait until the pod informer shows all that has happened to the workload's pods so far."""
        labels = workload.selector.text()
        await self._manager.pods.reach(await reading.newest_version(self._manager.api, PODS, spread.namespace, labels))

    def oldest_spread(self, workload: TargetKey) -> WorkloadSpread | None:
        """The spread that applies to the workload: the oldest, if several target it."""
        return min(self._spreads_of[workload], key=lambda each: (each.created, each.key), default=None)

    def spread_of(self, pod: Pod) -> WorkloadSpread | None:
        """The spread that applies to the pod. A ReplicaSet's own spread goes before its Deployment's."""
        return next(filter(None, map(self.oldest_spread, records.targets_of(pod))), None) if len(self.spreads) else None

    async def target(self, spread: WorkloadSpread, known: Target | None) -> Target:
        """The spread's workload: `known`, unless either has changed since. Raises `SubsetFailure`."""
        checked = known.checked if known and known.checked.encoded == spread.spec else checked_spec.read(spread.spec)
        key = spread.target
        if key is None:
            named = checked.spec.target_ref
            message = f"cannot spread {named.api_version} {named.kind} {named.name}: use one of {_KINDS}"
            raise SubsetFailure(FailureReason.UNSUPPORTED, f"spec.targetRef: {message}")
        if (oldest := self.oldest_spread(key)) is not None and oldest.uid != spread.uid:
            message = f"the older WorkloadSpread {oldest.name} already spreads {key}: delete one of the two"
            raise SubsetFailure(FailureReason.TAKEN, message)
        seen = self._workloads[key.resource].get(key.key)
        same_workload = known and seen and known.uid == seen.uid and known.generation >= seen.generation
        if known and same_workload and known.checked is checked:
            return known
        if (document := await self._manager.api.get(key.resource, key.key)) is None:
            message = f"there is no {key} in this namespace: create it, or correct spec.targetRef"
            raise SubsetFailure(FailureReason.NOT_FOUND, message)
        return target.read(key, document, checked, known)

    def pods(self, workload: Target) -> list[Pod]:
        """The workload's pods, without those of a ReplicaSet that has a spread of its own."""
        pods = list(self._pods_of[workload.key])
        one_of = {surge.controller_of(pod): pod for pod in pods}
        mine = {
            owner for owner, pod in one_of.items() if (found := self.spread_of(pod)) and found.target == workload.key
        }
        return [pod for pod in pods if surge.controller_of(pod) in mine]

    def most_pods(self, workload: Target) -> int:
        """An upper bound on the number of the workload's pods, without listing them."""
        return len(self._pods_of[workload.key])

    def grouped_pods(self, spread: WorkloadSpread, workload: Target) -> SpreadPods:
        return spread_pods.group(spread.name, workload, self.pods(workload), self._manager.nodes.get)

    def status(self, spread: WorkloadSpread) -> WorkloadSpreadStatus:
        """The spread's status, as the writes under way will leave it."""
        latest = self.spreads.get(spread.key) or spread
        pending = self._manager.dispatcher.overlay(spread.uid, {"status": latest.stored_status or {}})
        return WorkloadSpreadStatus.read(pending.get("status"))

    def skipped(self, spread: WorkloadSpread, workload: Target) -> set[str]:
        return {each.name for each in self.status(spread).subset_statuses if each.skipped} & {*may_skip(workload)}

    async def expected(self, spread: WorkloadSpread, workload: Target) -> set[str]:
        """The UIDs of the pods for which a node is coming, if that could delay a failover or a probe's withdrawal."""
        adaptive = workload.checked.spec.adaptive
        if not (adaptive.autoscaler_wait_seconds or any(s.failing_back for s in self.status(spread).subset_statuses)):
            return set()
        due = self._manager.now() - adaptive.reschedule_critical_seconds
        return await autoscalers.expected_among(self._manager.api, self.pods(workload), due)

    def snapshot(
        self, spread: WorkloadSpread, workload: Target, jobs: list[Job] | None, blocked: str, expected: set[str]
    ) -> SpreadSnapshot:
        grouped = self.grouped_pods(spread, workload)
        return SpreadSnapshot(
            spread=spread,
            before=self.status(spread),
            target=workload,
            pods=grouped,
            namespace_gated=_is_labelled(self._namespaces.get(spread.namespace)),
            jobs=jobs,
            blocked=blocked,
            expected=expected,
            **self._facts.about(spread, [*grouped.released, *grouped.surged], [*chain(*grouped.leaving.values())]),
        )

    def _spread_changed(self, old: WorkloadSpread | None, new: WorkloadSpread | None) -> None:
        """Queue the spreads of a target that one has joined or left, since only the oldest of them applies."""
        targets = [{each.target} if each and not each.terminating else set() for each in (old, new)]
        for key in targets[0] ^ targets[1]:
            for each in self._spreads_of[key]:
                self._changed(each.key)

    def _workload_changed(self, resource: Resource, old: Generation | None, new: Generation | None) -> None:
        if (workload := new or old) and not (old and new and old.generation == new.generation):
            for each in self._spreads_of[TargetKey(resource, workload.key)]:
                self._changed(each.key)

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if new is not None and _is_labelled(old) != _is_labelled(new):
            for each in self._spreads_in[new.key]:
                self._changed(each.key)


def _is_labelled(namespace: Namespace | None) -> bool:
    return namespace is not None and namespace.labels.get(names.GATE) == "enabled"

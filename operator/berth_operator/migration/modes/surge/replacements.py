"""The writes to replacements and their old pods. Each raises `ApiError` if it must be tried again."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import msgspec

from berth_core import owners
from berth_core.apis import surge
from berth_core.apis.surge import Surge
from berth_core.apis.workloadspread import names as spread_names
from berth_core.kube import reading, writes
from berth_core.kube.client import ApiError
from berth_core.kube.resources import PODS, REPLICA_SETS
from berth_core.objects import pods
from berth_core.objects.pods import Pod
from berth_core.objects.records import Owner, Record, key_of
from berth_core.objects.selectors import LabelSelector
from berth_core.objects.workloads import WorkloadObject
from berth_operator.framework.manager import Manager
from berth_operator.framework.removal import RecentOutage, any_on_silent_node
from berth_operator.migration.modes.surge import documents, late
from berth_operator.migration.modes.surge.late import HandOver
from berth_operator.subsets.contract import SubsetFailovers

LOOK_AGAIN = 1.0
"""Seconds until a pod that is kept is looked at again. No ReplicaSet is watched while migration is off."""
_LONGEST_KEPT = 3600.0  # outside its ReplicaSet, since no rollout reaches a replacement
_STARTS_A_POD_WITHIN = 1.0  # a ReplicaSet, unless its controller lags or its pod is refused


class Kept(NamedTuple):
    """Why a replacement that no job needs is not deleted."""

    why: str
    again_in: float = LOOK_AGAIN
    """Seconds until `Replacements.dispose` is to be called again."""
    undecided: bool = False
    """Within that time, the replacement may yet be deleted."""


LACKS_A_POD = Kept("its ReplicaSet lacks a pod: an unready one may go for it")


class Replacements:
    """Creates, steers, hands over and deletes replacements. Get the one instance from `Manager.shared`."""

    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        self._marked = manager.pods.index(lambda pod: (pod.namespace,) if surge.mark_of(pod) else ())
        self._active = manager.pods.index(_by_controller_while_active)
        self._outage = manager.shared(RecentOutage)
        self._wait_ends: dict[tuple[str, str], float] = {}
        """By a replacement's key and UID, when its hand-over stops waiting for its ReplicaSet to start a pod."""

    def in_namespace(self, namespace: str) -> Collection[Pod]:
        """The pods that carry a `Surge`."""
        return self._marked[namespace]

    def incoming(self, namespace: str, replica_set_uid: str) -> list[Pod]:
        """The replacements that are still to be handed to the ReplicaSet although their old pods have left."""
        placed = ((new, surge.surge_of(new)) for new in self._marked[namespace] if new.active and new.node_name)
        own = ((new, mark) for new, mark in placed if mark and mark.replica_set_uid == replica_set_uid)
        return [new for new, mark in own if self._has_left(namespace, mark)]

    def will_free(self, namespace: str, job_uid: str) -> bool:
        """Whether an earlier replacement of the job is about to go. One on a lost node may terminate for ever."""
        own = (new for new in self._marked[namespace] if (mark := surge.surge_of(new)) and mark.job_uid == job_uid)
        return any(not any_on_silent_node(self._manager, [new]) for new in own)

    def _has_left(self, namespace: str, mark: Surge) -> bool:
        old = self._manager.pod(f"{namespace}/{mark.pod}", mark.pod_uid)
        return old is None or not old.active

    async def create(self, pod: Pod, replica_set: WorkloadObject, mark: Surge) -> Pod | None:
        """The new replacement, or None if the API shows that the ReplicaSet is gone, or does not count the old pod."""
        manager, found = self._manager, await reading.whole(self._manager.api, REPLICA_SETS, replica_set)
        if found is None or replica_set.parent is None:
            return None
        if not msgspec.convert(found.document["spec"]["selector"], LabelSelector).matches(pod.labels):
            return None
        # The policy that gates a spread's pods misses this one if the spread's target is the ReplicaSet.
        spreads = manager.shared(SubsetFailovers).provider
        gates = [spread_names.GATE] if spreads and spreads.applies_to(pod) else []
        document = documents.replacement(found.document, replica_set.parent, mark, gates)
        return pods.decode((await manager.dispatcher.submit(writes.create(PODS, document))).require())

    async def release(self, new: Pod, node: str) -> None:
        """Lift the gate. Any kube-scheduler tries a pod's nominated node first, with all its filters."""
        if node != new.nominated_node:
            await self._manager.write(writes.nominate(new, node))
        # Gates can only be removed, and this one is the last, so no other write can be lost.
        await self._manager.patch(PODS, new, documents.without_gate(new))

    async def hand_over(self, new: Pod) -> None:
        """Make the replacement its ReplicaSet's, unless it is already."""
        if (mark := surge.mark_of(new)) is None or not (found := await reading.whole(self._manager.api, PODS, new)):
            return
        patch = documents.hand_over(found.document, mark) | documents.without_gate(new)
        await self._manager.patch(PODS, found.record, patch, if_unchanged=True)

    async def dispose(self, new: Pod) -> Kept | None:
        """Delete a replacement that no job needs, or hand it over if it can serve in place of a pod that cannot.

        Returns None unless it is kept. Either may have to wait, so call it again.
        """
        if (mark := surge.mark_of(new)) is None or new.terminating:
            return None
        may_serve = new.ready or self._has_left(new.namespace, mark)
        wanted = await self._wanted(new.namespace, mark.owner) if may_serve and surge.surge_of(new) else None
        plan = HandOver()
        if wanted is not None and new.ready and self._has_left(new.namespace, mark):
            if left := self._time_to_start_a_pod(new, mark, wanted):
                return Kept(LACKS_A_POD.why, left, undecided=True)
            plan = self._plan(new, mark, wanted)
        of_use = new.occupies_node and self._is_of_use(new, mark, wanted, misplaced=plan.misplaced)
        if of_use and surge.surge_of(new) and self._would_displace_cut_off(new.namespace, mark.owner, wanted):
            return LACKS_A_POD
        if plan.awaits and self._may_wait(new):
            return Kept(f"its ReplicaSet would remove the unready pod {plan.awaits} for it, and break a hard spread")
        if of_use or not surge.surge_of(new):
            await self._cheapen(plan.cheapen)
            try:
                await self.hand_over(new)
                return LACKS_A_POD
            except ApiError as error:
                if not error.refused or not surge.surge_of(new):
                    raise
        elif budget := self._budget_that_needs(new, mark):
            return Kept(f"PodDisruptionBudget {budget} needs it until another workload's pod is Ready")
        # It fails with 409 if the pod has changed, as a ReplicaSet may count it by now.
        await self._manager.write(writes.delete(PODS, new, if_unchanged=True))
        return None

    def _is_of_use(self, new: Pod, mark: Surge, wanted: int | None, *, misplaced: bool) -> bool:
        """Whether the replacement stands in for its old pod, or for a Ready pod that its ReplicaSet lacks.

        A drainer may have spent the budget that it opened on a sibling. One that is still starting stands in only for
        an old pod that has left, and not if that was scaled away.
        """
        left = self._has_left(new.namespace, mark)
        if left == new.ready and not misplaced:
            return left
        replicas = self._active[new.namespace, mark.owner.uid]
        return wanted is not None and sum(pod.ready for pod in replicas) < wanted

    def _time_to_start_a_pod(self, new: Pod, mark: Surge, wanted: int) -> float:
        """Seconds for which the hand-over is still to wait, as the ReplicaSet is about to make up for the old pod.

        A pod that is under way unseen would keep its cost, and may be Ready by the time the ReplicaSet chooses.
        """
        manager, own, now = self._manager, (new.key, new.uid), self._manager.clock()
        self._wait_ends = {each: at for each, at in self._wait_ends.items() if surge.surge_of(manager.pod(*each))}
        if sum(not surge.has_lowest_cost(pod) for pod in self._active[new.namespace, mark.owner.uid]) >= wanted:
            self._wait_ends[own] = now  # for good: a retry finds that pod with the lowest cost
        return max(0.0, self._wait_ends.setdefault(own, now + _STARTS_A_POD_WITHIN) - now)

    def _plan(self, new: Pod, mark: Surge, wanted: int) -> HandOver:
        own = new.namespace, mark.owner.uid
        if not any(late.started_since(new, pod) for pod in self._active[own]):
            return HandOver()
        return late.plan(new, self._after_hand_overs(*own), wanted, self._manager.placed_pods())

    async def _cheapen(self, extra: Iterable[Pod]) -> None:
        for pod in extra:
            try:
                await self._manager.patch(PODS, pod, documents.cheapest(pod))
            except ApiError as error:
                if not error.refused:  # which must not hold the hand-over up for ever
                    raise

    def _may_wait(self, new: Pod) -> bool:
        return new.ready and self._manager.now() <= new.ready_since + _LONGEST_KEPT

    def _budget_that_needs(self, new: Pod, mark: Surge) -> str:
        """The key of a budget that the replacement has opened, and that was spent on another workload; else empty."""
        manager = self._manager
        if not self._may_wait(new):
            return ""
        old = manager.pod(key_of(new.namespace, mark.pod), mark.pod_uid)
        own = None, old and owners.workload_reference(old)
        for budget in manager.known_budgets_of(new):
            for each in () if budget.allowed else manager.selected_by(budget):
                spent = each.terminating or (not each.ready and each.created >= new.ready_since)
                if spent and owners.workload_reference(each) not in own:
                    return budget.key
        return ""

    async def delete_if_unmarked(self, new: Pod) -> bool:
        """Delete a job's own replacement if it has lost its mark before the hand-over, as nothing else ever would."""
        if surge.mark_of(new) or new.terminating or new.in_replica_set:
            return False
        await self._manager.write(writes.delete(PODS, new, if_unchanged=True))
        return True

    async def has_surplus(self, namespace: str, replica_set: Owner) -> bool:
        """Whether the ReplicaSet has a pod to remove, now or once it is handed the incoming replacements."""
        wanted = await self._wanted(namespace, replica_set)
        return wanted is not None and len(self._after_hand_overs(namespace, replica_set.uid)) > wanted

    def _after_hand_overs(self, namespace: str, replica_set_uid: str) -> list[Pod]:
        return [*self._active[namespace, replica_set_uid], *self.incoming(namespace, replica_set_uid)]

    def _would_displace_cut_off(self, namespace: str, replica_set: Owner, wanted: int | None) -> bool:
        """Whether one more pod might make the ReplicaSet remove one that an outage has cut off."""
        replicas = list(self._active[namespace, replica_set.uid])
        return self._outage.cuts_off(replicas) and wanted is not None and len(replicas) >= wanted

    async def _wanted(self, namespace: str, replica_set: Owner) -> int | None:
        """The ReplicaSet's `replicas`, or None if it is gone. No informer has it while migration is off."""
        record = Record(key=key_of(namespace, replica_set.name), uid=replica_set.uid, version=0)
        found = await reading.whole(self._manager.api, REPLICA_SETS, record)
        return int(found.document["spec"]["replicas"]) if found else None


def _by_controller_while_active(pod: Pod) -> tuple[tuple[str, str], ...]:
    return ((pod.namespace, pod.controller.uid),) if pod.controller and pod.active else ()

"""Runs a search on the cluster state, and reads from the API what the state lacks."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Sequence
from dataclasses import replace

from berth_core.apis.podmigrationjob import names, plans
from berth_core.apis.podmigrationjob.names import JobConditionType, JobReason
from berth_core.apis.taints import PREEMPTING
from berth_core.kube.client import ApiError
from berth_core.objects.pods import Pod
from berth_core.objects.selectors import NodeSelector
from berth_operator.makeroom.defrag import backoff
from berth_operator.makeroom.defrag.planner.relocation import PlanningSnapshot
from berth_operator.makeroom.defrag.planner.search import PlanSearch, Proposal, SearchResult, not_waiting
from berth_operator.makeroom.defrag.state import DefragState
from berth_operator.simulation import time_slices
from berth_operator.simulation.node_snapshot import NodeSnapshot


class SearchRunner:
    """Builds the planner's snapshot, and runs the search in time slices.

    An `automatic` search moves pods only in namespaces that opt in, and backs off after plans that failed.
    """

    def __init__(self, state: DefragState, *, automatic: bool) -> None:
        self._state, self._cluster, self._automatic = state, state.cluster, automatic

    def opted_in(self, namespace: str) -> bool:
        found = self._cluster.namespaces.get(namespace)
        return not self._automatic or (found is not None and found.labels.get(plans.OPT_IN) == plans.ENABLED)

    async def propose(
        self, pod: Pod, beside: Sequence[Proposal] = (), affinity: list[NodeSelector] | None = None
    ) -> Proposal:
        """A plan that can run together with those under way, and with those `beside` it.

        `affinity` is that of the pod's bound volumes, for a pod that cannot be read from the API.
        """
        if why := not_waiting(pod, self._cluster.scheduler_name, self._cluster.namespace):
            return Proposal(pod=pod, result=SearchResult.NOT_WAITING, message=why)
        if own := self._state.plan_for(pod):
            return Proposal(
                pod=pod, result=SearchResult.UNDER_WAY, message=f"plan {own.name} is freeing {own.node} for it"
            )
        if node := next(iter(self._cluster.locked_nodes[PREEMPTING, pod.uid]), None):
            return Proposal(pod=pod, result=SearchResult.UNDER_WAY, message=f"preemption is freeing {node.key} for it")
        backed_off = backoff.backed_off(self._cluster.migration_jobs.values() if self._automatic else ())
        if pod.uid in backed_off:
            return Proposal(pod=pod, result=SearchResult.NO_MOVES, message=backoff.WHY)
        found = [
            replace(node, cannot_free=backoff.WHY) if node.name in backed_off else node
            for node in await self._state.snapshots.nodes()
        ]
        volumes = {pod.uid: affinity or (await self._state.snapshots.read_volumes(pod)).affinity}
        deadline = time.monotonic() + self._state.settings.search_seconds
        asked: set[str] = set()
        while True:
            unread: dict[str, Pod] = {}
            search = PlanSearch(pod, replace(self._snapshot(pod, found, unread, beside), volumes=volumes))
            await time_slices.run(search.steps(), deadline)
            proposal = search.proposal()
            # Few pods have volumes or a controller of an unwatched kind, so those are read only once they matter.
            mounting = [m.pod for m in proposal.moves if m.pod.spec.has_volume_claims and m.pod.uid not in volumes]
            if not (proposal.complete and (mounting or unread.keys() - asked)):
                return proposal
            for each in mounting:
                volumes[each.uid] = (await self._state.snapshots.read_volumes(each)).affinity
            await asyncio.gather(*(self._read_owner(each) for uid, each in unread.items() if uid not in asked))
            asked.update(unread)

    def _snapshot(
        self, pod: Pod, found: list[NodeSnapshot], unread: dict[str, Pod], beside: Sequence[Proposal]
    ) -> PlanningSnapshot:
        state = self._state
        policy = state.eviction_policy(unread, self._cluster.migration_jobs.values(), self.opted_in)
        busy = {name for each in state.under_way() for name in each.plan.nodes}
        waiting = self._cluster.pods_on_node[""]
        busy.update(each.nominated_node for each in waiting if each.spec.priority > pod.spec.priority)
        for other in beside:
            if other.source is not None:
                policy.promise((move.pod for move in other.moves), other.surging, other.intent)
                busy.update((other.source.name, *(move.target.name for move in other.moves)))
        failed = {
            (job.pod_uid, job.annotations.get(names.TARGET_NODE, ""))
            for job in self._cluster.migration_jobs.values()
            if job.final and job.condition(JobConditionType.RESERVATION_SCHEDULED).reason == JobReason.UNSCHEDULABLE
        }
        return PlanningSnapshot(
            nodes=found,
            eviction_policy=policy,
            placed_pods=self._cluster.placed_pods(),
            scheduler_name=self._cluster.scheduler_name,
            busy=busy,
            failed=failed,
            simulation=functools.cache(state.builder.build_now),
        )

    async def _read_owner(self, pod: Pod) -> None:
        with contextlib.suppress(ApiError, ValueError):  # the search then says that it cannot be read
            await self._cluster.owners.read(pod)

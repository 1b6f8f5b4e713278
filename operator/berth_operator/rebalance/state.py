"""Reads what the planners need from a cluster state, runs them, and words their jobs."""

import secrets
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from berth_core.apis import rebalance
from berth_core.apis.config import descheduler
from berth_core.apis.config.descheduler import Plugin
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.rebalance import BalanceSettings
from berth_core.apis.podmigrationjob import jobs, names
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import Mode, Phase
from berth_core.apis.rebalance import Purpose
from berth_core.apis.subsets import SubsetOwner
from berth_core.apis.uniteddeployment.records import decode_united
from berth_core.apis.workloadspread.names import FAILBACK_OF
from berth_core.apis.workloadspread.records import decode_spread
from berth_core.kube import resources
from berth_core.kube.client import ApiError
from berth_core.kube.resources import Resource
from berth_core.objects import durations, nodeclaims, pods, selectors
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, Encoded
from berth_core.objects.workloads import Workload
from berth_core.state import ClusterState, Need
from berth_operator.moves.filters import Filters
from berth_operator.rebalance import awaited, consolidation, mending, order
from berth_operator.rebalance.consolidation import NodeFacts
from berth_operator.rebalance.draft import Draft, DraftMove, Obstacles
from berth_operator.rebalance.eligibility import ControllerKey, Eligibility, controller_key
from berth_operator.rebalance.mending import BalancePlan
from berth_operator.rebalance.order import Order
from berth_operator.simulation import time_slices
from berth_operator.simulation.builder import SimulationBuilder
from berth_operator.simulation.cluster import Simulation

SPREADS: Mapping[Resource, Callable[[Encoded], SubsetOwner]] = {
    resources.UNITED_DEPLOYMENTS: decode_united,
    resources.WORKLOAD_SPREADS: decode_spread,
}
_REVISION = "controller-revision-hash"


@dataclass(frozen=True, slots=True, kw_only=True)
class PlanScope:
    """What a command or the automatic mode adds to the settings, for one plan."""

    chosen: Callable[[Pod], bool] = lambda _: True
    failed: Mapping[ControllerKey, str] = field(default_factory=dict)
    """Why a controller's pods are not tried again yet."""
    earlier: Sequence[DraftMove] = ()
    """The moves that the same command has made already."""
    new_nodes: Collection[str] = ()
    restless: Collection[str] = ()
    known: Obstacles = field(default_factory=dict)
    """The last plan's `known`."""


class BalanceState:
    """Declares the stores that the planners need, and plans from them.

    `drift` adds Karpenter's NodeClaims, and `spreads` the kinds among `SPREADS` whose failbacks keep their room.
    """

    def __init__(
        self,
        cluster: ClusterState,
        settings: BalanceSettings,
        migration: MigrationSettings,
        *,
        drift: bool = False,
        spreads: Collection[Resource] = (),
        now: Callable[[], float] = time.time,
    ) -> None:
        cluster.need(Need.OWNERS, Need.MIGRATION_JOBS, Need.DISRUPTION_BUDGETS, Need.NAMESPACES)
        self._cluster, self.settings, self.migration, self._now = cluster, settings, migration, now
        self.policy = descheduler.read(settings.rebalance.policy)
        self._builder = cluster.shared(SimulationBuilder)
        self.claims = cluster.informer(resources.NODE_CLAIMS, nodeclaims.decode, optional=True) if drift else None
        self.spreads = [cluster.informer(each, SPREADS[each], optional=True) for each in spreads]
        self.jobs = cluster.migration_jobs.index(lambda job: filter(None, [job.labels.get(rebalance.PLANNED_BY)]))
        """The planners' jobs, by their `Purpose`."""

    async def rebalancing(self, scope: PlanScope) -> BalancePlan:
        return await self._mend(*await self._draft(scope), ())

    async def consolidation(self, scope: PlanScope) -> BalancePlan:
        return await self._consolidate(*await self._draft(scope), scope)

    async def both(self, scope: PlanScope, *, frees: bool) -> tuple[BalancePlan, BalancePlan]:
        """Both plans for one moment. If consolidation `frees` its nodes, rebalancing sends no pod there."""
        draft, measures = await self._draft(scope)
        packed = await self._consolidate(draft, measures, scope)
        return await self._mend(draft, measures, packed.freed if frees else ()), packed

    def notes(self, purpose: Purpose, chosen: Callable[[Pod], bool]) -> list[str]:
        """What the policy or the command asks for that a plan of this kind does not do."""
        elsewhere = purpose is Purpose.REBALANCE and any(
            each.plugin is Plugin.HIGH_UTILIZATION for each in self.policy.enabled
        )
        notes = self.policy.notes + [f"{Plugin.HIGH_UTILIZATION} is run by `berth consolidate`"] * elsewhere
        if purpose is Purpose.REBALANCE and all(each.plugin is Plugin.HIGH_UTILIZATION for each in self.policy.enabled):
            notes.append("the policy has no other plugin, so no balance was checked")
        if not any(map(chosen, self._cluster.pods.values())):
            notes.append("no pod was looked at: check -n and -l")
        return notes

    def selects_a_node(self) -> bool:
        """Whether any node matches `consolidation.nodeSelector`."""
        selector = selectors.parse(self.settings.consolidation.node_selector)
        return any(selector.matches(node.labels) for node in self._cluster.nodes.values())

    def document(self, move: DraftMove, purpose: Purpose) -> Document:
        """The job for a planned move."""
        pod = move.pod
        annotations = {
            names.TARGET_NODE: move.target,
            rebalance.SOURCE_NODE: pod.node_name,
            names.EVICT_TRIGGER: f"berth {purpose}",
            names.EVICT_REASON: str(move.why),
        }
        # The default limiter, of one eviction in minutes, guards an availability that a surge does not lower.
        if move.surges and not self.migration.changed_limiters:
            annotations[names.FORCE] = "true"
        return jobs.document(
            f"{pod.name[:54].rstrip('.-')}-{secrets.token_hex(4)}",
            pod.key,
            pod.uid,
            ttl=self.settings.rebalance.job_ttl,
            mode=Mode.AUTO,
            intent=move.intent,
            grace_period=self.policy.top.grace_period_seconds,
            labels={rebalance.PLANNED_BY: purpose.value},
            annotations=annotations,
        )

    async def _mend(self, draft: Draft, measures: Order, closed: Collection[str]) -> BalancePlan:
        most = self.settings.rebalance.max_moves - sum(job.live for job in self.jobs[Purpose.REBALANCE])
        return await time_slices.result(mending.plan(draft, measures, most, closed))

    async def _consolidate(self, draft: Draft, measures: Order, scope: PlanScope) -> BalancePlan:
        cluster, live = self._cluster, self._live_jobs()
        busy = {job.annotations.get(names.TARGET_NODE, ""): "a pod is on its way to it" for job in live}
        busy |= {pod.nominated_node: "a pod is on its way to it" for pod in cluster.pods_on_node[""]}
        if any(job.intent.drain or FAILBACK_OF in job.labels for job in live):
            busy = dict.fromkeys(draft.before, "a drain or a failback is under way, and may need its room")
        drifted = {
            claim.node
            for claim in (self.claims.values() if self.claims is not None else ())
            if claim.drifted
            and any(not each.allowed for pod in cluster.pods_on_node[claim.node] for each in cluster.budgets_of(pod))
        }
        emptying = {source_of(job) for job in self.jobs[Purpose.CONSOLIDATION] if job.live}
        owners = [each for store in self.spreads for each in store.values()]
        kinds = (
            awaited.unschedulable(cluster.pods_on_node[""]),
            awaited.displaced(draft.before.values(), self.migration.on_drain.taints),
            await time_slices.result(awaited.owed(owners, draft.controlled)),
        )
        coming = [pod for each in kinds for pod in mending.in_turns(each, lambda a: a.pod.namespace, awaited.MOST_PODS)]
        facts = NodeFacts(busy=busy, restless=scope.restless, drifted=drifted, awaited=coming, emptying=len(emptying))
        return await time_slices.result(consolidation.plan(draft, measures, self.settings.consolidation, facts))

    async def _draft(self, scope: PlanScope) -> tuple[Draft, Order]:
        cluster, controlled = self._cluster, dict[ControllerKey, Pod]()
        workloads, unsettled = dict[ControllerKey, Workload](), dict(scope.failed)

        def gather() -> Iterator[None]:
            for pod in list(cluster.pods.values()):
                if pod.controller and pod.occupies_node and not (pod.terminating or pods.bound_to_node(pod)):
                    controlled.setdefault(controller_key(pod), pod)
                yield

        await time_slices.run(gather())
        moving = {self._workload_of(job) for job in self._live_jobs()}
        async for key, pod in time_slices.each(list(controlled.items())):
            try:
                workload = await cluster.owners.find(pod)
            except (ApiError, ValueError) as error:  # raising would stop every other tenant's moves
                unsettled[key] = f"its workload cannot be read ({error})"
                continue
            if workload is None:
                del controlled[key]
                continue
            workloads[key] = workload
            if why := "another job is moving its workload" if workload.uid in moving else self._unrest(pod, workload):
                unsettled.setdefault(key, why)
        eligibility = Eligibility(
            now=self._now(),
            filters=Filters(self.migration, cluster.namespace, self._now),
            workloads=workloads,
            unsettled=unsettled,
            namespaces={each.key: each.labels for each in cluster.namespaces.values()},
            budgets_of=cluster.budgets_of,
            priorities=await self._priorities(),
            chosen=scope.chosen,
        )
        since = self._now() - durations.parse(self.settings.consolidation.consolidate_after)
        recent = (job for job in self.jobs[Purpose.CONSOLIDATION] if job.live or job.created > since)
        filled = {job.status.get("nodeName") or job.annotations.get(names.TARGET_NODE, "") for job in recent}
        draft = Draft(
            self._with_waiting_moves(await self._builder.build()),
            eligibility,
            self.policy,
            sorted(controlled.values(), key=lambda pod: pod.key),
            new_nodes=scope.new_nodes,
            filled=filled | {move.target for move in scope.earlier if move.why == Purpose.CONSOLIDATION},
            earlier=scope.earlier,
            known=scope.known,
        )
        return draft, await time_slices.result(order.of(draft))

    def _with_waiting_moves(self, simulation: Simulation) -> Simulation:
        """Take the room that the planners' jobs will need once they are admitted."""
        for job in (job for purpose in Purpose for job in self.jobs[purpose] if job.waiting):
            target = job.annotations.get(names.TARGET_NODE, "")
            if (pod := self._cluster.pods.get(job.pod_key)) and job.targets(pod) and target in simulation.nodes:
                simulation.remove(pod, keep_room=True)
                simulation.place(pod, target)
        return simulation

    def _unrest(self, pod: Pod, workload: Workload) -> str:
        owners, controller = self._cluster.owners, workload.controller_of(pod)
        wanting = [each for each in owners.replica_sets_of(controller) if each.replicas] if controller else []
        revisions = {each.labels.get(_REVISION) for each in owners.pods_under(*controller_key(pod))}
        if len(wanting) > 1 or len(revisions) > 1:
            return "its workload is in a rollout"
        return "its workload has not just the Ready pods that it wants" if len(workload.up) != workload.replicas else ""

    def _live_jobs(self) -> list[Job]:
        return [job for job in self._cluster.migration_jobs.values() if job.live]

    def _workload_of(self, job: Job) -> str:
        if job.admission is not None:
            return job.admission.workload
        pod = self._cluster.pods.get(job.pod_key)
        return self._cluster.owners.uid(pod) if pod else ""

    async def _priorities(self) -> dict[str, int]:
        named = {name for each in self.policy.evictors if (name := each.priority_threshold.name)}
        found = {name: await self._cluster.api.get(resources.PRIORITY_CLASSES, name) for name in named}
        return {name: document["value"] for name, document in found.items() if document}


def source_of(job: Job) -> str:
    return job.annotations.get(rebalance.SOURCE_NODE, "")


def failure(job: Job | None) -> str:
    """Why a workload is left alone after this job has ended; empty if it succeeded. None stands for a deleted one."""
    if job is not None and job.phase == Phase.SUCCEEDED:
        return ""
    return f"the last move of its workload failed ({(job.reason or job.phase) if job else 'its job was deleted'})"


def miss(job: Job | None) -> str:
    """Where a job for balance has left its pod, if not on its target. Held room does not bind the default scheduler."""
    if job is None or job.labels.get(rebalance.PLANNED_BY) != Purpose.REBALANCE:
        return ""
    node, target = job.status.get("nodeName"), job.annotations.get(names.TARGET_NODE)
    return f"the last move of its workload ended on {node}, and not on {target}" if node and node != target else ""

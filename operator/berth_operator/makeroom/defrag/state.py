"""The cluster state as defragmentation reads it, in the operator and in `berth defrag` alike."""

import time
from collections.abc import Callable, Iterable

from berth_core.apis import reservation, surge
from berth_core.apis.config.defrag import DefragSettings
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import plans
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.plans import DefragPlan, PlannedMove
from berth_core.objects import durations
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, key_of
from berth_core.objects.workloads import Workload
from berth_core.owners import NotRead
from berth_core.state import ClusterState, Need
from berth_operator.makeroom.defrag.eviction_policy import EvictionPolicy, UnknownWorkload
from berth_operator.makeroom.defrag.stages import MoveState, StoredPlan
from berth_operator.simulation.builder import SimulationBuilder
from berth_operator.simulation.snapshot_cache import SnapshotCache


class DefragState:
    """Finds the stored plans, and what the limits on evictions leave for a new one."""

    def __init__(
        self,
        cluster: ClusterState,
        settings: DefragSettings,
        migration: MigrationSettings,
        now: Callable[[], float] = time.time,
    ) -> None:
        cluster.need(Need.MIGRATION_JOBS, Need.OWNERS, Need.DISRUPTION_BUDGETS)
        self.cluster, self.snapshots, self._now = cluster, cluster.shared(SnapshotCache), now
        self.settings, self.migration, self.builder = settings, migration, cluster.shared(SimulationBuilder)
        self._with_open_plan = cluster.migration_jobs.index(lambda job: (True,) if plans.open_plan_of(job) else ())

    async def list_cluster(self) -> None:
        """Fill the stores once, for a command. Without what only the simulation reads, a plan is just less sure."""
        for resource, error in (await self.cluster.list_readable()).items():
            if resource not in self.builder.own_resources:
                raise error

    def open_plans(self) -> set[DefragPlan]:
        """The plans with a job that does not state their outcome."""
        return {plan for job in self._with_open_plan[True] if (plan := plans.of(job))}

    def under_way(self) -> list[StoredPlan]:
        """The plans that have not ended."""
        return [stored for stored in map(self.stored, self.open_plans()) if stored.job_with_outcome is None]

    def plan_for(self, pod: Pod) -> DefragPlan | None:
        """The plan that is under way for this waiting pod."""
        return next((each.plan for each in self.under_way() if each.plan.pod_uid == pod.uid), None)

    def stored(self, plan: DefragPlan) -> StoredPlan:
        members = []
        for name, move in zip(plan.job_names, plan.moves, strict=True):
            job = self.cluster.migration_jobs.get(name)
            if job is None or job.terminating or plans.of(job) != plan:
                continue
            # An edited job would evict a pod that the plan's checks never saw.
            if (job.pod_key, job.pod_uid) == (move.pod, move.uid):
                members.append(MoveState(move, job, self.cluster.pod(move.pod, move.uid), self._stand_in(move, job)))
        return StoredPlan(plan=plan, members=members)

    def documents(self, plan: DefragPlan) -> list[Document]:
        """The plan's jobs, which must outlast the start of its replacements."""
        ttl = self.migration.default_job_ttl
        if any(move.surge for move in plan.moves) and (seconds := durations.parse(ttl)):
            ttl = f"{seconds + self.settings.surge_seconds:.0f}s"
        return plan.documents(ttl)

    def _stand_in(self, move: PlannedMove, job: Job) -> Pod | None:
        if not move.surge:
            return self.cluster.pods.get(key_of(self.cluster.namespace, reservation.placeholder_name(job.uid)))
        named = job.status.get("podRef") or {}
        pod = self.cluster.pods.get(key_of(named.get("namespace", ""), named.get("name", "")))
        return pod if pod is not None and pod.annotations.get(surge.REPLACES) == move.uid else None

    def eviction_policy(
        self, unread: dict[str, Pod], jobs: Iterable[Job], opted_in: Callable[[str], bool] = lambda namespace: True
    ) -> EvictionPolicy:
        """What may be evicted now, given these jobs.

        For each controller that is in no store, a pod of it is added to `unread`, for the caller to `Owners.read`.
        """
        known: dict[str, Workload | None] = {}

        def workload(pod: Pod) -> Workload | None:
            uid = pod.controller.uid if pod.controller else ""
            if uid not in known:
                try:
                    known[uid] = self.cluster.owners.workload(pod)
                except NotRead:
                    unread[uid] = pod
                    raise UnknownWorkload from None
            return known[uid]

        policy = EvictionPolicy(
            self.settings,
            self.migration,
            now=self._now(),
            own_namespace=self.cluster.namespace,
            workload=workload,
            budgets_of=self.cluster.budgets_of,
            opted_in=opted_in,
        )
        policy.recall(jobs, self.cluster.pods.get)
        return policy

"""The cluster state as defragmentation reads it, in the operator and in `berth defrag` alike."""

from collections.abc import Callable, Iterable

from berth_core.apis import reservation, surge
from berth_core.apis.config.defrag import DefragSettings
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import plans
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.plans import DefragPlan, Move
from berth_core.objects import durations
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, key_of
from berth_core.objects.workloads import Workload
from berth_core.owners import NotRead
from berth_core.state import ClusterState, Need
from berth_operator.makeroom.defrag.eviction_policy import EvictionPolicy, UnknownWorkload
from berth_operator.makeroom.defrag.stages import MoveState, StoredPlan
from berth_operator.simulation.state import PlanningState

_UNRECORDED = "unrecorded"


class DefragState(PlanningState):
    """Also finds the stored plans and the eviction limits."""

    def __init__(self, cluster: ClusterState, settings: DefragSettings, migration: MigrationSettings) -> None:
        super().__init__(cluster)
        cluster.need(Need.MIGRATION_JOBS, Need.OWNERS)
        self.settings, self.migration = settings, migration
        self.jobs, self.owners = cluster.migration_jobs, cluster.owners
        self._of_plans = self.jobs.index(_index_unrecorded)

    def unrecorded(self) -> set[DefragPlan]:
        """The plans with a job that does not state their outcome."""
        return {plan for job in self._of_plans[_UNRECORDED] if (plan := plans.of(job))}

    def under_way(self) -> list[StoredPlan]:
        """The plans that have not ended."""
        return [stored for stored in map(self.stored, self.unrecorded()) if stored.outcome is None]

    def stored(self, plan: DefragPlan) -> StoredPlan:
        members = []
        for name, move in zip(plan.job_names, plan.moves, strict=True):
            job = self.jobs.get(name)
            if job is None or job.terminating or plans.of(job) != plan:
                continue
            # An edited job would evict a pod that the plan's checks never saw.
            if (job.pod_key, job.pod_uid) == (move.pod, move.uid):
                members.append(MoveState(move, job, self.pod(move.pod, move.uid), self._stand_in(move, job)))
        return StoredPlan(plan=plan, members=members)

    def documents(self, plan: DefragPlan) -> list[Document]:
        """The plan's jobs, which must outlast the start of its replacements."""
        ttl = self.migration.default_job_ttl
        if any(move.surge for move in plan.moves) and (seconds := durations.parse(ttl)):
            ttl = f"{seconds + self.settings.surge_seconds:.0f}s"
        return plan.documents(ttl)

    def _stand_in(self, move: Move, job: Job) -> Pod | None:
        if not move.surge:
            return self.pods.get(key_of(self.cluster.namespace, reservation.placeholder_name(job.uid)))
        named = job.status.get("podRef") or {}
        pod = self.pods.get(key_of(named.get("namespace", ""), named.get("name", "")))
        return pod if pod is not None and pod.annotations.get(surge.REPLACES) == move.uid else None

    def eviction_policy(
        self,
        now: float,
        unread: dict[str, Pod],
        jobs: Iterable[Job],
        opted_in: Callable[[str], bool] = lambda namespace: True,
    ) -> EvictionPolicy:
        """What may be evicted now, given these jobs.

        For each controller that is in no store, a pod of it is added to `unread`, for the caller to `Owners.read`.
        """
        known: dict[str, Workload | None] = {}

        def workload(pod: Pod) -> Workload | None:
            uid = pod.controller.uid if pod.controller else ""
            if uid not in known:
                try:
                    known[uid] = self.owners.workload(pod)
                except NotRead:
                    unread[uid] = pod
                    raise UnknownWorkload from None
            return known[uid]

        policy = EvictionPolicy(
            self.settings,
            self.migration,
            now=now,
            own_namespace=self.cluster.namespace,
            workload=workload,
            budgets=self.budgets.__getitem__,
            opted_in=opted_in,
        )
        policy.recall(jobs, self.pods.get)
        return policy


def _index_unrecorded(job: Job) -> tuple[str, ...]:
    return (_UNRECORDED,) if plans.PLAN in job.annotations and plans.OUTCOME not in job.annotations else ()

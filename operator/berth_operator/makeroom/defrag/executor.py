"""The writes of a stored plan, whoever made it: the node's lock, the steering of its jobs, and its outcome."""

import asyncio
import logging
from collections.abc import Iterable

from prometheus_client import Counter, Gauge

from berth_core.apis import reservation, surge
from berth_core.apis.podmigrationjob import names, plans
from berth_core.apis.podmigrationjob.intent import Intent
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import WaitPoint
from berth_core.apis.podmigrationjob.plans import DefragPlan, PlannedMove, PlanOutcome
from berth_core.apis.taints import DEFRAGMENTING, WAIT
from berth_core.kube.resources import MIGRATION_JOBS, PODS
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_operator.framework.manager import Manager
from berth_operator.framework.waits import Timers
from berth_operator.makeroom.defrag import stages
from berth_operator.makeroom.defrag.eviction_policy import UnknownWorkload, over_budget
from berth_operator.makeroom.defrag.stages import PlanContext, Proceed, StoredPlan
from berth_operator.makeroom.defrag.state import DefragState
from berth_operator.makeroom.executor import Executor
from berth_operator.makeroom.steps import RECHECK, End, LookAgain
from berth_operator.simulation import node_snapshot

log = logging.getLogger(__name__)
STARTED = Counter("berth_defrag_plans_started_total", "Plans that the operator began to carry out.")
FINISHED = Counter("berth_defrag_plans_finished_total", "Plans that have ended.", ["outcome"])
ACTIVE = Gauge("berth_defrag_plans_active", "Plans that have not ended.")
for _outcome in PlanOutcome:
    FINISHED.labels(_outcome)

_LONGEST_OUTCOME = 1000


class PlanExecutor(Executor[DefragPlan]):
    """Carries out each plan that is stored as jobs."""

    name, taint, finished = "defrag_plans", DEFRAGMENTING, FINISHED

    def __init__(self, manager: Manager, state: DefragState) -> None:
        super().__init__(manager, state.migration)
        self._state = state

    def start(self) -> None:
        ACTIVE.set_function(lambda: len(self._state.under_way()))
        for stored in self._state.under_way():
            self.track(stored.plan)
        self.watch(self.manager.migration_jobs, lambda job: [plan.node] if (plan := plans.open_plan_of(job)) else ())
        super().start()

    async def reconcile(self, name: str) -> None:
        for plan in [each for each in {*self._state.open_plans(), *self.attempts} if each.node == name]:
            if (job := self._state.stored(plan).job_with_outcome) is None:
                self.track(plan)
            else:  # the writing of its outcome broke off
                await self._record(plan, plans.outcome_of(job), job.annotations[plans.OUTCOME])
                self.attempts.pop(plan, None)
        await super().reconcile(name)

    def pod_of(self, plan: DefragPlan) -> Pod | None:
        return self.manager.pod(plan.pod, plan.pod_uid)

    def leaving(self, plan: DefragPlan, pod: Pod) -> set[str]:
        return {move.uid for move in plan.moves}

    def concerns(self, plan: DefragPlan, pod: Pod) -> bool:
        stands_in = reservation.RESERVATION in pod.annotations or surge.REPLACES in pod.annotations
        return stands_in or super().concerns(plan, pod)

    async def advance(self, plan: DefragPlan, pod: Pod | None, waited: Timers) -> End | LookAgain:
        state, stored = self._state, self._state.stored(plan)
        context = PlanContext(
            stored=stored,
            pod=pod,
            node=self.manager.nodes.get(plan.node),
            on_node=self.manager.pods_on_node[plan.node],
            others=state.under_way(),
            own_namespace=self.manager.namespace,
            now=self.manager.now(),
            waited=waited,
            settles_in=self.lock.settles_in(plan.node),
        )
        step = stages.decide(context, state.settings, state.migration)
        if not isinstance(step, Proceed) or pod is None:
            return step
        if step.evict and not stored.evicting and (instead := await self._last_check(stored, pod)):
            return instead
        await self.lock.tolerate(pod, pod.uid)
        await self._patch(step.reserve, {"annotations": {names.WAIT_BEFORE: WaitPoint.EVICTION.value}})
        await self._patch(step.evict, {"annotations": {names.WAIT_BEFORE: None}})
        self._post_events(stored, pod, step)
        await self.lock.acquire(plan.node, pod.uid)
        return step

    async def conclude(self, plan: DefragPlan, pod: Pod | None, end: End) -> None:
        text = f"{end.outcome}: {end.message}"[:_LONGEST_OUTCOME]
        await self._record(plan, end.outcome, text)
        if pod is not None and pod.node_name:
            self.manager.events.normal(PODS, pod, "DefragFinished", f"plan {plan.name} ended: {text}")
        elif pod is not None:
            self.manager.events.warning(PODS, pod, "DefragFailed", f"plan {plan.name} ended: {text}")

    async def _last_check(self, stored: StoredPlan, pod: Pod) -> End | LookAgain | None:
        """What to do in place of the evictions, given the node as the API has it now. None lets them begin."""
        manager, state, name = self.manager, self._state, stored.plan.node
        victims = [member.victim for member in stored.members if member.victim is not None]
        reserving = [member.victim for member in stored.members if member.victim and not member.move.surge]
        for victim in reserving:
            await manager.owners.read(victim)
        snapshot = await state.snapshots.read_node(name)
        if snapshot is None or snapshot.doubt_for(pod) == node_snapshot.UNLISTED:
            return End(PlanOutcome.OUTDATED, f"the topology of {name} no longer says which pod occupies which zone")
        changed_meanwhile = state.stored(stored.plan) != stored or manager.pods.get(pod.key) != pod
        rivals = DEFRAGMENTING.rivals(snapshot.node, pod.uid, WAIT)
        if snapshot.obstacle(pod) or snapshot.admits(pod) or changed_meanwhile or rivals:
            return RECHECK
        if not snapshot.without(victims).admits(pod):
            return End(PlanOutcome.OUTDATED, f"node {name} has changed, and would not admit the pod after these moves")
        # Jobs that wait, such as those of a half-made plan, come after this one and take nothing from it.
        others = (job for job in manager.migration_jobs.values() if not job.waiting and plans.of(job) != stored.plan)
        try:
            why, _ = state.eviction_policy({}, others).departure(reserving, Intent(stored.plan.origin), may_surge=False)
        except UnknownWorkload:
            return RECHECK
        if why:
            return End(PlanOutcome.OUTDATED, f"the pods may no longer all leave: {why}")
        # A budget counts the replacements only a moment after they are ready.
        return RECHECK if over_budget(victims, manager.budgets_of) else None

    def _post_events(self, before: StoredPlan, pod: Pod, step: Proceed) -> None:
        plan, events = before.plan, self.manager.events
        if step.reserve and not before.started:
            STARTED.inc()
            moves = ", ".join(f"{move.pod} {_way(move)}" for move in plan.moves)
            message = f"plan {plan.name} frees room on {plan.node} by moving {moves}"
            events.normal(PODS, pod, "DefragStarted", message)
            log.info("for pod %r, %s", plan.pod, message)
        for member in before.members:
            if member.victim is not None and member.job in step.evict:
                message = f"plan {plan.name} moves the pod {_way(member.move)}, to make room for {plan.pod}"
                events.normal(PODS, member.victim, "DefragMove", message)

    async def _record(self, plan: DefragPlan, outcome: str | None, text: str) -> None:
        """Write the outcome to the jobs and abort them. One that has evicted goes on, for its replacement's sake."""
        # By name, since a job that was edited or is being deleted would otherwise keep the plan open.
        jobs = (job for job in map(self.manager.migration_jobs.get, plan.job_names) if job and plans.open_plan_of(job))
        annotations = {plans.OUTCOME: text, names.ABORT: f"plan {plan.name} ended: {text}"}
        await self._patch(jobs, {"labels": {plans.OUTCOME: outcome}, "annotations": annotations})

    async def _patch(self, jobs: Iterable[Job], metadata: Document) -> None:
        await asyncio.gather(*(self.manager.patch(MIGRATION_JOBS, job, {"metadata": metadata}) for job in jobs))


def _way(move: PlannedMove) -> str:
    return f"to {move.target}" + (" by surge" if move.surge else "")

"""Carries out stored plans, whoever made them, and removes each temporary taint however its plan ends."""

import asyncio
import logging
import time
from collections.abc import Iterable

from prometheus_client import Counter, Gauge

from berth_core.apis import reservation, surge
from berth_core.apis.podmigrationjob import names, plans
from berth_core.apis.podmigrationjob.intent import Intent
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import WaitPoint
from berth_core.apis.podmigrationjob.plans import DefragPlan, Move, PlanOutcome
from berth_core.apis.taints import DEFRAGMENTING, VACATING
from berth_core.kube import writes
from berth_core.kube.resources import MIGRATION_JOBS, PODS
from berth_core.kube.writes import Lane
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.framework.tainter import Tainter
from berth_operator.makeroom.defrag import stages
from berth_operator.makeroom.defrag.eviction_policy import UnknownWorkload, over_budget
from berth_operator.makeroom.defrag.stages import EndPlan, PlanContext, Proceed, StoredPlan
from berth_operator.makeroom.defrag.state import DefragState
from berth_operator.simulation import node_snapshot

log = logging.getLogger(__name__)
STARTED = Counter("berth_defrag_plans_started_total", "Plans that the operator began to carry out.")
FINISHED = Counter("berth_defrag_plans_finished_total", "Plans that have ended.", ["outcome"])
ACTIVE = Gauge("berth_defrag_plans_active", "Plans that have not ended.")
for _outcome in PlanOutcome:
    FINISHED.labels(_outcome)

_RECHECK_SECONDS = 0.25
_LONGEST_OUTCOME = 1000


class Executor(Controller):
    """Makes the writes that `stages.decide` asks for.

    The queue's keys are the nodes being freed. One worker serves them all, so two conflicting plans cannot both start.
    """

    name, workers = "defrag_plans", 1

    def __init__(self, cluster: Manager, state: DefragState) -> None:
        super().__init__(cluster)
        self._cluster, self._state, self._now = cluster, state, cluster.now
        self._taint = Tainter(cluster, DEFRAGMENTING)
        self._timers: dict[DefragPlan, dict[str, float]] = {}
        """For each plan under way, when each of its named timers started."""

    def start(self) -> None:
        state = self._state
        ACTIVE.set_function(lambda: len(state.under_way()))
        state.jobs.subscribe(self._job_changed, replay=True)
        state.nodes.subscribe(self._node_changed, replay=True)
        state.pods.subscribe(self._pod_changed)

    async def reconcile(self, name: str) -> None:
        kept_for = None
        for plan in [each for each in {*self._state.unrecorded(), *self._timers} if each.node == name]:
            if await self._advance(self._state.stored(plan)):
                kept_for = plan.pod_uid
        await self._keep_node_for(name, kept_for)

    async def _advance(self, stored: StoredPlan) -> bool:
        """Take the plan's next step, and say whether it needs the node tainted."""
        plan = stored.plan
        if stored.outcome is not None:
            await self._record(stored, stored.outcome)
            return False
        pod = self._state.pod(plan.pod, plan.pod_uid)
        step = stages.decide(self._context(stored, pod), self._state.settings, self._state.migration)
        if isinstance(step, Proceed) and step.evict and not stored.evicting and pod is not None:
            step = await self._check_again(stored, pod) or step
        if isinstance(step, EndPlan):
            await self._end(stored, pod, step)
            return False
        if step.again_in is not None:
            self.queue.add_after(plan.node, step.again_in + 0.005)
        if step.taint and pod is not None:
            await self._taint.tolerate(pod, pod.uid)
            await self._annotate(step.reserve, {names.WAIT_BEFORE: WaitPoint.EVICTION.value})
            await self._annotate(step.evict, {names.WAIT_BEFORE: None})
            self._post_events(stored, pod, step)
        return step.taint

    def _context(self, stored: StoredPlan, pod: Pod | None) -> PlanContext:
        plan, node = stored.plan, self._state.nodes.get(stored.plan.node)
        since = self._timers.setdefault(plan, {})
        if DEFRAGMENTING.holder(node) != plan.pod_uid:
            since.pop(stages.TAINT_TIMER, None)
        return PlanContext(
            stored=stored,
            pod=pod,
            node=node,
            on_node=self._state.on_node[plan.node],
            others=self._state.under_way(),
            own_namespace=self._cluster.namespace,
            now=self._now(),
            waited=lambda what: time.monotonic() - since.setdefault(what, time.monotonic()),
        )

    async def _check_again(self, stored: StoredPlan, pod: Pod) -> EndPlan | Proceed | None:
        """The last check, on the tainted node's topology as the API has it now. None lets the evictions begin."""
        state, name = self._state, stored.plan.node
        victims = [member.victim for member in stored.members if member.victim is not None]
        surging = {move.uid for move in stored.plan.moves if move.surge}
        held = [victim for victim in victims if victim.uid not in surging]
        for victim in held:
            await state.owners.read(victim)
        snapshot = await state.read_node_snapshot(name)
        if snapshot is None or snapshot.doubt_for(pod) == node_snapshot.UNLISTED:
            return EndPlan(PlanOutcome.OUTDATED, f"the topology of {name} no longer says which pod holds what")
        changed_meanwhile = state.stored(stored.plan) != stored or state.pods.get(pod.key) != pod
        if snapshot.obstacle(pod) or snapshot.admits(pod) or changed_meanwhile or VACATING.holder(snapshot.node):
            return Proceed(again_in=_RECHECK_SECONDS)
        if not snapshot.without(victims).admits(pod):
            return EndPlan(
                PlanOutcome.OUTDATED, f"node {name} has changed, and would not admit the pod after these moves"
            )
        # Jobs that wait, such as those of a half-made plan, come after this one and take nothing from it.
        others = (job for job in state.jobs.values() if not job.waiting and plans.of(job) != stored.plan)
        try:
            policy = state.eviction_policy(self._now(), {}, others)
            why, _ = policy.departure(held, Intent(stored.plan.origin), may_surge=False)
        except UnknownWorkload:
            return Proceed(again_in=_RECHECK_SECONDS)
        if why:
            return EndPlan(PlanOutcome.OUTDATED, f"the pods may no longer all leave: {why}")
        # A budget counts the replacements only a moment after they are ready.
        return Proceed(again_in=_RECHECK_SECONDS) if over_budget(victims, state.budgets.__getitem__) else None

    def _post_events(self, before: StoredPlan, pod: Pod, step: Proceed) -> None:
        plan, events = before.plan, self._cluster.events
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

    async def _end(self, stored: StoredPlan, pod: Pod | None, end: EndPlan) -> None:
        plan, events = stored.plan, self._cluster.events
        if pod is not None and end.outcome is PlanOutcome.NOT_PLACED:
            # A failure is ignored, since it must not leave the node tainted.
            body = {"metadata": {"annotations": {plans.IN_VAIN: plan.name}}}
            await self._cluster.dispatcher.submit(writes.patch(PODS, pod, body, lane=Lane.URGENT))
        text = f"{end.outcome}: {end.message}"[:_LONGEST_OUTCOME]
        await self._record(stored, text)
        FINISHED.labels(end.outcome).inc()
        log.info("plan %r for pod %r: %s", plan.name, plan.pod, text)
        if pod is not None and pod.node_name:
            events.normal(PODS, pod, "DefragFinished", f"plan {plan.name} ended: {text}")
        elif pod is not None:
            events.warning(PODS, pod, "DefragFailed", f"plan {plan.name} ended: {text}")

    async def _record(self, stored: StoredPlan, outcome: str) -> None:
        """Write the outcome to the jobs and abort them. One that has evicted goes on, for its replacement's sake."""
        jobs = [member.job for member in stored.members]
        if not stored.has_all_jobs:  # one that is being deleted would otherwise keep the plan open
            jobs = [job for job in map(self._state.jobs.get, stored.plan.job_names) if job and plans.of(job)]
        annotations = {plans.OUTCOME: outcome, names.ABORT: f"plan {stored.plan.name} ended: {outcome}"}
        await self._annotate((job for job in jobs if plans.OUTCOME not in job.annotations), annotations)
        self._timers.pop(stored.plan, None)

    async def _annotate(self, jobs: Iterable[Job], annotations: Document) -> None:
        body = {"metadata": {"annotations": annotations}}
        await asyncio.gather(*(self._cluster.patch(MIGRATION_JOBS, job, body) for job in jobs))

    async def _keep_node_for(self, name: str, pod_uid: str | None) -> None:
        """Taint the node for this pod, or for none."""
        node = self._state.nodes.get(name)
        if node is None or (holder := DEFRAGMENTING.holder(node)) == pod_uid:
            return
        if holder is not None:
            await self._taint.remove(node, holder)
        if pod_uid is not None:
            await self._taint.add(node, pod_uid)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        for job in (old, new):
            if job is not None and plans.OUTCOME not in job.annotations and (plan := plans.of(job)):
                self.queue.add(plan.node)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if (node := new or old) and (DEFRAGMENTING.holder(old) is not None or DEFRAGMENTING.holder(new) is not None):
            self.queue.add(node.key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if pod := new or old:
            for plan in self._timers:
                stands_in = reservation.RESERVATION in pod.annotations or surge.REPLACES in pod.annotations
                if pod.key == plan.pod or pod.node_name == plan.node or stands_in:
                    self.queue.add(plan.node)


def _way(move: Move) -> str:
    return "by surge" if move.surge else f"to {move.target}"

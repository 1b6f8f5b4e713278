"""The mode SurgeFirst."""

import math

from berth_core.apis import surge
from berth_core.apis.podmigrationjob import drains, names
from berth_core.apis.podmigrationjob.jobs import Job, JobAdmission, ReasonMessage
from berth_core.apis.podmigrationjob.names import JobConditionType, JobReason, Mode, WaitPoint
from berth_core.apis.surge import Surge, surge_of
from berth_core.apis.workloadspread.names import FAILBACK_OF
from berth_core.kube.client import ApiError
from berth_core.kube.reading import read_pod
from berth_core.kube.resources import PODS
from berth_core.objects import workloads
from berth_core.objects.pods import Pod
from berth_core.objects.records import key_of
from berth_core.runtime.workqueue import Requeue, Result
from berth_core.state import Need
from berth_operator.framework import removal, waits
from berth_operator.migration.modes.reservation.decisions import reference
from berth_operator.migration.modes.strategy import ModeContext, ModeStrategy, Preparation
from berth_operator.migration.modes.surge import attempts, decisions, detached, documents
from berth_operator.migration.modes.surge.attempts import SurgeAttempt
from berth_operator.migration.modes.surge.decisions import GiveUp, Replace, SurgeState, SurgeStep, WaitForReplacement
from berth_operator.migration.modes.surge.placement import Places
from berth_operator.migration.modes.surge.replacements import LACKS_A_POD, Replacements
from berth_operator.migration.on_drain.decisions import is_marked
from berth_operator.migration.status_writer import StatusWriter
from berth_operator.moves import creation, mode_choice, protections
from berth_operator.simulation.planner import MovePlanner

_ACTS_WITHIN = 10.0  # a ReplicaSet, on a pod that it was handed
_OVERTAKEN = ReasonMessage(
    JobReason.OVERTAKEN, "the pod's ReplicaSet wants no more pods, or has lost its owner or the pod"
)


class SurgeFirst(ModeStrategy):
    """Creates the replacement, and lets the job remove the old pod once that is available.

    The job's `status.podRef` has the replacement's UID before its gate is lifted. No other pod is ever taken for it.
    """

    def __init__(self, context: ModeContext) -> None:
        super().__init__(context)
        cluster = self._cluster = context.cluster
        cluster.need(Need.NAMESPACES)
        self._owners, self._replacements = cluster.owners, cluster.shared(Replacements)
        self._planner, self._outage = cluster.shared(MovePlanner), cluster.shared(removal.RecentOutage)
        self._placed = cluster.migration_jobs.index(_by_namespace_once_placed)
        self._created: dict[str, str] = {}
        """By job UID, the UID of a replacement that the job's status may not have yet."""
        self._stalled: dict[str, tuple[str, float]] = {}
        """By job UID, the reason for which it is about to give up its surge or its replacement, and since when."""
        cluster.migration_jobs.subscribe(self._job_changed)

    async def prepare(self, writer: StatusWriter, admission: JobAdmission) -> Preparation:
        job, pod = writer.job, self._cluster.pod(admission.pod, admission.uid)
        self.context.waits.add(job.key, waits.pods_of(admission.uid))
        # Either the watch is about to show the pod, or the pod is about to become its ReplicaSet's.
        if pod is None or surge_of(pod) or detached.read(pod):
            if surge_of(pod):
                self._wait(writer, protections.NOT_HANDED_OVER, math.inf)
            return Preparation.WAITING
        if job.annotations.get(names.WAIT_BEFORE) not in (None, WaitPoint.EVICTION):
            return Preparation.READY  # the life cycle stops at the same annotation, so nothing is evicted
        if pod.finished:
            step: SurgeStep | None = GiveUp(ReasonMessage(JobReason.MISSING_POD, f"pod {pod.key} has finished"))
        elif (state := self._state(job, pod)) is None:
            step = GiveUp(_OVERTAKEN)
        else:
            step = await self._next_step(writer, admission, state)
        return await self._take(writer, step) if step else Preparation.WAITING

    async def confirm(self, job: Job) -> Result:
        admission, named = job.admission, job.status.get("podRef")
        if admission is None or not named:
            return Requeue("the job has no replacement")
        api = self._cluster.api
        live = await read_pod(api, key_of(named["namespace"], named["name"]), named["uid"])
        if live is None or live.terminating:
            return Requeue("the caches do not yet show that the replacement is gone")
        stands_in = job.condition(JobConditionType.SURGE).is_true
        if stands_in and not live.ready and (pod := await read_pod(api, admission.pod, admission.uid)) and pod.ready:
            return Requeue("the caches do not yet show that the replacement is not ready")
        return None

    def controller_can_remove(self, job: Job, pod: Pod) -> bool:
        state, new = self._state(job, pod), self._replacement(job)
        if not (state and new and new.ready and pod.ready and decisions.replica_set_removes_pod(state)):
            return False
        # A dry run spends no budget, which so stays open for a moment after the ReplicaSet has removed the pod.
        covered = (each for budget in self._cluster.budgets_of(pod) for each in self._cluster.selected_by(budget))
        return not any(self._may_be_evicted(each) for each in covered if each.uid != pod.uid and not each.terminating)

    def _may_be_evicted(self, pod: Pod) -> bool:
        """Whether a job or another drainer may evict the pod at any moment, with no replacement to make up for it."""
        jobs, node = self._cluster.live_jobs_of_pod[pod.key], self._cluster.nodes.get(pod.node_name)
        if any(each.running and not attempts.is_surging(each) for each in jobs):
            return True
        marked = node is not None and is_marked(node, self.context.settings.on_drain)
        return marked and not any(drains.DRAINED_NODE in each.annotations for each in jobs)

    async def have_controller_remove(self, job: Job, pod: Pod) -> None:
        await self._cluster.patch(PODS, pod, documents.cheapest(pod))
        if new := self._replacement(job):
            await self._replacements.hand_over(new)

    def controller_keeps_pod(self, job: Job, admission: JobAdmission) -> bool:
        pod = self._cluster.pod(admission.pod, admission.uid)
        # Anyone can undo the pod's cost, so a replacement that is handed over or gone says as much.
        if pod is None or pod.terminating or (not surge.has_lowest_cost(pod) and surge_of(self._replacement(job))):
            return False
        state = self._state(job, pod)
        return state is None or not state.will_remove_a_pod

    async def complete(self, writer: StatusWriter, admission: JobAdmission, *, pod_gone: bool) -> bool:
        job, pod = writer.job, self._cluster.pod(admission.pod, admission.uid)
        self.context.waits.add(job.key, waits.pods_of(admission.uid))
        new = self._replacement(job)
        # One without a controller was handed over, and has been taken out of its ReplicaSet on purpose.
        if new is not None and new.controller and await self._replacements.delete_if_unmarked(new):
            new = None
        if new is not None and (pod is None or pod.terminating):
            if mark := surge_of(new):
                self.context.waits.add(job.key, waits.pods_of(mark.replica_set_uid))
            if kept := await self._replacements.dispose(new):
                self.context.requeue_after(job.key, kept.again_in)  # the sweeper spares a running job's pod
                if kept.undecided:
                    return False
            elif surge_of(new):
                new = None
        if not pod_gone:
            return False
        if new is not None and new.node_name and not new.terminating:
            await writer.succeed(f"pod {new.key} runs on {new.node_name}")
        else:
            await writer.succeed(f"pod {admission.pod} has left {admission.node}, and its replacement has gone since")
        return True

    async def outlives_pod(self, writer: StatusWriter, admission: JobAdmission) -> bool:
        """Whoever drains the node evicts the pod as soon as its budget opens, often before the job does."""
        eviction = writer.job.condition(JobConditionType.EVICTION)
        if eviction.reason == JobReason.WAIT_FOR_REPLACEMENT and self.context.now() < eviction.probed_at + _ACTS_WITHIN:
            return True  # the ReplicaSet was handed a replacement, and has removed the pod after all
        new = self._replacement(writer.job)
        if (
            new is None
            or not workloads.available(new)
            or (new.node_name == admission.node and not _may_stay(writer.job))
        ):
            return False
        _show(writer, new)
        writer.set(JobConditionType.SURGE, True, JobReason.REPLACEMENT_READY, f"pod {new.key} is available")
        return True

    async def pause(self, writer: StatusWriter) -> None:
        """The sweeper deletes the replacement, which the job must not take for lost when it goes on."""
        if writer.status.get("podRef"):
            _show(writer, None)
            writer.set(JobConditionType.SURGE, False, JobReason.PAUSED, "the job is paused, so it has no replacement")
            await writer.store()

    async def undo(self, writer: StatusWriter) -> None:
        new = self._replacement(writer.job)
        kept = await self._replacements.dispose(new) if new else None
        if new and new.active and new.in_replica_set:
            kept = LACKS_A_POD  # by an earlier call whose status was not stored
        if new and kept and not kept.undecided and not writer.job.eviction_began:
            message = f"the replacement {new.key} is kept, as {kept.why}"
            writer.set(JobConditionType.EVICTION, False, JobReason.REPLACEMENT_READY, message)

    def _replacement(self, job: Job) -> Pod | None:
        named = job.status.get("podRef") or {}
        return self._cluster.pod(key_of(named.get("namespace", ""), named.get("name", "")), named.get("uid", ""))

    def _state(self, job: Job, pod: Pod) -> SurgeState | None:
        """None if the pod has no ReplicaSet that could take a replacement."""
        owners = self._owners
        replica_set = owners.known(pod.namespace, pod.controller) if pod.controller else None
        if replica_set is None or replica_set.parent is None or not replica_set.replicas:
            return None
        owner = owners.controller(pod) if replica_set.deployment else replica_set
        if owner is None or not owner.replicas:
            return None
        self.context.waits.add(job.key, waits.spec_of(replica_set.uid))
        if job.eviction_began:
            self.context.waits.add(job.key, waits.pods_of(replica_set.uid))
        new = [found] if (found := self._replacement(job)) else []
        return SurgeState(
            now=self.context.now(),
            pod=pod,
            replica_set=replica_set,
            owner=owner,
            replicas=[each for each in owners.pods_of(replica_set) if each.active],
            incoming=len(self._replacements.incoming(pod.namespace, replica_set.uid)),
            rolling_out=any(each.replicas for each in owners.replica_sets_of(owner) if each.uid != replica_set.uid),
            intent=job.intent,
            auto=self.context.is_auto(job),
            others_advance=any(each.uid != job.uid for each in self._placed[pod.namespace]),
            node_lost=removal.any_on_silent_node(self._cluster, new) and not self._outage.cuts_off(new),
            silent=self._outage.cuts_off([pod]) or removal.any_on_silent_node(self._cluster, [pod, *new]),
        )

    async def _next_step(self, writer: StatusWriter, admission: JobAdmission, state: SurgeState) -> SurgeStep | None:
        """Find or create the current attempt's replacement, and decide. None if the job has only to be woken."""
        job, pod, replica_set = writer.job, state.pod, state.replica_set
        mark = Surge(
            job=job.key,
            job_uid=job.uid,
            attempt=attempts.of(job).number,
            pod=pod.name,
            pod_uid=pod.uid,
            replica_set=replica_set.name,
            replica_set_uid=replica_set.uid,
            source="" if _may_stay(job) else pod.node_name,
        )
        key, named = key_of(pod.namespace, mark.name), job.status.get("podRef") or {}
        uid = named.get("uid") if named.get("name") == mark.name else self._created.get(job.uid)
        if not uid:
            return await self._create(writer, admission, state, mark)
        self.context.waits.add(job.key, waits.pods_of(uid))
        if (new := self._cluster.pod(key, uid)) is None:
            return None if await read_pod(self._cluster.api, key, uid) else decisions.lost(key, "was deleted")
        if await self._replacements.delete_if_unmarked(new):
            return decisions.lost(key, f"no longer had the annotation {surge.REPLACEMENT}")
        self.context.waits.add(job.key, waits.readiness_of(new.node_name))
        _show(writer, new)
        await writer.store()
        target = job.annotations.get(names.TARGET_NODE, "")
        planned = await self._planner.node_for(job, pod) if new.gates == (surge.REPLACEMENT,) and not target else ""
        others = (each for each in self._replacements.in_namespace(pod.namespace) if each.uid != uid)
        places = Places(
            pod=pod,
            replacement=new,
            world=self._cluster.placed_pods(),
            node_info=self._cluster.capacity.node_info,
            others=[each for each in others if surge_of(each) and each.active],
            target=target,
            may_stay=_may_stay(job),
            later=job.intent.later_nodes,
        )
        return decisions.decide(state, places, planned)

    async def _create(
        self, writer: StatusWriter, admission: JobAdmission, state: SurgeState, mark: Surge
    ) -> SurgeStep | None:
        job, pod = writer.job, state.pod
        _show(writer, None)
        # A full quota would answer before the API server could say that the name is taken.
        if self._cluster.pods.get(key_of(pod.namespace, mark.name)) is not None:
            return decisions.name_taken(mark.name)
        workload = await self._owners.find(pod)
        if refusal := mode_choice.refusal(pod, workload, Mode.SURGE_FIRST):
            return GiveUp(ReasonMessage(JobReason.FORBIDDEN, refusal), another_mode=True)
        # Now, or two copies would run for as long as the eviction has to wait for its token.
        if pacing := self.context.permits.pacing(job, admission, workload):
            writer.set(JobConditionType.EVICTION, False, pacing.reason, pacing.message)
            return None
        if creation.fills_quota(waiting := state.replica_set.cannot_create):
            return decisions.refused(state, waiting)  # what the quota frees next is for the ReplicaSet's missing pod
        try:
            new = await self._replacements.create(pod, state.replica_set, mark)
        except ApiError as error:
            if error.reason == "AlreadyExists":
                return decisions.name_taken(mark.name)
            if not error.refused:
                await self._take(writer, WaitForReplacement(f"the replacement cannot be created yet: {error.message}"))
                await writer.store()
                raise
            return decisions.refused(state, error.message, frees=self._replacements.will_free(pod.namespace, job.uid))
        if new is None:
            return GiveUp(_OVERTAKEN)
        self._created[job.uid] = new.uid
        self.context.requeue(job.key)
        _show(writer, new)
        return WaitForReplacement(f"the replacement {new.key} is created")

    async def _take(self, writer: StatusWriter, step: SurgeStep) -> Preparation:
        step, new = self._once_due(writer.job, step), self._replacement(writer.job)
        match step:
            case decisions.LiftGate(node) if new is not None:
                await self._replacements.release(new, node)
            case WaitForReplacement(message, again_in):
                self._wait(writer, message, again_in)
            case Replace():
                return await self._replace(writer, step)
            case GiveUp(cause, evicts=True):
                writer.set(JobConditionType.SURGE, False, cause.reason, cause.message)
                await writer.store()
                return Preparation.READY
            case GiveUp():
                return await self._give_up(writer, step)
            case decisions.RemoveOldPod() if new is not None:
                writer.set(JobConditionType.SURGE, True, JobReason.REPLACEMENT_READY, f"pod {new.key} stands in")
                await writer.store()
                return Preparation.READY
        return Preparation.WAITING

    def _once_due(self, job: Job, step: SurgeStep) -> SurgeStep:
        """The step, or what to do meanwhile if it has not been the decision for long enough."""
        stalled, now = self._stalled.pop(job.uid, None), self._cluster.clock()
        if not isinstance(step, GiveUp | Replace) or step.meanwhile is None:
            return step
        since = stalled[1] if stalled and stalled[0] == step.cause.reason else now
        self._stalled[job.uid] = step.cause.reason, since
        left = since + step.after - now
        return WaitForReplacement(step.meanwhile.message, min(left, step.meanwhile.again_in)) if left > 0 else step

    def _wait(self, writer: StatusWriter, message: str, again_in: float) -> None:
        if again_in < math.inf:
            self.context.requeue_after(writer.job.key, again_in)
        if last := attempts.of(writer.job).last:
            message += f" (before that, {last})"
        if (new := self._replacement(writer.job)) is not None and new.unschedulable:
            message = self._planner.explained(writer.job, message)
        writer.set(JobConditionType.SURGE, False, JobReason.WAIT_FOR_REPLACEMENT, message)

    async def _replace(self, writer: StatusWriter, step: Replace) -> Preparation:
        job, cause, before = writer.job, step.cause, attempts.of(writer.job)
        if new := self._replacement(job):
            await self._replacements.dispose(new)
        attempt = SurgeAttempt(
            before.number + 1, before.failures + step.failed, cause.message if step.failed else before.last
        )
        if attempt.failures >= attempts.MOST_FAILURES:
            cause = ReasonMessage(cause.reason, f"{attempt.failures} replacements have failed; last, {cause.message}")
            return await self._give_up(writer, GiveUp(cause, another_mode=cause.reason != JobReason.REPLACEMENT_LOST))
        self._created.pop(job.uid, None)
        await writer.patch(attempt.patch())
        _show(writer, None)
        if job.eviction_began:
            writer.set(JobConditionType.EVICTION, False, JobReason.WAIT_FOR_REPLACEMENT, "the pod is still needed")
        writer.set(JobConditionType.SURGE, False, cause.reason, cause.message)
        return Preparation.WAITING  # the changed annotation wakes the job

    async def _give_up(self, writer: StatusWriter, step: GiveUp) -> Preparation:
        await self.undo(writer)
        _show(writer, None)
        if step.another_mode and self.context.is_auto(writer.job):
            await writer.readmit(JobConditionType.SURGE, step.cause.message)
        else:
            writer.set(JobConditionType.SURGE, False, step.cause.reason, step.cause.message)
            await writer.fail(step.cause)
        return Preparation.JOB_ENDED

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old is not None and (new is None or not new.running or new.paused):
            self._stalled.pop(old.uid, None)
            self._created.pop(old.uid, None)


def _may_stay(job: Job) -> bool:
    """A failback changes a pod's subset, on whichever node."""
    return FAILBACK_OF in job.labels


def _by_namespace_once_placed(job: Job) -> tuple[str, ...]:
    advances = (
        job.status.get("nodeName") and not job.paused and job.reason not in (JobReason.GATED, JobReason.FAILED_EVICT)
    )
    return (job.admission.namespace,) if job.admission and attempts.is_surging(job) and advances else ()


def _show(writer: StatusWriter, replacement: Pod | None) -> None:
    writer.update(podRef=replacement and reference(replacement), nodeName=replacement and replacement.node_name)

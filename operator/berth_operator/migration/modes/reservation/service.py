"""Holds room for running jobs, and gives it back however they end."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from prometheus_client import Counter

from berth_core import owners
from berth_core.apis import reservation
from berth_core.apis.config.reservation import ReservationSettings
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.models import JobCondition
from berth_core.apis.podmigrationjob.names import JobConditionType, JobReason, Mode
from berth_core.apis.reservation import Claim, Reservation, Watermark
from berth_core.apis.surge import REPLACES
from berth_core.apis.taints import RESERVED
from berth_core.kube import reading, writes
from berth_core.kube.client import ApiError
from berth_core.kube.reading import read_node, read_pod
from berth_core.kube.resources import PODS
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, Record
from berth_core.runtime.workqueue import Backoff, Requeue, Result
from berth_operator.framework import waits
from berth_operator.framework.controller import Controller
from berth_operator.framework.locks import NodeLock
from berth_operator.framework.manager import Manager
from berth_operator.migration.modes.reservation import contract, decisions, placeholder, replacement_spec
from berth_operator.migration.modes.reservation.contract import (
    ReservationProgress,
    ReservationRequest,
    ReservationState,
)
from berth_operator.migration.modes.reservation.failover import Failover, Failovers, controller_of
from berth_operator.migration.modes.reservation.index import ReservationIndex
from berth_operator.moves import mode_choice
from berth_operator.simulation.planner import MovePlanner

STEPS = Counter("berth_reservation_steps_total", "Steps that reservations have taken.", ["step"])

_CREATE_RETRY = Backoff(1.0, 30.0)
_CONFLICT_RETRY = 0.05


@dataclass(slots=True)
class _Memory:
    """What is kept of a job between two runs. Losing it only makes a wait start again."""

    waited: waits.Timers
    refused: ReservationProgress | None = None
    refusals: int = 0
    create_at: float = 0.0


class Reservations(Controller):
    """Runs the reservations of all jobs.

    `requeue` is given the key of a job whose `advance` may have a new answer, and `requeue_after` a delay with it.
    """

    name, workers = "reservation", 8

    def __init__(
        self,
        cluster: Manager,
        settings: ReservationSettings,
        *,
        requeue: Callable[[str], None],
        requeue_after: Callable[[str, float], None],
    ) -> None:
        super().__init__(cluster)
        self._cluster, self._settings, self._requeue, self._requeue_after = cluster, settings, requeue, requeue_after
        jobs = cluster.migration_jobs
        self._jobs = jobs.index(lambda job: (job.uid,))
        self._memories: dict[str, _Memory] = {}
        self._claiming: set[str] = set()
        self._index = ReservationIndex(self.manager, self._changed)
        self._failovers = Failovers(self.manager, self._index)
        self._lock = NodeLock(
            self.manager,
            RESERVED,
            settings.fence_seconds,
            is_needed=lambda _, job_uid: not self._is_over(job_uid),
            longest_seconds=2 * settings.hand_over_seconds,  # a paused job would keep it for ever
            on_removal=lambda: STEPS.labels("lift").inc(),
        )

    def start(self) -> None:
        self._index.follow()
        self._cluster.migration_jobs.subscribe(self._job_changed)

    async def advance(self, request: ReservationRequest) -> ReservationProgress:
        """Take the job's next step, and say where it stands."""
        job_uid = request.job.uid
        memory = self._memories.setdefault(job_uid, _Memory(waits.timers(self.manager.clock)))
        if request.reservation not in ("", reservation.placeholder_name(job_uid)):
            message = f"reservationRef names {request.reservation!r}, which is not this job's placeholder: leave it out"
            return ReservationProgress(failure=(JobReason.MISSING_RESERVATION, message))
        state = self._state(request, memory)
        if failover := self._failovers.under_way(job_uid):
            return await self._create(request, state.victim, memory, failover)
        if self._failovers.withdrew(job_uid, state.placeholder):
            return ReservationProgress()  # the watch is about to show its successor
        if state.placeholder is None and state.claimant is None and request.replacement is None:
            if not (request.created or request.reservation):
                return await self._create(request, state.victim, memory)
            if await self._cluster.api.get(PODS, self._index.placeholder_key(job_uid)) is not None:
                return ReservationProgress()  # the watch is about to show it
            state = self._state(request, memory)
        if (again_in := await self._failovers.consider(request, state)) is not None:
            self._requeue_after(request.job.key, again_in)
        decision = decisions.decide(request, state, self._settings)
        if decision.again_in is not None:
            self._requeue_after(request.job.key, decision.again_in)
        if decision.action is not None:
            await self._take(decision.action, request)
        if state.placeholder is None:
            return decision.progress
        return replace(decision.progress, reservation=decisions.reference(state.placeholder))

    async def confirm(self, job: Record) -> Result:
        """Check with the API that the room is held, and return None if so. `advance` goes by caches, which may lag."""
        api = self._cluster.api
        pod = await read_pod(api, self._index.placeholder_key(job.uid), "")
        if not (pod and pod.node_name and decisions.usable(pod, await read_node(api, pod.node_name))):
            return Requeue("the caches do not yet show that the room is lost")
        return None

    def _state(self, request: ReservationRequest, memory: _Memory) -> ReservationState:
        index = self._index
        pod, reserved = index.placeholder(request.job.uid)
        namespace, owner = request.victim_key.rpartition("/")[0], reserved.controller if reserved else None
        controller_uid = reserved.controller_uid if reserved else ""
        controller = self._cluster.owners.known(namespace, owner) if owner else None
        deployment = controller and controller.deployment
        workload = self._cluster.owners.known(namespace, deployment) if deployment else controller

        def taken(pod: Pod) -> bool:
            others = (each for each in index.reservations_about(pod.uid) if each.job_uid != request.job.uid)
            claimed = pod.uid in self._claiming or any(each.claimant_uid == pod.uid for each in others)
            return claimed or REPLACES in pod.annotations

        return ReservationState(
            victim=self.manager.pod(request.victim_key, request.victim_uid),
            placeholder=pod,
            reserved=reserved,
            claimant=index.claimant(request.job.uid, namespace),
            siblings=self.manager.owners.pods_under(namespace, controller_uid),
            taken=taken,
            other_marks=lambda: [
                each.mark for each in index.reservations_about(controller_uid) if each is not reserved
            ],
            watched=owner is not None and owners.resource_of(owner) is not None,
            controller=controller,
            revision=workload.revision if workload else "",
            node=self._cluster.nodes.get,
            taint_age=self._lock.age,
            settles_in=self._lock.settles_in,
            waited=memory.waited,
        )

    async def _create(
        self, request: ReservationRequest, victim: Pod | None, memory: _Memory, failover: Failover | None = None
    ) -> ReservationProgress:
        if memory.refused is not None and (left := memory.create_at - self.manager.clock()) > 0:
            self._requeue_after(request.job.key, left)
            return memory.refused
        if victim is None:
            return ReservationProgress()  # the job has found it in the API, so the watch is about to show it
        if request.pending and victim.node_name:
            return decisions.scheduled(victim)
        if (found := await reading.whole(self._cluster.api, PODS, victim)) is None:
            return ReservationProgress(failure=(JobReason.MISSING_POD, f"pod {request.victim_key} is gone"))
        if message := mode_choice.refusal(victim, None, Mode.RESERVATION_FIRST):
            return ReservationProgress(failure=(JobReason.FORBIDDEN, message))
        controller = await controller_of(self._cluster.api, victim)
        if replacement_spec.template_spec(controller).get("nodeName"):
            message = "the workload's pod template sets nodeName, so no replacement could take the room"
            return ReservationProgress(failure=(JobReason.FORBIDDEN, message))
        future = failover.spec if failover else replacement_spec.spec(found.document, controller)
        try:
            spec = placeholder.model({"spec": future}, request.template)
        except placeholder.TemplateError as error:
            return ReservationProgress(
                failure=(JobReason.FAILED_CREATE_RESERVATION, f"reservationOptions.template: {error}")
            )
        siblings = self.manager.owners.pods_under(victim.namespace, victim.controller.uid) if victim.controller else ()
        mark = Watermark.after(siblings)
        document = placeholder.build(
            request.job,
            placeholder.reservation_for(
                request.job, victim, spec, mark, self._settings, failover.subsets if failover else ()
            ),
            spec,
            [each.volume for each in await reading.claimed_volumes(self.manager.api, found.document) if each.volume],
            self._settings,
            namespace=self._cluster.namespace,
            scheduler_name=self._cluster.scheduler_name,
            target=request.target,
            planned="" if request.target or request.template or failover else await self._planned(request, victim),
        )
        error_met = (await self._cluster.dispatcher.submit(writes.create(PODS, document))).error
        if error_met is None:
            STEPS.labels("create").inc()
        elif error_met.reason != "AlreadyExists":
            return self._refused(request, memory, error_met)
        if failover:
            failover.created = True
        return ReservationProgress(conditions=(JobCondition.of(JobConditionType.RESERVATION_CREATED, True),))

    async def _planned(self, request: ReservationRequest, victim: Pod) -> str:
        job = self._cluster.migration_jobs.get(request.job.key)
        return await self._cluster.shared(MovePlanner).node_for(job, victim) if job else ""

    def _refused(self, request: ReservationRequest, memory: _Memory, error: ApiError) -> ReservationProgress:
        """Report a refused placeholder, and try again later: no watch shows a quota or an admission rule changing."""
        memory.refusals += 1
        delay = _CREATE_RETRY.delay(memory.refusals)
        memory.create_at = self.manager.clock() + delay
        memory.refused = ReservationProgress(
            conditions=(
                JobCondition.of(
                    JobConditionType.RESERVATION_CREATED, False, JobReason.FAILED_CREATE_RESERVATION, error.message
                ),
            )
        )
        self._requeue_after(request.job.key, delay)
        return memory.refused

    async def _take(self, action: contract.ReservationAction, request: ReservationRequest) -> None:
        try:
            match action:
                case contract.UpdateReservation(pod, reserved):
                    self._claiming.add(reserved.claimant_uid)
                    try:
                        await self.manager.patch(
                            PODS, pod, _annotation(reservation.RESERVATION, reserved), if_unchanged=True
                        )
                    finally:
                        self._claiming.discard(reserved.claimant_uid)
                case contract.GrantClaim(claimant, claim):
                    await self._grant_claim(claimant, claim)
                case contract.TaintNode(node):
                    await self._lock.acquire(node.key, request.job.uid)
                case contract.OpenNode(node, claimant):
                    await self.manager.write(writes.nominate(claimant, node.key, if_unchanged=True))
                    await self._lock.open(node.key, request.job.uid)
                case contract.DeletePlaceholder(pod):
                    await self.manager.write(writes.delete(PODS, pod))
        except ApiError as error:
            if error.status != 409:
                raise
            self._requeue_after(request.job.key, _CONFLICT_RETRY)  # a pod is waiting: no time for the job's back-off
        else:
            STEPS.labels(action.metric_label).inc()

    async def _grant_claim(self, claimant: Pod, claim: Claim) -> None:
        found = await reading.whole(self.manager.api, PODS, claimant)
        annotations = found.document["metadata"].get("annotations", {}) if found else {}
        if found is None or annotations.get(reservation.CLAIM) != claimant.annotations.get(reservation.CLAIM):
            return  # it is gone, or another reservation came first, as the watch is about to show
        body = _annotation(reservation.CLAIM, claim)
        if not found.document["spec"].get("nodeName"):
            body |= self._lock.toleration_patch(found.document, claim.job_uid)
        await self.manager.patch(PODS, found.record, body, if_unchanged=True)

    async def reconcile(self, job_uid: str) -> None:
        """Delete a placeholder that is no longer needed. This queue also serves paused, ended and deleted jobs."""
        pod, _ = self._index.placeholder(job_uid)
        if pod is not None and not pod.terminating and self._is_over(job_uid):
            await self.manager.write(writes.delete(PODS, pod))
            STEPS.labels("release").inc()

    def _is_over(self, job_uid: str) -> bool:
        job = self._live(job_uid)
        return job is None or self._index.delivered(job_uid, job.pod_key.rpartition("/")[0])

    def _live(self, job_uid: str) -> Job | None:
        return next((job for job in self._jobs[job_uid] if job.live), None)

    def _changed(self, job_uid: str) -> None:
        for node in self.manager.locked_nodes[RESERVED, job_uid]:
            self._lock.release(node.key)
        if self._index.placeholder(job_uid)[0] is not None:
            self.queue.add(job_uid)
        if job := self._live(job_uid):
            self._requeue(job.key)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old is not None and (new is None or not new.live):
            self._memories.pop(old.uid, None)
            self._failovers.forget(old.uid)
            self._changed(old.uid)


def _annotation(key: str, record: Reservation | Claim) -> Document:
    return {"metadata": {"annotations": {key: reservation.encode(record)}}}

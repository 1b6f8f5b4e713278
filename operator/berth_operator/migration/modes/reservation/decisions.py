"""What a reservation does next. Its stage is read off the API's objects, so a restart loses nothing."""

from dataclasses import dataclass, replace

import msgspec

from berth_core.apis import reservation, taints
from berth_core.apis.config.reservation import ReservationSettings
from berth_core.apis.podmigrationjob.jobs import NONE_WANTED
from berth_core.apis.podmigrationjob.models import JobCondition
from berth_core.apis.podmigrationjob.names import JobConditionType, JobReason
from berth_core.apis.reservation import Claim, Reservation, Watermark
from berth_core.apis.taints import GO_ON, RESERVED, WAIT
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_core.objects.workloads import WorkloadObject
from berth_core.scheduling import fit
from berth_operator.migration.modes.reservation.contract import (
    DeletePlaceholder,
    GrantClaim,
    OpenNode,
    ReservationAction,
    ReservationProgress,
    ReservationRequest,
    ReservationState,
    TaintNode,
    UpdateReservation,
)
from berth_operator.migration.modes.reservation.placeholder import sized_by, stands_for

_SCHEDULER_SILENCE = 5.0
_CLOSED_SECONDS = 5.0  # a claimant that cannot use its free room by then must not keep others off the node
_CREATED = JobCondition.of(JobConditionType.RESERVATION_CREATED, True)
_PLACED = (_CREATED, JobCondition.of(JobConditionType.RESERVATION_SCHEDULED, True))
_BOUND = JobCondition.of(JobConditionType.RESERVATION_BOUND, True)


@dataclass(frozen=True, slots=True)
class ReservationDecision:
    """What to tell the job, at most one write, and in how many seconds to look again."""

    progress: ReservationProgress
    action: ReservationAction | None = None
    again_in: float | None = None


def decide(request: ReservationRequest, state: ReservationState, settings: ReservationSettings) -> ReservationDecision:
    """The next step of a job that has, or has had, a placeholder."""
    placeholder, reserved, victim, claimant = state.placeholder, state.reserved, state.victim, state.claimant
    # A claim decides first, since it outlasts the placeholder.
    if claimant and (claim := reservation.claim_of(claimant)) and claim.job_uid == request.job.uid:
        if claimant.node_name:
            return ReservationDecision(_arrived(state, claimant, claim))
        if not claimant.terminating:
            return _handing_over(request, state, claimant, claim, settings)
    if lost := _lost_pod(request, victim):
        return lost
    if placeholder is None or reserved is None or placeholder.terminating:
        why = "the placeholder is gone: it was deleted, or preempted by higher priority"
        return _failed(JobReason.MISSING_RESERVATION, why)
    if not reserved.source and victim is not None and victim.node_name:
        return ReservationDecision(scheduled(victim))
    if placeholder.phase != "Running":
        return _placing(state, placeholder)
    if reserved.source and not reserved.vacated(victim):
        return _room_held(request, state, placeholder, reserved)
    return _claiming(request, state, placeholder, reserved, settings)


def reference(pod: Pod) -> Document:
    return {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}


def usable(placeholder: Pod, target: Node | None) -> bool:
    """Whether the placeholder holds room that a replacement could take."""
    running = placeholder.phase == "Running" and not placeholder.terminating
    if not running or target is None:
        return False
    return fit.eligible(placeholder.spec, taints.without(target, RESERVED.rivals(target, "", WAIT, GO_ON)))


def _failed(reason: str, message: str) -> ReservationDecision:
    return ReservationDecision(ReservationProgress(failure=(reason, message)))


def _lost_pod(request: ReservationRequest, victim: Pod | None) -> ReservationDecision | None:
    if not (request.evicted or request.pending) and victim is not None and victim.finished:
        return _failed(JobReason.MISSING_POD, f"pod {victim.key} finished before the job could evict it")
    if request.replacement is not None:
        why = f"the replacement {request.replacement[0]} was deleted before it was ready"
        return _failed(JobReason.REPLACEMENT_LOST, why)
    return None


def _placing(state: ReservationState, placeholder: Pod) -> ReservationDecision:
    def waiting(reason: str, message: str, again_in: float | None = None) -> ReservationDecision:
        conditions = (_CREATED, JobCondition.of(JobConditionType.RESERVATION_SCHEDULED, False, reason, message))
        return ReservationDecision(ReservationProgress(conditions=conditions), again_in=again_in)

    if placeholder.finished:
        cause = placeholder.reason or placeholder.phase
        return _failed(
            JobReason.UNSCHEDULABLE, f"the kubelet of {placeholder.node_name} refused the placeholder: {cause}"
        )
    if placeholder.node_name:
        return waiting(
            JobReason.WAIT_FOR_PLACEHOLDER, f"waiting for pod {placeholder.key} to start on {placeholder.node_name}"
        )
    if placeholder.unscheduled is not None:
        return waiting(JobReason.UNSCHEDULABLE, placeholder.unscheduled.message)
    if (left := _SCHEDULER_SILENCE - state.waited("scheduler")) > 0:
        return ReservationDecision(ReservationProgress(conditions=(_CREATED,)), again_in=left)
    return waiting(
        JobReason.WAIT_FOR_SCHEDULER,
        f"the scheduler {placeholder.spec.scheduler_name!r} has not tried the placeholder:"
        " check that it is running, or use mode EvictDirectly",
    )


def _room_held(
    request: ReservationRequest, state: ReservationState, placeholder: Pod, reserved: Reservation
) -> ReservationDecision:
    """The room is held and the victim still runs: the last moment at which giving up costs nothing."""
    target = state.node(placeholder.node_name)
    if placeholder.node_name == reserved.source:
        return _failed(JobReason.FORBIDDEN, f"the room is held on the pod's own node, {reserved.source}")
    if not usable(placeholder, target):
        return _failed(
            JobReason.MISSING_RESERVATION, f"node {placeholder.node_name} would no longer accept the replacement"
        )
    compared = None if reserved.resized or sized_by(request.template) else state.victim
    if compared is not None and not stands_for(placeholder.spec, compared.spec):
        return _failed(
            JobReason.MISSING_RESERVATION,
            "the placeholder is smaller than the pod, or of another QoS class:"
            " the pod was resized, or an admission rule changed the placeholder",
        )
    progress = ReservationProgress(conditions=_PLACED, node_name=placeholder.node_name)
    if not reserved.same_name and any(reserved.mark.precedes(pod) for pod in state.siblings):
        return ReservationDecision(
            progress,
            UpdateReservation(placeholder, msgspec.structs.replace(reserved, mark=Watermark.after(state.siblings))),
        )
    return ReservationDecision(replace(progress, may_evict=True))


def _awaiting(source: str, target: str, message: str) -> ReservationProgress:
    if source:
        condition = JobCondition.of(
            JobConditionType.POD_BOUND_RESERVATION, False, JobReason.WAIT_FOR_POD_BIND_RESERVATION, message
        )
    else:
        condition = JobCondition.of(JobConditionType.POD_SCHEDULED, False, JobReason.UNSCHEDULABLE, message)
    return ReservationProgress(conditions=(*_PLACED, condition), node_name=target)


def _claiming(
    request: ReservationRequest,
    state: ReservationState,
    placeholder: Pod,
    reserved: Reservation,
    settings: ReservationSettings,
) -> ReservationDecision:
    target = placeholder.node_name
    progress = _awaiting(reserved.source, target, f"room is held on {target}")
    if not reserved.source and reserved.vacated(state.victim):
        return _failed(JobReason.MISSING_POD, f"pod {reserved.victim} is gone")
    claimant = state.claimant
    if claimant and not claimant.terminating and (not reserved.source or reservation.CLAIM not in claimant.annotations):
        claim = Claim(job_uid=reserved.job_uid, source=reserved.source, target=target, patience=reserved.patience)
        return ReservationDecision(progress, GrantClaim(claimant, claim))
    chosen = _choose(state, placeholder, reserved)
    key, uid = (chosen.key, chosen.uid) if chosen else ("", "")
    if uid != reserved.claimant_uid:
        return ReservationDecision(
            progress, UpdateReservation(placeholder, msgspec.structs.replace(reserved, claimant=key, claimant_uid=uid))
        )
    if ended := _none_is_due(request, state, reserved):
        return ended
    if state.victim is not None and not state.victim.finished:
        return ReservationDecision(progress)  # some controllers replace a pod only once it is gone
    if (left := settings.replacement_seconds - state.waited("replacement")) > 0:
        return ReservationDecision(progress, again_in=left)
    return _failed(
        JobReason.NO_REPLACEMENT,
        f"no pod that fits the room appeared within {settings.replacement_seconds:g}s of the pod's end:"
        " its workload was scaled down or changed, or cannot create pods",
    )


def _none_is_due(
    request: ReservationRequest, state: ReservationState, reserved: Reservation
) -> ReservationDecision | None:
    """The job's end, if the controller plainly will create no pod for the room."""
    controller = state.controller
    if state.revision and request.revision not in ("", state.revision):
        return _failed(JobReason.OVERTAKEN, "the workload's pod template has changed, so a rollout replaces the pod")
    if not state.watched or (controller is not None and _lacks_pod(controller, state, reserved)):
        return None
    if controller is None or controller.job is None:
        return _failed(NONE_WANTED.reason, NONE_WANTED.message)
    if controller.job.failed:
        return _failed(JobReason.NO_REPLACEMENT, "no pod that fits the room will appear: its Job has failed")
    message = f"pod {reserved.victim} has left {reserved.source}, and its Job needs no other"
    gone = state.victim is None or state.victim.finished
    return ReservationDecision(ReservationProgress(succeeded=gone, message=message))


def _lacks_pod(controller: WorkloadObject, state: ReservationState, reserved: Reservation) -> bool:
    others = [pod for pod in state.siblings if pod.active]
    ordinal = reserved.victim.rpartition("-")[2]
    if reserved.same_name and ordinal.isdecimal():
        wanted = 0 <= int(ordinal) - controller.first_ordinal < controller.replicas
        return wanted and all(pod.key != reserved.victim for pod in others)
    return len(others) < controller.replicas and (controller.job is None or controller.job.replaces_pods)


def _choose(state: ReservationState, placeholder: Pod, reserved: Reservation) -> Pod | None:
    if not reserved.source:
        return state.victim
    fitting = [
        pod
        for pod in state.siblings
        if pod.phase != "Failed" and reserved.qualifies(pod, placeholder.spec) and not state.taken(pod)
    ]

    marks = state.other_marks() if len(fitting) > 1 else ()

    def rank(pod: Pod) -> tuple[bool, float, int, str]:
        # A pod that still waits has more use for the room than one that another scheduler has placed. Of the pods
        # of one second, take the one that the fewest other reservations could, or one of those may be left with none.
        return bool(pod.node_name), pod.created, sum(mark.precedes(pod) for mark in marks), pod.key

    return min(fitting, key=rank, default=None)


def _handing_over(
    request: ReservationRequest, state: ReservationState, claimant: Pod, claim: Claim, settings: ReservationSettings
) -> ReservationDecision:
    progress = replace(_awaiting(claim.source, claim.target, f"room is held on {claim.target}"), claimant=claimant)
    target, placeholder = state.node(claim.target), state.placeholder
    # The pod's owner can write the claim too, and must not choose which node gets the taint.
    if claim.target != (placeholder.node_name if placeholder else request.held_on or claim.target):
        return _failed(
            JobReason.MISSING_RESERVATION, f"the annotation {reservation.CLAIM} of pod {claimant.key} was changed"
        )
    if target is None:
        return _failed(JobReason.MISSING_RESERVATION, f"node {claim.target} is gone")
    if RESERVED.rivals(target, claim.job_uid, WAIT):
        return ReservationDecision(progress)
    if RESERVED.owner(target) is None:
        if _in_the_way(state, claimant, target) and (left := claim.patience / 2 - state.waited("victim")) > 0:
            return ReservationDecision(progress, again_in=left)
        return ReservationDecision(progress, TaintNode(target))
    # Counted from the taint, so that waiting behind another lock costs nothing.
    if (left := settings.hand_over_seconds - state.taint_age(target.key)) <= 0:
        message = claimant.unscheduled.message if claimant.unscheduled else "its scheduler has not tried it"
        return _failed(
            JobReason.UNSCHEDULABLE,
            f"pod {claimant.key} did not bind to {claim.target} within {settings.hand_over_seconds:g}s: {message}",
        )
    if placeholder is None and RESERVED.closes(target):
        # If the claimant's scheduler is only late, another pod would take the room.
        barred = claimant.gates or not fit.eligible(claimant.spec, taints.without(target, (RESERVED,)))
        if barred and state.waited("binding") >= _CLOSED_SECONDS:
            return ReservationDecision(progress, OpenNode(target, claimant), left)
        return ReservationDecision(progress, again_in=min(_CLOSED_SECONDS, left))
    if placeholder is None or placeholder.terminating:
        return ReservationDecision(progress, again_in=left)
    if (settling := state.settles_in(target.key)) > 0:
        return ReservationDecision(progress, again_in=min(settling, left))
    return ReservationDecision(progress, DeletePlaceholder(placeholder), left)


def _in_the_way(state: ReservationState, claimant: Pod, target: Node) -> bool:
    """Whether the claimant's gate or the dying victim may keep it off the target. A taint would then be in vain."""
    if claimant.gates:
        return True
    victim = state.victim
    if victim is None or not victim.occupies_node:
        return False
    source = state.node(victim.node_name)
    shared = {key for key, value in target.labels.items() if source and source.labels.get(key) == value}
    return claimant.spec.has_volume_claims or any(t.topology_key in shared for t in claimant.spec.pod_anti_affinity)


def scheduled(pod: Pod) -> ReservationProgress:
    """The success of a job whose pod had no node, and now has one."""
    conditions = (JobCondition.of(JobConditionType.POD_SCHEDULED, True),)
    return ReservationProgress(
        conditions=conditions, node_name=pod.node_name, succeeded=True, message=f"bound to {pod.node_name}"
    )


def _arrived(state: ReservationState, pod: Pod, claim: Claim) -> ReservationProgress:
    if not claim.source:
        return scheduled(pod)
    bound = ReservationProgress(conditions=(*_PLACED, _BOUND), node_name=pod.node_name, replacement=reference(pod))
    if pod.node_name == claim.source:
        message = f"the replacement {pod.key} was put back on {claim.source}, whose taints it tolerates"
        return replace(bound, conditions=(), failure=(JobReason.RETURNED_TO_SOURCE, message))
    if pod.phase == "Failed" or (pod.terminating and not pod.finished):
        what = f"failed ({pod.reason or 'see its status'})" if pod.phase == "Failed" else "was deleted"
        return replace(
            bound, failure=(JobReason.REPLACEMENT_LOST, f"the replacement {pod.key} {what} before the job ended")
        )
    if not (pod.ready or pod.finished):
        waiting = JobCondition.of(
            JobConditionType.BOUND_POD_READY,
            False,
            JobReason.WAIT_FOR_BOUND_POD_READY,
            f"waiting for pod {pod.key} to be ready",
        )
        return replace(bound, conditions=(*bound.conditions, waiting))
    message = f"pod {pod.key} runs on {pod.node_name}"
    if pod.node_name != claim.target:
        message += f", not in the room held on {claim.target}"
    conditions = (
        *bound.conditions,
        JobCondition.of(JobConditionType.BOUND_POD_READY, True),
        JobCondition.of(JobConditionType.POD_BOUND_RESERVATION, True),
    )
    return replace(
        bound, conditions=conditions, succeeded=state.victim is None or state.victim.finished, message=message
    )

"""Whether a UnitedDeployment is Ready, Reconciling or Stalled, and why."""

from berth_core.apis.conditions import Health, HealthReason, HealthState, find_true
from berth_core.apis.subsets import FailureReason
from berth_operator.subsets import dead_nodes
from berth_operator.subsets.specs import SubsetFailure
from berth_operator.uniteddeployment.plan import ReconcilePlan, SubsetStep, WorkloadAction
from berth_operator.uniteddeployment.snapshot import UnitedDeploymentSnapshot

_NEED_THE_USER = (FailureReason.INVALID, FailureReason.ALLOCATION, FailureReason.MISSING_CRD)


def of_failure(failure: SubsetFailure) -> Health:
    state = HealthState.STALLED if failure.reason in _NEED_THE_USER else HealthState.RECONCILING
    return Health(state, failure.reason.value, failure.message)


def of_plan(snapshot: UnitedDeploymentSnapshot, plan: ReconcilePlan, failure: SubsetFailure | None) -> Health:
    """The object's health. Ready means that all replicas, but a failback's extra ones, run the newest template."""
    total, steps = plan.checked.spec.total, plan.steps
    ready = sum(min(step.state.available, step.rendering.replicas) for step in steps)
    rolling = [step for step in steps if step.state.progress.rolling or not step.state.progress.applied]
    frozen = snapshot.kind_paused or any(step.state.frozen for step in steps)
    done = ready >= total and not (rolling or frozen or plan.shifting)
    if snapshot.outage and not done:
        return Health(HealthState.RECONCILING, HealthReason.OUTAGE, dead_nodes.OUTAGE)
    if plan.rollout.reason == HealthReason.FAILED_OVER:
        return Health(HealthState.STALLED, HealthReason.FAILED_OVER, plan.rollout.message)
    # The template that is on its way to a frozen subset may be what mends it.
    judged = (step for step in steps if not step.state.frozen or plan.rollout.reason == HealthReason.PAUSED)
    stalled = (step for step in judged if step.state.progress.deadline <= snapshot.now)
    if not done and (step := next(stalled, None)):
        message = f"has made no progress for {step.rendering.checked.progress_deadline} s: {_lack(step)}"
        return Health(HealthState.STALLED, HealthReason.DEADLINE_EXCEEDED, f"subset {step.rendering.subset} {message}")
    if failure is not None and not (done and failure.reason is FailureReason.PODS_FORBIDDEN):
        return of_failure(failure)
    if done and (_was_ready(snapshot) or all(map(_has_settled, steps))):
        return Health(HealthState.READY, HealthReason.READY, f"all {total} replicas are ready")
    if plan.checked.spec.paused and (frozen or rolling or plan.retiring):
        return Health(
            HealthState.RECONCILING, HealthReason.PAUSED, "the rollout is paused: go on with `berth rollout resume`"
        )
    if plan.rollout.reason:
        return Health(HealthState.RECONCILING, plan.rollout.reason, plan.rollout.message)
    updating = [step for step in rolling if not _is_new(snapshot, step)]
    if step := next(iter(updating or [s for s in steps if frozen and s.state.progress.unready]), None):
        return Health(
            HealthState.RECONCILING, HealthReason.ROLLING_OUT, f"subset {step.rendering.subset}: {_lack(step)}"
        )
    reason = HealthReason.SHIFTING if plan.shifting else HealthReason.WAITING_FOR_PODS
    return Health(HealthState.RECONCILING, reason, f"{min(ready, total)} of {total} replicas are ready")


def _is_new(snapshot: UnitedDeploymentSnapshot, step: SubsetStep) -> bool:
    return step.state.workload is None or not snapshot.pods[step.state.workload.uid]


def _lack(step: SubsetStep) -> str:
    progress, counts = step.state.progress, step.state.counts
    if not progress.applied:
        return "its workload is being updated"
    old = f"{progress.old} old {'pod remains' if progress.old == 1 else 'pods remain'}, and " if progress.old else ""
    refusal = step.state.refusal or next((pod.unscheduled.message for pod in counts.refused if pod.unscheduled), "")
    return f"{old}{counts.ready} of {len(counts.active)} pods are ready" + (f": {refusal}"[:512] if refusal else "")


def _was_ready(snapshot: UnitedDeploymentSnapshot) -> bool:
    before = snapshot.before
    return (
        before.observed_generation == snapshot.ud.generation
        and find_true(before.conditions, HealthState.READY) is not None
    )


def _has_settled(step: SubsetStep) -> bool:
    """Whether the subset's workload, pods and status agree, as whoever waits for Ready expects."""
    workload, counts = step.state.workload, step.state.counts
    return (
        workload is not None
        and step.action is WorkloadAction.NONE
        and workload.observed
        and workload.progress.ready_replicas >= min(counts.ready, workload.replicas)
        and (counts.placed <= workload.replicas or bool(counts.lost))
    )

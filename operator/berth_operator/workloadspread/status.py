"""Sums a review up as the status of the WorkloadSpread."""

from collections.abc import Sequence

from berth_core.apis.conditions import Condition, Health, HealthReason, HealthState, find, transition
from berth_core.apis.subsets import FailureReason
from berth_core.apis.workloadspread import names
from berth_core.apis.workloadspread.records import WorkloadSpread
from berth_core.apis.workloadspread.statusmodels import (
    BALANCED,
    FULLY_APPLIED,
    SpreadReason,
    SpreadSubsetStatus,
    WorkloadSpreadStatus,
)
from berth_core.kube.resources import JOBS
from berth_core.objects.pods import Pod
from berth_core.objects.records import timestamp
from berth_operator.subsets import dead_nodes
from berth_operator.subsets.assessment import SubsetAssessment
from berth_operator.subsets.deadlines import NEVER
from berth_operator.subsets.failback import FailbackStep
from berth_operator.subsets.specs import SubsetFailure
from berth_operator.workloadspread import returns
from berth_operator.workloadspread.returns import FailbackPlan
from berth_operator.workloadspread.review import SpreadReview, SpreadSnapshot
from berth_operator.workloadspread.target import Target

TARGET_PATIENCE = 30.0
"""For so many seconds a new spread's target may be missing, as when both are applied together."""
_BLOCKED_AFTER = 10.0
_LONGEST_MESSAGE = 4096


def after(snapshot: SpreadSnapshot, review: SpreadReview, plan: FailbackPlan) -> WorkloadSpreadStatus:
    target, revisions, before = snapshot.target, snapshot.pods.revisions, snapshot.before.conditions
    entries = [_entry(snapshot, name, s, plan.steps.get(name, FailbackStep())) for name, s in review.subsets.items()]
    return WorkloadSpreadStatus(
        observed_generation=snapshot.spread.generation,
        replicas=target.replicas,
        ready_replicas=sum(pod.ready and pod.uid not in snapshot.lost for pod in snapshot.pods.serving),
        subset_statuses=entries,
        versioned_subset_statuses={
            label: [_counted(target, name, each.members.get(name, ())) for name in review.subsets]
            for label, each in revisions.items()
            if label
        },
        conditions=[
            *_health(snapshot, plan).conditions(before, snapshot.now),
            _balanced(snapshot, entries, plan),
            _fully_applied(snapshot),
        ],
    )


def halted(
    spread: WorkloadSpread, before: WorkloadSpreadStatus, failure: SubsetFailure, now: float
) -> WorkloadSpreadStatus:
    """The status while a failure stops the spread. Skipped subsets stay, and the counts unless the target is gone."""
    awaited = failure.reason is FailureReason.NOT_FOUND and now < spread.created + TARGET_PATIENCE
    health = Health(HealthState.RECONCILING if awaited else HealthState.STALLED, failure.reason.value, failure.message)
    conditions = health.conditions(before.conditions, now)
    if failure.reason is FailureReason.NOT_FOUND:
        none = dict.fromkeys(("replicas", "target_replicas", "ready_replicas", "pending_replicas"), 0)
        before = WorkloadSpreadStatus(subset_statuses=[each.model_copy(update=none) for each in before.subset_statuses])
    return before.model_copy(update={"observed_generation": spread.generation, "conditions": conditions})


def _counted(target: Target, name: str, pods: Sequence[Pod]) -> SpreadSubsetStatus:
    ceiling = target.ranking.limits[name].of(target.replicas)[1]
    missing = -1 if ceiling is None else max(0, ceiling - len(pods))
    return SpreadSubsetStatus(name=name, replicas=len(pods), missing_replicas=missing)


def _entry(snapshot: SpreadSnapshot, name: str, subset: SubsetAssessment, step: FailbackStep) -> SpreadSubsetStatus:
    target, counts = snapshot.target, subset.counts
    sizes = (each.size for each in snapshot.pods.revisions.values())
    return _counted(target, name, counts.active).model_copy(
        update={
            "target_replicas": sum(target.ranking.share(name, size) for size in sizes),
            "ready_replicas": counts.ready,
            "pending_replicas": counts.replicas - counts.placed,
            "failback": step.status,
            **subset.schedulability.stored(),
        }
    )


def _health(snapshot: SpreadSnapshot, plan: FailbackPlan) -> Health:
    """The spread's health. Ready means that every pod has a Ready node; whether it runs is its workload's concern."""
    target, pods = snapshot.target, snapshot.pods.released
    if snapshot.gate_missing:
        message = (
            f"the pods of {target.key} lack the scheduling gate, so they are not spread: add"
            f" `schedulingGates: [{{name: {names.GATE}}}]` to its pod template or, where the chart's admission policy"
            f" is installed, label the namespace {names.GATE}=enabled and restart the pods"
        )
        return Health(HealthState.STALLED, FailureReason.NO_GATE.value, message)
    if snapshot.blocked and any(snapshot.now - pod.created > _BLOCKED_AFTER for pod in snapshot.pods.gated):
        message = f"pods wait at the gate, as they cannot be changed: {snapshot.blocked}"
        return Health(HealthState.STALLED, FailureReason.REFUSED.value, message[:_LONGEST_MESSAGE])
    if refusal := snapshot.refusal:
        return Health(HealthState.STALLED, FailureReason.REFUSED.value, refusal)
    if snapshot.outage:
        return Health(HealthState.RECONCILING, HealthReason.OUTAGE, dead_nodes.OUTAGE)
    if refused := min((pod for pod in pods if pod.unschedulable), key=lambda pod: pod.key, default=None):
        said = refused.unscheduled.message if refused.unscheduled else ""
        message = f"pod {refused.name}: {said}"[:_LONGEST_MESSAGE]
        return Health(HealthState.RECONCILING, HealthReason.PODS_UNSCHEDULABLE, message)
    if lost := [pod.node_name for pod in pods if pod.uid in snapshot.lost]:
        message = f"{len(lost)} of {len(pods)} pods are on nodes that are not Ready, such as {min(lost)}"
        return Health(HealthState.RECONCILING, HealthReason.NODE_LOST, message)
    if moving := len(plan.moves) + len(plan.running):
        waits = next((f": PodMigrationJob {job.name} waits: {job.message}" for job in plan.running if job.waiting), "")
        message = f"{moving} pods are being moved{waits}"[:_LONGEST_MESSAGE]
        return Health(HealthState.RECONCILING, HealthReason.FAILING_BACK, message)
    placed, waiting = sum(bool(pod.node_name) for pod in pods), len(snapshot.pods.gated)
    # A Job ends with fewer pods than its parallelism, and a filter may leave some of the replicas out.
    partial = target.key.resource is JOBS or target.checked.spec.target_filter.selector is not None
    if placed < (wanted := max(len(pods) + waiting, 0 if partial else target.replicas)):
        return Health(HealthState.RECONCILING, HealthReason.PLACING_PODS, f"{placed} of {wanted} pods have a node")
    return Health(HealthState.READY, HealthReason.PODS_PLACED)


def _balanced(snapshot: SpreadSnapshot, entries: Sequence[SpreadSubsetStatus], plan: FailbackPlan) -> Condition:
    old = find(snapshot.before.conditions, BALANCED)
    short = [each for each in entries if each.replicas < each.target_replicas]
    if old is not None and snapshot.pods.gated:
        return old
    if not short:
        return transition(old, BALANCED, True, snapshot.now, SpreadReason.AS_SPECIFIED)
    said = ", ".join(f"{each.name} has {each.replicas} of its {each.target_replicas} pods" for each in short[:5])
    if plan.next_at < NEVER:
        said += f": failback is due at {timestamp(plan.next_at)}"
        if failed := max(filter(returns.has_failed, snapshot.jobs or ()), key=lambda job: job.created, default=None):
            said += f"; PodMigrationJob {failed.name} last ended with: {failed.message[:1024]}"
    elif not plan.steps and not returns.obstacle(snapshot):
        said += ": set scheduleStrategy.adaptive.failback to move the others there, or restart the Deployment"
    return transition(old, BALANCED, False, snapshot.now, SpreadReason.PODS_ELSEWHERE, said)


def _fully_applied(snapshot: SpreadSnapshot) -> Condition:
    old, ignored = find(snapshot.before.conditions, FULLY_APPLIED), snapshot.target.ignored
    parts = []
    if snapshot.target.checked.spec.adaptive.failback is not None and (why := returns.obstacle(snapshot)):
        parts.append(f"spec.scheduleStrategy.adaptive.failback has no effect, as {why}")
    if ignored:
        parts.append(f"a scheduling gate cannot apply these, so put them in the pod template: {', '.join(ignored)}")
    applied, reason = not parts, SpreadReason.FIELDS_IGNORED if parts else SpreadReason.AS_SPECIFIED
    if late := [each.name for each in snapshot.target.checked.subsets.values() if each.labels or each.annotations]:
        parts.append(
            f"the labels and annotations of subsets {', '.join(late)} are set after admission webhooks have run on"
            " the new pod, so they cannot switch an injector on"
        )
    return transition(old, FULLY_APPLIED, applied, snapshot.now, reason, "; ".join(parts)[:_LONGEST_MESSAGE])

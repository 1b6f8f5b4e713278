"""Sums a pass up as the status of the UnitedDeployment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from berth_core.apis.conditions import Condition, Health, HealthReason, find, transition
from berth_core.apis.subsets import FailureReason
from berth_core.apis.uniteddeployment.records import SubsetWorkload, WorkloadStatus
from berth_core.apis.uniteddeployment.statusmodels import (
    FAILURE,
    PROGRESSING,
    SHIFTING,
    SpecWarning,
    SubsetStatus,
    UnitedDeploymentStatus,
    UpdateStatus,
)
from berth_operator.subsets.counts import PodCounts
from berth_operator.subsets.specs import SubsetFailure
from berth_operator.uniteddeployment import health, pod_counts
from berth_operator.uniteddeployment.plan import ReconcilePlan, SubsetStep, WorkloadAction
from berth_operator.uniteddeployment.snapshot import UnitedDeploymentSnapshot


@dataclass(frozen=True, slots=True)
class _SubsetTotals:
    entry: SubsetStatus
    replicas: int
    updated_ready: int
    applied: bool


def after(
    snapshot: UnitedDeploymentSnapshot,
    plan: ReconcilePlan,
    digests: Mapping[str, str],
    failure: SubsetFailure | None,
    unknown_fields: str = "",
) -> UnitedDeploymentStatus:
    """The status after a pass. `digests` has one entry for each subset whose workload the pass has written."""
    lines = []
    for step in plan.steps:
        workload = step.state.workload
        applied = step.state.progress.applied and not step.state.frozen
        entry = _entry(plan, step, digests.get(step.rendering.subset, step.digest), snapshot.now)
        lines.append(_count(entry, workload, step.state.counts, plan.history.name if applied else None))
    provisioned = all(s.action is not WorkloadAction.CREATE or s.rendering.subset in digests for s in plan.steps)
    retiring = [each.progress for each, _ in plan.retiring]
    totals = _total(snapshot, lines, retiring, plan.history.name, plan.checked.selector_text)
    conditions = _conditions(snapshot, totals, provisioned, failure, health.of_plan(snapshot, plan, failure))
    conditions += _notices(snapshot, plan, unknown_fields)
    return totals.model_copy(update={"conditions": conditions, "rollout": plan.rollout.status})


def halted(snapshot: UnitedDeploymentSnapshot, failure: SubsetFailure) -> UnitedDeploymentStatus:
    """The status after a pass that touched no workload: fresh counts, with targets and skipped subsets as before."""
    newest = snapshot.before.updated_revision or snapshot.before.update_status.updated_revision
    own = {each.subset: each for each in snapshot.workloads if each.belongs_to(snapshot.ud) and not each.terminating}
    lines = []
    for entry in snapshot.before.subset_statuses:
        workload = own.get(entry.name)
        counts = pod_counts.count(workload, snapshot.pods[workload.uid]) if workload else PodCounts(0)
        lines.append(_count(entry, workload, counts, newest if workload and workload.revision == newest else None))
    totals = _total(snapshot, lines, (), newest, snapshot.before.label_selector)
    conditions = _conditions(snapshot, totals, None, failure, health.of_failure(failure))
    conditions += [each for each in snapshot.before.conditions if each.type in (SHIFTING, *SpecWarning)]
    return totals.model_copy(update={"conditions": conditions, "rollout": snapshot.before.rollout})


def forbidden(plan: ReconcilePlan) -> SubsetFailure | None:
    refused = (step for step in plan.steps if step.state.refusal and not step.shrinks)
    return next(
        (
            SubsetFailure(FailureReason.PODS_FORBIDDEN, f"subset {s.rendering.subset}: {s.state.refusal}")
            for s in refused
        ),
        None,
    )


def _entry(plan: ReconcilePlan, step: SubsetStep, digest: str, now: float) -> SubsetStatus:
    stored, before = step.schedulability.stored(), step.state.before
    if step.state.stuck is not None and plan.fails_over(step):
        stored["conditions"] = [
            c.model_copy(update={"message": step.state.stuck.message}) for c in stored["conditions"]
        ]
    if step.state.progress.deadline <= now:
        old = find(before.conditions, PROGRESSING)
        stored["conditions"].append(transition(old, PROGRESSING, False, now, HealthReason.DEADLINE_EXCEEDED))
    return SubsetStatus(
        name=step.rendering.subset,
        replicas=step.rendering.replicas,
        updated_replicas=before.updated_replicas,
        partition=step.rendering.partition,
        reserved_pods=step.state.kept.pods or step.state.stranded + step.lingering,
        workload=step.name,
        workload_digest=digest,
        failback=step.failback.status,
        **stored,
    )


def _count(
    entry: SubsetStatus, workload: SubsetWorkload | None, counts: PodCounts, revision: str | None
) -> _SubsetTotals:
    """The entry with fresh counts. `revision` is None unless the workload has the newest template and patch."""
    updated, updated_ready = 0, 0
    if workload is not None and revision is not None:
        updated, updated_ready = pod_counts.updated(workload, counts, revision, before=entry.updated_replicas)
    ready = workload.progress.ready_replicas if workload else 0
    fresh = {
        # A workload goes on counting the pods of a deleted node as ready.
        "ready_replicas": min(ready, counts.ready) if counts.lost else ready,
        "pending_replicas": max(0, entry.replicas - counts.placed),
        "updated_replicas": updated,
    }
    replicas = workload.progress.replicas if workload else 0
    return _SubsetTotals(entry.model_copy(update=fresh), replicas, updated_ready, revision is not None)


def _total(
    snapshot: UnitedDeploymentSnapshot,
    lines: Sequence[_SubsetTotals],
    retiring: Sequence[WorkloadStatus],
    newest: str,
    selector: str,
) -> UnitedDeploymentStatus:
    entries = [line.entry for line in lines]
    replicas = sum(max(0, line.replicas - line.entry.reserved_pods) for line in lines)
    replicas += sum(each.replicas for each in retiring)
    updated_ready = sum(line.updated_ready for line in lines)
    # Between an old pod's end and its successor's start there are fewer pods than replicas.
    wanted = sum(max(0, entry.replicas - entry.reserved_pods) for entry in entries)
    rolled_out = all(line.applied for line in lines) and updated_ready >= max(replicas, wanted)
    current = newest if rolled_out else snapshot.before.current_revision or newest
    return UnitedDeploymentStatus(
        observed_generation=snapshot.ud.generation,
        replicas=replicas,
        ready_replicas=sum(each.ready_replicas for each in entries) + sum(each.ready_replicas for each in retiring),
        updated_replicas=sum(entry.updated_replicas for entry in entries),
        updated_ready_replicas=updated_ready,
        reserved_pods=sum(entry.reserved_pods for entry in entries),
        current_revision=current,
        updated_revision=newest,
        label_selector=selector,
        subset_statuses=entries,
        subset_replicas={entry.name: entry.replicas for entry in entries},
        update_status=UpdateStatus(
            updated_revision=newest, current_partitions={entry.name: entry.partition for entry in entries}
        ),
    )


def _conditions(
    snapshot: UnitedDeploymentSnapshot,
    totals: UnitedDeploymentStatus,
    provisioned: bool | None,
    failure: SubsetFailure | None,
    verdict: Health,
) -> list[Condition]:
    """The conditions that are always there, and SubsetFailure. If `provisioned` is None, its condition stays."""

    def condition(kind: str, is_true: bool | None, reason: str = "", message: str = "") -> Condition | None:
        old = find(snapshot.before.conditions, kind)
        return old if is_true is None else transition(old, kind, is_true, snapshot.now, reason, message)

    updated = totals.current_revision == totals.updated_revision if totals.updated_revision else None
    said = (failure.reason.value, failure.message) if failure else ("", "")
    clean = failure is None or failure.reason is FailureReason.PODS_FORBIDDEN
    conditions = (
        condition("SubsetProvisioned", True) if provisioned else condition("SubsetProvisioned", provisioned, *said),
        condition("SubsetUpdated", True) if clean else condition("SubsetUpdated", False, *said),
        condition("UnitedDeploymentUpdated", updated, f"UnitedDeploymentRevisionUpdat{'ed' if updated else 'ing'}"),
        condition(FAILURE, True, *said) if failure else None,
        *verdict.conditions(snapshot.before.conditions, snapshot.now),
    )
    return [each for each in conditions if each is not None]


def _notices(snapshot: UnitedDeploymentSnapshot, plan: ReconcilePlan, unknown_fields: str) -> list[Condition]:
    """The conditions that are there only while they are True."""
    messages = {
        SHIFTING: plan.shifting and "replicas move between subsets as fast as the template's rolling update allows",
        SpecWarning.UNKNOWN_FIELDS.value: unknown_fields,
        SpecWarning.PARTITION_IGNORED.value: _ignores_partitions(plan)
        and "a Deployment has no partition, so spec.updateStrategy.manualUpdate.partitions does nothing:"
        " to keep subsets on the old template, use updateStrategy.type Sequential with sequential.pauseAfter",
        SpecWarning.FAILBACK_IGNORED.value: plan.failback_obstacle
        and f"spec.topology.scheduleStrategy.adaptive.failback has no effect, as {plan.failback_obstacle}",
        SpecWarning.SELECTOR_OVERLAP.value: snapshot.overlap
        and f"spec.selector also matches the pods of {snapshot.overlap}, which an autoscaler would count:"
        " give one of the two other labels",
    }
    before = snapshot.before.conditions
    return [
        transition(find(before, kind), kind, True, snapshot.now, kind, text) for kind, text in messages.items() if text
    ]


def _ignores_partitions(plan: ReconcilePlan) -> bool:
    partitions = plan.checked.spec.update_strategy.manual_update.partitions
    return any(partitions.get(step.rendering.subset) and not step.rendering.kind.partitioned for step in plan.steps)

"""`reserveUnschedulablePods`: stuck pods are kept, and labelled so, while stand-ins run in other subsets."""

from collections.abc import Callable
from dataclasses import dataclass

from berth_core.apis.conditions import Condition, transition
from berth_core.apis.subsets import SCHEDULABLE, SchedulableReason, SkipCause
from berth_core.apis.uniteddeployment import names
from berth_core.apis.uniteddeployment.statusmodels import SubsetStatus
from berth_core.objects.pods import Pod
from berth_operator.subsets.counts import PodCounts
from berth_operator.subsets.deadlines import NEVER, ROUNDING, StuckReplicas
from berth_operator.subsets.failover import Recovery, Schedulability


@dataclass(frozen=True, slots=True)
class KeptPods:
    """A subset's kept pods, and the labels to write so that the pods show it."""

    relabel: tuple[tuple[Pod, str], ...] = ()
    pods: int = 0
    """How many pods are kept."""
    replicas: int = 0
    """How many replicas need a stand-in."""
    next_at: float = NEVER


def review(
    counts: PodCounts, stuck: StuckReplicas | None, *, skipped: bool, revision: str, duration: int, now: float
) -> KeptPods:
    timed_out = {pod.uid for pod in (*stuck.pods, *stuck.lost)} if stuck else set()
    relabel, count, next_at = [], 0, NEVER
    for pod in counts.active:
        label = pod.labels.get(names.RESERVED)
        kept = pod.uid in timed_out
        if label == "true" or (label is None and skipped):
            proving = pod.ready and pod.phase == "Running" and pod.labels.get(names.REVISION) == revision
            released = pod.ready_since + ROUNDING + duration if proving else NEVER
            kept = now < released
            next_at = min(next_at, released if kept else NEVER)
        count += kept
        if label != str(kept).lower():
            relabel.append((pod, str(kept).lower()))
    # In a skipped subset a pod that does not exist yet will be kept, so it counts already.
    expected = len(counts.active) if skipped or stuck else max(len(counts.active), counts.replicas)
    return KeptPods(tuple(relabel), count, max(0, counts.replicas - (expected - count)), next_at)


def decide(
    before: SubsetStatus,
    kept: KeptPods,
    stuck: StuckReplicas | None,
    *,
    cause: Callable[[StuckReplicas], SkipCause],
    added: bool,
    grows: bool,
    now: float,
) -> Schedulability:
    """Whether the subset is skipped: for as long as it has kept pods, in place of the rule in `failover`."""

    def condition(is_true: bool, message: str, reason: str = SchedulableReason.RESCHEDULE) -> Condition:
        return transition(before.schedulable, SCHEDULABLE, is_true, now, reason, message)

    if added:
        message = "the subset is new: stand-ins stay until its pods have proved ready"
        return Schedulability(condition(False, message, SchedulableReason.CREATED))
    if stuck is not None and not (before.skipped and before.skip_cause):
        return Schedulability(condition(False, stuck.message), cause(stuck).value)
    if before.skipped and (kept.pods or kept.replicas or grows):
        return Schedulability(before.schedulable, before.skip_cause)
    if kept.pods:
        return Schedulability(condition(False, "it has kept pods"))
    return Schedulability(
        condition(True, "it has no kept pods"), recovery=Recovery.SCHEDULED if before.skipped else None
    )

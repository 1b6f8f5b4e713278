"""Decides what becomes of a spread's released pods: which subsets are skipped, and which stuck pods are replaced."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.workloadspread import names
from berth_core.apis.workloadspread.names import Release
from berth_core.apis.workloadspread.records import WorkloadSpread
from berth_core.apis.workloadspread.statusmodels import WorkloadSpreadStatus
from berth_core.kube.resources import DEPLOYMENTS, REPLICA_SETS
from berth_core.objects.pods import Pod
from berth_operator.subsets import assessment, dead_nodes
from berth_operator.subsets.assessment import SubsetAssessment, SubsetMemory
from berth_operator.subsets.counts import PodCounts, count_pods
from berth_operator.subsets.deadlines import NEVER, Deadline
from berth_operator.subsets.failover import Schedulability
from berth_operator.subsets.snapshot import FailoverPolicy, SubsetsSnapshot
from berth_operator.workloadspread import choice, spread_pods
from berth_operator.workloadspread.spread_pods import SpreadPods
from berth_operator.workloadspread.target import Target


@dataclass(frozen=True, slots=True, kw_only=True)
class SpreadSnapshot(SubsetsSnapshot):
    """All that one review reads."""

    spread: WorkloadSpread
    before: WorkloadSpreadStatus
    target: Target
    pods: SpreadPods
    namespace_gated: bool = False
    """The namespace has the label for the chart's admission policy."""
    jobs: Sequence[Job] | None = None
    """The PodMigrationJobs of its failback. None if no migration controller would run them."""
    blocked: str = ""
    """The error with which the last try to release pods ended, if it did."""

    @property
    def refusal(self) -> str:
        return spread_pods.latest_refusal(self.pods.released, self.spread.generation)

    @property
    def gate_missing(self) -> bool:
        """Whether the next pod would come without the gate, judging by the template and the newest pods."""
        pods = [*self.pods.released, *self.pods.gated]
        if self.target.has_gate or not pods:
            return False
        newest = max(pod.created for pod in pods)
        if any(pod.created == newest and (names.is_gated(pod) or names.RELEASED in pod.annotations) for pod in pods):
            return False
        return not self.namespace_gated or newest > self.spread.created


@dataclass(frozen=True, slots=True, kw_only=True)
class SpreadReview:
    """What one review has decided about failover."""

    subsets: dict[str, SubsetAssessment]
    memory: dict[str, SubsetMemory]
    changed: list[str]
    """The subsets that fail over, stay skipped for another period, or recover."""
    replace: list[Pod]
    """The pods to delete: Pending ones, since a pod's affinity cannot be widened again, and abandoned ones."""
    costs: list[tuple[Pod, int]]


def may_skip(target: Target) -> list[str]:
    """The subsets that can be skipped: under Adaptive all but the last, which takes the overflow."""
    return list(target.checked.subsets)[:-1] if target.checked.spec.is_adaptive else []


def decide(snapshot: SpreadSnapshot, before: Mapping[str, SubsetMemory]) -> SpreadReview:
    target, skippable = snapshot.target, may_skip(snapshot.target)
    entries = {each.name: each for each in snapshot.before.subset_statuses if each.name in skippable}
    adaptive, subsets, memory, changed = target.checked.spec.adaptive, {}, {}, []
    counts = {name: _count(snapshot, name) for name in target.pod_specs}
    probed = {each.name for each in snapshot.before.subset_statuses if each.failing_back}
    for name, spec in target.pod_specs.items():
        policy = FailoverPolicy(
            spec=spec,
            grace=target.grace,
            timeout=adaptive.reschedule_critical_seconds or NEVER,
            duration=adaptive.unschedulable_duration,
            skippable=name in skippable,
            autoscaler_wait=adaptive.autoscaler_wait_seconds,
            probing=name in probed and snapshot.placed >= target.replicas,
            tolerated=target.tolerated[name],
            gated=True,
        )
        entry = entries.get(name)
        stored = Schedulability(entry.schedulable, entry.skip_cause) if entry else Schedulability(None)
        subsets[name], memory[name] = assessment.assess(
            snapshot,
            policy if target.checked.spec.is_adaptive else None,
            counts[name],
            stored,
            before.get(name, SubsetMemory()),
            Deadline(),
            partial(_unplaceable, snapshot, counts, name),
        )
        if subsets[name].schedulability.condition != stored.condition:
            changed.append(name)
    abandoned = (pod for each in subsets.values() for pod in each.abandoned)
    doomed = {pod.uid: pod for pod in (*_failing_over(snapshot, subsets), *_outdated(snapshot), *abandoned)}
    # The pods at the gate may be taking the very ranks that seem free.
    revisions = [each for each in snapshot.pods.revisions.values() if not each.gated]
    costs = [wrong for each in revisions if choice.has_costs(target) for wrong in choice.wrong_costs(target, each)]
    return SpreadReview(subsets=subsets, memory=memory, changed=changed, replace=list(doomed.values()), costs=costs)


def _count(snapshot: SpreadSnapshot, name: str) -> PodCounts:
    pods = snapshot.pods.members(name)
    present = [*pods, *snapshot.pods.leaving.get(name, ())]
    lost = {pod.uid for pod in present if pod.uid in snapshot.lost and _can_be_abandoned(snapshot.target, name, pod)}
    if lost and snapshot.gate_missing:
        lost = set()  # the workload has not opted in, so its pods are left to Kubernetes
    counts = count_pods(len(pods), present, snapshot.migrating, lost)
    refused = [pod for pod in counts.refused if pod.annotations.get(names.RELEASED) != Release.VOLUME]
    return replace(counts, refused=refused, ready=sum(pod.ready and pod.uid not in snapshot.lost for pod in pods))


def _unplaceable(snapshot: SpreadSnapshot, counts: Mapping[str, PodCounts], name: str) -> int:
    """`dead_nodes.unplaceable`. A replacement goes to a later subset only, and from the last subset to no other."""
    target, order = snapshot.target, list(counts)
    limits = {each: target.ranking.limits[each].of(target.replicas) for each in order}
    own, *later = (
        # A subset may have its maximum of each revision.
        dead_nodes.SubsetRoom(target.pod_specs[each], counts[each], _most(limits[each][1], snapshot, counts[each]))
        for each in order[order.index(name) :]
    )
    total = sum(each.counts.replicas for each in (own, *later))
    return dead_nodes.unplaceable(snapshot.nodes, total, min(limits[name][0], own.counts.replicas), own, later)


def _most(ceiling: int | None, snapshot: SpreadSnapshot, counts: PodCounts) -> int:
    return len(snapshot.pods.released) if ceiling is None else max(ceiling, counts.replicas)


def _can_be_abandoned(target: Target, subset: str, pod: Pod) -> bool:
    """Whether a lost pod may be deleted. A StatefulSet's must not run twice, a Job's would fail, and volumes stay."""
    return (
        target.checked.spec.adaptive.reschedule_critical_seconds > 0
        and target.key.resource in (DEPLOYMENTS, REPLICA_SETS)
        and target.tolerated[subset] < NEVER
        and not pod.spec.has_volume_claims
    )


def _failing_over(snapshot: SpreadSnapshot, subsets: Mapping[str, SubsetAssessment]) -> Iterator[Pod]:
    """The Pending pods of skipped subsets whose replacements would go to a subset that is not skipped."""
    skipped = {name for name, each in subsets.items() if each.schedulability.skipped}
    stuck = {pod.uid for each in subsets.values() if each.stuck for pod in each.stuck.pods}
    if snapshot.target.checked.spec.adaptive.reschedule_critical_seconds:
        stuck |= {pod.uid for name in skipped for pod in _taken_along(subsets[name])}
    for revision in snapshot.pods.revisions.values():
        counts, total = revision.counts, revision.size
        for name in skipped:
            for pod in (pod for pod in revision.members.get(name, ()) if pod.uid in stuck):
                counts[name] -= 1
                taker = choice.subset_for(snapshot.target, pod, counts, total, skipped)
                if taker is None or taker in skipped:
                    counts[name] += 1
                else:
                    counts[taker] += 1
                    yield pod


def _taken_along(subset: SubsetAssessment) -> list[Pod]:
    """The refused pods of a skipped subset that need not wait out their own time.

    A preemptor's victims are already going. And a pod that came after the failover was put there despite it, so its
    replacement might be too, without end.
    """
    since = subset.schedulability.since
    return [pod for pod in subset.counts.refused if pod.created <= since and not pod.nominated_node]


def _outdated(snapshot: SpreadSnapshot) -> Iterator[Pod]:
    """Unschedulable pods whose subset has since been edited or removed, as when a typo is corrected."""
    subsets = snapshot.target.checked.subsets
    for pod in snapshot.pods.released:
        if pod.unschedulable and (said := spread_pods.matched(pod)).placement and said.name == snapshot.spread.name:
            subset = subsets.get(said.subset)
            if (subset is None or subset.digest != said.placement) and pod.uid not in snapshot.migrating:
                yield pod

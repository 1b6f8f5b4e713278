"""Carries out failback by choosing running pods for SurgeFirst jobs to replace. The rules are in `subsets.failback`.

A job only replaces a pod. The replacement comes to the gate and takes the lowest free rank, as any new pod does.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from berth_core.apis.failback import FailbackStatus
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import Phase
from berth_core.apis.workloadspread import names
from berth_core.kube.resources import DEPLOYMENTS
from berth_core.objects.pods import Pod
from berth_operator.subsets import failback, shedding
from berth_operator.subsets.deadlines import NEVER
from berth_operator.subsets.failback import FailbackStep, Shortfall
from berth_operator.workloadspread import choice
from berth_operator.workloadspread.review import SpreadReview, SpreadSnapshot
from berth_operator.workloadspread.spread_pods import RevisionPods


class FailbackMove(NamedTuple):
    """A pod to replace, and the subset that its replacement will go to."""

    pod: Pod
    to: str
    empty_dir: bool = False
    """The spread lets the pod lose the data in its emptyDir volumes."""


@dataclass(slots=True, kw_only=True)
class FailbackPlan:
    """Each subset's failback step, and the jobs that those steps create, leave running and abort."""

    steps: dict[str, FailbackStep] = field(default_factory=dict)
    moves: list[FailbackMove] = field(default_factory=list)
    running: list[Job] = field(default_factory=list)
    abort: list[Job] = field(default_factory=list)

    @property
    def next_at(self) -> float:
        return min((step.next_at for step in self.steps.values()), default=NEVER)


def obstacle(snapshot: SpreadSnapshot) -> str:
    """Why the spread can have no failback at all; empty if it can."""
    if snapshot.target.key.resource is not DEPLOYMENTS:
        return "only a Deployment's pod can run beside its replacement"
    if not snapshot.target.may_surge:
        return "the Deployment has the strategy Recreate, or maxSurge 0"
    if why := failback.obstacle(snapshot.target.checked.spec.adaptive.failback, snapshot.pods.released):
        return why
    return "the operator's migration controller is off" if snapshot.jobs is None else ""


def decide(snapshot: SpreadSnapshot, review: SpreadReview) -> FailbackPlan:
    target, live, plan = snapshot.target, [job for job in snapshot.jobs or () if job.live], FailbackPlan()
    if (settings := target.checked.spec.adaptive.failback) is None or obstacle(snapshot):
        return FailbackPlan(abort=live)
    stored = {each.name: each.failback for each in snapshot.before.subset_statuses}
    revision = None if live else _steady_revision(snapshot)
    # One pod is enough to find out whether placements are still refused.
    most = 1 if snapshot.refusal else settings.surge(target.replicas)
    wanted = list(islice(_moves(snapshot, review, revision), most)) if revision else []
    for name, subset in review.subsets.items():
        # Ranking takes time, and `replicas` may be any number. So a share is computed only once all its pods exist.
        owed = max(0, target.ranking.share(name, target.replicas) - subset.counts.replicas) if revision else 1
        allowed, status = sum(move.to == name for move in wanted), stored.get(name)
        lack = Shortfall(
            key=snapshot.spread.key,
            settings=settings,
            status=status,
            subset=subset,
            spec=target.pod_specs[name],
            pool=target.checked.subsets[name].pool,
            owed=owed,
            allowed=allowed,
            # Each pod of a probe costs a job. Once one has found room, an autoscaler should see the whole step.
            probe=allowed if status and status.active else 1,
            calm=revision is not None,
            failure=_failure(snapshot, name, status, revision),
            since=snapshot.spread.created,
            rivals=[target.pod_specs[each] for each, step in plan.steps.items() if step.takes_room],
        )
        plan.steps[name] = failback.decide(snapshot, lack)
    moved: Counter[str] = Counter()
    for move in wanted:
        if moved[move.to] >= plan.steps[move.to].pods:
            break  # the gate would give the next replacement this same rank
        moved[move.to] += 1
        plan.moves.append(move._replace(empty_dir=settings.delete_empty_dir_data))
    plan.steps |= {name: FailbackStep(stored.get(name)) for name, s in plan.steps.items() if s.pods and not moved[name]}
    for job in live:
        step = plan.steps.get(job.annotations.get(names.FAILBACK_TO, ""), FailbackStep())
        (plan.running if step.active else plan.abort).append(job)
    return plan


def _failure(snapshot: SpreadSnapshot, name: str, status: FailbackStatus | None, steady: RevisionPods | None) -> str:
    """Why the jobs of the subset's last step have failed; empty if they have not, or are still running."""
    mark = {names.FAILBACK_TO: name, names.FAILBACK_STEP: status and status.stepped_at}.items()
    step = [job for job in snapshot.jobs or () if mark <= job.annotations.items()]
    if not step or any(job.live for job in step):
        return ""
    if failed := next(filter(has_failed, step), None):
        return f"PodMigrationJob {failed.name} ended with {failed.reason or failed.phase}: {failed.message}"
    # A job succeeds wherever its replacement runs, so the next step could repeat this one for ever.
    began = min(job.created for job in step)
    if steady is None or any(pod.created >= began for pod in steady.members.get(name, ())):
        return ""
    return snapshot.refusal or "the replacements went to other nodes"


def has_failed(job: Job) -> bool:
    return job.final and job.phase != Phase.SUCCEEDED


def _steady_revision(snapshot: SpreadSnapshot) -> RevisionPods | None:
    """The only revision, unless a rollout, a scale or another move is under way. Those place pods by themselves."""
    if len(snapshot.pods.revisions) != 1 or snapshot.gate_missing or snapshot.noticed:
        return None
    (revision,) = snapshot.pods.revisions.values()
    scaled = revision.size == snapshot.target.replicas
    return revision if scaled and not (revision.gated or revision.surged) else None


def _moves(snapshot: SpreadSnapshot, review: SpreadReview, revision: RevisionPods) -> Iterator[FailbackMove]:
    """The moves of the pods beyond their subset's share, from the last subset back. One whose job failed comes last."""
    ranking, total, counts = snapshot.target.ranking, snapshot.target.replicas, revision.counts
    skipped = {name for name, each in review.subsets.items() if each.schedulability.skipped}
    refused = {job.pod_uid for job in snapshot.jobs or () if has_failed(job)}
    for name in (None, *reversed(review.subsets)):
        pods = revision.members.get(name, [])
        order = shedding.node_order(pods)
        movable = sorted(
            (pod for pod in pods if pod.node_name),
            key=lambda pod: (pod.uid in refused, order.get(pod.node_name, 0), choice.cost_of(pod), pod.key),
        )
        for pod in movable[: max(0, len(pods) - (ranking.share(name, total) if name else 0))]:
            counts[name or ""] -= 1
            to = ranking.next_subset(counts, total, skipped)
            if to is None or to in skipped or counts[to] >= ranking.share(to, total):
                return
            counts[to] += 1
            yield FailbackMove(pod, to)

"""Decides which running pods move, by SurgeFirst jobs, into the subsets that lack their share.

A job only replaces a pod. The replacement comes to the gate and takes the lowest free rank, as any new pod does.

            due, and the workload is steady            every job has succeeded: the next step, or done
    idle ------------------------------------> active -------------------------------------------------> idle
      ^                                          |
      +--- withdrawn, with a back-off: the subset is skipped again, a job has failed, or the subset gained no pod
"""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from berth_core.apis.failback import Failback, FailbackStatus
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import Phase
from berth_core.apis.surge import surge_of
from berth_core.apis.workloadspread import names
from berth_core.kube.resources import DEPLOYMENTS
from berth_core.objects.pods import Pod
from berth_core.podspec import PodSpec
from berth_operator.uniteddeployment.adaptive.deadlines import NEVER
from berth_operator.workloadspread import choice
from berth_operator.workloadspread.census import Revision
from berth_operator.workloadspread.review import Review, SpreadSnapshot

_ASK_FOR_TURN_AGAIN = 1.0


class Move(NamedTuple):
    """A pod to replace, and the subset that its replacement will go to."""

    pod: Pod
    to: str


@dataclass(slots=True, kw_only=True)
class FailbackPlan:
    """What one review does about failback."""

    progress: dict[str, FailbackStatus] = field(default_factory=dict)
    """By subset, for the status."""
    moves: list[Move] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    """The nodes whose room the moves count on, or the pool that they probe."""
    running: list[Job] = field(default_factory=list)
    abort: list[Job] = field(default_factory=list)
    withdrawn: dict[str, str] = field(default_factory=dict)
    """The subsets whose attempt ends in this review, each with the reason."""
    completed: list[str] = field(default_factory=list)
    awaits_room: list[PodSpec] = field(default_factory=list)
    """Room for one of these would end a back-off."""
    next_at: float = NEVER

    @property
    def acts(self) -> bool:
        return bool(self.moves or self.abort or self.withdrawn or self.completed)

    def takes_back(self, surged: Iterable[Pod], pod: Pod) -> bool:
        """Whether the pod is the replacement of an aborted job. Its ReplicaSet deletes it, and starts no other."""
        aborted = {job.uid for job in self.abort}
        return any(each.job_uid in aborted and each.awaits(pod) for each in filter(None, map(surge_of, surged)))


def obstacle(snapshot: SpreadSnapshot) -> str:
    """Why this spread can have no failback at all, if so."""
    if snapshot.target.key.resource is not DEPLOYMENTS:
        return "only a Deployment's pod can run beside its replacement"
    if not snapshot.target.may_surge:
        return "the Deployment has the strategy Recreate, or maxSurge 0"
    return "the operator's migration controller is off" if snapshot.jobs is None else ""


def decide(snapshot: SpreadSnapshot, review: Review, taken: Container[str] = ()) -> FailbackPlan:
    """`taken` has the nodes and pools at which another object has its turn."""
    settings, jobs = snapshot.target.checked.spec.adaptive.failback, snapshot.jobs or ()
    live = [job for job in jobs if job.live]
    if settings is None or obstacle(snapshot):
        return FailbackPlan(abort=live)
    stored = {each.name: each.failback for each in snapshot.before.subset_statuses}
    plan = FailbackPlan(progress={name: stored.get(name) or FailbackStatus() for name in review.subsets})
    for name, progress in plan.progress.items():
        if progress.active and (why := _why_withdrawn(name, progress, snapshot, review)):
            plan.progress[name] = progress.withdrawn(settings, snapshot.spread.key, snapshot.now)
            plan.withdrawn[name] = why
    for job in live:
        wanted = plan.progress.get(job.annotations.get(names.FAILBACK_TO, ""), FailbackStatus()).active
        (plan.running if wanted else plan.abort).append(job)
    if not live and (revision := _steady_revision(snapshot)):
        _step(plan, snapshot, review, revision, settings, taken)
    return plan


def _why_withdrawn(name: str, progress: FailbackStatus, snapshot: SpreadSnapshot, review: Review) -> str:
    schedulability, pods = review.subsets[name].schedulability, review.subsets[name].counts.active
    if schedulability.skipped and schedulability.condition is not None:
        return schedulability.condition.message
    mark = {names.FAILBACK_TO: name, names.FAILBACK_STEP: progress.stepped_at}.items()
    step = [job for job in snapshot.jobs or () if mark <= job.annotations.items()]
    if not step or any(job.live for job in step):
        return ""
    if failed := next(filter(has_failed, step), None):
        return f"PodMigrationJob {failed.name} ended with {failed.reason or failed.phase}: {failed.message}"
    # A job succeeds wherever its replacement runs, so the next step could repeat this one for ever.
    began, share = min(job.created for job in step), snapshot.target.ranking.share(name, snapshot.target.replicas)
    if len(pods) >= share or any(pod.created >= began for pod in pods):
        return ""
    return snapshot.refusal or "the replacements went to other nodes"


def has_failed(job: Job) -> bool:
    return job.final and job.phase != Phase.SUCCEEDED


def _steady_revision(snapshot: SpreadSnapshot) -> Revision | None:
    """The only revision, unless a rollout, a scale or another move is under way. Those place pods by themselves."""
    if len(snapshot.census.revisions) != 1 or snapshot.gate_missing:
        return None
    (revision,) = snapshot.census.revisions.values()
    scaled = revision.size(snapshot.target.replicas) == snapshot.target.replicas
    return revision if scaled and not (revision.gated or revision.surged) else None


def _step(
    plan: FailbackPlan,
    snapshot: SpreadSnapshot,
    review: Review,
    revision: Revision,
    settings: Failback,
    taken: Container[str],
) -> None:
    target, counts, skipped = snapshot.target, revision.counts, review.skipped
    total, ranking = target.replicas, target.ranking
    for name, progress in plan.progress.items():
        if counts[name] >= ranking.share(name, total):
            plan.completed += [name] if progress.active else []
            plan.progress[name] = FailbackStatus()
    # One pod is enough to find out whether placements are still refused.
    most = 1 if snapshot.refusal else settings.surge(total)
    room: dict[str, int] = {}
    for source, pod in _surplus(snapshot, revision):
        counts[source] -= 1
        to = ranking.next_subset(counts, total, skipped)
        if to is None or to in skipped or counts[to] >= ranking.share(to, total):
            return
        if to not in room:
            openings = {each.node: each.pods for each in snapshot.nodes.openings(target.pod_specs[to])}
            if not _is_due(plan, snapshot, review, to, settings, has_room=bool(openings)):
                return
            # Without room, one pod is a probe, which an autoscaler may answer.
            places = openings or {target.checked.subsets[to].pool: 1}
            room[to] = _take(plan, places, taken, most - len(plan.moves))
            if not room[to]:
                plan.next_at = snapshot.now + _ASK_FOR_TURN_AGAIN
                return
            plan.progress[to] = plan.progress[to].stepped(snapshot.now, saw_room=bool(openings))
        counts[to] += 1
        room[to] -= 1
        plan.moves.append(Move(pod, to))
        if not room[to] or len(plan.moves) >= most:
            return


def _take(plan: FailbackPlan, places: Mapping[str, int], taken: Container[str], wanted: int) -> int:
    """Adds free places to the plan until they hold `wanted` pods, and returns how many they hold."""
    room = 0
    for place, pods in places.items():
        if room < wanted and place not in taken and place not in plan.places:
            plan.places.append(place)
            room += pods
    return room


def _is_due(
    plan: FailbackPlan, snapshot: SpreadSnapshot, review: Review, name: str, settings: Failback, *, has_room: bool
) -> bool:
    """Notes in the plan when to ask again."""
    subset, progress = review.subsets[name], plan.progress[name]
    if subset.counts.placed < subset.counts.replicas:
        return False  # it cannot even place the pods that it has
    since = subset.schedulability.condition.since if subset.schedulability.condition else snapshot.spread.created
    due = 0.0 if progress.active else progress.due_at(settings, since, has_room=has_room)
    if due > snapshot.now:
        plan.next_at = due
        plan.awaits_room = [] if has_room else [snapshot.target.pod_specs[name]]
    return due <= snapshot.now


def _surplus(snapshot: SpreadSnapshot, revision: Revision) -> Iterator[tuple[str, Pod]]:
    """The pods beyond their subset's share, from the last subset back. One whose job has failed comes last."""
    target = snapshot.target
    refused = {job.pod_uid for job in snapshot.jobs or () if has_failed(job)}
    for name in (None, *reversed(target.checked.subsets)):
        pods = revision.members.get(name, [])
        excess = len(pods) - (target.ranking.share(name, target.replicas) if name else 0)
        movable = sorted((p for p in pods if p.node_name), key=lambda p: (p.uid in refused, choice.cost_of(p), p.key))
        yield from ((name or "", pod) for pod in movable[: max(0, excess)])

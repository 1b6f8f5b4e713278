"""Applies the rules of failover to one subset, in order: notices, deadlines, dead nodes, and whether it is skipped."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from berth_core.objects.pods import Pod
from berth_core.podspec import PodSpec
from berth_operator.subsets import dead_nodes, deadlines, failover, notices
from berth_operator.subsets.counts import PodCounts
from berth_operator.subsets.deadlines import NEVER, Deadline, Stall, StuckReplicas
from berth_operator.subsets.failover import RecoveryWatch, Schedulability
from berth_operator.subsets.notices import Departures
from berth_operator.subsets.snapshot import FailoverPolicy, SubsetsSnapshot


@dataclass(frozen=True, slots=True, kw_only=True)
class SubsetMemory:
    """What one pass hands to the next about a subset. A restart forgets it, which can only delay a failover."""

    watch: RecoveryWatch = field(default_factory=RecoveryWatch)
    old_pods: Stall = field(default_factory=Stall)
    """How long the pods of an older template have kept the room that new ones wait for."""
    waiting_since: Mapping[str, float] = field(default_factory=dict)
    lost_at: Mapping[str, float] = field(default_factory=dict)
    """Since when each pod's node has been dead, by the pod's UID."""
    departures: Departures = field(default_factory=Departures)
    awaits_room: PodSpec | None = None
    """A pod for which new room would bring the subset's failback forward."""


M = TypeVar("M", bound=SubsetMemory)


@dataclass(frozen=True, slots=True, kw_only=True)
class SubsetAssessment:
    """What the rules of failover say about one subset."""

    counts: PodCounts
    schedulability: Schedulability
    stuck: StuckReplicas | None = None
    abandoned: tuple[Pod, ...] = ()
    """The lost pods to delete, so that their workload replaces or sheds them and no other."""
    spared: int = 0
    """How many lost pods must stay for now."""
    unplaceable: tuple[Pod, ...] = ()
    """Those of them that stay only until their replacements have somewhere to go."""
    departing: tuple[Pod, ...] = ()
    """The pods whose replacements should start now, while they still run."""
    next_at: float = NEVER
    """When time alone may change the assessment."""

    @property
    def failing(self) -> bool:
        return self.stuck is not None or self.schedulability.skipped


def assess(
    snapshot: SubsetsSnapshot,
    policy: FailoverPolicy | None,
    counts: PodCounts,
    schedulability: Schedulability,
    memory: M,
    uncreated: Deadline,
    count_unplaceable: Callable[[], int],
) -> tuple[SubsetAssessment, M]:
    """The subset's assessment, and its memory for the next pass. With no `policy`, the subset never fails over.

    `count_unplaceable` gives `dead_nodes.unplaceable` for this subset. It reads every node, and is seldom called.
    """
    watch = memory.watch.stopped()
    if policy is None:
        return SubsetAssessment(counts=counts, schedulability=schedulability), replace(memory, watch=watch)
    cleared, old_pods = deadlines.room_cleared(snapshot, policy, counts, memory.old_pods)
    since = deadlines.waiting_since(policy, counts, memory.waiting_since, snapshot.now)
    departures = notices.assess(snapshot, policy, counts, memory.departures, skipped=schedulability.skipped)
    urgent = snapshot.now < departures.urgent_until
    waiting = deadlines.unscheduled(snapshot, policy, counts, since, not_before=cleared, urgent=urgent)
    due = Deadline(waiting.stuck or uncreated.stuck or departures.stuck, min(waiting.next_at, uncreated.next_at))
    lost = dead_nodes.assess(snapshot, policy, counts, due, memory.lost_at, count_unplaceable)
    if policy.skippable:
        schedulability, watch = failover.decide(snapshot, policy, schedulability, counts, lost.due.stuck, memory.watch)
    found = SubsetAssessment(
        counts=counts,
        schedulability=schedulability,
        stuck=lost.due.stuck,
        abandoned=lost.given_up if policy.deletable else (),
        spared=len(counts.lost) - len(lost.given_up),
        unplaceable=lost.unplaceable,
        departing=departures.pods,
        next_at=min(lost.due.next_at, schedulability.until, departures.next_at),
    )
    kept = replace(memory, watch=watch, old_pods=old_pods, waiting_since=since, lost_at=lost.since)
    return found, replace(kept, departures=departures)

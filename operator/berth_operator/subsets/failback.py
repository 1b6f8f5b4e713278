"""Every rule of failback: when pods return to a subset, how many at a time, and when an attempt is withdrawn.

A controller describes what a subset lacks in a `Shortfall`, and carries out the `FailbackStep` that `decide` returns.

            due, and the workload is calm               the subset has its share: completed
    idle -----------------------------------> active ---------------------------------------> idle
      ^                                         |
      +--- withdrawn, with a back-off: the subset is failing again, the controller's moves have failed, or an outage
"""

import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from berth_core.apis.failback import Failback, FailbackStatus
from berth_core.objects.pods import Pod
from berth_core.objects.records import seconds, timestamp
from berth_core.podspec import PodSpec
from berth_operator.subsets.assessment import SubsetAssessment
from berth_operator.subsets.dead_nodes import OUTAGE
from berth_operator.subsets.deadlines import NEVER, ROUNDING
from berth_operator.subsets.snapshot import NodeRoom, SubsetsSnapshot

_SHORTEST_BACKOFF, _LONGEST_BACKOFF = 5, 3600
_LONGEST_SLOT = 30.0  # whatever an object's own timeouts are, so that it cannot keep another waiting


class FailbackOutcome(StrEnum):
    """What has become of an attempt in this pass. The values are metric labels."""

    STARTED = "started"
    COMPLETED = "completed"
    WITHDRAWN = "withdrawn"


@dataclass(frozen=True, slots=True, kw_only=True)
class Shortfall:
    """How many pods one subset lacks, and how their return stands."""

    key: str
    """The key of the subset's object."""
    settings: Failback
    status: FailbackStatus | None
    subset: SubsetAssessment
    spec: PodSpec
    pool: str
    """A digest of the subset's node selector and tolerations, which objects on the same nodes have in common."""
    owed: int
    allowed: int
    """How many of the `owed` pods may be on their way at a time."""
    probe: int
    """How many pods to try if no node has room."""
    calm: bool
    """No rollout, scale or other move is under way."""
    extra: int = 0
    """The pods that are on their way already, and may go on."""
    failure: str = ""
    """Why the controller's moves have failed, if they have."""
    since: float = 0.0
    """When the wait begins for a subset that has never been skipped."""
    rivals: Sequence[PodSpec] = ()
    """The pods of the object's other subsets that are on their way to room. Subsets may share a node."""


@dataclass(frozen=True, slots=True)
class FailbackStep:
    """What failback does for one subset now: the status to store, and how many pods should be on their way."""

    status: FailbackStatus | None = None
    pods: int = 0
    places: tuple[str, ...] = ()
    """The nodes whose room the new pods count on, or the pool that they probe. The object takes the slot at each."""
    outcome: FailbackOutcome | None = None
    message: str = ""
    next_at: float = NEVER
    awaits_room: PodSpec | None = None

    @property
    def active(self) -> bool:
        return self.status is not None and self.status.active

    @property
    def takes_room(self) -> bool:
        """Whether it sends new pods to room that it has seen."""
        return bool(self.places and self.status and self.status.saw_room)


def obstacle(settings: Failback | None, pods: Iterable[Pod]) -> str:
    """Why these pods must not fail back; empty if they may. A template cannot say, since a webhook may add a volume."""
    if settings is None or settings.delete_empty_dir_data or not any(pod.spec.has_empty_dir for pod in pods):
        return ""
    return "a move would discard the data in the pods' emptyDir volumes: set failback.deleteEmptyDirData to allow it"


def decide(snapshot: SubsetsSnapshot, lack: Shortfall) -> FailbackStep:
    status, subset = lack.status, lack.subset
    if snapshot.outage:  # the pods that it would take away may be those that are cut off
        if status is not None and status.active:
            return _withdraw(snapshot, lack, status, OUTAGE)
        return FailbackStep(status)
    # More pods are of no use to a subset that has yet to place those that it has.
    may_add = lack.calm and lack.extra < lack.allowed and subset.counts.placed >= subset.counts.replicas
    if status is None or not status.active:
        if may_add and not subset.failing:
            return _start(snapshot, lack)
        return FailbackStep(status if lack.owed else None)
    if subset.failing and not lack.extra:
        return _withdraw(snapshot, lack, status, (subset.stuck or subset.schedulability).message)
    if not lack.owed:
        return FailbackStep(outcome=FailbackOutcome.COMPLETED, message="it has its share again")
    if lack.failure:
        return _withdraw(snapshot, lack, status, lack.failure)
    if may_add and not subset.failing:
        return _go_on(snapshot, lack)
    return FailbackStep(status, lack.extra)


def _go_on(snapshot: SubsetsSnapshot, lack: Shortfall) -> FailbackStep:
    """A later step of an attempt. It does not count on a node that has failed and only just come back."""
    rooms, after = list(snapshot.nodes.rooms(lack.spec)), lack.settings.after_seconds
    steady = [each for each in rooms if not each.has_failed or each.ready_since + after <= snapshot.now]
    if rooms and not steady:
        return FailbackStep(lack.status, lack.extra, next_at=min(each.ready_since for each in rooms) + after)
    return _add_pods(snapshot, lack, steady)


def _start(snapshot: SubsetsSnapshot, lack: Shortfall) -> FailbackStep:
    """The first step of an attempt, if one is due."""
    now, after, last = snapshot.now, lack.settings.after_seconds, lack.status or FailbackStatus()
    condition = lack.subset.schedulability.condition
    since = condition.since + ROUNDING if condition else lack.since
    probed = bool(last.failures) and not last.saw_room
    rooms = list(snapshot.nodes.rooms(lack.spec)) if probed or now >= since + after else []
    # A new node may be the late answer to a probe, and its autoscaler removes it if it stays empty.
    steady = [each for each in rooms if probed and not each.has_failed]
    if not steady and now < since + after:
        return FailbackStep(lack.status, next_at=since + after, awaits_room=lack.spec if probed else None)
    steady = steady or [each for each in rooms if each.ready_since + after <= now]
    if steady:  # room that has appeared since a failed probe ends the back-off
        due = seconds(last.retry_at) if last.saw_room else now
    elif rooms:  # a node that has only just become Ready may be flapping
        due = min(each.ready_since for each in rooms) + after
    else:  # a probe must not land on a flapping node, nor go out with all the others that lost the same pool
        quiet_since = max(since, snapshot.nodes.last_loss(lack.spec))
        due = max(seconds(last.retry_at), quiet_since + after * (1 + _jitter(lack.key) / 4))
    if now < due:
        return FailbackStep(lack.status, next_at=due, awaits_room=None if steady else lack.spec)
    step = _add_pods(snapshot, lack, steady)
    message = f"{lack.owed} pods return, {step.pods} at first" + ("" if steady else ", though no node has room yet")
    return replace(step, outcome=FailbackOutcome.STARTED, message=message) if step.active else step


def _add_pods(snapshot: SubsetsSnapshot, lack: Shortfall, rooms: Sequence[NodeRoom]) -> FailbackStep:
    """A step with as many more pods as fit. If none does, it is a probe: an autoscaler acts only on Pending pods."""
    pods, places = lack.extra, []
    for place, room, *_ in rooms or [NodeRoom(f"pool/{lack.pool}", lack.probe, 0.0)]:
        if pods < lack.allowed and not _is_taken(snapshot, lack, place):
            pods += room
            places.append(place)
    if not places:
        return FailbackStep(lack.status, pods, next_at=snapshot.now + 1 + 2 * _jitter(lack.key))
    failures = lack.status.failures if lack.status else 0
    status = FailbackStatus(stepped_at=timestamp(snapshot.now), saw_room=bool(rooms), failures=failures)
    return FailbackStep(status, min(pods, lack.allowed), tuple(places))


def _is_taken(snapshot: SubsetsSnapshot, lack: Shortfall, place: str) -> bool:
    return snapshot.is_taken(place) or any(snapshot.nodes.eligible(place, each) for each in lack.rivals)


def _withdraw(snapshot: SubsetsSnapshot, lack: Shortfall, last: FailbackStatus, why: str) -> FailbackStep:
    """The end of an attempt, with a back-off that doubles with each failure."""
    base = max(lack.settings.after_seconds, _SHORTEST_BACKOFF)
    wait = min(base * 2 ** min(last.failures, 10), max(base, _LONGEST_BACKOFF))
    retry_at = timestamp(snapshot.now + wait * (1 + _jitter(lack.key) / 4))
    status = FailbackStatus(saw_room=last.saw_room, failures=last.failures + 1, retry_at=retry_at)
    message = f"{why} (the next attempt is due at {retry_at})"
    return FailbackStep(status, outcome=FailbackOutcome.WITHDRAWN, message=message, next_at=seconds(retry_at))


def _jitter(key: str) -> float:
    """A number from 0 to 1 that is the same for a key in every process. It spreads out objects that failed together."""
    return zlib.crc32(key.encode()) / 2**32


class FailbackSlots:
    """Lets one object at a time use a node's room or probe a pool. Else all would count on the same room.

    A restart forgets the slots, which costs at most one attempt that is withdrawn.
    """

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._slots: dict[str, tuple[str, float]] = {}

    def update(self, uid: str, places: Collection[str] = (), *, under_way: bool = False) -> None:
        """Give an object the slots at `places`. With none, it keeps its slots only while its step is `under_way`."""
        if places or not under_way:
            self._slots = {place: slot for place, slot in self._slots.items() if slot[0] != uid}
            self._slots |= dict.fromkeys(places, (uid, self._clock() + _LONGEST_SLOT))

    def is_taken(self, uid: str, place: str) -> bool:
        """Whether any object but the one with this UID has the slot at the place."""
        owner, until = self._slots.get(place, (uid, 0.0))
        return owner != uid and self._clock() < until

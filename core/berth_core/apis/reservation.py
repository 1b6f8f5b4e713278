"""Reservations: room held for a pod that does not exist yet, as the operator stores it and the extender reads it.

A *placeholder* pod occupies the room and carries the `Reservation`. The pod that is to have the room, the *claimant*,
carries a `Claim`. While the room passes from one to the other, a temporary taint keeps other pods off the node.
All three outlive an upgrade, so add only fields that have defaults, and rename none.
"""

from collections.abc import Iterable
from functools import lru_cache

import msgspec
from msgspec import Struct, field

from berth_core.objects.pods import Pod
from berth_core.objects.records import Owner
from berth_core.objects.selectors import NodeSelector
from berth_core.podspec import AffinityTerm, PodSpec, Spread

LABEL = "berth.dev/placeholder"
RESERVATION = "berth.dev/hold"
CLAIM = "berth.dev/claim"


class PodConstraints(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """The labels and scheduling rules of the pod for which room is held, which its placeholder does not have."""

    labels: dict[str, str] = field(default_factory=dict)
    pod_affinity: tuple[AffinityTerm, ...] = ()
    pod_anti_affinity: tuple[AffinityTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    # Spread counts domains by the pod's own node terms, which the placeholder narrows.
    node_affinity: NodeSelector | None = None


class Watermark(Struct, frozen=True, omit_defaults=True):
    """The newest pods that a controller had before an eviction, by the API server's clock. A replacement is newer."""

    created: int = 0
    uids: tuple[str, ...] = ()
    """The pods of that second: timestamps are no finer."""

    @classmethod
    def after(cls, pods: Iterable[Pod]) -> "Watermark":
        """The watermark that only pods newer than all of these pass."""
        ages = [(int(pod.created), pod.uid) for pod in pods]
        newest = max(ages, default=(0, ""))[0]
        return cls(newest, tuple(sorted(uid for created, uid in ages if created == newest)))

    def precedes(self, pod: Pod) -> bool:
        """Whether the pod was created after the watermark was taken."""
        return pod.created > self.created or (pod.created == self.created and pod.uid not in self.uids)


class Reservation(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """A placeholder's annotation, which says whom it holds room for. The victim is the pod that moves."""

    job_uid: str
    victim: str
    """The victim's key."""
    victim_uid: str
    source: str = ""
    """The victim's node. A victim with none is not evicted: the room is for that pod itself."""
    controller_uid: str = ""
    controller: Owner | None = None
    resized: bool = False
    """The replacement will not be as large as the victim, so the two are not compared."""
    same_name: bool = False
    """The replacement takes the victim's name, as in a StatefulSet."""
    subsets: tuple[str, ...] = ()
    """The subsets that the job has failed over to, as the victim's had no room. The room is in the last."""
    mark: Watermark = Watermark()
    claimant: str = ""
    claimant_uid: str = ""
    patience: float
    """Seconds for which the extender keeps a pod waiting for this room, should the operator fall silent."""
    rules: PodConstraints = field(default_factory=PodConstraints)

    def vacated(self, named: Pod | None) -> bool:
        """Whether the victim is on its way out; `named` is the pod that has its name now."""
        return named is None or named.uid != self.victim_uid or not named.active

    def qualifies(self, pod: Pod, room: PodSpec) -> bool:
        """Whether the pod could be the replacement of a vacated victim, and fits in `room`."""
        if pod.controller is None or pod.controller.uid != self.controller_uid or pod.uid == self.victim_uid:
            return False
        if pod.namespace != self.victim.rpartition("/")[0] or pod.terminating or CLAIM in pod.annotations:
            return False
        return (pod.key == self.victim if self.same_name else self.mark.precedes(pod)) and covers(room, pod.spec)


class Claim(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """The claimant's annotation: what is still needed of a reservation once its placeholder is gone.

    A pod's owner can write it too.
    """

    job_uid: str
    source: str = ""
    target: str
    patience: float


def covers(room: PodSpec, spec: PodSpec) -> bool:
    """Whether `room` requests at least as much of every resource as `spec`."""
    return all(amount <= room.requests.get(name, 0) for name, amount in spec.requests.items())


def encode(record: Reservation | Claim) -> str:
    return msgspec.json.encode(record).decode()


def placeholder_name(job_uid: str) -> str:
    return f"hold-{job_uid}"


def is_placeholder(pod: Pod, own_namespace: str) -> bool:
    return reservation_of(pod, own_namespace) is not None


def reservation_of(pod: Pod | None, own_namespace: str) -> Reservation | None:
    """The pod's `Reservation`, or None unless it is a placeholder.

    Anyone can annotate a pod, so only Berth's namespace counts.
    """
    if pod is None or RESERVATION not in pod.annotations or pod.namespace != own_namespace:
        return None
    found = _read_reservation(pod.annotations[RESERVATION])
    return found if found is not None and pod.name == placeholder_name(found.job_uid) else None


def claim_of(pod: Pod | None) -> Claim | None:
    """The pod's `Claim`, or None if it has none that can be read."""
    if pod is None or CLAIM not in pod.annotations:
        return None
    try:
        return msgspec.json.decode(pod.annotations[CLAIM], type=Claim)
    except (ValueError, RecursionError):
        return None


@lru_cache(maxsize=4096)
def _read_reservation(text: str) -> Reservation | None:
    try:
        return msgspec.json.decode(text, type=Reservation)
    except (ValueError, RecursionError):
        return None

"""The reservations, claims and temporary taints in the operator's caches, and which job a change concerns."""

import time
from collections.abc import Callable, Iterator

from berth_core.apis import reservation
from berth_core.apis.reservation import Reservation
from berth_core.apis.taints import RESERVED
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.records import key_of
from berth_core.runtime.store import Store


class ReservationIndex:
    """Finds a job's placeholder, claimant and tainted nodes in the stores.

    `changed` is called with a job's UID, once `follow` has been called.
    """

    def __init__(self, pods: Store[Pod], nodes: Store[Node], namespace: str, changed: Callable[[str], None]) -> None:
        self._pods, self._nodes, self._namespace, self._changed = pods, nodes, namespace, changed
        self.of_controller = pods.index(lambda pod: ((pod.namespace, pod.controller.uid),) if pod.controller else ())
        """By namespace and UID, since anyone can name another tenant's controller as their pod's owner."""
        self.tainted = nodes.index(lambda node: () if (job := RESERVED.holder(node)) is None else (job,))
        self._placeholders = pods.index(self._concerns)
        self._claimants = pods.index(_claimed)
        self._bound_for = pods.index(_awaited_target)
        self._tainted_at: dict[str, float] = {}

    def follow(self) -> None:
        """Report the jobs that the stored pods and nodes concern, and from now on those that a change does."""
        self._pods.subscribe(self._pod_changed, replay=True)
        self._nodes.subscribe(self._node_changed, replay=True)

    def placeholder_key(self, job_uid: str) -> str:
        return key_of(self._namespace, reservation.placeholder_name(job_uid))

    def placeholder(self, job_uid: str) -> tuple[Pod, Reservation] | tuple[None, None]:
        pod = self._pods.get(self.placeholder_key(job_uid))
        reserved = reservation.reservation_of(pod, self._namespace)
        return (pod, reserved) if pod is not None and reserved is not None else (None, None)

    def pod(self, key: str, uid: str) -> Pod | None:
        found = self._pods.get(key)
        return found if found is not None and found.uid == uid else None

    def claimant(self, job_uid: str, namespace: str) -> Pod | None:
        """The pod that the placeholder names; once that is gone, a pod with a claim in the victim's namespace."""
        _, reserved = self.placeholder(job_uid)
        if reserved is not None:
            return self.pod(reserved.claimant, reserved.claimant_uid)
        claiming = (pod for pod in self._claimants[job_uid] if pod.namespace == namespace)
        return min(claiming, key=lambda pod: (pod.terminating, pod.created), default=None)

    def delivered(self, job_uid: str, namespace: str) -> bool:
        """Whether the claimant is bound, and carries its claim, so that the placeholder is no longer needed."""
        _, reserved = self.placeholder(job_uid)
        claiming = (pod for pod in self._claimants[job_uid] if pod.namespace == namespace)
        return any(pod.node_name for pod in claiming if reserved is None or pod.uid == reserved.claimant_uid)

    def reservations_about(self, subject: str) -> Iterator[Reservation]:
        """By a target's name, or the UID of a victim, a claimant or, until there is a claimant, a controller."""
        for pod in self._placeholders[subject]:
            if reserved := reservation.reservation_of(pod, self._namespace):
                yield reserved

    def taint_age(self, node_name: str) -> float:
        now = time.monotonic()
        return now - self._tainted_at.get(node_name, now)

    def _concerns(self, pod: Pod) -> set[str]:
        reserved = reservation.reservation_of(pod, self._namespace)
        if reserved is None:
            return set()
        return {reserved.victim_uid, reserved.claimant_uid or reserved.controller_uid, pod.node_name} - {""}

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for pod in filter(None, (old, new)):
            jobs = set(_claimed(pod))
            subjects = [pod.uid, pod.controller.uid] if pod.controller else [pod.uid]
            if reserved := reservation.reservation_of(pod, self._namespace):
                jobs.add(reserved.job_uid)
                subjects.append(reserved.controller_uid)
            jobs.update(reserved.job_uid for subject in subjects for reserved in self.reservations_about(subject))
            for job_uid in jobs:
                self._changed(job_uid)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        node = new or old
        before, after = RESERVED.holder(old), RESERVED.holder(new)
        if node is None or (old and new and (old.taints, old.cordoned) == (new.taints, new.cordoned)):
            return
        if after is None:
            self._tainted_at.pop(node.key, None)
        elif after != before:
            self._tainted_at[node.key] = time.monotonic()
        waiting = [job_uid for pod in self._bound_for[node.key] for job_uid in _claimed(pod)]
        for job_uid in {before, after, *waiting, *(reserved.job_uid for reserved in self.reservations_about(node.key))}:
            if job_uid is not None:
                self._changed(job_uid)


def _awaited_target(pod: Pod) -> tuple[str, ...]:
    claim = None if pod.node_name else reservation.claim_of(pod)
    return (claim.target,) if claim else ()


def _claimed(pod: Pod) -> tuple[str, ...]:
    claim = reservation.claim_of(pod)
    return (claim.job_uid,) if claim else ()

"""The reservations and claims in the operator's caches, and which job a change concerns."""

from collections.abc import Callable, Iterator

from berth_core.apis import reservation
from berth_core.apis.reservation import Reservation
from berth_core.apis.taints import RESERVED
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.records import key_of
from berth_core.state import ClusterState


class ReservationIndex:
    """Finds a job's placeholder and claimant. After `follow`, it calls `changed` with each concerned job's UID."""

    def __init__(self, cluster: ClusterState, changed: Callable[[str], None]) -> None:
        self._cluster, self._namespace, self._changed = cluster, cluster.namespace, changed
        self._claimants = cluster.pods.index(_claimed)
        self._bound_for = cluster.pods.index(_awaited_target)

    def follow(self) -> None:
        """Report the jobs that the stored pods and nodes concern, and from now on those that a change does."""
        self._cluster.pods.subscribe(self._pod_changed, replay=True)
        self._cluster.nodes.subscribe(self._node_changed, replay=True)

    def placeholder_key(self, job_uid: str) -> str:
        return key_of(self._namespace, reservation.placeholder_name(job_uid))

    def placeholder(self, job_uid: str) -> tuple[Pod, Reservation] | tuple[None, None]:
        pod = self._cluster.pods.get(self.placeholder_key(job_uid))
        reserved = reservation.reservation_of(pod, self._namespace)
        return (pod, reserved) if pod is not None and reserved is not None else (None, None)

    def claimant(self, job_uid: str, namespace: str) -> Pod | None:
        """The pod that the placeholder names; once that is gone, a pod with a claim in the victim's namespace."""
        _, reserved = self.placeholder(job_uid)
        if reserved is not None:
            return self._cluster.pod(reserved.claimant, reserved.claimant_uid)
        claiming = (pod for pod in self._claimants[job_uid] if pod.namespace == namespace)
        return min(claiming, key=lambda pod: (pod.terminating, pod.created), default=None)

    def delivered(self, job_uid: str, namespace: str) -> bool:
        """Whether the claimant is bound, and carries its claim, so that the placeholder is no longer needed."""
        _, reserved = self.placeholder(job_uid)
        claiming = (pod for pod in self._claimants[job_uid] if pod.namespace == namespace)
        return any(pod.node_name for pod in claiming if reserved is None or pod.uid == reserved.claimant_uid)

    def reservations_about(self, subject: str) -> Iterator[Reservation]:
        """The reservations on a node, or of a victim, a claimant or a controller that still lacks its claimant."""
        found = (reserved for _, reserved in self._cluster.reserved_room.about(subject))
        return (each for each in found if not (each.claimant_uid and subject == each.controller_uid))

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
        before, after = RESERVED.owner(old), RESERVED.owner(new)
        if node is None or (old and new and (old.taints, old.cordoned) == (new.taints, new.cordoned)):
            return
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

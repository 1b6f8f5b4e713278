"""Tells a pod that waits for a migration's reserved room from one that is stuck."""

from collections.abc import Callable, Iterable

from berth_core.apis import reservation
from berth_core.apis.taints import RESERVED
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.state import ClusterState


class MigratingPods:
    """Knows the pods for which a PodMigrationJob has reserved room. The scheduler calls them Unschedulable too.

    It goes by the placeholder and the node's taint, which end with the job. A pod's claim alone proves nothing:
    it outlasts the job, and the pod's owner can write it. `changed` is called with each pod whose answer may change.
    """

    def __init__(self, cluster: ClusterState, changed: Callable[[Pod], None]) -> None:
        self._cluster, self._changed = cluster, changed
        self._placeholders = cluster.pods.index(self._reserves_for)
        self._pending = cluster.pods.index(_controller_and_job)
        cluster.pods.subscribe(self._pod_changed)
        cluster.nodes.subscribe(self._node_changed)

    def has_room(self, pod: Pod) -> bool:
        """Whether the pod has no node, and room is reserved for it."""
        if pod.node_name or pod.controller is None:
            return False
        claim = reservation.claim_of(pod)
        if claim is not None and RESERVED.owner(self._cluster.nodes.get(claim.target)) == claim.job_uid:
            return True
        return any(self._is_for(each, pod) for uid in (pod.uid, pod.controller.uid) for each in self._placeholders[uid])

    def _is_for(self, placeholder: Pod, pod: Pod) -> bool:
        reserved = reservation.reservation_of(placeholder, self._cluster.namespace)
        if reserved is None or not placeholder.occupies_node:
            return False
        if reserved.claimant_uid or not reserved.source:
            return pod.uid == (reserved.claimant_uid or reserved.victim_uid)
        # Until the job has chosen the replacement, the extender keeps back any pod that could be it.
        return reserved.vacated(self._cluster.pods.get(reserved.victim)) and reserved.qualifies(pod, placeholder.spec)

    def _reserves_for(self, pod: Pod) -> Iterable[str]:
        reserved = reservation.reservation_of(pod, self._cluster.namespace)
        return {reserved.controller_uid, reserved.victim_uid} - {""} if reserved else ()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self._notify(uid for pod in (old, new) if pod is not None for uid in self._reserves_for(pod))

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        self._notify(filter(None, {RESERVED.owner(old)} ^ {RESERVED.owner(new)}))

    def _notify(self, uids: Iterable[str]) -> None:
        for uid in uids:
            for pod in self._pending[uid]:
                self._changed(pod)


def _controller_and_job(pod: Pod) -> Iterable[str]:
    """The UIDs under which a pod that has no node is found: its own, its controller's and its claim's job's."""
    if pod.node_name or pod.controller is None:
        return ()
    claim = reservation.claim_of(pod)
    return {pod.uid, pod.controller.uid, *([claim.job_uid] if claim else ())}

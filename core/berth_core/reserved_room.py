"""Answers whether a migration has reserved room for a pod, and on which node."""

from collections.abc import Iterator
from typing import NamedTuple

from berth_core.apis import reservation
from berth_core.apis.reservation import Reservation
from berth_core.apis.taints import RESERVED
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.runtime.store import Store


class Room(NamedTuple):
    """Room that one job has reserved on one node."""

    node: str
    job_uid: str


class ReservedRoom:
    """An index of the placeholders in Berth's own `namespace`.

    It goes by the placeholder and the node's taint, which end with the job. A pod's claim alone proves nothing:
    it outlasts the job, and the pod's owner can write it.
    """

    def __init__(self, pods: Store[Pod], nodes: Store[Node], namespace: str) -> None:
        self._pods, self._nodes, self._namespace = pods, nodes, namespace
        self._placeholders = pods.index(self.subjects)

    def subjects(self, pod: Pod) -> set[str]:
        """What a placeholder is about: its node's name, and the UIDs of its victim, claimant and their controller."""
        if (reserved := reservation.reservation_of(pod, self._namespace)) is None:
            return set()
        return {pod.node_name, reserved.victim_uid, reserved.claimant_uid, reserved.controller_uid} - {""}

    def about(self, subject: str) -> Iterator[tuple[Pod, Reservation]]:
        """The placeholders that have this among their `subjects`, each with its reservation."""
        for pod in self._placeholders[subject]:
            if reserved := reservation.reservation_of(pod, self._namespace):
                yield pod, reserved

    def rooms_for(self, pod: Pod) -> list[Room]:
        """The rooms that may be this pod's, if it has no node. Until a job has chosen its pod, that can be several."""
        if pod.node_name:
            return []
        claim = reservation.claim_of(pod)
        if claim is not None and RESERVED.owner(self._nodes.get(claim.target)) == claim.job_uid:
            return [Room(claim.target, claim.job_uid)]
        return [
            Room(placeholder.node_name, reserved.job_uid)
            for placeholder, reserved in self.about(pod.controller.uid if pod.controller else pod.uid)
            if placeholder.occupies_node and self._is_for(placeholder, reserved, pod)
        ]

    def _is_for(self, placeholder: Pod, reserved: Reservation, pod: Pod) -> bool:
        if reserved.claimant_uid or not reserved.source:
            return pod.uid == (reserved.claimant_uid or reserved.victim_uid)
        return reserved.vacated(self._pods.get(reserved.victim)) and reserved.qualifies(pod, placeholder.spec)

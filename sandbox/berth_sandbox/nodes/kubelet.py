"""What one simulated kubelet does with its pods. No I/O."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

from berth_core.objects import quantity
from berth_core.objects.records import Document
from berth_sandbox.nodes import hardware, records, statuses
from berth_sandbox.nodes.records import BoundPod, SimulatedNode
from berth_sandbox.nodes.zones import Zones


@dataclass
class SyncResult:
    """What to write after one sync of a node, and when to sync it again."""

    statuses: list[tuple[BoundPod, Document]] = field(default_factory=list)
    deletions: list[BoundPod] = field(default_factory=list)
    topology: Document | None = None
    again_at: float = math.inf


@dataclass
class _PodState:
    """What the kubelet remembers of a pod that it has admitted or refused."""

    since: float
    refusal: tuple[str, str] | None
    was_ready: bool = False
    stopping_since: float | None = None


class Kubelet:
    """The simulated kubelet of one node: it admits, starts and stops the node's pods.

    It remembers each admission verdict, so that a failed status write changes none of them.
    """

    def __init__(self, uid: str) -> None:
        self.uid = uid
        self._runs: dict[str, _PodState] = {}
        self._active: dict[str, BoundPod] = {}
        self._zones: Zones | None = None

    def sync(self, node: SimulatedNode, pods: Collection[BoundPod], now: float) -> SyncResult:
        result = SyncResult()
        live = {pod.uid: pod for pod in pods if not pod.finished}
        self._runs = {uid: run for uid, run in self._runs.items() if uid in live}
        self._active = {uid: live[uid] for uid in self._active if uid in live}
        self._update_zones(node)
        # Started pods first: after a restart of the simulator they hold what they held before.
        for pod in sorted(live.values(), key=lambda pod: (not pod.started, pod.created, pod.version)):
            if pod.uid not in self._runs:
                self._runs[pod.uid] = _PodState(now, self._admit(node, pod))
            if status := self._advance(node, pod, now, result):
                result.statuses.append((pod, status))
        result.deletions = [pod for pod in pods if pod.terminating and pod.finished]
        result.topology = self._zones.document(node.key) if self._zones else None
        return result

    def _update_zones(self, node: SimulatedNode) -> None:
        wanted = hardware.of(node)
        if wanted is None:
            self._zones = None
        elif self._zones and self._zones.built_from == (wanted, node.allocatable):
            self._zones.keep(self._active)
        else:
            self._zones = Zones(wanted, node.allocatable)
            for pod in self._active.values():
                self._zones.admit(pod)

    def _admit(self, node: SimulatedNode, pod: BoundPod) -> tuple[str, str] | None:
        """The reason and message of a refusal. A kubelet aligns first, and then checks the node's totals."""
        if self._zones and (refusal := self._zones.admit(pod)):
            return refusal.reason, refusal.message
        used = quantity.total({"pods": len(self._active)}, *(each.spec.requests for each in self._active.values()))
        for name, amount in {"pods": 1, **pod.spec.requests}.items():
            have, taken = node.allocatable.get(name, 0), used.get(name, 0)
            if amount and taken + amount > have and not pod.started:
                if self._zones:
                    self._zones.keep(self._active)
                figures = f"requested: {amount}, used: {taken}, capacity: {have}"
                return f"OutOf{name}", f"Node didn't have enough resource: {name}, {figures}"
        self._active[pod.uid] = pod
        return None

    def _advance(self, node: SimulatedNode, pod: BoundPod, now: float, result: SyncResult) -> Document | None:
        def due(moment: float) -> bool:
            if moment > now:
                result.again_at = min(result.again_at, moment)
            return moment <= now

        run = self._runs[pod.uid]
        if pod.terminating:
            run.stopping_since = run.stopping_since or now
            over = due(run.stopping_since + records.delay(records.DELETE_AFTER, pod, node))
            return statuses.stopped(pod, records.exit_code(pod, node), now) if over else None
        if run.refusal:
            return statuses.refused(*run.refusal, now)
        wait = records.delay(records.READY_AFTER, pod, node)
        if wait == math.inf and records.READY_AFTER in pod.annotations:
            run.was_ready = False
        elif run.was_ready or pod.ready:
            run.was_ready = True
            if not pod.readiness_gates:  # from here on, whoever patches its status has the last word
                return None
        status = statuses.running(pod, now, ready=run.was_ready or due(run.since + wait))
        return status if status["conditions"] != pod.conditions or not pod.started else None

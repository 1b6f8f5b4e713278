"""Carries out the attempts to free a node for a waiting pod, whichever method began them."""

import logging
from abc import abstractmethod
from collections.abc import Collection
from typing import ClassVar, Generic, TypeVar

from prometheus_client import Counter

from berth_core.apis import nominations
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob.plans import DefragPlan
from berth_core.apis.taints import TemporaryTaint
from berth_core.kube import writes
from berth_core.kube.resources import PODS
from berth_core.kube.writes import Lane
from berth_core.objects.pods import Pod
from berth_operator.framework import waits
from berth_operator.framework.controller import Controller
from berth_operator.framework.locks import NodeLock
from berth_operator.framework.manager import Manager
from berth_operator.makeroom.node_opener import NodeOpener
from berth_operator.makeroom.preempt.stages import Preemption
from berth_operator.makeroom.steps import End, LookAgain

log = logging.getLogger(__name__)
Attempt = TypeVar("Attempt", DefragPlan, Preemption)


class Executor(Controller, Generic[Attempt]):
    """Advances the attempts of one method, and keeps each one's node locked until it ends.

    The keys are node names. One worker serves them all, so two attempts cannot spend the same room or budget.
    """

    workers = 1
    taint: ClassVar[TemporaryTaint]
    finished: ClassVar[Counter]
    """Counts the attempts that have ended, by outcome."""

    def __init__(self, manager: Manager, migration: MigrationSettings) -> None:
        super().__init__(manager)
        self.lock = NodeLock(manager, self.taint, migration.reservation.fence_seconds, self._needs_lock)
        self._opener = NodeOpener(manager, self.lock, migration.reservation)
        self.attempts: dict[Attempt, waits.Timers] = {}
        """Those under way, each with its timers. The timers start again under a new leader."""

    def start(self) -> None:
        self.watch(self.manager.nodes, lambda node: () if self.taint.owner(node) is None else [node.key])
        self.watch(self.manager.topologies, lambda sample: [a.node for a in self.attempts if a.node == sample.key])
        self.manager.pods.subscribe(self._pod_changed)

    @abstractmethod
    def pod_of(self, attempt: Attempt, /) -> Pod | None:
        """The pod that the room is for."""

    @abstractmethod
    def leaving(self, attempt: Attempt, pod: Pod, /) -> Collection[str]:
        """The UIDs of the pods that make the room, as far as they are chosen."""

    @abstractmethod
    async def advance(self, attempt: Attempt, pod: Pod | None, waited: waits.Timers, /) -> End | LookAgain:
        """Take the attempt's next step."""

    @abstractmethod
    async def conclude(self, attempt: Attempt, pod: Pod | None, end: End, /) -> None:
        """Record how the attempt has ended, and post its event."""

    def concerns(self, attempt: Attempt, pod: Pod, /) -> bool:
        """Whether a change to the pod may let the attempt advance."""
        return pod.uid == attempt.pod_uid or pod.node_name == attempt.node

    def track(self, attempt: Attempt) -> None:
        self.attempts.setdefault(attempt, waits.timers(self.manager.clock))

    async def reconcile(self, name: str) -> None:
        for attempt, waited in [each for each in self.attempts.items() if each[0].node == name]:
            pod = self.pod_of(attempt)
            try:
                step = await self.advance(attempt, pod, waited)
            finally:  # a step that keeps failing must not keep the node closed
                await self._open_in_time(attempt, waited)
            if isinstance(step, End):
                await self._end(attempt, pod, step)
            elif step.seconds is not None:
                self.queue.add_after(name, step.seconds + 0.005)
        self.lock.release(name)

    async def _open_in_time(self, attempt: Attempt, waited: waits.Timers) -> None:
        pod = self.pod_of(attempt)
        if pod is None or pod.node_name or self.taint.owner(self.manager.nodes.get(attempt.node)) != pod.uid:
            return
        if (due := await self._opener.advance(attempt.node, pod, self.leaving(attempt, pod), waited)) is not None:
            self.queue.add_after(attempt.node, due + 0.005)

    async def _end(self, attempt: Attempt, pod: Pod | None, end: End) -> None:
        if pod is not None and end.annotations:
            # A failure is ignored, since it must not leave the node locked.
            body = {"metadata": {"annotations": dict(end.annotations)}}
            await self.manager.dispatcher.submit(writes.patch(PODS, pod, body, lane=Lane.URGENT))
        await self.conclude(attempt, pod, end)
        self.attempts.pop(attempt, None)
        self.finished.labels(end.outcome).inc()
        log.info("%s on %s has ended: %s: %s", self.taint.purpose, attempt.node, end.outcome, end.message)

    def _needs_lock(self, node_name: str, owner: str) -> bool:
        return any((each.node, each.pod_uid) == (node_name, owner) for each in self.attempts)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for attempt in self.attempts:
            if (pod := new or old) and (
                self.concerns(attempt, pod) or pod.name == nominations.name_for(attempt.pod_uid)
            ):
                self.queue.add(attempt.node)

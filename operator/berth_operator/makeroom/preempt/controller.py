"""Finds the pods that should preempt, chooses a node for each and taints it. The executor does the rest."""

import collections
import logging
import time
from dataclasses import dataclass

from berth_core.apis import preemption, reservation
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.preemption import PreemptionSettings
from berth_core.apis.taints import DEFRAGMENTING, PREEMPTING
from berth_core.bounded import BoundedDict
from berth_core.kube import writes
from berth_core.kube.resources import PODS
from berth_core.kube.writes import Lane, Write
from berth_core.numa import shape
from berth_core.objects.pods import Pod
from berth_core.runtime.workqueue import Backoff, Result, Unschedulable
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.framework.tainter import Tainter
from berth_operator.makeroom.preempt.executor import Executor
from berth_operator.makeroom.preempt.search import Choice, ChoiceResult
from berth_operator.makeroom.preempt.state import PreemptionState
from berth_operator.simulation.turns import Pacer

log = logging.getLogger(__name__)
_RETRY = Backoff(0.2, 10.0)
_SHARED_SECONDS = 1.0
_MOST_SHARED = 1024


@dataclass(frozen=True, slots=True)
class _Changed:
    """The cluster event for any change that may give a pod victims."""

    cause: str = "cluster_changed"


class TaintRemover(Controller):
    """Runs where preemption is off or a dry run, to open the nodes of the preemptions that were under way."""

    name = "preemptions"

    def __init__(self, cluster: Manager) -> None:
        super().__init__(cluster)
        self._nodes, self._taint = cluster.nodes, Tainter(cluster, PREEMPTING)

    def start(self) -> None:
        self.watch(self._nodes, lambda node: () if PREEMPTING.holder(node) is None else [node.key])

    async def reconcile(self, name: str) -> None:
        if (node := self._nodes.get(name)) is not None and (holder := PREEMPTING.holder(node)) is not None:
            await self._taint.remove(node, holder)


class PreemptionController(Controller):
    """Queues the pods that could preempt, highest priority first, and searches for each."""

    name, workers, unschedulable_backoff = "preemptors", 1, _RETRY

    def __init__(self, cluster: Manager, settings: PreemptionSettings, migration: MigrationSettings) -> None:
        super().__init__(cluster)
        self._cluster, self._dry_run = cluster, migration.dry_run
        self._state = PreemptionState(cluster, settings)
        fence_seconds = migration.reservation.fence_seconds
        self._executor = TaintRemover(cluster) if self._dry_run else Executor(cluster, self._state, fence_seconds)
        self._taint, self._pacer = Tainter(cluster, PREEMPTING), Pacer()
        self._priorities = collections.Counter[int]()
        """Of the pods on nodes. In a cluster with one priority, no pod is ever searched for."""
        self._last: dict[str, tuple[object, float]] = {}
        """By pod UID: the last search's answer, and since when the searches have said so."""
        self._hopeless = BoundedDict[object, tuple[float, Choice]](_MOST_SHARED)
        """Replicas share a search that found nothing, so that many of them cannot starve another pod."""

    def start(self) -> None:
        state = self._state
        self._priorities.update(pod.spec.priority for pod in state.pods.values() if pod.occupies_node)
        self._queue_all()
        state.pods.subscribe(self._pod_changed)
        state.pods.subscribe(self._answer, replay=True)
        state.topologies.subscribe(lambda old, new: self.queue.announce(_Changed()))
        self._cluster.capacity.subscribe(self.queue.announce)

    async def reconcile(self, key: str) -> Result:
        await self._pacer.begin()
        state, pod = self._state, self._state.pods.get(key)
        if pod is None or not self._is_wanted(pod):
            return None
        under_way = any(state.tainted[kind.key, pod.uid] for kind in (PREEMPTING, DEFRAGMENTING))
        if state.awaits_victims(pod):
            under_way = True
            self.queue.add_after(key, _RETRY.longest)
        if under_way or not preemption.is_by_zone(pod, state.topologies.values(), state.nodes.get):
            self._pacer.end()
            return Unschedulable()
        choice = await self._choose(pod)
        self._pacer.end()
        if state.pod(key, pod.uid) is None:
            return None
        self.queue.add_after(key, _RETRY.longest)  # nominations, and nodes set aside, also end with time
        await self._act(pod, choice)
        return Unschedulable()

    async def _choose(self, pod: Pod) -> Choice:
        state, alike = self._state, (id(pod.spec), pod.namespace, id(pod.labels))
        until, choice = self._hopeless.get(alike, (0.0, None))
        if choice is not None and time.monotonic() < until:
            self.queue.add_after(pod.key, _SHARED_SECONDS)
            return choice
        volumes = await state.volumes(pod)
        choice = await state.choose(pod, await state.usable_nodes(), volumes)
        if choice.result is ChoiceResult.NO_VICTIMS and not pod.spec.has_volume_claims:
            self._hopeless[alike] = time.monotonic() + _SHARED_SECONDS, choice
        return choice

    async def _act(self, pod: Pod, choice: Choice) -> None:
        last, answer = self._last.get(pod.uid), (choice.result, choice.node, choice.busy)
        if last is None or last[0] != answer:
            last = self._last[pod.uid] = answer, time.monotonic()
            if choice.victims and self._dry_run:
                message = f"{choice.message}, but migration.dryRun is set"
                self._cluster.events.normal(PODS, pod, "PreemptionDryRun", message)
        if choice.result is ChoiceResult.FITS or choice.busy:
            self._await_room(pod, choice, time.monotonic() - last[1])
        elif choice.victims and not self._dry_run:
            await self._start(pod, choice.node)
        elif pod.annotations.get(preemption.CHOOSER) == preemption.OPERATOR:
            await self._cluster.write(_annotation(pod, preemption.CHOOSER, preemption.SCHEDULER))

    def _answer(self, old: Pod | None, new: Pod | None) -> None:
        """The extender holds up the scheduler until it has this answer, so the search comes afterwards."""
        if new is None or new.node_name:
            return
        chooser = new.annotations.get(preemption.CHOOSER)
        if chooser == preemption.ASKED:
            foreign = new.spec.scheduler_name != self._cluster.scheduler_name
            answer = (
                preemption.SCHEDULER if foreign or self._dry_run or self._state.refusal(new) else preemption.OPERATOR
            )
            self._cluster.dispatcher.submit(_annotation(new, preemption.CHOOSER, answer))
        elif chooser == preemption.OPERATOR and self._is_wanted(new):
            self.queue.wake(new.key)

    def _await_room(self, pod: Pod, choice: Choice, waited: float) -> None:
        """Waiting for room that is coming free, or for another pod's turn, spares victims. But it must end."""
        name, settings = choice.node, self._state.settings
        patience = settings.leave_seconds if choice.busy or pod.nominated_node == name else settings.settle_seconds
        if waited < patience:
            self.queue.add_after(pod.key, patience - waited)
        elif (node := self._state.node_snapshot(name)) is not None and (choice.busy or not node.admits(pod)):
            self._state.set_aside(name)
            self.queue.add(pod.key)

    async def _start(self, pod: Pod, name: str) -> None:
        # Through the status, so that an operator that may not mark victims fails here, before it closes a node.
        await self._cluster.write(_annotation(pod, preemption.VICTIMS, None))
        await self._taint.tolerate(pod, pod.uid)
        if (node := self._state.nodes.get(name)) is not None:
            await self._taint.add(node, pod.uid)

    def _is_wanted(self, pod: Pod) -> bool:
        return (
            pod.unschedulable
            and pod.spec.priority > min(self._priorities, default=pod.spec.priority)
            and pod.spec.may_preempt
            and pod.spec.scheduler_name == self._cluster.scheduler_name
            and shape.of(pod.spec).needs_alignment
            and preemption.IN_VAIN not in pod.annotations
            and not reservation.is_placeholder(pod, self._cluster.namespace)
        )

    def _queue_all(self) -> None:
        for pod in self._state.pods.values():
            if self._is_wanted(pod):
                self.queue.add(pod.key, pod.spec.priority)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and new is not None and old.occupies_node and new.occupies_node:
            return
        if new is not None and new.occupies_node:
            lowest = new.spec.priority < min(self._priorities, default=new.spec.priority + 1)
            self._priorities[new.spec.priority] += 1
            if lowest:
                self._queue_all()
        if old is not None and old.occupies_node:
            self._priorities -= collections.Counter([old.spec.priority])
        elif old is not None and (new is None or new.node_name):
            self._last.pop(old.uid, None)
            self.queue.forget(old.key)
        elif new is not None and self._is_wanted(new) and not (old is not None and self._is_wanted(old)):
            self.queue.add(new.key, new.spec.priority)


def _annotation(pod: Pod, key: str, value: str | None) -> Write:
    body = {"metadata": {"annotations": {key: value}}}
    return writes.patch(PODS, pod, body, subresource="status", lane=Lane.URGENT)

"""Chooses a node for each pod that should preempt, and tells the extender whose victims the operator picks."""

import collections

from berth_core.apis import preemption, reservation
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.preemption import PreemptionSettings
from berth_core.bounded import BoundedDict
from berth_core.kube.resources import PODS
from berth_core.numa import shape
from berth_core.objects.pods import Pod
from berth_operator.framework.manager import Manager
from berth_operator.makeroom.preempt.executor import PreemptionExecutor, annotation
from berth_operator.makeroom.preempt.search import ChoiceResult, VictimChoice
from berth_operator.makeroom.preempt.state import PreemptionState
from berth_operator.makeroom.waiting import RETRY, RoomMethod

_SHARED_SECONDS = 1.0
_MOST_SHARED = 1024


class PreemptionByZone(RoomMethod):
    """Makes room by evicting pods of lower priority."""

    def __init__(self, manager: Manager, settings: PreemptionSettings, migration: MigrationSettings) -> None:
        super().__init__(manager)
        self._state, self._queue = PreemptionState(manager, settings, manager.clock), self.waiting.queue
        self._executor = None if migration.dry_run else PreemptionExecutor(manager, self._state, migration)
        """None in a dry run."""
        self._priorities = collections.Counter[int]()
        """How many pods on nodes have each priority. In a cluster with one priority, no pod is ever searched for."""
        self._hopeless = BoundedDict[object, tuple[float, VictimChoice]](_MOST_SHARED)
        """Recent searches that found nothing. Replicas share one, so that many of them cannot starve another pod."""

    def start(self) -> None:
        self._priorities.update(pod.spec.priority for pod in self.manager.pods.values() if pod.occupies_node)
        self.manager.pods.subscribe(self._count_priority)
        self.manager.pods.subscribe(self._answer_extender, replay=True)

    def wants(self, pod: Pod) -> bool:
        return (
            pod.spec.priority > min(self._priorities, default=pod.spec.priority)
            and pod.spec.may_preempt
            and pod.spec.scheduler_name == self.manager.scheduler_name
            and shape.of(pod.spec).needs_alignment
            and preemption.IN_VAIN not in pod.annotations
            and not reservation.is_placeholder(pod, self.manager.namespace)
        )

    async def make_room(self, pod: Pod) -> None:
        manager = self.manager
        with self.waiting.pacer.searching():
            if not preemption.is_by_zone(pod, manager.topologies.values(), manager.nodes.get):
                return
            self._queue.add_after(pod.key, RETRY.longest)  # nominations, and nodes set aside, also end with time
            choice = None if self._state.awaits_victims(pod) else await self._choose(pod)
        if choice is None or manager.pod(pod.key, pod.uid) is None:
            return
        if self.is_news(pod, (choice.result, choice.node, choice.busy)) and choice.victims and not self._executor:
            manager.events.normal(PODS, pod, "PreemptionDryRun", f"{choice.message}, but migration.dryRun is set")
        if choice.result is ChoiceResult.FITS or choice.busy:
            self._await_room(pod, choice, manager.clock() - self.answers[pod.uid][1])
        elif choice.victims and self._executor:
            await self._executor.begin(pod, choice.node)
        elif pod.annotations.get(preemption.CHOOSER) == preemption.OPERATOR:
            await manager.write(annotation(pod, preemption.CHOOSER, preemption.SCHEDULER))

    async def _choose(self, pod: Pod) -> VictimChoice:
        state, alike = self._state, (id(pod.spec), pod.namespace, id(pod.labels))
        until, choice = self._hopeless.get(alike, (0.0, None))
        if choice is not None and self.manager.clock() < until:
            self._queue.add_after(pod.key, _SHARED_SECONDS)
            return choice
        volumes = await state.snapshots.read_volumes(pod)
        choice = await state.choose(pod, await state.usable_nodes(), volumes)
        if choice.result is ChoiceResult.NO_VICTIMS and not pod.spec.has_volume_claims:
            self._hopeless[alike] = self.manager.clock() + _SHARED_SECONDS, choice
        return choice

    def _await_room(self, pod: Pod, choice: VictimChoice, waited: float) -> None:
        """Wait a limited time for room that is coming free, or for another pod to go first. That spares victims."""
        name, settings = choice.node, self._state.settings
        patience = settings.leave_seconds if choice.busy or pod.nominated_node == name else settings.settle_seconds
        if waited < patience:
            self._queue.add_after(pod.key, patience - waited)
        elif (node := self._state.snapshots.node(name)) is not None and (choice.busy or not node.admits(pod)):
            self._state.set_aside(name)
            self._queue.add(pod.key)

    def _answer_extender(self, old: Pod | None, new: Pod | None) -> None:
        """Say who picks the pod's victims. The scheduler is blocked until then, so the search comes afterwards."""
        if new is None or new.node_name:
            return
        chooser = new.annotations.get(preemption.CHOOSER)
        if chooser == preemption.ASKED:
            own = self._executor and new.spec.scheduler_name == self.manager.scheduler_name
            answer = preemption.OPERATOR if own and not self._state.refusal(new) else preemption.SCHEDULER
            self.manager.dispatcher.submit(annotation(new, preemption.CHOOSER, answer))
        elif chooser == preemption.OPERATOR and new.unschedulable and self.wants(new):
            self._queue.wake(new.key)

    def _count_priority(self, old: Pod | None, new: Pod | None) -> None:
        was_on_node = old is not None and old.occupies_node
        if new is not None and new.occupies_node and not was_on_node:
            lowest = all(new.spec.priority < each for each in self._priorities)
            self._priorities[new.spec.priority] += 1
            if lowest:
                self.waiting.add_wanted()
        elif old is not None and was_on_node and not (new and new.occupies_node):
            self._priorities -= collections.Counter([old.spec.priority])

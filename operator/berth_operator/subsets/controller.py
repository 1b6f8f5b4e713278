"""The base of both controllers: which changes lead to a pass, and what one pass hands to the next."""

from abc import abstractmethod
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

from berth_core.apis.subsets import SubsetOwner
from berth_core.objects.nodes import Node, is_ready
from berth_core.objects.pods import Pod
from berth_core.runtime.store import Store
from berth_core.runtime.workqueue import State
from berth_core.scheduling.capacity import NodeEvent
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.framework.removal import is_outage
from berth_operator.subsets.assessment import M
from berth_operator.subsets.failback import FailbackSlots
from berth_operator.subsets.snapshot import NodeFinder

R = TypeVar("R", bound=SubsetOwner)


class ClusterFacts:
    """Gathers the fields of a `SubsetsSnapshot`. Both controllers use one, from `Manager.shared`."""

    def __init__(self, manager: Manager) -> None:
        self._manager, self.slots = manager, FailbackSlots(manager.clock)
        self._changed_at: dict[str, float] = {}
        manager.nodes.subscribe(self._node_changed)  # in a standby too, so that a new leader knows which nodes flap

    def about(self, owner: SubsetOwner, pods: Collection[Pod]) -> dict[str, Any]:
        manager, nodes = self._manager, self._manager.nodes
        lost = {pod.uid for pod in pods if pod.node_name and not is_ready(nodes.get(pod.node_name))}
        return {
            "nodes": NodeFinder(nodes, manager.capacity, self._changed_at),
            "now": manager.now(),
            "migrating": {pod.uid for pod in pods if manager.reserved_room.rooms_for(pod)},
            "lost": lost,
            "outage": bool(lost) and is_outage(nodes.values()),
            "is_taken": partial(self.slots.is_taken, owner.uid),
        }

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new is not None and is_ready(old) != new.ready:
            self._changed_at[new.key] = self._manager.now()
        elif old is not None and new is None:
            self._changed_at.pop(old.key, None)


class SubsetsController(Controller, Generic[R, M]):
    """Reconciles the `objects` by key, and keeps the `memory` of each of their subsets."""

    burst: ClassVar[float]
    """For how many seconds changes gather, so that one pass serves them all."""

    def __init__(self, manager: Manager, objects: Store[R]) -> None:
        super().__init__(manager)
        self.objects, self.slots = objects, manager.shared(ClusterFacts).slots
        self.memory: dict[str, dict[str, M]] = {}
        self._awaiting_room: dict[str, dict[str, M]] = {}

    def start(self) -> None:
        self.objects.subscribe(self._object_changed, replay=True)
        self.manager.pods.subscribe(self._pod_changed)
        self.manager.nodes.subscribe(self._node_changed)
        self.manager.capacity.subscribe(self._node_improved)

    @abstractmethod
    def pod_changed(self, pod: Pod) -> None:
        """Queue the object that the pod belongs to, if any."""

    def changed(self, key: str) -> None:
        """Queue an object after a change to something that it depends on. This does not cut a back-off short."""
        if self.objects.get(key) is not None and self.queue.state(key) is not State.BACKOFF:
            self.queue.add_after(key, self.burst)

    def remember(self, key: str, memory: dict[str, M]) -> None:
        """Keep a pass's memory. Call it with no `await` since the last was read, or a node's event would be lost."""
        self._awaiting_room.pop(key, None)
        if (latest := self.objects.get(key)) is not None and not latest.terminating:
            self.memory[key] = memory
            if any(each.watch.spec or each.awaits_room for each in memory.values()):
                self._awaiting_room[key] = memory

    def forget(self, gone: R) -> None:
        """Drop all that is kept about an object that is deleted or terminating."""
        self.queue.forget(gone.key)
        self.slots.update(gone.uid)
        self.memory.pop(gone.key, None)
        self._awaiting_room.pop(gone.key, None)

    def _object_changed(self, old: R | None, new: R | None) -> None:
        if new is None or new.terminating:
            for gone in filter(None, (old, new)):
                self.forget(gone)
        elif old is None or old.request != new.request:
            self.queue.add(new.key)
        elif not self.manager.dispatcher.busy(new.uid) and old.stored_status != new.stored_status:
            self.changed(new.key)  # someone else wrote the status

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and (new is None or (old.controller, old.labels) != (new.controller, new.labels)):
            self.pod_changed(old)
        if new is not None:
            self.pod_changed(new)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if (node := new or old) is not None and is_ready(old) != is_ready(new) and len(self.objects):
            for pod in self.manager.pods_on_node[node.key]:
                self.pod_changed(pod)

    def _node_improved(self, event: NodeEvent) -> None:
        for key, memory in self._awaiting_room.items():
            for name, subset in memory.items():
                watch = subset.watch.after(event)
                if watch is not subset.watch or (subset.awaits_room and event.opens_for(subset.awaits_room)):
                    memory[name] = replace(subset, watch=watch)
                    self.queue.wake(key, event.cause)

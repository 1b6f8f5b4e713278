"""The one queue of unschedulable pods, and the `RoomMethod`s of making room that it offers each pod to."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

from berth_core.objects.pods import Pod
from berth_core.runtime.workqueue import Backoff, Result, Unschedulable
from berth_core.state import Need
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager

RETRY = Backoff(0.2, 10.0)
_PAUSE = 3  # times the length of a search, so that a queue's searches take at most a quarter of the operator's time


class _ClusterChanged(NamedTuple):
    cause: str = "cluster_changed"


class SearchPacer:
    """Keeps the searches of one queue to a share of the operator's time."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._pause_until = clock, 0.0

    async def pause(self) -> None:
        """Wait until the next search may begin."""
        await asyncio.sleep(self._pause_until - self._clock())

    @contextlib.contextmanager
    def searching(self) -> Iterator[None]:
        """Time a search, so that a pause comes before the next."""
        began = self._clock()
        yield
        now = self._clock()
        self._pause_until = max(self._pause_until, now) + _PAUSE * (now - began)


class RoomMethod(ABC):
    """One way to make room for a waiting pod. Building it adds it to the queue of `WaitingPods`."""

    def __init__(self, manager: Manager) -> None:
        self.manager, self.waiting = manager, manager.shared(WaitingPods)
        self.waiting.methods.append(self)
        self.answers: dict[str, tuple[object, float]] = {}
        """By pod UID: the last search's answer, and since when the searches have given it."""

    @abstractmethod
    def start(self) -> None:
        """Subscribe to what this method alone depends on."""

    @abstractmethod
    def wants(self, pod: Pod) -> bool:
        """Whether the method is open to this unschedulable pod. It is asked at each change, so it must be cheap."""

    @abstractmethod
    async def make_room(self, pod: Pod) -> None:
        """Search for the pod's room, and begin to free it if there is any.

        Every other waiting pod waits for this call, so a search that can take seconds goes to a queue of its own.
        """

    def open_pod(self, key: str) -> Pod | None:
        """The pod, if it is unschedulable, this method wants it, and no node is being freed for it."""
        pod = self.manager.pods.get(key)
        return pod if pod and pod.unschedulable and self.wants(pod) and not self.manager.locked_nodes[pod.uid] else None

    def is_news(self, pod: Pod, answer: object) -> bool:
        """Remember a search's answer, and return whether it differs from the last for this pod."""
        if self.answers.get(pod.uid, (None,))[0] == answer or self.manager.pod(pod.key, pod.uid) is None:
            return False
        self.answers[pod.uid] = answer, self.manager.clock()
        return True


class WaitingPods(Controller):
    """Offers each unschedulable pod to the methods, highest priority first, and again when the cluster changes."""

    name = "preemptors"  # a released metric label
    needs, workers, unschedulable_backoff = (Need.TOPOLOGIES_IF_ANY,), 1, RETRY

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self.methods: list[RoomMethod] = []
        self.pacer = SearchPacer(manager.clock)

    def start(self) -> None:
        for method in self.methods:
            method.start()
        self.manager.pods.subscribe(self._pod_changed, replay=True)
        self.manager.capacity.subscribe(self.queue.announce)
        self.manager.topologies.subscribe(self.cluster_changed)

    def priority_of(self, key: str) -> int:
        return pod.spec.priority if (pod := self.manager.pods.get(key)) else 0

    async def reconcile(self, key: str) -> Result:
        await self.pacer.pause()
        await self._offer(key)
        return Unschedulable() if self._wanted_by(self.manager.pods.get(key)) else None

    async def _offer(self, key: str) -> None:
        """Offer the pod to each method in turn. One that fails does not keep it from the rest."""
        errors = []
        for method in self.methods:
            try:
                if pod := method.open_pod(key):
                    await method.make_room(pod)
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def cluster_changed(self, *_: object) -> None:
        """Search again for every pod, once its backoff has passed."""
        self.queue.announce(_ClusterChanged())

    def add_wanted(self) -> None:
        """Queue every pod that a method wants. Call it when more pods may be wanted, though none has changed."""
        for pod in self.manager.pods_on_node[""]:
            self._pod_changed(None, pod)

    def _wanted_by(self, pod: Pod | None) -> list[RoomMethod]:
        return [method for method in self.methods if method.wants(pod)] if pod and pod.unschedulable else []

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and (new is None or (new.node_name and not old.node_name)):
            self.queue.forget(old.key)
            for method in self.methods:
                method.answers.pop(old.uid, None)
        elif new is not None and (methods := self._wanted_by(new)) and methods != self._wanted_by(old):
            self.queue.add(new.key, new.spec.priority)

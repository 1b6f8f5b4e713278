"""What the operator gives its controllers: the cluster's state, and the means to write."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Protocol

from berth_core.kube import writes
from berth_core.kube.client import Api
from berth_core.kube.dispatcher import Dispatcher
from berth_core.kube.events import Recorder
from berth_core.kube.resources import Resource
from berth_core.kube.writes import Lane, Write
from berth_core.objects.records import Document, Encoded, Record
from berth_core.runtime.informer import Informer, Reflector
from berth_core.runtime.store import R
from berth_core.state import ClusterState, Need
from berth_operator.framework import custom_resources
from berth_operator.framework.custom_resources import CustomResourceStore


class _Runnable(Protocol):
    def start(self) -> None: ...

    async def run(self) -> NoReturn: ...


class Manager(ClusterState):
    """The operator's cluster state, with its controllers. A store shows each of its patches once that is done."""

    def __init__(
        self,
        api: Api,
        dispatcher: Dispatcher,
        *,
        namespace: str,
        scheduler_name: str,
        now: Callable[[], float] = time.time,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__(api, namespace=namespace, scheduler_name=scheduler_name)
        self.dispatcher = dispatcher
        self.now, self.clock = now, clock
        """The time of day, for what is stored; and a clock that never jumps, for timers."""
        self.events = Recorder(dispatcher, "berth-operator")
        self.custom_resources: dict[Resource, CustomResourceStore[Any]] = {}
        """The stores that kopf keeps current."""
        self._controllers: list[_Runnable] = []
        self.need(Need.PODS)

    def add(self, controller: _Runnable) -> None:
        self._controllers.append(controller)

    async def lead(self) -> None:
        """Run the controllers until cancelled. Call it once the stores are synced and this replica leads."""
        for controller in self._controllers:
            controller.start()
        async with asyncio.TaskGroup() as tasks:
            for controller in self._controllers:
                tasks.create_task(controller.run())

    async def write(self, write: Write) -> bool:
        """Send a write, and wait until it is stored. False if its object is gone; raises `ApiError` if it fails."""
        outcome = await self.dispatcher.submit(write)
        if not outcome.gone:
            outcome.require()
        return not outcome.gone

    async def patch(self, resource: Resource, record: Record, body: Document, *, if_unchanged: bool = False) -> None:
        """Send an urgent merge patch, as `write` does."""
        await self.write(writes.patch(resource, record, body, lane=Lane.URGENT, if_unchanged=if_unchanged))

    def _new_informer(self, resource: Resource, decode: Callable[[Encoded], R], label: str) -> Informer[R]:
        informer: Informer[R]
        if resource in custom_resources.HANDLED:
            informer = self.custom_resources[resource] = CustomResourceStore(self.api, resource, decode)
        else:
            informer = super()._new_informer(resource, decode, label)
        self.dispatcher.track(informer)
        return informer

    def _reflector(self, informers: Sequence[Informer[Any]]) -> Reflector:
        store = self.custom_resources.get(informers[0].resource)
        return super()._reflector(informers) if store is None else store.lister

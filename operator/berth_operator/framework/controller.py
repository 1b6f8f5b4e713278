"""The base class of every control loop in the operator.

To add a controller, subclass `Controller` in its feature's folder, and build it in that feature's `handlers.set_up`:

    class Labeller(Controller):
        name, needs = "labeller", (Need.PODS,)

        def start(self) -> None:
            self.watch(self.manager.pods, lambda pod: [pod.key])

        async def reconcile(self, key: str) -> Result: ...
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar, NoReturn

from berth_core.runtime import workers
from berth_core.runtime.store import R, Store
from berth_core.runtime.workqueue import Backoff, Result, WorkQueue, namespace_in
from berth_core.state import Need
from berth_operator.framework.manager import Manager
from berth_operator.framework.waits import Waits


class Controller(ABC):
    """A work queue of keys, and the function that reconciles one key.

    Every replica builds it before anything is listed. The manager starts it once the stores are synced and this
    replica leads, so a listener that `start` subscribes never runs in a standby.
    """

    name: ClassVar[str]
    """The label `queue` of its metrics."""
    needs: ClassVar[tuple[Need, ...]] = ()
    """The shared stores that it reads. A store of its own comes from `manager.informer`."""
    error_backoff: ClassVar[Backoff] = Backoff(0.05, 10.0)
    """The delay after an exception or a `Requeue`."""
    unschedulable_backoff: ClassVar[Backoff] = Backoff()
    """The least delay after `Unschedulable`, however soon a cluster event comes."""
    workers = 16
    """How many keys it reconciles at once."""

    def __init__(self, manager: Manager) -> None:
        self.manager = manager
        self.queue = WorkQueue(
            self.name,
            clock=manager.clock,
            error_backoff=self.error_backoff,
            unschedulable_backoff=self.unschedulable_backoff,
            namespace_of=self.namespace_of,
            priority_of=self.priority_of,
        )
        self.waits = Waits(self.queue.wake)
        manager.need(*self.needs)
        manager.add(self)

    @abstractmethod
    def start(self) -> None:
        """Subscribe to the stores, and queue the keys of the objects that exist. No key of any controller has run."""

    @abstractmethod
    async def reconcile(self, key: str) -> Result:
        """Bring one key's object closer to what it should be. After an exception it runs again, with backoff.

        A deadline that must be kept however the run ends goes to `queue.add_after`.
        """

    def namespace_of(self, key: str) -> str:
        """The namespace whose share of the workers the key uses."""
        return namespace_in(key)

    def priority_of(self, key: str) -> int:
        """The rank of a key that enters the queue. The highest runs first."""
        return 0

    def watch(self, store: Store[R], keys_of: Callable[[R], Iterable[str]]) -> None:
        """Queue the keys that each record concerns: now, and whenever it is added, changed or deleted."""

        def changed(old: R | None, new: R | None) -> None:
            for record in filter(None, (old, new)):
                for key in keys_of(record):
                    self.queue.add(key)

        store.subscribe(changed, replay=True)

    async def run(self) -> NoReturn:
        """Reconcile the queue's keys until cancelled."""

        async def reconcile(key: str) -> Result:
            self.waits.clear(key)
            return await self.reconcile(key)

        await workers.work(self.queue, reconcile, workers=self.workers)

"""What a filter plugin is given, and what it implements. Plugins let other features restrict a pod's nodes."""

from collections.abc import Callable
from typing import Protocol

from berth_core.kube.client import Api
from berth_core.kube.dispatcher import Dispatcher
from berth_core.ledger.ledger import Ledger
from berth_core.objects.pods import Pod
from berth_core.state import ClusterState, Need


class Restriction(Protocol):
    """Where one pod may go. It serves one call, with no await in between, so it may keep what it works out."""

    @property
    def may_preempt(self) -> bool:
        """False gives the pod no preemption candidates."""

    @property
    def only(self) -> str | None:
        """The one node that it may allow; empty for none, and None if it may allow several."""

    def refusal(self, node_name: str) -> str | None:
        """None allows the node. The text enters the pod's status, so it must not vary between attempts."""


class FilterPlugin:
    """A filter beside the NUMA filter. It is built from the `Handle` before anything is listed."""

    def restriction(self, pod: Pod) -> Restriction | None:
        """Asked once per filter, bind, preempt and wake-up. None, the usual answer, allows every node."""
        raise NotImplementedError

    async def catch_up(self, pod: Pod) -> None:
        """Awaited first in filter, in case the watches are behind the scheduler's. It must usually return at once."""

    def assume(self, pod: Pod, node_name: str) -> None:
        """The pod passed every check, with no await since, and its binding is about to be sent."""

    def forget(self, pod: Pod) -> None:
        """That binding failed."""


class Handle(ClusterState):
    """The extender's cluster state, with the means to write. Its stores are synced before any verb is served."""

    def __init__(self, api: Api, dispatcher: Dispatcher, *, namespace: str, scheduler_name: str) -> None:
        super().__init__(api, namespace=namespace, scheduler_name=scheduler_name)
        self.dispatcher, self.ledger = dispatcher, Ledger()
        self.on_restrictions_lifted: list[Callable[[], None]] = []
        self.need(Need.PODS, Need.TOPOLOGIES)

    def restrictions_lifted(self) -> None:
        """A plugin calls this when it may now allow what it refused, to have those pods tried again."""
        for listener in self.on_restrictions_lifted:
            listener()

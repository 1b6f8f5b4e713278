"""Opens a locked node after a few seconds, and from then on keeps only the room that the waiting pod needs.

Berth's extender keeps that room by zone. The default scheduler keeps it by totals, for a nomination pod.
"""

import logging
from collections.abc import Collection

from berth_core.apis import nominations
from berth_core.apis.config.reservation import ReservationSettings
from berth_core.apis.nominations import DEFAULT_SCHEDULER
from berth_core.kube import reading, writes
from berth_core.kube.client import ApiError
from berth_core.kube.resources import PODS
from berth_core.kube.writes import Lane
from berth_core.objects import pods
from berth_core.objects.pods import Pod
from berth_core.objects.records import key_of
from berth_operator.framework.locks import NodeLock
from berth_operator.framework.manager import Manager
from berth_operator.framework.waits import Timers

log = logging.getLogger(__name__)
CLOSED_SECONDS = 3.0
"""How long a node stays closed at least: enough for the last check and for quick victims."""


class NodeOpener:
    """Opens the nodes that one kind of lock has closed."""

    def __init__(self, manager: Manager, lock: NodeLock, settings: ReservationSettings) -> None:
        self._manager, self._lock, self._settings = manager, lock, settings

    async def advance(self, node: str, pod: Pod, leaving: Collection[str], waited: Timers) -> float | None:
        """Take the next step for the node that is locked for the pod. Returns the seconds until another is due."""
        manager, lock = self._manager, self._lock
        nomination = manager.pods.get(key_of(manager.namespace, nominations.name_for(pod.uid)))
        # The default scheduler would keep its own waiting pod out of the nomination pod's room.
        in_own_way = pod.spec.scheduler_name == DEFAULT_SCHEDULER != manager.scheduler_name
        if in_own_way and leaving and not any(each.uid in leaving for each in manager.pods_on_node[node]):
            if nomination is not None:
                await lock.close(node, pod.uid)
                if settling := lock.settles_in(node):
                    return settling
                await manager.write(writes.delete(PODS, nomination))
        elif not lock.is_closed(node) or lock.age(node) >= CLOSED_SECONDS:
            try:
                await self._nominate(node, pod, nomination, leaving)
            except ApiError as error:  # the node must open all the same
                log.warning("the default scheduler may give away the room of %r on %s: %s", pod.key, node, error)
            if (left := lock.settle_seconds - waited("nomination")) > 0:
                return left
        if not lock.is_closed(node):
            return None
        if (left := CLOSED_SECONDS - lock.age(node)) > 0:
            return left
        await lock.open(node, pod.uid)
        return None

    async def _nominate(self, node: str, pod: Pod, nomination: Pod | None, leaving: Collection[str]) -> None:
        manager = self._manager
        if nomination is None:
            if (found := await reading.whole(manager.api, PODS, pod)) is None:
                return
            priority_class = found.document["spec"].get("priorityClassName")
            document = nominations.document(pod, priority_class, node, manager.namespace, self._settings.image)
            outcome = await manager.dispatcher.submit(writes.create(PODS, document))
            if outcome.error is not None and outcome.error.reason == "AlreadyExists":
                return  # the watch is about to show it
            outcome.require()
            nomination = pods.decode(outcome.reply)
        # Where the extender serves the default scheduler, it keeps the room alone.
        nominated = "" if manager.scheduler_name == DEFAULT_SCHEDULER else node
        annotations = nominations.annotations(node, leaving)
        if nomination.nominated_node != nominated or not annotations.items() <= nomination.annotations.items():
            body = {"metadata": {"annotations": annotations}, "status": {"nominatedNodeName": nominated}}
            await manager.write(writes.patch(PODS, nomination, body, subresource="status", lane=Lane.URGENT))

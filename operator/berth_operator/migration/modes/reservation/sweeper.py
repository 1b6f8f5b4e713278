"""Deletes the placeholders that are left when migration is switched off."""

from berth_core.apis import reservation
from berth_core.kube import writes
from berth_core.kube.resources import PODS
from berth_core.objects.pods import Pod
from berth_operator.framework.controller import Controller


class PlaceholderSweeper(Controller):
    """Reconciles pods. It runs in place of `Reservations`, as no job will use the room that they hold."""

    name, workers = "placeholders", 4

    def start(self) -> None:
        self.watch(self.manager.pods, lambda pod: [pod.key] if self._is_left(pod) else ())

    async def reconcile(self, key: str) -> None:
        if (pod := self.manager.pods.get(key)) is not None and self._is_left(pod):
            await self.manager.write(writes.delete(PODS, pod))

    def _is_left(self, pod: Pod) -> bool:
        return reservation.is_placeholder(pod, self.manager.namespace) and not pod.terminating

"""Releases the gated pods that no spread claims, as they are. It runs even while the controller is off."""

from collections.abc import Callable

from prometheus_client import Counter, Gauge

from berth_core.apis.workloadspread import names
from berth_core.apis.workloadspread.names import Release
from berth_core.kube.resources import PODS
from berth_core.objects.pods import Pod
from berth_core.runtime.workqueue import RequeueAfter, Result
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.workloadspread import pod_patch

RELEASES = Counter("berth_workloadspread_releases_total", "Pods whose gate was lifted.", ["how"])
GATED = Gauge("berth_workloadspread_gated_pods", "Pods that wait at the gate.")
OLDEST = Gauge("berth_workloadspread_oldest_gated_seconds", "The age of the oldest pod that waits at the gate.")
for _how in Release:
    RELEASES.labels(_how)
_LOOK_AGAIN = 1.0


class UnclaimedPods(Controller):
    """Looks at every gated pod until its gate is lifted, so that no change to a spread or its target can strand one.

    `claimed` says whether a spread will release the pod. A pod first gets `patience` seconds to be claimed.
    """

    name = "unclaimed_pods"

    def __init__(self, manager: Manager, patience: float, claimed: Callable[[Pod], bool]) -> None:
        super().__init__(manager)
        self._patience, self._claimed = patience, claimed
        gated = manager.pods.index(lambda pod: (names.GATE,) if names.is_gated(pod) else ())
        GATED.set_function(lambda: len(gated[names.GATE]))
        OLDEST.set_function(lambda: max((manager.now() - pod.created for pod in gated[names.GATE]), default=0))

    def start(self) -> None:
        self.manager.pods.subscribe(self._pod_changed, replay=True)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is None and new is not None and names.is_gated(new):
            self.queue.add_after(new.key, self._patience if new.controller else 0)

    async def reconcile(self, key: str) -> Result:
        pod = self.manager.pods.get(key)
        if pod is None or not names.is_gated(pod):
            return None
        if self._claimed(pod):
            return RequeueAfter(_LOOK_AGAIN)
        await self.manager.patch(PODS, pod, pod_patch.released(pod.gates, Release.UNCLAIMED), if_unchanged=True)
        RELEASES.labels(Release.UNCLAIMED).inc()
        return None

"""The pods that controllers have yet to create. A surge must leave them their room in a quota."""

from collections.abc import Callable, Iterable

from berth_core.kube.resources import JOBS, REPLICA_SETS, STATEFUL_SETS
from berth_core.objects.pods import Pod
from berth_core.objects.workloads import WorkloadObject
from berth_core.owners import Owners


class MissingPods:
    """Counts what each controller lacks. It remembers a pod of each, to know the size of those that have left."""

    def __init__(self, owners: Owners) -> None:
        self._owners, self._samples = owners, dict[str, Pod]()
        self._stores = [owners.stores[kind] for kind in (REPLICA_SETS, STATEFUL_SETS, JOBS)]
        self._wanting = [store.index(lambda each: (each.namespace,) if each.replicas else ()) for store in self._stores]

    def follow(self, changed: Callable[[], None]) -> None:
        """Have `changed` called whenever a controller wants fewer pods."""

        def if_fewer(old: WorkloadObject | None, new: WorkloadObject | None) -> None:
            if old is not None and (new.replicas if new else 0) < old.replicas:
                changed()

        for store in self._stores:
            store.subscribe(if_fewer)

    def among(self, namespaces: Iterable[str]) -> dict[str, list[tuple[Pod, int]]]:
        """By namespace, a pod of each controller that lacks some, with how many. Other namespaces are forgotten."""
        earlier, self._samples = self._samples, {}
        found: dict[str, list[tuple[Pod, int]]] = {}
        for controller in (each for name in namespaces for index in self._wanting for each in index[name]):
            pods = [pod for pod in self._owners.pods_of(controller) if not pod.finished]
            if sample := max(pods, key=lambda pod: pod.created, default=earlier.get(controller.uid)):
                self._samples[controller.uid] = sample
                if number := _to_create(controller, [pod for pod in pods if pod.active]):
                    found.setdefault(controller.namespace, []).append((sample, number))
        return found


def _to_create(controller: WorkloadObject, active: list[Pod]) -> int:
    """How many pods the controller lacks. One that creates them in order gets no further than a pod that is stuck."""
    if controller.in_order and any(pod.unschedulable or (pod.restarted and not pod.ready) for pod in active):
        return 0
    return max(0, controller.replicas - len(active))

"""The pods that controllers have lost and have yet to create again. A surge must leave them their room in a quota."""

from collections.abc import Callable, Iterable

from berth_core.kube.resources import JOBS, REPLICA_SETS, STATEFUL_SETS
from berth_core.objects.pods import Pod
from berth_core.objects.workloads import WorkloadObject
from berth_core.owners import Owners


class MissingPods:
    """Counts the pods that each controller has lost, from one plan to the next.

    A pod that a controller never had does not count, as whatever keeps it from being created may last.
    """

    def __init__(self, owners: Owners) -> None:
        self._owners = owners
        self._stores = [owners.stores[kind] for kind in (REPLICA_SETS, STATEFUL_SETS, JOBS)]
        self._wanting = [store.index(lambda each: (each.namespace,) if each.replicas else ()) for store in self._stores]
        self._had: dict[str, tuple[Pod, int]] = {}
        """By a controller's UID, its newest pod, and the most pods that it has had of those that it wants."""

    def follow(self, changed: Callable[[], None]) -> None:
        """Have `changed` called whenever a controller wants fewer pods."""

        def if_fewer(old: WorkloadObject | None, new: WorkloadObject | None) -> None:
            if old is not None and (new.replicas if new else 0) < old.replicas:
                changed()

        for store in self._stores:
            store.subscribe(if_fewer)

    def among(self, namespaces: Iterable[str]) -> dict[str, list[tuple[Pod, int]]]:
        """By namespace, a pod of each controller that misses some, with how many. Other namespaces are forgotten."""
        earlier, self._had = self._had, {}
        found: dict[str, list[tuple[Pod, int]]] = {}
        for controller in (each for name in namespaces for index in self._wanting for each in index[name]):
            pods = [pod for pod in self._owners.pods_of(controller) if not pod.finished]
            sample, most = earlier.get(controller.uid, (None, 0))
            if (sample := max(pods, key=lambda pod: pod.created, default=sample)) is None:
                continue
            most = min(controller.replicas, max(most, len(pods)))
            self._had[controller.uid] = sample, most
            is_stuck = controller.in_order and any(pod.unschedulable for pod in pods)
            if (number := most - sum(pod.active for pod in pods)) > 0 and not is_stuck:
                found.setdefault(controller.namespace, []).append((sample, number))
        return found

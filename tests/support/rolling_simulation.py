"""The simulation, with Deployments that keep to their strategy's limits, and scale their ReplicaSets in proportion."""

from types import SimpleNamespace

from berth_core.apis import counts
from berth_core.apis.uniteddeployment import kinds
from tests.support.united_simulation import Simulation


class RollingSimulation(Simulation):
    """`scaled_away` counts the ready pods that scale-downs have removed. Pods in `broken` never turn ready."""

    def __init__(self, *args, **kwargs):
        self.scaled_away, self.broken, self._replica_sets = 0, set(), {}
        super().__init__(*args, **kwargs)

    def _advance(self, pod):
        if pod.name in self.broken:
            pod.since = self.now
        super()._advance(pod)

    def _as_deployment(self, workload, newest):
        spec, sets = workload["spec"], self._replica_sets.setdefault(workload["metadata"]["uid"], {})
        rolling, replicas = kinds.dig(spec, ("strategy", "rollingUpdate")) or {}, spec["replicas"]
        surge = counts.rounded_up(rolling.get("maxSurge", "25%"), replicas)
        unavailable = max(counts.hundredths(rolling.get("maxUnavailable", "25%"), replicas) // 100, not surge)
        most = replicas and replicas + surge
        sets.setdefault(newest, SimpleNamespace(workload=workload, hash=newest, size=0, sized_for=most))
        # The controller takes one step for each change that it sees, and sees several in a second.
        for _ in range(3):
            active = [each for each in sets.values() if each.size]
            if scales := any(each.sized_for != most for each in active):
                _scale(active, replicas, most)
            elif not spec.get("paused"):
                self._roll(sets[newest], active, replicas, most, replicas - unavailable)
            for each in sets.values():
                each.sized_for = most
                self._sync(each, scales)

    def _roll(self, new, active, replicas, most, fewest):
        total, old = sum(each.size for each in active), [each for each in active if each is not new]
        if (size := min(replicas, new.size + max(0, most - total))) != new.size:
            new.size = size
            return
        ready = {each.hash: min(each.size, sum(pod.ready for pod in self._pods_of(each))) for each in (new, *old)}
        if (removable := total - fewest - (new.size - ready[new.hash])) > 0:
            _take(old, removable, lambda each: each.size - ready[each.hash])
            _take(old, sum(ready.values()) - fewest, lambda each: each.size)

    def _pods_of(self, replica_set):
        uid = replica_set.workload["metadata"]["uid"]
        return [pod for pod in self.running() if (pod.workload, pod.hash) == (uid, replica_set.hash)]

    def _sync(self, replica_set, scales):
        own = sorted(self._pods_of(replica_set), key=lambda pod: (bool(pod.node), pod.ready, int(pod.cost or 0)))
        for pod in own[: max(0, len(own) - replica_set.size)]:
            self.scaled_away += scales and pod.ready
            self._end(pod)
        name = f"{replica_set.workload['metadata']['name']}-{replica_set.hash}"
        owner, labels = {"kind": "ReplicaSet", "name": name, "uid": name}, {"pod-template-hash": replica_set.hash}
        for _ in range(replica_set.size - len(own)):
            self._create(f"{name}-{next(self._versions)}", replica_set.workload, owner, labels)


def _scale(active, replicas, most):
    """Gives each ReplicaSet its share of the new size, and the largest what rounding leaves."""
    largest = max(active, key=lambda each: each.size)
    for each in active:
        each.size = int(each.size * most / each.sized_for + 0.5)
    wanted = most if len(active) > 1 else replicas
    largest.size = max(0, largest.size + wanted - sum(each.size for each in active))


def _take(replica_sets, count, most_of):
    for each in replica_sets:
        taken = max(0, min(count, most_of(each)))
        each.size -= taken
        count -= taken

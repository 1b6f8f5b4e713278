"""A stand-in for Karpenter: it adds nodes for Pending pods, removes empty ones and packs pods together."""

import contextlib
import itertools
import threading
import time

from berth_core.kube.client import ApiError

POOL = "karpenter.sh/capacity-type"
PODS_A_NODE = 3
_DISRUPTED = {"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}
_IDLE = 5


class PoolAutoscaler:
    """Serves one namespace's pods of one CPU, in the pools that are `open`. A node joins `delay` s after its launch."""

    def __init__(self, cluster, kube, *open, delay):
        self._cluster, self._kube, self.open, self.delay = cluster, kube, set(open), delay
        self.launched, self.evicted = [], []
        self._nodes, self._coming, self._nominated, self._empty_since = {}, {}, set(), {}
        self._numbers, self._stop, self._thread = (
            itertools.count(),
            threading.Event(),
            threading.Thread(target=self._run),
        )

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        assert self._thread.is_alive()
        self._stop.set()
        self._thread.join()

    def _run(self):
        while not self._stop.wait(0.5):
            for name, (pool, at) in list(self._coming.items()):
                if at <= time.monotonic():
                    self._cluster.add_node(name, cpu=PODS_A_NODE, labels={POOL: pool})
                    self._nodes[name] = self._coming.pop(name)[0]
            pods = [pod for pod in self._kube.list("Pod") if "deletionTimestamp" not in pod["metadata"]]
            on = {name: [pod for pod in pods if pod["spec"].get("nodeName") == name] for name in self._nodes}
            for pool in list(self.open):
                waiting = [pod for pod in pods if _waits_for(pod, pool)]
                (self._provision if waiting else self._consolidate)(pool, waiting, on)

    def _free(self, pool, on):
        return {name: PODS_A_NODE - len(pods) for name, pods in on.items() if self._nodes.get(name) == pool}

    def _provision(self, pool, waiting, on):
        room = sum(self._free(pool, on).values()) + PODS_A_NODE * [each for each, _ in self._coming.values()].count(
            pool
        )
        for _ in range(room, len(waiting), PODS_A_NODE):
            self._coming[f"{pool}-{next(self._numbers)}"] = pool, time.monotonic() + self.delay
            self.launched.append(pool)
        for meta in (pod["metadata"] for pod in waiting if pod["metadata"]["uid"] not in self._nominated):
            self._nominated.add(meta["uid"])
            about = {"kind": "Pod"} | {key: meta[key] for key in ("namespace", "name", "uid")}
            event = {"metadata": {"name": meta["uid"]}, "involvedObject": about, "reason": "Nominated"}
            self._kube.create({"kind": "Event"} | event)

    def _consolidate(self, pool, _, on):
        free, now = self._free(pool, on), time.monotonic()
        for name in free:
            self._empty_since[name] = now if on[name] else self._empty_since.get(name, now)
            if now - self._empty_since[name] > _IDLE:
                self._remove(name, ())
                return
            if on[name] and len(on[name]) <= sum(room for other, room in free.items() if other != name and on[other]):
                self._remove(name, on[name])
                return

    def _remove(self, name, pods):
        self._kube.patch("Node", name, {"spec": {"taints": [_DISRUPTED]}})
        self._stop.wait(0.5)
        for pod in (each["metadata"]["name"] for each in pods):
            with contextlib.suppress(ApiError):  # it has gone by itself
                eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
                self._kube.request("POST", self._kube.path("Pod", pod, "eviction"), eviction)
                self.evicted.append(pod)
        self._kube.delete("Node", name)
        del self._nodes[name]


def _waits_for(pod, pool):
    refused = any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", ()))
    return refused and f"'{pool}'" in str(pod["spec"].get("affinity"))

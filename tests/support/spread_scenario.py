"""A Deployment at 70/30 through all that a spread promises, with the operator killed in the middle of each step."""

from collections import Counter

from berth_core.apis import surge
from berth_core.apis.workloadspread import names
from tests.support.spread import is_ready, reaches, scale, settles, spread, workload
from tests.support.waiting import wait_until


def most_at_once(recorder, subset):
    """The most live pods of one revision that a subset ever had."""
    most, live = 0, {}
    for change, pod in recorder.events:
        meta = pod["metadata"]
        live.pop(meta["uid"], None)
        if change != "DELETED" and "deletionTimestamp" not in meta and meta["labels"].get(names.SUBSET) == subset:
            live[meta["uid"]] = meta["labels"]["pod-template-hash"]
            most = max(most, *Counter(live.values()).values())
    return most


def fewest_ready(recorder, replicas):
    """From when all were first Ready, as a recording begins by listing them one by one."""
    ready = [sum(map(is_ready, pods.values())) for pods in recorder.snapshots()]
    return min(ready[ready.index(replicas) :])


class Scenario:
    """`spot` and `demand` map a pool's name, as `spread.pool_of` gives it, to its nodes. `kill` ends the leader."""

    def __init__(self, kube, kill, *, spot, demand, patience=180):
        self._kube, self._kill, self._patience = kube, kill, patience
        ((self._spot, self._spot_nodes),), ((self._demand, self._demand_nodes),) = spot.items(), demand.items()

    def play(self, *, gated=True):
        self._burst(gated)
        scale(self._kube, 30)
        self._settles(21, 9)
        self._roll_out()
        self._scale_down()
        assert self._kube.list("PodMigrationJob", labels=f"{names.FAILBACK_OF}={self._spread['metadata']['uid']}") == []
        self._turn_adaptive()
        try:
            self._cordon(True)
            self._fail_over()
            self._fail_back()
        finally:
            self._cordon(False)

    def _burst(self, gated):
        with self._kube.record("Pod") as seen:
            self._kube.create(spread(*self._subsets(maxReplicas="30%")))
            self._kube.create(workload(200, gated=gated, pod={"volumes": [{"name": "a", "emptyDir": {}}]}))
            self._kill_at(seen, lambda _, pod: names.RELEASED in pod["metadata"].get("annotations", {}))
            self._settles(140, 60)
        assert (most_at_once(seen, "spot"), most_at_once(seen, "demand")) == (140, 60)
        assert not [pod for change, pod in seen.events if change == "DELETED"]

    def _scale_down(self):
        before = self._names()
        with self._kube.record("Pod") as seen:
            scale(self._kube, 10)
            self._kill_at(seen, lambda change, pod: change == "DELETED" or "deletionTimestamp" in pod["metadata"])
            self._settles(7, 3)
        assert {pod["metadata"]["name"] for _, pod in seen.events} == before

    def _roll_out(self):
        before = self._names()
        with self._kube.record("Pod") as seen:
            self._kube.patch("Deployment", "web", {"spec": {"template": {"metadata": {"labels": {"release": "2"}}}}})
            self._kill_at(seen, lambda _, pod: {"release", names.SUBSET} <= pod["metadata"]["labels"].keys())
            self._wait(lambda: not before & self._names())
            self._settles(21, 9)
        assert (most_at_once(seen, "spot"), most_at_once(seen, "demand")) == (21, 9)
        assert len({pod["metadata"]["name"] for _, pod in seen.events} - before) == 30

    def _turn_adaptive(self):
        adaptive = {"rescheduleCriticalSeconds": 2, "failback": {"afterSeconds": 0, "deleteEmptyDirData": True}}
        self._kube.patch("WorkloadSpread", "web", {"spec": spread(*self._subsets(), adaptive=adaptive)["spec"]})
        counted = ("name", "replicas", "missingReplicas")
        self._wait(
            lambda: [[each[key] for key in counted] for each in self._spread["status"]["subsetStatuses"]],
            equals=[["spot", 7, 0], ["demand", 3, -1]],
        )

    def _fail_over(self):
        with self._kube.record("Pod") as seen:
            self._kube.delete_all("Pod", labels=f"{names.SUBSET}=spot")
            self._kill_at(seen, lambda change, pod: change == "DELETED" and "nodeName" not in pod["spec"])
            self._settles(0, 10)
        assert most_at_once(seen, "spot") == 7

    def _fail_back(self):
        with self._kube.record("Pod") as seen:
            self._cordon(False)
            self._kill_at(seen, lambda _, pod: surge.REPLACEMENT in pod["metadata"]["labels"])
            self._settles(7, 3)
        assert (fewest_ready(seen, 10), most_at_once(seen, "spot")) == (10, 7)
        reaches(self._kube, "Balanced", "AsSpecified")

    def _subsets(self, **demand):
        def on(nodes):
            term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": nodes}]}
            return {"requiredNodeSelectorTerm": term}

        return [
            {"name": "spot", "maxReplicas": "70%"} | on(self._spot_nodes),
            {"name": "demand"} | demand | on(self._demand_nodes),
        ]

    @property
    def _spread(self):
        return self._kube.get("WorkloadSpread", "web")

    def _names(self):
        return {pod["metadata"]["name"] for pod in self._kube.list("Pod")}

    def _cordon(self, cordoned):
        for node in self._spot_nodes:
            self._kube.patch("Node", node, {"spec": {"unschedulable": cordoned}})

    def _wait(self, probe, **more):
        wait_until(probe, timeout=self._patience, every=0.2, **more)

    def _kill_at(self, recorder, has_begun):
        wait_until(lambda: any(has_begun(*event) for event in recorder.events), timeout=self._patience, every=0.01)
        self._kill()

    def _settles(self, spot, demand):
        wanted = {pool: count for pool, count in ((self._spot, spot), (self._demand, demand)) if count}
        settles(self._kube, wanted, timeout=self._patience)
        reaches(self._kube, "Ready", "PodsPlaced", timeout=self._patience)

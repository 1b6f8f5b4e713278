"""What many UnitedDeployments or jobs at once cost in CPU, against a tenth as many. A real control plane, run once."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.figures import Figure, Run
from benchmarks.support import rig
from berth_core.kube.resources import DEPLOYMENTS, LEASES, MIGRATION_JOBS, PODS, UNITED_DEPLOYMENTS
from berth_core.objects.records import Document
from tests.support.cluster import Cluster
from tests.support.scale import fleet
from tests.support.waiting import wait_until

UNITED, JOBS = 2000, 1000
_REPLICAS, _PODS_ON_A_NODE = 10, 20
_ELECTING = {"leaderElection": {"enabled": True}}
# The default limits on how many pods move at once stay. Those on the rate would only add idle time.
_UNTHROTTLED = {"evictQPS": 1000, "evictBurst": 100, "objectLimiters": {"workload": {"duration": "0"}}}
Costs = dict[str, float]
"""CPU seconds by role, and under `_LOST` how often the lease was lost."""
_LOST = "leases lost"


def measure(run: Run) -> list[Figure]:
    floods = (("UnitedDeployments", UNITED, _united), ("ReservationFirst jobs", JOBS, _jobs))
    return [figure for name, count, flood in floods for figure in _compare(name, run.scaled(count), flood)]


def _compare(name: str, count: int, flood: Callable[[int], Costs]) -> Iterator[Figure]:
    tenth = max(1, count // 10)
    few, many = flood(tenth), flood(count)
    yield Figure(measure=f"{count:,} {name}: {_LOST}", unit="", samples=[few.pop(_LOST) + many.pop(_LOST)])
    costs = {f"the {role}'s CPU": (many[role], few[role]) for role in many}
    if len(costs) > 1:
        costs["Berth's CPU in all"] = sum(many.values()), sum(few.values())
    for what, (seconds, baseline) in costs.items():
        yield Figure(
            measure=f"{count:,} {name}: {what}",
            unit="s",
            samples=[seconds],
            baseline=f"{tenth:,}",
            baseline_samples=[baseline],
        )


def _united(count: int) -> Costs:
    """Until each has its Deployment and a status."""
    parts = dict.fromkeys(("controller_manager", "scheduler", "simulator", "extender"), False)
    with Cluster(settings=_ELECTING, **parts) as cluster:
        cluster.start()
        with _metered(cluster, "operator") as costs:
            _create(cluster, (fleet.united(f"web-{number}", "steady") for number in range(count)))
            _until(cluster, lambda: sum(map(_observed, cluster.kube.list(UNITED_DEPLOYMENTS))), count)
            _until(cluster, lambda: len(cluster.kube.list(DEPLOYMENTS)), count)
    return costs


def _observed(united: Document) -> bool:
    return united.get("status", {}).get("observedGeneration", 0) > 0


def _jobs(count: int) -> Costs:
    """Until each has succeeded. Every pod moves, and the nodes and workloads grow with their number."""
    with Cluster(settings=_ELECTING | {"migration": _UNTHROTTLED}, scheduler=False) as cluster:
        cluster.start()
        for number in range(max(2, 1 + count // _PODS_ON_A_NODE)):  # on a single node no pod could move
            cluster.add_node(f"node-{number}", cpu=64)
        _create(cluster, (_deployment(first, min(_REPLICAS, count - first)) for first in range(0, count, _REPLICAS)))
        _until(cluster, lambda: sum(d["status"].get("readyReplicas", 0) for d in cluster.kube.list(DEPLOYMENTS)), count)
        jobs = [_job(pod["metadata"]["name"]) for pod in cluster.kube.list(PODS)]

        def succeeded() -> int:
            statuses = [job.get("status", {}) for job in cluster.kube.list(MIGRATION_JOBS)]
            if failed := [status for status in statuses if status.get("phase") in ("Failed", "Aborted")]:
                raise RuntimeError(f"a job failed: {failed[0]}")
            return sum(status.get("phase") == "Succeeded" for status in statuses)

        with _metered(cluster, "operator", "extender") as costs:
            _create(cluster, jobs)
            _until(cluster, succeeded, count)
    return costs


@contextlib.contextmanager
def _metered(cluster: Cluster, *roles: str) -> Iterator[Costs]:
    wait_until(lambda: cluster.metrics().value("berth_leader"))
    costs, began = {role: -rig.cpu_seconds(cluster[role]) for role in roles}, time.monotonic()
    yield costs
    for role in roles:
        costs[role] += rig.cpu_seconds(cluster[role])
    costs[_LOST] = cluster.kube.get(LEASES, "berth-operator")["spec"]["leaseTransitions"]
    print(f"  {time.monotonic() - began:.0f} s: {costs}", file=sys.stderr, flush=True)


def _until(cluster: Cluster, done: Callable[[], int], count: int) -> None:
    """An operator that loses its lease exits, which ends the benchmark with its log."""
    wait_until(lambda: cluster.check() or done(), equals=count, timeout=1800, every=1 + count / 500)


def _create(cluster: Cluster, documents: Iterable[Document]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(cluster.kube.create, documents))


def _deployment(number: int, replicas: int) -> Document:
    labels = {"app": f"web-{number}"}
    spec = fleet.pod("", [{"requests": {"cpu": "1"}}], schedulerName="berth")["spec"]
    template = {"metadata": {"labels": labels}, "spec": spec}
    body = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"kind": "Deployment", "metadata": {"name": labels["app"]}, "spec": body}


def _job(pod: str) -> Document:
    spec = {"mode": "ReservationFirst", "ttl": "30m", "podRef": {"namespace": "default", "name": pod}}
    return {"kind": MIGRATION_JOBS.kind, "metadata": {"name": pod}, "spec": spec}

"""What Berth does while 5,000 nodes heartbeat and nothing else happens, with work of every kind parked."""

import time

from benchmarks.figures import Figure, Run
from benchmarks.support import rig
from berth_core.kube.client import MERGE_PATCH, Api
from berth_core.kube.resources import MIGRATION_JOBS, NODES, PODS, UNITED_DEPLOYMENTS
from berth_core.objects.records import timestamp
from tests.support.cluster import API_SERVER_ALONE, Cluster
from tests.support.scale import fleet, seeding
from tests.support.waiting import wait_until

COUNT = 5000
_ROLES = ("operator", "extender")


def measure(run: Run) -> list[Figure]:
    count = run.scaled(COUNT)
    settings = {"leaderElection": {"enabled": True}}
    with Cluster(settings=settings, **API_SERVER_ALONE) as cluster:
        cluster.start()
        seeding.seed(cluster, fleet.nodes(count))
        for role in _ROLES:
            cluster.run(role)
        cluster.plane.add_scheduler("berth-scheduler", cluster.scheduler_configuration()).start()
        _park_work(cluster)

        def activity() -> tuple[float, float]:
            runs = sum(cluster.metrics(role).value("berth_queue_runs_total") for role in _ROLES)
            return len(cluster.writes()), runs

        def settled() -> tuple[float, float]:
            readings: list[tuple[float, float]] = []
            wait_until(lambda: readings.append(activity()) or readings[-2:] == [readings[-1]] * 2, every=3)
            return readings[-1]

        if not all(at_first := settled()):
            raise RuntimeError("the writes and reconciles for the parked work were not counted")

        async def heartbeat(api: Api) -> None:
            body = {"status": {"conditions": fleet.conditions(timestamp(time.time()))}}
            paths = (NODES.path(fleet.node_name(number), "status") for number in range(count))
            await rig.each(api.request("PATCH", path, body, content_type=MERGE_PATCH) for path in paths)

        rig.with_api(cluster, heartbeat)
        writes, runs = (after - before for before, after in zip(at_first, settled(), strict=True))
    during = f"during {count:,} heartbeats"
    return [
        Figure(measure=f"writes other than leases {during}", unit="", samples=[writes]),
        Figure(measure=f"reconciles {during}", unit="", samples=[runs]),
    ]


def _park_work(cluster: Cluster) -> None:
    """A pod that fits no zone, a UnitedDeployment and a paused job."""
    kube = cluster.kube
    too_wide = {"limits": {"cpu": str(fleet.ZONE_CPUS + 1), "memory": "1Gi"}}
    kube.create(fleet.pod("too-wide", [too_wide], schedulerName="berth"))
    job = {"paused": True, "podRef": {"namespace": "default", "name": "too-wide"}}
    kube.create({"kind": "PodMigrationJob", "metadata": {"name": "paused"}, "spec": job})
    kube.create(fleet.united("web", "pool-0"))
    wait_until(lambda: kube.get(PODS, "too-wide")["status"]["conditions"], timeout=120)
    wait_until(lambda: kube.get(MIGRATION_JOBS, "paused")["status"] and kube.get(UNITED_DEPLOYMENTS, "web")["status"])

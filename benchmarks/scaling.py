"""How an arbitration round and a node event grow from 1,000 to 10,000 objects. CPU time, on an API in memory."""

import asyncio
import gc
import time

from benchmarks.figures import Figure, Run
from benchmarks.support.memory_api import MemoryApi
from berth_core import owners
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.uniteddeployment import UnitedDeploymentSettings
from berth_core.apis.podmigrationjob import jobs
from berth_core.kube import resources
from berth_core.kube.dispatcher import Dispatcher
from berth_core.objects import pods, workloads
from berth_core.objects.records import timestamp
from berth_core.runtime import process
from berth_core.runtime.store import Store
from berth_operator.framework.manager import Manager
from berth_operator.migration.arbitration.arbiter import Arbiter
from berth_operator.migration.controller import MigrationController
from berth_operator.uniteddeployment.controller import UnitedDeploymentController
from tests.support.scale import fleet

FEW, MANY, PARKED = 1000, 10_000, 3
_REPLICAS = 10
_QUIET = 0.7  # longer than any controller gathers changes


def measure(run: Run) -> list[Figure]:
    few, many, figures = run.scaled(FEW), run.scaled(MANY), []
    for name, objects, timed in (
        ("arbitration round", "jobs", _rounds),
        (f"node event that wakes {PARKED}", "of each kind", _node_events),
    ):
        times = {}
        for count in (few, many):
            times[count] = asyncio.run(timed(count, run.repeats))
            gc.unfreeze()
        baseline = {"baseline": f"{few:,}", "baseline_samples": times[few]}
        figures.append(Figure(measure=f"{name}, {many:,} {objects}", unit="ms", samples=times[many], **baseline))
    return figures


def _add_jobs(api: MemoryApi, count: int) -> None:
    """One job for each pod, ten pods to a workload and to a node, so that the limits hold most jobs back."""
    for number in range(count):
        service, replica = divmod(number, _REPLICAS)
        for document in () if replica else fleet.workload(service, _REPLICAS):
            api.put(document)
        pod = fleet.running_pod(number, service, number % max(1, count // _REPLICAS))
        api.put(pod)
        spec = {"mode": "EvictDirectly", "podRef": {"namespace": "default", "name": pod["metadata"]["name"]}}
        api.put({"kind": "PodMigrationJob", "metadata": {"name": f"job-{number}"}, "spec": spec})


async def _rounds(count: int, repeats: int) -> list[float]:
    api = MemoryApi()
    controllers = {resource: Store(resource, workloads.decode) for resource in owners.WATCHED}
    job_store, pod_store = Store(resources.MIGRATION_JOBS, jobs.decode), Store(resources.PODS, pods.decode)
    api.stores = [job_store, pod_store, *controllers.values()]
    finder = owners.Owners(api, pod_store, controllers, time.monotonic)
    _add_jobs(api, count)
    process.freeze_gc()  # as the operator does once it is synced
    times = []
    for _ in range(repeats):
        judged: list[str] = []
        arbiter = Arbiter(
            MigrationSettings(),
            job_store,
            pod_store,
            finder,
            own_namespace="berth",
            evicted=(),
            on_verdict=judged.append,
        )
        began = time.process_time()
        arbiter.run_round()
        times.append(1000 * (time.process_time() - began))
        if len(judged) != count:
            raise RuntimeError(f"the round judged {len(judged)} of {count} jobs")
    return times


def _add_united(api: MemoryApi, name: str, pool: str, *, skipped: bool) -> None:
    mark = {"type": "Schedulable", "status": "False", "reason": "reschedule"}
    mark["lastTransitionTime"] = timestamp(time.time())
    status = {"subsetStatuses": [{"name": "only", "conditions": [mark]}]} if skipped else {}
    api.put(fleet.united(name, pool) | {"status": status})


async def _node_events(count: int, repeats: int) -> list[float]:
    """From the node's arrival until the parked objects have recovered and the operator is quiet again."""
    api = MemoryApi()
    cluster = Manager(api, Dispatcher(api), namespace="default", scheduler_name="berth")
    UnitedDeploymentController(cluster, UnitedDeploymentSettings())
    MigrationController(cluster, MigrationSettings(dry_run=True))
    api.stores = cluster.stores
    _add_jobs(api, count)
    for number in range(count):
        _add_united(api, f"settled-{number}", "steady", skipped=False)
    for store in api.stores:
        store.served = True
        store.synced.set()
    process.freeze_gc()
    tasks, times = [asyncio.create_task(cluster.lead())], []
    for repeat in range(repeats):
        keys = [f"default/parked-{repeat}-{number}" for number in range(PARKED)]
        for key in keys:
            _add_united(api, key.partition("/")[2], f"spot-{repeat}", skipped=True)
        await _quiet(api)
        before = await _schedulable(api, keys)
        node = fleet.node(MANY + repeat)
        node["metadata"]["labels"]["pool"] = f"spot-{repeat}"
        began = time.process_time()
        api.put(node)
        await _quiet(api)
        times.append(1000 * (time.process_time() - began))
        if (seen := (before, await _schedulable(api, keys))) != ({"False"}, {"True"}):
            raise RuntimeError(f"the node did not wake the parked UnitedDeployments: Schedulable was {seen}")
    for task in tasks:
        task.cancel()
    return times


async def _schedulable(api: MemoryApi, keys: list[str]) -> set[str]:
    found = [await api.get(resources.UNITED_DEPLOYMENTS, key) for key in keys]
    return {each["status"]["subsetStatuses"][0]["conditions"][0]["status"] for each in found}


async def _quiet(api: MemoryApi) -> None:
    """A long pass writes nothing for a while, so the processor must have been idle too."""
    seen, busy = None, _QUIET
    while seen != api.last_write or busy > _QUIET / 10:
        seen, began = api.last_write, time.process_time()
        await asyncio.sleep(_QUIET)
        busy = time.process_time() - began

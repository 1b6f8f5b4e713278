"""The jobs that a cordon brings about, over an API server in memory."""

import asyncio
import json

import pytest

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.on_drain import OPT_IN
from berth_core.kube.client import Api, ApiError
from berth_core.kube.dispatcher import Dispatcher
from berth_operator.framework.manager import Manager
from berth_operator.migration.on_drain.controller import OnDrainController
from tests.support.migration_workloads import READY, owned_by
from tests.support.objects import encoded, metadata, node_document, pod_document


class Server:
    """Takes what is created, and refuses every read."""

    get = Api.get

    def __init__(self, status):
        self.status, self.created = status, []

    async def request(self, method, path, body=None, **_):
        if method == "GET":
            raise ApiError(self.status, "no")
        self.created.append(body)
        return json.dumps(body).encode()


@pytest.mark.looptime
@pytest.mark.parametrize("status", [403, 503])
async def test_a_pod_whose_controller_cannot_be_read_blocks_no_other(status):
    api = Server(status)
    cluster = Manager(api, Dispatcher(api), namespace="berth", scheduler_name="berth")
    OnDrainController(cluster, MigrationSettings.model_validate({"onDrain": {"enabled": True}}))
    stores = {store.resource.plural: store for store in cluster.stores}
    surging = {"replicas": 1, "strategy": {"rollingUpdate": {"maxSurge": 1}}}
    replica_set = metadata("web", "default", uid="ReplicaSet-web") | owned_by("Deployment", "web")["metadata"]
    for plural, document in (
        ("namespaces", {"metadata": metadata("default") | {"labels": {OPT_IN: "enabled"}}}),
        ("nodes", node_document("n1", patch={"spec": {"unschedulable": True}})),
        ("deployments", {"metadata": metadata("web", "default", uid="Deployment-web"), "spec": surging}),
        ("replicasets", {"metadata": replica_set, "spec": {"replicas": 1}}),
        ("pods", pod_document("odd", node="n1", patch=READY | owned_by("CloneSet", "odd"))),
        ("pods", pod_document("web", node="n1", patch=READY | owned_by("ReplicaSet", "web"))),
    ):
        stores[plural].put(encoded(document))

    running = asyncio.create_task(cluster.lead())
    await asyncio.sleep(5)
    running.cancel()

    assert [each["spec"]["podRef"]["name"] for each in api.created if "spec" in each] == ["web"]
    assert [each["reason"] for each in api.created if "reason" in each] == ["NotSurged"]


@pytest.mark.looptime
async def test_a_cordoned_pool_is_moved_a_few_nodes_at_a_time_but_an_autoscalers_node_does_not_wait():
    api, clock = Server(404), asyncio.get_running_loop().time
    cluster = Manager(api, Dispatcher(api), namespace="berth", scheduler_name="berth", now=clock, clock=clock)
    OnDrainController(cluster, MigrationSettings.model_validate({"onDrain": {"enabled": True}}))
    stores = {store.resource.plural: store for store in cluster.stores}
    surging = {"replicas": 8, "strategy": {"rollingUpdate": {"maxSurge": 8}}}
    replica_set = metadata("web", "default", uid="ReplicaSet-web") | owned_by("Deployment", "web")["metadata"]
    stores["namespaces"].put(encoded({"metadata": metadata("default") | {"labels": {OPT_IN: "enabled"}}}))
    stores["deployments"].put(encoded({"metadata": metadata("web", "default", uid="Deployment-web"), "spec": surging}))
    stores["replicasets"].put(encoded({"metadata": replica_set, "spec": {"replicas": 8}}))

    def mark(name, **spec):
        stores["nodes"].put(encoded(node_document(name, patch={"spec": spec})))
        stores["pods"].put(encoded(pod_document(name, node=name, patch=READY | owned_by("ReplicaSet", "web"))))

    async def moving(*finished):
        for _ in range(10):
            await asyncio.sleep(1)
            made = {each["spec"]["podRef"]["name"]: each for each in api.created}
            for name, job in made.items():
                stored = job["metadata"] | metadata(job["metadata"]["name"])
                status = {"phase": "Succeeded" if name in finished else "Running"}
                stores["podmigrationjobs"].put(encoded(job | {"metadata": stored, "status": status}))
        return sorted(made)

    for number in range(7):
        mark(f"n{number}", unschedulable=True)
    running = asyncio.create_task(cluster.lead())
    first = await moving()
    second = await moving(first[0])
    mark("reclaimed", taints=[{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}])
    third = await moving(first[0])
    running.cancel()

    assert (len(first), len(second), third) == (3, 4, [*second, "reclaimed"])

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

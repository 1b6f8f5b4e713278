"""`remove_pod`, and its brake."""

import pytest
from prometheus_client import REGISTRY

from berth_core.kube.dispatcher import Dispatcher
from berth_operator.framework.manager import Manager
from berth_operator.framework.removal import RemovalCause, remove_pod
from tests.support.objects import encoded, node_document, pod_document

DOWN = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}


class Server:
    def __init__(self):
        self.requests = []

    async def request(self, method, path, body=None, **_):
        self.requests.append(method)
        return b"{}"


def removed():
    return REGISTRY.get_sample_value("berth_pods_removed_total", {"cause": "stuck"})


@pytest.mark.parametrize(
    ("down", "nodes", "on", "deleted"),
    [
        (1, 1, "n0", False),
        (2, 3, "n0", True),
        (3, 5, "n0", False),
        (10, 20, "n0", True),
        (11, 20, "n0", False),
        (11, 20, "n19", True),
        (11, 20, "", True),
    ],
)
async def test_in_an_outage_the_pods_of_unready_nodes_stay(down, nodes, on, deleted):
    api, before = Server(), removed()
    manager = Manager(api, Dispatcher(api), namespace="berth", scheduler_name="berth")
    for number in range(nodes):
        manager.nodes.put(encoded(node_document(f"n{number}", patch=DOWN if number < down else None)))
    pod = manager.pods.get(manager.pods.put(encoded(pod_document("web", node=on))))

    assert await remove_pod(manager, pod, RemovalCause.STUCK) is deleted
    assert (api.requests, removed() - before) == (["DELETE"] * deleted, deleted)

"""Pods that are costly to judge, on 1,000 nodes of each kind, while the real kube-scheduler serves other pods."""

import statistics
import time

import pytest

from berth_core.kube.resources import PODS
from berth_core.numa import encoding
from tests.support import costly
from tests.support.cluster import API_SERVER_ALONE
from tests.support.extender import pinned_pod
from tests.support.scale import fleet, seeding
from tests.support.vitals import Vitals
from tests.support.waiting import wait_until

pytestmark = pytest.mark.stall
NODES = 1000


def node_and_topology(number):
    zones = 8 if number < NODES else 2
    node = fleet.node(number, zones)
    node["metadata"]["labels"]["zones"] = str(zones)
    node["status"]["allocatable"] |= dict.fromkeys((costly.GPU, costly.NIC), str(zones))
    return node, encoding.encode(fleet.node_name(number), costly.gpu_machine(number, zones), [])


@pytest.fixture(scope="module")
def cluster(start_cluster):
    cluster = start_cluster(**API_SERVER_ALONE)
    seeding.seed(cluster, (each for number in range(2 * NODES) for each in node_and_topology(number)))
    port = cluster.supervisor.reserve_port()
    cluster.probes = f"http://127.0.0.1:{port}"
    cluster.run("extender", settings={"extender": {"probePort": port, "probeHost": "127.0.0.1"}})
    cluster.plane.add_scheduler("berth-scheduler", cluster.scheduler_configuration()).start()
    return cluster


def create(kube, name, spec, zones):
    kube.create(pinned_pod(name, 1, nodeSelector={"zones": str(zones)}, **spec))


def seconds_to_bind(kube, name):
    create(kube, name, {}, 8)
    created = time.monotonic()
    wait_until(lambda: kube.get(PODS, name)["spec"].get("nodeName"), f"a node for {name}", timeout=90)
    return time.monotonic() - created


@pytest.mark.parametrize(
    ("spec", "zones"), [(costly.gpu_spec(), 8), (costly.long_spec(), 2)], ids=["GPU pod", "3,000 init containers"]
)
def test_a_costly_pod_is_bound_and_holds_up_neither_others_nor_probes(cluster, kube, spec, zones, record_property):
    others = []
    with Vitals(cluster["extender"], cluster.probes) as vitals:
        create(kube, "costly", spec, zones)
        while len(others) < 5 or not kube.get(PODS, "costly")["spec"].get("nodeName"):
            assert sum(others) < 90, "the costly pod is not bound"
            others.append(seconds_to_bind(kube, f"other-{len(others)}"))

    assert statistics.median(others) < 2
    vitals.check(others, record_property)

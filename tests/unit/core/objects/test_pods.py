import pytest

from berth_core import podspec
from tests.support.objects import pod


def container(cpu, *, sidecar=False):
    return {"name": "c", "resources": {"requests": {"cpu": cpu}}} | ({"restartPolicy": "Always"} if sidecar else {})


@pytest.mark.parametrize(
    ("spec", "cpu"),
    [
        ({}, 3000),
        ({"initContainers": [container("2"), container("4")]}, 4000),
        ({"initContainers": [container("1", sidecar=True)]}, 4000),
        ({"initContainers": [container("1", sidecar=True), container("4")]}, 5000),
        ({"initContainers": [container("4"), container("500m", sidecar=True)]}, 4000),
        ({"overhead": {"cpu": "250m"}}, 3250),
        ({"resources": {"requests": {"cpu": "8"}}, "overhead": {"cpu": "250m"}}, 8250),
        ({"resources": {"limits": {"cpu": "8"}}}, 3000),
        ({"containers": [{"name": "c", "resources": {"limits": {"cpu": "6"}}}]}, 6000),
    ],
)
def test_effective_requests(spec, cpu):
    assert podspec.from_document({"containers": [container("1"), container("2")]} | spec).requests == {"cpu": cpu}


FULL = {"cpu": "1", "memory": "1Gi"}


@pytest.mark.parametrize(
    ("resources", "more", "qos"),
    [
        ({}, {}, "BestEffort"),
        ({"limits": {"example.com/gpu": 1, "cpu": "0"}}, {}, "BestEffort"),
        ({"limits": FULL}, {}, "Guaranteed"),
        ({"limits": FULL, "requests": {"cpu": "1000m", "memory": "1024Mi"}}, {}, "Guaranteed"),
        ({"limits": FULL, "requests": {"cpu": "500m"}}, {}, "Burstable"),
        ({"limits": {"cpu": "1"}}, {}, "Burstable"),
        ({"limits": FULL}, {"initContainers": [{"name": "init"}]}, "Burstable"),
        ({}, {"resources": {"limits": FULL}}, "Guaranteed"),
    ],
)
def test_qos(resources, more, qos):
    assert podspec.from_document({"containers": [{"name": "c", "resources": resources}]} | more).qos == qos


def test_host_ports_of_apps_and_sidecars_clash_on_a_shared_address():
    def with_port(**port):
        return container("1") | {"ports": [{"containerPort": 1}, port]}

    apps = [with_port(hostPort=80), with_port(hostPort=80, hostIP="10.0.0.1"), with_port(hostPort=80, protocol="UDP")]
    anywhere, one, udp = podspec.from_document(
        {"initContainers": [with_port(hostPort=9)], "containers": apps}
    ).host_ports
    assert anywhere.clashes(one)
    assert not anywhere.clashes(udp)
    assert not one.clashes(one._replace(address="10.0.0.2"))


def test_an_illegal_quantity_names_its_container_and_resource():
    with pytest.raises(ValueError, match="container 'c': resource 'cpu': 'lots' is not a quantity"):
        podspec.from_document({"containers": [container("lots")]})


def test_replicas_share_what_they_have_in_common_and_keep_no_bulky_annotation():
    def replica(name):
        metadata = {"labels": {"app": "web"}, "annotations": {"bulk": name * 1000, "berth.dev/kept": "1"}}
        spec = {"volumes": [{"name": f"token-{name}", "projected": {}}]}
        return pod(name, node=f"node-{name}", patch={"metadata": metadata, "spec": spec})

    first, second = replica("a"), replica("b")
    assert first.spec is second.spec
    assert first.labels is second.labels
    assert (first.node_name, first.annotations) == ("node-a", {"berth.dev/kept": "1"})


@pytest.mark.parametrize(
    ("reason", "patch", "unschedulable"),
    [
        ("Unschedulable", {}, True),
        ("SchedulingGated", {}, False),
        ("Unschedulable", {"spec": {"nodeName": "n1"}}, False),
        ("Unschedulable", {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}, False),
    ],
)
def test_unschedulable(reason, patch, unschedulable):
    status = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": reason}]}
    assert pod(patch=patch | {"status": status}).unschedulable is unschedulable

"""Clients on both nodes call a Service of one replica, through kube-proxy, while its node is drained."""

import pytest

from tests.containers import installation
from tests.containers.installation import name_of
from tests.containers.lab import images
from tests.containers.lab.cluster import PATIENCE
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("installed")

SERVE = """
import os, signal, socket

signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
with socket.create_server(("", 8000)) as server:
    while True:
        with server.accept()[0] as connection:
            connection.sendall(socket.gethostname().encode())
"""
# Prints each change in who answers, from the first answer on. Nothing is tried twice.
CALL = """
import os, socket, time

last = None
for _ in range(20_000):
    try:
        with socket.create_connection((os.environ["WEB_SERVICE_HOST"], 8000), timeout=10) as connection:
            answer = connection.recv(100).decode() or "failed: no answer"
    except OSError as error:
        answer = last and f"failed: {error}"
    if answer != last:
        print(last := answer)
    time.sleep(0.05)
"""


def python(script, **container):
    return {"containers": [{"name": "main", "image": images.BERTH, "command": ["python", "-c", script], **container}]}


class Web:
    """The Service's pod, and what its clients have seen."""

    def __init__(self, lab):
        self._lab = lab

    def pod(self):
        def only():
            found = self._lab.kube.list("Pod", labels="app=web")
            assert [installation.is_ready(each) for each in found] == [True]
            return found[0]

        return wait_until(only, "one ready pod", timeout=PATIENCE)

    def answers_until(self, pod):
        """Everything that any client was answered, once both have reached that pod."""

        def logs():
            clients = self._lab.kube.list("Pod", labels="app=client")
            seen = [self._lab.kubectl("logs", name_of(each)).splitlines() for each in clients]
            assert [lines[-1] for lines in seen] == [name_of(pod)] * 2
            return {line for lines in seen for line in lines}

        return wait_until(logs, "both clients to reach the pod", timeout=PATIENCE, every=0.5)


@pytest.fixture
def web(lab, kube):
    ready = {"tcpSocket": {"port": 8000}, "periodSeconds": 1, "timeoutSeconds": 10}
    # As any server needs: kube-proxy hears that a pod ends no sooner than the kubelet does.
    lingering = {"preStop": {"sleep": {"seconds": 5}}}
    service = {"selector": {"app": "web"}, "ports": [{"port": 8000}]}
    kube.apply({"kind": "Service", "metadata": {"name": "web"}, "spec": service})
    kube.create(installation.deployment("web", python(SERVE, readinessProbe=ready, lifecycle=lingering)))
    address = {"name": "WEB_SERVICE_HOST", "value": kube.get("Service", "web")["spec"]["clusterIP"]}
    kube.create(installation.daemon_set("client", python(CALL, env=[address]) | {"terminationGracePeriodSeconds": 0}))
    yield Web(lab)
    lab.kubectl("uncordon", "worker", "worker2")


def test_no_request_fails_during_berth_drain(lab, web):
    before = web.pod()
    web.answers_until(before)

    lab.berth("drain", before["spec"]["nodeName"], "--delete-emptydir-data")

    after = web.pod()
    assert after["spec"]["nodeName"] != before["spec"]["nodeName"]
    assert after["metadata"]["annotations"]["berth.dev/replaces"] == before["metadata"]["uid"]
    assert after["metadata"]["ownerReferences"] == before["metadata"]["ownerReferences"]
    assert web.answers_until(after) == {name_of(before), name_of(after)}


def test_no_request_fails_during_kubectl_drain_against_a_budget_that_would_never_open(lab, kube, web):
    installation.upgrade(lab, "settings.migration.onDrain.enabled=true")
    lab.kubectl("label", "--overwrite", "namespace", kube.namespace, "berth.dev/move-on-drain=enabled")
    lab.kubectl("create", "poddisruptionbudget", "web", "--selector=app=web", "--min-available=1")
    before = web.pod()
    web.answers_until(before)

    flags = ["--ignore-daemonsets", "--delete-emptydir-data", f"--timeout={PATIENCE}s"]
    lab.kubectl("drain", before["spec"]["nodeName"], *flags)

    after = web.pod()
    assert after["spec"]["nodeName"] != before["spec"]["nodeName"]
    assert web.answers_until(after) == {name_of(before), name_of(after)}


def test_the_clients_do_notice_a_pod_that_goes_before_its_replacement_serves(lab, kube, web):
    before = web.pod()
    web.answers_until(before)
    lab.kubectl("cordon", "worker", "worker2")

    lab.kubectl("delete", "pod", name_of(before), "--now")

    wait_until(lambda: "failed" in lab.kubectl("logs", "--selector=app=client"), timeout=60, every=0.5)

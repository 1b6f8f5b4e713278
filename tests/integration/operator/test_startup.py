"""What stops a role from starting is said in one line that names the fix."""

import os
import re
import socket
import subprocess

import pytest
import yaml

from berth_sandbox.sandbox import BERTH
from tests.support.manual import ROOT
from tests.support.waiting import stays, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(start_cluster):
    off = ("crds", "controller_manager", "scheduler", "simulator", "operator", "extender")
    return start_cluster(**dict.fromkeys(off, False))


def complaint(*arguments, kubeconfig=os.devnull, **environ):
    env = os.environ | {"KUBECONFIG": str(kubeconfig)} | environ
    done = subprocess.run([*BERTH, *arguments], capture_output=True, text=True, env=env, timeout=120)
    assert done.returncode == 1
    (line,) = (done.stdout + done.stderr).splitlines()
    return line


@pytest.mark.parametrize("role", ["operator", "extender", "agent"])
def test_no_cluster(role):
    assert "set KUBECONFIG, or start one with `berth sandbox`" in complaint(role)


def test_a_cluster_that_is_down(cluster, tmp_path):
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{cluster.supervisor.reserve_port()}"
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    assert "cannot reach the cluster" in complaint("operator", kubeconfig=tmp_path / "config")


def test_an_unknown_context(cluster):
    line = complaint("operator", "--context", "absent", kubeconfig=cluster.kubeconfig)
    assert "absent" in line
    assert "kubectl config get-contexts" in line


@pytest.mark.parametrize("role", ["operator", "extender"])
def test_missing_crds(cluster, role):
    line = complaint(role, "--port", "0", kubeconfig=cluster.kubeconfig)
    assert re.search(r"has no (\S+) CRD: install it with `berth crds \1 \| kubectl apply -f -`", line)


def test_a_misspelt_setting(tmp_path):
    (tmp_path / "berth.yaml").write_text("migration:\n  maxMigratingPerNod: 1\n")
    line = complaint("operator", "--config", tmp_path / "berth.yaml")
    assert "did you mean 'migration.maxMigratingPerNode'?" in line


def test_a_port_in_use(cluster):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        line = complaint("operator", "--port", str(taken.getsockname()[1]), kubeconfig=cluster.kubeconfig)
    assert "choose another --port" in line


def test_a_controller_that_is_off_needs_no_crd(cluster):
    crd = ROOT / "crds" / "uniteddeployments.apps.kruise.io.yaml"
    cluster.plane.kubectl("apply", "-f", crd)
    try:
        cluster.plane.kubectl("wait", "--for=condition=Established", "-f", crd)
        operator = cluster.run("operator", settings={"migration": {"enabled": False}})
        wait_until(lambda: cluster.metrics().value("berth_leader"), equals=1)
        stays(lambda: "kopf" not in operator.output(), "a log without complaints", seconds=2)
        assert operator.stop() == 0
    finally:
        cluster.plane.kubectl("delete", "-f", crd)

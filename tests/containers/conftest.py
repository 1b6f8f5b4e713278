"""Berth's image and chart in real containers. `make test-containers` runs these, as root on Debian."""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest

from berth_sandbox import binaries
from deploy.generate import files
from tests.containers.lab import cluster, images, tools

_REPORTS = {
    "pods": "get pods --all-namespaces --output=wide",
    "events": "events --all-namespaces --types=Warning",
    "logs": "logs --namespace=berth-system --selector=app.kubernetes.io/name=berth --all-containers --prefix --tail=30",
}


@pytest.fixture(scope="session")
def supplies():
    """Everything that needs the network, which is out of reach once a lab runs."""
    if os.geteuid():
        pytest.exit("these tests need root, to install packages and to map a range of user ids", 1)
    runtime, programs = tools.install(), binaries.control_plane()
    files.helm()
    binaries.fetch("prometheus")
    coredns = binaries.fetch("coredns") / "coredns"
    version = tools.run(programs / "kubelet", "--version").split()[1]
    with tempfile.TemporaryDirectory(prefix="berth-images-") as folder:
        images.build(programs, version, folder)
        yield cluster.Supplies(programs, version, runtime, coredns, Path(folder))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and (lab := item.funcargs.get("lab")):
        for title, arguments in _REPORTS.items():
            with contextlib.suppress(AssertionError):
                report.sections.append((title, lab.kubectl(*arguments.split())))
    return report

"""The shared lab, and the releases that are installed in it."""

import contextlib
import subprocess

import pytest

from berth_core.kube.client import ApiError
from tests.containers import installation
from tests.containers.lab import cluster, images, tools
from tests.support import chart, release
from tests.support.waiting import wait_until

EARLIER = "cae94179d4505d1294aff8c574c00d41c2152fa6"


@pytest.fixture(scope="package")
def dist(tmp_path_factory):
    """A folder with the files of `make dist`, its chart unpacked, and its wheel installed in `venv`."""
    folder = tmp_path_factory.mktemp("dist")
    release.install(folder, f"IMAGE={images.REPOSITORY}")
    tools.run("tar", "-xf", release.CHART, cwd=folder)
    return folder


@pytest.fixture(scope="package")
def earlier(supplies, tmp_path_factory):
    """A folder with the last release's source and its image, `earlier.tar`. None if git's history lacks it."""
    if subprocess.run(["git", "cat-file", "-e", EARLIER], cwd=chart.ROOT, capture_output=True).returncode:
        return None
    folder = tmp_path_factory.mktemp("earlier")
    tools.run("git", "archive", f"--output={folder}/source.tar", EARLIER, cwd=chart.ROOT)
    tools.run("tar", "-xf", "source.tar", cwd=folder)
    images.build_berth(folder, folder / "earlier.tar")
    return folder


@pytest.fixture(scope="package")
def lab(supplies, dist, earlier):
    """It starts after the releases are built, because that needs the network."""
    with cluster.started(supplies) as running:
        yield running


@pytest.fixture
def installed(lab):
    """Whatever the last test did to it, Berth's release is there and ready."""
    if lab.own.list("Secret", labels="owner=helm"):
        installation.wait_rolled_out(lab)
    else:
        installation.install(lab)


@pytest.fixture
def kube(lab):
    """A client in the default namespace, whose workloads are removed afterwards to free their room."""
    yield lab.kube
    spreads = "UnitedDeployment", "WorkloadSpread"
    workloads = "Deployment", "DaemonSet", "StatefulSet", "ReplicaSet"
    for kind in (*spreads, *workloads, "PodDisruptionBudget", "PodMigrationJob"):
        with contextlib.suppress(KeyError, ApiError):  # its CRD may be missing
            lab.kube.delete_all(kind)
    lab.kube.delete_all("Pod", gracePeriodSeconds=1)
    wait_until(lambda: lab.kube.list("Pod"), equals=[], timeout=cluster.PATIENCE)

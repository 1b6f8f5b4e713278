"""The commands of the quick start, and `make kind-test`, on a kernel without NUMA like that of Docker Desktop."""

import re
from typing import NamedTuple

import pytest

from berth_core.kube.resources import TOPOLOGIES
from tests.containers import installation
from tests.containers.lab import cluster
from tests.support import chart
from tests.support.kube import Recorder
from tests.support.spread_scenario import fewest_ready
from tests.support.waiting import wait_until


class Followed(NamedTuple):
    """What the page's commands printed, and what became of its two workloads' pods."""

    printed: str
    web: Recorder
    api: Recorder


@pytest.fixture(scope="module")
def lab(supplies):
    with cluster.started(supplies, numa=False) as running:
        running.kubectl("config", "rename-context", "admin@kubernetes", "kind-berth")
        yield running


@pytest.fixture(scope="module")
def followed(lab):
    """Runs every command of the page in one shell, which stops at the first that fails."""
    script = "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", (chart.ROOT / "docs/quickstart.md").read_text()))
    with lab.kube.record("Pod", labels="app=web") as web, lab.kube.record("Pod", labels="app=api") as api:
        printed = lab.run("bash", "-euxo", "pipefail", "-c", script, env=installation.as_kind(lab, build=1))
    return Followed(printed, web, api)


def nodes_in_order(recorder):
    """The node of each pod that became Ready."""
    ready = (pod for _, pod in recorder.events if installation.is_ready(pod))
    return list({pod["metadata"]["uid"]: pod["spec"]["nodeName"] for pod in ready}.values())


def test_the_drain_moves_the_only_replica_and_never_lacks_it(lab, followed):
    assert sorted(nodes_in_order(followed.web)) == ["worker", "worker2"]
    assert fewest_ready(followed.web, 1) == 1
    assert re.search(rf"default/web-\S+ +SurgeFirst: to {nodes_in_order(followed.web)[1]},", followed.printed)


def test_the_replicas_fail_over_and_return(lab, followed):
    spot, demand = nodes_in_order(followed.web)

    assert nodes_in_order(followed.api) == [spot, spot, demand, demand, spot, spot]
    assert re.search(r"(?m)^spot: .*were unschedulable", followed.printed)


@pytest.mark.usefixtures("followed")
def test_the_kind_route_works_without_numa(lab):
    assert len(wait_until(lambda: lab.kube.get(TOPOLOGIES, "worker"))["zones"]) == 1
    lab.kube.create(installation.pause_pod("held", resources=installation.pinning(2)))
    wait_until(lambda: installation.is_ready(lab.kube.get("Pod", "held")), timeout=cluster.PATIENCE)
    assert "worker2" in lab.berth("topology")
    installation.kind_test(lab)

"""Counts of devices, subsets and quotas, beside what the real scheduler and controllers then start."""

import json
import random

import pytest
import yaml
from typer.testing import CliRunner

from berth_cli.main import application
from berth_core.kube import mergepatch
from berth_core.kube.resources import NODES, PODS
from tests.integration.explain.test_workloads import case, deployment, named, with_pod_spec
from tests.support import devices
from tests.support.devices import ask, asking
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(extender=False)


def berth(cluster, *arguments, stdin=None):
    arguments = [*arguments, "--kubeconfig", str(cluster.kubeconfig)]
    return CliRunner().invoke(application(arguments[0]), arguments, stdin, catch_exceptions=False)


def explain(cluster, kube, *documents):
    flags = ["-f", "-", "-n", kube.namespace, "-o", "json"]
    return json.loads(berth(cluster, "explain", *flags, stdin=yaml.safe_dump_all(documents)).stdout)


def states(kube):
    """How many pods have a node, and how many the scheduler has refused."""
    pods = [each for each in kube.list(PODS) if not each["metadata"].get("deletionTimestamp")]
    refused = (c.get("reason") == "Unschedulable" for each in pods for c in each["status"].get("conditions", ()))
    return sum("nodeName" in each["spec"] for each in pods), sum(refused)


def add_nodes(cluster, pool, number):
    names = [f"{pool}-{each}" for each in range(number)]
    for name in names:
        cluster.add_node(name, labels={"pool": pool})
    wait_until(lambda: not any(cluster.kube.get(NODES, name)["spec"].get("taints") for name in names), timeout=90)
    return names


def with_devices(name, replicas, pool):
    claims = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
    return with_pod_spec(deployment(name, replicas, cpu="10m"), nodeSelector={"pool": pool}, resourceClaims=claims)


@pytest.mark.parametrize("seed", range(8))
def test_as_many_pods_get_devices_as_were_counted(cluster, kube, seed):
    rng, pool, driver = random.Random(seed), f"pool-{seed}", f"gpu{seed}.example.org"
    model, memory = f'device.attributes["{driver}"].model', f'device.capacity["{driver}"].memory'
    spec = [
        asking(ask(of=pool)),
        asking(ask(of=pool, count=3)),
        asking(ask(f'{model} in ["h100", "b200"]', of=pool)),
        asking(ask(f'{memory}.compareTo(quantity("48Gi")) > 0 || !({model} != "a100")', of=pool, count=2)),
        asking(ask(of=pool, count=2), constraints=[{"matchAttribute": f"{driver}/numa"}]),
        asking(ask(of=pool), ask(f'{model}.startsWith("h")', of=pool)),
        asking([ask(f'{model} == "h100"', of=pool), ask(of=pool, count=2)]),
        asking(ask(f'{model} == "a100"', of=pool, allocationMode="All")),
    ][seed]
    objects = [devices.device_class(pool, driver), devices.template(spec)]
    for node in add_nodes(cluster, pool, 3):
        kinds = [(rng.choice(["a100", "h100", "l4"]), rng.choice(["40Gi", "80Gi"]), rng.randrange(3)) for _ in range(6)]
        found = [devices.gpu(f"g{number}", *kind) for number, kind in enumerate(kinds[: rng.randint(3, 6)])]
        objects.append(devices.resource_slice(node, found, driver=driver))

    room = explain(cluster, kube, *objects, with_devices("model", 1, pool))["room"]
    for each in (*objects, with_devices("model", room + 1, pool)):
        kube.create(each)

    assert room > 0
    wait_until(lambda: states(kube), equals=(room, 1), timeout=90)
    report = explain(cluster, kube, with_devices("model", room + 1, pool))
    assert (report["fits"], report["placed"], report["room"]) == (False, room, 0)


def test_the_pods_of_a_spread_run_where_they_were_counted(cluster, kube):
    *others, web = case("spread.yaml")
    cluster.kubectl("apply", "-n", kube.namespace, "-f", "-", stdin=yaml.safe_dump_all(others))
    wait_until(lambda: explain(cluster, kube, web)["fits"], timeout=90)
    counted = [min(each["replicas"], each["room"]) for each in explain(cluster, kube, web)["subsets"]]
    kube.create(web)

    def running():
        nodes = [each["spec"].get("nodeName") for each in kube.list(PODS)]
        return [nodes.count("burst-1"), nodes.count("burst-2")]

    assert counted == [2, 3]
    wait_until(running, equals=counted, timeout=90)
    report = explain(cluster, kube, mergepatch.apply(web, {"spec": {"replicas": 7}}))
    assert (report["fits"], report["placed"], report["room"]) == (True, 5, 2)


def test_a_quota_lets_as_many_pods_be_created_as_were_counted(cluster, kube):
    add_nodes(cluster, "quota", 1)
    quota = named("ResourceQuota", "team", spec={"hard": {"requests.cpu": "3500m"}})
    web = with_pod_spec(deployment("web", 9, cpu=1), nodeSelector={"pool": "quota"})
    room = explain(cluster, kube, quota, web)["room"]
    kube.create(quota)
    wait_until(lambda: kube.get("ResourceQuota", "team")["status"].get("used"), timeout=90)
    kube.create(web)

    wait_until(lambda: states(kube), equals=(room, 0), timeout=90)
    wait_until(lambda: "exceeded quota" in str(kube.get("Deployment", "web")["status"]), timeout=90)
    report = explain(cluster, kube, web)
    assert (room, report["fits"], report["placed"], report["room"]) == (3, False, 3, 0)


def test_a_drain_counts_devices(cluster, kube):
    old, new = add_nodes(cluster, "moving", 2)
    driver = "moving.example.org"
    kube.create(devices.device_class("moving", driver))
    kube.create(devices.template(asking(ask(of="moving"))))
    kube.create(devices.resource_slice(old, [devices.gpu("g0"), devices.gpu("g1")], driver=driver))
    kube.create(with_devices("model", 2, "moving"))
    wait_until(lambda: kube.get("Deployment", "model")["status"].get("readyReplicas"), equals=2, timeout=90)

    kube.create(devices.resource_slice(new, [devices.gpu("g0")], driver=driver))
    short = berth(cluster, "drain", old, "--dry-run")
    assert (short.exit_code != 0, "devices" in short.output) == (True, True), short.output

    kube.patch("ResourceSlice", new, {"spec": {"devices": [devices.gpu("g0"), devices.gpu("g1")]}})
    for flags in (["--dry-run"], ["--timeout", "90s"]):
        result = berth(cluster, "drain", old, *flags)
        assert result.exit_code == 0, result.output
    wait_until(lambda: [each["spec"].get("nodeName") for each in kube.list(PODS)], equals=[new, new], timeout=90)

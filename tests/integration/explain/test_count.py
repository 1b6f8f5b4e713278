"""The count that `berth explain` gives is what the real scheduler and the kubelets then admit."""

import contextlib
import json
import random

import pytest
import yaml
from typer.testing import CliRunner

from berth_cli.main import application
from berth_core.kube.resources import NODES, PODS, TOPOLOGIES
from tests.support.kubelet import node, oracle
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow
HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(controller_manager=False, scheduler=False, operator=False)


def sized(rng):
    def container(name):
        return {
            "name": name,
            "resources": {"limits": {"cpu": str(rng.randint(2, 5)), "memory": f"{rng.randint(1, 7)}Gi"}},
        }

    return {"containers": [container(f"c{number}") for number in range(rng.choice([1, 1, 2]))]}


def constrained(rng, seed):
    selector = {"matchLabels": {"app": "counted"}}
    spec = sized(rng)
    spread = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}
    return (
        spec
        | [
            {},
            {"topologySpreadConstraints": [spread]},
            {"affinity": {"podAntiAffinity": {REQUIRED: [{"topologyKey": ZONE, "labelSelector": selector}]}}},
            {"containers": [spec["containers"][0] | {"ports": [{"containerPort": 80, "hostPort": 80}]}]},
        ][seed % 4]
    )


def document(name, spec, pool, app):
    pod = oracle.pod_document(name, spec, schedulerName="berth", nodeSelector={"pool": pool})
    return pod | {"apiVersion": "v1", "metadata": {"name": name, "labels": {"app": app}}}


def explain(cluster, kube, pod):
    arguments = ["explain", "-f", "-", "-n", kube.namespace, "-o", "json", "--kubeconfig", str(cluster.kubeconfig)]
    return json.loads(
        CliRunner().invoke(application("explain"), arguments, yaml.safe_dump(pod), catch_exceptions=False).stdout
    )


def outcome(kube, name):
    status = kube.get(PODS, name)["status"]
    refused = any(each.get("reason") == "Unschedulable" for each in status.get("conditions", ()))
    return "Unschedulable" if refused else None if status["phase"] == "Pending" else status["phase"]


def check_count(cluster, kube, rng, pool, spec):
    def settled():
        report = explain(cluster, kube, document("asked", spec, pool, "counted"))
        return report if not any(each["charged"] for each in report["nodes"]) else None

    for number in range(rng.randint(1, 3)):
        kube.create(document(f"resident-{number}", sized(rng), pool, "resident"))
        if wait_until(lambda n=number: outcome(kube, f"resident-{n}"), timeout=90) == "Unschedulable":
            kube.delete(PODS, f"resident-{number}")
    count = wait_until(settled, "the topologies to show the residents", timeout=90)["room"]

    for number in range(count):
        kube.create(document(f"counted-{number}", spec, pool, "counted"))
    wait_until(lambda: [outcome(kube, f"counted-{n}") for n in range(count)], equals=["Running"] * count, timeout=90)
    assert wait_until(settled, "the topologies to show the pods", timeout=90)["room"] == 0
    kube.create(document("one-too-many", spec, pool, "counted"))
    assert wait_until(lambda: outcome(kube, "one-too-many"), timeout=90) == "Unschedulable"
    return count


@pytest.mark.parametrize("seed", range(8))
def test_on_random_simulated_clusters(cluster, kube, seed):
    rng, pool = random.Random(seed), f"pool-{seed}"
    names = [f"{pool}-{number}" for number in range(rng.randint(3, 4))]
    for name in names:
        topology = {"zones": rng.choice([2, 4]), "scope": rng.choice(["container", "pod"])}
        topology["policy"] = rng.choice(["single-numa-node", "restricted"])
        labels = {"pool": pool, ZONE: f"{pool}-{rng.randint(1, 3)}"}
        cluster.add_node(name, cpu=rng.choice([16, 24]), memory="48Gi", labels=labels, topology=topology)
    wait_until(
        lambda: all(kube.get(TOPOLOGIES, name) and not kube.get(NODES, name)["spec"].get("taints") for name in names)
    )

    assert check_count(cluster, kube, rng, pool, constrained(rng, seed)) > 0


@node.needs_namespaces
@pytest.mark.parametrize("seed", range(2))
def test_on_random_real_kubelets(cluster, kube, seed):
    rng, pool = random.Random(seed), f"real-{seed}"
    with contextlib.ExitStack() as stack:
        nodes = []
        for policy in ("single-numa-node", "restricted"):
            machine = node.machine(cores=rng.randint(8, 12), memory_gi=rng.choice([16, 24]))
            settings = node.settings(policy, scope=rng.choice(["container", "pod"]))
            nodes.append(
                stack.enter_context(
                    node.RealNode(cluster, f"{pool}-{policy}", machine, settings, labels={"pool": pool})
                )
            )
        for each, agent in [(each, each.start_agent(wait=False)) for each in nodes]:
            each.wait_ready()
            agent.wait_ready()
        wait_until(lambda: all(kube.get(TOPOLOGIES, each.name) for each in nodes), timeout=90)

        assert check_count(cluster, kube, rng, pool, sized(rng)) > 0

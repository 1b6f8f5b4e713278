"""Berth as the chart runs it: the rendered arguments and ConfigMaps, and each pod's own account under RBAC."""

import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import yaml

from berth_core.kube.resources import LEASES, PODS, TOPOLOGIES
from berth_sandbox import binaries, demo, sandbox
from deploy.generate import files
from tests.support import catalogue, chart
from tests.support.kubelet import node
from tests.support.waiting import wait_until

AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": [f"system:serviceaccounts:{chart.NAMESPACE}"]}],
}
PLAY = "import sys; from berth_sandbox import demo; demo.run(sys.argv[2:], sys.argv[1])"


@pytest.fixture(scope="module")
def cluster(start_cluster, tmp_path_factory):
    policy = tmp_path_factory.mktemp("audit") / "policy.json"
    policy.write_text(json.dumps(AUDIT_POLICY))
    # The plugin that OpenShift runs: an owner reference then takes more rights.
    flags = [f"--audit-policy-file={policy}", "--enable-admission-plugins=OwnerReferencesPermissionEnforcement"]
    cluster = start_cluster(operator=False, extender=False, flags={"apiserver": flags})
    cluster.kubectl("apply", "-f", files.DEPLOY / "kustomize/namespace.yaml")
    # The pods that stand for these processes get a node of their own, and leave the scenarios' nodes alone.
    cluster.add_node("system", labels={"pool": "system"}, topology={})
    parked = {"nodeSelector": {"kubernetes.io/os": None, "pool": "system"}}
    agent = parked | {"mountKubeletRoot": True}  # its kubelet here serves no /configz
    settings = {"rebalance": {"automatic": True, "dryRun": True}}  # so that imbalance is measured
    chart.install(cluster, {"operator": parked, "scheduler": parked, "agent": agent, "settings": settings})
    return cluster


@pytest.fixture(scope="module")
def running(cluster):
    """The scheduler's pod, once it and an operator lead."""
    operator = chart.Pod(cluster, "Deployment", "berth-operator").start("operator", wait=False)
    pod = chart.Pod(cluster, "Deployment", "berth-scheduler")
    pod.start("extender")
    pod.start("kube-scheduler")
    operator.wait_ready()
    wait_until(lambda: holder(cluster, "berth-scheduler") and holder(cluster, "berth-operator"), timeout=60)
    return pod


@pytest.fixture(scope="module")
def played(cluster, running):
    """Every demo scenario, a few at a time: each keeps to its own nodes and namespace."""

    def play(name):
        return subprocess.run([sys.executable, "-c", PLAY, cluster.kubeconfig, name], capture_output=True, text=True)

    # This one must take several steps while its subset is skipped, which it may not while the others start.
    runs = {"adaptive": play("adaptive")}
    others = [name for name in demo.SCENARIOS if name not in (*runs, "rebalance")]
    with ThreadPoolExecutor(3) as threads:
        runs |= dict(zip(others, threads.map(play, others), strict=True))
    # Consolidation frees no node while any drain or failback is under way.
    return runs | {"rebalance": play("rebalance")}


@pytest.fixture(scope="module")
def agent(cluster):
    """The agent beside a real kubelet that has the settings of the kind configuration."""
    kind = yaml.safe_load((files.DEPLOY / "kind/second-scheduler.yaml").read_text())
    with node.RealNode(cluster, "real", node.machine(), yaml.safe_load(kind["kubeadmConfigPatches"][0])) as real:
        real.wait_ready()
        token = chart.pod_bound_token(cluster, "berth-agent", real.name)
        pod = chart.Pod(
            cluster,
            "DaemonSet",
            "berth-agent",
            kubeconfig=cluster.plane.write_kubeconfig("agent-of-real", token, chart.NAMESPACE),
            host_paths={"/var/lib/kubelet": real.home, "/sys/devices/system": real.root / "sys/devices/system"},
        )
        yield pod.start("agent", node=real.name)


def holder(cluster, lease):
    return (cluster.kube.get(LEASES, f"{chart.NAMESPACE}/{lease}") or {"spec": {}})["spec"].get("holderIdentity")


def assert_nothing_was_forbidden(cluster, *accounts):
    entries = [json.loads(line) for line in (cluster.supervisor.folder / "audit").read_text().split("\n")[:-1]]
    assert {entry["user"]["username"].rpartition(":")[2] for entry in entries} >= set(accounts)
    refused = [entry for entry in entries if entry.get("responseStatus", {}).get("code") in (401, 403)]
    assert [(entry["user"]["username"], entry["verb"], entry["requestURI"]) for entry in refused] == []
    for name, child in cluster.supervisor.children.items():
        if name.startswith(("operator", "extender", "kube-scheduler", "agent")):
            assert not re.search(r"(?i)forbidden|(status|code|HTTP)\W+403", child.log.read_text()), name


@pytest.mark.parametrize("scenario", demo.SCENARIOS)
def test_the_demo_passes(played, scenario):
    assert played[scenario].returncode == 0, played[scenario].stdout + played[scenario].stderr


def test_no_request_of_the_demo_was_forbidden(cluster, played):
    assert_nothing_was_forbidden(cluster, "berth-operator", "berth-scheduler")


@pytest.mark.slow
def test_the_checks_of_the_kind_route_pass(cluster, running):
    for name in ("worker-1", "worker-2"):
        cluster.add_node(name, labels={"pool": "workers"}, topology={})
    berth = cluster.supervisor.write("berth", f'#!/bin/sh\nexec {" ".join(sandbox.BERTH)} "$@"\n')
    berth.chmod(0o700)
    env = {
        "PATH": f"{cluster.plane.bin_dir}:/usr/bin:/bin",
        "HOME": str(berth.parent),
        "KUBECONFIG": cluster.kubeconfig,
    }

    done = subprocess.run(
        [files.DEPLOY / "kind/test.sh", "berth-sandbox", berth], capture_output=True, text=True, env=env
    )

    assert done.returncode == 0, done.stdout + done.stderr
    for check in ("crds", "workloads", "permissions", "leader", "scheduler", "topologies", "rivals", "leftovers"):
        assert re.search(rf"^ok +{check} ", done.stdout, re.MULTILINE), done.stdout


def test_the_doctor_finds_a_frozen_topology_and_the_pod_that_bypassed_the_extender(cluster, running, kube):
    cluster.add_node("frozen", topology={})
    wait_until(lambda: kube.get(TOPOLOGIES, "frozen"))
    kube.patch("Node", "frozen", {"metadata": {"annotations": {"berth.dev/simulated-topology-frozen": "true"}}})
    container = {"name": "c", "image": "c", "resources": {"limits": {"cpu": "2", "memory": "1Gi"}}}
    spec = {"nodeSelector": {"kubernetes.io/hostname": "frozen"}, "containers": [container]}
    kube.create({"kind": "Pod", "metadata": {"name": "pinned"}, "spec": spec})
    wait_until(lambda: kube.get(PODS, "pinned")["status"]["phase"], equals="Running")

    code, report = chart.doctor(cluster)

    assert code == 1
    assert report["topologies"] == "problem: the topology of frozen does not show the pods that run there\n"
    assert f"{kube.namespace}/pinned" in report["bypass"]


@pytest.mark.slow
@node.needs_namespaces
def test_the_agent_publishes_with_the_token_of_its_pod(cluster, agent):
    attributes = {each["name"]: each["value"] for each in cluster.kube.get(TOPOLOGIES, "real")["attributes"]}

    assert (attributes["topologyManagerPolicy"], attributes["cpuManagerPolicy"]) == ("single-numa-node", "static")
    assert_nothing_was_forbidden(cluster, "berth-agent")


@pytest.mark.slow
@node.needs_namespaces
def test_prometheus_scrapes_every_role_and_answers_every_query(cluster, played, agent):
    programs, roles = binaries.fetch("prometheus"), ("operator", "extender", "agent")
    jobs = [
        {"job_name": f"berth-{r}", "static_configs": [{"targets": [f"127.0.0.1:{cluster[r].port}"]}]} for r in roles
    ]
    config = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "1s"},
        "rule_files": [str(files.CHART / "files/alerts.yaml")],
        "scrape_configs": jobs,
    }
    port, file = cluster.supervisor.reserve_port(), cluster.supervisor.write("prometheus.yaml", yaml.safe_dump(config))
    flags = [f"--config.file={file}", f"--web.listen-address=127.0.0.1:{port}"]
    server = cluster.supervisor.add("prometheus", [programs / "prometheus", *flags])
    server.start()

    def ask(path, **params):
        try:
            reply = httpx.get(f"http://127.0.0.1:{port}/api/v1/{path}", params=params, trust_env=False, timeout=30)
        except httpx.TransportError as error:
            raise LookupError(error) from error
        assert reply.is_success, reply.text
        return reply.json()["data"]

    def alerts():
        rules = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
        assert {rule["health"] for rule in rules} == {"ok"}
        return {rule["name"] for rule in rules if rule["state"] != "inactive"}

    wait_until(
        lambda: len(ask("query", query="count_over_time(up[1m]) > 1 and up == 1")["result"]), equals=3, timeout=60
    )
    scraped = set(ask("label/__name__/values"))
    for query in catalogue.queries():
        answer = ask("query", query=query.replace("$__rate_interval", "1m"))
        assert catalogue.metrics_in(query) <= scraped | catalogue.QUIET, query
        assert answer["result"] or query not in catalogue.panel_queries() or catalogue.metrics_in(query) - scraped, (
            query
        )
    assert not alerts() & {"BerthOperatorHasNoLeader", "BerthExtenderDown"}

    cluster["operator"].stop()

    wait_until(lambda: "BerthOperatorHasNoLeader" in alerts())
    server.kill()


@pytest.mark.slow
def test_a_scheduler_whose_extender_is_down_gives_its_lease_to_the_standby(cluster, running, kube, record_property):
    standby = chart.Pod(cluster, "Deployment", "berth-scheduler", "-2")
    assert not standby.passes("extender", "startupProbe")
    standby.start("extender")
    standby.start("kube-scheduler")
    wait_until(lambda: "acquire leader lease" in cluster["kube-scheduler-2"].output())
    first = holder(cluster, "berth-scheduler")
    assert running.passes("kube-scheduler", "livenessProbe")

    cluster["extender"].kill()

    assert not running.passes("kube-scheduler", "livenessProbe")
    stopped = time.monotonic()
    cluster["kube-scheduler"].stop()  # what a kubelet does about that
    wait_until(lambda: holder(cluster, "berth-scheduler") not in (first, "", None))
    record_property("scheduler_takeover_seconds", time.monotonic() - stopped)
    spec = {"schedulerName": "berth", "nodeSelector": {"pool": "system"}, "containers": [{"name": "c", "image": "c"}]}
    kube.create({"kind": "Pod", "metadata": {"name": "next"}, "spec": spec})
    wait_until(lambda: kube.get(PODS, "next")["spec"]["nodeName"])
    assert cluster.metrics("extender-2").value("berth_extender_binds_total", outcome="bound") >= 1
    assert_nothing_was_forbidden(cluster, "berth-scheduler")

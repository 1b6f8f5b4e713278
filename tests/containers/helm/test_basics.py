"""What a fresh installation does, and what its image and its agent are like from inside."""

import subprocess

import httpx
import pytest
import yaml

from berth_core.kube.resources import MIGRATION_JOBS, TOPOLOGIES
from berth_sandbox import binaries
from deploy.generate import files
from tests.containers import installation
from tests.containers.installation import name_of, pinning, pods
from tests.containers.lab import images
from tests.containers.lab.cluster import PATIENCE
from tests.support import chart
from tests.support.waiting import stays, wait_until

pytestmark = pytest.mark.usefixtures("installed")

WRITE_TOPOLOGIES = """
import json, os, pathlib, ssl, urllib.error, urllib.request

account = pathlib.Path("/var/run/secrets/kubernetes.io/serviceaccount")
tls = ssl.create_default_context(cafile=account / "ca.crt")
headers = {"Authorization": "Bearer " + (account / "token").read_text(), "Content-Type": "application/json"}
topologies = f"https://{os.environ['KUBERNETES_SERVICE_HOST']}/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies"

def rewrite(node):
    url = f"{topologies}/{node}?dryRun=All"
    body = urllib.request.urlopen(urllib.request.Request(url, None, headers), context=tls).read()
    try:
        urllib.request.urlopen(urllib.request.Request(url, body, headers, method="PUT"), context=tls)
    except urllib.error.HTTPError as error:
        return json.load(error)["message"]

print(json.dumps([rewrite("worker"), rewrite("worker2")]))
"""
LIST_UNCOMPILED = """
import importlib, json, os, sys
import httptools, kubernetes.aio.config, uvicorn.protocols.http.httptools_impl

for role in ("operator", "extender", "agent"):
    importlib.import_module(f"berth_cli.commands.{role}")
cached = [vars(module).get("__cached__") for module in list(sys.modules.values())]
print(json.dumps([path for path in cached if path and not os.path.exists(path)]))
"""


def test_helm_test_and_the_doctor_pass(lab):
    assert "Succeeded" in installation.helm(lab, "test", "berth")
    wait_until(lambda: lab.berth("doctor"), timeout=60, every=1)


def test_prometheus_finds_and_scrapes_every_pod(lab, tmp_path):
    """Through the chart's Services, and under the job names that a ServiceMonitor would give."""
    discovery = {
        "role": "endpoints",
        "kubeconfig_file": str(lab.kubeconfig),
        "namespaces": {"names": [chart.NAMESPACE]},
    }
    relabelling = [
        {"source_labels": ["__meta_kubernetes_endpoint_port_name"], "regex": "metrics", "action": "keep"},
        {"source_labels": ["__meta_kubernetes_service_name"], "target_label": "job"},
        {"source_labels": ["__meta_kubernetes_pod_name"], "target_label": "pod"},
    ]
    config = {
        "global": {"scrape_interval": "3s", "evaluation_interval": "1s"},
        "rule_files": [str(files.CHART / "files/alerts.yaml")],
        "scrape_configs": [{"job_name": "berth", "kubernetes_sd_configs": [discovery], "relabel_configs": relabelling}],
    }
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    jobs = {"operator": "berth-operator", "scheduler": "berth-extender", "agent": "berth-agent"}
    wanted = {(job, name_of(pod)) for component, job in jobs.items() for pod in pods(lab, component)}

    def ask(query):
        try:
            reply = httpx.get("http://127.0.0.1:9090/api/v1/query", params={"query": query}, trust_env=False)
        except httpx.TransportError as error:
            raise LookupError(error) from error
        assert reply.is_success, reply.text
        return [each["metric"] for each in reply.json()["data"]["result"]]

    def scraped():
        return {(each["job"], each["pod"]) for each in ask('count by (job, pod) ({__name__=~"berth_.+"})')}

    with subprocess.Popen([binaries.fetch("prometheus") / "prometheus"], cwd=tmp_path) as server:
        try:
            wait_until(scraped, equals=wanted, timeout=PATIENCE)
            assert len(wanted) == 6
            assert [each["pod"] for each in ask("berth_leader == 1")] == [installation.leader(lab, "berth-operator")]
            wait_until(lambda: ask("up == 0 or ALERTS"), equals=[])
        finally:
            server.kill()


def test_kube_scheduler_shows_a_stranger_only_its_health(lab):
    with httpx.Client(verify=False, trust_env=False, timeout=30) as client:
        address = pods(lab, "scheduler")[0]["status"]["podIP"]
        codes = [client.get(f"https://{address}:10259/{path}").status_code for path in ("readyz", "metrics", "configz")]

    assert codes == [200, 403, 403]


def test_the_agent_of_a_kubelet_that_signs_its_own_certificate_reads_its_file_and_sees_no_key(lab):
    (agent,) = pods(lab, "agent", "worker")

    attributes = {each["name"]: each["value"] for each in lab.kube.get(TOPOLOGIES, "worker")["attributes"]}

    assert (attributes["topologyManagerPolicy"], attributes["cpuManagerPolicy"]) == ("single-numa-node", "static")
    assert "its certificate cannot be verified" in lab.kubectl("logs", "--namespace", chart.NAMESPACE, name_of(agent))
    listing = "import json, os; print(json.dumps(sorted(os.listdir('/host/kubelet'))))"
    assert installation.python_in(lab, agent, listing) == ["config.yaml", "pod-resources"]


def test_an_agents_own_token_writes_its_own_nodes_topology_alone(lab):
    def only_its_own():
        own, other = installation.python_in(lab, pods(lab, "agent", "worker")[0], WRITE_TOPOLOGIES)
        assert own is None
        assert "the agent of node worker may write only the topology of that node" in str(other)
        return True

    wait_until(only_its_own)  # either write may conflict with one of an agent's


def test_no_role_compiles_a_module_when_it_starts(lab):
    assert installation.python_in(lab, pods(lab, "operator")[0], LIST_UNCOMPILED) == []


def test_the_image_says_in_one_line_why_it_runs_no_sandbox(lab):
    command = ["exec", "--namespace", chart.NAMESPACE, "deployment/berth-operator", "--", "sh", "-c"]

    said = lab.kubectl(*command, "berth sandbox 2>&1; echo $?").splitlines()

    assert said[0].startswith("berth: the sandbox needs")
    assert said[1:] == ["1"]


def test_a_pod_that_fits_a_node_but_none_of_its_zones_waits_and_is_told_why(lab, kube):
    """A node has seven CPUs to give: three in one zone, and four in the other."""
    kube.create(installation.pause_pod("wide", resources=pinning(5)))

    def refusals():
        return kube.list("Event", fields="reason=FailedScheduling,involvedObject.name=wide")

    wait_until(lambda: any("zone" in each["message"] for each in refusals()), timeout=PATIENCE)
    assert "nodeName" not in kube.get("Pod", "wide")["spec"]


def test_pinned_pods_are_moved_and_fill_the_zones_and_none_is_sent_to_fail(lab, kube):
    """Each takes a zone, since a finished init container keeps its CPUs."""
    starters = [
        {"name": "init", "image": images.PAUSE, "command": ["/pause", "-v"], "resources": pinning(3)},
        {"name": "side", "image": images.PAUSE, "restartPolicy": "Always", "resources": pinning("100m")},
    ]
    spec = installation.pause_pod("", resources=pinning(2), initContainers=starters)["spec"]
    kube.create(installation.deployment("pinned", spec, replicas=2))

    def ready():
        return kube.get("Deployment", "pinned")["status"]["readyReplicas"]

    wait_until(ready, equals=2, timeout=PATIENCE)
    lab.berth("migrate", name_of(kube.list("Pod")[0]), "--mode", "ReservationFirst")
    (job,) = kube.list(MIGRATION_JOBS)
    wait_until(lambda: kube.get(MIGRATION_JOBS, name_of(job))["status"]["phase"], equals="Succeeded", timeout=PATIENCE)
    conditions = kube.get(MIGRATION_JOBS, name_of(job))["status"]["conditions"]
    assert "ReservationBound" in {each["type"] for each in conditions}

    lab.kubectl("scale", "deployment/pinned", "--replicas=5")

    wait_until(ready, equals=4, timeout=PATIENCE)
    stays(lambda: kube.list("Pod", fields="status.phase=Failed"), equals=[], seconds=5)
    assert "worker2" in lab.berth("topology")

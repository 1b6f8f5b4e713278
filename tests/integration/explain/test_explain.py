"""`berth explain` and `berth topology`, as a user runs them."""

import json

import pytest
import yaml
from typer.testing import CliRunner

from berth_cli.main import application
from berth_core.errors import BerthError
from berth_core.numa import encoding, machine
from berth_core.numa.machine import Policies, Policy, Stock, Zone
from tests.support.cluster import API_SERVER_ALONE

GIB = 1 << 30


def topology(name, free_cpus, pods=()):
    zones = [
        Zone(zone, {"cpu": Stock(8, 8, free), "memory": Stock(16 * GIB, 16 * GIB, 16 * GIB)})
        for zone, free in enumerate(free_cpus)
    ]
    return encoding.encode(name, machine.build(Policies(topology=Policy.SINGLE_NUMA_NODE), zones), pods)


def pod(name="dsp", resources=None, **spec):
    container = {"name": "app", "image": "app:1", "resources": resources or {"limits": {"cpu": 6, "memory": "4Gi"}}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [container], **spec}}


@pytest.fixture(scope="module")
def cluster(start_cluster):
    cluster = start_cluster(**API_SERVER_ALONE)
    for name in ("roomy", "split", "lagging", "plain", "broken"):
        cluster.add_node(name)
    cluster.add_node("small", cpu=4)
    cluster.add_node("cordoned", patch={"spec": {"unschedulable": True}})
    for document in (topology("roomy", (2, 8)), topology("split", (4, 4)), topology("lagging", (8, 2))):
        cluster.kube.create(document)
    cluster.kube.create(topology("broken", (8, 8)) | {"zones": []})
    cluster.kube.create(pod("just-bound", nodeName="lagging"))
    return cluster


@pytest.fixture
def berth(cluster):
    def run(*arguments, stdin=None):
        env = {"KUBECONFIG": str(cluster.kubeconfig)}
        return CliRunner().invoke(application(arguments[0]), arguments, stdin, env, catch_exceptions=False).stdout

    return run


def explained(berth, *documents, flags=()):
    return json.loads(berth("explain", "-f", "-", "-o", "json", *flags, stdin=yaml.safe_dump_all(documents)))


def test_each_node_gets_its_verdict_and_the_one_thing_that_is_short(berth, kube):
    kube.create(pod())
    nodes = {
        each["node"]: each for each in json.loads(berth("explain", f"{kube.namespace}/dsp", "-o", "json"))["nodes"]
    }
    assert {name: (each["verdict"], each["short"]) for name, each in nodes.items()} == {
        "roomy": ("admitted", None),
        "plain": ("admitted", None),
        "split": ("refused", "cpu"),
        "lagging": ("refused", "cpu"),
        "small": ("filtered", "cpu"),
        "cordoned": ("filtered", None),
        "broken": ("unusable", None),
    }
    assert nodes["roomy"]["hints"][0]["chosen"] == {"zones": [1], "preferred": True}
    assert nodes["lagging"]["charged"] == ["default/just-bound"]


def test_the_text_output_draws_the_hints_and_zones(berth, kube):
    text = berth("explain", "-f", "-", "--node", "split", stdin=yaml.safe_dump(pod(schedulerName="berth")))
    assert text.splitlines() == [
        "pod default/dsp (Guaranteed): does not fit",
        "  1 node: refused (no NUMA zone has enough free cpu)",
        "note: nothing shows that a scheduler named berth runs: no pod that it has tried, and no lease",
        "",
        "split: refused (TopologyAffinityError: no NUMA zone has enough free cpu)",
        "  single-numa-node, scope container, CPU manager static, memory manager Static",
        "  container app asks 6 cpu, 4Gi memory: no hint that the policy accepts",
        "    hints for cpu: {0,1}",
        "    hints for memory: {0} preferred, {1} preferred, {0,1}",
        "  zone 0  cpu    ██████████░░░░░░░░░░ 4 of 8 free  <- short",
        "          memory ░░░░░░░░░░░░░░░░░░░░ 16Gi of 16Gi free",
        "  zone 1  cpu    ██████████░░░░░░░░░░ 4 of 8 free  <- short",
        "          memory ░░░░░░░░░░░░░░░░░░░░ 16Gi of 16Gi free",
    ]
    assert kube.get("Pod", "default/dsp") is None


TEMPLATE = {"metadata": {"labels": {"app": "dsp"}}, "spec": pod()["spec"]}
MOUNTED = {
    "spec": {"containers": [pod()["spec"]["containers"][0] | {"volumeMounts": [{"name": "d", "mountPath": "/d"}]}]}
}


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("Deployment", {"template": TEMPLATE}),
        ("StatefulSet", {"template": MOUNTED, "volumeClaimTemplates": [{"metadata": {"name": "d"}}]}),
        ("CronJob", {"jobTemplate": {"spec": {"template": TEMPLATE}}}),
        ("UnitedDeployment", {"template": {"deploymentTemplate": {"spec": {"template": TEMPLATE}}}}),
    ],
)
def test_a_workload_stands_for_its_pod(berth, kind, spec):
    service = {"kind": "Service", "metadata": {"name": "dsp"}, "spec": {"ports": []}}
    report = explained(berth, service, {"kind": kind, "metadata": {"name": "dsp"}, "spec": spec})
    assert report["nodes"] == explained(berth, pod())["nodes"]


def test_a_manifest_gets_the_namespaces_defaults(berth, kube):
    limits = [{"type": "Container", "default": {"memory": "1Gi"}}]
    kube.create({"kind": "LimitRange", "metadata": {"name": "defaults"}, "spec": {"limits": limits}})
    cpu_only = pod(resources={"limits": {"cpu": 6}})
    assert explained(berth, cpu_only)["qosClass"] == "Burstable"
    assert explained(berth, cpu_only, flags=("-n", kube.namespace))["qosClass"] == "Guaranteed"


def test_without_a_dry_run_the_manifest_is_taken_as_written(berth):
    report = explained(berth, pod(), flags=("-n", "not-yet"))
    assert report["qosClass"] == "Guaranteed"
    assert 'namespaces "not-yet" not found' in report["notes"][0]


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ([pod(resources={"limit": {"cpu": 6}})], r"unknown field .*resources.limit"),
        ([pod(resources={"limits": {"memory": "4GB"}})], "quantities must match"),
        ([{"kind": "Job", "spec": {"parallelism": "4", "template": TEMPLATE}}], "`parallelism` is '4'"),
        ([pod(), {"apiVersion": "v1", "kind": "Resourcequota"}], "v1 has no kind 'Resourcequota'"),
        ([pod(), {"Kind": "Node", "metadata": {"name": "new"}}], "'new' has no `kind`"),
        ([pod(), {"apiVersion": "v1", "kind": "Node"}], "cannot read the Node ''"),
        ([pod(), {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "New Node"}}], "metadata.name: Invalid"),
        ([{"kind": "ConfigMap"}, "words"], "holds no Pod"),
    ],
)
def test_a_bad_manifest_names_its_fault(berth, documents, message):
    with pytest.raises(BerthError, match=message):
        explained(berth, *documents)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("explain",), "name a pod"),
        (("explain", "absent"), "there is no pod 'default/absent'"),
        (("explain", "just-bound", "--node", "absent"), "there is no node 'absent'"),
        (("topology", "absent"), "there is no node 'absent'"),
    ],
)
def test_what_does_not_exist_is_named(berth, arguments, message):
    with pytest.raises(BerthError, match=message):
        berth(*arguments)


def test_topology_shows_zones_and_says_why_a_node_has_none(berth):
    (roomy,) = json.loads(berth("topology", "roomy", "-o", "json"))["items"]
    assert [zone["resources"]["cpu"]["available"] for zone in roomy["zones"]] == [2, 8]
    text = berth("topology")
    assert "  zone 0  cpu    ███████████████░░░░░ 2 of 8 free\n" in text
    assert "broken: the topology data is unusable: it lists no zone" in text
    assert "plain: no topology data" in text

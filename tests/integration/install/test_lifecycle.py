"""Real installs, upgrades and uninstalls. The tests share one cluster, and each leaves it without Berth."""

import os
import re
import subprocess

import pytest
import yaml

from berth_core.errors import BerthError
from berth_core.kube.client import ApiError
from berth_core.kube.resources import CRDS, MIGRATION_JOBS, TOPOLOGIES, UNITED_DEPLOYMENTS
from deploy.generate import files
from tests.support import chart
from tests.support.kube import Kube
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow
KUSTOMIZATION = files.DEPLOY / "kustomize"
NAMES = [file.stem for file in (chart.ROOT / "crds").glob("*.yaml")]


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(crds=False, scheduler=False, simulator=False, operator=False, extender=False)


@pytest.fixture
def own(cluster):
    """A client in Berth's namespace."""
    cluster.kubectl("apply", "-f", KUSTOMIZATION / "namespace.yaml")
    yield cluster.kube.within(chart.NAMESPACE)
    chart.helm("uninstall", "berth", "--ignore-not-found", cluster=cluster)


def crd_states(cluster):
    found = {name: cluster.kube.get(CRDS, name) for name in NAMES}
    return {name: crd and (crd["metadata"]["uid"], crd["spec"]) for name, crd in found.items()}


def workload_of_a_user(cluster, name):
    """A UnitedDeployment and a Deployment that it owns, which the garbage collector would delete with it."""
    cluster.kubectl("wait", "--for=condition=Established", "crd", UNITED_DEPLOYMENTS.full_name)
    kube = cluster.new_namespace(name)
    united = chart.objects((files.DEPLOY / "kind/smoke.yaml").read_text())["UnitedDeployment/web"]
    united = kube.request("POST", UNITED_DEPLOYMENTS.collection(name), united | {"metadata": {"name": "web"}})
    owner = {key: united[key] for key in ("apiVersion", "kind")} | {"name": "web", "uid": united["metadata"]["uid"]}
    spec = united["spec"]["template"]["deploymentTemplate"]["spec"]
    kube.create({"kind": "Deployment", "metadata": {"name": "web", "ownerReferences": [owner]}, "spec": spec})
    return lambda: [
        kube.get(kind, "web")["metadata"].get("deletionTimestamp") for kind in (united["kind"], "Deployment")
    ]


def checksums(own):
    workloads = (*own.list("Deployment"), *own.list("DaemonSet"))
    return {each["metadata"]["name"]: each["spec"]["template"]["metadata"]["annotations"] for each in workloads}


def test_helm_installs_upgrades_rolls_back_and_uninstalls_without_harming_a_crd(cluster, own):
    cluster.kubectl("delete", "crd", "--ignore-not-found", *NAMES)
    foreign = yaml.safe_load((chart.ROOT / f"crds/{MIGRATION_JOBS.full_name}.yaml").read_text())
    del foreign["metadata"]["labels"]
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    foreign["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": anything}
    # As another release of Helm 4 would own it, which is when Helm sees no conflict in overwriting it.
    cluster.kubectl("apply", "--server-side", "--field-manager=helm", "-f", "-", stdin=yaml.safe_dump(foreign))
    theirs = crd_states(cluster)[MIGRATION_JOBS.full_name]

    notes = chart.install(cluster)

    crds = crd_states(cluster)
    assert all(crds.values())
    assert crds[MIGRATION_JOBS.full_name] == theirs
    assert f"{MIGRATION_JOBS.full_name} is another project's" in notes
    assert "pod-security" not in notes
    scheduler = chart.containers(own.get("Deployment", "berth-scheduler"))["kube-scheduler"]
    version = cluster.kube.request("GET", "/version")["gitVersion"]
    assert scheduler["image"] == f"registry.k8s.io/kube-scheduler:{version.partition('-')[0].partition('+')[0]}"
    deletions, before = workload_of_a_user(cluster, "helm-user"), checksums(own)

    notes = chart.install(cluster, {"settings": {"migration": {"maxMigratingPerNode": 5}}})

    assert TOPOLOGIES.crd_command in notes
    assert MIGRATION_JOBS.crd_command not in notes
    assert [name for name, now in checksums(own).items() if now != before[name]] == ["berth-operator"]
    chart.install(cluster, {"agent": {"enabled": False}, **chart.DEFAULT_SCHEDULER})
    assert own.get("Deployment", "berth-scheduler") is None
    wait_until(lambda: own.list("Pod", fields="spec.nodeName=cp-1"))
    chart.helm("rollback", "berth", "1", cluster=cluster)
    wait_until(lambda: checksums(own), equals=before)
    chart.helm("uninstall", "berth", cluster=cluster)

    for name in chart.render():
        wait_until(lambda name=name: own.get(*name.split("/")), name, equals=None)
    assert crd_states(cluster) == crds
    assert deletions() == [None, None]
    chart.install(cluster)
    assert crd_states(cluster) == crds


def test_an_agent_writes_only_its_own_nodes_topology(cluster, own):
    chart.install(cluster)
    cluster.kubectl("wait", "--for=condition=Established", "crd", TOPOLOGIES.full_name)
    for name in ("mine", "other", "third"):
        cluster.add_node(name)

    def topology(name):
        return {"kind": TOPOLOGIES.kind, "metadata": {"name": name}, "zones": []}

    def refusal(write):
        try:
            write()
        except ApiError as error:
            return f"{error.status} {error.message}"
        return ""

    def update(client, name):
        return client.request("PUT", TOPOLOGIES.path(name), client.get(TOPOLOGIES, name))

    plane = cluster.plane
    agent = Kube(plane.server, plane.tls, chart.pod_bound_token(cluster, "berth-agent", "mine"))
    podless = Kube(plane.server, plane.tls, cluster.kubectl("-n", chart.NAMESPACE, "create", "token", "berth-agent"))
    cluster.kube.create(topology("other"))
    only = "the agent of node mine may write only the topology of that node"
    with agent.http, podless.http:
        wait_until(lambda: only in refusal(lambda: update(agent, "other")), "the policy to take effect")

        assert only in refusal(lambda: agent.create(topology("third")))
        assert refusal(lambda: agent.create(topology("mine"))) == ""
        assert refusal(lambda: update(agent, "mine")) == ""
        assert "must use the token of its own pod" in refusal(lambda: update(podless, "mine"))
        assert refusal(lambda: agent.delete(TOPOLOGIES, "mine")).startswith("403")
    assert refusal(lambda: update(cluster.kube, "mine")) == ""


def test_editors_get_united_deployments_and_no_migrations(cluster, own):
    chart.install(cluster)
    for role in ("edit", "view"):
        cluster.kubectl("create", "clusterrolebinding", role, f"--clusterrole={role}", f"--user={role}")

    def may(user, verb, resource):
        attributes = {"verb": verb, "group": resource.group, "resource": resource.plural}
        review = {
            "kind": "SubjectAccessReview",
            "metadata": {},
            "spec": {"user": user, "resourceAttributes": attributes},
        }
        return own.create(review)["status"]["allowed"]

    wait_until(lambda: all(may("edit", verb, UNITED_DEPLOYMENTS) for verb in ("create", "list")))
    assert may("view", "list", UNITED_DEPLOYMENTS)
    assert not may("view", "create", UNITED_DEPLOYMENTS)
    assert not any(may("edit", "create", resource) for resource in (MIGRATION_JOBS, TOPOLOGIES))


def test_only_the_agent_needs_more_than_the_restricted_level(cluster, own):
    chart.install(cluster)
    strict = cluster.new_namespace("strict")
    strict.patch("Namespace", "strict", {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}})
    rendered = chart.render()

    def admit(name, kube):
        spec = chart.pod_spec(rendered[name]) | {"serviceAccountName": "default"}
        spec.pop("priorityClassName", None)  # which only Berth's namespace may use
        kube.create({"kind": "Pod", "metadata": {"generateName": "try-"}, "spec": spec})

    admit("Deployment/berth-operator", strict)
    admit("Deployment/berth-scheduler", strict)
    admit("DaemonSet/berth-agent", own)
    with pytest.raises(ApiError, match="violates PodSecurity"):
        admit("DaemonSet/berth-agent", strict)


def test_the_notes_ask_for_the_label_that_the_namespace_lacks(cluster, own):
    own.patch("Namespace", chart.NAMESPACE, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": None}}})

    (command,) = (line.split() for line in chart.install(cluster).splitlines() if "kubectl label" in line)
    cluster.kubectl(*command[1:])

    assert "kubectl label" not in chart.install(cluster)


def test_the_doctor_names_what_is_wrong_with_an_installation(cluster, own):
    chart.install(cluster, {"settings": {"schedulerName": "numa", "leaderElection": {"leaseName": "ours"}}})
    cluster.kubectl("apply", "-f", chart.ROOT / "crds")
    cluster.kubectl("delete", "crd", TOPOLOGIES.full_name)
    own.delete("RoleBinding", "berth-operator")
    cluster.kubectl("create", "deployment", "kruise-controller-manager", "--image=openkruise/kruise-manager:v1.8.0")
    cluster.kubectl(
        "delete", "pods", "--all", "--all-namespaces", "--force"
    )  # no scheduler has tried earlier tests' pods

    code, report = chart.doctor(cluster)

    assert code == 1
    assert report["crds"] == f"problem: the CRD {TOPOLOGIES.full_name} is missing\n"
    assert report["permissions"].startswith("problem: the service account berth-operator may not create configmaps")
    assert report["permissions"].count("\n") == 1
    assert report["leader"] == "problem: no operator holds the lease berth-system/ours\n"
    assert report["scheduler"] == "problem: no scheduler holds the lease berth-scheduler-numa\n"
    assert "problem: Deployment default/kruise-controller-manager writes" in report["rivals"]
    assert "problem: Deployment berth-system/berth-operator has 0 of 2 pods ready" in report["workloads"]

    _, report = chart.doctor(cluster, kubeconfig=cluster.kubeconfig_of("default", "default"))
    assert all(text.startswith("skipped: not checked") for text in report.values())


def test_what_helm_template_renders_installs_on_a_cluster_without_crds(cluster, own):
    cluster.kubectl("delete", "crd", "--ignore-not-found", *NAMES)
    manifests = chart.helm("template", "berth", files.CHART, values={"crds": {"render": True}})

    cluster.kubectl("apply", "-f", "-", stdin=manifests)

    assert all(crd_states(cluster).values())
    others = [each for each in chart.objects(manifests).values() if each["kind"] != CRDS.kind]
    cluster.kubectl("delete", "-f", "-", stdin=yaml.safe_dump_all(others))
    chart.install(cluster, {"crds": {"render": True}})
    assert CRDS.kind not in chart.helm("get", "manifest", "berth", cluster=cluster)


def test_the_manuals_last_uninstall_step_lifts_berths_gate_and_no_other(cluster):
    kube = cluster.new_namespace("gated")
    gates = {"ours": ["berth.dev/spread"], "both": ["example.com/other", "berth.dev/spread"], "neither": []}
    for name, names in gates.items():
        spec = {"schedulingGates": [{"name": each} for each in names], "containers": [{"name": "c", "image": "c"}]}
        kube.create({"kind": "Pod", "metadata": {"name": name}, "spec": spec})
    script = re.search(r"(?s)kubectl get pods --all-namespaces.*?done", (chart.ROOT / "docs/uninstall.md").read_text())[
        0
    ]
    env = {"PATH": f"{cluster.plane.bin_dir}:{os.defpath}", "KUBECONFIG": cluster.kubeconfig}

    subprocess.run(script, shell=True, check=True, cwd=cluster.supervisor.folder, env=env)

    left = {name: kube.get("Pod", name)["spec"].get("schedulingGates") for name in gates}
    assert left == {"ours": None, "both": [{"name": "example.com/other"}], "neither": None}


def test_the_kustomization_applies_and_its_deletion_spares_crds_and_workloads(cluster):
    cluster.kubectl("apply", "-f", chart.ROOT / "crds")
    deletions, crds = workload_of_a_user(cluster, "kustomize-user"), crd_states(cluster)

    applied = cluster.kubectl("apply", "-k", KUSTOMIZATION, "--warnings-as-errors")

    assert len(applied.splitlines()) == len(chart.render()) + 1
    own = cluster.kube.within(chart.NAMESPACE)
    wait_until(lambda: own.get("Deployment", "berth-scheduler")["status"]["updatedReplicas"], equals=2)
    own.delete_all("Pod", gracePeriodSeconds=0)  # no kubelet is there to end those that earlier tests bound

    cluster.kubectl("delete", "-k", KUSTOMIZATION, "--wait=false")

    with pytest.raises(BerthError, match="NotFound"):
        cluster.kubectl("get", "clusterrole", "berth-operator")
    assert crd_states(cluster) == crds
    assert deletions() == [None, None]

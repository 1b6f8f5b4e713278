"""The chart's admission policies on jobs and on its PriorityClass, as tenants and administrators meet them."""

import subprocess

import pytest

from berth_core.apis.podmigrationjob import names, plans
from berth_core.kube.client import ApiError
from berth_core.kube.resources import MIGRATION_JOBS, PODS
from berth_sandbox.sandbox import BERTH
from tests.support import chart
from tests.support.kube import Kube
from tests.support.migrations import Moves, job_document, pod_template
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow
JOBS = {"apiGroups": [MIGRATION_JOBS.group], "resources": ["podmigrationjobs", "podmigrationjobs/status"]}
EVICT = {"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]}


@pytest.fixture(scope="module")
def cluster(start_cluster):
    cluster = start_cluster(operator=False, extender=False, settings={"namespace": chart.NAMESPACE})
    cluster.new_namespace(chart.NAMESPACE)
    chart.install(cluster, {"operator": {"replicas": 0}, "scheduler": {"enabled": False}, "agent": {"enabled": False}})
    cluster.run("operator", kubeconfig=cluster.kubeconfig_of(chart.NAMESPACE, "berth-operator"))
    return cluster


def grant(kube, scope, *rules):
    """Give the namespace's default account these rules, in a `Role` or a `ClusterRole`."""
    metadata, account = {"name": kube.namespace}, {"kind": "ServiceAccount", "name": "default"}
    kube.create({"kind": scope, "metadata": metadata, "rules": rules})
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": scope} | metadata
    subjects = [account | {"namespace": kube.namespace}]
    kube.create({"kind": f"{scope}Binding", "metadata": metadata, "roleRef": role, "subjects": subjects})


def refusal(request):
    try:
        request()
    except ApiError as error:
        return error.message
    return ""


def test_whoever_creates_or_edits_a_job_needs_the_rights_that_it_uses(cluster, kube):
    grant(kube, "ClusterRole", JOBS | {"verbs": ["create", "patch"]})
    grant(kube, "Role", EVICT)
    token = kube.request("POST", kube.path("ServiceAccount", "default", "token"), {"spec": {}})["status"]["token"]
    tenant = Kube(cluster.plane.server, cluster.plane.tls, token)

    def create(namespace, **metadata):
        job = job_document("try", namespace, "web", metadata=metadata) | {"apiVersion": MIGRATION_JOBS.api_version}
        return refusal(lambda: tenant.request("POST", MIGRATION_JOBS.collection(), job, dryRun="All"))

    def edit(name, patch, *subresource):
        return refusal(lambda: tenant.patch(MIGRATION_JOBS, name, patch, *subresource))

    with tenant.http:
        wait_until(lambda: "pods/eviction in the namespace other" in create("other"))
        wait_until(lambda: create(kube.namespace), equals="")
        assert "right to delete" in create(kube.namespace, labels={names.EVICT_POLICY: "Delete"})
        assert "right to delete" in create(kube.namespace, annotations={names.ALLOW: "force, DISABLEeviction"})
        assert "patch nodes" in create(kube.namespace, annotations={plans.PLAN: "{}"})

        for name, namespace in (("own", kube.namespace), ("theirs", "other")):
            kube.create(job_document(name, namespace, "web", paused=True))
        assert edit("own", {"spec": {"ttl": "1h"}}) == ""
        assert "pods/eviction" in edit("own", {"spec": {"podRef": {"namespace": "other"}}})
        assert "may not evict" in edit("theirs", {"spec": {"podRef": {"namespace": kube.namespace}}})
        assert "pods/eviction" in edit("theirs", {"metadata": {"annotations": {names.FORCE: "true"}}})
        assert "pods/eviction" in edit("theirs", {"status": {"phase": "Aborted"}}, "status")
        assert edit("theirs", {"metadata": {"finalizers": ["example.com/keep"]}}) == ""


def test_a_user_who_may_drain_still_drains(cluster, kube):
    read = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}
    cordon = {"apiGroups": [""], "resources": ["nodes"], "verbs": ["patch"]}
    grant(kube, "ClusterRole", read, cordon, EVICT, JOBS | {"verbs": ["create", "patch", "delete"]})
    cluster.add_node("old")
    moves = Moves(cluster, kube)
    moves.deploy("web", 2)
    cluster.add_node("new")

    command = [*BERTH, "drain", "old", "--kubeconfig", cluster.kubeconfig_of(kube.namespace, "default")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)

    assert done.returncode == 0, done.stdout + done.stderr
    assert {pod["spec"]["nodeName"] for pod in moves.pods("web").values()} == {"new"}


def test_berths_priority_class_is_kept_to_its_namespace(kube):
    def create(namespace, **spec):
        pod = pod_template("app", {"metadata": {"name": "app"}, "spec": spec})
        return refusal(lambda: kube.request("POST", PODS.collection(namespace), pod, dryRun="All"))

    wait_until(lambda: "for Berth's own pods" in create(kube.namespace, priorityClassName="berth-critical"))
    assert create(kube.namespace) == create(chart.NAMESPACE, priorityClassName="berth-critical") == ""

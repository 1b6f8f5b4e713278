"""kopf runs the operator, and its watch is the only one of each custom resource."""

import re
import sys

import pytest

from berth_core.kube.resources import LEASES, MIGRATION_JOBS, UNITED_DEPLOYMENTS, WORKLOAD_SPREADS
from tests.support.cluster import SHORT_LEASE
from tests.support.manual import ROOT
from tests.support.proxy import FaultyProxy
from tests.support.serving import seconds_to_serve
from tests.support.spread import spread, subset
from tests.support.waiting import stays, wait_until

CUSTOM = (UNITED_DEPLOYMENTS, WORKLOAD_SPREADS, MIGRATION_JOBS)
KOPF_RUN = [sys.executable, "-m", "kopf", "run", "--all-namespaces", "--standalone", "-m", "berth_operator.handlers"]


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(controller_manager=False, scheduler=False, simulator=False, operator=False, extender=False)


@pytest.fixture(autouse=True)
def _clean(cluster):
    yield
    cluster["operator"].kill()
    cluster.kube.delete_all(MIGRATION_JOBS)


def kopf_run(cluster, kubeconfig=None, **variables):
    child = cluster.add_role("operator", kubeconfig=kubeconfig)
    child.command = KOPF_RUN
    child.env |= {"BERTH_PORT": str(child.port), "BERTH_LOG_FORMAT": "text"} | variables
    child.start(wait=False)
    return child


def watches(cluster):
    """By plural, the open watches of the whole cluster, as the API server counts them."""
    lines = re.findall(r"^apiserver_longrunning_requests\{(.*)\} (\d+)$", cluster.kube.http.get("/metrics").text, re.M)
    return {
        each.plural: sum(int(count) for labels, count in lines if f'resource="{each.plural}"' in labels)
        for each in CUSTOM
    }


def new_job(kube, name, **metadata):
    spec = {"podRef": {"namespace": kube.namespace, "name": "absent"}}
    kube.create({"kind": "PodMigrationJob", "metadata": {"name": name, **metadata}, "spec": spec})


def has_failed(kube, name):
    return kube.get(MIGRATION_JOBS, name).get("status", {}).get("phase") == "Failed"


def failed_jobs(cluster):
    return cluster.metrics().value("berth_migration_jobs", phase="Failed")


def test_kopf_run_is_the_operator_with_one_watch_for_each_custom_resource(cluster, kube):
    operator = kopf_run(cluster, BERTH_LEADER_ELECTION__LEASE_SECONDS="21")
    operator.wait_ready()
    one_each = {each.plural: 1 for each in CUSTOM}
    wait_until(lambda: watches(cluster), equals=one_each)

    seconds_to_serve(kube, "web")
    new_job(kube, "foreign", finalizers=["kopf.zalando.org/KopfFinalizerMarker"])
    wait_until(lambda: has_failed(kube, "foreign"))
    stays(lambda: watches(cluster) == one_each, "one watch each", seconds=1)
    job = kube.get(MIGRATION_JOBS, "foreign")["metadata"]
    kube.patch(MIGRATION_JOBS, "foreign", {"metadata": {"finalizers": None}})

    assert (job["finalizers"], job.get("annotations")) == (["kopf.zalando.org/KopfFinalizerMarker"], None)
    lease = cluster.kube.get(LEASES, "berth-operator")["spec"]
    assert (bool(lease["holderIdentity"]), lease["leaseDurationSeconds"]) == (True, 21)
    assert operator.stop() == 0
    assert not cluster.kube.get(LEASES, "berth-operator")["spec"].get("holderIdentity")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"BERTH_MIGRATION__DRYRUN": "true"}, "did you mean 'BERTH_MIGRATION__DRY_RUN'?"),
        ({"BERTH_CONTEXT": "absent"}, "kubectl config get-contexts"),
    ],
)
def test_kopf_run_exits_with_the_cause_if_the_operator_cannot_start(cluster, variables, cause):
    operator = kopf_run(cluster, **variables)
    wait_until(lambda: operator.exit_code, equals=1)
    assert cause in operator.output()


def test_a_controller_that_is_off_has_no_watch_and_the_user_needs_no_name(cluster, kube):
    operator = cluster.add_role("operator", settings={"unitedDeployment": {"enabled": False}})
    nameless = "import pwd; pwd.getpwuid = {}.__getitem__; from berth_cli.__main__ import main; main()"
    operator.command = [sys.executable, "-c", nameless, *operator.command[operator.command.index("operator") :]]
    operator.env = {key: value for key, value in operator.env.items() if key not in ("LOGNAME", "USER", "USERNAME")}
    operator.start()

    wait_until(lambda: watches(cluster), equals={"uniteddeployments": 0, "workloadspreads": 0, "podmigrationjobs": 1})


def test_a_deletion_in_an_outage_is_noticed_and_kopf_watches_again(cluster, kube):
    with FaultyProxy(cluster) as proxy:
        operator = cluster.run("operator", kubeconfig=proxy.kubeconfig)
        new_job(kube, "doomed")
        wait_until(lambda: failed_jobs(cluster), equals=1)

        proxy.fault = lambda method, path: 410 if "podmigrationjobs" in path else 400
        proxy.cut_watches()
        kube.delete(MIGRATION_JOBS, "doomed")
        wait_until(lambda: proxy.injected[410] > 2)
        proxy.fault = lambda method, path: None

        wait_until(lambda: failed_jobs(cluster), equals=0)
        wait_until(lambda: watches(cluster), equals={each.plural: 1 for each in CUSTOM})
        new_job(kube, "later")
        wait_until(lambda: has_failed(kube, "later"))
        assert operator.running


def test_kopf_begins_to_watch_a_crd_that_is_installed_later(cluster, kube):
    crd = ROOT / "crds" / f"{WORKLOAD_SPREADS.full_name}.yaml"
    cluster.kubectl("delete", "-f", crd)
    cluster.run("operator")
    wait_until(lambda: watches(cluster), equals={"uniteddeployments": 1, "workloadspreads": 0, "podmigrationjobs": 1})

    cluster.kubectl("apply", "-f", crd)

    wait_until(lambda: watches(cluster)["workloadspreads"], equals=1)
    kube.create(spread(subset("only")))
    wait_until(lambda: kube.list(WORKLOAD_SPREADS)[0]["status"]["observedGeneration"], equals=1)


@pytest.mark.slow
def test_a_standby_that_takes_over_while_a_crd_is_deleted_serves_the_other_resources(cluster, kube):
    crd = ROOT / "crds" / f"{MIGRATION_JOBS.full_name}.yaml"
    leader = cluster.run("operator", settings=SHORT_LEASE)
    seconds_to_serve(kube, "before")
    standby = cluster.run("operator", name="standby", settings=SHORT_LEASE)
    cluster.kubectl("delete", "-f", crd)
    try:
        assert leader.stop() == 0
        seconds_to_serve(kube, "after")
        assert standby.stop() == 0
    finally:
        standby.kill()
        cluster.kubectl("apply", "-f", crd)
        cluster.kubectl("wait", "--for=condition=Established", "-f", crd)

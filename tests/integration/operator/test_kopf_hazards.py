"""What would stop a plain kopf operator must not stop this one from serving."""

import json
import statistics
import time

import pytest

from berth_core.kube.resources import MIGRATION_JOBS, UNITED_DEPLOYMENTS
from tests.support.manual import ROOT
from tests.support.serving import seconds_to_serve, united
from tests.support.vitals import Vitals
from tests.support.waiting import wait_until

pytestmark = pytest.mark.stall
JOB_CRD = ROOT / "crds" / f"{MIGRATION_JOBS.full_name}.yaml"


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(controller_manager=False, scheduler=False, simulator=False, extender=False)


def seconds_to_serve_job(kube, name):
    spec = {"podRef": {"namespace": kube.namespace, "name": "absent"}}
    kube.create({"kind": "PodMigrationJob", "metadata": {"name": name}, "spec": spec})
    created = time.monotonic()
    wait_until(lambda: kube.get(MIGRATION_JOBS, name).get("status"), f"a status on {name}")
    return time.monotonic() - created


def test_others_are_served_while_a_deeply_nested_object_exists_and_after_it_is_deleted(cluster, kube, record_property):
    seconds_to_serve(kube, "first")
    # Python's own JSON modules cannot write this, or read the replies.
    nested = json.dumps(united("deep", patch={"junk": "here"})).replace('"here"', '{"a":' * 1200 + "1" + "}" * 1200)
    headers = {"Content-Type": "application/json"}
    with Vitals(cluster["operator"]) as vitals:
        kube.http.post(
            UNITED_DEPLOYMENTS.collection(kube.namespace), content=nested, headers=headers
        ).raise_for_status()
        wait_until(lambda: "nested" in kube.http.get(kube.path(UNITED_DEPLOYMENTS, "deep")).text, "its refusal")
        beside = [seconds_to_serve(kube, f"beside-{n}") for n in range(3)]
        job = seconds_to_serve_job(kube, "beside")
        kube.http.delete(kube.path(UNITED_DEPLOYMENTS, "deep")).raise_for_status()
        after = [seconds_to_serve(kube, f"after-{n}") for n in range(3)]

    vitals.check([*beside, job, *after], record_property)
    assert statistics.median(beside) < 2
    assert statistics.median(after) < 2
    assert cluster["operator"].running
    assert cluster.metrics().value("berth_watch_connected", resource=UNITED_DEPLOYMENTS.full_name) == 1
    wait_until(lambda: cluster.metrics().value("berth_dispatcher_running", lane="status"), equals=0)


@pytest.mark.parametrize("depth", [230, 500])
def test_a_deeply_nested_object_is_refused_with_no_traceback_in_the_log(cluster, kube, depth):
    nested = json.dumps(united("deep", patch={"junk": "here"})).replace('"here"', '{"a":' * depth + "1" + "}" * depth)
    path, headers = UNITED_DEPLOYMENTS.collection(kube.namespace), {"Content-Type": "application/json"}

    kube.http.post(path, content=nested, headers=headers).raise_for_status()

    wait_until(lambda: "InvalidSpec" in kube.http.get(kube.path(UNITED_DEPLOYMENTS, "deep")).text, "its refusal")
    seconds_to_serve(kube, "next")
    assert "Traceback" not in cluster["operator"].output()


def test_jobs_are_served_once_their_crd_is_deleted_and_applied_again(cluster, kube, record_property):
    def connected():
        return cluster.metrics().value("berth_watch_connected", resource=MIGRATION_JOBS.full_name)

    seconds_to_serve_job(kube, "before")

    with Vitals(cluster["operator"]) as vitals:
        cluster.plane.kubectl("delete", "-f", JOB_CRD)
        back_at = time.monotonic() + 4
        wait_until(connected, equals=0)
        meanwhile = seconds_to_serve(kube, "meanwhile")
        wait_until(lambda: time.monotonic() > back_at, "the gap to pass")
        cluster.plane.kubectl("apply", "-f", JOB_CRD)
        cluster.plane.kubectl("wait", "--for=condition=Established", "-f", JOB_CRD)
        after = seconds_to_serve_job(kube, "after")

    vitals.check([meanwhile, after], record_property)
    wait_until(connected, equals=1)
    assert cluster["operator"].running

"""A kube-scheduler that is newer than its cluster waits for ever for an API that is not there."""

import pytest

from deploy.generate import files
from tests.support import chart
from tests.support.waiting import stays, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(start_cluster):
    """Like any before 1.34, it does not serve resource.k8s.io/v1."""
    older = {
        "apiserver": ["--runtime-config=resource.k8s.io/v1=false"],
        "controller-manager": ["--feature-gates=DynamicResourceAllocation=false"],
    }
    return start_cluster(scheduler=False, simulator=False, operator=False, extender=False, flags=older)


def test_such_a_scheduler_is_not_ready_and_the_doctor_names_it(cluster):
    cluster.kubectl("apply", "-f", files.DEPLOY / "kustomize/namespace.yaml")
    chart.install(cluster, {"scheduler": {"image": {"tag": "v1.99.0"}}})
    pod = chart.Pod(cluster, "Deployment", "berth-scheduler")

    scheduler = pod.start("kube-scheduler", wait=False)

    wait_until(
        lambda: "Serving securely" in scheduler.output() and "v1.ResourceClaim" in scheduler.output(), timeout=60
    )
    stays(lambda: not pod.passes("kube-scheduler", "readinessProbe"), seconds=2)
    code, report = chart.doctor(cluster)
    assert code == 1
    assert report["version"].startswith("problem: Deployment berth-system/berth-scheduler runs kube-scheduler v1.99.0")

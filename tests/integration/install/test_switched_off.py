"""What the chart's operator does about the leftovers of migration and preemption once both are switched off."""

import pytest

from berth_core.apis import reservation
from berth_core.kube.client import ApiError
from berth_core.kube.resources import NODES
from berth_core.objects.nodes import CONSOLIDATED, KEEP_MARKS, MOVE_MARKS
from tests.support import chart, holds
from tests.support.kube import Kube
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow
OFF = {"migration": {"enabled": False}, "preemption": {"enabled": False}}
MERGE = "application/merge-patch+json"
OWN_TAINT = {"key": "spot", "effect": "NoSchedule"}


def test_it_clears_up_and_may_do_nothing_else_to_a_node(start_cluster):
    cluster = start_cluster(operator=False, extender=False, settings={"namespace": chart.NAMESPACE})
    kube = cluster.new_namespace(chart.NAMESPACE)
    parts = {"operator": {"replicas": 0}, "scheduler": {"enabled": False}, "agent": {"enabled": False}}
    chart.install(cluster, parts | {"settings": OFF})
    marks = {MOVE_MARKS: KEEP_MARKS[0], CONSOLIDATED: "2026-01-01T00:00:00Z"} | dict.fromkeys(KEEP_MARKS, "true")
    taints = [OWN_TAINT, {"key": "berth.dev/reserved", "value": "job", "effect": "NoSchedule"}]
    cluster.add_node("marked", patch={"metadata": {"annotations": marks}, "spec": {"taints": taints}})
    kube.patch(NODES, "marked", {"spec": {"unschedulable": True}})
    held = {
        "name": reservation.placeholder_name("job"),
        "annotations": {reservation.RESERVATION: reservation.encode(holds.hold())},
    }
    kube.create({"kind": "Pod", "metadata": held, "spec": {"containers": [{"name": "pause", "image": "pause"}]}})
    login = kube.request("POST", kube.path("ServiceAccount", "berth-operator", "token"), {"spec": {}})
    operator = Kube(cluster.plane.server, cluster.plane.tls, login["status"]["token"])

    def is_refused(patch):
        try:
            operator.request("PATCH", kube.path(NODES, "marked"), patch, content_type=MERGE, dryRun="All")
        except ApiError as error:
            return "only removes its own" in error.message
        return False

    def left():
        node = kube.get(NODES, "marked")
        kept = node["metadata"]["annotations"].keys() & marks
        return kept, node["spec"]["taints"], node["spec"].get("unschedulable"), kube.list("Pod")

    with operator.http:
        wait_until(lambda: is_refused({"metadata": {"labels": {"pool": "other"}}}))
        cluster.run("operator", kubeconfig=cluster.kubeconfig_of(chart.NAMESPACE, "berth-operator"), settings=OFF)
        wait_until(left, equals=({KEEP_MARKS[1]}, [OWN_TAINT], None, []))

        assert is_refused({"spec": {"unschedulable": True}})
        assert is_refused({"spec": {"taints": None}})
        assert is_refused({"spec": {"taints": taints}})
        assert is_refused({"metadata": {"annotations": {KEEP_MARKS[1]: None}}})
        assert is_refused({"metadata": {"annotations": {"note": "new"}}})

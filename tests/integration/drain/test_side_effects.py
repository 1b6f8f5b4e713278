"""A surge takes nothing from the pods that a drain evicts beside it: no slot of a quota, and no right place."""

from collections import Counter

import pytest

from berth_core.kube.resources import PODS
from tests.support.drain_cases import finish
from tests.support.forecasts import ZONE, spread_over_zones_and_nodes
from tests.support.migrations import READY_AFTER, is_available
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]
NEVER = {READY_AFTER: "never"}


@pytest.mark.parametrize("spare", [0, 1])
def test_an_evicted_pod_gets_its_slot_of_the_quota_back(site, spare):
    site.deploy(4, pod={"metadata": {"annotations": NEVER}}, ready=0, strategy={"rollingUpdate": {"maxSurge": 4}})
    for pod in site.on(site.source):
        site.moves.annotate(pod, READY_AFTER, "0")
    # It creates a pod only once the one before is Ready, so a slot lies free meanwhile.
    template = site.template({"metadata": {"labels": {"app": "db"}}})
    spec = {"replicas": 4, "selector": {"matchLabels": {"app": "db"}}, "template": template}
    site.kube.create({"kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec})
    site.settled(8, 8)
    site.quota(8 + spare)
    target = site.node("target", {READY_AFTER: "3"})

    def ready():
        return sorted(pod["spec"]["nodeName"] for pod in site.kube.list(PODS, labels="app=db") if is_available(pod))

    with site.start("berth") as drain:
        try:
            # No replacement of the Deployment turns Ready, so one that has a slot keeps it.
            wait_until(ready, equals=[target] * 4, timeout=60, every=0.5)
        finally:
            drain.kill()


def test_a_pod_that_fits_no_other_node_is_not_placed_while_its_sibling_counts_twice(cluster, site):
    def node(name):
        name = site.node(name)
        site.kube.patch("Node", name, {"metadata": {"labels": {ZONE: name[-2]}}})
        return name

    site.kube.patch("Node", site.source, {"metadata": {"labels": {ZONE: "a"}}})
    zone_of = {site.source: "a", node("b1"): "b", node("c1"): "c"}
    site.deploy(6, pod={"spec": spread_over_zones_and_nodes("app")})
    zone_of |= {node(name): name[0] for name in ("a2", "b2", "c2")}

    code, output = finish(site.start("berth"))

    def placed():
        pods = [pod for pod in site.kube.list(PODS) if "deletionTimestamp" not in pod["metadata"]]
        return [zone_of.get(pod["spec"].get("nodeName")) for pod in pods if pod["status"].get("conditions")]

    wait_until(lambda: len(placed()), equals=6)
    assert (code, Counter(placed())) == (0, {"a": 1, "b": 2, "c": 2, None: 1}), output

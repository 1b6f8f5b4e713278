"""`berth rebalance` fills a zone that has returned, and `berth consolidate` frees two nodes, with no replica lost."""

from collections import Counter

from berth_core.kube.resources import NODES, PODS
from berth_sandbox.demo import views
from berth_sandbox.demo.scenario import Scenario

_REPLICAS = Counter(web=6, shop=1)
_NAMESPACE, _POOL = "demo-rebalance", "pool=rebalance"


async def play(scenario: Scenario) -> None:
    pods, nodes = await scenario.watch(PODS, _NAMESPACE), await scenario.watch(NODES, labels=_POOL)

    def ready() -> Counter[str]:
        return Counter(pod["metadata"]["labels"]["app"] for pod in pods if views.is_ready(pod))

    def zones() -> list[int]:
        web = [views.node_of(pod) for pod in pods if pod["metadata"]["labels"]["app"] == "web" and views.is_ready(pod)]
        return [sum(name.startswith(f"zone-{zone}") for name in web) for zone in "abc"]

    def is_open(count: int) -> bool:
        return nodes.count(lambda node: views.is_ready(node) and not node["spec"].get("taints")) == count

    scenario.step("Zone c is down, so web runs in a and b. Its budget allows no eviction, and shop has one replica")
    await scenario.apply("rebalance/1-cluster.yaml")
    await scenario.expect("four nodes take pods", lambda: is_open(4))
    await scenario.apply("rebalance/2-workloads.yaml")
    await scenario.expect("all seven pods are Ready", lambda: ready() == _REPLICAS)
    scenario.never("a Deployment lacks a Ready pod", lambda: _REPLICAS - ready())

    scenario.step("Zone c returns. Kubernetes leaves it empty, and Berth starts replacements there")
    await scenario.apply("rebalance/3-zone.yaml")
    await scenario.expect("five nodes take pods", lambda: is_open(5))
    await scenario.berth("rebalance", "-n", _NAMESPACE, "--apply", "--wait")
    await scenario.expect("web has two pods in each zone", lambda: zones() == [2, 2, 2])

    scenario.step("The nodes are a fifth full. One in each zone will do")
    await scenario.berth("consolidate", "-l", _POOL, "--budget=2", "--apply", "--wait")
    await scenario.expect("two nodes are cordoned", lambda: nodes.count(lambda n: n["spec"].get("unschedulable")) == 2)
    await scenario.expect(
        "three nodes have all the pods, web is still even, and no Deployment ever lacked a Ready pod",
        lambda: len({views.node_of(pod) for pod in pods}) == 3 and zones() == [2, 2, 2],
    )

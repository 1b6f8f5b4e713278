"""`berth drain` foresees a patch day and runs it in two waves, past an only replica and a budget that never opens."""

from collections import Counter

from berth_core.kube.resources import NODES, PODS
from berth_sandbox.demo import views
from berth_sandbox.demo.scenario import PATIENCE, Scenario

_REPLICAS = Counter(shop=1, login=2, db=2)
_DRAIN = ("drain", "-l", "pool=drain,patched=no", "--delete-emptydir-data")
_IN_WAVES = ("--wave-size", "1", "--exec", "true")


async def play(scenario: Scenario) -> None:
    pods = await scenario.watch(PODS, "demo-drain")
    nodes = await scenario.watch(NODES, labels="pool=drain")

    def ready() -> Counter[str]:
        return Counter(pod["metadata"]["labels"]["app"] for pod in pods if views.is_ready(pod))

    def describe() -> dict[str, str]:
        return {"Ready pods": ", ".join(f"{app} {ready()[app]} of {wanted}" for app, wanted in _REPLICAS.items())}

    scenario.step("Two nodes are due for a patch. shop has one replica, and the budget of login allows no disruption")
    await scenario.apply("drain/1-cluster.yaml")
    await scenario.apply("drain/2-workloads.yaml")
    await scenario.expect("all five pods are Ready", lambda: ready() == _REPLICAS)
    await scenario.apply("drain/3-new-node.yaml")

    await scenario.expect("a third node is Ready", lambda: sum(map(views.is_ready, nodes)) == 3)

    scenario.step("The forecast gives each pod's mode and node, and says who will be short")
    await scenario.berth(*_DRAIN, "--dry-run")

    scenario.step("Each wave empties a node, runs a program for it, and gives it back. `true` stands for the patch")
    scenario.show(describe)
    scenario.never("a Deployment lacks a Ready pod", lambda: (_REPLICAS - ready()).keys() - {"db"})
    scenario.never("db lacks both its pods", lambda: not ready()["db"])
    printed = await scenario.berth(*_DRAIN, *_IN_WAVES, f"--timeout={PATIENCE:.0f}s")
    scenario.confirm("it took two waves", "every node is done, in 2 waves" in printed)
    await scenario.expect(
        "both nodes are back in service, and neither Deployment ever lacked a Ready pod",
        lambda: ready() == _REPLICAS and not any(node["spec"].get("unschedulable") for node in nodes),
    )

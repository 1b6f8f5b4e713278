"""Clusters for the tests of preemption by zone."""

import msgspec

from berth_core.apis.config.preemption import PreemptionSettings
from berth_core.kube import mergepatch
from berth_operator.offline import forecast_preemption
from tests.support.memory_cluster import MemoryCluster
from tests.support.objects import encoded, metadata

LOW, MID, HIGH = 10, 100, 100000


def half_full(cluster=None, node="a", priority=LOW):
    """Each zone of 8 has two pods of 2, so 8 CPUs are free in all and a pod of 8 needs a whole zone."""
    cluster = cluster or MemoryCluster()
    cluster.node(node, 8, 8)
    sizes = {"1": 2, "2": 2, "gap": 4, "3": 2, "4": 2}
    pods = [cluster.run(f"{node}{name}", node, cpus, priority=priority) for name, cpus in sizes.items()]
    cluster.delete(pods[2])
    return cluster


def taint(cluster, node, kind, owner):
    patch = {"metadata": metadata(node), "spec": {"taints": [msgspec.to_builtins(kind.taint(owner))]}}
    document = cluster.documents["Node", node] = mergepatch.apply(cluster.documents["Node", node], patch)
    cluster.nodes.put(encoded(document))


async def choose(cluster, cpu=8, **spec):
    return await forecast_preemption(
        cluster.cluster_state, cluster.wait(cpu, **{"priority": HIGH} | spec), PreemptionSettings()
    )


def victim_names(choice):
    return [pod.name for pod in choice.victims]

"""Records what real kubelets do with seeded random pods, one scenario a line.

    python -m tests.support.kubelet.oracle SEED COUNT | gzip > tests/cases/kubelet-admission-NAME.jsonl.gz

A scenario has `machine`, `kubelet` (KubeletConfiguration fields) and `steps`. To each step that creates a pod,
the oracle adds `before` (the zones), `admitted`, and either `reason` or `holds`.
"""

import argparse
import copy
import json
import sys
from concurrent.futures import ThreadPoolExecutor

from berth_core.kube.resources import PODS
from tests.support.cluster import API_SERVER_ALONE, Cluster
from tests.support.kubelet import books, odd_scenarios, scenarios
from tests.support.kubelet.node import RealNode
from tests.support.waiting import wait_until


def pod_document(name, spec, **more):
    spec = copy.deepcopy(spec) | {"terminationGracePeriodSeconds": 1} | more
    for container in spec["containers"] + spec.get("initContainers", []):
        container["image"] = "none:1"
    return {"kind": "Pod", "metadata": {"name": name}, "spec": spec}


def offer(kube, node, name, spec):
    """Hand a pod straight to the kubelet, and return it once it is Running or Failed."""

    def settled():
        node.kubelet.check()
        pod = kube.get(PODS, name)
        return pod["status"]["phase"] in ("Running", "Failed") and pod

    kube.create(pod_document(name, spec, nodeName=node.name))
    return wait_until(settled, f"a verdict on {name}", timeout=120, every=0.2)


def sweep(kube, node, name):
    """Offer an oversized pod: the kubelet frees dead pods' holdings only as it admits."""
    limits = {"cpu": "100m", "memory": "1Pi"}
    offer(kube, node, name, {"containers": [{"name": "c", "resources": {"limits": limits}}]})
    kube.delete(PODS, name)


def remove(kube, name):
    kube.delete(PODS, name)
    wait_until(lambda: kube.get(PODS, name) is None, f"{name} to go", timeout=120, every=0.2)


def play(cluster, scenario):
    kube, live = cluster.new_namespace(scenario["name"]), {}
    with RealNode(cluster, scenario["name"], scenario["machine"], scenario["kubelet"]) as node:
        node.wait_ready()
        for step in scenario["steps"]:
            name = step.get("create") or step["delete"]
            if "create" in step:
                step["before"] = books.zones(node, live.values())
                pod = offer(kube, node, name, step["spec"])
                step["admitted"], live[name] = pod["status"]["phase"] == "Running", pod["metadata"]["uid"]
                if step["admitted"]:
                    step["holds"] = books.holdings(node, live[name])
                    continue
                step["reason"] = pod["status"]["reason"]
            if live.pop(name, None):
                remove(kube, name)
                sweep(kube, node, f"{name}-sweep")
    return scenario


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("seed", type=int)
    parser.add_argument("count", type=int, help="scenarios from each of the two generators")
    parser.add_argument("--jobs", type=int, default=3, help="kubelets at a time")
    args = parser.parse_args()
    wanted = [each.scenario(args.seed, n) for n in range(args.count) for each in (odd_scenarios, scenarios)]
    with Cluster(crds=False, **API_SERVER_ALONE) as cluster, ThreadPoolExecutor(args.jobs) as pool:
        cluster.start()
        for result in pool.map(lambda scenario: play(cluster, scenario), wanted):
            sys.stdout.write(json.dumps(result, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()

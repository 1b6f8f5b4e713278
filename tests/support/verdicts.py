"""Recorded kubelet verdicts, each with the NodeResourceTopology that described the node just before."""

import gzip
import json
from pathlib import Path
from typing import NamedTuple

CASES = Path(__file__).parents[1] / "cases"


class Verdict(NamedTuple):
    name: str
    topology: dict
    spec: dict
    reason: str | None
    """None if the kubelet admitted the pod."""
    step: dict
    scenario: dict


def scenarios(file):
    with gzip.open(CASES / file, "rt") as lines:
        return [json.loads(line) for line in lines]


def load(file="kubelet-admission.jsonl.gz"):
    """Without the `OutOf...` verdicts: the whole-node check is kube-scheduler's."""
    return [
        Verdict(name, topology_document(name, each, step["before"]), step["spec"], step.get("reason"), step, each)
        for each in scenarios(file)
        for step in each["steps"]
        if "create" in step and not step.get("reason", "").startswith("OutOf")
        for name in [f"{each['name']}-{step['create']}"]
    ]


def listed(attributes):
    return [{"name": name, "value": value} for name, value in attributes.items() if value]


def topology_document(name, scenario, zones):
    """With none of the attributes that only refine a verdict: no `socket`, no `freeCores`."""
    kubelet, machine = scenario["kubelet"], scenario["machine"]
    policies = ("topologyManagerPolicy", "topologyManagerScope", "cpuManagerPolicy", "memoryManagerPolicy")
    attributes = {key: kubelet[key] for key in policies} | {"threadsPerCore": str(machine["threadsPerCore"])}
    for key in ("cpuManagerPolicyOptions", "topologyManagerPolicyOptions"):
        attributes[key] = ",".join(f"{option}={value}" for option, value in kubelet.get(key, {}).items())
    return {
        "apiVersion": "topology.node.k8s.io/v1alpha2",
        "kind": "NodeResourceTopology",
        "metadata": {"name": name},
        "attributes": listed(attributes),
        "zones": [
            {
                "name": f"node-{index}",
                "type": "Node",
                "costs": [{"name": f"node-{i}", "value": far} for i, far in enumerate(machine["distances"][index])],
                "attributes": listed({"memoryGroup": ",".join(map(str, zone.get("memoryGroup", [])))}),
                "resources": [
                    {"name": resource, **{key: str(amount) for key, amount in stock.items()}}
                    for resource, stock in zone["resources"].items()
                ],
            }
            for index, zone in enumerate(zones)
        ],
    }

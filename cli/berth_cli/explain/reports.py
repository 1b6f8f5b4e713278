"""Verdicts and zones as `-o json` prints them. CPUs are whole ones, memory is in bytes."""

from collections.abc import Sequence
from enum import StrEnum

from berth_core.ledger.forecast import Forecast
from berth_core.ledger.node_state import NodeState
from berth_core.ledger.samples import Sample
from berth_core.numa import admission, requests, shape
from berth_core.numa.hints import Hint
from berth_core.numa.machine import Layout, Machine
from berth_core.numa.refusals import Refusal
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, timestamp
from berth_core.scheduling import interpod
from berth_core.scheduling.fit import Filter, NodeInfo, Rejection
from berth_core.scheduling.interpod import DomainRule
from berth_operator.offline import Simulation

_RULES = {
    interpod.AFFINITY: "the node does not meet the pod's affinity to other pods",
    interpod.ANTI_AFFINITY: "the pod's anti-affinity, or that of a pod there, keeps it away",
    interpod.SPREAD: "the pod would break its topology spread constraints there",
}


class NodeVerdict(StrEnum):
    """What would become of the pod on one node."""

    ADMITTED = "admitted"
    REFUSED = "refused"
    """By the kubelet's resource managers."""
    FILTERED = "filtered"
    """By kube-scheduler, before the extender is asked."""
    UNUSABLE = "unusable"
    UNKNOWN = "unknown"
    """Nothing that was counted turns the pod away, but not all could be counted."""


def topology(node: str, sample: Sample | None, machine: Machine | None = None) -> Document:
    """`machine` stands in for the sample's own, to count the assumed pods too."""
    machine = machine or (sample.machine if sample else None)
    report: Document = {"node": node, "problem": sample.detail or None if sample else None, "policies": None}
    if sample is None or machine is None:
        return report | {"zones": []}
    policies = machine.policies
    stated = {
        "topologyManagerPolicy": policies.topology.value,
        "topologyManagerScope": policies.scope.value,
        "cpuManagerPolicy": "static" if policies.static_cpu else "none",
        "memoryManagerPolicy": "Static" if policies.static_memory else "None",
        "threadsPerCore": policies.threads_per_core,
        "fullPcpusOnly": policies.full_pcpus_only,
        "preferClosestNumaNodes": policies.prefer_closest,
        "inferred": sample.inferred,
        "note": sample.note or None,
    }
    zones = [
        {
            "id": zone.id,
            "memoryGroup": list(zone.memory_group),
            "distances": {str(other): distance for other, distance in zone.distances.items()},
            "resources": {name: zone.resources[name]._asdict() for name in machine.layout.rows},
        }
        for zone in machine.zones
    ]
    return report | {
        "policies": stated,
        "written": timestamp(sample.written) if sample.written else None,
        "zones": zones,
    }


def verdict(
    pod: Pod, node: str, simulation: Simulation, node_state: NodeState | None, rules: Sequence[DomainRule]
) -> Document:
    """The scheduler's reasons come first, since it never asks about a node that it has ruled out."""
    info = simulation.nodes[node].info
    sample, expected = (node_state.sample, node_state.forecast()) if node_state else (None, None)
    report = topology(info.node.name, sample, expected.machines[0] if expected else None)
    report["charged"] = sorted(assumed.pod.key for assumed in node_state.assumed_pods) if node_state else []
    report["hints"] = _hints(pod, expected.machines[0]) if expected else []
    blank = dict.fromkeys(("verdict", "reason", "message", "short", "container", "shortBy"))
    rejections = list(simulation.rejections(pod, simulation.nodes[node], rules))
    report["filters"] = sorted({each.filter.value for each in rejections})
    found = _by_scheduler(pod, info, rejections[0]) if rejections else _by_kubelet(pod, sample, expected)
    if found["verdict"] is NodeVerdict.ADMITTED and (unknown := simulation.unknown(pod, node)):
        found = {"verdict": NodeVerdict.UNKNOWN, "message": unknown}
    return blank | found | report


def nearest_miss(verdicts: Sequence[Document]) -> str | None:
    """The node that comes closest among those that refuse the pod: it fails the fewest checks, by the least."""

    def distance(node: Document) -> tuple[int, int, float]:
        unsuited = sum(name != Filter.NODE_RESOURCES for name in node["filters"])
        return unsuited, len(node["filters"]), node["shortBy"] or 0

    misses = [each for each in verdicts if each["verdict"] in (NodeVerdict.REFUSED, NodeVerdict.FILTERED)]
    return min(misses, key=distance)["node"] if misses else None


def _by_scheduler(pod: Pod, info: NodeInfo, first: Rejection) -> Document:
    found = {"verdict": NodeVerdict.FILTERED, "message": _RULES.get(first.message, first.message)}
    if not first.resource:
        return found
    wanted = pod.spec.requests.get(first.resource, 1)
    return found | {"short": first.resource, "shortBy": _lacking(wanted, info.free.get(first.resource, 0))}


def _lacking(wanted: int, free: int) -> float:
    """The share of a request that is not free."""
    return round(min(max(1 - free / wanted, 0), 1), 3) if wanted else 0


def _by_kubelet(pod: Pod, sample: Sample | None, expected: Forecast | None) -> Document:
    wanted = shape.of(pod.spec)
    if not wanted.needs_alignment:
        return {"verdict": NodeVerdict.ADMITTED, "message": "the pod asks for nothing that a kubelet pins"}
    if sample is None:
        return {"verdict": NodeVerdict.ADMITTED, "message": "the node has no topology data, so every pod passes"}
    if expected is None:
        return {"verdict": NodeVerdict.UNUSABLE, "message": "the setting extender.unusableTopology decides"}
    answer = expected.verdict(wanted, pod.created)
    if not isinstance(answer, Refusal):
        return {
            "verdict": NodeVerdict.ADMITTED,
            "message": "" if answer.hints else "this kubelet pins nothing of the pod",
        }
    return {
        "verdict": NodeVerdict.REFUSED,
        "reason": answer.reason.value,
        "message": answer.message,
        "short": answer.resource or None,
        "container": _container(pod, answer.container),
        "shortBy": _lacking(dict(wanted.total).get(answer.resource, 0), _most_in_a_zone(expected, answer.resource)),
    }


def _most_in_a_zone(expected: Forecast, resource: str) -> int:
    zones = expected.machines[0].zones
    return max((zone.resources[resource].available for zone in zones if resource in zone.resources), default=0)


def _hints(pod: Pod, machine: Machine) -> list[Document]:
    layout, wanted = machine.layout, shape.of(pod.spec)
    amounts = {demand.container: demand.amounts for demand in wanted.demands} | {requests.WHOLE_POD: wanted.total}
    return [
        {
            "container": _container(pod, decision.container),
            "asks": {name: amount for name, amount in amounts[decision.container] if name in layout.rows},
            "offered": {name: [_hint(layout, each) for each in hints] for name, hints in decision.offered.items()},
            "chosen": None if decision.merged is None else _hint(layout, decision.merged),
        }
        for decision in admission.decisions(machine, wanted)
    ]


def _hint(layout: Layout, hint: Hint) -> Document:
    return {"zones": list(layout.ids(hint.mask)) if hint.mask else None, "preferred": hint.preferred}


def _container(pod: Pod, position: int) -> str | None:
    return None if position == requests.WHOLE_POD else pod.spec.containers[position].name

"""The pod that a surge creates, and its patches. A patch that replaces a list must be sent as a compare-and-swap."""

from collections.abc import Iterable

import msgspec

from berth_core.apis.surge import OWN_COST, REPLACEMENT, REPLACES, Surge, name_prefix
from berth_core.apis.workloadspread.names import DELETION_COST
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, Owner
from berth_operator.moves.ordering import HIGHEST_COST

LOWEST_COST = str(-HIGHEST_COST)


def replacement(replica_set: Document, parent: Owner, surge: Surge, gates: Iterable[str] = ()) -> Document:
    """A pod as the ReplicaSet would create it, but gated, and controlled by the ReplicaSet's own controller."""
    template = replica_set["spec"]["template"]
    given, spec = template.get("metadata", {}), template["spec"]
    all_gates = dict.fromkeys([*(each["name"] for each in spec.get("schedulingGates", ())), *gates, REPLACEMENT])
    marks = {REPLACEMENT: msgspec.json.encode(surge).decode(), REPLACES: surge.pod_uid}
    return {
        "metadata": {
            "namespace": replica_set["metadata"]["namespace"],
            "name": surge.name,
            "generateName": name_prefix(surge.replica_set),  # webhooks and monitors read the workload's name off it
            "labels": given.get("labels", {}) | {REPLACEMENT: "true"},
            "annotations": given.get("annotations", {}) | marks,
            "finalizers": given.get("finalizers", []),
            "ownerReferences": [msgspec.to_builtins(parent)],
        },
        "spec": spec | {"schedulingGates": [{"name": name} for name in all_gates]},
    }


def without_gate(pod: Pod) -> Document:
    """The patch that lifts the surge's gate, and no other."""
    others = [{"name": gate} for gate in pod.gates if gate != REPLACEMENT]
    return {"spec": {"schedulingGates": others or None}} if REPLACEMENT in pod.gates else {}


def owned_by(pod: Document, replica_set: Owner) -> list[Document]:
    """The pod's owner references, with the ReplicaSet as its controller."""
    others = [each for each in pod["metadata"].get("ownerReferences", ()) if not each.get("controller")]
    return [msgspec.to_builtins(replica_set) | {"blockOwnerDeletion": True}, *others]


def hand_over(pod: Document, surge: Surge) -> Document:
    """The patch that makes a replacement an ordinary pod of its ReplicaSet."""
    unmarked = {"labels": {REPLACEMENT: None}, "annotations": {REPLACEMENT: None}}
    return {"metadata": unmarked | {"ownerReferences": owned_by(pod, surge.owner)}}


def is_cheapest(pod: Pod) -> bool:
    """Whether the pod has the cost that `cheapest` gives. Anyone may have changed it since."""
    return pod.annotations.get(DELETION_COST) == LOWEST_COST


def cheapest(pod: Pod) -> Document:
    """The patch that makes the pod the first Ready one that its ReplicaSet removes."""
    cost = pod.annotations.get(DELETION_COST, "")
    own = pod.annotations.get(OWN_COST, cost) if is_cheapest(pod) else cost
    return {"metadata": {"annotations": {DELETION_COST: LOWEST_COST, OWN_COST: own}}}


def own_cost(pod: Pod) -> Document:
    """The patch that undoes `cheapest`. A cost that somebody has set since stays."""
    restored = {DELETION_COST: pod.annotations[OWN_COST] or None} if is_cheapest(pod) else {}
    return {"metadata": {"annotations": restored | {OWN_COST: None}}}

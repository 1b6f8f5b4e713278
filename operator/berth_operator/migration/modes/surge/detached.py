"""Reads the mark of a pod that an earlier release took from its ReplicaSet, and says how to give the pod back."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from berth_core.apis.podmigrationjob.names import SAFE_TO_EVICT
from berth_core.apis.surge import DETACHED, REPLACES, name_prefix
from berth_core.kube.resources import DEPLOYMENTS, REPLICA_SETS
from berth_core.objects import workloads
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, Owner
from berth_operator.migration.modes.surge import documents

_ANNOTATION = "berth.dev/surge"


class Detachment(Struct, frozen=True, rename="camel"):
    """The part of a detached pod's annotation that names its ReplicaSet."""

    pod_uid: str
    replica_set: str
    replica_set_uid: str
    marked_safe: bool = False
    """Berth added `SAFE_TO_EVICT` to the pod."""


def read(pod: Pod) -> Detachment | None:
    """The pod's mark, unless it names another pod, or a ReplicaSet that cannot have created this one."""
    if _ANNOTATION not in pod.annotations:
        return None
    try:
        found = msgspec.json.decode(pod.annotations[_ANNOTATION], type=Detachment)
    except (ValueError, RecursionError):
        return None
    return found if found.pod_uid == pod.uid and pod.name.startswith(name_prefix(found.replica_set)) else None


def ready_replacements(pod: Pod, found: Detachment, others: Iterable[Pod]) -> list[Pod]:
    """The pods that the ReplicaSet started in this one's place, and would not remove first by itself."""
    siblings = (each for each in others if each.controller and each.controller.uid == found.replica_set_uid)
    return [each for each in siblings if each.annotations.get(REPLACES) == pod.uid and workloads.available(each)]


def give_back(pod: Document, found: Detachment) -> Document:
    """The patch that gives the pod back to its ReplicaSet, unless something else has adopted it since."""
    metadata: Document = {
        "annotations": {_ANNOTATION: None} | ({SAFE_TO_EVICT: None} if found.marked_safe else {}),
        "labels": {DETACHED: None},
    }
    references = pod["metadata"].get("ownerReferences", ())
    if any(each.get("controller") and each["kind"] == DEPLOYMENTS.kind for each in references):
        owner = Owner(REPLICA_SETS.api_version, REPLICA_SETS.kind, found.replica_set, found.replica_set_uid, True)
        metadata["ownerReferences"] = documents.owned_by(pod, owner)
    return {"metadata": metadata}

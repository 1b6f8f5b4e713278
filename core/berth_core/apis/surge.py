"""What a surge stores on pods.

A surge detaches a pod from its ReplicaSet, which then starts a replacement beside it.

The *detached* pod has its Deployment as its controller, and carries the `Surge`. Its replacement carries `REPLACES`.
Both outlive an upgrade, so add only fields that have defaults, and rename none.
"""

from functools import lru_cache

import msgspec
from msgspec import Struct

from berth_core.apis.podmigrationjob.names import SAFE_TO_EVICT
from berth_core.apis.reservation import Watermark
from berth_core.kube.resources import DEPLOYMENTS, REPLICA_SETS
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document

SURGE = "berth.dev/surge"
REPLACES = "berth.dev/replaces"
"""On a replacement: the UID of the pod that it replaces. It stays, so that no pod replaces two."""
DETACHED = "berth.dev/detached"
"""A label on each detached pod, so that kubectl can list them."""


class Surge(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """The annotation that says which job has detached a pod, and from which ReplicaSet.

    A pod's owner can write it too.
    """

    job: str
    job_uid: str
    pod_uid: str
    replica_set: str
    """The ReplicaSet's name."""
    replica_set_uid: str
    mark: Watermark = Watermark()
    since: float = 0.0
    """When the pod was detached, in seconds since the epoch."""
    available: int = 0
    """How many available pods the Deployment had then."""
    marked_safe: bool = False
    """Berth added `SAFE_TO_EVICT`, without which cluster-autoscaler takes the pod for unmovable."""

    def awaits(self, pod: Pod) -> bool:
        """Whether this pod, of the same namespace, is or could become the replacement."""
        if pod.controller is None or pod.controller.uid != self.replica_set_uid or pod.terminating or pod.finished:
            return False
        replaces = pod.annotations.get(REPLACES)
        return replaces == self.pod_uid if replaces else self.mark.precedes(pod)


def surge_of(pod: Pod | None) -> Surge | None:
    """The pod's `Surge`, or None unless it is detached. A copy of the annotation on another pod means nothing."""
    found = _read(pod.annotations[SURGE]) if pod is not None and SURGE in pod.annotations else None
    return found if pod is not None and found is not None and found.pod_uid == pod.uid else None


def detachment(pod: Document, surge: Surge, deployment: str, deployment_uid: str) -> Document:
    """The merge patch that detaches a pod. It replaces a list, so send it as a compare-and-swap."""
    owner = {"apiVersion": DEPLOYMENTS.api_version, "kind": DEPLOYMENTS.kind, "name": deployment, "uid": deployment_uid}
    annotations = {SURGE: msgspec.json.encode(surge).decode()} | ({SAFE_TO_EVICT: "true"} if surge.marked_safe else {})
    references = _controlled_by(pod, owner)
    return {"metadata": {"ownerReferences": references, "annotations": annotations, "labels": {DETACHED: "true"}}}


def reattachment(pod: Document, surge: Surge) -> Document:
    """The merge patch that gives a pod back to its ReplicaSet, unless something else has adopted it since."""
    metadata: Document = {
        "annotations": {SURGE: None} | ({SAFE_TO_EVICT: None} if surge.marked_safe else {}),
        "labels": {DETACHED: None},
    }
    references = pod["metadata"].get("ownerReferences", ())
    if any(each.get("controller") and each["kind"] == DEPLOYMENTS.kind for each in references):
        owner = {"apiVersion": REPLICA_SETS.api_version, "kind": REPLICA_SETS.kind, "blockOwnerDeletion": True}
        metadata["ownerReferences"] = _controlled_by(
            pod, owner | {"name": surge.replica_set, "uid": surge.replica_set_uid}
        )
    return {"metadata": metadata}


def _controlled_by(pod: Document, owner: Document) -> list[Document]:
    others = [each for each in pod["metadata"].get("ownerReferences", ()) if not each.get("controller")]
    return [owner | {"controller": True}, *others]


@lru_cache(maxsize=4096)
def _read(text: str) -> Surge | None:
    try:
        return msgspec.json.decode(text, type=Surge)
    except (ValueError, RecursionError):
        return None

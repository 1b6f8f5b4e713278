"""What a surge stores on pods.

A *replacement* is a pod that Berth has made from a ReplicaSet's template. Until it is *handed over* to that ReplicaSet,
its controller is the ReplicaSet's own, and it carries the `Surge`. These marks outlive an upgrade, so add only fields
that have defaults, and rename none.
"""

import hashlib
from collections.abc import Iterable
from functools import lru_cache

import msgspec
from msgspec import Struct

from berth_core.kube.resources import REPLICA_SETS
from berth_core.objects.pods import Pod
from berth_core.objects.records import Owner

REPLACEMENT = "berth.dev/replacement"
"""Until the hand-over: the annotation that has the `Surge`, a label for kubectl to select, and at first a gate."""
REPLACES = "berth.dev/replaces"
"""On a replacement, for good: the UID of the pod that it replaces."""
OWN_COST = "berth.dev/own-deletion-cost"
"""On a pod that was given the lowest deletion cost: the cost that it had, or empty."""
DETACHED = "berth.dev/detached"
"""The label of a pod that an earlier release took from its ReplicaSet. The operator gives such pods back."""

_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
_LONGEST_PREFIX, _SUFFIX = 58, 5


class Surge(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """The annotation that says which job has made a replacement, and for which pod and ReplicaSet."""

    job: str
    job_uid: str
    attempt: int = 0
    """How many replacements the job has made before this one."""
    pod: str
    """The old pod's name."""
    pod_uid: str
    replica_set: str
    replica_set_uid: str
    source: str = ""
    """The old pod's node, unless the replacement may run there."""

    @property
    def name(self) -> str:
        """The replacement's name, in the form that the ReplicaSet's own pods have."""
        digest = hashlib.sha256(msgspec.json.encode([self.job_uid, self.attempt])).digest()
        return name_prefix(self.replica_set) + "".join(_ALPHABET[each % len(_ALPHABET)] for each in digest[:_SUFFIX])

    @property
    def owner(self) -> Owner:
        """The replacement's controller after the hand-over."""
        return Owner(REPLICA_SETS.api_version, REPLICA_SETS.kind, self.replica_set, self.replica_set_uid, True)


def name_prefix(replica_set: str) -> str:
    """How the name of each pod of the ReplicaSet begins."""
    return f"{replica_set}-"[:_LONGEST_PREFIX]


def mark_of(pod: Pod | None) -> Surge | None:
    """The `Surge` in the pod's annotation. A copy on a pod of another name means nothing."""
    return _read(pod.annotations[REPLACEMENT], pod.name) if pod is not None and REPLACEMENT in pod.annotations else None


def surge_of(pod: Pod | None) -> Surge | None:
    """The pod's `Surge`, or None unless it is a replacement that no ReplicaSet controls yet."""
    return None if pod is None or pod.in_replica_set else mark_of(pod)


def controller_of(pod: Pod) -> Owner | None:
    """The pod's controller or, for a replacement, the ReplicaSet that it is made for."""
    return mark.owner if (mark := surge_of(pod)) else pod.controller


def has_lowest_cost(pod: Pod) -> bool:
    """Whether a surge has set the pod's deletion cost. Any other cost could make its ReplicaSet remove a sibling."""
    return OWN_COST in pod.annotations


def replicas(pods: Iterable[Pod]) -> list[Pod]:
    """The pods, with each old pod and its replacement as one: the old pod until it leaves or the new is handed over."""
    counted = list(pods)
    if any(map(surge_of, counted)):
        staying = {pod.uid for pod in counted if pod.active}
        counted = [
            pod for pod in counted if not (mark := surge_of(pod)) or (pod.node_name and mark.pod_uid not in staying)
        ]
    if not any(map(has_lowest_cost, counted)):
        return counted
    replaced = {pod.annotations.get(REPLACES) for pod in counted if not pod.terminating}
    return [pod for pod in counted if pod.terminating or not (has_lowest_cost(pod) and pod.uid in replaced)]


@lru_cache(maxsize=4096)
def _read(text: str, pod_name: str) -> Surge | None:
    try:
        found = msgspec.json.decode(text, type=Surge)
    except (ValueError, RecursionError):
        return None
    return found if found.name == pod_name else None

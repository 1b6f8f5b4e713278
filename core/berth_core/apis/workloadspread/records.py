"""Compact records of WorkloadSpreads and of the workloads that they can target."""

from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from berth_core.apis import surge
from berth_core.apis.subsets import SubsetOwner, WireSubsetOwner
from berth_core.kube.resources import DEPLOYMENTS, JOBS, REPLICA_SETS, STATEFUL_SETS, Resource
from berth_core.objects.pods import Pod
from berth_core.objects.records import Encoded, Metadata, Record, key_of

TARGET_KINDS = {(each.group, each.kind): each for each in (DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS, JOBS)}
TEMPLATE_HASH = "pod-template-hash"


class TargetKey(NamedTuple):
    """Names a workload. The key's namespace is always that of the spread or pod that names it."""

    resource: Resource
    key: str

    def __str__(self) -> str:
        return f"{self.resource.kind} {self.key.rpartition('/')[2]}"


def target_key(api_version: str, kind: str, namespace: str, name: str) -> TargetKey | None:
    """The key of a workload; None for a kind that cannot be spread."""
    resource = TARGET_KINDS.get((api_version.partition("/")[0], kind))
    return TargetKey(resource, key_of(namespace, name)) if resource and "/" not in name else None


def targets_of(pod: Pod) -> list[TargetKey]:
    """The pod's controller and then, behind a ReplicaSet, the Deployment after which it is named.

    A surge's replacement counts as a pod of the ReplicaSet that it is made for.
    """
    owner = surge.controller_of(pod)
    direct = target_key(owner.api_version, owner.kind, pod.namespace, owner.name) if owner else None
    if direct is None:
        return []
    deployment, _, suffix = direct.key.rpartition("-")
    if direct.resource is REPLICA_SETS and suffix == pod.labels.get(TEMPLATE_HASH):
        return [direct, TargetKey(DEPLOYMENTS, deployment)]
    return [direct]


class WorkloadSpread(SubsetOwner, frozen=True, kw_only=True, gc=False):
    """The record of a WorkloadSpread."""

    created: float
    target: TargetKey | None


class _Reference(Struct, rename="camel", gc=False):
    api_version: str = ""
    kind: str = ""
    name: str = ""


class _Spec(Struct, rename="camel", gc=False):
    target_ref: _Reference = field(default_factory=_Reference)


def decode_spread(encoded: Encoded) -> WorkloadSpread:
    wire = msgspec.json.decode(encoded, type=WireSubsetOwner)
    meta, named = wire.metadata, msgspec.json.decode(wire.spec, type=_Spec).target_ref
    target = target_key(named.api_version, named.kind, meta.namespace, named.name)
    return WorkloadSpread(**wire.fields(), created=meta.created, target=target)


class Generation(Record, frozen=True, kw_only=True, gc=False):
    """A workload, of which the informer tells only when its spec has changed. Few are targets, and those are read."""

    generation: int


class _Workload(Struct, gc=False):
    metadata: Metadata


_WORKLOAD = msgspec.json.Decoder(_Workload)


def decode_generation(encoded: Encoded) -> Generation:
    meta = _WORKLOAD.decode(encoded).metadata
    return Generation(**meta.identity(), generation=meta.generation)

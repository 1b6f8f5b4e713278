"""The controller behind a pod: how many replicas it wants, how it replaces them, and how many of them it may lose."""

import math
import zlib
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field

import msgspec
from msgspec import Raw, Struct

from berth_core.objects import batch
from berth_core.objects.batch import BatchJob
from berth_core.objects.pods import Pod
from berth_core.objects.records import Encoded, Metadata, Owner, Record


class WorkloadObject(Record, frozen=True, kw_only=True, gc=False):
    """A Deployment, ReplicaSet, StatefulSet or Job, or the scale of any other kind."""

    replicas: int
    """For a Job, the pods that it wants now."""
    deployment: Owner | None = None
    """The Deployment that controls this object."""
    united: Owner | None = None
    """The UnitedDeployment that controls this object."""
    revision: str = ""
    """A digest of its pod template; empty for a scale."""
    claims: tuple[str, ...] = ()
    """The volume claims that all its pods mount."""
    max_surge: int = 0
    """How many extra pods a Deployment's rollout may run."""
    min_ready_seconds: int = 0
    progress_deadline_seconds: int = 600
    first_ordinal: int = 0
    cannot_create: str = ""
    """The message of the condition ReplicaFailure."""
    job: BatchJob | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Workload:
    """A pod's workload at one moment: how many replicas it wants, and which of its pods are available."""

    uid: str
    title: str
    """Such as `Deployment shop/web`."""
    replicas: int
    """0 if the controller is gone or has no scale."""
    up: frozenset[str] = frozenset()
    """The UIDs of its available pods."""
    controllers: Mapping[str, WorkloadObject] = field(default_factory=dict)
    """By the UID of a pod's controller: that object or, for a ReplicaSet, its Deployment."""
    unshared: Mapping[str, str] = field(default_factory=dict)
    """By the UID of a ReplicaSet: why two of its pods cannot mount their volumes at once."""

    def controller_of(self, pod: Pod) -> WorkloadObject | None:
        """The pod's controller or, behind a ReplicaSet, its Deployment."""
        return self.controllers.get(pod.controller.uid) if pod.controller else None


def available(pod: Pod) -> bool:
    """Whether the pod is Ready, and neither terminating nor finished."""
    return pod.ready and not (pod.terminating or pod.finished)


def available_uids(pods: Iterable[Pod], evicted: Container[str]) -> frozenset[str]:
    """The UIDs of the available pods, less those in `evicted`, which a lagging cache may still show as Ready."""
    return frozenset(pod.uid for pod in pods if available(pod) and pod.uid not in evicted)


def limit(setting: int | str | None, replicas: int) -> int:
    """A per-workload limit (a number, a percentage, or None for the default) in pods, from 1 to `replicas`."""
    if setting is None:
        pods = 1 if replicas <= 3 else 2 if replicas <= 10 else replicas // 10
    elif isinstance(setting, str):
        pods = replicas * int(setting.removesuffix("%")) // 100
    else:
        pods = setting
    return max(1, min(pods, replicas))


class _RollingUpdate(Struct, rename="camel", gc=False):
    max_surge: int | str = 0


class _Strategy(Struct, rename="camel", gc=False):
    rolling_update: _RollingUpdate = msgspec.field(default_factory=_RollingUpdate)


class _Ordinals(Struct, gc=False):
    start: int = 0


class _Spec(batch.WireJobSpec, rename="camel", gc=False):
    replicas: int | None = None
    template: Raw = Raw(b"{}")
    strategy: _Strategy = msgspec.field(default_factory=_Strategy)
    min_ready_seconds: int = 0
    progress_deadline_seconds: int = 600
    ordinals: _Ordinals = msgspec.field(default_factory=_Ordinals)


class _Condition(batch.WireCondition, frozen=True, gc=False):
    message: str = ""


class _Status(batch.WireStatus, gc=False):
    conditions: tuple[_Condition, ...] = ()


class _Controller(Struct, gc=False):
    metadata: Metadata
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


class _Claim(Struct, rename="camel", gc=False):
    claim_name: str = ""


class _Volume(Struct, rename="camel", gc=False):
    persistent_volume_claim: _Claim | None = None


class _PodSpec(Struct, gc=False):
    volumes: tuple[_Volume, ...] = ()


class _Template(Struct, gc=False):
    spec: _PodSpec | None = None


_DECODER = msgspec.json.Decoder(_Controller)
_TEMPLATE = msgspec.json.Decoder(_Template)


def decode(encoded: Encoded) -> WorkloadObject:
    wire = _DECODER.decode(encoded)
    spec, owner, pod = wire.spec, wire.metadata.controller, _TEMPLATE.decode(wire.spec.template).spec
    true = {each.type: each.message for each in wire.status.conditions if each.status == "True"}
    replicas, job = (spec.replicas or 0, None) if spec.parallelism is None else batch.read(spec, wire.status, set(true))
    group, kind = (owner.api_version.partition("/")[0], owner.kind) if owner else ("", "")
    surge = spec.strategy.rolling_update.max_surge
    mounted = [each.persistent_volume_claim for each in pod.volumes] if pod else []
    return WorkloadObject(
        **wire.metadata.identity(),
        replicas=replicas,
        deployment=owner if (group, kind) == ("apps", "Deployment") else None,
        united=owner if (group, kind) == ("apps.kruise.io", "UnitedDeployment") else None,
        revision=f"{zlib.crc32(spec.template):08x}" if pod else "",
        claims=tuple(claim.claim_name for claim in mounted if claim),
        max_surge=surge if isinstance(surge, int) else math.ceil(replicas * int(surge.removesuffix("%")) / 100),
        min_ready_seconds=spec.min_ready_seconds,
        progress_deadline_seconds=spec.progress_deadline_seconds,
        first_ordinal=spec.ordinals.start,
        cannot_create=true.get("ReplicaFailure", ""),
        job=job,
    )

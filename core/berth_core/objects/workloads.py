"""The controller behind a pod: how many replicas it wants, how it replaces them, and how many of them it may lose."""

import re
import zlib
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field

import msgspec
from msgspec import Raw, Struct

from berth_core.apis import counts
from berth_core.objects import batch
from berth_core.objects.batch import BatchJob
from berth_core.objects.pods import Pod
from berth_core.objects.records import Encoded, Metadata, Owner, Record

MAX_SURGE = "berth.dev/max-surge"
"""The annotation that takes the place of a workload's `maxSurge` for moves: a number or a percentage."""
_POSITIVE_COUNT = re.compile(r"[1-9][0-9]{0,8}%?")

_LEAST_UNREADY, _TIMES_SLOWER = 60.0, 5


class WorkloadObject(Record, frozen=True, kw_only=True, gc=False):
    """A Deployment, ReplicaSet, StatefulSet or Job, or the scale of any other kind."""

    replicas: int
    """For a Job, the pods that it wants now."""
    deployment: Owner | None = None
    """The Deployment that controls this object."""
    united: Owner | None = None
    """The UnitedDeployment that controls this object."""
    other_owner: Owner | None = None
    """Its controller of any other kind, such as a ReplicaSet's Argo Rollout."""
    revision: str = ""
    """A digest of its pod template; empty for a scale."""
    claims: tuple[str, ...] = ()
    """The volume claims that all its pods mount."""
    max_surge: int = 0
    """How many extra pods a Deployment's moves may run."""
    may_lack_a_pod: bool = False
    """A Deployment's strategy lets a pod be unavailable."""
    min_ready_seconds: int = 0
    progress_deadline_seconds: int = 600
    first_ordinal: int = 0
    in_order: bool = False
    """A StatefulSet creates a pod only once those before it are Ready."""
    cannot_create: str = ""
    """The message of the condition ReplicaFailure."""
    job: BatchJob | None = None
    unreadable: str = ""
    """The API server's refusal, if Berth may not read the scale. `replicas` is then 0."""

    @property
    def parent(self) -> Owner | None:
        """The object that controls a ReplicaSet."""
        return self.deployment or self.other_owner


@dataclass(frozen=True, slots=True, kw_only=True)
class Workload:
    """A pod's workload at one moment: how many replicas it wants, and which of its pods are available."""

    uid: str
    title: str
    """Such as `Deployment shop/web`."""
    replicas: int
    """0 if the controller is gone, or has no scale that Berth may read."""
    up: frozenset[str] = frozenset()
    """The UIDs of its available pods."""
    separable_groups: frozenset[str] = frozenset()
    """The names of its pods' PodGroups that may lose a single pod."""
    controllers: Mapping[str, WorkloadObject] = field(default_factory=dict)
    """By the UID of a pod's controller: that object or, for a ReplicaSet, its Deployment or other owner."""
    unshared: Mapping[str, str] = field(default_factory=dict)
    """By the UID of a ReplicaSet: why it cannot run an extra pod, for its volumes or its disruption budget."""

    def controller_of(self, pod: Pod) -> WorkloadObject | None:
        """The pod's controller or, behind a ReplicaSet, its Deployment."""
        return self.controllers.get(pod.controller.uid) if pod.controller else None


def available(pod: Pod) -> bool:
    """Whether the pod is Ready and active."""
    return pod.ready and pod.active


def time_to_start(pod: Pod) -> float:
    """For how many seconds this Ready pod's replacement may run unready, before that is out of the ordinary."""
    return max(_LEAST_UNREADY, _TIMES_SLOWER * (pod.ready_since - pod.created))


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


def surge_for_moves(strategy: str, max_surge: int | str, annotations: Mapping[str, str]) -> int | str:
    """The `maxSurge` that limits a workload's moves. A malformed annotation is ignored."""
    stated = annotations.get(MAX_SURGE, "").strip()
    if strategy == "Recreate":
        return 0
    if not _POSITIVE_COUNT.fullmatch(stated):
        return max_surge
    return stated if stated.endswith("%") else int(stated)


class _RollingUpdate(Struct, rename="camel", gc=False):
    max_surge: int | str = 0
    max_unavailable: int | str = 0


class _Strategy(Struct, rename="camel", gc=False):
    type: str = ""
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
    pod_management_policy: str = ""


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
    is_deployment = (group, kind) == ("apps", "Deployment")
    is_united = (group, kind) == ("apps.kruise.io", "UnitedDeployment")
    rolling = spec.strategy.rolling_update
    surge = surge_for_moves(spec.strategy.type, rolling.max_surge, wire.metadata.annotations)
    mounted = [each.persistent_volume_claim for each in pod.volumes] if pod else []
    return WorkloadObject(
        **wire.metadata.identity(),
        replicas=replicas,
        deployment=owner if is_deployment else None,
        united=owner if is_united else None,
        other_owner=None if is_deployment or is_united else owner,
        revision=f"{zlib.crc32(spec.template):08x}" if pod else "",
        claims=tuple(claim.claim_name for claim in mounted if claim),
        max_surge=counts.rounded_up(surge, replicas),
        may_lack_a_pod=counts.hundredths(rolling.max_unavailable, replicas) >= 100 or rolling.max_surge in (0, "0%"),
        min_ready_seconds=spec.min_ready_seconds,
        progress_deadline_seconds=spec.progress_deadline_seconds,
        first_ordinal=spec.ordinals.start,
        in_order=spec.pod_management_policy == "OrderedReady",
        cannot_create=true.get("ReplicaFailure", ""),
        job=job,
    )

"""What a pod asks of a node. The replicas of a workload share one `PodSpec`."""

from enum import StrEnum
from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from berth_core.bounded import sized_cache
from berth_core.objects import quantity
from berth_core.objects.quantity import Amounts, Quantity, QuantityError
from berth_core.objects.records import Document
from berth_core.objects.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Toleration

_ANY_ADDRESS = "0.0.0.0"
_LARGE = 8192  # bytes of the fields that are read


class Qos(StrEnum):
    """A pod's quality of service class."""

    BEST_EFFORT = "BestEffort"
    BURSTABLE = "Burstable"
    GUARANTEED = "Guaranteed"


class Role(StrEnum):
    """When a container runs in its pod's life, which decides how its requests add up."""

    INIT = "init"
    SIDECAR = "sidecar"
    APP = "app"


class Container(Struct, frozen=True):
    """A container's name, role and resources."""

    name: str
    role: Role
    requests: Amounts
    limits: Amounts


class AffinityTerm(Struct, frozen=True, rename="camel"):
    """A term of pod affinity or anti-affinity."""

    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class Spread(Struct, frozen=True, rename="camel"):
    """A topology spread constraint."""

    topology_key: str = ""
    max_skew: int = 1
    when_unsatisfiable: str = ""
    label_selector: LabelSelector | None = None
    min_domains: int | None = None
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class Preferences(NamedTuple):
    """What the scheduler scores, and never requires, of a pod's node. Each term comes with its weight."""

    nodes: tuple[tuple[int, NodeSelectorTerm], ...] = ()
    pods: tuple[tuple[int, AffinityTerm], ...] = ()
    """Anti-affinity has negative weights."""
    spread: tuple[Spread, ...] = ()


class HostPort(NamedTuple):
    """A port that a pod takes on its node."""

    protocol: str
    address: str
    port: int

    def clashes(self, other: "HostPort") -> bool:
        """Whether two pods with these ports cannot share a node."""
        return (self.protocol, self.port) == (other.protocol, other.port) and (
            self.address == other.address or _ANY_ADDRESS in (self.address, other.address)
        )


class PodClaim(Struct, frozen=True, rename="camel"):
    """An entry of `resourceClaims`: a ResourceClaim that pods may share, or a template of the pod's own."""

    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class PodSpec(Struct, frozen=True, kw_only=True):
    """The parts of a pod's spec that decide where it can run and whether it can move."""

    scheduler_name: str
    priority: int
    may_preempt: bool
    """False with `preemptionPolicy: Never`."""
    qos: Qos
    containers: tuple[Container, ...]
    """In the kubelet's order: init containers and sidecars as listed, then the apps."""
    requests: Amounts
    """What the scheduler counts against a node: the pod's peak, with its overhead."""
    has_pod_resources: bool
    """`spec.resources` names CPU, memory or hugepages."""
    node_selector: dict[str, str]
    node_affinity: NodeSelector | None
    tolerations: tuple[Toleration, ...]
    # Hard rules only: preferences never keep a pod off a node.
    pod_affinity: tuple[AffinityTerm, ...]
    pod_anti_affinity: tuple[AffinityTerm, ...]
    spread: tuple[Spread, ...]
    preferences: Preferences
    host_ports: tuple[HostPort, ...]
    has_empty_dir: bool
    has_host_path: bool
    has_volume_claims: bool
    has_ephemeral_volumes: bool
    """Some of the pod's volume claims are made anew for each pod."""
    priority_class: str
    has_deadline: bool
    """`activeDeadlineSeconds` is set."""
    has_resource_claims: bool
    """The pod gets devices through DRA: by its own claims, or by the scheduler's claim for an extended resource."""
    resource_claims: tuple[PodClaim, ...] = ()
    pod_group: str = ""
    """The name of the pod's PodGroup, if it has one."""

    @property
    def has_preferences(self) -> bool:
        return any(self.preferences)

    @property
    def has_local_storage(self) -> bool:
        return self.has_empty_dir or self.has_host_path


class _Resources(Struct, gc=False):
    requests: dict[str, Quantity] | None = None
    limits: dict[str, Quantity] | None = None


class _Port(Struct, rename="camel", omit_defaults=True, gc=False):
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"


class _Container(Struct, rename="camel", gc=False):
    name: str = ""
    restart_policy: str | None = None
    resources: _Resources | None = None
    ports: tuple[_Port, ...] = ()


class _Present(Struct, gc=False):
    pass


class _Claim(Struct, rename="camel", omit_defaults=True, gc=False):
    claim_name: str = ""


class _Volume(Struct, rename="camel", omit_defaults=True, gc=False):
    empty_dir: _Present | None = None
    host_path: _Present | None = None
    persistent_volume_claim: _Claim | None = None
    ephemeral: _Present | None = None


_ANY_CLAIM = _Volume(persistent_volume_claim=_Claim())
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class _PreferredNodes(Struct, gc=False):
    weight: int = 0
    preference: NodeSelectorTerm = NodeSelectorTerm()


class _PreferredPods(Struct, rename="camel", gc=False):
    weight: int = 0
    pod_affinity_term: AffinityTerm = AffinityTerm()


class _NodeAffinity(Struct, gc=False):
    required: NodeSelector | None = field(default=None, name=_REQUIRED)
    preferred: tuple[_PreferredNodes, ...] | None = field(default=None, name=_PREFERRED)


class _PodAffinity(Struct, gc=False):
    required: tuple[AffinityTerm, ...] = field(default=(), name=_REQUIRED)
    preferred: tuple[_PreferredPods, ...] | None = field(default=None, name=_PREFERRED)


class _Affinity(Struct, rename="camel", gc=False):
    node_affinity: _NodeAffinity | None = None
    pod_affinity: _PodAffinity | None = None
    pod_anti_affinity: _PodAffinity | None = None


class _Group(Struct, rename="camel", gc=False):
    pod_group_name: str = ""


class _Gate(Struct, gc=False):
    name: str = ""


class WireSpec(Struct, rename="camel", omit_defaults=True, gc=False):
    """A pod's `spec` as the API's JSON has it, for decoders. Pass it to `from_wire`."""

    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    priority: int | None = None
    priority_class_name: str = ""
    preemption_policy: str | None = None
    active_deadline_seconds: int | None = None
    containers: tuple[_Container, ...] | None = None
    init_containers: tuple[_Container, ...] = ()
    resources: _Resources | None = None
    overhead: dict[str, Quantity] | None = None
    node_selector: dict[str, str] | None = None
    affinity: _Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[Spread, ...] = ()
    volumes: tuple[_Volume, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()
    scheduling_gates: tuple[_Gate, ...] = ()
    scheduling_group: _Group | None = None


class WireContainerStatus(Struct, rename="camel", omit_defaults=True, gc=False):
    """A container's status. What the kubelet has granted it differs from its spec during an in-place resize."""

    name: str = ""
    restart_count: int = 0
    allocated_resources: dict[str, Quantity] | None = None
    resources: _Resources | None = None


def from_document(spec: Document) -> PodSpec:
    """Read a pod's or a template's `spec`. Raises `ValueError` if it is malformed."""
    return from_wire(msgspec.convert(spec, WireSpec))


def from_wire(wire: WireSpec, statuses: tuple[WireContainerStatus, ...] = (), *, infeasible: bool = False) -> PodSpec:
    """The `PodSpec` of a decoded spec. Equal specs share one object.

    With the pod's container `statuses`, the requests are those that the scheduler counts during an in-place resize: the
    greatest of wanted, allocated and actual, leaving out the wanted ones if the resize is `infeasible`.
    """
    # Each pod of a StatefulSet has claims of its own, and they should share one spec nonetheless.
    volumes = tuple([_ANY_CLAIM if each.persistent_volume_claim else each for each in wire.volumes])
    try:
        packed = msgspec.msgpack.encode(
            msgspec.structs.replace(wire, node_name="", scheduling_gates=(), volumes=volumes)
        )
        return _resized(packed, msgspec.msgpack.encode(statuses), infeasible) if statuses else _build(packed)
    except OverflowError:
        raise ValueError("a number does not fit in 64 bits") from None


@sized_cache(16384, lambda packed, *_: len(packed) > _LARGE)
def _resized(packed: bytes, packed_statuses: bytes, infeasible: bool) -> PodSpec:
    spec = _build(packed)
    statuses = {each.name: each for each in msgspec.msgpack.decode(packed_statuses, type=list[WireContainerStatus])}

    def counted(container: Container) -> Container:
        status = statuses.get(container.name)
        if container.role is Role.INIT or status is None or status.resources is None:
            return container
        granted = quantity.peak(*map(quantity.amounts, (status.allocated_resources, status.resources.requests)))
        requests = {**container.requests, **granted} if infeasible else quantity.peak(container.requests, granted)
        return msgspec.structs.replace(container, requests=requests)

    containers = tuple(map(counted, spec.containers))
    if containers == spec.containers:
        return spec
    wire = msgspec.msgpack.decode(packed, type=WireSpec)
    return msgspec.structs.replace(spec, containers=containers, requests=_requests(wire, containers))


def _requests(wire: WireSpec, containers: tuple[Container, ...]) -> Amounts:
    requests = peak_requests(containers)
    if pod_level := _pod_level(wire.resources, requests):
        requests.update(pod_level.requests)
    return quantity.total(requests, quantity.amounts(wire.overhead))


@sized_cache(16384, lambda packed, *_: len(packed) > _LARGE)
def _build(packed: bytes) -> PodSpec:
    wire = msgspec.msgpack.decode(packed, type=WireSpec)
    containers = (
        *(_container(c, Role.SIDECAR if c.restart_policy == "Always" else Role.INIT) for c in wire.init_containers),
        *(_container(c, Role.APP) for c in wire.containers or ()),
    )
    pod_level = _pod_level(wire.resources, peak_requests(containers))
    affinity = wire.affinity or _Affinity()
    return PodSpec(
        scheduler_name=wire.scheduler_name,
        priority=wire.priority or 0,
        may_preempt=wire.preemption_policy != "Never",
        qos=_qos((pod_level,) if pod_level else containers),
        containers=containers,
        requests=_requests(wire, containers),
        has_pod_resources=pod_level is not None,
        node_selector=wire.node_selector or {},
        node_affinity=affinity.node_affinity.required if affinity.node_affinity else None,
        tolerations=wire.tolerations,
        pod_affinity=affinity.pod_affinity.required if affinity.pod_affinity else (),
        pod_anti_affinity=affinity.pod_anti_affinity.required if affinity.pod_anti_affinity else (),
        spread=tuple(s for s in wire.topology_spread_constraints if s.when_unsatisfiable == "DoNotSchedule"),
        preferences=_preferences(affinity, wire.topology_spread_constraints),
        host_ports=tuple(
            HostPort(port.protocol, port.host_ip or _ANY_ADDRESS, port.host_port)
            for container, given in zip(containers, (*wire.init_containers, *(wire.containers or ())), strict=True)
            for port in given.ports
            if port.host_port and container.role is not Role.INIT
        ),
        has_empty_dir=any(v.empty_dir is not None for v in wire.volumes),
        has_host_path=any(v.host_path is not None for v in wire.volumes),
        has_volume_claims=any(v.persistent_volume_claim is not None or v.ephemeral is not None for v in wire.volumes),
        has_resource_claims=bool(wire.resource_claims),
        resource_claims=wire.resource_claims,
        has_ephemeral_volumes=any(v.ephemeral is not None for v in wire.volumes),
        priority_class=wire.priority_class_name,
        has_deadline=wire.active_deadline_seconds is not None,
        pod_group=wire.scheduling_group.pod_group_name if wire.scheduling_group else "",
    )


def _preferences(affinity: _Affinity, spread: tuple[Spread, ...]) -> Preferences:
    nodes = affinity.node_affinity.preferred if affinity.node_affinity else None
    signed = ((1, affinity.pod_affinity), (-1, affinity.pod_anti_affinity))
    return Preferences(
        tuple((each.weight, each.preference) for each in nodes or ()),
        tuple((sign * t.weight, t.pod_affinity_term) for sign, terms in signed if terms for t in terms.preferred or ()),
        tuple(each for each in spread if each.when_unsatisfiable == "ScheduleAnyway"),
    )


def volume_claims(wire: WireSpec) -> tuple[str, ...]:
    """The names of the volume claims that a replacement mounts again. Ephemeral ones are made anew."""
    return tuple([claim.claim_name for each in wire.volumes if (claim := each.persistent_volume_claim)])


def peak_limits(spec: PodSpec) -> dict[str, int]:
    """The most that the containers' limits add up to at one time."""
    return peak_requests(tuple(msgspec.structs.replace(each, requests=each.limits) for each in spec.containers))


def peak_requests(containers: tuple[Container, ...]) -> dict[str, int]:
    """The most that the containers ask at one time: sidecars run on beside whatever starts after them."""
    running: dict[str, int] = {}
    most: dict[str, int] = {}
    for container in containers:
        for name, amount in container.requests.items():
            together = running.get(name, 0) + amount
            most[name] = max(most.get(name, 0), together)
            if container.role is not Role.INIT:
                running[name] = together
    return most


def _container(wire: _Container, role: Role) -> Container:
    resources = wire.resources or _Resources()
    try:
        requests, limits = quantity.amounts(resources.requests), quantity.amounts(resources.limits)
    except QuantityError as error:
        raise QuantityError(f"container {wire.name[:80]!r}: {error}") from None
    # The API server defaults requests to limits in pods, but not in templates.
    return Container(wire.name, role, limits | requests, limits)


def _pod_level(resources: _Resources | None, of_containers: Amounts) -> Container | None:
    def supported(listed: dict[str, Quantity] | None) -> dict[str, int]:
        read = quantity.amounts(listed)
        return {n: a for n, a in read.items() if n in ("cpu", "memory") or n.startswith("hugepages-")}

    if resources is None:
        return None
    requests, limits = supported(resources.requests), supported(resources.limits)
    if not (requests or limits):
        return None
    inherited = {name: of_containers[name] for name in ("cpu", "memory") if name in of_containers}
    return Container("", Role.APP, limits | inherited | requests, limits)


def _qos(containers: tuple[Container, ...]) -> Qos:
    pairs = [(c.requests.get(n, 0), c.limits.get(n, 0)) for c in containers for n in ("cpu", "memory")]
    if not any(request or limit for request, limit in pairs):
        return Qos.BEST_EFFORT
    return Qos.GUARANTEED if all(0 < request == limit for request, limit in pairs) else Qos.BURSTABLE

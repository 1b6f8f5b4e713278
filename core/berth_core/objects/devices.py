"""The compact records of dynamic resource allocation (DRA): devices, their classes, and the claims on them."""

from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from berth_core.objects.quantity import Quantity
from berth_core.objects.records import Document, Encoded, Metadata, Record
from berth_core.objects.selectors import NodeSelector, Taint, Toleration


class DeviceId(NamedTuple):
    """The name of a device in the whole cluster."""

    driver: str
    pool: str
    name: str


class _Capacity(Struct, frozen=True):
    value: Quantity


class Reach(Struct, frozen=True, rename="camel", kw_only=True):
    """The nodes that can use a device, as a slice or one of its devices gives them."""

    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False


class Device(Reach, frozen=True, rename="camel", kw_only=True):
    """One entry of a ResourceSlice."""

    name: str
    attributes: dict[str, dict[str, object]] = {}
    """By name, the value under its type, such as `{"string": "a100"}`."""
    capacity: dict[str, _Capacity] = {}
    taints: tuple[Taint, ...] = ()
    consumes_counters: tuple[Document, ...] = ()
    allow_multiple_allocations: bool = False
    binds_to_node: bool = False


class _Pool(Struct, frozen=True, rename="camel"):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class SliceSpec(Reach, frozen=True, rename="camel", kw_only=True):
    """The devices that a driver publishes in one ResourceSlice."""

    driver: str
    pool: _Pool
    devices: tuple[Device, ...] = ()
    per_device_node_selection: bool = False


class _Cel(Struct, frozen=True):
    expression: str


class DeviceSelector(Struct, frozen=True):
    """A CEL expression that a device must satisfy."""

    cel: _Cel


class DeviceAsk(Struct, frozen=True, rename="camel"):
    """Some devices of one class: a request's `exactly`, or one entry of its `firstAvailable`."""

    device_class_name: str
    name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: Document | None = None


class DeviceRequest(Struct, frozen=True, rename="camel"):
    """One request of a claim."""

    name: str
    exactly: DeviceAsk | None = None
    first_available: tuple[DeviceAsk, ...] = ()

    @property
    def alternatives(self) -> tuple[DeviceAsk, ...]:
        return (self.exactly,) if self.exactly else self.first_available


class DeviceConstraint(Struct, frozen=True, rename="camel"):
    """An attribute that the devices of some requests must have in common. Without `requests` it covers all."""

    requests: tuple[str, ...] = ()
    match_attribute: str = ""


class DeviceClaim(Struct, frozen=True):
    """What a claim asks for: its `spec.devices`."""

    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[DeviceConstraint, ...] = ()


class Allocated(NamedTuple):
    """The devices that a claim occupies, and the pods that use it."""

    devices: tuple[DeviceId, ...]
    nodes: tuple[NodeSelector, ...]
    """A pod can use the claim on the nodes that match all of these."""
    users: frozenset[str]
    """The UIDs in `status.reservedFor`."""


class ResourceSlice(Record, frozen=True, kw_only=True):
    """A part of a pool of devices."""

    spec: SliceSpec


class DeviceClass(Record, frozen=True, kw_only=True):
    """A named selection of devices."""

    selectors: tuple[DeviceSelector, ...]
    extended_resource: str
    """The extended resource by which a container may ask for these devices, if any."""


class ResourceClaim(Record, frozen=True, kw_only=True):
    """A ResourceClaim, or a ResourceClaimTemplate, which is never allocated."""

    asks: DeviceClaim
    allocated: Allocated | None = None
    terminating: bool = False


class _Slice(Struct):
    metadata: Metadata
    spec: SliceSpec


class _ClassSpec(Struct, rename="camel"):
    selectors: tuple[DeviceSelector, ...] = ()
    extended_resource_name: str = ""


class _Class(Struct):
    metadata: Metadata
    spec: _ClassSpec = field(default_factory=_ClassSpec)


class _ClaimSpec(Struct):
    devices: DeviceClaim = DeviceClaim()


class _Result(Struct, rename="camel"):
    driver: str
    pool: str
    device: str
    admin_access: bool | None = None


class _Results(Struct):
    results: tuple[_Result, ...] = ()


class _Allocation(Struct, rename="camel"):
    devices: _Results = field(default_factory=_Results)
    node_selector: NodeSelector | None = None


class _User(Struct):
    uid: str


class _ClaimStatus(Struct, rename="camel"):
    allocation: _Allocation | None = None
    reserved_for: tuple[_User, ...] = ()


class _Claim(Struct):
    metadata: Metadata
    spec: _ClaimSpec
    status: _ClaimStatus = field(default_factory=_ClaimStatus)


class _TemplateSpec(Struct):
    spec: _ClaimSpec


class _Template(Struct):
    metadata: Metadata
    spec: _TemplateSpec


def decode_slice(encoded: Encoded) -> ResourceSlice:
    wire = msgspec.json.decode(encoded, type=_Slice)
    return ResourceSlice(**wire.metadata.identity(), spec=wire.spec)


def decode_class(encoded: Encoded) -> DeviceClass:
    wire = msgspec.json.decode(encoded, type=_Class)
    return DeviceClass(
        **wire.metadata.identity(), selectors=wire.spec.selectors, extended_resource=wire.spec.extended_resource_name
    )


def decode_claim(encoded: Encoded) -> ResourceClaim:
    wire, allocated = msgspec.json.decode(encoded, type=_Claim), None
    if (found := wire.status.allocation) is not None:
        allocated = Allocated(
            tuple(DeviceId(r.driver, r.pool, r.device) for r in found.devices.results if not r.admin_access),
            (found.node_selector,) if found.node_selector else (),
            frozenset(user.uid for user in wire.status.reserved_for),
        )
    terminating = wire.metadata.deletion_timestamp is not None
    return ResourceClaim(
        **wire.metadata.identity(), asks=wire.spec.devices, allocated=allocated, terminating=terminating
    )


def decode_template(encoded: Encoded) -> ResourceClaim:
    wire = msgspec.json.decode(encoded, type=_Template)
    return ResourceClaim(**wire.metadata.identity(), asks=wire.spec.spec.devices)

"""The compact records of volume claims, persistent volumes, and the volumes that a node can attach."""

import sys
from collections.abc import Mapping
from functools import lru_cache

import msgspec
from msgspec import Struct, field

from berth_core.objects.records import Encoded, Metadata, Record
from berth_core.objects.selectors import NodeSelector


class VolumeClaim(Record, frozen=True, kw_only=True, gc=False):
    """A PersistentVolumeClaim. `volume` is the name of its PersistentVolume, and empty until it has one."""

    volume: str


class Volume(Record, frozen=True, kw_only=True, gc=False):
    """A PersistentVolume."""

    nodes: NodeSelector | None
    """The nodes that can mount it. None if all can."""
    driver: str
    """Its CSI driver, if it has one."""


class AttachLimits(Record, frozen=True, kw_only=True, gc=False):
    """A CSINode: by driver, the most volumes that the node of that name can attach."""

    most: Mapping[str, int]


class _Affinity(Struct, gc=False):
    required: NodeSelector | None = None


class _Csi(Struct, gc=False):
    driver: str = ""


class _Allocatable(Struct, gc=False):
    count: int | None = None


class _Driver(Struct, gc=False):
    name: str = ""
    allocatable: _Allocatable = field(default_factory=_Allocatable)


class _Spec(Struct, rename="camel", gc=False):
    """The fields in use of all three kinds."""

    volume_name: str = ""
    node_affinity: _Affinity = field(default_factory=_Affinity)
    csi: _Csi = field(default_factory=_Csi)
    drivers: tuple[_Driver, ...] | None = None


class _Object(Struct, gc=False):
    metadata: Metadata
    spec: _Spec = field(default_factory=_Spec)


_DECODER = msgspec.json.Decoder(_Object)


def decode_claim(encoded: Encoded) -> VolumeClaim:
    wire = _DECODER.decode(encoded)
    return VolumeClaim(**wire.metadata.identity(), volume=wire.spec.volume_name)


def decode_volume(encoded: Encoded) -> Volume:
    wire = _DECODER.decode(encoded)
    nodes = _shared(wire.spec.node_affinity.required)
    return Volume(**wire.metadata.identity(), nodes=nodes, driver=sys.intern(wire.spec.csi.driver))


def decode_limits(encoded: Encoded) -> AttachLimits:
    wire = _DECODER.decode(encoded)
    counts = ((each.name, each.allocatable.count) for each in wire.spec.drivers or ())
    return AttachLimits(**wire.metadata.identity(), most={sys.intern(name): n for name, n in counts if n is not None})


@lru_cache(maxsize=8192)
def _shared(selector: NodeSelector | None) -> NodeSelector | None:
    return selector

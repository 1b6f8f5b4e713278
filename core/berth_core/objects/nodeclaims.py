"""The compact record of Karpenter's NodeClaim."""

import msgspec
from msgspec import Struct, field

from berth_core.objects import durations
from berth_core.objects.records import Encoded, Metadata, Record, seconds


class NodeClaim(Record, frozen=True, kw_only=True, gc=False):
    """A node's name, and what Karpenter wants of it."""

    node: str
    drifted: bool
    """The node no longer matches its NodePool."""
    retired: bool
    """Karpenter removes the node of its own accord, by consolidation, drift or expiry, so its pods have time."""


class _Condition(Struct, gc=False):
    type: str = ""
    status: str = ""


class _Status(Struct, rename="camel", gc=False):
    node_name: str = ""
    conditions: tuple[_Condition, ...] = ()


class _Spec(Struct, rename="camel", gc=False):
    expire_after: str = "Never"


class _NodeClaim(Struct, gc=False):
    metadata: Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


_DECODER = msgspec.json.Decoder(_NodeClaim)


def decode(encoded: Encoded) -> NodeClaim:
    wire = _DECODER.decode(encoded)
    drifted = _Condition("Drifted", "True") in wire.status.conditions
    retired = _Condition("DisruptionReason", "True") in wire.status.conditions or _has_expired(wire)
    return NodeClaim(**wire.metadata.identity(), node=wire.status.node_name, drifted=drifted, retired=retired)


def _has_expired(claim: _NodeClaim) -> bool:
    life, meta = claim.spec.expire_after, claim.metadata
    return life != "Never" and seconds(meta.deletion_timestamp) >= meta.created + durations.parse(life)

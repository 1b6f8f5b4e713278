"""The compact record of Karpenter's NodeClaim."""

import msgspec
from msgspec import Struct, field

from berth_core.objects.records import Encoded, Metadata, Record


class NodeClaim(Record, frozen=True, kw_only=True, gc=False):
    """A node's name, and whether Karpenter wants to replace it because it no longer matches its NodePool."""

    node: str
    drifted: bool


class _Condition(Struct, gc=False):
    type: str = ""
    status: str = ""


class _Status(Struct, rename="camel", gc=False):
    node_name: str = ""
    conditions: tuple[_Condition, ...] = ()


class _NodeClaim(Struct, gc=False):
    metadata: Metadata
    status: _Status = field(default_factory=_Status)


_DECODER = msgspec.json.Decoder(_NodeClaim)


def decode(encoded: Encoded) -> NodeClaim:
    wire = _DECODER.decode(encoded)
    drifted = _Condition("Drifted", "True") in wire.status.conditions
    return NodeClaim(**wire.metadata.identity(), node=wire.status.node_name, drifted=drifted)

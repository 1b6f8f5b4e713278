"""A NodeResourceTopology with the time at which it was written."""

from datetime import datetime

import msgspec
from msgspec import Struct, structs

from berth_core.numa import topology
from berth_core.numa.topology import Topology
from berth_core.records import Encoded, seconds


class Sample(Topology, frozen=True, kw_only=True):
    written: float = 0.0
    """By the API server's clock, in whole seconds; 0 if unknown."""


class _Manager(Struct, gc=False):
    time: datetime | None = None


class _Metadata(Struct, rename="camel", gc=False):
    managed_fields: tuple[_Manager, ...] = ()


class _Wire(Struct, gc=False):
    metadata: _Metadata


_DECODER = msgspec.json.Decoder(_Wire)


def decode(encoded: Encoded) -> Sample:
    managers = _DECODER.decode(encoded).metadata.managed_fields
    written = max((seconds(manager.time) for manager in managers), default=0.0)
    return Sample(**structs.asdict(topology.decode(encoded)), written=written)

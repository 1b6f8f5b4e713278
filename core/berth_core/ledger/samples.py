"""Samples: versions of a node's NodeResourceTopology, each with the time at which it was written."""

from datetime import datetime

import msgspec
from msgspec import Struct, structs

from berth_core.numa import attributes, residents, topology
from berth_core.numa.residents import Residents
from berth_core.numa.topology import Topology, WireTopology
from berth_core.objects.records import Encoded, Metadata, seconds


class Sample(Topology, frozen=True, kw_only=True):
    """One version of a node's topology data, with what the ledger needs to tell which pods it shows."""

    written: float = 0.0
    """When the sample was written, by the API server's clock, in whole seconds; 0 if unknown."""
    holdings: str = ""
    """The attribute in which Berth's agent says which pod occupies what. It is read only when a pod leaves."""
    init_only: tuple[str, ...] | None = None
    """The UIDs of the pods that the numbers count and the fingerprint omits. None where the exporter does not say."""
    omits_init: bool = False
    """Berth's agent cannot read the kubelet's checkpoints, so the numbers leave out what init containers pin."""

    def residents(self) -> Residents:
        """What each pod occupies, by its key. Empty if the exporter does not say, or its attribute is malformed."""
        try:
            return residents.read(self.machine.layout, self.holdings) if self.machine and self.holdings else {}
        except ValueError:
            return {}


class _Manager(Struct, gc=False):
    time: datetime | None = None


class _Metadata(Metadata, rename="camel", gc=False):
    managed_fields: tuple[_Manager, ...] = ()

    @property
    def written(self) -> float:
        return max((seconds(manager.time) for manager in self.managed_fields), default=0.0)


class _Wire(WireTopology, gc=False):
    metadata: _Metadata


class _MetadataOnly(Struct, gc=False):
    metadata: _Metadata


_DECODER = msgspec.json.Decoder(_Wire)


def decode(encoded: Encoded) -> Sample:
    """The sample in a NodeResourceTopology. Raises only if that has no name: any other fault becomes the `problem`."""
    try:
        wire = _DECODER.decode(encoded)
    except ValueError:
        return _malformed(encoded)
    stated = {each.name: each.value for each in wire.attributes or ()}
    return Sample(
        **structs.asdict(topology.from_wire(wire)),
        written=wire.metadata.written,
        holdings=stated.get(residents.HOLDINGS, ""),
        init_only=_uids(stated),
        omits_init=attributes.is_on(stated.get(attributes.INIT_UNSEEN)),
    )


def _malformed(encoded: Encoded) -> Sample:
    """What can still be read of an object that does not follow the schema."""
    record = structs.asdict(topology.decode(encoded))
    try:
        return Sample(**record, written=msgspec.json.decode(encoded, type=_MetadataOnly).metadata.written)
    except ValueError:
        return Sample(**record)


def _uids(stated: dict[str, str]) -> tuple[str, ...] | None:
    try:
        return msgspec.json.decode(stated[attributes.INIT_ONLY], type=tuple[str, ...])
    except (KeyError, ValueError):
        return None

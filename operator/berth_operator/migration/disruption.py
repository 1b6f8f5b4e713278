"""PodDisruptionBudgets. The API server enforces them; Berth watches them only to know when to ask again."""

import msgspec
from msgspec import Struct, field

from berth_core.records import Encoded, Metadata, Record
from berth_core.selectors import LabelSelector


class DisruptionBudget(Record, frozen=True, kw_only=True, gc=False):
    selector: LabelSelector | None


class _Spec(Struct, gc=False):
    selector: LabelSelector | None = None


class _Budget(Struct, gc=False):
    metadata: Metadata
    spec: _Spec = field(default_factory=_Spec)


_DECODER = msgspec.json.Decoder(_Budget)


def decode(encoded: Encoded) -> DisruptionBudget:
    wire = _DECODER.decode(encoded)
    return DisruptionBudget(**wire.metadata.identity(), selector=wire.spec.selector)

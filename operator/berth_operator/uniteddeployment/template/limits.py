"""What a spec will cost, so that one that costs far more than its own size is refused before any of that is paid."""

import msgspec

from berth_core.apis.uniteddeployment import kinds
from berth_operator.subsets.placement import TERMS
from berth_operator.subsets.specs import SubsetFailure, invalid

DEEPEST = 200  # pydantic's own limit
LARGE = 200_000
"""Bytes of workloads from which an object is handled with care for others. They take some 20 ms to check."""
LARGEST = 64 * 2**20


def too_deep() -> SubsetFailure:
    return invalid("spec", f"is nested deeper than the limit of {DEEPEST} levels: flatten the patch or template")


def too_large(size: int) -> SubsetFailure:
    problem = f"the subsets' workloads would total {size >> 20} MiB, above the limit of {LARGEST >> 20} MiB"
    return invalid("spec", f"{problem}: use fewer subsets, or move data out of the template")


def rendered_size(encoded_spec: bytes) -> int:
    """About how many bytes all of its workloads take. Each has the template, and its node term once in every term."""
    spec = msgspec.json.decode(encoded_spec)
    template, subsets = spec.get("template"), kinds.dig(spec, ("topology", "subsets")) or ()
    found = (kinds.dig(template, (field, "spec", "template", *TERMS)) for field in kinds.BY_FIELD)
    terms = sum(len(each) for each in found if isinstance(each, list))
    node_terms = [kinds.dig(subset, ("nodeSelectorTerm",)) for subset in subsets]
    return len(subsets) * _size(template) + _size(subsets) + terms * _size(node_terms)


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))

"""The compact record of a PodDisruptionBudget.

The API server enforces budgets; Berth watches them to know when to ask.
"""

import msgspec
from msgspec import Struct, field

from berth_core.objects.pods import Pod
from berth_core.objects.records import Encoded, Metadata, Record
from berth_core.objects.selectors import LabelSelector


class DisruptionBudget(Record, frozen=True, kw_only=True, gc=False):
    """A PodDisruptionBudget: the pods that it selects, and how many of them may be evicted now."""

    selector: LabelSelector | None
    allowed: int = 0
    """How many ready pods the API server would evict now."""
    counts_replicas: bool = False
    """It is reckoned from the replicas that its pods' controllers want, as all are but a whole `minAvailable`."""

    def selects(self, pod: Pod) -> bool:
        return pod.namespace == self.namespace and self.selector is not None and self.selector.matches(pod.labels)


class _Status(Struct, rename="camel", gc=False):
    observed_generation: int = 0
    disruptions_allowed: int = 0


class _Spec(Struct, rename="camel", gc=False):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class _Budget(Struct, gc=False):
    metadata: Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


_DECODER = msgspec.json.Decoder(_Budget)


def decode(encoded: Encoded) -> DisruptionBudget:
    wire = _DECODER.decode(encoded)
    allowed = wire.status.disruptions_allowed if wire.status.observed_generation >= wire.metadata.generation else 0
    spec = wire.spec
    counts = spec.max_unavailable is not None or isinstance(spec.min_available, str)
    return DisruptionBudget(**wire.metadata.identity(), selector=spec.selector, allowed=allowed, counts_replicas=counts)

"""The status of a WorkloadSpread: OpenKruise's fields, and a few of Berth's."""

from enum import StrEnum

from pydantic import Field

from berth_core.apis.conditions import Condition, Status
from berth_core.apis.crd import Int32, Int64, Timestamp
from berth_core.apis.subsets import AdaptiveStatus
from berth_core.objects.records import Document

BALANCED = "Balanced"
"""False while some pods are outside their subset's share."""
FULLY_APPLIED = "FullyApplied"
"""False, with their paths, while some fields of the spec have no effect."""


class SpreadReason(StrEnum):
    """The reasons of the conditions Balanced and FullyApplied."""

    AS_SPECIFIED = "AsSpecified"
    PODS_ELSEWHERE = "PodsElsewhere"
    FIELDS_IGNORED = "FieldsIgnored"


class SpreadSubsetStatus(AdaptiveStatus):
    """The pods and the state of one subset."""

    name: str
    replicas: Int32
    """The subset's pods."""
    missing_replicas: Int32
    """How many more its maximum allows; -1 if it has none."""
    target_replicas: Int32 = 0
    """Its share of the pods that exist, were no subset skipped."""
    ready_replicas: Int32 = 0
    pending_replicas: Int32 = 0
    """Pods that have no node yet."""
    creating_pods: dict[str, Timestamp] = Field({})
    """Never written."""
    deleting_pods: dict[str, Timestamp] = Field({})
    """Never written."""


class WorkloadSpreadStatus(Status):
    """What the controller last observed and decided."""

    observed_generation: Int64 = 0
    replicas: Int32 = 0
    """What the target asks for."""
    ready_replicas: Int32 = 0
    subset_statuses: list[SpreadSubsetStatus] = Field([])
    versioned_subset_statuses: dict[str, list[SpreadSubsetStatus]] = Field({})
    """The pods of each subset, by pod-template-hash."""
    conditions: list[Condition] = Field([])

    @property
    def foreign(self) -> bool:
        """Whether OpenKruise's controller wrote the status: it counts the subsets, but has no conditions."""
        return bool(self.subset_statuses) and not self.conditions

    def document(self) -> Document:
        return self.model_dump(by_alias=True, exclude_defaults=True)

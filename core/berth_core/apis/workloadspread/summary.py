"""What `berth status` shows of a WorkloadSpread. The keys are those of its JSON output."""

import msgspec

from berth_core.apis.uniteddeployment.kinds import dig
from berth_core.apis.workloadspread.records import WorkloadSpread
from berth_core.apis.workloadspread.statusmodels import (
    BALANCED,
    FULLY_APPLIED,
    SpreadSubsetStatus,
    WorkloadSpreadStatus,
)
from berth_core.kube import nesting
from berth_core.objects.records import Document

_SPEC = msgspec.json.Decoder()


def of(spread: WorkloadSpread) -> Document:
    """The spread's summary. The spec is read loosely, because an invalid object is the one that most needs showing."""
    spec, status = nesting.decode(_SPEC, spread.spec), WorkloadSpreadStatus.read(spread.stored_status)
    return spread.summary(status.observed_generation, status.conditions) | {
        "target": {field: dig(spec, ("targetRef", field)) for field in ("kind", "name")},
        "strategy": dig(spec, ("scheduleStrategy", "type")) or "Fixed",
        "replicas": status.replicas,
        "ready": status.ready_replicas,
        "warnings": [
            {"reason": each.reason, "message": each.message}
            for each in status.conditions
            if each.type in (BALANCED, FULLY_APPLIED) and each.status == "False"
        ],
        "subsets": [_subset(entry) for entry in status.subset_statuses],
    }


def _subset(entry: SpreadSubsetStatus) -> Document:
    return {
        "name": entry.name,
        "target": entry.target_replicas,
        "ready": entry.ready_replicas,
        "pending": entry.pending_replicas,
    } | entry.summary()

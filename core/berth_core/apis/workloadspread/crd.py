"""The CustomResourceDefinition. Both versions share a schema with both spellings, so nothing needs converting."""

from pydantic import Field

from berth_core.apis import crd
from berth_core.apis.conditions import UNOBSERVED_STATUS
from berth_core.apis.subsets import crd_of
from berth_core.apis.workloadspread.models import WorkloadSpreadSpec
from berth_core.apis.workloadspread.statusmodels import WorkloadSpreadStatus
from berth_core.kube.resources import WORKLOAD_SPREADS
from berth_core.objects.records import Document

_COLUMNS = (
    ("WorkloadName", "string", ".spec.targetRef.name"),
    ("WorkloadKind", "string", ".spec.targetRef.kind"),
    ("Strategy", "string", ".spec.scheduleStrategy.type"),
    ("Ready", "string", '.status.conditions[?(@.type=="Ready")].status'),
    ("Reason", "string", '.status.conditions[?(@.type=="Ready")].reason'),
    ("Age", "date", ".metadata.creationTimestamp"),
)


class _Object(crd.Model):
    """Spreads the pods of an existing workload over groups of nodes."""

    spec: WorkloadSpreadSpec
    status: WorkloadSpreadStatus | None = Field(None, json_schema_extra={"x-default": UNOBSERVED_STATUS})


def definition() -> Document:
    return crd_of(WORKLOAD_SPREADS, _Object, "ws", _COLUMNS)

"""The CustomResourceDefinition. Both versions share one schema, so nothing needs converting."""

from pydantic import Field

from berth_core.apis import crd
from berth_core.apis.conditions import UNOBSERVED_STATUS
from berth_core.apis.subsets import crd_of
from berth_core.apis.uniteddeployment.models import UnitedDeploymentSpec
from berth_core.apis.uniteddeployment.statusmodels import UnitedDeploymentStatus
from berth_core.kube.resources import UNITED_DEPLOYMENTS
from berth_core.objects.records import Document

_COLUMNS = (
    ("DESIRED", "integer", ".spec.replicas"),
    ("CURRENT", "integer", ".status.replicas"),
    ("UPDATED", "integer", ".status.updatedReplicas"),
    ("READY", "integer", ".status.readyReplicas"),
    ("AGE", "date", ".metadata.creationTimestamp"),
)


class _Object(crd.Model):
    """Runs one workload per group of nodes, and divides a replica total among them."""

    spec: UnitedDeploymentSpec
    status: UnitedDeploymentStatus | None = Field(None, json_schema_extra={"x-default": UNOBSERVED_STATUS})


def definition() -> Document:
    scale = {
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.replicas",
        "labelSelectorPath": ".status.labelSelector",
    }
    return crd_of(UNITED_DEPLOYMENTS, _Object, "ud", _COLUMNS, scale=scale)

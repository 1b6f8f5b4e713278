"""What the APIs of UnitedDeployment and WorkloadSpread share: parts of the spec, status, record, CRD and summary."""

from collections.abc import Hashable, Sequence
from enum import StrEnum
from typing import Any, Literal

import msgspec
from pydantic import Field

from berth_core.apis import crd
from berth_core.apis.conditions import Condition, find, health_of
from berth_core.apis.crd import Int64, Model, Timestamp, rule
from berth_core.apis.failback import FailbackStatus
from berth_core.kube.resources import Resource
from berth_core.objects.records import Document, Metadata, Record

SCHEDULABLE = "Schedulable"
"""The type of a subset's condition that is False while the subset is skipped."""
MIN_WITHIN_MAX = rule(
    "!has(self.minReplicas) || !has(self.maxReplicas) || type(self.minReplicas) in [string]"
    " || type(self.maxReplicas) in [string] || int(self.minReplicas) <= int(self.maxReplicas)",
    "must not exceed maxReplicas: lower it or raise maxReplicas",
    ".minReplicas",
)
NULLABLE: dict[str, Any] = {"nullable": True}  # server-side apply does not prune a null, and manifests have them


class LabelRequirement(Model):
    """A condition on one label."""

    key: str = Field(max_length=317)
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[str] = Field([])


class NodeRequirement(Model):
    """A condition on one label or field of a node."""

    key: str = Field(max_length=317)
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: list[str] = Field([])


class SubsetNodeTerm(Model):
    """Selects the nodes that meet all of its conditions."""

    match_expressions: list[NodeRequirement] = Field([], max_length=128)
    match_fields: list[NodeRequirement] = Field([], max_length=128)


class SubsetToleration(Model):
    """Lets the subset's pods run on nodes with a matching taint."""

    key: str = ""
    operator: str = ""
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    toleration_seconds: Int64 | None = None


class FailureReason(StrEnum):
    """What keeps an object from its spec, as the reason of a condition."""

    INVALID = "InvalidSpec"
    # Of a UnitedDeployment.
    ALLOCATION = "AllocationFailed"
    MISSING_CRD = "MissingCRD"
    REVISION = "RevisionFailed"
    ADOPTION = "AdoptionFailed"
    DUPLICATE = "DuplicateNotDeleted"
    WRITE = "WriteFailed"
    PODS_FORBIDDEN = "PodsForbidden"
    # Of a WorkloadSpread.
    UNSUPPORTED = "UnsupportedTarget"
    NOT_FOUND = "TargetNotFound"
    TAKEN = "TargetTaken"
    FORBIDDEN = "Forbidden"
    NO_GATE = "MissingGate"
    REFUSED = "PlacementRefused"


class SchedulableReason(StrEnum):
    """The reasons of a subset's condition Schedulable, in OpenKruise's spelling."""

    RESCHEDULE = "reschedule"
    RECOVER = "recover"
    CREATED = "created"


class SkipCause(StrEnum):
    """Why a subset is skipped, which decides what can end the skipping early."""

    NO_ROOM = "NoRoom"
    """The scheduler refused a pod, and Berth saw no node for it either."""
    REFUSED = "Refused"
    """The scheduler refused a pod for a reason that Berth does not model."""
    FORBIDDEN = "Forbidden"
    """A quota or an admission rule kept a pod from being created."""
    NODE_LOST = "NodeLost"
    """A pod's node is not Ready, or is gone."""


class AdaptiveStatus(Model):
    """How a subset's failover and failback stand, in a UnitedDeployment or a WorkloadSpread."""

    conditions: list[Condition] = Field([])
    skip_cause: str = ""
    """While the subset is skipped: NoRoom, Refused, Forbidden or NodeLost."""
    skipped_until: Timestamp | None = None
    """When the subset is tried again at the latest."""
    failback: FailbackStatus | None = None

    @property
    def schedulable(self) -> Condition | None:
        return find(self.conditions, SCHEDULABLE)

    @property
    def skipped(self) -> bool:
        return self.schedulable is not None and self.schedulable.status == "False"

    @property
    def failing_back(self) -> bool:
        return self.failback is not None and self.failback.active

    def summary(self, *, may_skip: bool = True) -> Document:
        """The keys `skipped` and `failback` of a subset in the output of `berth status`."""
        skipped, back = None, self.failback
        if may_skip and self.skipped and (condition := self.schedulable):
            skipped = {
                "cause": self.skip_cause or None,
                "message": condition.message,
                "since": condition.last_transition_time,
                "until": self.skipped_until,
            }
        return {
            "skipped": skipped,
            "failback": {"active": back.active, "failures": back.failures, "retryAt": back.retry_at} if back else None,
        }


class SubsetOwner(Record, frozen=True, kw_only=True, gc=False):
    """A UnitedDeployment or a WorkloadSpread. Spec and status stay JSON, so that an invalid one still gets a record."""

    generation: int
    terminating: bool
    spec: bytes
    status: bytes

    @property
    def stored_status(self) -> Document | None:
        return msgspec.json.decode(self.status, type=Document | None)

    @property
    def request(self) -> Hashable:
        """A value that changes whenever the user asks for something new."""
        return self.generation

    def summary(self, observed_generation: int, conditions: Sequence[Condition]) -> Document:
        """The keys that both kinds have in the output of `berth status`."""
        health = health_of(conditions)
        return {
            "namespace": self.namespace,
            "name": self.name,
            "observed": observed_generation == self.generation,
            "health": health.summary() if health else None,
        }


class WireSubsetOwner(msgspec.Struct, gc=False):
    """A UnitedDeployment or a WorkloadSpread as the API's JSON has it."""

    metadata: Metadata
    spec: msgspec.Raw = msgspec.Raw(b"{}")
    status: msgspec.Raw = msgspec.Raw(b"null")

    def fields(self) -> dict[str, Any]:
        """The arguments of a `SubsetOwner`."""
        return {
            **self.metadata.identity(),
            "generation": self.metadata.generation,
            "terminating": self.metadata.deletion_timestamp is not None,
            "spec": bytes(self.spec),
            "status": bytes(self.status),
        }


def crd_of(
    resource: Resource, model: type[Model], short_name: str, columns: Sequence[Sequence[str]], **subresources: Document
) -> Document:
    """The CustomResourceDefinition, whose two versions share one schema so that nothing needs converting."""
    shared = {
        "served": True,
        "schema": {"openAPIV3Schema": crd.schema(model)},
        "additionalPrinterColumns": [{"name": name, "type": kind, "jsonPath": path} for name, kind, path in columns],
        "subresources": {"status": {}} | subresources,
    }
    versions = [{"name": name, "storage": name == "v1beta1"} | shared for name in ("v1alpha1", "v1beta1")]
    return crd.definition(resource, versions, namespaced=True, short_names=[short_name])

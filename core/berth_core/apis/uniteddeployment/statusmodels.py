"""The status of a UnitedDeployment: the fields of both of OpenKruise's versions, and a few of Berth's."""

from enum import StrEnum

from pydantic import Field

from berth_core.apis.conditions import Condition, Status, find
from berth_core.apis.crd import Int32, Int64, Model, Timestamp
from berth_core.apis.subsets import AdaptiveStatus
from berth_core.objects.records import Document

FAILURE = "SubsetFailure"
SHIFTING = "Shifting"
"""The type of a condition that is there while replicas move between subsets step by step."""
PROGRESSING = "Progressing"
"""The type of a subset's condition that is there, and False, once the subset has passed its progress deadline."""


class SpecWarning(StrEnum):
    """What is probably wrong with an object that runs all the same. Each is a condition and a Warning event."""

    UNKNOWN_FIELDS = "UnknownFields"
    PARTITION_IGNORED = "PartitionIgnored"
    FAILBACK_IGNORED = "FailbackIgnored"
    SELECTOR_OVERLAP = "SelectorOverlap"


class SubsetStatus(AdaptiveStatus):
    """The target and the state of one subset."""

    name: str = ""
    replicas: Int32 = 0
    """The subset's target."""
    ready_replicas: Int32 = 0
    pending_replicas: Int32 = 0
    """Replicas that have no node yet."""
    updated_replicas: Int32 = 0
    partition: Int32 = 0
    reserved_pods: Int32 = 0
    """Stuck pods that stay, while stand-ins run in other subsets."""
    workload: str = ""
    """The name of the subset's workload."""
    workload_digest: str = ""
    """Identifies the workload as Berth last left it, so that edits by others can be reverted."""


class UpdateStatus(Model):
    """The newest revision, and each subset's partition."""

    updated_revision: str = ""
    current_partitions: dict[str, Int32] = Field({})


class RolloutStatus(Model):
    """How far a Sequential rollout has come."""

    revision: Int64 = 0
    """The number of the revision that is being rolled out."""
    subset: str = ""
    """The last subset that was given it."""
    started_at: Timestamp | None = None
    """When it was given it."""
    ready_at: Timestamp | None = None
    """Since when all of its pods have been updated and ready."""
    paused: bool = False
    """The subset is in pauseAfter, and the rollout waits for `berth rollout resume`."""
    unproven: bool = False
    """Under Adaptive: the rollout waits for a pod of the subset to run the template."""
    failed_over: bool = False
    """The subset failed over while it was unproven, which halts the rollout."""

    @property
    def step(self) -> str:
        """Names this step of this rollout, so that resuming it resumes no later one."""
        return f"{self.revision}/{self.subset}/{self.started_at}"


class UnitedDeploymentStatus(Status):
    """What the controller last observed and decided."""

    observed_generation: Int64 = 0
    replicas: Int32 = 0
    """Pods in all subsets, less the reserved ones."""
    ready_replicas: Int32 = 0
    updated_replicas: Int32 = 0
    """Pods with the newest template and patch."""
    updated_ready_replicas: Int32 = 0
    reserved_pods: Int32 = 0
    collision_count: Int32 = 0
    """Never written."""
    current_revision: str = ""
    updated_revision: str = ""
    label_selector: str = ""
    subset_statuses: list[SubsetStatus] = Field([])
    subset_replicas: dict[str, Int32] = Field({})
    """Subset name to target."""
    update_status: UpdateStatus = UpdateStatus()
    rollout: RolloutStatus | None = None
    conditions: list[Condition] = Field([])

    @property
    def failed(self) -> bool:
        return find(self.conditions, FAILURE) is not None

    def document(self) -> Document:
        always = {"replicas": 0, "updatedReplicas": 0, "currentRevision": ""}
        return always | self.model_dump(by_alias=True, exclude_defaults=True)

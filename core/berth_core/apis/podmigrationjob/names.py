"""The annotations, labels and enums that a job's manifest, its status and the settings share."""

from collections.abc import Mapping
from enum import StrEnum

FORCE = "descheduler.alpha.kubernetes.io/evict"
"""The annotation that forces a move. On a pod it lifts the default checks; on a job, the object limiters."""
PASSED = "descheduler.koordinator.sh/passed-arbitration"
ADMISSION = "berth.dev/admission"
EVICT_POLICY = "koordinator.sh/evict-policy"
EVICT_TRIGGER = "koordinator.sh/evict-trigger"
EVICT_REASON = "koordinator.sh/evict-reason"
EVICTION_COST = "scheduling.koordinator.sh/eviction-cost"
SOFT_EVICTION = "scheduling.koordinator.sh/soft-eviction"

# Annotations by which a pod tells other tools whether they may disrupt it.
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
PREFER_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"

# Annotations by which a job's maker steers it.
GROUP = "berth.dev/group"
GROUP_SIZE = "berth.dev/group-size"
WAIT_BEFORE = "berth.dev/wait-before"
TARGET_NODE = "berth.dev/target-node"
ABORT = "berth.dev/abort"
GIVEN_UP = "berth.dev/given-up"
"""Beside `ABORT`: the job's maker still wants the pod moved, so the job ends as a failure."""
ORIGIN = "berth.dev/origin"
ALLOW = "berth.dev/allow"
LATER_NODES = "berth.dev/later-nodes"


def says_yes(annotations: Mapping[str, str], key: str) -> bool:
    """Whether the annotation is there, with a value that does not say no. An empty one says yes."""
    return key in annotations and annotations[key].strip().lower() not in ("false", "f", "no", "n", "off", "0")


class Mode(StrEnum):
    """`spec.mode`: what a job does around the eviction."""

    RESERVATION_FIRST = "ReservationFirst"
    EVICT_DIRECTLY = "EvictDirectly"
    SURGE_FIRST = "SurgeFirst"
    AUTO = "Auto"
    """Arbitration replaces it by one of the others."""


class WaitPoint(StrEnum):
    """A step before which the annotation `berth.dev/wait-before` makes a job wait."""

    RESERVATION = "Reservation"
    EVICTION = "Eviction"


class EvictPolicy(StrEnum):
    """The request by which a pod is made to leave."""

    EVICTION = "Eviction"
    DELETE = "Delete"
    SOFT_EVICTION = "SoftEviction"


class Phase(StrEnum):
    """`status.phase`. The last three are final."""

    PENDING = "Pending"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    ABORTED = "Aborted"


class EvictionCheck(StrEnum):
    """A filter or limit that `skipEvictionGates` can lift. The last five are also the reasons of waiting jobs."""

    BARE_PODS = "BarePods"
    PRIORITY_THRESHOLD = "PriorityThreshold"
    SYSTEM_CRITICAL = "SystemCritical"
    LOCAL_STORAGE = "LocalStorage"
    PVC = "PVC"
    LABEL_SELECTOR = "LabelSelector"
    NAMESPACES = "Namespaces"
    NODE_FIT = "NodeFit"
    EXPECTED_REPLICAS = "ExpectedReplicas"
    GLOBAL = "MaxMigratingGlobally"
    PER_NODE = "MaxMigratingPerNode"
    PER_NAMESPACE = "MaxMigratingPerNamespace"
    PER_WORKLOAD = "MaxMigratingPerWorkload"
    UNAVAILABLE = "MaxUnavailablePerWorkload"


class JobConditionType(StrEnum):
    """The types of the conditions that Berth writes on a job."""

    ARBITRATION = "Arbitration"
    MODE = "Mode"
    """Its reason is the mode that Auto chose, and its message says why."""
    EVICTION = "Eviction"
    # In mode SurgeFirst.
    SURGE = "Surge"
    # In mode ReservationFirst.
    RESERVATION_CREATED = "ReservationCreated"
    RESERVATION_SCHEDULED = "ReservationScheduled"
    RESERVATION_BOUND = "ReservationBound"
    POD_SCHEDULED = "PodScheduled"
    POD_BOUND_RESERVATION = "PodBoundReservation"
    BOUND_POD_READY = "BoundPodReady"


class JobReason(StrEnum):
    """The reason of a job or of one of its conditions. A job that waits for a limit has that limit's name instead."""

    # Why a job waits.
    PAUSED = "Paused"
    DRY_RUN = "DryRun"
    ALREADY_MIGRATING = "PodAlreadyMigrating"
    GROUP_INCOMPLETE = "GroupIncomplete"
    GATED = "Gated"
    UNKNOWN_REPLICAS = "UnknownReplicas"
    WORKLOAD_LIMITER = "WorkloadLimiter"
    NAMESPACE_LIMITER = "NamespaceLimiter"
    FAILED_EVICT = "FailedEvict"
    MAX_SURGE = "MaxSurge"
    OTHER_MOVES = "WaitForOtherMoves"
    BACKOFF_LIMIT = "BackoffLimit"
    WAIT_FOR_COMPLETION = "WaitForCompletion"
    WAIT_FOR_REPLACEMENT = "WaitForReplacement"
    FAILED_CREATE_RESERVATION = "FailedCreateReservation"
    WAIT_FOR_SCHEDULER = "WaitForScheduler"
    UNSCHEDULABLE = "Unschedulable"
    WAIT_FOR_PLACEHOLDER = "WaitForPlaceholder"
    WAIT_FOR_POD_BIND_RESERVATION = "WaitForPodBindReservation"
    WAIT_FOR_BOUND_POD_READY = "WaitForBoundPodReady"
    # How far it has come.
    ADMITTED = "Admitted"
    REPLACEMENT_READY = "ReplacementReady"
    GIVEN_UP = "GivenUp"
    EVICTING = "Evicting"
    EVICT_COMPLETE = "EvictComplete"
    # Why it failed.
    TIMEOUT = "Timeout"
    INVALID_POD_REF = "InvalidPodRef"
    INVALID_TTL = "InvalidTTL"
    INVALID_MODE = "InvalidMode"
    INVALID_ANNOTATION = "InvalidAnnotation"
    INVALID_DELETE_OPTIONS = "InvalidDeleteOptions"
    MISSING_POD = "MissingPod"
    FORBIDDEN = "ForbiddenMigratePod"
    WITHDRAWN = "Withdrawn"
    OVERTAKEN = "Overtaken"
    POD_IN_THE_WAY = "PodInTheWay"
    REPLACEMENT_NOT_READY = "ReplacementNotReady"
    RETURNED_TO_SOURCE = "ReturnedToSource"
    MISSING_RESERVATION = "MissingReservation"
    NO_REPLACEMENT = "NoReplacement"
    REPLACEMENT_LOST = "ReplacementLost"

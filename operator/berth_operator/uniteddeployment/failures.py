"""What keeps a UnitedDeployment from its spec. Each becomes the condition SubsetFailure and an event."""

from enum import StrEnum


class Reason(StrEnum):
    INVALID = "InvalidSpec"
    ALLOCATION = "AllocationFailed"
    MISSING_CRD = "MissingCRD"
    REVISION = "RevisionFailed"
    ADOPTION = "AdoptionFailed"
    DUPLICATE = "DuplicateNotDeleted"
    WRITE = "WriteFailed"
    FORBIDDEN = "PodsForbidden"


# OpenKruise's reasons, the space included, so that existing alerts keep working.
_EVENTS = {
    Reason.INVALID: "InvalidSpec",
    Reason.MISSING_CRD: "MissingCRD",
    Reason.FORBIDDEN: "PodsForbidden",
    Reason.ALLOCATION: "Failed SpecifySubsetReplicas",
    Reason.REVISION: "FailedRevisionProvision",
    Reason.ADOPTION: "FailedFindSubsets",
    Reason.DUPLICATE: "FailedDeleteDuplicatedSubsets",
    Reason.WRITE: "FailedUpdateSubset",
}


class Failure(Exception):
    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason, self.message, self.event = reason, message[:1024], _EVENTS[reason]

"""How a submitted write ended."""

from dataclasses import dataclass
from enum import StrEnum

from berth_core.kube.client import ApiError


class WriteResult(StrEnum):
    """How a write ended. The values are metric labels."""

    DONE = "done"
    SKIPPED = "skipped"
    SUPERSEDED = "superseded"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class WriteOutcome:
    """The end of one write, with the API server's reply or the error."""

    result: WriteResult
    error: ApiError | None = None
    """None exactly when the API server has stored what was asked for."""
    reply: bytes = b""

    @property
    def gone(self) -> bool:
        """Whether the write was skipped because its object no longer exists."""
        return self.result is WriteResult.SKIPPED and self.error is not None and self.error.status == 404

    def require(self) -> bytes:
        """The reply, empty if there was nothing to change. Raises unless the write is stored."""
        if self.error is not None:
            raise self.error
        return self.reply


def overtaken(result: WriteResult) -> WriteOutcome:
    """The outcome of a write that was not sent, because another write to its object took its place."""
    return WriteOutcome(result, ApiError(409, "another write to the object took this one's place", reason="Overtaken"))


def unsent(why: str) -> WriteOutcome:
    """The outcome of a write that failed before it was sent."""
    return WriteOutcome(WriteResult.FAILED, ApiError(0, why, reason="Unsent"))

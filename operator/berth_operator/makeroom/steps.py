"""The steps that the stages of both methods can ask of the executor."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


@dataclass(frozen=True, slots=True)
class End:
    """The decision to end an attempt and release its node, and why."""

    outcome: StrEnum
    message: str
    annotations: Mapping[str, str] = field(default_factory=dict)
    """To write on the waiting pod."""


@dataclass(frozen=True, slots=True)
class LookAgain:
    """The decision to go on when the node or the waiting pod changes, or after this many seconds."""

    seconds: float | None = None


RECHECK = LookAgain(0.25)
"""For a change that no watch will show."""


def within(seconds: float, waited: float, otherwise: End) -> End | LookAgain:
    """Wait for what is left of `seconds`, and end once nothing is."""
    return LookAgain(seconds - waited) if waited < seconds else otherwise

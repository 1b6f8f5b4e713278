"""The flags that `berth migrate` and `berth drain` share."""

from typing import Annotated, Any

import typer

from berth_core.errors import BerthError
from berth_core.objects import durations

_LONGEST_GRACE = 2**31 - 1

GracePeriod = Annotated[
    int | None,
    typer.Option("--grace-period", help="Seconds for a pod to stop.", show_default="the pod's own, as with -1"),
]
DeleteEmptyDirData = Annotated[
    bool, typer.Option("--delete-emptydir-data", help="Also move pods with emptyDir volumes, whose data is lost.")
]
Force = Annotated[
    bool,
    typer.Option(
        "--force",
        help="Also move pods that have no owner, are an only replica that cannot surge, or ask not to be disrupted."
        " A drain also evicts pods that still lack room after --patience.",
    ),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show each pod's mode and what would block it, and change nothing.")
]
IgnoreRateLimits = Annotated[
    bool,
    typer.Option("--ignore-rate-limits", help="Skip the object limiters. Every other limit and budget still applies."),
]


def mode_option(*, default: str) -> Any:
    return typer.Option(
        "--mode",
        case_sensitive=False,
        metavar="MODE",
        help="SurgeFirst starts the replacement before it evicts, ReservationFirst holds its room, and EvictDirectly"
        " does neither. Auto takes the first that the pod allows.",
        show_default=default,
    )


def grace(period: int | None) -> int | None:
    """The grace period to send, or None for the pod's own. As in kubectl, a negative period means None."""
    if period is not None and period > _LONGEST_GRACE:
        raise BerthError(f"--grace-period: give at most {_LONGEST_GRACE} seconds, or -1 for the pod's own")
    return None if period is None or period < 0 else period


def seconds(flag: str, text: str) -> float:
    try:
        return durations.parse(text)
    except ValueError as error:
        raise BerthError(f"{flag}: {error}") from None

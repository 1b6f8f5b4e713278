"""On whose behalf a job moves its pod, and what its maker allows. The job stores both in annotations."""

from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct

from berth_core.apis.podmigrationjob import names

_EMPTY_DIR, _FORCE = "emptyDir", "force"


class Origin(StrEnum):
    """Who wants the pod moved, which decides the filters and limits that apply."""

    MANUAL = "Manual"
    """A person named the pod, so other tools' marks on it do not count."""
    DRAIN = "Drain"
    """The node must be emptied, so `migration.drain` says which limits and filters apply."""
    AUTOMATIC = "Automatic"
    """A controller chose the pod, so everything applies."""


class Intent(Struct, frozen=True, gc=False):
    """A job's origin and permissions. No permission lifts a limit, or what `migration.drain` forbids."""

    origin: Origin = Origin.MANUAL
    empty_dir: bool = False
    """The data in the pod's emptyDir volumes may be lost."""
    force: bool = False
    """The pod may move although it has no owner, is an only replica that cannot surge, or bears another tool's mark."""

    @property
    def drain(self) -> bool:
        return self.origin is Origin.DRAIN

    def annotations(self) -> dict[str, str]:
        allowed = ",".join(word for word, given in ((_EMPTY_DIR, self.empty_dir), (_FORCE, self.force)) if given)
        origin = "" if self.origin is Origin.MANUAL else self.origin.value
        return {key: value for key, value in ((names.ORIGIN, origin), (names.ALLOW, allowed)) if value}


BY_HAND = Intent()
"""The intent of a job that says nothing."""


def read(annotations: Mapping[str, str]) -> Intent:
    """The intent in a job's annotations, ignoring case and spaces. Raises `ValueError` for an unknown word."""
    named = annotations.get(names.ORIGIN, "").strip() or Origin.MANUAL
    if (origin := next((each for each in Origin if each.lower() == named.lower()), None)) is None:
        raise ValueError(f"annotation {names.ORIGIN}: use one of {', '.join(Origin)}, not {named[:40]!r}")
    allowed = set(annotations.get(names.ALLOW, "").lower().replace(",", " ").split())
    if unknown := allowed - {_EMPTY_DIR.lower(), _FORCE}:
        raise ValueError(f"annotation {names.ALLOW}: use {_EMPTY_DIR}, {_FORCE} or both, not {min(unknown)[:40]!r}")
    return Intent(origin, _EMPTY_DIR.lower() in allowed, _FORCE in allowed)

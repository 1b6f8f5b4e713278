"""On whose behalf a job moves its pod, and what its maker allows. The job stores both in annotations."""

from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct

from berth_core.apis.podmigrationjob import names

_WORDS = {
    "empty_dir": "emptyDir",
    "force": "force",
    "disable_eviction": "disableEviction",
    "strict": "surgeOnly",
    "out_of_patience": "outOfPatience",
    "node_going": "beyondMaxSurge",
}
"""The word of the annotation `berth.dev/allow` that sets each field of `Intent`."""
_MOST_LATER_NODES = 500  # every job of a wave stores the list


class Origin(StrEnum):
    """Who wants the pod moved, which decides the filters and limits that apply."""

    MANUAL = "Manual"
    """A person named the pod, so other tools' marks on it do not count, and its own eviction policy does."""
    DRAIN = "Drain"
    """The node must be emptied, so `migration.drain` says which limits and filters apply."""
    AUTOMATIC = "Automatic"
    """A controller chose the pod, or the job names no origin, so everything applies."""


class Intent(Struct, frozen=True, gc=False):
    """A job's origin and permissions. No permission lifts a setting's limit, or what `migration.drain` forbids."""

    origin: Origin = Origin.MANUAL
    empty_dir: bool = False
    """The data in the pod's emptyDir volumes may be lost."""
    force: bool = False
    """The pod may move although it has no owner, is an only replica that cannot surge, or bears another tool's mark."""
    disable_eviction: bool = False
    """The pod is deleted, past its disruption budgets, and not evicted."""
    strict: bool = False
    """A Deployment's available pod leaves only by a surge. The filters refuse it every other mode."""
    out_of_patience: bool = False
    """The drain has waited as long as it will, so siblings that are unready by themselves no longer delay the pod.

    The drain sets it on a live job. A pod that still lacks room is then given up by the drain, or with `force` given a
    new job in mode EvictDirectly.
    """
    node_going: bool = False
    """The pod's node will not last, so its replacement starts even beyond the Deployment's `maxSurge`."""
    later_nodes: tuple[str, ...] = ()
    """The nodes that later waves will drain, soonest first. They take the replacement only if no other node can."""

    @property
    def drain(self) -> bool:
        return self.origin is Origin.DRAIN

    @property
    def policy(self) -> str:
        """The eviction policy that the intent asks for, if any."""
        return names.EvictPolicy.DELETE if self.disable_eviction else ""

    def annotations(self) -> dict[str, str]:
        stored = {
            names.ORIGIN: self.origin.value,
            names.ALLOW: ",".join(word for field, word in _WORDS.items() if getattr(self, field)),
            names.LATER_NODES: ",".join(self.later_nodes[:_MOST_LATER_NODES]),
        }
        return {key: value for key, value in stored.items() if value}


BY_HAND = Intent()
"""The intent of a person who names a pod and allows nothing more."""


def read(annotations: Mapping[str, str]) -> Intent:
    """The intent in a job's annotations, ignoring case and spaces. Raises `ValueError` for an unknown word."""
    named = annotations.get(names.ORIGIN, "").strip() or Origin.AUTOMATIC
    if (origin := next((each for each in Origin if each.lower() == named.lower()), None)) is None:
        raise ValueError(f"annotation {names.ORIGIN}: use one of {', '.join(Origin)}, not {named[:40]!r}")
    allowed = set(_listed(annotations, names.ALLOW))
    if unknown := allowed - {word.lower() for word in _WORDS.values()}:
        raise ValueError(
            f"annotation {names.ALLOW}: use any of {', '.join(_WORDS.values())}, not {min(unknown)[:40]!r}"
        )
    permissions = {field: word.lower() in allowed for field, word in _WORDS.items()}
    return Intent(origin, later_nodes=_listed(annotations, names.LATER_NODES), **permissions)


def _listed(annotations: Mapping[str, str], key: str) -> tuple[str, ...]:
    return tuple(annotations.get(key, "").lower().replace(",", " ").split())

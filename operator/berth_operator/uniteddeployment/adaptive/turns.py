"""Lets one failback at a time try a node, or probe a pool. Else all would take the same room for theirs."""

from collections.abc import Collection
from dataclasses import dataclass

LONGEST_TURN = 30.0
"""Seconds, whatever the holder's own timeouts, so that no object can keep another waiting."""


def pool(placement: str) -> str:
    """The place of a probe. `placement` is the digest of a subset's node selector term and tolerations."""
    return f"pool/{placement}"


class FailbackTurns:
    """Which object has its turn at which place: a node's name, or a `pool`.

    UnitedDeployments and WorkloadSpreads share one, so their keys must differ, and `now` is the time of day.
    A restart forgets them, which costs at most one attempt that is withdrawn.
    """

    def __init__(self, _: object = None) -> None:
        self._holders: dict[str, tuple[str, float]] = {}
        self._places: dict[str, Collection[str]] = {}

    def take(self, key: str, places: Collection[str], now: float) -> None:
        self.release(key)
        self._places[key] = places
        self._holders.update(dict.fromkeys(places, (key, now + LONGEST_TURN)))

    def release(self, key: str) -> None:
        for place in self._places.pop(key, ()):
            if self._holders.get(place, ("",))[0] == key:
                del self._holders[place]

    def is_taken(self, place: object, key: str, now: float) -> bool:
        holder, until = self._holders.get(str(place), (key, now))
        return holder != key and now < until


@dataclass(frozen=True, slots=True)
class TakenPlaces:
    """The places at which any object but `key` has its turn. It is live, so that two passes cannot take one place."""

    turns: FailbackTurns
    key: str
    now: float

    def __contains__(self, place: object) -> bool:
        return self.turns.is_taken(place, self.key, self.now)

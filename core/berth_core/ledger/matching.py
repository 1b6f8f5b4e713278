"""Finds the set of pods that a fingerprint stands for."""

from collections.abc import Collection, Iterable, Iterator
from itertools import combinations

from berth_core.ledger.assumed_pods import AssumedPod, Reporting
from berth_core.numa import fingerprint

_LATEST = 6
"""The kubelet may see events in another order than we do, so this many of the latest are tried in every combination."""


def named(wanted: str, certain: Iterable[str], tracked_pods: Collection[AssumedPod]) -> frozenset[str] | None:
    """The keys of the tracked pods that, with the `certain` keys, hash to the fingerprint `wanted`.

    None if no set does.
    """
    base = [fingerprint.pod_hash(key) for key in certain]
    hashes = {tracked.pod.key: fingerprint.pod_hash(tracked.pod.key) for tracked in tracked_pods}
    tried = set()
    for keys in _candidates(tracked_pods):
        if keys not in tried:
            if fingerprint.of_hashes([*base, *map(hashes.__getitem__, keys)]) == wanted:
                return keys
            tried.add(keys)
    return None


def _candidates(tracked_pods: Collection[AssumedPod]) -> Iterator[frozenset[str]]:
    """The sets of keys to try, likeliest first: the present, each moment since the last sample, then near misses."""
    now = frozenset(tracked.pod.key for tracked in tracked_pods if not tracked.ended)
    yield now
    yield frozenset(tracked.pod.key for tracked in tracked_pods if not tracked.leaving)
    reported = moment = frozenset(
        tracked.pod.key for tracked in tracked_pods if tracked.reporting is Reporting.REPORTED
    )
    yield reported
    events = [
        (min(e.bound_at, e.acknowledged_at), e.pod.key, True) for e in tracked_pods if e.reporting is Reporting.ASSUMED
    ]
    events += [(tracked.ended_at, tracked.pod.key, False) for tracked in tracked_pods if tracked.ended]
    events.sort(key=lambda event: event[0])
    for _, key, arrives in events:
        moment = moment | {key} if arrives else moment - {key}
        yield moment
    leaving = [tracked.pod.key for tracked in tracked_pods if tracked.leaving and not tracked.ended]
    keys = list(dict.fromkeys([*leaving, *(key for _, key, _ in reversed(events))]))
    for size in range(1, _LATEST + 1):
        for flipped in combinations(keys if size == 1 else keys[:_LATEST], size):
            yield now.symmetric_difference(flipped)
    for key in keys:
        yield reported ^ {key}

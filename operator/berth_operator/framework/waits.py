"""Wakes a controller's key when an object that the key waits for changes, and times such waits."""

from collections import defaultdict
from collections.abc import Callable

Timers = Callable[[str], float]
"""Returns the seconds on the timer of this name, which starts when it is first read."""


def timers(clock: Callable[[], float]) -> Timers:
    started: dict[str, float] = {}
    return lambda name: (now := clock()) - started.setdefault(name, now)


def spec_of(uid: str) -> str:
    """The subject for a change to a workload's template, replicas or conditions, or to those of its ReplicaSets."""
    return f"spec/{uid}"


def pods_of(uid: str) -> str:
    """The subject for any change to one pod, or to any pod that a controller owns."""
    return f"pods/{uid}"


def readiness_of(node: str) -> str:
    """The subject for a node's turning Ready, or ceasing to be."""
    return f"readiness/{node}"


class Waits:
    """The keys that wait for each subject. A subject is a string that stands for an object, usually its UID.

    The work queue's hints would ask every waiting key about every change; this finds the few by one lookup. A key names
    its subjects in the same run that reads them, so no change falls between. Its next run begins with none.
    """

    def __init__(self, wake: Callable[[str, str], None]) -> None:
        self._wake = wake
        self._keys: defaultdict[str, set[str]] = defaultdict(set)
        self._subjects: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, key: str, subject: str) -> None:
        if subject:
            self._keys[subject].add(key)
            self._subjects[key].add(subject)

    def clear(self, key: str) -> None:
        for subject in self._subjects.pop(key, ()):
            self._keys[subject].discard(key)
            if not self._keys[subject]:
                del self._keys[subject]

    def wake(self, subject: str, cause: str, *, but: str = "") -> None:
        """Wake the keys that wait for the subject. `cause` is a metric label."""
        for key in tuple(self._keys.get(subject, ())):
            if key != but:
                self._wake(key, cause)

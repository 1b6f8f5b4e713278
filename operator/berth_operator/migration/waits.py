"""What each running job waits for, so that a change wakes only the jobs that it can help."""

from collections import defaultdict
from collections.abc import Callable


class Waits:
    """A topic is a UID or any other word. A job names its topics before it looks, so no change falls between."""

    def __init__(self, wake: Callable[[str, str], None]) -> None:
        self._wake = wake
        self._jobs: defaultdict[str, set[str]] = defaultdict(set)
        self._topics: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, job: str, topic: str) -> None:
        if topic:
            self._jobs[topic].add(job)
            self._topics[job].add(topic)

    def clear(self, job: str) -> None:
        for topic in self._topics.pop(job, ()):
            self._jobs[topic].discard(job)
            if not self._jobs[topic]:
                del self._jobs[topic]

    def wake(self, topic: str, cause: str, *, but: str = "") -> None:
        for job in tuple(self._jobs.get(topic, ())):
            if job != but:
                self._wake(job, cause)

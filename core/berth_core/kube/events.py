"""Posts Kubernetes Events. They are not aggregated, so post them on transitions only."""

import secrets
import time
from collections.abc import Callable

from prometheus_client import Counter

from berth_core.kube import writes
from berth_core.kube.dispatcher import Dispatcher
from berth_core.kube.resources import EVENTS, Resource
from berth_core.kube.writes import Lane
from berth_core.objects.records import Record, timestamp

DROPPED = Counter("berth_events_dropped_total", "Events not posted because too many were waiting.")
_MOST_WAITING = 5000
_SPARED = 50  # a namespace with fewer waiting loses no events, so only the one that floods does
_LONGEST_MESSAGE = 1024


class Recorder:
    """Posts Kubernetes Events about objects. It drops them when too many wait, rather than fill the memory."""

    def __init__(self, dispatcher: Dispatcher, component: str, now: Callable[[], float] = time.time) -> None:
        self._dispatcher, self._component, self._now = dispatcher, component, now

    def normal(self, resource: Resource, about: Record, reason: str, message: str) -> None:
        self._post("Normal", resource, about, reason, message)

    def warning(self, resource: Resource, about: Record, reason: str, message: str) -> None:
        self._post("Warning", resource, about, reason, message)

    def _post(self, kind: str, resource: Resource, about: Record, reason: str, message: str) -> None:
        namespace, waiting = about.namespace or "default", self._dispatcher.waiting
        if waiting(Lane.EVENTS) >= _MOST_WAITING and waiting(Lane.EVENTS, namespace) >= _SPARED:
            DROPPED.inc()
            return
        now = self._now()
        # The time leads the suffix so that kubectl lists the events of one second in order.
        name = f"{about.name[:220].rstrip('.-')}.{int(now * 1e6):x}{secrets.token_hex(4)}"
        event = {
            "metadata": {"name": name, "namespace": namespace},
            "involvedObject": {
                "apiVersion": resource.api_version,
                "kind": resource.kind,
                "namespace": about.namespace,
                "name": about.name,
                "uid": about.uid,
            },
            "type": kind,
            "reason": reason,
            "message": message[:_LONGEST_MESSAGE],
            "source": {"component": self._component},
            "reportingComponent": self._component,
            "firstTimestamp": timestamp(now),
            "lastTimestamp": timestamp(now),
            "count": 1,
        }
        self._dispatcher.submit(writes.create(EVENTS, event, lane=Lane.EVENTS))

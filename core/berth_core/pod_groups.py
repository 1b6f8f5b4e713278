"""Tells which PodGroups may lose a single pod. A *gang* is a group that must be disrupted as a whole."""

import asyncio
import time
from collections.abc import Callable, Iterable

from berth_core.bounded import BoundedDict
from berth_core.kube.client import Api, ApiError
from berth_core.kube.resources import IllegalNameError, Resource
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, key_of

_VERSIONS = tuple(
    Resource("scheduling.k8s.io", each, "podgroups", "PodGroup") for each in ("v1", "v1beta1", "v1alpha2")
)
_READ_LASTS = 300.0  # a group's disruption mode cannot change
_MOST_KEPT = 50_000


def is_gang(group: Document) -> bool:
    """Whether the PodGroup's pods may be disrupted only together. One inside a composite group is taken to be so."""
    spec = group.get("spec", {})
    mode = spec.get("disruptionMode") or {}
    together = mode == "PodGroup" if isinstance(mode, str) else "all" in mode  # a word in 1.36
    return together or bool(spec.get("parentCompositePodGroupName"))


class PodGroups:
    """Reads PodGroups on demand, as few clusters serve them."""

    def __init__(self, api: Api, clock: Callable[[], float] = time.monotonic) -> None:
        self._api, self._clock = api, clock
        self._gangs = BoundedDict[str, tuple[float, bool]](_MOST_KEPT)
        self._reads = asyncio.Semaphore(8)

    def in_gang(self, pod: Pod) -> bool:
        """Whether the pod belongs to a gang, or to a group that has not been or may not be read."""
        return bool(pod.spec.pod_group) and self._gangs.get(_key(pod), (0.0, True))[1]

    def unread(self, pods: Iterable[Pod]) -> set[str]:
        """The keys of the pods' groups for which there is no recent answer."""
        keys = {_key(pod) for pod in pods if pod.spec.pod_group}
        return {key for key in keys if self._gangs.get(key, (0.0, True))[0] <= self._clock()}

    async def read(self, pods: Iterable[Pod]) -> None:
        await asyncio.gather(*map(self._read, self.unread(pods)))

    async def _read(self, key: str) -> None:
        gang = False  # a group that is gone binds nobody
        try:
            async with self._reads:
                for resource in _VERSIONS:
                    if (found := await self._api.get(resource, key)) is not None:
                        gang = is_gang(found)
                        break
        except IllegalNameError:
            pass
        except ApiError as error:
            if error.status != 403:
                raise
            gang = True
        self._gangs[key] = self._clock() + _READ_LASTS, gang


def _key(pod: Pod) -> str:
    return key_of(pod.namespace, pod.spec.pod_group)

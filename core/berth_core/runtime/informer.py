"""Informers, and the reflector that keeps them equal to the cluster through reconnects and expired versions."""

import asyncio
import contextlib
import logging
import math
import random
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import msgspec
from prometheus_client import Counter, Gauge

from berth_core.errors import BerthError
from berth_core.kube import nesting
from berth_core.kube.client import Api, ApiError, WatchEvent
from berth_core.kube.resources import Resource
from berth_core.objects.records import Encoded, identify
from berth_core.runtime import health
from berth_core.runtime.store import R, Store
from berth_core.runtime.workqueue import Backoff

log = logging.getLogger(__name__)
CONNECTED = Gauge("berth_watch_connected", "1 while the watch is open.", ["resource"])
LISTS = Counter("berth_watch_lists_total", "Full lists, the first one included.", ["resource"])
FAILURES = Counter("berth_watch_failures_total", "Lists and watches that failed.", ["resource"])

_RETRY = Backoff(0.2, 5.0)
_ABSENT_RETRY = 5.0
_DEAF_AFTER = 60.0
_FAILURES_IN_DOUBT = 5  # in a row, after which the API server is asked whether it is ready
_TIME_SLICE = 0.001  # decoding gives way to other tasks after this long


class _Version(msgspec.Struct, rename="camel"):
    resource_version: str


class _Versioned(msgspec.Struct):
    metadata: _Version


class _Labels(msgspec.Struct):
    labels: dict[str, str] = {}


class _Labelled(msgspec.Struct):
    metadata: _Labels


_VERSIONED, _LABELLED = msgspec.json.Decoder(_Versioned), msgspec.json.Decoder(_Labelled)


class Informer(Store[R]):
    """A store of the objects of one resource that match its selectors, which a `Reflector` fills.

    An `optional` resource may lack its CRD: the informer is then synced, empty and not `served`.
    """

    def __init__(
        self,
        api: Api,
        resource: Resource,
        decode: Callable[[Encoded], R],
        *,
        namespace: str = "",
        labels: str = "",
        fields: str = "",
        optional: bool = False,
    ) -> None:
        super().__init__(resource, decode)
        self.served = False
        self.on_served: list[Callable[[], None]] = []
        """Called when `served` changes after the first list."""
        self.namespace, self.labels, self.fields, self.optional = namespace, labels, fields, optional
        self._api = api
        self._position = 0
        self._waiting: dict[asyncio.Event, int] = {}

    def advance(self, version: int) -> None:
        """Note that the store shows every change up to this version. A write's reply does not prove that."""
        self._position = version
        for reached, awaited in self._waiting.items():
            if awaited <= version:
                reached.set()

    async def reach(self, version: int) -> None:
        """Wait until the store shows every change up to this version.

        It must be the version of one of its objects. That of a list is the whole cluster's, and no event may have it.
        """
        if self._position < version:
            self._waiting[reached := asyncio.Event()] = version
            try:
                await reached.wait()
            finally:
                del self._waiting[reached]

    async def run(self) -> NoReturn:
        """Follow the cluster until cancelled, on a watch that no other informer shares."""
        await Reflector(self._api, [self]).run()

    def set_served(self, served: bool) -> None:
        """End a list, and say whether the cluster serves the resource."""
        changed, self.served = self.synced.is_set() and served != self.served, served
        self.synced.set()
        if changed:
            for listener in self.on_served:
                listener()


class Reflector:
    """Lists and watches one resource, on behalf of all its informers.

    They must agree on namespace and fields. Where their `labels` differ, each must be a bare key or empty: the
    reflector then watches every object and sorts them out itself.
    """

    def __init__(self, api: Api, informers: Sequence[Informer[Any]]) -> None:
        first = informers[0]
        self.resource = first.resource
        self._api, self._informers, self._synced = api, informers, first.synced
        self._namespace, self._fields = first.namespace, first.fields
        self._labels = first.labels if all(each.labels == first.labels for each in informers) else ""
        self._version = ""
        self._slice_ends = 0.0
        self._opened = self._failing_since = math.inf

    async def run(self) -> NoReturn:
        """Run until cancelled. Only the first list can be fatal, when a CRD or a permission is missing."""
        with health.checked(self._deafness):
            await self._follow()

    async def _follow(self) -> NoReturn:
        failures, expired = 0, True
        while True:
            started, self._opened, retry_after = time.monotonic(), math.inf, 0.0
            try:
                if expired:
                    await self._list()
                    expired = False
                await self._watch()
                failures, self._failing_since = 0, math.inf
            except ApiError as error:
                expired = expired or error.outdates_watch
                if self._is_absent(error):
                    self._failing_since = math.inf
                    await self._wait_for_crd()
                    continue
                # Only a watch that stayed open ends a run of failures: a slow failure does not.
                failures = 1 if time.monotonic() - self._opened > _RETRY.longest else failures + 1
                self._opened, retry_after = math.inf, error.retry_after
                self._report(error, failures)
                if failures >= _FAILURES_IN_DOUBT:
                    await self._note_failure(error)
            if failures or time.monotonic() - started < _RETRY.first:
                await asyncio.sleep(max(_RETRY.delay(max(failures, 1)) * random.uniform(0.5, 1), retry_after))

    async def list_once(self) -> None:
        """Fill the informers, and leave them as they are."""
        try:
            await self._list()
        except ApiError as error:
            if not self._is_absent(error):
                raise explain(self.resource, error) from error
            self._set_served(False)

    async def list_until_done(self) -> None:
        """Bring synced informers up to date with one list, however many tries it takes. A deleted CRD empties them."""
        failures = 0
        while True:
            try:
                return await self._list()
            except ApiError as error:
                if error.status == 404:
                    return self._empty()
                failures += 1
                self._report(error, failures)
                await asyncio.sleep(max(_RETRY.delay(failures), error.retry_after))

    def _is_absent(self, error: ApiError) -> bool:
        return error.status == 404 and all(each.optional for each in self._informers)

    async def _note_failure(self, error: ApiError) -> None:
        """Count the time as deaf, unless there is nothing to hear or the API server is down for everyone."""
        try:
            await self._api.request("GET", "/readyz", timeout=5, once=True)
            at_fault = error.status != 404 and self._synced.is_set()
        except ApiError:
            at_fault = False
        self._failing_since = min(self._failing_since, time.monotonic()) if at_fault else math.inf

    def _deafness(self) -> str:
        now = time.monotonic()
        if now - self._opened > _RETRY.longest:
            self._failing_since = math.inf
        deaf = now - self._failing_since > _DEAF_AFTER
        return f"cannot watch {self.resource.full_name}, although the API server is ready" if deaf else ""

    def _report(self, error: ApiError, failures: int) -> None:
        if not self._synced.is_set() and error.status in (401, 403, 404):
            raise explain(self.resource, error) from error
        FAILURES.labels(self.resource.full_name).inc()
        level = logging.WARNING if failures == 2 or failures % 60 == 0 else logging.DEBUG
        log.log(level, "watching %s: %s", self.resource.full_name, error)

    async def _list(self) -> None:
        listed: set[str] = set()
        version = "0"
        async for page in self._api.pages(self.resource, self._namespace, labels=self._labels, fields=self._fields):
            version = page.metadata.resource_version
            if int(version) < int(self._version or 0) and self._synced.is_set():
                raise BerthError("the cluster's resource versions went back, as after an etcd restore: restart Berth")
            for item in page.items or ():
                listed.add(self._put(item))
                await self._give_way()
        for informer in self._informers:
            informer.prune(listed, int(version))
        self._advance(version)
        LISTS.labels(self.resource.full_name).inc()
        self._set_served(True)

    async def _watch(self) -> None:
        async with self._api.watch(
            self.resource,
            self._version,
            self._namespace,
            labels=self._labels,
            fields=self._fields,
            seconds=random.randint(300, 600),
        ) as events:
            self._opened = time.monotonic()
            CONNECTED.labels(self.resource.full_name).set(1)
            try:
                async for event in events:
                    self._apply(event)
                    await self._give_way()
            finally:
                CONNECTED.labels(self.resource.full_name).set(0)

    def _put(self, encoded: Encoded) -> str:
        """Hand an object to each informer that selects it, and return its key."""
        key = ""
        for informer in self._informers:
            if informer.labels == self._labels or _has_label(encoded, informer.labels):
                key = informer.put(encoded)
            else:
                key = _remove(informer, encoded)
        return key

    def _apply(self, event: WatchEvent) -> None:
        if event.type == "DELETED":
            for informer in self._informers:
                _remove(informer, event.object)
        elif event.type != "BOOKMARK":
            self._put(event.object)
        with contextlib.suppress(ValueError):
            self._advance(nesting.decode(_VERSIONED, event.object).metadata.resource_version)

    def _advance(self, version: str) -> None:
        self._version = version
        for informer in self._informers:
            informer.advance(int(version))

    async def _give_way(self) -> None:
        if time.monotonic() >= self._slice_ends:
            await asyncio.sleep(0)
            self._slice_ends = time.monotonic() + _TIME_SLICE

    def _empty(self) -> None:
        for informer in self._informers:
            for record in list(informer.values()):
                informer.remove(record.key, record.uid)

    async def _wait_for_crd(self) -> None:
        self._empty()
        with contextlib.suppress(KeyError):
            CONNECTED.remove(self.resource.full_name)
        self._set_served(False)
        await asyncio.sleep(_ABSENT_RETRY)

    def _set_served(self, served: bool) -> None:
        for informer in self._informers:
            informer.set_served(served)


def _has_label(encoded: Encoded, key: str) -> bool:
    try:
        return key in nesting.decode(_LABELLED, encoded).metadata.labels
    except ValueError:
        return True  # the store counts it as undecodable


def _remove(informer: Informer[Any], encoded: Encoded) -> str:
    with contextlib.suppress(ValueError):  # with no name, it was never stored
        gone = identify(encoded)
        informer.remove(gone.key, gone.uid)
        return gone.key
    return ""


def explain(resource: Resource, error: ApiError) -> BerthError:
    """Why a resource cannot be listed, with the fix."""
    if error.status == 404:
        return BerthError(f"the cluster has no {resource.full_name} CRD: install it with `{resource.crd_command}`")
    return BerthError(f"cannot list {resource.full_name} ({error}): check this user's credentials and RBAC")

"""The HTTP session that kopf is given. It carries kopf's requests through Berth's own API client.

So kopf shares that client's credentials, and never meets what would stop it: an object that is nested too deeply for
its parser, a CRD that is deleted, or an API server that is away. The session only reads.
"""

import asyncio
import contextlib
import json
import logging
from collections import Counter
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any, Self

import aiohttp
import msgspec
from yarl import URL

from berth_core.kube import nesting
from berth_core.kube.client import ApiError
from berth_core.kube.resources import CRDS, Resource
from berth_core.runtime.workqueue import Backoff
from berth_operator.framework.custom_resources import HANDLED
from berth_operator.framework.fair_events import fairly
from berth_operator.framework.manager import Manager

log = logging.getLogger(__name__)
_RETRY = Backoff(0.2, 2.0)
_DISCOVERY_LAG = 1.0  # kopf reads discovery on each change to a CRD, which shows there a moment later
_LIST_AGAIN = b'{"type": "ERROR", "object": {"code": 410}}\n'


class _CrdSpec(msgspec.Struct):
    group: str = ""


class _Crd(msgspec.Struct):
    """All that kopf reads of a CRD. Its schemas may take megabytes."""

    metadata: dict[str, Any]
    spec: _CrdSpec = msgspec.field(default_factory=_CrdSpec)


_CRD = msgspec.json.Decoder(_Crd)


@dataclass
class _Reply:
    """The part of `aiohttp.ClientResponse` that kopf uses: a JSON body, or the lines of a watch."""

    body: object = None
    lines: AsyncGenerator[bytes, None] | None = None
    status = 200

    async def json(self) -> object:
        return self.body

    @property
    def content(self) -> Self:
        return self

    def iter_chunked(self, _: int) -> AsyncGenerator[bytes, None] | None:
        return self.lines

    def close(self) -> None:
        """kopf calls it to pause for a peer, and runs standalone here."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self.lines is not None:
            await self.lines.aclose()


class KopfSession:
    """The part of `aiohttp.ClientSession` that kopf uses."""

    closed = False

    def __init__(self, manager: Manager) -> None:
        self.headers: dict[str, str] = {}
        self._api, self._stores = manager.api, manager.custom_resources
        self._collections = {resource.collection(): resource for resource in (*self._stores, CRDS)}
        self._failures = Counter[str]()
        """In a row, by path."""

    async def request(self, method: str, url: str, **_: object) -> _Reply:
        if method != "get":
            raise PermissionError(f"Berth writes through its dispatcher, and kopf tried to {method} {url}")
        path, query = URL(url).path, dict(URL(url).query)
        resource = next((each for known, each in self._collections.items() if path.endswith(known)), None)
        if resource is None:
            return _Reply(await self._discover(url.removeprefix(self._api.credentials.server.rstrip("/"))))
        if "watch" in query:
            return _Reply(lines=self._watch(resource, query["resourceVersion"]))
        return _Reply(await self._list(resource))

    async def close(self) -> None:
        """Nothing to close: the API client outlives kopf, for the last writes."""

    async def _discover(self, path: str) -> object:
        while True:
            try:
                return await self._get(path, {})
            except ApiError as error:
                if error.status == 404 and path not in ("/api", "/apis"):
                    return {}  # the group's last CRD has just been deleted
                await self._back_off(path, error)

    async def _list(self, resource: Resource) -> object:
        """A list with no objects, only the version to watch from.

        kopf ignores listed CRDs, and a store makes its own list once the watch is open. Unlike kopf, a store reads a
        list in time slices, so one tenant's large objects stall nobody.
        """
        try:
            page = await self._get(resource.collection(), {"limit": "1"})
            return {"metadata": {"resourceVersion": page["metadata"]["resourceVersion"]}}
        except ApiError as error:
            await self._back_off(resource.collection(), error)
            raise aiohttp.ClientPayloadError from error  # the one error after which kopf quietly lists again

    async def _watch(self, resource: Resource, version: str) -> AsyncGenerator[bytes, None]:
        """The events after `version`. When it ends, kopf watches again from the last one."""
        store = self._stores.get(resource)
        try:
            async with self._api.watch(resource, version) as stream, contextlib.aclosing(fairly(stream)) as events:
                with contextlib.nullcontext() if store is None else store.lister.watched_by_kopf():
                    async for event in events:
                        self._failures.pop(resource.collection(), None)
                        body = await _crd(event.object) if store is None else nesting.trimmed(bytes(event.object))
                        yield b'{"type": "%s", "object": %s}\n' % (event.type.encode(), body)
            await asyncio.sleep(_RETRY.first)  # or a server that ends each watch at once would make kopf spin
        except ApiError as error:
            await self._back_off(resource.collection(), error)
            if error.outdates_watch:
                yield _LIST_AGAIN

    async def _get(self, path: str, query: dict[str, str]) -> Any:
        reply = await self._api.request("GET", path, params=query, timeout=90)
        try:
            found = json.loads(nesting.trimmed(reply))
        except ValueError as error:  # a proxy's own page
            raise ApiError(0, f"unreadable reply: {error}") from error
        self._failures.pop(path, None)
        return found

    async def _back_off(self, path: str, error: ApiError) -> None:
        self._failures[path] += 1
        failures = self._failures[path]
        log.log(logging.WARNING if failures % 300 == 5 else logging.DEBUG, "kopf cannot read %s: %s", path, error)
        await asyncio.sleep(max(_RETRY.delay(failures), error.retry_after))


async def _crd(encoded: msgspec.Raw) -> bytes:
    """The CRD without its schemas, once discovery can be expected to show it."""
    crd = nesting.decode(_CRD, encoded)
    if any(crd.spec.group == each.group for each in HANDLED):
        await asyncio.sleep(_DISCOVERY_LAG)
    return msgspec.json.encode(crd)

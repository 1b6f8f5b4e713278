"""The client that sends JSON requests to the API server.

It waits out flow control, and leaves other retries to callers.
"""

import asyncio
import contextlib
import itertools
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import TypeVar

import aiohttp
import msgspec
from aiohttp.abc import AbstractStreamWriter
from msgspec import Raw, Struct, field

from berth_core.errors import BerthError
from berth_core.kube import credentials, nesting
from berth_core.kube.credentials import Credentials
from berth_core.kube.resources import Resource
from berth_core.objects.records import Document

T = TypeVar("T")

log = logging.getLogger(__name__)
MERGE_PATCH = "application/merge-patch+json"
PAGE_SIZE = 500
_CREDENTIALS_LAST = 300.0  # projected tokens and exec plugins' tokens last ten minutes or more
_RELOAD_SECONDS = 60.0
_RENEW_EARLY = 10.0
_SHORTEST_LOGIN = 1.0  # so that a plugin whose tokens are born expired is not run for every request
_MOST_WAITS = 10  # for flow control, as in client-go
_MAY_SEND: ContextVar[Callable[[], bool]] = ContextVar("may_send", default=lambda: True)


class ApiError(BerthError):
    """A request that the API server refused or did not answer.

    With `status` 0 no answer came, so it may have taken effect.
    """

    def __init__(self, status: int, message: str, *, reason: str = "", details: Document | None = None) -> None:
        super().__init__(message)
        self.status, self.message, self.reason, self.details = status, message, reason, details or {}

    @classmethod
    def parse(cls, status: int, body: bytes | Raw, retry_after: str = "") -> "ApiError":
        """The error in a reply.

        `retry_after` is the Retry-After header, the only place where flow control gives its delay.
        """
        try:
            found = msgspec.json.decode(body, type=_Status)
        except ValueError:
            found = _Status(message=bytes(body)[:300].decode(errors="replace").strip())
        code = status or found.code
        details = (found.details or {}) | ({"retryAfterSeconds": int(retry_after)} if retry_after.isdecimal() else {})
        return cls(code, found.message or f"HTTP {code}", reason=found.reason, details=details)

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed later."""
        return self.status in (0, 408, 429) or self.status >= 500

    @property
    def refused(self) -> bool:
        """Whether authorization, validation or admission has turned the request down."""
        return self.status in (400, 403, 422)

    @property
    def outdates_watch(self) -> bool:
        """Whether a watch that failed so cannot go on from its version, and needs a new list."""
        return self.status in (404, 410, 504)

    @property
    def retry_after(self) -> float:
        return float(self.details.get("retryAfterSeconds", 0))


class _Status(Struct):
    code: int = 0
    message: str = ""
    reason: str = ""
    details: Document | None = None


class _ListMeta(Struct, rename="camel"):
    resource_version: str = ""
    token: str = field(default="", name="continue")


class Page(Struct):
    """One page of a list, whose items are still JSON."""

    metadata: _ListMeta
    items: list[Raw] | None = None


class WatchEvent(Struct):
    """One line of a watch, whose object is still JSON."""

    type: str
    object: Raw


_PAGE, _EVENT = msgspec.json.Decoder(Page), msgspec.json.Decoder(WatchEvent)


@contextlib.contextmanager
def only_while(leading: Callable[[], bool]) -> Iterator[None]:
    """A block in which writes fail unsent unless `leading()` is true, both now and as their first byte leaves."""
    token = _MAY_SEND.set(leading)
    try:
        _require_leadership()
        yield
    finally:
        _MAY_SEND.reset(token)


def _require_leadership() -> None:
    if not _MAY_SEND.get()():
        raise ApiError(0, "this process is not the leader", reason="Unsent")


class _Body(aiohttp.BytesPayload):
    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        """Send the body if the process still leads: it may have been frozen or waiting for longer than a lease."""
        _require_leadership()  # aiohttp delays the headers until here
        await super().write_with_length(writer, content_length)


class Api:
    """The client of one API server. Get it from `connect()`, and build paths with `Resource.path` or `collection`."""

    def __init__(self, found: Credentials, reload: Callable[[], Awaitable[Credentials]] | None = None) -> None:
        self.credentials = found
        self._reload = reload
        self._reloading: asyncio.Task[None] | None = None
        self._refused = False
        self._fresh_until = _fresh_until(found)
        # No connection limit: callers bound themselves, so that a backlog cannot starve the lease.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            headers={"User-Agent": "berth", "Accept": "application/json", "Accept-Encoding": "identity"},
        )

    async def close(self) -> None:
        if self._reloading is not None:
            self._reloading.cancel()
        await self._session.close()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = "application/json",
        timeout: float = 30.0,
        once: bool = False,
    ) -> bytes:
        """Send one request, and return the reply's body. Raises `ApiError`.

        A 429 that names a delay is waited out, if `timeout` allows and `once` is not set.
        """
        deadline = asyncio.get_running_loop().time() + timeout
        for waits in itertools.count():
            left = deadline - asyncio.get_running_loop().time()
            limits = aiohttp.ClientTimeout(total=max(left, 0.001))
            try:
                async with self._open(method, path, body, params, content_type, limits) as response:
                    return await response.read()
            except ApiError as error:
                if once or error.status != 429 or waits == _MOST_WAITS or not 0 < error.retry_after < left:
                    raise
                await asyncio.sleep(error.retry_after)
        raise AssertionError("the count has no end")

    async def get(self, resource: Resource, key: str, subresource: str = "") -> Document | None:
        """Read one object as it is now; None if there is none."""
        try:
            return decode(await self.request("GET", resource.path(key, subresource)))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def documents(
        self, resource: Resource, namespace: str = "", *, labels: str = "", fields: str = ""
    ) -> list[Document]:
        """List the matching objects, each parsed whole."""
        pages = self.pages(resource, namespace, labels=labels, fields=fields)
        return [decode(item) async for page in pages for item in page.items or ()]

    async def pages(
        self, resource: Resource, namespace: str = "", *, labels: str = "", fields: str = ""
    ) -> AsyncIterator[Page]:
        """The pages of one consistent list. The next page downloads while the caller decodes this one."""

        def fetch(token: str) -> asyncio.Task[bytes]:
            params = _selectors(labels, fields) | {"limit": str(PAGE_SIZE)} | ({"continue": token} if token else {})
            return asyncio.create_task(self.request("GET", resource.collection(namespace), params=params, timeout=90))

        fetching = fetch("")
        try:
            while True:
                page = _read(_PAGE, await fetching)
                if page.metadata.token:
                    fetching = fetch(page.metadata.token)
                yield page
                if not page.metadata.token:
                    return
        finally:
            if not fetching.cancel() and not fetching.cancelled():
                fetching.exception()  # retrieved, so that asyncio does not log an abandoned page's error

    @contextlib.asynccontextmanager
    async def watch(
        self,
        resource: Resource,
        version: str,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        seconds: int = 300,
    ) -> AsyncIterator[AsyncIterator[WatchEvent]]:
        """The events after `version`, until the server ends the stream. An ERROR event is raised."""
        params = _selectors(labels, fields) | {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        # Bookmarks come every minute, so a longer silence is a dead connection.
        limits = aiohttp.ClientTimeout(total=seconds + 30, connect=10, sock_read=90)
        async with self._open("GET", resource.collection(namespace), None, params, "", limits) as response:
            yield _events(response)

    @contextlib.asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        body: object,
        params: Mapping[str, str] | None,
        content_type: str,
        limits: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        found = await self._current_credentials()
        try:
            async with self._session.request(
                method,
                found.server + path,
                params=params,
                data=None if body is None else _Body(msgspec.json.encode(body)),
                headers=found.headers if body is None else found.headers | {"Content-Type": content_type},
                ssl=found.tls,
                server_hostname=found.server_name,
                proxy=found.proxy,
                timeout=limits,
                allow_redirects=False,
            ) as response:
                if response.status == 401 and found is self.credentials:
                    self._refused = True
                if response.status >= 300:
                    raise ApiError.parse(
                        response.status, await response.read(), response.headers.get("Retry-After", "")
                    )
                yield response
        except (aiohttp.ClientError, OSError) as error:
            if isinstance(error.__cause__, ApiError):
                raise error.__cause__ from None
            raise ApiError(0, f"no answer from {found.server}: {str(error) or 'timed out'}") from error

    async def renewed_credentials(self) -> Credentials:
        """Read the credentials again. If that fails the old ones stay, since they may still work."""
        if reloading := self._begin_reload():
            await asyncio.wait([reloading])
        return self.credentials

    async def _current_credentials(self) -> Credentials:
        if self._refused or (self.credentials.expires <= time.time() and time.monotonic() >= self._fresh_until):
            return await self.renewed_credentials()
        if time.monotonic() >= self._fresh_until:
            self._begin_reload()
        return self.credentials

    def _begin_reload(self) -> asyncio.Task[None] | None:
        # A task of its own: a plugin may need longer than a lease renewal, which must neither wait nor cancel it.
        if self._reload is not None and (self._reloading is None or self._reloading.done()):
            self._reloading = asyncio.create_task(self._take_up(self._reload))
        return self._reloading

    async def _take_up(self, reload: Callable[[], Awaitable[Credentials]]) -> None:
        try:
            reloaded = await asyncio.wait_for(reload(), _RELOAD_SECONDS)
            if reloaded.server == self.credentials.server:
                self.credentials = reloaded
        except (BerthError, TimeoutError) as error:
            log.warning("cannot read the credentials again: %s", str(error) or "timed out")
        finally:
            self._refused, self._fresh_until = False, _fresh_until(self.credentials)


@contextlib.asynccontextmanager
async def connect(context: str | None = None, kubeconfig: str | Path | None = None) -> AsyncIterator[Api]:
    """A client of the cluster that kubectl would use, closed after the block.

    Raises `BerthError` if it cannot be reached.
    """
    found = await credentials.load(context, kubeconfig)
    api = Api(found, partial(credentials.load, found.context, kubeconfig))
    try:
        try:
            await api.request("GET", "/version", timeout=10)
        except ApiError as error:
            raise BerthError(
                f"cannot reach the cluster ({error}): check KUBECONFIG and --context, or start one with `berth sandbox`"
            ) from error
        yield api
    finally:
        await api.close()


def _fresh_until(found: Credentials) -> float:
    """When to read the credentials again. A login that says when it expires is not repeated before: it may prompt."""
    lasts = (
        _CREDENTIALS_LAST
        if found.expires == math.inf
        else max(found.expires - time.time() - _RENEW_EARLY, _SHORTEST_LOGIN)
    )
    return time.monotonic() + lasts


def decode(encoded: bytes | Raw) -> Document:
    return msgspec.json.decode(encoded, type=Document)


def _read(decoder: msgspec.json.Decoder[T], encoded: bytes) -> T:
    try:
        return nesting.decode(decoder, encoded)
    except msgspec.DecodeError as error:  # a proxy's own page
        raise ApiError(0, f"unreadable reply: {error}") from error


def _selectors(labels: str, fields: str) -> dict[str, str]:
    return {name: text for name, text in (("labelSelector", labels), ("fieldSelector", fields)) if text}


async def _events(response: aiohttp.ClientResponse) -> AsyncIterator[WatchEvent]:
    unfinished = b""
    async for chunk in response.content.iter_any():
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        for line in filter(None, lines):
            event = _read(_EVENT, line)
            if event.type == "ERROR":
                raise ApiError.parse(0, event.object)
            yield event

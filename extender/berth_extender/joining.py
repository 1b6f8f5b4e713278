"""Sends a reply's head and body as one write. uvicorn makes two, and each wakes kube-scheduler."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_HEAD = b"HTTP/1.1 200 "


class JoiningProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _Joining(transport)))


class _Joining:
    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._loop = transport, asyncio.get_running_loop()
        self._head = b""
        self._flushing: asyncio.Handle | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._flushing is not None:
            self._flush(data)
        elif data.startswith(_HEAD):
            self._head, self._flushing = data, self._loop.call_soon(self._flush)  # in case no body follows
        else:
            self._transport.write(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self, body: bytes = b"") -> None:
        if self._flushing is not None:
            self._flushing.cancel()
            self._flushing = None
            if not self._transport.is_closing():
                self._transport.writelines((self._head, body))

"""The event loop that every role, command and thread runs on."""

import asyncio
from typing import Any

import uvloop


def new_event_loop() -> asyncio.AbstractEventLoop:
    loop = uvloop.new_event_loop()
    loop.set_exception_handler(_report)
    return loop


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # If a request is cancelled just as its TLS handshake ends, uvloop still writes to the socket that it has closed.
    if context["message"] == "Fatal error on SSL protocol" and "the handler is closed" in str(context["exception"]):
        return
    loop.default_exception_handler(context)

"""The HTTP side of every role: probes, metrics and the server."""

import asyncio
import contextlib
import socket
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

import uvicorn
from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, disable_created_metrics, generate_latest

from berth_core.errors import BerthError
from berth_core.runtime import threads

disable_created_metrics()  # type: ignore[no-untyped-call]


def probe_app(ready: Callable[[], bool], problem: Callable[[], str] = str) -> FastAPI:
    """An app with /healthz, /readyz and /metrics, to which a role may add routes. A `problem` fails both probes.

    Call it on the main loop. Any thread may then serve it.
    """
    app, main_loop = FastAPI(openapi_url=None), asyncio.get_running_loop()

    @app.get("/healthz")
    async def healthz() -> Response:
        return _verdict(problem())

    @app.get("/readyz")
    async def readyz() -> Response:
        return _verdict(problem() if ready() else "not synced yet")

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(await threads.call(main_loop, _scrape()), media_type=CONTENT_TYPE_LATEST)

    return app


async def serve_probes(ready: Callable[[], bool], problem: Callable[[], str], listener: socket.socket) -> None:
    """Serve probes and metrics until cancelled, from a thread, so that no probe waits behind the main loop's work."""
    await threads.run("probes", partial(serve, probe_app(ready, problem), listener))


def _verdict(problem: str) -> Response:
    return PlainTextResponse(f"{problem or 'ok'}\n", 503 if problem else 200)


async def _scrape() -> bytes:
    return generate_latest()  # gauges read the main loop's state


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # signals belong to the process, which has more to stop than this server


def listen(host: str, port: int, *, flag: str = "--port") -> socket.socket:
    """A socket that listens on the address. The host `::` takes IPv4 too. An error tells the user to change `flag`."""
    if host == "::" and not socket.has_dualstack_ipv6():
        host = "0.0.0.0"  # the kernel has IPv6 switched off
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else error
        raise BerthError(f"cannot listen on {host!r} port {port} ({why}): choose another {flag} or --host") from error


async def serve(app: FastAPI, listener: socket.socket, **options: Any) -> NoReturn:
    """Serve the app until cancelled, then finish the requests under way. `options` are uvicorn's."""
    config = uvicorn.Config(
        app,
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=120,  # longer than Go's 90 s, so that the client is the one to close
        timeout_graceful_shutdown=2,
        **options,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        await serving
    raise BerthError("the HTTP server stopped")

"""Asks the node's own kubelet for the configuration that it runs with, flags and drop-ins included."""

import asyncio
import itertools
import logging
import math
import os
import re
import ssl
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
from aiohttp import ClientConnectorCertificateError
from msgspec import Struct, field

from berth_core.apis.config.agent import AgentSettings
from berth_core.errors import BerthError
from berth_core.kube.client import Api, ApiError
from berth_core.kube.credentials import Credentials
from berth_core.kube.resources import NODES
from berth_core.objects.records import Document
from berth_core.runtime.workqueue import Backoff

log = logging.getLogger(__name__)
_RETRY = Backoff(0.25, 60.0)
_PATIENCE = 5  # tries, for a kubelet that has only just started
_TIMEOUT = 5.0
_UNVERIFIED = "its certificate cannot be verified, unless agent.kubeletCertificate names it"


class _Address(Struct):
    type: str
    address: str


class _Endpoint(Struct, rename="pascal"):
    port: int = 0


class _Endpoints(Struct, rename="camel"):
    kubelet_endpoint: _Endpoint = field(default_factory=_Endpoint)


class _Info(Struct, rename="camel"):
    kubelet_version: str = ""


class _NodeStatus(Struct, rename="camel"):
    addresses: tuple[_Address, ...] = ()
    daemon_endpoints: _Endpoints = field(default_factory=_Endpoints)
    node_info: _Info = field(default_factory=_Info)


class _Reply(Struct):
    kubeletconfig: Document


class Configz:
    """What the kubelet's `/configz` says. It is asked in the background until it answers, once for each kubelet.

    The request goes straight to the kubelet, which needs only `get` on `nodes/configz`. Through the API server it
    would need `nodes/proxy`, which also lets its holder run commands in any container.

    Whatever token the kubelet accepts, the API server accepts too. So only a verified kubelet is sent one.
    """

    def __init__(self, api: Api, node: str, settings: AgentSettings) -> None:
        self.answer: Document | None = None
        self.failure = ""
        """Why there is no answer, in a few words that do not change from one try to the next."""
        self.pending = False
        """An answer may well come in a moment."""
        self.version: tuple[int, ...] = ()
        """The kubelet's major and minor version, if its Node has it."""
        self._api, self._node, self._settings = api, node, settings
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        """Forget any answer and ask again."""
        self.stop()
        self.answer, self.failure, self.pending = None, "", True
        self._task = asyncio.create_task(self._ask_until_answered())

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    async def _ask_until_answered(self) -> None:
        for tries in itertools.count(1):
            try:
                self.answer, self.pending = await self._ask(), False
                return
            except (BerthError, ValueError) as error:
                failure = _in_brief(error)
                self.pending = isinstance(error, ApiError) and error.transient and tries < _PATIENCE
                if not self.pending and failure != self.failure:
                    log.info("cannot read the kubelet's /configz: %s", error)
                    self.failure = failure
            await asyncio.sleep(_RETRY.delay(tries))

    async def _ask(self) -> Document:
        node = await self._api.get(NODES, self._node) or {}
        status = msgspec.convert(node.get("status", {}), _NodeStatus)
        self.version = tuple(map(int, re.findall(r"\d+", status.node_info.kubelet_version)[:2]))
        url = self._settings.kubelet_url or _url(status)
        for credentials in self._ways_to_ask():
            kubelet = Api(replace(credentials, server=url, server_name=None, proxy=None, expires=math.inf))
            try:
                reply = await kubelet.request("GET", "/configz", timeout=_TIMEOUT, once=True)
                return msgspec.json.decode(reply, type=_Reply).kubeletconfig
            except ApiError as error:
                if not isinstance(error.__cause__, ClientConnectorCertificateError):
                    raise
            finally:
                await kubelet.close()
        raise BerthError(_UNVERIFIED)

    def _ways_to_ask(self) -> Iterator[Credentials]:
        """The credentials with each means of verifying the kubelet: the cluster's authority, then its own file."""
        own, settings = self._api.credentials, self._settings
        if not settings.verify_kubelet:
            yield replace(own, tls=_unverified(), headers={})
            return
        if own.tls.verify_mode == ssl.CERT_REQUIRED:
            yield own
        file = settings.kubelet_certificate or settings.kubelet_root / "pki/kubelet.crt"
        if settings.kubelet_certificate or os.access(file, os.R_OK):
            yield replace(own, tls=_trusting(file))


def _url(status: _NodeStatus) -> str:
    address = next((each.address for each in status.addresses if each.type == "InternalIP"), "")
    port = status.daemon_endpoints.kubelet_endpoint.port
    if not (address and port):
        raise BerthError("its Node has no InternalIP or no port")
    return f"https://[{address}]:{port}" if ":" in address else f"https://{address}:{port}"


def _trusting(certificate: Path) -> ssl.SSLContext:
    """A context that trusts only this file. A kubelet's own certificate lacks its address, so none is checked."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname = False
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        tls.load_verify_locations(certificate)
    except OSError:
        raise BerthError(f"{str(certificate)!r} is no certificate: check agent.kubeletCertificate") from None
    return tls


def _unverified() -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls


def _in_brief(error: Exception) -> str:
    if not isinstance(error, ApiError):
        return str(error) if isinstance(error, BerthError) else "its reply is not understood"
    if error.status == 403:
        return "403, as on any kubelet before 1.33"
    return str(error.status or "no connection")

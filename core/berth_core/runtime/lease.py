"""Leader election on a Lease.

Expiry is judged on each process's own clock, from when it last saw the Lease change, so clocks
need not agree. The leader stops writing `renew_deadline` after it began its last good renewal, and
a standby waits the longer `lease_duration`.
"""

import asyncio
import contextlib
import logging
import math
import secrets
import socket
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NoReturn

from prometheus_client import Gauge

from berth_core.apis.config.election import ElectionSettings
from berth_core.errors import BerthError
from berth_core.kube.client import Api, ApiError, decode, only_while
from berth_core.kube.credentials import Credentials
from berth_core.kube.resources import LEASES
from berth_core.objects.records import Document, key_of
from berth_core.runtime import threads

log = logging.getLogger(__name__)
LEADER = Gauge("berth_leader", "1 while this process owns the lease.", ["lease"])
_LONGEST_STALL = 30.0


class LeaseLostError(BerthError):
    """Raised when the Lease was not renewed in time. The process must exit, since another may be leading."""


class Lease:
    """This process's part in a leader election, so that only one replica writes."""

    def __init__(
        self, api: Api, namespace: str, settings: ElectionSettings, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._api, self._settings, self._clock = api, settings, clock
        self._namespace, self._key = namespace, key_of(namespace, settings.lease_name)
        self._owned_until = -math.inf
        self._seen: tuple[Document | None, float] = (None, 0.0)
        LEADER.labels(settings.lease_name).set_function(self.owned)

    def owned(self) -> bool:
        """Whether this process owns the Lease now.

        It reads the clock, so it is false at once in a process that was frozen.
        """
        return not self._settings.enabled or self._clock() < self._owned_until

    async def acquire(self) -> None:
        """Wait until this process owns the Lease. Raises `BerthError` if the API server keeps refusing the request."""
        patient_until = -math.inf
        while not self.owned():
            try:
                await self._claim(self._api, self._settings.renew_deadline_seconds)
                refused = False
            except ApiError as error:
                refused = error.status in (403, 404, 422)
                if refused and self._clock() > patient_until:
                    raise BerthError(
                        f"cannot take the lease {self._key!r} ({error}): check --namespace and Berth's RBAC"
                    ) from error
                log.log(logging.DEBUG if error.status == 409 else logging.WARNING, "lease: %s", error)
            if not refused:  # an API server that is starting refuses everyone, until it has read the RBAC rules
                patient_until = self._clock() + self._settings.lease_seconds
            if not self.owned():
                await asyncio.sleep(self._settings.retry_seconds / 2)
        log.info("leading")

    async def keep_in_thread(self, stalled_for: Callable[[], float]) -> None:
        """Run `keep` in a thread with its own connection, so that no renewal waits behind the main loop's work."""
        main_loop = asyncio.get_running_loop()

        async def keep() -> None:
            async def reload() -> Credentials:
                if self._api.credentials is api.credentials:  # else they were renewed already, and a login may prompt
                    await threads.call(main_loop, self._api.renewed_credentials())
                return self._api.credentials

            api = Api(self._api.credentials, reload)
            try:
                await self.keep(api, stalled_for)
            finally:
                await api.close()

        await threads.run("lease", keep)

    async def keep(self, api: Api, stalled_for: Callable[[], float]) -> NoReturn:
        """Renew until cancelled. Raises `LeaseLostError`, after which the process must exit.

        `stalled_for` says how long the controllers have not run. A leader that is stuck lets the lease run out.
        """
        while not self._settings.enabled:
            await asyncio.Event().wait()
        while True:
            await asyncio.sleep(min(self._settings.retry_seconds, max(0.0, self._owned_until - self._clock())))
            if not self.owned():
                raise LeaseLostError(f"lost the lease {self._key!r}: exiting, so that a standby can lead")
            if stalled_for() > _LONGEST_STALL:
                log.warning("not renewing the lease: the event loop is stuck")
                continue
            try:
                # A short limit leaves time for a second try after a hung one.
                limit = min(self._owned_until - self._clock(), self._settings.renew_deadline_seconds / 3)
                with only_while(self.owned):
                    await self._claim(api, limit)
            except ApiError as error:
                log.warning("cannot renew the lease: %s", error)

    async def release(self) -> None:
        """Give up the Lease, so that a standby leads at once. Call it only after the last write has ended."""
        if not (self._settings.enabled and self.owned()):
            return
        self._owned_until = -math.inf
        with contextlib.suppress(ApiError, TimeoutError):  # it then expires by itself
            async with asyncio.timeout(self._settings.retry_seconds):
                try:
                    await self._vacate()
                except ApiError:  # a renewal that was cancelled may still land, and conflict
                    await self._vacate()

    async def _vacate(self) -> None:
        lease = await self._api.get(LEASES, self._key)
        if lease and lease["spec"].get("holderIdentity") == self.identity:
            lease["spec"]["holderIdentity"] = ""
            await self._api.request("PUT", LEASES.path(self._key), lease)

    async def _claim(self, api: Api, timeout: float) -> None:
        began = self._clock()
        try:
            async with asyncio.timeout(timeout):
                lease = await api.get(LEASES, self._key)
                if self._taken(lease):
                    self._owned_until = -math.inf
                    return
                self._seen = (decode(await self._write(api, lease))["spec"], self._clock())
        except TimeoutError:
            raise ApiError(0, "timed out") from None
        self._owned_until = began + self._settings.renew_deadline_seconds

    def _taken(self, lease: Document | None) -> bool:
        # A deleted Lease does not stop its holder, so the last one seen still has to run out.
        if lease is not None and lease.get("spec") != self._seen[0]:
            self._seen = (lease.get("spec"), self._clock())
        spec, since = self._seen
        if not spec or spec.get("holderIdentity") in (None, "", self.identity):
            return False
        return bool(self._clock() < since + spec.get("leaseDurationSeconds", self._settings.lease_seconds))

    async def _write(self, api: Api, lease: Document | None) -> bytes:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = dict(lease.get("spec", {})) if lease else {}
        if spec.get("holderIdentity") != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec |= {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(self._settings.lease_seconds),
            "renewTime": now,
        }
        if lease is not None:
            return await api.request("PUT", LEASES.path(self._key), lease | {"spec": spec})
        body = {"metadata": {"name": self._settings.lease_name}, "spec": spec}
        return await api.request("POST", LEASES.collection(self._namespace), body)

"""Keeps a second copy of a drain in waves from running beside the first.

A drain has no right to a Lease, so each copy renews an annotation of its own on the nodes that it works on. It writes
that before it looks for another's, so two that start together cannot both go on.
"""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence

from berth_cli.migration import scope, wave_marks
from berth_cli.migration.wave_marks import MarkedNode
from berth_core.errors import BerthError
from berth_core.kube.client import Api

LASTS = 60
_RENEW_EVERY = 10.0


class WaveClaim:
    """One command's claim to a pool. `read` returns the pool's nodes, and `where` names those that bear the claim."""

    def __init__(
        self, api: Api, read: Callable[[], Awaitable[list[MarkedNode]]], where: Callable[[], Sequence[str]]
    ) -> None:
        self._api, self._read, self._where = api, read, where
        self._key = wave_marks.CLAIM + secrets.token_hex(6)
        self._written: set[str] = set()
        self._ends = 0
        self._renewing = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def owned(self) -> AsyncIterator[list[MarkedNode]]:
        """Own the claim, and give the nodes as they are by then. Raises `BerthError` if another copy runs."""
        try:
            self._ends = await self._write()
            self._refuse_others(found := await self._read())
            for node in found:
                if ended := node.claims.keys() - {self._key}:
                    await self._annotate([node.key], dict.fromkeys(ended))
            async with asyncio.TaskGroup() as tasks:
                keeper = tasks.create_task(self._keep())
                yield found
                keeper.cancel()
        finally:
            with contextlib.suppress(BerthError):  # it ends by itself
                await self._annotate(self._written, {self._key: None})

    async def renew(self) -> None:
        """Extend the claim. Raises `BerthError` if it had ended, as on a machine that slept, and was taken over."""
        async with self._renewing:
            if time.time() >= self._ends:
                self._refuse_others(found := await self._read())
                if not any(self._key in node.claims for node in found):
                    raise ClaimLost(f"this run was silent for over {LASTS} s, and another copy may have taken it over")
            ends = await self._write()
            if time.time() >= self._ends:
                self._refuse_others(await self._read())
            self._ends = ends

    async def confirm(self) -> None:
        """Raise `BerthError` unless the claim is still this command's. It asks only if the claim is near its end."""
        if time.time() >= self._ends - LASTS / 2:
            await self.renew()

    async def _keep(self) -> None:
        while True:
            await asyncio.sleep(_RENEW_EVERY)
            try:
                await self.renew()
            except ClaimLost:
                raise
            except BerthError:
                continue  # an API server that is down must not stop a program halfway

    def _refuse_others(self, found: Iterable[MarkedNode]) -> None:
        ends = max((end for node in found for key, end in node.claims.items() if key != self._key), default=0)
        if (left := ends - time.time()) > 0:
            raise ClaimLost(
                "another drain in waves is running on these nodes: let it finish or stop it. "
                f"If it was killed, run this command again in {int(left) + 1} s"
            )

    async def _write(self) -> int:
        ends, names = int(time.time()) + LASTS, self._where()
        self._written.update(names)
        await self._annotate(names, {self._key: str(ends)})
        return ends

    async def _annotate(self, names: Iterable[str], annotations: dict[str, str | None]) -> None:
        await scope.patch_nodes(self._api, {name: {"metadata": {"annotations": annotations}} for name in names})


class ClaimLost(BerthError):
    """Raised when another command has the pool, or may have had it."""

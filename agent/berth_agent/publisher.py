"""Keeps the node's NodeResourceTopology equal to what the agent sees."""

import asyncio
import contextlib
import logging
import random
from typing import NoReturn

from prometheus_client import Counter

from berth_core.errors import BerthError
from berth_core.kube.client import Api, ApiError, decode
from berth_core.kube.resources import NODES, TOPOLOGIES
from berth_core.objects.records import Document
from berth_core.runtime import informer
from berth_core.runtime.workqueue import Backoff

log = logging.getLogger(__name__)
WRITES = Counter("berth_agent_writes_total", "Writes of the NodeResourceTopology.")
FAILURES = Counter("berth_agent_publish_failures_total", "Failed attempts to read or write the topology.")

_RETRY = Backoff(0.1, 5.0)
_CONTENT = ("attributes", "zones", "topologyPolicies")


class Publisher:
    """Writes the latest offered topology to the API server, and retries until that succeeds.

    Every `repair_seconds` it reads the object back, to undo an edit or a deletion by someone else.
    """

    def __init__(self, api: Api, node: str, repair_seconds: float) -> None:
        self.published = False
        self._api, self._node, self._repair_seconds = api, node, repair_seconds
        self._wanted: Document = {}
        self._changed = asyncio.Event()
        self._stored: Document | None = None
        self._owner: Document | None = None

    def offer(self, document: Document) -> None:
        if document != self._wanted:
            self._wanted = document
            self._changed.set()

    async def run(self) -> NoReturn:
        await self._changed.wait()
        failures = 0
        while True:
            self._changed.clear()
            try:
                await self._publish()
            except BerthError as error:
                self._stored, self._owner, failures = None, None, failures + 1
                FAILURES.inc()
                if failures == 2 or failures % 60 == 0:  # one alone is usually a conflict
                    self.published = False
                    log.warning("cannot publish the topology of %r: %s", self._node, _explained(error))
                await asyncio.sleep(_RETRY.delay(failures) * random.uniform(0.5, 1))
                continue
            self.published, failures = True, 0
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._repair_seconds * random.uniform(0.8, 1)):
                    await self._changed.wait()
            if not self._changed.is_set():
                self._stored = None

    async def _publish(self) -> None:
        stored = self._stored or await self._api.get(TOPOLOGIES, self._node)
        # Once the object is gone, so may be the Node that owned it.
        if stored is None or self._owner is None:
            self._owner = await self._read_owner()
        metadata = (stored or self._wanted)["metadata"]
        same = stored is not None and all(stored.get(key) == self._wanted.get(key) for key in _CONTENT)
        if same and metadata.get("ownerReferences") == [self._owner]:
            self._stored = stored
            return
        body = self._wanted | {"metadata": metadata | {"ownerReferences": [self._owner], "managedFields": None}}
        method, path = ("PUT", TOPOLOGIES.path(self._node)) if stored else ("POST", TOPOLOGIES.collection())
        self._stored = decode(await self._api.request(method, path, body, timeout=10))
        WRITES.inc()

    async def _read_owner(self) -> Document:
        node = await self._api.get(NODES, self._node)
        if node is None:
            raise BerthError("the cluster has no Node of that name: check --node-name or NODE_NAME")
        return {"apiVersion": NODES.api_version, "kind": NODES.kind, "name": self._node, "uid": node["metadata"]["uid"]}


def _explained(error: BerthError) -> str:
    if isinstance(error, ApiError) and error.status == 404:
        return str(informer.explain(TOPOLOGIES, error))
    return str(error)

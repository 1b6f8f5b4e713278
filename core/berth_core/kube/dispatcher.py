"""Sends writes in the background: in order for one object, and in parallel across objects."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from typing import Any

from prometheus_client import Counter, Gauge, Histogram

from berth_core.bounded import BoundedDict
from berth_core.errors import BerthError
from berth_core.kube import mergepatch, outcomes, writes
from berth_core.kube.backlog import Backlog, Call, Ended
from berth_core.kube.client import MERGE_PATCH, Api, ApiError, only_while
from berth_core.kube.lanes import LaneQueue
from berth_core.kube.outcomes import WriteOutcome, WriteResult
from berth_core.kube.resources import Resource
from berth_core.kube.writes import Lane, Verb, Write
from berth_core.objects.records import Document, Record, identify
from berth_core.runtime.store import Store
from berth_core.runtime.workqueue import Backoff

log = logging.getLogger(__name__)
OUTCOMES = Counter("berth_dispatcher_writes_total", "Submitted writes, by how they ended.", ["verb", "outcome"])
RETRIES = Counter("berth_dispatcher_retries_total", "Requests that failed and were sent again.", ["verb"])
WAITING = Gauge("berth_dispatcher_waiting", "Objects whose next write waits for capacity.", ["lane"])
RUNNING = Gauge("berth_dispatcher_running", "Requests under way.", ["lane"])
WAIT = Histogram("berth_dispatcher_wait_seconds", "Time from submission to the first request.", ["lane"])

CAPACITY = {Lane.URGENT: 64, Lane.STATUS: 64, Lane.EVENTS: 8}
_RETRY = Backoff(0.1, 10.0)
_LONGEST_RETRY_AFTER = 60.0  # flow control asks for 32 s at most
_REQUEUE = Backoff(0.05, 60.0)
_MOST_FAILING_OBJECTS = 10_000


class Dispatcher:
    """Sends and retries writes in the background, so that no decision waits for the API server.

    `may_write` is asked before every request; once it says no, the write fails unsent.
    """

    def __init__(
        self, api: Api, *, capacity: Mapping[Lane, int] = CAPACITY, may_write: Callable[[], bool] = lambda: True
    ) -> None:
        self._api, self._may_write = api, may_write
        self._loop = asyncio.get_running_loop()
        self._backlogs: dict[str, Backlog] = {}
        self._queues = {lane: LaneQueue(capacity[lane]) for lane in Lane}
        self._tasks: dict[Lane, set[asyncio.Task[None]]] = {lane: set() for lane in Lane}
        self._stores: dict[Resource, list[Store[Any]]] = {}
        self._failures_in_a_row = BoundedDict[str, int](_MOST_FAILING_OBJECTS)
        self._idle = asyncio.Event()
        self._idle.set()
        self._closed = False
        for lane in Lane:
            WAITING.labels(lane).set_function(self._queues[lane].waiting)
            RUNNING.labels(lane).set_function(self._tasks[lane].__len__)

    def track(self, store: Store[Any]) -> None:
        """Put the reply to each patch or replacement into the store, before its outcome resolves."""
        if store not in (tracked := self._stores.setdefault(store.resource, [])):
            tracked.append(store)

    def submit(self, write: Write, requeue: Callable[[], None] | None = None) -> asyncio.Future[WriteOutcome]:
        """Queue a write, and return at once a future of its outcome.

        The future never raises, and need not be awaited.

        If the write fails, `requeue` is called, after a delay that grows while the object's writes keep failing.
        """
        future: asyncio.Future[WriteOutcome] = self._loop.create_future()
        call = Call(write, self._loop.time(), [future], [requeue] if requeue else [])
        if self._closed:
            self._end([(call, outcomes.unsent("Berth is shutting down"))])
        else:
            object_id = _object_id(write)
            self._end(self._backlogs.setdefault(object_id, Backlog()).offer(call))
            self._advance(object_id)
        return future

    def set_status(
        self,
        resource: Resource,
        record: Record,
        stored: Document | None,
        status: Document,
        requeue: Callable[[], None] | None = None,
        *,
        lane: Lane = Lane.STATUS,
    ) -> asyncio.Future[WriteOutcome]:
        """Make a custom resource's status equal `status`; `stored` is the one in `record`.

        It fails with 409 if someone else changed the object since `record`.
        """
        current = {"status": stored or {}}
        body = {"status": mergepatch.replacing(status, stored, self.overlay(record.uid, current).get("status"))}
        write = writes.patch(
            resource,
            record,
            body,
            subresource="status",
            lane=lane,
            current=current,
            if_unchanged=True,
            sees_pending=True,
        )
        return self.submit(write, requeue)

    def overlay(self, uid: str, document: Document) -> Document:
        """The object, or any top-level part such as `{"status": ...}`, as our pending patches will leave it."""
        backlog = self._backlogs.get(uid)
        for call in backlog.calls if backlog else ():
            if call.write.verb is Verb.PATCH:
                document = mergepatch.apply(document, call.write.body)
        return document

    def busy(self, uid: str) -> bool:
        """Whether a write to the object with this UID is running or waiting."""
        return uid in self._backlogs

    def waiting(self, lane: Lane, namespace: str | None = None) -> int:
        """How many objects wait to be written in the lane, in all or in one namespace."""
        return self._queues[lane].waiting(namespace)

    async def close(self, deadline: float = 5.0) -> None:
        """Send what can be sent in `deadline` seconds, and fail the rest."""
        self._closed = True
        try:
            await asyncio.wait_for(self._idle.wait(), deadline)
        except TimeoutError:
            log.warning("gave up on the writes to %d objects", len(self._backlogs))
        finally:
            self._abandon()

    def _abandon(self) -> None:
        for lane in Lane:
            for task in self._tasks[lane]:
                task.cancel()
        for object_id, backlog in self._backlogs.items():
            for queue in self._queues.values():
                queue.discard(object_id)
            if backlog.pause is not None:
                backlog.pause.cancel()
            self._end([(call, outcomes.unsent("Berth shut down first")) for call in backlog.calls])
        self._backlogs.clear()
        self._idle.set()

    def _advance(self, object_id: str) -> None:
        backlog = self._backlogs[object_id]
        # An urgent write lifts those before it, or it would wait out their lane's backlog.
        lanes = [call.write.lane for call in backlog.waiting if not (backlog.running or backlog.pause)]
        home = Lane.URGENT if Lane.URGENT in lanes else next(iter(lanes), None)
        for lane, queue in self._queues.items():
            if lane is home:
                queue.add(object_id, backlog.waiting[0].write.namespace)
            else:
                queue.discard(object_id)
        if not backlog.calls:
            del self._backlogs[object_id]
        (self._idle.clear if self._backlogs else self._idle.set)()
        for lane, queue in self._queues.items():
            while (chosen := queue.pop()) is not None:
                self._start(lane, chosen)

    def _start(self, lane: Lane, object_id: str) -> None:
        backlog = self._backlogs[object_id]
        call = backlog.running = backlog.waiting.pop(0)
        if not call.failures:
            WAIT.labels(lane).observe(self._loop.time() - call.submitted)
        self._tasks[lane].add(self._loop.create_task(self._run(lane, object_id, backlog, call)))

    async def _run(self, lane: Lane, object_id: str, backlog: Backlog, call: Call) -> None:
        outcome = await self._send(call.write)
        # The store first: its listeners may submit, and must still find this call running.
        if outcome.result is WriteResult.DONE and call.write.verb in (Verb.PATCH, Verb.REPLACE):
            self._absorb(backlog, call.write, outcome.reply)
        backlog.running = None
        self._tasks[lane] -= {asyncio.current_task()}
        self._queues[lane].done(call.write.namespace)
        error = outcome.error
        call.failures += error is not None
        if error and error.transient and error.reason != "Unsent" and call.failures < call.write.attempts:
            RETRIES.labels(call.write.verb).inc()
            log.info("%s %s %r will be retried: %s", call.write.verb, call.write.resource.kind, call.write.key, error)
            delay = max(_RETRY.delay(call.failures), min(error.retry_after, _LONGEST_RETRY_AFTER))
            backlog.pause = self._loop.call_later(delay, self._resume, object_id)
            self._end(backlog.retry(call))
        else:
            self._count_failure(object_id, call, outcome)
            self._end([(call, outcome)])
        self._advance(object_id)

    async def _send(self, write: Write) -> WriteOutcome:
        try:
            method, path, body = write.request()
            content_type = MERGE_PATCH if write.verb is Verb.PATCH else "application/json"
            with only_while(self._may_write):
                reply = await self._api.request(method, path, body, content_type=content_type, once=True)
            return WriteOutcome(WriteResult.DONE, reply=reply)
        except ApiError as error:
            if write.verb is not Verb.CREATE and _is_gone(error):
                return WriteOutcome(WriteResult.SKIPPED, ApiError(404, error.message, reason="NotFound"))
            return WriteOutcome(WriteResult.FAILED, error)
        except Exception as error:  # an illegal name or an unencodable body still gets its outcome
            if not isinstance(error, BerthError):
                log.exception("cannot send %s %s %r", write.verb, write.resource.kind, write.key)
            return WriteOutcome(WriteResult.FAILED, ApiError(400, str(error)))

    def _absorb(self, backlog: Backlog, write: Write, reply: bytes) -> None:
        try:
            version = identify(reply).version
        except ValueError:
            return
        for call in backlog.waiting:
            call.write = writes.rebased(call.write, write, version)
        for store in self._stores.get(write.resource, ()):
            store.absorb(reply)

    def _resume(self, object_id: str) -> None:
        self._backlogs[object_id].pause = None
        self._advance(object_id)

    def _count_failure(self, object_id: str, call: Call, outcome: WriteOutcome) -> None:
        failures = self._failures_in_a_row.pop(object_id, 0) + 1
        if outcome.result is not WriteResult.FAILED or outcome.error is None:
            return
        write = call.write
        expected = outcome.error.status == 409 or (outcome.error.status == 429 and write.verb is Verb.EVICT)
        level = logging.DEBUG if expected else logging.WARNING
        log.log(level, "%s %s %r failed: %s", write.verb, write.resource.kind, write.key, outcome.error)
        if call.requeues:
            self._failures_in_a_row[object_id] = failures
        for requeue in call.requeues:
            self._loop.call_later(_REQUEUE.delay(failures), requeue)

    def _end(self, ended: Ended) -> None:
        for call, outcome in ended:
            OUTCOMES.labels(call.write.verb, outcome.result).inc(len(call.futures))
            for future in call.futures:
                if not future.done():
                    future.set_result(outcome)


def _object_id(write: Write) -> str:
    return write.uid or f"{write.resource.full_name}/{write.key}"


def _is_gone(error: ApiError) -> bool:
    """Whether the object is missing, or its name now belongs to another: each verb says so in its own way."""
    if error.status == 422:
        return any(cause.get("field") == "metadata.uid" for cause in error.details.get("causes", ()))
    return error.status == 404 or (error.status == 409 and "UID in " in error.message)

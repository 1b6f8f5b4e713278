"""Carries a plan out. The order of the writes is such that the operator may die between any two."""

import asyncio
import contextlib
from collections.abc import Coroutine, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

from berth_core.apis.subsets import FailureReason
from berth_core.apis.uniteddeployment import names, records
from berth_core.apis.uniteddeployment.records import OwnedObject, SubsetWorkload, UnitedDeployment
from berth_core.apis.workloadspread.names import DELETION_COST
from berth_core.kube import mergepatch, writes
from berth_core.kube.client import ApiError
from berth_core.kube.resources import CONTROLLER_REVISIONS, PODS, UNITED_DEPLOYMENTS, Resource
from berth_core.kube.writes import Lane, Write
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, Record, identify, key_of
from berth_core.runtime.informer import Informer
from berth_operator.framework.manager import Manager
from berth_operator.framework.removal import RemovalCause, any_cut_off, remove_pod
from berth_operator.subsets.specs import SubsetFailure
from berth_operator.uniteddeployment.failures import NameTaken, StaleSnapshot
from berth_operator.uniteddeployment.informers import UnitedDeploymentInformers
from berth_operator.uniteddeployment.plan import REVERT_WINDOW, ReconcilePlan, SubsetStep, WorkloadAction
from berth_operator.uniteddeployment.snapshot import WorkloadMemory
from berth_operator.uniteddeployment.template import rendering, revisions

_ARRIVAL_TIMEOUT = 2.0
_TRIES = 5  # a workload's controller writes its status often, and each time the version moves


class PlanWriter:
    """Makes the writes of one plan, and records in `memory` what it wrote.

    Raises `SubsetFailure` for what the user should hear of, and `StaleSnapshot` if the plan is out of date.
    """

    def __init__(
        self,
        manager: Manager,
        informers: UnitedDeploymentInformers,
        ud: UnitedDeployment,
        plan: ReconcilePlan,
        memory: dict[str, WorkloadMemory],
        at_a_time: int,
    ) -> None:
        self._at_a_time, self._all = at_a_time, partial(_all, at_a_time)
        self._manager, self._informers, self._ud, self._plan, self._memory = manager, informers, ud, plan, memory
        self.digests: dict[str, str] = {}
        """The digest of each workload that was written, by subset."""
        self.deleted_pods: set[str] = set()

    async def dry_run(self) -> None:
        """Make sure that the spec is the latest, and that the API server would take every new workload spec."""
        if self._plan.only_scales:
            return
        written = [s for s in self._plan.steps if s.action in (WorkloadAction.CREATE, WorkloadAction.UPDATE)]
        latest = asyncio.ensure_future(self._require_latest())
        try:
            if len(written) > self._at_a_time:
                await latest  # a few dry runs may be wasted to save a round trip, but not hundreds
            await self._all(map(self._dry_run, written))
        finally:
            await latest  # the faults of an outdated spec are of no interest

    async def prepare(self) -> None:
        await self._all(self._adopt(orphan) for orphan in self._plan.orphans)
        if not self._plan.history.stored:
            with _failing(FailureReason.REVISION, f"cannot store revision {self._plan.history.name}"):
                await self._store_revision()
        with _failing(FailureReason.WRITE, "cannot label a pod"):
            await self._all(
                self._send(writes.patch(PODS, pod, {"metadata": {"labels": {names.RESERVED: value}}}), gone_ok=True)
                for step in self._plan.steps
                for pod, value in step.state.kept.relabel
            )
        with _failing(FailureReason.WRITE, "cannot set a pod's deletion cost"):
            await self._all(self._set_cost(pod, cost) for pod, cost in self._plan.costs)

    async def apply(self) -> None:
        """Write the workloads. Nothing is taken away until what replaces it has been asked for."""
        steps = [step for step in self._plan.steps if step.action is not WorkloadAction.NONE]
        await self._all(self._write(step) for step in steps if not step.shrinks)
        with _failing(FailureReason.WRITE, "cannot delete a pod on a dead node"):
            await self._all(self._delete_pod(pod) for step in self._plan.steps for pod in step.state.abandoned)
        losing = (pod for step in steps if step.shrinks for pod in step.state.counts.active)
        if not self._plan.outage and any_cut_off(self._manager, losing):
            raise StaleSnapshot("an outage has begun since the plan was made")
        await self._all(self._write(step) for step in steps if step.shrinks)
        await self._all(self._shrink(each, kept) for each, kept in self._plan.retiring if kept != each.replicas)
        await self._all(self._remove(workload) for workload in self._plan.surplus)
        with _failing(FailureReason.WRITE, "cannot delete a pod that blocks the rollout"):
            await self._all(self._delete_pod(pod) for step in self._plan.steps for pod in step.blocking)
        with _failing(FailureReason.REVISION, "cannot delete an old revision"):
            await self._all(
                self._delete(CONTROLLER_REVISIONS, self._latest(each)) for each in self._plan.history.expired
            )

    async def _send(self, write: Write, *, gone_ok: bool = False) -> bytes:
        outcome = await self._manager.dispatcher.submit(write)
        if outcome.gone and not gone_ok:
            raise StaleSnapshot(f"{write.key} is gone")
        return b"" if outcome.gone else outcome.require()

    async def _require_latest(self) -> None:
        live = await self._manager.api.get(UNITED_DEPLOYMENTS, self._ud.key)
        meta = live["metadata"] if live else {}
        found = meta.get("uid"), meta.get("generation"), meta.get("deletionTimestamp")
        if found != (self._ud.uid, self._ud.generation, None):
            raise _stale(self._ud)

    async def _dry_run(self, step: SubsetStep) -> None:
        async def send(write: Write) -> bytes:
            return await self._manager.api.request(*write.request(), params={"dryRun": "All"})

        resource, workload = step.rendering.kind.resource, step.state.workload
        for attempt in range(1, _TRIES + 1):
            try:
                if workload is None:
                    await send(writes.create(resource, step.rendering.created(self._ud, step.name)))
                else:
                    await send(await self._replacement(step, workload))
            except ApiError as error:
                if error.status in (400, 422):
                    raise SubsetFailure(FailureReason.INVALID, f"subset {step.rendering.subset}: {error}") from error
                if error.reason == "Conflict" and attempt < _TRIES:
                    continue
                if error.reason == "Conflict" or error.transient:
                    with _failing(FailureReason.WRITE, f"subset {step.rendering.subset}"):
                        raise
            return  # any other refusal is not the spec's fault, and the real write will report it

    async def _replacement(self, step: SubsetStep, workload: SubsetWorkload) -> Write:
        resource = workload.kind.resource
        live = await self._manager.api.get(resource, workload.key)
        meta = live["metadata"] if live else {}
        owners = [each["uid"] for each in meta.get("ownerReferences", ()) if each.get("controller")]
        unchanged = (meta.get("uid"), meta.get("generation")) == (workload.uid, workload.generation)
        if live is None or not unchanged or owners not in ([], [self._ud.uid]):
            raise _stale(workload)
        return writes.put(resource, _identity(live), step.rendering.over(live))

    async def _adopt(self, orphan: OwnedObject) -> None:
        resource = self._informers.store_of(orphan).resource
        with _failing(FailureReason.ADOPTION, f"cannot adopt {resource.kind} {orphan.name}"):
            live = await self._manager.api.get(resource, orphan.key)
            meta = live["metadata"] if live else {}
            owners = meta.get("ownerReferences", [])
            same = meta.get("uid") == orphan.uid and meta.get("labels", {}) == orphan.labels
            if live is None or not same or "deletionTimestamp" in meta or any(o.get("controller") for o in owners):
                raise _stale(orphan)
            others = [each for each in owners if each["uid"] != self._ud.uid]
            body = {"metadata": {"ownerReferences": [*others, rendering.owner_reference(self._ud)]}}
            await self._amend(resource, _identity(live), body)
        if isinstance(orphan, SubsetWorkload):
            self._event("AdoptedSubset", f"Adopted {resource.kind} {orphan.name} for subset {orphan.subset}")

    async def _store_revision(self) -> None:
        history, cause = self._plan.history, self._ud.change_cause
        if history.existing is not None:
            body = {"revision": history.number, "metadata": revisions.annotated(history, cause)}
            await self._amend(CONTROLLER_REVISIONS, self._latest(history.existing), body)
        else:
            await self._create_revision(revisions.document(self._ud, self._plan.checked, history, cause))

    async def _amend(self, resource: Resource, record: Record, body: Document) -> None:
        try:
            await self._send(writes.patch(resource, record, body, lane=Lane.URGENT, if_unchanged=True))
        except ApiError as error:
            fields = [cause.get("field") for cause in error.details.get("causes", ())]
            if resource != CONTROLLER_REVISIONS or "data" not in fields:
                raise
            # No patch can touch a revision that a client stored in a spelling other than Go's: copy it.
            live = await self._manager.api.get(resource, record.key)
            if live is None or not await self._delete(resource, record):
                raise _stale(record) from error
            fresh = {"metadata": {"uid": None, "resourceVersion": None, "managedFields": None}}
            copy = mergepatch.apply(mergepatch.apply(live, body), fresh)
            await self._create_revision(copy | {"data": revisions.as_go_writes(live["data"])})

    async def _create_revision(self, document: Document) -> None:
        reply = await self._create(CONTROLLER_REVISIONS, document)
        await _arrival(self._informers.revisions, identify(reply))

    async def _create(self, resource: Resource, document: Document) -> bytes:
        try:
            return await self._send(writes.create(resource, document))
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
        meta = document["metadata"]
        live = await self._manager.api.get(resource, key_of(meta["namespace"], meta["name"]))
        if live is not None:
            owners = [each["uid"] for each in live["metadata"].get("ownerReferences", ())]
            if "deletionTimestamp" in live["metadata"]:
                raise NameTaken(f"waiting for the old {resource.kind} {meta['name']} to be deleted")
            if self._ud.uid not in owners:
                raise NameTaken(f"{resource.kind} {meta['name']} exists and belongs to another: delete it")
            # It is ours. Either the cache lags, or the label by which the cache finds it was removed.
            body = {"metadata": {"labels": meta.get("labels", {}) | live["metadata"].get("labels", {})}}
            await self._send(writes.patch(resource, _identity(live), body, lane=Lane.URGENT, current=live))
        raise _stale(self._ud)

    async def _write(self, step: SubsetStep) -> None:
        wanted, workload = step.rendering, step.state.workload
        kind = wanted.kind
        label = f"{kind.resource.kind} {step.name}"
        with _failing(FailureReason.WRITE, f"subset {wanted.subset}: cannot write {label}"):
            if workload is None:
                reply = await self._create(kind.resource, wanted.created(self._ud, step.name))
            elif step.action is WorkloadAction.SCALE:
                body = {"spec": wanted.scale()}
                reply = await self._send(writes.patch(kind.resource, workload, body, lane=Lane.URGENT))
            else:
                reply = await self._replace(step, workload)
        written = records.decode_workload(kind, reply)
        # A scale leaves the rest alone, so someone else's edit before or beside it is still an edit.
        edited_too = (
            workload is not None
            and step.action is WorkloadAction.SCALE
            and (wanted.digest(workload) != step.digest or written.generation > workload.generation + 1)
        )
        self.digests[wanted.subset] = step.digest if edited_too else wanted.digest(written)
        memory = replace(self._memory[wanted.subset], written=(written.uid, self.digests[wanted.subset]))
        self._memory[wanted.subset] = memory
        if workload is None:
            self._event("SuccessfulUpdateSubset", f"Created {label} for subset {wanted.subset}")
            await _arrival(self._informers.workloads[kind], written)
        elif step.action is WorkloadAction.REVERT and self.digests[wanted.subset] != wanted.digest(workload):
            now = self._manager.now()
            reverts = memory.reverts + 1 if now - memory.reverted_at < REVERT_WINDOW else 1
            self._memory[wanted.subset] = replace(memory, reverts=reverts, reverted_at=now)
            self._event("RevertedSubset", f"Reverted an edit to {label}: change the UnitedDeployment instead")

    async def _replace(self, step: SubsetStep, workload: SubsetWorkload) -> bytes:
        for _ in range(_TRIES - 1):
            write = await self._replacement(step, workload)
            try:
                return await self._send(write)
            except ApiError as error:
                if error.reason != "Conflict":
                    raise
        return await self._send(await self._replacement(step, workload))

    async def _delete_pod(self, pod: Pod) -> None:
        """Delete the pod, but only as it was seen: it may have become ready since."""
        if await remove_pod(self._manager, pod, RemovalCause.STUCK, if_unchanged=True):
            self.deleted_pods.add(pod.uid)

    async def _set_cost(self, pod: Pod, cost: str | None) -> None:
        """Set the cost, but only on the pod as it was seen: a surge may have set its own since."""
        body = {"metadata": {"annotations": {DELETION_COST: cost}}}
        await self._send(writes.patch(PODS, pod, body, lane=Lane.URGENT, if_unchanged=True), gone_ok=True)

    async def _shrink(self, workload: SubsetWorkload, replicas: int) -> None:
        resource = workload.kind.resource
        with _failing(FailureReason.WRITE, f"cannot scale {resource.kind} {workload.name} down"):
            await self._send(writes.patch(resource, workload, {"spec": {"replicas": replicas}}, lane=Lane.URGENT))

    async def _remove(self, workload: SubsetWorkload) -> None:
        label = f"{workload.kind.resource.kind} {workload.name} of subset {workload.subset}"
        duplicate = any(
            (s.rendering.subset, s.rendering.kind) == (workload.subset, workload.kind) for s in self._plan.steps
        )
        with _failing(FailureReason.DUPLICATE if duplicate else FailureReason.WRITE, f"cannot delete {label}"):
            if await self._delete(workload.kind.resource, self._latest(workload)):
                self._event("SuccessfulUpdateSubset", f"Deleted {'the duplicate ' if duplicate else ''}{label}")

    def _latest(self, child: OwnedObject) -> OwnedObject:
        latest = self._informers.store_of(child).get(child.key)
        if latest is None or latest.uid != child.uid or not latest.belongs_to(self._ud):
            raise _stale(child)
        return latest

    async def _delete(self, resource: Resource, record: Record) -> bool:
        """Delete the object, but only as it was seen: it may have changed hands since."""
        return bool(await self._send(writes.delete(resource, record, if_unchanged=True), gone_ok=True))

    def _event(self, reason: str, message: str) -> None:
        self._manager.events.normal(UNITED_DEPLOYMENTS, self._ud, reason, message)


async def _arrival(store: Informer[Any], created: Record) -> None:
    """Wait for the watch to show a new object, so that the next pass does not take it for missing."""
    if (known := store.get(created.key)) is None or known.uid != created.uid:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(store.reach(created.version), _ARRIVAL_TIMEOUT)


def _identity(live: Document) -> Record:
    meta = live["metadata"]
    key = key_of(meta["namespace"], meta["name"])
    return Record(key=key, uid=meta["uid"], version=int(meta["resourceVersion"]))


def _stale(record: Record) -> StaleSnapshot:
    return StaleSnapshot(f"{record.key} has changed since it was read")


@contextlib.contextmanager
def _failing(reason: FailureReason, what: str) -> Iterator[None]:
    try:
        yield
    except (ApiError, NameTaken) as error:
        if isinstance(error, ApiError) and error.status == 409:
            raise
        raise SubsetFailure(reason, f"{what}: {error}") from error


async def _all(at_a_time: int, calls: Iterable[Coroutine[Any, Any, object]]) -> None:
    """Run the calls, so many at a time. All end before an error is raised, and a `SubsetFailure` goes first."""
    waiting, errors = iter(calls), list[Exception]()

    async def work(first: Coroutine[Any, Any, object]) -> None:
        for call in chain([first], waiting):
            try:
                await call
            except Exception as error:
                errors.append(error)

    await asyncio.gather(*map(work, list(islice(waiting, at_a_time))))
    if errors:
        raise next((error for error in errors if isinstance(error, SubsetFailure)), errors[0])

"""Releases a spread's gated pods into their subsets."""

import asyncio
import math
from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass, field, replace

import msgspec

from berth_core.apis.workloadspread import names
from berth_core.apis.workloadspread.names import Release
from berth_core.apis.workloadspread.records import WorkloadSpread
from berth_core.kube import reading, writes
from berth_core.kube.client import MERGE_PATCH, ApiError
from berth_core.kube.reading import Whole
from berth_core.kube.resources import PODS
from berth_core.kube.writes import Lane
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.reserved_room import Room
from berth_operator.framework.manager import Manager
from berth_operator.workloadspread import choice, pod_patch, volumes
from berth_operator.workloadspread.choice import SubsetChoice
from berth_operator.workloadspread.spread_pods import SpreadPods
from berth_operator.workloadspread.target import Target
from berth_operator.workloadspread.unclaimed import RELEASES

BATCH = 48
REFUSALS = (400, 403, 413, 422)
_WEBHOOK_PATIENCE = 5.0


def blames_webhook(error: ApiError) -> bool:
    """Whether an admission webhook caused the error. One that is down gives a 500, and a denial any status."""
    return "failed calling webhook" in error.message or error.message.startswith("admission webhook")


def _is_refusal(error: BaseException) -> bool:
    """Whether the patch was refused. A conflict is not, as it may be with the patch's own earlier try."""
    return isinstance(error, ApiError) and (blames_webhook(error) or not (error.transient or error.status == 409))


@dataclass(slots=True)
class GateMemory:
    """What one batch hands to the next."""

    failed: set[str] = field(default_factory=set)
    """The UIDs of the pods that the last batch failed to release. A patch may have arrived without a reply."""
    refused: dict[str, float] = field(default_factory=dict)
    """By UID: when each gated pod's release was refused, if its latest was."""
    refused_since: dict[str, float] = field(default_factory=dict)
    """By subset: since when a webhook has failed its placements, though it would have let the gates be lifted."""


class GateBatch:
    """Some gated pods of one spread: `read` them, count the spread's pods, then `release` them.

    Nothing is stored but the pods themselves, and one patch both places and releases each. So whenever the operator
    is killed, the next one counts exactly what has happened, once its informer has caught up.
    """

    def __init__(self, manager: Manager, spread: WorkloadSpread, target: Target, memory: GateMemory) -> None:
        self._manager, self._spread, self._target, self._memory = manager, spread, target, memory
        self._pods: dict[str, Whole] = {}
        self._reachable: dict[str, Collection[str] | None] = {}

    async def read(self, pods: Sequence[Pod]) -> None:
        """Read a batch of the oldest pods. Those whose patch may yet arrive go first, and the refused ones last."""
        memory = self._memory
        refused = memory.refused = {pod.uid: memory.refused[pod.uid] for pod in pods if pod.uid in memory.refused}
        unsure = memory.failed - refused.keys()
        ordered = sorted(pods, key=lambda pod: (pod.uid not in unsure, refused.get(pod.uid, -math.inf), pod.version))
        # What was refused may have been the second try of a patch that had arrived.
        left_out = (pod for pod in ordered[BATCH:] if pod.uid in memory.failed)
        await asyncio.gather(*map(self._read, ordered[:BATCH]), *map(self._refresh, left_out))

    async def release(self, pods: SpreadPods, skipped: Container[str]) -> None:
        """Place and release the batch, and wait for every patch so that the next counts it. Raises the first error."""
        refused, reserved = self._memory.refused, self._reserved_nodes(pods.gated)
        choices = [
            chosen
            for revision in pods.revisions.values()
            if revision.gated
            for chosen in choice.choose(self._target, revision, skipped, self._reachable, reserved, last=refused)
        ]
        results = await asyncio.gather(*map(self._release, choices), return_exceptions=True)
        failed = {chosen.pod.uid: why for chosen, why in zip(choices, results, strict=True) if why is not None}
        self._memory.failed, now = set(failed), self._manager.clock()
        self._memory.refused = {uid: at for uid, at in refused.items() if uid not in self._pods} | {
            uid: now for uid, why in failed.items() if _is_refusal(why)
        }
        if failed:
            raise next(iter(failed.values()))

    def _reserved_nodes(self, gated: Sequence[Pod]) -> dict[str, Node]:
        """The node on which a migration has reserved room for each pod, by the pod's UID. No two pods get one room."""
        given: dict[Room, str] = {}
        for pod in gated:
            if free := [room for room in self._manager.reserved_room.rooms_for(pod) if room not in given]:
                given[free[0]] = pod.uid
        return {uid: node for room, uid in given.items() if (node := self._manager.nodes.get(room.node))}

    async def _refresh(self, pod: Pod) -> Whole | None:
        found = await reading.whole(self._manager.api, PODS, pod)
        if found is not None and found.record.version != pod.version:
            # An earlier patch may have arrived though its reply did not, and it must be counted.
            self._manager.pods.absorb(msgspec.json.encode(found.document))
        return found

    async def _read(self, pod: Pod) -> None:
        if (found := await self._refresh(pod)) is None:
            return
        self._pods[pod.uid] = found
        self._reachable[pod.uid] = await volumes.subsets_at_volumes(self._manager, self._target, found.document)

    async def _release(self, chosen: SubsetChoice) -> None:
        refusal = await self._place(chosen, chosen.subset) if chosen.subset is not None else ""
        if chosen.subset is not None and not refusal:
            return
        how = Release.REFUSED if refusal else chosen.how
        body = pod_patch.released(chosen.pod.gates, how)
        if refusal:
            said = f"pod {chosen.pod.name} was released as it was, not into subset {chosen.subset}: {refusal[:600]}"
            body["metadata"]["annotations"][names.REFUSAL] = f"{self._spread.generation}:{said}"
        await self._manager.patch(PODS, chosen.pod, body, if_unchanged=True)
        RELEASES.labels(how).inc()

    async def _place(self, chosen: SubsetChoice, subset: str) -> str:
        """Patch the pod into the subset, and return why that was refused, if it was."""
        record, document = self._pods[chosen.pod.uid]
        try:
            body = pod_patch.placed(
                document, self._spread.name, self._target.checked.subsets[subset], chosen.how, chosen.cost
            )
        except ValueError as unfit:
            return str(unfit)
        began, refused_since = self._manager.clock(), self._memory.refused_since
        # Few attempts, since the whole batch waits, and a webhook may take 10 s to fail.
        write = replace(writes.patch(PODS, record, body, lane=Lane.URGENT, if_unchanged=True), attempts=2)
        outcome = await self._manager.dispatcher.submit(write)
        error = outcome.error
        if error is None:
            refused_since.pop(subset, None)
            RELEASES.labels(chosen.how).inc()
            return ""
        if error.status in REFUSALS:
            return error.message
        if blames_webhook(error):
            if not await self._could_lift(chosen.pod):
                refused_since.pop(subset, None)  # nothing would be gained, and the pod is placed once it is back
            elif self._manager.clock() - refused_since.setdefault(subset, began) >= _WEBHOOK_PATIENCE:
                return error.message
        elif outcome.gone:
            return ""
        raise error

    async def _could_lift(self, pod: Pod) -> bool:
        body, trial = pod_patch.released(pod.gates, Release.REFUSED), {"dryRun": "All"}
        try:
            await self._manager.api.request("PATCH", PODS.path(pod.key), body, params=trial, content_type=MERGE_PATCH)
        except ApiError:
            return False
        return True

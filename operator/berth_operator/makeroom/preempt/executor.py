"""Carries out each preemption whose node is tainted, and removes the taint however it ends."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from prometheus_client import Counter

from berth_core.apis import preemption
from berth_core.apis.taints import PREEMPTING
from berth_core.kube import reading, writes
from berth_core.kube.client import ApiError
from berth_core.kube.resources import PODS
from berth_core.kube.writes import Lane
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, Record, timestamp
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.framework.tainter import Tainter
from berth_operator.makeroom.preempt import stages
from berth_operator.makeroom.preempt.search import Choice
from berth_operator.makeroom.preempt.stages import End, Evict, Hold, Outcome, Wait
from berth_operator.makeroom.preempt.state import PreemptionState

log = logging.getLogger(__name__)
FINISHED = Counter("berth_preemptions_total", "Preemptions by zone that have ended.", ["outcome"])
VICTIMS = Counter("berth_preemption_victims_total", "Pods evicted by them.")
for _outcome in Outcome:
    FINISHED.labels(_outcome)

_RECHECK = Wait(0.25)
_BUDGET_LAG = 1.0  # for kube-controller-manager to count an eviction against its budget
_NODE_AT_FAULT = (Outcome.UNSETTLED, Outcome.REFUSED, Outcome.ROOM_LOST, Outcome.TIMED_OUT)
_WORTH_AN_EVENT = (*_NODE_AT_FAULT, Outcome.NOT_PLACED)


@dataclass(slots=True)
class _Progress:
    """What this process knows of one preemption beyond what is stored."""

    holder: str
    victims: set[str] | None
    """See `Hold.victims`."""
    timers: dict[str, float] = field(default_factory=dict)
    evicted: bool = False

    def waited(self, timer: str) -> float:
        return time.monotonic() - self.timers.setdefault(timer, time.monotonic())


class Executor(Controller):
    """Makes the writes that `stages.decide` asks for.

    The queue's keys are the tainted nodes. One worker serves them all, so two cannot spend the same budget.
    """

    name, workers = "preemptions", 1

    def __init__(self, cluster: Manager, state: PreemptionState, fence_seconds: float) -> None:
        super().__init__(cluster)
        self._cluster, self._state, self._fence_seconds = cluster, state, fence_seconds
        self._taint = Tainter(cluster, PREEMPTING)
        self._progress: dict[str, _Progress] = {}
        """By node name."""
        self._budgets_current_at = 0.0

    def start(self) -> None:
        self._state.nodes.subscribe(self._node_changed, replay=True)
        self._state.pods.subscribe(self._pod_changed)
        self._state.topologies.subscribe(self._topology_changed)

    async def reconcile(self, name: str) -> None:
        state = self._state
        node, progress = state.nodes.get(name), self._progress.get(name)
        if node is None or progress is None:
            return
        pod = state.holder(progress.holder, name)
        hold = Hold(
            name=name,
            node=state.node_snapshot(name),
            pod=pod,
            victims=progress.victims,
            evicted=progress.evicted,
            waited=progress.waited,
        )
        step = stages.decide(hold, state.settings, self._fence_seconds)
        if isinstance(step, Evict):
            assert pod is not None
            step = await self._check_and_evict(name, pod, step, progress)
        if isinstance(step, Wait):
            self.queue.add_after(name, step.seconds + 0.005)
        else:
            await self._end(node, progress.holder, pod, step)

    async def _check_and_evict(self, name: str, pod: Pod, step: Evict, progress: _Progress) -> End | Wait:
        if (left := self._budgets_current_at - time.monotonic()) > 0:
            return Wait(left)
        choice = await self._choose_again(name, pod, step)
        if choice.node == name and choice.doubt:
            return _RECHECK
        if choice.node != name or choice.busy or not (choice.victims or step.only):
            return End(Outcome.ROOM_LOST if step.only else Outcome.OUTDATED, f"the choice is now: {choice.message}")
        if why := await self._refusal(choice.victims):
            return End(Outcome.REFUSED, why)
        await self._record(pod, name, choice, progress)
        await self._evict(pod, name, choice.victims)
        progress.evicted = True
        if any(self._state.budgets[victim.namespace] for victim in choice.victims):
            self._budgets_current_at = time.monotonic() + _BUDGET_LAG
        return _RECHECK

    async def _choose_again(self, name: str, pod: Pod, step: Evict) -> Choice:
        """The last check. Before the first eviction the other nodes count too: one may have become cheaper."""
        state = self._state
        volumes = await state.volumes(pod)
        others = [] if step.only else [node for node in await state.usable_nodes() if node.name != name]
        fresh = await state.read_node_snapshot(name)
        return await state.choose(pod, [fresh, *others] if fresh else others, volumes, step.only)

    async def _refusal(self, victims: Sequence[Pod]) -> str | None:
        """A dry run, so that no victim goes in vain because an admission policy protects another."""
        for victim in victims:
            try:
                await self._cluster.api.request(*writes.delete(PODS, victim, {"dryRun": ["All"]}).request())
            except ApiError as error:
                if error.transient or error.status in (404, 409):
                    raise
                log.warning("pod %r cannot be preempted: %s", victim.key, error)
                return f"the API server would refuse to delete a victim on {victim.node_name}"
        return None

    async def _record(self, pod: Pod, node: str, choice: Choice, progress: _Progress) -> None:
        """It fails if the preemptor has changed, for it may be bound or gone by now."""
        earlier = preemption.victims_of(pod) if progress.victims is None else progress.victims
        uids = earlier or {victim.uid for victim in choice.victims}
        body = {
            "metadata": {"annotations": {preemption.VICTIMS: ",".join(sorted(uids))}},
            "status": {"nominatedNodeName": node},
        }
        write = writes.patch(PODS, pod, body, subresource="status", lane=Lane.URGENT, if_unchanged=True)
        (await self._cluster.dispatcher.submit(write)).require()
        progress.victims = uids
        if not earlier:
            # The victims may be other tenants' pods, whose names are not the preemptor's to see.
            beyond = f", {choice.violations} beyond a disruption budget" if choice.violations else ""
            self._cluster.events.normal(PODS, pod, "Preempting", f"{choice.message}{beyond}")
            log.info("pod %r preempts %s on %s", pod.key, [victim.key for victim in choice.victims], node)

    async def _evict(self, pod: Pod, node: str, victims: Sequence[Pod]) -> None:
        """As kube-scheduler does it: the condition, then a deletion with the victim's own grace period."""
        for victim in victims:
            if found := await reading.whole(self._cluster.api, PODS, victim):
                body = _disruption_target(found.document, pod.spec.scheduler_name)
                await self._cluster.write(
                    writes.patch(PODS, found.record, body, subresource="status", lane=Lane.URGENT, if_unchanged=True)
                )

        async def delete(victim: Pod) -> None:
            await self._cluster.write(writes.delete(PODS, victim))
            self._cluster.events.normal(PODS, victim, "Preempted", f"Preempted by pod {pod.uid} on node {node}")
            VICTIMS.inc()

        await asyncio.gather(*map(delete, victims))

    async def _end(self, node: Node, holder: str, pod: Pod | None, end: End) -> None:
        if pod is not None and end.outcome is Outcome.NOT_PLACED:
            # A failure is ignored, since it must not leave the node tainted.
            body = {"metadata": {"annotations": {preemption.IN_VAIN: node.key}}}
            await self._cluster.dispatcher.submit(writes.patch(PODS, pod, body, lane=Lane.URGENT))
        if end.outcome in _NODE_AT_FAULT:
            self._state.set_aside(node.key)
        await self._taint.remove(node, holder)
        FINISHED.labels(end.outcome).inc()
        log.info("the preemption on %s has ended: %s: %s", node.key, end.outcome, end.message)
        if pod is not None and end.outcome in _WORTH_AN_EVENT:
            self._cluster.events.warning(PODS, pod, "PreemptionFailed", f"{end.outcome}: {end.message}")

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if (node := new or old) is None:
            return
        if (holder := PREEMPTING.holder(new)) is None:
            self._progress.pop(node.key, None)
            return
        if holder != PREEMPTING.holder(old):
            self._progress[node.key] = _Progress(holder, victims=None if old is None else set())
        self.queue.add(node.key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if pod := new or old:
            for name, progress in self._progress.items():
                if pod.node_name == name or pod.uid == progress.holder:
                    self.queue.add(name)

    def _topology_changed(self, old: Record | None, new: Record | None) -> None:
        if (record := new or old) and record.key in self._progress:
            self.queue.add(record.key)


def _disruption_target(victim: Document, scheduler_name: str) -> Document:
    """With kube-scheduler's reason, which a Job's failure policy and other tools look for."""
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": f"{scheduler_name}: preempting to accommodate a higher priority pod",
        "lastTransitionTime": timestamp(time.time()),
    }
    others = [each for each in victim["status"].get("conditions", ()) if each["type"] != condition["type"]]
    return {"status": {"conditions": [*others, condition]}}

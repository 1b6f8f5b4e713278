"""The writes of a preemption: the node's lock, the last check, and the evictions."""

import asyncio
import logging
from collections.abc import Sequence

from prometheus_client import Counter

from berth_core.apis import preemption
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.taints import PREEMPTING
from berth_core.kube import reading, writes
from berth_core.kube.client import ApiError
from berth_core.kube.resources import PODS
from berth_core.kube.writes import Lane, Write
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, Record, timestamp
from berth_operator.framework.manager import Manager
from berth_operator.framework.removal import RemovalCause, remove_pod
from berth_operator.framework.waits import Timers
from berth_operator.makeroom.executor import Executor
from berth_operator.makeroom.preempt import stages
from berth_operator.makeroom.preempt.search import VictimChoice
from berth_operator.makeroom.preempt.stages import NODE_AT_FAULT, EvictVictims, Preemption, PreemptionOutcome
from berth_operator.makeroom.preempt.state import PreemptionState
from berth_operator.makeroom.steps import RECHECK, End, LookAgain

log = logging.getLogger(__name__)
FINISHED = Counter("berth_preemptions_total", "Preemptions by zone that have ended.", ["outcome"])
VICTIMS = Counter("berth_preemption_victims_total", "Pods that preemptions by zone evicted.")
for _outcome in PreemptionOutcome:
    FINISHED.labels(_outcome)

_BUDGET_LAG = 1.0  # for kube-controller-manager to count an eviction against its budget


class PreemptionExecutor(Executor[Preemption]):
    """Carries out a preemption on each node that is locked for one."""

    name, taint, finished = "preemptions", PREEMPTING, FINISHED

    def __init__(self, manager: Manager, state: PreemptionState, migration: MigrationSettings) -> None:
        super().__init__(manager, migration)
        self._state, self._budgets_current_at = state, 0.0

    def start(self) -> None:
        self.manager.nodes.subscribe(self._node_changed, replay=True)
        super().start()

    async def begin(self, pod: Pod, node_name: str) -> None:
        """Lock the node for the preemptor, and clear its list of earlier victims."""
        await self.manager.write(annotation(pod, preemption.VICTIMS, None))
        await self.lock.tolerate(pod, pod.uid)
        await self.lock.acquire(node_name, pod.uid)

    def pod_of(self, attempt: Preemption) -> Pod | None:
        on_node = self.manager.pods_on_node
        return next((pod for name in ("", attempt.node) for pod in on_node[name] if pod.uid == attempt.pod_uid), None)

    def leaving(self, attempt: Preemption, pod: Pod) -> set[str]:
        return attempt.victims_of(pod)

    async def advance(self, attempt: Preemption, pod: Pod | None, waited: Timers) -> End | LookAgain:
        node, settles_in = self._state.snapshots.node(attempt.node), self.lock.settles_in(attempt.node)
        step = stages.decide(attempt, pod, node, self._state.settings, waited, settles_in)
        if not isinstance(step, EvictVictims):
            return step
        assert pod is not None
        if (left := self._budgets_current_at - self.manager.clock()) > 0:
            return LookAgain(left)
        choice = await self._choose_again(attempt.node, pod, step)
        if instead := stages.last_check(attempt, step, choice) or await self._dry_run(choice.victims):
            return instead
        await self._record(attempt, pod, choice)
        await self._evict(pod, attempt.node, choice.victims)
        attempt.evicted = True
        if any(map(self.manager.budgets_of, choice.victims)):
            self._budgets_current_at = self.manager.clock() + _BUDGET_LAG
        return RECHECK

    async def conclude(self, attempt: Preemption, pod: Pod | None, end: End) -> None:
        if end.outcome in NODE_AT_FAULT:
            self._state.set_aside(attempt.node)
        if pod is not None and end.outcome in (*NODE_AT_FAULT, PreemptionOutcome.NOT_PLACED):
            self.manager.events.warning(PODS, pod, "PreemptionFailed", f"{end.outcome}: {end.message}")

    async def _choose_again(self, name: str, pod: Pod, step: EvictVictims) -> VictimChoice:
        """The choice on fresh data. Before the first eviction the other nodes count too: one may now be cheaper."""
        state = self._state
        volumes = await state.snapshots.read_volumes(pod)
        others = [] if step.only else [node for node in await state.usable_nodes() if node.name != name]
        fresh = await state.snapshots.read_node(name)
        return await state.choose(pod, [fresh, *others] if fresh else others, volumes, step.only)

    async def _dry_run(self, victims: Sequence[Pod]) -> End | None:
        """Try each deletion, so that no victim goes in vain because an admission policy protects another."""
        for victim in victims:
            try:
                await self.manager.api.request(*writes.delete(PODS, victim, {"dryRun": ["All"]}).request())
            except ApiError as error:
                if error.transient or error.status in (404, 409):
                    raise
                log.warning("pod %r cannot be preempted: %s", victim.key, error)
                why = f"the API server would refuse to delete a victim on {victim.node_name}"
                return End(PreemptionOutcome.REFUSED, why)
        return None

    async def _record(self, attempt: Preemption, pod: Pod, choice: VictimChoice) -> None:
        """Write the victims and the node to the preemptor. Fails if that has changed: it may be bound or gone."""
        earlier = attempt.victims_of(pod)
        uids = earlier or {victim.uid for victim in choice.victims}
        body = {
            "metadata": {"annotations": {preemption.VICTIMS: ",".join(sorted(uids))}},
            "status": {"nominatedNodeName": attempt.node},
        }
        (await self.manager.dispatcher.submit(_status_patch(pod, body, if_unchanged=True))).require()
        attempt.victims = uids
        if not earlier:
            # The victims may be other tenants' pods, whose names are not the preemptor's to see.
            beyond = f", {choice.violations} beyond a disruption budget" if choice.violations else ""
            self.manager.events.normal(PODS, pod, "Preempting", f"{choice.message}{beyond}")
            log.info("pod %r preempts %s on %s", pod.key, [victim.key for victim in choice.victims], attempt.node)

    async def _evict(self, pod: Pod, node: str, victims: Sequence[Pod]) -> None:
        """Give each victim the condition DisruptionTarget and then delete it, as kube-scheduler does."""
        for victim in victims:
            if found := await reading.whole(self.manager.api, PODS, victim):
                body = _disruption_target(found.document, pod.spec.scheduler_name, self.manager.now())
                await self.manager.write(_status_patch(found.record, body, if_unchanged=True))

        async def delete(victim: Pod) -> None:
            if await remove_pod(self.manager, victim, RemovalCause.PREEMPTED):
                self.manager.events.normal(PODS, victim, "Preempted", f"Preempted by pod {pod.uid} on node {node}")
                VICTIMS.inc()

        await asyncio.gather(*map(delete, victims))

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if (node := new or old) and (owner := PREEMPTING.owner(new)) != PREEMPTING.owner(old):
            self.attempts = {each: timers for each, timers in self.attempts.items() if each.node != node.key}
            if owner is not None:
                self.track(Preemption(node.key, owner, victims=None if old is None else set()))


def annotation(pod: Pod, key: str, value: str | None) -> Write:
    """A write of one annotation. It goes through the status, so it fails early if victims could not be marked."""
    return _status_patch(pod, {"metadata": {"annotations": {key: value}}})


def _status_patch(pod: Record, body: Document, *, if_unchanged: bool = False) -> Write:
    return writes.patch(PODS, pod, body, subresource="status", lane=Lane.URGENT, if_unchanged=if_unchanged)


def _disruption_target(victim: Document, scheduler_name: str, now: float) -> Document:
    """The patch that marks a victim. It has kube-scheduler's reason, which a Job's failure policy looks for."""
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": f"{scheduler_name}: preempting to accommodate a higher priority pod",
        "lastTransitionTime": timestamp(now),
    }
    others = [each for each in victim["status"].get("conditions", ()) if each["type"] != condition["type"]]
    return {"status": {"conditions": [*others, condition]}}

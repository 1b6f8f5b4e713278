"""The preempt verb: which of kube-scheduler's candidate nodes would admit the pod once the victims have gone."""

import asyncio
import contextlib
import itertools
import math
from collections.abc import Container, Iterable

from berth_core.apis import preemption
from berth_core.apis.config.preemption import PreemptionSettings
from berth_core.apis.taints import PREEMPTING
from berth_core.bounded import BoundedDict
from berth_core.kube import writes
from berth_core.kube.resources import PODS
from berth_core.kube.writes import Lane
from berth_core.objects.pods import Pod
from berth_core.objects.records import identify
from berth_extender.filters.budget import Budget
from berth_extender.filters.chain import FilterChain
from berth_extender.handle import Handle
from berth_extender.protocol import PreemptionArgs, Victims

_MOST_PODS = 4096
_JUDGING_SECONDS = 0.5  # candidates that are left then are dropped
_ANSWER_HOLDS, _SILENCE_HOLDS = 5.0, 60.0  # seconds, since each question holds up the scheduler


class Preemptor:
    """Narrows kube-scheduler's choice of victims, which it makes by whole-node totals.

    For a pod that needs zones the operator chooses better, and keeps the room. So the scheduler's choice is dropped,
    but only if the operator answers: nothing could make the scheduler try again soon for a pod that lacks the totals.
    """

    def __init__(self, cluster: Handle, filters: FilterChain, settings: PreemptionSettings | None = None) -> None:
        self._cluster, self._filters, self._settings = cluster, filters, settings or PreemptionSettings()
        self._topologies = cluster.topologies
        self._answered_until = self._silent_until = -math.inf
        self._pods_changed = asyncio.Event()
        cluster.pods.subscribe(lambda old, new: self._pods_changed.set())
        self._nominees = BoundedDict[str, str](_MOST_PODS)
        """By UID, the last node nominated for a refused pod. The scheduler clears its own note of it."""

    def refused(self, pod: Pod, denied: Container[str]) -> None:
        """The filter left the pod none of these nodes."""
        if pod.nominated_node in denied:
            self._nominees[pod.uid] = pod.nominated_node

    async def choose(self, args: PreemptionArgs) -> dict[str, Victims]:
        """The `candidates`, or none if the operator picks this pod's victims."""
        kept = self.candidates(args)
        return {} if kept and await self._is_operators(args.pod, kept) else kept

    def candidates(self, args: PreemptionArgs) -> dict[str, Victims]:
        """The nodes that stay candidates, with their victims."""
        pod, restrictions = args.pod, self._filters.restrictions(args.pod)
        if not all(each.may_preempt for each in restrictions) or self._awaits_data(pod):
            return {}
        if self._cluster.locked_nodes[PREEMPTING, pod.uid]:
            return {}
        budget = Budget(_JUDGING_SECONDS)
        return {
            name: victims
            for name, victims in itertools.takewhile(lambda _: not budget.spent(), args.candidates.items())
            if victims.pods
            and all(each.refusal(name) is None for each in restrictions)
            and self._filters.numa.fits_without(pod, name, set(victims.uids))
        }

    async def _is_operators(self, pod: Pod, nodes: Iterable[str]) -> bool:
        cluster, chooser = self._cluster, pod.annotations.get(preemption.CHOOSER)
        now = asyncio.get_running_loop().time
        if not self._settings.enabled or chooser == preemption.SCHEDULER or now() < self._silent_until:
            return False
        # The operator frees no node whose topology another exporter writes.
        foreign = any((sample := self._topologies.get(name)) and not sample.holdings for name in nodes)
        if foreign or pod.spec.scheduler_name != cluster.scheduler_name:
            return False
        if not preemption.is_by_zone(pod, self._topologies.values(), cluster.nodes.get):
            return False
        if chooser == preemption.OPERATOR and now() < self._answered_until:
            return True
        answer = None
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._settings.answer_seconds):
                answer = await self._ask(pod)
        if answer is None:
            self._silent_until = now() + _SILENCE_HOLDS
        else:
            self._answered_until = now() + _ANSWER_HOLDS
        return answer is not None and answer != preemption.SCHEDULER

    async def _ask(self, pod: Pod) -> str | None:
        """The operator's answer; empty for a pod that is gone, and None if the question cannot be put."""
        body = {"metadata": {"annotations": {preemption.CHOOSER: preemption.ASKED}}}
        write = writes.patch(PODS, pod, body, subresource="status", lane=Lane.URGENT)
        outcome = await asyncio.shield(self._cluster.dispatcher.submit(write))
        if outcome.error is not None:
            return "" if outcome.gone else None
        asked_at = identify(outcome.reply).version
        while True:
            seen = self._cluster.pods.get(pod.key)
            answer = seen.annotations.get(preemption.CHOOSER, "") if seen else ""
            if seen is not None and seen.version > asked_at and answer != preemption.ASKED:
                return answer
            self._pods_changed.clear()
            await self._pods_changed.wait()

    def _awaits_data(self, pod: Pod) -> bool:
        """Whether earlier victims have made room that the data does not show yet, so that nobody else need go."""
        name, numa = self._nominees.get(pod.uid, ""), self._filters.numa
        node = self._cluster.nodes.get(name)
        if node is None or not self._cluster.capacity.node_info(node).fits(pod.spec):
            return False
        return numa.is_clearing(name) and numa.fits_without(pod, name, ())

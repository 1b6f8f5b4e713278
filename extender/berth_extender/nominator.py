"""Has refused pods tried again: kube-scheduler ignores topology updates, and may not sample the node that fits."""

import asyncio
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from prometheus_client import Counter

from berth_core.kube import writes
from berth_core.kube.resources import PODS
from berth_core.ledger.ledger import Ledger
from berth_core.numa import shape
from berth_core.objects.pods import Pod
from berth_core.runtime import workers
from berth_core.runtime.workqueue import Backoff, ClusterEvent, QueueingHint, Result, Unschedulable, WorkQueue
from berth_extender.filters.budget import Budget
from berth_extender.filters.chain import FilterChain
from berth_extender.filters.numa_filter import NOT_JUDGED, REFUSAL_PREFIX, Denial
from berth_extender.handle import Handle, Restriction

NOMINATIONS = Counter("berth_extender_nominations_total", "Refused pods woken with a node that fits.")
WAKEUPS = "berth.dev/wakeups"
"""On a pod: how often it was woken. Changing it is what wakes the pod."""

# A node may fail a built-in filter that is not checked here, such as pod affinity, so nominations slow down.
_AGAIN = Backoff(0.25, 300.0)
_AFTER_CHANGE = Backoff(0.25, 1.0)
_TURN_SECONDS = 2.0
_GATHER_SECONDS = 0.02
_FULL_SEARCH_EVERY = 300.0
_CHUNK = 64
_SLICE_SECONDS = 0.005
_HINT_SECONDS = 0.1


@dataclass(slots=True)
class _Waiting:
    """What is known of one parked pod. A *mark* is a number from a counter that orders node changes and searches."""

    uid: str
    refused_at: int
    """The pod's count of wake-ups when it was last refused. A higher one is a wake-up still to be acted on."""
    searched: int = -1
    """No node that last changed up to this mark takes the pod; -1 if all must be searched."""
    searched_all_at: float = 0.0
    restricted: bool = False
    only: str | None = None
    """As in `Restriction`, when it was last searched for."""
    cut_short: bool = False
    """The last filter call ran out of time, so its refusal is not final."""
    woken: int = 0
    woken_at: float = 0.0
    woken_mark: int = 0
    tried: set[str] = field(default_factory=set)


@dataclass(frozen=True, slots=True)
class _NodesChanged:
    """The cluster event that may let parked pods fit."""

    names: Sequence[str]
    cause: str = "node_changed"
    helps: dict[int, bool] = field(default_factory=dict)
    """By the id of a pod spec, which replicas share."""
    budget: Budget = field(default_factory=lambda: Budget(_HINT_SECONDS))


class Nominator:
    """Parks each pod that the filter left without a node, and wakes it by nominating a node once one fits.

    Replicas need no leader: each patch is a compare-and-swap, and none overrides a wake-up that may still work.
    """

    def __init__(self, cluster: Handle, ledger: Ledger, filters: FilterChain) -> None:
        self._cluster, self._filters = cluster, filters
        self._clock = asyncio.get_running_loop().time
        self._queue = WorkQueue("refused_pods", clock=self._clock, unschedulable_backoff=Backoff(0.02, 0.2))
        self._waiting: dict[str, _Waiting] = {}
        self._marks = itertools.count(1)
        self._to_search: dict[str, int] = {}
        """Nodes worth another look, latest last."""
        self._changed_at: dict[str, int] = {}
        self._unannounced: dict[str, None] = {}
        self._lifting = False
        self._turns: dict[str, asyncio.TimerHandle] = {}
        """A node is nominated for one pod at a time, or all would be woken for one place."""
        self._turn_of: dict[str, str] = {}
        self._searching, self._rest_owed = asyncio.Lock(), 0.0
        ledger.subscribe(self._node_changed)
        cluster.capacity.subscribe(lambda event: self._node_changed(event.after.node.key))
        cluster.pods.subscribe(self._pod_changed)
        cluster.on_restrictions_lifted.append(self._lifted)

    async def run(self) -> NoReturn:
        """Call it once the ledger is built. It first takes over the pods that an earlier process refused."""
        for pod in self._cluster.pods.values():
            own = pod.spec.scheduler_name == self._cluster.scheduler_name
            if own and pod.unschedulable and pod.unscheduled and REFUSAL_PREFIX in pod.unscheduled.message:
                self.refused(pod, ())
        await workers.work(self._queue, self._reconcile)

    def refused(self, pod: Pod, offered: Collection[str], *, cut_short: bool = False) -> None:
        """The filter left the pod no node."""
        if not (pod.uid and pod.namespace and pod.name):
            return  # a caller made it up
        waiting = self._waiting.get(pod.key)
        if waiting is None or waiting.uid != pod.uid:
            waiting = self._waiting[pod.key] = _Waiting(pod.uid, _wakeups(pod))
        elif waiting.refused_at == _wakeups(pod) and not (pod.nominated_node or cut_short):
            waiting.cut_short = False
            return  # it is parked, and the scheduler's own retry says nothing new
        waiting.refused_at, waiting.cut_short = _wakeups(pod), cut_short
        if pod.nominated_node in offered:
            waiting.woken = 0  # the built-in filters passed the node, and another pod was quicker
        self._queue.add(pod.key, pod.spec.priority)

    def was_cut_short(self, pod: Pod) -> bool:
        """Whether the pod's last refusal left nodes unjudged. It is then woken even if none of them fits."""
        waiting = self._waiting.get(pod.key)
        return waiting is not None and waiting.uid == pod.uid and waiting.cut_short

    def is_judging(self, pod: Pod) -> bool:
        """Whether the pod was cut short and has not been woken since, so that the rest of its nodes are in hand."""
        return self.was_cut_short(pod) and self._waiting[pod.key].refused_at == _wakeups(pod)

    def passed(self, pod: Pod) -> None:
        if (waiting := self._waiting.get(pod.key)) is not None and waiting.uid == pod.uid:
            del self._waiting[pod.key]
            self._queue.forget(pod.key)

    async def _reconcile(self, key: str) -> Result:
        waiting, pod = self._waiting.get(key), self._cluster.pods.get(key)
        if waiting is None:
            return None
        if pod is None or pod.uid != waiting.uid:
            await self._await_watch(key, waiting)
            return None
        if pod.node_name or pod.terminating:
            self.passed(pod)
            return None
        # A failed attempt clears the nomination, so wait until the failure shows.
        if not pod.unschedulable or self._is_woken(pod, waiting):
            return Unschedulable(QueueingHint("attempt", lambda event: False))
        self._end_turn(pod.uid)
        node = await self._search(pod, waiting)
        if node is None and self.is_judging(pod) and self._delay(waiting) <= 0:
            node = ""  # the next attempt gets a final refusal, and may preempt
        if node is None:
            return Unschedulable(QueueingHint("node", lambda event: self._helps(pod, waiting.only, event)))
        if self._waiting.get(key) is waiting:
            await self._nominate(pod, node, waiting)
        return None

    async def _await_watch(self, key: str, waiting: _Waiting) -> None:
        """The watch is behind, or the pod went while the scheduler was trying it."""
        try:
            stored = await self._cluster.api.get(PODS, key)
        except ValueError:  # no pod can have that name
            stored = None
        if stored is not None and stored["metadata"]["uid"] == waiting.uid:
            self._queue.add_after(key, _AGAIN.longest)  # the watch event comes first, unless a relist hides it
        elif self._waiting.get(key) is waiting:
            del self._waiting[key]

    def _is_woken(self, pod: Pod, waiting: _Waiting) -> bool:
        pending = pod.nominated_node and _wakeups(pod) > waiting.refused_at
        return bool(pending and self._has_room(pod.nominated_node, pod)) and not self._filters.denials(
            pod, [pod.nominated_node]
        )

    def _delay(self, waiting: _Waiting) -> float:
        return waiting.woken_at + _AGAIN.delay(waiting.woken) - self._clock() if waiting.woken else 0

    async def _search(self, pod: Pod, waiting: _Waiting) -> str | None:
        now, mark = self._clock(), next(self._marks)
        restrictions = self._filters.restrictions(pod)
        waiting.restricted, waiting.only = bool(restrictions), _only(restrictions)
        if (delay := self._delay(waiting)) > 0:
            # Only a node that has changed since the last try may cut the wait short.
            names = [n for n in self._since(waiting.woken_mark) if self._changed_at.get(n, 0) > waiting.woken_mark]
            found = await self._first_taking(pod, names, waiting.tried)
            if found is not None:
                delay = waiting.woken_at + _AFTER_CHANGE.delay(waiting.woken) - now
            if delay <= 0:
                return found
            self._queue.add_after(pod.key, delay)
            return None
        if waiting.only is not None:
            names = [waiting.only] if waiting.only else []
        elif waiting.searched < 0 or waiting.restricted or now - waiting.searched_all_at > _FULL_SEARCH_EVERY:
            names, waiting.searched_all_at = [node.key for node in self._cluster.nodes.values()], now
        else:
            names = self._since(waiting.searched)
        found = await self._first_taking(pod, names, waiting.tried)
        waiting.searched = mark if found is None and not waiting.restricted else -1
        return found

    async def _first_taking(self, pod: Pod, names: list[str], tried: set[str]) -> str | None:
        """The nominated node if it takes the pod, else one not tried before, else any."""
        names = sorted(names, key=tried.__contains__) if tried else names
        if pod.nominated_node and pod.nominated_node not in tried:
            names = [pod.nominated_node, *names]
        for start in range(0, len(names), _CHUNK):
            if start:
                await asyncio.sleep(0)  # a new shape on thousands of nodes must not hold up the filter
            left = names[start : start + _CHUNK]
            while left:
                denied = await self._judge_some(pod, left)
                for name in left:
                    if name not in denied and name not in self._turns and self._has_room(name, pod):
                        return name
                left = [name for name in left if denied.get(name) is NOT_JUDGED]
        return None

    async def _judge_some(self, pod: Pod, names: Sequence[str]) -> dict[str, Denial]:
        """A slice that used up its time is followed by as long a rest, so all searches get at most half of the loop."""
        async with self._searching:
            if self._rest_owed:
                await asyncio.sleep(self._rest_owed)
            budget = Budget(_SLICE_SECONDS)
            denied = self._filters.denials(pod, names, budget)
            self._rest_owed = budget.used() if budget.spent() else 0.0
            return denied

    def _has_room(self, name: str, pod: Pod) -> bool:
        node = self._cluster.nodes.get(name)
        return node is not None and self._cluster.capacity.node_info(node).fits(pod.spec)

    async def _nominate(self, pod: Pod, node: str, waiting: _Waiting) -> None:
        """With no node, the pod is only woken."""
        if node:
            self._turn_of[pod.uid] = node
            self._turns[node] = asyncio.get_running_loop().call_later(_TURN_SECONDS, self._end_turn, pod.uid)
        # A preemptor that lost its nomination while its victims are leaving would evict others as well.
        preempting = self._filters.numa.is_clearing(pod.nominated_node) and not self._has_room(pod.nominated_node, pod)
        status = {"nominatedNodeName": pod.nominated_node if preempting or not node else node}
        body = {"metadata": {"annotations": {WAKEUPS: str(_wakeups(pod) + 1)}}, "status": status}
        write = writes.patch(PODS, pod, body, subresource="status", if_unchanged=True)
        outcome = await self._cluster.dispatcher.submit(write)
        if outcome.error is None:
            NOMINATIONS.inc(bool(node))
            waiting.tried = {node} if node in waiting.tried else waiting.tried | {node}
            return
        self._end_turn(pod.uid)
        if outcome.error.status == 409:
            self._queue.add_after(pod.key, _AGAIN.first)
        elif not outcome.gone:
            raise outcome.error

    def _end_turn(self, uid: str) -> None:
        if (node := self._turn_of.pop(uid, None)) is not None:
            self._turns.pop(node).cancel()
            self._search_again(node)

    def _helps(self, pod: Pod, only: str | None, event: ClusterEvent) -> bool:
        assert isinstance(event, _NodesChanged)
        if only is not None:
            return only in event.names
        if id(pod.spec) not in event.helps:
            wanted, numa = shape.of(pod.spec), self._filters.numa
            # Past the budget the pod is left to the search, which gives way to calls.
            roomy = (name for name in event.names if self._has_room(name, pod))
            event.helps[id(pod.spec)] = any(event.budget.spent() or numa.may_fit(wanted, name) for name in roomy)
        return event.helps[id(pod.spec)]

    def _since(self, mark: int) -> list[str]:
        return list(itertools.takewhile(lambda name: self._to_search[name] > mark, reversed(self._to_search)))

    def _node_changed(self, name: str) -> None:
        if self._waiting:
            self._search_again(name)
            self._changed_at[name] = self._to_search[name]

    def _search_again(self, name: str) -> None:
        self._to_search.pop(name, None)
        self._to_search[name] = next(self._marks)
        if not self._unannounced:
            asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._announce)
        self._unannounced[name] = None

    def _announce(self) -> None:
        names, self._unannounced = list(self._unannounced), {}
        self._queue.announce(_NodesChanged(names))
        for name in names:
            if self._cluster.nodes.get(name) is None:
                self._to_search.pop(name, None)
                self._changed_at.pop(name, None)

    def _lifted(self) -> None:
        if self._waiting and not self._lifting:
            self._lifting = True
            asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._wake_restricted)

    def _wake_restricted(self) -> None:
        self._lifting = False
        for key, waiting in self._waiting.items():
            if waiting.restricted and not self._still_barred(key, waiting):
                waiting.woken = 0
                self._queue.wake(key, "restriction_lifted")

    def _still_barred(self, key: str, waiting: _Waiting) -> bool:
        """From every node. In a wave of migrations, most of what is lifted concerns the other replacements."""
        pod = self._cluster.pods.get(key)
        return waiting.only == "" and pod is not None and _only(self._filters.restrictions(pod)) == ""

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod is None:
            return
        settled = new is None or bool(new.node_name) or new.terminating
        if settled:
            self._end_turn(pod.uid)
        waiting = self._waiting.get(pod.key)
        if waiting is None or waiting.uid != pod.uid:
            return
        if settled:
            self.passed(pod)
            return
        if old is not None and _wakeups(old) != _wakeups(pod):  # by either replica
            waiting.woken, waiting.woken_at, waiting.woken_mark = waiting.woken + 1, self._clock(), next(self._marks)
        if old is None or _scheduling_inputs(old) != _scheduling_inputs(pod):
            waiting.searched = -1
            self._queue.add(pod.key, pod.spec.priority)


def _only(restrictions: Sequence[Restriction]) -> str | None:
    return next((each.only for each in restrictions if each.only is not None), None)


def _scheduling_inputs(pod: Pod) -> tuple[object, ...]:
    return pod.unschedulable, pod.nominated_node, pod.annotations, pod.labels, pod.spec


def _wakeups(pod: Pod) -> int:
    count = pod.annotations.get(WAKEUPS, "")
    return int(count) if count.isdecimal() and len(count) < 19 else 0

"""Which workloads were short of available pods during a drain, worked out from a watch of their pods alone."""

import asyncio
import contextlib
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import msgspec

from berth_core import owners
from berth_core.apis.surge import controller_of, surge_of
from berth_core.kube.client import Api
from berth_core.kube.resources import PODS
from berth_core.objects import pods, workloads
from berth_core.objects.pods import Pod
from berth_core.objects.records import key_of
from berth_core.runtime.informer import Informer

_LONGEST_START = 600.0  # the default progressDeadlineSeconds
_SURGE_ACTS_WITHIN = 5.0  # a surge gives an unready replacement up by the same measure, and must come first


class Replica(Enum):
    """What a pod is to its controller."""

    AVAILABLE = auto()
    UNREADY = auto()
    ABSENT = auto()
    """It is terminating, finished or gone, or a surge's replacement that is not yet Ready."""


class ReplicaChange(NamedTuple):
    """One event of the watch that changed what a pod is to its controller."""

    at: float
    uid: str
    state: Replica


class Gap(NamedTuple):
    """A stretch of time in which a workload lacked the same number of available pods."""

    start: float
    end: float
    pods: int


def gaps(initial: Mapping[str, Replica], changes: Sequence[ReplicaChange], evicted: Container[str]) -> list[Gap]:
    """When a workload had fewer available pods than it had at first and still wanted. An open gap ends at infinity.

    It wants its present pods, and a replacement for each pod in `evicted`. So a scale-down makes no gap, even beside a
    pod that has been unready all along.
    """
    all_along = {uid for uid, state in initial.items() if state is Replica.UNREADY}
    states, counts = dict(initial), Counter(initial.values())
    had, owed, found = counts[Replica.AVAILABLE], 0, list[Gap]()
    for at, uid, state in changes:
        before, states[uid] = states.get(uid, Replica.ABSENT), state
        all_along.discard(uid)
        counts[before] -= 1
        counts[state] += 1
        if before is Replica.ABSENT:
            owed = max(0, owed - 1)
        elif state is Replica.ABSENT and uid in evicted:
            owed += 1
        if found and found[-1].end == math.inf:
            found[-1] = found[-1]._replace(end=at)
        if (lacking := min(had - counts[Replica.AVAILABLE], counts[Replica.UNREADY] - len(all_along) + owed)) > 0:
            found.append(Gap(at, math.inf, lacking))
    return found


class Shortage(msgspec.Struct, frozen=True, kw_only=True):
    """A workload that was short. `--output json` lists these."""

    workload: str
    pods: int
    """The most that it lacked at once."""
    seconds: float
    ongoing: bool


@dataclass(slots=True)
class _History:
    """The pods of one workload since the drain first met it."""

    title: str
    initial: dict[str, Replica]
    time_to_start: float
    """For how long a new pod may run unready before that is out of the ordinary."""
    changes: list[ReplicaChange] = field(default_factory=list)
    latest: dict[str, ReplicaChange] = field(default_factory=dict)
    starting: dict[str, float] = field(default_factory=dict)
    """By the UID of each new pod that has a node and is not Ready: until when that is ordinary."""
    controllers: dict[str, str] = field(default_factory=dict)
    """By the UID of each pod, that of its controller."""

    def rolls_out(self, since: float, until: float) -> bool:
        """Whether several controllers had pods in that time."""
        states = dict(self.initial)
        for at, uid, state in self.changes:
            if at < since or (at <= until and state is not Replica.ABSENT):
                states[uid] = state
        return len({self.controllers.get(uid) for uid, state in states.items() if state is not Replica.ABSENT}) > 1

    def state(self, uid: str) -> Replica:
        return self.latest[uid].state if uid in self.latest else self.initial.get(uid, Replica.ABSENT)

    def count(self, *states: Replica) -> int:
        return sum(self.state(uid) in states for uid in self.initial.keys() | self.latest.keys())

    @property
    def is_starting(self) -> bool:
        return time.monotonic() < max(self.starting.values(), default=0.0)

    @property
    def below_start(self) -> bool:
        return self.count(Replica.AVAILABLE) < Counter(self.initial.values())[Replica.AVAILABLE]


class WorkloadWatch:
    """Follows all the pods of the workloads that a drain touches. Times are those of `time.monotonic`."""

    def __init__(self, api: Api, group: asyncio.TaskGroup) -> None:
        self._api, self._group = api, group
        self._informers: dict[str, Informer[Pod]] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._histories: dict[str, _History] = {}
        self.evicted: set[str] = set()
        """The UIDs of the pods that a job evicted before their replacements ran. The drain adds to it."""

    @classmethod
    @contextlib.asynccontextmanager
    async def running(cls, api: Api) -> AsyncIterator["WorkloadWatch"]:
        async with asyncio.TaskGroup() as group:
            watch = cls(api, group)
            try:
                yield watch
            finally:
                for task in watch._tasks:
                    task.cancel()

    async def add(self, victims: Collection[Pod]) -> None:
        """Follow the workloads of these pods from now on."""
        new = {_workload(pod): pod for pod in victims if pod.controller and _workload(pod) not in self._histories}
        namespaces = {pod.namespace for pod in new.values()}
        for namespace in namespaces - self._informers.keys():
            informer = self._informers[namespace] = Informer(self._api, PODS, pods.decode, namespace=namespace)
            informer.subscribe(self._changed)
            self._tasks.append(self._group.create_task(informer.run()))
        for namespace in namespaces:
            await self._informers[namespace].synced.wait()
        members: dict[str, list[Pod]] = {key: [] for key in new}
        for pod in (each for namespace in namespaces for each in self._informers[namespace].values()):
            members.get(_workload(pod), []).append(pod)
        for key, present in members.items():
            took = max(map(workloads.time_to_start, (new[key], *present)))
            history = self._histories[key] = _History(
                _title(new[key]),
                {pod.uid: _state(pod) for pod in present},
                min(_LONGEST_START, took) + _SURGE_ACTS_WITHIN,
                controllers={pod.uid: _controller_uid(pod) for pod in present},
            )
            for pod in filter(surge_of, present):  # of a drain that was killed
                _note_start(history, pod)

    def shortages(self) -> list[Shortage]:
        now, found = time.monotonic(), []
        for history in self._histories.values():
            if spans := gaps(history.initial, history.changes, self.evicted):
                found.append(
                    Shortage(
                        workload=history.title,
                        pods=max(each.pods for each in spans),
                        seconds=round(sum(min(each.end, now) - each.start for each in spans), 1),
                        ongoing=spans[-1].end == math.inf,
                    )
                )
        return sorted(found, key=lambda each: each.workload)

    def left_exposed_at(self, pod: Pod, replacement_uid: str) -> float:
        """When the pod left, if it was available then and its replacement was not; else infinity."""
        if (history := self._histories.get(_workload(pod))) is None:
            return math.inf
        states, left_at = dict(history.initial), time.monotonic()  # this watch may not show it yet
        for at, uid, state in history.changes:
            if uid == pod.uid and state is Replica.ABSENT:
                left_at = at
                break
            states[uid] = state
        exposed = states.get(pod.uid) is Replica.AVAILABLE and states.get(replacement_uid) is not Replica.AVAILABLE
        return left_at if exposed else math.inf

    def was_short(self, pod: Pod, since: float, until: float) -> bool:
        """Whether the pod's workload was short in that time, and no rollout explains that."""
        history = self._histories.get(_workload(pod))
        if history is None or history.rolls_out(since, until):
            return False
        spans = gaps(history.initial, history.changes, self.evicted)
        return any(each.end > since and each.start <= until for each in spans)

    def find(self, reference: Mapping[str, str]) -> Pod | None:
        """The pod that a job's `status.podRef` names, if the watch has it."""
        informer = self._informers.get(namespace := reference.get("namespace", ""))
        return None if informer is None else informer.get(key_of(namespace, reference.get("name", "")))

    def is_starting(self, pod: Pod, replacement_uid: str) -> bool:
        """Whether the pod's replacement is Ready, or has a node and has not been unready for unusually long."""
        history = self._histories.get(_workload(pod))
        return history is not None and (
            history.state(replacement_uid) is Replica.AVAILABLE
            or time.monotonic() < history.starting.get(replacement_uid, 0.0)
        )

    def expects_a_pod(self, pod: Pod) -> bool:
        """Whether the pod's workload is short, and has a pod that may yet mend that."""
        history = self._histories.get(_workload(pod))
        return history is not None and history.below_start and history.count(Replica.UNREADY) > 0

    def has_a_pod_starting(self, pod: Pod) -> bool:
        """Whether any new pod of the pod's workload has a node, and has not been unready for unusually long."""
        history = self._histories.get(_workload(pod))
        return history is not None and history.is_starting

    def is_whole(self, pod: Pod) -> bool:
        """Whether the pod's workload has as many available pods as at first."""
        history = self._histories.get(_workload(pod))
        return history is not None and not history.below_start

    def is_restored(self, pod: Pod, replacement_uid: str) -> bool:
        """Whether the workload has as many available pods as at first, although the replacement runs unready."""
        history = self._histories.get(_workload(pod))
        return history is not None and replacement_uid in history.starting and self.is_whole(pod)

    def recovering_namespaces(self) -> Iterator[str]:
        """The namespaces in which a workload is short, and a pod that will mend that is starting."""
        for key, history in self._histories.items():
            if history.is_starting and history.below_start:
                yield key.partition("/")[0]

    def has_extra_pod(self, pod: Pod) -> bool:
        """Whether the pod's controller has started a pod beside those that it had, as for a live migration."""
        if (history := self._histories.get(_workload(pod))) is None:
            return False
        had = sum(state is not Replica.ABSENT for state in history.initial.values())
        return history.count(Replica.AVAILABLE) + len(history.starting) > had

    def is_last_that_works(self, pod: Pod) -> bool:
        """Whether the pod is its workload's only available one, as the replacements of the others do not start."""
        history = self._histories.get(_workload(pod))
        return bool(history and history.starting and history.below_start and history.count(Replica.AVAILABLE) == 1)

    def _changed(self, old: Pod | None, new: Pod | None) -> None:
        if (pod := new or old) is None or (history := self._histories.get(_workload(pod))) is None:
            return
        history.controllers[pod.uid] = _controller_uid(pod)
        if (state := _state(new)) is not history.state(pod.uid):
            history.latest[pod.uid] = change = ReplicaChange(time.monotonic(), pod.uid, state)
            history.changes.append(change)
        if new is None or new.ready or not new.active:
            history.starting.pop(pod.uid, None)
        elif old is None or (old.node_name, old.phase) != (new.node_name, new.phase):
            _note_start(history, new)


def _note_start(history: _History, pod: Pod) -> None:
    # A pod that is still Pending on its node may be pulling an image that the old node had.
    if pod.node_name and not pod.ready:
        allowed = _LONGEST_START if pod.phase == "Pending" else history.time_to_start
        history.starting[pod.uid] = time.monotonic() + allowed


def _state(pod: Pod | None) -> Replica:
    if pod is None or not pod.active:
        return Replica.ABSENT
    if workloads.available(pod):
        return Replica.AVAILABLE
    return Replica.ABSENT if surge_of(pod) else Replica.UNREADY


def _workload(pod: Pod) -> str:
    """The key of the pod's Deployment, so that all its ReplicaSets count together; else the namespace and a UID."""
    return owners.deployment_key(pod) or f"{pod.namespace}/{_controller_uid(pod)}"


def _controller_uid(pod: Pod) -> str:
    return owner.uid if (owner := controller_of(pod)) else ""


def _title(pod: Pod) -> str:
    assert pod.controller is not None
    deployment = owners.deployment_key(pod)
    return f"Deployment {deployment}" if deployment else f"{pod.controller.kind} {pod.namespace}/{pod.controller.name}"

"""The base of both controllers: which changes lead to a pass, and what one pass hands to the next."""

from abc import abstractmethod
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

from prometheus_client import Gauge

from berth_core.apis.config.settings import Settings
from berth_core.apis.config.subsets import SubsetsSettings
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import JobReason
from berth_core.apis.subsets import SubsetOwner
from berth_core.objects.nodes import Node, is_ready
from berth_core.objects.pods import Pod
from berth_core.objects.records import key_of
from berth_core.runtime.store import Store
from berth_core.runtime.workqueue import State
from berth_core.scheduling.capacity import NodeEvent
from berth_core.state import Need
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.framework.removal import is_outage
from berth_operator.framework.retirements import Retirements
from berth_operator.subsets import notices
from berth_operator.subsets.assessment import M
from berth_operator.subsets.deadlines import NEVER
from berth_operator.subsets.failback import FailbackSlots
from berth_operator.subsets.snapshot import NodeFinder

R = TypeVar("R", bound=SubsetOwner)
_OUTAGE = Gauge("berth_cluster_outage", "1 while so many nodes are not Ready that Berth deletes no pod on them.")


class ClusterFacts:
    """Gathers the fields of a `SubsetsSnapshot`. Both controllers use one, from `Manager.shared`."""

    def __init__(self, manager: Manager) -> None:
        self._manager, self.slots = manager, FailbackSlots(manager.clock)
        self._retirements = manager.shared(Retirements)
        self._changed_at: dict[str, float] = {}
        self._failed: set[str] = set()
        self._last_failure = 0.0
        self.notice_taints: Collection[str] = SubsetsSettings().notice_taints
        self.sees_drains = False
        manager.nodes.subscribe(self._node_changed)  # in a standby too, so that a new leader knows which nodes flap
        _OUTAGE.set_function(lambda: is_outage(list(manager.nodes.values())))  # a copy, as another thread scrapes

    def configure(self, settings: Settings) -> None:
        self.notice_taints, self.sees_drains = settings.subsets.notice_taints, settings.migration.enabled
        self._manager.need(*[Need.MIGRATION_JOBS] if self.sees_drains else ())

    def about(self, owner: SubsetOwner, pods: Collection[Pod], leaving: Collection[Pod] = ()) -> dict[str, Any]:
        """The facts about the object's pods. `leaving` are those of its terminating pods that `pods` lacks."""
        manager, nodes = self._manager, self._manager.nodes
        lost = {pod.uid for pod in (*pods, *leaving) if pod.node_name and not is_ready(nodes.get(pod.node_name))}
        alive = [pod for pod in (*pods, *leaving) if pod.occupies_node and is_ready(nodes.get(pod.node_name))]
        drained, retiring = self._drains(alive if self.sees_drains else ())
        return {
            "nodes": NodeFinder(nodes, manager.capacity, self._changed_at, self._failed),
            "now": manager.now(),
            "migrating": {pod.uid for pod in pods if manager.reserved_room.rooms_for(pod)},
            "lost": lost,
            "placed": sum(not pod.terminating for pod in alive),
            "noticed": {pod.uid for pod in alive if self._has_notice(pod)},
            "drained": drained,
            "retiring": retiring,
            "outage": bool(lost) and is_outage(nodes.values()),
            "last_failure": self._last_failure,
            "is_taken": partial(self.slots.is_taken, owner.uid),
        }

    def _has_notice(self, pod: Pod) -> bool:
        node = self._manager.nodes.get(pod.node_name)
        return node is not None and notices.has_notice(pod, self._retirements.notices(node, self.notice_taints))

    def _drains(self, pods: Collection[Pod]) -> tuple[dict[str, bool], dict[str, float]]:
        """The snapshot's `drained` and `retiring`. Until Karpenter deletes a retired node, its successor is coming."""
        manager, drained, retiring = self._manager, {}, {}
        jobs = ((pod, job) for pod in pods for job in manager.live_jobs_of_pod[pod.key] if job.targets(pod))
        for pod, job in jobs:
            if not notices.drains(job):
                continue
            node, since = manager.nodes.get(pod.node_name), self._lacks_room_since(job)
            if node is None or not self._retirements.has(node):
                drained[pod.uid] = since < NEVER
            elif node.terminating:
                retiring[pod.uid] = max(since, self._retirements.deleted_at[node.key])
        return drained, retiring

    def _lacks_room_since(self, job: Job) -> float:
        named = job.status.get("podRef") or {}
        replacement = self._manager.pod(key_of(named.get("namespace", ""), named.get("name", "")), named.get("uid", ""))
        if job.reason == JobReason.UNSCHEDULABLE or (replacement is not None and replacement.unschedulable):
            return (replacement or job).created
        return NEVER

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new is not None and is_ready(old) != new.ready:
            self._changed_at[new.key] = self._manager.now()
            if not new.ready:
                self._failed.add(new.key)
                self._last_failure = self._manager.now()
        elif old is not None and new is None:
            self._changed_at.pop(old.key, None)
            self._failed.discard(old.key)


class SubsetsController(Controller, Generic[R, M]):
    """Reconciles the `objects` by key, and keeps the `memory` of each of their subsets."""

    burst: ClassVar[float]
    """For how many seconds changes gather, so that one pass serves them all."""

    def __init__(self, manager: Manager, objects: Store[R]) -> None:
        super().__init__(manager)
        self._facts = manager.shared(ClusterFacts)
        self.objects, self.slots = objects, self._facts.slots
        self.memory: dict[str, dict[str, M]] = {}
        self._awaiting_room: dict[str, dict[str, M]] = {}

    def start(self) -> None:
        self.objects.subscribe(self._object_changed, replay=True)
        self.manager.pods.subscribe(self._pod_changed)
        self.manager.nodes.subscribe(self._node_changed)
        self.manager.capacity.subscribe(self._node_improved)
        if self._facts.sees_drains:
            self.manager.migration_jobs.subscribe(self._job_changed)

    @abstractmethod
    def pod_changed(self, pod: Pod) -> None:
        """Queue the object that the pod belongs to, if any."""

    def changed(self, key: str) -> None:
        """Queue an object after a change to something that it depends on. This does not cut a back-off short."""
        if self.objects.get(key) is not None and self.queue.state(key) is not State.BACKOFF:
            self.queue.add_after(key, self.burst)

    def remember(self, key: str, memory: dict[str, M]) -> None:
        """Keep a pass's memory. Call it with no `await` since the last was read, or a node's event would be lost."""
        self._awaiting_room.pop(key, None)
        if (latest := self.objects.get(key)) is not None and not latest.terminating:
            self.memory[key] = memory
            if any(each.watch.spec or each.awaits_room for each in memory.values()):
                self._awaiting_room[key] = memory

    def forget(self, gone: R) -> None:
        """Drop all that is kept about an object that is deleted or terminating."""
        self.queue.forget(gone.key)
        self.slots.update(gone.uid)
        self.memory.pop(gone.key, None)
        self._awaiting_room.pop(gone.key, None)

    def _object_changed(self, old: R | None, new: R | None) -> None:
        if new is None or new.terminating:
            for gone in filter(None, (old, new)):
                self.forget(gone)
        elif old is None or old.request != new.request:
            self.queue.add(new.key)
        elif not self.manager.dispatcher.busy(new.uid) and old.stored_status != new.stored_status:
            self.changed(new.key)  # someone else wrote the status

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and (new is None or (old.controller, old.labels) != (new.controller, new.labels)):
            self.pod_changed(old)
        if new is not None:
            self.pod_changed(new)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        def state(node: Node | None) -> object:
            keys = self._facts.notice_taints
            return node and (node.ready, node.terminating, [each for each in node.taints if each.key in keys])

        if (node := new or old) is not None and len(self.objects) and state(old) != state(new):
            for pod in self.manager.pods_on_node[node.key]:
                self.pod_changed(pod)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if (job := new or old) and job.intent.drain and (pod := self.manager.pods.get(job.pod_key)):
            self.pod_changed(pod)

    def _node_improved(self, event: NodeEvent) -> None:
        for key, memory in self._awaiting_room.items():
            for name, subset in memory.items():
                watch = subset.watch.after(event)
                if watch is not subset.watch or (subset.awaits_room and event.opens_for(subset.awaits_room)):
                    memory[name] = replace(subset, watch=watch)
                    self.queue.wake(key, event.cause)

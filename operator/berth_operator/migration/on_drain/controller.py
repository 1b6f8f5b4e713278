"""Watches for the marks of a drain, and creates and deletes the jobs that `decisions` asks for."""

import math
from collections.abc import Collection

from berth_core.apis import surge
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import drains
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import WAIT_BEFORE, Mode
from berth_core.kube import writes
from berth_core.kube.client import ApiError
from berth_core.kube.resources import MIGRATION_JOBS, PODS
from berth_core.objects.namespaces import Namespace
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.runtime.workqueue import Backoff
from berth_core.state import Need
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.framework.retirements import Retirements
from berth_operator.migration.on_drain import decisions
from berth_operator.moves import mode_choice
from berth_operator.moves.filters import Filters

LOOK_AGAIN = 10.0  # seconds until a pod that cannot surge is checked again, as its Deployment may change
_NEXT_SLOT = 2.0
_WATCH_LAG = 3.0


class OnDrainController(Controller):
    """Reconciles nodes. It runs even while `onDrain` is off, to withdraw the jobs that it made when it was on."""

    name, needs = "drained_nodes", (Need.MIGRATION_JOBS, Need.OWNERS, Need.NAMESPACES)
    error_backoff = Backoff()

    def __init__(self, manager: Manager, settings: MigrationSettings, notice_taints: Collection[str] = ()) -> None:
        super().__init__(manager)
        self._settings, self._owners, self._notice_taints = settings, manager.owners, notice_taints
        self._filters = Filters(settings, manager.namespace, manager.now)
        self._namespaces, self._jobs = manager.namespaces, manager.migration_jobs
        self._drains = self._jobs.index(lambda job: (job.pod_key.partition("/")[0],) if _of_berth_drain(job) else ())
        self._ours = self._jobs.index(lambda job: (node, True) if (node := _marked_node(job)) else ())
        """This controller's jobs by their node's name, and all of them under True."""
        self._retirements = manager.shared(Retirements)
        if settings.on_drain.enabled:
            self._retirements.read_claims()
        self._started: dict[str, float] = {}
        """When each node last got jobs, which the watch may not show yet."""
        self._told: dict[str, str] = {}
        """The reason in each pod's last NotSurged event, by the pod's UID."""

    def start(self) -> None:
        self.watch(self.manager.nodes, self._if_marked)
        self.watch(self._jobs, self._nodes_of)
        self.manager.pods.subscribe(self._pod_changed)
        self._namespaces.subscribe(self._namespace_changed)

    async def reconcile(self, name: str) -> None:
        node, now = self.manager.nodes.get(name), self.manager.now()
        ours_to_move = (pod for pod in self.manager.pods_on_node[name] if node and self._is_ours_to_move(pod, node))
        wanted_off = [pod for pod in ours_to_move if not self._yields(pod)]
        ours = self._ours[name]
        steps = decisions.decide(wanted_off, ours, {job.pod_uid for job in ours if self._has_left(job)}, now)
        if steps.again_at < math.inf:
            self.queue.add_after(name, steps.again_at - now)
        for job in steps.withdraw:
            # The precondition fails if the job has just begun to evict.
            await self.manager.write(writes.delete(MIGRATION_JOBS, job, if_unchanged=True))
        for job in (each for each in ours if node and decisions.need_not_wait(each, node)):
            await self.manager.patch(MIGRATION_JOBS, job, {"metadata": {"annotations": {WAIT_BEFORE: None}}})
        movable = [pod for pod in steps.start if await self._can_surge(pod)]
        if node is None or not movable:
            return
        if not self._take_slot(node, self.manager.now()):
            self.queue.add_after(name, _NEXT_SLOT)
            return
        for pod in movable:
            await self._start(pod, node)

    async def will_start(self, pod: Pod, node: Node) -> bool:
        """Whether the pod, which has no unfinished job, is about to get one."""
        has_had_one = any(job.pod_uid == pod.uid for job in self._ours[node.key])
        return not has_had_one and self._is_ours_to_move(pod, node) and not await self._why_no_job(pod)

    def is_departing(self, pod: Pod, node: Node) -> bool:
        return decisions.is_departing(pod, self._retirements.notices(node, self._notice_taints))

    def is_stalled(self, node: Node) -> bool:
        return decisions.is_stalled(node, self._ours[node.key])

    def is_reclaimed(self, node: Node) -> bool:
        return decisions.is_reclaimed(node, retired=self._retirements.has(node))

    def _take_slot(self, node: Node, now: float) -> bool:
        """Whether the node's pods may move now. It does not await, or two nodes could take the last slot."""
        settings = self._settings.on_drain
        self._started = {name: at for name, at in self._started.items() if now < at + _WATCH_LAG}
        busy = {_marked_node(job) for job in self._ours[True] if decisions.takes_a_slot(job, now)} | {*self._started}
        exempt = node.key in busy or decisions.is_being_removed(node, settings)
        if not exempt and 0 < settings.max_nodes <= len(busy):
            return False
        self._started[node.key] = now
        return True

    async def _can_surge(self, pod: Pod) -> bool:
        """Whether the pod can surge. If not, an event says why."""
        if why := await self._why_no_job(pod):
            self.queue.add_after(pod.node_name, LOOK_AGAIN)
            if self._told.get(pod.uid) != why:
                self._told[pod.uid] = why
                self.manager.events.normal(PODS, pod, "NotSurged", f"left to whoever drains {pod.node_name}: {why}")
        return not why

    async def _start(self, pod: Pod, node: Node) -> None:
        document = decisions.document(pod, node, self._settings, reclaimed=self.is_reclaimed(node))
        write = writes.create(MIGRATION_JOBS, document)
        if (error := (await self.manager.dispatcher.submit(write)).error) and error.reason != "AlreadyExists":
            raise error

    async def _why_no_job(self, pod: Pod) -> str | None:
        try:
            workload = await self._owners.find(pod)
        except (ApiError, ValueError) as error:  # raising would block the node's other pods
            return f"its workload cannot be read: {error}"
        return mode_choice.why_no_surge(pod, workload) or self._filters.refusal(
            pod, workload, Mode.SURGE_FIRST, decisions.INTENT
        )

    def _is_marked(self, node: Node) -> bool:
        return self._settings.on_drain.enabled and decisions.is_marked(node, self._settings.on_drain)

    def _is_ours_to_move(self, pod: Pod, node: Node) -> bool:
        jobs = [job for job in self.manager.live_jobs_of_pod[pod.key] if job.targets(pod)]
        if not (self._settings.on_drain.enabled and decisions.opts_in(self._namespaces.get(pod.namespace))):
            return False
        wanted = self._is_marked(node) and decisions.is_wanted_off(pod, node) and not self.is_departing(pod, node)
        return all(map(_marked_node, jobs)) and (wanted or any(map(decisions.outlasts_mark, jobs)))

    def _yields(self, pod: Pod) -> bool:
        """Whether a drain is moving a sibling, and needs the `maxSurge` slot and the room that this pod's job keeps."""
        if not decisions.waits_for_drainer(pod, self._settings):
            return False
        moving = (self.manager.pods.get(job.pod_key) for job in self._drains[pod.namespace])
        if yields := any(each and surge.controller_of(each) == surge.controller_of(pod) for each in moving):
            self.queue.add_after(pod.node_name, LOOK_AGAIN)
        return yields

    def _has_left(self, job: Job) -> bool:
        pod = self.manager.pods.get(job.pod_key)
        return pod is None or pod.uid != job.pod_uid or pod.terminating

    def _if_marked(self, node: Node | None) -> list[str]:
        return [node.key] if node is not None and self._is_marked(node) else []

    def _nodes_of(self, job: Job) -> list[str]:
        """The node for which this controller made the job, or else the marked nodes of its pod and its siblings."""
        if name := _marked_node(job):
            return [name]
        pod = self.manager.pods.get(job.pod_key)
        if pod is None or not self._settings.on_drain.enabled:
            return []
        owner = surge.controller_of(pod) if _of_berth_drain(job) and job.waiting else None
        concerned = [pod, *(self._owners.pods_under(pod.namespace, owner.uid) if owner else ())]
        return [name for each in concerned for name in self._if_marked(self.manager.nodes.get(each.node_name))]

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is not None:
            for name in self._if_marked(self.manager.nodes.get(new.node_name)):
                self.queue.add(name)
        elif old is not None:
            self._told.pop(old.uid, None)

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if decisions.opts_in(old) != decisions.opts_in(new):
            for node in filter(self._is_marked, self.manager.nodes.values()):
                self.queue.add(node.key)


def _of_berth_drain(job: Job) -> bool:
    return job.live and job.intent.drain and not _marked_node(job)


def _marked_node(job: Job) -> str:
    return job.annotations.get(drains.MARKED_NODE, "")

"""Watches for the marks of a drain, and creates and deletes the jobs that `decisions` asks for."""

import math
import time

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.on_drain import OPT_IN
from berth_core.apis.podmigrationjob import drains
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import Mode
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
from berth_operator.migration.on_drain import decisions
from berth_operator.moves import mode_choice
from berth_operator.moves.filters import Filters

_LOOK_AGAIN = 10.0  # at a pod that cannot surge, since its Deployment or its claims may change


class OnDrainController(Controller):
    """Reconciles nodes. It runs even while `onDrain` is off, to withdraw the jobs that it made when it was on."""

    name, needs = "drained_nodes", (Need.MIGRATION_JOBS, Need.OWNERS, Need.NAMESPACES)
    error_backoff = Backoff()

    def __init__(self, cluster: Manager, settings: MigrationSettings) -> None:
        super().__init__(cluster)
        self._cluster, self._settings, self._owners = cluster, settings, cluster.owners
        self._filters = Filters(settings, cluster.namespace)
        self._namespaces, self._jobs = cluster.namespaces, cluster.migration_jobs
        self._marked = cluster.nodes.index(lambda node: (True,) if self._is_marked(node) else ())
        self._ours = self._jobs.index(lambda job: (node,) if (node := _marked_node(job)) else ())
        self._told: dict[str, str] = {}
        """By pod UID, why it does not surge, as its last event said."""

    def start(self) -> None:
        self._cluster.nodes.subscribe(self._node_changed, replay=True)
        self._jobs.subscribe(self._job_changed, replay=True)
        self._cluster.pods.subscribe(self._pod_changed)
        self._namespaces.subscribe(self._namespace_changed)

    async def reconcile(self, name: str) -> None:
        node, now = self._cluster.nodes.get(name), time.time()
        wanted_off = [pod for pod in self._cluster.pods_on_node[name] if node and self._is_ours_to_move(pod, node)]
        ours = self._ours[name]
        steps = decisions.decide(wanted_off, ours, {job.pod_uid for job in ours if self._has_left(job)}, now)
        if steps.again_at < math.inf:
            self.queue.add_after(name, steps.again_at - now)
        for job in steps.withdraw:
            # The precondition fails if the job has just begun to evict.
            await self._cluster.write(writes.delete(MIGRATION_JOBS, job, if_unchanged=True))
        for pod in steps.start:
            await self._start(pod)

    async def _start(self, pod: Pod) -> None:
        if why := await self._why_no_job(pod):
            self.queue.add_after(pod.node_name, _LOOK_AGAIN)
            if self._told.get(pod.uid) != why:
                self._told[pod.uid] = why
                self._cluster.events.normal(PODS, pod, "NotSurged", f"left to whoever drains {pod.node_name}: {why}")
            return
        write = writes.create(MIGRATION_JOBS, decisions.document(pod, self._settings))
        if (error := (await self._cluster.dispatcher.submit(write)).error) and error.reason != "AlreadyExists":
            raise error

    async def _why_no_job(self, pod: Pod) -> str | None:
        try:
            workload = await self._owners.find(pod)
        except (ApiError, ValueError) as error:  # raising would hold up the node's other pods
            return f"its workload cannot be read: {error}"
        return mode_choice.why_no_surge(pod, workload) or self._filters.refusal(
            pod, workload, Mode.SURGE_FIRST, decisions.INTENT
        )

    def _is_marked(self, node: Node) -> bool:
        return self._settings.on_drain.enabled and decisions.is_marked(node, self._settings.on_drain)

    def _is_ours_to_move(self, pod: Pod, node: Node) -> bool:
        namespace = self._namespaces.get(pod.namespace)
        opted_in = namespace is not None and namespace.labels.get(OPT_IN) == "enabled"
        taken = any(
            job.pod_uid in ("", pod.uid) for job in self._cluster.live_jobs_of_pod[pod.key] if not _marked_node(job)
        )
        return opted_in and not taken and self._is_marked(node) and decisions.is_wanted_off(pod, node)

    def _has_left(self, job: Job) -> bool:
        pod = self._cluster.pods.get(job.pod_key)
        return pod is None or pod.uid != job.pod_uid or pod.terminating

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        for node in filter(None, (old, new)):
            if self._is_marked(node):
                self.queue.add(node.key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is not None:
            self._node_changed(None, self._cluster.nodes.get(new.node_name))
        elif old is not None:
            self._told.pop(old.uid, None)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if job := new or old:
            if node := _marked_node(job):
                self.queue.add(node)
            else:
                self._pod_changed(None, self._cluster.pods.get(job.pod_key))

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if (old and old.labels.get(OPT_IN)) != (new and new.labels.get(OPT_IN)):
            for node in self._marked[True]:
                self.queue.add(node.key)


def _marked_node(job: Job) -> str:
    return job.annotations.get(drains.MARKED_NODE, "")

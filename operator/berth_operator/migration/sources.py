"""Keeps replacements off the node that their pods leave, whichever scheduler places them."""

import time
from collections import defaultdict

from berth_core.apis import taints
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import JobReason
from berth_core.apis.taints import VACATING
from berth_core.objects import selectors
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.podspec import PodSpec
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.framework.tainter import Tainter


def cannot_be_closed(spec: PodSpec, node: Node) -> bool:
    """Whether the node would take the pod's replacement even with the taint."""
    # An earlier move may have let the pod itself in by a toleration, which its replacement will lack.
    own = tuple(each for each in spec.tolerations if each != VACATING.toleration(node.uid))
    return node.tolerated_by(spec) and selectors.tolerates(own, VACATING.taint(node.uid))


class Sources(Controller):
    """Taints a source node for as long as any job needs it closed, unless a cordon or another taint closes it already.

    A job keeps it closed only by asking in every run. A new leader assumes that all the node's running jobs have asked.
    """

    name, workers = "sources", 4

    def __init__(self, cluster: Manager, fence_seconds: float) -> None:
        super().__init__(cluster)
        self._cluster, self._fence_seconds, self._tainter = cluster, fence_seconds, Tainter(cluster, VACATING)
        self._tainted = cluster.nodes.index(lambda node: () if VACATING.holder(node) is None else (True,))
        self._needed_by: defaultdict[str, set[str]] = defaultdict(set)
        self._asked: set[str] = set()
        self._tainted_at: dict[str, float] = {}

    def start(self) -> None:
        self._cluster.migration_jobs.subscribe(self._job_changed)
        self._cluster.nodes.subscribe(self._node_changed)
        for job in self._cluster.migration_jobs.values():
            if job.running and job.admission and VACATING.holder(self._cluster.nodes.get(job.admission.node)):
                self._needed_by[job.admission.node].add(job.uid)
        for node in self._tainted[True]:
            self.queue.add(node.key)

    async def close(self, job: Job, node_name: str, spec: PodSpec) -> float:
        """Close the node to such a pod. Returns the seconds until every scheduler can be expected to know."""
        node = bare = self._cluster.nodes.get(node_name)
        for kind in taints.ALL:
            bare = bare and kind.removed_from(bare)
        if node is None or bare is None or not bare.tolerated_by(spec) or cannot_be_closed(spec, node):
            return 0.0
        current = self._cluster.migration_jobs.get(job.key)
        if current is None or current.uid != job.uid or not current.running:
            return 0.0  # it has ended during this run, so nothing would open the node again
        self.keep(job)
        self._needed_by[node_name].add(job.uid)
        if VACATING.holder(node) is None:
            await self._tainter.add(node, node.uid)
        now = time.monotonic()
        return max(0.0, self._tainted_at.setdefault(node_name, now) + self._fence_seconds - now)

    def keep(self, job: Job) -> None:
        """Leave the job's source closed, if the job has closed it."""
        self._asked.add(job.uid)

    def run_began(self, job: Job) -> None:
        """Forget what a run that ended in an error has asked for."""
        self._asked.discard(job.uid)

    def run_ended(self, job: Job) -> None:
        """A refused eviction may wait for long, so the node is opened meanwhile."""
        if job.uid not in self._asked or job.reason == JobReason.FAILED_EVICT:
            self._release(job)
        self._asked.discard(job.uid)

    def _release(self, job: Job) -> None:
        self._asked.discard(job.uid)
        node_name = job.admission.node if job.admission else ""
        if job.uid in self._needed_by.get(node_name, ()):
            self._needed_by[node_name].remove(job.uid)
            self.queue.add(node_name)

    async def open_others(self, pod: Pod, source: str) -> None:
        """Let a waiting replacement onto other jobs' sources, or two moves in opposite directions would deadlock."""
        for node in list(self._tainted[True]):
            if node.key != source:
                await self._tainter.tolerate(pod, node.uid)

    async def reconcile(self, node_name: str) -> None:
        if not self._needed_by.get(node_name):
            self._needed_by.pop(node_name, None)
            node = self._cluster.nodes.get(node_name)
            if node is not None and (holder := VACATING.holder(node)) is not None:
                self._tainted_at.pop(node_name, None)
                await self._tainter.remove(node, holder)
                if self._needed_by.get(node_name):  # a job came during the write, and relies on the taint
                    await self._tainter.add(node, holder)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old is not None and (new is None or not new.running):
            self._release(old)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new is not None and VACATING.holder(new) is not None:
            if VACATING.holder(old) is None:
                self.queue.add(new.key)
        elif old is not None:
            self._tainted_at.pop(old.key, None)

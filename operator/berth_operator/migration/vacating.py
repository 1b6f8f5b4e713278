"""Keeps replacements off the node that their pods leave, the *source*, whichever scheduler places them."""

from berth_core.apis import taints
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import JobReason
from berth_core.apis.taints import GO_ON, VACATING
from berth_core.objects import selectors
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.podspec import PodSpec
from berth_operator.framework.locks import NodeLock
from berth_operator.framework.manager import Manager

CLOSED_SECONDS = 10.0
"""How long a source stays closed at a time. A pod may take far longer to stop."""


def cannot_be_closed(spec: PodSpec, node: Node) -> bool:
    """Whether the node would take the pod's replacement even with the taint."""
    # An earlier move may have let the pod itself in by a toleration, which its replacement will lack.
    own = tuple(each for each in spec.tolerations if each != VACATING.toleration(node.uid))
    return node.tolerated_by(spec) and selectors.tolerates(own, VACATING.taint(node.uid))


class VacatingLocks:
    """Locks a source node for as long as any job needs it closed, unless a cordon or another taint closes it already.

    A job keeps it closed only by asking in every run. A new leader assumes that all the node's running jobs have asked.
    """

    def __init__(self, manager: Manager, fence_seconds: float) -> None:
        self._manager = manager
        self._closed: dict[str, str] = {}
        """By job UID, the name of the source that the job needs closed."""
        self._asked: set[str] = set()
        self._closed_again: set[str] = set()
        self._lock = NodeLock(
            manager,
            VACATING,
            fence_seconds,
            lambda name, _: name in self._closed.values(),
            closed_seconds=CLOSED_SECONDS,
        )

    def start(self) -> None:
        self._manager.migration_jobs.subscribe(self._job_changed)
        for job in self._manager.migration_jobs.values():
            if job.running and job.admission and VACATING.owner(self._manager.nodes.get(job.admission.node)):
                self._closed[job.uid] = job.admission.node

    async def close(self, job: Job, node_name: str, spec: PodSpec) -> float:
        """Close the node to pods with this spec. Returns the seconds until the lock has settled."""
        node = self._manager.nodes.get(node_name)
        if node is None or cannot_be_closed(spec, node):
            return 0.0
        if not taints.without(node, VACATING.rivals(node, "", GO_ON)).tolerated_by(spec):
            return 0.0
        current = self._manager.migration_jobs.get(job.key)
        if current is None or current.uid != job.uid or not current.running:
            return 0.0  # it has ended during this run, so nothing would open the node again
        self.keep(job)
        self._closed[job.uid] = node_name
        await self._lock.acquire(node_name, node.uid)
        await self._lock.close(node_name, node.uid)
        return self._lock.settles_in(node_name)

    async def pod_stopped(self, job: Job) -> None:
        """Close the job's source once more, as a StatefulSet or a Job creates the replacement only now."""
        node = self._manager.nodes.get(self._closed.get(job.uid, ""))
        if node is not None and job.uid not in self._closed_again:
            await self._lock.close(node.key, node.uid)
            self._closed_again.add(job.uid)

    def keep(self, job: Job) -> None:
        """Leave the job's source closed, if the job has closed it."""
        self._asked.add(job.uid)

    def run_began(self, job: Job) -> None:
        """Forget what a run that ended in an error has asked for."""
        self._asked.discard(job.uid)

    def run_ended(self, job: Job) -> None:
        """Open the job's source if the run has not asked for it, or if a refused eviction may now wait for long."""
        if job.uid not in self._asked or job.reason == JobReason.FAILED_EVICT:
            self._release(job)
        self._asked.discard(job.uid)

    async def open_others(self, pod: Pod, source: str) -> None:
        """Let a waiting replacement onto other jobs' sources, or two moves in opposite directions would deadlock."""
        for node in list(self._manager.locked_nodes[VACATING]):
            if node.key != source:
                await self._lock.tolerate(pod, node.uid)

    def _release(self, job: Job) -> None:
        self._asked.discard(job.uid)
        self._closed_again.discard(job.uid)
        if node_name := self._closed.pop(job.uid, ""):
            self._lock.release(node_name)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old is not None and (new is None or not new.running):
            self._release(old)

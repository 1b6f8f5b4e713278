"""Keeps node autoscalers from removing either node of a move, which would evict a pod in the middle of it."""

from berth_core.apis.config.on_drain import AUTOSCALER_TAINTS
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import Mode
from berth_core.kube import reading
from berth_core.kube.resources import NODES
from berth_core.objects.nodes import KEEP_MARKS, MOVE_MARKS, Node
from berth_core.objects.records import Document
from berth_core.runtime.store import Store
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager

_LINGER = 2.0  # a drain's next move begins sooner, so its node stays marked throughout


class NodeMarks(Controller):
    """Reconciles nodes. `jobs` is None while migration is off, and it then only removes marks."""

    name, workers = "node_marks", 4

    def __init__(self, manager: Manager, jobs: Store[Job] | None) -> None:
        super().__init__(manager)
        self._jobs, self._moves = jobs, jobs.index(_nodes_of) if jobs is not None else None

    def start(self) -> None:
        self.manager.nodes.subscribe(self._node_changed, replay=True)
        if self._jobs is not None:
            self._jobs.subscribe(self._job_changed, replay=True)

    async def reconcile(self, name: str) -> None:
        if (node := self.manager.nodes.get(name)) is None:
            return
        wanted = bool(self._moves and self._moves[name]) and not _is_being_removed(node)
        if wanted != node.has_move_marks and (found := await reading.whole(self.manager.api, NODES, node)):
            annotations = found.document["metadata"].get("annotations", {})
            patch = {"metadata": {"annotations": marking(annotations) if wanted else unmarking(annotations)}}
            await self.manager.patch(NODES, found.record, patch, if_unchanged=True)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        before, after = _nodes_of(old), _nodes_of(new)
        for name in after - before:
            self.queue.add(name)
        for name in before - after:
            self.queue.add_after(name, _LINGER)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new is None or (old and (old.has_move_marks, old.taints) == (new.has_move_marks, new.taints)):
            return
        if new.has_move_marks or (self._moves and self._moves[new.key]):
            self.queue.add(new.key)


def marking(annotations: Document) -> Document:
    """The annotations that mark a node. They record which marks are Berth's, so that a user's stay."""
    added = [key for key in KEEP_MARKS if key not in annotations]
    ours = [key for key in KEEP_MARKS if key in added or key in annotations.get(MOVE_MARKS, "").split(",")]
    return dict.fromkeys(added, "true") | {MOVE_MARKS: ",".join(ours)}


def unmarking(annotations: Document) -> Document:
    ours = annotations.get(MOVE_MARKS, "").split(",")
    return dict.fromkeys([MOVE_MARKS, *(key for key in KEEP_MARKS if key in ours and annotations.get(key) == "true")])


def _nodes_of(job: Job | None) -> set[str]:
    """The source of a move that is under way, and its destination once it has one."""
    if job is None or job.admission is None or not job.running or job.paused or job.actual_mode is Mode.EVICT_DIRECTLY:
        return set()
    return {name for name in (job.admission.node, job.status.get("nodeName")) if name}


def _is_being_removed(node: Node) -> bool:
    return node.terminating or any(taint.key in AUTOSCALER_TAINTS for taint in node.taints)

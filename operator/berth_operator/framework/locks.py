"""The life cycle of a node lock, which is a temporary taint. `berth_core.apis.taints` has them and their precedence.

    acquire ──> settle (the taint reaches every scheduler) ──> the owner's work ──> release

If the work takes more than seconds, its owner opens the node meanwhile, and may close it again for a moment.

Only the `LockSweeper` removes a taint, and a nomination pod with it. It looks at each one that appears or
that a new leader finds, so none outlasts its owner or its feature.

A merge patch replaces a whole list, and others write taints and tolerations too. So each write reads the object first,
and fails with a conflict if it has changed since.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from berth_core.apis import nominations, taints
from berth_core.apis.taints import CLOSED, OPEN, TemporaryTaint
from berth_core.kube import reading, writes
from berth_core.kube.resources import NODES, PODS
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_core.objects.selectors import Taint
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager


@dataclass
class NodeLock:
    """A feature's means to lock nodes with one kind of taint. A kind for which none is built counts as switched off."""

    manager: Manager
    kind: TemporaryTaint
    settle_seconds: float
    is_needed: Callable[[str, str], bool]
    """Given a node's name and an owner, whether that owner still needs the node locked."""
    longest_seconds: float | None = None
    """After this long a lock is removed even if it is needed."""
    closed_seconds: float | None = None
    """This long after the last `close`, the sweeper opens the node."""
    on_removal: Callable[[], None] = lambda: None

    def __post_init__(self) -> None:
        self._sweeper = self.manager.shared(LockSweeper)
        self._sweeper.locks[self.kind] = self
        self._close_asked: dict[str, float] = {}

    async def acquire(self, node_name: str, owner: str) -> None:
        """Taint the node, unless it is gone or has this kind of lock already, for whichever owner."""
        if (node := self.manager.nodes.get(node_name)) is not None and self.kind.owner(node) is None:
            await _write_taint(self.manager, node, self.kind, None, owner)

    def is_closed(self, node_name: str) -> bool:
        return self.kind.closes(self.manager.nodes.get(node_name))

    async def open(self, node_name: str, owner: str) -> None:
        """Let other pods onto the node, which stays locked for this owner."""
        if (node := self.manager.nodes.get(node_name)) is not None and self.kind.closes(node):
            await _write_taint(self.manager, node, self.kind, owner, owner, OPEN)

    async def close(self, node_name: str, owner: str) -> None:
        """Undo `open`, after which the lock must settle again."""
        if self.closed_seconds:
            self._close_asked[node_name] = self.manager.clock()
        node = self.manager.nodes.get(node_name)
        if node is not None and self.kind.owner(node) == owner and not self.kind.closes(node):
            await _write_taint(self.manager, node, self.kind, owner, owner)

    def age(self, node_name: str) -> float:
        """The seconds since this process saw the node's lock appear or close it again; 0 if it has none."""
        now, locked = self.manager.clock(), self.kind.owner(self.manager.nodes.get(node_name)) is not None
        return now - self._sweeper.since.setdefault((node_name, self.kind), now) if locked else 0.0

    def opens_in(self, node_name: str) -> float:
        """The seconds that are left of `closed_seconds`."""
        since_asked = self.manager.clock() - self._close_asked.get(node_name, -math.inf)
        return (self.closed_seconds or math.inf) - min(self.age(node_name), since_asked)

    def settles_in(self, node_name: str) -> float:
        """The seconds until every scheduler can be expected to know of the node's lock."""
        return max(0.0, self.settle_seconds - self.age(node_name))

    def release(self, node_name: str) -> None:
        """Have the sweeper remove the node's lock, unless it `is_needed`."""
        self._sweeper.queue.add(node_name)

    async def tolerate(self, pod: Pod, owner: str) -> None:
        """Let the pod onto a node that is locked for this owner."""
        if self.kind.toleration(owner) in pod.spec.tolerations:
            return
        found = await reading.whole(self.manager.api, PODS, pod)
        if found and (patch := self.toleration_patch(found.document, owner)):
            await self.manager.patch(PODS, found.record, patch, if_unchanged=True)

    def toleration_patch(self, pod: Document, owner: str) -> Document:
        """The patch that adds the toleration to a pod; empty if the pod has it."""
        listed, added = pod["spec"].get("tolerations", []), msgspec.to_builtins(self.kind.toleration(owner))
        return {} if added in listed else {"spec": {"tolerations": [*listed, added]}}


class LockSweeper(Controller):
    """Removes each lock that its owner no longer needs, or whose feature is switched off. The keys are node names."""

    name, workers = "sources", 4  # a released metric label

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self.locks: dict[TemporaryTaint, NodeLock] = {}
        self.since: dict[tuple[str, TemporaryTaint], float] = {}
        self._nominations = manager.pods.index(lambda pod: filter(None, [nominations.node_of(pod, manager.namespace)]))

    def start(self) -> None:
        self.manager.nodes.subscribe(self._node_changed, replay=True)
        self.manager.pods.subscribe(self._pod_changed, replay=True)

    async def reconcile(self, name: str) -> None:
        wanted = {nominations.name_for(owner) for owner in taints.locks_on(self.manager.nodes.get(name)).values()}
        for pod in [each for each in self._nominations[name] if each.name not in wanted]:
            await self.manager.write(writes.delete(PODS, pod))
        if (node := self.manager.nodes.get(name)) is None:
            return
        for kind, owner in taints.locks_on(node).items():
            if (lock := self.locks.get(kind)) is None:
                await _write_taint(self.manager, node, kind, owner, None)
            elif not lock.is_needed(name, owner):
                self.since.pop((name, kind), None)  # whoever needs it during the write must let it settle again
                await _write_taint(self.manager, node, kind, owner, None)
                lock.on_removal()
                if lock.is_needed(name, owner):
                    await lock.acquire(name, owner)
            elif lock.closed_seconds and kind.closes(node):
                if (left := lock.opens_in(name)) > 0:
                    self.queue.add_after(name, left)
                else:
                    await lock.open(name, owner)
            elif lock.longest_seconds and (left := lock.longest_seconds - lock.age(name)) > 0:
                self.queue.add_after(name, left)
            elif lock.longest_seconds:
                await _write_taint(self.manager, node, kind, owner, None)
                lock.on_removal()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if name := nominations.node_of(new, self.manager.namespace):
            self.queue.add(name)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        before, after = taints.locks_on(old).items(), taints.locks_on(new).items()
        if (node := new or old) and before != after:
            for kind, _ in before - after:
                self.since.pop((node.key, kind), None)
            self.since |= {(node.key, kind): self.manager.clock() for kind, _ in after - before}
            self.queue.add(node.key)
        for kind, _ in after:
            if new is not None and kind.closes(new) and not kind.closes(old):
                self.since[new.key, kind] = self.manager.clock()
                self.queue.add(new.key)


async def _write_taint(
    manager: Manager, node: Node, kind: TemporaryTaint, old: str | None, new: str | None, effect: str = CLOSED
) -> None:
    """Change the owner of the node's lock, if the API still shows the `old` one. None stands for no lock."""
    if (found := await reading.whole(manager.api, NODES, node)) is None:
        return
    listed, taint = found.document["spec"].get("taints", []), Taint(kind.key, new or "", effect)
    present = next((each for each in listed if each["key"] == kind.key and each["effect"] in (CLOSED, OPEN)), None)
    if (present and present.get("value", "")) == old:
        wanted = [each for each in listed if each is not present] + ([msgspec.to_builtins(taint)] if new else [])
        await manager.patch(NODES, found.record, {"spec": {"taints": wanted or None}}, if_unchanged=True)

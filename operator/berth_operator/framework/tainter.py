"""Writes temporary taints to nodes, and the matching tolerations to pods.

A merge patch replaces a whole list, and others write these lists too. So each write reads the object first, and
fails with a conflict if it has changed since.
"""

import msgspec

from berth_core.apis.taints import TemporaryTaint
from berth_core.kube import reading
from berth_core.kube.resources import NODES, PODS
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_operator.framework.manager import Manager


class Tainter:
    """Puts up and takes down one kind of temporary taint. An object that is gone needs no write."""

    def __init__(self, cluster: Manager, kind: TemporaryTaint) -> None:
        self._cluster, self._kind = cluster, kind

    async def add(self, node: Node, holder: str) -> None:
        """Taint the node, unless it carries this kind of taint already, for whichever holder."""
        if found := await reading.whole(self._cluster.api, NODES, node):
            taint, taints = self._kind.taint(holder), found.document["spec"].get("taints", [])
            if not any((each["key"], each["effect"]) == (taint.key, taint.effect) for each in taints):
                added = [*taints, msgspec.to_builtins(taint)]
                await self._cluster.patch(NODES, found.record, {"spec": {"taints": added}}, if_unchanged=True)

    async def remove(self, node: Node, holder: str) -> None:
        """Remove this holder's taint, and leave another holder's alone."""
        if found := await reading.whole(self._cluster.api, NODES, node):
            taints = found.document["spec"].get("taints", [])
            kept = [each for each in taints if (each["key"], each.get("value", "")) != (self._kind.key, holder)]
            if kept != taints:
                await self._cluster.patch(NODES, found.record, {"spec": {"taints": kept or None}}, if_unchanged=True)

    async def tolerate(self, pod: Pod, holder: str) -> None:
        """Let the pod onto a node that is tainted for this holder."""
        if self._kind.toleration(holder) in pod.spec.tolerations:
            return
        found = await reading.whole(self._cluster.api, PODS, pod)
        if found and (patch := self.toleration_patch(found.document, holder)):
            await self._cluster.patch(PODS, found.record, patch, if_unchanged=True)

    def toleration_patch(self, pod: Document, holder: str) -> Document:
        """The patch that adds the toleration to a pod; empty if it has it."""
        listed, added = pod["spec"].get("tolerations", []), msgspec.to_builtins(self._kind.toleration(holder))
        return {} if added in listed else {"spec": {"tolerations": [*listed, added]}}

"""Which nodes a drain empties, and which of their pods it moves."""

import asyncio
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec

from berth_cli.migration import messages
from berth_core.apis import reservation
from berth_core.errors import BerthError
from berth_core.kube.client import MERGE_PATCH, Api, ApiError
from berth_core.kube.resources import NODES, PODS
from berth_core.objects import pods
from berth_core.objects.nodes import CONSOLIDATED
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, Encoded, seconds
from berth_core.runtime.informer import Informer

_WRITES_AT_ONCE = 16


class DrainedPod(Pod, frozen=True, kw_only=True, gc=False):
    """A pod on a node that is being drained."""

    deleted_at: float
    """Its `deletionTimestamp`, which is when its grace period ends. Infinite unless it is terminating."""


def decode(encoded: Encoded) -> DrainedPod:
    wire = msgspec.json.decode(encoded, type=pods.WirePod)
    deleted_at = seconds(wire.metadata.deletion_timestamp) or math.inf
    return DrainedPod(**msgspec.structs.asdict(pods.from_wire(wire)), deleted_at=deleted_at)


@dataclass(frozen=True, slots=True)
class DrainScope:
    """The nodes of a drain, and which of their pods it waits for."""

    nodes: Sequence[str]
    pod_selector: str = ""
    skip_wait: int = 0
    """`--skip-wait-for-delete-timeout`."""

    def informers(self, api: Api) -> list[Informer[DrainedPod]]:
        """The informers of the drain's pods: one for each node, since a field selector cannot name several."""
        return [Informer(api, PODS, decode, labels=self.pod_selector, fields=_on(node)) for node in self.nodes]

    async def read_pods(self, api: Api) -> list[DrainedPod]:
        """The pods as the API has them now."""
        return [
            decode(item)
            for node in self.nodes
            async for page in api.pages(PODS, labels=self.pod_selector, fields=_on(node))
            for item in page.items or ()
        ]

    def is_overdue(self, pod: DrainedPod) -> bool:
        return 0 < self.skip_wait < time.time() - pod.deleted_at

    def spares(self, pod: DrainedPod) -> str | None:
        """Why the node counts as drained with this pod on it, if it does."""
        return passed_over(pod) or ("it should have ended, and is not waited for" if self.is_overdue(pod) else None)


async def resolve(api: Api, names: Sequence[str], selector: str, which_pods: DrainScope) -> DrainScope:
    """The scope that the arguments name. Raises `BerthError` for a wrong node or selector, before any cordon."""
    found = await find_nodes(api, names, selector)
    covered = replace(which_pods, nodes=tuple(each["metadata"]["name"] for each in found))
    await check_pod_selector(api, covered)
    return covered


async def find_nodes(api: Api, names: Sequence[str], selector: str, *, must_exist: bool = True) -> list[Document]:
    if selector:
        if not (found := await select(api, selector)) and must_exist:
            raise BerthError(f"no node matches {selector!r}: see `kubectl get nodes --show-labels`")
        return found
    named = {name: await api.get(NODES, name) for name in names}
    if must_exist and (missing := [name for name, node in named.items() if node is None]):
        raise BerthError(f"there is no node {missing[0]!r}: see `kubectl get nodes`")
    return list(filter(None, named.values()))


async def select(api: Api, selector: str) -> list[Document]:
    try:
        return await api.documents(NODES, labels=selector)
    except ApiError as error:
        raise BerthError(f"cannot list the nodes that match {selector!r}: {error}") from error


async def check_pod_selector(api: Api, covered: DrainScope) -> None:
    if selector := covered.pod_selector:
        try:
            await api.documents(PODS, labels=selector, fields=_on(covered.nodes[0]))
        except ApiError as error:
            raise BerthError(f"cannot list the pods that match {selector!r}: {error}") from error


async def cordon(api: Api, name: str, *, dry_run: bool = False) -> None:
    """Cordon the node. A cordon of consolidation's becomes the drain's, so that the operator no longer lifts it."""
    body = {"metadata": {"annotations": {CONSOLIDATED: None}}, "spec": {"unschedulable": True}}
    await patch_node(api, name, body, dry_run=dry_run)


async def patch_node(api: Api, name: str, body: Document, *, dry_run: bool = False) -> None:
    """Apply a merge patch to the node, unless it is gone."""
    params = {"dryRun": "All"} if dry_run else None
    try:
        await api.request("PATCH", NODES.path(name), body, params=params, content_type=MERGE_PATCH)
    except ApiError as error:
        if error.status != 404:
            raise BerthError(f"cannot patch node {name!r} {messages.refusal(error)}") from error


async def patch_nodes(api: Api, bodies: Mapping[str, Document]) -> None:
    """Apply each merge patch to the node that its key names, a few at a time."""
    names = list(bodies)
    for first in range(0, len(names), _WRITES_AT_ONCE):
        await asyncio.gather(*(patch_node(api, name, bodies[name]) for name in names[first : first + _WRITES_AT_ONCE]))


def passed_over(pod: Pod) -> str | None:
    """Why a drain leaves the pod alone, if it does."""
    return pods.bound_to_node(pod) or ("finished pod" if pod.finished else None)


def leaves_by_itself(pod: Pod, own_namespace: str) -> bool:
    """Whether the pod needs no job. `own_namespace` is Berth's, where its placeholders are."""
    return pod.terminating or reservation.is_placeholder(pod, own_namespace)


def _on(node: str) -> str:
    return f"spec.nodeName={node}"

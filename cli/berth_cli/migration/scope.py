"""Which nodes a drain empties, and which of their pods it moves."""

from collections.abc import Sequence
from dataclasses import dataclass

from berth_core.apis import reservation
from berth_core.errors import BerthError
from berth_core.kube.client import MERGE_PATCH, Api, ApiError
from berth_core.kube.reading import read_node
from berth_core.kube.resources import NODES, PODS
from berth_core.objects import pods
from berth_core.objects.pods import Pod
from berth_core.runtime.informer import Informer


@dataclass(frozen=True, slots=True)
class DrainScope:
    """The nodes of a drain, all of which exist, and the label selector of its pods."""

    nodes: Sequence[str]
    pod_selector: str = ""

    def informers(self, api: Api) -> list[Informer[Pod]]:
        """The informers of the drain's pods: one for each node, since a field selector cannot name several."""
        return [Informer(api, PODS, pods.decode, labels=self.pod_selector, fields=_on(node)) for node in self.nodes]

    async def read_pods(self, api: Api) -> list[Pod]:
        """The pods as the API has them now."""
        return [
            pods.decode(item)
            for node in self.nodes
            async for page in api.pages(PODS, labels=self.pod_selector, fields=_on(node))
            for item in page.items or ()
        ]


async def resolve(api: Api, names: Sequence[str], selector: str, pod_selector: str) -> DrainScope:
    """The scope that the arguments name. Raises `BerthError` for a wrong node or selector, before any cordon."""
    if selector:
        try:
            names = [each["metadata"]["name"] for each in await api.documents(NODES, labels=selector)]
        except ApiError as error:
            raise BerthError(f"cannot list the nodes that match {selector!r}: {error}") from error
        if not names:
            raise BerthError(f"no node matches {selector!r}: see `kubectl get nodes --show-labels`")
    else:
        for name in names:
            if await api.get(NODES, name) is None:
                raise BerthError(f"there is no node {name!r}: see `kubectl get nodes`")
    if pod_selector:
        try:
            await api.documents(PODS, labels=pod_selector, fields=_on(names[0]))
        except ApiError as error:
            raise BerthError(f"cannot list the pods that match {pod_selector!r}: {error}") from error
    return DrainScope(tuple(dict.fromkeys(names)), pod_selector)


async def cordon(api: Api, name: str) -> bool:
    """Cordon the node. Returns False if it was cordoned already."""
    if (node := await read_node(api, name)) is not None and node.cordoned:
        return False
    try:
        await api.request("PATCH", NODES.path(name), {"spec": {"unschedulable": True}}, content_type=MERGE_PATCH)
    except ApiError as error:
        raise BerthError(f"cannot cordon node {name!r} ({error}): check this user's RBAC") from error
    return True


def passed_over(pod: Pod) -> str | None:
    """Why a drain leaves the pod alone, if it does."""
    return pods.bound_to_node(pod) or ("finished pod" if pod.finished else None)


def leaves_by_itself(pod: Pod, own_namespace: str) -> bool:
    """Whether the pod needs no job. `own_namespace` is Berth's, where its placeholders are."""
    return pod.terminating or reservation.is_placeholder(pod, own_namespace)


def _on(node: str) -> str:
    return f"spec.nodeName={node}"

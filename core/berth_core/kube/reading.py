"""Reads objects straight from the API server, for decisions that must not rest on an informer, which may lag."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from berth_core.kube.client import Api, ApiError
from berth_core.kube.resources import NODES, PODS, VOLUME_CLAIMS, VOLUMES, IllegalNameError, Resource
from berth_core.objects import nodes, pods
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, Encoded, Record, from_document, identify, key_of
from berth_core.objects.selectors import NodeSelector
from berth_core.runtime import informer
from berth_core.runtime.store import R, Store


async def read_pod(api: Api, key: str, uid: str) -> Pod | None:
    """The pod as it is now. None if it is gone, or if `uid` is given and differs."""
    found = await api.get(PODS, key)
    pod = from_document(pods.decode, found) if found else None
    return pod if pod is not None and uid in ("", pod.uid) else None


async def read_node(api: Api, name: str) -> Node | None:
    found = await api.get(NODES, name)
    return from_document(nodes.decode, found) if found else None


class Whole(NamedTuple):
    """A complete object as the API has it now. `record` has its present version, for a compare-and-swap."""

    record: Record
    document: Document


async def whole(api: Api, resource: Resource, record: Record) -> Whole | None:
    """Read the complete object behind a record, which keeps too little to copy it or to edit its lists.

    None if it is gone.
    """
    document = await api.get(resource, record.key)
    if document is None or document["metadata"]["uid"] != record.uid:
        return None
    return Whole(Record(key=record.key, uid=record.uid, version=int(document["metadata"]["resourceVersion"])), document)


async def newest_version(api: Api, resource: Resource, namespace: str, labels: str) -> int:
    """The highest resourceVersion among the objects that match now. An informer that has reached it knows them all."""
    pages = api.pages(resource, namespace, labels=labels)
    return max([identify(item).version async for page in pages for item in page.items or ()], default=0)


class ClaimedVolume(NamedTuple):
    """Whether a PersistentVolumeClaim exists, and the volume that it is bound to."""

    claim_exists: bool
    volume: Document | None = None
    """The PersistentVolume, if the claim has one yet."""

    @property
    def nodes(self) -> NodeSelector | None:
        """A selector of the nodes that can mount the volume. None if all can."""
        required = (self.volume["spec"].get("nodeAffinity") or {}).get("required") if self.volume else None
        return msgspec.convert(required, NodeSelector) if required else None


def claim_names(pod: Document) -> list[str]:
    """The names of the pod's volume claims that a replacement mounts again. Ephemeral ones are made anew."""
    claims = (volume.get("persistentVolumeClaim") or {} for volume in pod["spec"].get("volumes") or ())
    return [claim["claimName"] for claim in claims if claim.get("claimName")]


async def claimed_volume(api: Api, namespace: str, name: str) -> ClaimedVolume:
    """Read a claim and its volume.

    A name that no object can have, which the API server lets a pod give, counts as missing.
    """
    claim = None
    try:
        claim = await api.get(VOLUME_CLAIMS, key_of(namespace, name))
        bound_to = claim["spec"].get("volumeName") if claim else None
        return ClaimedVolume(claim is not None, await api.get(VOLUMES, bound_to) if bound_to else None)
    except IllegalNameError:
        return ClaimedVolume(claim is not None)


async def claimed_volumes(api: Api, pod: Document) -> list[ClaimedVolume]:
    """Read each volume claim of the pod, and its volume."""
    return [await claimed_volume(api, pod["metadata"]["namespace"], name) for name in claim_names(pod)]


async def listed(
    api: Api, resource: Resource, decode: Callable[[Encoded], R], namespaces: Sequence[str] = ("",), fields: str = ""
) -> Store[R]:
    """A store filled by one list of these namespaces or fields. For a whole resource, use `ClusterState`."""
    return await fill(api, Store(resource, decode), namespaces, fields)


async def fill(api: Api, store: Store[R], namespaces: Sequence[str], fields: str = "") -> Store[R]:
    """Put the objects of these namespaces or fields into the store. Raises `BerthError` if a list is refused."""
    try:
        for namespace in namespaces:
            async for page in api.pages(store.resource, namespace, fields=fields):
                for item in page.items or ():
                    store.put(item)
    except ApiError as error:
        raise informer.explain(store.resource, error) from error
    return store

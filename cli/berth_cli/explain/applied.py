"""A view of the cluster in which the objects of the user's files count as if they had been applied."""

import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

import msgspec

from berth_cli.explain.manifests import group_of, mapping
from berth_core.errors import BerthError
from berth_core.kube import mergepatch, resources
from berth_core.kube.client import Api, ApiError, Page, decode
from berth_core.kube.resources import Resource
from berth_core.ledger import samples
from berth_core.objects import devices, namespaces, nodes, pdb, quotas, volumes
from berth_core.objects.records import Document, Encoded, from_document, identify, key_of

LIMIT_RANGES = Resource("", "v1", "limitranges", "LimitRange")
SERVICE_ACCOUNTS = Resource("", "v1", "serviceaccounts", "ServiceAccount")
RUNTIME_CLASSES = Resource("node.k8s.io", "v1", "runtimeclasses", "RuntimeClass")
AUTOSCALERS = Resource("autoscaling", "v2", "horizontalpodautoscalers", "HorizontalPodAutoscaler")
NEW_UID = "applied-"
"""The UID of an object that only the files have begins with this."""

# The kinds that bear on where a pod fits, each with the decoder that must be able to read it.
_CLUSTER_WIDE: dict[Resource, Callable[[Encoded], object]] = {
    resources.NODES: nodes.decode,
    resources.NAMESPACES: namespaces.decode,
    resources.TOPOLOGIES: samples.decode,
    resources.VOLUMES: volumes.decode_volume,
    resources.CSI_NODES: volumes.decode_limits,
    resources.RESOURCE_SLICES: devices.decode_slice,
    resources.DEVICE_CLASSES: devices.decode_class,
    resources.PRIORITY_CLASSES: identify,
    RUNTIME_CLASSES: identify,
}
_NAMESPACED: dict[Resource, Callable[[Encoded], object]] = {
    resources.QUOTAS: quotas.decode,
    resources.VOLUME_CLAIMS: volumes.decode_claim,
    resources.RESOURCE_CLAIMS: devices.decode_claim,
    resources.CLAIM_TEMPLATES: devices.decode_template,
    resources.DISRUPTION_BUDGETS: pdb.decode,
    resources.WORKLOAD_SPREADS: identify,
    LIMIT_RANGES: identify,
    SERVICE_ACCOUNTS: identify,
    AUTOSCALERS: identify,
}
_WORKLOADS = (
    resources.DEPLOYMENTS,
    resources.REPLICA_SETS,
    resources.STATEFUL_SETS,
    resources.DAEMON_SETS,
    resources.JOBS,
    resources.UNITED_DEPLOYMENTS,
    Resource("batch", "v1", "cronjobs", "CronJob"),
)
# The cluster fills in parts of their specs, which applying a file leaves as they are.
_MERGED = (resources.NODES, resources.VOLUMES, resources.VOLUME_CLAIMS)
_CUSTOM_GROUPS = (resources.WORKLOAD_SPREADS.group, resources.TOPOLOGIES.group)
_KUBELET_MAX_PODS = "110"


class AppliedApi(Api):
    """Reads through another client, and lays the files' objects over each reply. Nothing is stored in the cluster."""

    def __init__(self, api: Api) -> None:
        self.credentials, self._api = api.credentials, api
        self._objects: dict[Resource, dict[str, Document]] = {}

    async def apply(self, documents: Sequence[Document], default_namespace: str) -> None:
        """Count these objects from now on. Raises `BerthError` for one that cannot be read."""
        decoders = _CLUSTER_WIDE | _NAMESPACED
        known = [*decoders, *_WORKLOADS]
        await self._check_kinds(documents, [each for each in known if each.group not in _CUSTOM_GROUPS])
        for document in documents:
            if (resource := _resource_of(document, known)) is None:
                continue
            own, new = mapping(document, "metadata"), False
            namespace = "" if resource in _CLUSTER_WIDE else str(own.get("namespace") or default_namespace)
            name = str(own.get("name") or "")
            try:
                if resource in decoders:
                    stored = await self._as_stored(resource, namespace, name, document)
                    new = stored["metadata"]["uid"].startswith(NEW_UID)
                    from_document(decoders[resource], stored)
                    self._objects.setdefault(resource, {})[key_of(namespace, name)] = stored
                await self._check_fields(resource, namespace, name, document, whole=new)
            except (ValueError, TypeError) as error:
                raise BerthError(f"cannot read the {resource.kind} {name!r}: {error}") from None

    def from_files(self, resource: Resource, key: str) -> bool:
        return key in self._objects.get(resource, ())

    async def request(self, method: str, path: str, body: object = None, **options: Any) -> bytes:
        return await self._api.request(method, path, body, **options)

    async def get(self, resource: Resource, key: str, subresource: str = "") -> Document | None:
        if self.from_files(resource, key) and not subresource:
            return self._objects[resource][key]
        return await self._api.get(resource, key, subresource)

    async def pages(
        self, resource: Resource, namespace: str = "", *, labels: str = "", fields: str = ""
    ) -> AsyncIterator[Page]:
        own = {} if labels or fields else self._objects.get(resource, {})
        added = [each for each in own.values() if namespace in ("", each["metadata"].get("namespace"))]
        last = msgspec.json.decode(
            msgspec.json.encode({"metadata": {"resourceVersion": "1"}, "items": added}), type=Page
        )
        try:
            async for page in self._api.pages(resource, namespace, labels=labels, fields=fields):
                kept = [item for item in page.items or () if not own or identify(item).key not in own]
                last.metadata = page.metadata
                yield Page(page.metadata, kept)
        except ApiError as error:
            if error.status != 404 or not added:  # its CRD may be among the files
                raise
        yield last

    async def _check_kinds(self, documents: Sequence[Document], built_in: Sequence[Resource]) -> None:
        """Refuse a misspelt kind, whose object would else be passed over."""
        for version, path in {each.api_version: each.discovery_path for each in built_in}.items():
            if stated := [each.get("kind") for each in documents if each.get("apiVersion") == version]:
                with contextlib.suppress(ApiError):  # an older cluster
                    served = [each["kind"] for each in decode(await self.request("GET", path))["resources"]]
                    if wrong := [kind for kind in stated if kind not in (*served, "List", None)]:
                        raise BerthError(f"{version} has no kind {wrong[0]!r}: check its spelling and `apiVersion`")

    async def _check_fields(
        self, resource: Resource, namespace: str, name: str, document: Document, *, whole: bool
    ) -> None:
        """Let the API server find a misspelt field, which would else count as absent. It may refuse to look.

        A `whole` object must also be valid. One that changes an existing object may lack fields.
        """
        if resource.group == "resource.k8s.io" and str(document.get("apiVersion")).endswith(("beta1", "alpha3")):
            raise ValueError(f"write it as {resource.api_version}")
        if document.get("apiVersion") != resource.api_version:
            return
        trial = {key: value for key, value in document.items() if key != "status"} | {"metadata": {"name": name}}
        try:
            params = {"dryRun": "All", "fieldValidation": "Strict"}
            await self.request("POST", resource.collection(namespace), trial, params=params)
        except ApiError as error:
            if (error.status == 400 and "cannot be handled as" in error.message) or (error.status == 422 and whole):
                raise ValueError(error.message) from None

    async def _as_stored(self, resource: Resource, namespace: str, name: str, document: Document) -> Document:
        live, key = None, key_of(namespace, name)
        with contextlib.suppress(ApiError):  # a list that is refused too is named as unknown
            live = await self._api.get(resource, key)
        identity = {"name": name, "namespace": namespace or None, "resourceVersion": "1"}
        if live is None:
            stored: Document = mergepatch.apply(_defaults(resource, name, document), document)
            identity["uid"] = NEW_UID + key
        else:
            kept = live if resource in _MERGED else live | {"spec": {}}
            stored = mergepatch.apply(kept, {part: value for part, value in document.items() if part != "status"})
        if resource == resources.QUOTAS:
            stored["status"] = {"hard": mapping(stored, "spec", "hard")}
        stored["metadata"] = mergepatch.apply(stored.get("metadata"), identity)
        return stored


def _resource_of(document: Document, known: Sequence[Resource]) -> Resource | None:
    kind, group = document.get("kind"), group_of(document)
    return next((each for each in known if each.kind == kind and group in (None, each.group)), None)


def _defaults(resource: Resource, name: str, document: Document) -> Document:
    """What the API server, and for a node its kubelet, would add to a new object."""
    if resource == resources.NAMESPACES:
        return {"metadata": {"labels": {"kubernetes.io/metadata.name": name}}}
    if resource != resources.NODES:
        return {}
    allocatable = {"pods": _KUBELET_MAX_PODS} | mapping(document, "status", "capacity")
    status = {"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]}
    return {"metadata": {"labels": {"kubernetes.io/hostname": name}}, "status": status}

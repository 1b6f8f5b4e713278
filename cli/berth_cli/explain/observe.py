"""What `berth explain` reads from the API. Where the user lacks a right, it goes on with less, and says so."""

import contextlib
import time
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import structs

from berth_cli.doctor.facts import LeaseStatus
from berth_cli.explain.subjects import Subject
from berth_core.errors import BerthError
from berth_core.kube import published, reading
from berth_core.kube.client import Api, ApiError, decode
from berth_core.kube.published import OperatorSettings
from berth_core.kube.resources import LEASES, PODS, Resource
from berth_core.objects import pods
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, from_document
from berth_core.objects.selectors import NodeSelector
from berth_core.runtime.informer import Informer, Reflector
from berth_core.state import ClusterState, Need

_COMMON = ("/api/v1", "/apis/apps/v1", "/apis/batch/v1")


@dataclass(kw_only=True)
class Listing:
    """The cluster as far as the user may see it."""

    cluster: ClusterState
    settings: OperatorSettings
    notes: list[str] = field(default_factory=list)
    sees_nodes: bool = True
    sees_all: bool = True
    """Every pod, node and topology, so that the answer is more than an upper bound."""
    live_leases: list[str] = field(default_factory=list)


async def listing(api: Api, namespace: str) -> Listing:
    """`namespace` is where to list pods if the user may not list them all."""
    settings = await published.discover(api)
    cluster = ClusterState(api, namespace=settings.namespace, scheduler_name=settings.scheduler_name)
    cluster.need(Need.PODS, Need.TOPOLOGIES_IF_ANY, Need.NAMESPACES)
    found = Listing(cluster=cluster, settings=settings)

    def without(what: str) -> None:
        found.sees_all = False
        found.notes.append(f"you may not list {what}")

    if not await _filled(api, cluster.nodes):
        found.sees_nodes = False
        without("nodes, so only the scheduler's own message can say why a pod waits")
    if not await _filled(api, cluster.pods):
        cluster.pods.namespace = namespace
        own = await _filled(api, cluster.pods)
        without(f"pods{' outside ' + namespace if own else ''}, so the nodes may have less room than is shown")
    if not await _filled(api, cluster.topologies):
        without("NodeResourceTopologies, so NUMA zones are not checked")
    await _filled(api, cluster.namespaces)
    with contextlib.suppress(ApiError):
        leases = await api.documents(LEASES, fields="metadata.namespace!=kube-node-lease")
        found.live_leases = [each["metadata"]["name"] for each in leases if LeaseStatus.read(each).owned(time.time())]
    return found


async def _filled(api: Api, informer: Informer[Any]) -> bool:
    """List once. False if that is forbidden."""
    try:
        await Reflector(api, [informer]).list_once()
    except BerthError as error:
        if isinstance(error.__cause__, ApiError) and error.__cause__.status == 403:
            return False
        raise
    return True


async def resource_named(api: Api, spelling: str) -> Resource | None:
    """The namespaced resource that kubectl knows by this kind, plural or short name, with or without its group."""
    name, _, group = spelling.lower().partition(".")
    groups = decode(await api.request("GET", "/apis"))["groups"]
    paths = dict.fromkeys([*_COMMON, *(f"/apis/{each['preferredVersion']['groupVersion']}" for each in groups)])
    for path in paths:
        served_group, _, version = path.split("/", 2)[2].rpartition("/")
        if not served_group.startswith(group):
            continue
        with contextlib.suppress(ApiError):  # an extension server that is down
            for each in decode(await api.request("GET", path))["resources"]:
                spellings = (each["name"], each["kind"].lower(), *(each.get("shortNames") or ()))
                if each["namespaced"] and "/" not in each["name"] and name in spellings:
                    return Resource(served_group, version, each["name"], each["kind"])
    return None


async def as_created(api: Api, subject: Subject, namespace: str) -> tuple[Pod, list[str]]:
    """The pod with its defaults, overhead and injected containers, by a dry run; and notes for the user."""
    name, notes = subject.name, []
    # A generated name, since the pod may exist already.
    trial = subject.pod | {"metadata": subject.pod["metadata"] | {"generateName": "explain-"}}
    try:
        params = {"dryRun": "All", "fieldValidation": "Strict"}
        stored = msgspec.json.decode(await api.request("POST", PODS.collection(namespace), trial, params=params))
    except ApiError as error:
        if error.status in (400, 422):
            raise BerthError(f"the API server would refuse the pod {name!r}: {error}") from None
        stored = trial
        notes.append(f"the pod is taken as written, without the cluster's defaults, since a dry run failed: {error}")
    except TypeError as error:
        raise BerthError(f"the pod {name!r} has a value that JSON cannot hold ({error}): quote it") from None
    stored["metadata"] |= {"name": name, "namespace": namespace}
    try:
        return structs.replace(from_document(pods.decode, stored), created=time.time()), notes
    except ValueError as error:
        raise BerthError(f"cannot read the pod {name!r}: {error}") from None


async def volumes(api: Api, pod: Document, namespace: str) -> tuple[list[NodeSelector], list[str]]:
    """The node affinity of the pod's bound volumes, and a note for each claim that has none to check."""
    selectors, notes = [], []
    for name in reading.claim_names(pod):
        try:
            found = await reading.claimed_volume(api, namespace, name)
        except ApiError as error:
            notes.append(f"the volume of the claim {name} is not checked: {error}")
            continue
        if found.volume is None:
            lack = "has no volume yet" if found.claim_exists else "does not exist"
            notes.append(f"the claim {name} {lack}, and is not checked")
        elif found.nodes is not None:
            selectors.append(found.nodes)
    return selectors, notes

"""What `berth explain` reads from the API. Where the user lacks a right, it goes on with less, and says so."""

import contextlib
import time
from dataclasses import dataclass, field

from berth_cli.doctor.facts import LeaseStatus
from berth_cli.explain.applied import AUTOSCALERS
from berth_cli.explain.manifests import count, group_of, mapping
from berth_cli.explain.subjects import Subject
from berth_core.apis.workloadspread import records
from berth_core.errors import BerthError
from berth_core.kube import published
from berth_core.kube.client import Api, ApiError, decode
from berth_core.kube.published import OperatorSettings
from berth_core.kube.resources import LEASES, NODES, PODS, TOPOLOGIES, VOLUME_CLAIMS, WORKLOAD_SPREADS, Resource
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, key_of
from berth_core.state import ClusterState
from berth_operator.offline import Simulation, SimulationBuilder

_COMMON = ("/api/v1", "/apis/apps/v1", "/apis/batch/v1")


@dataclass(kw_only=True)
class Listing:
    """The cluster as far as the user may see it."""

    cluster: ClusterState
    settings: OperatorSettings
    simulation: Simulation
    notes: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    """What is unknown of every pod, beyond what the simulation names."""
    sees_nodes: bool = True
    sees_all: bool = True
    """Every pod, node and topology, so that the answer is more than an upper bound."""
    live_leases: list[str] = field(default_factory=list)


async def listing(api: Api, namespace: str) -> Listing:
    """`namespace` is where to list pods if the user may not list them all."""
    settings = await published.discover(api)
    cluster = ClusterState(api, namespace=settings.namespace, scheduler_name=settings.scheduler_name)
    builder, refused = cluster.shared(SimulationBuilder), await _forbidden(cluster)
    if PODS in refused:
        cluster.pods.namespace = namespace
        await _forbidden(cluster)
    outside = f" outside {namespace}" if cluster.pods.synced.is_set() else ""
    effects = {
        NODES: "nodes, so only the scheduler's own message can say why a pod waits",
        PODS: f"pods{outside}, so the nodes may have less room than is shown",
        TOPOLOGIES: "NodeResourceTopologies, so NUMA zones are not checked",
    }
    found = Listing(
        cluster=cluster,
        settings=settings,
        simulation=await builder.build(),
        notes=[f"you may not list {effect}" for resource, effect in effects.items() if resource in refused],
        unknown=["what the pods of other namespaces take"] if PODS in refused and outside else [],
        sees_nodes=NODES not in refused,
        sees_all=refused.isdisjoint(effects),
    )
    with contextlib.suppress(ApiError):
        leases = await api.documents(LEASES, fields="metadata.namespace!=kube-node-lease")
        found.live_leases = [each["metadata"]["name"] for each in leases if LeaseStatus.read(each).owned(time.time())]
    return found


async def _forbidden(cluster: ClusterState) -> set[Resource]:
    """Fill the stores, and return those that the user may not list. Any other failure is raised."""
    refused = await cluster.list_readable()
    for error in refused.values():
        if not (isinstance(error.__cause__, ApiError) and error.__cause__.status == 403):
            raise error
    return set(refused)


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


async def spread_of(api: Api, subject: Subject, namespace: str) -> Document | None:
    """The WorkloadSpread that targets the subject: the oldest, as for the operator. Raises `ApiError`."""
    if not any(kind == subject.kind and group_of(subject.document) in (None, g) for g, kind in records.TARGET_KINDS):
        return None
    found = [each for each in await _served(api, WORKLOAD_SPREADS, namespace) if _names(each, "targetRef", subject)]
    # One that only the files have is the newest.
    return min(
        found, key=lambda s: (s["metadata"].get("creationTimestamp") or "~", s["metadata"]["name"]), default=None
    )


async def fewest_replicas(api: Api, subject: Subject, namespace: str) -> int:
    """The `minReplicas` of the subject's HorizontalPodAutoscaler, or 0. Raises `ApiError`."""
    found = (each for each in await _served(api, AUTOSCALERS, namespace) if _names(each, "scaleTargetRef", subject))
    return max((count(each["spec"], "minReplicas", 1) for each in found), default=0)


async def _served(api: Api, resource: Resource, namespace: str) -> list[Document]:
    try:
        return await api.documents(resource, namespace)
    except ApiError as error:
        if error.status == 404:
            return []
        raise


def _names(document: Document, reference: str, subject: Subject) -> bool:
    named = mapping(document, "spec", reference)
    return (named.get("kind"), named.get("name")) == (subject.kind, subject.name)


async def unshared_claims(api: Api, pod: Pod) -> list[str]:
    """The pod's volume claims that only one node can mount. Raises `MissingClaim`."""
    unshared = []
    for name in pod.volume_claims:
        with contextlib.suppress(ApiError):  # the simulation names a missing right
            if (claim := await api.get(VOLUME_CLAIMS, key_of(pod.namespace, name))) is None:
                raise MissingClaim(f"the volume claim {name} does not exist")
            if not {"ReadWriteMany", "ReadOnlyMany"}.intersection(mapping(claim, "spec").get("accessModes") or ()):
                unshared.append(name)
    return unshared


class MissingClaim(BerthError):
    """Raised for a pod that mounts a volume claim which does not exist."""

"""Finds a pod's workload: the pod's controller or, behind a ReplicaSet, its Deployment or other owner with a scale.

`workload_reference` names the workload from the pod alone. `Owners` reads it, with its replicas and its other pods.
For `Owners`, all the subsets of a UnitedDeployment are one workload.
"""

import asyncio
import time
from collections.abc import Callable, Collection, Container, Iterable, Mapping
from typing import NamedTuple

from msgspec import structs

from berth_core.apis import surge
from berth_core.apis.uniteddeployment import kinds
from berth_core.apis.uniteddeployment.names import SUBSET
from berth_core.bounded import BoundedDict
from berth_core.kube.client import Api, ApiError, decode
from berth_core.kube.resources import (
    DEPLOYMENTS,
    JOBS,
    MIGRATION_JOBS,
    REPLICA_SETS,
    STATEFUL_SETS,
    VOLUME_CLAIMS,
    IllegalNameError,
    Resource,
)
from berth_core.objects import workloads
from berth_core.objects.pdb import DisruptionBudget
from berth_core.objects.pods import Pod, bound_to_node
from berth_core.objects.records import Owner, Record, from_document, key_of
from berth_core.objects.workloads import Workload, WorkloadObject
from berth_core.pod_groups import PodGroups
from berth_core.runtime.store import Store

WATCHED = (DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS, JOBS)
READ_LASTS = 30.0
_READ_TIMEOUT = 5.0
_MOST_KEPT = 10_000
_SUBSET_KINDS = (DEPLOYMENTS, STATEFUL_SETS)
_BY_KIND = {(resource.api_version, resource.kind): resource for resource in WATCHED}
_KRUISE_KINDS = {
    (each.resource.group, each.resource.kind): each.resource for each in kinds.ALL if each.resource not in WATCHED
}


class WorkloadReference(NamedTuple):
    """Identifies a pod's workload."""

    key: str
    uid: str | None
    """None for a Deployment, whose UID only the ReplicaSet has."""


def workload_reference(pod: Pod) -> WorkloadReference | None:
    """The name of the pod's workload, worked out from the pod alone, so with no right to read ReplicaSets.

    A replacement that is not handed over is no replica, so it has none.
    """
    if (owner := pod.controller) is None or surge.surge_of(pod):
        return None
    if deployment := deployment_key(pod):
        return WorkloadReference(deployment, None)
    return WorkloadReference(key_of(pod.namespace, owner.name), owner.uid)


def deployment_key(pod: Pod) -> str:
    """The key of the Deployment of a pod or a replacement; empty if it has none.

    A Deployment names each ReplicaSet after itself and the pods' label `pod-template-hash`.
    """
    owner, suffix = surge.controller_of(pod), f"-{pod.labels.get('pod-template-hash', '')}"
    if owner is None or owner.kind != REPLICA_SETS.kind or not owner.name.endswith(suffix):
        return ""
    return key_of(pod.namespace, owner.name.removesuffix(suffix))


class NotRead(Exception):
    """Raised when no informer or recent read has the pod's controller. Call `Owners.read` to fetch it."""


class Owners:
    """Finds a pod's workload by its owner references: in the informers, else by asking the API server.

    What the API server said is kept for `READ_LASTS` seconds, as no watch would tell of a change.
    """

    def __init__(
        self,
        api: Api,
        pods: Store[Pod],
        stores: Mapping[Resource, Store[WorkloadObject]],
        clock: Callable[[], float] = time.monotonic,
        *,
        budgets_of: Callable[[Pod], Iterable[DisruptionBudget]] = lambda pod: (),
    ) -> None:
        self._api, self.stores, self._clock, self._budgets_of = api, stores, clock, budgets_of
        # By namespace too, since anyone can name another tenant's object as the owner of their own.
        self._pods = pods.index(lambda pod: _under(pod, pod.controller))
        self._replica_sets = stores[REPLICA_SETS].index(lambda each: _under(each, each.parent))
        self._subsets = [stores[kind].index(lambda each: _under(each, each.united)) for kind in _SUBSET_KINDS]
        self._read: dict[str, tuple[float, WorkloadObject]] = {}
        self._listed = BoundedDict[tuple[str, str], list[WorkloadObject]](_MOST_KEPT)
        """The subsets of UnitedDeployments whose kind of workload is not watched, as last listed."""
        self._claims = BoundedDict[str, tuple[float, str]](_MOST_KEPT)
        self._has_scale = BoundedDict[tuple[str, str], bool](_MOST_KEPT)
        """By namespace and UID, whether a ReplicaSet's `other_owner` had a scale to read when it was last tried."""
        self._reads = asyncio.Semaphore(8)
        self._groups = PodGroups(api, clock)
        self._grouped = pods.index(lambda pod: _under(pod, pod.controller) if pod.spec.pod_group else ())

    def uid(self, pod: Pod) -> str:
        """The UID of the pod's workload, as far as it is known; empty if there is none."""
        if (owner := pod.controller) is None:
            return ""
        found = self.known(pod.namespace, owner)
        if found is not None and (above := self._above(owner, found)) is not None:
            owner, found = above, self.known(pod.namespace, above)
        return found.united.uid if found and found.united else owner.uid

    def controller(self, pod: Pod) -> WorkloadObject | None:
        """The pod's controller or, behind a ReplicaSet, its Deployment or other owner, if that is known."""
        found = self.known(pod.namespace, pod.controller) if pod.controller else None
        above = self._above(pod.controller, found) if pod.controller and found else None
        return self.known(pod.namespace, above) if above else found

    def workload(self, pod: Pod, evicted: Container[str] = ()) -> Workload | None:
        """The pod's workload, from the informers and recent reads. Raises `NotRead` if those do not have it.

        The pods whose UIDs are in `evicted` count as unavailable.
        """
        if (owner := _controller(pod)) is None:
            return None
        direct, found = self.known(pod.namespace, owner), self.controller(pod)
        if direct is None or found is None:
            raise NotRead
        if (other := _other_owner(owner, direct)) and self.known(pod.namespace, other) is None:
            raise NotRead
        return self._workload(owner.kind, direct, found, evicted)

    async def read(self, pod: Pod, evicted: Container[str] = ()) -> Workload | None:
        """The pod's workload, read from the API server, so with the replicas that it wants now."""
        if (owner := _controller(pod)) is None:
            return None
        direct = await self._list_subsets(pod, owner) or await self._fetch(pod.namespace, owner)
        found = await self._fetch(pod.namespace, direct.deployment) if direct.deployment else direct
        if other := _other_owner(owner, direct):
            found = await self._follow(direct, other)
        for key in {key for pair in self._parents(direct, found).values() for key in _claim_keys(*pair)}:
            if self._claims.get(key, (0.0, ""))[0] < self._clock() + READ_LASTS / 2:
                why = await self._why_unshared(key)
                self._claims[key] = self._clock() + READ_LASTS, why
        while self._groups.unread(grouped := self._in_groups(direct, found)):
            await self._groups.read(grouped)
        return self._workload(owner.kind, direct, found, evicted)

    async def find(self, pod: Pod, evicted: Container[str] = ()) -> Workload | None:
        """The pod's workload: from the informers without suspending if they have it, else from the API server."""
        try:
            return self.workload(pod, evicted)
        except NotRead:
            return await self.read(pod, evicted)

    def forget(self, uid: str) -> bool:
        """Drop what was read of the controller with this UID. Returns whether there was anything to drop."""
        return self._read.pop(uid, None) is not None

    def known(self, namespace: str, owner: Owner) -> WorkloadObject | None:
        """The object that an owner reference names, if a store or a recent read has it."""
        resource = resource_of(owner)
        stored = self.stores[resource].get(key_of(namespace, owner.name)) if resource else None
        if stored is not None and stored.uid == owner.uid:
            return stored
        until, read = self._read.get(owner.uid, (0.0, None))
        return read if read and self._clock() < until and read.namespace == namespace else None

    def pods_of(self, controller: Record) -> Collection[Pod]:
        """The pods that the controller owns directly. The result is a live view: copy it before any await."""
        return self.pods_under(controller.namespace, controller.uid)

    def pods_under(self, namespace: str, controller_uid: str) -> Collection[Pod]:
        """The same as `pods_of`, for a controller that is known only by its UID."""
        return self._pods[namespace, controller_uid]

    def replica_sets_of(self, deployment: Record) -> Collection[WorkloadObject]:
        return self._replica_sets[deployment.namespace, deployment.uid]

    def _workload(self, kind: str, direct: WorkloadObject, found: WorkloadObject, evicted: Container[str]) -> Workload:
        parents, united = self._parents(direct, found), found.united
        title = f"{direct.parent.kind if direct.parent and direct.uid != found.uid else kind} {found.key}"
        reasons = [(uid, self._unshared(key)) for uid, pair in parents.items() for key in _claim_keys(*pair)]
        reasons += [(uid, self._miscounted(each)) for uid, (each, _) in parents.items() if uid != found.uid]
        pods = (pod for each, _ in parents.values() for pod in self.pods_of(each))
        if self._groups.unread(grouped := self._in_groups(direct, found)):
            raise NotRead
        return Workload(
            uid=united.uid if united else found.uid,
            title=f"{united.kind} {key_of(found.namespace, united.name)}" if united else title,
            replicas=sum(each.replicas for each in self._members(found)),
            up=workloads.available_uids(surge.replicas(pods), evicted),
            separable_groups=frozenset(pod.spec.pod_group for pod in grouped if not self._groups.in_gang(pod)),
            controllers={uid: member for uid, (_, member) in parents.items()},
            unshared={uid: why for uid, why in reasons if why},
        )

    def _above(self, owner: Owner, direct: WorkloadObject) -> Owner | None:
        """The owner that a ReplicaSet is followed to."""
        other = _other_owner(owner, direct)
        return other if other and self._has_scale.get((direct.namespace, other.uid)) else direct.deployment

    async def _follow(self, replica_set: WorkloadObject, owner: Owner) -> WorkloadObject:
        """The scale of the ReplicaSet's owner, or the ReplicaSet itself if there is none that may be read."""
        try:
            found = await self._fetch(replica_set.namespace, owner)
        except ApiError as error:
            if error.status != 403:
                raise
            found = WorkloadObject(key=key_of(replica_set.namespace, owner.name), uid=owner.uid, version=0, replicas=0)
        self._has_scale[replica_set.namespace, owner.uid] = found.replicas > 0
        # A scale does not tell the strategy, and whatever rolls ReplicaSets out runs two pods at once.
        found = self._remember(structs.replace(found, max_surge=replica_set.max_surge or 1))
        return found if found.replicas else replica_set

    def _miscounted(self, replica_set: WorkloadObject) -> str:
        """Why a budget would miscount during a surge; empty if none would.

        A budget follows a ReplicaSet only to a Deployment. So it would add any other owner's replicas to the
        ReplicaSet's, while that owner controls a replacement.
        """
        if (owner := replica_set.other_owner) is None or (pod := next(iter(self.pods_of(replica_set)), None)) is None:
            return ""
        if budget := next((each for each in self._budgets_of(pod) if each.counts_replicas), None):
            return (
                f"PodDisruptionBudget {budget.key} would count its {owner.kind}'s replicas twice,"
                " unless it had a whole number as minAvailable"
            )
        return ""

    def _in_groups(self, direct: WorkloadObject, found: WorkloadObject) -> list[Pod]:
        """The workload's pods that have a PodGroup."""
        return [pod for uid in self._parents(direct, found) for pod in self._grouped[direct.namespace, uid]]

    def _members(self, found: WorkloadObject) -> list[WorkloadObject]:
        """The objects that make up a workload: `found`, and the other subsets of its UnitedDeployment."""
        keys = _under(found, found.united)
        watched = [each for key in keys for index in self._subsets for each in index[key]]
        subsets = watched or [each for key in keys for each in self._listed.get(key, ())]
        return [found, *(each for each in subsets if each.uid != found.uid)]

    def _parents(
        self, direct: WorkloadObject, found: WorkloadObject
    ) -> dict[str, tuple[WorkloadObject, WorkloadObject]]:
        """By UID, each object that may control one of the application's pods, with the member that it belongs to."""
        parents: dict[str, tuple[WorkloadObject, WorkloadObject]] = {}
        for member in self._members(found):
            # A pod that a Deployment controls itself is a surge's replacement, and no replica yet.
            parents |= {each.uid: (each, member) for each in self.replica_sets_of(member) or (member,)}
        return {direct.uid: (direct, found)} | parents

    def _unshared(self, claim_key: str) -> str:
        until, why = self._claims.get(claim_key, (0.0, ""))
        if until <= self._clock():
            raise NotRead
        return why

    async def _why_unshared(self, claim_key: str) -> str:
        """Why pods on two nodes cannot mount the claim at once; empty if they can."""
        try:
            async with self._reads:
                claim = await self._api.get(VOLUME_CLAIMS, claim_key)
        except IllegalNameError:
            claim = None
        except ApiError as error:
            if error.status != 403:
                raise
            return f"its volume claim {claim_key} may not be read"
        if claim is None:
            return f"its volume claim {claim_key} does not exist"
        modes = claim["spec"].get("accessModes", ())
        # Beside ReadWriteOnce, ReadOnlyMany helps only pods that never write, which the claim does not tell.
        if "ReadWriteMany" in modes or modes == ["ReadOnlyMany"]:
            return ""
        return f"its volume claim {claim_key} is {', '.join(modes)}"

    async def _fetch(self, namespace: str, owner: Owner) -> WorkloadObject:
        key = key_of(namespace, owner.name)
        try:
            async with self._reads:
                found = await self._get(key, owner)
        except IllegalNameError:
            found = None
        except ApiError as error:
            if error.status == 403 and resource_of(owner) is None:
                found = WorkloadObject(key=key, uid="", version=0, replicas=0, unreadable=str(error))
            elif error.status == 404:
                found = None
            else:
                raise
        # Some extension servers leave the UID out of a scale.
        if found is None or found.uid not in ("", owner.uid):
            found = WorkloadObject(key=key, uid="", version=0, replicas=0)
        return self._remember(structs.replace(found, key=key, uid=owner.uid, version=0))

    async def _list_subsets(self, pod: Pod, owner: Owner) -> WorkloadObject | None:
        """The pod's controller, if that is a subset of an OpenKruise kind.

        It is listed, as its scale names no owner.
        """
        resource = _KRUISE_KINDS.get((owner.api_version.partition("/")[0], owner.kind))
        if resource is None or SUBSET not in pod.labels:
            return None
        try:
            async with self._reads:
                documents = await self._api.documents(resource, pod.namespace)
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            return None
        # No watch would tell of a rollout, so none is looked for.
        listed = [structs.replace(from_document(workloads.decode, each), revision="") for each in documents]
        found = next((each for each in listed if each.uid == owner.uid), None)
        if found is not None and found.united is not None:
            subsets = [self._remember(each) for each in listed if each.united == found.united]
            self._listed[pod.namespace, found.united.uid] = subsets
            return found
        return None

    def _remember(self, found: WorkloadObject) -> WorkloadObject:
        now = self._clock()
        self._read.pop(found.uid, None)
        while self._read and self._read[oldest := next(iter(self._read))][0] <= now:
            del self._read[oldest]
        self._read[found.uid] = (now + READ_LASTS, found)
        return found

    async def _get(self, key: str, owner: Owner) -> WorkloadObject | None:
        if resource := resource_of(owner):
            path = resource.path(key)
        elif resource := await self._discover(owner):
            path = resource.path(key, "scale")
        else:
            return None
        return workloads.decode(await self._api.request("GET", path, timeout=_READ_TIMEOUT))

    async def _discover(self, owner: Owner) -> Resource | None:
        """The resource of the owner's kind, if it has a scale."""
        group, _, version = owner.api_version.rpartition("/")
        path = Resource(group, version, "", owner.kind).discovery_path
        served = decode(await self._api.request("GET", path, timeout=_READ_TIMEOUT)).get("resources") or ()
        named = {each["name"]: each["kind"] for each in served}
        plurals = (name for name, kind in named.items() if kind == owner.kind and f"{name}/scale" in named)
        return next((Resource(group, version, plural, owner.kind) for plural in plurals), None)


def resource_of(owner: Owner) -> Resource | None:
    """The resource of the owner's kind, or None for a kind that Berth does not watch."""
    return _BY_KIND.get((owner.api_version, owner.kind))


def _under(child: Record, owner: Owner | None) -> tuple[tuple[str, str], ...]:
    return ((child.namespace, owner.uid),) if owner else ()


def _other_owner(owner: Owner, direct: WorkloadObject) -> Owner | None:
    """The controller of the ReplicaSet that `owner` names, if that is of a kind which only its scale describes."""
    other = direct.other_owner if resource_of(owner) is REPLICA_SETS else None
    return other if other and resource_of(other) is None else None


def _claim_keys(parent: WorkloadObject, member: WorkloadObject) -> list[str]:
    """The keys of the volume claims that decide whether a ReplicaSet's pods can surge."""
    may_surge = parent.uid != member.uid and parent.replicas
    return [key_of(parent.namespace, name) for name in parent.claims] if may_surge else []


def _controller(pod: Pod) -> Owner | None:
    """The pod's controller, unless that has no replicas to count: a DaemonSet, a node or a placeholder's job."""
    owner = pod.controller
    return None if owner is None or bound_to_node(pod) or owner.kind == MIGRATION_JOBS.kind else owner

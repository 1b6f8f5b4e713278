"""The cluster as one process sees it: shared informers, and the named indexes built on them.

A role keeps the state live with `run`. A command fills it once with `list_once`, and then calls the same code.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from enum import Enum, IntEnum, auto
from functools import cache, cached_property
from itertools import chain
from typing import Any, Self, TypeVar, cast

from berth_core.apis import reservation, taints
from berth_core.apis.podmigrationjob import jobs
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.errors import BerthError
from berth_core.kube import resources
from berth_core.kube.client import Api
from berth_core.kube.resources import Resource
from berth_core.ledger import samples
from berth_core.ledger.samples import Sample
from berth_core.objects import namespaces, nodes, pdb, pods, workloads
from berth_core.objects.namespaces import Namespace
from berth_core.objects.nodes import Node
from berth_core.objects.pdb import DisruptionBudget
from berth_core.objects.pods import Pod
from berth_core.objects.records import Encoded
from berth_core.owners import WATCHED, Owners
from berth_core.reserved_room import ReservedRoom
from berth_core.runtime.informer import Informer, Reflector
from berth_core.runtime.store import Index, R, Store
from berth_core.scheduling.capacity import Capacity
from berth_core.scheduling.interpod import Snapshot

T = TypeVar("T")


class Need(Enum):
    """A shared part of the cluster state. Only what somebody has declared with `ClusterState.need` is read."""

    NODES = auto()
    PODS = auto()
    """With the nodes, and their `capacity`."""
    NAMESPACES = auto()
    DISRUPTION_BUDGETS = auto()
    MIGRATION_JOBS = auto()
    OWNERS = auto()
    """With the pods."""
    TOPOLOGIES = auto()
    TOPOLOGIES_IF_ANY = auto()
    """The same store, which stays empty if the cluster lacks the CRD."""


class _Group(IntEnum):
    """The pods that have required anti-affinity, and those that have required affinity."""

    REPELLING = auto()
    ATTRACTED = auto()


class ClusterState:
    """One store for each kind of record, and the indexes that several features share.

    `namespace` is Berth's own, where its placeholders are. `scheduler_name` is the scheduler that calls the extender.
    An attribute below exists once its `Need` is declared. An index is built on first use, so an unused one is free.
    """

    nodes: Informer[Node]
    pods: Informer[Pod]
    capacity: Capacity
    namespaces: Informer[Namespace]
    disruption_budgets: Informer[DisruptionBudget]
    migration_jobs: Informer[Job]
    owners: Owners
    topologies: Informer[Sample]

    def __init__(self, api: Api, *, namespace: str, scheduler_name: str) -> None:
        self.api, self.namespace, self.scheduler_name = api, namespace, scheduler_name
        self._informers: dict[Hashable, Informer[Any]] = {}
        self._needs: set[Need] = set()
        self._shared: dict[object, object] = {}

    def need(self, *needs: Need) -> None:
        """Declare what the caller reads, before `run` or `list_once`. Order and repeats do not matter."""
        for need in needs:
            if need not in self._needs:
                self._needs.add(need)
                self._provide(need)

    def informer(
        self, resource: Resource, decode: Callable[[Encoded], R], *, label: str = "", optional: bool = False
    ) -> Informer[R]:
        """Declare and return the store of these records, for the objects that carry the key `label`, or for all.

        Its CRD may be missing only if every caller says `optional`.
        """
        key = resource, decode, label
        if key not in self._informers:
            self._informers[key] = self._new_informer(resource, decode, label)
            self._informers[key].optional = True
        self._informers[key].optional &= optional
        return self._informers[key]

    def shared(self, build: Callable[[Self], T]) -> T:
        """The one instance of a class that several features use, built on first request."""
        if build not in self._shared:
            self._shared[build] = build(self)
        return cast(T, self._shared[build])

    def pod(self, key: str, uid: str) -> Pod | None:
        """The pod with this key, unless another pod has taken its name."""
        found = self.pods.get(key)
        return found if found is not None and found.uid == uid else None

    @cached_property
    def locked_nodes(self) -> Index[Node]:
        """The nodes that have a temporary taint: by its kind, by its owner's UID, and by the pair of both."""
        return self.nodes.index(lambda node: [by for lock in taints.locks_on(node).items() for by in (*lock, lock)])

    @cached_property
    def pods_on_node(self) -> Index[Pod]:
        """The pods that have not finished, by their node's name; under the empty name, those that have no node."""
        return self.pods.index(lambda pod: () if pod.finished else (pod.node_name,))

    @cached_property
    def budgets_in_namespace(self) -> Index[DisruptionBudget]:
        return self.disruption_budgets.index(lambda budget: (budget.namespace,))

    def budgets_of(self, pod: Pod) -> list[DisruptionBudget]:
        """The PodDisruptionBudgets that select the pod."""
        return [budget for budget in self.budgets_in_namespace[pod.namespace] if budget.selects(pod)]

    def selected_by(self, budget: DisruptionBudget) -> Iterator[Pod]:
        """The unfinished pods that the budget selects. Take them before any await."""
        return filter(budget.selects, chain(self._placed[budget.namespace], self.pods_on_node[""]))

    def known_budgets_of(self, pod: Pod) -> list[DisruptionBudget]:
        """The same as `budgets_of`, but empty if no feature needs budgets."""
        return self.budgets_of(pod) if Need.DISRUPTION_BUDGETS in self._needs else []

    @cached_property
    def live_jobs_of_pod(self) -> Index[Job]:
        """The PodMigrationJobs that have not ended, by the key of the pod that they name."""
        return self.migration_jobs.index(lambda job: (job.pod_key,) if job.live else ())

    @cached_property
    def reserved_room(self) -> ReservedRoom:
        return ReservedRoom(self.pods, self.nodes, self.namespace)

    def placed_pods(self) -> Snapshot:
        """The pods that affinity and spread rules count. It follows the stores, but for namespaces' labels."""
        return Snapshot(
            nodes=self.nodes.values(),
            node=self.nodes.get,
            namespaces=cache(lambda: {each.key: each.labels for each in self.namespaces.values()}),
            placed_in=self._placed.__getitem__,
            repelling=lambda: self._placed[_Group.REPELLING],
            attracted=lambda: self._placed[_Group.ATTRACTED],
        )

    def placed_pods_now(self) -> Snapshot:
        """The same as `placed_pods`, but a copy, which later changes leave as it is."""
        groups = self._placed.copy()
        return replace(
            self.placed_pods(),
            placed_in=lambda namespace: groups.get(namespace, ()),
            repelling=lambda: groups.get(_Group.REPELLING, ()),
            attracted=lambda: groups.get(_Group.ATTRACTED, ()),
        )

    @cached_property
    def _placed(self) -> Index[Pod]:
        """The pods that occupy a node, by namespace, and also under each `_Group` that they are in."""

        def places(pod: Pod) -> list[str | _Group]:
            if not pod.occupies_node or reservation.is_placeholder(pod, self.namespace):
                return []
            found: list[str | _Group] = [pod.namespace]
            if pod.spec.pod_anti_affinity:
                found.append(_Group.REPELLING)
            if pod.spec.pod_affinity:
                found.append(_Group.ATTRACTED)
            return found

        return self.pods.index(places)

    @property
    def stores(self) -> list[Store[Any]]:
        return list(self._informers.values())

    def ready(self) -> bool:
        return all(store.synced.is_set() for store in self.stores)

    async def synced(self) -> None:
        await asyncio.gather(*(store.synced.wait() for store in self.stores))

    async def run(self) -> None:
        """Keep the informers current until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for reflector in self._reflectors():
                tasks.create_task(reflector.run())

    async def list_once(self) -> None:
        """Fill the informers that are still empty. Raises `BerthError` if a list is refused."""
        await asyncio.gather(*(reflector.list_once() for reflector in self._reflectors()))

    async def list_readable(self) -> dict[Resource, BerthError]:
        """Fill the informers as `list_once` does, but return why each list was refused. Its store stays unsynced."""
        refused = {}

        async def fill(reflector: Reflector) -> None:
            try:
                await reflector.list_once()
            except BerthError as error:
                refused[reflector.resource] = error

        await asyncio.gather(*map(fill, self._reflectors()))
        return refused

    def _provide(self, need: Need) -> None:
        match need:
            case Need.NODES:
                self.nodes = self.informer(resources.NODES, nodes.decode)
            case Need.PODS:
                self.need(Need.NODES)
                self.pods = self.informer(resources.PODS, pods.decode)
                self.capacity = Capacity(self.nodes, self.pods)  # at once, to hear of each pod before anyone else
            case Need.NAMESPACES:
                self.namespaces = self.informer(resources.NAMESPACES, namespaces.decode)
            case Need.DISRUPTION_BUDGETS:
                self.disruption_budgets = self.informer(resources.DISRUPTION_BUDGETS, pdb.decode)
            case Need.MIGRATION_JOBS:
                self.migration_jobs = self.informer(resources.MIGRATION_JOBS, jobs.decode)
            case Need.OWNERS:
                self.need(Need.PODS)
                stores = {resource: self.informer(resource, workloads.decode) for resource in WATCHED}
                self.owners = Owners(self.api, self.pods, stores, budgets_of=self.known_budgets_of)
            case Need.TOPOLOGIES | Need.TOPOLOGIES_IF_ANY:
                optional = need is Need.TOPOLOGIES_IF_ANY
                self.topologies = self.informer(resources.TOPOLOGIES, samples.decode, optional=optional)

    def _new_informer(self, resource: Resource, decode: Callable[[Encoded], R], label: str) -> Informer[R]:
        return Informer(self.api, resource, decode, labels=label)

    def _reflector(self, informers: Sequence[Informer[Any]]) -> Reflector:
        return Reflector(self.api, informers)

    def _reflectors(self) -> list[Reflector]:
        by_resource: dict[Resource, list[Informer[Any]]] = defaultdict(list)
        for informer in self._informers.values():
            if not informer.synced.is_set():
                by_resource[informer.resource].append(informer)
        return [self._reflector(informers) for informers in by_resource.values()]

"""Keeps the one plan for all moves, under way and waiting, as the cluster changes."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from berth_core import owners, podspec
from berth_core.apis import reservation, surge, taints
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.jobs import Job, JobAdmission
from berth_core.apis.podmigrationjob.names import Mode
from berth_core.kube import reading
from berth_core.kube.resources import PODS
from berth_core.objects import pods
from berth_core.objects.pods import Pod
from berth_core.objects.records import key_of
from berth_core.state import ClusterState, Need
from berth_operator.moves.filters import Filters
from berth_operator.moves.ordering import Candidate
from berth_operator.moves.outlook import NO_OBSTACLE, Outlook
from berth_operator.simulation import plans, time_slices
from berth_operator.simulation.attempts import Circumstances, Move
from berth_operator.simulation.builder import SimulationBuilder
from berth_operator.simulation.missing_pods import MissingPods
from berth_operator.subsets.contract import SubsetFailovers


class MovePlanner:
    """Plans a node for each move, given all the others. Get it with `cluster.shared`.

    Arbitration has it `plan` before each round, and a running job asks for its node with `node_for`.
    """

    def __init__(self, cluster: ClusterState) -> None:
        cluster.need(Need.MIGRATION_JOBS, Need.OWNERS)
        self._cluster, self.builder = cluster, cluster.shared(SimulationBuilder)
        self._running = cluster.migration_jobs.index(lambda job: (None,) if job.running else ())
        self._replacements = cluster.pods.index(_by_job)
        self._missing = MissingPods(cluster.owners)
        self._one_at_a_time, self._begun = asyncio.Lock(), 0
        self._filters = Filters(MigrationSettings(), cluster.namespace)
        self._waiting: Sequence[Candidate] = ()
        self._admitted: Mapping[str, JobAdmission] = {}
        self._outlooks: dict[str, Outlook] = {}
        """By pod UID."""
        self._elsewhere: dict[str, dict[str, Pod]] = {}
        """By pod UID, its replacement in each other subset. It is asked for once a pod's own subset has no node."""
        self._may_improve = False
        self._told: set[str] = set()
        """The UIDs of the pods whose jobs have asked for their node since the last plan."""

    async def plan(
        self,
        waiting: Sequence[Candidate],
        filters: Filters,
        admitted: Mapping[str, JobAdmission] | None = None,
        cordoned: Collection[str] = (),
    ) -> list[Candidate]:
        """The waiting jobs, each with its outlook.

        `admitted` are the jobs that have started but are not stored as running yet. `cordoned` nodes count as such.
        """
        async with self._one_at_a_time:
            self._waiting, self._filters, self._admitted = waiting, filters, admitted or {}
            await self._replan(cordoned)
        return [replace(c, outlook=self._outlooks.get(c.pod.uid, NO_OBSTACLE)) if c.pod else c for c in waiting]

    def follow(self, changed: Callable[[], None]) -> None:
        """Have `changed` called whenever a waiting job's outlook may have become better."""

        def if_it_matters(*_: object) -> None:
            if self._may_improve:
                changed()

        def pod_changed(old: Pod | None, new: Pod | None) -> None:
            if old is None or new is None or _counted_fields(old) != _counted_fields(new):
                if_it_matters()

        self._cluster.capacity.subscribe(if_it_matters)
        self._cluster.pods.subscribe(pod_changed)
        self._missing.follow(if_it_matters)
        for store in self.builder.stores:
            store.subscribe(if_it_matters)

    async def node_for(self, job: Job, pod: Pod) -> str:
        """The node planned for the replacement of a running job's pod. Empty if none is in view."""
        planned = self._outlooks.get(pod.uid, NO_OBSTACLE).node
        node = self.builder.snapshots.node(planned) if planned else None
        if pod.uid in self._told or node is None or not node.admits(pod):
            asked_after = self._begun
            async with self._one_at_a_time:
                if self._begun == asked_after:  # else a plan that began since will do
                    await self._replan(())
        self._told.add(pod.uid)
        return self._outlooks.get(pod.uid, NO_OBSTACLE).node

    def explained(self, job: Job, message: str) -> str:
        """The message of a job whose replacement has no node, led by what the latest plan found to be missing."""
        obstacle = self._outlooks.get(job.pod_uid, NO_OBSTACLE).obstacle
        return f"{obstacle}; {message}" if obstacle else message

    async def _replan(self, cordoned: Collection[str]) -> None:
        self._begun += 1
        self._may_improve = True  # by a change that comes while this plan is made
        simulation = await self.builder.build(cordoned)
        moves = {move.pod.uid: move for move in reversed([*self._started(), *self._still_waiting()])}
        kept = {uid: outlook.node for uid, outlook in self._outlooks.items() if outlook.node}
        locked = {node.key for node in self._cluster.locked_nodes[taints.RESERVED]}
        limited = {quota.namespace for quota in self.builder.quotas.values()}
        missing = self._missing.among(limited.intersection(move.pod.namespace for move in moves.values()))
        given = Circumstances(
            filters=self._filters,
            scheduler_name=self._cluster.scheduler_name,
            kept=kept,
            locked=locked,
            missing=missing,
        )
        is_new = any(uid not in self._outlooks for uid in moves)
        expected = list(self._expected(moves)) if is_new and not cordoned else []
        if expected:
            found = await time_slices.result(plans.plan(simulation, [*moves.values(), *expected], given))
            kept = {move.pod.uid: found[move.key].node for move in (*moves.values(), *expected)}
        given = replace(given, kept=kept)
        found = await time_slices.result(plans.plan(simulation, self._with_subsets(moves.values()), given))
        if await self._ask_spreads([move.pod for move in moves.values() if found[move.key].obstacle]):
            found = await time_slices.result(plans.plan(simulation, self._with_subsets(moves.values()), given))
        self._elsewhere = {uid: each for uid, each in self._elsewhere.items() if uid in moves}
        self._outlooks = {uid: found[move.key] for uid, move in moves.items()}
        self._may_improve = any(
            each.obstacle or each.after or each.lets_pass or each.quotas for each in self._outlooks.values()
        )
        self._told &= moves.keys()

    def _with_subsets(self, moves: Iterable[Move]) -> list[Move]:
        known = self._elsewhere
        return [replace(m, elsewhere=[*known[m.pod.uid].values()]) if known.get(m.pod.uid) else m for m in moves]

    async def _ask_spreads(self, homeless: Iterable[Pod]) -> bool:
        """Learn to which subsets these pods may fail over. Returns whether that is news for any of them."""
        is_news, promised = False, defaultdict[object, list[str]](list)
        for pod in homeless:
            if not self._elsewhere.get(pod.uid):
                self._elsewhere[pod.uid] = await _elsewhere(self._cluster, pod, promised[pod.controller])
                is_news |= bool(self._elsewhere[pod.uid])
            promised[pod.controller] += [*self._elsewhere[pod.uid]][:1]
        return is_news

    def _started(self) -> Iterator[Move]:
        cluster = self._cluster
        admitted = ((cluster.migration_jobs.get(key), admission) for key, admission in self._admitted.items())
        starting = [(job, admission) for job, admission in admitted if job is not None and job.waiting]
        for job, admission in (*((job, job.admission) for job in self._running[None]), *starting):
            pod = cluster.pod(admission.pod, admission.uid) if admission else None
            if admission is None or pod is None or pod.terminating or not pod.occupies_node:
                continue
            if admission.mode is Mode.SURGE_FIRST:
                named = job.status.get("podRef") or {}
                shown = cluster.pod(key_of(pod.namespace, named.get("name", "")), named.get("uid", ""))
                found = filter(None, (*self._replacements[pod.namespace, job.uid], shown))
                new = next((each for each in found if each.active), None)
            else:
                new = cluster.pods.get(key_of(cluster.namespace, reservation.placeholder_name(job.uid)))
            target = job.annotations.get(names.TARGET_NODE, "")
            candidate = Candidate(
                key=job.key, mode=admission.mode, pod=pod, workload=None, intent=job.intent, target=target
            )
            yield Move(pod=pod, candidate=candidate, started=True, replacement=new)

    def _still_waiting(self) -> Iterator[Move]:
        for each in self._waiting:
            pod = self._cluster.pod(each.pod.key, each.pod.uid) if each.pod else None
            if pod is not None and pod.occupies_node and not pod.terminating:
                yield Move(pod=pod, candidate=replace(each, outlook=NO_OBSTACLE))

    def _expected(self, moves: Mapping[str, Move]) -> Iterator[Move]:
        """The other pods on cordoned nodes, during a drain. It creates their jobs one by one, and a large pod's may
        come last, so the first plan leaves room for them."""
        cluster = self._cluster
        if (like := next((move.candidate for move in moves.values() if move.candidate.intent.drain), None)) is None:
            return
        for node in cluster.nodes.values():
            for pod in cluster.pods_on_node[node.key] if node.cordoned else ():
                if not (pod.uid in moves or pod.terminating or pods.bound_to_node(pod)):
                    candidate = Candidate(
                        key=pod.key, mode=Mode.EVICT_DIRECTLY, pod=pod, workload=None, intent=like.intent
                    )
                    yield Move(pod=pod, candidate=candidate)


def _counted_fields(pod: Pod) -> tuple[object, ...]:
    return pod.node_name, pod.terminating, pod.labels, pod.unschedulable


def _by_job(pod: Pod) -> Iterable[tuple[str, str]]:
    """The namespace of a surge's replacement with the UID of its job, until the hand-over."""
    return [(pod.namespace, mark.job_uid)] if (mark := surge.surge_of(pod)) else ()


async def _elsewhere(cluster: ClusterState, pod: Pod, promised: Sequence[str]) -> dict[str, Pod]:
    """The replacement in each subset to which it may fail over, in order. Its siblings go to those `promised`."""
    spread = cluster.shared(SubsetFailovers).provider
    if spread is None or not spread.patience(pod) or (whole := await reading.whole(cluster.api, PODS, pod)) is None:
        return {}
    resource = owners.resource_of(pod.controller) if pod.controller else None
    controller = (
        resource and pod.controller and await cluster.api.get(resource, key_of(pod.namespace, pod.controller.name))
    )
    template = controller["spec"]["template"]["spec"] if controller else {}
    found: dict[str, Pod] = {}
    while other := await spread.next_subset(pod, whole.document, template, list(found), promised):
        found[other.name] = structs.replace(pod, spec=podspec.from_document(other.spec))
    return found

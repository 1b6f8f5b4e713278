"""Makes plans unasked, for pods that have waited long enough in namespaces that opt in."""

import asyncio
import contextlib
import time
from dataclasses import dataclass

from prometheus_client import Counter, Histogram

from berth_core.apis.podmigrationjob import plans
from berth_core.kube import writes
from berth_core.kube.resources import MIGRATION_JOBS, PODS
from berth_core.objects.namespaces import Namespace
from berth_core.objects.pods import Pod
from berth_core.runtime.workqueue import Backoff, Result, Unschedulable
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.makeroom.defrag.planner import search
from berth_operator.makeroom.defrag.planner.search import Proposal, SearchResult
from berth_operator.makeroom.defrag.search_runner import SearchRunner
from berth_operator.makeroom.defrag.state import DefragState
from berth_operator.simulation.turns import Pacer

SEARCHES = Counter("berth_defrag_searches_total", "Searches that the automatic mode has made.", ["result"])
SECONDS = Histogram("berth_defrag_search_seconds", "Time taken by such a search.")
for _result in SearchResult:
    SEARCHES.labels(_result)

_RETRY = Backoff(1.0, 30.0)
_WATCH_LAG = 5.0
_WORTH_AN_EVENT = (SearchResult.NO_MOVES, SearchResult.CUT_SHORT)


@dataclass(frozen=True, slots=True)
class _Changed:
    """The cluster event for any change that may make a plan possible."""

    cause: str = "cluster_changed"


class AutomaticPlanner(Controller):
    """The automatic mode: queues waiting pods, searches for each, and stores the plans for the executor."""

    name, workers, unschedulable_backoff = "defrag_pods", 1, _RETRY

    def __init__(self, cluster: Manager, state: DefragState) -> None:
        super().__init__(cluster)
        self._cluster, self._state = cluster, state
        self._searches = SearchRunner(state, automatic=True)
        self._last_event: dict[str, str] = {}
        """By pod UID, the result of its last event."""
        self._jobs_changed = asyncio.Event()
        self._pacer = Pacer()

    def start(self) -> None:
        cluster = self._cluster
        cluster.pods.subscribe(self._pod_changed, replay=True)
        cluster.capacity.subscribe(self.queue.announce)
        cluster.namespaces.subscribe(self._namespace_changed)
        self._state.topologies.subscribe(lambda old, new: self.queue.announce(_Changed()))
        self._state.jobs.subscribe(lambda old, new: self._job_changed())

    async def reconcile(self, key: str) -> Result:
        await self._pacer.begin()
        pod = self._cluster.pods.get(key)
        if pod is None or not self._is_wanted(pod):
            return None
        if (left := pod.created + self._state.settings.wait_seconds - time.time()) > 0:
            self.queue.add_after(key, left)
            return None
        proposal = await self._searches.propose(pod)
        took = self._pacer.end()
        if proposal.result is not SearchResult.UNDER_WAY:
            SEARCHES.labels(proposal.result).inc()
            SECONDS.observe(took)
        if proposal.source is not None and not self._state.migration.dry_run:
            await self._store(proposal.as_plan())
        elif proposal.source is not None:
            moved = ", ".join(f"{move.pod.key} to {move.target.name}" for move in proposal.moves)
            self._post_event(proposal, "DefragDryRun", f"without migration.dryRun, a plan would move {moved}")
        elif proposal.result in _WORTH_AN_EVENT:
            self._post_event(proposal, "NoDefragPlan", "; ".join((proposal.message, *proposal.notes[:1])))
            self.queue.add_after(key, _RETRY.longest)  # cool-downs, rate limits and budgets also end with time
        return Unschedulable()

    def _is_wanted(self, pod: Pod) -> bool:
        return (
            pod.unschedulable
            and plans.IN_VAIN not in pod.annotations
            and self._searches.opted_in(pod.namespace)
            and search.not_waiting(pod, self._cluster.scheduler_name, self._cluster.namespace) is None
        )

    async def _store(self, plan: plans.DefragPlan) -> None:
        for document in self._state.documents(plan):
            error = (await self._cluster.dispatcher.submit(writes.create(MIGRATION_JOBS, document))).error
            if error is not None and error.reason != "AlreadyExists":
                raise error
        # The next search must see this plan, or it would count on the same room.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_WATCH_LAG):
                while not self._state.stored(plan).has_all_jobs:
                    self._jobs_changed.clear()
                    await self._jobs_changed.wait()

    def _post_event(self, proposal: Proposal, reason: str, message: str) -> None:
        """Only when the result changes, since the details change with every pod that comes or goes."""
        pod = proposal.pod
        if self._last_event.get(pod.uid) != proposal.result and self._state.pod(pod.key, pod.uid):
            self._last_event[pod.uid] = proposal.result
            self._cluster.events.normal(PODS, pod, reason, message)

    def _job_changed(self) -> None:
        self._jobs_changed.set()
        self.queue.announce(_Changed())

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and not old.node_name and (new is None or new.node_name):
            self._last_event.pop(old.uid, None)
            self.queue.forget(old.key)
        elif new is not None and self._is_wanted(new) and not (old is not None and self._is_wanted(old)):
            self.queue.add(new.key, new.spec.priority)

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if new is not None and (old is None or old.labels != new.labels) and self._searches.opted_in(new.key):
            self.queue.announce(_Changed())
            for pod in self._state.on_node[""]:
                if pod.namespace == new.key and self._is_wanted(pod):
                    self.queue.add(pod.key, pod.spec.priority)

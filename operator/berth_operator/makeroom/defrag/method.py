"""The automatic mode: makes plans unasked, for pods that have waited long enough in namespaces that opt in."""

from functools import partial

from prometheus_client import Counter, Histogram

from berth_core.apis.podmigrationjob import plans
from berth_core.kube import writes
from berth_core.kube.resources import MIGRATION_JOBS, PODS
from berth_core.objects.namespaces import Namespace
from berth_core.objects.pods import Pod
from berth_core.runtime.workqueue import DEPTH, Result, State
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.makeroom.defrag.planner.search import SearchResult, not_waiting
from berth_operator.makeroom.defrag.search_runner import SearchRunner
from berth_operator.makeroom.defrag.state import DefragState
from berth_operator.makeroom.waiting import RETRY, RoomMethod, SearchPacer

SEARCHES = Counter("berth_defrag_searches_total", "Searches that the automatic mode has made.", ["result"])
SECONDS = Histogram("berth_defrag_search_seconds", "Time taken by one search for a plan.")
for _result in SearchResult:
    SEARCHES.labels(_result)

_WATCH_LAG = 5.0


class AutomaticDefrag(RoomMethod):
    """Makes room by storing a plan, which the executor then carries out."""

    def __init__(self, manager: Manager, state: DefragState) -> None:
        super().__init__(manager)
        self._state, self._searches = state, SearchRunner(state, automatic=True)
        self._to_search = _PlanSearches(self).queue

    def start(self) -> None:
        for state in State:
            DEPTH.labels("defrag_pods", state).set_function(partial(self._depth, state))
        self.manager.namespaces.subscribe(self._namespace_changed)
        self.manager.migration_jobs.subscribe(self.waiting.cluster_changed)

    def wants(self, pod: Pod) -> bool:
        return (
            plans.IN_VAIN not in pod.annotations
            and self._searches.opted_in(pod.namespace)
            and not_waiting(pod, self.manager.scheduler_name, self.manager.namespace) is None
        )

    async def make_room(self, pod: Pod) -> None:
        if (left := pod.created + self._state.settings.wait_seconds - self.manager.now()) > 0:
            self.waiting.queue.add_after(pod.key, left)
        elif not self._state.plan_for(pod):
            self._to_search.add(pod.key, pod.spec.priority)

    async def search(self, pod: Pod, pacer: SearchPacer) -> None:
        """Search for a plan, and store it."""
        with pacer.searching(), SECONDS.time():
            proposal = await self._searches.propose(pod)
        SEARCHES.labels(proposal.result).inc()
        if (now := self.open_pod(pod.key)) is None or now.uid != pod.uid:
            return  # it was placed meanwhile, or preemption has begun for it
        if proposal.source is not None and not self._state.migration.dry_run:
            await self._store(proposal.as_plan())
        elif proposal.source is not None:
            moved = ", ".join(f"{move.pod.key} to {move.target.name}" for move in proposal.moves)
            self._post(pod, proposal.result, "DefragDryRun", f"without migration.dryRun, a plan would move {moved}")
        elif proposal.result in (SearchResult.NO_MOVES, SearchResult.CUT_SHORT):
            self._post(pod, proposal.result, "NoDefragPlan", "; ".join((proposal.message, *proposal.notes[:1])))
            self.waiting.queue.add_after(pod.key, RETRY.longest)  # cool-downs, rate limits and budgets end with time

    def _depth(self, state: State) -> int:
        """How many of the queue's pods in this state are open to a plan."""
        queued = (pod for pod in self.manager.pods_on_node[""] if self.waiting.queue.state(pod.key) is state)
        return sum(map(self.wants, queued))

    async def _store(self, plan: plans.DefragPlan) -> None:
        for document in self._state.documents(plan):
            error = (await self.manager.dispatcher.submit(writes.create(MIGRATION_JOBS, document))).error
            if error is not None and error.reason != "AlreadyExists":
                raise error
        # The next search must see this plan, or it would count on the same room.
        await self.manager.migration_jobs.until(lambda: self._state.stored(plan).has_all_jobs, _WATCH_LAG)

    def _post(self, pod: Pod, result: SearchResult, reason: str, message: str) -> None:
        """Post an event if the result has changed. The message changes with every pod that comes or goes."""
        if self.is_news(pod, result):
            self.manager.events.normal(PODS, pod, reason, message)

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if new is not None and (old is None or old.labels != new.labels) and self._searches.opted_in(new.key):
            self.waiting.add_wanted()


class _PlanSearches(Controller):
    """Runs the searches for plans one at a time, apart from the queue of waiting pods, so that no preemptor waits."""

    name, workers = "defrag_searches", 1

    def __init__(self, method: AutomaticDefrag) -> None:
        super().__init__(method.manager)
        self._method, self._pacer = method, SearchPacer(method.manager.clock)

    def start(self) -> None:
        """Subscribe to nothing: a pod comes here only from the waiting pods, once preemption has had its try."""

    def priority_of(self, key: str) -> int:
        return self._method.waiting.priority_of(key)

    async def reconcile(self, key: str) -> Result:
        await self._pacer.pause()
        if pod := self._method.open_pod(key):
            await self._method.search(pod, self._pacer)
        return None

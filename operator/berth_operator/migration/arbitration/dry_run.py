"""The commands' `--dry-run`: the operator's own plan and arbitration, run on one listing. It only reads."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from msgspec import structs

from berth_core import owners
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import drains
from berth_core.apis.podmigrationjob.intent import Intent
from berth_core.apis.podmigrationjob.jobs import Job, JobAdmission, ReasonMessage
from berth_core.apis.podmigrationjob.names import EvictPolicy, JobReason, Mode
from berth_core.errors import BerthError
from berth_core.kube import reading
from berth_core.kube.resources import DISRUPTION_BUDGETS, MIGRATION_JOBS, PODS
from berth_core.objects.pods import Pod
from berth_core.runtime.store import Store
from berth_core.state import ClusterState
from berth_operator.migration.arbitration import budget_forecast
from berth_operator.migration.arbitration.budget_forecast import Blockage, CountedBudget
from berth_operator.moves import mode_choice, policies, rounds
from berth_operator.moves.filters import Filters
from berth_operator.moves.mode_choice import ModeChoice
from berth_operator.moves.ordering import Candidate
from berth_operator.moves.outlook import Outlook
from berth_operator.moves.rounds import Round, Ruling
from berth_operator.simulation.planner import MovePlanner


class ShortWorkload(NamedTuple):
    """A workload that would have fewer Ready pods than now."""

    workload: str
    replicas: int
    at_once: int
    """The most pods that it would lack at one time."""
    pending: int
    """How many of them would have no node when the moves end."""


@dataclass(slots=True)
class DrainForecast:
    """The order in which a drain would move its pods, and those that it could not move."""

    moving: list[str] = field(default_factory=list)
    """Pods that a job is moving already."""
    waves: list[list[str]] = field(default_factory=list)
    """The pods that are admitted together once those before them have moved."""
    stuck: dict[str, ReasonMessage] = field(default_factory=dict)
    choices: dict[str, ModeChoice] = field(default_factory=dict)
    outlooks: dict[str, Outlook] = field(default_factory=dict)
    after_patience: set[str] = field(default_factory=set)
    """The pods that would go only once the drain's patience has run out."""
    short: list[ShortWorkload] = field(default_factory=list)
    blocked: dict[str, Blockage] = field(default_factory=dict)
    """The pods whose eviction a disruption budget would refuse."""
    budgets_unread: str = ""
    """Why the budgets could not be listed, if so."""


def plan(
    settings: MigrationSettings,
    candidates: Sequence[Candidate],
    active: Sequence[JobAdmission],
    own_namespace: str,
    *,
    patience_ends: bool = True,
) -> DrainForecast:
    """The rounds that the operator would run on these candidates, each once the moves of the last have ended."""
    taken = {each.uid for each in active}
    forecast = DrainForecast(moving=[each.key for each in candidates if each.pod and each.pod.uid in taken])
    left = {each.key: each for each in candidates if each.key not in forecast.moving}
    forecast.outlooks = {key: each.outlook for key, each in left.items()}
    forecast.choices = {key: each.choice(each.pod) for key, each in left.items() if each.pod}
    losses, is_impatient = _Losses(), False
    while True:
        this_round = Round(settings, active, own_namespace=own_namespace)
        verdicts = this_round.decide_all([_settled(each) for each in left.values() if _is_due(each, left)])
        # A job with no place for its replacement may start, but never ends.
        nowhere = {key: cause for key in verdicts if (c := left[key]).pod and (cause := rounds.no_place(c, c.pod))}
        failed = {key: verdict.cause for key, verdict in verdicts.items() if verdict.ruling is Ruling.FAILED}
        wave = [key for key, verdict in verdicts.items() if verdict.ruling is Ruling.ADMITTED and key not in nowhere]
        if wave:
            forecast.waves.append(wave)
            forecast.after_patience.update(wave if is_impatient else ())
        elif not (active or failed):
            if is_impatient or not (patience_ends and any(each.intent.drain for each in left.values())):
                forecast.stuck |= {key: nowhere.get(key) or verdict.cause for key, verdict in verdicts.items()}
                forecast.stuck |= dict.fromkeys(left.keys() - verdicts.keys(), rounds.AFTER_OTHERS)
                forecast.short = losses.shortfalls()
                return forecast
            left, is_impatient = {key: _out_of_patience(each, forecast) for key, each in left.items()}, True
        forecast.stuck |= failed
        moved = [left.pop(key) for key in wave]
        for key in failed:
            del left[key]
        changed = losses.count(moved)
        if changed:
            left |= {key: losses.after(c) for key, c in left.items() if c.workload and c.workload.uid in changed}
        active = ()


def _is_halted(job: Job) -> bool:
    """Whether the job goes on only if its maker says so."""
    return not job.eviction_began and (job.paused or job.reason == JobReason.GATED)


def _is_due(candidate: Candidate, left: Collection[str]) -> bool:
    """Whether the moves that the candidate waits for have ended."""
    return not any(key in left for key in (*candidate.outlook.after, *candidate.lets_pass))


def _settled(candidate: Candidate) -> Candidate:
    """The candidate, with no move under way that would delay it."""
    outlook = candidate.outlook
    if not (outlook.after or outlook.lets_pass) and all(share.free_now == share.free for share in outlook.quotas):
        return candidate
    quotas = tuple(share._replace(free_now=share.free) for share in outlook.quotas)
    return replace(candidate, outlook=structs.replace(outlook, after=(), lets_pass=(), quotas=quotas))


def _out_of_patience(candidate: Candidate, forecast: DrainForecast) -> Candidate:
    """The candidate as its drain changes it in the end."""
    candidate = replace(candidate, intent=structs.replace(candidate.intent, out_of_patience=True))
    if candidate.intent.force and candidate.pod and rounds.no_place(candidate, candidate.pod):
        forecast.choices[candidate.key] = ModeChoice(Mode.EVICT_DIRECTLY, candidate.outlook.obstacle)
        return replace(candidate, mode=Mode.EVICT_DIRECTLY)
    return candidate


class _Losses:
    """What the waves so far have cost each workload."""

    def __init__(self) -> None:
        self._failures: Counter[str] = Counter()
        """The moves of each batch Job in the last wave."""
        self._pending: dict[str, set[str]] = {}
        self._shortfalls: dict[str, ShortWorkload] = {}

    def count(self, wave: Iterable[Candidate]) -> set[str]:
        """Count a wave. Returns the UIDs of the workloads that it leaves changed."""
        changed, down, self._failures = set[str](), Counter[str](), Counter()
        for each in wave:
            if (pod := each.pod) is None or (workload := each.workload) is None:
                continue
            pending = self._pending.setdefault(workload.uid, set())
            if any(controller.job for controller in workload.controllers.values()):
                self._failures[workload.uid] += 1
                changed.add(workload.uid)
            if pod.uid not in workload.up or each.choice(pod).mode is Mode.SURGE_FIRST:
                continue
            if each.outlook.obstacle:
                pending.add(pod.uid)
                changed.add(workload.uid)
            else:
                down[workload.uid] += 1
            before = self._shortfalls.get(workload.uid)
            most = max(down[workload.uid] + len(pending), before.at_once if before else 0)
            self._shortfalls[workload.uid] = ShortWorkload(workload.title, workload.replicas, most, len(pending))
        return changed

    def after(self, candidate: Candidate) -> Candidate:
        """The candidate after the last wave. A batch Job has counted each move as a failure."""
        if (workload := candidate.workload) is None:
            return candidate
        failures = self._failures[workload.uid]
        controllers = {
            uid: structs.replace(each, job=structs.replace(job, failures_left=job.failures_left - failures))
            for uid, each in workload.controllers.items()
            if (job := each.job)
        }
        up = workload.up - self._pending[workload.uid]
        return replace(
            candidate, workload=replace(workload, up=up, controllers={**workload.controllers, **controllers})
        )

    def shortfalls(self) -> list[ShortWorkload]:
        return sorted(self._shortfalls.values())


class DryRun:
    """Forecasts moves on one listing of the cluster. Build it before the listing, as it declares the stores."""

    def __init__(self, cluster: ClusterState, settings: MigrationSettings) -> None:
        self._cluster, self._settings, self._planner = cluster, settings, cluster.shared(MovePlanner)
        self._budgets = cluster.informer(DISRUPTION_BUDGETS, budget_forecast.decode)
        self._budgets_in = self._budgets.index(lambda budget: (budget.namespace,))
        self._budgets_unread = ""

    async def list_cluster(self, namespaces: Sequence[str]) -> None:
        """List what the user may. Of the pods and their workloads, those in `namespaces` are a must."""
        cluster = self._cluster
        refused = await cluster.list_readable()
        if error := refused.get(MIGRATION_JOBS):
            raise error
        needed: dict[Any, Store[Any]] = {PODS: cluster.pods, **cluster.owners.stores}
        for resource in refused.keys() & {PODS, *owners.WATCHED}:
            await reading.fill(cluster.api, needed[resource], namespaces)
        if DISRUPTION_BUDGETS in refused:
            try:
                await reading.fill(cluster.api, self._budgets, namespaces)
            except BerthError as error:
                self._budgets_unread = str(error)

    def suppose(self, moved: Iterable[Pod], uncordoned: Iterable[str]) -> None:
        """Change the listing as earlier waves would: each of these pods is on the node that its copy names."""
        pods, nodes = self._cluster.pods, self._cluster.nodes
        for each in moved:
            if (pod := self._cluster.pod(each.key, each.uid)) is not None:
                pods.suppose(structs.replace(pod, node_name=each.node_name))
        for node in filter(None, map(nodes.get, uncordoned)):
            nodes.suppose(node.uncordoned())

    async def forecast(
        self,
        victims: Sequence[Pod],
        mode: Mode | None,
        intent: Intent,
        cordoned: Collection[str] = (),
        *,
        patience_ends: bool = True,
    ) -> DrainForecast:
        """What moving these pods would do, once the nodes in `cordoned` are."""
        cluster, settings = self._cluster, self._settings
        mode, workloads = mode or settings.default_job_mode, {}
        for pod in victims:
            if pod.controller not in workloads:
                workloads[pod.controller] = await cluster.owners.find(pod)
        candidate = partial(Candidate, mode=mode, intent=intent, no_hold=settings.reservation.why_off)
        candidates = await self._planner.plan(
            [candidate(key=pod.key, pod=pod, workload=workloads[pod.controller]) for pod in victims],
            Filters(settings, cluster.namespace),
            cordoned=cordoned,
        )
        # A job that has started but is stuck promises nothing, so its pod is judged like any other.
        roomless = {c.key for c in candidates if c.pod and rounds.no_place(c, c.pod)}
        named = {pod.key for pod in victims}
        running = [job for job in cluster.migration_jobs.values() if job.running]
        halted = [job for job in running if intent.drain and job.pod_key in named and _is_halted(job)]
        active = [
            job.admission
            for job in running
            if job.admission and job not in halted
            if not (job.pod_key in roomless or (job.pod_key in named and job.reason == JobReason.FAILED_EVICT))
        ]
        found = plan(settings, candidates, active, cluster.namespace, patience_ends=patience_ends)
        for job in (each for each in halted if drains.MARKED_NODE not in each.annotations):  # those give way at once
            if patience_ends:
                found.after_patience.add(job.pod_key)
            else:
                found.stuck[job.pod_key] = ReasonMessage(JobReason.ALREADY_MIGRATING, f"job {job.key} holds it")
        found.budgets_unread = self._budgets_unread
        self._ask_budgets(found, {pod.key: pod for pod in victims}, intent)
        most: dict[str, int] = {}
        for pod in victims:
            if workload := workloads[pod.controller]:
                allowed = min((each.allowed for each in self._budgets_of(pod, intent) or ()), default=len(victims))
                most[workload.title] = max(most.get(workload.title, 1), allowed)
        found.short = [
            each._replace(at_once=max(each.pending, min(each.at_once, most[each.workload]))) for each in found.short
        ]
        return found

    def _budgets_of(self, pod: Pod, intent: Intent) -> list[CountedBudget] | None:
        """The budgets that select the pod; None if it would be removed without asking them."""
        if policies.choose(self._settings, "", pod, intent) is not EvictPolicy.EVICTION:
            return None
        return [budget for budget in self._budgets_in[pod.namespace] if budget.selects(pod)]

    def _ask_budgets(self, found: DrainForecast, victims: dict[str, Pod], intent: Intent) -> None:
        """Note the pods that a budget would keep. A pod that is left with no node never gives its share back."""
        leaving = [victims[key] for wave in found.waves for key in wave]
        spent: Counter[str] = Counter()
        # The order is not certain, so those that spend a budget for good count as the first to go.
        for pod in sorted(leaving, key=lambda pod: not found.outlooks[pod.key].obstacle):
            if (covering := self._budgets_of(pod, intent)) is None:
                continue
            budgets = [budget_forecast.without(each, spent[each.key]) for each in covering]
            if blockage := budget_forecast.blockage(pod, found.choices[pod.key].mode, budgets):
                found.blocked[pod.key] = blockage
            elif pod.ready and (found.outlooks[pod.key].obstacle or mode_choice.why_no_replacement(pod, None)):
                spent.update(budget.key for budget in budgets)

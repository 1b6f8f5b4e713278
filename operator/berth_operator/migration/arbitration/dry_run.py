"""The commands' `--dry-run`: the operator's own arbitration, run on a snapshot. It only reads."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from berth_core import owners
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import jobs
from berth_core.apis.podmigrationjob.intent import Intent
from berth_core.apis.podmigrationjob.jobs import JobAdmission, ReasonMessage
from berth_core.apis.podmigrationjob.names import EvictPolicy, Mode
from berth_core.errors import BerthError
from berth_core.kube.client import Api
from berth_core.kube.reading import listed
from berth_core.kube.resources import DISRUPTION_BUDGETS, MIGRATION_JOBS, PODS
from berth_core.objects import pods, workloads
from berth_core.objects.pods import Pod
from berth_core.owners import Owners
from berth_operator.migration.arbitration import budget_forecast
from berth_operator.migration.arbitration.budget_forecast import Blockage
from berth_operator.moves import policies
from berth_operator.moves.mode_choice import ModeChoice
from berth_operator.moves.ordering import Candidate
from berth_operator.moves.rounds import Round, Ruling


@dataclass(slots=True)
class DrainForecast:
    """The order in which a drain would move its pods, and those that it could not move."""

    moving: list[str] = field(default_factory=list)
    """Pods that a job is moving already."""
    waves: list[list[str]] = field(default_factory=list)
    """The pods that are admitted together once those before them have moved."""
    stuck: dict[str, ReasonMessage] = field(default_factory=dict)
    choices: dict[str, ModeChoice] = field(default_factory=dict)
    blocked: dict[str, Blockage] = field(default_factory=dict)
    """The pods whose eviction a disruption budget would refuse."""
    budgets_unread: str = ""
    """Why the budgets could not be listed, if so."""


def plan(
    settings: MigrationSettings, candidates: Sequence[Candidate], active: Sequence[JobAdmission], own_namespace: str
) -> DrainForecast:
    taken = {each.uid for each in active}
    forecast = DrainForecast(moving=[each.key for each in candidates if each.pod and each.pod.uid in taken])
    left = [each for each in candidates if each.key not in forecast.moving]
    forecast.choices = {each.key: each.choice(each.pod) for each in left if each.pod}
    while True:
        verdicts = Round(settings, active, own_namespace=own_namespace).decide_all(left)
        if wave := [key for key, verdict in verdicts.items() if verdict.ruling is Ruling.ADMITTED]:
            forecast.waves.append(wave)
        elif not active:
            forecast.stuck = {key: verdict.cause for key, verdict in verdicts.items()}
            return forecast
        moved = Counter(each.workload.uid for each in left if each.key in wave and each.workload)
        left, active = [_after(moved, each) for each in left if each.key not in wave], ()


def _after(moved: Counter[str], candidate: Candidate) -> Candidate:
    """The candidate after a wave of moves. Only a batch Job changes: it has counted each move as a failure."""
    workload = candidate.workload
    if workload is None or not moved[workload.uid]:
        return candidate
    controllers = {
        uid: structs.replace(each, job=structs.replace(job, failures_left=job.failures_left - moved[workload.uid]))
        for uid, each in workload.controllers.items()
        if (job := each.job)
    }
    return replace(candidate, workload=replace(workload, controllers={**workload.controllers, **controllers}))


async def forecast(
    api: Api, settings: MigrationSettings, victims: Sequence[Pod], mode: Mode | None, intent: Intent, own_namespace: str
) -> DrainForecast:
    """What moving these pods would do. It lists only their namespaces, as the cluster may be large."""
    namespaces = sorted({pod.namespace for pod in victims})
    running = await listed(api, MIGRATION_JOBS, jobs.decode)
    stores = {resource: await listed(api, resource, workloads.decode, namespaces) for resource in owners.WATCHED}
    owners_of_pods = Owners(api, await listed(api, PODS, pods.decode, namespaces), stores)
    mode = mode or settings.default_job_mode
    candidates = [
        Candidate(key=pod.key, mode=mode, pod=pod, workload=await owners_of_pods.find(pod), intent=intent)
        for pod in victims
    ]
    active = [job.admission for job in running.values() if job.running and job.admission]
    found = plan(settings, candidates, active, own_namespace)
    try:
        budgets = (await listed(api, DISRUPTION_BUDGETS, budget_forecast.decode, namespaces)).values()
    except BerthError as error:
        return replace(found, budgets_unread=str(error))
    for pod in victims:
        evicted = pod.key in found.choices and policies.choose(settings, "", pod, intent) is EvictPolicy.EVICTION
        if evicted and (blockage := budget_forecast.blockage(pod, found.choices[pod.key].mode, budgets)):
            found.blocked[pod.key] = blockage
    return found

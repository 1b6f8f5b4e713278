"""Which pods a plan may move, alone and together. Arbitration's own code answers wherever it can."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec import structs

from berth_core.apis import reservation, surge
from berth_core.apis.config.defrag import DefragSettings
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import names, plans
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.podmigrationjob.jobs import Job, JobAdmission
from berth_core.apis.podmigrationjob.names import EvictionCheck, Mode, Phase
from berth_core.apis.taints import DEFRAGMENTING
from berth_core.objects.pdb import DisruptionBudget
from berth_core.objects.pods import Pod
from berth_core.objects.workloads import Workload
from berth_operator.moves import mode_choice, rounds
from berth_operator.moves.filters import Filters
from berth_operator.moves.limiters import EvictionLimiters
from berth_operator.moves.limits import MigrationLimits
from berth_operator.simulation.quotas import QuotaUsage

_ROUNDING = 0.001  # a bucket with exactly one token left may otherwise seem a microsecond short
_HOSTNAME = "kubernetes.io/hostname"

FREEING_ZONES = Intent(Origin.AUTOMATIC)
REPACKING = Intent(Origin.DRAIN)
"""The intent of a plan that frees a node's totals. It has a drain's limits, but still obeys every filter."""

BudgetsOf = Callable[[Pod], list[DisruptionBudget]]


class UnknownWorkload(Exception):
    """The pod's controller has not been read."""


class SizeLimit(NamedTuple):
    """The most pods in one plan, and the setting that says so."""

    pods: int
    setting: str


class Departure(NamedTuple):
    """Whether some pods may all leave now."""

    blocker: str | None
    surging: frozenset[str] = frozenset()
    """The UIDs of those whose replacements start first."""


class EvictionPolicy:
    """Which pods a plan may evict at one moment, given what the jobs have taken of the limits.

    `workload` may raise `UnknownWorkload`. `opted_in` says of a namespace whether its pods may be moved at all.
    """

    def __init__(
        self,
        settings: DefragSettings,
        migration: MigrationSettings,
        *,
        now: float,
        own_namespace: str,
        workload: Callable[[Pod], Workload | None],
        budgets_of: BudgetsOf = lambda pod: [],
        opted_in: Callable[[str], bool] = lambda namespace: True,
    ) -> None:
        self._settings, self._migration, self._now = settings, migration, now
        self._workload, self._budgets_of, self._opted_in = workload, budgets_of, opted_in
        self._filters, self._limiters = Filters(migration, own_namespace), EvictionLimiters(migration)
        self._limits = MigrationLimits(migration, ())
        self._spoken_for: set[str] = set()
        self._promised: list[Pod] = []
        self._unclaimed: dict[str, list[float]] = {}
        self._failed_surges: set[str] = set()

    def most(self, intent: Intent) -> SizeLimit:
        migration = self._migration
        obeyed = not intent.drain or migration.drain_obeys.max_migrating_per_node
        per_node = migration.max_migrating_per_node if obeyed else None
        limits = {
            "defrag.maxMoves": self._settings.max_moves,
            "migration.maxMigratingPerNode": _unless_skipped(migration, EvictionCheck.PER_NODE, per_node),
            "migration.maxMigratingGlobally": _unless_skipped(
                migration, EvictionCheck.GLOBAL, migration.max_migrating_globally
            ),
        }
        return min(SizeLimit(most, name) for name, most in limits.items() if most)

    def recall(self, jobs: Iterable[Job], pod_named: Callable[[str], Pod | None]) -> None:
        """Count what the jobs have taken, or are about to."""
        jobs = list(jobs)
        for job, admission, _ in self._limiters.replay(jobs, self._now):
            if job.phase != Phase.SUCCEEDED:
                self._unclaimed.setdefault(admission.workload, []).append(job.evicted_at)
        for job in jobs:
            if job.live:
                self._spoken_for.add(job.pod_key)
            if job.admission is not None and job.running:
                self._limits.take(job.admission)
            evicted = job.admission is not None and job.eviction_began
            will_evict = not evicted and (job.running or (job.live and plans.PLAN in job.annotations))
            surges = job.actual_mode is Mode.SURGE_FIRST
            if will_evict and (pod := pod_named(job.pod_key)):
                self.promise([pod], {pod.uid} if surges else (), job.intent)
            if surges and job.final and not job.eviction_began:
                self._failed_surges.add(job.pod_uid)

    def promise(self, pods: Iterable[Pod], surging: Collection[str], intent: Intent) -> None:
        """Count these pods as evicted, so that later plans do without their share of the limits."""
        for pod in pods:
            mode = Mode.SURGE_FIRST if pod.uid in surging else Mode.RESERVATION_FIRST
            try:
                self._take(pod, self._workload(pod), mode, intent)
            except UnknownWorkload:
                self._take(pod, None, mode, intent)
            self._spoken_for.add(pod.key)
            self._promised.append(pod)

    def refusal(self, pod: Pod, waiting: Pod) -> str | None:
        """Why the pod may not make way for the waiting one, whatever else moves."""
        if pod.spec.priority > waiting.spec.priority:
            return "it has a higher priority than the waiting pod"
        if not self._opted_in(pod.namespace):
            return f"its namespace lacks the label {plans.OPT_IN}={plans.ENABLED}"
        if pod.key in self._spoken_for:
            return "another job is moving it"
        try:
            workload = self._workload(pod)
        except UnknownWorkload:
            return "its controller cannot be read"
        if refusal := self._filters.refusal(pod, workload, self._modes(pod, workload)[0], FREEING_ZONES):
            return refusal
        if pod.terminating or not pod.ready:
            return "it is not ready"
        if self._now < self._placed_at(pod, workload) + self._settings.cool_down_seconds:
            return "it was put there too recently (defrag.coolDownSeconds)"
        return None

    def departure(
        self, pods: Sequence[Pod], intent: Intent, quotas: QuotaUsage | None = None, *, may_surge: bool = True
    ) -> Departure:
        """Whether these pods, none with a `refusal`, may leave together. Each gets the gentlest mode allowed."""
        taken: list[JobAdmission] = []
        doubled: list[Pod] = []
        try:
            for pod in pods:
                workload = self._workload(pod)
                modes = self._modes(pod, workload) if may_surge else [Mode.RESERVATION_FIRST]
                blockers = {
                    mode: self._blocker(pod, workload, mode, intent) or _over_quota(quotas, pod, mode, doubled)
                    for mode in modes
                }
                if (mode := next((mode for mode in modes if not blockers[mode]), None)) is None:
                    return Departure(blockers[modes[0]])
                taken.append(self._take(pod, workload, mode, intent))
                doubled += [pod] if mode is Mode.SURGE_FIRST else []
        finally:
            for admission in taken:
                self._limits.give_back(admission)
                self._limiters.refund(admission.uid, admission)
        surging = frozenset(each.uid for each in taken if each.mode is Mode.SURGE_FIRST)
        return Departure(over_budget(pods, self._budgets_of, beside=self._promised, surging=surging), surging)

    def _modes(self, pod: Pod, workload: Workload | None) -> list[Mode]:
        """The pod's modes, gentlest first. No surge where the old pod might keep its replacement off a node."""
        repels = pod.spec.spread or any(term.topology_key != _HOSTNAME for term in pod.spec.pod_anti_affinity)
        if (
            not self._settings.surge
            or repels
            or pod.uid in self._failed_surges
            or mode_choice.why_no_surge(pod, workload)
        ):
            return [Mode.RESERVATION_FIRST]
        may_reserve = not self._filters.refusal(pod, workload, Mode.RESERVATION_FIRST, FREEING_ZONES)
        return [Mode.SURGE_FIRST, Mode.RESERVATION_FIRST] if may_reserve else [Mode.SURGE_FIRST]

    def _blocker(self, pod: Pod, workload: Workload | None, mode: Mode, intent: Intent) -> str | None:
        if limit := self._limits.blocker(_unforced(pod), workload, mode, intent):
            return limit.message
        delay = self._limiters.delay(rounds.admission_of(pod, workload, mode), workload, self._now + _ROUNDING, intent)
        return delay.limit if delay else None

    def _take(self, pod: Pod, workload: Workload | None, mode: Mode, intent: Intent) -> JobAdmission:
        admission = rounds.admission_of(pod, workload, mode)
        self._limits.take(admission)
        self._limiters.spend(pod.uid, admission, self._now, intent)
        return admission

    def _placed_at(self, pod: Pod, workload: Workload | None) -> float:
        """When a migration or a plan placed the pod. It is read off the pod, so the cool-down survives a restart."""
        if not self._settings.cool_down_seconds:
            return float("-inf")
        if reservation.CLAIM in pod.annotations or surge.REPLACES in pod.annotations:
            return pod.created
        if any(each.key == DEFRAGMENTING.key for each in pod.spec.tolerations):
            return pod.ready_since
        # A job that broke off after its eviction has marked no replacement.
        evictions = self._unclaimed.get(workload.uid, ()) if workload else ()
        return pod.created if any(at <= pod.created + 1 for at in evictions) else float("-inf")


def over_budget(
    pods: Collection[Pod], budgets_of: BudgetsOf, beside: Collection[Pod] = (), surging: Collection[str] = ()
) -> str | None:
    """The disruption budget that would let only some of these pods go, if those `beside` them go too.

    The pods whose UIDs are in `surging` spend nothing, since their replacements come first.
    """
    spent = Counter(budget.uid for pod in beside for budget in budgets_of(pod))
    for pod in pods:
        found = budgets_of(pod)
        if len(found) > 1:
            return f"several PodDisruptionBudgets select pod {pod.key}, so the API server would not evict it"
        for budget in () if pod.uid in surging else found:
            spent[budget.uid] += 1
            if spent[budget.uid] > budget.allowed:
                return f"PodDisruptionBudget {budget.key} allows too few disruptions"
    return None


def _over_quota(quotas: QuotaUsage | None, pod: Pod, mode: Mode, doubled: Collection[Pod]) -> str | None:
    """The quota that would refuse the replacement. A plan's surges all start before any of its pods leaves."""
    if quotas is None:
        return None
    return quotas.refusal(pod, beside=doubled) if mode is Mode.SURGE_FIRST else quotas.refusal(pod, instead=True)


def _unless_skipped(migration: MigrationSettings, check: EvictionCheck, most: int | None) -> int | None:
    return None if check in migration.skip_eviction_gates else most


def _unforced(pod: Pod) -> Pod:
    """The pod without its force annotation, with which it would use up the limits of the rest of its plan."""
    return structs.replace(pod, annotations={}) if names.FORCE in pod.annotations else pod

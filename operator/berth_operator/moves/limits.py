"""The limits on how many pods move at once, and what the active jobs have taken of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec import UNSET, structs

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob.intent import BY_HAND, Intent
from berth_core.apis.podmigrationjob.jobs import JobAdmission, ReasonMessage
from berth_core.apis.podmigrationjob.names import EvictionCheck, JobReason, Mode
from berth_core.objects import workloads
from berth_core.objects.pods import Pod
from berth_core.objects.workloads import Workload
from berth_operator.moves import filters, protections


@dataclass(slots=True)
class _Loss:
    """How many of a workload's available pods its jobs are about to take: a running count keeps a round linear."""

    workload: Workload
    pods: int = 0

    def count(self, admission: JobAdmission, change: int) -> None:
        if admission.uid in self.workload.up and admission.mode is not Mode.SURGE_FIRST:
            self.pods += change


class MigrationLimits:
    """Counts the active jobs against the `maxMigrating…` and `maxUnavailable…` settings, and the workloads' own limits.

    Its messages have no counts in them, so that a waiting job's status changes only when its reason does.
    """

    def __init__(self, settings: MigrationSettings, active: Iterable[JobAdmission]) -> None:
        self._settings, self._skipped = settings, frozenset(settings.skip_eviction_gates)
        self._drain_obeys, self._changed = settings.drain_obeys, settings.changed_limits
        self._pods: set[str] = set()
        self._per_node: Counter[str] = Counter()
        self._per_namespace: Counter[str] = Counter()
        self._per_namespace_and_node: Counter[tuple[str, str]] = Counter()
        self._per_workload: defaultdict[str, dict[str, JobAdmission]] = defaultdict(dict)
        self._surging: Counter[str] = Counter()
        self._losses: dict[str, _Loss] = {}
        for admission in active:
            self.take(admission)

    def take(self, admission: JobAdmission) -> None:
        if admission.uid not in self._pods:
            self._pods.add(admission.uid)
            self._per_workload[admission.workload][admission.uid] = admission
            self._count(admission, +1)

    def give_back(self, admission: JobAdmission) -> None:
        self._pods.remove(admission.uid)
        del self._per_workload[admission.workload][admission.uid]
        self._count(admission, -1)

    def moving(self, workload_uid: str) -> int:
        return len(self._per_workload.get(workload_uid, ()))

    def shared_slots(self, pod: Pod | None) -> tuple[int, int]:
        """How many slots the pod's namespace has of the limit for the cluster, and of that for the pod's node."""
        if pod is None:
            return 0, 0
        in_all = self._per_namespace[pod.namespace] if self._settings.max_migrating_globally else 0
        return in_all, self._per_namespace_and_node[pod.namespace, pod.node_name]

    def rival(self, pod: Pod) -> ReasonMessage | None:
        return (
            ReasonMessage(JobReason.ALREADY_MIGRATING, "another job is moving this pod")
            if pod.uid in self._pods
            else None
        )

    def blocker(
        self, pod: Pod, workload: Workload | None, mode: Mode = Mode.RESERVATION_FIRST, intent: Intent = BY_HAND
    ) -> ReasonMessage | None:
        """The first limit that one more job for this pod would exceed."""
        capped = mode is Mode.SURGE_FIRST and not intent.node_going
        if workload is not None and capped and (cause := self._surge_limit(pod, workload)):
            return cause
        if (cause := self._too_many(pod, workload, intent)) or workload is None or mode is Mode.SURGE_FIRST:
            return cause
        return self._backoff_limit(pod, workload) or _too_unavailable(
            self._settings, pod, workload, intent, self._loss(workload).pods
        )

    def _too_many(self, pod: Pod, workload: Workload | None, intent: Intent) -> ReasonMessage | None:
        settings, obeys, node, namespace = self._settings, self._drain_obeys, pod.node_name, pod.namespace
        if self._reached(EvictionCheck.GLOBAL, most := settings.max_migrating_globally, len(self._pods)):
            return _waits(EvictionCheck.GLOBAL, most, "in the cluster")
        # A pod's annotation lifts a default, and never the administrator's own value.
        forced = filters.forced(pod)
        per_node = (not intent.drain or obeys.max_migrating_per_node) and (
            not forced or self._changed.max_migrating_per_node
        )
        per_workload = (not intent.drain or obeys.max_migrating_per_workload) and (
            not forced or self._changed.max_migrating_per_workload
        )
        most = settings.max_migrating_per_node if per_node else None
        if node and self._reached(EvictionCheck.PER_NODE, most, self._per_node[node]):
            return _waits(EvictionCheck.PER_NODE, most, f"on node {node}")
        most = settings.max_migrating_per_namespace
        if self._reached(EvictionCheck.PER_NAMESPACE, most, self._per_namespace[namespace]):
            return _waits(EvictionCheck.PER_NAMESPACE, most, f"in namespace {namespace}")
        if workload is not None and per_workload:
            most = workloads.limit(settings.max_migrating_per_workload, workload.replicas)
            if self._reached(EvictionCheck.PER_WORKLOAD, most, self.moving(workload.uid)):
                return _waits(EvictionCheck.PER_WORKLOAD, most, f"for {workload.title}")
        return None

    def _surge_limit(self, pod: Pod, workload: Workload) -> ReasonMessage | None:
        deployment = workload.controller_of(pod)
        if deployment is None or self._surging[deployment.uid] < deployment.max_surge:
            return None
        message = f"the maxSurge ({deployment.max_surge}) of Deployment {deployment.key} is reached"
        return ReasonMessage(JobReason.MAX_SURGE, message)

    def _backoff_limit(self, pod: Pod, workload: Workload) -> ReasonMessage | None:
        """Why the pod must wait for its batch Job's other moves, after which the status shows the failures left."""
        job = protections.batch_job(pod, workload)
        if job is None or filters.forced(pod) or self.moving(workload.uid) < max(1, job.failures_left):
            return None
        if "Count" not in job.actions(evicted=True):
            return None
        message = f"other moves may use up the failures that the backoffLimit of {workload.title} allows"
        return ReasonMessage(JobReason.BACKOFF_LIMIT, message)

    def _reached(self, check: EvictionCheck, most: int | None, taken: int) -> bool:
        return most is not None and 0 < most <= taken and check not in self._skipped

    def _count(self, admission: JobAdmission, change: int) -> None:
        self._per_node[admission.node] += change
        self._per_namespace[admission.namespace] += change
        self._per_namespace_and_node[admission.namespace, admission.node] += change
        if admission.mode is Mode.SURGE_FIRST:
            self._surging[admission.controller or ""] += change
        if (loss := self._losses.get(admission.workload)) is not None:
            loss.count(admission, change)

    def _loss(self, workload: Workload) -> _Loss:
        if (loss := self._losses.get(workload.uid)) is None:
            loss = self._losses[workload.uid] = _Loss(workload)
            for admission in self._per_workload[workload.uid].values():
                loss.count(admission, +1)
        return loss


def counted(admission: JobAdmission, pod: Pod | None) -> JobAdmission:
    """What a running job counts for. As in a rollout, a terminating or ended pod takes no `maxSurge` slot."""
    has_left = pod is None or not pod.active
    return structs.replace(admission, controller=UNSET) if has_left else admission


def degraded(settings: MigrationSettings, pod: Pod, workload: Workload, intent: Intent) -> ReasonMessage | None:
    """Why an admitted pod must wait after all, if other replicas have gone down since its admission."""
    return _too_unavailable(settings, pod, workload, intent, 0)


def _too_unavailable(
    settings: MigrationSettings, pod: Pod, workload: Workload, intent: Intent, leaving: int
) -> ReasonMessage | None:
    """Why the pod must wait, if its workload would lack too many replicas without it and `leaving` other pods."""
    if pod.uid not in workload.up or EvictionCheck.UNAVAILABLE in settings.skip_eviction_gates:
        return None
    if (filters.forced(pod) or intent.out_of_patience) and settings.max_unavailable_per_workload is None:
        return None
    # A batch Job's pods serve no requests, so for them this limit only slows a drain down.
    if intent.drain and protections.batch_job(pod, workload) and not settings.drain_obeys.max_unavailable_per_job:
        return None
    most = workloads.limit(settings.max_unavailable_per_workload, workload.replicas)
    if workload.replicas - (len(workload.up) - leaving - 1) <= most:
        return None
    return _waits(EvictionCheck.UNAVAILABLE, most, f"by the moving, unready and missing pods of {workload.title}")


def _waits(check: EvictionCheck, most: int | None, where: str) -> ReasonMessage:
    return ReasonMessage(check, f"migration.m{check[1:]} ({most}) is reached {where}")

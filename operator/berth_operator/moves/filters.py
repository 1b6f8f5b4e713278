"""The filters, which refuse a pod however long its job waits. Each refusal says what would allow the move."""

import time
from collections.abc import Callable

import msgspec

from berth_core.apis import reservation
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.intent import BY_HAND, Intent, Origin
from berth_core.apis.podmigrationjob.jobs import ReasonMessage
from berth_core.apis.podmigrationjob.names import EvictionCheck, EvictPolicy, JobReason, Mode
from berth_core.objects import pods, workloads
from berth_core.objects.pods import Pod
from berth_core.objects.selectors import LabelSelector
from berth_core.objects.workloads import Workload
from berth_operator.moves import creation, mode_choice, ordering, policies, protections

_SYSTEM_CRITICAL = 2_000_000_000
_FORCED = Intent(Origin.DRAIN, empty_dir=True, force=True)
"""What a pod's force annotation allows: as much as any job can ask for, so the administrator's settings still apply."""


def forced(pod: Pod) -> bool:
    return names.says_yes(pod.annotations, names.FORCE)


class Filters:
    """The checks that fail a job, at admission and again just before the eviction.

    A job's intent lifts some of them, as far as `migration.drain` allows.
    """

    def __init__(self, settings: MigrationSettings, own_namespace: str, now: Callable[[], float] = time.time) -> None:
        self._settings, self._own_namespace, self._now = settings, own_namespace, now
        self._skipped = frozenset(settings.skip_eviction_gates)
        self._selector = msgspec.convert(settings.label_selector or {}, LabelSelector)
        self._checks = (
            (EvictionCheck.BARE_PODS, self._bare),
            (EvictionCheck.SYSTEM_CRITICAL, self._too_important),
            (EvictionCheck.LOCAL_STORAGE, self._local_storage),
            (EvictionCheck.PVC, self._volume_claim),
            (EvictionCheck.LABEL_SELECTOR, self._unselected),
            (EvictionCheck.NAMESPACES, self._other_namespace),
        )

    def refusal(
        self, pod: Pod, workload: Workload | None, mode: Mode, intent: Intent = BY_HAND, job_policy: str = ""
    ) -> str | None:
        """Why the pod may not move, or None if it may. `job_policy` is the eviction policy in the job's label."""
        if reservation.is_placeholder(pod, self._own_namespace):
            return "the pod holds room for another migration: abort that job instead"
        if not forced(pod) and (found := _immovable(pod)):
            return found
        no_hold = self._settings.reservation.why_off
        mode = mode_choice.choose_mode(mode, pod, workload, intent, no_hold=no_hold).mode
        if intent.strict and mode is not Mode.SURGE_FIRST and workload and protections.serves_deployment(pod, workload):
            return f"{workload.title} would fall short, as the pod moves only without a surge: drain without --strict"
        # Both at once, or lifting one would only reveal the other.
        protected = self._by_settings(pod, workload, mode, _FORCED)
        if not (protected or forced(pod)):
            protected = self._protected(pod, workload, mode, intent, job_policy)
        return "; also, ".join(filter(None, (protected, mode_choice.refusal(pod, workload, mode, no_hold)))) or None

    def delay(self, pod: Pod, workload: Workload | None, intent: Intent, job_policy: str = "") -> ReasonMessage | None:
        """Why a job waits, and does not fail, although `refusal` would refuse its pod now."""
        if not intent.drain:
            problem = protections.unreadable(pod, workload)
            return ReasonMessage(JobReason.UNKNOWN_REPLICAS, problem) if problem else None
        if forced(pod) or pod.terminating or not (fatal := self._fatal_to_job(pod, workload, intent, job_policy)):
            return None
        return ReasonMessage(JobReason.WAIT_FOR_COMPLETION, f"{fatal}, or annotate the pod {names.FORCE}=true")

    def _fatal_to_job(self, pod: Pod, workload: Workload | None, intent: Intent, job_policy: str) -> str | None:
        evicted = policies.choose(self._settings, job_policy, pod, intent) is EvictPolicy.EVICTION
        return protections.to_batch_job(pod, workload, evicted=evicted)

    def _protected(
        self, pod: Pod, workload: Workload | None, mode: Mode, intent: Intent, job_policy: str
    ) -> str | None:
        """The refusal that the pod's force annotation would lift, if there is one."""
        found = (
            self._fatal_to_job(pod, workload, intent, job_policy)
            or self._by_settings(pod, workload, mode, intent)
            or self._marked(pod, intent)
            or (None if intent.force or mode is Mode.SURGE_FIRST else creation.why_unreplaced(pod, workload))
        )
        if not found and protections.in_gang(pod, workload):
            found = "the pod belongs to a gang, whose PodGroup may be disrupted only as a whole: move the whole group"
        return found and f"{found}, or annotate the pod {names.FORCE}=true"

    def _by_settings(self, pod: Pod, workload: Workload | None, mode: Mode, intent: Intent) -> str | None:
        refusals = (check(pod, intent) for name, check in self._checks if name not in self._skipped)
        found = next(filter(None, refusals), None)
        # A surge takes no replica away.
        if found or workload is None or mode is Mode.SURGE_FIRST or EvictionCheck.EXPECTED_REPLICAS in self._skipped:
            return found
        return self._too_few_replicas(pod, workload, intent)

    def _bare(self, pod: Pod, intent: Intent) -> str | None:
        settings = self._settings
        if pod.has_owner or settings.evict_all_bare_pods or (settings.evict_failed_bare_pods and pod.phase == "Failed"):
            return None
        refusal = "the pod has no owner, so nothing would replace it: set migration.evictAllBarePods"
        return _unless_lifted(refusal, "--force", allowed=settings.drain.allow_force_bare_pods, passed=intent.force)

    def _too_important(self, pod: Pod, intent: Intent) -> str | None:
        threshold, priority = self._settings.priority_threshold.value, pod.spec.priority
        if self._settings.evict_system_critical_pods:
            return None
        if priority >= _SYSTEM_CRITICAL and not (intent.drain and self._settings.drain.evict_system_critical_pods):
            return "the pod is system critical: set migration.evictSystemCriticalPods"
        if EvictionCheck.PRIORITY_THRESHOLD in self._skipped:
            return None
        # Start-up replaces the name by a value, unless the class is missing. Any pod might then be above it.
        if missing := self._settings.priority_threshold.name:
            return (
                f"there is no PriorityClass {missing!r} to give migration.priorityThreshold its value:"
                " create it and restart the operator"
            )
        if threshold is not None and priority >= threshold:
            return f"the pod's priority {priority} is not below {threshold}: raise migration.priorityThreshold"
        return None

    def _local_storage(self, pod: Pod, intent: Intent) -> str | None:
        if not pod.spec.has_local_storage or self._settings.evict_local_storage_pods:
            return None
        drain = self._settings.drain
        refusal = "the pod would lose its local storage (emptyDir or hostPath): set migration.evictLocalStoragePods"
        if pod.spec.has_host_path and not (intent.drain and drain.evict_host_path_pods):
            return refusal
        if not pod.spec.has_empty_dir:
            return None
        allowed = drain.allow_delete_empty_dir_data
        return _unless_lifted(refusal, "--delete-emptydir-data", allowed=allowed, passed=intent.empty_dir)

    def _volume_claim(self, pod: Pod, _: Intent) -> str | None:
        if pod.spec.has_volume_claims and self._settings.ignore_pvc_pods:
            return "the pod has a PersistentVolumeClaim: unset migration.ignorePvcPods"
        return None

    def _unselected(self, pod: Pod, _: Intent) -> str | None:
        if self._selector.matches(pod.labels):
            return None
        return f"the pod's labels do not match {self._selector.text()}: change migration.labelSelector"

    def _other_namespace(self, pod: Pod, _: Intent) -> str | None:
        listed = self._settings.namespaces
        if pod.namespace in listed.exclude or (listed.include and pod.namespace not in listed.include):
            return f"pods in the namespace {pod.namespace} may not move: change migration.namespaces"
        return None

    def _marked(self, pod: Pod, intent: Intent) -> str | None:
        if intent.origin is Origin.MANUAL or intent.force or not (mark := protections.mark(pod, self._now())):
            return None
        return f"the pod's annotation {mark} asks that it be left alone: remove that, pass --force"

    def _too_few_replicas(self, pod: Pod, workload: Workload, intent: Intent) -> str | None:
        settings, replicas = self._settings, workload.replicas
        # A Job's one pod serves no requests, and the Job starts another.
        if settings.skip_check_expected_replicas or (replicas == 1 and protections.batch_job(pod, workload)):
            return None
        if replicas <= 1:
            gone = "is gone, wants no replicas or has no scale subresource:"
            problem = "has only one replica: scale it up," if replicas else gone
            refusal = (
                protections.unreadable(pod, workload)
                or f"{workload.title} {problem} set migration.skipCheckExpectedReplicas"
            )
            passed = intent.force or (intent.drain and not protections.is_needed_alone(pod, workload))
            return _unless_lifted(refusal, "--force", allowed=settings.drain.allow_force_single_replicas, passed=passed)
        if intent.drain and settings.drain.evict_small_workloads:
            return None
        for name, share in (
            ("maxMigratingPerWorkload", settings.max_migrating_per_workload),
            ("maxUnavailablePerWorkload", settings.max_unavailable_per_workload),
        ):
            if workloads.limit(share, replicas) == replicas:
                return (
                    f"{name} would let all {replicas} replicas of {workload.title} go at once:"
                    " lower it, set migration.skipCheckExpectedReplicas"
                )
        return None


def _unless_lifted(refusal: str, flag: str, *, allowed: bool, passed: bool) -> str | None:
    """The refusal, unless the settings allow the command's `flag` to lift it and the job was made with that flag."""
    if not allowed:
        return refusal
    return None if passed else f"{refusal}, pass {flag}"


def _immovable(pod: Pod) -> str | None:
    if kind := pods.bound_to_node(pod):
        return f"a {kind} belongs to its node and cannot move"
    if pod.terminating:
        return "the pod is already being deleted"
    if ordering.cost(pod, names.EVICTION_COST) == ordering.HIGHEST_COST:
        return f"the pod has the highest eviction cost: remove its annotation {names.EVICTION_COST}"
    return None

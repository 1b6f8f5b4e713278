"""Finds what protects a pod from a move: another tool's annotation, or a batch Job that the move would fail."""

from berth_core.apis import eviction_hold, surge
from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.jobs import ReasonMessage
from berth_core.apis.podmigrationjob.names import DO_NOT_DISRUPT, PREFER_NO_EVICTION, SAFE_TO_EVICT, JobReason, Mode
from berth_core.objects import durations
from berth_core.objects.batch import BatchJob
from berth_core.objects.pods import Pod
from berth_core.objects.workloads import Workload

NOT_HANDED_OVER = "the pod is another move's replacement, and not yet its ReplicaSet's"
_INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"


def mark(pod: Pod, now: float) -> str | None:
    """The annotation by which the pod asks another tool to leave it alone, if it has one."""
    annotations = eviction_hold.own_annotations(pod)
    until_finished = annotations.get(SAFE_TO_EVICT, "").strip().lower() == "on-completion" and not pod.finished
    if until_finished or (SAFE_TO_EVICT in annotations and not names.says_yes(annotations, SAFE_TO_EVICT)):
        return SAFE_TO_EVICT
    if names.says_yes(annotations, DO_NOT_DISRUPT) and now < pod.created + _protected_for(annotations[DO_NOT_DISRUPT]):
        return DO_NOT_DISRUPT
    return PREFER_NO_EVICTION if names.says_yes(annotations, PREFER_NO_EVICTION) else None


def _protected_for(value: str) -> float:
    """For how many seconds after its creation Karpenter's annotation protects a pod: for ever, unless a duration."""
    try:
        return durations.parse(value.strip())
    except ValueError:
        return float("inf")


def awaits_hand_over(pod: Pod, mode: Mode) -> ReasonMessage | None:
    """Why a replacement must stay for now. Another surge waits by itself.

    Its surge counts on it once it is Ready, and room held for it would be for a pod of the wrong controller.
    """
    waits = mode is Mode.RESERVATION_FIRST or (mode is Mode.EVICT_DIRECTLY and pod.ready)
    return ReasonMessage(JobReason.ALREADY_MIGRATING, NOT_HANDED_OVER) if waits and surge.surge_of(pod) else None


def serves_deployment(pod: Pod, workload: Workload) -> bool:
    """Whether the pod is an available replica of a Deployment, or of another owner of ReplicaSets."""
    return pod.uid in workload.up and pod.in_replica_set


def is_needed_alone(pod: Pod, workload: Workload) -> bool:
    """Whether an only replica works, and its workload does not say that it can do without it for a while.

    A Deployment says so by a `maxUnavailable` beside its `maxSurge`. With no `maxSurge` it merely has no other way.
    """
    controller = workload.controller_of(pod)
    dispensable = controller is not None and controller.may_lack_a_pod and controller.max_surge > 0
    return bool(workload.replicas) and pod.ready and not dispensable


def unreadable(pod: Pod, workload: Workload | None) -> str:
    """Why the replicas of the pod's controller are unknown, and the fix, if Berth may not read its scale."""
    controller = workload.controller_of(pod) if workload else None
    if controller is None or not controller.unreadable:
        return ""
    fix = "let the operator get its scale, as the chart's operator.scalableResources does"
    return f"{cannot_read(pod, controller.unreadable)}; {fix}"


def cannot_read(pod: Pod, error: str) -> str:
    owner = f"{pod.controller.kind} {pod.namespace}/{pod.controller.name}" if pod.controller else pod.key
    return f"cannot read the replicas of {owner}: {error}"


def in_gang(pod: Pod, workload: Workload | None) -> bool:
    """Whether the pod has a PodGroup that is not known to do without a single pod."""
    return bool(pod.spec.pod_group) and (workload is None or pod.spec.pod_group not in workload.separable_groups)


def batch_job(pod: Pod, workload: Workload | None) -> BatchJob | None:
    """The Job that would count the pod's eviction as a failure, or have its policy judge it."""
    controller = workload.controller_of(pod) if workload and not pod.finished else None
    return controller.job if controller else None


def to_batch_job(pod: Pod, workload: Workload | None, *, evicted: bool) -> str | None:
    """Why the pod's Job would not survive its loss. `evicted` is false under a policy that deletes the pod."""
    if workload is None or (job := batch_job(pod, workload)) is None:
        return None
    actions = job.actions(evicted=evicted)
    fix = "let the pod finish, give the Job a podFailurePolicy that ignores DisruptionTarget"
    if fatal := actions & {"FailJob", "FailIndex"}:
        return f"the podFailurePolicy of {workload.title} would answer the move with {max(fatal)}: {fix}"
    if "Count" not in actions:
        return None
    if job.failures_left < 1:
        return f"the move would count as a failure, and exceed the backoffLimit of {workload.title}: {fix}"
    failures = pod.annotations.get(_INDEX_FAILURES, "")
    so_far = int(failures) if failures.isdecimal() and len(failures) < 10 else 0
    if job.failures_per_index is not None and so_far >= job.failures_per_index:
        return f"the move would count as a failure, and exceed the backoffLimitPerIndex of {workload.title}: {fix}"
    return None

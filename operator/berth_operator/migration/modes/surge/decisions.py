"""What a surge does next, once its pod is detached. Every function here is pure."""

from collections.abc import Callable, Collection, Container
from dataclasses import dataclass

from berth_core.apis.podmigrationjob.jobs import ReasonMessage
from berth_core.apis.podmigrationjob.names import JobReason
from berth_core.apis.surge import REPLACES, Surge
from berth_core.objects import workloads
from berth_core.objects.pods import Pod
from berth_core.objects.workloads import WorkloadObject
from berth_operator.migration.modes.surge import obstacles


@dataclass(frozen=True, slots=True, kw_only=True)
class SurgeState:
    """What the caches show of one surge."""

    now: float
    pod: Pod
    surge: Surge
    deployment: WorkloadObject
    replica_set: WorkloadObject | None
    replicas: Collection[Pod]
    """The pods of all the Deployment's ReplicaSets."""
    detached: Collection[Pod] = ()
    """The Deployment's other detached pods."""
    taken: Container[str] = ()
    """The UIDs of pods that other surges are about to claim."""
    like_for_like: bool = False
    """A pod that is not ready may go once its replacement has a node: that one may never be ready either."""
    may_stay: bool = False
    """The replacement may run on the old pod's node."""
    repels: Callable[[Pod], bool] = lambda replacement: False
    """Whether the old pod keeps this replacement off a node that would take it otherwise."""


@dataclass(frozen=True, slots=True)
class MarkReplacement:
    """Mark this pod as the replacement."""

    replacement: Pod


@dataclass(frozen=True, slots=True)
class WaitForReplacement:
    """The old pod is still needed. Look again when a pod changes, or in `again_in` seconds."""

    replacement: Pod | None
    message: str
    again_in: float
    in_the_way: bool = False
    """The old pod itself keeps the replacement from coming up."""


@dataclass(frozen=True, slots=True)
class EvictOldPod:
    """The Deployment can do without the old pod. After a scale-down that needs no replacement."""

    replacement: Pod | None


@dataclass(frozen=True, slots=True)
class GiveBack:
    """The surge has failed."""

    cause: ReasonMessage


SurgeStep = MarkReplacement | WaitForReplacement | EvictOldPod | GiveBack


def decide(state: SurgeState) -> SurgeStep:
    pod, deployment, replica_set = state.pod, state.deployment, state.replica_set
    if replica_set is None or not (replica_set.replicas and deployment.replicas):
        message = f"ReplicaSet {state.surge.replica_set} wants no more pods, after a rollout or a scale to 0"
        return GiveBack(ReasonMessage(JobReason.OVERTAKEN, message))
    replacement = _replacement(state)
    if replacement is not None and REPLACES not in replacement.annotations:
        return MarkReplacement(replacement)
    if replacement is not None and replacement.node_name == pod.node_name and not state.may_stay:
        message = f"the replacement {replacement.key} was put on {pod.node_name} too, whose taints it tolerates"
        return GiveBack(ReasonMessage(JobReason.RETURNED_TO_SOURCE, message))
    available = sum(_available_in(each, state) <= 0 for each in state.replicas)
    if replacement is None and available >= deployment.replicas:
        return EvictOldPod(None)
    message = obstacles.describe(replacement, replica_set.cannot_create)
    if replacement is not None and _stands_in(replacement, state):
        # Pods are alike, so the claimed one may really replace a sibling that has died since.
        left = available + sum(map(workloads.available, state.detached))
        if not pod.ready or left >= min(deployment.replicas, state.surge.available):
            return EvictOldPod(replacement)
        message = f"Deployment {deployment.key} has lost another pod since the surge began"
    if (patience := state.surge.since + deployment.progress_deadline_seconds - state.now) <= 0:
        deadline = f"within the Deployment's progressDeadlineSeconds ({deployment.progress_deadline_seconds})"
        return GiveBack(ReasonMessage(JobReason.REPLACEMENT_NOT_READY, f"no replacement came up {deadline}: {message}"))
    maturing = [seconds for each in state.replicas if (seconds := _available_in(each, state)) > 0]
    return WaitForReplacement(
        replacement, message, min([patience, *maturing]), _in_the_way(state, replacement, replica_set)
    )


def _replacement(state: SurgeState) -> Pod | None:
    """The pod that is claimed already, else the best one to claim."""
    awaited = (pod for pod in state.replicas if state.surge.awaits(pod) and pod.uid not in state.taken)
    return min(
        awaited,
        key=lambda pod: (REPLACES not in pod.annotations, pod.node_name == state.pod.node_name, pod.created, pod.key),
        default=None,
    )


def _available_in(pod: Pod, state: SurgeState) -> float:
    """Seconds until the Deployment counts the pod as available."""
    if not workloads.available(pod):
        return float("inf")
    # Without minReadySeconds no clock is asked, so that a node's cannot matter.
    wait = state.deployment.min_ready_seconds
    return wait and pod.ready_since + wait - state.now


def _stands_in(replacement: Pod, state: SurgeState) -> bool:
    enough = state.like_for_like and not state.pod.ready and bool(replacement.node_name)
    return enough or _available_in(replacement, state) <= 0


def _in_the_way(state: SurgeState, replacement: Pod | None, replica_set: WorkloadObject) -> bool:
    if replacement is None:
        return obstacles.fills_quota(replica_set.cannot_create)
    spec = replacement.spec
    return replacement.unschedulable and bool(spec.pod_anti_affinity or spec.spread) and state.repels(replacement)

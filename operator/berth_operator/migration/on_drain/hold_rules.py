"""For how long an autoscaler's eviction of a pod is held, and which label the pod has meanwhile. No I/O."""

import math

from berth_core.apis import eviction_hold
from berth_core.apis.config.on_drain import CLUSTER_AUTOSCALER_TAINT, KARPENTER_TAINT, OnDrainSettings
from berth_core.apis.podmigrationjob import drains, names
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import JobConditionType, JobReason, Mode
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_operator.migration.on_drain.decisions import has_taint

_RECLAIM = 60.0  # the other half of a spot notice is for the pod to stop in
_BEFORE_IT_GIVES_UP = 90.0  # cluster-autoscaler tries every 10 s, for two minutes


def held_until(
    job: Job, node: Node, settings: OnDrainSettings, *, reclaimed: bool, stalled: bool = False, since: float = math.inf
) -> float:
    """When the hold on the pod of this unfinished job ends. It has ended already unless waiting gains a replacement.

    The pod has been held `since` then, so a job that follows a failed one gains no more time.
    """
    stands_in = job.condition(JobConditionType.SURGE).is_true
    stopped = job.paused or job.reason in (JobReason.GATED, JobReason.DRY_RUN)
    if stopped or (stands_in and job.reason == JobReason.FAILED_EVICT):
        return -math.inf
    if job.actual_mode not in (Mode.SURGE_FIRST, Mode.AUTO, None):
        return -math.inf
    # Such a job is withdrawn with the taint, so each new try would end as this one, and the node would stay for ever.
    withdrawn = names.WAIT_BEFORE in job.annotations or (stalled and drains.MARKED_NODE in job.annotations)
    most = _BEFORE_IT_GIVES_UP if withdrawn and has_taint(node, CLUSTER_AUTOSCALER_TAINT) else math.inf
    return min(job.created, since) + min(longest(settings, reclaimed=reclaimed), most)


def longest(settings: OnDrainSettings, *, reclaimed: bool) -> float:
    """The most seconds for which any pod of a node is held."""
    return min(settings.max_hold_seconds, _RECLAIM if reclaimed else math.inf)


def label_while_held(pod: Pod, node: Node, *, has_replacement: bool) -> str | None:
    """The label's value for a pod that is held. A pod's own `do-not-disrupt` is never touched."""
    counted_twice = has_replacement and has_taint(node, KARPENTER_TAINT)
    is_free = names.DO_NOT_DISRUPT not in eviction_hold.own_annotations(pod)
    return eviction_hold.SURGING if counted_twice and is_free else None


def needs_patch(pod: Pod, value: str | None) -> bool:
    """Whether the label must change. A user's `allowed` stands, and a user's label is never removed.

    It may be in a ReplicaSet's selector, which would then lose each pod that it creates, without end.
    """
    present = pod.labels.get(eviction_hold.LABEL)
    if eviction_hold.is_users_label(pod) and (value is None or present == eviction_hold.ALLOWED):
        return False
    return not pod.terminating and value != present


def labelling(pod: Pod, value: str | None) -> Document:
    """The patch that gives the label this value, and adds or removes the annotations that go with it."""
    annotations = {eviction_hold.LABEL: value and pod.uid}
    if eviction_hold.SURGING in (value, pod.labels.get(eviction_hold.LABEL)):
        annotations[names.DO_NOT_DISRUPT] = "true" if value == eviction_hold.SURGING else None
    return {"metadata": {"labels": {eviction_hold.LABEL: value}, "annotations": annotations}}

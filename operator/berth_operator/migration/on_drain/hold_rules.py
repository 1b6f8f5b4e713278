"""For how long an autoscaler's eviction of a pod is held, and which label the pod has meanwhile. No I/O."""

import math

from berth_core.apis import eviction_hold
from berth_core.apis.config.on_drain import CLUSTER_AUTOSCALER_TAINT, KARPENTER_TAINT, OnDrainSettings
from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import JobConditionType, JobReason, Mode
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_operator.migration.on_drain.decisions import has_taint

_RECLAIM = 60.0  # the other half of a spot notice is for the pod to stop in
_BEFORE_IT_GIVES_UP = 90.0  # cluster-autoscaler tries every 10 s, for two minutes


def held_until(job: Job, node: Node, settings: OnDrainSettings, *, reclaimed: bool) -> float:
    """When the hold on the pod of this unfinished job ends. It has ended already unless waiting gains a replacement."""
    stands_in = job.condition(JobConditionType.SURGE).is_true
    stopped = job.paused or job.reason in (JobReason.GATED, JobReason.DRY_RUN)
    if stopped or (stands_in and job.reason == JobReason.FAILED_EVICT):
        return -math.inf
    if job.actual_mode not in (Mode.SURGE_FIRST, Mode.AUTO, None):
        return -math.inf
    # Any other surge outlasts the taint. This one is withdrawn with it, so a slow pod would keep its node for ever.
    in_vain = names.WAIT_BEFORE in job.annotations and has_taint(node, CLUSTER_AUTOSCALER_TAINT)
    return job.created + min(longest(settings, reclaimed=reclaimed), _BEFORE_IT_GIVES_UP if in_vain else math.inf)


def longest(settings: OnDrainSettings, *, reclaimed: bool) -> float:
    """The most seconds for which any pod of a node is held."""
    return min(settings.max_hold_seconds, _RECLAIM if reclaimed else math.inf)


def label_while_held(pod: Pod, node: Node, *, has_replacement: bool) -> str | None:
    """The label's value for a pod that is held. A pod's own `do-not-disrupt` is never touched."""
    counted_twice = has_replacement and has_taint(node, KARPENTER_TAINT)
    is_free = names.DO_NOT_DISRUPT not in eviction_hold.own_annotations(pod)
    return eviction_hold.SURGING if counted_twice and is_free else None


def labelling(pod: Pod, value: str | None) -> Document:
    """The patch that gives the label this value, and adds or removes the annotation that goes with it."""
    metadata: Document = {"labels": {eviction_hold.LABEL: value}}
    if eviction_hold.SURGING in (value, pod.labels.get(eviction_hold.LABEL)):
        metadata["annotations"] = {names.DO_NOT_DISRUPT: "true" if value == eviction_hold.SURGING else None}
    return {"metadata": metadata}

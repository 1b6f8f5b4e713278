"""Which jobs a node should have while another tool drains it. No I/O."""

import math
from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass, field

from msgspec import structs

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.on_drain import CLUSTER_AUTOSCALER_TAINT, OPT_IN, OnDrainSettings
from berth_core.apis.podmigrationjob import drains, jobs, names
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import JobReason, Mode, Phase, WaitPoint
from berth_core.apis.uniteddeployment import costs
from berth_core.objects import pods
from berth_core.objects.namespaces import Namespace
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_core.objects.selectors import Taint

INTENT = Intent(Origin.DRAIN, empty_dir=True)
"""The intent of these jobs. A pod with an emptyDir may surge, but `document` leaves its eviction to the drainer."""
RETRY_AFTER = 60.0
_TTL = "24h"  # lifting the mark withdraws a job, and the Deployment's progress deadline ends its surge
_SHOWN_FOR = 600.0
_STUCK_AFTER = 600.0


@dataclass(slots=True)
class Steps:
    """What to do about one node."""

    start: list[Pod] = field(default_factory=list)
    """The pods to surge, if they can."""
    withdraw: list[Job] = field(default_factory=list)
    again_at: float = math.inf


def opts_in(namespace: Namespace | None) -> bool:
    return namespace is not None and namespace.labels.get(OPT_IN) == "enabled"


def has_taint(node: Node, *keys: str) -> bool:
    return any(taint.key in keys for taint in node.taints)


def is_marked(node: Node, settings: OnDrainSettings) -> bool:
    return node.cordoned or is_being_removed(node, settings)


def is_being_removed(node: Node, settings: OnDrainSettings) -> bool:
    """Whether a tool has tainted the node. Such a tool picks few nodes by itself, and evicts within seconds."""
    return has_taint(node, *settings.taints)


def is_reclaimed(node: Node, *, retired: bool) -> bool:
    """Whether Karpenter deletes a spot node for no reason of its own. That is all that an interruption looks like."""
    is_spot = node.labels.get("karpenter.sh/capacity-type") == "spot"
    return is_spot and node.terminating and not retired


def outlasts_mark(job: Job) -> bool:
    """Whether the job goes on with no mark on its node, since its replacement is already starting."""
    return drains.OUTLASTS_MARK in job.annotations and job.running and bool(job.status.get("nodeName"))


def is_stalled(node: Node, ours: Iterable[Job]) -> bool:
    """Whether the node's jobs would all be withdrawn with its taint, with no pod moved."""
    return not (node.cordoned or any(outlasts_mark(job) or job.phase == Phase.SUCCEEDED for job in ours))


def need_not_wait(job: Job, node: Node) -> bool:
    """Whether the job would leave its eviction to the drainer, although the pod's data goes with the node anyway."""
    return node.terminating and job.live and job.annotations.get(names.WAIT_BEFORE) == WaitPoint.EVICTION


def takes_a_slot(job: Job, now: float) -> bool:
    """Whether the job makes its node count against `maxNodes`. One that is stuck or awaits the drainer does not."""
    return job.live and job.reason != JobReason.GATED and now < job.created + _STUCK_AFTER


def is_wanted_off(pod: Pod, node: Node) -> bool:
    """Whether the pod should leave. One that tolerates the marks stays, or it could circle among marked nodes."""
    return pod.active and not (pods.bound_to_node(pod) or node.tolerated_by(pod.spec))


def is_departing(pod: Pod, notices: Collection[Taint]) -> bool:
    """Whether the pod's UnitedDeployment has already started its replacement, so that a surge would make a third."""
    return costs.is_to_go(pod) and bool(notices)


def decide(wanted_off: Collection[Pod], ours: Collection[Job], left: Container[str], now: float) -> Steps:
    """Which jobs to create and delete on one node.

    `ours` are this package's jobs for the node, and `left` has the UIDs of their pods that are gone or going.
    """
    steps, wanted = Steps(), {pod.uid for pod in wanted_off}
    for job in ours:
        # The drainer's own eviction counts as well: the job then ends by itself, and names the replacement.
        too_late = job.live and (job.eviction_began or (job.running and job.pod_uid in left))
        if job.terminating or too_late:
            continue
        if job.phase == Phase.SUCCEEDED or job.eviction_began:
            due = _changed_at(job) + _SHOWN_FOR  # its TTL would keep it for a day
        else:
            due = _retry_at(job) if job.pod_uid in wanted else now
        if due <= now:
            steps.withdraw.append(job)
        else:
            steps.again_at = min(steps.again_at, due)
    # Waiting jobs first, or each withdrawal would let the next one start.
    steps.withdraw.sort(key=lambda job: job.running)
    served = {job.pod_uid for job in ours}
    steps.start = [pod for pod in wanted_off if pod.uid not in served]
    return steps


def _retry_at(job: Job) -> float:
    """When a failed job is replaced by a new one. A job that a user aborted never is, so its pod stays."""
    if job.phase != Phase.FAILED:
        return math.inf
    return _changed_at(job) + (1.0 if job.reason == JobReason.OVERTAKEN else RETRY_AFTER)


def _changed_at(job: Job) -> float:
    return max((job.created, *(each.since for each in job.conditions)))


def waits_for_drainer(pod: Pod, settings: MigrationSettings) -> bool:
    """Whether the pod's job would only start a replacement, and leave the eviction to whoever drains the node."""
    return pod.spec.has_empty_dir and not settings.evict_local_storage_pods


def document(pod: Pod, node: Node, settings: MigrationSettings, *, reclaimed: bool = False) -> Document:
    """A new job for the pod. It is named after the pod's UID, so a lagging cache or a new leader cannot make two."""
    annotations = {drains.MARKED_NODE: pod.node_name, names.EVICT_TRIGGER: "migration.onDrain"}
    # A cordon is no consent to losing data. The replacement opens the budget, and the drainer's own flags decide.
    if waits_for_drainer(pod, settings):
        annotations[names.WAIT_BEFORE] = WaitPoint.EVICTION
    # It lifts its taint after two minutes and tries again later, so a slower pod would start afresh each time.
    elif has_taint(node, CLUSTER_AUTOSCALER_TAINT):
        annotations[drains.OUTLASTS_MARK] = "true"
    intent = structs.replace(INTENT, node_going=reclaimed)
    name = f"{pod.name[:54].rstrip('.-')}-{pod.uid[:8]}"
    return jobs.document(
        name, pod.key, pod.uid, ttl=_TTL, mode=Mode.SURGE_FIRST, intent=intent, annotations=annotations
    )

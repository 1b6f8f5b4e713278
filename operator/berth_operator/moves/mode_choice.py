"""Which mode suits a pod: the pods that each mode can never move, and the choice that Auto makes."""

from typing import NamedTuple

from berth_core.apis.podmigrationjob.intent import BY_HAND, Intent
from berth_core.apis.podmigrationjob.names import Mode
from berth_core.objects.pods import Pod
from berth_core.objects.workloads import MAX_SURGE, Workload
from berth_operator.moves.outlook import NO_OBSTACLE, Outlook


class ModeChoice(NamedTuple):
    """A mode other than Auto, and why the pod gets it."""

    mode: Mode
    reason: str


def choose_mode(
    asked: Mode,
    pod: Pod,
    workload: Workload | None,
    intent: Intent = BY_HAND,
    *,
    no_surge: str = "",
    no_hold: str = "",
    outlook: Outlook = NO_OBSTACLE,
) -> ModeChoice:
    """The mode in which to move the pod: the one asked for, or for Auto the gentlest that the pod allows.

    `no_surge` and `no_hold` are the job's own reasons against those modes, such as an attempt that has failed.
    """
    if asked is not Mode.AUTO:
        return ModeChoice(asked, "the job asks for it")
    if intent.drain and outlook.node_down:
        return ModeChoice(Mode.EVICT_DIRECTLY, "its node is down")
    if intent.drain and outlook.pinned:
        return ModeChoice(Mode.EVICT_DIRECTLY, f"{outlook.pinned}, so its replacement waits for the uncordon")
    no_surge = no_surge or why_no_surge(pod, workload) or outlook.no_surge
    if not (no_surge or (intent.drain and outlook.obstacle and not pod.ready)):
        return ModeChoice(Mode.SURGE_FIRST, "its Deployment can run the replacement beside it")
    if intent.drain and pod.node_name and pod.active and not pod.ready:
        no_hold = "the pod is not ready, so its eviction costs nothing"
    if intent.drain and workload is not None and not workload.replicas:
        no_hold = "its owner has no replicas that Berth can count, and answers an eviction in its own way"
    if no_hold := why_no_hold(pod, workload) or no_hold:
        return ModeChoice(Mode.EVICT_DIRECTLY, no_hold)
    return ModeChoice(Mode.RESERVATION_FIRST, no_surge)


def leaves_regardless(pod: Pod, workload: Workload | None, intent: Intent, outlook: Outlook) -> bool:
    """Whether Auto evicts the pod although its replacement would not start. Only a drain asks for that."""
    if not intent.drain:
        return False
    # An owner with no replicas to count answers an eviction in its own way, and may start no pod at all.
    return (
        bool(outlook.pinned) or outlook.node_down or not pod.ready or (workload is not None and not workload.replicas)
    )


def refusal(pod: Pod, workload: Workload | None, mode: Mode, no_hold: str = "") -> str | None:
    """Why the mode can never move this pod, if so. `no_hold` is a reason against holding room for any pod."""
    if mode is Mode.SURGE_FIRST and (why := why_no_surge(pod, workload)):
        return f"the pod cannot surge, as {why}: use mode Auto"
    if mode is Mode.RESERVATION_FIRST and (why := why_no_hold(pod, workload) or no_hold):
        return f"{why}: use mode EvictDirectly"
    return None


def why_no_surge(pod: Pod, workload: Workload | None) -> str:
    """Why the pod cannot surge; empty if it can. Two copies may run at once only where a rollout would run them."""
    deployment = workload.controller_of(pod) if workload else None
    if workload is None or deployment is None or pod.controller is None or not _of_deployment(pod, deployment.uid):
        return "only a Deployment's pod can run beside its replacement"
    if pod.finished or not pod.node_name:
        return "it is not running"
    if not deployment.replicas:
        return "its Deployment wants no replicas"
    if not deployment.max_surge:
        return f"its Deployment has the strategy Recreate, or maxSurge 0 and no annotation {MAX_SURGE}"
    if shared := next(filter(None, (each.resource_claim_name for each in pod.spec.resource_claims)), None):
        return f"its ResourceClaim {shared} keeps its devices on this node while the pod runs"
    return workload.unshared.get(pod.controller.uid, "")


def why_no_hold(pod: Pod, workload: Workload | None) -> str:
    if pod.spec.has_resource_claims:
        return "a placeholder cannot hold the devices of the pod's resource claims"
    return why_no_replacement(pod, workload)


def why_no_replacement(pod: Pod, workload: Workload | None) -> str:
    """Why no pod would come in this one's place; empty if one would."""
    if pod.finished:
        return "the pod has finished, so it needs no room"
    if pod.controller is None and pod.node_name:
        return "the pod has no controller, so no replacement would take the room"
    controller = workload.controller_of(pod) if workload else None
    if controller and controller.job and not controller.job.replaces_pods and pod.node_name:
        return "the pod's Job will start no more pods, so no replacement would take the room"
    return ""


def _of_deployment(pod: Pod, uid: str) -> bool:
    """Whether the pod belongs to a ReplicaSet that has an owner, or is a replacement that a Deployment controls."""
    return pod.controller is not None and (pod.controller.uid != uid or pod.controller.kind == "Deployment")

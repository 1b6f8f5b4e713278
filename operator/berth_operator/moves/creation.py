"""What the API server's refusal to create a pod says about the pods that its controller will create. No I/O."""

import re

from berth_core.objects import quantity
from berth_core.objects.pods import Pod
from berth_core.objects.workloads import Workload

_OVER_QUOTA = re.compile(r"exceeded quota: .*, used: (\S+), limited: (\S+)")
# From the built-in admission plugins: quotas, PodSecurity, ServiceAccount, Priority, RuntimeClass and LimitRanger.
_WHOEVER_ASKS = re.compile(
    r"exceeded quota|failed quota|violates PodSecurity|error looking up service account|no PriorityClass"
    r"|pod rejected: RuntimeClass|usage per (Container|Pod) is"
)


def fills_quota(refusal: str) -> bool:
    """Whether a quota refuses one more pod, but would take one in place of another."""
    if (found := _OVER_QUOTA.search(refusal)) is None:
        return False
    try:
        used, limited = (dict(each.split("=") for each in listed.split(",")) for listed in found.groups())
        return all(quantity.parse(used[name]) <= quantity.parse(most) for name, most in limited.items())
    except (ValueError, KeyError):
        return False


def blocks_controller(refusal: str) -> bool:
    """Whether the pod's controller would be refused too, even with the old pod gone. A webhook may tell them apart."""
    return bool(_WHOEVER_ASKS.search(refusal)) and not fills_quota(refusal)


def why_unreplaced(pod: Pod, workload: Workload | None) -> str | None:
    """Why a Ready pod would get no replacement, if its controller reports that it cannot create pods."""
    refusal = controller.cannot_create if workload and (controller := workload.controller_of(pod)) else ""
    if not (refusal and pod.ready) or fills_quota(refusal):
        return None
    return (
        f"the pod would get no replacement, as its controller cannot create pods ({refusal}): mend that, pass --force"
    )

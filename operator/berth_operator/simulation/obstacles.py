"""Obstacles that Berth's fit function cannot see. Room made for a pod that has one would be made in vain."""

import re

from berth_core.objects.pods import Pod

# kube-scheduler counts nodes before each reason, unless it refused the pod before it looked at any.
_REFUSED_OUTRIGHT = re.compile(r"nodes are available: (\D.*?)(\. preemption:|\.?$)", re.DOTALL)
_OF_VOLUMES = re.compile(
    r"(?<![^,:])[^,:]*(max volume count|volumes to bind|free storage|volume zone|available disk)[^,.]*"
)


def of(pod: Pod) -> str | None:
    """The pod's obstacle, if its spec or its scheduler's message shows one."""
    if pod.spec.has_resource_claims:
        return "it has resource claims, and Berth cannot tell which nodes have their devices"
    message = pod.unscheduled.message if pod.unscheduled else ""
    if found := _REFUSED_OUTRIGHT.search(message):
        return f"the scheduler refuses it on every node: {found[1]}"
    if found := _OF_VOLUMES.search(message):
        return f"Berth cannot tell which nodes its volumes keep it off: {found[0].strip()}"
    return None

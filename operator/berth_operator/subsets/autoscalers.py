"""Reads from Events the pods for which an autoscaler is bringing a node."""

from collections.abc import Iterable

from berth_core.kube.client import Api
from berth_core.kube.resources import EVENTS
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document

# cluster-autoscaler's two verdicts, and Karpenter's one.
_COMING = {"NotTriggerScaleUp": False, "TriggeredScaleUp": True, "Nominated": True}


async def expected_pods(api: Api, namespace: str) -> set[str]:
    """The UIDs of the pods for which a node is coming. A pod's latest event counts, as an autoscaler may give up."""
    events = []
    for reason in _COMING:
        events += await api.documents(EVENTS, namespace, fields=f"involvedObject.kind=Pod,reason={reason}")
    verdicts = {event["involvedObject"].get("uid", ""): _COMING[event["reason"]] for event in sorted(events, key=_time)}
    return {uid for uid, coming in verdicts.items() if coming}


async def expected_among(api: Api, pods: Iterable[Pod], created_before: float) -> set[str]:
    """`expected_pods` for one object's pods. Events are read only if a pod is old enough for them to matter."""
    overdue = next((pod for pod in pods if pod.unschedulable and pod.created <= created_before), None)
    return await expected_pods(api, overdue.namespace) if overdue else set()


def _time(event: Document) -> str:
    return str(event.get("lastTimestamp") or event.get("eventTime") or "")

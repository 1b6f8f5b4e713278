"""What the hold on node autoscalers' evictions stores in a cluster.

An admission policy refuses their eviction of any Ready pod of a Deployment, in the namespaces that opt in to `onDrain`.
It needs no write beforehand, so it wins the race with an autoscaler that evicts half a second after its taint. The
operator labels the pods that it should let through.
"""

from collections.abc import Mapping

from berth_core.apis.podmigrationjob.names import DO_NOT_DISRUPT
from berth_core.objects.pods import Pod

POLICY = "berth-operator-holds-evictions"
"""The name of the ValidatingAdmissionPolicy, and of its binding."""
LABEL = "berth.dev/eviction"
"""On the pods of a marked node, with one of the next two values. Berth's has an annotation beside it: the UID."""
ALLOWED = "allowed"
"""The policy lets the pod's eviction through."""
SURGING = "surging"
"""Berth has also set `karpenter.sh/do-not-disrupt`, or Karpenter would buy room for the pod and its replacement."""


def may_be_held(pod: Pod) -> bool:
    """Whether the policy's binding selects the pod, but for `LABEL`."""
    return "pod-template-hash" in pod.labels and pod.labels.get("app.kubernetes.io/part-of") != "berth"


def is_users_label(pod: Pod) -> bool:
    """Whether the pod has `LABEL`, and not from Berth. No template can hold the UID that Berth sets with it."""
    return LABEL in pod.labels and pod.annotations.get(LABEL) != pod.uid


def own_annotations(pod: Pod) -> Mapping[str, str]:
    """The pod's annotations, less the one that the hold has added."""
    if pod.labels.get(LABEL) != SURGING:
        return pod.annotations
    return {key: value for key, value in pod.annotations.items() if key != DO_NOT_DISRUPT}

"""Stand-ins for how Karpenter and cluster-autoscaler empty a node: their taints, accounts and retries, but faster."""

import time

from berth_core.apis.config.on_drain import CLUSTER_AUTOSCALER_TAINT, KARPENTER_TAINT
from berth_core.apis.podmigrationjob.names import DO_NOT_DISRUPT
from berth_core.objects.nodes import KEEP_MARKS
from tests.support.waiting import wait_until

KARPENTER = "system:serviceaccount:kube-system:karpenter"
CLUSTER_AUTOSCALER = "system:serviceaccount:kube-system:cluster-autoscaler"
_RETRY = 0.3


def evict(kube, pod, user, *, dry_run=False):
    """The status of the answer to that user's eviction of the pod."""
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.rpartition("/")[2]}}
    headers = {"Impersonate-User": user, "Impersonate-Group": "system:masters"}
    params = {"dryRun": "All"} if dry_run else {}
    return kube.http.post(kube.path("Pod", pod, "eviction"), json=body, headers=headers, params=params).status_code


def is_kept(kube, node):
    """Whether the node bears the annotation that each autoscaler obeys."""
    return set(KEEP_MARKS) <= kube.get("Node", node)["metadata"].get("annotations", {}).keys()


def set_taint(kube, node, key, there=True):
    def attempt():
        found = kube.get("Node", node)
        taints = [each for each in found["spec"].get("taints", ()) if each["key"] != key]
        taints += [{"key": key, "effect": "NoSchedule"}] * there
        patch = {"metadata": {"resourceVersion": found["metadata"]["resourceVersion"]}, "spec": {"taints": taints}}
        return kube.patch("Node", node, patch)

    wait_until(attempt)


def begin_to_delete(kube, node):
    kube.patch("Node", node, {"metadata": {"finalizers": ["karpenter.sh/termination"]}})
    kube.delete("Node", node)


def as_karpenter(kube, node, *, launch=None, expired=False, timeout=120):
    """Remove the node. `launch` adds its successor: first for a drift, and for an expiry once a pod is Pending."""
    if not expired:
        set_taint(kube, node, KARPENTER_TAINT)
        if launch:
            launch()
    begin_to_delete(kube, node)
    set_taint(kube, node, KARPENTER_TAINT)
    deadline, launched = time.monotonic() + timeout, not expired
    while pods := _pods_on(kube, node):
        assert time.monotonic() < deadline, f"{node} still has {[*pods]}"
        for key, pod in pods.items():
            if pod["metadata"].get("annotations", {}).get(DO_NOT_DISRUPT) != "true":
                evict(kube, key, KARPENTER)
        if not launched and (launched := bool(_pods_on(kube, ""))):
            launch()
        time.sleep(_RETRY)
    kube.patch("Node", node, {"metadata": {"finalizers": None}})


def as_cluster_autoscaler(kube, node, *, patience=120):
    """Try once to empty the node, and lift the taint if `patience` runs out. Returns whether the node is empty."""
    set_taint(kube, node, CLUSTER_AUTOSCALER_TAINT)
    deadline, left = time.monotonic() + patience, set(_pods_on(kube, node))
    # It never lists them again, so only a 404 tells it that a pod has gone.
    while left := {key for key in left if evict(kube, key, CLUSTER_AUTOSCALER) not in (201, 404)}:
        if time.monotonic() > deadline:
            set_taint(kube, node, CLUSTER_AUTOSCALER_TAINT, False)
            return False
        time.sleep(_RETRY)
    return True


def _pods_on(kube, node):
    pods = kube.list("Pod", namespace="", fields=f"spec.nodeName={node}")
    return {"{namespace}/{name}".format(**pod["metadata"]): pod for pod in pods}

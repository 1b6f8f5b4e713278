"""What the tests of surges do to a Deployment, and expect of it in the end."""

import contextlib

from berth_core.apis import surge
from berth_core.apis.workloadspread.names import DELETION_COST
from berth_core.kube.resources import DEPLOYMENTS, NODES, PODS
from berth_operator.migration.modes.surge.documents import LOWEST_COST
from tests.support.migrations import is_available
from tests.support.reservation import HOSTNAME
from tests.support.waiting import wait_until

DEFAULT = "default-scheduler"


def on_a(scene, replicas=1, **spec):
    """A Deployment on node a, which it prefers."""
    scene.node("a", 8)
    term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [scene["a"]]}]}
    prefers = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}
    affinity = {"nodeAffinity": prefers} | spec.pop("affinity", {})
    return scene.workload(replicas=replicas, **{"scheduler": DEFAULT, "affinity": affinity} | spec)


@contextlib.contextmanager
def dead(child):
    child.kill()
    try:
        yield
    finally:
        child.start()


def settles(kube, replicas, app="web", timeout=60):
    """Wait until the workload has just its replicas, each Ready, unmarked and a ReplicaSet's. Returns their names."""

    def settled():
        pods = kube.list(PODS, labels=f"app={app}")
        assert [pod["metadata"]["ownerReferences"][0]["kind"] for pod in pods] == ["ReplicaSet"] * replicas
        assert all(is_available(pod) and not _is_marked(pod["metadata"]) for pod in pods)
        return [[pod["metadata"]["name"] for pod in pods]]

    return wait_until(settled, f"{replicas} ordinary pods of {kube.namespace}/{app}", timeout=timeout)[0]


def _is_marked(metadata):
    annotations = metadata.get("annotations", {})
    marks = {surge.REPLACEMENT, surge.OWN_COST} & {*annotations, *metadata["labels"]}
    return marks or annotations.get(DELETION_COST) == LOWEST_COST


def fewest_ready(seen, replicas):
    counts = [sum(map(is_available, pods.values())) for pods in seen.snapshots()]
    return min(counts[replicas - 1 :])


def scale(kube, replicas, app="web"):
    kube.patch(DEPLOYMENTS, app, {"spec": {"replicas": replicas}})


def roll_out(kube, app="web"):
    kube.patch(DEPLOYMENTS, app, {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})


def cordon(kube, node, closed=True):
    kube.patch(NODES, node, {"spec": {"unschedulable": closed or None}})

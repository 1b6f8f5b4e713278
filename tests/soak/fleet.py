"""The soak's nodes and workloads. Each workload's objects have the label `app` with its name."""

from berth_core.kube import mergepatch
from berth_sandbox.nodes import records
from tests.soak.convergence import SPOT_SHARE

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
ON_DEMAND = [f"node-{zone}{number}" for zone in "abc" for number in (1, 2)]
SPOT = ["spot-1", "spot-2"]
NUMA = {"numa-1": 20, "numa-2": 12}
"""Each has two zones, and that many CPUs."""
WORKERS = [*ON_DEMAND, *SPOT, *NUMA]
NAMESPACES = {"shop": {"berth.dev/move-on-drain": "enabled"}, "office": {}, "lab": {"berth.dev/defrag": "enabled"}}
SIZES = {
    ("Deployment", "shop/solo"): [1, 2],
    ("Deployment", "shop/web"): [6, 3, 4, 5, 7],
    ("Deployment", "shop/tight"): [3, 2, 4],
    ("Deployment", "shop/cache"): [2, 3],
    ("Deployment", "office/apart"): [3, 2],
    ("Deployment", "office/slow"): [2, 1, 3],
    ("Deployment", "office/legacy"): [2, 3],
    ("Deployment", "office/many"): [8, 2, 24],
    ("StatefulSet", "office/db"): [3, 2, 4],
    ("UnitedDeployment", "shop/united"): [8, 6, 10],
    ("Deployment", "shop/spread"): [8, 6, 10],
}
"""The replicas to which each workload is scaled, beginning with the first."""
BUDGETS = {
    "shop/solo": {"minAvailable": 1},
    "shop/web": {"maxUnavailable": 1},
    "shop/tight": {"maxUnavailable": 0},
    "office/apart": {"minAvailable": "50%"},
    "office/legacy": {"maxUnavailable": 1},
    "office/db": {"maxUnavailable": 1},
    "shop/united": {"minAvailable": 4},
    "shop/spread": {"maxUnavailable": "25%"},
}
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_ADAPTIVE = {"rescheduleCriticalSeconds": 4, "unschedulableDuration": 15, "failback": {"afterSeconds": 3}}


def create(cluster):
    for name in ON_DEMAND:
        cluster.add_node(name, cpu=6, labels={"pool": "on-demand", ZONE: name[-2]})
    for name in SPOT:
        cluster.add_node(name, cpu=4, labels={"pool": "spot", ZONE: "a"})
    for name, cpu in NUMA.items():
        cluster.add_node(name, cpu=cpu, labels={"pool": "numa"}, topology={"zones": 2})
    cluster.add_node("control-plane")  # runs nothing, and outlives a partition
    for name, labels in NAMESPACES.items():
        cluster.new_namespace(name).patch("Namespace", name, {"metadata": {"labels": labels}})
    cluster.kube.add_priority_class("urgent", 1000)
    for document in (*_plain_workloads(), *_spread_workloads()):
        cluster.kube.create(document)
    for key, limit in BUDGETS.items():
        cluster.kube.create(_object("PodDisruptionBudget", key, {"selector": _selector(key)} | limit))


def workload(key, *, kind="Deployment", replicas=None, spec=None, **template):
    spec = {"selector": _selector(key), "template": pod_template(key, **template)} | (spec or {})
    return _object(kind, key, spec | {"replicas": replicas or SIZES[kind, key][0]})


def pod_template(key, *, cpu="500m", starts=2, stops=1, pinned=False, **spec):
    """`starts` and `stops` are in seconds. A `pinned` pod needs its CPUs in one NUMA zone. `spec` is the pod's."""
    container = {"name": "app", "image": "app:1", "resources": {"requests": {"cpu": cpu, "memory": "64Mi"}}}
    if pinned:
        container["resources"]["limits"] = container["resources"]["requests"]
        spec = {"schedulerName": "berth", "nodeSelector": {"pool": "numa"}} | spec
    timing = {records.READY_AFTER: str(starts), records.DELETE_AFTER: str(stops)}
    return {
        "metadata": {"labels": _selector(key)["matchLabels"], "annotations": timing},
        "spec": {"containers": [container], "nodeSelector": {"pool": "on-demand"}} | spec,
    }


def bare_pod(key, **template):
    namespace, name = key.split("/")
    named = {"kind": "Pod", "metadata": {"namespace": namespace, "name": name, "labels": None}}
    return mergepatch.apply(pod_template(key, **template), named)


def _plain_workloads():
    def rule(key, topology):
        return {"labelSelector": _selector(key), "topologyKey": topology}

    even = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "matchLabelKeys": ["pod-template-hash"]}
    return [
        workload("shop/solo", starts=3),
        workload("shop/web", topologySpreadConstraints=[rule("shop/web", ZONE) | even]),
        workload("shop/tight", schedulerName="berth"),
        workload("shop/cache", affinity={"podAffinity": {_REQUIRED: [rule("shop/web", ZONE)]}}),
        workload("office/apart", affinity={"podAntiAffinity": {_REQUIRED: [rule("office/apart", HOST)]}}),
        workload("office/slow", cpu="1", starts=7, stops=5, spec={"minReadySeconds": 2}),
        workload("office/legacy", schedulerName="berth", spec={"strategy": {"type": "Recreate"}}),
        workload("office/many", cpu="100m", starts=1),
        workload("office/db", kind="StatefulSet", cpu="1"),
    ]


def _spread_workloads():
    def subsets(field):
        pools = ("spot", "on-demand")
        terms = [{"matchExpressions": [{"key": "pool", "operator": "In", "values": [pool]}]} for pool in pools]
        return [{"name": pools[0], field: terms[0], "maxReplicas": "50%"}, {"name": pools[1], field: terms[1]}]

    strategy, half = {"type": "Adaptive", "adaptive": _ADAPTIVE}, {"metadata": {"annotations": {SPOT_SHARE: "50"}}}
    united = workload("shop/united", kind="UnitedDeployment", nodeSelector={})
    subset = {"metadata": {"labels": {"app": "united"}}, "spec": {"template": united["spec"]["template"]}}
    united["spec"]["template"] = {"deploymentTemplate": subset}
    united["spec"]["topology"] = {"subsets": subsets("nodeSelectorTerm"), "scheduleStrategy": strategy}
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "spread"}
    spread = {"targetRef": target, "subsets": subsets("requiredNodeSelectorTerm"), "scheduleStrategy": strategy}
    gated = workload("shop/spread", nodeSelector={}, schedulingGates=[{"name": "berth.dev/spread"}])
    return [
        mergepatch.apply(united, half),
        _object("WorkloadSpread", "shop/spread", spread),
        mergepatch.apply(gated, half),
    ]


def _selector(key):
    return {"matchLabels": {"app": key.split("/")[1]}}


def _object(kind, key, spec):
    namespace, name = key.split("/")
    return {"kind": kind, "metadata": {"namespace": namespace, "name": name, "labels": {"app": name}}, "spec": spec}

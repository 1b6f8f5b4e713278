"""The manifests in tests/cases/pools, applied to a cluster."""

from collections import Counter

import yaml

from berth_core.apis.workloadspread.names import GATE
from berth_core.kube import mergepatch
from tests.support.manual import ROOT
from tests.support.spread import is_ready
from tests.support.waiting import wait_until


def read(case, **renamed):
    """The case's documents, with each key of `renamed` replaced by its value throughout."""
    text = (ROOT / "tests/cases/pools" / f"{case}.yaml").read_text()
    for old, new in renamed.items():
        text = text.replace(old, new)
    return list(yaml.safe_load_all(text))


def as_spread(documents, **adaptive):
    """The documents, with a Deployment and its WorkloadSpread in place of the UnitedDeployment."""
    for each in documents:
        if each["kind"] != "UnitedDeployment":
            yield each
            continue
        metadata, spec = each["metadata"], each["spec"]
        subsets = [
            {key.replace("nodeSelector", "requiredNodeSelector"): value for key, value in subset.items()}
            for subset in spec["topology"]["subsets"]
        ]
        strategy = mergepatch.apply(spec["topology"]["scheduleStrategy"], {"adaptive": adaptive} if adaptive else {})
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": metadata["name"]}
        spread = {"targetRef": target, "subsets": subsets, "scheduleStrategy": strategy}
        yield {"kind": "WorkloadSpread", "metadata": metadata, "spec": spread}
        gated = {"template": {"spec": {"schedulingGates": [{"name": GATE}]}}}
        workload = mergepatch.apply(spec["template"]["deploymentTemplate"]["spec"], gated)
        size = {key: spec[key] for key in ("replicas", "selector")}
        yield {"kind": "Deployment", "metadata": metadata, "spec": workload | size}


def apply(cluster, documents, kube=None):
    """Creates the documents, and returns a client for their namespace."""
    for each in documents:
        if each["kind"] == "Namespace":
            kube = cluster.new_namespace(each["metadata"]["name"])
            kube.apply(each)
        else:
            kube.create(each)
    return kube


def ready_on(kube, app="web"):
    """How many pods are Ready on each node, named without the namespace."""
    nodes = (pod["spec"]["nodeName"] for pod in kube.list("Pod", labels=f"app={app}") if is_ready(pod))
    return dict(Counter(node.removeprefix(f"{kube.namespace}-") for node in nodes))


def runs(kube, wanted, app="web"):
    wait_until(lambda: ready_on(kube, app), f"{app} in {kube.namespace}", equals=wanted, timeout=90, every=0.25)


def live_pods(kube):
    return {pod["metadata"]["uid"] for pod in kube.list("Pod") if "deletionTimestamp" not in pod["metadata"]}

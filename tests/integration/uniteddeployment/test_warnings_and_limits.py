"""Objects that are wrong, or too costly, and a CRD that is older than the operator."""

import json
import time

import pytest

from berth_core.apis.uniteddeployment import records, summary
from berth_core.kube.resources import UNITED_DEPLOYMENTS
from berth_core.objects.records import from_document
from tests.support.united import United, manifest, pod_template, subset
from tests.support.vitals import Vitals
from tests.support.waiting import wait_until

TWO = [subset("a"), subset("b", "a")]


@pytest.fixture(scope="module")
def cluster(start_cluster):
    cluster = start_cluster(extender=False)
    cluster.add_node("a", cpu=64, labels={"pool": "a"})
    return cluster


def warning(web, reason):
    """Wait for the condition, and check that the event and `berth status` say the same."""
    message = wait_until(lambda: web.condition(reason)["message"])
    wait_until(lambda: set(web.events(reason)), equals={message})
    assert {"reason": reason, "message": message} in summary.of(from_document(records.decode_united, web.get()))[
        "warnings"
    ]
    return message


def test_misspelt_fields_are_named_and_the_object_runs_all_the_same(kube):
    template = pod_template()
    template["spec"]["containers"][0] |= {"resource": {"limits": {"cpu": "1"}}}
    subsets = [subset("a"), subset("b", "a", patch={"spec": {"priorityClass": "low"}})]
    misspelt = {"spec": {"template": {"deploymentTemplate": {"metadata": {"lables": {"x": "y"}}}}}}

    web = United.create(kube, 2, subsets, workload={"template": template}, patch=misspelt)

    web.settle(a=1, b=1)
    assert warning(web, "UnknownFields").partition(": ")[2].split(", ") == [
        "spec.template.deploymentTemplate.metadata.lables",
        "spec.template.deploymentTemplate.spec.template.spec.containers[0].resource",
        "spec.priorityClass (from the patch of subset b)",
    ]
    kube.patch(UNITED_DEPLOYMENTS, "web", [{"op": "replace", "path": "/spec", "value": manifest(2, TWO)["spec"]}])
    wait_until(lambda: web.condition("UnknownFields"), equals={})


def test_a_partition_on_a_deployment_points_to_sequential(kube):
    web = United.create(kube, 2, TWO, patch={"spec": {"updateStrategy": {"manualUpdate": {"partitions": {"b": 1}}}}})

    assert "Sequential" in warning(web, "PartitionIgnored")
    assert web.status()["updateStatus"]["currentPartitions"] == {"a": 0, "b": 0}


def test_another_workloads_pods_under_the_selector_are_named_for_as_long_as_they_exist(kube):
    web = United.create(kube, 2, TWO)
    web.settle(a=1, b=1)
    spec = {"selector": {"matchLabels": {"app": "web"}}, "template": pod_template()}

    kube.create({"kind": "Deployment", "metadata": {"name": "legacy"}, "spec": spec})

    assert "Deployment legacy" in warning(web, "SelectorOverlap")
    kube.delete("Deployment", "legacy")
    wait_until(lambda: web.condition("SelectorOverlap"), equals={})


def test_pins_need_no_total_and_a_total_of_0_stops_them(kube):
    web = United.create(kube, None, [each | {"replicas": 2} for each in TWO], patch={"spec": {"replicas": None}})
    web.settle(a=2, b=2)

    kube.patch(UNITED_DEPLOYMENTS, "web", {"spec": {"replicas": 0}}, "scale")

    web.settle(a=0, b=0)


@pytest.mark.stall
def test_specs_beyond_the_limits_are_refused_by_name_while_others_are_served(cluster, kube, record_property):
    other = United.create(kube, 0, [subset("a")], name="other")
    other.settle(a=0)
    deep = json.dumps(manifest(1, [subset("a", patch={"spec": {"x": "HERE"}})], name="deep"))
    bulky = {"template": {"spec": {"containers": [{"name": "app", "image": "app:1", "args": ["x" * 45] * 9400}]}}}
    collection = kube.path(UNITED_DEPLOYMENTS, "deep").removesuffix("/deep")
    body = deep.replace('"HERE"', '{"x":' * 1200 + "1" + "}" * 1200).replace("v1beta1", UNITED_DEPLOYMENTS.version)

    try:
        with Vitals(cluster["operator"]) as vitals:
            kube.http.post(collection, content=body, headers={"Content-Type": "application/json"}).raise_for_status()
            wide = United.create(kube, 500, [subset(f"s{n}") for n in range(500)], name="wide", workload=bulky)
            began = time.monotonic()
            other.edit(replicas=1)
            wait_until(other.split, equals={"a": 1})
            waited = time.monotonic() - began
            assert "above the limit of 64 MiB" in wide.failure("InvalidSpec")
        vitals.check([waited], record_property)
        assert wide.condition("Stalled")["status"] == "True"
        assert "limit of 200 levels" in wait_until(lambda: United(kube, "deep").events("InvalidSpec"))[0]
        wait_until(lambda: "limit of 200 levels" in kube.http.get(f"{collection}/deep").text)
    finally:
        kube.http.delete(f"{collection}/deep")  # this client cannot parse the reply

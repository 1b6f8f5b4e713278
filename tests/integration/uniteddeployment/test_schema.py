"""What the real API server makes of the CRD, and of the patches and templates that Berth computes."""

import json
import random
import shlex

import pytest
import yaml

from berth_core.apis.uniteddeployment import canonical, crd, kinds, models
from berth_core.kube import strategic_merge
from berth_core.kube.client import ApiError
from berth_core.kube.resources import UNITED_DEPLOYMENTS
from tests.support import kruise, manual
from tests.support.cluster import API_SERVER_ALONE
from tests.support.commands import berth
from tests.support.united import adaptive, manifest, subset
from tests.support.waiting import wait_until

TWO = [subset("a"), subset("b")]


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(**API_SERVER_ALONE)


def with_spec(**spec):
    return manifest(2, TWO, patch={"spec": spec})


PARTITIONED = {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 1}}}
REFUSED = [
    (manifest(-1, TWO), "spec.replicas", "greater than or equal to 0"),
    (with_spec(selector={"matchLabels": None}), "spec.selector", "add matchLabels"),
    (with_spec(template={"deploymentTemplate": None}), "spec.template", "exactly one"),
    (with_spec(template={"cloneSetTemplate": {"spec": {"template": {}}}}), "spec.template", "exactly one"),
    (manifest(2, TWO, workload={"replicas": 2}), "deploymentTemplate.spec.replicas", "use the UnitedDeployment's"),
    (manifest(2, TWO, kind=kinds.STATEFUL_SET, workload=PARTITIONED), "rollingUpdate.partition", "manualUpdate"),
    (manifest(2, [subset("a"), subset("a")]), "subsets[1]", "Duplicate"),
    (manifest(2, [subset("A")]), "subsets[0].name", "should match"),
    (with_spec(updateStrategy={"manualUpdate": {"partitions": {"c": 1}}}), "partitions", "must name a subset"),
    (with_spec(updateStrategy={"manualUpdate": {"partitions": {"a": -1}}}), "partitions.a", "or equal to 0"),
    *((manifest(2, [subset("a", replicas=bad)]), "subsets[0].replicas", "percentage") for bad in (-1, "101%", "2")),
    (manifest(2, [subset("a", replicas=2)], strategy=adaptive()), "topology.subsets", "use minReplicas"),
    (manifest(2, [subset("a", replicas=1), subset("b", minReplicas=1)]), "topology.subsets", "one or the other"),
    (manifest(2, [subset("a", maxReplicas=2)]), "topology.subsets", "takes the overflow"),
    (manifest(2, [subset("a", minReplicas=2, maxReplicas=1), subset("b")]), "minReplicas", "raise maxReplicas"),
    (manifest(2, TWO, strategy=adaptive(-1)), "rescheduleCriticalSeconds", "or equal to 0"),
    (manifest(2, TWO, strategy=adaptive(1, -1)), "unschedulableDuration", "or equal to 0"),
    (
        manifest(2, TWO, kind=kinds.STATEFUL_SET, strategy=adaptive(reserveUnschedulablePods=True)),
        "reserveUnschedulablePods",
        "turn it off",
    ),
]


@pytest.mark.parametrize(("document", "field", "fix"), REFUSED, ids=[f"{field}: {fix}" for _, field, fix in REFUSED])
def test_a_mistake_is_refused_with_the_field_and_the_fix(cluster, document, field, fix):
    with pytest.raises(ApiError) as refusal:
        cluster.kube.create(document)

    causes = [each for each in refusal.value.details["causes"] if each.get("field", "<nil>") != "<nil>"]
    assert all(field in cause["field"] for cause in causes)
    assert any(fix in cause["message"] for cause in causes)


def test_the_selector_and_a_surviving_subsets_placement_are_immutable(kube):
    kube.create(manifest(2, [subset("a"), {"name": "b", "nodeSelectorTerm": {}, "tolerations": []}]))

    def edit(*subsets, **spec):
        kube.patch(UNITED_DEPLOYMENTS, "web", {"spec": spec or {"topology": {"subsets": subsets}}})

    with pytest.raises(ApiError, match=r"spec\.selector.*cannot change"):
        edit(selector={"matchLabels": {"tier": "front"}})
    for changed in (subset("a", "elsewhere"), {"name": "a"}, subset("b")):
        with pytest.raises(ApiError, match=r"nodeSelectorTerm.*cannot change"):
            edit(changed)
    with pytest.raises(ApiError, match=r"tolerations.*cannot change"):
        edit(subset("a", tolerations=[{"operator": "Exists"}]))
    edit(subset("c"), {"name": "b"}, subset("a", minReplicas=1))


def test_the_most_subsets_stay_within_the_cost_limits(kube):
    subsets = [subset(f"{'s' * 59}{n:04}", minReplicas="100%", maxReplicas="100%") for n in range(models.MOST_SUBSETS)]
    subsets[-1]["maxReplicas"] = None
    partitions = {"manualUpdate": {"partitions": {each["name"]: 1 for each in subsets}}}
    kube.create(manifest(1, subsets, patch={"spec": {"updateStrategy": partitions}}))

    assert kube.patch(UNITED_DEPLOYMENTS, "web", {"spec": {"replicas": 2}})["spec"]["replicas"] == 2


def test_the_crd_fits_the_annotation_of_a_client_side_apply():
    assert len(json.dumps(crd.definition())) < 256 * 1024 / 2


# Every habit of the manifests in OpenKruise's manual, and of objects exported from a cluster that runs it.
HABITS = """
apiVersion: apps.kruise.io/v1alpha1
kind: UnitedDeployment
metadata: {name: habits}
spec:
  selector: {matchLabels: {app: habits}}
  template:
    cloneSetTemplate:
      metadata: {creationTimestamp: null, labels: {app: habits}, annotations: {team: x}}
      spec:
        selector: {matchLabels: {app: habits}}
        updateStrategy: {type: InPlaceIfPossible, maxUnavailable: 50%}
        template:
          metadata: {labels: {app: habits}, annotations: {note: kept}}
          spec: {containers: [{name: main, image: "app:1", resources: {}}]}
  topology:
    scheduleStrategy: {type: Adaptive, adaptive: {rescheduleCriticalSeconds: 10, unschedulableLastSeconds: 20}}
    subsets:
    - name: first
      maxReplicas: 50%
      tolerations: [{key: spot, operator: Exists, effect: NoExecute, tolerationSeconds: 5}]
      patch: {metadata: {labels: {tier: first}}, spec: {containers: [{name: main, env: [{name: A, value: b}]}]}}
    - name: second
      maxReplicas: null
      nodeSelectorTerm:
      patch: null
      tolerations: null
  updateStrategy: {type: Manual, manualUpdate: {partitions: {first: 0}}}
"""


@pytest.mark.parametrize("how", ["--server-side=false", "--server-side=true"])
def test_openkruise_manifests_apply_unchanged(cluster, kube, how):
    for _ in range(2):
        cluster.kubectl("apply", how, "-n", kube.namespace, "-f", "-", stdin=HABITS)

    [stored] = kube.list("UnitedDeployment")
    given = yaml.safe_load(HABITS)["spec"]
    assert stored["apiVersion"] == "apps.kruise.io/v1beta1"
    assert (stored["spec"]["replicas"], stored["spec"]["revisionHistoryLimit"]) == (1, 10)
    assert stored["spec"]["template"]["cloneSetTemplate"]["spec"] == given["template"]["cloneSetTemplate"]["spec"]
    assert stored["spec"]["template"]["cloneSetTemplate"]["metadata"]["annotations"] == {"team": "x"}
    assert stored["spec"]["topology"]["subsets"][0] == given["topology"]["subsets"][0]
    assert models.UnitedDeploymentSpec.model_validate(stored["spec"]).adaptive.duration == 20


def test_the_manuals_staged_rollout_is_accepted_and_must_name_subsets(kube):
    [staged] = [yaml.safe_load(each) for each in manual.blocks("zones.md", "yaml") if "type: Sequential" in each]

    kube.create(manifest(1, [subset("zone-a")], patch={"spec": staged}))

    with pytest.raises(ApiError, match=r"pauseAfter.*must name a subset"):
        kube.create(manifest(1, [subset("zone-b")], name="other", patch={"spec": staged}))


def test_kubectl_scales_it_and_prints_its_columns(cluster, kube):
    kube.create(manifest(2, TWO))
    kube.patch(
        UNITED_DEPLOYMENTS, "web", {"status": {"replicas": 4, "updatedReplicas": 3, "readyReplicas": 2}}, "status"
    )

    cluster.kubectl("scale", "ud/web", "--replicas=5", "-n", kube.namespace)

    head, row = (line.split() for line in cluster.kubectl("get", "ud", "-n", kube.namespace).splitlines())
    assert (head, row[:5]) == (["NAME", "DESIRED", "CURRENT", "UPDATED", "READY", "AGE"], ["web", "5", "4", "3", "2"])


def test_the_documented_policy_protects_from_deletion(cluster, kube):
    cluster.kubectl("apply", "-f", manual.ROOT / "examples/delete-protection.yaml")
    for name, replicas, mode in (("always", 0, "Always"), ("busy", 1, "Cascading"), ("idle", 0, "Cascading")):
        labelled = {"metadata": {"labels": {"policy.kruise.io/delete-protection": mode}}}
        kube.create(manifest(replicas, TWO, name=name, patch=labelled))
    kube.create(manifest(1, TWO, name="plain"))

    def deletable():
        paths = {name: kube.path(UNITED_DEPLOYMENTS, name) for name in ("always", "busy", "idle", "plain")}
        return [name for name, path in paths.items() if kube.http.delete(f"{path}?dryRun=All").is_success]

    wait_until(deletable, equals=["idle", "plain"])
    for name in ("always", "busy"):
        kube.patch(UNITED_DEPLOYMENTS, name, {"metadata": {"labels": None}})


def test_the_documented_command_replaces_openkruises_crd_and_keeps_the_objects(cluster, kube):
    created = kube.create(manifest(2, TWO))
    name = UNITED_DEPLOYMENTS.full_name
    service = {"namespace": kube.namespace, "name": "absent"}
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}}
    theirs = kruise.crd("uniteddeployments", "UnitedDeployment", ["v1alpha1", "v1beta1"])["spec"]["versions"]
    conversion = {"strategy": "Webhook", "webhook": webhook}
    kube.patch("CustomResourceDefinition", name, {"spec": {"versions": theirs, "conversion": conversion}})

    (pipeline,) = [each for each in manual.blocks("from-openkruise.md", "sh") if "kubectl replace" in each]
    printing, replacing = (shlex.split(each)[1:] for each in pipeline.split("|"))
    cluster.kubectl(*replacing, stdin=berth(cluster, *printing).stdout)

    assert kube.get("CustomResourceDefinition", name)["spec"]["conversion"] == {"strategy": "None"}
    found = wait_until(lambda: kube.http.get(kube.path(UNITED_DEPLOYMENTS, "web")).json()["metadata"]["uid"])
    assert found == created["metadata"]["uid"]


PROBE = {"httpGet": {"port": 80}}
TEMPLATE = {
    "metadata": {"labels": {"app": "web", "tier": "front"}, "finalizers": ["x.dev/a", "x.dev/b"]},
    "spec": {
        "initContainers": [{"name": "setup", "image": "registry:5000/setup"}],
        "containers": [
            {
                "name": "app",
                "image": "app:1",
                "args": ["one", "two"],
                "env": [{"name": name, "value": "old"} for name in "ABCD"],
                "ports": [{"containerPort": 80}, {"containerPort": 81}],
                "resources": {"requests": {"cpu": "0.5", "memory": "1024Mi"}, "limits": {"cpu": 1}},
                "volumeMounts": [{"name": "data", "mountPath": "/data", "readOnly": False}],
                "readinessProbe": PROBE,
            },
            {
                "name": "helper",
                "image": "helper:latest",
                "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
            },
        ],
        "volumes": [{"name": "data", "emptyDir": {}}, {"name": "settings", "configMap": {"name": "settings"}}],
        "serviceAccountName": "web",
        "tolerations": [{"key": "a", "operator": "Exists"}],
        "nodeSelector": {"disk": "ssd"},
    },
}


def in_app(**fields):
    return {"spec": {"containers": [{"name": "app"} | fields]}}


def shuffled_env(seed):
    pick = random.Random(seed)
    chosen = pick.sample("ABCDEFG", pick.randint(1, 5))
    return in_app(env=[{"name": n} | pick.choice([{"value": "new"}, {"value": "new"}, DELETE]) for n in chosen])


DELETE, REPLACE = {"$patch": "delete"}, {"$patch": "replace"}
PATCHES = [
    {"metadata": {"labels": {"tier": None, "zone": "a"}, "annotations": {"new": "yes", "gone": None}}},
    {"metadata": {"finalizers": ["x.dev/c", "x.dev/b"]}},
    {"metadata": {"$deleteFromPrimitiveList/finalizers": ["x.dev/a"]}},
    {"spec": {"tolerations": [{"key": "b", "operator": "Exists"}], "nodeSelector": {"gpu": "yes"} | REPLACE}},
    {"spec": {"nodeSelector": DELETE}},
    {"spec": {"containers": [{"name": "new", "image": "new:1"}]}},
    {"spec": {"containers": [{"name": "helper"} | DELETE]}},
    {"spec": {"containers": [{"name": "only", "image": "only:1"}, REPLACE]}},
    {"spec": {"containers": [{"name": "helper", "image": "helper:2"}, {"name": "app", "args": ["three"]}]}},
    {"spec": {"$setElementOrder/containers": [{"name": "helper"}, {"name": "app"}]}},
    {"spec": {"volumes": [{"name": "data", "$retainKeys": ["name", "hostPath"], "hostPath": {"path": "/d"}}]}},
    {"spec": {"imagePullSecrets": [{"name": "key"}, {"name": "old"} | DELETE]}},
    in_app(ports=[{"containerPort": 81, "name": "admin"}], resources={"limits": None, "requests": {"cpu": "2"}}),
    in_app(volumeMounts=[{"name": "settings", "mountPath": "/data"}, {"name": "data", "mountPath": "/more"}]),
    *map(shuffled_env, range(40)),
]


def as_stored(kube, template):
    body = {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "dry"}, "template": template}
    return kube.request("POST", f"/api/v1/namespaces/{kube.namespace}/podtemplates", body, dryRun="All")["template"]


def test_patches_give_what_the_api_server_computes(kube):
    kube.create({"kind": "PodTemplate", "metadata": {"name": "base"}, "template": TEMPLATE})
    path, content_type = kube.path("PodTemplate", "base"), "application/strategic-merge-patch+json"
    base = kube.get("PodTemplate", "base")["template"]

    for patch in PATCHES:
        theirs = kube.request("PATCH", path, {"template": patch}, content_type=content_type, dryRun="All")

        assert as_stored(kube, strategic_merge.apply(base, patch)) == theirs["template"], patch


def test_the_merge_keys_are_those_of_the_api_servers_schema(cluster):
    schemas = cluster.kube.request("GET", "/openapi/v3/api/v1")["components"]["schemas"]
    found, visited = set(), set()

    def visit(node, name=""):
        if "$ref" in node and node["$ref"] not in visited:
            visited.add(node["$ref"])
            visit(schemas[node["$ref"].rpartition("/")[2]])
        if node.get("type") == "array":
            merges = "merge" in node.get("x-kubernetes-patch-strategy", "")
            found.add((name, node.get("x-kubernetes-patch-merge-key", "") if merges else None))
        for field, child in node.get("properties", {}).items():
            visit(child, field)
        for child in [*node.get("allOf", ()), *filter(None, [node.get("items")])]:
            visit(child)

    visit(schemas["io.k8s.api.core.v1.PodTemplateSpec"])

    assert found == {(name, strategic_merge.MERGE_KEYS.get(name)) for name, _ in found}
    assert set(strategic_merge.MERGE_KEYS.items()) <= found


def test_defaulting_does_not_change_a_templates_canonical_form(kube):
    stored = as_stored(kube, TEMPLATE)

    assert stored != TEMPLATE
    assert canonical.form(stored) == canonical.form(TEMPLATE)

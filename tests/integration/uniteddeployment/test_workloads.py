"""Workloads from creation to deletion, against the real workload controllers and garbage collector."""

import asyncio
import contextlib
import re

import aiohttp
import pytest
import yaml
from aiohttp import web as http

from berth_core.apis.uniteddeployment import kinds, names
from berth_core.kube.resources import UNITED_DEPLOYMENTS
from tests.support import kruise, manual
from tests.support.proxy import FaultyProxy
from tests.support.united import United, is_ready, manifest, pod_template, subset
from tests.support.waiting import stays, wait_until

TWO = [subset("a"), subset("b")]


@pytest.fixture(scope="module")
def cluster(start_cluster):
    policies = ["--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1"]
    cluster = start_cluster(extender=False, flags={"apiserver": policies})
    for pool in "abc":
        cluster.add_node(pool, cpu=64, labels={"pool": pool, "topology.kubernetes.io/zone": pool})
    cluster.add_node("on-demand", labels={"pool": "on-demand"})
    taint = {"spec": {"taints": [{"key": "spot", "effect": "NoSchedule"}]}}
    cluster.add_node("spot", cpu=4, labels={"pool": "spot"}, patch=taint)
    return cluster


def generations(united):
    return {each["metadata"]["name"]: each["metadata"]["generation"] for each in united.workloads().values()}


def images(united, of=""):
    return [pod["spec"]["containers"][0]["image"] for pod in united.pods(of)]


def revisions(kube):
    found = kube.list("ControllerRevision")
    return {
        each["metadata"]["name"]: each["revision"] for each in found if names.SUBSET not in each["metadata"]["labels"]
    }


def test_the_examples_in_the_manual_run_as_they_say(cluster, kube):
    pages = ("reference/uniteddeployment.md", "zones.md")
    examples = [block for page in pages for block in manual.blocks(page, "yaml") if "kind: UnitedDeployment" in block]

    cluster.kubectl("apply", "-n", kube.namespace, "-f", "-", stdin="---\n".join(examples))

    assert len(examples) == 2
    for example in examples:
        document = yaml.safe_load(example)
        [field] = document["spec"]["template"]
        promised = {name: int(count) for name, count in re.findall(r"([a-z-]+): (\d+)", example.partition("\n")[0])}
        United(kube, document["metadata"]["name"], kinds.BY_FIELD[field]).settle(**promised)
    assert United(kube, "store").pods("zone-c")[0]["spec"]["containers"][0]["env"][0]["value"] == "standby"


def test_elastic_subsets_fill_in_order_and_empty_backwards(kube):
    web = United.create(kube, 5, [subset("a", maxReplicas=2), subset("b"), subset("c", minReplicas=1)])
    web.settle(a=2, b=2, c=1)
    assert {(pod["metadata"]["labels"][names.SUBSET], pod["spec"]["nodeName"]) for pod in web.pods()} == set(
        zip("abc", "abc", strict=True)
    )

    web.edit(replicas=2)

    web.settle(a=1, b=0, c=1)
    assert len(web.events("SuccessfulUpdateSubset")) == 3
    assert {each["type"]: each["status"] for each in web.status()["conditions"]} == dict.fromkeys(
        ("SubsetProvisioned", "SubsetUpdated", "UnitedDeploymentUpdated", "Ready"), "True"
    ) | {"Reconciling": "False", "Stalled": "False"}


def test_a_rollback_reuses_its_revision_and_old_revisions_are_pruned(kube):
    web = United.create(kube, 2, TWO, patch={"spec": {"revisionHistoryLimit": 2}})
    made = []
    for image in ("app:1", "app:2", "app:1", "app:3"):
        web.set_image(image)
        web.settle(a=1, b=1)
        assert images(web) == [image] * 2
        made.append(web.status()["currentRevision"])

    assert made[0] == made[2]
    wait_until(lambda: revisions(kube), equals={made[0]: 3, made[3]: 4})


def test_partitions_hold_pods_back_and_a_broken_pod_does_not_block_the_fix(kube):
    web = United.create(kube, 3, [subset("a", replicas=2), subset("b")], kind=kinds.STATEFUL_SET)
    web.settle(a=2, b=1)
    first = web.status()["currentRevision"]

    def partition(**partitions):
        web.edit(updateStrategy={"manualUpdate": {"partitions": partitions}})

    def readiness(value):
        web.edit_workload(template={"metadata": {"annotations": {"berth.dev/simulated-ready-after": value}}})

    partition(a=1, b=5)
    readiness("never")
    wait_until(
        lambda: [is_ready(pod) for pod in web.pods() if "startTime" in pod["status"]], equals=[True, False, True]
    )
    readiness("0")

    wait_until(lambda: [web.status()[key] for key in ("updatedReadyReplicas", "readyReplicas")], equals=[1, 3])
    assert web.status()["currentRevision"] == first
    assert web.status()["updateStatus"]["currentPartitions"] == {"a": 1, "b": 1}
    assert web.condition("UnitedDeploymentUpdated")["reason"] == "UnitedDeploymentRevisionUpdating"
    partition(a=0, b=0)
    web.settle(a=2, b=1)


def test_a_changed_patch_shows_in_updated_replicas(kube):
    web = United.create(kube, 2, TWO)
    web.settle(a=1, b=1)
    slow = {"metadata": {"annotations": {"berth.dev/simulated-ready-after": "never"}}}

    with kube.record(UNITED_DEPLOYMENTS) as seen:
        web.edit(topology={"subsets": [subset("a", patch=slow), subset("b")]})
        wait_until(lambda: [web.status()[key] for key in ("replicas", "updatedReplicas")], equals=[3, 2])

    after = [each["status"] for each in seen.states("web") if each["status"]["observedGeneration"] == 2]
    assert {status["updatedReadyReplicas"] for status in after} == {1}


def test_a_removed_subset_and_a_former_kind_are_deleted(kube):
    web = United.create(kube, 2, TWO)
    web.settle(a=1, b=1)

    web.edit(topology={"subsets": [subset("a"), subset("c")]})
    web.settle(a=1, c=1)
    assert [entry["name"] for entry in web.status()["subsetStatuses"]] == ["a", "c"]

    web.edit(template={"deploymentTemplate": None} | manifest(2, TWO, kind=kinds.STATEFUL_SET)["spec"]["template"])
    United(kube, kind=kinds.STATEFUL_SET).settle(a=1, c=1)
    assert kube.list("Deployment") == []


@pytest.mark.parametrize("propagation", ["Background", "Foreground"])
def test_deletion_takes_the_workloads_and_recreates_none(kube, propagation):
    with kube.record("Deployment") as seen:
        web = United.create(kube, 2, TWO)
        web.settle(a=1, b=1)

        kube.delete(UNITED_DEPLOYMENTS, "web", propagationPolicy=propagation)

        wait_until(lambda: (web.get(), web.workloads(), revisions(kube), web.pods()), equals=(None, {}, {}, []))
    assert [change for change, _ in seen.events].count("ADDED") == 2


def test_a_recreated_statefulset_finds_its_volume_claims(kube):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claims = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]}
    web = United.create(kube, 1, [subset("a")], name="web.v2", kind=kinds.STATEFUL_SET, workload=claims)
    [first] = wait_until(web.pod_uids)

    kube.delete("StatefulSet", web.workloads()["a"]["metadata"]["name"])

    wait_until(lambda: web.pod_uids() - {first})
    assert [each["metadata"]["name"] for each in kube.list("PersistentVolumeClaim")] == [
        f"data-{names.workload('web.v2', 'a')}-0"
    ]
    web.edit_workload(serviceName="other")
    assert "statefulSetTemplate.spec.serviceName: cannot change" in web.failure("InvalidSpec")


def test_what_the_schema_cannot_catch_leaves_workloads_untouched(kube):
    web = United.create(kube, 2, TWO)
    web.settle(a=1, b=1)
    before, good = (generations(web), web.pod_uids(), revisions(kube)), web.get()["spec"]
    bad_name = {"spec": {"containers": [{"name": "Not A Name", "image": "app:1"}]}}
    new_image = {"deploymentTemplate": {"spec": {"template": pod_template(image="app:2")}}}
    mistakes = [
        ({"topology": {"subsets": [subset("a", replicas=9), subset("b")]}}, "AllocationFailed", "total 9"),
        (
            {"template": new_image, "topology": {"subsets": [subset("a"), subset("c", patch=bad_name)]}},
            "InvalidSpec",
            "subset c: Deployment.apps",
        ),
        ({"topology": {"subsets": [subset("a", patch={"spec": {"containers": [{}]}})]}}, "InvalidSpec", "needs 'name'"),
        ({"template": {"deploymentTemplate": {"spec": {"template": pod_template("db")}}}}, "InvalidSpec", "not match"),
    ]

    for spec, reason, words in mistakes:
        web.edit(**good | spec | {"replicas": 4})
        wait_until(lambda words=words: words in web.condition("SubsetFailure")["message"], words)
        assert web.condition("SubsetFailure")["reason"] == reason
        assert (web.condition("SubsetUpdated")["status"], web.status()["readyReplicas"]) == ("False", 2)
        assert (generations(web), web.pod_uids(), revisions(kube)) == before

    wait_until(lambda: (len(web.events("InvalidSpec")), len(web.events("Failed SpecifySubsetReplicas"))), equals=(3, 1))
    United.create(kube, 1, [subset("a")], name="other").settle(a=1)
    web.edit(**good)
    web.settle(a=1, b=1)
    assert (web.condition("SubsetFailure"), web.pod_uids()) == ({}, before[1])


def test_edits_are_reverted_but_a_restart_and_an_admission_mutation_stay(cluster, kube):
    # A stamp that differs at every write, as the most awkward webhook would leave.
    stamp = "{'stamp': oldObject == null ? 'new' : oldObject.metadata.resourceVersion}"
    mutation = f"Object{{spec: Object.spec{{template: Object.spec.template{{metadata: {'Object.spec.template.metadata'}"
    rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["*"], "resources": ["deployments"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "objectSelector": {"matchLabels": {"app": "stamped"}}},
        "matchConditions": [{"name": "berth", "expression": "request.userInfo.username == 'berth-operator'"}],
        "reinvocationPolicy": "Never",
        "mutations": [
            {
                "patchType": "ApplyConfiguration",
                "applyConfiguration": {"expression": f"{mutation}{{annotations: {stamp}}}}}}}}}"},
            }
        ],
    }
    kube.create({"kind": "MutatingAdmissionPolicy", "metadata": {"name": "stamp"}, "spec": policy})
    kube.create(
        {"kind": "MutatingAdmissionPolicyBinding", "metadata": {"name": "stamp"}, "spec": {"policyName": "stamp"}}
    )
    web, name = United.create(kube, 0, [subset("a")], name="stamped"), names.workload("stamped", "a")

    def annotations():
        return web.workloads()["a"]["spec"]["template"]["metadata"].get("annotations", {})

    wait_until(lambda: "stamp" in annotations() or kube.delete("Deployment", name) is False, every=0.25)
    cluster.kubectl("rollout", "restart", f"deployment/{name}", "-n", kube.namespace)
    edit = {"replicas": 3, "minReadySeconds": 9, "template": {"spec": {"nodeSelector": {"disk": "ssd"}}}}
    kube.patch("Deployment", name, {"metadata": {"labels": {"theirs": "stays"}}, "spec": edit})

    wait_until(lambda: web.events("RevertedSubset"))
    live = web.workloads()["a"]
    assert (live["spec"]["replicas"], live["spec"].get("minReadySeconds")) == (0, None)
    assert "nodeSelector" not in live["spec"]["template"]["spec"]
    assert (live["metadata"]["labels"]["theirs"], set(annotations())) == ("stays", {"stamp", names.RESTARTED})
    web.edit(replicas=1)
    web.settle(a=1)
    stays(annotations, equals=annotations(), seconds=1)
    assert len(web.events("RevertedSubset")) == 1

    kube.patch("Deployment", name, {"metadata": {"labels": {names.SUBSET: None}}})
    assert wait_until(lambda: web.workloads()["a"])["metadata"]["uid"] == live["metadata"]["uid"]


def run_as_openkruise_would(kube, document, kind, owners=(), *, with_revision=True):
    name = f"{document['metadata']['name']}-5d8f7c6b94"
    if with_revision:
        kube.create(kruise.revision(document, kind, name, owners))
    for each in document["spec"]["topology"]["subsets"]:
        kube.create(kruise.workload(document, kind, each, 1, name, owners))
    united = United(kube, document["metadata"]["name"], kind)
    wait_until(lambda: [is_ready(pod) for pod in united.pods()], equals=[True, True])
    return united, name


def test_taking_over_in_place_writes_to_no_workload(cluster, kube):
    # OpenKruise ignores matchFields, so rendering anew would change the pods.
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
    subsets = [subset("a", nodeSelectorTerm=subset("a")["nodeSelectorTerm"] | by_name), subset("b")]
    taken = []
    cluster["operator"].stop()
    try:
        for name, kind in (("web", kinds.DEPLOYMENT), ("store", kinds.STATEFUL_SET)):
            document = kube.create(manifest(2, subsets, name=name, kind=kind))
            owner = {key: document[key] for key in ("apiVersion", "kind")} | {"name": name, "controller": True}
            united, revision = run_as_openkruise_would(
                kube, document, kind, [owner | {"uid": document["metadata"]["uid"]}]
            )
            taken.append((united, revision, united.pod_uids()))
    finally:
        cluster["operator"].start()

    for united, revision, _ in taken:
        united.settle(a=1, b=1)
        assert united.status()["currentRevision"] == revision
    assert {each.resource for each in cluster.writes(namespace=kube.namespace)} == {"uniteddeployments/status"}
    for united, _, pods in taken:
        united.edit(replicas=4)
        united.settle(a=2, b=2)
        assert pods < united.pod_uids()

    name = united.workloads()["a"]["metadata"]["name"]
    deleted = kube.delete("StatefulSet", name)
    assert wait_until(lambda: kube.get("StatefulSet", name))["metadata"]["uid"] != deleted["details"]["uid"]


@pytest.mark.parametrize(
    ("kind", "with_revision"),
    [(kinds.STATEFUL_SET, True), (kinds.DEPLOYMENT, False)],
    ids=["with their revision", "without it"],
)
def test_orphans_are_adopted_without_a_restart_and_released_again(cluster, kube, kind, with_revision):
    awkward = {"annotations": {"z": "a && b <c> é \u2028\t", "a": ""}}
    document = manifest(2, TWO, kind=kind, workload={"template": {"metadata": awkward}})
    web, revision = run_as_openkruise_would(kube, document, kind, with_revision=with_revision)
    before = web.pod_uids(), generations(web)

    def owners():
        return [[owner["uid"] for owner in w["metadata"].get("ownerReferences", ())] for w in web.workloads().values()]

    uid = kube.create(document)["metadata"]["uid"]
    web.settle(a=1, b=1)
    assert (owners(), revisions(kube)) == ([[uid]] * 2, {revision: 1})

    cluster.kubectl(*manual.kubectl_arguments("from-openkruise.md", "delete"), "--timeout=30s")
    assert (web.get(), owners()) == (None, [[]] * 2)
    kube.create(document)
    web.settle(a=1, b=1)
    assert (web.pod_uids(), generations(web)) == before


def test_duplicates_go_and_what_belongs_to_another_stays(kube):
    document = manifest(2, TWO)
    other = kube.create({"kind": "ConfigMap", "metadata": {"name": "other"}})["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": other, "controller": True}
    theirs = kruise.workload(document, kinds.DEPLOYMENT, TWO[1], 0, "theirs", [owner])
    theirs["metadata"]["name"] = names.workload("web", "b")
    kube.create(theirs)

    web = United.create(kube, 2, TWO)

    assert "belongs to another" in web.failure("WriteFailed")
    kept = kube.get("Deployment", theirs["metadata"]["name"])
    assert (kept["spec"]["replicas"], kept["metadata"]["ownerReferences"]) == (0, [owner])
    kube.delete("Deployment", theirs["metadata"]["name"])
    web.settle(a=1, b=1)
    pods = web.pod_uids()
    duplicate = kube.create(kruise.workload(document, kinds.DEPLOYMENT, TWO[0], 0, "copy"))["metadata"]["name"]
    wait_until(lambda: kube.get("Deployment", duplicate), equals=None)
    assert web.pod_uids() == pods


def test_openkruise_kinds_wait_for_their_crds(kube):
    held = {"spec": {"updateStrategy": {"manualUpdate": {"partitions": {"a": 1}}}}}
    old_shape = {"updateStrategy": {"type": "InPlaceIfPossible"}}
    clones = United.create(kube, 4, TWO, name="clones", kind=kinds.CLONE_SET, patch=held)
    old = United.create(kube, 4, TWO, name="old", kind=kinds.OLD_CLONE_SET, workload=old_shape, patch=held)
    advanced = United.create(kube, 4, TWO, name="advanced", kind=kinds.ADVANCED_STATEFUL_SET, patch=held)
    assert "needs the CRD clonesets.apps.kruise.io" in clones.failure("MissingCRD")
    assert "needs the CRD statefulsets.apps.kruise.io" in advanced.failure("MissingCRD")

    kube.create(kruise.crd("clonesets", "CloneSet", ["v1alpha1", "v1beta1"]))
    kube.create(kruise.crd("statefulsets", "StatefulSet", ["v1beta1"]))

    for united, strategy in (
        (clones, {"rollingUpdate": {"partition": 1}}),
        (old, {"type": "InPlaceIfPossible", "partition": 1}),
        (advanced, {"rollingUpdate": {"partition": 1}}),
    ):
        wait_until(lambda united=united: united.condition("SubsetFailure"), equals={})
        wait_until(lambda united=united: united.workloads()["a"]["spec"]["updateStrategy"], equals=strategy)
        assert united.split() == {"a": 2, "b": 2}
    clones.edit(replicas=6)
    wait_until(clones.split, equals={"a": 3, "b": 3})


class LaggingProxy(FaultyProxy):
    """Holds back the events of the watches whose path ends in `lagging`."""

    lagging = ()

    async def _stream(self, request, upstream):
        response = http.StreamResponse(headers={"Content-Type": "application/json"})
        with contextlib.suppress(aiohttp.ClientError):
            await response.prepare(request)
            async for chunk in upstream.content.iter_any():
                while request.path.endswith(self.lagging):
                    await asyncio.sleep(0.02)
                await response.write(chunk)
        return response


def test_a_stale_cache_doubles_nothing_and_adopts_nothing_for_a_deleted_object(cluster, kube):
    def failed_passes():
        return cluster.metrics().value("berth_queue_runs_total", queue="uniteddeployment", outcome="requeue")

    with LaggingProxy(cluster) as proxy:
        cluster.run("operator", kubeconfig=proxy.kubeconfig)
        try:
            proxy.lagging = ("/deployments",)
            web = United.create(kube, 2, TWO)
            wait_until(web.split, equals={"a": 1, "b": 1})
            web.edit(replicas=4)
            wait_until(failed_passes, "a pass that takes the workloads for missing")
            assert len(kube.list("Deployment")) == 2
            proxy.lagging = ()
            web.settle(a=2, b=2)

            proxy.lagging, before, pods = ("/uniteddeployments",), failed_passes(), web.pod_uids()
            kube.delete(UNITED_DEPLOYMENTS, "web", propagationPolicy="Orphan")
            wait_until(web.get, equals=None)
            wait_until(lambda: failed_passes() > before + 2, "passes that take the orphans for their own")
            assert [each["metadata"].get("ownerReferences") for each in web.workloads().values()] == [None, None]
            assert web.pod_uids() == pods
        finally:
            proxy.lagging = ()
            cluster.run("operator")

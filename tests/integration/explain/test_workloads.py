"""`berth explain` on workloads, on whole files, and for a user who may see one namespace."""

import contextlib
import json
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from berth_cli.main import application
from berth_core.errors import BerthError
from berth_core.kube import mergepatch
from berth_core.objects.records import timestamp
from tests.support import devices
from tests.support.cluster import API_SERVER_ALONE
from tests.support.waiting import wait_until

CASES = Path(__file__).parents[2] / "cases" / "explain"


@pytest.fixture(scope="module")
def cluster(start_cluster):
    cluster = start_cluster(**API_SERVER_ALONE)
    for name, cpu in (("a", 4), ("b", 7)):
        cluster.add_node(name, cpu=cpu, labels={"pool": name})
    return cluster


@pytest.fixture
def explain(cluster, kube):
    def run(*arguments, documents=(), kubeconfig=None):
        flags = ["-n", kube.namespace, "--kubeconfig", str(kubeconfig or cluster.kubeconfig)]
        arguments = ["explain", *(("-f", "-") if documents else ()), *map(str, arguments), *flags]
        return CliRunner().invoke(
            application("explain"), arguments, yaml.safe_dump_all(documents), catch_exceptions=False
        )

    return run


def template(cpu=2, app="web", **spec):
    container = {"name": "app", "image": "app:1", "resources": {"requests": {"cpu": cpu}}}
    return {"metadata": {"labels": {"app": app}}, "spec": {"containers": [container], **spec}}


def pod(name="web", cpu=2, **spec):
    return {"apiVersion": "v1", "kind": "Pod", **template(cpu, **spec)} | {
        "metadata": {"name": name, "labels": {"app": "web"}}
    }


def deployment(name, replicas, cpu=2):
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template(cpu, name)}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def first_line(result):
    return result.stdout.splitlines()[0].partition(": ")[2]


def test_the_answer_leads_and_the_nearest_miss_is_the_node_that_lacks_least(explain, kube):
    result = explain("--exit-code", documents=[pod(cpu=8)])

    assert result.exit_code == 3
    assert [line for line in result.stdout.splitlines() if not line.startswith(("preemption", "defrag"))] == [
        f"pod {kube.namespace}/web (Burstable): does not fit",
        "  2 nodes: filtered (the node as a whole lacks free cpu)",
        "",
        "nearest miss, b: filtered (the node as a whole lacks free cpu: 12% of the request)",
    ]
    assert explain(documents=[pod(cpu=8)]).exit_code == explain("--exit-code", documents=[pod()]).exit_code == 0


@pytest.mark.parametrize("spelling", ["deploy/web", "deployment.apps/web", "Deployments/web"])
def test_a_live_workload_counts_the_replicas_that_are_placed(explain, kube, spelling):
    kube.create(deployment("web", 6))
    kube.create(pod(nodeName="a"))

    assert first_line(explain(spelling)) == "only 5 of 6 replicas fit (1 placed already)"


def test_the_workloads_of_several_files_share_the_room(explain, tmp_path):
    service = {"kind": "Service", "metadata": {"name": "web"}, "spec": {}}
    job = {
        "kind": "Job",
        "metadata": {"name": "load"},
        "spec": {"parallelism": 9, "completions": 3, "template": template()},
    }
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job))

    printed = explain("-f", tmp_path / "job.yaml", "-o", "yaml", documents=[service, deployment("web", 3)]).stdout

    items = yaml.safe_load(printed)["items"]
    assert [(each["kind"], each["replicas"], each["room"], each["fits"]) for each in items] == [
        ("Deployment", 3, 5, True),
        ("Job", 3, 2, False),
    ]


def test_a_custom_resource_is_searched_for_templates(explain):
    groups = [{"groupName": "gpu", "replicas": 2, "template": template(cpu=5)}]
    spec = {"headGroupSpec": {"template": template(cpu=1)}, "workerGroupSpecs": groups}

    printed = explain(
        "-o", "json", documents=[{"kind": "RayCluster", "metadata": {"name": "ray"}, "spec": spec}]
    ).stdout

    assert [(each["part"], each["fits"]) for each in json.loads(printed)["items"]] == [
        ("headGroupSpec", True),
        ("workerGroupSpecs.gpu", False),
    ]


def test_a_daemon_set_wants_one_pod_on_each_node(explain):
    daemons = {"kind": "DaemonSet", "metadata": {"name": "logs"}, "spec": {"template": template(cpu=5)}}

    assert first_line(explain(documents=[daemons])) == "only 1 of 2 replicas fit"


@pytest.mark.parametrize(("moves_on", "fits", "shares"), [(False, False, [3, 2]), (True, True, [3, 3])])
def test_a_united_deployment_is_answered_subset_by_subset(explain, moves_on, fits, shares):
    def pool(name, **more):
        term = {"matchExpressions": [{"key": "pool", "operator": "In", "values": [name]}]}
        return {"name": name, "nodeSelectorTerm": term, **more}

    topology = {"subsets": [pool("a", maxReplicas=3), pool("b")]}
    topology["scheduleStrategy"] = {"type": "Adaptive" if moves_on else "Fixed"}
    inner = {"metadata": {"labels": {"app": "web"}}, "spec": deployment("web", 0)["spec"]}
    spec = {"replicas": 5, "selector": inner["spec"]["selector"], "template": {"deploymentTemplate": inner}}
    united = {"kind": "UnitedDeployment", "metadata": {"name": "web"}, "spec": spec | {"topology": topology}}

    report = json.loads(explain("-o", "json", documents=[united]).stdout)

    assert [(each["part"], each["room"]) for each in report["subsets"]] == [("subset a", 2), ("subset b", 3)]
    assert (report["fits"], [each["replicas"] for each in report["subsets"]]) == (fits, shares)


def test_a_bound_volume_keeps_the_pod_to_its_nodes(explain, kube):
    term = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["a"]}]}
    disk = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "local": {"path": "/disk"}}
    disk["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    kube.create({"kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": disk})
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": "disk"}
    kube.create({"kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim})

    mounting = pod(cpu=5, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    report = json.loads(explain("-o", "json", documents=[mounting]).stdout)

    assert {each["node"]: each["filters"] for each in report["nodes"]} == {
        "a": ["NodeResourcesFit"],
        "b": ["VolumeBinding"],
    }


def test_it_says_whom_preemption_would_evict_and_what_a_plan_would_move(explain, kube):
    kube.add_priority_class("urgent", 1000)
    spec = deployment("web", 2)["spec"]
    owner = kube.create({"kind": "ReplicaSet", "metadata": {"name": "web"}, "spec": spec})["metadata"]
    reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": owner["uid"], "controller": True}
    running = {"phase": "Running", "startTime": timestamp(0), "conditions": [{"type": "Ready", "status": "True"}]}
    for node in "ab":
        replica = pod(f"web-{node}", nodeName=node, schedulerName="berth")
        kube.create(mergepatch.apply(replica, {"metadata": {"ownerReferences": [reference]}}))
        kube.patch("Pod", f"web-{node}", {"status": running}, "status")

    large = pod("large", cpu=6, priorityClassName="urgent", schedulerName="berth")
    report = json.loads(explain("-o", "json", documents=[large]).stdout)

    for remedy in ("preemption", "defragmentation"):
        assert (report[remedy]["node"], report[remedy]["pods"]) == ("b", [f"{kube.namespace}/web-b"]), report[remedy]
    assert f"defragmentation: moving {kube.namespace}/web-b to a frees b" in explain(documents=[large]).stdout


def test_a_scheduler_that_does_not_run_is_named(explain, kube, monkeypatch):
    kube.create(pod(schedulerName="koord-scheduler"))
    assert "nothing shows that a scheduler named koord-scheduler runs" in explain("po/web").stdout

    monkeypatch.setattr("berth_cli.doctor.placement._SCHEDULER_PATIENCE", -1)
    result = explain("pods/web", "--exit-code")
    assert (first_line(result), result.exit_code) == ("is not being scheduled, although there is room", 3)
    assert "no scheduler named koord-scheduler has tried it" in result.stdout


def test_a_namespaced_user_gets_as_much_as_their_rights_allow(explain, cluster, kube):
    def grant(kind, resource):
        name = f"{kube.namespace}-{resource}"
        kube.create(
            {
                "kind": kind,
                "metadata": {"name": name},
                "rules": [{"apiGroups": [""], "resources": [resource], "verbs": ["get", "list"]}],
            }
        )
        subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": kube.namespace}]
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name}
        kube.create({"kind": f"{kind}Binding", "metadata": {"name": name}, "subjects": subjects, "roleRef": role})

    def asked():
        with contextlib.suppress(BerthError):  # until the API server has read the role
            return json.loads(explain("web", "-o", "json", kubeconfig=user).stdout)
        return {}

    kube.create(pod())
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/2 nodes"}
    kube.patch("Pod", "web", {"status": {"conditions": [refused]}}, "status")
    user = cluster.kubeconfig_of(kube.namespace, "default")

    grant("Role", "pods")
    report = wait_until(asked)
    assert (report["fits"], report["notes"][0]) == (None, "the scheduler says: 0/2 nodes")

    grant("ClusterRole", "nodes")
    wait_until(lambda: asked()["roomAtMost"], equals=5)
    assert (asked()["fits"], asked()["room"]) == (None, None)
    assert (
        f"you may not list pods outside {kube.namespace}, so the nodes may have less room than is shown"
        in asked()["notes"]
    )


def answer(explain, *documents):
    result = explain("-o", "json", "--exit-code", documents=documents)
    report = json.loads(result.stdout)
    assert result.exit_code == (0 if all(each["fits"] is True for each in report.get("items", [report])) else 3)
    return report


def case(name):
    """The objects of a file in tests/cases/explain, moved to the test's namespace."""
    documents = [each for each in yaml.safe_load_all((CASES / name).read_text()) if each["kind"] != "Namespace"]
    return [mergepatch.apply(each, {"metadata": {"namespace": None}}) for each in documents]


def named(kind, name, **fields):
    return {"kind": kind, "metadata": {"name": name}, **fields}


def with_pod_spec(workload, **spec):
    return mergepatch.apply(workload, {"spec": {"template": {"spec": spec}}})


def test_groups_of_pods_are_counted_on_the_nodes_of_the_same_file(explain):
    *nodes, groups, ray = case("groups.yaml")
    assert first_line(explain(documents=[*nodes, groups])) == "only 2 of 8 replicas fit"
    workers = answer(explain, *nodes, ray)["items"][1]
    assert (workers["fits"], workers["replicas"], workers["room"]) == (False, 4, 2)


def test_devices_are_counted_or_else_unknown(explain):
    *others, model = case("devices.yaml")
    model["spec"]["replicas"] = 5
    assert first_line(explain(documents=[*others, model])) == "only 2 of 5 replicas fit"

    odd = devices.document("DeviceClass", "gpu.example.org", {"selectors": devices.cel('device.driver.matches("gpu")')})
    report = answer(explain, *others, odd, model)
    assert (report["fits"], report["room"], report["nodes"][-1]["verdict"]) == (None, None, "unknown")
    assert "cannot evaluate the device selector" in report["unknown"][0]


@pytest.mark.parametrize(
    ("change", "fits", "subsets"),
    [
        ({}, True, [(5, 2), (3, 4)]),
        ({"scheduleStrategy": None}, False, [(5, 2), (0, 4)]),
        ({"subsets": [{"name": "fixed", "minReplicas": 3}, {"name": "rest"}]}, False, [(5, 2), (2, 0)]),
    ],
    ids=["adaptive", "fixed", "minimum"],
)
def test_a_workload_spread_decides_where_its_pods_count(explain, change, fits, subsets):
    fixed, virtual, spread, web = case("spread.yaml")
    virtual["status"] = {"capacity": {"cpu": "4"}}

    report = answer(explain, fixed, virtual, mergepatch.apply(spread, {"spec": change}), web)

    assert (report["fits"], [(each["replicas"], each["room"]) for each in report["subsets"]]) == (fits, subsets)


def test_a_spread_in_the_cluster_keeps_gated_pods_off_the_nodes_that_it_excludes(explain, kube):
    term = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["a"]}]}
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"targetRef": target, "subsets": [{"name": "a", "requiredNodeSelectorTerm": term}]}
    kube.create(named("WorkloadSpread", "web", spec=spec))
    gated = with_pod_spec(deployment("web", 3), schedulingGates=[{"name": "berth.dev/spread"}])

    assert first_line(explain(documents=[gated])) == "only 2 of 3 replicas fit"
    ungated = answer(explain, deployment("web", 3))
    assert (ungated["fits"], "has no effect" in ungated["notes"][0]) == (True, True)


def test_a_quota_counts_the_pods_that_exist_and_those_of_earlier_workloads(explain, kube):
    kube.create(pod("other", cpu=1, nodeName="a"))
    quota = named("ResourceQuota", "team", spec={"hard": {"requests.cpu": "7"}})

    first, second = answer(explain, quota, deployment("one", 2), deployment("two", 2))["items"]

    assert [(each["fits"], each["room"]) for each in (first, second)] == [(True, 3), (False, 1)]
    assert second["limitedBy"].endswith("team has no room for more requests.cpu")


def test_classes_accounts_and_limit_ranges_of_the_files_count_as_applied(explain):
    others = [
        named("PriorityClass", "new", value=5),
        named("RuntimeClass", "heavy", handler="heavy", overhead={"podFixed": {"cpu": "1"}}),
        named("ServiceAccount", "web"),
        named("LimitRange", "sizes", spec={"limits": [{"type": "Container", "default": {"cpu": "2"}}]}),
        named(
            "HorizontalPodAutoscaler",
            "web",
            spec={"minReplicas": 4, "scaleTargetRef": {"kind": "Deployment", "name": "web"}},
        ),
    ]
    spec = {"priorityClassName": "new", "runtimeClassName": "heavy", "serviceAccountName": "web"}
    web = with_pod_spec(deployment("web", 1), containers=[{"name": "app", "image": "app:1"}], **spec)

    report = answer(explain, *others, web)

    assert (report["replicas"], report["room"], report["unknown"], report["limitedBy"]) == (4, 3, [], None)


@pytest.mark.parametrize(
    ("other", "spec", "words"),
    [
        ({}, {"priorityClassName": "absent"}, "no PriorityClass"),
        ({}, {"volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "absent"}}]}, "absent does not exist"),
        (named("ResourceQuota", "q", spec={"hard": {"limits.memory": "9Gi"}}), {}, "to state limits.memory"),
        (named("LimitRange", "l", spec={"limits": [{"type": "Pod", "min": {"cpu": "3"}}]}), {}, "at least 3 cpu"),
    ],
)
def test_a_pod_that_could_never_start_does_not_fit(explain, other, spec, words):
    report = answer(explain, other, pod(**spec))
    assert (report["fits"], words in report["limitedBy"]) == (False, True), report["limitedBy"]


def test_replicas_that_a_new_template_replaces_must_fit_again(explain, kube):
    for node in "ab":
        kube.create(pod(f"web-{node}", nodeName=node))

    assert first_line(explain(documents=[deployment("web", 2, cpu=4)])) == "all 2 replicas fit"
    assert first_line(explain(documents=[deployment("web", 2, cpu=5)])) == "only 1 of 2 replicas fit"


def test_a_new_node_first_gets_the_pods_of_the_daemon_sets(explain, kube):
    spec = deployment("logs", 0, cpu=3)["spec"]
    del spec["replicas"]
    kube.create(named("DaemonSet", "logs", spec=spec))
    node = named("Node", "new", status={"capacity": {"cpu": "20"}})
    try:
        assert answer(explain, node, pod(cpu=9))["room"] == 1
    finally:
        kube.delete("DaemonSet", "logs")


def test_what_is_not_counted_is_named_and_is_no_yes(explain):
    spec = deployment("db", 1)["spec"] | {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}
    documents = [
        named("StatefulSet", "db", spec=spec),
        named("Cluster", "pg", apiVersion="postgresql.cnpg.io/v1", spec={"instances": 3}),
        named("Trainer", "llm", apiVersion="example.org/v1", spec={"workers": 64, "template": template()}),
    ]

    assert [(each["fits"], each["room"], len(each["unknown"])) for each in answer(explain, *documents)["items"]] == [
        (None, None, 1)
    ] * 3
    text = explain(documents=documents).stdout
    assert (text.splitlines()[0], text.count("\nunknown: ")) == ("0 of 3 fit, 3 unknown", 3)


def test_a_misspelt_field_of_a_workload_is_an_error(explain):
    with pytest.raises(BerthError, match=r'unknown field "spec\.replica"'):
        explain(documents=[mergepatch.apply(deployment("web", None), {"spec": {"replica": 50}})])

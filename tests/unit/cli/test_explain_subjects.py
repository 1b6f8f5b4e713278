"""Which files `berth explain` reads, and how many pods it finds in each kind of object."""

import json
from pathlib import Path

import pytest

from berth_cli.explain import manifests, subjects
from berth_core.errors import BerthError

CASES = Path(__file__).parents[2] / "cases" / "explain"
TEMPLATE = {"spec": {"containers": [{"name": "app", "image": "app:1"}]}}
LWS, RAY = "leaderworkerset.x-k8s.io/v1", "ray.io/v1"


def found(api_version, kind, spec, **metadata):
    return subjects.of([{"apiVersion": api_version, "kind": kind, "metadata": {"name": "x", **metadata}, "spec": spec}])


def ray(**group):
    return {"headGroupSpec": {"template": TEMPLATE}, "workerGroupSpecs": [{"template": TEMPLATE, **group}]}


def test_each_pod_of_a_group_counts():
    counted = subjects.of(manifests.read([CASES / "groups.yaml"], recursive=False))
    assert [(each.kind, each.replicas) for each in counted] == [
        ("LeaderWorkerSet", 8),
        ("RayCluster", 1),
        ("RayCluster", 4),
    ]


@pytest.mark.parametrize(
    ("api_version", "kind", "spec", "replicas"),
    [
        (LWS, "LeaderWorkerSet", {"leaderWorkerTemplate": {"workerTemplate": TEMPLATE}}, [1]),
        (
            LWS,
            "LeaderWorkerSet",
            {
                "replicas": 3,
                "leaderWorkerTemplate": {"size": 4, "leaderTemplate": TEMPLATE, "workerTemplate": TEMPLATE},
            },
            [3, 9],
        ),
        (RAY, "RayCluster", ray(replicas=1, minReplicas=3, numOfHosts=2), [1, 6]),
        (RAY, "RayCluster", ray(replicas=9, maxReplicas=2), [1, 2]),
        (RAY, "RayCluster", ray(replicas=2, suspend=True), [1, 0]),
        (RAY, "RayService", {"rayClusterConfig": ray(replicas=2, numOfHosts=4)}, [1, 8]),
        (
            "jobset.x-k8s.io/v1alpha2",
            "JobSet",
            {"replicatedJobs": [{"replicas": 3, "template": {"spec": {"parallelism": 4, "template": TEMPLATE}}}]},
            [12],
        ),
        (
            "kubeflow.org/v1",
            "PyTorchJob",
            {"pytorchReplicaSpecs": {"Worker": {"replicas": 7, "template": TEMPLATE}}},
            [7],
        ),
    ],
)
def test_a_known_kind_is_counted_by_its_own_rule(api_version, kind, spec, replicas):
    assert [(each.replicas, each.unknown) for each in found(api_version, kind, spec)] == [(n, ()) for n in replicas]


@pytest.mark.parametrize(
    ("api_version", "kind", "spec", "metadata", "words"),
    [
        ("serving.knative.dev/v1", "Service", {"template": TEMPLATE}, {}, "does not know this kind"),
        ("example.org/v1", "Job", {"workers": 9, "template": TEMPLATE}, {}, "does not know this kind"),
        ("postgresql.cnpg.io/v1", "Cluster", {"instances": 3}, {}, "no pod template"),
        ("argoproj.io/v1alpha1", "Rollout", {"workloadRef": {"name": "web"}}, {}, "no pod template"),
        (RAY, "RayCluster", ray() | {"enableInTreeAutoscaling": True}, {}, "autoscaler"),
        (RAY, "RayJob", {"rayClusterSpec": ray()}, {}, "submits"),
        ("batch/v1", "Job", {"template": TEMPLATE}, {"labels": {"kueue.x-k8s.io/queue-name": "q"}}, "Kueue"),
        (
            LWS,
            "LeaderWorkerSet",
            {"leaderWorkerTemplate": {"workerTemplate": TEMPLATE}},
            {"annotations": {"leaderworkerset.sigs.k8s.io/exclusive-topology": "rack"}},
            "domain of its own",
        ),
    ],
)
def test_pods_that_would_be_miscounted_are_unknown(api_version, kind, spec, metadata, words):
    assert words in found(api_version, kind, spec, **metadata)[0].unknown[0]


@pytest.mark.parametrize(
    ("api_version", "kind", "spec"),
    [
        ("monitoring.coreos.com/v1", "ServiceMonitor", {"endpoints": [{"port": "http"}]}),
        ("kyverno.io/v1", "ClusterPolicy", {"rules": [{"validate": {"pattern": TEMPLATE}}]}),
        ("apps.kruise.io/v1alpha1", "WorkloadSpread", {"subsets": [{"patch": TEMPLATE}]}),
        ("v1", "PersistentVolumeClaim", {"resources": {"requests": {"storage": "1Gi"}}}),
    ],
)
def test_an_object_that_makes_no_pods_is_passed_over(api_version, kind, spec):
    assert found(api_version, kind, spec) == []


def test_a_workload_whose_template_is_misplaced_is_not_passed_over():
    with pytest.raises(BerthError, match="Deployment 'x' has no pod template"):
        found("apps/v1", "Deployment", {"template": TEMPLATE["spec"]})


def test_a_directory_is_read_as_kubectl_reads_it(tmp_path):
    (tmp_path / "deeper").mkdir()
    for name in ("b.yml", "a.json", "c.yaml", "notes.txt", "deeper/d.yaml"):
        (tmp_path / name).write_text(json.dumps({"kind": name}))

    def kinds(recursive):
        return [each["kind"] for each in manifests.read([tmp_path], recursive=recursive)]

    assert (kinds(False), kinds(True)[3:]) == (["a.json", "b.yml", "c.yaml"], ["deeper/d.yaml"])
    (tmp_path / "empty").mkdir()
    with pytest.raises(BerthError, match=r"has no \.yaml"):
        manifests.read([tmp_path / "empty"], recursive=False)


def test_of_two_objects_with_one_name_the_later_counts():
    first, other, second = ({"kind": "Pod", "metadata": {"name": name}, "n": n} for n, name in enumerate("aba"))
    assert manifests.latest([first, other, second], "default") == [second, other]

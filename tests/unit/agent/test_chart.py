"""What the chart lets the agent read."""

import pytest

from tests.support import chart

USUAL = {"/var/lib/kubelet/config.yaml": "FileOrCreate"}


@pytest.mark.parametrize(
    ("version", "values", "pods"),
    [("v1.34.3", {}, False), ("v1.33.4-eks-2d5f260", {}, True), ("v1.34.0-gke.1", {"watchPods": True}, True)],
)
def test_it_reads_pods_only_for_older_kubelets_and_never_holds_nodes_proxy(version, values, pods):
    rules = chart.render({"agent": values}, version)["ClusterRole/berth-agent"]["rules"]

    granted = {resource for rule in rules for resource in rule["resources"]}

    assert granted == {"noderesourcetopologies", "nodes", "nodes/configz", *["pods"] * pods}


@pytest.mark.parametrize(
    ("version", "values", "mounted"),
    [
        ("v1.32.3", {}, USUAL),
        ("v1.32.3", {"kubeletConfigDir": "/k.d"}, {"/k.d": "Directory"}),
        ("v1.34.3", {}, USUAL),
        ("v1.34.3", {"kubeletCertificate": "/k.crt"}, USUAL | {"/k.crt": "File"}),
    ],
)
def test_it_looks_for_kubeadms_file_unless_told_of_another_and_mounts_no_key(version, values, mounted):
    spec = chart.pod_spec(chart.render({"agent": values}, version)["DaemonSet/berth-agent"])

    paths = {each["hostPath"]["path"]: each["hostPath"]["type"] for each in spec["volumes"] if "hostPath" in each}

    assert paths == {"/sys/devices/system": "Directory", "/var/lib/kubelet/pod-resources": "Directory"} | mounted
    assert {each["name"] for each in spec["containers"][0]["volumeMounts"]} == {
        each["name"] for each in spec["volumes"]
    }

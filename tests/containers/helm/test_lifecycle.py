"""Upgrades, the uninstall, and the same installation by kustomize."""

import shutil

import pytest
import yaml

from berth_core.kube.resources import TOPOLOGIES
from deploy.generate import files
from tests.containers import installation
from tests.containers.installation import pods
from tests.containers.lab import images
from tests.containers.lab.cluster import PATIENCE
from tests.support import chart
from tests.support.waiting import wait_until

LOOK_AROUND = """
import json, os
covered = [os.listdir(f"/host/kubelet/{name}") for name in ("pods", "pki", "plugins")]
print(json.dumps([covered, open("/proc/self/mountinfo").read()]))
"""


@pytest.mark.usefixtures("installed")
def test_an_agent_with_the_kubelets_root_sees_no_secret_and_keeps_no_volume_mounted(lab):
    staged = "/var/lib/kubelet/plugins/kubernetes.io/csi/lab/globalmount"
    lab.on("worker", "mount", "--mkdir", "--types=tmpfs", "staged", staged)
    installation.upgrade(lab, "agent.mountKubeletRoot=true")
    (agent,) = pods(lab, "agent", "worker")
    assert "globalmount" in installation.python_in(lab, agent, LOOK_AROUND)[1]

    lab.on("worker", "umount", staged)

    covered, mounts = installation.python_in(lab, agent, LOOK_AROUND)
    assert covered == [[], [], []]
    assert "globalmount" not in mounts


@pytest.mark.usefixtures("installed")
def test_an_upgrade_replaces_every_pod_and_keeps_replicas_on_different_nodes(lab, kube):
    """With one node busier than the other, no zone labels, and roles that now listen on IPv4 alone."""
    kube.create(installation.pause_pod("filler", resources={"requests": {"cpu": "2"}}, nodeName="worker2"))
    following = f"{images.REPOSITORY}:next"
    for node in ("worker", "worker2"):
        lab.on(node, "ctr", "--namespace=k8s.io", "images", "tag", "--force", images.BERTH, following)
    lab.kubectl("apply", "-f", "crds")

    installation.upgrade(lab, "image.tag=next", "listenAddress=0.0.0.0")

    for component in ("operator", "scheduler", "agent"):
        specs = [pod["spec"] for pod in pods(lab, component)]
        assert sorted(spec["nodeName"] for spec in specs) == ["worker", "worker2"], component
        assert {spec.get("initContainers", spec["containers"])[0]["image"] for spec in specs} == {following}
    wait_until(lambda: lab.berth("doctor"), timeout=60, every=1)


@pytest.mark.usefixtures("installed")
def test_kustomize_installs_what_helm_has_removed(lab, tmp_path):
    installation.helm(lab, "uninstall", "berth")
    wait_until(lambda: pods(lab), equals=[], timeout=PATIENCE)
    lab.kubectl("get", "-f", "crds")
    lab.kubectl("delete", "namespace", chart.NAMESPACE)
    lab.kube.delete_all(TOPOLOGIES)
    overlay = shutil.copytree(files.DEPLOY / "kustomize", tmp_path / "overlay")
    named = [
        {"name": "berth", "newName": images.REPOSITORY},
        {"name": "registry.k8s.io/kube-scheduler", "newTag": lab.supplies.version},
    ]
    with (overlay / "kustomization.yaml").open("a") as file:
        yaml.safe_dump({"images": named}, file)

    lab.kubectl("apply", "-f", "crds")
    lab.kubectl("apply", "-k", overlay)

    installation.wait_rolled_out(lab)
    installation.kind_test(lab)
    lab.kubectl("delete", "-k", overlay)
    assert pods(lab) == []

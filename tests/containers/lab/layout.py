"""Lays out the lab's folder: programs, images, credentials, and each node's hardware and kubelet configuration."""

import os
import secrets
import shutil
from pathlib import Path

import yaml

from deploy.generate import files
from tests.containers.lab.tools import run
from tests.support.kubelet import hardware, node

API_ADDRESS = "192.0.2.1"
FIRST_ID = 1_000_000
"""The unprivileged user who is root inside the lab."""
KUBEADM_NODE = {
    "kind": "InitConfiguration",
    "localAPIEndpoint": {"advertiseAddress": API_ADDRESS},
    "nodeRegistration": {"name": "control-plane", "criSocket": "unix:///run/containerd/containerd.sock"},
}
_KUBERNETES = (
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
    "kube-proxy",
    "kubectl",
)
_RUNTIME = ("containerd", "containerd-shim-runc-v2", "ctr", "runc", "ptp", "host-local", "loopback")
_WITHOUT_PRIVILEGES = {
    "featureGates": {"KubeletInUserNamespace": True, "InPlacePodVerticalScaling": False},
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "failCgroupV1": False,
    "localStorageCapacityIsolation": False,
    "evictionHard": {"memory.available": "0%"},
    "imageGCHighThresholdPercent": 100,
    "resolvConf": "",
    "clusterDNS": [API_ADDRESS],
    "clusterDomain": "cluster.local",
}


def kind_patch(variant, kind):
    """What one of the project's kind configurations hands to kubeadm."""
    patches = yaml.safe_load((files.DEPLOY / f"kind/{variant}.yaml").read_text())["kubeadmConfigPatches"]
    return next(patch for patch in map(yaml.safe_load, patches) if patch["kind"] == kind)


def write(folder, supplies, nodes, *, numa):
    """Returns the administrator's token."""
    for name in ("bin", "images", "log"):
        (folder / name).mkdir()
    # The lab's user may not enter the folders that these come from.
    for file in (
        *(supplies.programs / name for name in _KUBERNETES),
        supplies.coredns,
        *(file for name in _RUNTIME for file in supplies.runtime.rglob(name) if file.is_file()),
    ):
        link_or_copy(file, folder / "bin")
    for file in supplies.images.iterdir():
        link_or_copy(file, folder / "images")
    for name in ("inside.sh", "node.sh"):
        shutil.copy(Path(__file__).with_name(name), folder / "bin")
    _write_hardware(folder / "hardware", numa)
    for name in nodes:
        _write_node(folder, name)
    token = _write_credentials(folder, supplies, nodes)
    run("chown", "-R", f"{FIRST_ID}:{FIRST_ID}", "log", "nodes", "pki", *folder.glob("*.conf"), cwd=folder)
    folder.chmod(0o755)
    return token


def link_or_copy(file, folder):
    try:
        os.link(file.resolve(), folder / file.name)
    except OSError:
        shutil.copy(file, folder)


def _write_hardware(root, numa):
    """Eight cores, in two zones, or under a kernel that was built without NUMA."""
    hardware.write(node.machine(2, cores=4, memory_gi=8) if numa else node.machine(1, cores=8), root)
    if not numa:
        shutil.rmtree(root / "sys/devices/system/node")


def _write_node(folder, name):
    home = folder / "nodes" / name
    for part in ("lib/kubelet", "log", "cni", "manifests"):
        (home / part).mkdir(parents=True)
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "maxPods": 250,
        "staticPodPath": str(home / "manifests"),
        "authentication": {"x509": {"clientCAFile": str(folder / "pki/ca.crt")}},
    }
    config |= _WITHOUT_PRIVILEGES | kind_patch("second-scheduler", "KubeletConfiguration")
    (home / "lib/kubelet/config.yaml").write_text(yaml.safe_dump(config))


def _write_credentials(folder, supplies, nodes):
    cluster = {
        "kind": "ClusterConfiguration",
        "kubernetesVersion": supplies.version,
        "certificatesDir": str(folder / "pki"),
        "encryptionAlgorithm": "ECDSA-P256",
        "networking": {"serviceSubnet": "10.96.0.0/16"},
    }
    documents = [{"apiVersion": "kubeadm.k8s.io/v1beta4"} | each for each in (KUBEADM_NODE, cluster)]
    (folder / "kubeadm.yaml").write_text(yaml.safe_dump_all(documents))

    def kubeadm(*arguments):
        return run("unshare", "--net", supplies.programs / "kubeadm", *arguments, "--config", folder / "kubeadm.yaml")

    for part in ("ca", "apiserver", "apiserver-kubelet-client"):
        kubeadm("init", "phase", "certs", part)
    run(supplies.programs / "kubeadm", "init", "phase", "certs", "sa", "--cert-dir", folder / "pki")
    users = {
        "admin": ["admin", "--org=system:masters"],
        "scheduler": ["system:kube-scheduler"],
        "proxy": ["system:kube-proxy"],
        **{name: [f"system:node:{name}", "--org=system:nodes"] for name in nodes},
    }
    for name, flags in users.items():
        (folder / f"{name}.conf").touch(0o600)
        (folder / f"{name}.conf").write_text(kubeadm("kubeconfig", "user", "--client-name", *flags))
    token = secrets.token_hex()
    (folder / "pki/tokens.csv").touch(0o600)
    (folder / "pki/tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    return token

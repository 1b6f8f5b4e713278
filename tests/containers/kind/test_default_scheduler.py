"""`make kind-up KIND_VARIANT=default-scheduler`, where nothing is scheduled until Berth runs, not even the network."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from deploy.generate import files
from tests.containers import installation
from tests.containers.installation import name_of, pods
from tests.containers.lab import cluster, layout
from tests.support.waiting import wait_until

CONTROL_PLANE = "berth-control-plane"
NODES = (CONTROL_PLANE, "worker", "worker2")


@pytest.fixture(scope="module")
def lab(supplies):
    with cluster.started(supplies, NODES, pod_network=False) as running:
        running.kubectl("config", "rename-context", "admin@kubernetes", "kind-berth")
        yield running


@pytest.fixture(scope="module")
def installed(lab):
    start_scheduler(lab)
    system = lab.kube.within("kube-system")
    spec = installation.pause_pod("", schedulerName=None, hostNetwork=True, tolerations=[{"operator": "Exists"}])[
        "spec"
    ]
    system.create(installation.daemon_set("network", spec))

    def start_network_as_kinds_daemon_set_would():
        wait_until(
            lambda: system.get("DaemonSet", "network")["status"]["numberReady"], equals=3, timeout=cluster.PATIENCE
        )
        lab.start_pod_network()

    with ThreadPoolExecutor() as threads:
        started = threads.submit(start_network_as_kinds_daemon_set_would)
        kind_up(lab, build=1)
        started.result()


def kind_up(lab, build):
    lab.run("make", "kind-up", "KIND_VARIANT=default-scheduler", env=installation.as_kind(lab, build))


def start_scheduler(lab):
    """As the static pod that kubeadm makes from the kind configuration."""
    patch = layout.kind_patch("default-scheduler", "ClusterConfiguration") | {"kubernetesVersion": lab.supplies.version}
    config, made = lab.folder / "scheduler-kubeadm.yaml", lab.folder / "made"
    version = {"apiVersion": "kubeadm.k8s.io/v1beta3"}  # what kind writes
    config.write_text(yaml.safe_dump_all(version | each for each in (layout.KUBEADM_NODE, patch)))
    made.mkdir()
    lab.run("kubeadm", "config", "validate", "--config", config)
    phase = ["init", "phase", "control-plane", "scheduler", "--config", config, "--dry-run"]
    lab.run("kubeadm", *phase, env={"KUBEADM_INIT_DRYRUN_DIR": str(made)})
    shutil.copyfile(files.DEPLOY / "kind/scheduler-config.yaml", lab.folder / "scheduler-config.yaml")
    pod = yaml.safe_load(next(made.rglob("kube-scheduler.yaml")).read_text())
    for volume in pod["spec"]["volumes"]:
        volume["hostPath"]["path"] = str(lab.folder / volume["hostPath"]["path"].rpartition("/")[2])
    (lab.folder / f"nodes/{CONTROL_PLANE}/manifests/scheduler.yaml").write_text(yaml.safe_dump(pod))


@pytest.mark.usefixtures("installed")
def test_the_checks_of_the_kind_route_pass(lab):
    installation.kind_test(lab)


@pytest.mark.usefixtures("installed")
def test_a_new_build_replaces_every_pod(lab):
    before = set(map(name_of, pods(lab)))
    assert pods(lab, "extender")

    kind_up(lab, build=2)

    installation.wait_rolled_out(lab)
    assert before & set(map(name_of, pods(lab))) == set()

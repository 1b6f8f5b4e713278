"""What a team does with the files of `make dist` alone, outside the checkout."""

import json
import re

import pytest

from berth_core.kube.resources import UNITED_DEPLOYMENTS
from tests.containers import installation
from tests.containers.installation import helm, is_ready, name_of, pods, statuses
from tests.containers.lab import images
from tests.containers.lab.cluster import PATIENCE
from tests.support import chart, release, spread
from tests.support.spread_scenario import fewest_ready
from tests.support.waiting import wait_until


def ready_pods(kube, count):
    """By name, once there are exactly that many pods and all are Ready."""

    def settled():
        found = kube.list("Pod")
        assert [is_ready(each) for each in found] == [True] * count
        return {name_of(each): each for each in found}

    return wait_until(settled, f"{count} ready pods", timeout=PATIENCE, every=0.5)


def berth_images(lab):
    return {each["image"] for pod in pods(lab) for each in statuses(pod).values() if images.REPOSITORY in each["image"]}


def findings(lab, dist):
    """What the wheel's `berth doctor` finds wrong, by check."""
    report = json.loads(lab.run("sh", "-c", f"{release.BERTH} doctor --output json || test $? = 1", cwd=dist))
    return {each["check"]: each for each in report["findings"] if each["level"] in ("warning", "problem")}


def test_the_drain_only_install_drains_a_stateful_set_and_a_deployment(lab, kube, dist):
    installation.remove(lab)
    flags = ["--create-namespace", "--wait", "--values=berth/values-drain.yaml"]
    helm(lab, "install", "berth", release.CHART, *flags, cwd=dist)
    restricted = "pod-security.kubernetes.io/enforce=restricted"
    lab.kubectl("label", "--warnings-as-errors", "namespace", chart.NAMESPACE, restricted)
    assert len(pods(lab)) == len(pods(lab, "operator")) == 2
    assert "Succeeded" in helm(lab, "test", "berth")
    # The leader's node, so that the operator has to move itself too.
    source = wait_until(lambda: lab.own.get("Pod", installation.leader(lab, "berth-operator"))["spec"]["nodeName"])
    (target,) = {"worker", "worker2"} - {source}
    lab.kubectl("cordon", target)
    for name, kind, replicas in (("web", "Deployment", 1), ("db", "StatefulSet", 2)):
        kube.create(spread.workload(replicas, kind=kind, name=name, gated=False))
        lab.kubectl("create", "poddisruptionbudget", name, f"--selector=app={name}", "--min-available=1")
    ready_pods(kube, 3)
    lab.kubectl("uncordon", target)

    try:
        with kube.record("Pod", labels="app=web") as web, kube.record("Pod", labels="app=db") as db:
            drain = (release.BERTH, "drain", source, "--delete-emptydir-data")
            forecast = json.loads(lab.run(*drain, "--dry-run", "--output=json", cwd=dist))
            progress = lab.run(*drain, cwd=dist)
            after = ready_pods(kube, 3)
    finally:
        lab.kubectl("uncordon", source)

    assert {pod["spec"]["nodeName"] for pod in (*after.values(), *pods(lab))} == {target}
    modes = {each["pod"].split("-")[0]: each["mode"] for each in forecast["pods"] if each["pod"].startswith("default/")}
    assert modes == {"default/web": "SurgeFirst", "default/db": "EvictDirectly"}
    assert "ReservationFirst" not in progress  # which would wait for a scheduler that is not installed
    assert (fewest_ready(web, 1), fewest_ready(db, 2)) == (1, 1)
    wait_until(lambda: findings(lab, dist), equals={}, timeout=60, every=1)

    lab.kubectl("scale", "--namespace", chart.NAMESPACE, "deployment/berth-operator", "--replicas=0")
    wait_until(lambda: pods(lab), equals=[], timeout=PATIENCE)
    with pytest.raises(AssertionError, match="berth-test failed"):
        helm(lab, "test", "berth")
    installation.remove(lab)


def start_spreads(kube, scheduler):
    """Six pods: a UnitedDeployment that fails over, and a Deployment under a WorkloadSpread."""
    united = chart.objects((chart.ROOT / "deploy/kind/smoke.yaml").read_text())["UnitedDeployment/web"]
    chart.pod_spec(united["spec"]["template"]["deploymentTemplate"])["schedulerName"] = scheduler
    kube.request("POST", UNITED_DEPLOYMENTS.collection(kube.namespace), united | {"metadata": {"name": "web"}})
    kube.create(spread.spread(on("worker", maxReplicas=1), on("worker2"), name="api", target="api"))
    kube.create(spread.workload(4, name="api"))


def test_the_spread_install_places_both_kinds_with_the_network_policy_on(lab, kube, dist):
    installation.remove(lab)
    flags = ["--create-namespace", "--wait", "--values=berth/values-spread.yaml", "--set=networkPolicy.enabled=true"]
    helm(lab, "install", "berth", release.CHART, *flags, cwd=dist)

    start_spreads(kube, "default-scheduler")

    ready_pods(kube, 6)
    assert sorted(pod["spec"]["nodeName"] for pod in kube.list("Pod", labels="app=api")) == ["worker", *["worker2"] * 3]
    wait_until(lambda: findings(lab, dist), equals={}, timeout=60, every=1)
    for pod in pods(lab):
        assert "is forbidden" not in lab.kubectl("logs", "--namespace", chart.NAMESPACE, name_of(pod))
    installation.remove(lab)


def start_workloads(kube):
    """Seven pods: those of the spreads, and a pinned one."""
    start_spreads(kube, "berth")
    pinned = installation.pause_pod("", resources=installation.pinning(2))["spec"]
    kube.create(installation.deployment("pinned", pinned))
    return ready_pods(kube, 7)


def on(node, **more):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
    return {"name": node, "requiredNodeSelectorTerm": term} | more


def containers(some_pods):
    return {name: [each["containerID"] for each in statuses(pod).values()] for name, pod in some_pods.items()}


def test_the_changelogs_steps_upgrade_the_last_release_and_restart_no_pod_of_a_workload(lab, kube, dist, earlier):
    if not earlier:
        pytest.skip("the last release is not in this checkout's history: run `git fetch --unshallow`")
    installation.remove(lab)
    lab.load(earlier / "earlier.tar")
    lab.kubectl("apply", "-f", earlier / "deploy/kustomize/namespace.yaml")
    values = f"--set=image.repository={images.REPOSITORY},settings.migration.maxMigratingPerNode=2"
    helm(lab, "install", "berth", earlier / "deploy/helm/berth", values)
    installation.wait_rolled_out(lab)
    assert berth_images(lab) == {f"{images.REPOSITORY}:0.1.0"}
    before = start_workloads(kube)

    listing = re.search(r"kubectl get pods .*berth-critical.*", (chart.ROOT / "CHANGELOG.md").read_text())[0]
    assert set(lab.run("sh", "-c", listing).split()) == {f"{chart.NAMESPACE}/{name_of(pod)}" for pod in pods(lab)}
    advice = findings(lab, dist)
    assert "crds" in advice
    assert "drain.obey.maxMigratingPerNode" in advice["settings"]["fix"]
    lab.run("sh", "-c", f"{release.BERTH} crds | kubectl apply -f -", cwd=dist)
    added = "--set=settings.migration.drain.obey.maxMigratingPerNode=true"
    helm(lab, "upgrade", "berth", release.CHART, "--reset-then-reuse-values", added, cwd=dist)

    installation.wait_rolled_out(lab)
    assert berth_images(lab) == {images.BERTH}
    assert installation.restarts(pods(lab)) == {}
    # Only the new operator and scheduler can start these, and by then they have looked at every workload.
    lab.kubectl("scale", "uniteddeployment/web", "--replicas=3")
    lab.kubectl("scale", "deployment/api", "--replicas=5")
    ready_pods(kube, 9)
    wait_until(lambda: findings(lab, dist), equals={}, timeout=60, every=1)
    assert "Succeeded" in helm(lab, "test", "berth")
    assert containers(before).items() <= containers(ready_pods(kube, 9)).items()
    assert sorted(pod["spec"]["nodeName"] for pod in kube.list("Pod", labels="app=api")) == ["worker", *["worker2"] * 4]

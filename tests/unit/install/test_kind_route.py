"""The make targets, with programs that only record how they were called in place of docker, kind, kubectl and helm."""

import os
import subprocess

import pytest
import yaml

from deploy.generate import files
from tests.support import chart

RECORDER = '#!/bin/sh\necho "${0##*/} $*" >> "$CALLS"\n[ "$1" != image ] || echo sha256:built\n'


@pytest.fixture
def make(tmp_path):
    log = tmp_path / "calls"
    log.touch()
    for name in ("docker", "kind", "kubectl", "helm"):
        (tmp_path / name).write_text(RECORDER)
        (tmp_path / name).chmod(0o700)

    def run(*arguments):
        env = {"PATH": f"{tmp_path}:{os.defpath}", "CALLS": str(log)}
        done = subprocess.run(["make", *arguments], cwd=chart.ROOT, env=env, capture_output=True, text=True)
        return done, [line.split() for line in log.read_text().splitlines()]

    return run


@pytest.mark.parametrize(
    ("variant", "host"), [("second-scheduler", None), ("default-scheduler", "berth-control-plane")]
)
def test_kind_up_installs_the_image_that_it_built_in_the_cluster_that_it_made(make, variant, host):
    done, calls = make("kind-up", f"KIND_VARIANT={variant}")

    assert done.returncode == 0, done.stderr
    build, _, create, load, _, apply, install = calls
    config = yaml.safe_load((chart.ROOT / create[-1]).read_text())
    assert all(yaml.safe_load(patch)["kind"] for patch in config["kubeadmConfigPatches"])
    assert all((chart.ROOT / mount["hostPath"]).is_file() for mount in config["nodes"][0].get("extraMounts", ()))
    assert apply[2] == install[2] == "kind-berth"
    values = install[install.index("--set-string") : install.index("--wait")]
    rendered = chart.objects(chart.helm("template", files.CHART, *values))
    (workload,) = (
        each for each in rendered.values() if each["kind"] == "Deployment" and "extender" in chart.containers(each)
    )
    assert chart.containers(workload)["extender"]["image"] == build[3] == load[-1]
    assert chart.pod_spec(workload).get("nodeName") == host
    templates = [each["spec"]["template"] for each in rendered.values() if each["kind"] in ("Deployment", "DaemonSet")]
    assert [each["metadata"]["annotations"].get("build") for each in templates] == ["sha256:built"] * 3


@pytest.mark.parametrize(
    ("arguments", "words"), [(["push"], "name your registry"), (["kind-up", "KIND_VARIANT=x"], "no KIND_VARIANT 'x'")]
)
def test_a_bad_request_is_refused_before_it_reaches_a_registry_or_a_cluster(make, arguments, words):
    done, calls = make(*arguments)

    assert done.returncode
    assert words in done.stderr
    assert [call for call in calls if call[:2] != ["docker", "build"]] == []


def test_the_image_is_built_for_both_processors_under_the_packages_version(make):
    _, calls = make("image")

    assert calls == [
        ["docker", "build", "--platform", "linux/amd64,linux/arm64", "--tag", f"berth:{files.VERSION}", "."]
    ]

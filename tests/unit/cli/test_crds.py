"""`berth crds`."""

import subprocess

import yaml

from berth_core.kube.resources import UNITED_DEPLOYMENTS
from berth_sandbox.sandbox import BERTH
from tests.support.manual import ROOT


def run(*arguments):
    return subprocess.run([*BERTH, *arguments], capture_output=True, text=True)


def printed(*arguments):
    return {each["metadata"]["name"]: each for each in yaml.safe_load_all(run(*arguments).stdout)}


def test_it_prints_every_crd_of_the_checkout():
    assert printed("crds") == {file.stem: yaml.safe_load(file.read_text()) for file in (ROOT / "crds").iterdir()}


def test_the_advised_command_prints_that_crd_alone():
    advised = UNITED_DEPLOYMENTS.crd_command.partition("|")[0].split()

    assert list(printed(*advised[1:])) == [UNITED_DEPLOYMENTS.full_name]


def test_an_unknown_name_prints_nothing_to_apply():
    done = run("crds", UNITED_DEPLOYMENTS.full_name, "jobs")

    assert (done.returncode, done.stdout) == (1, "")
    assert "jobs is not one of Berth's CRDs" in done.stderr

"""Builds Berth's image from its Dockerfile, and stand-ins for the upstream images, since the lab can pull nothing."""

import os
import ssl
import tempfile
from pathlib import Path

import yaml

from berth_core.apis.config.reservation import ReservationSettings
from deploy.generate import files
from tests.containers.lab.tools import CACHE, run
from tests.support import chart

REPOSITORY = "registry.example.com/berth"
BERTH = f"{REPOSITORY}:{files.VERSION}"
PAUSE = ReservationSettings().image
_BASE = "localhost/python:3.11"
_PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def build(programs, version, folder):
    """Writes an archive of each image to `folder`. `programs` holds those of that version of Kubernetes."""
    scheduler = f"registry.k8s.io/kube-scheduler:{version}"
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if not _exists(_BASE):
            _build_base(scratch)
        if not _exists(scheduler):
            # conda-forge's program needs the dynamic loader, although ldd calls it static: hence the base.
            _assemble(scheduler, _BASE, programs / "kube-scheduler", "/usr/local/bin/kube-scheduler")
        run("gcc", "-static", "-Os", "-o", scratch / "pause", Path(__file__).with_name("pause.c"))
        _assemble(PAUSE, "scratch", scratch / "pause", "/pause", "--user=65535:65535", '--entrypoint=["/pause"]')
    for number, image in enumerate((PAUSE, scheduler)):
        _save(image, f"{folder}/{number}.tar")
    build_berth(chart.ROOT, f"{folder}/berth.tar")


def build_berth(source, archive):
    """Writes the image of the release in `source` to `archive`, with the tag that the release's chart asks for.

    This machine's certificates and package index are mounted for the build alone, and reach no layer.
    """
    tag = yaml.safe_load((source / "deploy/helm/berth/Chart.yaml").read_text())["appVersion"]
    certificates = os.environ.get("PIP_CERT") or ssl.get_default_verify_paths().cafile
    index = f"index-url = {url}" if (url := os.environ.get("PIP_INDEX_URL")) else ""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "pip.conf").write_text(f"[global]\ncert = /run/build/ca.crt\n{index}\n")
        flags = ["--isolation=chroot", "--pull-never", "--layers", "--format=docker", f"--build-arg=BASE={_BASE}"]
        flags += [f"--volume={certificates}:/run/build/ca.crt:ro", f"--volume={scratch}/pip.conf:/etc/pip.conf:ro"]
        # A name keeps the first stage's layers from being pruned.
        _buildah("build", *flags, "--target=build", f"--tag=localhost/berth-build:{tag}", source)
        _buildah("build", *flags, f"--tag={REPOSITORY}:{tag}", source)
    _save(f"{REPOSITORY}:{tag}", archive)
    _buildah("rmi", "--prune")


def _build_base(scratch):
    """Debian with its Python. Like upstream's, it has `python` on the PATH and no bytecode."""
    run(
        "mmdebstrap",
        "--mode=unshare",
        "--variant=apt",
        "--include=python3,python3-venv,python3-pip,python-is-python3,ca-certificates,netbase",
        *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "man", "locale")),
        '--customize-hook=find "$1/usr" -name "*.pyc" -delete',
        "bookworm",
        scratch / "base.tar",
    )
    _assemble(_BASE, "scratch", scratch / "base.tar", "/", "--env=LANG=C.UTF-8")


def _assemble(image, base, source, target, *config):
    container = _buildah("from", "--pull-never", base)
    _buildah("add", container, source, target)
    _buildah("config", f"--env={_PATH}", *config, container)
    _buildah("commit", "--rm", container, image)


def _save(image, archive):
    _buildah("push", image, f"docker-archive:{archive}:{image}")


def _exists(image):
    return image in _buildah("images", "--format={{.Name}}:{{.Tag}}").split()


def _buildah(*arguments):
    """In a mount namespace of its own, so that an interrupted build leaves nothing mounted."""
    storage = [f"--root={CACHE}/storage", f"--runroot={CACHE}/run", "--storage-driver=overlay"]
    return run("unshare", "--mount", "buildah", *storage, *arguments)

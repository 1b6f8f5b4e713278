"""Fetches programs from conda-forge once, into a per-user cache."""

import asyncio
import concurrent.futures
import contextlib
import hashlib
import os
import platform
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console

from berth_core.errors import BerthError

VERSION = "1.34.3"
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")
KIND_ROUTE = "use a kind cluster instead: run `make kind-up` in a checkout (see docs/quickstart.md)"

_console = Console(stderr=True)


def packages(version: str) -> tuple[str, ...]:
    """The conda packages of a control plane and a kubelet of this Kubernetes version."""
    return f"kubernetes-server=={version}", f"kubernetes-client=={version}", "etcd>=3.4,<3.7"


PACKAGES = packages(VERSION)


def control_plane(own: Path | None = None) -> Path:
    """The folder that holds `PROGRAMS`: the user's own, else BERTH_BIN_DIR, else the cache."""
    if sys.platform == "win32":
        raise BerthError(f"the sandbox does not run on Windows: run it in WSL, or {KIND_ROUTE}")
    chosen = own or os.environ.get("BERTH_BIN_DIR")
    if not chosen:
        return fetch(*PACKAGES)
    folder = Path(chosen).expanduser().absolute()
    if missing := [name for name in PROGRAMS if not shutil.which(str(folder / name))]:
        raise BerthError(
            f"{str(folder)!r} has no executable {', '.join(missing)}:"
            " point --bin-dir (or BERTH_BIN_DIR) at a folder that does, or leave it out to download them"
        )
    return folder


def cache_folder() -> Path:
    if chosen := os.environ.get("BERTH_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "berth"


def fetch(*specs: str) -> Path:
    """The `bin` folder of these conda packages. Once they are cached, it needs no network."""
    if sys.platform != "linux":
        raise unavailable(specs)
    digest = hashlib.sha256(" ".join([platform.machine(), *specs]).encode()).hexdigest()[:12]
    prefix = cache_folder() / f"programs-{digest}"
    # Packages may embed their path, so they cannot be installed elsewhere and renamed: this mark commits them.
    complete = prefix / ".complete"
    if not (complete.exists() and (prefix / "bin").is_dir()):
        try:
            with _locked(prefix.with_suffix(".lock")):
                if not (complete.exists() and (prefix / "bin").is_dir()):
                    shutil.rmtree(prefix, ignore_errors=True)
                    _download(specs, prefix)
                    complete.write_text("\n".join(specs) + "\n")
        except OSError as error:
            raise BerthError(
                f"cannot write to {str(cache_folder())!r} ({error.strerror}): set BERTH_CACHE_DIR to another folder"
            ) from error
    return prefix / "bin"


def unavailable(specs: Sequence[str]) -> BerthError:
    return BerthError(
        f"there are no binaries of {', '.join(specs)} for {sys.platform} on {platform.machine()}:"
        f" pass --bin-dir with your own, or {KIND_ROUTE}"
    )


@contextlib.contextmanager
def _locked(file: Path) -> Iterator[None]:
    import fcntl  # absent on Windows, where `berth --help` imports this module

    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w") as handle:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _console.print("Waiting for another berth to finish downloading")
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def _download(specs: Sequence[str], prefix: Path) -> None:
    from berth_sandbox import conda  # loads a large extension, which a warm cache never needs

    install = conda.install(specs, prefix, _console)
    try:
        if _in_event_loop():
            with concurrent.futures.ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, install).result()
        else:
            asyncio.run(install)
    except conda.NoSuchPackageError:
        raise unavailable(specs) from None


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True

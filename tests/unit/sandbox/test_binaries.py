import asyncio
import concurrent.futures
import sys

import pytest
import rattler
from rattler import exceptions

from berth_core.errors import BerthError
from berth_sandbox import binaries, conda


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("BERTH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("BERTH_BIN_DIR", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def installs(monkeypatch):
    """Stands in for the download, and lists what each attempt found in the folder."""
    found = []

    async def install(specs, prefix, console):
        found.append(sorted(prefix.glob("bin/*")))
        (prefix / "bin").mkdir(parents=True)
        await asyncio.sleep(0.05)
        (prefix / "bin" / specs[0]).touch()

    monkeypatch.setattr(conda, "install", install)
    return found


def failing_solve(error):
    async def solve(*_, **__):
        raise error

    return solve


def test_several_callers_at_once_share_one_download(installs, cache):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda _: list(binaries.fetch("etcd").iterdir()), range(4)))

    assert seen == [list(cache.glob("*/bin/etcd"))] * 4 != [[]] * 4
    assert len(installs) == 1


def test_an_interrupted_download_is_thrown_away(installs, monkeypatch):
    async def cut_short(specs, prefix, console):
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin" / "half").touch()
        raise BerthError("the connection broke")

    with monkeypatch.context() as broken:
        broken.setattr(conda, "install", cut_short)
        with pytest.raises(BerthError):
            binaries.fetch("etcd")

    assert [file.name for file in binaries.fetch("etcd").iterdir()] == ["etcd"]
    assert installs == [[]]


async def test_it_can_be_called_from_an_event_loop(installs):
    assert (binaries.fetch("etcd") / "etcd").exists()


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_other_systems_are_pointed_to_kind(platform, installs, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)

    with pytest.raises(BerthError, match="use a kind cluster"):
        binaries.control_plane()
    assert installs == []


def test_a_processor_without_builds_is_pointed_to_kind(monkeypatch):
    monkeypatch.setattr(rattler, "solve", failing_solve(exceptions.SolverError("No candidates were found")))

    with pytest.raises(BerthError, match=r"no binaries of kubernetes-server.*use a kind cluster"):
        binaries.control_plane()


def test_a_network_failure_is_one_line(monkeypatch):
    monkeypatch.setattr(rattler, "solve", failing_solve(exceptions.GatewayError("no route\n  to host")))

    with pytest.raises(BerthError, match=r"cannot download from conda-forge \(no route to host\).*--bin-dir"):
        binaries.control_plane()


def test_a_cache_that_cannot_be_written_names_the_variable(cache):
    cache.write_text("a file, not a folder")

    with pytest.raises(BerthError, match="set BERTH_CACHE_DIR"):
        binaries.control_plane()


def test_ones_own_folder_must_hold_every_program(tmp_path, installs):
    for name in binaries.PROGRAMS:
        (tmp_path / name).touch(0o755)
    assert binaries.control_plane(tmp_path) == tmp_path

    (tmp_path / "etcd").chmod(0o644)
    (tmp_path / "kubectl").unlink()
    with pytest.raises(BerthError, match="has no executable etcd, kubectl: point --bin-dir"):
        binaries.control_plane(tmp_path)
    assert installs == []

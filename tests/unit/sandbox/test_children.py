import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from berth_core.errors import BerthError
from berth_sandbox.children import Family
from tests.support import processes
from tests.support.waiting import stays, wait_until

PARENT = """
import time
from berth_sandbox.children import Family
family = Family()
family.add("sh", ["sh", "-c", "trap '' TERM HUP; sleep 300 & echo up; wait"], ready=lambda c: c.output()).start()
frozen = family.add("frozen", ["sleep", "300"])
frozen.start()
frozen.freeze()
print(family.folder, flush=True)
time.sleep(300)
"""


@pytest.fixture
def family():
    with contextlib.closing(Family()) as family:
        yield family


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGHUP])
def test_nothing_outlives_a_killed_parent(send, number):
    default_hangup = "import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)"
    command = [sys.executable, "-c", default_hangup + PARENT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as parent:
        folder = Path(parent.stdout.readline().strip())
        started = processes.descendants(parent.pid)
        send(parent.pid, number)

    assert len(started) == 5
    wait_until(lambda: processes.survivors(started), equals={})
    assert not folder.exists()


def test_a_child_outlives_the_thread_that_started_it(family):
    child = family.add("sleeper", ["sleep", "300"])
    thread = threading.Thread(target=child.start)
    thread.start()
    thread.join()

    stays(lambda: child.running, seconds=0.3)


def test_closing_one_family_spares_another(family):
    with contextlib.closing(Family()) as other:
        ours, theirs = (each.add("sleeper", ["sleep", "300"]) for each in (family, other))
        ours.start()
        theirs.start()

    assert (ours.running, theirs.running) == (True, False)
    assert (family.folder.exists(), other.folder.exists()) == (True, False)


def test_a_reserved_port_is_taken_yet_open_to_our_server(family):
    address = ("127.0.0.1", family.reserve_port())
    socket.create_server(address).close()

    with socket.socket() as stranger, pytest.raises(OSError, match="in use"):
        stranger.bind(address)


def test_a_child_that_exits_early_is_quoted(family):
    child = family.add("etcd", ["sh", "-c", "echo 'Error: unknown flag'; echo usage; exit 2"], ready=lambda _: False)

    with pytest.raises(BerthError, match=r"^etcd exited with code 2: Error: unknown flag$"):
        child.start()


def test_children_get_no_settings_meant_for_another_cluster(family, monkeypatch):
    for name in ("BERTH_CONTEXT", "KUBECONFIG", "ETCD_DATA_DIR", "HTTPS_PROXY"):
        monkeypatch.setenv(name, "elsewhere")
    child = family.add("env", ["env"])
    child.start(wait=False)

    wait_until(lambda: child.exit_code, equals=0)
    assert "PATH=" in child.output()
    assert "=elsewhere" not in child.output()

"""`berth sandbox` and `berth demo`, run as a user runs them."""

import contextlib
import os
import re
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from berth_sandbox import binaries
from berth_sandbox.sandbox import BERTH
from tests.support import processes
from tests.support.waiting import wait_until


class Running:
    def __init__(self, output):
        self.output = output
        with output.open("w") as file:
            self.process = subprocess.Popen([*BERTH, "sandbox"], stdout=file, stderr=file, start_new_session=True)

    def close(self):
        self.process.kill()
        self.process.wait()

    def wait_for(self, text):
        wait_until(lambda: text in self.output.read_text() or self.process.poll() is not None, timeout=240)
        assert text in self.output.read_text()

    def shell(self, command):
        """Run a command after the `export` lines that the sandbox printed."""
        script = "\n".join([*re.findall(r"export .*", self.output.read_text()), command])
        env = os.environ | {"HOME": str(self.output.parent)}
        return subprocess.run(["sh", "-c", script], env=env, capture_output=True, text=True, check=True).stdout


def berth(*arguments):
    return subprocess.run([*BERTH, *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.slow
def test_two_sandboxes_run_at_once_and_leave_nothing_behind(tmp_path):
    with contextlib.closing(Running(tmp_path / "1")) as first, contextlib.closing(Running(tmp_path / "2")) as second:
        for each in (first, second):
            each.wait_for("Ctrl-C")
        first.shell("kubectl create deployment web --image=web:1 && kubectl rollout status deploy/web --timeout=60s")
        assert second.shell("kubectl get deployments -o name") == ""
        assert len(second.shell("kubectl get noderesourcetopologies -o name").split()) == 3

        files = [Path(each.shell('echo "$KUBECONFIG"').strip()) for each in (first, second)]
        assert [stat.S_IMODE(path.stat().st_mode) for path in (files[0], files[0].parent)] == [0o600, 0o700]

        started = processes.descendants(first.process.pid)
        assert sum("kube-scheduler" in command for command in started.values()) == 2
        first.process.kill()
        wait_until(lambda: processes.survivors(started), equals={}, timeout=10)
        assert not files[0].parent.exists()

        started = processes.descendants(second.process.pid)
        os.kill(next(pid for pid, command in started.items() if "kube-controller-manager" in command), signal.SIGKILL)
        second.wait_for("Starting controller-manager again")
        second.shell("kubectl create deployment web --image=web:1 && kubectl rollout status deploy/web --timeout=60s")

        started = processes.descendants(second.process.pid)
        os.killpg(second.process.pid, signal.SIGINT)
        assert second.process.wait(30) == 0
        assert processes.survivors(started) == {}
        assert not files[1].parent.exists()


@pytest.mark.slow
def test_the_demo_fails_on_a_wrong_outcome(tmp_path):
    (tmp_path / "settings.yaml").write_text("migration: {maxMigratingPerNode: 10}")

    done = berth("demo", "migration", "--config", tmp_path / "settings.yaml")

    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("berth: the migration demo went wrong; must never happen: more than")
    assert "passed" not in done.stdout.lower()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["demo", "nmua"], "there is no demo 'nmua': choose from drain, adaptive, migration, numa"),
        (["sandbox", "--bin-dir", "no-such-folder"], "has no executable etcd, kube-apiserver"),
    ],
)
def test_a_mistake_gets_one_line(arguments, message):
    done = berth(*arguments)

    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert message in done.stderr


def test_a_broken_binary_is_named(tmp_path):
    for name in binaries.PROGRAMS:
        (tmp_path / name).write_text("#!/bin/sh\necho out of order; exit 3\n")
        (tmp_path / name).chmod(0o755)

    done = berth("sandbox", "--bin-dir", tmp_path)

    assert (done.returncode, done.stderr) == (1, "berth: etcd exited with code 3: out of order\n")

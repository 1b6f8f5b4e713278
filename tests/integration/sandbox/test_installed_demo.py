"""Every demo, from the wheel of `make dist`, in an environment of its own that has the runtime dependencies alone."""

import subprocess
import time

import pytest

from berth_sandbox import demo
from tests.support import release

pytestmark = pytest.mark.slow


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.timeout(600)
def test_the_demo_passes_from_the_wheel(tmp_path, record_property):
    release.install(tmp_path)
    python = tmp_path / "venv/bin/python"
    examples = run(python, "-c", "from berth_sandbox.manifests import EXAMPLES; print(EXAMPLES)", cwd=tmp_path)
    assert examples.startswith(str(tmp_path))

    began = time.monotonic()
    output = run(release.BERTH, "demo", cwd=tmp_path)

    record_property("demo_seconds", round(time.monotonic() - began))
    assert "the nodes are simulated" in output
    assert [name for name in demo.SCENARIOS if f"\n{name} passed in " not in output] == []

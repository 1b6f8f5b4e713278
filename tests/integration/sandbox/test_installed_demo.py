"""Every demo, from the built wheel in an environment of its own that has the runtime dependencies alone."""

import subprocess
import sys
import time

import pytest

from berth_sandbox import demo

pytestmark = pytest.mark.slow


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.timeout(600)
def test_the_demo_passes_from_the_wheel(tmp_path, pytestconfig, record_property):
    root, uv, python = pytestconfig.rootpath, (sys.executable, "-m", "uv"), tmp_path / "venv/bin/python"
    run(*uv, "build", "--wheel", "--out-dir", tmp_path, root, cwd=tmp_path)
    run(*uv, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    run(*uv, "pip", "install", "--python", python, "--constraint", root / "requirements-dev.txt", wheel, cwd=tmp_path)
    examples = run(python, "-c", "from berth_sandbox.manifests import EXAMPLES; print(EXAMPLES)", cwd=tmp_path)
    assert examples.startswith(str(tmp_path))

    began = time.monotonic()
    output = run(python.with_name("berth"), "demo", cwd=tmp_path)

    record_property("demo_seconds", round(time.monotonic() - began))
    assert "the nodes are simulated" in output
    assert [name for name in demo.SCENARIOS if f"\n{name} passed in " not in output] == []

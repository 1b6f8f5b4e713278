"""The files of a release, as a user gets them."""

import subprocess
import sys

from deploy.generate import files
from tests.support.chart import ROOT

CHART = f"berth-{files.VERSION}.tgz"
WHEEL = f"berth-{files.VERSION}-py3-none-any.whl"
BERTH = "venv/bin/berth"


def install(folder, *variables):
    """Runs `make dist` into `folder`, and installs the wheel in `venv` there, with its runtime dependencies alone."""
    uv, pins = (sys.executable, "-m", "uv"), ROOT / "requirements-dev.txt"
    for command in (
        ("make", "--directory", ROOT, "dist", f"DIST={folder}", *variables),
        (*uv, "venv", "--python", sys.executable, "venv"),
        (*uv, "pip", "install", "--python", "venv", "--constraint", pins, WHEEL),
    ):
        subprocess.run(command, cwd=folder, check=True)

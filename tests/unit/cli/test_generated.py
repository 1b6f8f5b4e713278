"""What is generated from the models has not drifted from them. `make generate` mends a failure."""

import shutil
import subprocess
import sys
from pathlib import Path

from berth_cli import crds, reference

ROOT = Path(__file__).parents[3]


def test_the_crds_equal_the_models():
    stored = {
        str(file.relative_to(ROOT)): file.read_text() for folder in crds.FOLDERS for file in (ROOT / folder).iterdir()
    }
    assert stored == crds.files()


def test_the_reference_pages_equal_the_code(tmp_path):
    shutil.copytree(ROOT / "docs/reference", tmp_path / "docs/reference")

    # In a process of its own, where no test has defined a metric.
    subprocess.run([sys.executable, "-m", reference.__name__], cwd=tmp_path, check=True)

    for page in (tmp_path / "docs/reference").iterdir():
        assert (ROOT / "docs/reference" / page.name).read_text() == page.read_text()

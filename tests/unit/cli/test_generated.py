"""What is generated from the models has not drifted from them. `make generate` mends a failure."""

from pathlib import Path

from berth_cli import crds, reference

ROOT = Path(__file__).parents[3]


def test_the_crds_equal_the_models():
    stored = {
        str(file.relative_to(ROOT)): file.read_text() for folder in crds.FOLDERS for file in (ROOT / folder).iterdir()
    }
    assert stored == crds.files()


def test_the_settings_reference_equals_the_models():
    stored = (ROOT / reference.PAGE).read_text()
    assert stored == reference.page(stored)

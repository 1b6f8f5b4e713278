"""What holds for every test."""

import os
import sys

import pytest

pytest.register_assert_rewrite("tests.support")

# The tests start hundreds of Python processes, and without cached bytecode each compiles Berth again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# The control planes live for a minute or two, so memory is better spent than the time to collect it.
os.environ.setdefault("GOGC", "300")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    """Marks every stall test and every upgrade test as slow."""
    for item in items:
        if item.get_closest_marker("stall") or item.path.match("tests/compatibility/test_upgrade*.py"):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True, scope="session")
def _no_outside_cluster():
    """No test may reach the cluster, or take the settings, of whoever runs it."""
    kept = ("BERTH_BIN_DIR", "BERTH_CACHE_DIR")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("BERTH_", "KUBERNETES_")) and name not in kept]:
            patch.delenv(name)
        patch.setenv("KUBECONFIG", os.devnull)
        yield

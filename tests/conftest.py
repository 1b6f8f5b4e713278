"""What holds for every test."""

import os

import pytest

pytest.register_assert_rewrite("tests.support")


@pytest.fixture(autouse=True, scope="session")
def _no_outside_cluster():
    """No test may reach the cluster, or take the settings, of whoever runs it."""
    kept = ("BERTH_BIN_DIR", "BERTH_CACHE_DIR")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("BERTH_", "KUBERNETES_")) and name not in kept]:
            patch.delenv(name)
        patch.setenv("KUBECONFIG", os.devnull)
        yield

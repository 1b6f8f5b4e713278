import pytest

from berth_core.kube.resources import MIGRATION_JOBS
from tests.support.drain_cases import Site


@pytest.fixture
def site(cluster, kube):
    yield Site(cluster, f"{kube.namespace}-site")
    kube.delete_all(MIGRATION_JOBS)

import pytest

from berth_core.kube.resources import MIGRATION_JOBS
from tests.support import reservation as support
from tests.support.migrations import Moves


@pytest.fixture
def moves(cluster, kube):
    yield Moves(cluster, kube)
    kube.delete_all(MIGRATION_JOBS)


@pytest.fixture
def scene(cluster, kube):
    with support.scene_on(cluster, kube) as scene:
        yield scene

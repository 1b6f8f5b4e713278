import pytest

from tests.support.reservation import scene_on


@pytest.fixture
def scene(cluster, kube):
    with scene_on(cluster, kube) as scene:
        yield scene

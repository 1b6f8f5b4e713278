"""`berth explain` predicts with the settings that the operator has published."""

from types import SimpleNamespace

import pytest

from berth_cli.explain import remedies
from berth_core.apis.config.settings import Settings
from berth_core.kube import published
from tests.support.memory_cluster import LOOSE
from tests.support.preemption import HIGH, half_full


@pytest.mark.parametrize("preempts", [True, False])
@pytest.mark.parametrize("migrates", [True, False])
async def test_only_a_method_that_is_switched_on_names_pods(preempts, migrates):
    settings = Settings.model_validate(
        {"preemption": {"enabled": preempts}, "migration": LOOSE | {"enabled": migrates}}
    )
    stored = published.documents(settings, "berth")

    async def documents(resource, *, labels, fields):
        return [each for each in stored if fields.endswith(each["metadata"]["name"])]

    cluster = half_full()
    cluster.node("b", 4, 4)
    found = await published.discover(SimpleNamespace(documents=documents))
    listing = SimpleNamespace(cluster=cluster.cluster_state, settings=found)

    report = await remedies.of(listing, cluster.wait(8, priority=HIGH), ())

    assert (bool(report["preemption"]["pods"]), bool(report["defragmentation"]["pods"])) == (preempts, migrates)

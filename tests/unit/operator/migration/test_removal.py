"""The write that makes a job's pod leave."""

import pytest

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import jobs
from berth_core.objects.records import from_document
from berth_operator.moves import policies
from tests.support import objects
from tests.support.migration_workloads import READY, UNREADY
from tests.support.migrations import job_document


@pytest.mark.parametrize("policy", ["Eviction", "Delete"])
@pytest.mark.parametrize(
    ("mode", "state", "guarded"),
    [("SurgeFirst", UNREADY, True), ("SurgeFirst", READY, False), ("EvictDirectly", UNREADY, False)],
)
def test_a_surge_removes_an_unready_pod_only_if_it_has_not_turned_ready_since(policy, mode, state, guarded):
    pod = objects.pod("web", node="a", patch=state)
    job = from_document(
        jobs.decode, job_document("j", "default", "web", mode=mode) | {"metadata": objects.metadata("j")}
    )

    body = policies.removal(MigrationSettings.model_validate({"evictionPolicy": policy}), job, pod).body

    version = {"resourceVersion": str(pod.version)} if guarded else {}
    assert body.get("deleteOptions", body)["preconditions"] == {"uid": pod.uid, **version}

"""Which waits a drain sits out."""

import pytest

from berth_cli.following import Changes
from berth_cli.migration.drain import Drain
from berth_cli.migration.job_requests import MoveOptions
from berth_cli.migration.progress import DrainProgress
from berth_cli.migration.scope import DrainScope, leaves_by_itself
from berth_core.apis.podmigrationjob import jobs, names
from berth_core.apis.podmigrationjob.jobs import JobAdmission
from berth_core.apis.podmigrationjob.names import JobConditionType
from berth_core.kube.resources import MIGRATION_JOBS, PODS
from berth_core.objects import pods
from berth_core.runtime.store import Store
from tests.support.holds import OWN, hold, placeholder
from tests.support.migrations import job_document
from tests.support.objects import encoded, metadata, pod_document


def running(pod, reason):
    admission = JobAdmission(f"default/{pod}", f"uid-{pod}", names.Mode.EVICT_DIRECTLY)
    admitted = {"type": JobConditionType.ARBITRATION, "status": "True", "message": admission.message()}
    meta = metadata(f"move-{pod}", annotations={names.ADMISSION: admission.text()})
    status = {"phase": "Running", "reason": reason, "conditions": [admitted]}
    return job_document(meta["name"], "default", pod, metadata=meta) | {"status": status}


@pytest.mark.parametrize(("reason", "given_up"), [("MaxUnavailablePerWorkload", False), ("FailedEvict", True)])
async def test_a_pod_behind_one_that_waits_for_a_token_is_not_given_up(capsys, reason, given_up):
    on_the_node, all_jobs = Store(PODS, pods.decode), Store(MIGRATION_JOBS, jobs.decode)
    for pod, waits_for in (("first", "WorkloadLimiter"), ("second", reason)):
        on_the_node.put(encoded(pod_document(pod, node="n1")))
        all_jobs.put(encoded(running(pod, waits_for)))
    drain = Drain(
        None,
        DrainScope(["n1"]),
        MoveOptions(mode=None, ttl="1m"),
        DrainProgress(),
        on_the_nodes=[on_the_node],
        all_jobs=all_jobs,
        patience=1e-30,
        own_namespace="berth",
    )

    await drain.run(Changes(), timeout=0.3)

    said = capsys.readouterr().out
    assert ("second failed" in said, said.count("--ignore-rate-limits")) == (given_up, 1)


@pytest.mark.parametrize(("namespace", "waited_for"), [(OWN, True), ("tenant", False)])
def test_a_drain_waits_only_for_placeholders_in_berths_namespace(namespace, waited_for):
    pod = pods.decode(encoded(placeholder(hold(), namespace=namespace)))

    assert leaves_by_itself(pod, OWN) is waited_for

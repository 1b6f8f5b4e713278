"""The results that the life cycle returns to the work queue."""

from unittest.mock import AsyncMock, Mock

from berth_core.apis.podmigrationjob import jobs
from berth_core.apis.podmigrationjob.jobs import JobAdmission
from berth_core.apis.podmigrationjob.names import Mode
from berth_core.runtime.workqueue import Unschedulable
from berth_operator.migration.lifecycle import Lifecycle
from tests.support.objects import encoded, metadata


async def test_a_job_that_goes_on_without_its_pod_is_parked_until_the_pod_is_gone():
    strategy = AsyncMock(**{"outlives_pod.return_value": True, "complete.return_value": False})
    recovery = AsyncMock(**{"took_effect.return_value": False, "locate.return_value": Mock(terminating=True)})
    writer = AsyncMock(
        job=jobs.decode(encoded({"metadata": metadata("job")})), **{"park.return_value": Unschedulable()}
    )
    lifecycle = Lifecycle({Mode.SURGE_FIRST: strategy}, Mock(), recovery, Mock(), Mock(), dry_run=False)

    result = await lifecycle.advance(writer, JobAdmission("default/web", "uid-web", Mode.SURGE_FIRST))

    assert isinstance(result, Unschedulable)

"""Which of a job's replacements is the current one. The job stores that in an annotation."""

import msgspec
from msgspec import Struct

from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import Mode
from berth_core.apis.surge import Surge
from berth_core.objects.records import Document

MOST_FAILURES = 5
_ANNOTATION = "berth.dev/surge-attempt"


class SurgeAttempt(Struct, frozen=True, omit_defaults=True):
    """How many replacements a job has made before the current one, and what became of them."""

    number: int = 0
    failures: int = 0
    last: str = ""
    """Why the last one that failed did."""

    def patch(self) -> Document:
        return {"metadata": {"annotations": {_ANNOTATION: msgspec.json.encode(self).decode()}}}


def of(job: Job) -> SurgeAttempt:
    try:
        return msgspec.json.decode(job.annotations.get(_ANNOTATION, "{}"), type=SurgeAttempt)
    except ValueError:
        return SurgeAttempt()


def is_surging(job: Job) -> bool:
    return job.running and job.actual_mode is Mode.SURGE_FIRST


def needs(job: Job | None, mark: Surge) -> bool:
    """Whether the job is still at work on the replacement that has this mark."""
    if job is None or job.uid != mark.job_uid:
        return False
    return is_surging(job) and not job.paused and of(job).number == mark.attempt
